//! Expands eight-byte instructions to sixteen, through the hardware's tables.

use super::{Opcode, field};
use crate::Part;

const CONTROLS: [u32; 32] = [
    0x2, 0x4000, 0x4001, 0x4002, 0x4003, 0x4004, 0x4005, 0x4007, 0x4008, 0x4009, 0x400d, 0x6000, 0x6001, 0x6002,
    0x6003, 0x6004, 0x6005, 0x6007, 0x6009, 0x600d, 0x6010, 0x6100, 0x8000, 0x8002, 0x8004, 0x8100, 0x16000, 0x16010,
    0x18000, 0x18100, 0x28000, 0x28100,
];
const GEN9_TYPES: [u32; 32] = [
    0x40001, 0x40040, 0x40041, 0x400c1, 0x4015d, 0x405dd, 0x40741, 0x40745, 0x4075d, 0x41041, 0x43040, 0x43041,
    0x45145, 0x47144, 0x47145, 0x5c75d, 0x5d71d, 0x5d75c, 0x5d75d, 0x5f75c, 0x40c, 0x4005d, 0x40145, 0x41040, 0x45144,
    0x47104, 0x49209, 0x5775d, 0x5f75d, 0x4f34c, 0x49248, 0x4b248,
];
const GEN11_TYPES: [u32; 32] = [
    0x40001, 0x40040, 0x40041, 0x400c1, 0x40165, 0x40be5, 0x40941, 0x40945, 0x40965, 0x41041, 0x43040, 0x43041,
    0x45145, 0x47144, 0x47145, 0x64965, 0x65925, 0x65964, 0x65965, 0x67964, 0x40c, 0x40065, 0x40145, 0x41040, 0x45144,
    0x47104, 0x49209, 0x6f965, 0x67965, 0x4f34c, 0x49248, 0x4b248,
];
const SUBREGISTERS: [u32; 32] = [
    0x0, 0x1, 0x8, 0xf, 0x10, 0x80, 0x100, 0x180, 0x200, 0x210, 0x280, 0x1000, 0x1001, 0x1081, 0x1082, 0x1083, 0x1084,
    0x1087, 0x1088, 0x108e, 0x108f, 0x1180, 0x11e8, 0x2000, 0x2180, 0x3000, 0x3c87, 0x4000, 0x5000, 0x6000, 0x7000,
    0x701c,
];
const REGIONS: [u32; 32] = [
    0x0, 0x2, 0x10, 0x12, 0x18, 0x20, 0x28, 0x48, 0x50, 0x70, 0x78, 0x300, 0x302, 0x308, 0x310, 0x312, 0x320, 0x328,
    0x338, 0x340, 0x342, 0x348, 0x350, 0x360, 0x368, 0x370, 0x371, 0x378, 0x468, 0x469, 0x46a, 0x588,
];
const THREE_SOURCE_CONTROLS: [u32; 4] = [0x806001, 0x6001, 0x8001, 0x8021];
const THREE_SOURCE_OPERANDS: [u64; 4] = [0x7272720f000, 0x7272720f002, 0x7272720f008, 0x7272720f020];

/// Deals the bits of `value`, lowest first, into these fields.
fn deal(value: impl Into<u128>, fields: &[(u32, u32)]) -> u128 {
    let mut value = value.into();
    fields.iter().fold(0, |word, &(high, low)| {
        let part = field(value, high - low, 0);
        value >>= high - low + 1;
        word | u128::from(part) << low
    })
}

pub(super) fn expand(part: Part, compact: u64) -> u128 {
    let index = |high, low| field(compact, high, low) as usize;
    let moved = |high, low, to: u32| u128::from(field(compact, high, low)) << to;
    if Opcode::from_number(field(compact, 6, 0)).is_some_and(Opcode::has_three_sources) {
        return moved(6, 0, 0)
            | deal(THREE_SOURCE_CONTROLS[index(9, 8)], &[(28, 8), (34, 32), (36, 35)])
            | deal(THREE_SOURCE_OPERANDS[index(11, 10)], &[(55, 37), (72, 65), (93, 86), (114, 107)])
            | moved(18, 12, 56)
            | moved(31, 30, 30)
            | (moved(28, 28, 64) | moved(36, 34, 73) | moved(49, 43, 76))
            | (moved(32, 32, 85) | moved(39, 37, 94) | moved(56, 50, 97))
            | (moved(33, 33, 106) | moved(42, 40, 115) | moved(63, 57, 118));
    }
    let types = if part == Part::IceLake { &GEN11_TYPES } else { &GEN9_TYPES };
    let word = moved(6, 0, 0)
        | moved(7, 7, 30)
        | deal(CONTROLS[index(12, 8)], &[(8, 8), (34, 34), (10, 9), (23, 12), (33, 31)])
        | deal(types[index(17, 13)], &[(46, 35), (94, 89), (63, 61)])
        | deal(SUBREGISTERS[index(22, 18)], &[(52, 48), (68, 64), (100, 96)])
        | moved(23, 23, 28)
        | moved(27, 24, 24)
        | deal(REGIONS[index(34, 30)], &[(88, 77)])
        | moved(47, 40, 53)
        | moved(55, 48, 69);
    if field(word, 42, 41) == 3 || field(word, 90, 89) == 3 {
        let immediate = ((field(compact, 39, 35) << 8 | field(compact, 63, 56)) << 19) as i32 >> 19;
        word << 32 >> 32 | u128::from(immediate as u32) << 96
    } else {
        word | deal(REGIONS[index(39, 35)], &[(120, 109)]) | moved(63, 56, 101)
    }
}
