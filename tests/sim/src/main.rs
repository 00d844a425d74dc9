//! `scoria-sim`: runs a program with modelled hardware present.

mod gen9;
mod phi;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Parser};

/// The model itself failed. As with `env` and `timeout`, the number is one that commands seldom use.
const MODEL_FAILED: u8 = 125;

/// Runs a program with modelled hardware present, and passes on its status. Status 125 means that the model failed.
#[derive(Parser)]
#[command(version)]
enum Model {
    /// Intel Gen9 or Gen11 graphics behind i915
    Gen9(gen9::Options),
    /// Xeon Phi (Knights Corner) cards behind SCIF
    Phi(phi::Options),
    /// Under `scoria-sim phi`: make something happen to a card, now
    Card(phi::Event),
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
        Model::Gen9(options) => gen9::run(&options),
        Model::Phi(options) => phi::run(&options),
        Model::Card(event) => phi::cause(&event),
    }
}

fn main() -> ExitCode {
    let result = phi::run_helper().unwrap_or_else(|| simulate(Model::parse()));
    ExitCode::from(result.unwrap_or_else(|error| {
        eprintln!("scoria-sim: {error:#}");
        MODEL_FAILED
    }))
}
