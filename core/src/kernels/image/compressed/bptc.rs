//! What BC6H and BC7 share: the ways to part a block into subsets, and the weights between a subset's ends.

use super::{field, low_bits, table_entry};
use crate::ir::{Builder, Type, Value};
use crate::kernels::flow::pick;
use crate::kernels::image::texel::Words;

/// Stands for the anchor of a subset that is not there.
const NO_TEXEL: u8 = 16;

/// For each partition, a bit for each texel, and the anchor of the second subset.
#[rustfmt::skip]
const TWO: [(u16, u8); 64] = [
    (0xcccc, 15), (0x8888, 15), (0xeeee, 15), (0xecc8, 15), (0xc880, 15), (0xfeec, 15), (0xfec8, 15), (0xec80, 15),
    (0xc800, 15), (0xffec, 15), (0xfe80, 15), (0xe800, 15), (0xffe8, 15), (0xff00, 15), (0xfff0, 15), (0xf000, 15),
    (0xf710, 15), (0x008e, 2), (0x7100, 8), (0x08ce, 2), (0x008c, 2), (0x7310, 8), (0x3100, 8), (0x8cce, 15),
    (0x088c, 2), (0x3110, 8), (0x6666, 2), (0x366c, 2), (0x17e8, 8), (0x0ff0, 8), (0x718e, 2), (0x399c, 2),
    (0xaaaa, 15), (0xf0f0, 15), (0x5a5a, 6), (0x33cc, 8), (0x3c3c, 2), (0x55aa, 8), (0x9696, 15), (0xa55a, 15),
    (0x73ce, 2), (0x13c8, 8), (0x324c, 2), (0x3bdc, 2), (0x6996, 2), (0xc33c, 15), (0x9966, 15), (0x0660, 6),
    (0x0272, 6), (0x04e4, 2), (0x4e40, 6), (0x2720, 8), (0xc936, 15), (0x936c, 15), (0x39c6, 2), (0x639c, 2),
    (0x9336, 15), (0x9cc6, 15), (0x817e, 15), (0xe718, 15), (0xccf0, 15), (0x0fcc, 2), (0x7744, 2), (0xee22, 15),
];

/// Two bits for each texel, and the anchors of the second and third.
#[rustfmt::skip]
const THREE: [(u32, [u8; 2]); 64] = [
    (0xaa68_5050, [3, 15]), (0x6a5a_5040, [3, 8]), (0x5a5a_4200, [15, 8]), (0x5450_a0a8, [15, 3]),
    (0xa5a5_0000, [8, 15]), (0xa0a0_5050, [3, 15]), (0x5555_a0a0, [15, 3]), (0x5a5a_5050, [15, 8]),
    (0xaa55_0000, [8, 15]), (0xaa55_5500, [8, 15]), (0xaaaa_5500, [6, 15]), (0x9090_9090, [6, 15]),
    (0x9494_9494, [6, 15]), (0xa4a4_a4a4, [5, 15]), (0xa9a5_9450, [3, 15]), (0x2a0a_4250, [3, 8]),
    (0xa594_5040, [3, 15]), (0x0a42_5054, [3, 8]), (0xa5a5_a500, [8, 15]), (0x55a0_a0a0, [15, 3]),
    (0xa8a8_5454, [3, 15]), (0x6a6a_4040, [3, 8]), (0xa4a4_5000, [6, 15]), (0x1a1a_0500, [10, 8]),
    (0x0050_a4a4, [5, 3]), (0xaaa5_9090, [8, 15]), (0x1469_6914, [8, 6]), (0x6969_1400, [6, 10]),
    (0xa085_85a0, [8, 15]), (0xaa82_1414, [5, 15]), (0x50a4_a450, [15, 10]), (0x6a5a_0200, [15, 8]),
    (0xa9a5_8000, [8, 15]), (0x5090_a0a8, [15, 3]), (0xa8a0_9050, [3, 15]), (0x2424_2424, [5, 10]),
    (0x00aa_5500, [6, 10]), (0x2492_4924, [10, 8]), (0x2449_9224, [8, 9]), (0x50a5_0a50, [15, 10]),
    (0x500a_a550, [15, 6]), (0xaaaa_4444, [3, 15]), (0x6666_0000, [15, 8]), (0xa5a0_a5a0, [5, 15]),
    (0x50a0_50a0, [15, 3]), (0x6928_6928, [15, 6]), (0x44aa_aa44, [15, 6]), (0x6666_6600, [15, 8]),
    (0xaa44_4444, [3, 15]), (0x54a8_54a8, [15, 3]), (0x9580_9580, [5, 15]), (0x9696_9600, [5, 15]),
    (0xa854_54a8, [5, 15]), (0x8095_9580, [8, 15]), (0xaa14_1414, [5, 15]), (0x9696_0000, [10, 15]),
    (0xaaaa_1414, [5, 15]), (0xa050_50a0, [10, 15]), (0xa0a5_a5a0, [8, 15]), (0x9600_0000, [13, 15]),
    (0x4080_4080, [15, 3]), (0xa9a8_a9a8, [12, 15]), (0xaaaa_aa44, [3, 15]), (0x2a4a_5254, [3, 8]),
];

/// A texel's place in a partition. The index of an *anchor*, which texel 0 always is, lacks its top bit.
#[derive(Clone, Copy)]
pub struct Place {
    texel: Value,
    pub subset: Value,
    anchors: [Value; 2],
}

impl Place {
    /// With one subset, the partition is zero.
    pub fn new(b: &Builder, texel: Value, subsets: Value, partition: Value) -> Self {
        let spread = |bits: u16| (0..16).fold(0, |spread, texel| spread | u32::from(bits >> texel & 1) << (2 * texel));
        let two = TWO.iter().map(|&(bits, anchor)| (spread(bits), [anchor, NO_TEXEL]));
        let all = [(0, [NO_TEXEL; 2])].into_iter().chain(two).chain(THREE);
        let words = all.flat_map(|(subsets, anchors)| [subsets, u16::from_le_bytes(anchors).into()]);
        let row = b.add(b.smax(b.sub(b.mul(subsets, TWO.len() as u32), 2 * TWO.len() as u32 - 1), 0), partition);
        let entry = table_entry(b, words, b.shl(row, 1));
        let [subsets, anchors] = [0, 4].map(|at| b.load(Type::B32, entry.displaced(at)));
        Self {
            texel,
            subset: field(b, subsets, b.shl(texel, 1), 2),
            anchors: [0, 8].map(|shift| field(b, anchors, shift, 8)),
        }
    }

    /// The weight of the second end, in 64ths, from the indices of `bits` each that start at bit `start`.
    pub fn weight(&self, b: &Builder, block: &Words, start: Value, bits: Value) -> Value {
        let (mut position, mut own_bits) = (b.add(start, b.mul(self.texel, bits)), bits);
        for anchor in [b.u32(0), self.anchors[0], self.anchors[1]] {
            position = b.select(b.slt(anchor, self.texel), b.sub(position, 1), position);
            own_bits = b.select(b.eq(anchor, self.texel), b.sub(bits, 1), own_bits);
        }
        // The specification's tables are the nearest 64ths.
        let spacing = pick(b, b.sub(bits, 2), &[3, 7, 15].map(|last| b.u32(((64 << 8) + last / 2) / last)));
        b.ushr(b.add(b.mul(low_bits(b, bits_from(b, block, position), own_bits), spacing), 128), 8)
    }
}

/// The 32 bits of a block from `position` on. Any that are past its end have any value.
pub fn bits_from(b: &Builder, block: &Words, position: Value) -> Value {
    let (word, shift) = (b.ushr(position, 5), b.and(position, 31));
    // In two steps, since a shift by 32 gives any value.
    b.or(b.ushr(pick(b, word, block), shift), b.shl(b.shl(pick(b, word, &block[1..]), 1), b.xor(shift, 31)))
}

pub fn interpolate(b: &Builder, [first, second]: [Value; 2], weight: Value) -> Value {
    b.add(first, b.sshr(b.add(b.mul(b.sub(second, first), weight), 32), 6))
}
