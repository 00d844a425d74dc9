//! Constants and their specialisation.

use spirv::{BuiltIn, Op};

use super::dispatch::Operation;
use super::error::{Cause, Result};
use super::ids::Definition;
use super::reader::{Instruction, literal};
use super::translator::Translator;
use crate::ir::Type;

impl Translator<'_, '_, '_> {
    pub(super) fn declare_constant(&mut self, instruction: Instruction) -> Result {
        use Op::*;
        let declare: fn(&mut Self, Operation) -> Result = match instruction.op {
            ConstantTrue | ConstantFalse | Constant | SpecConstantTrue | SpecConstantFalse | SpecConstant => {
                Self::declare_scalar
            }
            ConstantComposite | SpecConstantComposite => Self::construct,
            ConstantCompositeReplicateEXT | SpecConstantCompositeReplicateEXT => Self::replicate,
            ConstantNull => |this, operation| this.ids.define(operation.id, Definition::Null(operation.ty)),
            Undef => Self::compute,
            // The operands are constants, so the builder folds whatever is computed from them.
            SpecConstantOp => |this, operation| {
                let ([opcode], operands) = operation.operands.split()?;
                let op = Op::from_u32(opcode).ok_or(Cause::Unknown("opcode", opcode))?;
                this.compute(Operation { op, operands, ..operation })
            },
            op => return Cause::Instruction(op).into(),
        };
        let operation = self.operation(instruction)?;
        if self.decorations(operation.id).built_in == Some(BuiltIn::WorkgroupSize) {
            self.entry.size_constant = Some(operation.id);
        }
        declare(self, operation)
    }

    fn declare_scalar(&mut self, operation: Operation) -> Result {
        let width = self.result_width(operation)?;
        let default = match operation.op {
            Op::ConstantTrue | Op::SpecConstantTrue => 1,
            Op::ConstantFalse | Op::SpecConstantFalse => 0,
            _ => operation.operands.take::<1>().map(|_| literal(operation.operands.0))?,
        };
        let may_specialise = matches!(operation.op, Op::SpecConstantTrue | Op::SpecConstantFalse | Op::SpecConstant);
        let spec_id = self.decorations(operation.id).spec_id.filter(|_| may_specialise);
        let bits = spec_id
            .and_then(self.options.specialization)
            .map_or(default, |bytes| bytes.iter().take(8).rev().fold(0, |high, &byte| high << 8 | u64::from(byte)));
        let bits = if width == Type::Bool { u64::from(bits != 0) } else { bits };
        self.define(operation, &[self.b.constant(width, bits)])
    }

    /// The value of an integer constant, saturated.
    pub(super) fn constant_u32(&mut self, id: u32) -> Result<u32> {
        let bits = self.b.as_constant(self.integer(id)?).ok_or(Cause::Id(id, "a constant"))?;
        Ok(bits.try_into().unwrap_or(u32::MAX))
    }
}
