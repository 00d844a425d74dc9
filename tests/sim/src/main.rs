//! `scoria-sim`: runs a program with modelled hardware present.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Parser};
use scoria_sim::Machine;

/// The model itself failed. As with `env` and `timeout`, the number is one that commands seldom use.
const MODEL_FAILED: u8 = 125;

/// Runs a program with modelled hardware present, and passes on its status. Status 125 means that the model failed.
#[derive(Parser)]
#[command(version)]
enum Model {
    /// Xeon Phi (Knights Corner) cards behind SCIF
    Phi(Run),
}

/// What every model takes.
#[derive(Args)]
struct Run {
    /// End with counters on standard error, the last of them instructions=N
    #[arg(long)]
    stats: bool,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
}

fn simulate(model: Model) -> Result<u8> {
    match model {
        Model::Phi(run) => Machine::new()?.run(&run.command),
    }
}

fn main() -> ExitCode {
    ExitCode::from(simulate(Model::parse()).unwrap_or_else(|error| {
        eprintln!("scoria-sim: {error:#}");
        MODEL_FAILED
    }))
}
