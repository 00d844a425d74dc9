//! The 64-bit integer operations that vector registers lack.

use super::{Lowering, fits_signed};
use crate::ir::{Op, Type, Value};

impl Lowering<'_, '_> {
    pub(super) fn wide_multiply(&self, x: Value, y: Value) -> Value {
        let b = self.b;
        if let Some(product) = self.multiply_by_shifts(x, y).or_else(|| self.multiply_by_shifts(y, x)) {
            return product;
        }
        let ([x_low, x_high], [y_low, y_high]) = (b.halves(x), b.halves(y));
        let high = if fits_signed(b, x, 32) && fits_signed(b, y, 32) {
            b.binary(Op::SMulHigh, x_low, y_low)
        } else {
            b.add(b.binary(Op::UMulHigh, x_low, y_low), b.add(b.mul(x_low, y_high), b.mul(x_high, y_low)))
        };
        b.join(b.mul(x_low, y_low), high)
    }

    /// The product, if `factor` is a constant sum or difference of at most two powers of two.
    fn multiply_by_shifts(&self, x: Value, factor: Value) -> Option<Value> {
        let b = self.b;
        let factor = b.as_constant(factor)?;
        let lowest = factor & factor.wrapping_neg();
        let times = |power: u64| if power == 0 { b.constant(Type::B64, 0) } else { b.shl(x, power.ilog2()) };
        [(Op::Add, factor - lowest), (Op::Sub, factor.wrapping_add(lowest))]
            .into_iter()
            .find(|(_, rest)| rest.count_ones() <= 1)
            .map(|(op, rest)| b.binary(op, times(rest), times(lowest)))
    }

    pub(super) fn wide_unsigned_high(&self, x: Value, y: Value) -> Value {
        let b = self.b;
        let ([x_low, x_high], [y_low, y_high]) = (b.halves(x), b.halves(y));
        let product = |x, y| b.join(b.mul(x, y), b.binary(Op::UMulHigh, x, y));
        let carried = b.resize(b.binary(Op::UMulHigh, x_low, y_low), Type::B64, false);
        let first = b.add(product(x_high, y_low), carried);
        let second = b.add(product(x_low, y_high), b.and(first, u32::MAX));
        b.add(product(x_high, y_high), b.add(b.ushr(first, 32), b.ushr(second, 32)))
    }

    pub(super) fn wide_signed_high(&self, x: Value, y: Value) -> Value {
        let b = self.b;
        let if_negative = |tested, value| b.select(b.slt(tested, 0), value, 0);
        b.sub(b.sub(self.wide_unsigned_high(x, y), if_negative(x, y)), if_negative(y, x))
    }

    pub(super) fn wide_signed_shift(&self, x: Value, amount: Value) -> Value {
        let b = self.b;
        if b.as_constant(amount) == Some(63) {
            return b.neg(b.ushr(x, amount));
        }
        let sign = b.constant(Type::B64, Type::B64.sign_bit());
        b.sub(b.ushr(b.xor(x, sign), amount), b.ushr(sign, amount))
    }

    pub(super) fn wide_extreme(&self, op: Op, x: Value, y: Value) -> Value {
        let b = self.b;
        let less = if matches!(op, Op::SMin | Op::SMax) { b.slt(x, y) } else { b.ult(x, y) };
        if matches!(op, Op::UMin | Op::SMin) { b.select(less, x, y) } else { b.select(less, y, x) }
    }
}
