//! The sRGB curves, as minimax polynomials that are exact at one.

use crate::ir::{Builder, Value};
use crate::kernels::floats::Floats;

/// What [`to_linear`] gives for 255. Near black it then changes nothing, and with so few bits white filters exactly.
pub const WHITE: u32 = 3296;
/// Within 2.3e-5 of white.
const TO_LINEAR: [f32; 6] =
    [3.363_281_5, 0.386_639_86, 0.027_400_529, 1.205_704_3e-4, -1.834_881_5e-7, 1.752_308_3e-10];
/// Where the straight part ends.
const KNEE: f32 = 10.5;
/// In the fourth root, which takes the bend out of the curve. Within 1e-5.
const FROM_LINEAR: &[f32] = &[-0.061_424_017, 0.162_942_7, 1.251_637_2, -0.570_196_1, 0.282_870_92, -0.065_830_73];
/// Of the straight part near black.
const SLOPE: f64 = 12.92;

/// From 0 to 255 and to [`WHITE`], both times two to the `shift`.
pub fn to_linear(b: &Builder, encoded: Value, shift: Value) -> Value {
    let scaled = |number: f32, times: i32| b.add(b.mul(shift, times << (f32::MANTISSA_DIGITS - 1)), number.to_bits());
    let terms = (0..TO_LINEAR.len()).rev().map(|power| scaled(TO_LINEAR[power], 1 - power as i32));
    let curved = terms.reduce(|sum, coefficient| b.fma(sum, encoded, coefficient)).unwrap_or(encoded);
    b.select(b.fle(encoded, scaled(KNEE, 1)), encoded, curved)
}

/// `linear` is within [0, 1].
pub fn from_linear(b: &Builder, linear: Value) -> Value {
    b.select(b.fle(linear, 0.003_130_8), b.times(linear, SLOPE), b.polynomial(b.sqrt(b.sqrt(linear)), FROM_LINEAR))
}
