//! BC6H. Its fourteen modes scatter their bits too freely for a table, so each has code of its own.

use core::array::from_fn;

use super::bptc::{Place, bits_from, interpolate};
use super::{field, low_bits, sign_extended};
use crate::ir::{Builder, Op, Type, Value};
use crate::kernels::flow::switch;
use crate::kernels::image::texel::{Channels, Words};

/// Each mode's number, and what follows it from the lowest bit up: a channel, one of the ends `w` to `z`, the lowest
/// bit of that, and after a plus how many bits there are if not one.
#[rustfmt::skip]
const MODES: [(u32, &str); 14] = [
    (0, "gy4 by4 bz4 rw0+10 gw0+10 bw0+10 rx0+5 gz4 gy0+4 gx0+5 bz0 gz0+4 bx0+5 bz1 by0+4 ry0+5 bz2 rz0+5 bz3"),
    (1, "gy5 gz4+2 rw0+7 bz0+2 by4 gw0+7 by5 bz2 gy4 bw0+7 bz3 bz5 bz4 rx0+6 gy0+4 gx0+6 gz0+4 bx0+6 by0+4 ry0+6 rz0+6"),
    (2, "rw0+10 gw0+10 bw0+10 rx0+5 rw10 gy0+4 gx0+4 gw10 bz0 gz0+4 bx0+4 bw10 bz1 by0+4 ry0+5 bz2 rz0+5 bz3"),
    (6, "rw0+10 gw0+10 bw0+10 rx0+4 rw10 gz4 gy0+4 gx0+5 gw10 gz0+4 bx0+4 bw10 bz1 by0+4 ry0+4 bz0 bz2 rz0+4 gy4 bz3"),
    (10, "rw0+10 gw0+10 bw0+10 rx0+4 rw10 by4 gy0+4 gx0+4 gw10 bz0 gz0+4 bx0+5 bw10 by0+4 ry0+4 bz1+2 rz0+4 bz4 bz3"),
    (14, "rw0+9 by4 gw0+9 gy4 bw0+9 bz4 rx0+5 gz4 gy0+4 gx0+5 bz0 gz0+4 bx0+5 bz1 by0+4 ry0+5 bz2 rz0+5 bz3"),
    (18, "rw0+8 gz4 by4 gw0+8 bz2 gy4 bw0+8 bz3+2 rx0+6 gy0+4 gx0+5 bz0 gz0+4 bx0+5 bz1 by0+4 ry0+6 rz0+6"),
    (22, "rw0+8 bz0 by4 gw0+8 gy5 gy4 bw0+8 gz5 bz4 rx0+5 gz4 gy0+4 gx0+6 gz0+4 bx0+5 bz1 by0+4 ry0+5 bz2 rz0+5 bz3"),
    (26, "rw0+8 bz1 by4 gw0+8 by5 gy4 bw0+8 bz5 bz4 rx0+5 gz4 gy0+4 gx0+5 bz0 gz0+4 bx0+6 by0+4 ry0+5 bz2 rz0+5 bz3"),
    (30, "rw0+6 gz4 bz0+2 by4 gw0+6 gy5 by5 bz2 gy4 bw0+6 gz5 bz3 bz5 bz4 rx0+6 gy0+4 gx0+6 gz0+4 bx0+6 by0+4 ry0+6 rz0+6"),
    (3, "rw0+10 gw0+10 bw0+10 rx0+10 gx0+10 bx0+10"),
    (7, "rw0+10 gw0+10 bw0+10 rx0+9 rw10 gx0+9 gw10 bx0+9 bw10"),
    (11, "rw0+10 gw0+10 bw0+10 rx0+8 rw11 rw10 gx0+8 gw11 gw10 bx0+8 bw11 bw10"),
    (15, "rw0+10 gw0+10 bw0+10 rx0+4 rw15 rw14 rw13 rw12 rw11 rw10 gx0+4 gw15 gw14 gw13 gw12 gw11 gw10 \
          bx0+4 bw15 bw14 bw13 bw12 bw11 bw10"),
];
/// Stands for the modes that are reserved, which are black.
const RESERVED: u32 = 31;
const PARTITION_START: u32 = 77;

pub fn decode(b: &Builder, block: Words, texel: Value, is_signed: Value) -> Channels {
    let (short, long) = (b.and(block[0], 3), b.and(block[0], 31));
    let (mode, is_whole) = (b.select(b.slt(short, 2), short, long), b.eq(short, 3));
    let by_subsets = |one, two| b.select(is_whole, b.u32(one), two);
    let partition = b.select(is_whole, b.u32(0), field(b, block[2], PARTITION_START % 32, 5));
    let place = Place::new(b, texel, by_subsets(1, 2), partition);
    let weight = place.weight(b, &block, by_subsets(65, PARTITION_START + 5), by_subsets(4, 3));

    let cases: [u32; MODES.len() + 1] = from_fn(|case| MODES.get(case).map_or(RESERVED, |mode| mode.0));
    let [bits, ends @ ..]: [Value; 7] =
        switch(b, mode, &cases, |number| match MODES.iter().find(|mode| mode.0 == number) {
            Some(&mode) => read_ends(b, &block, mode, b.eq(place.subset, 0)),
            None => from_fn(|result| b.u32(if result == 0 { 16 } else { 0 })),
        });
    from_fn(|channel| {
        let Some(ends) = ends.as_chunks::<2>().0.get(channel) else { return b.u32(0) };
        let mixed = interpolate(b, ends.map(|end| widen(b, end, bits, is_signed)), weight);
        let magnitude = b.ushr(b.mul(b.smax(mixed, b.neg(mixed)), 31), b.select(is_signed, b.u32(5), 6));
        b.convert(Op::FromHalf, Type::B32, b.or(magnitude, b.and(b.ushr(mixed, 16), 0x8000)))
    })
}

/// How many bits an end has, and then both ends of each channel for the texel's subset.
fn read_ends(b: &Builder, block: &Words, (number, layout): (u32, &str), is_first_subset: Value) -> [Value; 7] {
    // For each channel and end: its bits, and how many.
    let mut fields = [[(b.u32(0), 0); 4]; 3];
    let mut position = if number < 2 { 2 } else { 5 };
    for run in layout.split_whitespace() {
        let (lowest, count) = run[2..].split_once('+').unwrap_or((&run[2..], "1"));
        let [lowest, count]: [u32; 2] =
            [lowest, count].map(|digits| digits.parse().expect("the table has numbers here"));
        let channel = "rgb".find(&run[..1]).expect("the table has a channel here");
        let (value, bits) = &mut fields[channel][usize::from(run.as_bytes()[1] - b'w')];
        let straddles = position % 32 + count > 32;
        let from = if straddles {
            bits_from(b, block, b.u32(position))
        } else {
            b.ushr(block[position as usize / 32], position % 32)
        };
        (*value, *bits) = (b.or(*value, b.shl(low_bits(b, from, count), lowest)), (lowest + count).max(*bits));
        position += count;
    }
    let whole_bits = fields[0][0].1;
    from_fn(|result| {
        let Some(result) = result.checked_sub(1) else { return b.u32(whole_bits) };
        let ends = fields[result / 2];
        // An end with fewer bits than the first is its difference from that.
        let end =
            |(value, bits)| if bits < whole_bits { b.add(ends[0].0, sign_extended(b, value, bits)) } else { value };
        let [first, second] = [ends[result % 2], ends[2 + result % 2]];
        if second.1 == 0 { end(first) } else { b.select(is_first_subset, end(first), end(second)) }
    })
}

/// The low `bits` of an end, stretched to 16 with its sign, so that its extremes stay extremes.
fn widen(b: &Builder, end: Value, bits: Value, is_signed: Value) -> Value {
    let number = b.select(is_signed, sign_extended(b, end, bits), low_bits(b, end, bits));
    let magnitude = b.select(is_signed, b.smax(number, b.neg(number)), number);
    let (spare, most) = (b.sub(b.u32(16), bits), b.select(is_signed, b.u32(0x7fff), 0xffff));
    let middle = b.ushr(b.shl(b.add(b.shl(magnitude, 1), 1), spare), 1);
    let stretched =
        b.select(b.eq(magnitude, 0), magnitude, b.select(b.slt(magnitude, b.ushr(most, spare)), middle, most));
    let stretched = b.select(b.eq(spare, 0), magnitude, stretched);
    b.select(b.slt(number, 0), b.neg(stretched), stretched)
}
