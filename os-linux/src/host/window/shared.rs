//! Pixels that another process maps too.

use core::ptr::NonNull;
use std::io;
use std::os::fd::OwnedFd;

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, ftruncate, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap};
use scoria_core::abi::{MEMORY_PADDING, PAGE_BYTES};
use scoria_core::platform::Mapping;

use crate::host::Host;

/// Whole pages, with the padding on both sides that kernels count on.
pub struct SharedPixels(Mapping<Host>);

impl SharedPixels {
    /// Where the pixels start in their file.
    pub(super) const OFFSET: usize = MEMORY_PADDING.next_multiple_of(PAGE_BYTES as usize);

    /// Also gives the file, for the server.
    pub(super) fn new(bytes: usize) -> io::Result<(Self, OwnedFd)> {
        let bytes = bytes.next_multiple_of(PAGE_BYTES as usize) + 2 * Self::OFFSET;
        let file = memfd_create(c"scoria-picture", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        ftruncate(&file, bytes as u64)?;
        // A file that shrank would fault in the application.
        fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::SEAL)?;
        // SAFETY: the kernel picks an address that nothing uses, and the mapping becomes its only owner.
        let mapping = unsafe {
            let start =
                mmap(core::ptr::null_mut(), bytes, ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED, &file, 0)?;
            Mapping::from_raw(NonNull::new(start.cast()).ok_or(io::ErrorKind::OutOfMemory)?, bytes)
        };
        Ok((Self(mapping), file))
    }

    pub(super) fn file_bytes(&self) -> usize {
        self.0.bytes()
    }

    pub fn start(&self) -> *mut u8 {
        self.0.start().wrapping_add(Self::OFFSET)
    }

    pub fn bytes(&self) -> usize {
        self.0.bytes() - 2 * Self::OFFSET
    }
}
