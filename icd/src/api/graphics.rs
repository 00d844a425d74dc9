//! Drawing and sparse images. No graphics pipeline can be made, so these objects hold nothing.

use core::mem::MaybeUninit;

use ash::vk;

use super::{Device, PhysicalDevice};
use crate::Result;
use crate::allocator::Callbacks;
use crate::boundary::{Listing, Out, refuse};

/// An object that is only a handle.
pub struct Stateless;

macro_rules! stateless_constructors {
    ($($name:ident($info:ident) -> $handle:ident;)*) => {$(
        pub fn $name(device: &Device, _: &vk::$info, callbacks: Callbacks, out: Out<vk::$handle>) -> Result {
            device.create(callbacks, out, Stateless)
        }
    )*};
}

stateless_constructors! {
    create_framebuffer(FramebufferCreateInfo) -> Framebuffer;
    create_render_pass(RenderPassCreateInfo) -> RenderPass;
    create_render_pass2(RenderPassCreateInfo2) -> RenderPass;
    create_sampler_ycbcr_conversion(SamplerYcbcrConversionCreateInfo) -> SamplerYcbcrConversion;
}

destructors! {
    destroy_framebuffer: Framebuffer,
    destroy_render_pass: RenderPass,
    destroy_sampler_ycbcr_conversion: SamplerYcbcrConversion,
}

pub fn create_graphics_pipelines(
    _: &Device,
    _: vk::PipelineCache,
    _: &[vk::GraphicsPipelineCreateInfo],
    _: Callbacks,
    out: &mut [MaybeUninit<vk::Pipeline>],
) -> Result {
    out.fill(MaybeUninit::new(vk::Pipeline::null()));
    refuse(vk::Result::ERROR_UNKNOWN, "graphics pipeline refused: this device runs compute shaders and cannot draw")
}

pub fn get_render_area_granularity(_: &Device, _: vk::RenderPass, out: Out<vk::Extent2D>) {
    out.write(vk::Extent2D { width: 1, height: 1 });
}

/// Defines calls that list something about sparse images, of which there are none.
macro_rules! sparse_listings {
    ($($name:ident($($argument:ty),*) -> $item:ident;)*) => {$(
        pub fn $name($(_: $argument,)* out: Listing<vk::$item>) {
            out.leave_empty();
        }
    )*};
}

sparse_listings! {
    get_image_sparse_memory_requirements(&Device, vk::Image) -> SparseImageMemoryRequirements;
    get_image_sparse_memory_requirements2(&Device, &vk::ImageSparseMemoryRequirementsInfo2)
        -> SparseImageMemoryRequirements2;
    get_device_image_sparse_memory_requirements(&Device, &vk::DeviceImageMemoryRequirements)
        -> SparseImageMemoryRequirements2;
    get_physical_device_sparse_image_format_properties(
        &PhysicalDevice, vk::Format, vk::ImageType, vk::SampleCountFlags, vk::ImageUsageFlags, vk::ImageTiling
    ) -> SparseImageFormatProperties;
    get_physical_device_sparse_image_format_properties2(&PhysicalDevice, &vk::PhysicalDeviceSparseImageFormatInfo2)
        -> SparseImageFormatProperties2;
}
