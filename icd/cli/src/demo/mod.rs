//! `scoria demo`

mod device;
mod runner;
mod scene;
mod workloads;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use ash::vk;

use crate::devices;
use crate::driver::{Choice, Instance};
use device::Device;
use runner::Runner;
use scene::Scene;
use workloads::Workload;

/// A workload is run again and again for this long.
const TIME_PER_WORKLOAD: Duration = Duration::from_millis(200);

const DEFAULT_PICTURE: &str = "scoria-demo.png";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    pub choice: Choice,
    /// Where to write the scene, as a PNG [default: scoria-demo.png]
    #[arg(long, value_name = "FILE")]
    picture: Option<PathBuf>,
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> Result<()> {
    let instance = Instance::new()?;
    for (index, device) in instance.devices()?.into_iter().enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        run_on(&instance, device, out)?;
        // SAFETY: the instance is alive.
        let features = unsafe { instance.get_physical_device_features(device) };
        // Every queue has the graphics flag, but only a device that draws has the features of drawing.
        if features.full_draw_index_uint32 == vk::TRUE {
            draw_on(Device::new(&instance, device, true)?, arguments.picture.as_deref(), out)?;
        }
    }
    Ok(())
}

fn run_on(instance: &Instance, device: vk::PhysicalDevice, out: &mut impl Write) -> Result<()> {
    writeln!(out, "{}", devices::describe(instance, device)?)?;
    writeln!(out, "\n{:<34}{:>11}{:>11}{:>16}  result", "workload", "compile", "best run", "rate")?;
    for make in workloads::ALL {
        let workload = make();
        let (compile, best) = measure(instance, device, &workload).context(workload.name)?;
        let rate = format!("{:.1} {}", workload.work / best.as_secs_f64() / 1e9, workload.unit);
        print_row(out, workload.name, [compile, best], &rate, "correct")?;
    }
    Ok(())
}

fn draw_on(device: Device<'_>, picture: Option<&Path>, out: &mut impl Write) -> Result<()> {
    let mut scene = Scene::new(device).context("cannot set up the scene")?;
    let best = best_run(&scene.device, scene.frame)?;
    let path = picture.unwrap_or(Path::new(DEFAULT_PICTURE));
    let result = match scene.save(path).with_context(|| format!("cannot write {}", path.display())) {
        Ok(()) => path.display().to_string(),
        // The demo may be run from any folder, and nobody asked for a file in this one.
        Err(error) if picture.is_none() && error.is::<std::io::Error>() => format!("{error:#}"),
        Err(error) => return Err(error),
    };
    let rate = format!("{:.1} frames/s", 1.0 / best.as_secs_f64());
    print_row(out, scene::NAME, [scene.compile_time, best], &rate, &result)
}

fn print_row(out: &mut impl Write, name: &str, times: [Duration; 2], rate: &str, result: &str) -> Result<()> {
    let [compile_ms, best_ms] = times.map(|time| time.as_secs_f64() * 1e3);
    Ok(writeln!(out, "{name:<34}{compile_ms:>8.2} ms{best_ms:>8.2} ms{rate:>16}  {result}")?)
}

/// The shortest time from submission to completion.
fn best_run(device: &Device<'_>, commands: vk::CommandBuffer) -> Result<Duration> {
    let (first, mut best) = (Instant::now(), Duration::MAX);
    loop {
        let start = Instant::now();
        device.execute(commands)?;
        best = best.min(start.elapsed());
        if first.elapsed() >= TIME_PER_WORKLOAD {
            return Ok(best);
        }
    }
}

/// The time to compile, and the best run. A wrong result is an error.
fn measure(instance: &Instance, device: vk::PhysicalDevice, workload: &Workload) -> Result<(Duration, Duration)> {
    let mut runner = Runner::new(Device::new(instance, device, false)?, workload)?;
    let best = best_run(&runner.device, runner.dispatch)?;
    let mut pairs = runner.output()?.iter().zip(&workload.expected).enumerate();
    if let Some((index, (got, expected))) = pairs.find(|(_, (got, expected))| got != expected) {
        bail!("wrong result: word {index} is {got:#010x}, and should be {expected:#010x}");
    }
    Ok((runner.compile_time, best))
}
