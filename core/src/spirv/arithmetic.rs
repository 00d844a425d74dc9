//! Arithmetic, logic, comparisons and bit fields, component by component.

use spirv::Op as Spv;

use super::conversions::split;
use super::dispatch::Operation;
use super::error::{Cause, Result, require};
use super::translator::Translator;
use super::types::Number::{self, Bool, Float, Integer};
use super::values::{MISMATCH, Numbers};
use crate::ir::{Builder, Op, Type, Value};

/// The instructions that are one IR operation, on their two operands in order.
fn direct(op: Spv) -> Option<(Number, Op)> {
    Some(match op {
        Spv::IAdd => (Integer, Op::Add),
        Spv::ISub => (Integer, Op::Sub),
        Spv::IMul => (Integer, Op::Mul),
        Spv::UDiv => (Integer, Op::UDiv),
        Spv::SDiv => (Integer, Op::SDiv),
        Spv::UMod => (Integer, Op::URem),
        Spv::SRem => (Integer, Op::SRem),
        Spv::SMod => (Integer, Op::SMod),
        Spv::BitwiseAnd => (Integer, Op::And),
        Spv::BitwiseOr => (Integer, Op::Or),
        Spv::BitwiseXor => (Integer, Op::Xor),
        Spv::IEqual => (Integer, Op::Eq),
        Spv::INotEqual => (Integer, Op::Ne),
        Spv::ULessThan => (Integer, Op::ULt),
        Spv::ULessThanEqual => (Integer, Op::ULe),
        Spv::SLessThan => (Integer, Op::SLt),
        Spv::SLessThanEqual => (Integer, Op::SLe),
        Spv::LogicalAnd => (Bool, Op::And),
        Spv::LogicalOr => (Bool, Op::Or),
        Spv::LogicalNotEqual => (Bool, Op::Xor),
        Spv::FOrdEqual => (Float, Op::FEq),
        Spv::FUnordNotEqual => (Float, Op::FNe),
        Spv::FOrdLessThan => (Float, Op::FLt),
        Spv::FOrdLessThanEqual => (Float, Op::FLe),
        _ => return None,
    })
}

/// The lowest `count` bits set, where `count` may be the whole width.
fn low_bits(b: &Builder, count: Value) -> Value {
    let ty = b.ty(count);
    b.select(b.ult(count, ty.bits()), b.sub(b.shl(b.constant(ty, 1), count), 1), -1)
}

fn saturating_add(b: &Builder, x: Value, y: Value, signed: bool) -> Value {
    if !signed {
        return b.add(x, b.umin(y, b.not(x)));
    }
    let (ty, sum) = (b.ty(x), b.add(x, y));
    let overflowed = b.slt(b.and(b.xor(sum, x), b.xor(sum, y)), 0);
    b.select(overflowed, b.xor(b.sshr(x, ty.bits() - 1), ty.mask() >> 1), sum)
}

impl Translator<'_, '_, '_> {
    pub(super) fn arithmetic(&mut self, operation: Operation) -> Result {
        let b = self.b;
        if let Some((number, op)) = direct(operation.op) {
            return self.componentwise(operation, number, &|[x, y]| b.binary(op, x, y));
        }
        let mut integers = |compute: &dyn Fn([Value; 2]) -> Value| self.componentwise(operation, Integer, compute);
        match operation.op {
            Spv::UGreaterThan => integers(&|[x, y]| b.ult(y, x)),
            Spv::UGreaterThanEqual => integers(&|[x, y]| b.ule(y, x)),
            Spv::SGreaterThan => integers(&|[x, y]| b.slt(y, x)),
            Spv::SGreaterThanEqual => integers(&|[x, y]| b.sle(y, x)),
            Spv::SNegate => self.componentwise(operation, Integer, &|[x]| b.neg(x)),
            Spv::Not => self.componentwise(operation, Integer, &|[x]| b.not(x)),
            Spv::BitReverse => self.componentwise(operation, Integer, &|[x]| b.unary(Op::BitReverse, x)),
            Spv::BitCount => {
                let width = self.result_width_of(operation, Integer)?;
                self.componentwise(operation, Integer, &|[x]| b.resize(b.unary(Op::BitCount, x), width, false))
            }
            Spv::ShiftLeftLogical => self.shift(operation, Op::Shl),
            Spv::ShiftRightLogical => self.shift(operation, Op::UShr),
            Spv::ShiftRightArithmetic => self.shift(operation, Op::SShr),
            Spv::BitFieldInsert => self.insert_bits(operation),
            Spv::BitFieldSExtract | Spv::BitFieldUExtract => self.extract_bits(operation),
            Spv::IAddCarry | Spv::ISubBorrow | Spv::UMulExtended | Spv::SMulExtended => self.widening(operation),
            Spv::LogicalNot => self.componentwise(operation, Bool, &|[x]| b.not(x)),
            Spv::LogicalEqual => self.componentwise(operation, Bool, &|[x, y]| b.not(b.xor(x, y))),
            Spv::Any | Spv::All => {
                let [truths] = self.alike(operation, Bool)?;
                let op = if operation.op == Spv::Any { Op::Or } else { Op::And };
                self.define(operation, &[truths[1..].iter().fold(truths[0], |x, &y| b.binary(op, x, y))])
            }
            _ => self.float_arithmetic(operation),
        }
    }

    fn float_arithmetic(&mut self, operation: Operation) -> Result {
        let (b, math) = (self.b, self.math(operation));
        let differ = |x, y| b.or(b.flt(x, y), b.flt(y, x));
        let mut floats = |compute: &dyn Fn([Value; 2]) -> Value| self.componentwise(operation, Float, compute);
        match operation.op {
            Spv::FAdd => floats(&|[x, y]| math.add(x, y)),
            Spv::FSub => floats(&|[x, y]| math.sub(x, y)),
            Spv::FMul => floats(&|[x, y]| math.mul(x, y)),
            Spv::FDiv => floats(&|[x, y]| math.div(x, y)),
            Spv::FRem => floats(&|pair| math.widened(pair, |[x, y]| math.remainder(x, y, Op::Trunc))),
            Spv::FMod => floats(&|pair| math.widened(pair, |[x, y]| math.remainder(x, y, Op::Floor))),
            Spv::FOrdNotEqual => floats(&|[x, y]| differ(x, y)),
            Spv::FUnordEqual => floats(&|[x, y]| b.not(differ(x, y))),
            Spv::FOrdGreaterThan => floats(&|[x, y]| b.flt(y, x)),
            Spv::FOrdGreaterThanEqual => floats(&|[x, y]| b.fle(y, x)),
            Spv::FUnordLessThan => floats(&|[x, y]| b.not(b.fle(y, x))),
            Spv::FUnordLessThanEqual => floats(&|[x, y]| b.not(b.flt(y, x))),
            Spv::FUnordGreaterThan => floats(&|[x, y]| b.not(b.fle(x, y))),
            Spv::FUnordGreaterThanEqual => floats(&|[x, y]| b.not(b.flt(x, y))),
            Spv::FNegate => self.componentwise(operation, Float, &|[x]| b.fneg(x)),
            Spv::IsNan => self.componentwise(operation, Float, &|[x]| math.is_nan(x)),
            Spv::IsInf => self.componentwise(operation, Float, &|[x]| math.is_infinite(x)),
            Spv::FmaKHR => self.componentwise(operation, Float, &|[x, y, z]| math.fma(x, y, z)),
            op => Cause::Instruction(op).into(),
        }
    }

    fn shift(&mut self, operation: Operation, op: Op) -> Result {
        let b = self.b;
        let [values, amounts] = operation.operands.take()?;
        let (values, amounts) = (self.integers(values)?, self.integers(amounts)?);
        require(values.len() == amounts.len(), MISMATCH)?;
        self.define(operation, &values.zip(&amounts, |x, amount| b.binary(op, x, b.resize(amount, b.ty(x), false))))
    }

    fn insert_bits(&mut self, operation: Operation) -> Result {
        let b = self.b;
        let [_, _, offset, count] = operation.operands.take()?;
        let [bases, fields] = self.alike(operation, Integer)?;
        let width = b.ty(bases[0]);
        let (offset, count) = (self.amount(offset, width)?, self.amount(count, width)?);
        let mask = b.shl(low_bits(b, count), offset);
        let insert = |base, field| b.or(b.and(base, b.not(mask)), b.and(b.shl(field, offset), mask));
        self.define(operation, &bases.zip(&fields, insert))
    }

    fn extract_bits(&mut self, operation: Operation) -> Result {
        let b = self.b;
        let [bases, offset, count] = operation.operands.take()?;
        let bases = self.integers(bases)?;
        let width = b.ty(bases[0]);
        let (offset, count) = (self.amount(offset, width)?, self.amount(count, width)?);
        if operation.op == Spv::BitFieldUExtract {
            let mask = low_bits(b, count);
            return self.define(operation, &bases.map(|base| b.and(b.ushr(base, offset), mask)));
        }
        let unused = b.sub(b.constant(width, width.bits().into()), count);
        let (above, has_bits) = (b.sub(unused, offset), b.ne(count, 0));
        self.define(operation, &bases.map(|base| b.select(has_bits, b.sshr(b.shl(base, above), unused), 0)))
    }

    /// The operations that give a low part and a high one.
    fn widening(&mut self, operation: Operation) -> Result {
        let b = self.b;
        let [xs, ys] = self.alike(operation, Integer)?;
        let one = b.constant(b.ty(xs[0]), 1);
        let each = |op| xs.zip(&ys, |x, y| b.binary(op, x, y));
        let pair = match operation.op {
            Spv::IAddCarry => {
                let sums = each(Op::Add);
                [sums, sums.zip(&xs, |sum, x| b.select(b.ult(sum, x), one, 0))]
            }
            Spv::ISubBorrow => [each(Op::Sub), each(Op::ULt).map(|borrows| b.select(borrows, one, 0))],
            Spv::UMulExtended => [each(Op::Mul), each(Op::UMulHigh)],
            _ => [each(Op::Mul), each(Op::SMulHigh)],
        };
        self.define_pair(operation, pair)
    }

    pub(super) fn integer_dot(&mut self, operation: Operation) -> Result {
        let b = self.b;
        let width = self.result_width_of(operation, Integer)?;
        let ([xs, ys], rest) = operation.operands.split()?;
        let first_is_signed = !matches!(operation.op, Spv::UDot | Spv::UDotAccSat);
        let second_is_signed = matches!(operation.op, Spv::SDot | Spv::SDotAccSat);
        let (xs, ys) = (self.dot_factors(xs, width, first_is_signed)?, self.dot_factors(ys, width, second_is_signed)?);
        self.require_alike(&xs, &ys)?;
        let products = xs.zip(&ys, |x, y| b.mul(x, y));
        let mut sum = products[1..].iter().fold(products[0], |sum, &product| b.add(sum, product));
        if matches!(operation.op, Spv::SDotAccSat | Spv::UDotAccSat | Spv::SUDotAccSat) {
            let accumulator = self.integer(rest.take::<1>()?[0])?;
            require(b.ty(accumulator) == width, MISMATCH)?;
            sum = saturating_add(b, accumulator, sum, first_is_signed);
        }
        self.define(operation, &[sum])
    }

    /// A vector, or the four bytes of a scalar, at `width`.
    fn dot_factors(&mut self, id: u32, width: Type, signed: bool) -> Result<Numbers> {
        let b = self.b;
        let factors = self.integers(id)?;
        let factors = match *factors {
            [packed] if b.ty(packed) == Type::B32 && width >= Type::B32 => unpack_fields(b, packed, 8, signed),
            [packed] => split(b, packed, Type::B8),
            _ => factors,
        };
        Ok(factors.map(|factor| b.resize(factor, width, signed)))
    }
}

/// The fields of a `B32`, lowest first, each extended to a `B32`.
pub(super) fn unpack_fields(b: &Builder, packed: Value, bits: u32, signed: bool) -> Numbers {
    let field = |offset: u32| match signed {
        true => b.sshr(b.shl(packed, 32 - bits - offset), 32 - bits),
        false => b.and(b.ushr(packed, offset), (1u32 << bits) - 1),
    };
    (0..32).step_by(bits as usize).map(field).collect()
}
