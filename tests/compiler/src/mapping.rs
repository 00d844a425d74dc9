//! Memory between two guard pages.

use std::sync::atomic::{AtomicU64, Ordering};
use std::{io, slice};

use scoria_core::abi::HOST_MEMORY;

/// At least a page on every host.
const GUARD: usize = 1 << 16;

/// Zeroed bytes, rounded up to whole guards, with nothing accessible on either side.
pub struct Mapping {
    start: *mut u8,
    len: usize,
}

// SAFETY: it owns its bytes, as a `Vec` does.
unsafe impl Send for Mapping {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub fn new(len: usize) -> Self {
        Self::near(0, len)
    }

    /// Where a card would map the host's memory.
    pub fn in_host_memory(len: usize) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(HOST_MEMORY.start);
        let mapping =
            Self::near(NEXT.fetch_add((len.next_multiple_of(GUARD) + 2 * GUARD) as u64, Ordering::Relaxed), len);
        assert!(HOST_MEMORY.contains(&(mapping.start as u64)), "the addresses are taken");
        mapping
    }

    fn near(hint: u64, len: usize) -> Self {
        let len = len.next_multiple_of(GUARD);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new anonymous mapping disturbs nothing.
        let base = unsafe { libc::mmap(hint as *mut _, len + 2 * GUARD, libc::PROT_NONE, flags, -1, 0) };
        assert_ne!(base, libc::MAP_FAILED, "mmap: {}", io::Error::last_os_error());
        let mut mapping = Self { start: base.cast::<u8>().wrapping_add(GUARD), len };
        mapping.protect(libc::PROT_READ | libc::PROT_WRITE);
        mapping
    }

    pub fn executable(code: &[u8]) -> Self {
        let mut mapping = Self::new(code.len());
        mapping.bytes_mut()[..code.len()].copy_from_slice(code);
        mapping.protect(libc::PROT_READ | libc::PROT_EXEC);
        mapping
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the range is mapped and readable for as long as `self` lives.
        unsafe { slice::from_raw_parts(self.start, self.len) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`, and `self` is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.start, self.len) }
    }

    fn protect(&mut self, protection: i32) {
        // SAFETY: the range is this mapping's own, and nothing borrows it.
        let status = unsafe { libc::mprotect(self.start.cast(), self.len, protection) };
        assert_eq!(status, 0, "mprotect: {}", io::Error::last_os_error());
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that `new` mapped, and nothing borrows it.
        unsafe { libc::munmap(self.start.wrapping_sub(GUARD).cast(), self.len + 2 * GUARD) };
    }
}
