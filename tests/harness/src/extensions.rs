//! The calls of small extensions. Each needs its own in [`crate::Options::extension`].

use ash::{ext, khr, vk};
use zerocopy::IntoBytes;

use crate::{Buffer, Commands, DescriptorSet, Gpu, Pipeline};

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

    /// Where an image would keep a subresource, asked before there is one.
    pub fn planned_layout(
        &self,
        image: &vk::ImageCreateInfo<'_>,
        which: vk::ImageSubresource,
    ) -> vk::SubresourceLayout {
        let (which, mut out) = (vk::ImageSubresource2KHR::default().image_subresource(which), Default::default());
        let info = vk::DeviceImageSubresourceInfoKHR::default().create_info(image).subresource(&which);
        let calls = khr::maintenance5::Device::new(self.api(), &self.device);
        // SAFETY: the device is alive.
        unsafe { calls.get_device_image_subresource_layout(&info, &mut out) };
        out.subresource_layout
    }

    /// Binds set 0 and pushes constants, through the calls of maintenance 6 that name stages.
    pub fn bind_by_stage(
        &self,
        commands: &mut Commands<'_>,
        pipeline: &Pipeline<'_>,
        set: &DescriptorSet<'_>,
        words: &[u32],
    ) {
        let (stage, layout, sets) = (vk::ShaderStageFlags::COMPUTE, *pipeline.layout, [set.handle]);
        let binding = vk::BindDescriptorSetsInfoKHR::default().stage_flags(stage).layout(layout).descriptor_sets(&sets);
        let push = vk::PushConstantsInfoKHR::default().stage_flags(stage).layout(layout).values(words.as_bytes());
        let calls = khr::maintenance6::Device::new(self.api(), &self.device);
        // SAFETY: the command buffer is recording, and the other objects are alive.
        unsafe {
            calls.cmd_bind_descriptor_sets2(commands.handle, &binding);
            calls.cmd_push_constants2(commands.handle, &push);
        }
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
