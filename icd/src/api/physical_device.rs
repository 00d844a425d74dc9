//! The physical device's queues, memory and external handles.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use ash::vk;
use scoria_os_linux::host;

use super::{HOST_MEMORY_HANDLE, Instance};
use crate::Result;
use crate::backend::Adapter;
use crate::boundary::{Listing, Out, chained};
use crate::object::Handle;

pub struct PhysicalDevice {
    pub instance: vk::Instance,
    pub adapter: Adapter,
    /// The bytes that its logical devices have allocated in each heap.
    heap_usage: [AtomicU64; vk::MAX_MEMORY_HEAPS],
}

impl PhysicalDevice {
    pub fn new(instance: vk::Instance, adapter: Adapter) -> Self {
        Self { instance, adapter, heap_usage: Default::default() }
    }

    /// That of the type's heap.
    pub fn usage_of(&self, memory_type: u32) -> &AtomicU64 {
        &self.heap_usage[self.adapter.memory.memory_types[memory_type as usize].heap_index as usize]
    }

    /// A heap in the host's memory can grow only by what the system has to spare.
    fn report_budget(&self, out: &mut vk::PhysicalDeviceMemoryBudgetPropertiesEXT) {
        let (memory, spare) = (&self.adapter.memory, host::available_bytes());
        out.heap_usage = self.heap_usage.each_ref().map(|usage| usage.load(Relaxed));
        out.heap_budget = memory.memory_heaps.map(|heap| heap.size);
        let on_host = |kind: &&vk::MemoryType| kind.property_flags.contains(vk::MemoryPropertyFlags::HOST_VISIBLE);
        for heap in memory.memory_types_as_slice().iter().filter(on_host).map(|kind| kind.heap_index as usize) {
            // Vulkan allows no budget of zero.
            out.heap_budget[heap] = (out.heap_usage[heap] + spare).clamp(1, memory.memory_heaps[heap].size);
        }
    }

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

pub unsafe fn get_physical_device_memory_properties2(
    physical: &PhysicalDevice,
    out: &mut vk::PhysicalDeviceMemoryProperties2,
) {
    out.memory_properties = physical.adapter.memory;
    // SAFETY: valid usage.
    if let Some(budget) = unsafe { chained::<vk::PhysicalDeviceMemoryBudgetPropertiesEXT>(out.p_next).as_mut() } {
        physical.report_budget(budget);
    }
}

impl PhysicalDevice {
    pub(super) fn external_memory(&self, handle: vk::ExternalMemoryHandleTypeFlags) -> vk::ExternalMemoryProperties {
        let imports = handle == HOST_MEMORY_HANDLE && self.adapter.imports_host_memory();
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
