//! Linux 2.6.38 on a Xeon Phi card, with no C library.

pub mod processors;
mod thread;

use core::arch::asm;

use linux_raw_sys::general::{__NR_clock_gettime, __NR_exit_group, __NR_fork};
use rustix::io::Errno;
use rustix::process::Pid;
use rustix::time::{ClockId, Timespec};
use scoria_core::platform::Platform;

use crate::base;

/// A process of the card's daemon.
pub struct Card;

// SAFETY: anonymous mappings are zeroed and page-aligned, and the kernel clears a thread's id only once it has ended.
unsafe impl Platform for Card {
    type Thread = thread::Thread;

    /// Reading the clock is a system call here.
    const POLLS_PER_CLOCK_READ: u32 = 64;

    base::shared_platform_functions!();

    /// The card's Rust code has no floats, and a panic ends the client's process.
    fn contain(work: impl FnOnce()) -> bool {
        work();
        true
    }
}

/// For the few calls that `rustix` lacks.
///
/// # Safety
/// The call must be sound with these arguments.
unsafe fn system_call(number: u32, arguments: [u64; 2]) -> i64 {
    let result;
    // SAFETY: as the caller promises. The kernel changes only these three registers.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") i64::from(number) => result,
            in("rdi") arguments[0],
            in("rsi") arguments[1],
            out("rcx") _,
            out("r11") _,
            options(nostack),
        );
    }
    result
}

/// That of `rustix` first looks for the vDSO, by a call that the card's kernel lacks.
pub fn clock_gettime(clock: ClockId) -> Timespec {
    let mut time = Timespec::default();
    // SAFETY: the kernel writes two words, as `Timespec` has them.
    unsafe { system_call(__NR_clock_gettime, [clock as u64, (&raw mut time).expose_provenance() as u64]) };
    time
}

/// Gives the child's id in the parent, and `None` in the child.
///
/// # Safety
/// The process must have one thread, and no C library.
pub unsafe fn fork() -> Result<Option<Pid>, Errno> {
    // SAFETY: with one thread, nothing is half done in the child's copy of memory.
    match unsafe { system_call(__NR_fork, [0; 2]) } as i32 {
        error @ ..0 => Err(Errno::from_raw_os_error(-error)),
        child => Ok(Pid::from_raw(child)),
    }
}

/// Ends every thread of the process.
pub fn exit(status: u8) -> ! {
    loop {
        // SAFETY: this touches no memory.
        unsafe { system_call(__NR_exit_group, [status.into(), 0]) };
    }
}
