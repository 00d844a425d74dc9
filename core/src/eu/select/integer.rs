//! Integer arithmetic. A byte or half of a register is read in place, and so costs no shift or mask.

use super::{Selector, signed, unsigned, word};
use crate::abi::gen9::Part;
use crate::eu::machine::{Alu, Condition, Inst, Math, Opcode, Operand, Place, Ty};
use crate::ir::{Op, Type, Value};

pub(super) fn logic(op: Op) -> Alu {
    match op {
        Op::And => Alu::And,
        Op::Or => Alu::Or,
        _ => Alu::Xor,
    }
}

/// The condition on which `sel` takes its first source, and whether the sources are signed.
pub(super) fn extreme(op: Op) -> (Condition, bool) {
    let condition = if matches!(op, Op::UMin | Op::SMin | Op::FMin) { Condition::Lt } else { Condition::Ge };
    (condition, matches!(op, Op::SMin | Op::SMax))
}

impl Selector<'_, '_, '_> {
    /// A first source, which may be narrower than `ty`. If `ty` is unsigned, so is the source.
    pub(super) fn integer(&mut self, value: Value, ty: Ty) -> Operand {
        let view = if value.is_constant() { Operand::NONE } else { self.views[value.index()] };
        match view.ty {
            _ if view.place == Place::Null => self.source(value, ty),
            Ty::UD => view.as_ty(ty),
            narrow if narrow.is_signed_integer() && !ty.is_signed_integer() => self.source(value, ty),
            _ => view,
        }
    }

    /// The sources of an operation that commutes. At most one is narrow, and that comes first.
    fn integers(&mut self, [x, y]: [Value; 2], ty: Ty) -> [Operand; 2] {
        let (first, second) = if self.has_view(y) && !self.has_view(x) { (y, x) } else { (x, y) };
        [self.integer(first, ty), self.source(second, ty)]
    }

    /// The piece of another value that this one is.
    fn field(&mut self, value: Value) -> Option<Operand> {
        let inst = &self.module[value];
        let (x, constant) = self.with_constant(value, inst.op).filter(|_| inst.ty == Type::B32)?;
        let (whole, start, bits) = match (inst.op, constant) {
            (Op::And, 0xff | 0xffff) => {
                let shifted = self.with_constant(x, Op::UShr).or(self.with_constant(x, Op::SShr));
                let bits = u64::from(constant.count_ones());
                let (whole, start) = shifted.filter(|&(_, by)| by < 32 && by % bits == 0).unwrap_or((x, 0));
                (whole, start, bits)
            }
            (Op::UShr | Op::SShr, 16 | 24) => {
                let raised =
                    self.with_constant(x, Op::Shl).filter(|&(_, by)| by <= constant && by % (32 - constant) == 0);
                let (whole, by) = raised.unwrap_or((x, 0));
                (whole, constant - by, 32 - constant)
            }
            _ => return None,
        };
        let ty = [[Ty::UB, Ty::UW], [Ty::B, Ty::W]][usize::from(inst.op == Op::SShr)][usize::from(bits == 16)];
        let source = self.source(whole, Ty::UD);
        (!source.is_immediate()).then(|| source.piece(ty, (start / bits) as u32))
    }

    /// One instruction for the shifts and masks that take a field out of a word or put one in.
    fn bit_field(&mut self, value: Value) -> Option<(Alu, Ty, [Operand; 3])> {
        let step = |value: Value, op| {
            let (inner, bits) =
                self.with_constant(value, op).filter(|_| self.survey.of(self.module, value).uses == 1)?;
            Some((inner, bits as u32))
        };
        let (op, [x, y, ..]) = (self.module[value].op, self.module[value].args);
        if op == Op::Or {
            let (mask, inserted, base) = [(x, y), (y, x)].into_iter().find_map(|(kept, placed)| {
                let ((base, kept), (shifted, mask)) = (step(kept, Op::And)?, step(placed, Op::And)?);
                let (inserted, _) = step(shifted, Op::Shl).filter(|&(_, by)| by == mask.trailing_zeros())?;
                (kept == !mask).then_some((mask, inserted, base))
            })?;
            return Some((Alu::Bfi2, Ty::UD, [word(mask), self.source(inserted, Ty::UD), self.source(base, Ty::UD)]));
        }
        let bits = self.module.constant(y)? as u32;
        let (ty, whole, start, width) = match op {
            Op::And if bits.wrapping_add(1).is_power_of_two() => {
                step(x, Op::UShr).map(|(whole, start)| (Ty::UD, whole, start, bits.count_ones()))?
            }
            Op::SShr if (1..32).contains(&bits) => {
                step(x, Op::Shl).and_then(|(whole, by)| Some((Ty::D, whole, bits.checked_sub(by)?, 32 - bits)))?
            }
            _ => return None,
        };
        // A piece that is read in place costs nothing already.
        let is_better = start < 32 && start + width <= 32 && [x, whole].iter().all(|&part| !self.has_view(part));
        is_better.then(|| (Alu::Bfe, ty, [word(width), word(start), self.source(whole, ty)]))
    }

    fn has_view(&self, value: Value) -> bool {
        !value.is_constant() && self.views[value.index()].place != Place::Null
    }

    pub(super) fn integer_arithmetic(&mut self, value: Value) {
        let inst = &self.module[value];
        let ([x, y, ..], is_wide) = (inst.args, inst.ty == Type::B64);
        let (plain, with_sign) = (unsigned(inst.ty), signed(inst.ty));
        match (inst.op, self.field(value)) {
            (_, Some(field)) => return self.define_view(value, field),
            (Op::Select, _) => return self.choose(value),
            (Op::Truncate | Op::High, _) => {
                let half = self.source(x, Ty::UQ).piece(Ty::UD, (inst.op == Op::High).into());
                return self.define_view(value, half);
            }
            _ => {}
        }
        let dst = self.destination(value, with_sign);
        if let Some((op, ty, sources)) = (!is_wide && !dst.is_scalar()).then(|| self.bit_field(value)).flatten() {
            let sources = sources.map(|source| self.in_register(source).as_ty(ty));
            return self.emit(op, dst.as_ty(ty), sources);
        }
        match inst.op {
            Op::SMax
                if self.module[y].op == Op::Sub
                    && self.module[y].args[1] == x
                    && self.module.constant(self.module[y].args[0]) == Some(0) =>
            {
                let source = Operand { absolute: true, ..self.source(x, with_sign) };
                self.emit(Alu::Mov, dst, [source]);
            }
            Op::Add if is_wide && self.module.constant(y).is_some_and(|bits| i32::try_from(bits as i64).is_ok()) => {
                let sources = [self.source(x, Ty::Q), Operand::immediate(self.module[y].imm as u32, Ty::D)];
                self.emit(Alu::Add, dst, sources);
            }
            Op::Add => {
                let sources = self.integers([x, y], with_sign);
                self.emit_binary(Alu::Add, dst, sources);
            }
            Op::Sub => {
                let sources = [self.integer(x, with_sign), self.source(y, with_sign).negated()];
                self.emit_binary(Alu::Add, dst, sources);
            }
            Op::And | Op::Or | Op::Xor => {
                // On these, the modifier that negates inverts.
                let inverted = |value| self.with_constant(value, Op::Xor).filter(|&(_, bits)| bits == inst.ty.mask());
                let sources =
                    match [(x, y), (y, x)].into_iter().find_map(|(one, other)| Some((inverted(one)?.0, other))) {
                        Some((one, other)) => [self.source(one, with_sign).negated(), self.source(other, with_sign)],
                        None => self.integers([x, y], with_sign),
                    };
                self.emit_binary(logic(inst.op), dst, sources);
            }
            Op::Mul => self.multiply(dst, x, y),
            Op::Shl | Op::UShr | Op::SShr => self.shift(value, dst),
            Op::UMin | Op::UMax | Op::SMin | Op::SMax => {
                let (condition, is_signed) = extreme(inst.op);
                let ty = if is_signed { with_sign } else { plain };
                let sources = [x, y].map(|operand| self.source(operand, ty));
                let select = self.binary(Alu::Sel, dst.as_ty(ty), sources);
                self.code.push(Inst { condition: Some((condition, 0)), ..select });
            }
            Op::UMulHigh | Op::SMulHigh | Op::UDiv | Op::SDiv | Op::URem | Op::SRem => {
                let ty = if matches!(inst.op, Op::SMulHigh | Op::SDiv | Op::SRem) { Ty::D } else { Ty::UD };
                let sources = [x, y].map(|operand| self.source(operand, ty)).map(|source| self.in_register(source));
                let op = match inst.op {
                    Op::UDiv | Op::SDiv => Opcode::Math(Math::Iqot),
                    Op::URem | Op::SRem => Opcode::Math(Math::Irem),
                    _ => Opcode::MulHigh,
                };
                if op == Opcode::MulHigh && dst.is_scalar() {
                    // The accumulator is used at the destination's place in its register, so that must be the start.
                    self.values[value.index()] = self.registers(1, Ty::UD).with_stride(0);
                }
                self.code.push(self.inst(op, self.values[value.index()].as_ty(ty), sources));
            }
            Op::ZeroExtend | Op::SignExtend => self.extend(dst, x, inst.op == Op::SignExtend),
            Op::Join => {
                for (position, half) in [(0, x), (1, y)] {
                    let half = self.source(half, Ty::UD);
                    self.emit(Alu::Mov, dst.piece(Ty::UD, position), [half]);
                }
            }
            op => self.count_bits(op, dst.as_ty(Ty::UD), x),
        }
    }

    fn count_bits(&mut self, op: Op, dst: Operand, x: Value) {
        let source = self.source(x, Ty::UD);
        match op {
            Op::BitCount => self.emit(Alu::Cbit, dst, [source]),
            Op::BitReverse => self.emit(Alu::Bfrev, dst, [source]),
            Op::LeadingZeros => self.emit(Alu::Lzd, dst, [source]),
            Op::TrailingZeros => {
                // Zero gives all ones.
                let found = self.like(dst, Ty::UD);
                self.emit(Alu::Fbl, found, [source]);
                let least = self.inst(Opcode::Alu(Alu::Sel), dst, [found, word(32)]);
                self.code.push(Inst { condition: Some((Condition::Lt, 0)), ..least });
            }
            _ => unreachable!("{op:?} is lowered before selection"),
        }
    }

    fn shift(&mut self, value: Value, dst: Operand) {
        let inst = &self.module[value];
        let ([x, y, ..], last_bit) = (inst.args, u64::from(inst.ty.bits() - 1));
        let (op, ty) = match inst.op {
            Op::Shl => (Alu::Shl, signed(inst.ty)),
            Op::UShr => (Alu::Shr, unsigned(inst.ty)),
            _ => (Alu::Asr, signed(inst.ty)),
        };
        // The hardware reads only the low bits of the amount.
        let amount =
            self.with_constant(y, Op::And).filter(|&(_, bits)| bits & last_bit == last_bit).map_or(y, |(y, _)| y);
        let amount = match self.module.constant(amount) {
            Some(bits) => Operand::immediate((bits & last_bit) as u32, if op == Alu::Shr { Ty::UD } else { Ty::D }),
            None => self.source(amount, ty),
        };
        let source = if op == Alu::Asr { self.source(x, ty) } else { self.integer(x, ty) };
        self.emit_binary(op, dst.as_ty(ty), [source, amount]);
    }

    /// A second source of 16 bits or fewer, if the value fits.
    fn short_factor(&mut self, value: Value) -> Option<Operand> {
        if let Some(bits) = self.module.constant(value) {
            let ty =
                if i16::try_from(bits as i32).is_ok() { Ty::W } else { u16::try_from(bits).ok().map(|_| Ty::UW)? };
            return Some(Operand::immediate(bits as u32, ty));
        }
        let (view, whole) = (self.integer(value, Ty::D), self.source(value, Ty::D));
        match view.ty.bytes() {
            _ if whole.is_immediate() => None,
            1 if self.code.part == Part::IceLake => Some(whole.piece(Ty::W, 0)),
            1 | 2 => Some(view),
            _ => (self.survey.of(self.module, value).max <= u16::MAX.into()).then(|| whole.piece(Ty::UW, 0)),
        }
    }

    /// Every part multiplies 32 bits by 16. Only Skylake multiplies by 32, and more slowly.
    fn multiply(&mut self, dst: Operand, x: Value, y: Value) {
        for (long, short) in [(x, y), (y, x)] {
            if let Some(short) = self.short_factor(short) {
                let long = self.integer(long, Ty::D);
                let long = self.in_register(long);
                return self.emit(Alu::Mul, dst, [long, short]);
            }
        }
        let [a, b] = [x, y].map(|operand| self.source(operand, Ty::D));
        let a = self.in_register(a);
        if self.code.part == Part::Skylake {
            return self.emit(Alu::Mul, dst, [a, b]);
        }
        let [low, high] = [0, 1].map(|half| match b.place {
            Place::Immediate(bits) => Operand::immediate(bits >> (16 * half) & 0xffff, Ty::UW),
            _ => b.piece(Ty::UW, half),
        });
        let upper = self.like(dst, Ty::D);
        self.emit(Alu::Mul, upper, [a, high]);
        self.emit(Alu::Mul, dst, [a, low]);
        self.emit(Alu::Add, dst.piece(Ty::UW, 1), [dst.piece(Ty::UW, 1), upper.piece(Ty::UW, 0)]);
    }

    fn extend(&mut self, dst: Operand, x: Value, is_signed: bool) {
        let source = self.source(x, if is_signed { Ty::D } else { Ty::UD });
        if self.code.part == Part::Skylake {
            return self.emit(Alu::Mov, dst, [source]);
        }
        self.emit(Alu::Mov, dst.piece(source.ty, 0), [source]);
        if is_signed {
            self.emit(Alu::Asr, dst.piece(Ty::D, 1), [source, Operand::immediate(31, Ty::D)]);
        } else {
            self.emit(Alu::Mov, dst.piece(Ty::UD, 1), [word(0)]);
        }
    }
}
