//! Every format, in one table. Channels are spelt as in Vulkan's names.

use super::Compression::*;
use super::Numeric::*;
use super::{Aspect, Compression, Field, Format, Numeric};

/// Formats with neighbouring numbers that differ only in what their bits mean.
pub struct Family {
    pub first: u32,
    numerics: &'static [Numeric],
    aspect: Aspect,
    bytes: u8,
    fields: [Field; 4],
    compression: Option<Compression>,
}

const UNORM: &[Numeric] = &[UNorm];
const OF_8_BITS: &[Numeric] = &[UNorm, SNorm, UScaled, SScaled, UInt, SInt, Srgb];
const OF_10_BITS: &[Numeric] = &[UNorm, SNorm, UScaled, SScaled, UInt, SInt];
const OF_16_BITS: &[Numeric] = &[UNorm, SNorm, UScaled, SScaled, UInt, SInt, Float];
const OF_32_BITS: &[Numeric] = &[UInt, SInt, Float];
const COLOURS: &[Numeric] = &[UNorm, Srgb];
const NUMBERS: &[Numeric] = &[UNorm, SNorm];

pub const RGBA8_UNORM: u32 = 37;
pub const RGBA8_SRGB: u32 = 43;
/// Those with one to four channels of 64 bits, each in three numerics.
pub const WIDE: core::ops::Range<u32> = 110..122;
pub const STENCIL: u32 = 127;
/// Each format that has both, and its depth alone.
pub const DEPTH_STENCIL: [(u32, u32); 3] = [(128, 124), (129, 125), (130, 126)];

pub const FAMILIES: &[Family] = &[
    packed(1, "R4G4", UNORM),
    packed(2, "R4G4B4A4", UNORM),
    packed(3, "B4G4R4A4", UNORM),
    packed(4, "R5G6B5", UNORM),
    packed(5, "B5G6R5", UNORM),
    packed(6, "R5G5B5A1", UNORM),
    packed(7, "B5G5R5A1", UNORM),
    packed(8, "A1R5G5B5", UNORM),
    plain(9, "R8", OF_8_BITS),
    plain(16, "R8G8", OF_8_BITS),
    plain(23, "R8G8B8", OF_8_BITS),
    plain(30, "B8G8R8", OF_8_BITS),
    plain(37, "R8G8B8A8", OF_8_BITS),
    plain(44, "B8G8R8A8", OF_8_BITS),
    packed(51, "A8B8G8R8", OF_8_BITS),
    packed(58, "A2R10G10B10", OF_10_BITS),
    packed(64, "A2B10G10R10", OF_10_BITS),
    plain(70, "R16", OF_16_BITS),
    plain(77, "R16G16", OF_16_BITS),
    plain(84, "R16G16B16", OF_16_BITS),
    plain(91, "R16G16B16A16", OF_16_BITS),
    plain(98, "R32", OF_32_BITS),
    plain(101, "R32G32", OF_32_BITS),
    plain(104, "R32G32B32", OF_32_BITS),
    plain(107, "R32G32B32A32", OF_32_BITS),
    // Nothing converts these, so each channel is just two words.
    plain(WIDE.start, "R32G32", &[UInt; 3]),
    plain(WIDE.start + 3, "R32G32B32A32", &[UInt; 3]),
    packed(122, "B10G11R11", &[UFloat]),
    packed(123, "E5B9G9R9", &[SharedExponent]),
    plain(124, "D16", UNORM),
    packed(125, "X8D24", UNORM),
    plain(126, "D32", &[Float]),
    plain(STENCIL, "S8", &[UInt]),
    compressed(131, Bc1Opaque, 8, "R8G8B8", COLOURS),
    compressed(133, Bc1, 8, "R8G8B8A8", COLOURS),
    compressed(135, Bc2, 16, "R8G8B8A8", COLOURS),
    compressed(137, Bc3, 16, "R8G8B8A8", COLOURS),
    compressed(139, Bc4, 8, "R8", NUMBERS),
    compressed(141, Bc5, 16, "R8G8", NUMBERS),
    compressed(143, Bc6h, 16, "R16G16B16", &[UFloat, Float]),
    compressed(145, Bc7, 16, "R8G8B8A8", COLOURS),
    compressed(147, Etc2Opaque, 8, "R8G8B8", COLOURS),
    compressed(149, Etc2Punched, 8, "R8G8B8A8", COLOURS),
    compressed(151, Etc2, 16, "R8G8B8A8", COLOURS),
    compressed(153, EacRed, 8, "R11", NUMBERS),
    compressed(155, EacRedGreen, 16, "R11G11", NUMBERS),
    packed(1_000_340_000, "A4R4G4B4", UNORM),
    packed(1_000_340_001, "A4B4G4R4", UNORM),
    packed(1_000_470_000, "A1B5G5R5", UNORM),
    plain(1_000_470_001, "A8", UNORM),
];

impl Family {
    pub fn member(&self, number: u32) -> Option<Format> {
        let Self { aspect, bytes, fields, compression, .. } = *self;
        let numeric = *self.numerics.get(number.checked_sub(self.first)? as usize)?;
        Some(Format { number, aspect, numeric, bytes, fields, compression })
    }
}

/// The channels follow each other in memory.
const fn plain(first: u32, channels: &str, numerics: &'static [Numeric]) -> Family {
    let (mut fields, mut aspect) = ([Field { shift: 0, bits: 0 }; 4], Aspect::Colour);
    let (mut rest, mut shift) = (channels.as_bytes(), 0);
    while let [letter, after @ ..] = rest {
        let mut bits = 0;
        rest = after;
        while let [digit @ b'0'..=b'9', after @ ..] = rest {
            (bits, rest) = (10 * bits + (*digit - b'0'), after);
        }
        let field = Field { shift, bits };
        match letter {
            b'R' => fields[0] = field,
            b'G' => fields[1] = field,
            b'B' => fields[2] = field,
            b'A' => fields[3] = field,
            b'D' => (fields[0], aspect) = (field, Aspect::Depth),
            b'S' => (fields[0], aspect) = (field, Aspect::Stencil),
            _ => {}
        }
        shift += bits;
    }
    Family { first, numerics, aspect, bytes: shift / 8, fields, compression: None }
}

/// The channels make up one number, from its highest bits down.
const fn packed(first: u32, channels: &str, numerics: &'static [Numeric]) -> Family {
    let (mut family, mut channel) = (plain(first, channels, numerics), 0);
    while channel < family.fields.len() {
        let Field { shift, bits } = &mut family.fields[channel];
        if *bits > 0 {
            *shift = 8 * family.bytes - *shift - *bits;
        }
        channel += 1;
    }
    family
}

const fn compressed(
    first: u32,
    compression: Compression,
    bytes: u8,
    channels: &str,
    numerics: &'static [Numeric],
) -> Family {
    Family { bytes, compression: Some(compression), ..plain(first, channels, numerics) }
}
