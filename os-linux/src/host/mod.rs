//! The part that runs only on the host.

pub mod code;
pub mod daemon;
pub mod deployment;
pub mod floats;
pub mod i915;
pub mod isa;
pub mod link;
pub mod phi;
mod thread;

use core::ptr::NonNull;
use core::sync::atomic::AtomicU32;
use std::panic::{AssertUnwindSafe, catch_unwind};

use scoria_core::platform::{Platform, Task};

use crate::base;
pub use crate::base::memory_bytes;

/// Linux under a C library, in someone else's process.
pub struct Host;

// SAFETY: anonymous mappings are zeroed and page-aligned, and `pthread_join` waits for the thread's end.
unsafe impl Platform for Host {
    type Thread = thread::Thread;

    fn map(bytes: usize) -> Option<NonNull<u8>> {
        base::map(bytes)
    }

    unsafe fn unmap(start: NonNull<u8>, bytes: usize) {
        // SAFETY: the caller's promises are the same.
        unsafe { base::unmap(start, bytes) }
    }

    unsafe fn spawn<T: Task>(task: &T) -> Option<Self::Thread> {
        // SAFETY: the caller's promises are the same.
        unsafe { thread::Thread::spawn(task) }
    }

    fn join(thread: Self::Thread) {
        thread.join();
    }

    fn wait(word: &AtomicU32, expected: u32, deadline: u64) {
        base::wait(word, expected, deadline);
    }

    fn wake_all(word: &AtomicU32) {
        base::wake_all(word);
    }

    fn now() -> u64 {
        base::now()
    }

    fn contain(work: impl FnOnce()) -> bool {
        floats::with_default_state(|| catch_unwind(AssertUnwindSafe(work)).is_ok())
    }
}

/// As many threads as the affinity mask and the cgroup's quota allow.
pub fn thread_count() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
