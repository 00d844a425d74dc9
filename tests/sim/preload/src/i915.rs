//! Puts the i915 model behind its device nodes.

use std::ffi::{c_int, c_ulong, c_void};
use std::io;
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use scoria_model_i915::{File, Placement, Record};

use crate::drivers::{DeviceFile, MapRequest, Opened};

pub fn open(root: &Path) -> io::Result<Opened> {
    // SAFETY: the name is a C string, and nothing else owns the new descriptor.
    let descriptor = match unsafe { libc::memfd_create(c"i915".as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => return Err(io::Error::last_os_error()),
        // SAFETY: as above.
        descriptor => unsafe { OwnedFd::from_raw_fd(descriptor) },
    };
    Ok((descriptor, Arc::new(File::open(Record::in_folder(root))?)))
}

impl DeviceFile for File {
    unsafe fn ioctl(&self, _: BorrowedFd, request: c_ulong, argument: *mut c_void) -> io::Result<c_int> {
        // SAFETY: the caller's promise.
        unsafe { File::ioctl(self, request, argument) }.map(|()| 0)
    }

    unsafe fn mmap(&self, _: BorrowedFd, request: &MapRequest) -> io::Result<*mut c_void> {
        let &MapRequest { address, length, protection, flags, offset } = request;
        // SAFETY: the caller's promise.
        unsafe { File::mmap(self, offset as u64, &Placement { address, length, protection, flags }) }
    }
}
