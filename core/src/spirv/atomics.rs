//! Atomics and barriers.

use spirv::{MemorySemantics, Op as Spv, Scope};

use super::dispatch::Operation;
use super::error::{Cause, Result, require};
use super::reader::{Instruction, Operands};
use super::translator::Translator;
use super::types::{Kind, Number};
use super::values::MISMATCH;
use crate::ir::{Access, Flags, Inst, Op, Space, Type, Value};

const BOTH: MemorySemantics = MemorySemantics::ACQUIRE_RELEASE.union(MemorySemantics::SEQUENTIALLY_CONSISTENT);
const ACQUIRING: MemorySemantics = MemorySemantics::ACQUIRE.union(BOTH);
const RELEASING: MemorySemantics = MemorySemantics::RELEASE.union(BOTH);

/// The scalar that an atomic works on.
#[derive(Clone, Copy)]
struct Target {
    access: Access,
    number: Number,
    width: Type,
}

impl Translator<'_, '_, '_> {
    pub(super) fn effect(&self, op: Op) {
        self.b.emit(Inst::new(op, Type::Void, []));
    }

    pub(super) fn barrier(&mut self, Instruction { op, operands }: Instruction) -> Result {
        let [scope] = operands.take()?;
        let waits =
            self.is_compute() && op == Spv::ControlBarrier && self.constant_u32(scope)? <= Scope::Workgroup as u32;
        let is_of_subgroup = !waits && op == Spv::ControlBarrier;
        self.mark(None, if is_of_subgroup { Flags::WITHIN_SUBGROUP } else { Flags::empty() });
        self.effect(if waits { Op::Barrier } else { Op::Fence });
        Ok(())
    }

    fn fence_if(&mut self, semantics: u32, wanted: MemorySemantics) -> Result {
        if self.b.as_constant(self.integer(semantics)?).is_none_or(|bits| bits as u32 & wanted.bits() != 0) {
            self.effect(Op::Fence);
        }
        Ok(())
    }

    fn atomic_target(&mut self, pointer: u32) -> Result<Target> {
        let pointer = self.pointer(pointer)?;
        let (access, info) = (self.access(pointer)?, self.info(pointer.place.ty));
        let is_shareable = matches!(access.space, Space::Buffer | Space::Address | Space::Shared);
        require(is_shareable, "an atomic is outside buffers and Workgroup memory")?;
        match (info.kind, info.number) {
            (Kind::Scalar, Some((number, width @ (Type::B32 | Type::B64)))) => Ok(Target { access, number, width }),
            _ => Cause::Unsupported("an atomic on other than a scalar of 32 or 64 bits").into(),
        }
    }

    fn atomic_operand(&mut self, target: Target, id: u32) -> Result<Value> {
        let value = self.scalar(id, target.number)?;
        require(self.b.ty(value) == target.width, MISMATCH).map(|()| value)
    }

    pub(super) fn atomic_store(&mut self, operands: Operands) -> Result {
        let [pointer, _, semantics, value] = operands.take()?;
        let target = self.atomic_target(pointer)?;
        let value = self.atomic_operand(target, value)?;
        self.fence_if(semantics, RELEASING)?;
        self.unless_helper(target.access.space, |this| {
            this.b.store(Access { flags: Flags::VOLATILE, ..target.access }, value);
            Ok(())
        })
    }

    pub(super) fn atomic(&mut self, operation: Operation) -> Result {
        let ([pointer, _, semantics], rest) = operation.operands.split()?;
        let target = self.atomic_target(pointer)?;
        let old = if operation.op == Spv::AtomicLoad {
            self.atomic_load(target)
        } else {
            self.fence_if(semantics, RELEASING)?;
            self.unless_helper(target.access.space, |this| this.modify(operation.op, target, rest))?
        };
        self.fence_if(semantics, ACQUIRING)?;
        self.define(operation, &[old])
    }

    fn atomic_load(&self, target: Target) -> Value {
        self.b.load(target.width, Access { flags: Flags::VOLATILE, ..target.access })
    }

    fn emit_atomic(&self, op: Op, combine: Op, target: Target, [value, expected]: [Value; 2]) -> Value {
        let inst = Inst::new(op, target.width, [Value::NONE, Value::NONE, value, expected]);
        self.b.emit(Inst { stored: target.width, ..inst.with_access(target.access).with_combine(combine) })
    }

    fn modify(&mut self, op: Spv, target: Target, operands: Operands) -> Result<Value> {
        let b = self.b;
        if matches!(op, Spv::AtomicCompareExchange | Spv::AtomicCompareExchangeWeak) {
            let [_, value, expected] = operands.take()?;
            let values = [self.atomic_operand(target, value)?, self.atomic_operand(target, expected)?];
            return Ok(self.emit_atomic(Op::CompareExchange, Op::Nop, target, values));
        }
        let value = match op {
            Spv::AtomicIIncrement | Spv::AtomicIDecrement => b.constant(target.width, 1),
            _ => self.atomic_operand(target, operands.take::<1>()?[0])?,
        };
        let (combine, value) = match op {
            Spv::AtomicExchange => return Ok(self.emit_atomic(Op::Exchange, Op::Nop, target, [value, Value::NONE])),
            Spv::AtomicFMinEXT => return Ok(self.float_extreme(Op::FMin, target, value)),
            Spv::AtomicFMaxEXT => return Ok(self.float_extreme(Op::FMax, target, value)),
            Spv::AtomicIAdd | Spv::AtomicIIncrement => (Op::Add, value),
            Spv::AtomicISub | Spv::AtomicIDecrement => (Op::Add, b.neg(value)),
            Spv::AtomicSMin => (Op::SMin, value),
            Spv::AtomicUMin => (Op::UMin, value),
            Spv::AtomicSMax => (Op::SMax, value),
            Spv::AtomicUMax => (Op::UMax, value),
            Spv::AtomicAnd => (Op::And, value),
            Spv::AtomicOr => (Op::Or, value),
            Spv::AtomicXor => (Op::Xor, value),
            _ => (Op::FAdd, value),
        };
        Ok(self.emit_atomic(Op::Atomic, combine, target, [value, Value::NONE]))
    }

    /// A NaN must leave memory as it is, and the IR's minimum and maximum would store it.
    fn float_extreme(&self, combine: Op, target: Target, value: Value) -> Value {
        let b = self.b;
        let done = b.begin_block();
        b.begin_if(b.fne(value, value), Flags::COLD);
        b.arg(self.atomic_load(target));
        b.jump(done);
        b.end();
        b.arg(self.emit_atomic(Op::Atomic, combine, target, [value, Value::NONE]));
        b.jump(done);
        b.end();
        b.param(target.width)
    }
}
