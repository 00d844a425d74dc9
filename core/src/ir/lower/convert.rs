//! Conversions between floats and integers that are unsigned or 64 bits wide, and to 16 bits toward zero.

use super::{Lowering, fits_signed, round_to_odd, upper_bound};
use crate::ir::{Op, Type, Value};

pub(super) const TWO_TO_31: f64 = (1u64 << 31) as f64;
const TWO_TO_32: f64 = (1u64 << 32) as f64;
/// From here to twice this, the last bit of a double counts ones.
const TWO_TO_52: f64 = (1u64 << 52) as f64;

impl Lowering<'_, '_> {
    pub(super) fn integer_to_float(&self, op: Op, to: Type, x: Value) -> Option<Value> {
        let b = self.b;
        if b.ty(x) == Type::B64 {
            return Some(self.wide_to_float(op == Op::SToF, to, x));
        }
        if op == Op::SToF || self.machine.unsigned_conversions {
            return None;
        }
        let signed = |x| b.convert(Op::SToF, to, x);
        Some(if upper_bound(b, x) < 1 << 31 {
            signed(x)
        } else if to == Type::B64 {
            self.exact(Op::FAdd, self.centred_double(x), TWO_TO_31)
        } else {
            b.fma(signed(b.ushr(x, 16)), 65536.0, signed(b.and(x, 0xffff)))
        })
    }

    /// An unsigned `B32` less 2^31, as a double.
    pub(super) fn centred_double(&self, x: Value) -> Value {
        self.b.convert(Op::SToF, Type::B64, self.b.xor(x, Type::B32.sign_bit()))
    }

    fn wide_to_float(&self, signed: bool, to: Type, x: Value) -> Value {
        let b = self.b;
        if upper_bound(b, x) <= u32::MAX.into() {
            return self.convert(Op::UToF, to, b.resize(x, Type::B32, false));
        }
        if signed && fits_signed(b, x, 32) {
            return b.convert(Op::SToF, to, b.resize(x, Type::B32, true));
        }
        if to == Type::B32 {
            // Rounding must happen once, so first make it a number that a double holds exactly.
            let fits = if signed { b.ult(b.add(x, 1u64 << 53), 1u64 << 54) } else { b.ult(x, 1u64 << 53) };
            let shortened = b.select(fits, x, round_to_odd(b, x, 64 - f64::MANTISSA_DIGITS));
            return b.convert(Op::FToF, to, self.wide_to_float(signed, Type::B64, shortened));
        }
        // Each half becomes the fraction of a double. Flipping the sign bit makes a signed half unsigned.
        let high_base = (TWO_TO_52 + if signed { TWO_TO_31 } else { 0.0 }) * TWO_TO_32;
        let high = b.xor(b.ushr(x, 32), high_base);
        let low = b.or(b.and(x, u32::MAX), TWO_TO_52);
        self.exact(Op::FAdd, self.exact(Op::FSub, high, high_base + TWO_TO_52), low)
    }

    pub(super) fn float_to_unsigned(&self, x: Value) -> Value {
        let b = self.b;
        let signed = |x| b.convert(Op::FToS, Type::B32, x);
        if b.ty(x) == Type::B64 {
            b.xor(signed(self.exact(Op::FSub, b.trunc(x), TWO_TO_31)), Type::B32.sign_bit())
        } else {
            signed(self.exact(
                Op::FSub,
                x,
                b.select(b.fle(b.float(Type::B32, TWO_TO_31), x), b.float(Type::B32, TWO_TO_32), 0),
            ))
        }
    }

    pub(super) fn truncate_to_half(&self, x: Value) -> Value {
        let b = self.b;
        let nearest = b.convert(Op::ToHalf, Type::B32, x);
        let overshot = b.flt(b.fabs(x), b.fabs(b.convert(Op::FromHalf, Type::B32, nearest)));
        b.select(overshot, b.sub(nearest, 1), nearest)
    }

    /// The whole part of `x` modulo 2^64, which serves signed and unsigned results alike.
    pub(super) fn float_to_wide(&self, x: Value) -> Value {
        const LOW_BASE: f64 = 1.5 * TWO_TO_52;
        /// Its low bits, shifted up, cancel the bits of `LOW_BASE`.
        const HIGH_BASE: f64 = LOW_BASE - (LOW_BASE.to_bits() >> 32) as f64;
        let b = self.b;
        let whole = b.trunc(x);
        let whole = if b.ty(x) == Type::B64 { whole } else { b.convert(Op::FToF, Type::B64, whole) };
        let high = b.fma(whole, 1.0 / TWO_TO_32, HIGH_BASE);
        let rest = b.fma(self.exact(Op::FSub, high, HIGH_BASE), -TWO_TO_32, whole);
        b.add(b.shl(high, 32), self.exact(Op::FAdd, rest, LOW_BASE))
    }
}
