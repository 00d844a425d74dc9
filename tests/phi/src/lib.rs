//! Runs tests on a modelled host with Xeon Phi cards.
//!
//! They use the commands of their own profile: run `cargo build --workspace` first.

pub mod work;

use std::ffi::OsString;
use std::ops::Range;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::time::{Duration, Instant};
use std::{env, thread};

use scoria_harness::is_full_run;
use scoria_model_scif::{Action, Link, Report};

/// Set in the copy of a test that runs on the model.
const INSIDE: &str = "SCORIA_TEST_ON_MODEL";
const HANG_SECONDS: &str = "300";

fn built(name: &str) -> PathBuf {
    let path = env::current_exe().unwrap().ancestors().nth(2).unwrap().join(name);
    assert!(path.exists(), "there is no {}; run `cargo build --workspace` first", path.display());
    path
}

pub fn sim(arguments: &[&str]) -> Command {
    let mut command = Command::new(built("scoria-sim"));
    command.args(arguments);
    command
}

/// The program and the arguments that start the calling test again.
pub fn this_test() -> Vec<OsString> {
    let name = thread::current().name().unwrap().into();
    vec![env::current_exe().unwrap().into(), "--exact".into(), "--nocapture".into(), name]
}

/// Starts the calling test again under `scoria-sim phi` with `options` and then under `launcher`, and there calls
/// `test`. Outside, this gives what came of it.
fn relaunch(options: &[&str], launcher: &[OsString], test: impl FnOnce()) -> Option<Output> {
    if env::var_os(INSIDE).is_some() {
        test();
        return None;
    }
    let mut sim = sim(&["phi"]);
    sim.args(options).args(["--", "timeout", HANG_SECONDS]).args(launcher).args(this_test());
    Some(sim.env(INSIDE, "1").env_remove("SCORIA_DEVICE").output().unwrap())
}

/// Gives the standard error of a test that must have passed.
fn passed(output: Output) -> String {
    let [results, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && results.contains(" 1 passed"), "{}\n{errors}", output.status);
    errors.into_owned()
}

/// Runs `test` under `scoria-sim phi` with `options`.
pub fn on_machine(options: &[&str], test: impl FnOnce()) {
    relaunch(options, &[], test).map(passed);
}

/// As [`on_machine`], with the Vulkan loader pointed at the driver, and `scoria run` given `choice`.
pub fn with_driver(options: &[&str], choice: &[&str], test: impl FnOnce()) -> Option<Output> {
    let arguments = [&["run"], choice, &["--"]].concat().into_iter().map(OsString::from);
    relaunch(options, &[built("scoria").into()].into_iter().chain(arguments).collect::<Vec<_>>(), test)
}

/// As [`on_machine`], where Vulkan offers only the cards. Outside, this gives the standard error.
pub fn on_card(options: &[&str], test: impl FnOnce()) -> Option<String> {
    with_driver(options, &["--device=phi"], test).map(passed)
}

/// As [`on_card`], where Vulkan offers what it does by default.
pub fn on_any_device(options: &[&str], test: impl FnOnce()) {
    with_driver(options, &[], test).map(passed);
}

pub fn seeds() -> Range<u64> {
    0..if is_full_run() { 40 } else { 4 }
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
