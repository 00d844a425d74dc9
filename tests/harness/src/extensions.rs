//! The calls of small extensions. Each needs its own in [`crate::Options::extension`].

use ash::{ext, vk};

use crate::{Buffer, Gpu};

impl Gpu {
    /// The usage and the budget of the heap that `buffer` is in.
    pub fn heap_budget(&self, buffer: &Buffer<'_>) -> [u64; 2] {
        let mut budget = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
        let mut properties = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut budget);
        // SAFETY: this only queries a physical device of the live instance.
        unsafe { self.api().get_physical_device_memory_properties2(self.physical, &mut properties) };
        let heap = self.memory.memory_types[buffer.memory_type as usize].heap_index as usize;
        [budget.heap_usage[heap], budget.heap_budget[heap]]
    }

    /// The times on the device and on the host's monotonic clock, and how far apart they may have been read.
    pub fn calibrated_timestamps(&self) -> [u64; 3] {
        let infos = [vk::TimeDomainEXT::DEVICE, vk::TimeDomainEXT::CLOCK_MONOTONIC]
            .map(|domain| vk::CalibratedTimestampInfoEXT::default().time_domain(domain));
        let calls = ext::calibrated_timestamps::Device::new(self.api(), &self.device);
        // SAFETY: the device is alive.
        let (times, deviation) = unsafe { calls.get_calibrated_timestamps(&infos) }.expect("no timestamps");
        [times[0], times[1], deviation]
    }
}
