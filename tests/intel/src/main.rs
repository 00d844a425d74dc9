//! `scoria-versus-anv`: prints the comparison.

use std::env;

use anyhow::Result;
use clap::Parser;
use scoria_intel_tests::comparison::{self, Comparison};

/// Compares Scoria with Mesa's ANV on the Gen9 model, on the benchmark's kernels at their small size.
///
/// Each instruction counts the registers that it writes. Every result is checked.
#[derive(Parser)]
struct Arguments {
    /// The modelled parts
    #[arg(default_values = ["skylake", "broxton", "icelake"])]
    parts: Vec<String>,
    /// How often each pipeline is created and timed; the quickest counts
    #[arg(long, default_value_t = 15)]
    creations: u32,
    #[arg(long, hide = true)]
    worker: bool,
}

fn main() -> Result<()> {
    let Arguments { parts, creations, worker } = Arguments::parse();
    if worker {
        println!("{}", serde_json::to_string(&comparison::measure(creations)?)?);
    } else {
        for part in parts {
            println!("{part}\n{}\n", Comparison::on_part(&part, &env::current_exe()?, creations)?);
        }
    }
    Ok(())
}
