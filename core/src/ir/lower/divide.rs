//! Division and remainder: by constants through multiplication, and otherwise through floats.
//!
//! What depends on the divisor alone is built apart, so that it can leave a loop. A remainder is built on its
//! quotient, so that the two merge.

use super::convert::TWO_TO_31;
use super::{Divider, Lowering, fits_signed, upper_bound};
use crate::ir::{Op, Type, Value};

/// Dividends of up to this many bits are divided in single precision.
const SHORT_DIVIDEND_BITS: u32 = 20;

/// `x / divisor` is about `x * factor >> shift`.
struct Magic {
    factor: u128,
    shift: u32,
}

impl Magic {
    /// The first factor, rounded up, that is exact for dividends up to `bound`. The divisor is no power of two.
    fn rounded_up(divisor: u64, bound: u64, shifts: core::ops::RangeInclusive<u32>) -> Option<Self> {
        let divisor = u128::from(divisor);
        shifts.into_iter().find_map(|shift| {
            let factor = (1 << shift) / divisor + 1;
            let excess = factor * divisor - (1 << shift);
            (excess * u128::from(bound) < 1 << shift).then_some(Self { factor, shift })
        })
    }
}

impl Lowering<'_, '_> {
    pub(super) fn divide(&self, op: Op, x: Value, y: Value) -> Option<Value> {
        let b = self.b;
        let ty = b.ty(x);
        let signed = matches!(op, Op::SDiv | Op::SRem) && (upper_bound(b, x) | upper_bound(b, y)) >= ty.sign_bit();
        let remainder = matches!(op, Op::URem | Op::SRem);
        let quotient = match b.as_constant(y) {
            Some(0) => return Some(y),
            Some(divisor) if signed => self.signed_by_constant(x, ty.signed(divisor)),
            Some(divisor) if remainder && divisor.is_power_of_two() => return Some(b.and(x, divisor - 1)),
            Some(divisor) => self.unsigned_by_constant(x, divisor, upper_bound(b, x)),
            None if !self.machine.vector => return None,
            None if ty == Type::B64 => return Some(self.wide_divide(x, y, signed)[usize::from(remainder)]),
            None => self.quotient_through_floats(x, y, signed),
        };
        Some(if remainder { self.remainder(x, y, quotient) } else { quotient })
    }

    pub(super) fn modulo(&self, x: Value, y: Value) -> Value {
        let (b, remainder) = (self.b, self.binary(Op::SRem, x, y));
        let has_other_sign = match b.as_constant(y) {
            Some(divisor) if b.ty(y).signed(divisor) > 0 => b.slt(remainder, 0),
            _ => b.and(b.ne(remainder, 0), b.slt(b.xor(remainder, y), 0)),
        };
        b.add(remainder, b.select(has_other_sign, y, 0))
    }

    fn remainder(&self, x: Value, y: Value, quotient: Value) -> Value {
        self.b.sub(x, self.binary(Op::Mul, quotient, y))
    }

    fn unsigned_by_constant(&self, x: Value, divisor: u64, bound: u64) -> Value {
        let b = self.b;
        let ty = b.ty(x);
        let width = ty.bits();
        if divisor.is_power_of_two() {
            return b.ushr(x, divisor.ilog2());
        }
        if divisor > bound / 2 {
            return b.select(b.ult(x, divisor), b.constant(ty, 0), 1);
        }
        let low_half = (bound < ty.sign_bit()).then(|| Magic::rounded_up(divisor, bound, divisor.ilog2()..=width - 1));
        if let Some(magic) = low_half.flatten().filter(|magic| magic.factor * u128::from(bound) <= ty.mask().into()) {
            return b.ushr(self.binary(Op::Mul, x, magic.factor as u64), magic.shift);
        }
        let last_shift = width + divisor.ilog2();
        let scale = |x, magic: Magic| b.ushr(self.binary(Op::UMulHigh, x, magic.factor as u64), magic.shift - width);
        match (Magic::rounded_up(divisor, bound, width..=last_shift), divisor.trailing_zeros()) {
            (Some(magic), _) => scale(x, magic),
            // Where rounding up errs too far, rounding down does not, given one more on the dividend. That may
            // saturate: the divisors of the largest dividend all round up well.
            (None, 0) => {
                let magic = Magic { factor: (1 << last_shift) / u128::from(divisor), shift: last_shift };
                scale(b.add(self.binary(Op::UMin, x, ty.mask() - 1), 1), magic)
            }
            (None, twos) => self.unsigned_by_constant(b.ushr(x, twos), divisor >> twos, bound >> twos),
        }
    }

    fn signed_by_constant(&self, x: Value, divisor: i64) -> Value {
        let b = self.b;
        let ty = b.ty(x);
        let (width, magnitude) = (ty.bits(), divisor.unsigned_abs());
        let log = magnitude.ilog2();
        let sign = || self.binary(Op::SShr, x, width - 1);
        if magnitude.is_power_of_two() {
            let toward_zero = |signs| self.binary(Op::SShr, b.add(x, b.ushr(signs, width - log)), log);
            let quotient = match log {
                0 => x,
                1 => toward_zero(x),
                _ => toward_zero(sign()),
            };
            return if divisor < 0 { b.neg(quotient) } else { quotient };
        }
        let Magic { factor, shift } = Magic::rounded_up(magnitude, ty.sign_bit(), width..=width + log)
            .expect("at the last shift, any excess below the divisor is small enough");
        let product = self.binary(Op::SMulHigh, x, factor as u64);
        // A factor with its top bit set was read as 2^width too small.
        let product = if factor >= ty.sign_bit().into() { b.add(product, x) } else { product };
        let floor = if shift == width { product } else { self.binary(Op::SShr, product, shift - width) };
        if divisor < 0 { b.sub(sign(), floor) } else { b.sub(floor, sign()) }
    }

    /// Multiplies by a reciprocal that is too large by more than all the rounding, so that a whole quotient is
    /// reached, and by less than one part in the dividend, so that no other reaches the next.
    fn quotient_through_floats(&self, x: Value, y: Value, signed: bool) -> Value {
        let b = self.b;
        let (short, to_float) = match signed {
            true => (fits_signed(b, x, SHORT_DIVIDEND_BITS), Op::SToF),
            false => (upper_bound(b, x) >> SHORT_DIVIDEND_BITS == 0, Op::UToF),
        };
        let (ty, epsilon) = if short { (Type::B32, f32::EPSILON.into()) } else { (Type::B64, f64::EPSILON) };
        let reciprocal = self.over_integer(b.float(ty, 1.0 + 4.0 * epsilon), self.convert(to_float, ty, y));
        let scaled = |to_float| self.exact(Op::FMul, b.convert(to_float, ty, x), reciprocal);
        if signed || upper_bound(b, x) < 1 << 31 {
            b.convert(Op::FToS, Type::B32, scaled(Op::SToF))
        } else if self.machine.unsigned_conversions {
            b.convert(Op::FToU, Type::B32, scaled(Op::UToF))
        } else {
            let quotient = b.fma(self.centred_double(x), reciprocal, self.exact(Op::FMul, reciprocal, TWO_TO_31));
            // Only a divisor of one gives a quotient that is too large for a signed conversion.
            b.select(b.eq(y, 1), x, b.convert(Op::FToS, Type::B32, quotient))
        }
    }

    /// A float near one, divided by one that came from an integer.
    fn over_integer(&self, x: Value, y: Value) -> Value {
        if self.machine.divider == Divider::Absent { self.moderate_quotient(x, y) } else { self.exact(Op::FDiv, x, y) }
    }

    /// The quotient and the remainder.
    fn wide_divide(&self, x: Value, y: Value, signed: bool) -> [Value; 2] {
        let b = self.b;
        if signed {
            let negate_if = |condition, value| b.select(condition, b.neg(value), value);
            let (x_negative, y_negative) = (b.slt(x, 0), b.slt(y, 0));
            let [quotient, remainder] = self.wide_divide(negate_if(x_negative, x), negate_if(y_negative, y), false);
            return [negate_if(b.xor(x_negative, y_negative), quotient), negate_if(x_negative, remainder)];
        }
        // Too small by more than all the rounding. So the first estimate falls short by under 2^17, and the second,
        // of what is left, by at most one.
        let almost_one = b.float(Type::B64, 1.0 - 8.0 * f64::EPSILON);
        let reciprocal = self.over_integer(almost_one, self.convert(Op::UToF, Type::B64, y));
        let estimate = |x| self.exact(Op::FMul, self.convert(Op::UToF, Type::B64, x), reciprocal);
        let first = self.float_to_wide(estimate(x));
        let rest = self.remainder(x, y, first);
        let second = b.resize(b.convert(Op::FToS, Type::B32, estimate(rest)), Type::B64, false);
        let (quotient, rest) = (b.add(first, second), self.remainder(rest, y, second));
        let done = b.ult(rest, y);
        [b.select(done, quotient, b.add(quotient, 1)), b.select(done, rest, b.sub(rest, y))]
    }
}
