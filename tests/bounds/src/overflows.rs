//! The capacities in `docs/limits.md` that refuse nothing: all that fits works, and one more does what the table says.

use std::env;

use scoria_harness::graphics::{Graphics, State};
use scoria_harness::rendering::{Pass, PassKind, rectangle};
use scoria_harness::{Binding, Gpu, shader, target_info, vk};
use scoria_suite::case::{Cases, assert_same, require};
use scoria_suite::glsl;

use crate::capacities::stage;
use crate::work::{assert_computes, new_gpu, require_cpu};

const WORD: vk::Format = vk::Format::R32_UINT;

pub fn add(cases: &mut Cases) {
    cases.add("specialised_descriptors", specialised_descriptors).scoria_only();
    let pushed = cases.add("pushed_descriptors", pushed_descriptors).needs(vk::KHR_PUSH_DESCRIPTOR_NAME);
    pushed.scoria_only().logs(&["ignored descriptors pushed"]);
    cases.add("viewports", viewports).scoria_only();
    cases.add("points_and_lines", points_and_lines).scoria_only();
    cases.add_alone("threads", threads);
    cases.add("printed_bytes", printed_bytes).listens().logs(&["printed over 64 mib"]);
    cases.add("waiting_messages", waiting_messages).listens();
    cases.add("buffers_with_addresses", buffers_with_addresses).checked().logs(&["take this one for dead"]);
}

/// Lends `run` a shader that adds up the numbers from one to `count`, each in a texel buffer, and their bindings.
fn sum_of_texels(gpu: &Gpu, count: u32, run: impl FnOnce(&[u32], &[Binding])) -> u32 {
    let usage = vk::BufferUsageFlags::STORAGE_TEXEL_BUFFER;
    let buffers = Vec::from_iter((1..=count).map(|number| gpu.texel_buffer(usage, &[number])));
    let views = Vec::from_iter(buffers.iter().map(|buffer| buffer.texels(WORD, 0, vk::WHOLE_SIZE)));
    let declared = (0..count).map(|n| format!("layout(binding = {n}, r32ui) uniform uimageBuffer texels{n};"));
    let terms = String::from_iter((0..count).map(|n| format!(" + imageLoad(texels{n}, 0).x")));
    let source = format!(
        "layout(local_size_x = 1) in; {} void main() {{ imageStore(texels0, 0, uvec4(0{terms})); }}",
        String::from_iter(declared)
    );
    run(&glsl::compile(gpu, &source), &Vec::from_iter(views.iter().map(|view| view.storage())));
    buffers[0].read()[0]
}

fn specialised_descriptors(gpu: &Gpu) {
    require(gpu.properties.limits.max_per_stage_descriptor_storage_images > 32, "more than 32 images in a shader");
    for count in [32, 33] {
        let sum = sum_of_texels(gpu, count, |spirv, bindings| gpu.compute(spirv, bindings, &[], [1; 3]));
        assert_eq!(sum, count * (count + 1) / 2);
    }
}

/// A push that is ignored leaves the first number as it was.
fn pushed_descriptors(gpu: &Gpu) {
    require(gpu.properties.limits.max_per_stage_descriptor_storage_images > 32, "more than 32 images in a shader");
    for (count, expected) in [(32, 32 * 33 / 2), (33, 1)] {
        let sum = sum_of_texels(gpu, count, |spirv, bindings| {
            let pipeline = gpu.pipeline(spirv, &[&gpu.pushed_set(bindings)]);
            gpu.run(|commands| _ = commands.bind(&pipeline, &[]).push_set(0, bindings).dispatch([1; 3]));
        });
        assert_eq!(sum, expected, "{count} descriptors");
    }
}

/// Which pixels one primitive covers. `body` is that of its vertex shader.
fn covered(gpu: &Gpu, size: [u32; 2], state: State, vertices: u32, body: &str) -> Vec<u8> {
    require(gpu.draws(), "drawing");
    let vertex =
        stage("vert", &format!("#extension GL_ARB_shader_viewport_layer_array : require\nvoid main() {{ {body} }}"));
    let fragment = stage("frag", "layout(location = 0) out uint mark; void main() { mark = 1; }");
    let target = gpu.image(target_info(vk::Format::R8_UINT, size));
    let rendering = gpu.rendering(PassKind::RenderPass, Pass::over(vec![target.cleared([0.0; 4])]));
    let pipeline =
        rendering.pipeline(0, &Graphics { dynamic: vec![], ..Graphics::new(vertex, Some(fragment), &[], state) }, &[]);
    gpu.run(|commands| {
        _ = commands.render(&rendering, |commands, _| _ = commands.bind(&pipeline, &[]).draw(0..vertices, 0..1))
    });
    target.read(target.region(0), (size[0] * size[1]) as usize)
}

/// Each viewport is one pixel of a row, and a point goes to the last.
fn viewports(gpu: &Gpu) {
    for count in [16, 17] {
        let pixel = |x| (vk::Viewport::default().x(x as f32).width(1.0).height(1.0), rectangle([x, 0], [1, 1]));
        let state = State { viewports: (0..count).map(pixel).collect(), ..State::default() };
        let body = format!("gl_Position = vec4(0, 0, 0, 1); gl_PointSize = 1; gl_ViewportIndex = {count} - 1;");
        let row = covered(gpu, [20, 1], state.topology(vk::PrimitiveTopology::POINT_LIST), 1, &body);
        assert_same(&row, &Vec::from_iter((0..20).map(|x| u8::from(x == 15))), "pixels");
    }
}

/// Both lie across a column of pixels.
fn points_and_lines(gpu: &Gpu) {
    use vk::PrimitiveTopology as Topology;
    let shapes = [(Topology::POINT_LIST, 1), (Topology::LINE_LIST, 2)];
    for (size, (topology, vertices)) in [1024, 1025].into_iter().flat_map(|size| shapes.map(|shape| (size, shape))) {
        let mut state = State::default().topology(topology);
        state.raster.line_width = size as f32;
        let body = format!("gl_Position = vec4(1.6 * gl_VertexIndex - 0.8, 0, 0, 1); gl_PointSize = {size};");
        let column = covered(gpu, [1, 1100], state, vertices, &body);
        assert_eq!(column.iter().filter(|&&mark| mark == 1).count(), 1024, "{topology:?} of size {size}");
    }
}

/// A thread starts only when there is work for it, so this sees no more than that such numbers do no harm.
fn threads() {
    require_cpu(&new_gpu());
    for asked in [1024, 1025, usize::MAX] {
        // SAFETY: no device is alive, so the process has one thread.
        unsafe { env::set_var("SCORIA_THREADS", asked.to_string()) };
        assert_computes(&new_gpu());
    }
}

/// The lines that a messenger gets, of `lines` that each have `vectors` of four numbers.
fn heard(gpu: &Gpu, lines: u32, vectors: usize) -> usize {
    let source = format!(
        "#version 460\n#extension GL_EXT_debug_printf : require\nlayout(local_size_x = 1) in;
        void main() {{ debugPrintfEXT(\".\"{}); }}",
        ", uvec4(1)".repeat(vectors)
    );
    gpu.compute(&shader::glsl(&source), &[], &[], [lines, 1, 1]);
    gpu.take_messages().len()
}

fn printed_bytes(gpu: &Gpu) {
    const LINES: u32 = (64 << 20) / (12 * (1 + 16 * 4));
    assert_eq!([LINES, LINES + 1].map(|lines| heard(gpu, lines, 16)), [LINES as usize; 2]);
}

fn waiting_messages(gpu: &Gpu) {
    assert_eq!(heard(gpu, (1 << 20) + 1, 0), 1 << 20);
}

fn buffers_with_addresses(gpu: &Gpu) {
    let [filler, last, excess] = [(); 3].map(|()| gpu.zeroed(4));
    let _others = Vec::from_iter((1..1 << 20).map(|_| filler.addressed_alias()));
    // A place is reported once for each device, so each seed has a shader of its own.
    let source = &format!(
        "layout(local_size_x = 1) in;
        layout(buffer_reference) buffer Far {{ uint word; }};
        layout(push_constant) uniform Params {{ Far far; }};
        void main() {{ far.word = {}u; }}",
        fastrand::u32(..)
    );
    for (buffer, reports) in [(last, 0), (excess, 1)].iter() {
        let address = buffer.address();
        gpu.compute(&glsl::compile(gpu, source), &[], &[address as u32, (address >> 32) as u32], [1; 3]);
        assert_eq!(gpu.take_messages().len(), *reports);
    }
}
