//! Small blocks of device memory, for descriptor sets, views and samplers.

use core::ptr::NonNull;

use ash::vk;
use scoria_core::abi::MEMORY_PADDING;
use scoria_core::queue::Purpose;

use crate::Result;
use crate::allocator::{Allocator, Array};
use crate::api::{Allocation, Device};

const SMALLEST_CHUNK_BYTES: usize = 64 << 10;

/// Blocks are powers of two, and a freed one serves the next of its size, so nothing fragments.
pub struct Heap {
    chunks: Array<Allocation>,
    /// The chunk that new blocks are cut from, and how much of it is gone.
    current: usize,
    used: usize,
    /// For each size, the last block freed. Its first word is the one freed before it.
    free: [Option<NonNull<u8>>; usize::BITS as usize],
}

impl Heap {
    pub fn new(allocator: Allocator) -> Self {
        Self { chunks: Array::new(allocator), current: 0, used: 0, free: [None; _] }
    }

    fn size_class(bytes: usize) -> usize {
        bytes.max(MEMORY_PADDING).next_power_of_two().ilog2() as usize
    }

    pub fn allocate(&mut self, device: &Device, bytes: usize) -> Result<NonNull<u8>> {
        let class = Self::size_class(bytes);
        if let Some(block) = self.free[class] {
            // SAFETY: `free` wrote the link.
            self.free[class] = unsafe { block.cast().read() };
            return Ok(block);
        }
        let needed = (1 << class) + 2 * MEMORY_PADDING;
        loop {
            match self.chunks.get(self.current) {
                Some(chunk) if self.used + needed <= chunk.bytes as usize => {
                    let block = chunk.host_pointer().wrapping_add(MEMORY_PADDING + self.used);
                    self.used += 1 << class;
                    return NonNull::new(block).ok_or(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY);
                }
                Some(_) => (self.current, self.used) = (self.current + 1, 0),
                None => {
                    let bytes =
                        self.chunks.last().map_or(SMALLEST_CHUNK_BYTES, |last| 2 * last.bytes as usize).max(needed);
                    self.chunks.push(device.allocate(Purpose::Descriptors, bytes as u64)?)?;
                }
            }
        }
    }

    /// # Safety
    /// This heap must have given `block` for `bytes` since its last reset, and it must have no further use.
    pub unsafe fn free(&mut self, block: NonNull<u8>, bytes: usize) {
        // SAFETY: the block is aligned and large enough for a link.
        unsafe { block.cast().write(self.free[Self::size_class(bytes)].replace(block)) };
    }

    /// Frees every block, and keeps the memory.
    pub fn reset(&mut self) {
        (self.current, self.used, self.free) = (0, 0, [None; _]);
    }
}
