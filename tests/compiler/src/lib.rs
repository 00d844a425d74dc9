//! Compiles kernels and runs them on byte buffers, with no driver in between.

mod compiled;
mod decode;
mod dispatch;
pub mod encoding;
pub mod gen9;
mod mapping;
mod model;
pub mod random;
#[cfg(feature = "zydis")]
mod second_opinion;
mod spirv;

use std::env;
use std::ops::Range;

use scoria_core::abi::Isa;

pub use compiled::{Compiled, build, with_parsed};
pub use decode::Decoded;
pub use dispatch::{ADDRESS_BYTES, Dispatch, Outcome, Runner, descriptor_offset};
#[cfg(feature = "zydis")]
pub use second_opinion::check_with_zydis;
pub use spirv::{check_spirv, check_text, source as spirv_source};

/// Every target of the lane back end, and the interpreter.
pub const ISAS: [Isa; 4] = [Isa::Avx512, Isa::Avx2, Isa::Imci, scoria_os_linux::host::isa::INTERPRETER];

/// The seeds that a test takes: `quick` of them, twenty times as many if `SCORIA_TEST_FULL` is set, or
/// `SCORIA_TEST_SEED` alone.
pub fn seeds(quick: u64) -> Range<u64> {
    match env::var("SCORIA_TEST_SEED") {
        Ok(seed) => seed.parse().map(|seed| seed..seed + 1).expect("SCORIA_TEST_SEED is a number"),
        Err(_) if env::var_os("SCORIA_TEST_FULL").is_some() => 0..quick * 20,
        Err(_) => 0..quick,
    }
}
