//! Scalar float functions, built without branches from what the IR has.
//!
//! Vulkan defines the precision of most of them as that of a formula, which the code here follows or betters.

use core::f64::consts::{FRAC_PI_2, LN_2, LOG2_E, PI};

use crate::ir::{Builder, Flags, Inst, Op, Operand, Type, Value, float_value};

/// `atan(t) / t` in powers of `t * t`, for `t` up to 1: a minimax fit with a relative error below 2e-7.
const ARCTANGENT: [f64; 8] =
    [1.0, -0.333323916, 0.199742140, -0.140413272, 0.099684711, -0.060203098, 0.024734037, -0.004822526];
/// The Taylor series of `tanh(x) / x` and `sinh(x) / x`, in powers of `x * x`.
const TANH_SERIES: [f64; 4] = [1.0, -1.0 / 3.0, 2.0 / 15.0, -17.0 / 315.0];
const SINH_SERIES: [f64; 3] = [1.0, 1.0 / 6.0, 1.0 / 120.0];
/// Below this the series are good to an ulp, and the formulas would cancel.
const SERIES_LIMIT: f64 = 0.1875;
/// Whole powers up to this one are multiplied out.
const MAX_MULTIPLIED_POWER: f64 = 256.0;

#[derive(Clone, Copy)]
pub(super) struct FloatFormat {
    mantissa_bits: u32,
    bias: i32,
}

impl FloatFormat {
    pub fn of(width: Type) -> Self {
        let (mantissa_bits, bias) = match width {
            Type::B16 => (10, 15),
            Type::B32 => (23, 127),
            _ => (52, 1023),
        };
        Self { mantissa_bits, bias }
    }

    pub fn exponent_mask(self) -> u64 {
        (2 * self.bias as u64 + 1) << self.mantissa_bits
    }
}

/// A builder whose float operations all carry `flags`.
#[derive(Clone, Copy)]
pub(super) struct Math<'a, 'w> {
    pub b: &'a Builder<'w>,
    pub flags: Flags,
    /// Whether minus zero is less than zero, and a NaN has the sign of zero.
    pub is_strict: bool,
}

impl Math<'_, '_> {
    pub fn unary(self, op: Op, x: Value) -> Value {
        self.b.emit(Inst::new(op, self.b.ty(x), [x]).with_flags(self.flags))
    }

    pub fn add(self, x: Value, y: impl Operand) -> Value {
        self.b.binary_with(Op::FAdd, x, y, self.flags)
    }

    pub fn sub(self, x: Value, y: impl Operand) -> Value {
        self.b.binary_with(Op::FSub, x, y, self.flags)
    }

    pub fn mul(self, x: Value, y: impl Operand) -> Value {
        self.b.binary_with(Op::FMul, x, y, self.flags)
    }

    pub fn div(self, x: Value, y: impl Operand) -> Value {
        self.b.binary_with(Op::FDiv, x, y, self.flags)
    }

    pub fn fma(self, x: Value, y: Value, z: Value) -> Value {
        self.b.emit(Inst::new(Op::Fma, self.b.ty(x), [x, y, z]).with_flags(self.flags))
    }

    pub fn sqrt(self, x: Value) -> Value {
        self.unary(Op::Sqrt, x)
    }

    /// A constant as wide as `x`.
    pub fn like(self, x: Value, number: f64) -> Value {
        self.b.float(self.b.ty(x), number)
    }

    pub fn reciprocal(self, x: Value) -> Value {
        self.div(self.like(x, 1.0), x)
    }

    /// `1 - x`
    pub fn complement(self, x: Value) -> Value {
        self.sub(self.like(x, 1.0), x)
    }

    pub fn resize(self, x: Value, width: Type) -> Value {
        if self.b.ty(x) == width { x } else { self.b.convert(Op::FToF, width, x) }
    }

    /// At 32 bits or more.
    pub fn widen(self, x: Value) -> Value {
        self.resize(x, self.b.ty(x).max(Type::B32))
    }

    /// Computes at 32 bits or more, and rounds once.
    pub fn widened<const N: usize>(self, xs: [Value; N], compute: impl FnOnce([Value; N]) -> Value) -> Value {
        self.resize(compute(xs.map(|x| self.widen(x))), self.b.ty(xs[0]))
    }

    /// Computes at 32 bits, for the functions that SPIR-V does not define at 64.
    pub fn in_single<const N: usize>(self, xs: [Value; N], compute: impl FnOnce([Value; N]) -> Value) -> Value {
        self.resize(compute(xs.map(|x| self.resize(x, Type::B32))), self.b.ty(xs[0]))
    }

    pub fn is_nan(self, x: Value) -> Value {
        self.b.fne(x, x)
    }

    pub fn is_infinite(self, x: Value) -> Value {
        self.b.feq(self.b.fabs(x), f64::INFINITY)
    }

    fn copy_sign(self, magnitude: Value, sign: Value) -> Value {
        let b = self.b;
        b.or(b.fabs(magnitude), b.and(sign, b.ty(sign).sign_bit()))
    }

    /// `FMin` or `FMax`. These give their second operand for a NaN; programs expect a constant bound to win.
    pub fn extreme(self, op: Op, x: Value, y: Value) -> Value {
        let (x, y) = if x.is_constant() && !y.is_constant() { (y, x) } else { (x, y) };
        self.ordered(op, x, y, if self.flags.is_empty() { Flags::EITHER } else { self.flags })
    }

    fn ordered(self, op: Op, x: Value, y: Value, flags: Flags) -> Value {
        let (b, extreme) = (self.b, self.b.binary_with(op, x, y, flags));
        if !self.is_strict {
            return extreme;
        }
        // Equal numbers have the same bits, but for the sign of zero.
        b.select(b.feq(x, y), if op == Op::FMin { b.or(x, y) } else { b.and(x, y) }, extreme)
    }

    /// `FMin` or `FMax` that gives a NaN only for two.
    pub fn numeric_extreme(self, op: Op, x: Value, y: Value) -> Value {
        self.b.select(self.is_nan(y), x, self.ordered(op, x, y, self.flags))
    }

    pub fn clamp(self, x: Value, low: f64, high: f64) -> Value {
        self.b.fmin(self.b.fmax(x, low), high)
    }

    pub fn sign(self, x: Value) -> Value {
        let b = self.b;
        let zero = if self.is_strict { b.and(x, b.ty(x).sign_bit()) } else { x };
        b.select(b.flt(self.like(x, 0.0), b.fabs(x)), self.copy_sign(self.like(x, 1.0), x), zero)
    }

    /// `rounding` makes the quotient whole.
    pub fn remainder(self, x: Value, y: Value, rounding: Op) -> Value {
        self.sub(x, self.mul(y, self.b.unary(rounding, self.div(x, y))))
    }

    pub fn mix(self, x: Value, y: Value, weight: Value) -> Value {
        self.add(self.mul(x, self.complement(weight)), self.mul(y, weight))
    }

    pub fn smooth_step(self, low: Value, high: Value, x: Value) -> Value {
        let t = self.clamp(self.div(self.sub(x, low), self.sub(high, low)), 0.0, 1.0);
        self.mul(self.mul(t, t), self.add(self.mul(t, -2.0), 3.0))
    }

    /// `x` times a polynomial in `x * x`.
    fn odd_polynomial(self, x: Value, coefficients: &[f64]) -> Value {
        let square = self.mul(x, x);
        let terms = coefficients.iter().rev().map(|&coefficient| self.like(x, coefficient));
        terms.reduce(|sum, term| self.fma(sum, square, term)).map_or(x, |sum| self.mul(sum, x))
    }

    pub fn exp(self, x: Value) -> Value {
        self.unary(Op::Exp2, self.mul(x, LOG2_E))
    }

    pub fn log(self, x: Value) -> Value {
        self.mul(self.unary(Op::Log2, x), LN_2)
    }

    pub fn pow(self, x: Value, y: Value) -> Value {
        match self.b.as_constant(y).map(|bits| float_value(self.b.ty(y), bits)) {
            Some(0.5) => self.sqrt(x),
            Some(-0.5) => self.unary(Op::InverseSqrt, x),
            Some(power) if power.abs() <= MAX_MULTIPLIED_POWER && f64::from(power as i32) == power => {
                let base = if power < 0.0 { self.reciprocal(x) } else { x };
                self.whole_power(base, power.abs() as u32)
            }
            _ => self.unary(Op::Exp2, self.mul(y, self.unary(Op::Log2, x))),
        }
    }

    fn whole_power(self, x: Value, power: u32) -> Value {
        let Some(top_bit) = power.checked_ilog2() else { return self.like(x, 1.0) };
        (0..top_bit).rev().fold(x, |result, bit| {
            let square = self.mul(result, result);
            if power >> bit & 1 == 1 { self.mul(square, x) } else { square }
        })
    }

    pub fn tan(self, x: Value) -> Value {
        self.div(self.unary(Op::Sin, x), self.unary(Op::Cos, x))
    }

    /// The angle of a point with no negative coordinate.
    fn first_quadrant_angle(self, y: Value, x: Value) -> Value {
        let b = self.b;
        let is_steep = b.flt(x, y);
        let (short, long) = (b.select(is_steep, x, y), b.select(is_steep, y, x));
        // Two zeroes or two infinities have no quotient.
        let slope = b.select(b.feq(short, long), self.sign(long), self.div(short, long));
        let angle = self.odd_polynomial(slope, &ARCTANGENT);
        b.select(is_steep, self.sub(self.like(x, FRAC_PI_2), angle), angle)
    }

    pub fn atan(self, x: Value) -> Value {
        self.copy_sign(self.first_quadrant_angle(self.b.fabs(x), self.like(x, 1.0)), x)
    }

    pub fn atan2(self, y: Value, x: Value) -> Value {
        let b = self.b;
        let angle = self.first_quadrant_angle(b.fabs(y), b.fabs(x));
        self.copy_sign(b.select(b.slt(x, 0), self.sub(self.like(x, PI), angle), angle), y)
    }

    /// `sqrt(1 - x * x)`
    fn other_leg(self, x: Value) -> Value {
        self.sqrt(self.mul(self.complement(x), self.add(x, 1.0)))
    }

    pub fn asin(self, x: Value) -> Value {
        self.copy_sign(self.first_quadrant_angle(self.b.fabs(x), self.other_leg(x)), x)
    }

    pub fn acos(self, x: Value) -> Value {
        self.atan2(self.other_leg(x), x)
    }

    /// An odd function, from its series near zero and from `formula` of the magnitude elsewhere.
    fn odd_function(self, x: Value, series: &[f64], formula: impl FnOnce(Value) -> Value) -> Value {
        let magnitude = self.b.fabs(x);
        let is_small = self.b.flt(magnitude, SERIES_LIMIT);
        self.b.select(is_small, self.odd_polynomial(x, series), self.copy_sign(formula(magnitude), x))
    }

    pub fn sinh(self, x: Value) -> Value {
        self.odd_function(x, &SINH_SERIES, |magnitude| {
            let growth = self.exp(magnitude);
            self.mul(self.sub(growth, self.reciprocal(growth)), 0.5)
        })
    }

    pub fn cosh(self, x: Value) -> Value {
        let growth = self.exp(self.b.fabs(x));
        self.mul(self.add(growth, self.reciprocal(growth)), 0.5)
    }

    pub fn tanh(self, x: Value) -> Value {
        self.odd_function(x, &TANH_SERIES, |magnitude| {
            let growth = self.unary(Op::Exp2, self.mul(magnitude, 2.0 * LOG2_E));
            self.complement(self.div(self.like(x, 2.0), self.add(growth, 1.0)))
        })
    }

    pub fn asinh(self, x: Value) -> Value {
        self.copy_sign(self.log(self.add(self.b.fabs(x), self.sqrt(self.add(self.mul(x, x), 1.0)))), x)
    }

    pub fn acosh(self, x: Value) -> Value {
        self.log(self.add(x, self.sqrt(self.mul(self.add(x, 1.0), self.sub(x, 1.0)))))
    }

    pub fn atanh(self, x: Value) -> Value {
        self.mul(self.unary(Op::Log2, self.div(self.add(x, 1.0), self.complement(x))), 0.5 * LN_2)
    }

    /// What `trunc` removes, with the sign of `x`.
    pub fn fraction(self, x: Value) -> Value {
        let b = self.b;
        self.copy_sign(b.select(self.is_infinite(x), self.like(x, 0.0), self.sub(x, b.trunc(x))), x)
    }

    /// The significand, from a half up to one, and the exponent as an integer as wide as `x`.
    pub fn frexp(self, x: Value) -> [Value; 2] {
        let (b, width) = (self.b, self.b.ty(x));
        let format = FloatFormat::of(width);
        let FloatFormat { mantissa_bits, bias } = format;
        let is_denormal = b.eq(b.and(x, format.exponent_mask()), 0);
        let normal = b.select(is_denormal, b.binary_with(Op::FMul, x, (1u64 << mantissa_bits) as f64, Flags::EXACT), x);
        let excess = b.select(is_denormal, (bias - 1 + mantissa_bits as i32).value(b, width), bias - 1);
        let exponent = b.sub(b.ushr(b.fabs(normal), mantissa_bits), excess);
        let significand = b.or(b.and(normal, !format.exponent_mask()), self.like(x, 0.5));
        let is_ordinary = b.and(b.fne(x, 0.0), b.flt(b.fabs(x), f64::INFINITY));
        [b.select(is_ordinary, significand, x), b.select(is_ordinary, exponent, 0)]
    }

    /// Three normal powers of two span a format's whole range. The one furthest from 1 comes last, so only it rounds.
    pub fn ldexp(self, x: Value, exponent: Value) -> Value {
        let (b, width) = (self.b, self.b.ty(x));
        let FloatFormat { mantissa_bits, bias } = FloatFormat::of(width);
        let mut rest = b.resize(exponent, b.ty(exponent).max(Type::B32), true);
        let factors = [(); 3].map(|()| {
            let step = b.smin(b.smax(rest, 1 - bias), bias);
            rest = b.sub(rest, step);
            b.shl(b.resize(b.add(step, bias), width, false), mantissa_bits)
        });
        factors.into_iter().rev().fold(x, |x, factor| b.binary_with(Op::FMul, x, factor, Flags::EXACT))
    }
}
