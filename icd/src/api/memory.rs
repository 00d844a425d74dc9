//! Device memory and buffers.

use core::ffi::c_void;

use ash::vk;
use scoria_core::abi::PAGE_BYTES;
use scoria_core::queue::Purpose;

use super::maintenance::report_binding;
use super::{Allocation, Device, OUT_OF_DEVICE_MEMORY};
use crate::Result;
use crate::allocator::Callbacks;
use crate::backend::MEMORY_ALIGNMENT;
use crate::boundary::{Out, chained, refuse};
use crate::object::Handle;

pub type Memory = Allocation;

/// The one kind of external memory.
pub const HOST_MEMORY_HANDLE: vk::ExternalMemoryHandleTypeFlags =
    vk::ExternalMemoryHandleTypeFlags::HOST_ALLOCATION_EXT;
pub const IMPORT_ALIGNMENT: u64 = PAGE_BYTES;

/// Whether the device can import this pointer.
fn check_import(device: &Device, handle: vk::ExternalMemoryHandleTypeFlags, address: u64, bytes: u64) -> Result {
    let is_whole_pages = address != 0 && (address | bytes).is_multiple_of(IMPORT_ALIGNMENT);
    if handle == HOST_MEMORY_HANDLE && device.adapter().imports_host_memory() && is_whole_pages {
        return Ok(());
    }
    refuse(vk::Result::ERROR_INVALID_EXTERNAL_HANDLE, "only whole pages of the program's own memory can be imported")
}

pub fn get_memory_host_pointer_properties_ext(
    device: &Device,
    handle: vk::ExternalMemoryHandleTypeFlags,
    pointer: *const c_void,
    out: &mut vk::MemoryHostPointerPropertiesEXT,
) -> Result {
    check_import(device, handle, pointer.addr() as u64, 0)?;
    out.memory_type_bits = device.adapter().import_type_bits;
    Ok(())
}

pub unsafe fn allocate_memory(
    device: &Device,
    info: &vk::MemoryAllocateInfo,
    callbacks: Callbacks,
    out: Out<vk::DeviceMemory>,
) -> Result {
    let (adapter, index) = (device.adapter(), info.memory_type_index);
    let Some(kind) = adapter.memory.memory_types_as_slice().get(index as usize) else {
        return refuse(OUT_OF_DEVICE_MEMORY, format_args!("vkAllocateMemory: there is no memory type {index}"));
    };
    let heap = adapter.memory.memory_heaps[kind.heap_index as usize];
    if info.allocation_size > heap.size.min(adapter.max_allocation_bytes) {
        return Err(OUT_OF_DEVICE_MEMORY);
    }
    // SAFETY: valid usage.
    let import = unsafe { chained::<vk::ImportMemoryHostPointerInfoEXT>(info.p_next).as_ref() };
    if let Some(import) = import.filter(|import| !import.handle_type.is_empty()) {
        let address = import.p_host_pointer.expose_provenance() as u64;
        check_import(device, import.handle_type, address, info.allocation_size)?;
        let memory = device.import(address, info.allocation_size).or(Err(vk::Result::ERROR_INVALID_EXTERNAL_HANDLE))?;
        return device.create(callbacks, out, memory);
    }
    device.create(callbacks, out, device.allocate(Purpose::Memory(index), info.allocation_size)?)
}

pub unsafe fn free_memory(device: &Device, handle: vk::DeviceMemory, callbacks: Callbacks) {
    // SAFETY: valid usage.
    if let Some(memory) = unsafe { device.take(handle, callbacks) } {
        device.watcher.remove_memory(memory.address..memory.address + memory.bytes);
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
    if memory.host_address == 0 {
        return refuse(vk::Result::ERROR_MEMORY_MAP_FAILED, "vkMapMemory: the host cannot reach this type of memory");
    }
    out.write(memory.host_pointer().wrapping_add(offset as usize).cast());
    Ok(())
}

pub fn unmap_memory(_: &Device, _: &Memory) {}

pub unsafe fn map_memory2(device: &Device, info: &vk::MemoryMapInfoKHR, out: Out<*mut c_void>) -> Result {
    // SAFETY: valid usage.
    map_memory(device, unsafe { info.memory.get() }, info.offset, info.size, info.flags, out)
}

pub fn unmap_memory2(_: &Device, _: &vk::MemoryUnmapInfoKHR) -> Result {
    Ok(())
}

/// Every type that can be mapped is coherent.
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
    if info.size > device.adapter().max_allocation_bytes {
        return Err(OUT_OF_DEVICE_MEMORY);
    }
    device.create(callbacks, out, Buffer { bytes: info.size, address: 0 })
}

pub unsafe fn destroy_buffer(device: &Device, handle: vk::Buffer, callbacks: Callbacks) {
    device.watcher.remove_buffer(handle);
    // SAFETY: valid usage.
    unsafe { device.take(handle, callbacks) };
}

pub(super) fn requirements(device: &Device, bytes: u64) -> vk::MemoryRequirements {
    vk::MemoryRequirements {
        size: bytes,
        alignment: MEMORY_ALIGNMENT,
        memory_type_bits: device.adapter().memory_type_bits(),
    }
}

/// # Safety
/// The chain of `out` must be valid.
pub(super) unsafe fn report_requirements(device: &Device, bytes: u64, out: &mut vk::MemoryRequirements2) {
    out.memory_requirements = requirements(device, bytes);
    // SAFETY: as the caller promises.
    if let Some(dedicated) = unsafe { chained::<vk::MemoryDedicatedRequirements>(out.p_next).as_mut() } {
        (dedicated.prefers_dedicated_allocation, dedicated.requires_dedicated_allocation) = (vk::FALSE, vk::FALSE);
    }
}

pub fn get_buffer_memory_requirements(device: &Device, buffer: &Buffer, out: Out<vk::MemoryRequirements>) {
    out.write(requirements(device, buffer.bytes));
}

pub unsafe fn get_buffer_memory_requirements2(
    device: &Device,
    info: &vk::BufferMemoryRequirementsInfo2,
    out: &mut vk::MemoryRequirements2,
) {
    // SAFETY: valid usage.
    unsafe { report_requirements(device, info.buffer.get().bytes, out) }
}

pub unsafe fn get_device_buffer_memory_requirements(
    device: &Device,
    info: &vk::DeviceBufferMemoryRequirements,
    out: &mut vk::MemoryRequirements2,
) {
    // SAFETY: valid usage.
    unsafe { report_requirements(device, (*info.p_create_info).size, out) }
}

pub fn bind_buffer_memory(_: &Device, buffer: &mut Buffer, memory: &Memory, offset: u64) -> Result {
    if offset.checked_add(buffer.bytes).is_none_or(|end| end > memory.bytes) {
        return refuse(OUT_OF_DEVICE_MEMORY, "vkBindBufferMemory: the buffer does not fit the memory at that offset");
    }
    buffer.address = memory.address + offset;
    Ok(())
}

pub unsafe fn bind_buffer_memory2(device: &Device, infos: &[vk::BindBufferMemoryInfo]) -> Result {
    // SAFETY: valid usage.
    let results = infos.iter().map(|info| unsafe {
        report_binding(
            info.p_next,
            bind_buffer_memory(device, info.buffer.get_mut(), info.memory.get(), info.memory_offset),
        )
    });
    results.fold(Ok(()), Result::and)
}

pub unsafe fn get_buffer_device_address(device: &Device, info: &vk::BufferDeviceAddressInfo) -> u64 {
    // SAFETY: valid usage.
    let &Buffer { address, bytes } = unsafe { info.buffer.get() };
    device.watcher.add_buffer(info.buffer, address, bytes);
    address
}

/// Capture and replay of addresses is not offered, and zero says so.
pub fn get_buffer_opaque_capture_address(_: &Device, _: &vk::BufferDeviceAddressInfo) -> u64 {
    0
}

pub fn get_device_memory_opaque_capture_address(_: &Device, _: &vk::DeviceMemoryOpaqueCaptureAddressInfo) -> u64 {
    0
}
