//! Values in general registers, and conditions.

use super::{Selected, Selector};
use crate::ir::{self, Class, Op, Type, Value};
use crate::simd::Target;
use crate::simd::kinds::Kind;
use crate::simd::machine::{Condition, File, Inst, Opcode, Reg, Scalar};

impl Selector<'_, '_, '_> {
    /// A uniform value in a general register.
    pub(super) fn general(&mut self, value: Value) -> Selected<Reg> {
        let inst = &self.module[value];
        let selected = match (self.kinds.of(value), inst.ty) {
            _ if value.is_constant() => {
                Inst::new(Opcode::Constant, inst.ty.max(Type::B32), &[]).with_imm(inst.imm as i64)
            }
            (Kind::Scalar, _) => return Ok(self.named(value, 0)),
            (_, Type::Bool) => Inst::new(Opcode::SetIf(self.test_lanes(value, Op::Any)?), Type::B32, &[]),
            (_, ty) => Inst::new(Opcode::FirstLane, ty, &[self.named(value, 0)]),
        };
        self.emit(File::General, selected)
    }

    /// An instruction on `x` and `y`, the latter as an immediate if it fits one.
    fn with_immediate(&mut self, opcode: Opcode, x: Value, y: Value) -> Selected<Inst> {
        let ty = self.module.ty(x).max(Type::B32);
        let immediate = self.module.constant(y).and_then(|bits| i32::try_from(ty.signed(bits)).ok());
        Ok(match immediate {
            Some(immediate) => Inst::new(opcode, ty, &[self.general(x)?]).with_imm(immediate.into()),
            None => Inst::new(opcode, ty, &[self.general(x)?, self.general(y)?]),
        })
    }

    pub(super) fn scalar_op(&mut self, op: Scalar, ty: Type, sources: &[Reg], imm: i64) -> Selected<Reg> {
        self.emit(File::General, Inst::new(Opcode::Scalar(op), ty, sources).with_imm(imm))
    }

    pub(super) fn scalar(&mut self, inst: &ir::Inst) -> Selected<Reg> {
        let ([x, y, z, _], ty) = (inst.args, inst.ty.max(Type::B32));
        let selected = match inst.op {
            Op::Frame => return Ok(Reg::FRAME),
            // The upper half of a 32-bit value is always zero.
            Op::FirstLane | Op::ZeroExtend | Op::LineAligned => return self.general(x),
            Op::Tables => Inst::new(Opcode::Tables, ty, &[]),
            Op::FunctionAddress => Inst::new(Opcode::FunctionAddress, ty, &[]).with_imm(inst.function_id().into()),
            Op::MaskBits => return self.mask_bits(x),
            Op::Any | Op::All => Inst::new(Opcode::SetIf(self.evaluate(inst)?), ty, &[]),
            op if op.class() == Class::IntegerCompare => Inst::new(Opcode::SetIf(self.evaluate(inst)?), ty, &[]),
            Op::Select => {
                let sources = [self.general(y)?, self.general(z)?];
                Inst::new(Opcode::MoveIf(self.condition(x)?), ty, &sources)
            }
            Op::UMin | Op::UMax | Op::SMin | Op::SMax => {
                let sources = [self.general(x)?, self.general(y)?];
                self.code.insts.push(Inst::new(Opcode::Compare, ty, &sources))?;
                let less = if matches!(inst.op, Op::UMin | Op::UMax) { Condition::BELOW } else { Condition::LESS };
                let first = if matches!(inst.op, Op::UMin | Op::SMin) { less } else { less.negated() };
                Inst::new(Opcode::MoveIf(first), ty, &sources)
            }
            Op::And if self.is_one_below(y, x) && self.target != Target::Imci => {
                Inst::new(Opcode::Scalar(Scalar::ClearLowest), ty, &[self.general(x)?])
            }
            Op::High => Inst::new(Opcode::Scalar(Scalar::UShr), Type::B64, &[self.general(x)?]).with_imm(32),
            Op::Join => {
                let (low, high) = (self.general(x)?, self.general(y)?);
                Inst::new(Opcode::Scalar(Scalar::Or), ty, &[self.scalar_op(Scalar::Shl, ty, &[high], 32)?, low])
            }
            op => {
                let (op, takes_immediate) = scalar_operation(op);
                match inst.operands() {
                    [_] => Inst::new(Opcode::Scalar(op), ty, &[self.general(x)?]),
                    _ if takes_immediate => self.with_immediate(Opcode::Scalar(op), x, y)?,
                    _ => Inst::new(Opcode::Scalar(op), ty, &[self.general(x)?, self.general(y)?]),
                }
            }
        };
        self.emit(File::General, selected)
    }

    fn is_one_below(&self, lower: Value, value: Value) -> bool {
        let sum = &self.module[lower];
        (sum.op, sum.args[0], self.module.constant(sum.args[1])) == (Op::Add, value, Some(sum.ty.mask()))
    }

    fn mask_bits(&mut self, mask: Value) -> Selected<Reg> {
        let mut bits = Reg::NONE;
        for part in 0..self.parts_of(Type::Bool) {
            let held = self.held_part(mask, part)?;
            let mut more = self.emit(File::General, Inst::new(Opcode::MaskBits, Type::B32, &[held]))?;
            if part > 0 {
                more = self.scalar_op(Scalar::Shl, Type::B32, &[more], part as i64 * i64::from(self.target.lanes()))?;
                more = self.scalar_op(Scalar::Or, Type::B32, &[bits, more], 0)?;
            }
            bits = more;
        }
        let all = (u32::MAX >> (32 - self.layout.walk.lanes)) as i32;
        if self.is_negated(mask) { self.scalar_op(Scalar::Xor, Type::B32, &[bits], all.into()) } else { Ok(bits) }
    }

    /// Sets the flags from a uniform `Bool`.
    pub(super) fn condition(&mut self, mut value: Value) -> Selected<Condition> {
        let (module, mut negated) = (self.module, false);
        while module[value].op == Op::Xor && module.constant(module[value].args[1]) == Some(1) {
            (value, negated) = (module[value].args[0], !negated);
        }
        let inst = &module[value];
        let condition = if self.kinds.of(value) != Kind::Scalar {
            self.test_lanes(value, Op::Any)?
        } else if self.is_nearby(value) && (inst.op.is_comparison() || matches!(inst.op, Op::Any | Op::All)) {
            self.evaluate(inst)?
        } else {
            self.test_general(value)?
        };
        Ok(if negated { condition.negated() } else { condition })
    }

    fn test_general(&mut self, value: Value) -> Selected<Condition> {
        let held = self.general(value)?;
        self.code.insts.push(Inst::new(Opcode::Compare, Type::B32, &[held]))?;
        Ok(Condition::NOT_EQUAL)
    }

    /// Sets the flags from a comparison, an `Any` or an `All`.
    fn evaluate(&mut self, inst: &ir::Inst) -> Selected<Condition> {
        let [x, y, ..] = inst.args;
        let condition = match inst.op {
            Op::Any | Op::All if self.kinds.of(x) == Kind::Scalar => return self.test_general(x),
            Op::Any | Op::All => return self.test_lanes(x, inst.op),
            Op::Eq => Condition::EQUAL,
            Op::Ne => Condition::NOT_EQUAL,
            Op::ULt => Condition::BELOW,
            Op::ULe => Condition::BELOW_OR_EQUAL,
            Op::SLt => Condition::LESS,
            _ => Condition::LESS_OR_EQUAL,
        };
        let (x, y, condition) = if x.is_constant() { (y, x, condition.swapped()) } else { (x, y, condition) };
        let compare = self.with_immediate(Opcode::Compare, x, y)?;
        self.code.insts.push(compare)?;
        Ok(condition)
    }

    fn test_lanes(&mut self, mask: Value, quantifier: Op) -> Selected<Condition> {
        let negated = self.is_negated(mask);
        let any = (quantifier == Op::Any) != negated;
        let mut merged = self.named(mask, 0);
        for part in 1..self.part_count(mask) {
            merged = self.mask_logic(if any { Op::Or } else { Op::And }, merged, self.named(mask, part))?;
        }
        let second = if any || self.target.has_mask_registers() { merged } else { self.splat_constant(Type::B32, !0)? };
        let (opcode, condition) =
            if any { (Opcode::TestAny, Condition::ANY) } else { (Opcode::TestAll, Condition::ALL) };
        self.code.insts.push(Inst::new(opcode, Type::B32, &[merged, second]))?;
        Ok(if negated { condition.negated() } else { condition })
    }
}

/// Also tells whether it takes an immediate.
fn scalar_operation(op: Op) -> (Scalar, bool) {
    match op {
        Op::Add => (Scalar::Add, true),
        Op::Sub => (Scalar::Sub, true),
        Op::And => (Scalar::And, true),
        Op::Or => (Scalar::Or, true),
        Op::Xor => (Scalar::Xor, true),
        Op::Mul => (Scalar::Mul, true),
        Op::Shl => (Scalar::Shl, true),
        Op::UShr => (Scalar::UShr, true),
        Op::SShr => (Scalar::SShr, true),
        Op::UMulHigh => (Scalar::UMulHigh, false),
        Op::SMulHigh => (Scalar::SMulHigh, false),
        Op::UDiv => (Scalar::UDiv, false),
        Op::SDiv => (Scalar::SDiv, false),
        Op::URem => (Scalar::URem, false),
        Op::SRem => (Scalar::SRem, false),
        Op::BitCount => (Scalar::BitCount, false),
        Op::LeadingZeros => (Scalar::LeadingZeros, false),
        Op::TrailingZeros => (Scalar::TrailingZeros, false),
        Op::SignExtend => (Scalar::SignExtend, false),
        Op::Truncate => (Scalar::Copy, false),
        _ => unreachable!("{op:?} has no scalar form"),
    }
}
