//! Programs compiled for Intel's execution units break no rule of the model, and give the referee's results on it.

#![no_main]

use scoria_compiler_tests::gen9::check_any;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| check_any(bytes).unwrap_or_else(|failure| panic!("{failure}")));
