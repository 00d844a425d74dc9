//! Takes one pixel from its coverage to its targets. A group takes a span, block by block, or else four quads.

use core::array::from_fn;
use core::mem::offset_of;

use super::depth_stencil::Tester;
use super::interpolate::Interpolator;
use super::pixel::{Pixel, SAMPLE_PLACES, Sample};
use super::record::{Record, number, set_group_size};
use super::shader::Shader;
use super::shapes::Pair;
use super::stroke::Pen;
use super::{FragmentStage, Linkage, blend};
use crate::abi::draw::{Targets, Varyings, Viewport};
use crate::abi::raster::{Call, Course, GROUP_SIZE, Interpolation, Outline, PRIMITIVE_SLOTS, Quad, Span, Tallies};
use crate::ir::stage::{Input, Output};
use crate::ir::{Builder, Op, Type, Value};
use crate::kernels::floats::Floats;
use crate::kernels::flow::pick;

type Samples = heapless::Vec<Sample, 4>;

struct Fragment<'a, 'w> {
    b: &'a Builder<'w>,
    stage: &'a FragmentStage,
    span: Record<'a, 'w>,
    is_in_span: Value,
    primitive: Record<'a, 'w>,
    pixel: Pixel<'a, 'w>,
    interpolator: Interpolator<'a, 'w>,
    tester: Tester<'a, 'w>,
    pen: Option<Pen<'a, 'w>>,
}

/// A second register hides the latency of a long shader, but idles at the ends of spans. Without depth or stencil the
/// primitives are mostly large, and their spans long.
fn blocks_at_once(stage: &FragmentStage, shader: &Shader, subgroup_size: u32) -> u32 {
    let is_flat = stage.depth.is_none() && !stage.has_stencil && !stage.is_multisampled;
    1 + u32::from(is_flat && !stage.takes_quads && subgroup_size == GROUP_SIZE && shader.is_long())
}

pub fn build(b: &Builder, stage: &FragmentStage, shader: &mut Shader, subgroup_size: u32) -> Linkage {
    let blocks = blocks_at_once(stage, shader, subgroup_size);
    set_group_size(b, blocks * GROUP_SIZE);
    let (call, lane, by_quads) = (Record::call(b), b.input(Op::LocalId, 0), stage.takes_quads);
    const _: () = assert!(size_of::<Span>() == size_of::<Quad>() && offset_of!(Span, masks) == offset_of!(Quad, masks));
    let entry = if by_quads { b.udiv(b.input(Op::GlobalId, 0), 4) } else { b.input(Op::GroupId, 0) };
    let span = call.input().nth::<Span>(entry).by_quads(by_quads);
    let [number, row, column, end_or_quad] = from_fn(|field| span.narrow(Type::B16, 2 * field));
    let primitives = call.behind(offset_of!(Call, primitives)).at(PRIMITIVE_SLOTS * size_of::<Outline>());
    let primitive = primitives.nth::<Interpolation>(number).by_quads(by_quads);
    let samples = if stage.is_multisampled { SAMPLE_PLACES.len() as u32 } else { 1 };
    let mut paint = |column, index, is_in_span| {
        let layer = primitive.narrow(Type::B16, offset_of!(Interpolation, layer));
        let pixel = Pixel { call, column, row, index, layer, samples, by_quads, blocks };
        let tester = Tester { stage, pixel, face: primitive.narrow(Type::B8, offset_of!(Interpolation, is_back)) };
        let (interpolator, course) =
            (Interpolator::new(primitive, &pixel), primitive.at(PRIMITIVE_SLOTS * size_of::<Course>()));
        let pen = stage.stroke.map(|stroke| Pen::new(stroke, call, course, &interpolator));
        let fragment = Fragment { b, stage, span, is_in_span, primitive, pixel, interpolator, tester, pen };
        if samples > 1 && (stage.shades_samples || shader.gives(Output::PerSample)) {
            b.count(b.u32(0), b.u32(samples), 1, |sample| fragment.shade(shader, [fragment.sample(sample)].into()));
        } else {
            fragment.shade(shader, (0..samples).map(|sample| fragment.sample(b.u32(sample))).collect());
        }
    };
    if by_quads {
        paint(column, b.or(b.mul(end_or_quad, 4), b.urem(lane, 4)), b.bool(true));
    } else {
        // A pair starts at an even column, and so leaves neither its tile nor the padded row of its target.
        b.count(b.and(column, blocks.wrapping_neg()), end_or_quad, blocks, |first| {
            let own = b.add(b.sub(first, column), b.udiv(lane, GROUP_SIZE));
            paint(first, lane, b.or(b.ult(own, b.sub(end_or_quad, column)), blocks == 1));
        });
    }
    let mut varyings = Varyings::NONE;
    for (port, word) in shader.inputs().filter(|(port, _)| matches!(port, Input::Flat | Input::Smooth | Input::Linear))
    {
        varyings.0[word / 4] |= (1 | u8::from(port == Input::Linear) << Varyings::LINEAR_SHIFT) << (word % 4);
    }
    Linkage { varyings, has_extras: false, reaches_far: shader.has_effects() }
}

impl Fragment<'_, '_> {
    /// The pixels of the block whose sample with this number is covered.
    fn covered(&self, sample: Value) -> Value {
        let masks: [Value; 4] = from_fn(|sample| self.span.narrow(Type::B16, offset_of!(Span, masks) + 2 * sample));
        pick(self.b, sample, &masks)
    }

    fn is_covered(&self, sample: Value) -> Value {
        let (b, bit) = (self.b, self.b.shl(self.b.u32(1), self.pixel.in_own_block()[1]));
        let is_inside = b.and(self.is_in_span, b.eq(b.and(self.covered(sample), bit), bit));
        self.pen.as_ref().map_or(is_inside, |pen| b.and(is_inside, pen.marks(self.place_of(sample))))
    }

    fn sample(&self, number: Value) -> Sample {
        let (b, all) = (self.b, (1 << self.pixel.samples) - 1);
        let is_wanted = self.has_bit(b.u32(self.stage.sample_mask), number);
        let is_covered = self.is_covered(number);
        Sample {
            number,
            is_alive: if self.stage.sample_mask & all == all { is_covered } else { b.and(is_covered, is_wanted) },
        }
    }

    fn has_bit(&self, mask: Value, number: Value) -> Value {
        self.b.ne(self.b.and(mask, self.b.shl(self.b.u32(1), number)), 0)
    }

    fn place_of(&self, sample: Value) -> Pair {
        let places = if self.stage.is_multisampled { &SAMPLE_PLACES[..] } else { &[[0; 2]] };
        from_fn(|axis| {
            let each: heapless::Vec<_, 4> =
                places.iter().map(|place| self.b.f32(f64::from(place[axis]) / 16.0)).collect();
            pick(self.b, sample, &each)
        })
    }

    /// Where a shader that runs once for these samples is.
    fn usual_place(&self, samples: &[Sample]) -> Pair {
        if let [only] = samples { self.place_of(only.number) } else { [self.b.u32(0); 2] }
    }

    fn clamped(&self, depth: Value) -> Value {
        let viewport = self.primitive.narrow(Type::B8, offset_of!(Interpolation, viewport));
        let viewport = self.pixel.call.behind(offset_of!(Call, viewports)).nth::<Viewport>(viewport);
        let whole = [0.0, 1.0].map(|limit| self.b.f32(limit));
        let [least, most] = if self.stage.clamps_depth { viewport.words(offset_of!(Viewport, depths)) } else { whole };
        self.b.clamp(depth, least, most)
    }

    fn test(&self, samples: &mut [Sample], depth: Option<Value>, is_trial: bool) {
        for sample in samples.iter_mut() {
            let depth = depth.unwrap_or_else(|| self.interpolator.depth(self.place_of(sample.number)));
            sample.is_alive = self.tester.test(*sample, self.clamped(depth), is_trial);
        }
        if !is_trial {
            self.tally(offset_of!(Tallies, samples), samples.iter().map(|sample| sample.is_alive));
        }
    }

    fn tally(&self, field: usize, truths: impl Iterator<Item = Value>) {
        let (b, call) = (self.b, self.pixel.call);
        b.seldom(call.is_set(offset_of!(Call, is_counted)), || {
            let tallies = call.output().nth::<u32>(b.input(Op::LocalId, 0));
            tallies.set_words(field, &[truths.fold(tallies.word(field), |sum, truth| b.add(sum, number(b, truth)))]);
        });
    }

    /// Runs the shader once, for these samples.
    fn shade(&self, shader: &mut Shader, covered: Samples) {
        let (b, mut samples, done) = (self.b, covered.clone(), self.b.begin_block());
        let masks =
            self.stage.alpha_to_coverage || shader.gives(Output::IsDiscarded) || shader.gives(Output::SampleMask);
        let must_wait = shader.has_effects() || shader.gives(Output::Depth);
        let may_read_tests = shader.reads_attachments() || (self.stage.feeds_back && shader.uses_images());
        let is_early =
            shader.gives(Output::EarlyTests) || !(must_wait || masks || (may_read_tests && self.tester.may_write()));
        // A sample that would fail need not be shaded to learn whether it is discarded, unless failing writes stencil.
        if is_early || !(must_wait || self.tester.may_test_stencil()) {
            self.test(&mut samples, None, !is_early);
        }
        let is_wanted = samples[1..].iter().fold(samples[0].is_alive, |any, sample| b.or(any, sample.is_alive));
        self.tally(offset_of!(Tallies, invocations), [is_wanted].into_iter());
        let has_helpers = shader.needs_helpers();
        b.jump_if(b.not(if has_helpers { self.any_of_quad(is_wanted) } else { is_wanted }), done);
        if let ([only], false) = (&mut samples[..], has_helpers) {
            only.is_alive = b.bool(true);
        }
        let is_helper = if has_helpers { b.not(is_wanted) } else { b.bool(false) };
        // Made once, since nothing merges branches. If no input wants them they are dead code.
        let usual_weights = self.interpolator.perspective_weights(self.usual_place(&covered));
        shader.run(|port, index, operands| match port {
            Input::Smooth if operands == self.usual_place(&covered) => self.interpolator.varying(index, usual_weights),
            Input::IsHelper => number(b, is_helper),
            _ => self.input(port, index, operands, &covered),
        });
        self.apply_masks(shader, &mut samples);
        if !is_early {
            self.test(&mut samples, shader.output(Output::Depth, 0), false);
        }
        self.write_colours(shader, &samples);
        b.jump(done);
        b.end();
    }

    fn any_of_quad(&self, truth: Value) -> Value {
        let b = self.b;
        let swaps = [[1, 0, 3, 2], [2, 3, 0, 1]].into_iter();
        b.ne(swaps.fold(b.select(truth, b.u32(u32::MAX), 0), |any, lanes| b.or(any, b.across_quad(any, lanes))), 0)
    }

    fn input(&self, port: Input, index: usize, operands: Pair, samples: &[Sample]) -> Value {
        let (b, interpolator, zero) = (self.b, &self.interpolator, self.b.u32(0));
        let place = self.usual_place(samples);
        match port {
            Input::Flat => interpolator.flat(index),
            Input::Smooth => interpolator.varying(index, interpolator.perspective_weights(operands)),
            Input::Linear => interpolator.varying(index, interpolator.weights(operands)),
            Input::Place => place[index],
            Input::Centroid => self.centroid(index),
            Input::SamplePlace => self.place_of(operands[0])[index],
            Input::FragCoord if index < 2 => interpolator.coordinate(index, place),
            Input::FragCoord if index == 2 => interpolator.depth(place),
            Input::FragCoord => interpolator.inverse_w(place),
            Input::PointCoord => interpolator.weights(place)[index],
            Input::FrontFacing => b.xor(self.tester.face, 1),
            Input::SampleId => samples[0].number,
            Input::SampleMask => {
                samples.iter().fold(zero, |mask, sample| b.or(mask, b.shl(number(b, sample.is_alive), sample.number)))
            }
            Input::Layer => self.pixel.layer,
            Input::ViewIndex => {
                let has_views =
                    self.pixel.call.behind(offset_of!(Call, targets)).is_set(offset_of!(Targets, view_mask));
                b.select(has_views, self.pixel.layer, 0)
            }
            Input::ViewportIndex => self.primitive.narrow(Type::B8, offset_of!(Interpolation, viewport)),
            _ => zero,
        }
    }

    /// The centre of a pixel that is covered wholly or not at all, and otherwise its first covered sample.
    fn centroid(&self, axis: usize) -> Value {
        let (b, zero) = (self.b, self.b.u32(0));
        let samples = (0..self.pixel.samples).rev().map(|sample| b.u32(sample));
        let (is_whole, first) = samples.fold((b.bool(true), zero), |(is_whole, later), sample| {
            let is_covered = self.is_covered(sample);
            (b.and(is_whole, is_covered), b.select(is_covered, self.place_of(sample)[axis], later))
        });
        b.select(is_whole, zero, first)
    }

    fn apply_masks(&self, shader: &Shader, samples: &mut [Sample]) {
        let b = self.b;
        let has_alpha =
            self.stage.alpha_to_coverage && !self.stage.colours[0].is_some_and(|target| target.format.is_integer());
        for sample in samples {
            let threshold = b.times(b.plus(b.to_float(sample.number), 0.5), 1.0 / f64::from(self.pixel.samples));
            let keeps = [
                shader.output(Output::IsDiscarded, 0).map(|is_discarded| b.eq(is_discarded, 0)),
                shader.output(Output::SampleMask, 0).map(|mask| self.has_bit(mask, sample.number)),
                shader.output(Output::Colour, 3).filter(|_| has_alpha).map(|alpha| b.flt(threshold, alpha)),
            ];
            sample.is_alive = keeps.into_iter().flatten().fold(sample.is_alive, |all, keeps| b.and(all, keeps));
        }
    }

    fn write_colours(&self, shader: &Shader, samples: &[Sample]) {
        for (number, target) in self.stage.colours.iter().enumerate() {
            let is_given = (0..4).any(|channel| shader.output(Output::Colour, 4 * number + channel).is_some());
            let Some(target) = target.filter(|target| is_given && target.write_mask != 0) else { continue };
            let mut sources = [shader.outputs(Output::Colour, 4 * number), shader.outputs(Output::SecondColour, 0)];
            if let Some(share) =
                self.pen.as_ref().filter(|_| number == 0 && !target.format.is_integer()).and_then(Pen::share)
            {
                sources[0][3] = self.b.times(sources[0][3], share);
            }
            if self.stage.alpha_to_one && !target.format.is_integer() {
                sources.iter_mut().for_each(|source| source[3] = self.b.f32(1.0));
            }
            blend::write(&self.pixel, number, &target, self.stage.logic_op, sources, samples);
        }
    }
}
