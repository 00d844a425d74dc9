//! Replaces a front end's calls on images by accesses to buffers.

use core::array::from_fn;
use core::mem::offset_of;

use super::call::{Action, Arguments, Dimension, ImageBinding, Operation};
use super::choice::{MAX_CHOICES, choices};
use super::compressed::add_decoder_if_called;
use super::cube::{FACES, Face};
use super::descriptor::{ImageDescriptor, SAMPLES, SamplerInfo, States};
use super::detail::{Footprint, Sampler};
use super::filter::Filter;
use super::texel::Channels;
use super::view::View;
use crate::abi::{BUFFERS_PER_IMAGE, DescriptorTable, MAX_BUFFER_RANGE};
use crate::ir::uniformity::{Scope, Uniformity};
use crate::ir::{Access, Builder, Flags, Inst, Module, Op, Rewriter, Space, Type, Value};
use crate::kernels::floats::Floats;
use crate::kernels::flow::{leave, params, pick};
use crate::storage::{Arena, Exhausted};

/// What is known of one element of a binding, or with `None` of all alike. The code is right only while that holds.
pub type KnownStates<'a> = &'a dyn Fn(ImageBinding, Option<u32>) -> States;

/// Gives `false` if it cannot tell which bindings some call may reach.
pub fn lower_images<'w>(
    source: &Module<'w>,
    out: &Builder<'w>,
    mut arena: Arena,
    known: KnownStates,
) -> Result<bool, Exhausted> {
    let uniformity = Uniformity::analyse(source, Scope::Row, 0, &mut arena)?;
    let mut rewriter = Rewriter::new(source, out, &mut arena)?;
    let mut index = 0;
    while let Some(inst) = source.insts().get(index) {
        let value = Value::at(index);
        index += 1;
        match source.constant(inst.args[0]).filter(|_| inst.op == Op::CallIndirect).and_then(Operation::from_bits) {
            Some(operation) => {
                let mut passed = source.arg_values(value);
                let old = Arguments::collect(|| passed.next().unwrap_or(Value::NONE));
                let mut passed = source.arg_values(value);
                let arguments = Arguments::collect(|| rewriter.get(passed.next().unwrap_or(Value::NONE)));
                let [image, sampler] =
                    [old.image[0], old.sampler[0]].map(|binding| choices(source, binding, arena.scope()));
                let (Some(images), Some(samplers)) = (image?, sampler?) else { return Ok(false) };
                let (image, sampler) = (
                    Descriptor::new(out, &images, arguments.image),
                    Descriptor::new(out, &samplers, arguments.sampler),
                );
                let call = Call { b: out, operation, arguments, image, sampler, known };
                let is_uniform =
                    [old.image, old.sampler].as_flattened().iter().all(|&part| uniformity.is_uniform(part));
                let results = if is_uniform || operation.action == Action::Locate {
                    call.lower()
                } else {
                    call.lower_for_each_element()
                };
                let texels = call.buffer(image, offset_of!(ImageDescriptor, texels));
                index = source.params(value).end;
                source
                    .params(value)
                    .zip(results.into_iter().chain([texels]))
                    .for_each(|(param, new)| rewriter.set(Value::at(param), new));
            }
            None if inst.op == Op::Arg => {}
            None => {
                if inst.op.takes_args() {
                    rewriter.copy_args(value);
                }
                rewriter.copy(value);
            }
        }
        out.status()?;
    }
    add_decoder_if_called(out);
    Ok(true)
}

/// Whether `index` is, by its making, from zero to `count` less one.
fn is_clamped(b: &Builder, index: Value, count: Value) -> bool {
    let (outer, last) = (b.inst(index), b.sub(count, 1));
    let is_raised = |value| b.inst(value).op == Op::SMax && b.as_constant(b.inst(value).args[1]) == Some(0);
    let ([x, y, ..], is_unsigned) = (outer.args, outer.op == Op::UMin);
    matches!(outer.op, Op::SMin | Op::UMin)
        && [(x, y), (y, x)].into_iter().any(|(value, limit)| limit == last && (is_unsigned || is_raised(value)))
}

/// An element of one of some bindings.
#[derive(Clone, Copy)]
struct Descriptor<'a> {
    /// There is at least one.
    bindings: &'a [ImageBinding],
    choice: Value,
    element: Value,
}

impl<'a> Descriptor<'a> {
    fn new(b: &Builder, bindings: &'a [ImageBinding], [binding, element]: [Value; 2]) -> Self {
        let choice = (1..).zip(&bindings[1..]).fold(b.u32(0), |earlier, (number, other)| {
            b.select(b.eq(binding, other.to_bits()), b.u32(number), earlier)
        });
        Self { bindings, choice, element }
    }

    /// Each binding, and the element kept within it.
    fn each(self, b: &Builder) -> impl Iterator<Item = (ImageBinding, Value)> {
        self.bindings.iter().map(move |&binding| (binding, b.umin(self.element, binding.count.saturating_sub(1))))
    }
}

#[derive(Clone, Copy)]
struct Call<'a, 'w> {
    b: &'a Builder<'w>,
    operation: Operation,
    arguments: Arguments,
    image: Descriptor<'a>,
    sampler: Descriptor<'a>,
    known: KnownStates<'a>,
}

impl<'a, 'w> Call<'a, 'w> {
    /// The handle of the buffer at `field` of a descriptor.
    fn buffer(&self, descriptor: Descriptor, field: usize) -> Value {
        let b = self.b;
        let handle = |(binding, element): (ImageBinding, Value)| {
            let first = Inst::new(Op::Buffer, Type::B64, [b.mul(element, BUFFERS_PER_IMAGE)]);
            b.emit(first.with_binding(DescriptorTable::Set(binding.set), binding.offset + field as u32))
        };
        pick(b, descriptor.choice, &descriptor.each(b).map(handle).collect::<heapless::Vec<_, MAX_CHOICES>>())
    }

    fn info(&self, descriptor: Descriptor, field: usize) -> Access {
        Access { flags: Flags::READ_ONLY, ..Access::new(Space::Buffer, self.buffer(descriptor, field), self.b.u32(0)) }
    }

    fn states(&self, descriptor: Descriptor) -> States {
        let known =
            |(binding, element)| (self.known)(binding, self.b.as_constant(element).map(|element| element as u32));
        descriptor.each(self.b).map(known).reduce(States::shared).unwrap_or_default()
    }

    fn view(&self) -> View<'a, 'w> {
        let (image, Operation { dimension, is_float, is_constant, is_volatile, .. }) = (self.image, self.operation);
        let flags = match (is_constant, is_volatile) {
            (true, _) => Flags::READ_ONLY,
            (_, true) => Flags::VOLATILE,
            _ => Flags::empty(),
        };
        let (texels, info) = (
            self.buffer(image, offset_of!(ImageDescriptor, texels)),
            self.info(image, offset_of!(ImageDescriptor, view)),
        );
        View::new(self.b, (texels, flags), info, self.states(image).view, is_float)
            .with_volume(dimension == Dimension::Volume)
    }

    /// Serves the invocations that share the first one's descriptors, until none is left. Each time all is uniform.
    fn lower_for_each_element(&self) -> Channels {
        let (b, mut call) = (self.b, *self);
        let done = b.begin_block();
        b.begin_loop(Flags::BOUNDED);
        let first = b.unary(Op::TrailingZeros, b.convert(Op::Ballot, Type::B32, b.bool(true)));
        let mut is_served = b.bool(true);
        for element in
            [&mut call.image, &mut call.sampler].into_iter().flat_map(|part| [&mut part.choice, &mut part.element])
        {
            if !element.is_constant() {
                let own = core::mem::replace(element, b.emit(Inst::new(Op::Shuffle, Type::B32, [*element, first])));
                is_served = b.and(is_served, b.eq(own, *element));
            }
        }
        b.begin_if(is_served, Flags::empty());
        leave(b, done, &call.lower());
        b.end();
        b.repeat();
        b.end();
        b.end();
        params(b)
    }

    fn lower(&self) -> Channels {
        let (b, view, zero) = (self.b, self.view(), self.b.u32(0));
        let (Operation { action, dimension, is_multisampled, .. }, arguments) = (self.operation, self.arguments);
        let unless_null = |answer: Channels| answer.map(|word| b.select(b.eq(view.stored_levels(), 0), zero, word));
        match action {
            Action::Levels => return [view.stored_levels(), zero, zero, zero],
            Action::Samples => return unless_null([b.u32(SAMPLES), zero, zero, zero]),
            Action::Lod => return unless_null(self.sample(view)),
            Action::Read | Action::Write | Action::Locate | Action::Size => {}
            _ => return self.sample(view),
        }
        let (number, sample) = if is_multisampled { (zero, arguments.level) } else { (arguments.level, zero) };
        let level = view.level(number);
        let [x, y, z] = from_fn(|axis| b.add(arguments.coordinates[axis], arguments.offset[axis]));
        let mut position = [x, y, if dimension == Dimension::Volume { z } else { arguments.layer }];
        // Whatever is zero or clamped is inside any view, or else the view has no texels to reach.
        let tests = position.into_iter().zip(level.size).chain([(number, view.levels()), (sample, b.u32(SAMPLES))]);
        let tests = tests.filter(|&(index, count)| b.as_constant(index) != Some(0) && !is_clamped(b, index, count));
        let is_inside = b.all_of(tests.map(|(index, count)| b.ult(index, count)));
        if is_multisampled {
            position[2] = b.add(b.mul(position[2], SAMPLES), sample);
        }
        match action {
            Action::Read => view.encoding.finish(view.read_if(is_inside, &level, position)),
            Action::Write => {
                b.when(is_inside, || view.write(&level, position, view.encoding.encode(arguments.texel)));
                [zero; 4]
            }
            Action::Locate => {
                [b.select(is_inside, view.locate(&level, position).offset, MAX_BUFFER_RANGE), zero, zero, zero]
            }
            _ => {
                let size = [level.size[0], level.size[1], self.layers(level.size[2]), zero];
                if level.size == view.level(zero).size { size } else { unless_null(size) }
            }
        }
    }

    /// Of a view with this many slices.
    fn layers(&self, slices: Value) -> Value {
        if self.operation.dimension == Dimension::Cube { self.b.udiv(slices, FACES) } else { slices }
    }

    fn sample(&self, view: View<'a, 'w>) -> Channels {
        let (b, Operation { action, dimension, compares, .. }) = (self.b, self.operation);
        let Arguments { mut coordinates, mut gradients, mut layer, .. } = self.arguments;
        let base = view.level(b.u32(0));
        if b.as_constant(layer) != Some(0) {
            layer = b.to_integer(b.clamp(b.round_even(layer), 0.0, b.to_float(b.sub(self.layers(base.size[2]), 1))));
        }
        let face = (dimension == Dimension::Cube).then(|| Face::of(b, coordinates));
        if let Some(face) = face {
            let [across, down, out] = face.project(b, coordinates);
            let half_inverse = b.fdiv(b.f32(0.5), out);
            let from_centre = [across, down].map(|along| b.times(along, half_inverse));
            gradients = gradients.map(|gradient| {
                let change = face.project(b, gradient);
                from_fn(|axis| {
                    b.times(b.fma(b.times(from_centre[axis % 2], -2.0), change[2], change[axis]), half_inverse)
                })
            });
            coordinates = from_fn(|axis| b.clamp(b.plus(from_centre[axis % 2], 0.5), 0.0, 1.0));
            layer = b.mul(layer, FACES);
        }
        let info = self.info(self.sampler, offset_of!(ImageDescriptor, sampler));
        let stored = || b.load(Type::B32, info.displaced(offset_of!(SamplerInfo, state) as i32));
        let state = self.states(self.sampler).sampler.known().map_or_else(stored, |bits| b.u32(bits));
        let (offset, reference) = (self.arguments.offset, compares.then_some(self.arguments.reference));
        let custom_border =
            from_fn(|word| b.load(Type::B32, info.displaced((offset_of!(SamplerInfo, border) + 4 * word) as i32)));
        let filter =
            Filter { view, state, axes: dimension.axes(), layer, face, offset, reference, custom_border }.prepared();
        if let Some(channel) = Action::GATHERS.iter().position(|&gather| gather == action) {
            return filter.gather(&base, coordinates, channel);
        }
        let footprint = if action == Action::Sample {
            Footprint::Lod(self.arguments.level)
        } else {
            Footprint::Gradients { gradients, bias: self.arguments.level }
        };
        let sampler = Sampler { filter, info };
        if action == Action::Lod {
            return sampler.query(gradients);
        }
        sampler.filter.finish(sampler.sample(coordinates, footprint, self.arguments.min_lod))
    }
}
