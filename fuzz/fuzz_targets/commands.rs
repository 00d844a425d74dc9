//! The command reader passes only commands that the engine can trust.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    scoria_inputs::commands::check(bytes);
});
