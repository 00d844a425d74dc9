//! Runs command streams on Intel Gen9 and Gen11 graphics, as batches for the GPGPU pipeline.
//!
//! A stream is translated when it is about to run. An address is the process's own: the device either sees memory at
//! the same address, or has each address in a batch relocated.

#![allow(unsafe_code)]

mod bindings;
mod chips;
mod chunks;
mod cut;
mod device;
mod flights;
mod packets;
mod pipe;
mod stream;
mod transfer;
mod writer;

use core::ops::Range;

pub use chips::{Family, Hardware, INTEL, Unsupported};
pub use chunks::CHUNK_BYTES;
pub use device::Device;
pub use flights::FENCES;
pub use transfer::TRANSFERS;

/// What memory is for. All of it is coherent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pool {
    /// The quickest for the device. Without a shared cache, the processor reads it slowly.
    Device,
    /// Cached by the processor. Without a shared cache, the device has to snoop.
    Host,
    /// As `Host`, and kept together, since a batch stalls to go from one object's code to another's.
    Code,
    /// As `Device`, and reached only by the batch that it holds.
    Commands,
}

/// Why work was not done. After any of these, the device is lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    Hang,
    /// Another program's work hung.
    Reset,
    Cancelled,
    Banned,
    OutOfMemory,
    Refused,
    Malformed,
    /// The device was lost for a cause from outside.
    Abandoned,
}

impl Loss {
    pub const fn cause(self) -> &'static str {
        match self {
            Self::Hang => "its work hung, and the kernel reset the GPU",
            Self::Reset => "the kernel reset the GPU while its work was queued",
            Self::Cancelled => "the kernel cancelled its work",
            Self::Banned => "the kernel has banned its context, or cannot use the GPU",
            Self::OutOfMemory => "there was no memory to start its work",
            Self::Refused => "the kernel refused its work",
            Self::Malformed => "a command buffer is malformed",
            Self::Abandoned => "its work was abandoned",
        }
    }
}

/// A context on the device, as the kernel offers it.
///
/// # Safety
/// The memory that it gives must be as described, and stay mapped until it is freed or the context is dropped.
pub unsafe trait Context: Sync {
    fn hardware(&self) -> &Hardware;

    /// The address of `bytes` zeroes, aligned and padded for any use.
    fn allocate(&self, pool: Pool, bytes: u64) -> Option<u64>;

    /// # Safety
    /// [`Self::allocate`] must have given the address, and only cancelled work may still use the memory.
    unsafe fn free(&self, address: u64);

    /// The address of [`CHUNK_BYTES`] that start on a page, for the process to write and the device to read.
    fn new_chunk(&self) -> Option<u64>;

    /// The address of `bytes` that start on a page, for the device alone. Equal sizes get the same memory.
    fn scratch(&self, bytes: u64) -> Option<u64>;

    /// The whole object that `address` lies in.
    fn object_at(&self, address: u64) -> Option<Range<u64>>;

    /// Has the next batch hold at `place` the device's address for `target`. Needed only if memory is not pinned.
    ///
    /// # Safety
    /// The eight bytes at `place` must lie in a chunk of that batch.
    unsafe fn relocate(&self, place: u64, target: u64) -> Result<(), Loss>;

    /// Starts a batch at the first of its chunks, after all earlier ones. `fence` is below [`FENCES`].
    ///
    /// # Safety
    /// The batch must write only what is the device's to write.
    unsafe fn execute(&self, chunks: &[u64], fence: usize) -> Result<(), Loss>;

    /// Returns once the kernel is done with the batch that last had `fence`. It may have skipped it.
    fn wait(&self, fence: usize) -> Result<(), Loss>;

    /// Stops all work for good, and ends waits for it.
    fn close(&self);
}
