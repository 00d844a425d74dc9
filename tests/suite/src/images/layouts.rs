//! Work between images that are attachments and images that are not, at sizes that fill whole vectors and tiles.

use std::array::from_fn;

use scoria_harness::{Gpu, vk};

use super::format::Format;
use super::formats::check_stored;
use super::texture::Kind::{self, Plane, Planes};
use super::texture::{Texture, positions};
use super::transfer::{any_corners, blitted, check_buffer_copies, check_image_copy};
use super::{check_each, require_graphics_queue, same_bytes};
use crate::case::Cases;
use crate::glsl;

type Name = vk::Format;
type Usage = vk::ImageUsageFlags;

/// Whether the source is an attachment, and whether the target is.
type Sides = [bool; 2];

/// One of each size, with its name in GLSL.
const FORMATS: [(Name, &str); 5] = [
    (Name::R8_UINT, "r8ui"),
    (Name::R16_UINT, "r16ui"),
    (Name::R8G8B8A8_UINT, "rgba8ui"),
    (Name::R16G16B16A16_UINT, "rgba16ui"),
    (Name::R32G32B32A32_UINT, "rgba32ui"),
];

pub fn add(cases: &mut Cases) {
    for (name, sides) in [("from", [true, false]), ("to", [false, true]), ("between", [true, true])] {
        cases.add(format!("copies::{name}_attachments"), move |gpu| copies(gpu, sides));
        cases.add(format!("blits::{name}_attachments"), move |gpu| blits(gpu, sides));
        cases.add(format!("shifted_rows::{name}_attachments"), move |gpu| shifted_rows(gpu, sides));
    }
}

fn texture(gpu: &Gpu, kind: Kind, format: Format, size: [u32; 3], is_attachment: bool) -> Texture<'_> {
    let mut info = kind.info(format, size).mip_levels(2);
    info.usage |= if is_attachment { Usage::COLOR_ATTACHMENT } else { Usage::empty() };
    info.usage |= if kind == Plane { Usage::STORAGE } else { Usage::empty() };
    Texture::filled(gpu, kind, format, info, |_, _| format.tame_block())
}

fn copies(gpu: &Gpu, [from, to]: Sides) {
    check_each(FORMATS.map(|(name, _)| Format::of(name)), |&format| {
        // Enough for a vector of sixteen bytes in each lane.
        let width = (600 / format.bytes as u32).max(75) + fastrand::u32(..8);
        let mut source = texture(gpu, Planes, format, [2 * width, 46, 2], from);
        let mut target = texture(gpu, Planes, format, [width, 21, 2], to);
        (0..6).try_for_each(|_| check_buffer_copies(&mut source).and(check_image_copy(gpu, &source, &mut target)))
    });
}

/// At a scale of one, of a half and of anything, from corners that are in step and that are not.
fn blits(gpu: &Gpu, [from, to]: Sides) {
    require_graphics_queue(gpu);
    let pairs = [[Name::R8G8B8A8_UNORM, Name::B8G8R8A8_UNORM], [Name::R16G16B16A16_SFLOAT, Name::R8G8B8A8_SRGB]];
    let corners = |[x, y]: [i32; 2], scale: i32| [[x, y], [x + 70 * scale, y + 17 * scale]];
    let boxes = [
        Some([corners([4, 8], 1), corners([0, 0], 1)]),
        Some([corners([9, 6], 1), corners([5, 2], 1)]),
        Some([corners([2, 1], 1), corners([3, 4], 1)]),
        Some([corners([6, 2], 2), corners([1, 3], 1)]),
        Some([corners([3, 1], 2), corners([4, 0], 1)]),
        None,
    ];
    for formats in pairs.map(|pair| pair.map(Format::of)) {
        let source = texture(gpu, Planes, formats[0], [150, 38, 2], from);
        let target = texture(gpu, Planes, formats[1], [75, 21, 2], to);
        check_each(0..boxes.len(), |&number| {
            let offsets = |ends: [[i32; 2]; 2]| from_fn(|z| vk::Offset3D { x: ends[z][0], y: ends[z][1], z: z as i32 });
            let any = || [&source, &target].map(|side| any_corners(side.image.size(0)));
            let [src_offsets, dst_offsets] = boxes[number].map_or_else(any, |both| both.map(offsets));
            let (src_subresource, dst_subresource) = (source.layers(0), target.layers(0));
            let region = vk::ImageBlit { src_subresource, src_offsets, dst_subresource, dst_offsets };
            target.restore(gpu);
            gpu.run(|commands| _ = commands.blit(&source.image, &target.image, &[region], vk::Filter::LINEAR));
            let bounds = blitted(gpu, &source.contents, &target.contents.levels[0], &region, vk::Filter::LINEAR);
            check_stored(gpu, formats[1], &target.read(0), bounds).map_err(|why| format!("{why}\n    in {region:?}"))
        });
    }
}

/// Neighbouring invocations move neighbouring texels, from a place that is clamped to one that may be outside.
fn shifted_rows(gpu: &Gpu, [from, to]: Sides) {
    const SIZE: [u32; 3] = [107, 7, 1];
    for (name, layout) in FORMATS {
        let shader = format!(
            "layout(local_size_x = 16) in;
            layout(binding = 0, {layout}) readonly uniform uimage2D source;
            layout(binding = 1, {layout}) writeonly uniform uimage2D target;
            layout(push_constant) uniform Params {{ ivec2 from, to; }};
            void main() {{
                ivec2 at = ivec2(gl_GlobalInvocationID), size = imageSize(source);
                uvec4 texel = imageLoad(source, clamp(at + from, ivec2(0), size - 1));
                if (all(lessThan(at + to, size))) imageStore(target, at + to, texel);
            }}"
        );
        let (format, shader) = (Format::of(name), glsl::compile(gpu, &shader));
        let [source, target] = [from, to].map(|is_attachment| texture(gpu, Plane, format, SIZE, is_attachment));
        let views = [&source, &target].map(|side| side.part(Plane, format, 0..1, 0..1).0);
        check_each(0..4, |&round| {
            let (read, written) = ([round - 2, 1 - round], [3 - round, round % 2]);
            target.restore(gpu);
            let shifts = [read, written].concat().into_iter().map(i32::cast_unsigned).collect::<Vec<_>>();
            gpu.compute(&shader, &views.each_ref().map(|view| view.storage()), &shifts, [7, SIZE[1], 1]);
            let want = positions(SIZE).flat_map(|at| {
                let invocation: [i32; 2] = from_fn(|axis| at[axis] as i32 - written[axis]);
                let clamped = from_fn(|axis| (invocation[axis] + read[axis]).clamp(0, SIZE[axis] as i32 - 1) as u32);
                let (side, [x, y]) =
                    if invocation.iter().all(|&id| id >= 0) { (&source, clamped) } else { (&target, [at[0], at[1]]) };
                side.contents.levels[0].bytes[(x + SIZE[0] * y) as usize * format.bytes..][..format.bytes].to_vec()
            });
            same_bytes(&target.read(0), &want.collect::<Vec<_>>(), format)
        });
    }
}
