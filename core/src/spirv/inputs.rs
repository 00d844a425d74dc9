//! Built-in inputs.

use spirv::BuiltIn;

use super::composites::choose;
use super::error::{Cause, Result, require};
use super::pointers::Pointer;
use super::translator::Translator;
use super::types::Number;
use super::values::Numbers;
use crate::ir::{Builder, Op, Value};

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
    fn input_component(&self, input: BuiltIn, axis: usize) -> Result<Value> {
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
            (SubgroupSize, 0) => b.input(Op::SubgroupSize, 0),
            (SubgroupLocalInvocationId, 0) => b.input(Op::LaneIndex, 0),
            (NumSubgroups, 0) => {
                let last_invocation = b.u32(self.entry.group_size.iter().product::<u32>() - 1);
                b.add(b.udiv(last_invocation, b.input(Op::SubgroupSize, 0)), 1)
            }
            (SubgroupEqMask, 0) => b.shl(b.u32(1), b.input(Op::LaneIndex, 0)),
            (SubgroupLtMask, 0) => lanes_below(b),
            (SubgroupLeMask, 0) => lanes_through(b),
            (SubgroupGeMask, 0) => b.xor(all_lanes(b), lanes_below(b)),
            (SubgroupGtMask, 0) => b.xor(all_lanes(b), lanes_through(b)),
            (DeviceIndex, 0) | (_, 1..) => b.u32(0),
            _ => return Cause::BuiltIn(input).into(),
        })
    }

    /// Pushes the scalars of an input, or of one component. The pointer's offset counts components.
    pub(super) fn read_input(&mut self, input: BuiltIn, pointer: Pointer) -> Result {
        let b = self.b;
        let info = *self.info(pointer.place.ty);
        let Some((Number::Integer, width)) = info.number else { return Cause::BuiltIn(input).into() };
        require(info.scalars <= 4, "a built-in input has the wrong type")?;
        for component in 0..info.scalars as usize {
            let value = match pointer.offset {
                None => self.input_component(input, component + pointer.displacement as u32 as usize)?,
                Some(index) => {
                    let choices = (0..4).map(|axis| self.input_component(input, axis));
                    choose(b, &choices.collect::<Result<Numbers>>()?, index)
                }
            };
            self.scalars.push(b.resize(value, width, false))?;
        }
        Ok(())
    }
}
