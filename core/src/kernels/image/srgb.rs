//! The sRGB curves, as minimax polynomials that are exact at one.

use crate::ir::{Builder, Value};
use crate::kernels::floats::Floats;

/// Within 2e-5.
const TO_LINEAR: &[f32] =
    &[0.000_885_069_4, 0.034_018_118, 0.503_428_2, 0.747_909, -0.491_017_6, 0.275_128_57, -0.070_351_39];
/// In the fourth root, which takes the bend out of the curve. Within 1e-5.
const FROM_LINEAR: &[f32] = &[-0.061_424_017, 0.162_942_7, 1.251_637_2, -0.570_196_1, 0.282_870_92, -0.065_830_73];
/// Of the straight part near black.
const SLOPE: f64 = 12.92;

pub fn to_linear(b: &Builder, encoded: Value) -> Value {
    b.select(b.fle(encoded, 0.04045), b.times(encoded, 1.0 / SLOPE), b.polynomial(encoded, TO_LINEAR))
}

/// `linear` is within [0, 1].
pub fn from_linear(b: &Builder, linear: Value) -> Value {
    b.select(b.fle(linear, 0.003_130_8), b.times(linear, SLOPE), b.polynomial(b.sqrt(b.sqrt(linear)), FROM_LINEAR))
}
