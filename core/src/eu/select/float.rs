//! Float arithmetic and conversions.

use super::integer::extreme;
use super::{Selector, floating, signed, unsigned, word};
use crate::abi::gen9::Part;
use crate::eu::machine::{Alu, Condition, GRF, Inst, MESSAGE_LANES, Math, Opcode, Operand, Place, Predicate, Ty};
use crate::ir::{Flags, Op, Type, Value, float_bits, float_value};

/// How far back the instruction that is to saturate is looked for.
const MAX_SATURATION_DISTANCE: usize = 16;
/// Of a sum that is computed anew where something is added to it, and how far from there its terms may be.
const MAX_PRODUCTS: usize = 8;
const MAX_SUM_DISTANCE: usize = 48;

impl Selector<'_, '_, '_> {
    /// A source with the negations and absolute values that made it as its modifiers.
    pub(super) fn float(&mut self, mut value: Value) -> Operand {
        let (mut negate, mut absolute) = (false, false);
        while let op @ (Op::FNeg | Op::FAbs) = self.module[value].op {
            negate ^= op == Op::FNeg && !absolute;
            absolute |= op == Op::FAbs;
            value = self.module[value].args[0];
        }
        Operand { negate, absolute, ..self.source(value, floating(self.module.ty(value))) }
    }

    pub(super) fn float_arithmetic(&mut self, value: Value) {
        let inst = &self.module[value];
        let ([x, y, z, _], ty) = (inst.args, floating(inst.ty));
        let op = match inst.op {
            Op::FNeg | Op::FAbs => return self.change_sign(value),
            Op::FMin | Op::FMax => return self.float_extreme(value),
            Op::Fma => {
                let sources = [z, x, y].map(|operand| self.float(operand));
                return self.multiply_add(value, sources);
            }
            Op::FAdd | Op::FSub | Op::FMul => return self.add_or_multiply(value),
            Op::Floor => Opcode::Alu(Alu::Rndd),
            Op::Ceil => Opcode::Alu(Alu::Rndu),
            Op::Trunc => Opcode::Alu(Alu::Rndz),
            Op::RoundEven => Opcode::Alu(Alu::Rnde),
            Op::Reciprocal => Opcode::Math(Math::Inv),
            Op::Sqrt => Opcode::Math(Math::Sqt),
            Op::InverseSqrt | Op::InverseSqrtEstimate => Opcode::Math(Math::Rsqt),
            Op::Exp2 => Opcode::Math(Math::Exp),
            Op::Log2 => Opcode::Math(Math::Log),
            Op::Sin => Opcode::Math(Math::Sin),
            Op::Cos => Opcode::Math(Math::Cos),
            op => unreachable!("{op:?} is lowered before selection"),
        };
        let (dst, source) = (self.destination(value, ty), self.float(x));
        self.code.push(self.inst(op, dst, [source]));
    }

    /// On the bits, since they may be no float at all.
    fn change_sign(&mut self, value: Value) {
        let inst = &self.module[value];
        let (op, bits) =
            if inst.op == Op::FNeg { (Alu::Xor, inst.ty.sign_bit()) } else { (Alu::And, inst.ty.sign_bit() - 1) };
        let bits = if inst.ty == Type::B64 { self.long_constant(bits) } else { word(bits as u32) };
        let (dst, source) = (self.destination(value, bits.ty), self.source(inst.args[0], bits.ty));
        self.emit(op, dst, [source, bits]);
    }

    /// The factors of a product that an addition may take in, if that makes the product dead.
    fn factors(&mut self, product: Value, sum: Value) -> Option<[Operand; 2]> {
        let (inst, facts) = (&self.module[product], self.survey.of(self.module, product));
        let is_loose = inst.op == Op::FMul && !(inst.flags | self.module[sum].flags).contains(Flags::EXACT);
        let is_alike = facts.looped == self.survey.of(self.module, sum).looped;
        (is_loose && is_alike && !facts.escapes_additions).then(|| [self.float(inst.args[0]), self.float(inst.args[1])])
    }

    /// The terms of a sum of nothing but products, as a dot product is, that `user` alone uses. Last first, and each
    /// with whether it is subtracted.
    fn products(&self, mut sum: Value, user: Value) -> Option<heapless::Vec<(Value, bool), MAX_PRODUCTS>> {
        let is_loose = |value: Value, ops: &[Op]| {
            let (inst, facts) = (&self.module[value], self.survey.of(self.module, value));
            let is_near = || {
                user.index() - value.index() <= MAX_SUM_DISTANCE
                    && facts.looped == self.survey.of(self.module, user).looped
            };
            let is_exact = (inst.flags | self.module[user].flags).contains(Flags::EXACT);
            ops.contains(&inst.op) && !is_exact && facts.uses == 1 && !self.uniformity.is_uniform(value) && is_near()
        };
        let mut products = heapless::Vec::new();
        while is_loose(sum, &[Op::FAdd, Op::FSub]) {
            let (op, [x, y, ..]) = (self.module[sum].op, self.module[sum].args);
            let (rest, product) = if is_loose(y, &[Op::FMul]) || op == Op::FSub { (x, y) } else { (y, x) };
            is_loose(product, &[Op::FMul]).then(|| products.push((product, op == Op::FSub)).ok())??;
            sum = rest;
        }
        (is_loose(sum, &[Op::FMul]) && products.push((sum, false)).is_ok()).then_some(products)
    }

    /// Adds products to `total` one by one, which saves the multiplication that would start their own sum.
    fn accumulate(&mut self, value: Value, mut total: Operand, products: &[(Value, bool)], subtracts: bool) {
        for &(product, is_subtracted) in products.iter().rev() {
            let [a, b] = [0, 1].map(|factor| self.float(self.module[product].args[factor]));
            let sources = [total, if is_subtracted == subtracts { a } else { a.negated() }, b];
            if product == products[0].0 {
                return self.multiply_add(value, sources);
            }
            let sources = self.three_sources(sources, false);
            total = self.vector(a.ty);
            self.emit(Alu::Mad, total, sources);
        }
    }

    fn add_or_multiply(&mut self, value: Value) {
        let inst = &self.module[value];
        let [x, y, ..] = inst.args;
        let signed = |operand: Operand| if inst.op == Op::FSub { operand.negated() } else { operand };
        if inst.op != Op::FMul {
            // A product that is uniform where the sum is not costs little, so the other goes first.
            let x_first = !self.uniformity.is_uniform(x) && self.uniformity.is_uniform(y);
            for takes_x in [x_first, !x_first] {
                let Some([a, b]) = self.factors(if takes_x { x } else { y }, value) else { continue };
                let sources = if takes_x { [signed(self.float(y)), a, b] } else { [self.float(x), signed(a), b] };
                return self.multiply_add(value, sources);
            }
            for (sum, start) in [(x, y), (y, x)] {
                let Some(products) = self.products(sum, value) else { continue };
                let subtracts = |term| inst.op == Op::FSub && term == y && x != y;
                let start = if subtracts(start) { self.float(start).negated() } else { self.float(start) };
                return self.accumulate(value, start, &products, subtracts(sum));
            }
        }
        let (dst, sources) = (self.destination(value, floating(inst.ty)), [self.float(x), signed(self.float(y))]);
        self.emit_binary(if inst.op == Op::FMul { Alu::Mul } else { Alu::Add }, dst, sources);
    }

    /// None may be an immediate, nor a double that is a scalar.
    fn three_sources(&mut self, sources: [Operand; 3], is_uniform: bool) -> [Operand; 3] {
        sources.map(|source| match self.in_register(source) {
            source if source.ty == Ty::F || !source.is_scalar() => source,
            source if !is_uniform => self.copy_to_vector(source),
            source => {
                let spread = self.registers(1, Ty::DF);
                self.emit_unmasked(Alu::Mov, (GRF / Ty::DF.bytes()) as u8, spread, [source]);
                spread
            }
        })
    }

    /// The addend comes first. Gen9 has no such instruction for one lane, so a scalar fills a register.
    fn multiply_add(&mut self, value: Value, sources: [Operand; 3]) {
        let (ty, is_uniform) = (floating(self.module.ty(value)), self.uniformity.is_uniform(value));
        let (lanes, sources) = ((GRF / ty.bytes()) as u8, self.three_sources(sources, is_uniform));
        if is_uniform {
            let dst = self.registers(1, ty);
            self.emit_unmasked(Alu::Mad, lanes, dst, sources);
            self.values[value.index()] = dst.with_stride(0).as_ty(unsigned(self.module.ty(value)));
        } else {
            let dst = self.destination(value, ty);
            self.emit(Alu::Mad, dst, sources);
        }
    }

    fn float_extreme(&mut self, value: Value) {
        let inst = &self.module[value];
        let ([x, y, ..], ty) = (inst.args, floating(inst.ty));
        let dst = self.destination(value, ty);
        if let Some(clamped) = self.clamped_to_unit(value) {
            return self.saturate(dst, clamped);
        }
        // The hardware lets any number win against a NaN, and orders the zeroes.
        let is_plain_bound = self.module.constant(y).is_some_and(|bits| float_value(inst.ty, bits).abs() > 0.0);
        let [a, b] = [x, y].map(|operand| self.float(operand));
        if is_plain_bound || inst.flags.contains(Flags::EITHER) {
            let select = self.binary(Alu::Sel, dst, [a, b]);
            return self.code.push(Inst { condition: Some((extreme(inst.op).0, 0)), ..select });
        }
        let (flag, condition) = (self.flags.take(), if inst.op == Op::FMin { Condition::Lt } else { Condition::Gt });
        let compare = self.binary(Alu::Cmp, Operand { place: Place::Null, offset: 0, ..dst }, [a, b]);
        self.code.push(Inst { condition: Some((condition, flag)), ..compare });
        let sources = [x, y].map(|operand| self.source(operand, unsigned(inst.ty)));
        let select = self.binary(Alu::Sel, dst.as_ty(unsigned(inst.ty)), sources);
        self.code.push(Inst { predicate: Some(Predicate { flag, inverted: false }), ..select });
    }

    /// The `x` of `min(max(x, 0), 1)`, and whether nothing else uses it.
    fn clamped_to_unit(&self, value: Value) -> Option<(Value, bool)> {
        let (raised, one) = self.with_constant(value, Op::FMin)?;
        let (x, zero) = self.with_constant(raised, Op::FMax)?;
        let is_exact = (self.module[value].flags | self.module[raised].flags).contains(Flags::EXACT);
        let is_private = [x, raised].iter().all(|&step| self.survey.of(self.module, step).uses == 1);
        (self.module.ty(value) == Type::B32 && one == 1f32.to_bits().into() && zero == 0 && !is_exact)
            .then_some((x, is_private))
    }

    fn saturate(&mut self, dst: Operand, (x, is_private): (Value, bool)) {
        let source = self.float(x);
        let recent = self.code.insts.iter_mut().rev().take(MAX_SATURATION_DISTANCE);
        let maker = recent.take_while(|inst| !inst.is_fixed()).find(|inst| inst.dst == source);
        let can_saturate =
            |inst: &&mut Inst| matches!(inst.op, Opcode::Alu(Alu::Add | Alu::Mul | Alu::Mad) | Opcode::Math(_));
        match maker.filter(can_saturate).filter(|_| is_private && !source.negate && self.module[x].op != Op::FNeg) {
            Some(maker) => (maker.dst, maker.saturate) = (dst, true),
            None => self.code.push(Inst { saturate: true, ..self.inst(Opcode::Alu(Alu::Mov), dst, [source]) }),
        }
    }

    /// The low 16 bits of a value that is no constant.
    fn half(&mut self, value: Value) -> Operand {
        match self.integer(value, Ty::D) {
            view if view.ty.bytes() == 2 => view.as_ty(Ty::HF),
            _ => self.source(value, Ty::UD).piece(Ty::HF, 0),
        }
    }

    /// A 16-bit float that equals this 32-bit one, if there is one at hand.
    fn as_half(&mut self, value: Value) -> Option<Operand> {
        let inst = &self.module[value];
        let bits = float_bits(Type::B16, float_value(Type::B32, inst.imm));
        match inst.op {
            Op::FromHalf => Some(self.half(inst.args[0])),
            Op::Const if float_bits(Type::B32, float_value(Type::B16, bits)) == inst.imm => {
                Some(Operand::immediate(bits as u32, Ty::HF))
            }
            _ => None,
        }
    }

    /// A sum or product of 16-bit floats is computed as one, which rounds the same.
    fn narrow_to_half(&mut self, value: Value) {
        let x = self.module[value].args[0];
        let (op, [a, b, ..], source) = (self.module[x].op, self.module[x].args, self.float(x));
        let halves =
            matches!(op, Op::FAdd | Op::FSub | Op::FMul).then(|| self.as_half(a).zip(self.as_half(b))).flatten();
        // Only what is computed from halves may be packed.
        let packs = halves.is_some() && !source.is_scalar() && self.code.lanes >= MESSAGE_LANES;
        let dst = if packs { self.vector(Ty::HF) } else { self.like(source, Ty::UD).piece(Ty::HF, 0) };
        match halves {
            Some((a, b)) if op == Op::FSub => self.emit_binary(Alu::Add, dst, [a, b.negated()]),
            Some((a, b)) => self.emit_binary(if op == Op::FMul { Alu::Mul } else { Alu::Add }, dst, [a, b]),
            None => self.emit(Alu::Mov, dst, [source]),
        }
        self.define_view(value, dst.as_ty(Ty::UW));
    }

    pub(super) fn convert(&mut self, value: Value) {
        let inst = &self.module[value];
        let (x, from, to) = (inst.args[0], self.module.ty(inst.args[0]), inst.ty);
        let (source, ty) = match inst.op {
            Op::FToS => (self.float(x), signed(to)),
            Op::FToU => (self.float(x), unsigned(to)),
            Op::FToF => (self.float(x), floating(to)),
            Op::SToF | Op::UToF => {
                let ty = if inst.op == Op::SToF { signed(from) } else { unsigned(from) };
                (if to == Type::B32 { self.integer(x, ty) } else { self.source(x, ty) }, floating(to))
            }
            Op::FromHalf => (self.half(x), Ty::F),
            _ => return self.narrow_to_half(value),
        };
        let dst = self.destination(value, ty);
        // Where one side is 64 bits wide, a narrower destination takes as much room; on Broxton a source does too.
        if from > to {
            let spaced = self.like(dst, Ty::UQ).piece(ty, 0);
            self.emit(Alu::Mov, spaced, [source]);
            self.emit(Alu::Mov, dst.as_ty(Ty::UD), [spaced.as_ty(Ty::UD)]);
        } else if from < to && !dst.is_scalar() && self.code.part == Part::Broxton {
            let spaced = self.vector(Ty::UQ).piece(source.ty, 0);
            self.emit(Alu::Mov, spaced, [source]);
            self.emit(Alu::Mov, dst, [spaced]);
        } else {
            self.emit(Alu::Mov, dst, [source]);
        }
    }
}
