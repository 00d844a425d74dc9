//! The part that runs only on the host.

pub mod code;
pub mod daemon;
pub mod deployment;
pub mod floats;
pub mod i915;
pub mod isa;
pub mod link;
pub mod perf;
pub mod phi;
mod thread;
#[cfg(feature = "windows")]
pub mod window;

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

/// The kernel's estimate of what can be allocated without swapping. All memory, where `/proc` is hidden.
pub fn available_bytes() -> u64 {
    let info = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let line = info.lines().find_map(|line| line.strip_prefix("MemAvailable:"));
    let kibibytes = line.and_then(|line| line.trim_end_matches("kB").trim().parse::<u64>().ok());
    kibibytes.map_or_else(memory_bytes, |kibibytes| kibibytes << 10)
}

/// Nanoseconds on the monotonic clock that no time server steers.
pub fn raw_now() -> u64 {
    base::nanoseconds(rustix::time::clock_gettime(rustix::time::ClockId::MonotonicRaw))
}
