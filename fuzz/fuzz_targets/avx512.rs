//! iced-x86 decodes what the AVX-512 encoder emits as what was meant.

#![no_main]

use scoria_compiler_tests::encoding::check_any;
use scoria_core::simd::Target;

libfuzzer_sys::fuzz_target!(
    |bytes: &[u8]| check_any(Target::Avx512, bytes).unwrap_or_else(|failure| panic!("{failure}"))
);
