//! Buffer objects, and the blocks that are cut from them.
//!
//! Each request names every object, so small blocks share one.

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;

use scoria_core::abi::{MEMORY_PADDING, PAGE_BYTES};
use scoria_core::batch::{Hardware, Pool};

use super::uapi::{self, CloseObject, CreateObject, GetMapOffset, Plain, Request, SetCaching, WrapMemory};

const SHARED_OBJECT_BYTES: u64 = 4 << 20;
/// A larger block has an object to itself.
const LARGEST_SHARING_BYTES: u64 = SHARED_OBJECT_BYTES / 4;
/// Of blocks, and the least space around each: execution units fetch 128 bytes past the end of their code.
const GAP_BYTES: u64 = 4 * MEMORY_PADDING as u64;

pub struct Object {
    pub handle: u32,
    pub pool: Pool,
    /// In the process.
    pub addresses: Range<u64>,
    /// Where the device last had it.
    pub device_address: u64,
    /// In order, each with the gap that follows it.
    blocks: Vec<Range<u64>>,
    /// No block of this size or more fits. Zero for an object that is used whole.
    too_large: u64,
}

impl Object {
    fn new(file: &File, hardware: &Hardware, pool: Pool, bytes: u64) -> Option<Self> {
        let size = bytes.checked_next_multiple_of(PAGE_BYTES)?;
        let handle = CreateObject { size, ..Default::default() }.ask(file).ok()?.handle;
        Self::placed(file, hardware, pool, handle, size, map(file, hardware, pool, handle, size))
    }

    /// Its addresses are a reserved range, since the same pages may be imported twice.
    ///
    /// # Safety
    /// The device may read and write the pages for as long as the object is open.
    unsafe fn wrapping(file: &File, hardware: &Hardware, user_ptr: u64, user_size: u64) -> Option<Self> {
        // SAFETY: as the caller promises.
        let wrap = |flags| unsafe { WrapMemory { user_ptr, user_size, flags, handle: 0 }.send(file) };
        // Before Linux 5.16 there is no probe, and pages that the device cannot use show only when work starts.
        let wrapped = match wrap(uapi::I915_USERPTR_PROBE) {
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => wrap(0),
            wrapped => wrapped,
        };
        let handle = wrapped.inspect_err(|error| log::error!("i915 refuses to import the pages: {error}")).ok()?.handle;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: the kernel picks an address that nothing uses.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), user_size as usize, libc::PROT_NONE, flags, -1, 0) };
        let start = (start != libc::MAP_FAILED).then(|| uapi::address_of(start));
        Self::placed(file, hardware, Pool::Host, handle, user_size, start)
    }

    /// Takes over the handle, and the mapping at `start` if there is one.
    fn placed(
        file: &File,
        hardware: &Hardware,
        pool: Pool,
        handle: u32,
        size: u64,
        start: Option<u64>,
    ) -> Option<Self> {
        let Some(start) = start else {
            _ = CloseObject { handle, pad: 0 }.ask(file);
            return None;
        };
        let device_address = if hardware.is_pinned() { start } else { 0 };
        Some(Self { handle, pool, addresses: start..start + size, device_address, blocks: Vec::new(), too_large: 0 })
    }

    fn bytes(&self) -> u64 {
        self.addresses.end - self.addresses.start
    }

    fn is_shared(&self) -> bool {
        self.bytes() == SHARED_OBJECT_BYTES && self.too_large > 0
    }

    /// Takes the last gap that fits, which is usually the first one tried.
    fn cut(&mut self, bytes: u64) -> Option<u64> {
        if bytes >= self.too_large {
            return None;
        }
        self.blocks.try_reserve(1).ok()?;
        let gap_before = |index: usize| {
            let start = index.checked_sub(1).map_or(self.addresses.start + GAP_BYTES, |last| self.blocks[last].end);
            start..self.blocks.get(index).map_or(self.addresses.end, |next| next.start)
        };
        let mut gaps = (0..=self.blocks.len()).rev().map(|index| (index, gap_before(index)));
        let Some((index, gap)) = gaps.find(|(_, gap)| gap.end - gap.start >= bytes) else {
            self.too_large = bytes;
            return None;
        };
        self.blocks.insert(index, gap.start..gap.start + bytes);
        Some(gap.start)
    }

    /// The kernel keeps its pages for as long as a request names it.
    fn close(self, file: &File) {
        // SAFETY: the object owns the mapping, and no block of it is left.
        unsafe { libc::munmap(pointer(self.addresses.start).cast(), self.bytes() as usize) };
        _ = CloseObject { handle: self.handle, pad: 0 }.ask(file);
    }
}

fn map(file: &File, hardware: &Hardware, pool: Pool, handle: u32, bytes: u64) -> Option<u64> {
    if hardware.is_cached(pool) && !hardware.shares_cache {
        SetCaching { handle, caching: uapi::I915_CACHING_CACHED }.ask(file).ok()?;
    }
    let flags = if hardware.is_cached(pool) { uapi::I915_MMAP_OFFSET_WB } else { uapi::I915_MMAP_OFFSET_WC };
    let offset = GetMapOffset { handle, flags, ..Default::default() }.ask(file).ok()?.offset as libc::off_t;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the kernel picks an address that nothing uses.
    let start =
        unsafe { libc::mmap(std::ptr::null_mut(), bytes as usize, access, libc::MAP_SHARED, file.as_raw_fd(), offset) };
    (start != libc::MAP_FAILED).then(|| uapi::address_of(start))
}

pub fn pointer(address: u64) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

/// All objects of a context, in the order of their addresses.
#[derive(Default)]
pub struct Objects {
    pub all: Vec<Object>,
}

impl Objects {
    pub fn position(&self, address: u64) -> Option<usize> {
        let index = self.all.partition_point(|object| object.addresses.end <= address);
        self.all.get(index).is_some_and(|object| object.addresses.contains(&address)).then_some(index)
    }

    /// A whole object, which lasts until [`Self::close_all`] unless blocks are cut from it.
    pub fn add(&mut self, file: &File, hardware: &Hardware, pool: Pool, bytes: u64) -> Option<&mut Object> {
        self.all.try_reserve(1).ok()?;
        Some(self.insert(Object::new(file, hardware, pool, bytes)?))
    }

    /// The address of an object that is whole pages of the program's memory, until it is removed.
    ///
    /// # Safety
    /// The device may read and write the pages until then.
    pub unsafe fn import(&mut self, file: &File, hardware: &Hardware, address: u64, bytes: u64) -> Option<u64> {
        self.all.try_reserve(1).ok()?;
        // SAFETY: as the caller promises.
        Some(self.insert(unsafe { Object::wrapping(file, hardware, address, bytes) }?).addresses.start)
    }

    /// Closes an object that is used whole.
    pub fn remove(&mut self, file: &File, address: u64) {
        self.position(address).inspect(|&index| self.all.remove(index).close(file));
    }

    fn insert(&mut self, object: Object) -> &mut Object {
        let index = self.all.partition_point(|other| other.addresses.start < object.addresses.start);
        self.all.insert(index, object);
        &mut self.all[index]
    }

    /// The address of a block of zeroes.
    pub fn allocate(&mut self, file: &File, hardware: &Hardware, pool: Pool, bytes: u64) -> Option<u64> {
        let padded = bytes.checked_next_multiple_of(GAP_BYTES)?.checked_add(GAP_BYTES)?;
        let shares = bytes <= LARGEST_SHARING_BYTES;
        let mut candidates = self.all.iter_mut().filter(|object| object.pool == pool && object.is_shared());
        if shares && let Some(address) = candidates.find_map(|object| object.cut(padded)) {
            // SAFETY: the block is mapped, and nobody else has it.
            unsafe { pointer(address).write_bytes(0, bytes as usize) };
            return Some(address);
        }
        let own_bytes = padded.checked_add(GAP_BYTES)?;
        let object = self.add(file, hardware, pool, if shares { SHARED_OBJECT_BYTES } else { own_bytes })?;
        object.too_large = u64::MAX;
        object.cut(padded)
    }

    /// Frees a block. One empty object of each pool is kept, so that allocating and freeing in turn is quick.
    pub fn free(&mut self, file: &File, address: u64) {
        let Some(index) = self.position(address) else { return };
        let object = &mut self.all[index];
        if let Ok(block) = object.blocks.binary_search_by_key(&address, |block| block.start) {
            object.blocks.remove(block);
        }
        object.too_large = u64::MAX;
        let object = &self.all[index];
        let is_spare = |other: &&Object| other.pool == object.pool && other.is_shared() && other.blocks.is_empty();
        if object.blocks.is_empty() && (!object.is_shared() || self.all.iter().filter(is_spare).count() > 1) {
            self.all.remove(index).close(file);
        }
    }

    pub fn close_all(&mut self, file: &File) {
        self.all.drain(..).for_each(|object| object.close(file));
    }
}
