//! The reference's pixels: tests, shading and blending, one sample at a time. Where Vulkan allows more than one
//! outcome for a sample, it is marked as open and not compared.

use std::array::from_fn;

use scoria_harness::graphics::{Blend, State};
use scoria_harness::vk::{self, BlendFactor as Factor, BlendOp, CompareOp, StencilOp};

use super::primitive::{Point, Primitive, Verdict, assemble, nudged};
use super::shaders::{Fragment, Output};
use super::trial::{Draw, Trial};
use crate::images::bounds::Texel;
use crate::images::format::{ALPHA, Class, Format, Numeric};

/// Of single precision, over the few operations that interpolate a value.
const ROUNDING: f64 = 2e-5;

pub fn sample_position(samples: usize, sample: usize) -> Point {
    if samples == 1 { [0.5; 2] } else { [[0.375, 0.125], [0.875, 0.375], [0.125, 0.625], [0.625, 0.875]][sample] }
}

/// A value, and how far a device's may be from it.
pub type Near<T> = (T, f64);

#[derive(Clone)]
pub struct Sample {
    pub colours: Vec<Near<Texel>>,
    pub depth: Near<f64>,
    pub stencil: u8,
    pub is_open: bool,
}

pub struct Reference<'t> {
    trial: &'t Trial,
    depth_planes: Vec<Format>,
    /// By layer, row, column and sample.
    pub samples: Vec<Sample>,
    pub tallies: Vec<u32>,
    /// For each draw, the least and the most samples that pass.
    pub passed: Vec<[u64; 2]>,
}

impl<'t> Reference<'t> {
    pub fn draw(trial: &'t Trial, samples: Vec<Sample>, draws: &[Draw]) -> Self {
        let tallies = vec![0; (trial.size[0] * trial.size[1]) as usize];
        let mut reference = Self { trial, depth_planes: trial.depth_planes(), samples, tallies, passed: Vec::new() };
        for draw in draws {
            reference.passed.push([0; 2]);
            let indices =
                draw.indices.clone().map_or_else(|| (0..draw.vertices.len() as u32).collect(), |(list, _)| list);
            let views = (0..u32::BITS).filter(|view| trial.views >> view & 1 == 1).map(Some);
            for view in views.chain((trial.views == 0).then_some(None)) {
                for corners in assemble(draw.state.assembly.topology, &indices) {
                    reference.primitive(draw, &corners, view);
                }
            }
        }
        reference
    }

    fn primitive(&mut self, draw: &Draw, corners: &[u32], view: Option<u32>) {
        let mut vertices = Vec::from_iter(corners.iter().map(|&index| draw.vertices[index as usize]));
        if view.is_some_and(|view| view % 2 == 1) {
            vertices.iter_mut().for_each(|vertex| vertex.position[0] *= -1.0);
        }
        let (viewport, scissor) = self.trial.viewports(&draw.state)[vertices[0].viewport as usize];
        let layer = view.unwrap_or(vertices[0].layer);
        for primitive in Primitive::rasterised(vertices, &draw.state, viewport) {
            let span = |axis: usize, start: i32, length: u32| {
                let [low, high] = primitive.reach(axis);
                (low as u32).max(start as u32)..(high as u32).min(start as u32 + length).min(self.trial.size[axis])
            };
            let columns = span(0, scissor.offset.x, scissor.extent.width);
            for y in span(1, scissor.offset.y, scissor.extent.height) {
                columns.clone().for_each(|x| self.pixel(draw, &primitive, [x, y], layer));
            }
        }
    }

    fn pixel(&mut self, draw: &Draw, primitive: &Primitive, pixel @ [x, y]: [u32; 2], layer: u32) {
        let (count, [width, height]) = (self.trial.samples, self.trial.size);
        let place = |offset: Point| [f64::from(x) + offset[0], f64::from(y) + offset[1]];
        let covers = |sample| {
            Verdict::of(draw.state.sample_mask >> sample & 1 == 1)
                .min(primitive.covers(place(sample_position(count, sample))))
        };
        let covered = Vec::from_iter((0..count).map(covers));
        let coverage = (0..count).map(|sample| u32::from(covered[sample] != Verdict::No) << sample).sum();
        let is_per_sample = draw.shading.runs_for_each_sample() || draw.state.multisample.sample_shading_enable != 0;
        let mut tally = 0;
        for sample in (0..count).filter(|&sample| covered[sample] != Verdict::No) {
            let own = place(sample_position(count, sample));
            let (at, coverage) = if is_per_sample { (own, 1 << sample) } else { (place([0.5; 2]), coverage) };
            let fragment = Fragment { primitive, pixel, at, sample, coverage, layer };
            let (output, survives) = shade(draw, &fragment);
            let target = &mut self.samples[((layer * height + y) * width + x) as usize * count + sample];
            let depth = match output.depth {
                Some(depth) if !draw.shading.has_early_tests => (depth, output.error),
                _ => depth_at(primitive, &draw.state, self.trial.depth_stencil, own),
            };
            let reaches = covered[sample].min(if draw.shading.has_early_tests { Verdict::Yes } else { survives });
            let passes = if reaches == Verdict::Yes {
                test(target, &self.depth_planes, &draw.state, primitive.is_front, depth)
            } else {
                reaches
            };
            let [least, most] = self.passed.last_mut().expect("a draw has begun");
            (*least, *most) = (*least + u64::from(passes == Verdict::Yes), *most + u64::from(passes != Verdict::No));
            if passes != Verdict::No || !draw.shading.has_early_tests {
                tally = if is_per_sample { tally + output.tally } else { output.tally };
            }
            match passes.min(survives) {
                Verdict::Yes => write(target, &self.trial.colours, &draw.state, &output),
                Verdict::Maybe => target.is_open = true,
                Verdict::No => target.is_open |= passes == Verdict::Maybe,
            }
        }
        self.tallies[(y * width + x) as usize] += tally;
    }
}

/// The shader's output, with the error that moving the fragment shows; and whether its sample survives.
fn shade(draw: &Draw, fragment: &Fragment<'_>) -> (Output, Verdict) {
    let mut output = (draw.shading.reference)(fragment);
    let is_kept = |output: &Output| output.mask >> fragment.sample & 1 == 1;
    let (mut survives, mut spread) = (Verdict::of(is_kept(&output)), 0.0f64);
    for at in nudged(fragment.at, fragment.primitive.slack()) {
        let other = (draw.shading.reference)(&Fragment { at, ..*fragment });
        spread = (0..4).map(|channel| (other.result[channel] - output.result[channel]).abs()).fold(spread, f64::max);
        if is_kept(&other) != is_kept(&output) {
            survives = Verdict::Maybe;
        }
    }
    output.error += spread + ROUNDING;
    if draw.state.multisample.alpha_to_coverage_enable != 0 {
        survives = survives.min(Verdict::positive(output.result[ALPHA] - 0.5, 0.499));
    }
    (output, survives)
}

fn depth_at(primitive: &Primitive, state: &State, format: vk::Format, point @ [x, y]: Point) -> Near<f64> {
    let mut depth = primitive.depth(point);
    let [across, down] = [[x + 1.0, y], [x, y + 1.0]].map(|next| (primitive.depth(next) - depth).abs());
    let mut error = if primitive.is_level() { 0.0 } else { (across + down) * primitive.slack() + ROUNDING };
    let raster = &state.raster;
    if raster.depth_bias_enable != 0 {
        // Biased cases keep floats between a half and one. A fixed-point unit may be one step or two.
        let units = if format == vk::Format::D16_UNORM { [1.0 / 65536.0, 2.0 / 65536.0] } else { [(-24f64).exp2(); 2] };
        let [least, most] = [(across.max(down), units[0]), (across.hypot(down), units[1])].map(|(slope, unit)| {
            let bias =
                slope * f64::from(raster.depth_bias_slope_factor) + unit * f64::from(raster.depth_bias_constant_factor);
            match f64::from(raster.depth_bias_clamp) {
                0.0 => bias,
                limit @ ..0.0 => bias.max(limit),
                limit => bias.min(limit),
            }
        });
        (depth, error) = (depth + (least + most) / 2.0, error + (most - least).abs() / 2.0 + ROUNDING);
    }
    let [near, far] = [primitive.viewport.min_depth, primitive.viewport.max_depth].map(f64::from);
    (if raster.depth_clamp_enable != 0 { depth.clamp(near.min(far), near.max(far)) } else { depth }, error)
}

/// The bits of a comparison's number stand for less, equal and greater.
fn compare(operation: CompareOp, difference: f64) -> bool {
    let outcome = if difference.abs() < 1e-6 {
        1
    } else if difference < 0.0 {
        0
    } else {
        2
    };
    operation.as_raw() >> outcome & 1 == 1
}

/// The depth bounds, stencil and depth tests, and their writes.
fn test(target: &mut Sample, planes: &[Format], state: &State, is_front: bool, (depth, error): Near<f64>) -> Verdict {
    let (tests, (stored, stored_error)) = (&state.tests, target.depth);
    let has = |aspect| planes.iter().any(|format| format.aspect == aspect);
    let tests_depth = tests.depth_test_enable != 0 && has(vk::ImageAspectFlags::DEPTH);
    let tests_stencil = tests.stencil_test_enable != 0 && has(vk::ImageAspectFlags::STENCIL);
    if target.is_open && (tests_depth || tests_stencil || tests.depth_bounds_test_enable != 0) {
        return Verdict::Maybe;
    }
    if tests.depth_bounds_test_enable != 0 {
        let margin = (stored - f64::from(tests.min_depth_bounds)).min(f64::from(tests.max_depth_bounds) - stored);
        if let verdict @ (Verdict::No | Verdict::Maybe) = Verdict::positive(margin, stored_error) {
            return verdict;
        }
    }
    let is_ordered = !matches!(tests.depth_compare_op, CompareOp::ALWAYS | CompareOp::NEVER);
    if tests_depth && is_ordered && (depth - stored).abs() < error + stored_error {
        return Verdict::Maybe;
    }
    let face = if is_front { tests.front } else { tests.back };
    let masked = |value: u32| f64::from(value & face.compare_mask & 0xff);
    let passes_stencil =
        !tests_stencil || compare(face.compare_op, masked(face.reference) - masked(target.stencil.into()));
    let passes_depth = !tests_depth || compare(tests.depth_compare_op, depth - stored);
    if tests_stencil {
        let operation = if !passes_stencil {
            face.fail_op
        } else if passes_depth {
            face.pass_op
        } else {
            face.depth_fail_op
        };
        let (old, mask) = (target.stencil, face.write_mask as u8);
        target.stencil = old & !mask | mask & stencil_after(operation, old, face.reference as u8);
    }
    if passes_stencil && passes_depth && tests_depth && tests.depth_write_enable != 0 {
        target.depth = (depth, error);
    }
    Verdict::of(passes_stencil && passes_depth)
}

fn stencil_after(operation: StencilOp, old: u8, reference: u8) -> u8 {
    match operation {
        StencilOp::KEEP => old,
        StencilOp::ZERO => 0,
        StencilOp::REPLACE => reference,
        StencilOp::INCREMENT_AND_CLAMP => old.saturating_add(1),
        StencilOp::DECREMENT_AND_CLAMP => old.saturating_sub(1),
        StencilOp::INVERT => !old,
        StencilOp::INCREMENT_AND_WRAP => old.wrapping_add(1),
        _ => old.wrapping_sub(1),
    }
}

fn write(target: &mut Sample, formats: &[Format], state: &State, output: &Output) {
    for (index, (format, (old, old_error))) in formats.iter().zip(&mut target.colours).enumerate() {
        let blend = state.blends[index.min(state.blends.len() - 1)];
        let mut source: Texel = from_fn(|channel| output.result[(channel + index) % 4]);
        if state.multisample.alpha_to_one_enable != 0 {
            source[ALPHA] = 1.0;
        }
        let (new, error) = match (state.logic_op, format.numeric) {
            (Some(operation), Numeric::UNorm | Numeric::UInt | Numeric::SInt) => {
                (from_fn(|channel| logic(operation, format.numeric, source[channel], old[channel])), 0.0)
            }
            _ if format.class() != Class::Float => (source.map(f64::trunc), 0.0),
            (None, _) if blend.blend_enable != 0 => {
                // A device may blend at the target's precision.
                let error = 2.0 * output.error + *old_error + 1.5 * format.step().max(1e-3);
                (blended(&blend, format, source, *old, state.blend_constants.map(f64::from)), error)
            }
            _ => (source, output.error),
        };
        let is_written = |channel: usize| blend.color_write_mask.as_raw() >> channel & 1 == 1;
        *old = format.complete(from_fn(
            |channel| if is_written(channel) { clamped(format, new[channel]) } else { old[channel] },
        ));
        *old_error = if (0..4).all(is_written) { error } else { error.max(*old_error) };
    }
}

/// On a channel of eight bits. Each bit of the operation's number is its result for one pair of inputs.
fn logic(operation: vk::LogicOp, numeric: Numeric, source: f64, old: f64) -> f64 {
    let scale = if numeric == Numeric::UNorm { 255.0 } else { 1.0 };
    let [source, old] = [source, old].map(|value| (value * scale).round() as i32 as u8);
    let pairs = [source & old, source & !old, !source & old, !source & !old];
    let bits: u8 = (0..4).filter(|pair| operation.as_raw() >> pair & 1 == 1).map(|pair| pairs[pair]).sum();
    if numeric == Numeric::SInt { f64::from(bits as i8) } else { f64::from(bits) / scale }
}

fn clamped(format: &Format, value: f64) -> f64 {
    match format.numeric {
        Numeric::UNorm | Numeric::Srgb => value.clamp(0.0, 1.0),
        Numeric::SNorm => value.clamp(-1.0, 1.0),
        _ => value,
    }
}

fn blended(blend: &Blend, format: &Format, source: Texel, old: Texel, constants: Texel) -> Texel {
    let [second, source, constants] =
        [source.map(|value| 1.0 - value), source, constants].map(|texel| texel.map(|value| clamped(format, value)));
    from_fn(|channel| {
        let weight = |factor| match factor {
            Factor::ZERO => 0.0,
            Factor::ONE => 1.0,
            Factor::SRC_COLOR => source[channel],
            Factor::ONE_MINUS_SRC_COLOR => 1.0 - source[channel],
            Factor::DST_COLOR => old[channel],
            Factor::ONE_MINUS_DST_COLOR => 1.0 - old[channel],
            Factor::SRC_ALPHA => source[ALPHA],
            Factor::ONE_MINUS_SRC_ALPHA => 1.0 - source[ALPHA],
            Factor::DST_ALPHA => old[ALPHA],
            Factor::ONE_MINUS_DST_ALPHA => 1.0 - old[ALPHA],
            Factor::CONSTANT_COLOR => constants[channel],
            Factor::ONE_MINUS_CONSTANT_COLOR => 1.0 - constants[channel],
            Factor::CONSTANT_ALPHA => constants[ALPHA],
            Factor::ONE_MINUS_CONSTANT_ALPHA => 1.0 - constants[ALPHA],
            Factor::SRC_ALPHA_SATURATE if channel == ALPHA => 1.0,
            Factor::SRC_ALPHA_SATURATE => source[ALPHA].min(1.0 - old[ALPHA]),
            Factor::SRC1_COLOR => second[channel],
            Factor::ONE_MINUS_SRC1_COLOR => 1.0 - second[channel],
            Factor::SRC1_ALPHA => second[ALPHA],
            _ => 1.0 - second[ALPHA],
        };
        let (operation, factors) = match channel {
            ALPHA => (blend.alpha_blend_op, [blend.src_alpha_blend_factor, blend.dst_alpha_blend_factor]),
            _ => (blend.color_blend_op, [blend.src_color_blend_factor, blend.dst_color_blend_factor]),
        };
        let (of_source, of_old) = (source[channel] * weight(factors[0]), old[channel] * weight(factors[1]));
        match operation {
            BlendOp::ADD => of_source + of_old,
            BlendOp::SUBTRACT => of_source - of_old,
            BlendOp::REVERSE_SUBTRACT => of_old - of_source,
            BlendOp::MIN => source[channel].min(old[channel]),
            _ => source[channel].max(old[channel]),
        }
    })
}
