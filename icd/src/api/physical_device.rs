//! The physical device's queues, memory and external handles.

use ash::vk;

use super::Instance;
use crate::Result;
use crate::backend::Adapter;
use crate::boundary::{Listing, Out};
use crate::object::Handle;

pub struct PhysicalDevice {
    pub instance: vk::Instance,
    pub adapter: Adapter,
}

impl PhysicalDevice {
    pub fn instance(&self) -> &Instance {
        // SAFETY: an instance outlives its physical and logical devices.
        unsafe { self.instance.get() }
    }
}

fn queue_family(adapter: &Adapter) -> vk::QueueFamilyProperties {
    vk::QueueFamilyProperties {
        queue_flags: adapter.queue_flags,
        queue_count: 1,
        timestamp_valid_bits: adapter.timestamp_bits,
        min_image_transfer_granularity: vk::Extent3D { width: 1, height: 1, depth: 1 },
    }
}

pub fn get_physical_device_queue_family_properties(physical: &PhysicalDevice, out: Listing<vk::QueueFamilyProperties>) {
    _ = out.fill([queue_family(&physical.adapter)]);
}

pub unsafe fn get_physical_device_queue_family_properties2(
    physical: &PhysicalDevice,
    out: Listing<vk::QueueFamilyProperties2>,
) {
    // SAFETY: valid usage.
    _ = unsafe { out.update([queue_family(&physical.adapter)], |out, family| out.queue_family_properties = family) };
}

pub fn get_physical_device_memory_properties(physical: &PhysicalDevice, out: Out<vk::PhysicalDeviceMemoryProperties>) {
    out.write(physical.adapter.memory);
}

pub fn get_physical_device_memory_properties2(
    physical: &PhysicalDevice,
    out: &mut vk::PhysicalDeviceMemoryProperties2,
) {
    out.memory_properties = physical.adapter.memory;
}

impl PhysicalDevice {
    pub(super) fn external_memory(&self, handle: vk::ExternalMemoryHandleTypeFlags) -> vk::ExternalMemoryProperties {
        let imports = handle == super::HOST_MEMORY_HANDLE && self.adapter.imports_host_memory();
        let features = if imports { vk::ExternalMemoryFeatureFlags::IMPORTABLE } else { Default::default() };
        vk::ExternalMemoryProperties::default().compatible_handle_types(handle).external_memory_features(features)
    }
}

pub fn get_physical_device_external_buffer_properties(
    physical: &PhysicalDevice,
    info: &vk::PhysicalDeviceExternalBufferInfo,
    out: &mut vk::ExternalBufferProperties,
) {
    out.external_memory_properties = physical.external_memory(info.handle_type);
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
