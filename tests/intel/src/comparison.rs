//! Scoria beside ANV, kernel by kernel.

use std::fmt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use scoria_bench::kernels::{BASIC_KERNELS, Size};
use scoria_harness::{Gpu, Options};
use serde::{Deserialize, Serialize};

use crate::Driver;
use crate::kernels::{Counts, Prepared};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Figures {
    pub counts: Counts,
    /// The quickest of the pipeline's creations, if any was timed.
    pub creation: Option<Duration>,
}

/// Measures the driver that this process has.
pub fn measure(creations: u32) -> Result<Vec<Figures>> {
    let gpu = Gpu::new(Options::default());
    let mut figures = Vec::new();
    for kernel in BASIC_KERNELS {
        let mut prepared = Prepared::new(&gpu, kernel, Size::Small);
        let counts = prepared.run().context(kernel.name)?;
        figures.push(Figures { counts, creation: (0..creations).map(|_| prepared.time_pipeline()).min() });
    }
    Ok(figures)
}

pub struct Row {
    pub name: &'static str,
    pub scoria: Figures,
    pub anv: Figures,
}

impl Row {
    pub fn instruction_ratio(&self) -> f64 {
        self.scoria.counts.instructions as f64 / self.anv.counts.instructions as f64
    }

    fn creation_speed_up(&self) -> Option<f64> {
        Some(self.anv.creation?.div_duration_f64(self.scoria.creation?))
    }
}

pub struct Comparison {
    pub rows: Vec<Row>,
}

impl Comparison {
    /// `worker` is `scoria-versus-anv`, which runs once for each driver.
    pub fn on_part(part: &str, worker: &Path, creations: u32) -> Result<Self> {
        let ask = |driver: Driver| -> Result<Vec<Figures>> {
            let mut command = driver.launcher(&["--part", part]);
            command.arg(worker).args(["--worker", "--creations", &creations.to_string()]);
            let output = command.stderr(Stdio::inherit()).output()?;
            ensure!(output.status.success(), "{}", output.status);
            Ok(serde_json::from_slice(&output.stdout)?)
        };
        let (anv, scoria) = (ask(Driver::Anv).context("ANV")?, ask(Driver::Scoria).context("Scoria")?);
        let rows = BASIC_KERNELS.iter().zip(scoria).zip(anv);
        Ok(Self { rows: rows.map(|((kernel, scoria), anv)| Row { name: kernel.name, scoria, anv }).collect() })
    }

    pub fn mean_instruction_ratio(&self) -> f64 {
        geometric_mean(self.rows.iter().map(Row::instruction_ratio).collect())
    }
}

fn geometric_mean(ratios: Vec<f64>) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}

impl fmt::Display for Comparison {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let speed_ups: Option<Vec<_>> = self.rows.iter().map(Row::creation_speed_up).collect();
        write!(out, "{:14}{:>27}{:>18}{:>18}", "", "instructions", "memory messages", "scratch messages")?;
        writeln!(out, "{}", if speed_ups.is_some() { "   pipeline creation, µs" } else { "" })?;
        write!(out, "{:14}{:>10}{:>10}{:>7}", "", "Scoria", "ANV", "ratio")?;
        write!(out, "{0:>9}{1:>9}{0:>9}{1:>9}", "Scoria", "ANV")?;
        writeln!(out, "{}", if speed_ups.is_some() { "  Scoria     ANV quicker" } else { "" })?;
        for row in &self.rows {
            let (ours, theirs, ratio) = (row.scoria.counts, row.anv.counts, row.instruction_ratio());
            write!(out, "{:14}{:10}{:10}{ratio:7.2}", row.name, ours.instructions, theirs.instructions)?;
            write!(out, "{:9}{:9}", ours.memory_messages, theirs.memory_messages)?;
            write!(out, "{:9}{:9}", ours.scratch_messages, theirs.scratch_messages)?;
            if let (Some(ours), Some(theirs)) = (row.scoria.creation, row.anv.creation) {
                write!(out, "{:8}{:8}{:8.1}", ours.as_micros(), theirs.as_micros(), theirs.div_duration_f64(ours))?;
            }
            writeln!(out)?;
        }
        write!(out, "{:34}{:7.2}", "geometric mean", self.mean_instruction_ratio())?;
        speed_ups.map_or(Ok(()), |speed_ups| write!(out, "{:60.1}", geometric_mean(speed_ups)))
    }
}
