//! The 64-bit form of an instruction, in which groups of fields are indices into tables that the hardware has.

use super::bits::Bits;
use crate::abi::gen9::Part;

const IS_COMPACT: u64 = 1 << 29;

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
const THREE_SOURCE_CONTROLS: [u32; 4] = [0x80_6001, 0x6001, 0x8001, 0x8021];
/// All channels of single floats, with at most one source negated.
const THREE_SOURCE_MODIFIERS: [u32; 4] = [0xf000, 0xf002, 0xf008, 0xf020];

fn index(table: &[u32], fields: u64) -> Option<u64> {
    table.iter().position(|&entry| u64::from(entry) == fields).map(|position| position as u64)
}

/// For an arithmetic instruction with direct operands.
pub(super) fn two_sources(bits: Bits, part: Part) -> Option<u64> {
    let field = |low, len| bits.get(low, len);

    let control = index(&CONTROLS, field(31, 3) << 16 | field(12, 12) << 4 | field(34, 1) << 1)?;
    let types = if part == Part::IceLake { &GEN11_TYPES } else { &GEN9_TYPES };
    let types = index(types, field(61, 3) << 18 | field(89, 6) << 12 | field(35, 12))?;
    let (second_byte, second_region, second_number) = if field(41, 2) == 3 || field(89, 2) == 3 {
        // Thirteen bits of an immediate, extended by their sign.
        let is_short = matches!(field(96, 32) as i32 >> 12, 0 | -1);
        (0, is_short.then(|| field(104, 5))?, field(96, 8))
    } else {
        (field(96, 5), index(&REGIONS, field(109, 12))?, field(101, 8))
    };
    let bytes = index(&SUBREGISTERS, field(48, 5) | field(64, 5) << 5 | second_byte << 10)?;
    let low = field(0, 7) | control << 8 | types << 13 | bytes << 18 | field(28, 1) << 23 | field(24, 4) << 24;
    let regions = index(&REGIONS, field(77, 12))? << 30 | second_region << 35;
    Some(low | IS_COMPACT | regions | field(53, 8) << 40 | field(69, 8) << 48 | second_number << 56)
}

pub(super) fn three_sources(bits: Bits, part: Part) -> Option<u64> {
    if part == Part::IceLake {
        return None;
    }
    let field = |low, len| bits.get(low, len);
    let control = index(&THREE_SOURCE_CONTROLS, field(32, 3) << 21 | field(8, 21))?;
    let modifiers = index(&THREE_SOURCE_MODIFIERS, field(37, 19))?;
    let head = field(0, 7) | control << 8 | modifiers << 10 | field(56, 7) << 12 | IS_COMPACT | field(31, 1) << 31;
    Some([(64, 28, 34, 43), (85, 32, 37, 50), (106, 33, 40, 57)].into_iter().fold(
        head,
        |compact, (at, spread, word, number)| {
            compact | field(at, 1) << spread | field(at + 9, 3) << word | field(at + 12, 7) << number
        },
    ))
}
