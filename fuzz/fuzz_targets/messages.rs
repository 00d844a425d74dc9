//! Each end of the link to a card survives whatever it is sent.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| scoria_inputs::messages::check(bytes));
