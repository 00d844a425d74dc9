//! Runs programs under the model. `scoria-sim` and `scoria` lie beside this one.

use std::env;
use std::path::PathBuf;
use std::process::Command;

/// Names the scene to play in this process.
pub const SCENE_VARIABLE: &str = "SCORIA_TEST_SCENE";
const TIME_LIMIT_SECONDS: &str = "300";

pub struct Outcome {
    pub status: Option<i32>,
    /// Standard output, then standard error.
    pub text: String,
}

impl Outcome {
    #[track_caller]
    pub fn succeeded(&self) -> &Self {
        assert_eq!(self.status, Some(0), "{}", self.text);
        self
    }

    #[track_caller]
    pub fn says(&self, phrase: &str) -> &Self {
        assert!(self.text.contains(phrase), "{phrase:?} is not in:\n{}", self.text);
        self
    }

    #[track_caller]
    pub fn never_says(&self, phrase: &str) -> &Self {
        assert!(!self.text.contains(phrase), "{phrase:?} is in:\n{}", self.text);
        self
    }
}

fn this_program() -> PathBuf {
    env::current_exe().expect("cannot find this program")
}

/// `scoria`, to be given its arguments, on a machine that the model's `options` describe.
pub fn scoria(options: &str) -> Command {
    let mut command = Command::new("timeout");
    command.arg(TIME_LIMIT_SECONDS).arg(this_program().with_file_name("scoria-sim")).args(["gen9", "--strict"]);
    command.args(options.split_whitespace()).arg("--").arg(this_program().with_file_name("scoria"));
    command.env_remove("SCORIA_DEVICE");
    command
}

pub fn finish(command: &mut Command) -> Outcome {
    let run = command.output().expect("cannot run timeout");
    Outcome { status: run.status.code(), text: String::from_utf8_lossy(&[run.stdout, run.stderr].concat()).into() }
}

/// Plays a scene on the Gen9 device.
pub fn play(scene: &str, options: &str) -> Outcome {
    finish(scoria(options).args(["run", "--device", "gen9", "--"]).arg(this_program()).env(SCENE_VARIABLE, scene))
}
