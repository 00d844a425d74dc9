//! BC1 to BC5: each half of a block is two ends and, for each texel, a step between them.

use core::array::from_fn;

use super::{field, fraction, inverse, look_up, nibbles, sign_extended};
use crate::ir::{Builder, Value};
use crate::kernels::floats::Floats;
use crate::kernels::image::texel::Channels;

/// `may_be_transparent` lets the order of the ends choose three colours and black.
pub fn colour(b: &Builder, [ends, steps]: [Value; 2], texel: Value, may_be_transparent: bool) -> Channels {
    /// Where red, green and blue lie once they are spread, and the most that each holds.
    const CHANNELS: [(u32, u32); 3] = [(11, 31), (21, 63), (0, 31)];
    let [first, second] = [b.and(ends, 0xffff), b.ushr(ends, 16)];
    let has_three = b.and(b.bool(may_be_transparent), b.sle(first, second));
    let step = b.add(field(b, steps, b.shl(texel, 1), 2), b.select(has_three, b.u32(4), 0));
    // In sixths, on ends that are spread so that one product weighs all three channels.
    let weighted = |end, sixths| b.mul(b.and(b.or(end, b.shl(end, 16)), 0x07e0_f81f), look_up(b, sixths, step));
    let sum = b.add(weighted(first, [6, 0, 4, 2, 6, 0, 3, 0]), weighted(second, [0, 6, 2, 4, 0, 6, 3, 0]));
    let [red, green, blue] = from_fn(|channel| {
        let (shift, most) = CHANNELS[channel];
        fraction(b, b.and(sum, (8 * most + 7) << shift), (6 * most) << shift)
    });
    [red, green, blue, b.select(b.eq(step, 7), b.u32(0), 1.0)]
}

pub fn plain_alpha(b: &Builder, [low, high]: [Value; 2], texel: Value) -> Value {
    fraction(b, field(b, b.select(b.slt(texel, 8), low, high), b.shl(b.and(texel, 7), 2), 4), 15)
}

/// One channel: eight steps between its ends, or else six and the two extremes.
pub fn ramp(b: &Builder, [low, high]: [Value; 2], texel: Value, is_signed: Value) -> Value {
    let steps = b.select(b.slt(texel, 8), b.or(b.ushr(low, 16), b.shl(high, 16)), b.ushr(high, 8));
    let step = field(b, steps, b.mul(b.and(texel, 7), 3), 3);
    let ends =
        [0, 8].map(|shift| b.select(is_signed, sign_extended(b, b.ushr(low, shift), 8), field(b, low, shift, 8)));
    let has_eight = b.slt(ends[1], ends[0]);
    let by_mode = |[eight, six]: [u32; 2]| b.select(has_eight, b.u32(eight), six);
    let toward_second =
        field(b, by_mode([[0, 7, 1, 2, 3, 4, 5, 6], [0, 5, 1, 2, 3, 4, 0, 0]].map(nibbles)), b.shl(step, 2), 4);
    let [first, second] = ends.map(|end| b.select(is_signed, b.smax(end, -127), end));
    let sum = b.add(b.mul(first, by_mode([7, 5])), b.mul(b.sub(second, first), toward_second));
    let [signed, unsigned] = [127, 255].map(|most| by_mode([inverse(7 * most), inverse(5 * most)]));
    let between = b.times(b.to_float(sum), b.select(is_signed, signed, unsigned));
    let extreme = b.select(b.eq(step, 7), b.f32(1.0), b.select(is_signed, b.f32(-1.0), 0));
    b.select(b.or(has_eight, b.slt(step, 6)), between, extreme)
}
