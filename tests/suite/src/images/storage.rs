//! Storage images: each kind, access out of range, atomics and multisampling.

use std::array::from_fn;

use scoria_harness::{Gpu, Image, image_info, vk};

use super::bounds::Bounds;
use super::format::{Class, Format};
use super::formats::check_stored;
use super::probe::{self, Probe, Query};
use super::texture::Kind::{self, *};
use super::texture::{Texture, positions};
use super::trial::{every_texel, fetch_probes, place};
use super::{check_each, is_strict, require_graphics_queue, same_bytes};
use crate::case::{Cases, add_functions, assert_same, random_words, require};

type Usage = vk::ImageUsageFlags;

pub fn add(cases: &mut Cases) {
    for kind in Kind::ALL {
        cases.add(format!("in_and_out_of_range::{}", kind.suffix()), move |gpu| in_and_out_of_range(gpu, kind));
    }
    add_functions!(cases => fetch_out_of_range, atomics, exchanges, multisampled, resolve);
    cases.add("texel_buffer_out_of_range", texel_buffer_out_of_range).scoria_only();
    cases.add("wide_texels", wide_texels).scoria_only();
}

/// Shaders reach 64-bit texels only with 64-bit atomics, so no other device may claim storage for them.
fn wide_texels(gpu: &Gpu) {
    let is_usable = gpu.features.v12.shader_buffer_int64_atomics == vk::TRUE;
    for format in [vk::Format::R64_UINT, vk::Format::R64_SINT] {
        let properties = gpu.format_properties(format);
        let claims = [
            properties.optimal_tiling_features.contains(vk::FormatFeatureFlags::STORAGE_IMAGE),
            properties.buffer_features.contains(vk::FormatFeatureFlags::STORAGE_TEXEL_BUFFER),
            gpu.image_limits(image_info(format, [1; 3]).usage(vk::ImageUsageFlags::STORAGE)).is_ok(),
        ];
        assert_eq!(claims, [is_usable; 3], "{format:?}");
    }
}

fn storable(gpu: &Gpu, kind: Kind, format: Format, size: [u32; 3]) -> Texture<'_> {
    let mut info = kind.info(format, size);
    info.usage |= Usage::STORAGE;
    Texture::filled(gpu, kind, format, info, |_, _| format.any_block())
}

fn require_robust_images(gpu: &Gpu) {
    require(is_strict(gpu) || gpu.features.v13.robust_image_access == vk::TRUE, "robustImageAccess");
}

/// An index that is not below `count`. The large ones wrap to small offsets when they are multiplied.
fn beyond(count: u32) -> i32 {
    let all = [-1, count as i32, count as i32 + 1, i32::MIN, i32::MAX, 1 << 30, 1 << 28, 1 << 16, -(1 << 30)];
    all[fastrand::usize(..all.len())]
}

/// Places with one coordinate out of range, of those that the kind has.
fn outside(kind: Kind, size: [u32; 3]) -> impl Iterator<Item = Query> {
    let has = [true, kind.axes() > 1, !matches!(kind, Line | Plane)];
    (0..3).filter(move |&axis| has[axis]).cycle().take(60).map(move |axis| {
        let mut query = Query::of_texel(size.map(|count| fastrand::u32(..count)), 0);
        query.place[axis] = beyond(size[axis]);
        query
    })
}

/// Zeroes, with an alpha of zero or one.
const NOTHING: Bounds = Bounds { low: [0.0; 4], high: [0.0, 0.0, 0.0, 1.0] };

/// The view is a middle level and some middle layers, so a stray access would reach other texels of the image.
fn in_and_out_of_range(gpu: &Gpu, kind: Kind) {
    require_robust_images(gpu);
    let (whole, layers) = match kind {
        Line => (Lines, 1..2),
        Plane => (Planes, 1..2),
        Lines | Planes => (kind, 1..4),
        Volume => (Volume, 0..1),
        Cube => (Cubes, 6..12),
        Cubes => (Cubes, 6..18),
    };
    let (format, at) = (Format::of(vk::Format::R32_UINT), place(kind));
    let statement = format!(
        "result = imageLoad(image, {at});
        imageStore(image, {at}, result * 3);
        memoryBarrierImage();
        imageAtomicAdd(image, {at}, 5)"
    );
    let probes =
        Probe::in_both_forms(gpu, &[&format!("layout(r32ui) coherent uimage{} image", kind.suffix())], &statement);
    let texture = storable(gpu, whole, format, [10, 7, 6]);
    let (view, contents) = texture.part(kind, format, 1..2, layers.clone());
    let (queries, bounds) = every_texel(gpu, &contents);
    let mut trials: Vec<_> = queries.into_iter().zip(bounds).collect();
    trials.extend(outside(kind, contents.levels[0].size).map(|query| (query, NOTHING)));
    fastrand::shuffle(&mut trials);
    let (queries, bounds): (Vec<_>, Vec<_>) = trials.into_iter().unzip();

    let mut expected: Vec<_> = texture.contents.levels.iter().map(|level| level.bytes.clone()).collect();
    let length = contents.levels[0].bytes.len();
    for word in expected[1][length / layers.len() * layers.start as usize..][..length].as_chunks_mut().0 {
        *word = u32::from_le_bytes(*word).wrapping_mul(3).wrapping_add(5).to_le_bytes();
    }
    for probe in probes.chunks(1) {
        texture.restore(gpu);
        probe::check(probe, &[view.storage()], Class::Unsigned, &queries, &bounds).unwrap();
        check_each(0..expected.len(), |&level| same_bytes(&texture.read(level as u32), &expected[level], "a level"));
    }
}

/// Scoria also gives zeroes for a level that the view lacks.
fn fetch_out_of_range(gpu: &Gpu) {
    require_robust_images(gpu);
    let probes = fetch_probes(gpu, Class::Float, Planes);
    let formats =
        [vk::Format::R8G8B8A8_UNORM, vk::Format::R32G32B32A32_SFLOAT, vk::Format::BC3_UNORM_BLOCK].map(Format::of);
    check_each(
        formats.into_iter().filter(|format| format.supports(gpu, vk::FormatFeatureFlags::SAMPLED_IMAGE)),
        |&format| {
            let texture = Texture::new(gpu, Planes, format, [21, 14, 4]);
            let (view, contents) = texture.part(Planes, format, 1..3, 1..3);
            let mut queries: Vec<_> = outside(Planes, contents.levels[0].size).collect();
            if is_strict(gpu) {
                queries.extend((0..20).map(|_| Query { place: [0, 0, 0, beyond(2)], ..Query::default() }));
            }
            probe::check(&probes, &[view.sampled()], Class::Float, &queries, &vec![NOTHING; queries.len()])
        },
    );
}

fn texel_buffer_out_of_range(gpu: &Gpu) {
    let statement = "result = imageLoad(image, q.place.x);
        imageStore(image, q.place.x, uvec4(7));
        imageAtomicAdd(image, q.place.x, 5)";
    let words = random_words(3 * 64);
    let buffer = gpu.texel_buffer(vk::BufferUsageFlags::STORAGE_TEXEL_BUFFER, &words);
    let (view, queries) =
        (buffer.texels(vk::Format::R32_UINT, 256, 4 * 37), outside(Line, [37, 1, 1]).collect::<Vec<_>>());
    let probes = Probe::in_both_forms(gpu, &["layout(r32ui) uimageBuffer image"], statement);
    probe::check(&probes, &[view.storage()], Class::Unsigned, &queries, &vec![NOTHING; queries.len()]).unwrap();
    assert_same(&buffer.read(), &words, "the buffer");
}

/// Many invocations meet on each texel. Each row has an operation whose outcome does not depend on their order.
fn atomics(gpu: &Gpu) {
    const WIDTH: u32 = 5;
    let names = ["Add", "Min", "Max", "And", "Or", "Xor"];
    for (format, layout) in [(vk::Format::R32_UINT, "r32ui"), (vk::Format::R32_SINT, "r32i")] {
        let (format, class) = (Format::of(format), Format::of(format).class());
        let scalar = if class == Class::Signed { "int" } else { "uint" };
        let call =
            |(row, name)| format!("imageAtomic{name}(image, ivec2(q.place.x, {row}), {scalar}(q.texel[{row} % 4]));");
        let declaration = format!("layout({layout}) {}image2D image", class.prefix());
        for probe in Probe::in_both_forms(gpu, &[&declaration], &(0..).zip(names).map(call).collect::<String>()) {
            let texture = storable(gpu, Plane, format, [WIDTH, names.len() as u32, 1]);
            // The operands of And and Or change one bit each, or else those rows would end all alike.
            let query = |_| {
                let texel =
                    [1 << fastrand::u32(..32), fastrand::u32(..), fastrand::u32(..), !(1 << fastrand::u32(..32))];
                Query { texel, ..Query::of_texel([fastrand::u32(..WIDTH), 0, 0], 0) }
            };
            let queries: Vec<_> = (0..100).map(query).collect();
            probe.run(&[texture.part(Plane, format, 0..1, 0..1).0.storage()], &queries);
            let mut expected: Vec<_> = texture.contents.levels[0].texels.iter().map(|texel| texel[0] as i64).collect();
            for (query, row) in queries.iter().flat_map(|query| (0..names.len()).map(move |row| (query, row))) {
                let (old, new) = (
                    &mut expected[row * WIDTH as usize + query.place[0] as usize],
                    class.texel(query.texel)[row % 4] as i64,
                );
                *old = [*old + new, new.min(*old), new.max(*old), *old & new, *old | new, *old ^ new][row];
            }
            let expected: Vec<_> = expected.into_iter().flat_map(|number| (number as u32).to_le_bytes()).collect();
            same_bytes(&texture.read(0), &expected, format_args!("{format}, {:?}", probe.form)).unwrap();
        }
    }
}

/// What atomics return: each ticket is drawn once, each exchanged value is seen once, and one swap wins.
fn exchanges(gpu: &Gpu) {
    const COUNT: u32 = 200;
    let statement = "result.x = imageAtomicAdd(image, ivec3(0, 1, 1), 1);
        result.y = imageAtomicExchange(image, ivec3(1, 1, 1), i + 1);
        result.z = imageAtomicCompSwap(image, ivec3(2, 1, 1), 0, i + 1)";
    let format = Format::of(vk::Format::R32_UINT);
    for probe in Probe::in_both_forms(gpu, &["layout(r32ui) uimage3D image"], statement) {
        let info = Volume
            .info(format, [3, 2, 2])
            .mip_levels(1)
            .usage(Usage::STORAGE | Usage::TRANSFER_SRC | Usage::TRANSFER_DST);
        let texture = Texture::filled(gpu, Volume, format, info, |_, _| vec![0; 4]);
        let results = probe.run(&[texture.view().storage()], &[Query::default(); COUNT as usize]);
        let words: Vec<_> = texture.read(0).as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
        for column in 0..2 {
            let mut seen: Vec<_> = results.iter().map(|result| result[column]).chain([words[9 + column]]).collect();
            seen.sort_unstable();
            assert_same(&seen, &(0..=COUNT).collect::<Vec<_>>(), "the values that a texel went through");
        }
        let expected: Vec<_> = (1..=COUNT).map(|own| if own == words[11] { 0 } else { words[11] }).collect();
        assert!(expected.contains(&0) && words[11] != 0, "no swap won");
        assert_same(&results.iter().map(|result| result[2]).collect::<Vec<_>>(), &expected, "what each swap found");
    }
}

const SAMPLES: u32 = 4;
const SAMPLED_SIZE: [u32; 3] = [7, 5, 2];

/// An image of four samples that is cleared, and then has about half of its samples stored. Gives each sample too.
fn with_samples<'g>(gpu: &'g Gpu, format: Format, writer: &Probe<'_>) -> (Image<'g>, Vec<Query>) {
    let [width, height, layers] = SAMPLED_SIZE;
    let mut info =
        image_info(format.name, [width, height, 1]).array_layers(layers).samples(vk::SampleCountFlags::TYPE_4);
    info.usage |= Usage::STORAGE;
    let colour = || Class::Float.words(format.decode_block(&format.tame_block())[0]);
    let (image, background) = (gpu.image(info), colour());
    gpu.run(|commands| _ = commands.clear(&image, image.range(), background));
    let samples = positions(SAMPLED_SIZE).flat_map(|at| (0..SAMPLES).map(move |sample| Query::of_texel(at, sample)));
    let samples: Vec<_> =
        samples.map(|query| Query { texel: if fastrand::bool() { colour() } else { background }, ..query }).collect();
    let stored: Vec<_> = samples.iter().copied().filter(|sample| sample.texel != background).collect();
    writer.run(&[image.view(Planes.view_type()).storage()], &stored);
    (image, samples)
}

fn sample_writers(gpu: &Gpu) -> [Probe<'_>; 2] {
    require(gpu.features.v10.shader_storage_image_multisample == vk::TRUE, "shaderStorageImageMultisample");
    let statement = "imageStore(image, q.place.xyz, q.place.w, uintBitsToFloat(q.texel))";
    Probe::in_both_forms(gpu, &["writeonly image2DMSArray image"], statement)
}

const SAMPLED_FORMATS: [vk::Format; 2] = [vk::Format::R8G8B8A8_UNORM, vk::Format::R16G16B16A16_SFLOAT];

fn multisampled(gpu: &Gpu) {
    let fetches = Probe::evaluating(gpu, &["texture2DMSArray image"], "texelFetch(image, q.place.xyz, q.place.w)");
    let sizes = Probe::evaluating(gpu, &["texture2DMSArray image"], "ivec4(textureSize(image), textureSamples(image))");
    for (writer, format) in sample_writers(gpu).iter().zip(SAMPLED_FORMATS.map(Format::of)) {
        let (image, samples) = with_samples(gpu, format, writer);
        let view = image.view(Planes.view_type());
        let bounds: Vec<_> =
            samples.iter().map(|sample| Bounds::exactly(Class::Float.texel(sample.texel)).widened(2e-7)).collect();
        probe::check(&fetches, &[view.sampled()], Class::Float, &samples, &bounds).unwrap();
        let size = Bounds::exactly(from_fn(|axis| SAMPLED_SIZE.get(axis).copied().unwrap_or(SAMPLES).into()));
        probe::check(&sizes, &[view.sampled()], Class::Signed, &samples[..1], &[size]).unwrap();
    }
}

/// A part of the second layer goes to another place, in the first.
fn resolve(gpu: &Gpu) {
    require_graphics_queue(gpu);
    let ([from, to], [width, height]) = ([[2, 1], [1, 3]], [4, 3]);
    for (writer, format) in sample_writers(gpu).iter().zip(SAMPLED_FORMATS.map(Format::of)) {
        let ((image, samples), target) =
            (with_samples(gpu, format, writer), Texture::new(gpu, Plane, format, [18, 14, 1]));
        let [src_offset, dst_offset] = [from, to].map(|[x, y]| vk::Offset3D { x: x as i32, y: y as i32, z: 0 });
        let src_subresource = image.layers(0).base_array_layer(1).layer_count(1);
        let extent = vk::Extent3D { width, height, depth: 1 };
        let region =
            vk::ImageResolve { src_subresource, src_offset, dst_subresource: target.layers(1), dst_offset, extent };
        gpu.run(|commands| _ = commands.resolve(&image, &target.image, &[region]));
        let level = &target.contents.levels[1];
        let expected = positions(level.size).map(|at @ [x, y, _]| {
            if !(to[0]..to[0] + width).contains(&x) || !(to[1]..to[1] + height).contains(&y) {
                return Bounds::exactly(level.at(at));
            }
            let source = [x - to[0] + from[0], y - to[1] + from[1], 1].map(|index| index as i32);
            let own = samples
                .iter()
                .filter(|sample| sample.place[..3] == source)
                .map(|sample| Class::Float.texel(sample.texel));
            let sum = own.fold([0.0; 4], |sum, texel| from_fn(|channel| sum[channel] + texel[channel]));
            Bounds::exactly(sum.map(|sum: f64| sum / f64::from(SAMPLES))).widened(1e-6)
        });
        check_stored(gpu, format, &target.read(1), expected).unwrap();
    }
}
