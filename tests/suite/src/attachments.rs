//! What passes do to their attachments without drawing. Every texel is checked, inside the pass's reach or not.

use scoria_harness::rendering::{Attachment, Pass, PassKind, Slot, Subpass, UNUSED};
use scoria_harness::{Gpu, Image, image_info, vk};

use crate::case::{Cases, assert_same, require};

type Aspect = vk::ImageAspectFlags;
type Load = vk::AttachmentLoadOp;
type Usage = vk::ImageUsageFlags;

const WIDTH: u32 = 37;
const HEIGHT: u32 = 21;
/// Those of an attachment's view. Its image has two more.
const LAYERS: u32 = 3;
const UINT: vk::Format = vk::Format::R32_UINT;
const UNORM: vk::Format = vk::Format::R8G8B8A8_UNORM;
const DEPTH_STENCIL: vk::Format = vk::Format::D32_SFLOAT_S8_UINT;
const LOAD: [Load; 2] = [Load::LOAD; 2];
const CLEAR: [Load; 2] = [Load::CLEAR; 2];

pub fn add(cases: &mut Cases) {
    let cases = cases.subject("attachments");
    for (kind_name, kind) in [
        ("render_pass", PassKind::RenderPass),
        ("render_pass2", PassKind::RenderPass2),
        ("imageless", PassKind::Imageless),
        ("dynamic", PassKind::Dynamic),
    ] {
        let mut add = |name: &str, body: fn(&Gpu, PassKind, u32)| {
            for (suffix, views) in [("layers", 0), ("views", 0b101)] {
                cases.add(format!("{name}::{kind_name}::{suffix}"), move |gpu| {
                    require(gpu.has_graphics_queue, "a graphics queue");
                    require(kind != PassKind::Dynamic || gpu.features.v13.dynamic_rendering != 0, "dynamicRendering");
                    body(gpu, kind, views);
                });
            }
        };
        add("load_operations", load_operations);
        add("clears", |gpu, kind, views| clears(gpu, kind, views, &[false]));
        add("secondary_clears", |gpu, kind, views| clears(gpu, kind, views, &[true]));
        add("cleared_once", |gpu, kind, views| clears(gpu, kind, views, &[false, true, false]));
        add("resolves", resolves);
        if kind != PassKind::Dynamic {
            add("first_used_later", first_used_later);
        }
    }
}

fn load_operations(gpu: &Gpu, kind: PassKind, views: u32) {
    for loads in [[Load::CLEAR, Load::LOAD], [Load::LOAD, Load::CLEAR]] {
        let targets = [(UINT, 1, CLEAR), (UNORM, 1, loads), (DEPTH_STENCIL, 1, loads)];
        let colours = vec![[1, UNUSED], [UNUSED; 2], [0, UNUSED]];
        check(gpu, kind, &targets, 0, vec![subpass(views, colours, [2, UNUSED])]);
    }
}

/// Neither a later subpass nor a resumed rendering may repeat the load operations.
fn clears(gpu: &Gpu, kind: PassKind, views: u32, are_secondary: &[bool]) {
    let targets = [(UINT, 1, CLEAR), (UNORM, 1, LOAD), (DEPTH_STENCIL, 1, CLEAR)];
    let each = |&is_secondary| Subpass { is_secondary, ..subpass(views, vec![[1, UNUSED], [0, UNUSED]], [2, UNUSED]) };
    check(gpu, kind, &targets, 2, are_secondary.iter().map(each).collect());
}

/// Each view is cleared when it is first used, and an attachment that is never used is not cleared.
fn first_used_later(gpu: &Gpu, kind: PassKind, views: u32) {
    let targets = [(UINT, 1, CLEAR), (UNORM, 1, CLEAR), (DEPTH_STENCIL, 1, CLEAR), (UINT, 1, CLEAR)];
    let first = subpass(views, vec![[0, UNUSED]], [UNUSED; 2]);
    let second = subpass(if views == 0 { 0 } else { 0b011 }, vec![[1, UNUSED], [0, UNUSED]], [2, UNUSED]);
    check(gpu, kind, &targets, 1, vec![first, second]);
}

fn resolves(gpu: &Gpu, kind: PassKind, views: u32) {
    let targets = [(UNORM, 4, CLEAR), (UNORM, 1, LOAD), (DEPTH_STENCIL, 4, CLEAR), (DEPTH_STENCIL, 1, LOAD)];
    let depth_stencil = [2, if kind == PassKind::RenderPass { UNUSED } else { 3 }];
    // lavapipe also resolves the layers in a gap between views.
    let views = if views == 0 { 0 } else { 0b011 };
    let resolving = || subpass(views, vec![[0, 1]], depth_stencil);
    check(gpu, kind, &targets, 1, vec![resolving()]);
    // A render pass resolves before its second subpass, and a suspended rendering at its very end.
    let second = if kind == PassKind::Dynamic { resolving() } else { subpass(views, vec![[0, UNUSED]], [2, UNUSED]) };
    check(gpu, kind, &targets, 1, vec![resolving(), second]);
}

fn subpass(views: u32, colours: Vec<Slot>, depth_stencil: Slot) -> Subpass {
    Subpass { views, colours, depth_stencil, ..Subpass::new(&[], UNUSED) }
}

/// One aspect of an attachment's image, as it should be.
struct Plane {
    attachment: u32,
    aspect: Aspect,
    texels: Vec<u32>,
    /// What the load operation writes, and the layers that still await it.
    clear: u32,
    uncleared: u32,
}

/// Runs a pass over targets of these formats, sample counts and load operations. Each subpass is given `rounds`
/// seeded clears of every aspect that it renders to.
fn check(gpu: &Gpu, kind: PassKind, targets: &[(vk::Format, u32, [Load; 2])], rounds: usize, subpasses: Vec<Subpass>) {
    // lavapipe resolves depth only to the first level and layer, whatever the view says.
    let [level, first_layer] = [u32::from(targets.iter().all(|&(_, samples, _)| samples == 1)); 2];
    let places = |area, layers: u32| places(area, layers << first_layer);
    let images = Vec::from_iter(targets.iter().map(|&(format, samples, _)| image(gpu, format, samples, level)));
    let (mut planes, mut attachments) = (Vec::new(), Vec::new());
    for ((attachment, image), &(format, _, loads)) in (0..).zip(&images).zip(targets) {
        let (value, words) = any_value(format);
        let aspects = if format == DEPTH_STENCIL { &[Aspect::DEPTH, Aspect::STENCIL][..] } else { &[Aspect::COLOR] };
        for ((&aspect, load), clear) in aspects.iter().zip(loads).zip(words) {
            let uncleared = if load == Load::CLEAR { u32::MAX } else { 0 };
            planes.push(Plane { attachment, aspect, texels: fill(image, aspect), clear, uncleared });
        }
        let range = image.range().base_mip_level(level).level_count(1);
        let info = image.view_info(vk::ImageViewType::TYPE_2D_ARRAY);
        let view = image.view_as(info.subresource_range(range.base_array_layer(first_layer).layer_count(LAYERS)));
        attachments.push(Attachment { image: image.info, view, loads, store: vk::AttachmentStoreOp::STORE, value });
    }

    let area = any_area_in(vk::Extent2D { width: WIDTH, height: HEIGHT }.into());
    let mut clears = vec![Vec::new(); subpasses.len()];
    for (Subpass { views, colours, depth_stencil, .. }, clears) in subpasses.iter().zip(&mut clears) {
        let layers = if *views == 0 { (1 << LAYERS) - 1 } else { *views };
        for (color_attachment, &[rendered, resolved]) in (0..).zip(colours.iter().chain([depth_stencil])) {
            let mut results = Vec::new();
            for plane in planes.iter_mut().filter(|plane| plane.attachment == rendered) {
                places(area, layers & plane.uncleared).for_each(|at| plane.texels[at] = plane.clear);
                plane.uncleared &= !layers;
                for _ in 0..rounds {
                    let (clear_value, words) = any_value(targets[rendered as usize].0);
                    let [base_array_layer, layer_count] = if *views == 0 { any_span(0, LAYERS) } else { [0, 1] };
                    let cleared = if *views == 0 { ((1 << layer_count) - 1) << base_array_layer } else { *views };
                    let (rect, word) = (any_area_in(area), words[usize::from(plane.aspect == Aspect::STENCIL)]);
                    places(rect, cleared).for_each(|at| plane.texels[at] = word);
                    let clear = vk::ClearAttachment { aspect_mask: plane.aspect, color_attachment, clear_value };
                    clears.push((clear, vk::ClearRect { rect, base_array_layer, layer_count }));
                }
                results.push(plane.texels.clone());
            }
            for (plane, result) in planes.iter_mut().filter(|plane| plane.attachment == resolved).zip(results) {
                places(area, layers).for_each(|at| plane.texels[at] = result[at]);
            }
        }
    }

    let rendering = gpu.rendering(kind, Pass { attachments, subpasses, size: [WIDTH, HEIGHT, LAYERS], area });
    gpu.run(|commands| {
        commands.render(&rendering, |commands, subpass| {
            clears[subpass].iter().for_each(|&(clear, area)| _ = commands.clear_attachment(clear, area));
        });
    });
    for Plane { attachment, aspect, texels, .. } in planes {
        let image = &images[attachment as usize];
        if let Some((region, bytes)) = copyable(image, aspect) {
            let got = image.read(region, (texels.len() * bytes).next_multiple_of(4));
            let word = |texel: &[u8]| texel.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte));
            let got = Vec::from_iter(got.chunks(bytes).take(texels.len()).map(word));
            assert_same(&got, &texels, format!("attachment {attachment}, {aspect:?}, in {area:?}"));
        }
    }
}

/// Its last level is the attachment.
fn image(gpu: &Gpu, format: vk::Format, samples: u32, level: u32) -> Image<'_> {
    let usage = if format == DEPTH_STENCIL { Usage::DEPTH_STENCIL_ATTACHMENT } else { Usage::COLOR_ATTACHMENT };
    let info = image_info(format, [WIDTH << level, HEIGHT << level, 1]).mip_levels(level + 1).array_layers(LAYERS + 2);
    let info = info.usage(usage | Usage::TRANSFER_SRC | Usage::TRANSFER_DST);
    require(gpu.image_limits(info).is_ok(), format!("attachments of {format:?}"));
    gpu.image(info.samples(vk::SampleCountFlags::from_raw(samples)))
}

/// The attachment's level and the bytes in a texel, unless it is multisampled.
fn copyable(image: &Image<'_>, aspect: Aspect) -> Option<(vk::BufferImageCopy, usize)> {
    let level = image.info.mip_levels - 1;
    let region = image.region(level).image_subresource(image.layers(level).aspect_mask(aspect));
    (image.info.samples == vk::SampleCountFlags::TYPE_1)
        .then_some((region, if aspect == Aspect::STENCIL { 1 } else { 4 }))
}

/// Seeded texels, which the image is given if it can be.
fn fill(image: &Image<'_>, aspect: Aspect) -> Vec<u32> {
    let any_texel = |_| any_value(image.info.format).1[usize::from(aspect == Aspect::STENCIL)];
    let texels = Vec::from_iter((0..WIDTH * HEIGHT * (LAYERS + 2)).map(any_texel));
    if let Some((region, bytes)) = copyable(image, aspect) {
        let data = Vec::from_iter(texels.iter().flat_map(|texel| texel.to_le_bytes().into_iter().take(bytes)));
        image.write(region, &data);
    }
    texels
}

/// A clear value, with the texel that it makes of colour or depth, and of stencil.
fn any_value(format: vk::Format) -> (vk::ClearValue, [u32; 2]) {
    let (word, depth) = (fastrand::u32(..), fastrand::f32());
    let color = match format {
        UINT => vk::ClearColorValue { uint32: [word, 0, 0, 0] },
        UNORM => vk::ClearColorValue { float32: word.to_le_bytes().map(|byte| f32::from(byte) / 255.0) },
        _ => {
            let depth_stencil = vk::ClearDepthStencilValue { depth, stencil: word & 0xff };
            return (vk::ClearValue { depth_stencil }, [depth.to_bits(), depth_stencil.stencil]);
        }
    };
    (vk::ClearValue { color }, [word, 0])
}

/// The start and length of a part that lacks at most a third at each end.
fn any_span(start: u32, length: u32) -> [u32; 2] {
    let [before, after] = [(); 2].map(|()| fastrand::u32(..=length / 3));
    [start + before, length - before - after]
}

fn any_area_in(vk::Rect2D { offset, extent }: vk::Rect2D) -> vk::Rect2D {
    let ([x, width], [y, height]) = (any_span(offset.x as u32, extent.width), any_span(offset.y as u32, extent.height));
    vk::Rect2D { offset: vk::Offset2D { x: x as i32, y: y as i32 }, extent: vk::Extent2D { width, height } }
}

/// Where a plane keeps an area, in the layers whose bits are set.
fn places(vk::Rect2D { offset, extent }: vk::Rect2D, layers: u32) -> impl Iterator<Item = usize> {
    let layers = (0..u32::BITS).filter(move |layer| layers >> layer & 1 != 0);
    let rows = layers.flat_map(move |layer| (0..extent.height).map(move |y| layer * HEIGHT + offset.y as u32 + y));
    rows.flat_map(move |row| (0..extent.width).map(move |x| (row * WIDTH + offset.x as u32 + x) as usize))
}
