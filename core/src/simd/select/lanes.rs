//! Arithmetic, comparisons and logic in vector and mask registers.

use super::{Selected, Selector};
use crate::ir::{self, Class, Flags, Op, Type, Value};
use crate::simd::Target;
use crate::simd::machine::{Comparison, File, Inst, Mask, Opcode, Reg, Vector};

/// x86's rounding controls, with the bit that keeps them from raising flags.
const ROUND_EVEN: i64 = 8;
const ROUND_DOWN: i64 = 9;
const ROUND_UP: i64 = 10;
const ROUND_TO_ZERO: i64 = 11;

impl Selector<'_, '_, '_> {
    pub(super) fn vector(&mut self, op: Vector, ty: Type, sources: &[Reg]) -> Selected<Reg> {
        self.vector_with(op, ty, sources, 0)
    }

    pub(super) fn vector_with(&mut self, op: Vector, ty: Type, sources: &[Reg], imm: i64) -> Selected<Reg> {
        self.emit(File::Vector, Inst::new(Opcode::Vector(op), ty, sources).with_imm(imm))
    }

    pub(super) fn mask(&mut self, op: Mask, sources: &[Reg]) -> Selected<Reg> {
        self.emit(File::Mask, Inst::new(Opcode::Mask(op), Type::Bool, sources))
    }

    /// `op` is `And`, `Or`, `Xor`, or `Sub` for `y & !x`.
    pub(super) fn mask_logic(&mut self, op: Op, x: Reg, y: Reg) -> Selected<Reg> {
        let (on_masks, on_vectors) = match op {
            Op::And => (Mask::And, Vector::And),
            Op::Or => (Mask::Or, Vector::Or),
            Op::Xor => (Mask::Xor, Vector::Xor),
            _ => (Mask::AndNot, Vector::AndNot),
        };
        if self.target.has_mask_registers() {
            self.mask(on_masks, &[x, y])
        } else {
            self.vector(on_vectors, Type::B32, &[x, y])
        }
    }

    pub(super) fn negate_mask(&mut self, mask: Reg) -> Selected<Reg> {
        if self.target.has_mask_registers() {
            return self.mask(Mask::Not, &[mask]);
        }
        let ones = self.splat_constant(Type::B32, !0)?;
        self.vector(Vector::Xor, Type::B32, &[mask, ones])
    }

    pub(super) fn lanes(&mut self, inst: &ir::Inst) -> Selected {
        match inst.op.class() {
            Class::Bitwise if inst.ty == Type::Bool => self.logic(inst),
            Class::IntegerCompare | Class::FloatCompare => self.compare(inst),
            Class::Convert if inst.op == Op::Select => {
                self.define_parts(self.at, false, |this, part| this.blend(inst, part))
            }
            _ if inst.op == Op::LanePattern => {
                let pattern = match inst.ty {
                    Type::Bool => self.mask_constant(inst.imm as u16)?,
                    _ => self.vector_constant(|lane| (inst.imm >> (4 * lane)) as u32 & 15)?,
                };
                self.define(self.at, &[pattern], false)
            }
            _ if inst.op == Op::LaneTable => self.define_parts(self.at, false, |this, part| {
                let words = this.module.tables()[inst.imm as usize..].as_chunks().0;
                let words = &words[part * this.target.lanes() as usize..];
                this.vector_constant(|lane| u32::from_le_bytes(words[lane as usize]))
            }),
            class => self.define_parts(self.at, false, |this, part| {
                match if this.target == Target::Imci { this.imci_part(inst, part)? } else { None } {
                    Some(result) => Ok(result),
                    None if class == Class::Convert => this.convert(inst, part),
                    None => this.arithmetic(inst, part),
                }
            }),
        }
    }

    fn logic(&mut self, inst: &ir::Inst) -> Selected {
        let [x, y, ..] = inst.args;
        let (not_x, not_y) = (self.is_negated(x), self.is_negated(y));
        if inst.op == Op::Xor && self.module.constant(y) == Some(1) {
            return self.define_parts(self.at, !not_x, |this, part| this.held_part(x, part));
        }
        // De Morgan's laws keep every case to one instruction.
        let (op, first, second, negated) = match (inst.op, not_x, not_y) {
            (Op::Xor, ..) => (Op::Xor, x, y, not_x != not_y),
            (op, false, false) => (op, x, y, false),
            (op, true, true) => (if op == Op::And { Op::Or } else { Op::And }, x, y, true),
            (op, ..) if not_x == (op == Op::And) => (Op::Sub, x, y, op == Op::Or),
            (op, ..) => (Op::Sub, y, x, op == Op::Or),
        };
        self.define_parts(self.at, negated, |this, part| {
            let (first, second) = (this.held_part(first, part)?, this.held_part(second, part)?);
            this.mask_logic(op, first, second)
        })
    }

    fn compare(&mut self, inst: &ir::Inst) -> Selected {
        let ([x, y, ..], ty) = (inst.args, self.module.ty(inst.args[0]));
        let (comparison, x, y, mut negated, predicate) = match inst.op {
            Op::Eq | Op::Ne => (Comparison::Equal, x, y, inst.op == Op::Ne, 0),
            Op::SLt => (Comparison::Greater, y, x, false, 0),
            Op::SLe => (Comparison::Greater, x, y, true, 0),
            Op::ULt => (Comparison::Above, y, x, false, 0),
            Op::ULe => (Comparison::Above, x, y, true, 0),
            Op::FEq | Op::FNe => (Comparison::Float, x, y, inst.op == Op::FNe, 0),
            // The constant goes second, where it can stay in memory. IMCI lacks the predicates for that.
            Op::FLt | Op::FLe if x.is_constant() && self.target != Target::Imci => {
                (Comparison::Float, y, x, false, if inst.op == Op::FLt { 14 } else { 13 })
            }
            _ => (Comparison::Float, x, y, false, if inst.op == Op::FLt { 1 } else { 2 }),
        };
        let emulated = comparison == Comparison::Above && !self.target.has_mask_registers();
        negated ^= emulated && ty == Type::B32;
        let compare_part = |this: &mut Self, part: usize| {
            let (mut sources, mut comparison) = ([this.part(x, part)?, this.part(y, part)?], comparison);
            if emulated && ty == Type::B32 {
                // The one that is not a constant is used twice.
                let (op, kept) = if x.is_constant() { (Vector::UMax, sources[1]) } else { (Vector::UMin, sources[0]) };
                (sources, comparison) = ([this.vector(op, ty, &sources)?, kept], Comparison::Equal);
            } else if emulated {
                let sign = this.splat_constant(ty, ty.sign_bit())?;
                sources = [
                    this.vector(Vector::Xor, ty, &[sources[0], sign])?,
                    this.vector(Vector::Xor, ty, &[sources[1], sign])?,
                ];
                comparison = Comparison::Greater;
            }
            this.emit(
                this.file(Type::Bool),
                Inst::new(Opcode::CompareLanes(comparison), ty, &sources).with_imm(predicate),
            )
        };
        self.define_parts(self.at, negated, |this, part| {
            if ty != Type::B64 {
                return compare_part(this, part);
            }
            let halves = [compare_part(this, 2 * part)?, compare_part(this, 2 * part + 1)?];
            if this.target.has_mask_registers() {
                this.mask(Mask::Concatenate, &halves)
            } else {
                this.words_of(halves, 0)
            }
        })
    }

    fn blend(&mut self, inst: &ir::Inst, part: usize) -> Selected<Reg> {
        let ([condition, x, y, _], ty) = (inst.args, inst.ty);
        let (if_set, if_clear) = if self.is_negated(condition) { (y, x) } else { (x, y) };
        let mut mask = self.held_part(condition, part >> usize::from(ty == Type::B64))?;
        if ty == Type::B64 {
            mask = match self.target.has_mask_registers() {
                true if part % 2 == 1 => self.mask(Mask::HighHalf, &[mask])?,
                true => mask,
                false => self.widen(Vector::SignExtend, mask, part)?,
            };
        }
        let constants = [if_set, if_clear].map(|value| self.module.constant(value));
        let (if_set, if_clear) = (self.part(if_set, part)?, self.part(if_clear, part)?);
        match (constants, self.target.has_mask_registers()) {
            (_, true) if ty == Type::Bool => {
                let kept = [self.mask(Mask::And, &[mask, if_set])?, self.mask(Mask::AndNot, &[mask, if_clear])?];
                self.mask(Mask::Or, &kept)
            }
            ([Some(ones), Some(0)], false) if ones == ty.mask() => Ok(mask),
            ([_, Some(0)], false) => self.vector(Vector::And, ty, &[mask, if_set]),
            ([Some(0), _], false) => self.vector(Vector::AndNot, ty, &[mask, if_clear]),
            _ => self.emit(File::Vector, Inst::new(Opcode::Blend, ty.max(Type::B32), &[if_clear, if_set, mask])),
        }
    }

    pub(super) fn arithmetic(&mut self, inst: &ir::Inst, part: usize) -> Selected<Reg> {
        let (module, [x, y, z, _], ty) = (self.module, inst.args, inst.ty);
        if let Some(stride) = self.ramp_stride(inst) {
            let first = part as u32 * self.target.lanes();
            return self.vector_constant(|lane| (first + lane).wrapping_mul(stride));
        }
        if let Some((opcode, [x, y, z])) = self.fusion(inst) {
            let sources = [self.part(x, part)?, self.part(y, part)?, self.part(z, part)?];
            return self.emit(File::Vector, Inst::new(opcode, ty, &sources));
        }
        if let Some((rotated, by)) = self.rotation(inst) {
            let rotated = self.part(rotated, part)?;
            if self.target == Target::Avx512 {
                return self.vector_with(Vector::Rotate, ty, &[rotated], by.into());
            }
            let order = self.vector_constant(|lane| (0x0302_0100 + lane % 4 * 0x0404_0404).rotate_left(by))?;
            return self.vector(Vector::PermuteBytes, ty, &[rotated, order]);
        }
        debug_assert_eq!(z, Value::NONE);
        let first = self.part(x, part)?;
        let with_constant = |this: &mut Self, op, bits| {
            let constant = this.splat_constant(ty, bits)?;
            this.vector(op, ty, &[first, constant])
        };
        match (inst.op, module.constant(y)) {
            (Op::FNeg, _) => with_constant(self, Vector::Xor, ty.sign_bit()),
            (Op::FAbs, _) => with_constant(self, Vector::And, !ty.sign_bit()),
            (Op::SpreadBytes, _) if inst.imm == 0 => with_constant(self, Vector::And, 0x00ff_00ff),
            (Op::SpreadBytes, _) => {
                let odd =
                    if inst.imm & 1 == 1 { first } else { self.vector_with(Vector::Shl, Type::B16, &[first], 8)? };
                self.vector_with(if inst.imm & 2 == 0 { Vector::UShr } else { Vector::SShr }, Type::B16, &[odd], 8)
            }
            (Op::Floor, _) => self.vector_with(Vector::Round, ty, &[first], ROUND_DOWN),
            (Op::Ceil, _) => self.vector_with(Vector::Round, ty, &[first], ROUND_UP),
            (Op::Trunc, _) => self.vector_with(Vector::Round, ty, &[first], ROUND_TO_ZERO),
            (Op::RoundEven, _) => self.vector_with(Vector::Round, ty, &[first], ROUND_EVEN),
            (Op::Sqrt | Op::InverseSqrtEstimate, _) => self.vector(vector_operation(inst.op), ty, &[first]),
            // Loads are more plentiful than permutes across a register.
            (Op::Permute, Some(lane)) if self.target != Target::Imci => {
                let lane = lane % u64::from(self.target.lanes());
                self.emit(File::Vector, Inst::new(Opcode::SplatLane, ty, &[first]).with_imm(lane as i64))
            }
            (Op::Shl, Some(1)) => self.vector(Vector::Add, ty, &[first, first]),
            (Op::Shl | Op::UShr | Op::SShr, Some(amount)) => {
                self.vector_with(vector_operation(inst.op), ty, &[first], (amount % u64::from(ty.bits())) as i64)
            }
            (op, _) => {
                let second = self.part(y, part)?;
                match op {
                    Op::UMulHigh | Op::SMulHigh => self.multiply_high(vector_operation(op), [first, second]),
                    Op::Permute => self.vector(Vector::Permute, ty, &[second, first]),
                    _ => self.vector_with(vector_operation(op), ty, &[first, second], inst.imm as i64),
                }
            }
        }
    }

    /// If `inst` is the lane's index times a constant, that constant.
    fn ramp_stride(&self, inst: &ir::Inst) -> Option<u32> {
        let factor = self.module.constant(inst.args[1]).filter(|_| self.module[inst.args[0]].op == Op::LaneIndex);
        match inst.op {
            Op::LaneIndex => Some(1),
            Op::Mul => factor.map(|factor| factor as u32),
            Op::Shl => factor.map(|amount| 1u32.wrapping_shl(amount as u32)),
            _ => None,
        }
    }

    /// If `inst` rotates a word in a way that the target has: that word, and how far to the left.
    fn rotation(&self, inst: &ir::Inst) -> Option<(Value, u32)> {
        if !matches!(inst.op, Op::Or | Op::Xor | Op::Add) || inst.ty != Type::B32 || self.target == Target::Imci {
            return None;
        }
        let shifted = |op| {
            let shift =
                inst.operands().iter().find(|&&operand| self.module[operand].op == op && self.is_nearby(operand))?;
            Some((self.module[*shift].args[0], self.module.constant(self.module[*shift].args[1])? as u32))
        };
        let ((word, left), (same, right)) = (shifted(Op::Shl)?, shifted(Op::UShr)?);
        let is_rotation = word == same && (1..u32::BITS).contains(&left) && right == u32::BITS - left;
        (is_rotation && (self.target == Target::Avx512 || left % 8 == 0)).then_some((word, left))
    }

    fn fusion(&self, inst: &ir::Inst) -> Option<(Opcode, [Value; 3])> {
        let [x, y, z, _] = inst.args;
        let fusable = |product: Value| {
            let multiply = &self.module[product];
            let loose = multiply.op == Op::FMul && !(multiply.flags | inst.flags).contains(Flags::EXACT);
            (loose && self.is_nearby(product) && self.survey.uses[product.index()] == 1).then_some(multiply.args)
        };
        let subtracts = inst.op == Op::FSub;
        let ([mut first, second, ..], addend, mut negate_product, negate_addend) = match inst.op {
            Op::Fma => (inst.args, z, false, false),
            Op::FAdd | Op::FSub => match fusable(y) {
                Some(factors) => (factors, x, subtracts, false),
                None => (fusable(x)?, y, false, subtracts),
            },
            _ => return None,
        };
        if self.module[first].op == Op::FNeg {
            (first, negate_product) = (self.module[first].args[0], !negate_product);
        }
        Some((Opcode::Fused { negate_product, negate_addend }, [first, second, addend]))
    }

    fn multiply_high(&mut self, op: Vector, [x, y]: [Reg; 2]) -> Selected<Reg> {
        let odd = [
            self.vector_with(Vector::UShr, Type::B64, &[x], 32)?,
            self.vector_with(Vector::UShr, Type::B64, &[y], 32)?,
        ];
        let products = [self.vector(op, Type::B64, &[x, y])?, self.vector(op, Type::B64, &odd)?];
        let highs = self.vector_with(Vector::QuadShuffle, Type::B32, &products, 0b11_01_11_01)?;
        self.vector_with(Vector::QuadShuffle, Type::B32, &[highs, highs], 0b11_01_10_00)
    }
}

fn vector_operation(op: Op) -> Vector {
    match op {
        Op::Add => Vector::Add,
        Op::Sub => Vector::Sub,
        Op::Mul => Vector::Mul,
        Op::UMulHigh => Vector::UMulEven,
        Op::SMulHigh => Vector::SMulEven,
        Op::Shl => Vector::Shl,
        Op::UShr => Vector::UShr,
        Op::SShr => Vector::SShr,
        Op::UMin => Vector::UMin,
        Op::UMax => Vector::UMax,
        Op::SMin => Vector::SMin,
        Op::SMax => Vector::SMax,
        Op::And => Vector::And,
        Op::Or => Vector::Or,
        Op::Xor => Vector::Xor,
        Op::FAdd => Vector::FAdd,
        Op::FSub => Vector::FSub,
        Op::FMul => Vector::FMul,
        Op::FDiv => Vector::FDiv,
        Op::FMin => Vector::FMin,
        Op::FMax => Vector::FMax,
        Op::Sqrt => Vector::Sqrt,
        Op::InverseSqrtEstimate => Vector::InverseSqrtEstimate,
        Op::QuadShuffle => Vector::QuadShuffle,
        Op::DotHalves => Vector::DotHalves,
        _ => unreachable!("{op:?} has no vector form"),
    }
}
