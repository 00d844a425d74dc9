//! What is bound for draws, beside dispatches and transfers, and descriptors that change late.

use scoria_harness::graphics::State;
use scoria_harness::rendering::{Pass, PassKind, rectangle};
use scoria_harness::{Gpu, image_info, shader, vk};

use super::frames::{assert_words, covering, words};
use super::{add_cases, needs};
use crate::case::Cases;

pub fn add(cases: &mut Cases) {
    add_cases!(cases => bind_points, changing_images);
}

/// Each bind point is given its set, dynamic offset and push constants once. Draws, dispatches and blits then take turns.
fn bind_points(gpu: &Gpu) {
    const ADD: &str = "#version 450
        layout(binding = 0) buffer Sum { uint sum; };
        layout(push_constant) uniform Push { uint amount; };
        void main() { sum += amount; }";
    const ROUNDS: u32 = 12;
    let (target, sums, seeds) = (words(gpu, [ROUNDS, 5]), gpu.zeroed(1024), gpu.upload(&Vec::from_iter(0..256u32)));
    let rendering = gpu.rendering(PassKind::Dynamic, Pass::over(vec![target.loaded()]));
    let [summed, seeded] =
        [sums.storage(), seeds.uniform()].map(|all| gpu.descriptor_set(&[all.range(0, 16).dynamic()]));
    let add = gpu.pipeline(&shader::glsl_for("vulkan1.1", ADD), &[&summed]);
    let declaration = "layout(binding = 0) uniform Seed { uint seed; };";
    let fill = covering(gpu, (&rendering, 0), State::default(), &[&seeded], declaration, "result = seed + amount;");
    let [small, large] = [8, 20].map(|side| gpu.image(image_info(super::RGBA8, [side, side, 1])));
    let blit = vk::ImageBlit::default().src_subresource(small.layers(0)).dst_subresource(large.layers(0));
    let blit = blit.src_offsets(small.corners(0)).dst_offsets(large.corners(0));
    gpu.run(|commands| {
        commands.bind(&fill, &[]).bind_set(0, &seeded, &[512]).push(0, &[7000u32]);
        commands.bind(&add, &[]).bind_set(0, &summed, &[256]).push(0, &[3u32]);
        for round in 0..ROUNDS {
            let mut steps = [0, 1, 2];
            fastrand::shuffle(&mut steps);
            for step in steps {
                match step {
                    0 => commands.dispatch([1; 3]).barrier(),
                    1 => commands.blit(&small, &large, &[blit], vk::Filter::LINEAR).barrier(),
                    _ => commands.render(&rendering, |commands, _| {
                        commands.scissors(&[rectangle([round, 0], [1, 5])]).draw(0..3, 0..1);
                    }),
                };
            }
        }
    });
    assert_words(&target, 0, "drawn", |_, _| 7000 + 512 / 4);
    assert_eq!(sums.read::<u32>(), Vec::from_iter((0..256).map(|word| if word == 256 / 4 { 3 * ROUNDS } else { 0 })));
}

/// Draws of one pipeline read images of several formats, and some of those are replaced after recording.
fn changing_images(gpu: &Gpu) {
    const TEXEL: u32 = 0x0403_0201;
    needs!(gpu, v12.descriptor_binding_sampled_image_update_after_bind);
    let kinds = [
        (vk::Format::R32_UINT, TEXEL),
        (vk::Format::R16G16_UINT, TEXEL & 0xffff),
        (vk::Format::R8G8B8A8_UINT, TEXEL & 0xff),
    ];
    let images = kinds.map(|(format, _)| gpu.image(image_info(format, [1; 3])));
    images.iter().for_each(|image| image.write(image.region(0), &[TEXEL]));
    let views = images.each_ref().map(|image| image.view(vk::ImageViewType::TYPE_2D));
    let sampler = gpu.sampler(Default::default());
    let binding = |kind: usize| views[kind].combined(&sampler).update_after_bind();
    let mut chosen = [0, 0, 1, 1, 0, 2];
    let (target, sets) = (words(gpu, [6, 3]), chosen.map(|kind| gpu.descriptor_set(&[binding(kind)])));
    let rendering = gpu.rendering(PassKind::RenderPass, Pass::over(vec![target.overwritten()]));
    let (declaration, body) =
        ("layout(binding = 0) uniform usampler2D image;", "result = texture(image, vec2(0.5)).x;");
    let pipeline = covering(gpu, (&rendering, 0), State::default(), &[&sets[0]], declaration, body);
    let commands = gpu.record(|commands| {
        commands.bind(&pipeline, &[]).render(&rendering, |commands, _| {
            for (column, set) in (0..).zip(&sets) {
                commands.bind_set(0, set, &[]).scissors(&[rectangle([column, 0], [1, 3])]).draw(0..3, 0..1);
            }
        });
    });
    for (column, kind) in [(0, 0), (1, 2), (2, 0), (5, 1)] {
        chosen[column] = kind;
        sets[column].update(0, 0, &binding(kind));
        gpu.run_recorded(&commands);
        assert_words(&target, 0, chosen, |x, _| kinds[chosen[x as usize]].1);
    }
}
