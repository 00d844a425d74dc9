//! The memory behind a buffer object. The program may write it at any time, so no reference ever points into it.

use std::ffi::c_void;
use std::{io, ptr};

use crate::Placement;

pub const PAGE: u64 = 4096;

pub struct Pages {
    start: *mut u8,
    size: u64,
    owned: bool,
}

// SAFETY: this is plain memory, reached only by copies through raw pointers.
unsafe impl Send for Pages {}
// SAFETY: as above.
unsafe impl Sync for Pages {}

fn mapped(result: *mut c_void) -> io::Result<*mut c_void> {
    if result == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(result) }
}

impl Pages {
    /// Zeroed pages, which cost nothing until they are touched.
    pub fn new(size: u64) -> io::Result<Self> {
        let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new mapping, wherever there is room.
        let start = unsafe { libc::mmap(ptr::null_mut(), size as _, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
        Ok(Self { start: mapped(start)?.cast(), size, owned: true })
    }

    /// # Safety
    /// The program keeps the range mapped while the GPU uses it.
    pub unsafe fn lent(start: u64, size: u64) -> Self {
        Self { start: start as *mut u8, size, owned: false }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn is_lent(&self) -> bool {
        !self.owned
    }

    pub fn is_mapped(&self) -> bool {
        // SAFETY: this changes nothing, and fails if the range has a hole.
        self.owned || unsafe { libc::msync(self.start.cast(), self.size as usize, libc::MS_ASYNC) } == 0
    }

    #[inline]
    fn at(&self, offset: u64, length: usize) -> *mut u8 {
        assert!(offset + length as u64 <= self.size);
        self.start.wrapping_add(offset as usize)
    }

    #[inline]
    pub fn read(&self, offset: u64, bytes: &mut [u8]) {
        // SAFETY: `at` checks the range, and no slice points into these pages.
        unsafe { self.at(offset, bytes.len()).copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) };
    }

    #[inline]
    pub fn write(&self, offset: u64, bytes: &[u8]) {
        // SAFETY: as in `read`.
        unsafe { self.at(offset, bytes.len()).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    }

    /// Another mapping of the same pages, which keeps them alive until the program unmaps it.
    ///
    /// # Safety
    /// With `MAP_FIXED`, this replaces whatever the program has at that address.
    pub unsafe fn map(&self, offset: u64, placement: &Placement) -> io::Result<*mut c_void> {
        let &Placement { address, length, protection, flags } = placement;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | flags & (libc::MAP_FIXED | libc::MAP_FIXED_NOREPLACE);
        // SAFETY: the first call finds the place, and the others change only that. An old size of zero makes `mremap`
        // duplicate a shared mapping.
        unsafe {
            let place = mapped(libc::mmap(address, length, libc::PROT_NONE, flags, -1, 0))?;
            let source = self.at(offset, length).cast();
            mapped(libc::mremap(source, 0, length, libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED, place))?;
            libc::mprotect(place, length, protection);
            Ok(place)
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        if self.owned {
            // SAFETY: the mapping is ours, and the program has mappings of its own.
            unsafe { libc::munmap(self.start.cast(), self.size as usize) };
        }
    }
}
