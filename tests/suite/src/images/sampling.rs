//! Each way to sample each kind of image, against the reference.

use std::array::from_fn;

use scoria_harness::{Gpu, vk};

use super::bounds::Bounds;
use super::format::{Class, Format};
use super::probe::{self, Probe, Query};
use super::reference::{Footprint, Offset, Operation};
use super::texture::Kind::{self, *};
use super::texture::Texture;
use super::trial::{self, check_sampling, coordinates, declaration, sampler_for};
use super::{check_each, require_graphics_queue};
use crate::case::{Cases, add_functions, require};

type Name = vk::Format;

const ROUNDS: usize = 10;
/// Powers of two and others, and the smallest.
const SIZES: [[u32; 3]; 4] = [[16, 8, 4], [13, 7, 3], [5, 11, 2], [1, 2, 1]];

fn formats(class: Class) -> &'static [Name] {
    match class {
        Class::Float => &[Name::R32G32B32A32_SFLOAT, Name::R8G8B8A8_UNORM, Name::R16G16_SFLOAT],
        Class::Signed => &[Name::R32G32B32A32_SINT, Name::R8G8_SINT, Name::R16_SINT],
        Class::Unsigned => &[Name::R32G32B32A32_UINT, Name::R8G8B8A8_UINT, Name::R16G16_UINT],
    }
}

fn with(footprint: Footprint) -> Operation {
    Operation { footprint, ..Operation::default() }
}

fn offset(footprint: Footprint, offset: Offset) -> Operation {
    Operation { footprint, offset, projects: false }
}

fn projected(footprint: Footprint) -> Operation {
    Operation { footprint, projects: true, ..Operation::default() }
}

pub fn add(cases: &mut Cases) {
    use Footprint::*;
    const FOUR: Offset = Offset::Four([[-8, 7], [0, 0], [3, -2], [1, 1]]);
    let four = "ivec2[](ivec2(-8, 7), ivec2(0), ivec2(3, -2), ivec2(1))";
    let shift = Offset::Constant([-8, 7, 3]);

    let mut add = |name: &str, class, kind: Kind, operation, call: &str| {
        let call = expand(kind, call);
        cases.add(format!("{name}::{}", kind.suffix()), move |gpu| colours(gpu, class, kind, operation, &call));
    };
    for kind in Kind::ALL {
        add("level", Class::Float, kind, with(Lod), "textureLod(image, AT, q.lod)");
        add("gradients", Class::Float, kind, with(Gradients), "textureGrad(image, AT, GRADIENTS)");
    }
    add("implicit_level", Class::Float, Plane, with(Base), "texture(image, AT)");
    add(
        "least_level",
        Class::Float,
        Plane,
        with(ClampedGradients),
        "textureGradClampARB(image, AT, GRADIENTS, q.min_lod)",
    );
    add("signed", Class::Signed, Volume, with(Lod), "textureLod(image, AT, q.lod)");
    add("unsigned", Class::Unsigned, Planes, with(Gradients), "textureGrad(image, AT, GRADIENTS)");
    add("unsigned", Class::Unsigned, Cube, with(Lod), "textureLod(image, AT, q.lod)");
    add("offset", Class::Float, Lines, offset(Lod, shift), "textureLodOffset(image, AT, q.lod, -8)");
    add(
        "offset",
        Class::Float,
        Plane,
        offset(Gradients, shift),
        "textureGradOffset(image, AT, GRADIENTS, ivec2(-8, 7))",
    );
    add("offset", Class::Float, Volume, offset(Lod, shift), "textureLodOffset(image, AT, q.lod, ivec3(-8, 7, 3))");
    add("projected", Class::Float, Line, projected(Lod), "textureProjLod(image, q.at.xw, q.lod)");
    add("projected", Class::Float, Plane, projected(Gradients), "textureProjGrad(image, q.at, GRADIENTS)");
    add("projected", Class::Float, Volume, projected(Lod), "textureProjLod(image, q.at, q.lod)");
    for (channel, kind) in [Planes, Plane, Cube, Cubes].into_iter().enumerate() {
        add("gather", Class::Float, kind, with(Gather(channel)), &format!("textureGather(image, AT, {channel})"));
    }
    add(
        "gather_offset",
        Class::Signed,
        Plane,
        offset(Gather(0), shift),
        "textureGatherOffset(image, AT, ivec2(-8, 7))",
    );
    let varying = "textureGatherOffset(image, AT, q.place.xy, 3)";
    add("gather_varying_offset", Class::Float, Planes, offset(Gather(3), Offset::Varying), varying);
    let call = format!("textureGatherOffsets(image, AT, {four}, 1)");
    add("gather_four_offsets", Class::Unsigned, Plane, offset(Gather(1), FOUR), &call);

    let mut add = |name: &str, kind: Kind, operation, call: &str| {
        let call = expand(kind, call);
        cases.add(format!("{name}::{}", kind.suffix()), move |gpu| comparisons(gpu, kind, operation, &call));
    };
    add("compare", Line, with(Lod), "textureLod(image, vec3(AT, 0, q.reference), q.lod)");
    add("compare", Plane, with(Lod), "textureLod(image, vec3(AT, q.reference), q.lod)");
    add(
        "compare",
        Planes,
        offset(Gradients, shift),
        "textureGradOffset(image, vec4(AT, q.reference), GRADIENTS, ivec2(-8, 7))",
    );
    add("compare", Cube, with(Gradients), "textureGrad(image, vec4(AT, q.reference), GRADIENTS)");
    add("compare", Cubes, with(Base), "texture(image, AT, q.reference)");
    add("compare_projected", Plane, projected(Lod), "textureProjLod(image, vec4(AT, q.reference, q.at.w), q.lod)");
    add("compare_gather", Plane, with(Gather(0)), "textureGather(image, AT, q.reference)");
    add("compare_gather", Cube, with(Gather(0)), "textureGather(image, AT, q.reference)");
    add(
        "compare_four_offsets",
        Planes,
        offset(Gather(0), FOUR),
        &format!("textureGatherOffsets(image, AT, q.reference, {four})"),
    );

    add_functions!(cases => unnormalised, anisotropy, wide_image);
    cases.add("wild_coordinates", wild_coordinates).scoria_only();
    cases.add("faults_are_noticed", faults_are_noticed).scoria_only();
}

fn expand(kind: Kind, call: &str) -> String {
    let axes = &"xyz"[..if kind.is_cube() { 3 } else { kind.axes() }];
    call.replace("AT", coordinates(kind)).replace("GRADIENTS", &format!("q.along_x.{axes}, q.along_y.{axes}"))
}

fn colours(gpu: &Gpu, class: Class, kind: Kind, operation: Operation, call: &str) {
    let (probes, formats) = (Probe::evaluating(gpu, &[&declaration(class, kind)], call), formats(class));
    check_each(0..ROUNDS, |&round| {
        let format = Format::of(formats[round % formats.len()]);
        let texture = Texture::new(gpu, kind, format, SIZES[(round + round / 4) % SIZES.len()]);
        check_sampling(gpu, &probes, (texture.view(), &texture.contents), sampler_for(gpu, format, round), operation)
    });
}

/// Depths are fifths, so that no reference is within rounding of one.
fn comparisons(gpu: &Gpu, kind: Kind, operation: Operation, call: &str) {
    require_graphics_queue(gpu);
    let probes = Probe::evaluating(gpu, &[&format!("sampler{}Shadow image", kind.suffix())], &format!("vec4({call})"));
    let formats = [Name::D16_UNORM, Name::D32_SFLOAT, Name::D24_UNORM_S8_UINT].map(Format::of);
    let formats: Vec<_> =
        formats.iter().filter(|format| format.supports(gpu, vk::FormatFeatureFlags::SAMPLED_IMAGE)).collect();
    let first_operator = fastrand::usize(..8);
    check_each(0..ROUNDS, |&round| {
        let format = *formats[round % formats.len()];
        let depth = |_, _| match (fastrand::u8(..=5), format.name) {
            (fifths, Name::D32_SFLOAT) => (f32::from(fifths) / 5.0).to_le_bytes().to_vec(),
            (fifths, Name::D16_UNORM) => vec![0x33 * fifths; 2],
            (fifths, _) => vec![0x33 * fifths, 0x33 * fifths, 0x33 * fifths, 0],
        };
        let texture = Texture::filled(gpu, kind, format, kind.info(format, SIZES[round % 3]), depth);
        let operator = vk::CompareOp::from_raw(((first_operator + round) % 8) as i32);
        let sampler = sampler_for(gpu, format, round).compare_enable(true).compare_op(operator);
        check_sampling(gpu, &probes, (texture.view(), &texture.contents), sampler, operation)
    });
}

fn unnormalised(gpu: &Gpu) {
    let format = Format::of(Name::R16G16B16A16_SFLOAT);
    for kind in [Line, Plane] {
        let probes =
            Probe::evaluating(gpu, &[&declaration(Class::Float, kind)], &expand(kind, "textureLod(image, AT, 0)"));
        let texture =
            Texture::filled(gpu, kind, format, kind.info(format, [13, 7, 1]).mip_levels(1), |_, _| format.tame_block());
        check_each(0..4, |round| {
            let modes = [vk::SamplerAddressMode::CLAMP_TO_EDGE, vk::SamplerAddressMode::CLAMP_TO_BORDER];
            let filter = [vk::Filter::NEAREST, vk::Filter::LINEAR][round / 2];
            let sampler =
                vk::SamplerCreateInfo::default().unnormalized_coordinates(true).mag_filter(filter).min_filter(filter);
            let sampler = sampler.address_mode_u(modes[round % 2]).address_mode_v(modes[1 - round % 2]);
            let sampler = sampler.border_color(vk::BorderColor::FLOAT_OPAQUE_WHITE);
            check_sampling(gpu, &probes, (texture.view(), &texture.contents), sampler, with(Footprint::Base))
        });
    }
}

/// The widest image has the most levels, and leaves a float the fewest bits for the place within a texel.
fn wide_image(gpu: &Gpu) {
    let (format, width) = (Format::of(Name::R8_UNORM), gpu.properties.limits.max_image_dimension2_d.min(1 << 14));
    let (probes, texture) =
        (trial::lod_probes(gpu, Class::Float, Plane), Texture::new(gpu, Plane, format, [width, 2, 1]));
    check_each([0, 3, 6, 7], |&round| {
        let sampler = sampler_for(gpu, format, round);
        check_sampling(gpu, &probes, (texture.view(), &texture.contents), sampler, Operation::default())
    });
}

/// Red has stripes that change along x, and green along y. A footprint of 16 texels by one must blur the stripes
/// that it crosses and keep those that it follows, unless the sampler allows too little anisotropy.
fn anisotropy(gpu: &Gpu) {
    const SIDE: u32 = 64;
    const STRIPE: u32 = 4;
    require(gpu.features.v10.sampler_anisotropy == vk::TRUE, "samplerAnisotropy");
    let format = Format::of(Name::R8G8B8A8_UNORM);
    let stripes = |level: u32, [x, y, _]: [u32; 3]| {
        let stripe = |along: u32| if 1 << level > STRIPE { 128 } else { 255 * ((along << level) / STRIPE % 2) as u8 };
        vec![stripe(x), stripe(y), 153, 255]
    };
    let texture = Texture::filled(gpu, Plane, format, Plane.info(format, [SIDE, SIDE, 1]), stripes);
    let probes = Probe::evaluating(gpu, &["sampler2D image"], &expand(Plane, "textureGrad(image, AT, GRADIENTS)"));
    check_each([1.0, 16.0], |&most| {
        let sampler = sampler_for(gpu, format, 0).anisotropy_enable(true).max_anisotropy(most);
        let trial = |_| {
            let (stripe, blurred) = ([0; 2].map(|_| fastrand::u32(..SIDE / STRIPE)), fastrand::usize(..2));
            let mut query = Query::default();
            (0..2).for_each(|axis| query.at[axis] = (stripe[axis] as f32 + 0.5) * STRIPE as f32 / SIDE as f32);
            (query.along_x[blurred], query.along_y[1 - blurred]) = (16.0 / SIDE as f32, 1.0 / SIDE as f32);
            if fastrand::bool() {
                (query.along_x, query.along_y) = (query.along_y, query.along_x);
            }
            let mut bounds = Bounds { low: [0.35, 0.35, 0.59, 0.99], high: [0.65, 0.65, 0.61, 1.01] };
            if most > 1.0 {
                let kept = f64::from(stripe[1 - blurred] % 2);
                (bounds.low[1 - blurred], bounds.high[1 - blurred]) = (kept - 0.15, kept + 0.15);
            }
            // Each four lie as a quad of fragments would, since some drivers take the direction from neighbours.
            [[-0.5, -0.5], [0.5, -0.5], [-0.5, 0.5], [0.5, 0.5]].map(|[x, y]| {
                let at = from_fn(|axis| query.at[axis] + x * query.along_x[axis] + y * query.along_y[axis]);
                (Query { at, ..query }, bounds)
            })
        };
        let (queries, bounds): (Vec<_>, Vec<_>) = (0..trial::QUERIES / 4).flat_map(trial).unzip();
        probe::check(&probes, &[texture.view().combined(&gpu.sampler(sampler))], Class::Float, &queries, &bounds)
    });
}

/// Every other invocation has infinite, NaN or huge operands. It must end, and leave its neighbours' results right.
fn wild_coordinates(gpu: &Gpu) {
    const WILD: [f32; 7] = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, f32::MIN, 3e9, 0.0];
    let (format, operation) = (Format::of(Name::R8G8B8A8_UNORM), with(Footprint::Gradients));
    for kind in [Volume, Cubes] {
        let call = expand(kind, "textureGrad(image, AT, GRADIENTS)");
        let probes = Probe::evaluating(gpu, &[&declaration(Class::Float, kind)], &call);
        let texture = Texture::new(gpu, kind, format, SIZES[1]);
        check_each(0..5, |&round| {
            let info = sampler_for(gpu, format, round);
            let (tame, bounds) = trial::trials(gpu, &texture.contents, info, operation);
            let wild = || WILD[fastrand::usize(..WILD.len())];
            let four = || [0; 4].map(|_| wild());
            let wild_query =
                || Query { at: four(), along_x: four(), along_y: four(), layer: wild(), ..Query::default() };
            let queries: Vec<_> = tame.iter().flat_map(|&query| [query, wild_query()]).collect();
            let [plain, stretching] =
                [info, info.anisotropy_enable(true).max_anisotropy(16.0)].map(|info| gpu.sampler(info));
            probes.iter().try_for_each(|probe| {
                probe.run(&[texture.view().combined(&stretching)], &queries[..32]);
                let results: Vec<_> =
                    probe.run(&[texture.view().combined(&plain)], &queries).into_iter().step_by(2).collect();
                probe::compare(&results, Class::Float, &tame, &bounds)
            })
        });
    }
}

/// The bounds are narrow enough to show small faults: each of these makes the device do what the reference does not.
fn faults_are_noticed(gpu: &Gpu) {
    type Fault = fn(&mut vk::SamplerCreateInfo<'_>, &mut Query);
    let faults: [(&str, Fault); 6] = [
        ("a 64th of a texel", |_, query| query.at[0] += 1.0 / 64.0 / 16.0),
        ("a 32nd of a level", |_, query| query.lod += 1.0 / 32.0),
        ("a layer", |_, query| query.layer = query.layer.floor()),
        ("the border", |sampler, _| sampler.border_color = vk::BorderColor::FLOAT_TRANSPARENT_BLACK),
        ("an address mode", |sampler, _| sampler.address_mode_u = vk::SamplerAddressMode::MIRRORED_REPEAT),
        ("the magnifying filter", |sampler, _| sampler.mag_filter = vk::Filter::NEAREST),
    ];
    let format = Format::of(Name::R8G8B8A8_UNORM);
    let (texture, [probe, _]) =
        (Texture::new(gpu, Planes, format, SIZES[0]), trial::lod_probes(gpu, Class::Float, Planes));
    let info = sampler_for(gpu, format, 0).address_mode_v(vk::SamplerAddressMode::CLAMP_TO_BORDER);
    let info = info.border_color(vk::BorderColor::FLOAT_OPAQUE_BLACK);
    let (queries, bounds) = trial::trials(gpu, &texture.contents, info, Operation::default());
    for (name, fault) in faults {
        let (mut info, mut queries) = (info, queries.clone());
        queries.iter_mut().for_each(|query| fault(&mut info, query));
        let results = probe.run(&[texture.view().combined(&gpu.sampler(info))], &queries);
        assert!(probe::compare(&results, Class::Float, &queries, &bounds).is_err(), "an error of {name} goes unseen");
    }
}
