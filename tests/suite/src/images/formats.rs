//! Every format that the device reports, in every use that converts it.

use half::f16;
use scoria_harness::{Gpu, image_info, vk};

use super::bounds::{Bounds, Texel};
use super::format::{Class, Format, Numeric};
use super::probe::{self, Probe, Query};
use super::reference::Operation;
use super::texture::Kind::{Plane, Planes};
use super::texture::{Contents, Level, Texture, positions};
use super::trial::{self, check_fetches, check_sampling, every_texel};
use super::{Verdict, check_each, first_failure, is_strict, require_graphics_queue, same_bytes};
use crate::case::{Cases, add_functions, assert_same, require};
use crate::glsl;

type Features = vk::FormatFeatureFlags;
type Usage = vk::ImageUsageFlags;

const SIZE: [u32; 3] = [11, 6, 1];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Plain,
    Compressed,
    DepthStencil,
}

impl Family {
    pub const NAMED: [(&str, Self); 3] =
        [("plain", Self::Plain), ("compressed", Self::Compressed), ("depth_stencil", Self::DepthStencil)];

    fn of(format: &Format) -> Self {
        match format.codec {
            Some(_) => Self::Compressed,
            None if format.is_colour() => Self::Plain,
            None => Self::DepthStencil,
        }
    }

    /// Those that have these features and can be copied. Only a graphics queue may fill depth or stencil.
    pub fn formats(self, gpu: &Gpu, features: Features) -> impl Iterator<Item = Format> {
        if self == Self::DepthStencil {
            require_graphics_queue(gpu);
        }
        let features = features | Features::TRANSFER_SRC | Features::TRANSFER_DST;
        Format::all(gpu).filter(move |format| Self::of(format) == self && format.supports(gpu, features))
    }
}

pub fn add(cases: &mut Cases) {
    for (name, family) in Family::NAMED {
        cases.add(format!("fetch::{name}"), move |gpu| fetch(gpu, family));
        cases.add(format!("filter::{name}"), move |gpu| filter(gpu, family));
    }
    for (name, family) in &Family::NAMED[..2] {
        cases.add(format!("blit_from::{name}"), move |gpu| blit_from(gpu, *family));
    }
    add_functions!(cases => blit_to, clear, clear_depth_stencil, storage_read, storage_write);
    add_functions!(cases => uniform_texel_buffers, storage_texel_buffers, every_half_is_read, every_half_is_written);
    // The validation layers are older than these formats.
    let newest = cases.add("maintenance5", |gpu| {
        [fetch, filter].iter().for_each(|case| case(gpu, Family::Plain));
        [clear, storage_read, storage_write, uniform_texel_buffers].iter().for_each(|case| case(gpu));
        blit_from(gpu, Family::Plain);
        blit_to(gpu);
    });
    newest.needs(vk::KHR_MAINTENANCE5_NAME).scoria_only();
}

/// One level of any bits.
fn any_texture(gpu: &Gpu, format: Format, size: [u32; 3], usage: Usage) -> Texture<'_> {
    let info = Plane.info(format, size).mip_levels(1).usage(usage | Usage::TRANSFER_SRC | Usage::TRANSFER_DST);
    Texture::filled(gpu, Plane, format, info, |_, _| format.any_block())
}

fn fetch(gpu: &Gpu, family: Family) {
    let probes = Class::ALL.map(|class| trial::fetch_probes(gpu, class, Plane));
    // The largest have a hundred or so modes and partitions.
    let size = if family == Family::Compressed { [63, 62, 1] } else { SIZE };
    check_each(family.formats(gpu, Features::SAMPLED_IMAGE), |&format| {
        let texture = any_texture(gpu, format, size, Usage::SAMPLED);
        check_fetches(gpu, &probes[format.class() as usize], texture.view(), &texture.contents)
    });
}

/// Trilinear, with a border on one axis. This is where sRGB must be decoded before it is filtered.
fn filter(gpu: &Gpu, family: Family) {
    let probes = trial::lod_probes(gpu, Class::Float, Planes);
    check_each(
        family.formats(gpu, Features::SAMPLED_IMAGE_FILTER_LINEAR).filter(|format| format.class() == Class::Float),
        |&format| {
            let texture = Texture::new(gpu, Planes, format, [11, 6, 2]);
            let sampler = trial::sampler_for(gpu, format, 0).address_mode_v(vk::SamplerAddressMode::CLAMP_TO_BORDER);
            check_sampling(gpu, &probes, (texture.view(), &texture.contents), sampler, Operation::default())
        },
    );
}

pub fn check_stored(gpu: &Gpu, format: Format, bytes: &[u8], bounds: impl IntoIterator<Item = Bounds>) -> Verdict {
    first_failure(bytes.chunks(format.bytes).zip(bounds).map(|(block, bounds)| {
        let wrong = || format!("{:?} ({block:x?}) was stored for {bounds:?}", format.decode_block(block)[0]);
        if format.may_store(&bounds, block, is_strict(gpu)) { Ok(()) } else { Err(wrong()) }
    }))
}

fn readers<'g>(gpu: &'g Gpu, suffix: &str, place: &str) -> [[Probe<'g>; 2]; 3] {
    let call = format!("imageLoad(image, {place})");
    Class::ALL.map(|class| Probe::evaluating(gpu, &[&format!("readonly {}image{suffix} image", class.prefix())], &call))
}

fn writers<'g>(gpu: &'g Gpu, suffix: &str, place: &str) -> [[Probe<'g>; 2]; 3] {
    Class::ALL.map(|class| {
        let texel = ["uintBitsToFloat", "ivec4", "uvec4"][class as usize];
        let declaration = format!("writeonly {}image{suffix} image", class.prefix());
        Probe::in_both_forms(gpu, &[&declaration], &format!("imageStore(image, {place}, {texel}(q.texel))"))
    })
}

/// A query that stores a texel at each position, and that texel.
fn stores(format: Format, size: [u32; 3]) -> (Vec<Query>, Vec<Bounds>) {
    let store = |at| {
        let texel = format.any_texel_to_store();
        (Query { texel: format.class().words(texel), ..Query::of_texel(at, 0) }, Bounds::exactly(texel))
    };
    positions(size).map(store).unzip()
}

fn storage_read(gpu: &Gpu) {
    let probes = readers(gpu, "2D", "q.place.xy");
    check_each(Family::Plain.formats(gpu, Features::STORAGE_IMAGE), |&format| {
        let texture = any_texture(gpu, format, SIZE, Usage::STORAGE);
        let (queries, bounds) = every_texel(gpu, &texture.contents);
        probe::check(&probes[format.class() as usize], &[texture.view().storage()], format.class(), &queries, &bounds)
    });
}

fn storage_write(gpu: &Gpu) {
    let probes = writers(gpu, "2D", "q.place.xy");
    check_each(Family::Plain.formats(gpu, Features::STORAGE_IMAGE), |&format| {
        let texture = any_texture(gpu, format, SIZE, Usage::STORAGE);
        probes[format.class() as usize].iter().try_for_each(|probe| {
            let (queries, bounds) = stores(format, SIZE);
            probe.run(&[texture.view().storage()], &queries);
            check_stored(gpu, format, &texture.read(0), bounds).map_err(|why| format!("{:?} form: {why}", probe.form))
        })
    });
}

/// The view starts within its buffer and ends before the buffer does.
struct Texels {
    contents: Contents,
    before: Vec<u8>,
}

impl Texels {
    const SIZE: [u32; 3] = [37, 1, 1];
    const MARGIN: usize = 256;

    fn new(format: Format) -> Self {
        let bytes: Vec<_> = positions(Self::SIZE).flat_map(|_| format.any_block()).collect();
        let before = [&[0xa5; Self::MARGIN], &bytes[..], &[0x5a; Self::MARGIN]].concat();
        let levels = vec![Level::new(format, Self::SIZE, bytes)];
        Self { contents: Contents { format, kind: Plane, levels, swizzle: Default::default() }, before }
    }

    fn range(&self) -> std::ops::Range<usize> {
        Self::MARGIN..self.before.len() - Self::MARGIN
    }
}

fn buffer_formats(gpu: &Gpu, features: Features) -> impl Iterator<Item = Format> {
    let v12 = &gpu.features.v12;
    let indexing =
        v12.shader_uniform_texel_buffer_array_dynamic_indexing & v12.shader_storage_texel_buffer_array_dynamic_indexing;
    require(indexing == vk::TRUE, "indexing of texel buffer arrays");
    Format::all(gpu).filter(move |format| gpu.format_properties(format.name).buffer_features.contains(features))
}

fn uniform_texel_buffers(gpu: &Gpu) {
    // Each index is counted back from the size, which so is checked too.
    let call = "texelFetch(image, q.place.x + textureSize(image) - 37)";
    let probes =
        Class::ALL.map(|class| Probe::evaluating(gpu, &[&format!("{}samplerBuffer image", class.prefix())], call));
    check_each(buffer_formats(gpu, Features::UNIFORM_TEXEL_BUFFER), |&format| {
        let texels = Texels::new(format);
        let buffer = gpu.texel_buffer(vk::BufferUsageFlags::UNIFORM_TEXEL_BUFFER, &texels.before);
        let view = buffer.texels(format.name, Texels::MARGIN as u64, texels.range().len() as u64);
        let (queries, bounds) = every_texel(gpu, &texels.contents);
        probe::check(&probes[format.class() as usize], &[view.uniform()], format.class(), &queries, &bounds)
    });
}

fn storage_texel_buffers(gpu: &Gpu) {
    let (readers, writers) =
        (readers(gpu, "Buffer", "q.place.x + imageSize(image) - 37"), writers(gpu, "Buffer", "q.place.x"));
    check_each(buffer_formats(gpu, Features::STORAGE_TEXEL_BUFFER), |&format| {
        let (texels, class) = (Texels::new(format), format.class());
        let buffer = gpu.texel_buffer(vk::BufferUsageFlags::STORAGE_TEXEL_BUFFER, &texels.before);
        let view = buffer.texels(format.name, Texels::MARGIN as u64, texels.range().len() as u64);
        let (queries, bounds) = every_texel(gpu, &texels.contents);
        probe::check(&readers[class as usize], &[view.storage()], class, &queries, &bounds)?;
        writers[class as usize].iter().try_for_each(|probe| {
            let (queries, bounds) = stores(format, Texels::SIZE);
            probe.run(&[view.storage()], &queries);
            let mut after = buffer.read::<u8>();
            check_stored(gpu, format, &after[texels.range()], bounds)?;
            after[texels.range()].copy_from_slice(&texels.before[texels.range()]);
            same_bytes(&after, &texels.before, "the margins")
        })
    });
}

/// Each layer gets a colour of its own.
fn clear(gpu: &Gpu) {
    const LAYERS: u32 = 6;
    check_each(Family::Plain.formats(gpu, Features::empty()), |&format| {
        let info =
            image_info(format.name, [5, 3, 1]).array_layers(LAYERS).usage(Usage::TRANSFER_SRC | Usage::TRANSFER_DST);
        let (image, colours) = (gpu.image(info), [0; LAYERS as usize].map(|_| format.any_texel_to_store()));
        gpu.run(|commands| {
            for (layer, &colour) in (0..).zip(&colours) {
                commands.clear(
                    &image,
                    image.range().base_array_layer(layer).layer_count(1),
                    format.class().words(colour),
                );
            }
        });
        let bounds: Vec<_> = colours.into_iter().flat_map(|colour| [Bounds::exactly(colour); 5 * 3]).collect();
        check_stored(gpu, format, &image.read(image.region(0), bounds.len() * format.bytes), bounds)
    });
}

/// Both aspects are cleared at once, and then the other one alone, which must leave this one as it is.
fn clear_depth_stencil(gpu: &Gpu) {
    check_each(Family::DepthStencil.formats(gpu, Features::empty()), |&format| {
        let texture = any_texture(gpu, format, SIZE, Usage::empty());
        let (image, depth, stencil) = (&texture.image, fastrand::f32(), fastrand::u32(1..256));
        let other = image.aspects() & !format.aspect;
        gpu.run(|commands| {
            commands.clear_depth_stencil(image, image.range(), depth, stencil).barrier();
            if !other.is_empty() {
                commands.clear_depth_stencil(image, image.range().aspect_mask(other), 0.0, 0);
            }
        });
        let value = if format.class() == Class::Float { f64::from(depth) } else { stencil.into() };
        // The product of a float and 2^24 - 1 may itself be rounded to a float.
        let error = if format.numeric == Numeric::UNorm { f64::from(f32::EPSILON) / 2.0 } else { 0.0 };
        check_stored(gpu, format, &texture.read(0), std::iter::repeat(Bounds::exactly([value; 4]).widened(error)))
    });
}

fn blit_whole(gpu: &Gpu, source: &Texture<'_>, target: &Texture<'_>) {
    let from = vk::ImageBlit::default().src_subresource(source.layers(0)).src_offsets(source.image.corners(0));
    let region = from.dst_subresource(target.layers(0)).dst_offsets(target.image.corners(0));
    gpu.run(|commands| _ = commands.blit(&source.image, &target.image, &[region], vk::Filter::NEAREST));
}

fn blit_from(gpu: &Gpu, family: Family) {
    require_graphics_queue(gpu);
    let targets = Class::ALL.map(|class| any_texture(gpu, class.widest(), SIZE, Usage::empty()));
    check_each(family.formats(gpu, Features::BLIT_SRC), |&format| {
        let info = Plane.info(format, SIZE).mip_levels(1).usage(Usage::TRANSFER_SRC | Usage::TRANSFER_DST);
        let (source, target) =
            (Texture::filled(gpu, Plane, format, info, |_, _| format.tame_block()), &targets[format.class() as usize]);
        blit_whole(gpu, &source, target);
        check_stored(gpu, target.contents.format, &target.read(0), every_texel(gpu, &source.contents).1)
    });
}

fn blit_to(gpu: &Gpu) {
    require_graphics_queue(gpu);
    check_each(Family::Plain.formats(gpu, Features::BLIT_DST), |&format| {
        let (class, wide) = (format.class(), format.class().widest());
        let bytes = |texel: Texel| class.words(texel).into_iter().flat_map(u32::to_le_bytes).collect();
        let source = Texture::filled(gpu, Plane, wide, Plane.info(wide, SIZE).mip_levels(1), |_, _| {
            bytes(format.any_texel_to_store())
        });
        let target = any_texture(gpu, format, SIZE, Usage::empty());
        blit_whole(gpu, &source, &target);
        check_stored(
            gpu,
            format,
            &target.read(0),
            source.contents.levels[0].texels.iter().copied().map(Bounds::exactly),
        )
    });
}

/// One for all NaNs.
fn canonical(number: f32) -> u32 {
    if number.is_nan() { f32::NAN } else { number }.to_bits()
}

fn every_half_is_read(gpu: &Gpu) {
    let source = "layout(local_size_x = 64) in;
        layout(binding = 0) uniform texture2D image;
        layout(binding = 1) writeonly buffer Numbers { float numbers[][256]; };
        void main() { ivec2 at = ivec2(gl_GlobalInvocationID); numbers[at.y][at.x] = texelFetch(image, at, 0).r; }";
    let (image, numbers) = (gpu.image(image_info(vk::Format::R16_SFLOAT, [256, 256, 1])), gpu.zeroed(4 << 16));
    image.write(image.region(0), &(0..=u16::MAX).collect::<Vec<_>>());
    let view = image.view(Plane.view_type());
    gpu.compute(&glsl::compile(gpu, source), &[view.sampled(), numbers.storage()], &[], [4, 256, 1]);
    let want: Vec<_> = (0..=u16::MAX).map(|bits| canonical(f16::from_bits(bits).to_f32())).collect();
    assert_same(&numbers.read().into_iter().map(canonical).collect::<Vec<_>>(), &want, "floats");
}

/// Scoria also rounds to the nearest: the float midway to the next half, and those beside it.
fn every_half_is_written(gpu: &Gpu) {
    let source = "layout(local_size_x = 64) in;
        layout(binding = 0, r16f) writeonly uniform image2D image;
        layout(binding = 1) readonly buffer Numbers { float numbers[][256]; };
        void main() { ivec2 at = ivec2(gl_GlobalInvocationID); imageStore(image, at, vec4(numbers[at.y][at.x])); }";
    let mut numbers: Vec<_> = (0..=u16::MAX).map(|bits| f16::from_bits(bits).to_f32()).collect();
    if is_strict(gpu) {
        let next = |pair: &[f32]| if pair[1].is_infinite() { 65536f32.copysign(pair[1]) } else { pair[1] };
        let middles: Vec<_> = numbers.windows(2).map(|pair| pair[0].midpoint(next(pair))).chain([1e30]).collect();
        numbers.extend(middles.into_iter().flat_map(|middle| [middle.next_down(), middle, middle.next_up()]));
    }
    let rows = numbers.len() as u32 / 256;
    let image =
        gpu.image(image_info(vk::Format::R16_SFLOAT, [256, rows, 1]).usage(Usage::STORAGE | Usage::TRANSFER_SRC));
    let (view, input) = (image.view(Plane.view_type()), gpu.upload(&numbers));
    gpu.compute(&glsl::compile(gpu, source), &[view.storage(), input.storage()], &[], [4, rows, 1]);
    let bytes = image.read(image.region(0), 2 * numbers.len());
    let got: Vec<_> = bytes.as_chunks().0.iter().map(|&half| canonical(f16::from_le_bytes(half).to_f32())).collect();
    let want: Vec<_> = numbers.iter().map(|&number| canonical(f16::from_f32(number).to_f32())).collect();
    assert_same(&got, &want, "halves, as floats");
}
