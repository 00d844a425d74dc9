//! Samplers and queries that between them reach every mode, and the comparison of a shader with the reference.

use std::array::from_fn;

use scoria_harness::{Gpu, ImageView, vk};

use super::Verdict;
use super::bounds::{Bounds, Texel};
use super::format::{Class, Format, Numeric};
use super::is_strict;
use super::probe::{self, Probe, Query};
use super::reference::{Operation, Reference};
use super::texture::{Contents, Kind, positions};

pub const QUERIES: usize = 96;

pub fn between(low: f32, high: f32) -> f32 {
    low + fastrand::f32() * (high - low)
}

/// Any ten rounds in a row have every address mode on every axis with each filter. The first eight have every
/// combination of filters, where the format allows them.
pub fn sampler_for(gpu: &Gpu, format: Format, round: usize) -> vk::SamplerCreateInfo<'static> {
    let modes = if gpu.features.v12.sampler_mirror_clamp_to_edge == vk::TRUE { 5 } else { 4 };
    let [u, v, w] = from_fn(|axis| vk::SamplerAddressMode::from_raw(((round + axis * (round / 5)) % modes) as i32));
    let is_float = format.class() == Class::Float;
    let filters = is_float && format.supports(gpu, vk::FormatFeatureFlags::SAMPLED_IMAGE_FILTER_LINEAR);
    let [mag, min, mipmap] = from_fn(|bit| i32::from(filters && round >> bit & 1 == 0));
    let sampler = vk::SamplerCreateInfo::default()
        .mag_filter(vk::Filter::from_raw(mag))
        .min_filter(vk::Filter::from_raw(min))
        .mipmap_mode(vk::SamplerMipmapMode::from_raw(mipmap))
        .address_mode_u(u)
        .address_mode_v(v)
        .address_mode_w(w)
        .border_color(vk::BorderColor::from_raw(2 * fastrand::i32(0..3) + i32::from(!is_float)));
    match round % 3 {
        0 => sampler.max_lod(vk::LOD_CLAMP_NONE),
        1 => sampler.max_lod(vk::LOD_CLAMP_NONE).mip_lod_bias(between(-2.0, 2.0)),
        _ => sampler.min_lod(between(-1.0, 1.0)).max_lod(between(1.0, 3.0)).mip_lod_bias(between(-1.0, 1.0)),
    }
}

/// In and around the image, with some on the edges and centres of texels, and a few far away.
fn any_coordinate(size: u32) -> f32 {
    match fastrand::u8(..16) {
        0 => between(-200.0, 200.0),
        1 => fastrand::i32(-2 * size as i32..4 * size as i32) as f32 / (2 * size) as f32,
        2..6 => fastrand::i8(-1..3) as f32 + between(-1.0, 1.0) / size as f32,
        6..9 => between(-1.5, 2.5),
        _ => fastrand::f32(),
    }
}

/// Many are within a texel of an edge or a corner.
fn any_direction(size: u32) -> [f32; 3] {
    let (major, length) = (fastrand::usize(..3), between(0.1, 10.0));
    from_fn(|axis| {
        let inset = if fastrand::bool() { 1.5 / size as f32 } else { 1.0 };
        let share = if axis == major { 1.0 } else { 0.999 - inset.min(0.999) * fastrand::f32() };
        length * share * if fastrand::bool() { 1.0 } else { -1.0 }
    })
}

pub fn any_query(contents: &Contents, operation: Operation) -> Query {
    let (size, levels) = (contents.levels[0].size, contents.levels.len() as f32);
    let [x, y, z] = if contents.kind.is_cube() { any_direction(size[0]) } else { size.map(any_coordinate) };
    let divisor = if operation.projects { between(0.25, 4.0) * [1.0, -1.0][fastrand::usize(..2)] } else { 1.0 };
    let lod = if fastrand::u8(..8) == 0 { fastrand::u8(..4).into() } else { between(-1.5, levels + 0.5) };
    let reach = if contents.kind.is_cube() { x.abs().max(y.abs()).max(z.abs()) } else { 1.0 };
    let gradient = || {
        let size = if contents.kind.is_cube() { [size[0]; 3] } else { size };
        from_fn(|axis| between(-1.0, 1.0) * lod.exp2() * reach / size[axis % 3] as f32)
    };
    // No depth in these tests is near one of these, unless it is zero or one.
    let references: &[f32] = if operation.projects { &[0.1, 0.5, 0.7] } else { &[-0.5, 0.0, 0.1, 0.5, 0.7, 1.0, 1.5] };
    Query {
        at: [x, y, z, 1.0].map(|along| along * divisor),
        along_x: gradient(),
        along_y: gradient(),
        place: from_fn(|_| fastrand::i32(-8..8)),
        layer: between(-1.0, if contents.kind.is_cube() { size[2] / 6 } else { size[2] } as f32 + 0.4),
        lod,
        min_lod: between(-1.0, 1.0),
        reference: references[fastrand::usize(..references.len())] * divisor,
        ..Query::default()
    }
}

/// Random queries, and what the reference allows for each.
pub fn trials(
    gpu: &Gpu,
    contents: &Contents,
    sampler: vk::SamplerCreateInfo<'static>,
    operation: Operation,
) -> (Vec<Query>, Vec<Bounds>) {
    let (reference, size) = (Reference::new(gpu, contents, sampler), contents.levels[0].size);
    let trial = |_| {
        let mut query = any_query(contents, operation);
        if sampler.unnormalized_coordinates == vk::TRUE {
            query.at = from_fn(|axis| query.at[axis] * size[axis % 3] as f32);
        }
        (query, reference.sample(operation, &query))
    };
    (0..QUERIES).map(trial).unzip()
}

/// The probes take a combined image and sampler, and do `operation`.
pub fn check_sampling(
    gpu: &Gpu,
    probes: &[Probe<'_>],
    (view, contents): (&ImageView<'_>, &Contents),
    info: vk::SamplerCreateInfo<'static>,
    operation: Operation,
) -> Verdict {
    let (sampler, (queries, bounds)) = (gpu.sampler(info), trials(gpu, contents, info, operation));
    let verdict = probe::check(probes, &[view.combined(&sampler)], contents.format.class(), &queries, &bounds);
    let (format, size) = (contents.format, contents.levels[0].size);
    verdict.map_err(|why| format!("{why}\n    in {format} of {size:?}, {:?}\n    with {info:?}", contents.swizzle))
}

/// The coordinates of a query, as GLSL's sampling functions take them.
pub fn coordinates(kind: Kind) -> &'static str {
    match kind {
        Kind::Line => "q.at.x",
        Kind::Lines => "vec2(q.at.x, q.layer)",
        Kind::Plane => "q.at.xy",
        Kind::Planes => "vec3(q.at.xy, q.layer)",
        Kind::Volume | Kind::Cube => "q.at.xyz",
        Kind::Cubes => "vec4(q.at.xyz, q.layer)",
    }
}

/// The same for the functions that take a texel's place.
pub fn place(kind: Kind) -> &'static str {
    match kind {
        Kind::Line => "q.place.x",
        Kind::Lines => "q.place.xz",
        Kind::Plane => "q.place.xy",
        _ => "q.place.xyz",
    }
}

pub fn declaration(class: Class, kind: Kind) -> String {
    format!("{}sampler{} image", class.prefix(), kind.suffix())
}

/// Probes that do the default [`Operation`].
pub fn lod_probes(gpu: &Gpu, class: Class, kind: Kind) -> [Probe<'_>; 2] {
    Probe::evaluating(gpu, &[&declaration(class, kind)], &format!("textureLod(image, {}, q.lod)", coordinates(kind)))
}

pub fn fetch_probes(gpu: &Gpu, class: Class, kind: Kind) -> [Probe<'_>; 2] {
    let declaration = format!("{}texture{} image", class.prefix(), kind.suffix());
    Probe::evaluating(gpu, &[&declaration], &format!("texelFetch(image, {}, q.place.w)", place(kind)))
}

/// What reading a texel may give. One must be exact, so that white stays white and opaque stays opaque.
pub fn as_read(gpu: &Gpu, format: Format, texel: Texel) -> Bounds {
    let mut bounds = Bounds::exactly(texel).widened(format.read_error(is_strict(gpu)));
    let is_exact = is_strict(gpu) || (format.codec.is_none() && format.numeric != Numeric::Srgb);
    for channel in (0..4).filter(|&channel| is_exact && texel[channel] == 1.0) {
        (bounds.low[channel], bounds.high[channel]) = (1.0, 1.0);
    }
    bounds
}

/// A query for each texel of each level, and what reading it may give.
pub fn every_texel(gpu: &Gpu, contents: &Contents) -> (Vec<Query>, Vec<Bounds>) {
    let texels = (0..).zip(&contents.levels).flat_map(|(number, level)| {
        positions(level.size).map(move |at| (Query::of_texel(at, number), contents.swizzled(level.at(at))))
    });
    texels.map(|(query, texel)| (query, as_read(gpu, contents.format, texel))).unzip()
}

pub fn check_fetches(gpu: &Gpu, probes: &[Probe<'_>], view: &ImageView<'_>, contents: &Contents) -> Verdict {
    let (queries, bounds) = every_texel(gpu, contents);
    probe::check(probes, &[view.sampled()], contents.format.class(), &queries, &bounds)
}
