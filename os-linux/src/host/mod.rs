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

use std::panic::{AssertUnwindSafe, catch_unwind};

use scoria_core::platform::Platform;

use crate::base;
pub use crate::base::memory_bytes;

/// Linux under a C library, in someone else's process.
pub struct Host;

// SAFETY: anonymous mappings are zeroed and page-aligned, and `pthread_join` waits for the thread's end.
unsafe impl Platform for Host {
    type Thread = thread::Thread;

    base::shared_platform_functions!();

    fn contain(work: impl FnOnce()) -> bool {
        floats::with_default_state(|| catch_unwind(AssertUnwindSafe(work)).is_ok())
    }
}

/// As many threads as the affinity mask and the cgroup's quota allow.
pub fn thread_count() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
