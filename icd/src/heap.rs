//! Small blocks of device memory, for descriptor sets, views and samplers.

use core::ptr::NonNull;

use ash::vk;
use scoria_core::abi::MEMORY_PADDING;
use scoria_core::queue::Purpose;

use crate::Result;
use crate::allocator::{Allocator, Array};
use crate::api::{Allocation, Device};

const SMALLEST_CHUNK_BYTES: usize = 64 << 10;
/// A longer block has pages of its own. Those of the host cost nothing until they are touched.
const LONGEST_CUT_BYTES: usize = 256 << 10;

/// Blocks are powers of two, and a freed one serves the next of its size, so nothing fragments.
pub struct Heap {
    chunks: Array<Allocation>,
    /// Each holds one long block, and in the padding before that its own index.
    long: Array<Allocation>,
    /// The chunk that new blocks are cut from, and how much of it is gone.
    current: usize,
    used: usize,
    /// For each size, the last block freed. Its first word is the one freed before it.
    free: [Option<NonNull<u8>>; usize::BITS as usize],
}

impl Heap {
    pub fn new(allocator: Allocator) -> Self {
        Self { chunks: Array::new(allocator), long: Array::new(allocator), current: 0, used: 0, free: [None; _] }
    }

    fn size_class(bytes: usize) -> usize {
        bytes.max(MEMORY_PADDING).next_power_of_two().ilog2() as usize
    }

    pub fn allocate_zeroed(&mut self, device: &Device, bytes: usize) -> Result<NonNull<u8>> {
        if bytes <= LONGEST_CUT_BYTES {
            // SAFETY: the block is this long, and new.
            return self.cut(device, bytes).inspect(|block| unsafe { block.write_bytes(0, bytes) });
        }
        self.long.push(device.allocate(Purpose::Descriptors, (bytes + 2 * MEMORY_PADDING) as u64)?)?;
        NonNull::new(self.label_long(self.long.len() - 1)).ok_or(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY)
    }

    /// Tells a long block its index, and returns its start.
    fn label_long(&mut self, index: usize) -> *mut u8 {
        let label = self.long[index].host_pointer();
        // SAFETY: the host reaches all memory for descriptors, and it is aligned.
        unsafe { label.cast::<usize>().write(index) };
        label.wrapping_add(MEMORY_PADDING)
    }

    fn cut(&mut self, device: &Device, bytes: usize) -> Result<NonNull<u8>> {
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
        if bytes > LONGEST_CUT_BYTES {
            // SAFETY: a long block follows its label.
            let (index, last) = (unsafe { block.sub(MEMORY_PADDING).cast().read() }, self.long.len() - 1);
            self.long.swap(index, last);
            self.label_long(index);
            return drop(self.long.pop());
        }
        // SAFETY: the block is aligned and large enough for a link.
        unsafe { block.cast().write(self.free[Self::size_class(bytes)].replace(block)) };
    }

    /// Frees every block, and keeps the chunks.
    pub fn reset(&mut self) {
        while self.long.pop().is_some() {}
        (self.current, self.used, self.free) = (0, 0, [None; _]);
    }
}
