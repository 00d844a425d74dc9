//! Records copies, blits, clears and resolves of images.

use ash::vk;
use scoria_core::command::images::{self, Blit, Box3, Rows, copy_rows};
use scoria_core::format::{Aspect, Surface};

use super::{Buffer, CommandBuffer, Image, aspects, clear_words, cmd_pipeline_barrier2};
use crate::boundary::slice;
use crate::object::Handle;

/// The level and layers that a region names.
struct Side {
    surface: Surface,
    decoded: Option<Surface>,
    is_volume: bool,
    first_layer: u32,
    layers: u32,
}

impl Side {
    fn new(image: &Image, aspect: Aspect, which: vk::ImageSubresourceLayers) -> Option<Self> {
        let (surface, first_layer) = (image.levels(aspect, which.mip_level, 1).next()?, which.base_array_layer);
        let layers = which.layer_count.min(image.layout.layers.saturating_sub(first_layer));
        let decoded = image.decoded_copy().and_then(|copy| copy.levels(aspect, which.mip_level, 1).next());
        Some(Self { surface, decoded, is_volume: image.is_volume, first_layer, layers })
    }

    /// Fills some texels from rows of bytes.
    fn receive(&self, commands: &mut CommandBuffer, texels: Box3, from: Rows) {
        copy_rows(commands, [Rows::of(&self.surface, texels.origin), from], texels.in_bytes(&self.surface));
        if let Some(decoded) = self.decoded {
            cmd_pipeline_barrier2(commands, core::ptr::null());
            images::decode(commands, [decoded, self.surface], texels);
        }
    }

    /// A negative coordinate becomes one that is far outside.
    fn corner(&self, offset: vk::Offset3D, layer: u32) -> [u32; 3] {
        [
            offset.x as u32,
            offset.y as u32,
            if self.is_volume { offset.z as u32 } else { self.first_layer.saturating_add(layer) },
        ]
    }

    fn texels(&self, offset: vk::Offset3D, extent: vk::Extent3D) -> Option<Box3> {
        let size = [extent.width, extent.height, if self.is_volume { extent.depth } else { self.layers }];
        Some(Box3 { origin: self.corner(offset, 0), size }).filter(|texels| texels.is_within(&self.surface))
    }

    fn blit(&self, [from, to]: [vk::Offset3D; 2]) -> Option<Blit> {
        let blit = Blit { surface: self.surface, corners: [self.corner(from, 0), self.corner(to, self.layers)] };
        blit.texels().is_within(&self.surface).then_some(blit)
    }
}

/// Records one aspect of a region at a time. `record` gives `None` if the region does not fit.
fn each_aspect(flags: vk::ImageAspectFlags, mut record: impl FnMut(Aspect) -> Option<()>) {
    if aspects(flags).try_for_each(&mut record).is_none() {
        log::error!("ignored a region of a transfer: it lies outside its image or buffer, or does not suit its format");
    }
}

fn copy_with_buffer(
    commands: &mut CommandBuffer,
    buffer: &Buffer,
    image: &Image,
    region: &vk::BufferImageCopy,
    is_upload: bool,
) {
    each_aspect(region.image_subresource.aspect_mask, |aspect| {
        let side = Side::new(image, aspect, region.image_subresource)?;
        let texels =
            side.texels(region.image_offset, region.image_extent).filter(|texels| !texels.size.contains(&0))?;
        let lengths = [region.buffer_row_length.max(texels.size[0]), region.buffer_image_height.max(texels.size[1])];
        let (mut in_buffer, size) = (Rows::in_buffer(&side.surface, 0, lengths), texels.in_bytes(&side.surface));
        in_buffer.start = buffer.locate(region.buffer_offset, in_buffer.span(size))?;
        if is_upload {
            side.receive(commands, texels, in_buffer);
        } else {
            copy_rows(commands, [in_buffer, Rows::of(&side.surface, texels.origin)], size);
        }
        Some(())
    });
}

pub fn cmd_copy_buffer_to_image(
    commands: &mut CommandBuffer,
    buffer: &Buffer,
    image: &Image,
    _: vk::ImageLayout,
    regions: &[vk::BufferImageCopy],
) {
    regions.iter().for_each(|region| copy_with_buffer(commands, buffer, image, region, true));
}

pub fn cmd_copy_image_to_buffer(
    commands: &mut CommandBuffer,
    image: &Image,
    _: vk::ImageLayout,
    buffer: &Buffer,
    regions: &[vk::BufferImageCopy],
) {
    regions.iter().for_each(|region| copy_with_buffer(commands, buffer, image, region, false));
}

pub fn cmd_copy_image(
    commands: &mut CommandBuffer,
    source: &Image,
    _: vk::ImageLayout,
    destination: &Image,
    _: vk::ImageLayout,
    regions: &[vk::ImageCopy],
) {
    for region in regions {
        each_aspect(region.src_subresource.aspect_mask, |aspect| {
            let (from, to) = (
                Side::new(source, aspect, region.src_subresource)?,
                Side::new(destination, aspect, region.dst_subresource)?,
            );
            let read = from.texels(region.src_offset, region.extent)?;
            // The extent counts the source's texels, and each of its blocks is one of the destination's.
            let [width, height] =
                [0, 1].map(|axis| from.surface.blocks(read.size[axis]) * to.surface.format.block_size());
            let written = Box3 { origin: to.corner(region.dst_offset, 0), size: [width, height, read.size[2]] };
            let fits = written.is_within(&to.surface) && written.in_bytes(&to.surface) == read.in_bytes(&from.surface);
            fits.then(|| to.receive(commands, written, Rows::of(&from.surface, read.origin)))
        });
    }
}

pub fn cmd_blit_image(
    commands: &mut CommandBuffer,
    source: &Image,
    _: vk::ImageLayout,
    destination: &Image,
    _: vk::ImageLayout,
    regions: &[vk::ImageBlit],
    filter: vk::Filter,
) {
    for region in regions {
        each_aspect(region.src_subresource.aspect_mask, |aspect| {
            let from = Side::new(source, aspect, region.src_subresource)?.blit(region.src_offsets)?;
            let to = Side::new(destination, aspect, region.dst_subresource)?.blit(region.dst_offsets)?;
            to.surface
                .format
                .compression
                .is_none()
                .then(|| images::blit(commands, to, from, filter == vk::Filter::LINEAR))
        });
    }
}

pub fn cmd_resolve_image(
    commands: &mut CommandBuffer,
    source: &Image,
    _: vk::ImageLayout,
    destination: &Image,
    _: vk::ImageLayout,
    regions: &[vk::ImageResolve],
) {
    for region in regions {
        each_aspect(region.src_subresource.aspect_mask, |aspect| {
            let (from, to) = (
                Side::new(source, aspect, region.src_subresource)?,
                Side::new(destination, aspect, region.dst_subresource)?,
            );
            let (read, written) =
                (from.texels(region.src_offset, region.extent)?, to.texels(region.dst_offset, region.extent)?);
            images::resolve(commands, [&to.surface, &from.surface], written, read.origin);
            Some(())
        });
    }
}

fn clear(commands: &mut CommandBuffer, image: &Image, ranges: &[vk::ImageSubresourceRange], value: vk::ClearValue) {
    for range in ranges {
        each_aspect(range.aspect_mask, |aspect| {
            image.levels(aspect, range.base_mip_level, range.level_count).try_for_each(|level| {
                let [width, height, depth] = level.size;
                let rest = depth.checked_sub(range.base_array_layer).filter(|_| level.format.compression.is_none())?;
                let layers = if image.is_volume { rest } else { rest.min(range.layer_count) };
                let texels = Box3 { origin: [0, 0, range.base_array_layer], size: [width, height, layers] };
                images::clear(commands, &level, texels, clear_words(value, aspect));
                Some(())
            })
        });
    }
}

pub fn cmd_clear_color_image(
    commands: &mut CommandBuffer,
    image: &Image,
    _: vk::ImageLayout,
    &color: &vk::ClearColorValue,
    ranges: &[vk::ImageSubresourceRange],
) {
    clear(commands, image, ranges, vk::ClearValue { color });
}

pub fn cmd_clear_depth_stencil_image(
    commands: &mut CommandBuffer,
    image: &Image,
    _: vk::ImageLayout,
    &depth_stencil: &vk::ClearDepthStencilValue,
    ranges: &[vk::ImageSubresourceRange],
) {
    clear(commands, image, ranges, vk::ClearValue { depth_stencil });
}

/// Defines the newer form of a command by the older, whose regions have the same members.
macro_rules! second_forms {
    ($($second:ident($info:ident) = $first:ident($($argument:expr),*; $region:ident { $($member:ident),* } $(; $last:expr)?), $named:ident;)*) => {$(
        pub unsafe fn $second(commands: &mut CommandBuffer, $named: &vk::$info) {
            // SAFETY: valid usage.
            unsafe {
                for region in slice($named.p_regions, $named.region_count) {
                    $first(commands, $($argument,)* &[vk::$region { $($member: region.$member),* }] $(, $last)?);
                }
            }
        }
    )*};
}

second_forms! {
    cmd_copy_buffer_to_image2(CopyBufferToImageInfo2) = cmd_copy_buffer_to_image(
        info.src_buffer.get(), info.dst_image.get(), info.dst_image_layout;
        BufferImageCopy { buffer_offset, buffer_row_length, buffer_image_height, image_subresource, image_offset, image_extent }
    ), info;
    cmd_copy_image_to_buffer2(CopyImageToBufferInfo2) = cmd_copy_image_to_buffer(
        info.src_image.get(), info.src_image_layout, info.dst_buffer.get();
        BufferImageCopy { buffer_offset, buffer_row_length, buffer_image_height, image_subresource, image_offset, image_extent }
    ), info;
    cmd_copy_image2(CopyImageInfo2) = cmd_copy_image(
        info.src_image.get(), info.src_image_layout, info.dst_image.get(), info.dst_image_layout;
        ImageCopy { src_subresource, src_offset, dst_subresource, dst_offset, extent }
    ), info;
    cmd_blit_image2(BlitImageInfo2) = cmd_blit_image(
        info.src_image.get(), info.src_image_layout, info.dst_image.get(), info.dst_image_layout;
        ImageBlit { src_subresource, src_offsets, dst_subresource, dst_offsets }; info.filter
    ), info;
    cmd_resolve_image2(ResolveImageInfo2) = cmd_resolve_image(
        info.src_image.get(), info.src_image_layout, info.dst_image.get(), info.dst_image_layout;
        ImageResolve { src_subresource, src_offset, dst_subresource, dst_offset, extent }
    ), info;
}
