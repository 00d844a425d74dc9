//! The entry points of what the devices lack: YCbCr conversion and sparse images.

use ash::vk;

use super::{Device, PhysicalDevice};
use crate::Result;
use crate::allocator::Callbacks;
use crate::boundary::{Listing, Out};

/// An object that is only a handle.
pub struct Stateless;

pub fn create_sampler_ycbcr_conversion(
    device: &Device,
    _: &vk::SamplerYcbcrConversionCreateInfo,
    callbacks: Callbacks,
    out: Out<vk::SamplerYcbcrConversion>,
) -> Result {
    device.create(callbacks, out, Stateless)
}

destructors!(destroy_sampler_ycbcr_conversion: SamplerYcbcrConversion);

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
