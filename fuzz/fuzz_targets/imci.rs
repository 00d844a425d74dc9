//! iced-x86 and Zydis decode what the IMCI encoder emits as what was meant.

#![no_main]

use scoria_compiler_tests::encoding::check_any;
use scoria_core::simd::Target;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| check_any(Target::Imci, bytes).unwrap_or_else(|failure| panic!("{failure}")));
