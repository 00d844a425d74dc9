//! Records copies, blits, clears and resolves of images.

use ash::vk;
use scoria_core::command::Barrier;
use scoria_core::command::images::{self, Blit, Box3, Rows, copy_rows};
use scoria_core::format::{Aspect, Surface};
use scoria_os_linux::host::floats;

use super::{Buffer, CommandBuffer, Image, aspects, clear_words};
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

/// One aspect of a region that is copied to an image.
struct Delivery {
    to: Side,
    texels: Box3,
    from: Rows,
}

fn report_misfit() {
    log::error!("ignored a region of a transfer: it lies outside its image or buffer, or does not suit its format");
}

/// Records one aspect of a region at a time. `record` gives `None` if the region does not fit.
fn each_aspect(flags: vk::ImageAspectFlags, mut record: impl FnMut(Aspect) -> Option<()>) {
    if aspects(flags).try_for_each(&mut record).is_none() {
        report_misfit();
    }
}

/// Records the copies, of which `None` is one that does not fit, and then brings any decoded copy up to date.
fn deliver(commands: &mut CommandBuffer, image: &Image, deliveries: impl Iterator<Item = Option<Delivery>> + Clone) {
    for delivery in deliveries.clone() {
        delivery.map_or_else(report_misfit, |Delivery { to, texels, from }| {
            copy_rows(commands, [Rows::of(&to.surface, texels.origin), from], texels.in_bytes(&to.surface));
        });
    }
    if image.decoded_copy().is_some() {
        commands.stream.push(Barrier {});
        for Delivery { to, texels, .. } in deliveries.flatten() {
            to.decoded.inspect(|&decoded| images::decode(commands, [decoded, to.surface], texels));
        }
    }
}

/// One aspect of a region, as an upload would have it.
fn with_buffer(buffer: &Buffer, image: &Image, region: &vk::BufferImageCopy, aspect: Aspect) -> Option<Delivery> {
    let to = Side::new(image, aspect, region.image_subresource)?;
    let texels = to.texels(region.image_offset, region.image_extent).filter(|texels| !texels.size.contains(&0))?;
    let lengths = [region.buffer_row_length.max(texels.size[0]), region.buffer_image_height.max(texels.size[1])];
    let mut from = Rows::in_buffer(&to.surface, 0, lengths);
    from.start = buffer.locate(region.buffer_offset, from.span(texels.in_bytes(&to.surface)))?;
    Some(Delivery { to, texels, from })
}

fn upload(
    commands: &mut CommandBuffer,
    buffer: &Buffer,
    image: &Image,
    regions: impl Iterator<Item = vk::BufferImageCopy> + Clone,
) {
    let deliveries = regions.flat_map(|region| {
        aspects(region.image_subresource.aspect_mask).map(move |aspect| with_buffer(buffer, image, &region, aspect))
    });
    deliver(commands, image, deliveries);
}

fn download(
    commands: &mut CommandBuffer,
    image: &Image,
    buffer: &Buffer,
    regions: impl Iterator<Item = vk::BufferImageCopy>,
) {
    for region in regions {
        each_aspect(region.image_subresource.aspect_mask, |aspect| {
            let Delivery { to: Side { surface, .. }, texels, from } = with_buffer(buffer, image, &region, aspect)?;
            copy_rows(commands, [from, Rows::of(&surface, texels.origin)], texels.in_bytes(&surface));
            Some(())
        });
    }
}

fn copy(
    commands: &mut CommandBuffer,
    source: &Image,
    destination: &Image,
    regions: impl Iterator<Item = vk::ImageCopy> + Clone,
) {
    let delivery = |region: vk::ImageCopy, aspect| {
        let from = Side::new(source, aspect, region.src_subresource)?;
        let to = Side::new(destination, aspect, region.dst_subresource)?;
        let read = from.texels(region.src_offset, region.extent)?;
        // The extent counts the source's texels, and each of its blocks is one of the destination's.
        let [width, height] = [0, 1].map(|axis| from.surface.blocks(read.size[axis]) * to.surface.format.block_size());
        let texels = Box3 { origin: to.corner(region.dst_offset, 0), size: [width, height, read.size[2]] };
        let fits = texels.is_within(&to.surface) && texels.in_bytes(&to.surface) == read.in_bytes(&from.surface);
        fits.then(|| Delivery { to, texels, from: Rows::of(&from.surface, read.origin) })
    };
    let deliveries = regions
        .flat_map(|region| aspects(region.src_subresource.aspect_mask).map(move |aspect| delivery(region, aspect)));
    deliver(commands, destination, deliveries);
}

fn blit(
    commands: &mut CommandBuffer,
    source: &Image,
    destination: &Image,
    regions: impl Iterator<Item = vk::ImageBlit>,
    filter: vk::Filter,
) {
    for region in regions {
        each_aspect(region.src_subresource.aspect_mask, |aspect| {
            let from = Side::new(source, aspect, region.src_subresource)?.blit(region.src_offsets)?;
            let to = Side::new(destination, aspect, region.dst_subresource)?.blit(region.dst_offsets)?;
            let is_plain = to.surface.format.compression.is_none();
            let record = || images::blit(commands, to, from, filter == vk::Filter::LINEAR);
            is_plain.then(|| floats::with_default_state(record))
        });
    }
}

fn resolve(
    commands: &mut CommandBuffer,
    source: &Image,
    destination: &Image,
    regions: impl Iterator<Item = vk::ImageResolve>,
) {
    for region in regions {
        each_aspect(region.src_subresource.aspect_mask, |aspect| {
            let from = Side::new(source, aspect, region.src_subresource)?;
            let to = Side::new(destination, aspect, region.dst_subresource)?;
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

/// Defines both forms of a command by one function. Their regions have the same members.
macro_rules! both_forms {
    ($(
        $first:ident($($parameter:tt: $ty:ty),*), $second:ident($info:ident)
            = $record:ident($($argument:ident: $field:ident),*; $region:ident $members:tt $(; $filter:ident)?);
    )*) => {$(
        pub fn $first(commands: &mut CommandBuffer, $($parameter: $ty,)* regions: &[vk::$region] $(, $filter: vk::Filter)?) {
            $record(commands, $($argument,)* regions.iter().copied() $(, $filter)?);
        }

        pub unsafe fn $second(commands: &mut CommandBuffer, info: &vk::$info) {
            // SAFETY: valid usage.
            unsafe {
                let regions = slice(info.p_regions, info.region_count).iter().map(as_first_form!($region $members));
                $record(commands, $(info.$field.get(),)* regions $(, info.$filter)?);
            }
        }
    )*};
}

macro_rules! as_first_form {
    ($region:ident { $($member:ident),* }) => {
        |region| vk::$region { $($member: region.$member),* }
    };
}

both_forms! {
    cmd_copy_buffer_to_image(from: &Buffer, to: &Image, _: vk::ImageLayout),
    cmd_copy_buffer_to_image2(CopyBufferToImageInfo2) = upload(
        from: src_buffer, to: dst_image;
        BufferImageCopy {
            buffer_offset, buffer_row_length, buffer_image_height, image_subresource, image_offset, image_extent
        }
    );
    cmd_copy_image_to_buffer(from: &Image, _: vk::ImageLayout, to: &Buffer),
    cmd_copy_image_to_buffer2(CopyImageToBufferInfo2) = download(
        from: src_image, to: dst_buffer;
        BufferImageCopy {
            buffer_offset, buffer_row_length, buffer_image_height, image_subresource, image_offset, image_extent
        }
    );
    cmd_copy_image(from: &Image, _: vk::ImageLayout, to: &Image, _: vk::ImageLayout),
    cmd_copy_image2(CopyImageInfo2) = copy(
        from: src_image, to: dst_image;
        ImageCopy { src_subresource, src_offset, dst_subresource, dst_offset, extent }
    );
    cmd_blit_image(from: &Image, _: vk::ImageLayout, to: &Image, _: vk::ImageLayout),
    cmd_blit_image2(BlitImageInfo2) = blit(
        from: src_image, to: dst_image;
        ImageBlit { src_subresource, src_offsets, dst_subresource, dst_offsets }; filter
    );
    cmd_resolve_image(from: &Image, _: vk::ImageLayout, to: &Image, _: vk::ImageLayout),
    cmd_resolve_image2(ResolveImageInfo2) = resolve(
        from: src_image, to: dst_image;
        ImageResolve { src_subresource, src_offset, dst_subresource, dst_offset, extent }
    );
}
