//! Images and their memory.

use ash::vk;
use scoria_core::format::{Aspect, Format, Layout, Surface};

use super::format::{image_support, number};
use super::maintenance::report_binding;
use super::memory::{report_requirements, requirements};
use super::{Device, Memory, OUT_OF_DEVICE_MEMORY, swapchain_memory};
use crate::Result;
use crate::allocator::Callbacks;
use crate::backend::MEMORY_ALIGNMENT;
use crate::boundary::{Out, chained, refuse};
use crate::object::Handle;

#[derive(Clone, Copy)]
pub struct Image {
    pub layout: Layout,
    /// Of a copy that shaders sample in place of the compressed texels, and that follows those in memory.
    decoded: Option<Layout>,
    pub is_volume: bool,
    /// Zero until memory is bound.
    address: u64,
}

pub fn aspects(flags: vk::ImageAspectFlags) -> impl Iterator<Item = Aspect> + Clone {
    use vk::ImageAspectFlags as Flags;
    let all = [(Flags::COLOR, Aspect::Colour), (Flags::DEPTH, Aspect::Depth), (Flags::STENCIL, Aspect::Stencil)];
    all.into_iter().filter_map(move |(flag, aspect)| flags.contains(flag).then_some(aspect))
}

impl Image {
    /// # Safety
    /// The chain of `info` must be valid.
    pub(super) unsafe fn new(device: &Device, info: &vk::ImageCreateInfo) -> Result<Self> {
        use vk::ImageUsageFlags as Usage;
        let vk::ImageCreateInfo { format, image_type: ty, tiling, usage, flags, extent, .. } = *info;
        let unsupported = |code, what| {
            refuse(code, format_args!("image refused: its {what} is not supported, in format {}", number(format)))
        };
        let asked = vk::PhysicalDeviceImageFormatInfo2 { format, ty, tiling, usage, flags, ..Default::default() };
        let limits = match image_support(&device.adapter().capabilities, &asked) {
            Ok(limits) => limits,
            Err(what) => return unsupported(vk::Result::ERROR_FORMAT_NOT_SUPPORTED, what),
        };
        let (size, most) = ([extent.width, extent.height, extent.depth], limits.max_extent);
        // SAFETY: as the caller promises.
        let stencil = unsafe { chained::<vk::ImageStencilUsageCreateInfo>(info.p_next).as_ref() };
        let is_attachment = (usage | stencil.map_or(usage, |stencil| stencil.stencil_usage))
            .intersects(Usage::COLOR_ATTACHMENT | Usage::DEPTH_STENCIL_ATTACHMENT | Usage::INPUT_ATTACHMENT);
        let layout = Layout {
            format: number(format),
            size,
            levels: info.mip_levels,
            layers: info.array_layers,
            samples: info.samples.as_raw(),
            blocked: is_attachment && tiling == vk::ImageTiling::OPTIMAL,
        };
        let counts = [
            (size[0], most.width),
            (size[1], most.height),
            (size[2], most.depth),
            (layout.layers, limits.max_array_layers),
        ];
        if !counts.iter().all(|&(count, most)| (1..=most).contains(&count))
            || !(1..=limits.max_mip_levels).contains(&layout.levels)
        {
            return unsupported(vk::Result::ERROR_FORMAT_NOT_SUPPORTED, "size, or number of layers or levels,");
        }
        if !layout.samples.is_power_of_two() || !limits.sample_counts.contains(info.samples) {
            return unsupported(vk::Result::ERROR_FORMAT_NOT_SUPPORTED, "number of samples");
        }
        let most_bytes = u64::from(device.adapter().capabilities.max_buffer_range);
        if layout.bytes() > most_bytes {
            return refuse(OUT_OF_DEVICE_MEMORY, format_args!("image refused: it needs more than {most_bytes} bytes"));
        }
        let only_copies_write =
            tiling == vk::ImageTiling::OPTIMAL && !flags.contains(vk::ImageCreateFlags::BLOCK_TEXEL_VIEW_COMPATIBLE);
        let decoded = Format::of(layout.format)
            .and_then(|format| format.decoded())
            .filter(|_| only_copies_write && usage.contains(Usage::SAMPLED))
            .map(|plain| Layout { format: plain.number, ..layout })
            .filter(|decoded| layout.bytes() + decoded.bytes() <= most_bytes);
        Ok(Self { layout, decoded, is_volume: ty == vk::ImageType::TYPE_3D, address: 0 })
    }

    fn bytes(&self) -> u64 {
        self.layout.bytes() + self.decoded.map_or(0, Layout::bytes)
    }

    /// `None` if there is none, or no memory.
    pub fn decoded_copy(&self) -> Option<Self> {
        let layout = self.decoded.filter(|_| self.address != 0)?;
        Some(Self { layout, decoded: None, address: self.address + self.layout.bytes(), ..*self })
    }

    pub(super) fn subresource_layout(&self, which: &vk::ImageSubresource) -> vk::SubresourceLayout {
        let level = aspects(which.aspect_mask)
            .find_map(|aspect| self.layout.levels_of(0, aspect).nth(which.mip_level as usize));
        level.map_or_else(Default::default, |level| {
            let layer_bytes = level.layer_start(level.size[2] / self.layout.layers) - level.start;
            vk::SubresourceLayout {
                offset: level.layer_start(which.array_layer),
                size: layer_bytes,
                row_pitch: level.row_bytes(),
                array_pitch: layer_bytes,
                depth_pitch: level.slice_bytes(),
            }
        })
    }

    /// Some levels of one aspect, as far as the image has them and its memory.
    pub fn levels(&self, aspect: Aspect, first: u32, count: u32) -> impl Iterator<Item = Surface> + Clone {
        let count = if self.address == 0 { 0 } else { count as usize };
        self.layout.levels_of(self.address, aspect).skip(first as usize).take(count)
    }
}

pub unsafe fn create_image(
    device: &Device,
    info: &vk::ImageCreateInfo,
    callbacks: Callbacks,
    out: Out<vk::Image>,
) -> Result {
    // SAFETY: valid usage.
    device.create(callbacks, out, unsafe { Image::new(device, info) }?)
}

destructors!(destroy_image: Image);

pub fn get_image_memory_requirements(device: &Device, image: &Image, out: Out<vk::MemoryRequirements>) {
    out.write(requirements(device, image.bytes()));
}

pub unsafe fn get_image_memory_requirements2(
    device: &Device,
    info: &vk::ImageMemoryRequirementsInfo2,
    out: &mut vk::MemoryRequirements2,
) {
    // SAFETY: valid usage.
    unsafe { report_requirements(device, info.image.get().bytes(), out) }
}

pub unsafe fn get_device_image_memory_requirements(
    device: &Device,
    info: &vk::DeviceImageMemoryRequirements,
    out: &mut vk::MemoryRequirements2,
) {
    // SAFETY: valid usage.
    unsafe {
        report_requirements(
            device,
            Image::new(device, &*info.p_create_info).map_or(u64::MAX, |image| image.bytes()),
            out,
        )
    }
}

pub fn bind_image_memory(_: &Device, image: &mut Image, memory: &Memory, offset: u64) -> Result {
    if offset.checked_add(image.bytes()).is_none_or(|end| end > memory.bytes) {
        return refuse(OUT_OF_DEVICE_MEMORY, "vkBindImageMemory: the image does not fit the memory at that offset");
    }
    if !offset.is_multiple_of(MEMORY_ALIGNMENT) {
        return refuse(OUT_OF_DEVICE_MEMORY, "vkBindImageMemory: the offset is not aligned as the image requires");
    }
    image.address = memory.address + offset;
    Ok(())
}

pub unsafe fn bind_image_memory2(device: &Device, infos: &[vk::BindImageMemoryInfo]) -> Result {
    // SAFETY: valid usage.
    let results = infos.iter().map(|info| unsafe {
        let memory = swapchain_memory(info).unwrap_or_else(|| info.memory.get());
        report_binding(info.p_next, bind_image_memory(device, info.image.get_mut(), memory, info.memory_offset))
    });
    results.fold(Ok(()), Result::and)
}

pub fn get_image_subresource_layout(
    _: &Device,
    image: &Image,
    which: &vk::ImageSubresource,
    out: Out<vk::SubresourceLayout>,
) {
    out.write(image.subresource_layout(which));
}
