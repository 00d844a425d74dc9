//! Passes: their areas and operations, subpasses, and the work between them.

use scoria_harness::graphics::{Graphics, State};
use scoria_harness::rendering::{Attachment, Pass, PassKind, Rendering, Subpass, UNUSED, rectangle};
use scoria_harness::vk::{self, CompareOp, ImageUsageFlags as Usage};
use scoria_harness::{DescriptorSet, Gpu, Image, Pipeline, shader, target_info};

use super::geometry::translucent;
use super::shaders::{COVERING, Shading, compile};
use super::shapes::{SIZE, Vertex, any_vertices, specks, triangles};
use super::trial::{Draw, Trial};
use super::{DEPTH_STENCIL, FLOATS, RGBA8, add_cases, needs};
use crate::case::{Cases, assert_same, random_words};

const WORDS: vk::Format = vk::Format::R32_UINT;
/// More than one tile on any device.
const WIDE: [u32; 2] = [150, 139];

pub fn add(cases: &mut Cases) {
    add_cases!(cases => odd_sizes, many_tiles, render_areas, linear_tiling, secondaries);
    add_cases!(cases => input_attachments, clears_between_draws, unstored_attachments, resumed_rendering, work_between_passes);
    add_cases!(cases => state_outlives_pipelines, levels_and_slices, feedback, vertices_after_fragments);
    add_cases!(cases => hidden_fragments_store);
    super::add_case(cases, "own_depth", own_depth).scoria_only();
}

fn layered_draws(size: [u32; 2], count: usize) -> [Draw; 1] {
    [Draw::new(translucent().depth(CompareOp::LESS), any_vertices(size, 3 * count))]
}

fn odd_sizes(gpu: &Gpu) {
    for size in [[1, 70], [67, 1], [3, 5], [8, 8], [65, 17]] {
        let everything = [[-1.0, -1.0], [3.0, -1.0], [-1.0, 3.0]].map(|[x, y]| Vertex::new([x, y, 0.9, 1.0]));
        let draws = [&[Draw::new(State::default(), everything.into())][..], &layered_draws(size, 4)].concat();
        Trial { size, clears: fastrand::bool(), ..Trial::with_depth(vk::Format::D16_UNORM) }.check(gpu, &draws);
    }
}

/// Blending shows that each tile takes primitives in the order of the commands.
fn many_tiles(gpu: &Gpu) {
    let draw = |index: usize| {
        Draw::new(translucent(), [specks(WIDE, 500), any_vertices(WIDE, 3 * (index % 2))].concat()).with(Shading::FLAT)
    };
    Trial { size: WIDE, clears: true, ..Trial::default() }.check(gpu, &Vec::from_iter((0..6).map(draw)));
}

fn render_areas(gpu: &Gpu) {
    let size = [75, 41];
    for (area, clears) in [
        (rectangle([5, 3], [62, 30]), true),
        (rectangle([33, 9], [42, 32]), false),
        (rectangle([17, 18], [23, 7]), true),
    ] {
        Trial { size, area: Some(area), clears, ..Trial::with_depth(DEPTH_STENCIL) }
            .check(gpu, &layered_draws(size, 12));
    }
}

fn linear_tiling(gpu: &Gpu) {
    for (format, clears) in
        [(RGBA8, false), (vk::Format::B8G8R8A8_UNORM, true), (vk::Format::R8_UNORM, false), (FLOATS, true)]
    {
        let trial = Trial {
            tiling: vk::ImageTiling::LINEAR,
            clears,
            depth_stencil: vk::Format::D32_SFLOAT,
            ..Trial::of(&[format])
        };
        trial.check(gpu, &layered_draws(SIZE, 10));
    }
}

fn secondaries(gpu: &Gpu) {
    let draws = [&layered_draws(SIZE, 6)[..], &[Draw::shaded(Shading::FLAT, triangles(2))]].concat();
    Trial { is_secondary: true, clears: true, ..Trial::with_depth(DEPTH_STENCIL) }.check(gpu, &draws);
}

pub fn words(gpu: &Gpu, size: [u32; 2]) -> Image<'_> {
    let info = target_info(WORDS, size);
    gpu.image(info.usage(info.usage | Usage::INPUT_ATTACHMENT | Usage::STORAGE))
}

/// A pipeline that covers the viewport, and whose fragment shader knows its pixel and a pushed `amount`.
pub fn covering<'g>(
    gpu: &Gpu,
    (rendering, subpass): (&Rendering<'g>, usize),
    state: State,
    sets: &[&DescriptorSet<'_>],
    declarations: &str,
    body: &str,
) -> Pipeline<'g> {
    let fragment = format!(
        "layout(push_constant) uniform Push {{ uint amount; }}; layout(location = 0) out uint result; {declarations}
        void main() {{ ivec2 pixel = ivec2(gl_FragCoord.xy); {body} }}"
    );
    let graphics = Graphics::new(compile(gpu, "vert", COVERING), Some(compile(gpu, "frag", &fragment)), &[], state);
    rendering.pipeline(subpass, &graphics, sets)
}

#[track_caller]
pub fn assert_words(image: &Image<'_>, level: u32, context: impl std::fmt::Debug, expected: impl Fn(u32, u32) -> u32) {
    let [width, height, depth] = image.size(level);
    let count = width * height * depth * image.info.array_layers;
    let bytes = image.read(image.region(level), 4 * count as usize);
    let got = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes));
    assert_same(&got, &Vec::from_iter((0..count).map(|at| expected(at % width, at / width))), format!("{context:?}"));
}

/// The second subpass reads the first one's colour and depth, and the third reads the second's and overwrites the first's.
fn input_attachments(gpu: &Gpu) {
    for kind in [PassKind::RenderPass, PassKind::RenderPass2, PassKind::Imageless] {
        let (first, second) = (words(gpu, WIDE), words(gpu, WIDE));
        let depth = target_info(vk::Format::D32_SFLOAT, WIDE);
        let depth = gpu.image(depth.usage(depth.usage | Usage::INPUT_ATTACHMENT));
        let pass = Pass::over(vec![
            first.cleared([f32::from_bits(9); 4]),
            second.overwritten(),
            depth.cleared_depth(1.0, 0).transient(),
        ]);
        let subpasses = vec![
            Subpass::new(&[0], 2),
            Subpass { inputs: vec![2, 0], is_secondary: kind == PassKind::RenderPass2, ..Subpass::new(&[1], UNUSED) },
            Subpass { inputs: vec![1], ..Subpass::new(&[0], UNUSED) },
        ];
        let rendering = gpu.rendering(kind, Pass { subpasses, ..pass });
        let set = gpu.descriptor_set(&Vec::from_iter(
            rendering.pass.attachments.iter().map(|attachment| attachment.view.input()),
        ));
        let input = |index, binding, kind| {
            format!("layout(input_attachment_index = {index}, binding = {binding}) uniform {kind} input{index};")
        };
        let stages = [
            (State::default().depth(CompareOp::LESS), String::new(), "result = pixel.y * 1000 + pixel.x;"),
            (
                State::default(),
                input(0, 2, "subpassInput") + &input(1, 0, "usubpassInput"),
                "result = 10 * subpassLoad(input1).x + uint(4 * subpassLoad(input0).x);",
            ),
            (State::default(), input(0, 1, "usubpassInput"), "result = ~subpassLoad(input0).x;"),
        ];
        let pipelines =
            Vec::from_iter(stages.into_iter().enumerate().map(|(index, (state, inputs, body))| {
                covering(gpu, (&rendering, index), state, &[&set], &inputs, body)
            }));
        gpu.run(|commands| {
            commands.render(&rendering, |commands, subpass| {
                let width = if subpass == 0 { 101 } else { WIDE[0] };
                commands
                    .scissors(&[rectangle([0, 0], [width, WIDE[1]])])
                    .bind(&pipelines[subpass], &[&set])
                    .draw(0..3, 0..1);
            });
        });
        let expected = |x, y| if x < 101 { 10 * (y * 1000 + x) + 2 } else { 94 };
        assert_words(&second, 0, kind, expected);
        assert_words(&first, 0, kind, |x, y| !expected(x, y));
    }
}

fn any_rectangle(size: [u32; 2]) -> vk::Rect2D {
    let at = size.map(|length| fastrand::u32(..length));
    rectangle(at, [0, 1].map(|axis| fastrand::u32(1..=size[axis] - at[axis])))
}

fn contains(vk::Rect2D { offset, extent }: vk::Rect2D, x: u32, y: u32) -> bool {
    x.wrapping_sub(offset.x as u32) < extent.width && y.wrapping_sub(offset.y as u32) < extent.height
}

/// Draws, clears of colour and clears of depth, in a seeded order. A draw passes only where depth was cleared since the last.
fn clears_between_draws(gpu: &Gpu) {
    let (target, depth) = (words(gpu, WIDE), gpu.image(target_info(vk::Format::D16_UNORM, WIDE)));
    let steps = Vec::from_iter((1..40).map(|word| {
        (word, fastrand::u8(..3), if word % 9 == 0 { rectangle([0, 0], WIDE) } else { any_rectangle(WIDE) })
    }));
    let rendering =
        gpu.rendering(PassKind::Dynamic, Pass::over(vec![target.cleared([0.0; 4]), depth.cleared_depth(1.0, 0)]));
    let pipeline = covering(gpu, (&rendering, 0), State::default().depth(CompareOp::LESS), &[], "", "result = amount;");
    gpu.run(|commands| {
        commands.render(&rendering, |commands, _| {
            commands.bind(&pipeline, &[]);
            for &(word, step, rect) in &steps {
                let clear =
                    |aspect_mask, clear_value| vk::ClearAttachment { aspect_mask, color_attachment: 0, clear_value };
                let area = vk::ClearRect { rect, base_array_layer: 0, layer_count: 1 };
                match step {
                    0 => commands.scissors(&[rect]).push(0, &[word]).draw(0..3, 0..1),
                    1 => commands.clear_attachment(
                        clear(target.aspects(), vk::ClearValue { color: vk::ClearColorValue { uint32: [word; 4] } }),
                        area,
                    ),
                    _ => commands.clear_attachment(clear(depth.aspects(), rendering.pass.attachments[1].value), area),
                };
            }
        });
    });
    assert_words(&target, 0, "words", |x, y| {
        let after = |(held, is_far), &(word, step, _): &(u32, u8, _)| match step {
            0 => (if is_far { word } else { held }, false),
            1 => (word, is_far),
            _ => (held, true),
        };
        steps.iter().filter(|step| contains(step.2, x, y)).fold((0, true), after).0
    });
}

/// Whatever the operations leave undefined, it lies within the render area. `NONE` keeps what is not written.
fn unstored_attachments(gpu: &Gpu) {
    let (area, first) = (rectangle([9, 5], [100, 77]), random_words((WIDE[0] * WIDE[1]) as usize));
    let (target, depth) = (words(gpu, WIDE), gpu.image(target_info(vk::Format::D32_SFLOAT, WIDE)));
    target.write(target.region(0), &first);
    gpu.run(|commands| _ = commands.clear_depth_stencil(&depth, depth.range(), 0.75, 0));
    let unwritten = Attachment { store: vk::AttachmentStoreOp::NONE, ..depth.loaded() };
    let mut state = State::default().depth(CompareOp::LESS);
    state.tests.depth_write_enable = vk::FALSE;
    let passes = [vec![target.overwritten().transient(), unwritten], vec![target.overwritten(), depth.loaded()]];
    for (word, attachments) in (1u32..).zip(passes) {
        let rendering = gpu.rendering(PassKind::Dynamic, Pass { area, ..Pass::over(attachments) });
        let pipeline = covering(gpu, (&rendering, 0), state.clone(), &[], "", "result = amount;");
        gpu.run(|commands| {
            commands.render(&rendering, |commands, _| {
                _ = commands.scissors(&[area]).bind(&pipeline, &[]).push(0, &[word]).draw(0..3, 0..1)
            });
        });
    }
    assert_words(&target, 0, "colour", |x, y| if contains(area, x, y) { 2 } else { first[(y * WIDE[0] + x) as usize] });
    assert_words(&depth, 0, "depth", |_, _| 0.75f32.to_bits());
}

/// Each part draws a stripe. None repeats the clear, or loses the depth that the one before wrote.
fn resumed_rendering(gpu: &Gpu) {
    let (target, depth) = (words(gpu, SIZE), gpu.image(target_info(vk::Format::D16_UNORM, SIZE)));
    let pass = Pass::over(vec![target.cleared([0.0; 4]), depth.cleared_depth(1.0, 0)]);
    let subpasses =
        [false, true, false].map(|is_secondary| Subpass { is_secondary, ..pass.subpasses[0].clone() }).into();
    let rendering = gpu.rendering(PassKind::Dynamic, Pass { subpasses, ..pass });
    let pipeline = covering(gpu, (&rendering, 0), State::default().depth(CompareOp::LESS), &[], "", "result = amount;");
    gpu.run(|commands| {
        commands.render(&rendering, |commands, part| {
            let word = part as u32 + 1;
            commands
                .scissors(&[rectangle([0, 0], [7 * word, SIZE[1]])])
                .bind(&pipeline, &[])
                .push(0, &[word])
                .draw(0..3, 0..1);
        });
    });
    assert_words(&target, 0, "stripes", |x, _| (x / 7 + 1) % 4 * u32::from(x < 21));
}

/// One submission draws, dispatches on the result, copies it, and draws from the copy, mirrored. It is then run again.
fn work_between_passes(gpu: &Gpu) {
    const TRIPLE: &str = "#version 450
        layout(local_size_x = 8) in;
        layout(binding = 0, r32ui) uniform uimage2D words;
        void main() { ivec2 at = ivec2(gl_GlobalInvocationID); imageStore(words, at, 3 * imageLoad(words, at)); }";
    let size @ [width, height] = [136, 70];
    let [drawn, copied, last] = [(); 3].map(|()| words(gpu, size));
    let [first_pass, last_pass] =
        [&drawn, &last].map(|image| gpu.rendering(PassKind::Dynamic, Pass::over(vec![image.overwritten()])));
    let (seed, sampler) = (gpu.zeroed(16), gpu.sampler(Default::default()));
    let views = [&drawn, &copied].map(|image| image.view(vk::ImageViewType::TYPE_2D));
    let stored = gpu.descriptor_set(&[views[0].storage()]);
    let read = gpu.descriptor_set(&[seed.uniform(), views[0].combined(&sampler), views[1].combined(&sampler)]);
    let declarations = "layout(binding = 0) uniform Seed { uint seed; };
        layout(binding = 1) uniform usampler2D drawn; layout(binding = 2) uniform usampler2D copied;";
    let fill = covering(
        gpu,
        (&first_pass, 0),
        State::default(),
        &[&read],
        declarations,
        "result = seed + pixel.y * 1000 + pixel.x;",
    );
    let body =
        "result = texelFetch(copied, textureSize(copied, 0) - 1 - pixel, 0).x + 2 * texelFetch(drawn, pixel, 0).x;";
    let mirror = covering(gpu, (&last_pass, 0), State::default(), &[&read], declarations, body);
    let triple = gpu.pipeline(&shader::glsl_for("vulkan1.1", TRIPLE), &[&stored]);
    let region = vk::ImageCopy::default().src_subresource(drawn.layers(0)).dst_subresource(copied.layers(0));
    let commands = gpu.record(|commands| {
        // Binding for compute must not disturb what is bound for drawing, nor the reverse.
        commands
            .bind(&triple, &[&stored])
            .render(&first_pass, |commands, _| _ = commands.bind(&fill, &[&read]).draw(0..3, 0..1));
        commands.bind(&mirror, &[&read]).dispatch([width / 8, height, 1]).barrier();
        commands.copy_image(&drawn, &copied, &[region.extent(drawn.info.extent)]).barrier();
        commands.render(&last_pass, |commands, _| _ = commands.draw(0..3, 0..1));
    });
    for value in [5u32, 700_000] {
        seed.write(&[value]);
        gpu.run_recorded(&commands);
        let tripled = |x, y| 3 * (value + y * 1000 + x);
        assert_words(&last, 0, value, |x, y| tripled(width - 1 - x, height - 1 - y) + 2 * tripled(x, y));
    }
}

/// Dynamic state and push constants hold across pipelines and passes.
fn state_outlives_pipelines(gpu: &Gpu) {
    let target = words(gpu, SIZE);
    let rendering = gpu.rendering(PassKind::RenderPass, Pass::over(vec![target.cleared([0.0; 4])]));
    let [plain, doubling] = ["result = amount;", "result = 2 * amount; if (pixel.x < 9) discard;"]
        .map(|body| covering(gpu, (&rendering, 0), State::default(), &[], "", body));
    let (scissor, viewport) = (rectangle([3, 2], [20, 19]), vk::Viewport::default().y(6.0).width(29.0).height(11.0));
    gpu.run(|commands| {
        commands.bind(&plain, &[]).push(0, &[21u32]).render(&rendering, |commands, _| {
            commands.scissors(&[scissor]).draw(0..3, 0..1).viewports(&[viewport]).bind(&doubling, &[]).draw(0..3, 0..1);
        });
    });
    assert_words(&target, 0, "words", |x, y| {
        u32::from(contains(scissor, x, y)) * if x >= 9 && (6..17).contains(&y) { 42 } else { 21 }
    });
}

/// A view of one level and one layer, or one slice of a volume. The others keep what they held.
fn levels_and_slices(gpu: &Gpu) {
    let layered = target_info(WORDS, [45, 27]).mip_levels(3).array_layers(3);
    let volume = layered.array_layers(1).image_type(vk::ImageType::TYPE_3D).extent(layered.extent.depth(6));
    for info in [layered, volume.flags(vk::ImageCreateFlags::TYPE_2D_ARRAY_COMPATIBLE)] {
        let (image, stand_in) = (gpu.image(info), gpu.image(target_info(WORDS, [22, 13])));
        let range = image.range().base_mip_level(1).level_count(1).base_array_layer(1).layer_count(1);
        let view = image.view_as(image.view_info(vk::ImageViewType::TYPE_2D).subresource_range(range));
        let rendering = gpu.rendering(PassKind::Dynamic, Pass::over(vec![Attachment { view, ..stand_in.loaded() }]));
        let pipeline = covering(gpu, (&rendering, 0), State::default(), &[], "", "result = pixel.y * 1000 + pixel.x;");
        gpu.run(|commands| {
            commands.clear(&image, image.range(), [7; 4]).barrier();
            commands.render(&rendering, |commands, _| _ = commands.bind(&pipeline, &[]).draw(0..3, 0..1));
        });
        for level in 0..3 {
            assert_words(&image, level, (info.image_type, level), |x, row| {
                if level == 1 && row / 13 == 1 { row % 13 * 1000 + x } else { 7 }
            });
        }
    }
}

/// Each draw reads what the last one wrote.
fn feedback(gpu: &Gpu) {
    use vk::ImageTiling as Tiling;
    for (tiling, is_secondary) in
        [(Tiling::OPTIMAL, false), (Tiling::OPTIMAL, true), (Tiling::LINEAR, false), (Tiling::LINEAR, true)]
    {
        let info = target_info(WORDS, WIDE).tiling(tiling);
        let target = gpu.image(info.usage(info.usage | Usage::INPUT_ATTACHMENT));
        target.write(target.region(0), &vec![4u32; (WIDE[0] * WIDE[1]) as usize]);
        let subpasses = vec![Subpass { inputs: vec![0], is_secondary, ..Subpass::new(&[0], UNUSED) }];
        let rendering = gpu.rendering(PassKind::RenderPass, Pass { subpasses, ..Pass::over(vec![target.loaded()]) });
        let set = gpu.descriptor_set(&[rendering.pass.attachments[0].view.input()]);
        let input = "layout(input_attachment_index = 0, binding = 0) uniform usubpassInput last;";
        let body = "result = amount * subpassLoad(last).x + pixel.x;";
        let pipeline = covering(gpu, (&rendering, 0), State::default(), &[&set], input, body);
        gpu.run(|commands| {
            commands.render(&rendering, |commands, _| {
                commands.bind(&pipeline, &[&set]).push(0, &[10u32]).draw(0..3, 0..1);
                commands.feed_back().draw(0..3, 0..1).feed_back().draw(0..3, 0..1);
            });
        });
        assert_words(&target, 0, (tiling.as_raw(), is_secondary), |x, _| 4000 + 111 * x);
    }
}

/// A shader that reads the depth attachment sees it as it was before its own fragment.
fn own_depth(gpu: &Gpu) {
    let (target, depth) = (words(gpu, WIDE), target_info(vk::Format::D32_SFLOAT, WIDE));
    let depth = gpu.image(depth.usage(depth.usage | Usage::INPUT_ATTACHMENT));
    let pass = Pass::over(vec![target.overwritten(), depth.cleared_depth(0.75, 0)]);
    let subpasses = vec![Subpass { inputs: vec![1], ..Subpass::new(&[0], 1) }];
    let rendering = gpu.rendering(PassKind::RenderPass, Pass { subpasses, ..pass });
    let set = gpu.descriptor_set(&[rendering.pass.attachments[1].view.input()]);
    let input = "layout(input_attachment_index = 0, binding = 0) uniform subpassInput last;";
    let (state, body) = (State::default().depth(CompareOp::LESS), "result = uint(4 * subpassLoad(last).x);");
    let pipeline = covering(gpu, (&rendering, 0), state, &[&set], input, body);
    gpu.run(|commands| {
        _ = commands.render(&rendering, |commands, _| _ = commands.bind(&pipeline, &[&set]).draw(0..3, 0..1))
    });
    assert_words(&target, 0, "the depth that was read", |_, _| 3);
}

/// Vertices have no region, so they see all that the fragments of an earlier subpass stored.
fn vertices_after_fragments(gpu: &Gpu) {
    needs!(gpu, v10.fragment_stores_and_atomics);
    const VERTEX: &str = "layout(binding = 0) readonly buffer Count { uint count; }; layout(location = 0) out uint seen;
        void main() { gl_Position = vec4(4 * (gl_VertexIndex & 1) - 1, 2 * (gl_VertexIndex & 2) - 1, 0, 1); seen = count; }";
    const FRAGMENT: &str = "layout(location = 0) flat in uint seen; layout(location = 0) out uint result;
        layout(input_attachment_index = 0, binding = 1) uniform usubpassInput first;
        void main() { result = seen + subpassLoad(first).x; }";
    for is_secondary in [false, true] {
        let (first, second, count) = (words(gpu, WIDE), words(gpu, WIDE), gpu.zeroed(4));
        let subpasses = vec![
            Subpass { is_secondary, ..Subpass::new(&[0], UNUSED) },
            Subpass { inputs: vec![0], ..Subpass::new(&[1], UNUSED) },
        ];
        let pass = Pass { subpasses, ..Pass::over(vec![first.overwritten(), second.overwritten()]) };
        let rendering = gpu.rendering(PassKind::RenderPass, pass);
        let set = gpu.descriptor_set(&[count.storage(), rendering.pass.attachments[0].view.input()]);
        let (counter, body) =
            ("layout(binding = 0) buffer Count { uint count; };", "atomicAdd(count, 1); result = pixel.y;");
        let reading =
            Graphics::new(compile(gpu, "vert", VERTEX), Some(compile(gpu, "frag", FRAGMENT)), &[], State::default());
        let pipelines = [
            covering(gpu, (&rendering, 0), State::default(), &[&set], counter, body),
            rendering.pipeline(1, &reading, &[&set]),
        ];
        gpu.run(|commands| {
            commands.render(&rendering, |commands, subpass| {
                _ = commands.bind(&pipelines[subpass], &[&set]).draw(0..3, 0..1)
            });
        });
        assert_words(&second, 0, is_secondary, |_, y| WIDE[0] * WIDE[1] + y);
    }
}

/// Storing a texel is an effect like any other, so the depth test comes after it.
fn hidden_fragments_store(gpu: &Gpu) {
    needs!(gpu, v10.fragment_stores_and_atomics);
    let (target, stored, depth) = (words(gpu, SIZE), words(gpu, SIZE), gpu.image(target_info(DEPTH_STENCIL, SIZE)));
    let pass = Pass::over(vec![target.cleared([0.0; 4]), depth.cleared_depth(0.0, 0)]);
    let (rendering, view) = (gpu.rendering(PassKind::Dynamic, pass), stored.view(vk::ImageViewType::TYPE_2D));
    let (set, image) = (gpu.descriptor_set(&[view.storage()]), "layout(binding = 0, r32ui) uniform uimage2D words;");
    let body = "imageStore(words, pixel, uvec4(pixel.x + 5)); result = 1;";
    let pipeline = covering(gpu, (&rendering, 0), State::default().depth(CompareOp::LESS), &[&set], image, body);
    gpu.run(|commands| {
        commands.render(&rendering, |commands, _| _ = commands.bind(&pipeline, &[&set]).draw(0..3, 0..1));
    });
    assert_words(&target, 0, "drawn", |_, _| 0);
    assert_words(&stored, 0, "stored", |x, _| x + 5);
}
