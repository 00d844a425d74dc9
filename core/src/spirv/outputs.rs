//! Outputs. Each variable is private memory until the entry point ends, and is then handed to the stage.

use spirv::{BuiltIn, ExecutionModel, StorageClass};

use super::decorations::Qualifiers;
use super::error::{Cause, Result, require};
use super::interface::{COMPONENTS, NO_PORT, Port, Slot, distance_word};
use super::layout::Layout;
use super::survey::member_bit;
use super::translator::Translator;
use super::types::{Kind, Number};
use super::variables::Variable;
use crate::abi::draw::LOCATIONS;
use crate::ir::stage::Output;
use crate::ir::{Access, Op, Space, Type, Value};

/// For each port, the words that have been given.
type Given = [[bool; LOCATIONS * COMPONENTS as usize]; Output::PerSample as usize];

impl Translator<'_, '_, '_> {
    /// Runs at the end of the entry point.
    pub(super) fn give_outputs(&mut self) -> Result {
        let (b, mut given) = (self.b, [[false; _]; _]);
        for index in 0..self.variables.len() {
            let variable = self.variables[index];
            if let (StorageClass::Output, Some(local)) = (variable.class, variable.local()) {
                self.position = variable.position;
                self.give_variable(variable, local, &mut given)?;
            }
        }
        if !self.is_fragment() {
            return Ok(());
        }
        if let Some(discarded) = self.discards.is_discarded {
            b.stage_output(Output::IsDiscarded, 0, b.select(b.get(discarded), b.u32(1), 0));
        }
        let is_per_sample = self.slots.iter().any(|slot| {
            slot.qualifiers.contains(Qualifiers::SAMPLE)
                || matches!(slot.port, Port::BuiltIn(BuiltIn::SampleId | BuiltIn::SamplePosition, _))
        });
        for (holds, declaration) in [(is_per_sample, Output::PerSample), (self.entry.tests_early, Output::EarlyTests)] {
            if holds {
                b.stage_output(declaration, 0, b.u32(1));
            }
        }
        Ok(())
    }

    fn give_variable(&mut self, variable: Variable, local: Value, given: &mut Given) -> Result {
        let (b, inputs) = (self.b, self.slots.len());
        self.list_slots(variable.id, variable.pointee, StorageClass::Output, 0)?;
        for &slot in self.slots[inputs..].iter().filter(|slot| self.is_written(variable, slot.offset)) {
            let (port, first) = self.output_port(slot)?;
            let stored = Access::new(Space::Private, local, b.u32(0)).displaced(slot.offset as i32);
            for (index, word) in (first..).zip(self.words_of(slot, b.load(slot.width, stored)).into_iter().flatten()) {
                require(!core::mem::replace(&mut given[port as usize][index as usize], true), "two outputs overlap")?;
                b.stage_output(port, index, word);
            }
        }
        self.slots.truncate(inputs);
        Ok(())
    }

    fn is_written(&self, variable: Variable, offset: u32) -> bool {
        let Kind::Struct(members) = self.info(variable.pointee).kind else { return variable.written != 0 };
        let begun = self.members[members.indices()].partition_point(|member| member.offsets[Layout::Private] <= offset);
        variable.written & member_bit(begun as u32 - 1) != 0
    }

    fn words_of(&self, slot: Slot, value: Value) -> [Option<Value>; 2] {
        let b = self.b;
        let word = match (slot.number, slot.width) {
            (_, Type::B64) => return b.halves(value).map(Some),
            (Number::Bool, _) => b.select(value, b.u32(1), 0),
            (Number::Float, Type::B16) => b.convert(Op::FToF, Type::B32, value),
            _ => b.resize(value, Type::B32, slot.is_signed),
        };
        [Some(word), None]
    }

    fn output_port(&self, slot: Slot) -> Result<(Output, u32)> {
        use BuiltIn::*;
        use ExecutionModel::{Fragment, Vertex};
        let (built_in, index) = match slot.port {
            Port::Missing => return NO_PORT.into(),
            Port::Word(word) if !self.is_fragment() => return Ok((Output::Varying, word)),
            Port::Word(word) if !slot.qualifiers.contains(Qualifiers::SECOND_SOURCE) => {
                return Ok((Output::Colour, word));
            }
            Port::Word(word) if word < COMPONENTS => return Ok((Output::SecondColour, word)),
            Port::Word(_) => return Cause::Limit("the number of colour outputs with a second source", 1).into(),
            Port::BuiltIn(built_in, index) => (built_in, index),
        };
        require(slot.width == Type::B32, "a built-in output has the wrong type")?;
        let port = match (self.options.model, built_in, index) {
            (Vertex, Position, 0..COMPONENTS) => Output::Position,
            (Vertex, PointSize, 0) => Output::PointSize,
            (Vertex, Layer, 0) => Output::Layer,
            (Vertex, ViewportIndex, 0) => Output::ViewportIndex,
            (Vertex, ClipDistance | CullDistance, _) => return Ok((Output::Varying, distance_word(built_in, index)?)),
            (Fragment, FragDepth, 0) => Output::Depth,
            (Fragment, SampleMask, 0) => Output::SampleMask,
            _ => return Cause::BuiltIn(built_in).into(),
        };
        Ok((port, index))
    }
}
