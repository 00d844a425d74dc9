//! BC7. The eight modes differ only in the widths of their fields, so each invocation looks up its own.

use core::array::from_fn;

use super::bptc::{Place, bits_from, interpolate};
use super::{field, fraction, look_up, low_bits};
use crate::ir::{Builder, Op, Value};
use crate::kernels::flow::{choose, pick};
use crate::kernels::image::texel::{Channels, Words};

const SUBSETS: [u32; 8] = [3, 2, 3, 2, 1, 1, 1, 2];
const PARTITION_BITS: [u32; 8] = [4, 6, 6, 6, 0, 0, 0, 6];
const ROTATION_BITS: [u32; 8] = [0, 0, 0, 0, 2, 2, 0, 0];
/// From the start of the block to its first end.
const HEADER_BITS: [u32; 8] = [5, 8, 9, 10, 8, 8, 7, 14];
const COLOUR_BITS: [u32; 8] = [4, 6, 5, 7, 5, 7, 7, 5];
const ALPHA_BITS: [u32; 8] = [0, 0, 0, 0, 6, 8, 7, 5];
/// The low bits of a subset's ends: one for each, one for both, or none.
const LOW_BITS: [u32; 8] = [2, 1, 0, 2, 0, 0, 2, 2];
const INDEX_BITS: [u32; 8] = [3, 3, 2, 2, 2, 2, 4, 2];
const SECOND_INDEX_BITS: [u32; 8] = [0, 0, 0, 0, 3, 2, 0, 0];
/// The low byte of a block of mode 4, less its rotation, whose colour takes the second index.
const SWAPS_INDICES: u32 = 0x90;

pub fn decode(b: &Builder, block: Words, texel: Value) -> Channels {
    let mode = b.and(b.unary(Op::TrailingZeros, block[0]), 7);
    let [subsets, colour_bits, alpha_bits, low_count, index_bits, second_index_bits, header_bits] =
        [SUBSETS, COLOUR_BITS, ALPHA_BITS, LOW_BITS, INDEX_BITS, SECOND_INDEX_BITS, HEADER_BITS]
            .map(|table| look_up(b, table, mode));
    let [partition, rotation] =
        [PARTITION_BITS, ROTATION_BITS].map(|table| field(b, block[0], b.add(mode, 1), look_up(b, table, mode)));
    let place = Place::new(b, texel, subsets, partition);

    // Each channel has its two ends for every subset in turn. The low bits follow, and then the indices.
    let mut position = header_bits;
    let mut next_for_subset = |each| {
        let own = b.add(position, b.mul(place.subset, each));
        position = b.add(position, b.mul(subsets, each));
        bits_from(b, &block, own)
    };
    let widths = [colour_bits, colour_bits, colour_bits, alpha_bits];
    let pairs = widths.map(|bits| next_for_subset(b.shl(bits, 1)));
    let (lows, has_low) = (next_for_subset(low_count), b.smin(low_count, 1));
    let lows = [lows, b.ushr(lows, b.ushr(low_count, 1))].map(|low| b.and(low, has_low));

    let first = place.weight(b, &block, position, index_bits);
    let apart = || {
        let second = place.weight(b, &block, b.add(position, b.sub(b.shl(index_bits, 4), 1)), second_index_bits);
        let swaps = b.eq(b.and(block[0], 0x9f), SWAPS_INDICES);
        [b.select(swaps, second, first), b.select(swaps, first, second)]
    };
    let weights = choose(b, b.ne(second_index_bits, 0), apart, || [first; 2]);

    let mut bytes: Channels = from_fn(|channel| {
        let bits = widths[channel];
        let ends = [low_bits(b, pairs[channel], bits), field(b, pairs[channel], bits, bits)];
        let ends = from_fn(|end| {
            let whole_bits = b.add(bits, has_low);
            let raised = b.shl(b.or(b.shl(ends[end], has_low), lows[end]), b.sub(b.u32(8), whole_bits));
            b.or(raised, b.ushr(raised, whole_bits))
        });
        interpolate(b, ends, weights[channel / 3])
    });
    bytes[3] = b.select(b.eq(alpha_bits, 0), b.u32(255), bytes[3]);
    let is_reserved = b.eq(b.and(block[0], 0xff), 0);
    from_fn(|channel| {
        let rotated = match channel {
            3 => pick(b, rotation, &[bytes[3], bytes[0], bytes[1], bytes[2]]),
            _ => b.select(b.eq(rotation, channel as u32 + 1), bytes[3], bytes[channel]),
        };
        fraction(b, b.select(is_reserved, b.u32(0), rotated), 255)
    })
}
