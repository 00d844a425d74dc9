//! Any IR text gives valid code or a refusal.

#![no_main]

use scoria_compiler_tests::check_text;

const WORKSPACE_BYTES: usize = 256 << 20;

libfuzzer_sys::fuzz_target!(|text: &str| {
    check_text(text, &mut Box::new_uninit_slice(WORKSPACE_BYTES)).unwrap_or_else(|fault| panic!("{fault}"));
});
