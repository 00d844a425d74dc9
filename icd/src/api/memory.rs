//! Device memory and buffers. A device address is the host's address.

use core::ffi::c_void;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use ash::vk;
use scoria_core::abi::MEMORY_PADDING;
use scoria_os_linux::base::{HUGE_PAGE_BYTES, PAGE_BYTES, prefer_huge_pages};

use super::Device;
use crate::allocator::Callbacks;
use crate::boundary::{Out, chained, refuse};
use crate::object::Handle;
use crate::{Mapping, Result};

/// A cache line, and the widest vector.
pub const MEMORY_ALIGNMENT: u64 = 64;
const OUT_OF_DEVICE_MEMORY: vk::Result = vk::Result::ERROR_OUT_OF_DEVICE_MEMORY;

pub struct Memory {
    mapping: Mapping,
    start: *mut u8,
    bytes: u64,
}

impl Memory {
    fn new(bytes: usize) -> Option<Self> {
        let stagger = Self::next_stagger();
        let padded = MEMORY_PADDING + stagger + bytes + MEMORY_PADDING;
        // A last huge page is worth its waste once half of it is used.
        let huge_bytes = (bytes + HUGE_PAGE_BYTES / 2) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
        let mapping = Mapping::new(if huge_bytes > 0 { padded.max(huge_bytes) + HUGE_PAGE_BYTES } else { padded })?;
        let mut base = mapping.start();
        if huge_bytes > 0 {
            base = base.map_addr(|address| address.next_multiple_of(HUGE_PAGE_BYTES));
            prefer_huge_pages(base, huge_bytes);
        }
        Some(Self { start: base.wrapping_add(MEMORY_PADDING + stagger), bytes: bytes as u64, mapping })
    }

    /// Arrays that start at the same place in a page compete for cache sets, and their loads wait on each other's
    /// stores. So allocations start at different ones.
    fn next_stagger() -> usize {
        const STEP: usize = 9 * MEMORY_ALIGNMENT as usize;
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        COUNT.fetch_add(1, Relaxed).wrapping_mul(STEP) % PAGE_BYTES
    }
}

pub fn allocate_memory(
    device: &Device,
    info: &vk::MemoryAllocateInfo,
    callbacks: Callbacks,
    out: Out<vk::DeviceMemory>,
) -> Result {
    let bytes = Some(info.allocation_size).filter(|&bytes| bytes <= device.memory_bytes);
    device.create(callbacks, out, bytes.and_then(|bytes| Memory::new(bytes as usize)).ok_or(OUT_OF_DEVICE_MEMORY)?)
}

pub unsafe fn free_memory(device: &Device, memory: vk::DeviceMemory, callbacks: Callbacks) {
    // SAFETY: valid usage.
    if let Some(memory) = unsafe { device.take(memory, callbacks) } {
        device.release(memory.mapping);
    }
}

pub fn map_memory(
    _: &Device,
    memory: &Memory,
    offset: u64,
    _size: u64,
    _: vk::MemoryMapFlags,
    out: Out<*mut c_void>,
) -> Result {
    if offset > memory.bytes {
        return refuse(vk::Result::ERROR_MEMORY_MAP_FAILED, "vkMapMemory: the offset is past the end of the memory");
    }
    out.write(memory.start.wrapping_add(offset as usize).cast());
    Ok(())
}

pub fn unmap_memory(_: &Device, _: &Memory) {}

/// The only memory type is coherent.
pub fn flush_mapped_memory_ranges(_: &Device, _: &[vk::MappedMemoryRange]) -> Result {
    Ok(())
}

pub use flush_mapped_memory_ranges as invalidate_mapped_memory_ranges;

pub fn get_device_memory_commitment(_: &Device, memory: &Memory, out: Out<u64>) {
    out.write(memory.bytes);
}

pub struct Buffer {
    bytes: u64,
    /// Zero until memory is bound.
    address: u64,
}

impl Buffer {
    /// The address and length of as much of a range as lies within the buffer.
    #[inline]
    pub fn clamp(&self, offset: u64, bytes: u64) -> (u64, u64) {
        match self.bytes.checked_sub(offset) {
            Some(room) if self.address != 0 => (self.address + offset, bytes.min(room)),
            _ => (0, 0),
        }
    }

    /// The address of a range that a command uses. If it is not all within the buffer, the command is to be ignored.
    pub fn locate(&self, offset: u64, bytes: u64) -> Option<u64> {
        let (address, available) = self.clamp(offset, bytes);
        if available < bytes {
            log::error!("ignored a command on {bytes} bytes at offset {offset}: they are outside the buffer's memory");
        }
        (available == bytes).then_some(address)
    }
}

pub fn create_buffer(
    device: &Device,
    info: &vk::BufferCreateInfo,
    callbacks: Callbacks,
    out: Out<vk::Buffer>,
) -> Result {
    if info.size > device.memory_bytes {
        return Err(OUT_OF_DEVICE_MEMORY);
    }
    device.create(callbacks, out, Buffer { bytes: info.size, address: 0 })
}

destructors!(destroy_buffer: Buffer);

pub(super) fn requirements(bytes: u64) -> vk::MemoryRequirements {
    vk::MemoryRequirements { size: bytes, alignment: MEMORY_ALIGNMENT, memory_type_bits: 1 }
}

/// # Safety
/// The chain of `out` must be valid.
pub(super) unsafe fn report_requirements(bytes: u64, out: &mut vk::MemoryRequirements2) {
    out.memory_requirements = requirements(bytes);
    // SAFETY: as the caller promises.
    if let Some(dedicated) = unsafe { chained::<vk::MemoryDedicatedRequirements>(out.p_next).as_mut() } {
        (dedicated.prefers_dedicated_allocation, dedicated.requires_dedicated_allocation) = (vk::FALSE, vk::FALSE);
    }
}

pub fn get_buffer_memory_requirements(_: &Device, buffer: &Buffer, out: Out<vk::MemoryRequirements>) {
    out.write(requirements(buffer.bytes));
}

pub unsafe fn get_buffer_memory_requirements2(
    _: &Device,
    info: &vk::BufferMemoryRequirementsInfo2,
    out: &mut vk::MemoryRequirements2,
) {
    // SAFETY: valid usage.
    unsafe { report_requirements(info.buffer.get().bytes, out) }
}

pub unsafe fn get_device_buffer_memory_requirements(
    _: &Device,
    info: &vk::DeviceBufferMemoryRequirements,
    out: &mut vk::MemoryRequirements2,
) {
    // SAFETY: valid usage.
    unsafe { report_requirements((*info.p_create_info).size, out) }
}

pub fn bind_buffer_memory(_: &Device, buffer: &mut Buffer, memory: &Memory, offset: u64) -> Result {
    if offset.checked_add(buffer.bytes).is_none_or(|end| end > memory.bytes) {
        return refuse(OUT_OF_DEVICE_MEMORY, "vkBindBufferMemory: the buffer does not fit the memory at that offset");
    }
    buffer.address = memory.start.expose_provenance() as u64 + offset;
    Ok(())
}

pub unsafe fn bind_buffer_memory2(device: &Device, infos: &[vk::BindBufferMemoryInfo]) -> Result {
    // SAFETY: valid usage.
    infos.iter().try_for_each(|info| unsafe {
        bind_buffer_memory(device, info.buffer.get_mut(), info.memory.get(), info.memory_offset)
    })
}

pub unsafe fn get_buffer_device_address(_: &Device, info: &vk::BufferDeviceAddressInfo) -> u64 {
    // SAFETY: valid usage.
    unsafe { info.buffer.get() }.address
}

/// Capture and replay of addresses is not offered, and zero says so.
pub fn get_buffer_opaque_capture_address(_: &Device, _: &vk::BufferDeviceAddressInfo) -> u64 {
    0
}

pub fn get_device_memory_opaque_capture_address(_: &Device, _: &vk::DeviceMemoryOpaqueCaptureAddressInfo) -> u64 {
    0
}
