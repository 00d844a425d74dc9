//! The process that loads one driver. It answers each line of JSON on standard input with one on standard output.

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, io};

use anyhow::{Context, Result};
use scoria_harness::{Gpu, Memory, Options, Placement};
use serde::{Deserialize, Serialize};

use crate::by_hand;
use crate::workload::Task;

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Replace the current workload.
    Prepare(Task),
    Check,
    /// Write the picture that the last check drew.
    Save(PathBuf),
    /// Run once, and answer with how far resident memory rose, in bytes.
    PeakMemory,
    /// Repeat the workload for about this long, at least once, and answer with the median in seconds.
    Time(Duration),
}

/// A measurement, or why there is none. A request that measures nothing is answered with zero.
pub type Outcome = Result<f64, Failure>;

#[derive(Clone, Serialize, Deserialize)]
pub enum Failure {
    Lacks(String),
    Wrong(String),
    Crashed(String),
}

/// The first line that a worker writes: what creating the instance and the device cost.
#[derive(Serialize, Deserialize)]
pub struct StartUp {
    pub device: String,
    pub seconds: f64,
    pub resident_bytes: f64,
}

/// A worker that goes `by_hand` leaves its device idle.
pub fn serve(attachable: bool, by_hand: bool) -> Result<()> {
    // SAFETY: the system's Vulkan loader is safe to load. It is loaded first so that only the driver is measured.
    let _loader = unsafe { ash::Entry::load() }?;
    let resident = || memory_stats::memory_stats().map(|usage| usage.physical_mem as f64).context("no memory figures");
    let (before, start) = (resident()?, Instant::now());
    let gpu = Gpu::new(Options { attachable, ..Options::default() });
    let (seconds, after) = (start.elapsed().as_secs_f64(), resident()?);
    println!("{}", serde_json::to_string(&StartUp { device: gpu.name(), seconds, resident_bytes: after - before })?);

    gpu.place_buffers(Placement::Always(Memory::Device));
    let mut workload = None;
    for line in io::stdin().lines() {
        let outcome: Outcome = match serde_json::from_str(&line?)? {
            Request::Prepare(task) => {
                if by_hand { by_hand::prepare(task) } else { task.prepare(&gpu) }.map(|prepared| {
                    workload = Some(prepared);
                    0.0
                })
            }
            Request::Check => {
                let verdict = workload.as_mut().context("nothing is prepared")?.check();
                verdict.map(|()| 0.0).map_err(|error| Failure::Wrong(format!("{error:#}")))
            }
            Request::Save(path) => Ok(workload.as_ref().context("nothing is prepared")?.save(&path).map(|()| 0.0)?),
            Request::PeakMemory => {
                const RESET_PEAK: &str = "5";
                fs::write("/proc/self/clear_refs", RESET_PEAK)?;
                let before = peak_resident_bytes()?;
                workload.as_mut().context("nothing is prepared")?.run();
                Ok(peak_resident_bytes()? - before)
            }
            Request::Time(span) => {
                let workload = workload.as_mut().context("nothing is prepared")?;
                Ok(median(|| workload.run(), span))
            }
        };
        println!("{}", serde_json::to_string(&outcome)?);
    }
    Ok(())
}

fn peak_resident_bytes() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no figure for peak memory")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0)
}

pub fn median(mut run: impl FnMut() -> Duration, span: Duration) -> f64 {
    let start = Instant::now();
    let mut times = vec![run()];
    while start.elapsed() < span {
        times.push(run());
    }
    times.sort_unstable();
    times[(times.len() - 1) / 2].as_secs_f64()
}
