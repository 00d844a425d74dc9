//! The host's SCIF device.

use std::ffi::{c_int, c_ulong, c_void};
use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;

use scoria_model_scif::{Endpoint, HOST, Link, ThisProcess};

use crate::drivers::{DeviceFile, MapRequest, Opened};

pub fn open(root: &Path, flags: c_int) -> io::Result<Opened> {
    let (descriptor, endpoint) = Endpoint::open(Link::load(root)?, HOST, flags)?;
    Ok((descriptor, Arc::new(endpoint)))
}

impl DeviceFile for Endpoint {
    unsafe fn ioctl(&self, descriptor: BorrowedFd, request: c_ulong, argument: *mut c_void) -> io::Result<c_int> {
        // SAFETY: the caller's promise.
        let memory = unsafe { ThisProcess::trusted() };
        Ok(self.ioctl(descriptor, &memory, request as u32, argument as u64)?)
    }

    unsafe fn mmap(&self, descriptor: BorrowedFd, request: &MapRequest) -> io::Result<*mut c_void> {
        let length = request.length.next_multiple_of(4096);
        let placement = request.flags & (libc::MAP_FIXED | libc::MAP_FIXED_NOREPLACE);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | placement;
        // SAFETY: the pages are either new or the ones that the caller asked to replace.
        unsafe {
            let start = libc::mmap(request.address, length, libc::PROT_NONE, flags, -1, 0);
            if start == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            let pages = start as u64..start as u64 + length as u64;
            let mapped = self.map(descriptor, pages, request.protection, request.offset as u64);
            mapped.inspect_err(|_| _ = libc::munmap(start, length))?;
            Ok(start)
        }
    }
}
