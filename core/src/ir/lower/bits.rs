//! Counting and reversing bits.

use super::{FRACTION_BITS, Lowering};
use crate::ir::{Op, Type, Value};

const EXPONENT_BIAS: u32 = 127;

/// The low `width` bits of every `2 * width`.
const fn alternating(width: u32) -> u64 {
    u64::MAX / ((1 << width) + 1)
}

impl Lowering<'_, '_> {
    pub(super) fn bit_reverse(&self, x: Value) -> Value {
        let b = self.b;
        let half = b.ty(x).bits() / 2;
        let swap =
            |x, width| b.or(b.and(b.ushr(x, width), alternating(width)), b.shl(b.and(x, alternating(width)), width));
        let x = (0..half.ilog2()).map(|stage| 1u32 << stage).fold(x, swap);
        b.or(b.ushr(x, half), b.shl(x, half))
    }

    pub(super) fn bit_count(&self, x: Value) -> Value {
        let b = self.b;
        let sum_fields = |x, width| b.add(b.and(x, alternating(width)), b.and(b.ushr(x, width), alternating(width)));
        let per_nibble = |x| sum_fields(b.sub(x, b.and(b.ushr(x, 1), alternating(1))), 2);
        let per_byte = if b.ty(x) == Type::B64 {
            let [low, high] = b.halves(x).map(per_nibble);
            sum_fields(b.add(low, high), 4)
        } else {
            let nibbles = per_nibble(x);
            b.and(b.add(nibbles, b.ushr(nibbles, 4)), alternating(4))
        };
        b.resize(b.ushr(b.mul(per_byte, 0x0101_0101), 24), b.ty(x), false)
    }

    pub(super) fn leading_zeros(&self, x: Value) -> Value {
        let b = self.b;
        // With a zero after the leading one, rounding cannot reach the next power of two.
        let thinned = b.and(x, b.not(b.ushr(x, 1)));
        let count = b.smin(b.sub(b.u32(EXPONENT_BIAS + 31), self.sign_and_exponent(thinned)), 32);
        if self.machine.unsigned_conversions { count } else { b.smax(count, 0) }
    }

    pub(super) fn trailing_zeros(&self, x: Value) -> Value {
        let b = self.b;
        let exponent = self.sign_and_exponent(b.and(x, b.neg(x)));
        let exponent = if self.machine.unsigned_conversions { exponent } else { b.and(exponent, 0xff) };
        b.umin(b.sub(exponent, EXPONENT_BIAS), 32)
    }

    /// `LeadingZeros` or `TrailingZeros` of a `B64`.
    pub(super) fn wide_zeros(&self, op: Op, x: Value) -> Value {
        let b = self.b;
        let [low, high] = b.halves(x);
        let (near, far) = if op == Op::LeadingZeros { (high, low) } else { (low, high) };
        let skip_near = b.eq(near, 0);
        let count = self.convert(op, Type::B32, b.select(skip_near, far, near));
        b.resize(b.add(count, b.select(skip_near, b.u32(32), 0)), Type::B64, false)
    }

    /// The top nine bits of `x` as a float, converted as unsigned where the machine can.
    fn sign_and_exponent(&self, x: Value) -> Value {
        let op = if self.machine.unsigned_conversions { Op::UToF } else { Op::SToF };
        self.b.ushr(self.b.convert(op, Type::B32, x), FRACTION_BITS)
    }
}
