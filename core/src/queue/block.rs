//! Memory that streams can name.

use core::ptr::NonNull;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::abi::PAGE_BYTES;
use crate::platform::{Mapping, Platform};

/// What a block is for. Each kind but `Memory` starts as zeroes, and is coherent with the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The application's, of the memory type with this index.
    Memory(u32),
    /// The block's address must be the host's too, since the host follows streams to their sets.
    Descriptors,
    /// Events or queries.
    Status,
}

/// One allocation of a device. Only that device can free it.
#[derive(Debug)]
pub struct Block {
    /// As streams name it. Never zero, and a multiple of 64.
    pub address: u64,
    pub bytes: u64,
    /// Where the host reaches it, or zero.
    pub host_address: u64,
    /// Whatever the device needs to free it.
    pub origin: [u64; 2],
}

impl Block {
    /// `bytes` from `offset` of a mapping, for a device that shares the host's addresses.
    pub fn within<P: Platform>(mapping: Mapping<P>, offset: u64, bytes: u64) -> Self {
        let mapping = core::mem::ManuallyDrop::new(mapping);
        let address = mapping.address() + offset;
        Self { address, bytes, host_address: address, origin: [mapping.address(), mapping.bytes() as u64] }
    }

    pub fn whole<P: Platform>(mapping: Mapping<P>) -> Self {
        let bytes = mapping.bytes() as u64;
        Self::within(mapping, 0, bytes)
    }

    /// # Safety
    /// The block must come from [`Self::within`] or [`Self::whole`], and no longer be in use.
    pub unsafe fn unmap<P: Platform>(self) {
        let [start, bytes] = self.origin.map(|number| number as usize);
        if let Some(start) = NonNull::new(core::ptr::with_exposed_provenance_mut(start)) {
            // SAFETY: this is the mapping that the block took over.
            unsafe { P::unmap(start, bytes) }
        }
    }

    /// Null if the host cannot reach the block.
    pub fn host_pointer(&self) -> *mut u8 {
        core::ptr::with_exposed_provenance_mut(self.host_address as usize)
    }
}

/// Arrays that start at the same place in a page compete for cache sets, and their loads wait on each other's
/// stores. So allocations start at different ones.
pub fn next_stagger() -> usize {
    /// An odd number of cache lines.
    const STEP: usize = 9 * 64;
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    COUNT.fetch_add(1, Relaxed).wrapping_mul(STEP) % PAGE_BYTES as usize
}
