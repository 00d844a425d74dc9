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

// Nearly all changes to bytes break the framing, so most changes here are to one word.
libfuzzer_sys::fuzz_mutator!(|bytes: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut random = fastrand::Rng::with_seed(seed.into());
    let words = bytes[..size].as_chunks_mut::<4>().0;
    if words.is_empty() || random.u32(..8) == 0 {
        return libfuzzer_sys::fuzzer_mutate(bytes, size, max_size);
    }
    let at = random.usize(..words.len());
    let near = random.usize(at.saturating_sub(64)..words.len().min(at + 64));
    let (word, other) = (u32::from_le_bytes(words[at]), u32::from_le_bytes(words[near]));
    words[at] = u32::to_le_bytes(match random.u32(..4) {
        0 => (1u32 << random.u32(..32)).wrapping_add_signed(random.i32(-2..=1)),
        1 => word.wrapping_add_signed(random.i32(-8..=8)),
        _ => word & !0xffff | other & 0xffff,
    });
    size.min(max_size)
});
