//! Depth, stencil, blending and multisampling.

use std::array::from_fn;

use scoria_harness::Gpu;
use scoria_harness::graphics::{Blend, State, blend, opaque};
use scoria_harness::vk::{
    self, BlendFactor, BlendOp, CompareOp, FormatFeatureFlags as Feature, ImageAspectFlags, StencilOp,
};

use super::geometry::translucent;
use super::shaders::Shading;
use super::shapes::{SIZE, any_colour, any_vertices, cell, level_triangles, rectangle, specks, triangles};
use super::trial::{Draw, Trial};
use super::{DEPTH_STENCIL, FLOATS, RGBA8, add_cases, add_dynamic_cases, between, needs, shuffled};
use crate::case::{Cases, assert_same, require};
use crate::images::format::{Class, Format, Numeric};
use crate::images::is_strict;

const ONE_SOURCE_FACTORS: i32 = 15;
const ALL_FACTORS: i32 = 19;
const HALVES: vk::Format = vk::Format::R16G16B16A16_SFLOAT;

pub fn add(cases: &mut Cases) {
    add_cases!(cases => depth_comparisons, depth_order, depth_without_a_shader, depth_bias, depth_bounds);
    add_cases!(cases => least_depth_bias, stencil_operations, missing_aspects);
    add_cases!(cases => every_format, blends_in_every_format, blend_factors, dual_source);
    add_cases!(cases => logic_operations, write_masks, eight_targets);
    add_cases!(cases => multisampled_coverage, multisampled_tests, alpha_to_coverage, alpha_to_one);
    add_dynamic_cases!(cases => depth_without_a_shader, blend_factors, logic_operations, write_masks, eight_targets);
    add_dynamic_cases!(cases => multisampled_coverage, alpha_to_coverage, alpha_to_one);
    for (name, body) in [("every_format", every_format as fn(&Gpu)), ("blends_in_every_format", blends_in_every_format)]
    {
        super::add_case(cases, &format!("{name}::maintenance5"), body).needs(vk::KHR_MAINTENANCE5_NAME).scoria_only();
    }
}

fn depth_formats(gpu: &Gpu, aspect: ImageAspectFlags) -> impl Iterator<Item = Trial> {
    let formats = Format::all(gpu)
        .filter(move |format| format.aspect == aspect && format.supports(gpu, Feature::DEPTH_STENCIL_ATTACHMENT));
    formats.map(|format| Trial::with_depth(format.name))
}

fn depth_comparisons(gpu: &Gpu) {
    let draw = |choice: i32| {
        let mut state = State::default().depth(CompareOp::from_raw(choice % 8));
        state.tests = state.tests.depth_write_enable(choice / 8 != 1).depth_test_enable(choice < 16);
        Draw::new(state, level_triangles(2))
    };
    depth_formats(gpu, ImageAspectFlags::DEPTH)
        .for_each(|trial| trial.check(gpu, &Vec::from_iter(shuffled(17).into_iter().map(draw))));
}

/// Sloping triangles cut through each other, and a second draw of them finds the very same depths.
fn depth_order(gpu: &Gpu) {
    for trial in depth_formats(gpu, ImageAspectFlags::DEPTH) {
        let (trial, vertices) = (Trial { clears: true, ..trial }, triangles(12));
        let first = Draw::new(State::default().depth(CompareOp::LESS), vertices.clone());
        trial.check(gpu, std::slice::from_ref(&first));
        let unseen = Draw { state: first.state.clone().blend(Blend::default()), ..first.clone() };
        let again =
            Draw::new(State::default().depth(CompareOp::EQUAL), vertices.chunks(3).rev().flatten().copied().collect());
        let [once, twice] =
            [&[first][..], &[unseen, again]].map(|draws| trial.draw_on_black(gpu, draws).planes.swap_remove(0));
        assert_same(&twice, &once, format!("{:?}, after a pass for depth alone", trial.depth_stencil));
    }
}

fn depth_without_a_shader(gpu: &Gpu) {
    let draw = Draw::new(State::default().depth(CompareOp::GREATER), triangles(12))
        .with(Shading { body: "", ..Shading::SMOOTH });
    Trial { depth_stencil: vk::Format::D16_UNORM, ..Trial::of(&[]) }.check(gpu, &[draw]);
}

/// A bias of one unit always tells two copies of a sloping triangle apart.
fn least_depth_bias(gpu: &Gpu) {
    for trial in
        depth_formats(gpu, ImageAspectFlags::DEPTH).filter(|trial| trial.depth_planes()[0].numeric == Numeric::UNorm)
    {
        let vertices = rectangle([0; 2], SIZE, |mut vertex, [x, _]| {
            vertex.position[2] = 0.3 + 0.2 * x as f32;
            vertex
        });
        let first = Draw::new(State::default().depth(CompareOp::ALWAYS), vertices);
        let unseen = Draw { state: first.state.clone().blend(Blend::default()), ..first.clone() };
        let mut biased = Draw { state: State::default().depth(CompareOp::GREATER), ..first.clone() };
        biased.state.raster = biased.state.raster.depth_bias_enable(true).depth_bias_constant_factor(1.0);
        let [once, twice] =
            [&[first][..], &[unseen, biased]].map(|draws| trial.draw_on_black(gpu, draws).planes.swap_remove(0));
        assert_same(&twice, &once, format!("{:?}", trial.depth_stencil));
    }
}

fn depth_bias(gpu: &Gpu) {
    let clamp = if gpu.features.v10.depth_bias_clamp != 0 { 0.01 } else { 0.0 };
    for (format, unit) in [(vk::Format::D32_SFLOAT, 300_000.0), (vk::Format::D16_UNORM, 900.0)] {
        let biases = [
            [1.0, 0.0, 0.0],
            [-1.0, 0.0, 0.0],
            [0.0, 1.5, 0.0],
            [-1.0, -0.5, 0.0],
            [1.0, 1.0, clamp],
            [-1.0, -1.0, -clamp],
            [1.0; 3],
        ];
        let draws = biases.into_iter().enumerate().map(|(index, [constant, slope, clamp])| {
            let mut state = State::default().depth(CompareOp::ALWAYS);
            let raster = state.raster.depth_bias_enable(index + 1 < biases.len()).depth_bias_clamp(clamp % 1.0);
            state.raster = raster.depth_bias_constant_factor(constant * unit).depth_bias_slope_factor(slope);
            let sloping = |number| {
                cell(number, |mut vertex, _| {
                    vertex.position[2] = between(0.65, 0.8);
                    vertex
                })
            };
            Draw::new(state, (9 * index..9 * index + 9).flat_map(sloping).collect())
        });
        Trial::with_depth(format).check(gpu, &Vec::from_iter(draws));
    }
}

fn depth_bounds(gpu: &Gpu) {
    needs!(gpu, v10.depth_bounds);
    let draw = |(low, high, state): (f32, f32, State)| {
        // lavapipe gets depth wrong when it is written under this test.
        let tests = state.tests.depth_write_enable(is_strict(gpu));
        let tests = tests.depth_bounds_test_enable(true).min_depth_bounds(low).max_depth_bounds(high);
        Draw::new(State { tests, ..state }, level_triangles(5))
    };
    let draws = [(0.1, 0.5, State::default()), (0.3, 0.9, State::default().depth(CompareOp::LESS))].map(draw);
    depth_formats(gpu, ImageAspectFlags::DEPTH).for_each(|trial| trial.check(gpu, &draws));
}

/// Between them, eight states have every comparison and operation in every place, for each face.
pub fn stencil_states() -> Vec<State> {
    let [front, back] = [(); 2].map(|()| [(); 4].map(|()| shuffled(8)));
    let face = |choices: &[Vec<i32>; 4], index: usize| {
        let [fail_op, pass_op, depth_fail_op] = from_fn(|place| StencilOp::from_raw(choices[place][index]));
        let [compare_mask, write_mask] =
            [3, 0xff].map(|usual| if fastrand::bool() { usual } else { fastrand::u32(..) });
        let compare_op = CompareOp::from_raw(choices[3][index]);
        vk::StencilOpState {
            fail_op,
            pass_op,
            depth_fail_op,
            compare_op,
            compare_mask,
            write_mask,
            reference: fastrand::u32(..256),
        }
    };
    (0..8)
        .map(|index| State::default().depth(CompareOp::LESS).stencil(face(&front, index), face(&back, index)))
        .collect()
}

fn stencil_operations(gpu: &Gpu) {
    for trial in depth_formats(gpu, ImageAspectFlags::STENCIL) {
        trial.check(
            gpu,
            &Vec::from_iter(stencil_states().into_iter().map(|state| Draw::new(state, level_triangles(5)))),
        );
    }
}

/// A test whose aspect has no attachment always passes.
fn missing_aspects(gpu: &Gpu) {
    let never = vk::StencilOpState::default().compare_op(CompareOp::NEVER);
    let draws = [Draw::new(State::default().depth(CompareOp::LESS).stencil(never, never), triangles(6))];
    [Trial::default(), Trial::with_depth(vk::Format::D32_SFLOAT)].iter().for_each(|trial| trial.check(gpu, &draws));
}

/// Trials of four targets each, which between them have every colour format with a feature. Each has one class.
fn colour_formats(gpu: &Gpu, feature: Feature) -> Vec<Trial> {
    // lavapipe offers signed formats with two bits of alpha, and spoils that alpha.
    let is_sound = |format: &Format| is_strict(gpu) || !format!("{:?}", format.name).ends_with("10_SNORM_PACK32");
    let all = Vec::from_iter(
        Format::all(gpu).filter(|format| format.is_colour() && format.supports(gpu, feature) && is_sound(format)),
    );
    let classes = Class::ALL.map(|class| Vec::from_iter(all.iter().copied().filter(|format| format.class() == class)));
    classes
        .iter()
        .flat_map(|class| class.chunks(4))
        .map(|colours| Trial { colours: colours.to_vec(), ..Trial::default() })
        .collect()
}

fn every_format(gpu: &Gpu) {
    for trial in colour_formats(gpu, Feature::COLOR_ATTACHMENT) {
        let any = |_| match trial.colours[0].class() {
            Class::Float => between(-1.2, 1.2),
            // An integer outside its channel's range is undefined, and the channels rotate.
            _ => {
                let each = trial.colours.iter().flat_map(|format| {
                    let texel = format.any_texel_to_store();
                    (0..4)
                        .filter(move |&channel| format.complete([9.0; 4])[channel] == 9.0)
                        .map(move |channel| texel[channel])
                });
                // This is the largest float below 2³¹.
                (each.min_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap_or_default() as f32).min(2_147_483_520.0)
            }
        };
        let cells = (0..63).flat_map(|number| {
            let colour = from_fn(any);
            cell(number, |vertex, _| vertex.coloured(colour))
        });
        trial.check(gpu, &[Draw::shaded(Shading::FLAT, cells.collect())]);
    }
}

fn blends_in_every_format(gpu: &Gpu) {
    let state = State::default()
        .blend(blend(BlendFactor::SRC_ALPHA, BlendFactor::DST_ALPHA).dst_alpha_blend_factor(BlendFactor::SRC_COLOR));
    for mut trial in colour_formats(gpu, Feature::COLOR_ATTACHMENT_BLEND) {
        // A shared exponent ties each channel's precision to the others'.
        trial.colours.retain(|format| format.name != vk::Format::E5B9G9R9_UFLOAT_PACK32);
        trial.check(gpu, &[Draw::new(state.clone(), rectangle([1, 2], [25, 19], |vertex, _| vertex))]);
    }
}

/// Puts every factor below `count` in each of the four places, under each operation that has factors in turn.
fn check_factors(gpu: &Gpu, trial: &Trial, count: i32) {
    let factors = [(); 4].map(|()| shuffled(count));
    let draw = |index: usize| {
        let [source, target, source_alpha, target_alpha] =
            from_fn(|place| BlendFactor::from_raw(factors[place][index % count as usize]));
        let operations =
            if index < count as usize { [index % 3, fastrand::usize(..3)] } else { [3 + index % 2, 4 - index % 2] };
        let [colour, alpha] = operations.map(|number| BlendOp::from_raw(number as i32));
        let blend = blend(source, target).src_alpha_blend_factor(source_alpha).dst_alpha_blend_factor(target_alpha);
        let state = State::default().blend(blend.color_blend_op(colour).alpha_blend_op(alpha));
        let cells = (3 * index..3 * index + 3)
            .flat_map(|number| cell(number, |vertex, _| vertex.coloured(from_fn(|_| between(-0.1, 1.1)))));
        Draw::new(State { blend_constants: any_colour(), ..state }, cells.collect())
    };
    trial.check(gpu, &Vec::from_iter((0..count as usize + 2).map(draw)));
}

fn blend_factors(gpu: &Gpu) {
    check_factors(
        gpu,
        &Trial::of(&[RGBA8, HALVES, vk::Format::B8G8R8A8_SRGB, vk::Format::R8G8_UNORM]),
        ONE_SOURCE_FACTORS,
    );
}

fn dual_source(gpu: &Gpu) {
    needs!(gpu, v10.dual_src_blend);
    check_factors(gpu, &Trial::default(), ALL_FACTORS);
}

/// They leave floats and sRGB as the shader wrote them.
fn logic_operations(gpu: &Gpu) {
    needs!(gpu, v10.logic_op);
    let kinds =
        [(vk::Format::R8G8B8A8_UINT, HALVES), (vk::Format::R8G8B8A8_SINT, FLOATS), (RGBA8, vk::Format::R8G8B8A8_SRGB)];
    for (format, other) in kinds {
        let any = |_| match Format::of(format).numeric {
            Numeric::UInt => f32::from(fastrand::u8(..)),
            Numeric::SInt => f32::from(fastrand::i8(..)),
            _ => f32::from(fastrand::u8(..)) / 255.0,
        };
        let draw = |number: usize| {
            let (state, colour) =
                (State { logic_op: Some(vk::LogicOp::from_raw(number as i32)), ..State::default() }, from_fn(any));
            Draw::new(state, cell(number, |vertex, _| vertex.coloured(colour))).with(Shading::FLAT)
        };
        Trial::of(&[format, other]).check(gpu, &Vec::from_iter((0..16).map(draw)));
    }
}

fn write_masks(gpu: &Gpu) {
    let draw = |mask: usize| {
        let blend = if fastrand::bool() { opaque() } else { translucent().blends[0] };
        let state = State::default().blend(blend.color_write_mask(vk::ColorComponentFlags::from_raw(mask as u32)));
        Draw::new(state, cell(mask, |vertex, _| vertex))
    };
    let formats =
        [vk::Format::B8G8R8A8_UNORM, HALVES, vk::Format::R5G6B5_UNORM_PACK16, vk::Format::A2B10G10R10_UNORM_PACK32];
    Trial::of(&formats).check(gpu, &Vec::from_iter((0..16).map(draw)));
}

fn eight_targets(gpu: &Gpu) {
    needs!(gpu, v10.independent_blend);
    require(gpu.properties.limits.max_color_attachments >= 8, "eight colour attachments");
    type Name = vk::Format;
    let formats = [
        RGBA8,
        HALVES,
        Name::R8_UNORM,
        Name::B8G8R8A8_SRGB,
        Name::R16G16_SFLOAT,
        Name::A2B10G10R10_UNORM_PACK32,
        FLOATS,
        Name::R32_SFLOAT,
    ];
    let any_factor = || BlendFactor::from_raw(fastrand::i32(0..ONE_SOURCE_FACTORS));
    let any = |index| {
        let blend = if index % 3 == 0 || index > 5 { opaque() } else { blend(any_factor(), any_factor()) };
        blend.color_write_mask(vk::ColorComponentFlags::from_raw(fastrand::u32(..16) | 1))
    };
    let state = State { blends: (0..8).map(any).collect(), blend_constants: any_colour(), ..State::default() };
    Trial::of(&formats).check(gpu, &[Draw::new(state, rectangle([2, 1], [26, 21], |vertex, _| vertex))]);
}

fn multisampled_coverage(gpu: &Gpu) {
    require(gpu.properties.limits.standard_sample_locations != 0, "standardSampleLocations");
    let mut points = any_vertices(SIZE, 12);
    points.iter_mut().for_each(|point| point.point_size = gpu.properties.limits.point_size_range[1].min(3.0));
    let draws = [
        Draw::new(translucent(), [triangles(8), specks(SIZE, 40)].concat()).with(Shading::FLAT),
        Draw::new(State::default(), level_triangles(2)),
        Draw::new(State::default().topology(vk::PrimitiveTopology::POINT_LIST), points),
    ];
    Trial::default().multisampled().check(gpu, &draws);
}

/// Each sample has its own depth and stencil, which later draws show.
fn multisampled_tests(gpu: &Gpu) {
    let trial = Trial::with_depth(DEPTH_STENCIL).multisampled();
    trial.check(gpu, &[Draw::new(State::default().depth(CompareOp::LESS), triangles(14)).with(Shading::FLAT)]);
    trial.check(gpu, &Vec::from_iter(stencil_states().into_iter().map(|state| Draw::new(state, level_triangles(5)))));
}

/// Vulkan fixes only the ends, and asks that coverage be in proportion between them.
fn alpha_to_coverage(gpu: &Gpu) {
    let mut state = State::default();
    state.multisample.alpha_to_coverage_enable = vk::TRUE;
    let mut vertices = triangles(14);
    vertices.iter_mut().for_each(|vertex| vertex.colour[3] = fastrand::bool().into());
    let trial = Trial::default().multisampled();
    trial.check(gpu, &[Draw::new(state.clone(), vertices).with(Shading::FLAT)]);
    for alpha in [0.26, 0.51, 0.76] {
        let draw =
            Draw::new(state.clone(), rectangle([0, 0], SIZE, |vertex, _| vertex.coloured([1.0, 1.0, 1.0, alpha])));
        let samples = trial.draw_on_black(gpu, &[draw]).planes.swap_remove(0);
        let share = samples.chunks(4).filter(|sample| sample[0] == u8::MAX).count() as f32 / (samples.len() / 4) as f32;
        assert!((share - alpha).abs() < 0.25, "an alpha of {alpha} covers {share} of the samples");
    }
}

fn alpha_to_one(gpu: &Gpu) {
    needs!(gpu, v10.alpha_to_one);
    let mut state = translucent();
    state.multisample.alpha_to_one_enable = vk::TRUE;
    Trial::default().multisampled().check(gpu, &[Draw::new(state, level_triangles(6))]);
}
