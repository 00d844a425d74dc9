//! Elementary functions in single precision.
//!
//! | Function | Vulkan's bound | Ours |
//! |---|---|---|
//! | `Exp2` | 3 + 2 abs(x) ulp | 2.5 ulp |
//! | `Log2` | 2^-21 within [0.5, 2], else 3 ulp | 2^-22, else 1.5 ulp |
//! | `Sin`, `Cos` | 2^-11 within [-pi, pi] | 2^-21 within [-100000, 100000] |
//! | `InverseSqrt` | 2 ulp | 1.5 ulp |
//!
//! The polynomials are minimax fits, lowest power first, each coefficient rounded before the next was refitted.
//! `FMin` and `FMax` pass on a NaN in their second operand and drop one in their first, which the code relies on.

use core::f64::consts::{FRAC_1_PI, PI};

use super::{Divider, FRACTION_BITS, Lowering};
use crate::ir::{Op, Type, Value};

/// `2^x` on [-0.5, 0.5].
#[expect(clippy::approx_constant, reason = "the fit is near ln 2, and better")]
const EXP2: &[f32] = &[1.0, 0.693_147, 0.240_222_47, 0.055_507_112, 0.009_671_294, 0.001_326_940_7];
/// `log2(1 + x) / x` where `1 + x` is within a factor of sqrt(2) of one.
const LOG2: &[f32] =
    &[1.442_694_9, -0.721_352, 0.480_925_56, -0.360_269_93, 0.287_081_3, -0.248_569_9, 0.233_998, -0.146_547_27];
/// `sin(x) / x` in powers of `x^2`, to a little past pi / 2.
const SIN: &[f32] = &[1.0, -0.166_666_57, 0.008_333_004, -0.000_198_054_8, 2.597_288_1e-6];
/// `cos(x)`, likewise.
const COS: &[f32] = &[1.0, -0.499_999_25, 0.041_663_792, -0.001_385_433_6, 2.315_644_6e-5];

/// Adding it rounds a small number to an integer, which is then in the low bits of the sum.
const ROUNDER: f64 = (3 << (FRACTION_BITS - 1)) as f64;

impl Lowering<'_, '_> {
    fn polynomial(&self, x: Value, coefficients: &[f32]) -> Value {
        let terms = coefficients.iter().rev().map(|coefficient| self.b.u32(coefficient.to_bits()));
        terms.reduce(|sum, coefficient| self.b.fma(sum, x, coefficient)).unwrap_or(x)
    }

    fn clamp_keeping_nan(&self, x: Value, limit: f64) -> Value {
        let b = self.b;
        b.fmin(b.float(Type::B32, limit), b.fmax(b.float(Type::B32, -limit), x))
    }

    fn is_below_normal(&self, x: Value) -> Value {
        self.b.flt(x, f32::MIN_POSITIVE.to_bits())
    }

    pub(super) fn exp2(&self, x: Value) -> Value {
        const TWO_BIASES: f64 = 254.0;
        let b = self.b;
        let x = self.clamp_keeping_nan(x, TWO_BIASES - 2.0);
        let exponents = self.exact(Op::FAdd, x, ROUNDER + TWO_BIASES);
        let fraction = self.exact(Op::FSub, x, self.exact(Op::FSub, exponents, ROUNDER + TWO_BIASES));
        // Scaling by two normal powers of two overflows and underflows just as IEEE arithmetic should.
        let half = b.ushr(exponents, 1);
        let scale = |value, exponent| b.fmul(value, b.shl(exponent, FRACTION_BITS));
        scale(scale(self.polynomial(fraction, EXP2), half), b.sub(exponents, half))
    }

    pub(super) fn log2(&self, x: Value) -> Value {
        let b = self.b;
        let least_mantissa = core::f32::consts::FRAC_1_SQRT_2.to_bits();
        // Never denormal, and never a negative zero.
        let raised = b.fma(x, f64::from(1 << FRACTION_BITS), 0.0);
        let normalised = b.select(self.is_below_normal(x), b.sub(raised, FRACTION_BITS << FRACTION_BITS), x);
        let shifted = b.sub(normalised, least_mantissa);
        let exponent = b.convert(Op::SToF, Type::B32, b.sshr(shifted, FRACTION_BITS));
        let mantissa = b.add(b.and(shifted, (1u32 << FRACTION_BITS) - 1), least_mantissa);
        let offset = self.exact(Op::FSub, mantissa, 1.0);
        let logarithm = b.fma(self.polynomial(offset, LOG2), offset, exponent);
        // Minus infinity at zero, NaN below it, and otherwise huge.
        let ceiling = self.exact(Op::FSub, b.u32(f32::MAX.to_bits()), b.unary(Op::InverseSqrtEstimate, raised));
        b.select(b.flt(x, f64::INFINITY), b.fmin(logarithm, ceiling), x)
    }

    /// `Sin` or `Cos`. The two share their reduction to within a quarter turn of zero.
    pub(super) fn sinusoid(&self, op: Op, x: Value) -> Value {
        /// Rounded down, so that both parts of pi are positive and a zero keeps its sign.
        const PI_HEAD: f64 = core::f32::consts::PI.next_down() as f64;
        let b = self.b;
        let rounded = b.fma(x, FRAC_1_PI, ROUNDER);
        let half_turns = self.exact(Op::FSub, rounded, ROUNDER);
        let angle = b.fma(half_turns, PI_HEAD - PI, b.fma(half_turns, -PI_HEAD, x));
        let square = self.exact(Op::FMul, angle, angle);
        let value = match op {
            Op::Sin => self.exact(Op::FMul, self.polynomial(square, SIN), angle),
            _ => self.polynomial(square, COS),
        };
        b.xor(self.clamp_keeping_nan(value, 1.0), b.shl(rounded, 31))
    }

    /// At 8 lanes, a root and a division hold the divider for 8 to 11 cycles while other work goes on, and the 12
    /// operations of a refined estimate take 6 from that work. At 16 lanes it is 30, and a finer estimate takes 6.
    pub(super) fn inverse_sqrt(&self, x: Value) -> Value {
        let b = self.b;
        let one = b.float(b.ty(x), 1.0);
        if b.ty(x) == Type::B64 || self.machine.divider == Divider::Quick {
            return self.binary(Op::FDiv, one, self.convert(Op::Sqrt, b.ty(x), x));
        }
        let times = |x, y| self.exact(Op::FMul, x, y);
        // Zero and infinity make this NaN. A positive number in its place keeps their estimates, which are right.
        let shortfall_of = |estimate| b.fmin(b.fma(b.fneg(times(x, estimate)), estimate, one), one);
        if self.machine.divider == Divider::Slow {
            let estimate = b.unary(Op::InverseSqrtEstimate, x);
            return b.fma(times(estimate, b.float(Type::B32, 0.5)), shortfall_of(estimate), estimate);
        }
        let scale = b.select(self.is_below_normal(x), b.float(Type::B32, 4096.0), one);
        let estimate = times(b.unary(Op::InverseSqrtEstimate, times(times(x, scale), scale)), scale);
        let shortfall = shortfall_of(estimate);
        // A plain Newton step could be 3 ulp out, so take the series of (1 - shortfall)^-0.5 one term further.
        b.fma(times(estimate, shortfall), self.polynomial(shortfall, &[0.5, 0.375]), estimate)
    }
}
