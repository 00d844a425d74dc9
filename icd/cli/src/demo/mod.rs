//! `scoria demo`

mod runner;
mod workloads;

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use ash::vk;

use crate::devices;
use crate::driver::Instance;
use runner::Runner;
use workloads::Workload;

/// A workload is run again and again for this long.
const TIME_PER_WORKLOAD: Duration = Duration::from_millis(200);

pub fn run(out: &mut impl Write) -> Result<()> {
    let instance = Instance::new()?;
    for (index, device) in instance.devices()?.into_iter().enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        run_on(&instance, device, out)?;
    }
    Ok(())
}

fn run_on(instance: &Instance, device: vk::PhysicalDevice, out: &mut impl Write) -> Result<()> {
    devices::describe(instance, device, out)?;
    writeln!(out, "\n{:<34}{:>11}{:>11}{:>16}  result", "workload", "compile", "best run", "rate")?;
    for make in workloads::ALL {
        let workload = make();
        let (compile, best) = measure(instance, device, &workload).context(workload.name)?;
        let [compile_ms, best_ms] = [compile, best].map(|time| time.as_secs_f64() * 1e3);
        let rate = format!("{:.1} {}", workload.work / best.as_secs_f64() / 1e9, workload.unit);
        writeln!(out, "{:<34}{compile_ms:>8.2} ms{best_ms:>8.2} ms{rate:>16}  correct", workload.name)?;
    }
    Ok(())
}

/// The time to compile, and the shortest from submission to completion. A wrong result is an error.
fn measure(instance: &Instance, device: vk::PhysicalDevice, workload: &Workload) -> Result<(Duration, Duration)> {
    let mut runner = Runner::new(instance, device, workload)?;
    let (start, mut best) = (Instant::now(), runner.run()?);
    while start.elapsed() < TIME_PER_WORKLOAD {
        best = best.min(runner.run()?);
    }
    let mut pairs = runner.output()?.iter().zip(&workload.expected).enumerate();
    if let Some((index, (got, expected))) = pairs.find(|(_, (got, expected))| got != expected) {
        bail!("wrong result: word {index} is {got:#010x}, and should be {expected:#010x}");
    }
    Ok((runner.compile_time, best))
}
