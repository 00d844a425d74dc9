//! `scoria run`

use std::env;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::Result;

use crate::driver::Choice;
use crate::manifest;

const CONFORMANCE_VERSION: &str = "SCORIA_CONFORMANCE_VERSION";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    pub choice: Choice,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// Returns only if the program cannot start, with the status that a shell gives for that.
pub fn replace_process(arguments: &Arguments) -> Result<ExitCode> {
    let manifest = manifest::path()?;
    let program = &arguments.command[0];
    let mut command = Command::new(program);
    command.args(&arguments.command[1..]);
    // Older loaders know only the second name.
    command.env("VK_DRIVER_FILES", &manifest).env("VK_ICD_FILENAMES", &manifest);
    for other_choice in ["VK_ADD_DRIVER_FILES", "VK_LOADER_DRIVERS_SELECT", "VK_LOADER_DRIVERS_DISABLE"] {
        command.env_remove(other_choice);
    }
    if env::var_os(CONFORMANCE_VERSION).is_none() {
        command.env(CONFORMANCE_VERSION, "1.3.1.1");
    }
    let error = command.exec();
    eprintln!("scoria: cannot run {}: {error}", program.display());
    Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }))
}
