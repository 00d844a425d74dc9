//! Each kind of fault is found where it is planted, once, and its repaired form gives no report.

use scoria_harness::graphics::{Graphics, State};
use scoria_harness::rendering::{Pass, PassKind};
use scoria_harness::{Binding, Gpu, image_info, shader, target_info, vk};

use crate::case::Cases;

/// The body is line 100 of `planted.comp`.
const FRAME: &str = r#"#version 460
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_GOOGLE_cpp_style_line_directive : require
#extension GL_KHR_shader_subgroup_basic : require
layout(local_size_x = 64) in;
layout(binding = 0) buffer Results { uint results[]; };
layout(binding = 0) buffer Bytes { uint8_t bytes[]; };
layout(binding = 0) buffer Quads { uvec4 quads[]; };
struct Trio { uint a, b, c; };
layout(binding = 0) buffer Trios { uint skipped[251]; Trio fitting, straddling; };
layout(binding = 0) readonly buffer Alias { uint alias[]; };
layout(binding = 1, r32ui) uniform uimage2D picture;
layout(buffer_reference) buffer Far { uint words[]; };
layout(push_constant) uniform Params { Far far; };
shared uint tile[64];
shared uint total;
shared uvec4 wide[64];
shared uint8_t small[64];
uint sum(uvec4 v) { return v.x + v.y + v.z + v.w; }
void main() {
uint own = gl_LocalInvocationID.x, id = gl_GlobalInvocationID.x;
#line 100 "planted.comp"
"#;
const GROUPS: u32 = 4;
const WORDS: usize = 64 * GROUPS as usize;

/// A name, a body in which `@` stands for the two texts that follow, and what the report of the first must say.
/// The second repairs it.
type Planted = (&'static str, &'static str, [&'static str; 2], &'static [&'static str]);

const PLANTED: &[Planted] = &[
    (
        "buffer_write",
        "results[id@] = 1;",
        [" + 1", ""],
        &["out of range", "(63, 0, 0) of group (3, 0, 0) writes `results` at index 256"],
    ),
    (
        "buffer_read",
        "results[id] = results[id == 5 ? @ : id];",
        ["0x40000005", "id"],
        &["(5, 0, 0) of group (0, 0, 0) reads"],
    ),
    (
        "image",
        "imageStore(picture, ivec2(own, id / 64@), uvec4(1));",
        [" + 1", ""],
        &["writes `picture` at coordinate 4"],
    ),
    ("image_atomic", "imageAtomicAdd(picture, ivec2(int(own)@, 0), 1);", [" - 1", ""], &["`picture` at coordinate -1"]),
    (
        "shared_index",
        "tile[own@] = 1;",
        [" + 1", ""],
        &["out of range", "writes `tile` at index 64, where the length is 64"],
    ),
    (
        "private_index",
        "uint list[4] = {1, 2, id, 4}; results[id] = list[own % @];",
        ["5", "4"],
        &["reads `list` at index 4"],
    ),
    ("address", "far.words[id == 9 ? @ : id] = 1;", ["0x7000000", "id"], &["(9, 0, 0)", "outside any live buffer"]),
    ("address_just_past", "results[id] = far.words[id@];", [" + 1", ""], &["(63, 0, 0) of group (3, 0, 0) reads"]),
    ("neighbour", "tile[own] = id; @ results[id] = tile[own ^ 1];", ["", "barrier();"], &["data race", "reads `tile`"]),
    (
        "fence_is_no_barrier",
        "tile[own] = id; @ results[id] = tile[63 - own];",
        ["memoryBarrierShared();", "barrier();"],
        &["data race"],
    ),
    (
        "overwritten",
        "tile[own] = id; barrier(); uint x = tile[own ^ 32]; @ tile[own] = x + 1;",
        ["", "barrier();"],
        &["data race"],
    ),
    ("two_writers", "if (own < 2) total = @;", ["own", "7"], &["data race", "writes `total`"]),
    (
        "cleared_late",
        "if (own == 0) total = 0; @ atomicAdd(total, 1);",
        ["", "barrier();"],
        &["data race", "invocation (0, 0, 0) used it"],
    ),
    ("bytes", "small[own@] = uint8_t(own);", [" & ~1", ""], &["data race", "writes `small`"]),
    (
        "subgroups",
        "tile[own] = id; subgroupBarrier(); results[id] = tile[own ^ @];",
        ["32", "1"],
        &["data race", "subgroup"],
    ),
    ("groups_write", "results[@] = id;", ["own", "id"], &["data race", "writes `results`", "of the same dispatch"]),
    (
        "groups_read_ahead",
        "if (id < 192) results[id] = alias[id@] + 1;",
        [" + 64", ""],
        &["data race", "of the same dispatch"],
    ),
    ("groups_bytes", "bytes[4 * own + id / 64@] = uint8_t(id + 1);", [" / 2", ""], &["data race", "writes `bytes`"]),
    (
        "unwritten",
        "if (own < @) tile[own] = 1; barrier(); results[id] = tile[own];",
        ["63", "64"],
        &["uninitialised", "(63, 0, 0)"],
    ),
    // In each of these, only the last word of a structure or a vector is at fault.
    (
        "structure_write",
        "if (id == 0) @ = Trio(1, 2, 3);",
        ["straddling", "fitting"],
        &["out of range", "writes", "1024"],
    ),
    (
        "structure_read",
        "if (id == 0) { Trio t = @; results[0] = t.a + t.b + t.c; }",
        ["straddling", "fitting"],
        &["out of range", "reads", "1024"],
    ),
    (
        "vector_neighbour",
        "wide[own] = uvec4(0); barrier(); wide[own].w = id + 1; @ results[id] = sum(wide[own ^ 32]);",
        ["", "barrier();"],
        &["data race", "`wide`"],
    ),
    (
        "vector_writers",
        "if (own < 2) wide[0] = uvec4(1, 2, 3, @);",
        ["own", "4"],
        &["data race", "writes `wide` at byte 12"],
    ),
    (
        "vector_unwritten",
        "wide[own].@ = id.xxxx.@; results[id] = sum(wide[own]);",
        ["xyz", "xyzw"],
        &["uninitialised", "`wide`"],
    ),
    (
        "vector_groups",
        "if (own == 0) quads[0] = uvec4(1, 2, 3, @);",
        ["id", "4"],
        &["data race", "writes `quads`", "byte 12"],
    ),
    (
        "early_return",
        "if (@ >= 200) return; barrier(); results[id] = 1;",
        ["id", "id - own"],
        &["barrier that invocation (8, 0, 0)"],
    ),
    ("uneven_loop", "for (uint i = @; i < 70; i += 64) barrier();", ["own", "0"], &["divergent barrier"]),
];

pub fn add(cases: &mut Cases) {
    for &(name, body, [wrong, right], phrases) in PLANTED {
        let case = move |gpu: &Gpu| {
            assert_eq!(run(gpu, "-g", &body.replace('@', right)), [""; 0]);
            let reports = run(gpu, ["-g", "-gV"][fastrand::usize(..2)], &body.replace('@', wrong));
            let says_all = |report: &String| phrases.iter().all(|phrase| report.contains(phrase));
            let names_place =
                |report: &String| report.contains(r#"pipeline "mine""#) && report.contains("planted.comp:100");
            assert!(
                reports.iter().any(says_all) && reports.iter().all(names_place) && reports.len() <= 2,
                "{reports:#?}"
            );
        };
        cases.add(name, case).checked();
    }
    cases.add("straddling_store", straddling_store).checked();
    cases.add("destroyed_buffer", destroyed_buffer).checked();
    cases.add("vertices_and_pixels", vertices_and_pixels).checked();
}

/// A place is reported once for each device, so each module differs from the last.
fn compile(stage: &str, debug_info: &str, source: &str) -> Vec<u32> {
    let mut spirv =
        shader::translate("glslangValidator", &["-V", debug_info, "-S", stage, "--target-env", "vulkan1.2"], source);
    spirv[3] += fastrand::u32(..1 << 20);
    spirv
}

fn run(gpu: &Gpu, debug_info: &str, body: &str) -> Vec<String> {
    let far = gpu.zeroed(4 * WORDS);
    run_with(gpu, &compile("comp", debug_info, &format!("{FRAME}{body}\n}}")), far.address())
}

/// Dispatches twice, which neither races nor repeats a report.
fn run_with(gpu: &Gpu, spirv: &[u32], address: u64) -> Vec<String> {
    let (results, image) = (gpu.zeroed(4 * WORDS), gpu.image(image_info(vk::Format::R32_UINT, [64, GROUPS, 1])));
    let view = image.view(vk::ImageViewType::TYPE_2D);
    let set = gpu.descriptor_set(&[results.storage(), view.storage()]);
    let pipeline = gpu.pipeline(spirv, &[&set]);
    gpu.set_name(&pipeline, c"mine");
    for _ in 0..2 {
        gpu.run(|commands| _ = commands.bind(&pipeline, &[&set]).push(0, &[address]).dispatch([GROUPS, 1, 1]));
    }
    gpu.take_messages()
}

/// The checks change no result: the words that are in range are written, as they are without them.
fn straddling_store(gpu: &Gpu) {
    let results = gpu.zeroed(4 * WORDS);
    let spirv = compile("comp", "-g", &format!("{FRAME}if (id == 0) straddling = Trio(1, 2, 3); }}"));
    let image = gpu.image(image_info(vk::Format::R32_UINT, [1; 3]));
    gpu.compute(&spirv, &[results.storage(), image.view(vk::ImageViewType::TYPE_2D).storage()], &[0; 2], [1; 3]);
    assert_eq!((gpu.take_messages().len(), &results.read::<u32>()[WORDS - 2..]), (1, &[1, 2][..]));
}

fn destroyed_buffer(gpu: &Gpu) {
    let address = gpu.zeroed(1 << 24).address();
    let reports = run_with(gpu, &compile("comp", "-g0", &format!("{FRAME}far.words[id] = 1; }}")), address);
    assert!(reports.len() == 1 && reports[0].contains(", word ") && reports[0].contains("live buffer"), "{reports:#?}");
}

/// The target's odd size leaves helpers outside it, whose reads are nobody's fault.
fn vertices_and_pixels(gpu: &Gpu) {
    const VERTEX: &str = "#version 450
        layout(binding = 0) uniform Corners { vec4 corners[3]; };
        void main() { gl_Position = corners[gl_VertexIndex]; }";
    const FRAGMENT: &str = "#version 450
        layout(binding = 1) readonly buffer Shades { float shades[]; };
        layout(location = 0) out vec4 colour;
        void main() { colour = vec4(dFdx(shades[int(gl_FragCoord.y) * 7 + int(gl_FragCoord.x)])); }";
    let (target, corners) = (
        gpu.image(target_info(vk::Format::R8G8B8A8_UNORM, [7, 5])),
        gpu.upload(&[[-1f32, -1.0, 0.0, 1.0], [3.0, -1.0, 0.0, 1.0], [-1.0, 3.0, 0.0, 1.0]]),
    );
    let rendering = gpu.rendering(PassKind::Dynamic, Pass::over(vec![target.overwritten()]));
    let draw = |vertices: std::ops::Range<u32>, shades: Binding| {
        let set = gpu.descriptor_set(&[corners.uniform(), shades]);
        let graphics =
            Graphics::new(compile("vert", "-g", VERTEX), Some(compile("frag", "-g", FRAGMENT)), &[], State::default());
        let pipeline = rendering.pipeline(0, &graphics, &[&set]);
        gpu.run(|commands| {
            commands
                .render(&rendering, |commands, _| _ = commands.bind(&pipeline, &[&set]).draw(vertices.clone(), 0..1));
        });
        gpu.take_messages().concat()
    };
    let shades = gpu.zeroed(4 * 35);
    assert_eq!(draw(0..3, shades.storage()), "");
    let report = draw(0..3, shades.storage().range(0, 4 * 34));
    assert!(report.contains("fragment shader") && report.contains(":4: pixel (6, 4) reads `shades`"), "{report}");
    let report = draw(1..4, shades.storage());
    assert!(report.contains("vertex 3 of instance 0 reads `corners` at index 3"), "{report}");
}
