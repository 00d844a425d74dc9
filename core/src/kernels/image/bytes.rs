//! Bilinear filtering of four 8-bit fractions, two channels to a word.
//!
//! A byte times two weights has 24 bits, so this is exact. So are floats, which therefore give the same bits.

use core::array::from_fn;

use super::descriptor::SUBTEXEL_BITS;
use super::filter::SUBTEXELS;
use super::texel::Channels;
use crate::ir::{Builder, Value};
use crate::kernels::floats::Floats;

const _: () = assert!(SUBTEXEL_BITS == 8, "a weighted byte must fit half a word");

/// Four texels by rows, and then the weights of the second column and of the second row, in subtexels.
pub type Square = [Value; 6];

/// The weighted sums of two texels' even bytes, and of their odd bytes, in the halves of two words.
pub fn across(b: &Builder, texels: [Value; 2], fraction: Value) -> [Value; 2] {
    let weights = [b.sub(b.u32(1 << SUBTEXEL_BITS), fraction), fraction];
    [0, 8].map(|shift| {
        let [left, right] = from_fn(|side| b.mul(b.and(b.ushr(texels[side], shift), 0x00ff_00ff), weights[side]));
        b.add(left, right)
    })
}

/// From two results of [`across`], to channels that reach 255. `order` is the byte that each channel is.
pub fn down(b: &Builder, rows: [[Value; 2]; 2], fraction: Value, order: [usize; 4]) -> Channels {
    let lower_weight = b.times(b.to_float(fraction), 1.0 / (SUBTEXELS * SUBTEXELS));
    let upper_weight = b.minus(b.f32(1.0 / SUBTEXELS), lower_weight);
    order.map(|byte| {
        let half = |word| if byte < 2 { b.and(word, 0xffff) } else { b.ushr(word, 16) };
        let [upper, lower] = rows.map(|row| b.to_float(half(row[byte % 2])));
        b.fma(lower, lower_weight, b.times(upper, upper_weight))
    })
}

pub fn blend(b: &Builder, square: Square, order: [usize; 4]) -> Channels {
    let rows = [0, 2].map(|first| across(b, [square[first], square[first + 1]], square[4]));
    down(b, rows, square[5], order)
}
