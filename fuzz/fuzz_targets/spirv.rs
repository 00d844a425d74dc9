//! Any words give valid code or a refusal: never a panic, a hang, or a fault that the compiler's own checks catch.

#![no_main]

use std::cell::RefCell;
use std::mem::MaybeUninit;

use scoria_compiler_tests::check_spirv;

const WORKSPACE_BYTES: usize = 256 << 20;

thread_local! {
    static WORKSPACE: RefCell<Box<[MaybeUninit<u8>]>> = RefCell::new(Box::new_uninit_slice(WORKSPACE_BYTES));
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let words: Vec<_> = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
    WORKSPACE.with_borrow_mut(|workspace| check_spirv(&words, workspace)).unwrap_or_else(|fault| panic!("{fault}"));
});
