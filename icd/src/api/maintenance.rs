//! The commands of maintenance 5 and 6, which forward to older ones.

use core::ffi::c_void;

use ash::vk;

use super::{
    BindPoint, CommandBuffer, Device, Image, cmd_bind_descriptor_sets, cmd_push_constants, cmd_push_descriptor_set,
    cmd_push_descriptor_set_with_template, get_render_area_granularity,
};
use crate::Result;
use crate::boundary::{Out, Pack, chained, slice};
use crate::object::Handle;

pub fn get_rendering_area_granularity(device: &Device, _: &vk::RenderingAreaInfoKHR, out: Out<vk::Extent2D>) {
    get_render_area_granularity(device, vk::RenderPass::null(), out);
}

pub fn get_image_subresource_layout2(
    _: &Device,
    image: &Image,
    which: &vk::ImageSubresource2KHR,
    out: &mut vk::SubresourceLayout2KHR,
) {
    out.subresource_layout = image.subresource_layout(&which.image_subresource);
}

pub unsafe fn get_device_image_subresource_layout(
    device: &Device,
    info: &vk::DeviceImageSubresourceInfoKHR,
    out: &mut vk::SubresourceLayout2KHR,
) {
    // SAFETY: valid usage.
    let (image, which) = unsafe { (Image::new(device, &*info.p_create_info), &*info.p_subresource) };
    out.subresource_layout = image.map(|image| image.subresource_layout(&which.image_subresource)).unwrap_or_default();
}

/// Passes on the result of binding memory, and notes it in the binding's chain if that asks.
///
/// # Safety
/// The chain must be valid.
pub(super) unsafe fn report_binding(chain: *const c_void, result: Result) -> Result {
    // SAFETY: as the caller promises.
    unsafe { chained::<vk::BindMemoryStatusKHR>(chain).as_ref().inspect(|out| out.p_result.write(Pack::pack(result))) };
    result
}

fn bind_points(stages: vk::ShaderStageFlags) -> impl Iterator<Item = vk::PipelineBindPoint> {
    BindPoint::of_stages(stages).map(|point| match point {
        BindPoint::Compute => vk::PipelineBindPoint::COMPUTE,
        BindPoint::Graphics => vk::PipelineBindPoint::GRAPHICS,
    })
}

pub unsafe fn cmd_bind_descriptor_sets2(commands: &mut CommandBuffer, info: &vk::BindDescriptorSetsInfoKHR) {
    // SAFETY: valid usage.
    bind_points(info.stage_flags).for_each(|point| unsafe {
        let sets = slice(info.p_descriptor_sets, info.descriptor_set_count);
        let offsets = slice(info.p_dynamic_offsets, info.dynamic_offset_count);
        cmd_bind_descriptor_sets(commands, point, info.layout.get(), info.first_set, sets, offsets);
    });
}

pub unsafe fn cmd_push_constants2(commands: &mut CommandBuffer, info: &vk::PushConstantsInfoKHR) {
    // SAFETY: valid usage.
    let (layout, bytes) = unsafe { (info.layout.get(), slice(info.p_values.cast(), info.size)) };
    cmd_push_constants(commands, layout, info.stage_flags, info.offset, bytes);
}

pub unsafe fn cmd_push_descriptor_set2(commands: &mut CommandBuffer, info: &vk::PushDescriptorSetInfoKHR) {
    // SAFETY: valid usage.
    bind_points(info.stage_flags).for_each(|point| unsafe {
        let writes = slice(info.p_descriptor_writes, info.descriptor_write_count);
        cmd_push_descriptor_set(commands, point, info.layout.get(), info.set, writes);
    });
}

pub unsafe fn cmd_push_descriptor_set_with_template2(
    commands: &mut CommandBuffer,
    info: &vk::PushDescriptorSetWithTemplateInfoKHR,
) {
    // SAFETY: valid usage.
    unsafe {
        let (template, layout) = (info.descriptor_update_template.get(), info.layout.get());
        cmd_push_descriptor_set_with_template(commands, template, layout, info.set, info.p_data);
    }
}
