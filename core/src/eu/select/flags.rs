//! Comparisons, and the two flag registers.
//!
//! A flag only caches a `Bool`, and forgets it at every label. A comparison with one user nearby is made there,
//! straight into a flag.

use super::integer::logic;
use super::{Selector, floating, signed, unsigned, word};
use crate::eu::machine::{Alu, Condition, Inst, Opcode, Operand, Place, Predicate, Ty};
use crate::ir::{Class, Op, Type, Value};

/// Further from its user, a comparison would keep its operands alive too long.
const MAX_DELAY: usize = 32;

/// Which bits of a flag are wanted, or good.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Bits {
    /// As a scalar instruction reads it.
    First,
    Active,
    All,
}

#[derive(Clone, Copy)]
struct Held {
    value: Value,
    inverted: bool,
    bits: Bits,
}

#[derive(Default)]
pub(super) struct Flags {
    held: [Option<Held>; 2],
    latest: u8,
}

impl Flags {
    pub fn find(&mut self, value: Value, wanted: Bits) -> Option<Predicate> {
        let serves = |held: &Held| held.value == value && (held.bits == wanted || held.bits == Bits::All);
        let (flag, held) = (0..).zip(self.held).find_map(|(flag, held)| Some((flag, held.filter(serves)?)))?;
        self.latest = flag;
        Some(Predicate { flag, inverted: held.inverted })
    }

    /// A flag to overwrite. Only instructions on the first have a compact form.
    pub fn take(&mut self) -> u8 {
        self.latest = if self.held[0].is_none() { 0 } else { 1 - self.latest };
        self.held[usize::from(self.latest)] = None;
        self.latest
    }

    fn hold(&mut self, value: Value, predicate: Predicate, bits: Bits) -> Predicate {
        self.held[usize::from(predicate.flag)] = Some(Held { value, inverted: predicate.inverted, bits });
        predicate
    }
}

pub(super) const fn flag_register(flag: u8) -> Operand {
    Operand::scalar(Place::Flag(flag), Ty::UD)
}

impl Selector<'_, '_, '_> {
    /// Strips a negation, and tells whether there was one.
    pub(super) fn affirmed(&self, value: Value) -> (Value, bool) {
        self.with_constant(value, Op::Xor).map_or((value, false), |(inner, bits)| (inner, bits != 0))
    }

    fn is_delayed(&self, value: Value) -> bool {
        let near_user = |value: Value| {
            let facts = self.survey.of(self.module, value);
            let is_near = facts.uses == 1 && facts.last_user.index() - value.index() <= MAX_DELAY;
            Some(facts.last_user).filter(|&user| is_near && self.survey.of(self.module, user).looped == facts.looped)
        };
        self.module[value].op.is_comparison()
            && near_user(value).is_some_and(|user| self.affirmed(user).0 == user || near_user(user).is_some())
    }

    fn bits_of(&self, value: Value) -> Bits {
        if self.uniformity.is_uniform(value) { Bits::First } else { Bits::Active }
    }

    /// Any instruction that gives a `Bool` from other values.
    pub(super) fn truth(&mut self, value: Value) {
        let inst = &self.module[value];
        if self.is_delayed(value) || self.affirmed(value).0 != value {
            return;
        }
        let dst = self.destination(value, Ty::UD);
        if inst.op.is_comparison() {
            self.compare_into(value, dst);
        } else if let Some(predicate) = self.chain(value) {
            self.emit(if predicate.inverted { Alu::Not } else { Alu::Mov }, dst, [flag_register(predicate.flag)]);
        } else {
            let sources = [inst.args[0], inst.args[1]].map(|operand| self.mask(operand));
            self.emit_binary(logic(inst.op), dst, sources);
        }
    }

    /// A bit for each lane, which is good where that lane is active.
    pub(super) fn mask(&mut self, value: Value) -> Operand {
        let (value, inverted) = self.affirmed(value);
        if value.is_constant() {
            return word(if (self.module[value].imm != 0) != inverted { u32::MAX } else { 0 });
        }
        let mut mask = self.values[value.index()];
        if self.is_delayed(value) {
            mask = self.scalar(Ty::UD);
            self.compare_into(value, mask);
        }
        if inverted {
            let opposite = self.scalar(Ty::UD);
            self.emit(Alu::Not, opposite, [mask]);
            return opposite;
        }
        mask
    }

    fn compare_into(&mut self, value: Value, mask: Operand) {
        let (bits, flag) = (self.bits_of(value), self.flags.take());
        let mut compare = self.comparison(value, bits, flag);
        if bits == Bits::First {
            // The destination gets all ones or zero.
            let is_wide = compare.dst.ty.bytes() == 8;
            compare.dst = if is_wide { self.scalar(compare.dst.ty) } else { mask.as_ty(compare.dst.ty) };
            self.code.push(compare);
            if is_wide {
                self.emit(Alu::Mov, mask, [compare.dst.piece(Ty::UD, 0)]);
            }
        } else {
            self.code.push(compare);
            self.emit(Alu::Mov, mask, [flag_register(flag)]);
        }
        self.flags.hold(value, Predicate { flag, inverted: false }, bits);
    }

    pub(super) fn predicate(&mut self, value: Value, wanted: Bits) -> Predicate {
        let (value, inverted) = self.affirmed(value);
        let predicate = self.flags.find(value, wanted).unwrap_or_else(|| {
            let flag = self.flags.take();
            let (inst, bits) = if self.is_delayed(value) {
                (self.comparison(value, wanted, flag), wanted)
            } else {
                let bits = if self.uniformity.is_uniform(value) { Bits::All } else { Bits::Active };
                (Inst::new(Opcode::Alu(Alu::Mov), flag_register(flag), [self.mask(value)]), bits)
            };
            self.code.push(inst);
            self.flags.hold(value, Predicate { flag, inverted: false }, bits)
        });
        predicate.inverted_if(inverted)
    }

    /// Makes a varying `And` or `Or` by comparing only in the lanes that its other operand leaves undecided.
    fn chain(&mut self, value: Value) -> Option<Predicate> {
        let inst = &self.module[value];
        if inst.op == Op::Xor || self.uniformity.is_uniform(value) {
            return None;
        }
        let [x, y, ..] = inst.args;
        let (first, second) =
            [(x, y), (y, x)].into_iter().find(|&(_, second)| self.is_delayed(self.affirmed(second).0))?;
        let (held, (second, inverted)) = (self.predicate(first, Bits::Active), self.affirmed(second));
        let mut compare = self.comparison(second, Bits::Active, held.flag);
        if held.inverted != inverted {
            if self.module[second].op.class() == Class::FloatCompare {
                // No comparison is the opposite of one that may meet a NaN.
                self.emit(Alu::Not, flag_register(held.flag), [flag_register(held.flag)]);
            } else {
                compare.condition = compare.condition.map(|(condition, flag)| (condition.opposite(), flag));
            }
        }
        let is_float = self.module[second].op.class() == Class::FloatCompare;
        let held = Predicate { inverted: if is_float { inverted } else { held.inverted }, ..held };
        self.code.push(Inst { predicate: Some(held.inverted_if(inst.op == Op::Or)), ..compare });
        Some(self.flags.hold(value, held, Bits::Active))
    }

    /// An instruction that sets `flag` to a comparison, and writes nothing else.
    fn comparison(&mut self, value: Value, bits: Bits, flag: u8) -> Inst {
        let inst = &self.module[value];
        let ([x, y, ..], ir_type) = (inst.args, self.module.ty(inst.args[0]));
        let (condition, ty) = match inst.op {
            Op::Eq => (Condition::Eq, signed(ir_type)),
            Op::Ne => (Condition::Ne, signed(ir_type)),
            Op::ULt => (Condition::Lt, unsigned(ir_type)),
            Op::ULe => (Condition::Le, unsigned(ir_type)),
            Op::SLt => (Condition::Lt, signed(ir_type)),
            Op::SLe => (Condition::Le, signed(ir_type)),
            Op::FEq => (Condition::Eq, floating(ir_type)),
            Op::FNe => (Condition::Ne, floating(ir_type)),
            Op::FLt => (Condition::Lt, floating(ir_type)),
            _ => (Condition::Le, floating(ir_type)),
        };
        let null = Operand::scalar(Place::Null, ty).with_stride((bits != Bits::First).into());
        let tested = &self.module[x];
        let tests_bits =
            matches!(inst.op, Op::Eq | Op::Ne) && self.module.constant(y) == Some(0) && tested.op == Op::And;
        if tests_bits && ir_type == Type::B32 && self.is_delayed(value) && !self.gives_mask(value, bits) {
            let sources = [tested.args[0], tested.args[1]].map(|operand| self.source(operand, ty));
            return Inst { condition: Some((condition, flag)), ..self.binary(Alu::And, null, sources) };
        }
        let [a, b] = match inst.op.class() {
            Class::FloatCompare => [x, y].map(|operand| self.float(operand)),
            _ if x.is_constant() => [self.source(x, ty), self.integer(y, ty)],
            _ => [self.integer(x, ty), self.source(y, ty)],
        };
        let (condition, sources) = if a.is_immediate() { (condition.swapped(), [b, a]) } else { (condition, [a, b]) };
        Inst { condition: Some((condition, flag)), ..self.binary(Alu::Cmp, null, sources) }
    }

    /// Whether a scalar comparison's user may want its destination as well as its flag.
    fn gives_mask(&self, value: Value, bits: Bits) -> bool {
        let user = &self.module[self.survey.of(self.module, value).last_user];
        bits == Bits::First && !matches!(user.op, Op::If | Op::Select)
    }

    pub(super) fn choose(&mut self, value: Value) {
        let [condition, x, y, _] = self.module[value].args;
        let ty = unsigned(self.module.ty(value));
        let [a, b] = [x, y].map(|operand| self.source(operand, ty));
        let (sources, swapped) = if a.is_immediate() { ([b, a], true) } else { ([a, b], false) };
        let dst = self.destination(value, ty);
        let select = self.binary(Alu::Sel, dst, sources);
        let predicate = self.predicate(condition, self.bits_of(value)).inverted_if(swapped);
        self.code.push(Inst { predicate: Some(predicate), ..select });
    }
}
