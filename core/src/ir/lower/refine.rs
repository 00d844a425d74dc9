//! Float division and square roots from estimates, for a machine with no divider.
//!
//! One correction by an exact residual brings a result within a hair over half an ulp, so that whole quotients and
//! roots come out whole. That is all that 32 bits get by default. The rest is rounded correctly: the operands are
//! scaled to where nothing overflows, and the residual picks between the result and its neighbour.

use super::Lowering;
use crate::ir::{Op, Operand, Type, Value};

/// How far denormals are raised to make them normal. It is even, so that it has a square root.
const RAISE: u32 = 54;

/// A positive float as `significand * 2^exponent`.
#[derive(Clone, Copy)]
struct Parts {
    significand: Value,
    /// A signed `B32`.
    exponent: Value,
}

/// Where a float's exponent lies in its top 32 bits, and its bias.
const fn exponent_field(ty: Type) -> (u32, u32) {
    if matches!(ty, Type::B64) { (20, 1023) } else { (23, 127) }
}

impl Lowering<'_, '_> {
    /// A denormal divisor, or one above 2^126, counts as the nearer of zero and infinity.
    pub(super) fn quick_quotient(&self, x: Value, y: Value) -> Value {
        let b = self.b;
        let reciprocal = b.unary(Op::Reciprocal, y);
        if b.as_constant(x) == Some(1f32.to_bits().into()) {
            return reciprocal;
        }
        let estimate = self.times(x, reciprocal);
        let corrected = b.fma(self.residual(x, y, estimate), reciprocal, estimate);
        // Zero and infinity spoil the correction, and need none.
        b.select(b.feq(corrected, corrected), corrected, estimate)
    }

    /// A denormal counts as nearly zero.
    pub(super) fn quick_root(&self, x: Value) -> Value {
        let b = self.b;
        let inverse = b.unary(Op::InverseSqrt, x);
        let estimate = self.times(x, inverse);
        let corrected = b.fma(self.residual(x, estimate, estimate), self.times(inverse, 0.5), estimate);
        // Zero and infinity are their own roots, and spoil the correction.
        b.select(b.or(b.feq(corrected, corrected), b.flt(x, 0.0)), corrected, x)
    }

    /// Correctly rounded, where the operands and the result are well within the range of 32 bits.
    pub(super) fn moderate_quotient(&self, x: Value, y: Value) -> Value {
        let b = self.b;
        let mut reciprocal = self.estimate(Op::Reciprocal, y);
        if b.ty(y) == Type::B64 {
            reciprocal = b.fma(self.residual(b.float(Type::B64, 1.0), y, reciprocal), reciprocal, reciprocal);
        }
        let estimate = self.times(x, reciprocal);
        let near = b.fma(self.residual(x, y, estimate), reciprocal, estimate);
        let error = self.residual(x, y, near);
        // Overshooting reaches the neighbour whenever that could be the closer.
        let other = b.fma(error, self.times(reciprocal, 1.5), near);
        b.select(b.flt(b.fabs(self.residual(x, y, other)), b.fabs(error)), other, near)
    }

    pub(super) fn rounded_quotient(&self, x: Value, y: Value) -> Value {
        let (b, ty) = (self.b, self.b.ty(x));
        let [dividend, divisor] = [x, y].map(|operand| b.fabs(operand));
        let [above, below] = [dividend, divisor].map(|operand| self.take_apart(operand));
        let quotient = self.moderate_quotient(above.significand, below.significand);
        let error = self.residual(above.significand, below.significand, quotient);
        let magnitude =
            self.scale(Parts { significand: quotient, exponent: b.sub(above.exponent, below.exponent) }, error);

        let vanishes = b.or(b.feq(dividend, 0.0), b.feq(divisor, f64::INFINITY));
        let explodes = b.or(b.feq(dividend, f64::INFINITY), b.feq(divisor, 0.0));
        let is_nan = b.or(b.and(vanishes, explodes), b.or(b.fne(x, x), b.fne(y, y)));
        let magnitude = [(vanishes, 0.0), (explodes, f64::INFINITY), (is_nan, f64::NAN)]
            .into_iter()
            .fold(magnitude, |otherwise, (holds, special)| b.select(holds, b.float(ty, special), otherwise));
        b.or(magnitude, b.and(b.xor(x, y), ty.sign_bit()))
    }

    pub(super) fn rounded_root(&self, x: Value) -> Value {
        let (b, ty) = (self.b, self.b.ty(x));
        let Parts { significand, exponent } = self.take_apart(b.fabs(x));
        let square = self.times(significand, self.power_of_two(ty, b.and(exponent, 1)));
        let mut inverse = self.estimate(Op::InverseSqrt, square);
        if ty == Type::B64 {
            let shortfall = self.residual(b.float(ty, 1.0), self.times(square, inverse), inverse);
            inverse = b.fma(shortfall, self.times(inverse, 0.5), inverse);
        }
        let estimate = self.times(square, inverse);
        let near = b.fma(self.residual(square, estimate, estimate), self.times(inverse, 0.5), estimate);
        let other = b.fma(self.residual(square, near, near), self.times(inverse, 0.75), near);
        // The root is past the middle of two neighbours just if the square is past their product.
        let is_past = b.flt(b.float(ty, 0.0), self.residual(square, near, other));
        let root = b.select(b.xor(is_past, b.flt(near, other)), near, other);
        let root = self.times(root, self.power_of_two(ty, b.sshr(exponent, 1)));

        let is_regular = b.and(b.flt(b.float(ty, 0.0), x), b.flt(x, f64::INFINITY));
        b.select(is_regular, root, b.select(b.flt(x, 0.0), b.float(ty, f64::NAN), x))
    }

    fn times(&self, x: Value, y: impl Operand) -> Value {
        self.exact(Op::FMul, x, y)
    }

    /// `whole - x * y`, rounded once.
    fn residual(&self, whole: Value, x: Value, y: Value) -> Value {
        self.b.fma(self.b.fneg(x), y, whole)
    }

    /// The machine's own `op`, which has only 32 bits.
    fn estimate(&self, op: Op, x: Value) -> Value {
        let b = self.b;
        let resized = |x, to| if b.ty(x) == to { x } else { b.convert(Op::FToF, to, x) };
        resized(b.unary(op, resized(x, Type::B32)), b.ty(x))
    }

    /// The significand is in [1, 2), even where `magnitude` is zero, infinite or NaN.
    fn take_apart(&self, magnitude: Value) -> Parts {
        let (b, ty) = (self.b, self.b.ty(magnitude));
        let (shift, bias) = exponent_field(ty);
        let least_normal = 1u64 << (ty.bits() - 32 + shift);
        let is_denormal = b.flt(magnitude, least_normal);
        let normal = b.select(is_denormal, self.times(magnitude, (1u64 << RAISE) as f64), magnitude);
        let top = if ty == Type::B64 { b.halves(normal)[1] } else { normal };
        Parts {
            significand: b.or(b.and(normal, least_normal - 1), 1.0),
            exponent: b.sub(b.ushr(top, shift), b.select(is_denormal, b.u32(bias + RAISE), bias)),
        }
    }

    /// The exponent is one of a normal float.
    fn power_of_two(&self, ty: Type, exponent: Value) -> Value {
        let (b, (shift, bias)) = (self.b, exponent_field(ty));
        let top = b.shl(b.add(exponent, bias), shift);
        if ty == Type::B64 { b.join(b.u32(0), top) } else { top }
    }

    /// Puts a result together. `error` has the sign of what rounding took from its significand, which is near one.
    fn scale(&self, Parts { significand, exponent }: Parts, error: Value) -> Value {
        let (b, ty) = (self.b, self.b.ty(significand));
        let limit = 2 * (exponent_field(ty).1 as i32 - 2);
        let exponent = b.smax(b.smin(exponent, limit), -limit);
        let first = b.sshr(exponent, 1);
        let second = b.sub(exponent, first);
        let unrounded = self.times(significand, self.power_of_two(ty, first));
        let rounded = self.times(unrounded, self.power_of_two(ty, second));

        // A denormal has now been rounded twice, which matters only where the second time was a tie.
        let (undo, least, zero) = (self.power_of_two(ty, b.neg(second)), b.constant(ty, 1), b.float(ty, 0.0));
        let dropped = self.residual(unrounded, rounded, undo);
        let was_tie = b.feq(self.times(b.fabs(dropped), 2.0), self.times(undo, least));
        let is_short = b.and(was_tie, b.and(b.flt(zero, dropped), b.flt(zero, error)));
        let is_long = b.and(was_tie, b.and(b.flt(dropped, zero), b.flt(error, zero)));
        self.exact(Op::FAdd, rounded, b.select(is_short, least, b.select(is_long, b.fneg(least), zero)))
    }
}
