//! An endpoint as the card's side of a link.

use rustix::mm::{self, MapFlags, ProtFlags};
use scoria_core::wire::{CardLink, Fault};

use super::{Endpoint, fault};
use crate::base::{self, HUGE_PAGE_BYTES};

fn pointer(address: u64) -> *mut core::ffi::c_void {
    core::ptr::with_exposed_provenance_mut(address as usize)
}

// SAFETY: Linux places new mappings far above the range that is kept for the host's, and zeroes them.
unsafe impl CardLink for Endpoint {
    /// The card's files are in memory too, so its page cache cannot be counted as free.
    fn memory(&self) -> (u64, u64) {
        let info = rustix::system::sysinfo();
        (info.totalram * u64::from(info.mem_unit), info.freeram * u64::from(info.mem_unit))
    }

    fn map(&self, bytes: u64) -> Option<u64> {
        let start = base::map_with(bytes as usize, MapFlags::empty())?.as_ptr();
        if bytes as usize >= HUGE_PAGE_BYTES {
            base::prefer_huge_pages(start, bytes as usize);
        }
        Some(start.expose_provenance() as u64)
    }

    unsafe fn map_host(&self, address: u64, bytes: u64) -> bool {
        let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::FIXED);
        // SAFETY: the caller's range is unused.
        unsafe { mm::mmap(pointer(address), bytes as usize, access, flags, self, address) }.is_ok()
    }

    unsafe fn seal(&self, address: u64, bytes: u64) -> bool {
        // SAFETY: the caller's promises are the same.
        unsafe { base::seal(pointer(address).cast(), bytes as usize) }
    }

    unsafe fn read(&self, local: u64, remote: u64, bytes: u64) -> Result<(), Fault> {
        // SAFETY: the caller's promises are the same.
        unsafe { self.read_from(local, remote, bytes) }.map_err(fault)
    }
}
