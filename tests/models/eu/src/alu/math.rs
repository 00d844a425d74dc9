//! The math unit's float functions, with errors of the size that the hardware is allowed.

use std::f64::consts::TAU;

use crate::isa::Function;

/// Sines are known to pass 1 by nearly twice this.
const SINE_ERROR: f64 = 1.0 / 65536.0;

/// A fixed but patternless choice for each value.
fn leans_up(value: f64) -> bool {
    value.to_bits().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 63 == 1
}

/// One of the two single-precision numbers around `exact`, which is not always the nearer.
fn faithful(exact: f64) -> f64 {
    let nearest = exact as f32;
    // Without branches, which could not be predicted.
    let (error, up) = (f64::from(nearest).abs() - exact.abs(), leans_up(exact));
    let step = i32::from(up & (error < 0.0)) - i32::from(!up & (error > 0.0));
    f32::from_bits(nearest.to_bits().wrapping_add_signed(step * i32::from(nearest.is_normal()))).into()
}

fn logarithm(value: f64) -> f64 {
    let exact = value.log2();
    faithful(if exact.fract() == 0.0 { exact } else { exact * (1.0 + f64::from(f32::EPSILON) / 2.0) })
}

/// The angle is reduced in single precision, so large ones lose their accuracy.
fn periodic(angle: f64, function: fn(f64) -> f64) -> f64 {
    let turns = f64::from((angle / TAU) as f32).fract();
    let exact = function(turns * TAU);
    exact
        * if angle == 0.0 {
            1.0
        } else if leans_up(angle) {
            1.0 + SINE_ERROR
        } else {
            1.0 - SINE_ERROR
        }
}

#[inline]
pub(super) fn evaluate(function: Function, a: f64, b: f64) -> f64 {
    match function {
        Function::Inverse => faithful(a.recip()),
        Function::Log => logarithm(a),
        Function::Exp => faithful(a.exp2()),
        Function::Sqrt => faithful(a.sqrt()),
        Function::InverseSqrt => faithful(a.sqrt().recip()),
        Function::Sin => periodic(a, f64::sin),
        Function::Cos => periodic(a, f64::cos),
        Function::Divide => a * faithful(b.recip()),
        Function::Power => faithful((b * logarithm(a.abs())).exp2()),
        Function::MacroSqrt => a.sqrt(),
        Function::MacroDivide | Function::Quotient | Function::Remainder | Function::QuotientAndRemainder => a / b,
    }
}
