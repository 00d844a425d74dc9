//! Programs compiled for the vector processors give the referee's results.

#![no_main]

use scoria_compiler_tests::random::check_any;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| check_any(bytes).unwrap_or_else(|failure| panic!("{failure}")));
