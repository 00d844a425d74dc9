//! Images and drawing. No format has a feature and no graphics pipeline can be made, so these objects hold nothing.
//! They exist because compute programs such as ncnn make a few at start-up.

use core::mem::MaybeUninit;

use ash::vk;

use super::memory::{report_requirements, requirements};
use super::{Device, Memory, PhysicalDevice};
use crate::Result;
use crate::allocator::Callbacks;
use crate::backend::MEMORY_ALIGNMENT;
use crate::boundary::{Listing, Out, chained, refuse};

const IMAGE_BYTES: u64 = MEMORY_ALIGNMENT;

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
    create_buffer_view(BufferViewCreateInfo) -> BufferView;
    create_framebuffer(FramebufferCreateInfo) -> Framebuffer;
    create_image(ImageCreateInfo) -> Image;
    create_image_view(ImageViewCreateInfo) -> ImageView;
    create_render_pass(RenderPassCreateInfo) -> RenderPass;
    create_render_pass2(RenderPassCreateInfo2) -> RenderPass;
    create_sampler(SamplerCreateInfo) -> Sampler;
    create_sampler_ycbcr_conversion(SamplerYcbcrConversionCreateInfo) -> SamplerYcbcrConversion;
}

destructors! {
    destroy_buffer_view: BufferView,
    destroy_framebuffer: Framebuffer,
    destroy_image: Image,
    destroy_image_view: ImageView,
    destroy_render_pass: RenderPass,
    destroy_sampler: Sampler,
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

pub fn get_physical_device_format_properties(_: &PhysicalDevice, _: vk::Format, out: Out<vk::FormatProperties>) {
    out.write(vk::FormatProperties::default());
}

pub unsafe fn get_physical_device_format_properties2(
    _: &PhysicalDevice,
    _: vk::Format,
    out: &mut vk::FormatProperties2,
) {
    out.format_properties = vk::FormatProperties::default();
    // SAFETY: valid usage.
    if let Some(wide) = unsafe { chained::<vk::FormatProperties3>(out.p_next).as_mut() } {
        *wide = vk::FormatProperties3 { p_next: wide.p_next, ..Default::default() };
    }
}

pub fn get_physical_device_image_format_properties(
    _: &PhysicalDevice,
    _: vk::Format,
    _: vk::ImageType,
    _: vk::ImageTiling,
    _: vk::ImageUsageFlags,
    _: vk::ImageCreateFlags,
    out: Out<vk::ImageFormatProperties>,
) -> Result {
    out.write(vk::ImageFormatProperties::default());
    Err(vk::Result::ERROR_FORMAT_NOT_SUPPORTED)
}

pub fn get_physical_device_image_format_properties2(
    _: &PhysicalDevice,
    _: &vk::PhysicalDeviceImageFormatInfo2,
    out: &mut vk::ImageFormatProperties2,
) -> Result {
    out.image_format_properties = vk::ImageFormatProperties::default();
    Err(vk::Result::ERROR_FORMAT_NOT_SUPPORTED)
}

pub fn get_image_memory_requirements(device: &Device, _: vk::Image, out: Out<vk::MemoryRequirements>) {
    out.write(requirements(device, IMAGE_BYTES));
}

pub unsafe fn get_image_memory_requirements2(
    device: &Device,
    _: &vk::ImageMemoryRequirementsInfo2,
    out: &mut vk::MemoryRequirements2,
) {
    // SAFETY: valid usage.
    unsafe { report_requirements(device, IMAGE_BYTES, out) }
}

pub unsafe fn get_device_image_memory_requirements(
    device: &Device,
    _: &vk::DeviceImageMemoryRequirements,
    out: &mut vk::MemoryRequirements2,
) {
    // SAFETY: valid usage.
    unsafe { report_requirements(device, IMAGE_BYTES, out) }
}

pub fn bind_image_memory(_: &Device, _: vk::Image, _: &Memory, _offset: u64) -> Result {
    Ok(())
}

pub fn bind_image_memory2(_: &Device, _: &[vk::BindImageMemoryInfo]) -> Result {
    Ok(())
}

pub fn get_image_subresource_layout(
    _: &Device,
    _: vk::Image,
    _: &vk::ImageSubresource,
    out: Out<vk::SubresourceLayout>,
) {
    out.write(vk::SubresourceLayout::default());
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
