//! An endpoint as the host's side of a link, in a process that may fork.
//!
//! A child must not share the endpoint: it could end the parent's session, or keep it alive after the parent. Nor may it
//! share pinned pages, since the parent's next write would then move to a page that the card does not see.

use core::mem::ManuallyDrop;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicI32, AtomicU64};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::Once;

use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use scoria_core::abi::{HOST_MEMORY, PAGE_BYTES};
use scoria_core::wire::{Channel, Fault, HostLink, Link};

use crate::base::{self, HUGE_PAGE_BYTES};
use crate::scif::Endpoint;

const MAX_LINKS: usize = 1024;
const NO_FILE: i32 = -1;

/// The descriptors that a child closes.
static OPEN: [AtomicI32; MAX_LINKS] = [const { AtomicI32::new(NO_FILE) }; _];
/// How many forks lie behind this process.
static GENERATION: AtomicU64 = AtomicU64::new(0);

extern "C" fn close_in_child() {
    GENERATION.fetch_add(1, Relaxed);
    for file in OPEN.iter().map(|file| file.swap(NO_FILE, Relaxed)).filter(|&file| file != NO_FILE) {
        // SAFETY: the descriptor's owner now counts as inherited, and never uses it again.
        unsafe { libc::close(file) };
    }
}

pub struct Connection {
    endpoint: ManuallyDrop<Endpoint>,
    entry: &'static AtomicI32,
    generation: u64,
}

impl Connection {
    /// Fails if the process has too many.
    pub fn new(endpoint: Endpoint) -> Result<Self, Fault> {
        static WATCH_FORKS: Once = Once::new();
        // SAFETY: the handler is async-signal-safe, and the library is never unloaded.
        WATCH_FORKS.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(close_in_child)) });
        let file = endpoint.as_fd().as_raw_fd();
        let entry = OPEN.iter().find(|entry| entry.compare_exchange(NO_FILE, file, Relaxed, Relaxed).is_ok());
        let entry = entry.ok_or(Fault::Exhausted)?;
        Ok(Self { endpoint: ManuallyDrop::new(endpoint), entry, generation: GENERATION.load(Relaxed) })
    }

    fn endpoint(&self) -> Result<&Endpoint, Fault> {
        if self.is_inherited() { Err(Fault::Closed) } else { Ok(&self.endpoint) }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if !self.is_inherited() {
            self.entry.store(NO_FILE, Relaxed);
            // SAFETY: this is its last use.
            unsafe { ManuallyDrop::drop(&mut self.endpoint) };
        }
    }
}

impl Channel for Connection {
    fn send(&self, bytes: &[u8], deadline: u64) -> Result<(), Fault> {
        self.endpoint()?.send(bytes, deadline)
    }

    fn receive(&self, bytes: &mut [u8], deadline: u64) -> Result<(), Fault> {
        self.endpoint()?.receive(bytes, deadline)
    }
}

// SAFETY: the endpoint keeps the same promises.
unsafe impl Link for Connection {
    fn wait_to_receive(&self, deadline: u64) -> Result<(), Fault> {
        self.endpoint()?.wait_to_receive(deadline)
    }

    unsafe fn share(&self, address: u64, bytes: u64) -> Result<(), Fault> {
        // SAFETY: the caller's promises are the same.
        unsafe { self.endpoint()?.share(address, bytes) }
    }

    fn unshare(&self, address: u64, bytes: u64) {
        _ = self.endpoint().map(|endpoint| endpoint.unshare(address, bytes));
    }

    fn write(&self, local: u64, remote: u64, bytes: u64) -> Result<(), Fault> {
        self.endpoint()?.write(local, remote, bytes)
    }
}

// SAFETY: anonymous mappings are zeroed, and their place is checked.
unsafe impl HostLink for Connection {
    fn map(&self, bytes: u64) -> Option<u64> {
        map_for_card(bytes)
    }

    fn is_inherited(&self) -> bool {
        GENERATION.load(Relaxed) != self.generation
    }
}

/// Pages within [`HOST_MEMORY`], which a child does not inherit. Addresses rise through the range and then start over.
pub fn map_for_card(bytes: u64) -> Option<u64> {
    const TRIES: u32 = 32;
    static CURSOR: AtomicU64 = AtomicU64::new(0);
    let span = HOST_MEMORY.end - HOST_MEMORY.start;
    let is_huge = bytes >= HUGE_PAGE_BYTES as u64;
    let alignment = if is_huge { HUGE_PAGE_BYTES as u64 } else { PAGE_BYTES };
    let (access, len) = (ProtFlags::READ | ProtFlags::WRITE, usize::try_from(bytes).ok().filter(|_| bytes < span)?);
    for failures in 0..TRIES {
        // Each failure takes a longer step past whatever is in the way.
        let offset = CURSOR.fetch_add(bytes + (alignment << failures), Relaxed) % span;
        let wanted = (HOST_MEMORY.start + offset).next_multiple_of(alignment);
        if wanted + bytes > HOST_MEMORY.end {
            continue;
        }
        // SAFETY: the address is only a hint, so the kernel replaces nothing. The new pages have no other user.
        unsafe {
            let hint = core::ptr::without_provenance_mut(usize::try_from(wanted).ok()?);
            let start = mm::mmap_anonymous(hint, len, access, MapFlags::PRIVATE).ok()?;
            if start.addr() == hint.addr() && mm::madvise(start, len, Advice::LinuxDontFork).is_ok() {
                if is_huge {
                    base::prefer_huge_pages(start.cast(), len);
                }
                return Some(start.expose_provenance() as u64);
            }
            _ = mm::munmap(start, len);
        }
    }
    None
}
