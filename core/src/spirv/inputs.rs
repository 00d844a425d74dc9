//! Inputs. Each is read from the stage where it is used.

use spirv::{BuiltIn, ExecutionModel, GlslStd450Op as Glsl};

use super::decorations::Qualifiers;
use super::dispatch::Operation;
use super::error::{Cause, Result, require};
use super::interface::{NO_PORT, Port, Slot, distance_word};
use super::pointers::{Pointer, Root};
use super::translator::Translator;
use super::types::Number;
use crate::ir::stage::Input;
use crate::ir::{Builder, Op, Type, Value};

/// What the offset of a pointer to an input can come to as the shader runs.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    /// It is a multiple of this.
    pub step: u32,
    /// With the displacement, it stays below this.
    pub end: u32,
}

impl Reach {
    pub const ALL: Self = Self { step: 1, end: u32::MAX };
}

fn place_of(b: &Builder, port: Input) -> [Value; 2] {
    [0, 1].map(|axis| b.stage_input(port, axis))
}

fn sample_place(b: &Builder, sample: Value) -> [Value; 2] {
    [0, 1].map(|axis| b.stage_input_at(Input::SamplePlace, axis, [sample, b.u32(0)]))
}

/// A bit for each lane below this one.
pub(super) fn lanes_below(b: &Builder) -> Value {
    b.sub(b.shl(b.u32(1), b.input(Op::LaneIndex, 0)), 1)
}

/// A bit for each lane up to this one.
pub(super) fn lanes_through(b: &Builder) -> Value {
    b.sub(b.shl(b.u32(2), b.input(Op::LaneIndex, 0)), 1)
}

/// A bit for each lane of a subgroup.
pub(super) fn all_lanes(b: &Builder) -> Value {
    b.ushr(b.u32(u32::MAX), b.sub(b.u32(32), b.input(Op::SubgroupSize, 0)))
}

impl Translator<'_, '_, '_> {
    fn group_built_in(&self, input: BuiltIn, axis: usize) -> Result<Value> {
        use BuiltIn::*;
        let b = self.b;
        Ok(match (input, axis) {
            (LocalInvocationId, 0..3) => b.input(Op::LocalId, axis),
            (GlobalInvocationId, 0..3) => b.input(Op::GlobalId, axis),
            (WorkgroupId, 0..3) => b.input(Op::GroupId, axis),
            (NumWorkgroups, 0..3) => b.input(Op::GroupCount, axis),
            (WorkgroupSize, 0..3) => b.u32(self.entry.group_size[axis]),
            (LocalInvocationIndex, 0) => b.input(Op::LocalIndex, 0),
            (SubgroupId, 0) => b.input(Op::SubgroupId, 0),
            (NumSubgroups, 0) => {
                let last_invocation = b.u32(self.entry.group_size.iter().product::<u32>() - 1);
                b.add(b.udiv(last_invocation, b.input(Op::SubgroupSize, 0)), 1)
            }
            _ => return self.subgroup_built_in(input, axis),
        })
    }

    fn subgroup_built_in(&self, input: BuiltIn, axis: usize) -> Result<Value> {
        use BuiltIn::*;
        let b = self.b;
        Ok(match (input, axis) {
            (SubgroupSize, 0) => b.input(Op::SubgroupSize, 0),
            (SubgroupLocalInvocationId, 0) => b.input(Op::LaneIndex, 0),
            (SubgroupEqMask, 0) => b.shl(b.u32(1), b.input(Op::LaneIndex, 0)),
            (SubgroupLtMask, 0) => lanes_below(b),
            (SubgroupLeMask, 0) => lanes_through(b),
            (SubgroupGeMask, 0) => b.xor(all_lanes(b), lanes_below(b)),
            (SubgroupGtMask, 0) => b.xor(all_lanes(b), lanes_through(b)),
            (DeviceIndex, 0) | (_, 1..) => b.u32(0),
            _ => return Cause::BuiltIn(input).into(),
        })
    }

    /// A built-in of the stage, as a word.
    fn built_in(&self, input: BuiltIn, index: u32) -> Result<Value> {
        use BuiltIn::*;
        use ExecutionModel::{Fragment, GLCompute, Vertex};
        let b = self.b;
        let port = match (self.options.model, input, index) {
            (Vertex, VertexIndex, 0) => Input::VertexIndex,
            (Vertex, InstanceIndex, 0) => Input::InstanceIndex,
            (Vertex, BaseVertex, 0) => Input::BaseVertex,
            (Vertex, BaseInstance, 0) => Input::BaseInstance,
            (Vertex, DrawIndex, 0) => Input::DrawIndex,
            (Vertex | Fragment, ViewIndex, 0) => Input::ViewIndex,
            (Fragment, FragCoord, 0..4) => Input::FragCoord,
            (Fragment, PointCoord, 0..2) => Input::PointCoord,
            (Fragment, FrontFacing, 0) => Input::FrontFacing,
            (Fragment, SampleId, 0) => Input::SampleId,
            (Fragment, SampleMask, 0) => Input::SampleMask,
            (Fragment, Layer, 0) => Input::Layer,
            (Fragment, ViewportIndex, 0) => Input::ViewportIndex,
            (Fragment, SamplePosition, 0..2) => {
                return Ok(b.fadd(sample_place(b, b.stage_input(Input::SampleId, 0))[index as usize], 0.5));
            }
            (Fragment, HelperInvocation, 0) => return Ok(b.select(self.is_helper(), b.u32(1), 0)),
            (GLCompute, ..) => return self.group_built_in(input, index as usize),
            _ => return self.subgroup_built_in(input, index as usize),
        };
        Ok(b.stage_input(port, index))
    }

    /// `place` overrides where the decorations say to interpolate.
    fn input_word(&self, slot: Slot, word: u32, place: Option<[Value; 2]>) -> Result<Value> {
        let (b, has) = (self.b, |qualifier| slot.qualifiers.contains(qualifier));
        require(!self.is_compute(), "an input of a compute shader is no built-in")?;
        if !self.is_fragment() {
            return Ok(b.stage_input(Input::Attribute, word));
        }
        if has(Qualifiers::FLAT) || slot.number != Number::Float || slot.width == Type::B64 {
            return Ok(b.stage_input(Input::Flat, word));
        }
        let place = place.unwrap_or_else(|| match () {
            () if has(Qualifiers::SAMPLE) => sample_place(b, b.stage_input(Input::SampleId, 0)),
            () if has(Qualifiers::CENTROID) => place_of(b, Input::Centroid),
            () => place_of(b, Input::Place),
        });
        Ok(b.stage_input_at(if has(Qualifiers::NO_PERSPECTIVE) { Input::Linear } else { Input::Smooth }, word, place))
    }

    fn read_slot(&self, slot: Slot, place: Option<[Value; 2]>) -> Result<Value> {
        let b = self.b;
        let word = match slot.port {
            Port::Missing => return NO_PORT.into(),
            Port::Word(word) if slot.width == Type::B64 => {
                return Ok(b.join(self.input_word(slot, word, None)?, self.input_word(slot, word + 1, None)?));
            }
            Port::Word(word) => self.input_word(slot, word, place)?,
            Port::BuiltIn(input @ (BuiltIn::ClipDistance | BuiltIn::CullDistance), index) if self.is_fragment() => {
                self.input_word(slot, distance_word(input, index)?, place)?
            }
            Port::BuiltIn(input, index) => self.built_in(input, index)?,
        };
        Ok(match slot.number {
            Number::Bool => b.ne(word, 0),
            Number::Float if slot.width != Type::B32 => b.convert(Op::FToF, slot.width, word),
            _ => b.resize(word, slot.width, false),
        })
    }

    /// Pushes the scalars that a pointer to an input leads to.
    pub(super) fn read_input(&mut self, reach: Reach, pointer: Pointer, place: Option<[Value; 2]>) -> Result {
        let b = self.b;
        for index in 0..self.list_leaves(pointer.place)? {
            let leaf = self.leaf(index);
            let start = leaf.offset.wrapping_add_signed(pointer.displacement);
            let end = if pointer.offset.is_some() { reach.end.max(start) } else { start.saturating_add(1) };
            let [first, last] = [start, end].map(|offset| self.slots.partition_point(|slot| slot.offset < offset));
            self.spend(last - first)?;
            let is_reached =
                |slot: &&Slot| slot.width == leaf.width && (slot.offset - start).is_multiple_of(reach.step);
            let mut chosen = None;
            for &slot in self.slots[first..last].iter().filter(is_reached) {
                let own = self.read_slot(slot, place)?;
                let choose = |(other, offset)| b.select(b.eq(offset, slot.offset - start), own, other);
                chosen = Some(chosen.zip(pointer.offset).map_or(own, choose));
            }
            self.scalars.push(chosen.unwrap_or_else(|| b.constant(leaf.width, 0)))?;
        }
        Ok(())
    }

    pub(super) fn interpolate(&mut self, operation: Operation, function: Glsl) -> Result {
        self.require_fragment()?;
        let (b, ([pointer], rest)) = (self.b, operation.operands.split()?);
        let pointer = self.pointer(pointer)?;
        let Root::Input(reach) = pointer.root else { return Cause::Invalid("what is interpolated is no input").into() };
        let place = match function {
            Glsl::InterpolateAtCentroid => place_of(b, Input::Centroid),
            Glsl::InterpolateAtSample => sample_place(b, self.amount(rest.take::<1>()?[0], Type::B32)?),
            _ => self.words(rest.take::<1>()?[0], Number::Float, 2).map(|offset| [offset[0], offset[1]])?,
        };
        let object = self.begin_object(operation.ty);
        self.read_input(reach, pointer, Some(place))?;
        self.define_pushed(operation.id, object)
    }
}
