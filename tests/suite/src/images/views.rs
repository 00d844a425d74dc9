//! Views: their ranges, swizzles and formats, and what shaders fetch and learn from them.

use std::ops::Range;

use scoria_harness::{Gpu, ImageView, vk};

use super::Verdict;
use super::bounds::Bounds;
use super::check_each;
use super::format::{Class, Format};
use super::probe::{self, Probe, Query};
use super::reference::{Footprint, Operation};
use super::texture::Kind::{self, *};
use super::texture::{Contents, FACES, Level, Texture, in_blocks};
use super::trial::{check_fetches, check_sampling, declaration, every_texel, fetch_probes, lod_probes, sampler_for};
use crate::case::{Cases, add_functions, require};

type Name = vk::Format;

pub fn add(cases: &mut Cases) {
    let ranges = [
        (Lines, Line, 2..3),
        (Lines, Lines, 1..4),
        (Cubes, Plane, 7..8),
        (Planes, Planes, 2..4),
        (Volume, Volume, 0..1),
        (Cubes, Cube, 5..11),
        (Cubes, Cubes, 3..21),
    ];
    for (whole, kind, layers) in ranges {
        cases.add(format!("ranges::{}", kind.suffix()), move |gpu| ranges_of(gpu, whole, kind, layers.clone()));
    }
    add_functions!(cases => swizzles, other_formats, blocks_as_texels, fetch_with_offset, linear_tiling);
}

/// Sampling, fetches and queries all count from the view's first level and layer, and end at its last.
fn ranges_of(gpu: &Gpu, whole: Kind, kind: Kind, layers: Range<u32>) {
    let format = Format::of(Name::R16G16B16A16_SFLOAT);
    let texture = Texture::new(gpu, whole, format, [19, 10, 5]);
    let (samples, fetches) = (lod_probes(gpu, Class::Float, kind), fetch_probes(gpu, Class::Float, kind));
    let padding = ["0, 0, ", "0, ", ""][kind.axes() + usize::from(kind.is_array()) - 1];
    let call = format!("ivec4(textureSize(image, q.place.w), {padding}textureQueryLevels(image))");
    let sizes = Probe::evaluating(gpu, &[&declaration(Class::Float, kind)], &call);
    check_each(0..3, |&round| {
        let (view, contents) = texture.part(kind, format, [0..5, 1..4, 2..3][round].clone(), layers.clone());
        check_sizes(gpu, &sizes, &view, &contents)?;
        if !kind.is_cube() {
            check_fetches(gpu, &fetches, &view, &contents)?;
        }
        check_sampling(gpu, &samples, (&view, &contents), sampler_for(gpu, format, 3 * round), Operation::default())
    });
}

fn check_sizes(gpu: &Gpu, probes: &[Probe<'_>], view: &ImageView<'_>, contents: &Contents) -> Verdict {
    let size = |(number, level): (u32, &Level)| {
        let [width, height, slices] = level.size;
        let [x, y, z] = match contents.kind {
            Line => [width, 0, 0],
            Lines => [width, slices, 0],
            Plane | Cube => [width, height, 0],
            Planes | Volume => level.size,
            Cubes => [width, height, slices / FACES],
        };
        (Query::of_texel([0; 3], number), Bounds::exactly([x, y, z, contents.levels.len() as u32].map(f64::from)))
    };
    let (queries, bounds): (Vec<_>, Vec<_>) = (0..).zip(&contents.levels).map(size).unzip();
    probe::check(probes, &[view.combined(&gpu.sampler(Default::default()))], Class::Signed, &queries, &bounds)
}

fn swizzles(gpu: &Gpu) {
    let formats = [Name::R8G8B8A8_UNORM, Name::B8G8R8A8_SRGB, Name::R16G16_SFLOAT, Name::R8G8_SINT].map(Format::of);
    let gathering = Operation { footprint: Footprint::Gather(1), ..Operation::default() };
    let probes = [Class::Float, Class::Signed].map(|class| {
        let gathers = Probe::evaluating(gpu, &[&declaration(class, Plane)], "textureGather(image, q.at.xy, 1)");
        (fetch_probes(gpu, class, Plane), lod_probes(gpu, class, Plane), gathers)
    });
    // Seven rounds put each of the seven sources in each channel.
    let firsts = [0; 4].map(|_| fastrand::usize(..7));
    check_each(0..7, |&round| {
        let format = formats[round % formats.len()];
        let (texture, (fetches, samples, gathers)) =
            (Texture::new(gpu, Plane, format, [7, 5, 1]), &probes[format.class() as usize]);
        let swizzle @ [r, g, b, a] = firsts.map(|first| vk::ComponentSwizzle::from_raw(((first + round) % 7) as i32));
        let view = texture.image.view_as(texture.view_info().components(vk::ComponentMapping { r, g, b, a }));
        let contents = Contents { swizzle, ..texture.contents.clone() };
        // Opaque black is undefined under a swizzle.
        let border = vk::BorderColor::from_raw(4 * (round as i32 % 2) + i32::from(format.class() != Class::Float));
        let sampler = sampler_for(gpu, format, round + 2).border_color(border);
        check_fetches(gpu, fetches, &view, &contents)?;
        check_sampling(gpu, samples, (&view, &contents), sampler, Operation::default())?;
        check_sampling(gpu, gathers, (&view, &contents), sampler, gathering)
    });
}

fn other_formats(gpu: &Gpu) {
    let own = Format::of(Name::R8G8B8A8_UNORM);
    let info = Planes.info(own, [9, 6, 3]).flags(vk::ImageCreateFlags::MUTABLE_FORMAT);
    let texture = Texture::filled(gpu, Planes, own, info, |_, _| own.any_block());
    let probes = Class::ALL.map(|class| lod_probes(gpu, class, Planes));
    let others = [Name::B8G8R8A8_SRGB, Name::A2B10G10R10_UNORM_PACK32, Name::R16G16_SINT, Name::R32_UINT];
    check_each(others.map(Format::of), |&format| {
        let (view, contents) = texture.part(Planes, format, 1..3, 1..3);
        let probes = &probes[format.class() as usize];
        check_sampling(gpu, probes, (&view, &contents), sampler_for(gpu, format, 0), Operation::default())
    });
}

/// The levels are not whole numbers of blocks.
fn blocks_as_texels(gpu: &Gpu) {
    require(gpu.features.v10.texture_compression_bc == vk::TRUE, "textureCompressionBC");
    let probes = fetch_probes(gpu, Class::Unsigned, Plane);
    for names in [[Name::BC1_RGB_UNORM_BLOCK, Name::R32G32_UINT], [Name::BC7_SRGB_BLOCK, Name::R32G32B32A32_UINT]] {
        let [own, plain] = names.map(Format::of);
        let flags = vk::ImageCreateFlags::MUTABLE_FORMAT | vk::ImageCreateFlags::BLOCK_TEXEL_VIEW_COMPATIBLE;
        let texture =
            Texture::filled(gpu, Planes, own, Planes.info(own, [22, 13, 2]).flags(flags), |_, _| own.any_block());
        check_each(0..4, |&number| {
            let range = texture.image.range().base_mip_level(number).level_count(1).base_array_layer(1).layer_count(1);
            let view = texture
                .image
                .view_as(texture.image.view_info(Plane.view_type()).format(plain.name).subresource_range(range));
            let mut contents = texture.contents.part(Plane, own, number..number + 1, 1..2);
            let Level { size, bytes, .. } = contents.levels.remove(0);
            (contents.format, contents.levels) = (plain, vec![Level::new(plain, in_blocks(own, size), bytes)]);
            check_fetches(gpu, &probes, &view, &contents)
        });
    }
}

fn fetch_with_offset(gpu: &Gpu) {
    let texture = Texture::new(gpu, Planes, Format::of(Name::R16G16_SINT), [9, 6, 3]);
    let call = "texelFetchOffset(image, q.place.xyz + ivec3(8, -7, 0), q.place.w, ivec2(-8, 7))";
    let probes = Probe::evaluating(gpu, &["isampler2DArray image"], call);
    let ((queries, bounds), sampler) = (every_texel(gpu, &texture.contents), gpu.sampler(Default::default()));
    probe::check(&probes, &[texture.view().combined(&sampler)], Class::Signed, &queries, &bounds).unwrap();
}

fn linear_tiling(gpu: &Gpu) {
    let format = Format::of(Name::R8G8B8A8_SRGB);
    let features = gpu.format_properties(format.name).linear_tiling_features;
    require(features.contains(vk::FormatFeatureFlags::SAMPLED_IMAGE_FILTER_LINEAR), "filtering of linear images");
    let info = Plane.info(format, [13, 7, 1]).mip_levels(1).tiling(vk::ImageTiling::LINEAR);
    let (texture, probes) =
        (Texture::filled(gpu, Plane, format, info, |_, _| format.any_block()), lod_probes(gpu, Class::Float, Plane));
    check_sampling(
        gpu,
        &probes,
        (texture.view(), &texture.contents),
        sampler_for(gpu, format, 0),
        Operation::default(),
    )
    .unwrap();
}
