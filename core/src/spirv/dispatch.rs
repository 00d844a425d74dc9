//! Hands each instruction of a block to its family.

use spirv::Op;

use super::declarations::is_ignored;
use super::decorations::Qualifiers;
use super::error::{Cause, Result};
use super::ids::Definition;
use super::images::is_image_operation;
use super::math::Math;
use super::reader::{Instruction, Operands};
use super::translator::Translator;
use super::types::TypeId;
use crate::ir::Flags;

/// An instruction that has a result.
#[derive(Clone, Copy)]
pub(super) struct Operation<'a> {
    pub op: Op,
    pub ty: TypeId,
    pub id: u32,
    /// Those after the result.
    pub operands: Operands<'a>,
}

/// Families have neighbouring opcodes.
pub(super) fn within(op: Op, first: Op, last: Op) -> bool {
    (first as u32..=last as u32).contains(&(op as u32))
}

pub(super) fn is_atomic(op: Op) -> bool {
    within(op, Op::AtomicLoad, Op::AtomicXor) || matches!(op, Op::AtomicFAddEXT | Op::AtomicFMinEXT | Op::AtomicFMaxEXT)
}

pub(super) fn is_derivative(op: Op) -> bool {
    within(op, Op::DPdx, Op::FwidthCoarse)
}

pub(super) fn is_subgroup(op: Op) -> bool {
    within(op, Op::GroupNonUniformElect, Op::GroupNonUniformQuadSwap)
        || within(op, Op::SubgroupBallotKHR, Op::SubgroupFirstInvocationKHR)
        || within(op, Op::SubgroupAllKHR, Op::SubgroupReadInvocationKHR)
        || within(op, Op::GroupNonUniformQuadAllKHR, Op::GroupNonUniformQuadAnyKHR)
}

impl<'a, 'w> Translator<'a, '_, 'w> {
    #[inline]
    pub(super) fn operation<'i>(&self, Instruction { op, operands }: Instruction<'i>) -> Result<Operation<'i>> {
        let ([ty, id], operands) = operands.split()?;
        Ok(Operation { op, ty: self.ids.ty(ty)?, id, operands })
    }

    /// Float arithmetic that is as strict as the operation must be.
    pub(super) fn math(&self, operation: Operation) -> Math<'a, 'w> {
        let is_exact = self.entry.is_exact || self.decorations(operation.id).qualifiers.contains(Qualifiers::EXACT);
        let mut flags = if is_exact { Flags::EXACT } else { Flags::empty() };
        flags.set(Flags::DENORMALS, self.entry.keeps_denormals);
        Math { b: self.b, flags, is_strict: is_exact && self.entry.has_fast_math_modes }
    }

    /// Translates any instruction of a block but its last.
    pub(super) fn execute(&mut self, instruction: Instruction) -> Result {
        use Op::*;
        let Instruction { op, operands } = instruction;
        let family = match op {
            Store => return self.store(operands),
            CopyMemory => return self.copy_memory(operands),
            CooperativeMatrixStoreKHR => return self.store_tile(operands),
            AtomicStore => return self.atomic_store(operands),
            ImageWrite => return self.image_write(operands),
            DemoteToHelperInvocation => return self.demote(),
            ControlBarrier | MemoryBarrier => return self.barrier(instruction),
            SelectionMerge | LoopMerge | FunctionParameter => return Ok(()),
            ExtInst if self.is_ignored_extension(operands)? => return self.print(operands),
            ExtInst => Self::extended,
            Load => Self::load,
            CooperativeMatrixLoadKHR | CooperativeMatrixMulAddKHR => Self::cooperate,
            Variable => Self::initialise_local,
            AccessChain | InBoundsAccessChain | PtrAccessChain | InBoundsPtrAccessChain => Self::access_chain,
            ArrayLength => Self::array_length,
            PtrEqual | PtrNotEqual | PtrDiff => Self::compare_pointers,
            FunctionCall => Self::call,
            Phi => Self::phi,
            IsHelperInvocationEXT => Self::ask_if_helper,
            _ if is_derivative(op) => Self::differentiate,
            _ if is_atomic(op) => Self::atomic,
            _ if is_image_operation(op) => Self::image_operation,
            _ if is_subgroup(op) => Self::subgroup,
            _ if is_ignored(op) => return Ok(()),
            _ => Self::computation(op)?,
        };
        family(self, self.operation(instruction)?)
    }

    /// Translates an operation that depends on its operands alone.
    pub(super) fn compute(&mut self, operation: Operation) -> Result {
        Self::computation(operation.op)?(self, operation)
    }

    fn computation(op: Op) -> Result<fn(&mut Self, Operation) -> Result> {
        use Op::*;
        Ok(match op {
            Undef => |this, operation| this.ids.define(operation.id, Definition::Undef(operation.ty)),
            CompositeConstruct => Self::construct,
            CompositeConstructReplicateEXT => Self::replicate,
            CompositeExtract => Self::extract,
            CompositeInsert => Self::insert,
            VectorShuffle => Self::shuffle_vectors,
            VectorExtractDynamic | VectorInsertDynamic => Self::index_vector,
            CopyObject | CopyLogical | ExpectKHR => Self::copy_object,
            Select => Self::select,
            CooperativeMatrixLengthKHR => Self::cooperate,
            Transpose => Self::transpose,
            _ if within(op, ConvertFToU, Bitcast) => Self::convert,
            _ if within(op, VectorTimesScalar, Dot) => Self::product,
            _ if within(op, SDot, SUDotAccSat) => Self::integer_dot,
            _ if within(op, SNegate, BitCount) || op == FmaKHR => Self::arithmetic,
            _ => return Cause::Instruction(op).into(),
        })
    }
}
