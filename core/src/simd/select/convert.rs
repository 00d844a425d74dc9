//! Conversions, and all else that changes the width of lanes.

use super::{Selected, Selector};
use crate::ir::{self, Flags, Op, Type, Value};
use crate::simd::Target;
use crate::simd::machine::{Inst, Opcode, RESULT, Reg, SOURCES, Vector};

impl Selector<'_, '_, '_> {
    pub(super) fn convert(&mut self, inst: &ir::Inst, part: usize) -> Selected<Reg> {
        let [x, y, ..] = inst.args;
        let op = match inst.op {
            Op::FToS => Vector::FToS,
            Op::FToU => Vector::FToU,
            Op::SToF => Vector::SToF,
            Op::UToF => Vector::UToF,
            Op::FToF => Vector::FToF,
            Op::SignExtend => Vector::SignExtend,
            _ => Vector::ZeroExtend,
        };
        if self.module.ty(x) == Type::B64 {
            let wide = [self.part(x, 2 * part)?, self.part(x, 2 * part + 1)?];
            if matches!(inst.op, Op::Truncate | Op::High) {
                return self.words_of(wide, i64::from(inst.op == Op::High));
            }
            let size = if op == Vector::FToF { Type::B32 } else { Type::B64 };
            let halves = [self.vector(op, size, &wide[..1])?, self.vector(op, size, &wide[1..])?];
            if self.target == Target::Imci {
                return self.eight_of_each(halves, |lane| lane);
            }
            return self.vector(Vector::Concatenate, Type::B32, &halves);
        }
        let source = self.part(x, part >> usize::from(inst.ty == Type::B64))?;
        match inst.op {
            Op::Join => {
                let high = self.part(y, part / 2)?;
                let (low, high) = (self.widen(op, source, part)?, self.widen(op, high, part)?);
                let high = self.vector_with(Vector::Shl, Type::B64, &[high], 32)?;
                self.vector(Vector::Or, Type::B64, &[low, high])
            }
            Op::ToHalf => {
                let rounding = if inst.flags.contains(Flags::TOWARD_ZERO) { 3 } else { 0 };
                let halves = self.vector_with(Vector::ToHalves, Type::B16, &[source], rounding)?;
                self.vector(Vector::ZeroExtend, Type::B32, &[halves])
            }
            Op::FromHalf => {
                let halves = self.pack(source, Type::B16)?;
                self.vector(Vector::FromHalves, Type::B32, &[halves])
            }
            _ if inst.ty == Type::B64 => self.widen(op, source, part),
            _ => self.vector(op, Type::B32, &[source]),
        }
    }

    /// Applies a widening operation to the half of `narrow` that belongs in this 64-bit part.
    pub(super) fn widen(&mut self, op: Vector, narrow: Reg, part: usize) -> Selected<Reg> {
        let half = if part % 2 == 1 { self.vector(Vector::HighHalf, Type::B32, &[narrow])? } else { narrow };
        self.vector(op, Type::B64, &[half])
    }

    /// The low (0) or high (1) words of two registers of 64-bit lanes.
    pub(super) fn words_of(&mut self, wide: [Reg; 2], word: i64) -> Selected<Reg> {
        if self.target == Target::Imci {
            return self.eight_of_each(wide, |lane| 2 * lane + word as u32);
        }
        let pairs = self.vector_with(Vector::QuadShuffle, Type::B32, &wide, 0b10_00_10_00 + word * 0b01_01_01_01)?;
        // Each quad now has two words of each register.
        let half = self.target.lanes() / 2;
        let order = self.vector_constant(|lane| lane % half / 2 * 4 + lane / half * 2 + lane % 2)?;
        self.vector(Vector::Permute, Type::B32, &[order, pairs])
    }

    /// One part of `value`, as a store of `stored` takes it.
    pub(super) fn narrowed(&mut self, value: Value, part: usize, stored: Type) -> Selected<Reg> {
        let (lanes, made_by) = (self.part(value, part)?, &self.module[value]);
        if stored >= Type::B32 {
            return Ok(lanes);
        }
        if !self.target.aligns_elements() {
            return self.pack(lanes, stored);
        }
        // The store itself narrows them, but it saturates.
        let most = match made_by.op {
            Op::Read | Op::ReadRun | Op::Gather => made_by.stored.mask(),
            Op::ToHalf => Type::B16.mask(),
            Op::And => self.module.constant(made_by.args[1]).unwrap_or(u64::MAX),
            _ => u64::MAX,
        };
        if most <= stored.mask() {
            return Ok(lanes);
        }
        let low_bits = self.splat_constant(Type::B32, stored.mask())?;
        self.vector(Vector::And, Type::B32, &[lanes, low_bits])
    }

    /// Truncates 32-bit lanes to 8 or 16 bits, side by side at the low end of the register.
    fn pack(&mut self, words: Reg, ty: Type) -> Selected<Reg> {
        let made_by = self.code.insts.iter().rev().take(64).find(|inst| inst.operands[RESULT] == words);
        let unpacked =
            |inst: &&Inst| (inst.opcode, inst.size, ty) == (Opcode::Vector(Vector::ZeroExtend), Type::B32, Type::B16);
        if let Some(unpack) = made_by.filter(unpacked) {
            return Ok(unpack.operands[SOURCES[0]]);
        }
        if self.target.has_mask_registers() {
            return self.vector(Vector::Truncate, ty, &[words]);
        }
        let kept = ty.bytes();
        let picks = self.vector_constant(|lane| match (ty, lane % 2) {
            (Type::B8, _) => 0x0c08_0400,
            (_, 0) => 0x0504_0100,
            _ => 0x0d0c_0908,
        })?;
        let by_quad = self.vector(Vector::PermuteBytes, Type::B32, &[words, picks])?;
        let order = self.vector_constant(|lane| lane / kept % 2 * 4 + lane % kept)?;
        self.vector(Vector::Permute, Type::B32, &[order, by_quad])
    }
}
