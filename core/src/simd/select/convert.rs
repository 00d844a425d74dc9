//! Conversions, and all else that changes the width of lanes.

use super::{Selected, Selector};
use crate::ir::{self, Flags, Op, Type, Value};
use crate::simd::Target;
use crate::simd::kinds::Kind;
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
            Op::FromHalf if !x.is_constant() && self.survey.is_read_as_single[x.index()] => Ok(source),
            // Every other lane then has it.
            Op::FromHalf if self.kinds.of(x) != Kind::Vector => {
                let pairs = self.vector(Vector::FromHalves, Type::B32, &[source])?;
                self.vector_with(Vector::QuadShuffle, Type::B32, &[pairs, pairs], 0)
            }
            Op::FromHalf => {
                let inner = self.module[x];
                let halves = match (inner.op, self.module.constant(inner.args[1])) {
                    (Op::And, Some(0xffff)) => {
                        let words = self.part(inner.args[0], part)?;
                        self.pack(words, Type::B16)?
                    }
                    (Op::UShr, Some(16)) if !self.target.has_mask_registers() => {
                        let words = self.part(inner.args[0], part)?;
                        let sorted = self.sort_narrow(words, Type::B16)?;
                        self.vector(Vector::HighHalf, Type::B32, &[sorted])?
                    }
                    _ => self.pack(source, Type::B16)?,
                };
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
        self.sort_narrow(words, ty)
    }

    /// [`Self::pack`] without mask registers. The high 16 bits of the lanes come to lie in the register's high half.
    fn sort_narrow(&mut self, words: Reg, ty: Type) -> Selected<Reg> {
        const HALVES: [u32; 4] = [0x0504_0100, 0x0d0c_0908, 0x0706_0302, 0x0f0e_0b0a];
        let kept = ty.bytes();
        let picks =
            self.vector_constant(|lane| if ty == Type::B8 { 0x0c08_0400 } else { HALVES[lane as usize % 4] })?;
        let by_quad = self.shared_vector(Vector::PermuteBytes, [words, picks])?;
        let order = self.vector_constant(|lane| lane / kept % 2 * 4 + lane % kept + lane / 4 * 2)?;
        self.shared_vector(Vector::Permute, [order, by_quad])
    }

    /// Reuses the same instruction from just before, if no control flow lies between.
    fn shared_vector(&mut self, op: Vector, sources: [Reg; 2]) -> Selected<Reg> {
        let mut recent = self.code.insts.iter().rev().take(64).take_while(|inst| !inst.is_structure());
        let is_same =
            |inst: &&Inst| inst.opcode == Opcode::Vector(op) && [0, 1].map(|at| inst.operands[SOURCES[at]]) == sources;
        match recent.find(is_same) {
            Some(earlier) => Ok(earlier.operands[RESULT]),
            None => self.vector(op, Type::B32, &sources),
        }
    }
}
