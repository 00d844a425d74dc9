//! The sRGB curves, as minimax polynomials that are exact at one.
//!
//! Several channels go through each step together, so that the processor has other work while it waits.

use core::array::from_fn;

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
const FROM_LINEAR: [f32; 6] = [-0.061_424_017, 0.162_942_7, 1.251_637_2, -0.570_196_1, 0.282_870_92, -0.065_830_73];
/// Of the straight part near black.
const SLOPE: f64 = 12.92;

/// From 0 to 255 and to [`WHITE`], both times two to the channel's shift.
pub fn to_linear<const N: usize>(b: &Builder, encoded: [Value; N], shifts: [Value; N]) -> [Value; N] {
    let scaled = |number: f32, times: i32| {
        shifts.map(|shift| b.add(b.mul(shift, times << (f32::MANTISSA_DIGITS - 1)), number.to_bits()))
    };
    let curved = polynomial(b, encoded, (0..TO_LINEAR.len()).map(|power| scaled(TO_LINEAR[power], 1 - power as i32)));
    let knees = scaled(KNEE, 1);
    from_fn(|channel| b.select(b.fle(encoded[channel], knees[channel]), encoded[channel], curved[channel]))
}

/// The result is within [0, 1], but for the polynomial's error.
pub fn from_linear(b: &Builder, linear: [Value; 3]) -> [Value; 3] {
    let linear = linear.map(|linear| b.clamp(linear, 0.0, 1.0));
    let roots = linear.map(|linear| b.sqrt(linear)).map(|root| b.sqrt(root));
    let curved = polynomial(b, roots, FROM_LINEAR.map(|number| [b.u32(number.to_bits()); 3]).into_iter());
    from_fn(|channel| b.select(b.fle(linear[channel], 0.003_130_8), b.times(linear[channel], SLOPE), curved[channel]))
}

/// The coefficients start with the constant term.
fn polynomial<const N: usize>(
    b: &Builder,
    x: [Value; N],
    coefficients: impl DoubleEndedIterator<Item = [Value; N]>,
) -> [Value; N] {
    coefficients
        .rev()
        .reduce(|sum, term| from_fn(|channel| b.fma(sum[channel], x[channel], term[channel])))
        .unwrap_or(x)
}
