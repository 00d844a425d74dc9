//! Copies, clears and blits of parts of images.

use std::array::from_fn;

use scoria_harness::{Gpu, image_info, vk};
use zerocopy::IntoBytes;

use super::bounds::Bounds;
use super::format::{Class, Format};
use super::formats::{Family, check_stored};
use super::reference::Reference;
use super::texture::Kind::{self, *};
use super::texture::{Contents, Level, Texture, in_blocks, positions};
use super::{Verdict, check_each, require_graphics_queue, same_bytes};
use crate::case::{Cases, add_functions, random_words, require};
use crate::glsl;

type Name = vk::Format;
type Usage = vk::ImageUsageFlags;

pub fn add(cases: &mut Cases) {
    for (name, family) in Family::NAMED {
        cases.add(format!("copies::{name}"), move |gpu| copies(gpu, family));
    }
    for kind in [Lines, Planes, Volume] {
        cases.add(format!("scaled_blits::{}", kind.suffix()), move |gpu| scaled_blits(gpu, kind));
    }
    add_functions!(cases => copies_between_formats, copies_between_kinds, clear_of_a_range, mip_chain);
    add_functions!(cases => bindings_outlast_a_transfer, channels_of_64_bits);
}

fn copyable(gpu: &Gpu, kind: Kind, format: Format, size: [u32; 3]) -> Texture<'_> {
    let info = kind.info(format, size).usage(Usage::TRANSFER_SRC | Usage::TRANSFER_DST);
    Texture::filled(gpu, kind, format, info, |_, _| format.any_block())
}

/// A box of blocks within some bytes.
#[derive(Clone, Copy, Debug)]
struct Window {
    /// In bytes.
    start: usize,
    corner: [u32; 3],
    /// Of all that the box is in.
    whole: [u32; 3],
}

impl Window {
    /// Anywhere in a level.
    fn within(texture: &Texture<'_>, level: u32, size: [u32; 3]) -> Self {
        let whole = blocks_in(texture, level);
        Self { start: 0, corner: from_fn(|axis| fastrand::u32(..=whole[axis] - size[axis])), whole }
    }

    /// In a buffer, with an offset and some slack in its pitches.
    fn pitched(format: Format, size: [u32; 3]) -> Self {
        let whole = [size[0] + fastrand::u32(..4), size[1] + fastrand::u32(..3), size[2]];
        Self { start: 4 * format.bytes * fastrand::usize(..4), corner: [0; 3], whole }
    }

    fn byte(&self, format: Format, at: [u32; 3]) -> usize {
        let [x, y, z] = from_fn(|axis| self.corner[axis] + at[axis]);
        self.start + format.bytes * (x + self.whole[0] * (y + self.whole[1] * z)) as usize
    }

    fn end(&self, format: Format) -> usize {
        self.byte(format, [0, 0, self.whole[2]])
    }

    /// The box as Vulkan names it, in a level of a texture. It stops at the level's edge, within a block.
    fn in_texels(
        &self,
        texture: &Texture<'_>,
        level: u32,
        size: [u32; 3],
    ) -> (vk::ImageSubresourceLayers, vk::Offset3D, vk::Extent3D) {
        let (side, whole) = (texture.contents.format.block_size(), texture.image.size(level));
        let [x, y] = from_fn(|axis| side * self.corner[axis]);
        let (width, height) = ((side * size[0]).min(whole[0] - x), (side * size[1]).min(whole[1] - y));
        let slices = (self.corner[2], size[2]);
        let ((z, depth), (layer, layers)) =
            if texture.contents.kind == Volume { (slices, (0, 1)) } else { ((0, 1), slices) };
        let offset = vk::Offset3D { x: x as i32, y: y as i32, z: z as i32 };
        (
            texture.layers(level).base_array_layer(layer).layer_count(layers),
            offset,
            vk::Extent3D { width, height, depth },
        )
    }
}

fn blocks_in(texture: &Texture<'_>, level: u32) -> [u32; 3] {
    in_blocks(texture.contents.format, texture.contents.levels[level as usize].size)
}

fn copy_box(format: Format, size: [u32; 3], (source, from): (&[u8], Window), (target, to): (&mut [u8], Window)) {
    for at in positions(size) {
        target[to.byte(format, at)..][..format.bytes].copy_from_slice(&source[from.byte(format, at)..][..format.bytes]);
    }
}

/// A box goes from a buffer to the second level of an image, and then from another place there to another buffer.
pub fn check_buffer_copies(texture: &mut Texture<'_>) -> Verdict {
    let (format, size) = (texture.contents.format, blocks_in(texture, 1).map(|count| fastrand::u32(1..=count)));
    let [(input, written), (output, read)] =
        [0; 2].map(|_| (Window::pitched(format, size), Window::within(texture, 1, size)));
    let region = |pitched: Window, window: Window| {
        let (image_subresource, image_offset, image_extent) = window.in_texels(texture, 1, size);
        let [buffer_row_length, buffer_image_height] = from_fn(|axis| pitched.whole[axis] * format.block_size());
        let buffer_offset = pitched.start as u64;
        vk::BufferImageCopy {
            buffer_offset,
            buffer_row_length,
            buffer_image_height,
            image_subresource,
            image_offset,
            image_extent,
        }
    };
    let bytes: Vec<_> = (0..input.end(format) / format.bytes).flat_map(|_| format.any_block()).collect();
    texture.image.write(region(input, written), &bytes);
    let got = texture.image.read(region(output, read), output.end(format));

    let (level, mut want) = (&mut texture.contents.levels[1].bytes, vec![0; got.len()]);
    copy_box(format, size, (&bytes, input), (level, written));
    copy_box(format, size, (level, read), (&mut want, output));
    same_bytes(&texture.without_spare_bytes(got), &want, format_args!("{size:?} from {read:?} to {output:?}"))?;
    same_bytes(
        &texture.read(1),
        &texture.contents.levels[1].bytes,
        format_args!("{size:?} from {input:?} to {written:?}"),
    )
}

/// A box goes from the second level of one image to the first of another.
pub fn check_image_copy(gpu: &Gpu, source: &Texture<'_>, target: &mut Texture<'_>) -> Verdict {
    let size = from_fn(|axis| fastrand::u32(1..=blocks_in(source, 1)[axis].min(blocks_in(target, 0)[axis])));
    let (from, mut to) = (Window::within(source, 1, size), Window::within(target, 0, size));
    // Corners that are alike within a tile let a driver copy whole tiles.
    if fastrand::bool() {
        to.corner = from_fn(|axis| (to.corner[axis] & !3 | from.corner[axis] & 3).min(to.whole[axis] - size[axis]));
    }
    let (src_subresource, src_offset, extent) = from.in_texels(source, 1, size);
    let (dst_subresource, dst_offset, vk::Extent3D { depth, .. }) = to.in_texels(target, 0, size);
    let extent = extent.depth(extent.depth.max(depth));
    let region = vk::ImageCopy { src_subresource, src_offset, dst_subresource, dst_offset, extent };
    gpu.run(|commands| _ = commands.copy_image(&source.image, &target.image, &[region]));
    let format = source.contents.format;
    copy_box(format, size, (&source.contents.levels[1].bytes, from), (&mut target.contents.levels[0].bytes, to));
    same_bytes(&target.read(0), &target.contents.levels[0].bytes, format_args!("{region:?}"))
}

fn copies(gpu: &Gpu, family: Family) {
    check_each(family.formats(gpu, Default::default()), |&format| {
        let kind = if family == Family::Plain && fastrand::bool() { Volume } else { Planes };
        let [mut source, mut target] = [[22, 12, 4], [12, 8, 3]].map(|size| copyable(gpu, kind, format, size));
        check_buffer_copies(&mut source)?;
        if format.codec.is_some() {
            // A part of a block may be copied only to the edge of an image.
            source = copyable(gpu, kind, format, [24, 16, 4]);
        }
        check_image_copy(gpu, &source, &mut target)
    });
}

fn copies_between_formats(gpu: &Gpu) {
    require(gpu.features.v10.texture_compression_bc == vk::TRUE, "textureCompressionBC");
    let pairs = [
        [Name::R8G8B8A8_SRGB, Name::R32_SFLOAT],
        [Name::R16_SFLOAT, Name::R8G8_SNORM],
        [Name::BC1_RGBA_UNORM_BLOCK, Name::R16G16B16A16_UINT],
        [Name::R32G32B32A32_UINT, Name::BC7_UNORM_BLOCK],
        [Name::BC3_UNORM_BLOCK, Name::BC5_SNORM_BLOCK],
    ];
    check_each(0..pairs.len(), |&pair| {
        let [source, mut target] = pairs[pair].map(|name| copyable(gpu, Planes, Format::of(name), [32, 24, 2]));
        (0..3).try_for_each(|_| check_image_copy(gpu, &source, &mut target))
    });
}

/// The slices of a volume become layers, and the other way round.
fn copies_between_kinds(gpu: &Gpu) {
    for kinds in [[Volume, Planes], [Planes, Volume], [Lines, Lines], [Cubes, Planes]] {
        let [source, mut target] = kinds.map(|kind| copyable(gpu, kind, Format::of(Name::R16G16_UINT), [40, 9, 8]));
        check_each(0..4, |_| check_image_copy(gpu, &source, &mut target));
    }
}

fn clear_of_a_range(gpu: &Gpu) {
    let format = Format::of(Name::R16G16B16A16_UINT);
    let (texture, colour) = (copyable(gpu, Planes, format, [37, 9, 4]), format.any_block());
    let range = texture
        .image
        .range()
        .base_mip_level(2)
        .level_count(vk::REMAINING_MIP_LEVELS)
        .base_array_layer(1)
        .layer_count(2);
    gpu.run(|commands| {
        _ = commands.clear(&texture.image, range, Class::Unsigned.words(format.decode_block(&colour)[0]))
    });
    check_each(0..texture.image.info.mip_levels, |&level| {
        let mut want = texture.contents.levels[level as usize].bytes.clone();
        let layer = want.len() / 4;
        if level >= 2 {
            want[layer..3 * layer].chunks_mut(format.bytes).for_each(|texel| texel.copy_from_slice(&colour));
        }
        same_bytes(&texture.read(level), &want, "the level")
    });
}

/// A clear takes two words for each channel. A box is then copied in, and all of it on to a second image.
fn channels_of_64_bits(gpu: &Gpu) {
    let needed = vk::FormatFeatureFlags::TRANSFER_SRC | vk::FormatFeatureFlags::TRANSFER_DST;
    let formats = [(Name::R64_UINT, 2), (Name::R64_SINT, 2), (Name::R64_SFLOAT, 2), (Name::R64G64_SINT, 4)];
    for (name, words) in formats {
        require(gpu.format_properties(name).optimal_tiling_features.contains(needed), format_args!("{name:?}"));
        let info = image_info(name, [9, 5, 1]).usage(Usage::TRANSFER_SRC | Usage::TRANSFER_DST);
        let ([first, second], colour) = ([0; 2].map(|_| gpu.image(info)), [0; 4].map(|_| fastrand::u32(..1 << 30)));
        gpu.run(|commands| _ = commands.clear(&first, first.range(), colour));
        let (row, extent) = (random_words(9 * words), vk::Extent3D { width: 9, height: 1, depth: 1 });
        first.write(first.region(0).image_offset(vk::Offset3D { x: 0, y: 3, z: 0 }).image_extent(extent), &row);
        let region = vk::ImageCopy::default().src_subresource(first.layers(0)).dst_subresource(second.layers(0));
        gpu.run(|commands| _ = commands.copy_image(&first, &second, &[region.extent(info.extent)]));
        let mut want = colour[..words].repeat(9 * 5);
        want[3 * row.len()..][..row.len()].copy_from_slice(&row);
        same_bytes(&second.read(second.region(0), 4 * want.len()), want.as_bytes(), format_args!("{name:?}")).unwrap();
    }
}

/// What each texel of a level may be after a blit to it from the first level of `source`.
pub fn blitted(
    gpu: &Gpu,
    source: &Contents,
    target: &Level,
    region: &vk::ImageBlit,
    filter: vk::Filter,
) -> Vec<Bounds> {
    let clamp = vk::SamplerAddressMode::CLAMP_TO_EDGE;
    let sampler = vk::SamplerCreateInfo::default().unnormalized_coordinates(true).mag_filter(filter);
    let reference =
        Reference::new(gpu, source, sampler.address_mode_u(clamp).address_mode_v(clamp).address_mode_w(clamp));
    let [from, to] =
        [region.src_offsets, region.dst_offsets].map(|ends| ends.map(|end| [end.x, end.y, end.z].map(f64::from)));
    let texel = |at @ [x, y, slice]: [u32; 3]| {
        let (z, layer) = if source.kind == Volume { (slice, 0) } else { (0, slice) };
        let shares: [f64; 3] =
            from_fn(|axis| (f64::from([x, y, z][axis]) + 0.5 - to[0][axis]) / (to[1][axis] - to[0][axis]));
        match shares.iter().all(|share| (0.0..1.0).contains(share)) {
            true => {
                reference.blitted(from_fn(|axis| from[0][axis] + shares[axis] * (from[1][axis] - from[0][axis])), layer)
            }
            false => Bounds::exactly(target.at(at)),
        }
    };
    positions(target.size).map(texel).collect()
}

/// Two corners that differ on each axis, in either order.
pub fn any_corners(size: [u32; 3]) -> [vk::Offset3D; 2] {
    let [x, y, z] = size.map(|count| {
        let low = fastrand::i32(0..=count as i32 / 3);
        let ends = [low, fastrand::i32(low + 1..=count as i32)];
        if count > 1 && fastrand::u8(..3) == 0 { [ends[1], ends[0]] } else { ends }
    });
    from_fn(|end| vk::Offset3D { x: x[end], y: y[end], z: z[end] })
}

fn scaled_blits(gpu: &Gpu, kind: Kind) {
    require_graphics_queue(gpu);
    let pairs = [
        [Name::R8G8B8A8_UNORM, Name::R8G8B8A8_UNORM],
        [Name::R16G16B16A16_SFLOAT, Name::B8G8R8A8_SRGB],
        [Name::R8G8B8A8_SRGB, Name::R32G32B32A32_SFLOAT],
    ];
    check_each(0..12, |&round| {
        let [from, to] = pairs[round % pairs.len()].map(Format::of);
        let filter = [vk::Filter::NEAREST, vk::Filter::LINEAR][round % 2];
        let (source, target) = (Texture::new(gpu, kind, from, [17, 12, 3]), Texture::new(gpu, kind, to, [21, 9, 3]));
        let region =
            vk::ImageBlit::default().src_subresource(source.layers(0)).src_offsets(any_corners(source.image.size(0)));
        let region = region.dst_subresource(target.layers(0)).dst_offsets(any_corners(target.image.size(0)));
        gpu.run(|commands| _ = commands.blit(&source.image, &target.image, &[region], filter));
        let bounds = blitted(gpu, &source.contents, &target.contents.levels[0], &region, filter);
        check_stored(gpu, to, &target.read(0), bounds)
            .map_err(|why| format!("{from} to {to}, {filter:?}: {why}\n    in {region:?}"))
    });
}

/// Each level is made from the one before, in one command buffer. Some halve exactly, and some do not.
fn mip_chain(gpu: &Gpu) {
    require_graphics_queue(gpu);
    check_each([Name::R8G8B8A8_UNORM, Name::R8G8B8A8_SRGB, Name::R16G16B16A16_SFLOAT].map(Format::of), |&format| {
        let texture = Texture::new(gpu, Planes, format, [44, 24, 2]);
        let (image, levels) = (&texture.image, 1..texture.image.info.mip_levels);
        let region = |level| {
            let from =
                vk::ImageBlit::default().src_subresource(image.layers(level - 1)).src_offsets(image.corners(level - 1));
            from.dst_subresource(image.layers(level)).dst_offsets(image.corners(level))
        };
        gpu.run(|commands| {
            levels
                .clone()
                .for_each(|level| _ = commands.blit(image, image, &[region(level)], vk::Filter::LINEAR).barrier())
        });
        let mut source = texture.contents.clone();
        levels.clone().try_for_each(|level| {
            let (before, bytes) = (&texture.contents.levels[level as usize], texture.read(level));
            check_stored(gpu, format, &bytes, blitted(gpu, &source, before, &region(level), vk::Filter::LINEAR))?;
            source.levels = vec![Level::new(format, before.size, bytes)];
            Ok(())
        })
    });
}

/// A driver may run a transfer as a kernel of its own. The application's pipeline, offsets and constants must survive.
fn bindings_outlast_a_transfer(gpu: &Gpu) {
    let source = "layout(binding = 0) buffer Total { uint total; };
        layout(binding = 1) uniform Digit { uint digit; };
        layout(push_constant) uniform Params { uint words[32]; };
        void main() { total = total * 1000 + 100 * words[0] + 10 * words[31] + digit; }";
    let (total, digits) = (gpu.zeroed(4), gpu.upload(&[[1u32; 64], [3; 64]]));
    let set = gpu.descriptor_set(&[total.storage().dynamic(), digits.uniform().range(0, 4).dynamic()]);
    let (pipeline, format) = (gpu.pipeline(&glsl::compile(gpu, source), &[&set]), Format::of(Name::R16G16B16A16_UINT));
    let (texture, staging) = (copyable(gpu, Plane, format, [64, 64, 1]), gpu.zeroed(8 * 70 * 64));
    gpu.run(|commands| {
        commands.bind(&pipeline, &[]).bind_set(0, &set, &[0, 256]).push(0, &[1u32; 32]).push(124, &[2u32]);
        commands.clear(&texture.image, texture.image.range(), [9; 4]).barrier().dispatch([1; 3]).barrier();
        commands.copy_from_image(&texture.image, &staging, &[texture.region(0).buffer_row_length(70)]).barrier();
        commands.push(0, &[4u32]).dispatch([1; 3]);
    });
    assert_eq!((total.read::<u32>()[0], staging.read::<u16>()[0]), (123_423, 9));
}
