//! Runs tests on a modelled host with Xeon Phi cards.
//!
//! They use the commands of their own profile: run `cargo build --workspace` first.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

use scoria_model_scif::{Action, Link, Report};

/// Set in the copy of a test that runs on the model.
const INSIDE: &str = "SCORIA_TEST_ON_MODEL";

fn built(name: &str) -> PathBuf {
    let path = env::current_exe().unwrap().ancestors().nth(2).unwrap().join(name);
    assert!(path.exists(), "there is no {}; run `cargo build --workspace` first", path.display());
    path
}

/// Starts the calling test again under `scoria-sim phi` with `options`, and there calls `test`.
pub fn on_machine(options: &[&str], test: impl FnOnce()) {
    if env::var_os(INSIDE).is_some() {
        return test();
    }
    let mut sim = Command::new(built("scoria-sim"));
    sim.arg("phi").args(options).arg("--").arg(env::current_exe().unwrap()).env(INSIDE, "1");
    let output = sim.args(["--exact", "--nocapture", thread::current().name().unwrap()]).output().unwrap();
    let [results, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && results.contains(" 1 passed"), "{}\n{errors}", output.status);
}

pub fn scoria(arguments: &[&str]) -> Command {
    let mut command = Command::new(built("scoria"));
    command.args(arguments);
    command
}

/// What the model knows of the cards now.
pub fn report() -> Report {
    Link::of_this_machine().unwrap().report().unwrap()
}

/// Makes something happen to `mic0`.
pub fn cause(action: Action) {
    Link::of_this_machine().unwrap().act(0, action).unwrap();
}

#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(30), "it never came true");
        thread::sleep(Duration::from_millis(10));
    }
}
