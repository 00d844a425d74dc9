//! The `scoria` command.

mod compile;
mod demo;
mod devices;
mod driver;
mod install;
mod manifest;
mod phi;
mod profile;
mod run;
mod selftest;

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser};

const EXAMPLES: &str = "\
Examples:
  scoria demo                          run and check real work
  scoria run -- vkcube                 run a program on this driver
  scoria run --check -- ./my-tests     find races and bad indices in its shaders
  scoria run --profile -- ./my-game    see which pipelines take the time
  scoria install                       offer the driver to every program
  scoria compile --target avx512 --emit asm shader.spv";

/// Scoria, a Vulkan driver. This command carries the driver inside it.
#[derive(Parser)]
#[command(name = "scoria", version, after_help = EXAMPLES)]
enum Command {
    /// Run four compute shaders on each device, check their results, draw a scene and print timings
    Demo(demo::Arguments),
    /// Run a program with the Vulkan loader pointed at this driver alone
    ///
    /// The exit status and signals are the program's own, except that a fault which --check finds turns 0 into 1.
    ///
    /// Scoria has no Khronos certificate, and wgpu hides drivers that report none. So this also sets
    /// SCORIA_CONFORMANCE_VERSION=1.3.1.1, unless that variable is already set.
    Run(run::Arguments),
    /// Print the path of an ICD manifest for this driver, for VK_DRIVER_FILES
    ///
    /// The manifest and the library are written to ~/.cache/scoria if they are not there yet.
    Manifest,
    /// List the devices that the driver offers, and say why it does not offer others
    Devices(devices::Arguments),
    /// Run known-answer checks on each device, and write a report to attach to a bug
    Selftest(selftest::Arguments),
    /// Put the driver where the Vulkan loader finds it, after the machine's other drivers
    Install(install::Arguments),
    /// Take back what `install` put there
    Uninstall(install::Arguments),
    /// Compile a shader, and show its IR, its machine code or statistics
    Compile(compile::Arguments),
    /// Start, check or stop the daemon on Xeon Phi cards
    #[command(subcommand)]
    Phi(phi::Command),
    /// Print a script that completes this command in a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Manual {
        /// Write it to this folder, with a page for each subcommand
        #[arg(long)]
        folder: Option<PathBuf>,
    },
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
            return run::run(&arguments);
        }
        Command::Phi(command) => return phi::run(&command, out),
        Command::Manifest => out.write_all(&[manifest::path()?.as_os_str().as_bytes(), b"\n"].concat())?,
        Command::Devices(arguments) => devices::list(&arguments, out)?,
        Command::Selftest(arguments) => return selftest::run(&arguments, out),
        Command::Install(arguments) => install::install(&arguments, out)?,
        Command::Uninstall(arguments) => install::uninstall(&arguments, out)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "scoria", &mut script);
            out.write_all(&script)?;
        }
        Command::Manual { folder: None } => clap_mangen::Man::new(Command::command()).render(out)?,
        Command::Manual { folder: Some(folder) } => clap_mangen::generate_to(Command::command(), &folder)
            .with_context(|| format!("cannot write to {}", folder.display()))?,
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
