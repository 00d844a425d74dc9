//! ETC2 and EAC. Each half of a block is one big-endian number, and bits are numbered here as they are in that.

use core::array::from_fn;

use super::{field, fraction, inverse, sign_extended, table_entry};
use crate::ir::{Builder, Type, Value};
use crate::kernels::floats::Floats;
use crate::kernels::flow::choose;
use crate::kernels::image::texel::Channels;

/// The small and large steps from a base colour.
const SMALL_STEPS: [u8; 8] = [2, 5, 9, 13, 18, 24, 33, 47];
const LARGE_STEPS: [u8; 8] = [8, 17, 29, 42, 60, 80, 106, 183];
/// Between the colours of the T and H modes.
const DISTANCES: [u8; 8] = [3, 6, 11, 16, 23, 32, 41, 64];
/// EAC's four steps down, one digit each from the right. Each step up is one less.
#[rustfmt::skip]
const EAC_STEPS: [u32; 16] = [
    0xf963, 0xda73, 0xd852, 0xd642, 0xc863, 0xb973, 0xb874, 0xb853,
    0xa862, 0xa852, 0xa842, 0xa752, 0xa743, 0xa321, 0x9864, 0x9753,
];

type Colour = [Value; 3];

struct Block<'a, 'w> {
    b: &'a Builder<'w>,
    high: Value,
    low: Value,
}

impl<'a, 'w> Block<'a, 'w> {
    fn new(b: &'a Builder<'w>, words: [Value; 2]) -> Self {
        let [high, low] = words.map(|word| {
            let halves = b.or(b.shl(word, 16), b.ushr(word, 16));
            b.or(b.shl(b.and(halves, 0x00ff_00ff), 8), b.and(b.ushr(halves, 8), 0x00ff_00ff))
        });
        Self { b, high, low }
    }

    /// Runs of bits, each given by its highest and lowest, put together from the top down.
    fn bits(&self, runs: &[(u32, u32)]) -> Value {
        let b = self.b;
        runs.iter().fold(b.u32(0), |so_far, &(highest, lowest)| {
            let count = highest - lowest + 1;
            b.or(b.shl(so_far, count), field(b, if lowest >= 32 { self.high } else { self.low }, lowest % 32, count))
        })
    }

    /// The same, stretched to eight bits.
    fn byte(&self, runs: &[(u32, u32)]) -> Value {
        stretch(self.b, self.bits(runs), runs.iter().map(|(highest, lowest)| highest - lowest + 1).sum())
    }

    fn t_mode(&self, index: Value) -> Colour {
        let b = self.b;
        let lone = [&[(60, 59), (57, 56)][..], &[(55, 52)], &[(51, 48)]].map(|runs| self.byte(runs));
        let distance = byte_of(b, DISTANCES, self.bits(&[(35, 34), (32, 32)]));
        let step = b.mul(b.sub(b.u32(2), index), distance);
        from_fn(|channel| {
            let highest = 47 - 4 * channel as u32;
            b.select(b.eq(index, 0), lone[channel], b.add(self.byte(&[(highest, highest - 3)]), step))
        })
    }

    fn h_mode(&self, index: Value) -> Colour {
        let b = self.b;
        let first = self.bits(&[(62, 56), (52, 51), (49, 47)]);
        let second = self.bits(&[(46, 35)]);
        let which = b.or(b.shl(self.bits(&[(34, 34), (32, 32)]), 1), b.select(b.sle(second, first), b.u32(1), 0));
        let (distance, base) = (byte_of(b, DISTANCES, which), b.select(b.slt(index, 2), first, second));
        let step = b.select(b.eq(b.and(index, 1), 0), distance, b.neg(distance));
        from_fn(|channel| b.add(stretch(b, field(b, base, 8 - 4 * channel as u32, 4), 4), step))
    }

    fn planar(&self, position: [Value; 2]) -> Colour {
        /// For each channel: its origin, and its values four texels across and four down.
        const FIELDS: [[&[(u32, u32)]; 3]; 3] = [
            [&[(62, 57)], &[(38, 34), (32, 32)], &[(18, 13)]],
            [&[(56, 56), (54, 49)], &[(31, 25)], &[(12, 6)]],
            [&[(48, 48), (44, 43), (41, 39)], &[(24, 19)], &[(5, 0)]],
        ];
        let b = self.b;
        FIELDS.map(|fields| {
            let [origin, across, down] = fields.map(|runs| self.byte(runs));
            let rise = b.add(b.mul(position[0], b.sub(across, origin)), b.mul(position[1], b.sub(down, origin)));
            b.add(origin, b.sshr(b.add(rise, 2), 2))
        })
    }

    /// EAC's step for a texel, before its multiplier.
    fn eac_step(&self, texel: Value) -> Value {
        let b = self.b;
        let indices = b.select(b.slt(texel, 8), b.or(b.shl(self.high, 8), b.ushr(self.low, 24)), self.low);
        let index = field(b, indices, b.mul(b.xor(b.and(texel, 7), 7), 3), 3);
        let steps = b.load(Type::B32, table_entry(b, EAC_STEPS.into_iter(), self.bits(&[(51, 48)])));
        let step = field(b, steps, b.shl(b.and(index, 3), 2), 4);
        b.select(b.slt(index, 4), b.neg(step), b.sub(step, 1))
    }
}

fn stretch(b: &Builder, number: Value, bits: u32) -> Value {
    b.or(b.shl(number, 8 - bits), b.ushr(number, 2 * bits - 8))
}

fn byte_of(b: &Builder, table: [u8; 8], index: Value) -> Value {
    let [low, high] = b.halves(b.constant(Type::B64, u64::from_le_bytes(table)));
    field(b, b.select(b.slt(index, 4), low, high), b.shl(b.and(index, 3), 3), 8)
}

fn clamp(b: &Builder, number: Value, least: i32, most: i32) -> Value {
    b.smin(b.smax(number, least), most)
}

/// In a format that `is_punched`, the bit that chooses individual colours says instead whether the block is opaque.
pub fn colour(b: &Builder, words: [Value; 2], position: [Value; 2], is_punched: bool) -> Channels {
    let (block, texel) = (Block::new(b, words), b.add(position[1], b.shl(position[0], 2)));
    let index = b.or(b.shl(field(b, block.low, b.add(texel, 16), 1), 1), field(b, block.low, texel, 1));
    let is_marked = b.ne(block.bits(&[(33, 33)]), 0);
    let (is_differential, has_holes) =
        (b.or(is_marked, b.bool(is_punched)), b.and(b.not(is_marked), b.bool(is_punched)));

    let bases: Colour = from_fn(|channel| field(b, block.high, 27 - 8 * channel as u32, 5));
    let moved: Colour =
        from_fn(|channel| b.add(bases[channel], sign_extended(b, b.ushr(block.high, 24 - 8 * channel as u32), 3)));
    // A difference that overflows chooses another mode.
    let [is_t, is_h, is_planar] = moved.map(|sum| b.and(is_differential, b.ult(b.u32(31), sum)));
    let halves = || {
        let is_first = b.slt(b.select(b.eq(block.bits(&[(32, 32)]), 0), position[0], position[1]), 2);
        let table = b.select(is_first, block.bits(&[(39, 37)]), block.bits(&[(36, 34)]));
        let small = b.select(has_holes, b.u32(0), byte_of(b, SMALL_STEPS, table));
        let step = b.select(b.eq(b.and(index, 1), 0), small, byte_of(b, LARGE_STEPS, table));
        let step = b.select(b.slt(index, 2), step, b.neg(step));
        from_fn(|channel| {
            let individual =
                field(b, block.high, b.select(is_first, b.u32(28 - 8 * channel as u32), 24 - 8 * channel as u32), 4);
            let differential = b.select(is_first, bases[channel], moved[channel]);
            b.add(b.select(is_differential, stretch(b, differential, 5), stretch(b, individual, 4)), step)
        })
    };
    let rest = || choose(b, is_h, || block.h_mode(index), || choose(b, is_planar, || block.planar(position), halves));
    let [red, green, blue] =
        choose(b, is_t, || block.t_mode(index), rest).map(|byte| fraction(b, clamp(b, byte, 0, 255), 255));
    let is_hole = b.and(b.and(has_holes, b.eq(index, 2)), b.or(b.or(is_t, is_h), b.not(is_planar)));
    [red, green, blue, b.f32(1.0)].map(|channel| b.select(is_hole, b.u32(0), channel))
}

pub fn alpha(b: &Builder, words: [Value; 2], texel: Value) -> Value {
    let block = Block::new(b, words);
    let byte = b.add(block.bits(&[(63, 56)]), b.mul(block.eac_step(texel), block.bits(&[(55, 52)])));
    fraction(b, clamp(b, byte, 0, 255), 255)
}

pub fn eleven_bits(b: &Builder, words: [Value; 2], texel: Value, is_signed: Value) -> Value {
    let block = Block::new(b, words);
    let step = b.mul(block.eac_step(texel), b.smax(b.shl(block.bits(&[(55, 52)]), 3), 1));
    let signed = clamp(b, b.add(b.shl(b.smax(b.sshr(block.high, 24), -127), 3), step), -1023, 1023);
    let unsigned = clamp(b, b.add(b.add(b.shl(b.ushr(block.high, 24), 3), 4), step), 0, 2047);
    b.times(b.to_float(b.select(is_signed, signed, unsigned)), b.select(is_signed, b.u32(inverse(1023)), inverse(2047)))
}
