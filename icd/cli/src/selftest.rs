//! `scoria selftest`

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result};
use wait_timeout::ChildExt;

use crate::driver::{KINDS, NO_DEVICE};

const TIME_LIMIT: Duration = Duration::from_mins(10);

#[derive(clap::Args)]
pub struct Arguments {
    /// Test only this kind of device
    #[arg(long, value_parser = KINDS)]
    device: Option<String>,
    /// Where to write the report
    #[arg(short, long, value_name = "FILE", default_value = "scoria-selftest.txt")]
    output: PathBuf,
}

/// What a command of ours printed, and why it failed. In a process of its own, so that a crash or a hang is reported too.
fn attempt(kind: &str, arguments: &[&str]) -> Result<(String, Option<String>)> {
    let folder = tempfile::tempdir()?;
    let (path, mut command) = (folder.path().join("log"), Command::new(env::current_exe()?));
    let log = File::create(&path)?;
    command.args(arguments).env("SCORIA_DEVICE", kind).current_dir(&folder);
    let mut child = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()?;
    let failure = match child.wait_timeout(TIME_LIMIT)? {
        Some(status) => (!status.success()).then(|| status.to_string()),
        None => child.kill().map(|()| Some(format!("no end after {TIME_LIMIT:?}")))?,
    };
    Ok((String::from_utf8_lossy(&fs::read(path)?).into(), failure))
}

fn describe_host() -> String {
    let system = rustix::system::uname();
    let processors = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let facts =
        ["model name", "flags"].map(|key| processors.lines().find(|line| line.starts_with(key)).unwrap_or_default());
    let variables = env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SCORIA_"));
    let variables =
        String::from_iter(variables.map(|(name, value)| format!("{}={}\n", name.display(), value.display())));
    let (version, threads) = (env!("CARGO_PKG_VERSION"), thread::available_parallelism().map_or(1, usize::from));
    let kernel = system.release().to_string_lossy();
    format!("Scoria {version}\nLinux {kernel}, {threads} threads\n{}\n{variables}", facts.join("\n"))
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> Result<ExitCode> {
    let cannot_write = || format!("cannot write {}", arguments.output.display());
    let (mut report, mut has_failed) = (describe_host(), false);
    for kind in KINDS.into_iter().filter(|&kind| arguments.device.as_ref().is_none_or(|only| only == kind)) {
        // If the test takes the machine down, the report says how far it came.
        writeln!(report, "\n== {kind}")?;
        fs::write(&arguments.output, &report).with_context(cannot_write)?;
        write!(out, "{kind}: ").and_then(|()| out.flush())?;
        let (listing, failure) = attempt(kind, &["devices"])?;
        let is_absent = listing.contains(NO_DEVICE);
        let (log, failure) =
            if is_absent || failure.is_some() { (listing, failure) } else { attempt(kind, &["demo"])? };
        let verdict = match failure {
            _ if is_absent => "not tested, since no such device is offered".into(),
            Some(cause) => format!("FAILED ({cause})"),
            None => "passed".into(),
        };
        has_failed |= verdict.starts_with("FAILED") || (is_absent && (kind == "cpu" || arguments.device.is_some()));
        writeln!(report, "{log}{kind}: {verdict}")?;
        writeln!(out, "{verdict}")?;
    }
    fs::write(&arguments.output, report).with_context(cannot_write)?;
    writeln!(out, "The report is in {}", arguments.output.display())?;
    Ok(ExitCode::from(u8::from(has_failed)))
}
