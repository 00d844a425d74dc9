//! What a fragment shader sees and does.

use std::array::from_fn;

use scoria_harness::Gpu;
use scoria_harness::graphics::State;
use scoria_harness::vk::{self, CompareOp, StencilOp};

use super::reference::sample_position;
use super::shaders::{Fragment, Output, Shading};
use super::shapes::{SIZE, Vertex, cell, level_triangles, specks, triangles};
use super::trial::{Draw, LEVELS_SIDE, Trial};
use super::{DEPTH_STENCIL, FLOATS, add_cases, between, needs};
use crate::case::Cases;
use crate::images::bounds::Texel;

pub fn add(cases: &mut Cases) {
    add_cases!(cases => perspective, without_perspective, coordinates, derivatives, implicit_level);
    add_cases!(cases => discard, discard_beside_derivatives, demote);
    add_cases!(cases => helpers_store_nothing, written_depth, late_tests, early_tests);
    add_cases!(cases => centroid, each_sample, interpolation_functions, sample_masks);
}

fn check(gpu: &Gpu, shading: Shading) {
    Trial::of(&[FLOATS]).check(gpu, &[Draw::shaded(shading, [triangles(8), specks(SIZE, 20)].concat())]);
}

fn perspective(gpu: &Gpu) {
    check(gpu, Shading::SMOOTH);
}

fn without_perspective(gpu: &Gpu) {
    let reference = |fragment: &Fragment<'_>| fragment.primitive.colour_without_perspective(fragment.at).into();
    check(gpu, Shading { interpolation: "noperspective", reference, ..Shading::SMOOTH });
}

fn coordinates(gpu: &Gpu) {
    let reference = |&Fragment { primitive, at, .. }: &Fragment<'_>| {
        [at[0] / 32.0, at[1] / 32.0, primitive.depth(at), primitive.inverse_w(at)].into()
    };
    check(gpu, Shading::new("result = gl_FragCoord / vec4(32, 32, 1, 1);", reference));
}

/// The difference along an axis, within the fragment's quad.
fn derivative(fragment: &Fragment<'_>, axis: usize) -> Texel {
    let at = |side: f64| {
        fragment
            .colour_at(from_fn(|other| if other == axis { side - f64::from(fragment.pixel[axis] % 2) } else { 0.0 }))
    };
    from_fn(|channel| at(1.0)[channel] - at(0.0)[channel])
}

/// Helper lanes lie outside the triangle, where perspective could put the horizon. So it is slight here.
fn gentle_triangles() -> Vec<Vertex> {
    let mut vertices = level_triangles(10);
    for vertex in &mut vertices {
        let w = between(1.0, 1.1);
        vertex.position = vertex.position.map(|value| value * w);
    }
    vertices
}

fn derivatives(gpu: &Gpu) {
    let fine =
        Shading::new("result = vec4(dFdxFine(colour.rg), dFdyFine(colour.b), fwidthFine(colour.a));", |fragment| {
            let (across, down) = (derivative(fragment, 0), derivative(fragment, 1));
            [across[0], across[1], down[2], across[3].abs() + down[3].abs()].into()
        });
    Trial::of(&[FLOATS]).check(gpu, &[Draw::shaded(fine, gentle_triangles())]);
    let body = "result = vec4(dFdx(colour.r), dFdxCoarse(colour.g), dFdyCoarse(colour.b), fwidth(colour.a));";
    let affine = [level_triangles(8), specks(SIZE, 20)].concat();
    Trial::of(&[FLOATS]).check(gpu, &[Draw::shaded(Shading { body, ..fine }, affine)]);
}

fn implicit_level(gpu: &Gpu) {
    let body = "vec2 lod = textureQueryLod(levels, colour.xy) / 8;
        result = vec4(texture(levels, colour.xy).r, texture(levels, colour.xy, 1.5).r, lod);";
    let shading = Shading::new(body, |fragment| {
        let texels =
            [0, 1].map(|axis| derivative(fragment, axis)).map(|[u, v, ..]| u.hypot(v) * f64::from(LEVELS_SIDE));
        let (level, last) = (texels[0].max(texels[1]).log2(), f64::from(LEVELS_SIDE.ilog2()));
        let result = [level.clamp(0.0, last), (level + 1.5).clamp(0.0, last), level.clamp(0.0, last), level];
        // Vulkan lets a device approximate the logarithm.
        Output { error: 0.13 / 8.0, ..result.map(|level| level / 8.0).into() }
    });
    let cells = (0..63).flat_map(|number| {
        let (spans, turn) = ([(); 2].map(|()| between(-5.0, 2.5).exp2()), number % 2);
        cell(number, |vertex, corner| {
            vertex.coloured(from_fn(|axis| corner[(axis + turn) % 2] as f32 * spans[axis % 2]))
        })
    });
    Trial::of(&[FLOATS]).check(gpu, &[Draw::shaded(shading, cells.collect())]);
}

fn is_dropped(fragment: &Fragment<'_>) -> bool {
    (fragment.pixel[0] + 2 * fragment.pixel[1]).is_multiple_of(3)
}

fn dropped_if(is_dropped: bool, output: Output) -> Output {
    Output { mask: if is_dropped { 0 } else { u32::MAX }, ..output }
}

/// Depth and stencil both change where a fragment passes, and stencil also where it fails.
fn marking() -> State {
    let face = vk::StencilOpState::default().compare_op(CompareOp::ALWAYS).write_mask(0xff);
    let face = face.pass_op(StencilOp::INCREMENT_AND_WRAP).depth_fail_op(StencilOp::INVERT);
    State::default().depth(CompareOp::LESS).stencil(face, face)
}

fn check_with_tests(gpu: &Gpu, shading: Shading) {
    Trial::with_depth(DEPTH_STENCIL).check(gpu, &[Draw::new(marking(), level_triangles(12)).with(shading)]);
}

fn discard(gpu: &Gpu) {
    let body = "if (colour.r < 0.45) discard; result = colour;";
    check_with_tests(
        gpu,
        Shading::new(body, |fragment| dropped_if(fragment.colour()[0] < 0.45, fragment.colour().into())),
    );
    let body =
        "for (int i = 0; i < int(gl_FragCoord.x); i++) { if (i == int(gl_FragCoord.y)) discard; } result = colour;";
    check_with_tests(
        gpu,
        Shading::new(body, |fragment| dropped_if(fragment.pixel[1] < fragment.pixel[0], fragment.colour().into())),
    );
}

/// A discarded lane that stays to serve its quad stores nothing, and enters no loop that would not end for it.
fn discard_beside_derivatives(gpu: &Gpu) {
    needs!(gpu, v10.fragment_stores_and_atomics);
    let body = "float slope = dFdxFine(colour.r);
        uint step = (uint(gl_FragCoord.x) + 2u * uint(gl_FragCoord.y)) % 3u, kept;
        if (step < 2u) { if (step == 0u) discard; else kept = 0x100u; tally(kept); } else tally(0x10000u);
        for (uint at = 0u; at < 4u; at += step) tally(1u);
        result = vec4(0.5 + slope, colour.gba);";
    let shading = Shading::new(body, |fragment| {
        let [_, green, blue, alpha] = fragment.colour();
        let tally = [0, 0x104, 0x10002][(fragment.pixel[0] + 2 * fragment.pixel[1]) as usize % 3];
        dropped_if(
            is_dropped(fragment),
            Output { tally, ..[0.5 + derivative(fragment, 0)[0], green, blue, alpha].into() },
        )
    });
    check_with_tests(gpu, shading);
}

/// A demoted lane still serves its quad's derivatives, knows what it is, and stores nothing more.
fn demote(gpu: &Gpu) {
    needs!(gpu, v13.shader_demote_to_helper_invocation, v10.fragment_stores_and_atomics);
    let body = "tally(1);
        bool is_dropped = (int(gl_FragCoord.x) + 2 * int(gl_FragCoord.y)) % 3 == 0;
        if (is_dropped) demote;
        tally(0x100);
        float doubts = is_dropped && !helperInvocationEXT() ? 9.0 : 0.0;
        result = vec4(0.5 + dFdxFine(colour.r + doubts), 0.5 + dFdyFine(colour.g + doubts), helperInvocationEXT(), 1);";
    let shading = Shading::new(body, |fragment| {
        let result = [0.5 + derivative(fragment, 0)[0], 0.5 + derivative(fragment, 1)[1], 0.0, 1.0];
        dropped_if(
            is_dropped(fragment),
            Output { tally: if is_dropped(fragment) { 1 } else { 0x101 }, ..result.into() },
        )
    });
    check_with_tests(gpu, shading);
}

fn helpers_store_nothing(gpu: &Gpu) {
    needs!(gpu, v10.fragment_stores_and_atomics);
    let body = "tally(1); result = vec4(dFdx(gl_FragCoord.xy), dFdy(gl_FragCoord.y), gl_HelperInvocation);";
    let shading = Shading::new(body, |_| Output { tally: 1, ..[1.0, 0.0, 1.0, 0.0].into() });
    let draws = [Draw::shaded(shading, specks(SIZE, 80))];
    Trial::of(&[FLOATS]).check(gpu, &draws);
    let tally_only = Shading::new("tally(3);", |_| Output { tally: 3, ..[0.0; 4].into() });
    Trial::of(&[]).check(gpu, &[Draw::shaded(tally_only, triangles(9))]);
}

fn written_depth(gpu: &Gpu) {
    let reference = |fragment: &Fragment<'_>| Output { depth: Some(fragment.colour()[1]), ..fragment.colour().into() };
    check_with_tests(gpu, Shading::new("gl_FragDepth = colour.g; result = colour;", reference));
}

const STORING: Shading = Shading::new(
    "tally(1);
    if ((int(gl_FragCoord.x) + 2 * int(gl_FragCoord.y)) % 3 == 0) discard;
    tally(0x100);
    result = colour;",
    |fragment| {
        dropped_if(
            is_dropped(fragment),
            Output { tally: if is_dropped(fragment) { 1 } else { 0x101 }, ..fragment.colour().into() },
        )
    },
);

/// A shader that stores runs even where it then fails the tests.
fn late_tests(gpu: &Gpu) {
    needs!(gpu, v10.fragment_stores_and_atomics);
    check_with_tests(gpu, STORING);
}

/// If it asks for early tests, it does not; and a discard is too late to keep depth and stencil.
fn early_tests(gpu: &Gpu) {
    needs!(gpu, v10.fragment_stores_and_atomics);
    check_with_tests(gpu, Shading { has_early_tests: true, ..STORING });
}

fn check_samples(gpu: &Gpu, state: State, shading: Shading) {
    Trial::default().multisampled().check(gpu, &[Draw::new(state, level_triangles(9)).with(shading)]);
}

/// The colours are the weights of the corners, none of which is negative within the triangle.
fn centroid(gpu: &Gpu) {
    let mut vertices = [triangles(5), specks(SIZE, 30)].concat();
    (0..)
        .zip(&mut vertices)
        .for_each(|(index, vertex)| vertex.colour = from_fn(|corner| f32::from(index % 3 == corner)));
    let qualified =
        Shading::new("result = vec4(step(-0.001, colour.rgb), colour.r + colour.g + colour.b);", |_| [1.0; 4].into());
    Trial::default()
        .multisampled()
        .check(gpu, &[Draw::shaded(Shading { interpolation: "centroid", ..qualified }, vertices.clone())]);
    needs!(gpu, v10.sample_rate_shading);
    let called = Shading { body: "result = step(-0.001, interpolateAtCentroid(colour));", ..qualified };
    Trial::default().multisampled().check(gpu, &[Draw::shaded(called, vertices)]);
}

fn each_sample(gpu: &Gpu) {
    needs!(gpu, v10.sample_rate_shading, v10.fragment_stores_and_atomics);
    check_samples(gpu, State::default(), Shading { interpolation: "sample", ..Shading::SMOOTH });
    let built_ins = Shading::new(
        "tally(1); result = vec4(gl_SamplePosition, gl_SampleID / 4.0, gl_SampleMaskIn[0] / 15.0);",
        |fragment| {
            let [x, y] = sample_position(4, fragment.sample);
            Output { tally: 1, ..[x, y, fragment.sample as f64 / 4.0, f64::from(fragment.coverage) / 15.0].into() }
        },
    );
    check_samples(gpu, State::default(), built_ins);
    let mut forced = State::default();
    forced.multisample = forced.multisample.sample_shading_enable(true).min_sample_shading(1.0);
    check_samples(gpu, forced, Shading::new("tally(1); result = vec4(1);", |_| Output { tally: 1, ..[1.0; 4].into() }));
}

fn interpolation_functions(gpu: &Gpu) {
    needs!(gpu, v10.sample_rate_shading);
    let body = "result = vec4(interpolateAtOffset(colour, vec2(0.25, -0.375)).rg,
        interpolateAtSample(colour, int(gl_FragCoord.x) % 4).ba);";
    let shading = Shading::new(body, |fragment| {
        let at_sample = fragment.colour_at(sample_position(4, fragment.pixel[0] as usize % 4).map(|value| value - 0.5));
        let at_offset = fragment.colour_at([0.25, -0.375]);
        [at_offset[0], at_offset[1], at_sample[2], at_sample[3]].into()
    });
    check_samples(gpu, State::default(), shading);
}

fn sample_masks(gpu: &Gpu) {
    let body = "gl_SampleMask[0] = int(gl_FragCoord.x) + int(gl_FragCoord.y);
        result = vec4(colour.rgb, gl_SampleMaskIn[0] / 15.0);";
    let shading = Shading::new(body, |fragment| {
        let [red, green, blue, _] = fragment.colour();
        Output {
            mask: fragment.pixel[0] + fragment.pixel[1],
            ..[red, green, blue, f64::from(fragment.coverage) / 15.0].into()
        }
    });
    check_samples(gpu, State::default(), shading);
    check(gpu, shading);
    check_samples(gpu, State { sample_mask: 0b0110, ..State::default() }, Shading::SMOOTH);
}
