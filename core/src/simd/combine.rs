//! Joins machine instructions that IMCI does as one: any operation takes a mask, and one source can come straight
//! from memory, broadcast or widened, or from a register with its quads swizzled.

use super::machine::{
    BASE, Code, Comparison, INDEX, Inst, KEPT, MASK, Mask, Opcode, RESULT, Reading, Reg, SOURCES, Vector,
};
use crate::ir::Type;
use crate::storage::{Arena, Exhausted};

/// The quads that a source can be swizzled to, as `Vector::Swizzle` names them, in the order of their encodings.
const SWIZZLES: [i64; 8] = [0b11_10_01_00, 0b10_11_00_01, 0b01_00_11_10, 0b11_00_10_01, 0, 0x55, 0xaa, 0xff];
/// Flips a comparison's predicate.
const NEGATED: i64 = 4;
/// Reading a scalar this many times costs less than giving it a register.
const MAX_SPLAT_READS: u32 = 4;

struct Combiner<'a, 'c> {
    code: &'a mut Code<'c>,
    /// For each register, where it is defined and how often it is still used.
    definitions: &'a mut [u32],
    uses: &'a mut [u32],
    /// Where the current straight stretch of code starts, and its part in which memory has not changed.
    stretch: usize,
    unchanged_since: usize,
}

pub fn combine(code: &mut Code, mut arena: Arena) -> Result<(), Exhausted> {
    let arena = &mut arena.scope();
    let (definitions, uses) =
        (arena.slice(code.regs.len(), 0, "combining")?, arena.slice(code.regs.len(), 0, "combining")?);
    let mut combiner = Combiner { code, definitions, uses, stretch: 0, unchanged_since: 0 };
    combiner.count_uses();
    // Operations move to their users first, so that no read of memory moves twice.
    combiner.sweep(Combiner::absorb_operation);
    combiner.sweep(Combiner::absorb_source);
    Ok(())
}

impl Combiner<'_, '_> {
    /// Also marks the instructions whose results are dead.
    fn count_uses(&mut self) {
        for (position, inst) in self.code.insts.iter_mut().enumerate().rev() {
            if let Some(result) = inst.operands[RESULT].index() {
                self.definitions[result] = position as u32;
                if self.uses[result] == 0 && !inst.has_effect() {
                    inst.opcode = Opcode::Dead;
                    continue;
                }
            }
            inst.operands[RESULT + 1..].iter().filter_map(|reg| reg.index()).for_each(|reg| self.uses[reg] += 1);
        }
    }

    fn sweep(&mut self, improve: impl Fn(&mut Self, Inst) -> Option<Inst>) {
        for position in 0..self.code.insts.len() {
            let inst = self.code.insts[position];
            if inst.is_structure() {
                self.stretch = position + 1;
            }
            if inst.is_structure() || (inst.opcode != Opcode::Dead && inst.changes_memory()) {
                self.unchanged_since = position + 1;
            }
            if let Some(better) = improve(self, inst) {
                self.code.insts[position] = better;
            }
        }
    }

    /// What defines `reg`, if that stands at `from` or later and has at most this many uses.
    fn source(&self, reg: Reg, from: usize, max_uses: u32) -> Option<Inst> {
        let position = self.definitions[reg.index()?] as usize;
        (position >= from && self.uses[reg.index()?] <= max_uses).then(|| self.code.insts[position])
    }

    fn drop_use(&mut self, reg: Reg) {
        let reg = reg.0 as usize;
        self.uses[reg] -= 1;
        if self.uses[reg] == 0 {
            self.code.insts[self.definitions[reg] as usize].opcode = Opcode::Dead;
        }
    }

    /// The only use of `reg` takes over its unmasked definition, if that `suits`.
    fn take(&mut self, reg: Reg, user: &Inst, suits: impl Fn(&Inst) -> bool) -> Option<Inst> {
        let mut taken =
            self.source(reg, self.stretch, 1).filter(|inst| inst.operands[MASK] == Reg::NONE && suits(inst))?;
        self.drop_use(reg);
        taken.operands[RESULT] = user.operands[RESULT];
        Some(taken)
    }

    fn absorb_operation(&mut self, user: Inst) -> Option<Inst> {
        let [first, second, third] = SOURCES.map(|source| user.operands[source]);
        let is_comparison = |inst: &Inst| matches!(inst.opcode, Opcode::CompareLanes(_)) && inst.size == Type::B32;
        match user.opcode {
            Opcode::Blend => {
                let mut merged = self.take(second, &user, |inst| inst.size == user.size && can_merge(inst, first))?;
                (merged.operands[KEPT], merged.operands[MASK]) = (first, third);
                Some(merged)
            }
            Opcode::Mask(op @ (Mask::And | Mask::AndNot)) => {
                let (mut masked, mask) = match self.take(first, &user, is_comparison) {
                    Some(compare) if op == Mask::AndNot => (compare.with_imm(compare.imm ^ NEGATED), second),
                    Some(compare) => (compare, second),
                    None => (self.take(second, &user, |inst| op == Mask::And && is_comparison(inst))?, first),
                };
                masked.operands[MASK] = mask;
                Some(masked)
            }
            Opcode::Vector(Vector::Add) => {
                [(first, second), (second, first)].into_iter().find_map(|(product, addend)| {
                    let mut fused = self.take(product, &user, |inst| inst.opcode == Opcode::Vector(Vector::Mul))?;
                    (fused.opcode, fused.operands[KEPT]) = (Opcode::Vector(Vector::MultiplyAdd), addend);
                    Some(fused)
                })
            }
            _ => None,
        }
    }

    fn absorb_source(&mut self, mut user: Inst) -> Option<Inst> {
        if !matches!(user.opcode, Opcode::Vector(_) | Opcode::Fused { .. } | Opcode::CompareLanes(_) | Opcode::Blend) {
            return None;
        }
        let candidates = user.memory_operands(self.code.target);
        let (position, (source, reading)) = SOURCES.into_iter().rev().find_map(|position| {
            let found = self.reading(user.operands[position], &user).filter(|_| candidates & 1 << position != 0)?;
            Some((position, found))
        })?;
        self.drop_use(user.operands[position]);
        user.reading = reading;
        if let Reading::Swizzled(_) = reading {
            user.operands[position] = source.operands[SOURCES[0]];
            // The swizzled source goes second.
            user.operands.swap(position, SOURCES[1]);
        } else {
            user.operands[position] = Reg::FETCHED;
            (user.operands[BASE], user.operands[INDEX]) = (source.operands[BASE], source.operands[INDEX]);
            (user.shift, user.displacement) = (source.shift, source.displacement);
        }
        Some(user)
    }

    /// What defines `reg`, and how `user` could do that itself.
    fn reading(&self, reg: Reg, user: &Inst) -> Option<(Inst, Reading)> {
        let source = self.source(reg, self.unchanged_since, MAX_SPLAT_READS).filter(|source| !source.is_volatile)?;
        let (lanes, is_only_use) = (source_lanes(user), self.uses[reg.index()?] == 1);
        let reading = match source.opcode {
            Opcode::LoadSplat if lanes.is_some_and(|(size, _)| size == source.size) => Reading::Splat,
            Opcode::LoadRun if source.is_aligned && is_only_use => match source.size {
                Type::B8 | Type::B16 if lanes == Some((Type::B32, false)) => Reading::Narrow(source.size),
                Type::B16 if user.opcode == Opcode::Vector(Vector::FromHalf) => Reading::Narrow(Type::B16),
                Type::B32 | Type::B64 if user.opcode != Opcode::Vector(Vector::FromHalf) => Reading::Plain,
                _ => return None,
            },
            Opcode::Vector(Vector::Swizzle)
                if source.operands[MASK] == Reg::NONE && source.operands[BASE] == Reg::NONE =>
            {
                let has_second = user.is_commutative() || (user.opcode == Opcode::Blend && user.size == Type::B32);
                let swizzle = SWIZZLES.iter().position(|&quad| quad == source.imm)?;
                (has_second && lanes?.0 == Type::B32 && user.operands[SOURCES[1]] != Reg::NONE)
                    .then_some(Reading::Swizzled(swizzle as u8))?
            }
            _ => return None,
        };
        Some((source, reading))
    }
}

/// Whether `inst` can leave the lanes of `kept` where a mask is clear.
fn can_merge(inst: &Inst, kept: Reg) -> bool {
    use Vector::*;
    match inst.opcode {
        Opcode::Fused { .. } | Opcode::Vector(MultiplyAdd) => inst.operands[KEPT] == kept,
        // A blend swizzles its own source, and needs no copy of what it keeps.
        Opcode::Vector(Swizzle | ToHalf | FromHalf | FToF | HighHalf) => false,
        // Logic is encoded on 32-bit lanes whatever its size, and conversions change the size.
        Opcode::Vector(op) => {
            inst.size == Type::B32 || matches!(op, FAdd | FSub | FMul | FMinNumber | FMaxNumber | Round)
        }
        _ => false,
    }
}

/// The size of the lanes that `inst` reads, and whether they are floats, if it can broadcast, convert or swizzle them.
fn source_lanes(inst: &Inst) -> Option<(Type, bool)> {
    use Vector::*;
    let words = (inst.size == Type::B32).then_some((Type::B32, false));
    match inst.opcode {
        Opcode::Fused { .. } | Opcode::CompareLanes(Comparison::Float) => Some((inst.size, true)),
        Opcode::Vector(FAdd | FSub | FMul | FMinNumber | FMaxNumber | Round | FToS | FToU) => Some((inst.size, true)),
        Opcode::Vector(Add | Sub | And | AndNot | Or | Xor | Mul | MultiplyAdd | UMulHigh | SMulHigh) => words,
        Opcode::Vector(UMin | UMax | SMin | SMax | Shl | UShr | SShr | SToF | UToF) => words,
        Opcode::CompareLanes(_) | Opcode::Blend => words,
        _ => None,
    }
}
