//! The `scoria` command.

mod compile;
mod demo;
mod devices;
mod driver;
mod manifest;
mod phi;
mod run;

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

/// Scoria, a Vulkan driver. This command carries the driver inside it.
#[derive(Parser)]
#[command(name = "scoria", version)]
enum Command {
    /// Run four compute shaders on each device, check their results, draw a scene and print timings
    Demo(demo::Arguments),
    /// Run a program with the Vulkan loader pointed at this driver alone
    ///
    /// The program takes this process's place, so its exit status and signals are its own.
    ///
    /// Scoria has no Khronos certificate, and wgpu hides drivers that report none. So this also sets
    /// SCORIA_CONFORMANCE_VERSION=1.3.1.1, unless that variable is already set.
    Run(run::Arguments),
    /// Print the path of an ICD manifest for this driver, for VK_DRIVER_FILES
    ///
    /// The manifest and the library are written to ~/.cache/scoria if they are not there yet.
    Manifest,
    /// List the devices that the driver offers, and say why it does not offer others
    Devices,
    /// Compile a shader, and show its IR, its machine code or statistics
    Compile(compile::Arguments),
    /// Start, check or stop the daemon on Xeon Phi cards
    #[command(subcommand)]
    Phi(phi::Command),
}

fn execute(command: Command) -> Result<ExitCode> {
    let out = &mut io::stdout();
    match command {
        Command::Demo(arguments) => {
            // SAFETY: no other thread has started.
            unsafe { arguments.choice.apply() };
            demo::run(&arguments, out)?;
        }
        Command::Run(arguments) => {
            // SAFETY: as above.
            unsafe { arguments.choice.apply() };
            return run::replace_process(&arguments);
        }
        Command::Phi(command) => return phi::run(&command, out),
        Command::Manifest => out.write_all(&[manifest::path()?.as_os_str().as_bytes(), b"\n"].concat())?,
        Command::Devices => devices::list(out)?,
        Command::Compile(arguments) => compile::run(&arguments, out)?,
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    execute(Command::parse()).unwrap_or_else(|error| {
        // A reader such as `head` has had enough.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        eprintln!("scoria: {error:#}");
        ExitCode::FAILURE
    })
}
