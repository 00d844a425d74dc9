//! Scoria's promises to the process that it lives in, on the first device that the loader offers. It takes the
//! arguments and variables of the behaviour suite: `scoria run -- target/release/scoria-bounds [FILTER]`.

mod capacities;
mod exhaustion;
mod hazards;
mod lifetimes;
mod overflows;
mod process;
mod scene;
mod surroundings;
mod work;

use std::process::ExitCode;

use scoria_suite::case::Cases;

fn main() -> ExitCode {
    let mut cases = Cases::default();
    hazards::add(cases.subject("hazards"));
    lifetimes::add(cases.subject("lifetimes"));
    surroundings::add(cases.subject("surroundings"));
    exhaustion::add(cases.subject("exhaustion"));
    capacities::add(cases.subject("capacities"));
    overflows::add(cases.subject("overflows"));
    cases.run()
}
