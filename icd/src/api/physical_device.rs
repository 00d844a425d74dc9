//! The physical device's queues, memory and external handles.

use ash::vk;
use scoria_core::abi::Isa;
use scoria_core::caps::Capabilities;
use scoria_os_linux::host;

use super::Instance;
use crate::Result;
use crate::boundary::{Listing, Out};
use crate::object::Handle;

#[derive(Clone, Copy)]
pub struct PhysicalDevice {
    pub instance: vk::Instance,
    pub capabilities: &'static Capabilities,
    pub isa: Isa,
}

impl PhysicalDevice {
    pub fn instance(&self) -> &Instance {
        // SAFETY: an instance outlives its physical and logical devices.
        unsafe { self.instance.get() }
    }
}

fn queue_family() -> vk::QueueFamilyProperties {
    vk::QueueFamilyProperties {
        // Compute programs such as Taichi demand the graphics bit too.
        queue_flags: vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE | vk::QueueFlags::TRANSFER,
        queue_count: 1,
        timestamp_valid_bits: 64,
        min_image_transfer_granularity: vk::Extent3D { width: 1, height: 1, depth: 1 },
    }
}

pub fn get_physical_device_queue_family_properties(_: &PhysicalDevice, out: Listing<vk::QueueFamilyProperties>) {
    _ = out.fill([queue_family()]);
}

pub unsafe fn get_physical_device_queue_family_properties2(
    _: &PhysicalDevice,
    out: Listing<vk::QueueFamilyProperties2>,
) {
    // SAFETY: valid usage.
    _ = unsafe { out.update([queue_family()], |out, family| out.queue_family_properties = family) };
}

fn memory_properties() -> vk::PhysicalDeviceMemoryProperties {
    use vk::MemoryPropertyFlags as Flags;
    let property_flags = Flags::DEVICE_LOCAL | Flags::HOST_VISIBLE | Flags::HOST_COHERENT | Flags::HOST_CACHED;
    vk::PhysicalDeviceMemoryProperties::default()
        .memory_types(&[vk::MemoryType { property_flags, heap_index: 0 }])
        .memory_heaps(&[vk::MemoryHeap { size: host::memory_bytes(), flags: vk::MemoryHeapFlags::DEVICE_LOCAL }])
}

pub fn get_physical_device_memory_properties(_: &PhysicalDevice, out: Out<vk::PhysicalDeviceMemoryProperties>) {
    out.write(memory_properties());
}

pub fn get_physical_device_memory_properties2(_: &PhysicalDevice, out: &mut vk::PhysicalDeviceMemoryProperties2) {
    out.memory_properties = memory_properties();
}

pub fn get_physical_device_external_buffer_properties(
    _: &PhysicalDevice,
    info: &vk::PhysicalDeviceExternalBufferInfo,
    out: &mut vk::ExternalBufferProperties,
) {
    out.external_memory_properties = vk::ExternalMemoryProperties::default().compatible_handle_types(info.handle_type);
}

pub fn get_physical_device_external_fence_properties(
    _: &PhysicalDevice,
    _: &vk::PhysicalDeviceExternalFenceInfo,
    out: &mut vk::ExternalFenceProperties,
) {
    *out = vk::ExternalFenceProperties { p_next: out.p_next, ..Default::default() };
}

pub fn get_physical_device_external_semaphore_properties(
    _: &PhysicalDevice,
    _: &vk::PhysicalDeviceExternalSemaphoreInfo,
    out: &mut vk::ExternalSemaphoreProperties,
) {
    *out = vk::ExternalSemaphoreProperties { p_next: out.p_next, ..Default::default() };
}

pub fn get_physical_device_tool_properties(
    _: &PhysicalDevice,
    out: Listing<vk::PhysicalDeviceToolProperties>,
) -> Result {
    out.fill([])
}
