//! Owned pages.

use core::marker::PhantomData;
use core::ptr::NonNull;

use super::Platform;

/// Memory from [`Platform::map`], given back on drop.
pub struct Mapping<P: Platform> {
    start: NonNull<u8>,
    bytes: usize,
    platform: PhantomData<fn() -> P>,
}

// SAFETY: a mapping belongs to no thread, and hands out only raw pointers.
unsafe impl<P: Platform> Send for Mapping<P> {}
// SAFETY: as above.
unsafe impl<P: Platform> Sync for Mapping<P> {}

impl<P: Platform> Mapping<P> {
    pub fn new(bytes: usize) -> Option<Self> {
        let bytes = bytes.max(1);
        Some(Self { start: P::map(bytes)?, bytes, platform: PhantomData })
    }

    /// # Safety
    /// The range must be the caller's to pass to [`Platform::unmap`].
    pub unsafe fn from_raw(start: NonNull<u8>, bytes: usize) -> Self {
        Self { start, bytes, platform: PhantomData }
    }

    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub fn address(&self) -> u64 {
        self.start().expose_provenance() as u64
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl<P: Platform> Drop for Mapping<P> {
    fn drop(&mut self) {
        // SAFETY: the mapping owns the range.
        unsafe { P::unmap(self.start, self.bytes) }
    }
}
