//! Any stream becomes Gen9 batches whose relocations name exactly the addresses in them.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    scoria_inputs::batches::check(bytes);
});
