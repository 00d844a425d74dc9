//! Shields Rust's arithmetic, in the interpreter and in constant folding, from the application's floating-point state.

/// Calls `work` with rounding to nearest, denormals kept and exceptions masked, then restores the thread's state.
#[cfg(target_arch = "x86_64")]
pub fn with_default_state<T>(work: impl FnOnce() -> T) -> T {
    use core::arch::asm;

    const DEFAULT_MODE: u32 = 0x1f80;
    const STICKY_FLAGS: u32 = 0x3f;

    fn read() -> u32 {
        let mut state = 0;
        // SAFETY: this only stores the register.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut state, options(nostack)) };
        state
    }

    /// Loading the register is slow, and seldom needed.
    fn write(state: u32) {
        if read() != state {
            // SAFETY: the state is the one that Rust assumes, or the one that the thread came with.
            unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const state, options(nostack)) };
        }
    }

    struct Restore(u32);

    impl Drop for Restore {
        fn drop(&mut self) {
            write(self.0);
        }
    }

    let callers = Restore(read());
    write(callers.0 & STICKY_FLAGS | DEFAULT_MODE);
    work()
}

/// Calls `work` in the thread's own state: only x86-64 has the shield.
#[cfg(not(target_arch = "x86_64"))]
pub fn with_default_state<T>(work: impl FnOnce() -> T) -> T {
    work()
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use core::arch::asm;
    use core::hint::black_box;

    #[test]
    fn denormals_survive_a_caller_that_flushes_them() {
        let (flushing, mut after) = (0x9fc0_u32, 0_u32);
        // SAFETY: the test has its own thread, and does no arithmetic outside the shield.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const flushing) };
        let bits = super::with_default_state(|| black_box(black_box(f32::MIN_POSITIVE) / 3.0).to_bits());
        // SAFETY: this only stores the register.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut after) };
        assert_eq!((bits, after), (0x002a_aaab, flushing));
    }
}
