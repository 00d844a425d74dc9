//! Running the command.

mod expect;

use std::process::Command;

pub use expect::Expect;

pub fn scoria(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_scoria"));
    command.args(arguments);
    command
}
