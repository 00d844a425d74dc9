//! The behaviour suite. It runs on the first device that the loader offers, and takes the arguments of Rust's
//! test runner: `scoria run -- target/release/scoria-suite [FILTER]`.

mod api;
mod attachments;
mod debugging;
mod drawing;
mod images;
mod memory;
mod operations;
mod programs;
mod scalar;

use std::env;
use std::process::ExitCode;

use case::Cases;
use scoria_suite::{case, glsl};

fn main() -> ExitCode {
    if env::var_os("SCORIA_DEBUG").is_none() {
        // SAFETY: the process has one thread so far.
        unsafe { env::set_var("SCORIA_DEBUG", "bounds") };
    }
    let mut cases = Cases::default();
    operations::add(&mut cases);
    programs::add(&mut cases);
    memory::add(&mut cases);
    images::add(&mut cases);
    attachments::add(&mut cases);
    drawing::add(&mut cases);
    api::add(&mut cases);
    debugging::add(&mut cases);
    cases.run()
}
