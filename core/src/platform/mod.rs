//! The one trait that a shim implements, and what is built directly on it.

#![allow(unsafe_code)]

mod mapping;
mod sync;

use core::ptr::NonNull;
use core::sync::atomic::AtomicU32;

pub use mapping::Mapping;
pub use sync::{Mutex, MutexGuard, Signal, spin_until};

/// Nanoseconds on [`Platform::now`]'s clock that never come.
pub const FOREVER: u64 = u64::MAX;

/// Memory, threads, futexes and a clock.
///
/// # Safety
/// `map` must give memory that is as it describes, and `join` must not return before the thread has ended.
pub unsafe trait Platform: 'static {
    type Thread: Send;

    /// How often a thread polls before it looks at the clock again.
    const POLLS_PER_CLOCK_READ: u32 = 16;

    /// Zeroed, page-aligned memory that costs nothing until it is touched.
    fn map(bytes: usize) -> Option<NonNull<u8>>;

    /// # Safety
    /// The range must be one that `map` gave, and no longer in use.
    unsafe fn unmap(start: NonNull<u8>, bytes: usize);

    /// Starts a thread that calls `task.run()`.
    ///
    /// # Safety
    /// `task` must stay in place until the thread is joined.
    unsafe fn spawn<T: Task>(task: &T) -> Option<Self::Thread>;

    fn join(thread: Self::Thread);

    /// Sleeps if `word` is `expected`, until woken or until `deadline`. May return early.
    fn wait(word: &AtomicU32, expected: u32, deadline: u64);

    fn wake_all(word: &AtomicU32);

    /// Nanoseconds on a monotonic clock.
    fn now() -> u64;

    /// Calls `work` in the default floating-point state, and says whether it returned rather than panicked.
    fn contain(work: impl FnOnce()) -> bool;
}

/// What a thread does.
pub trait Task: Sync {
    fn run(&self);

    /// Where a platform that pins threads should put this one. Low numbers are the first to get work.
    fn place(&self) -> Option<usize> {
        None
    }
}

/// For an address in this process.
#[inline]
pub(crate) fn pointer<T>(address: u64) -> *mut T {
    core::ptr::with_exposed_provenance_mut(address as usize)
}
