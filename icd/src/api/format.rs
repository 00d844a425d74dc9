//! What formats and images are supported.

use ash::vk;
use scoria_core::abi::MAX_BUFFER_RANGE;
use scoria_core::caps::{self, Capabilities};
use scoria_core::format::{Aspect, Features, Format};

use super::{HOST_MEMORY_HANDLE, PhysicalDevice};
use crate::Result;
use crate::boundary::{Out, chained};

/// Of lines, planes and cubes.
pub const MAX_IMAGE_SIZE: u32 = 16384;
pub const MAX_VOLUME_SIZE: u32 = 2048;
pub const MAX_LAYERS: u32 = 2048;
pub const SAMPLE_COUNTS: vk::SampleCountFlags =
    vk::SampleCountFlags::from_raw(vk::SampleCountFlags::TYPE_1.as_raw() | vk::SampleCountFlags::TYPE_4.as_raw());

/// So many of the largest texels fill a buffer.
pub fn max_buffer_texels(device: &Capabilities) -> u32 {
    device.max_buffer_range / 16
}

pub fn number(format: vk::Format) -> u32 {
    format.as_raw() as u32
}

/// Those of a format's features that the device has.
fn on_device(device: &Capabilities, format: vk::Format, features: Features) -> Features {
    let has_wide_texels = device.features.contains(caps::Features::INT64_ATOMICS);
    if has_wide_texels { features } else { features.without_wide_storage(number(format)) }
}

fn wide_properties(physical: &PhysicalDevice, format: vk::Format) -> vk::FormatProperties3<'static> {
    let flags = |features: Features| {
        vk::FormatFeatureFlags2::from_raw(on_device(&physical.adapter.capabilities, format, features).bits())
    };
    let images = flags(Features::of_images(number(format)));
    vk::FormatProperties3 {
        linear_tiling_features: if is_colour(format) { images } else { Default::default() },
        optimal_tiling_features: images,
        buffer_features: flags(Features::of_buffers(number(format))),
        ..Default::default()
    }
}

fn is_colour(format: vk::Format) -> bool {
    Format::planes(number(format)).all(|plane| plane.aspect == Aspect::Colour)
}

fn narrow_properties(physical: &PhysicalDevice, format: vk::Format) -> vk::FormatProperties {
    let (wide, narrow) = (wide_properties(physical, format), |flags: vk::FormatFeatureFlags2| {
        vk::FormatFeatureFlags::from_raw(flags.as_raw() as u32 & i32::MAX as u32)
    });
    vk::FormatProperties {
        linear_tiling_features: narrow(wide.linear_tiling_features),
        optimal_tiling_features: narrow(wide.optimal_tiling_features),
        buffer_features: narrow(wide.buffer_features),
    }
}

pub fn get_physical_device_format_properties(
    physical: &PhysicalDevice,
    format: vk::Format,
    out: Out<vk::FormatProperties>,
) {
    out.write(narrow_properties(physical, format));
}

pub unsafe fn get_physical_device_format_properties2(
    physical: &PhysicalDevice,
    format: vk::Format,
    out: &mut vk::FormatProperties2,
) {
    out.format_properties = narrow_properties(physical, format);
    // SAFETY: valid usage.
    if let Some(wide) = unsafe { chained::<vk::FormatProperties3>(out.p_next).as_mut() } {
        *wide = vk::FormatProperties3 { p_next: wide.p_next, ..wide_properties(physical, format) };
    }
}

/// The limits of such images, or else what it is about them that is not supported.
pub fn image_support(
    device: &Capabilities,
    info: &vk::PhysicalDeviceImageFormatInfo2,
) -> core::result::Result<vk::ImageFormatProperties, &'static str> {
    use vk::{ImageCreateFlags as Flags, ImageType as Type, ImageUsageFlags as Usage};
    const ATTACHMENT: Features = Features::COLOUR_ATTACHMENT.union(Features::DEPTH_STENCIL_ATTACHMENT);
    /// A usage needs one of its features.
    const NEEDS: [(Usage, Features); 9] = [
        (Usage::TRANSFER_SRC, Features::TRANSFER_SOURCE),
        (Usage::TRANSFER_DST, Features::TRANSFER_DESTINATION),
        (Usage::SAMPLED, Features::SAMPLED),
        (Usage::STORAGE, Features::STORAGE),
        (Usage::COLOR_ATTACHMENT, Features::COLOUR_ATTACHMENT),
        (Usage::DEPTH_STENCIL_ATTACHMENT, Features::DEPTH_STENCIL_ATTACHMENT),
        (Usage::TRANSIENT_ATTACHMENT, ATTACHMENT),
        (Usage::INPUT_ATTACHMENT, ATTACHMENT),
        (Usage::ATTACHMENT_FEEDBACK_LOOP_EXT, ATTACHMENT),
    ];
    let (own, is_linear) = (
        on_device(device, info.format, Features::of_images(number(info.format))),
        info.tiling == vk::ImageTiling::LINEAR,
    );
    let features = match info.flags.contains(Flags::EXTENDED_USAGE) {
        true => Features::of_views(number(info.format), info.flags.contains(Flags::BLOCK_TEXEL_VIEW_COMPATIBLE)),
        false => own,
    };
    let usable =
        NEEDS.iter().filter(|need| features.intersects(need.1)).fold(Usage::empty(), |usable, need| usable | need.0);
    let known_flags = Flags::MUTABLE_FORMAT
        | Flags::CUBE_COMPATIBLE
        | Flags::ALIAS
        | Flags::TYPE_2D_ARRAY_COMPATIBLE
        | Flags::BLOCK_TEXEL_VIEW_COMPATIBLE
        | Flags::EXTENDED_USAGE;
    let is_compressed = Format::of(number(info.format)).is_some_and(|format| format.compression.is_some());
    let (size, layers) = match info.ty {
        _ if own.is_empty() => return Err("format"),
        _ if info.tiling != vk::ImageTiling::OPTIMAL && !(is_linear && is_colour(info.format)) => return Err("tiling"),
        _ if !usable.contains(info.usage) => return Err("usage"),
        _ if !known_flags.contains(info.flags) => return Err("flags"),
        Type::TYPE_1D if !is_compressed => ([MAX_IMAGE_SIZE, 1, 1], MAX_LAYERS),
        Type::TYPE_2D => ([MAX_IMAGE_SIZE, MAX_IMAGE_SIZE, 1], MAX_LAYERS),
        Type::TYPE_3D => ([MAX_VOLUME_SIZE; 3], 1),
        _ => return Err("type"),
    };
    let is_plane = info.ty == Type::TYPE_2D && !info.flags.contains(Flags::CUBE_COMPATIBLE);
    Ok(vk::ImageFormatProperties {
        max_extent: vk::Extent3D { width: size[0], height: size[1], depth: size[2] },
        max_mip_levels: size[0].ilog2() + 1,
        max_array_layers: layers,
        sample_counts: if is_plane && !is_linear && own.intersects(ATTACHMENT) {
            SAMPLE_COUNTS
        } else {
            vk::SampleCountFlags::TYPE_1
        },
        // The least that Vulkan allows. A device with a shorter range has no memory for more than that range.
        max_resource_size: MAX_BUFFER_RANGE.into(),
    })
}

/// An image that is not supported has limits of zero.
fn report(support: Option<vk::ImageFormatProperties>, out: &mut vk::ImageFormatProperties) -> Result {
    *out = support.unwrap_or_default();
    support.map(drop).ok_or(vk::Result::ERROR_FORMAT_NOT_SUPPORTED)
}

pub fn get_physical_device_image_format_properties(
    physical: &PhysicalDevice,
    format: vk::Format,
    ty: vk::ImageType,
    tiling: vk::ImageTiling,
    usage: vk::ImageUsageFlags,
    flags: vk::ImageCreateFlags,
    out: Out<vk::ImageFormatProperties>,
) -> Result {
    let info = vk::PhysicalDeviceImageFormatInfo2 { format, ty, tiling, usage, flags, ..Default::default() };
    report(image_support(&physical.adapter.capabilities, &info).ok(), out.write(Default::default()))
}

pub unsafe fn get_physical_device_image_format_properties2(
    physical: &PhysicalDevice,
    info: &vk::PhysicalDeviceImageFormatInfo2,
    out: &mut vk::ImageFormatProperties2,
) -> Result {
    // SAFETY: valid usage.
    unsafe {
        let handle = chained::<vk::PhysicalDeviceExternalImageFormatInfo>(info.p_next)
            .as_ref()
            .map(|external| external.handle_type);
        let handle = handle.unwrap_or_default();
        let is_shareable =
            handle.is_empty() || (handle == HOST_MEMORY_HANDLE && physical.adapter.imports_host_memory());
        if let Some(external) = chained::<vk::ExternalImageFormatProperties>(out.p_next).as_mut() {
            external.external_memory_properties = physical.external_memory(handle);
        }
        if let Some(conversion) = chained::<vk::SamplerYcbcrConversionImageFormatProperties>(out.p_next).as_mut() {
            conversion.combined_image_sampler_descriptor_count = 1;
        }
        let stencil =
            chained::<vk::ImageStencilUsageCreateInfo>(info.p_next).as_ref().map(|stencil| stencil.stencil_usage);
        let info = vk::PhysicalDeviceImageFormatInfo2 { usage: info.usage | stencil.unwrap_or_default(), ..*info };
        report(
            image_support(&physical.adapter.capabilities, &info).ok().filter(|_| is_shareable),
            &mut out.image_format_properties,
        )
    }
}
