//! `scoria run`

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::{env, fs};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use vulkan_scoria::FAULTS_FILE;

use crate::driver::Choice;
use crate::{manifest, profile};

const DEBUG: &str = "SCORIA_DEBUG";
const CONFORMANCE_VERSION: &str = "SCORIA_CONFORMANCE_VERSION";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    pub choice: Choice,
    /// Report shaders' races and accesses out of range, and fail if there are any
    #[arg(long)]
    check: bool,
    /// End with a table of time by pipeline and by pass
    #[arg(long)]
    profile: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let manifest = manifest::path()?;
    let mut command = Command::new(&arguments.command[0]);
    command.args(&arguments.command[1..]);
    // Older loaders know only the second name.
    command.env("VK_DRIVER_FILES", &manifest).env("VK_ICD_FILENAMES", &manifest);
    for other_choice in ["VK_ADD_DRIVER_FILES", "VK_LOADER_DRIVERS_SELECT", "VK_LOADER_DRIVERS_DISABLE"] {
        command.env_remove(other_choice);
    }
    if env::var_os(CONFORMANCE_VERSION).is_none() {
        command.env(CONFORMANCE_VERSION, "1.3.1.1");
    }
    if arguments.check || arguments.profile {
        return watch(command, arguments);
    }
    let error = command.exec();
    Ok(cannot_run(&command, &error))
}

/// The status that a shell gives for that.
fn cannot_run(command: &Command, error: &io::Error) -> ExitCode {
    eprintln!("scoria: cannot run {}: {error}", command.get_program().display());
    ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 })
}

/// Runs the program as a child, and then reads what the driver has left of it and of its own children.
fn watch(mut command: Command, arguments: &Arguments) -> Result<ExitCode> {
    let reports = tempfile::Builder::new().prefix("scoria-").tempdir().context("cannot make a folder for reports")?;
    let mut words = env::var_os(DEBUG).unwrap_or_default();
    words.push(
        [(arguments.check, ",check"), (arguments.profile, ",profile")]
            .map(|(is_on, word)| word.repeat(is_on.into()))
            .concat(),
    );
    command.env(DEBUG, words).env("SCORIA_REPORTS", std::path::absolute(reports.path())?);
    let signals = SignalsInfo::new([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2])?;
    let status = match command.spawn() {
        Ok(child) => wait_passing_on(child, signals)?,
        Err(error) => return Ok(cannot_run(&command, &error)),
    };
    if arguments.profile {
        eprint!("{}", profile::table(reports.path())?);
    }
    let faults = fs::read_to_string(reports.path().join(FAULTS_FILE)).map_or(0, |text| text.lines().count());
    if arguments.check {
        eprintln!("scoria: the checks found {faults} {}", if faults == 1 { "fault" } else { "faults" });
    }
    drop(reports);
    if let Some(signal) = status.signal() {
        // It fails for a signal that it has no name for, and the status below then stands for that.
        _ = signal_hook::low_level::emulate_default_handler(signal);
    }
    let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or_default() as u8;
    Ok(ExitCode::from(if code == 0 { (faults > 0).into() } else { code }))
}

fn wait_passing_on(mut child: Child, mut signals: SignalsInfo<WithRawSiginfo>) -> Result<ExitStatus> {
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        // A positive code means the kernel sent it, and what comes from the terminal has reached the child too.
        for sent in signals.wait().filter(|signal| signal.si_code <= 0) {
            Signal::from_named_raw(sent.si_signo)
                .map(|signal| kill_process(Pid::from_child(&child), signal))
                .transpose()?;
        }
    }
}
