//! Compressed blocks, through the decoders of `bcdec_rs` and `texture2ddecoder`.

use std::array::from_fn;

use super::bounds::Texel;
use super::format::ALPHA;

const TEXELS: usize = 16;
type Block = [Texel; TEXELS];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    Bc1Opaque,
    Bc1,
    Bc2,
    Bc3,
    Bc4,
    Bc5,
    Bc6h,
    Bc7,
    Etc2Opaque,
    Etc2Punched,
    Etc2,
    EacRed,
    EacRedGreen,
}

use Codec::*;

impl Codec {
    pub fn named(name: &str) -> Self {
        match name {
            "BC1_RGB" => Bc1Opaque,
            "BC1_RGBA" => Bc1,
            "BC2" => Bc2,
            "BC3" => Bc3,
            "BC4" => Bc4,
            "BC5" => Bc5,
            "BC6H" => Bc6h,
            "BC7" => Bc7,
            "ETC2_R8G8B8" => Etc2Opaque,
            "ETC2_R8G8B8A1" => Etc2Punched,
            "ETC2_R8G8B8A8" => Etc2,
            "EAC_R11" => EacRed,
            "EAC_R11G11" => EacRedGreen,
            _ => panic!("no decoder for {name}"),
        }
    }

    pub fn bytes(self) -> usize {
        if matches!(self, Bc1Opaque | Bc1 | Bc4 | Etc2Opaque | Etc2Punched | EacRed) { 8 } else { 16 }
    }

    pub fn channels(self) -> usize {
        match self {
            Bc4 | EacRed => 1,
            Bc5 | EacRedGreen => 2,
            Bc1Opaque | Bc6h | Etc2Opaque => 3,
            Bc1 | Bc2 | Bc3 | Bc7 | Etc2Punched | Etc2 => 4,
        }
    }

    /// Whether the decoder rounds to bytes what the specification leaves as real numbers.
    pub fn is_rounded(self) -> bool {
        matches!(self, Bc1Opaque | Bc1 | Bc2 | Bc3)
    }

    /// One in four is mostly ones, which gives white and opaque texels.
    pub fn any_block(self) -> Vec<u8> {
        let is_bright = fastrand::u8(..4) == 0;
        let byte = |_| if is_bright && fastrand::u8(..4) != 0 { u8::MAX } else { fastrand::u8(..) };
        let mut block: Vec<_> = (0..self.bytes()).map(byte).collect();
        match self {
            // The lowest bit that is set chooses the mode.
            Bc7 => block[0] = (block[0] | 1) << fastrand::u8(..8),
            // Signed ends of -127 and -128 are undefined.
            Bc4 | Bc5 => block.chunks_mut(8).filter(|half| half[..2] == [0x81, 0x80]).for_each(|half| half[0] = 0),
            _ => {}
        }
        block
    }

    /// By rows. Channels that the format lacks have any value, and those on the sRGB curve are still on it.
    pub fn decode(self, block: &[u8], is_signed: bool) -> Block {
        let two = |channel: fn(&[u8], bool) -> [f64; TEXELS]| {
            let halves: Vec<_> = block.chunks(8).map(|half| channel(half, is_signed)).collect();
            from_fn(|texel| from_fn(|channel| halves[channel % halves.len()][texel]))
        };
        match self {
            Bc1Opaque | Bc1 => bc(bcdec_rs::bc1, block),
            Bc2 => bc(bcdec_rs::bc2, block),
            Bc3 => {
                let mut texels = bc(bcdec_rs::bc3, block);
                texels.iter_mut().zip(bc4(block, false)).for_each(|(texel, alpha)| texel[ALPHA] = alpha);
                texels
            }
            Bc4 | Bc5 => two(bc4),
            Bc6h => {
                let mut halves = [0; 3 * TEXELS];
                bcdec_rs::bc6h_half(block, &mut halves, 3 * 4, is_signed);
                from_fn(|texel| from_fn(|channel| half::f16::from_bits(halves[3 * texel + channel % 3]).into()))
            }
            Bc7 => bc(bcdec_rs::bc7, block),
            Etc2Opaque => etc(texture2ddecoder::decode_etc2_rgb_block, block),
            // The decoder leaves a colour in a transparent texel, where the specification has black.
            Etc2Punched => etc(texture2ddecoder::decode_etc2_rgba1_block, block)
                .map(|texel| texel.map(|channel| channel * texel[ALPHA])),
            Etc2 => etc(texture2ddecoder::decode_etc2_rgba8_block, block),
            EacRed | EacRedGreen => two(eac),
        }
    }
}

fn bc(decode: fn(&[u8], &mut [u8], usize), block: &[u8]) -> Block {
    let mut bytes = [0; 4 * TEXELS];
    decode(block, &mut bytes, 4 * 4);
    from_fn(|texel| from_fn(|channel| f64::from(bytes[4 * texel + channel]) / 255.0))
}

fn bc4(block: &[u8], is_signed: bool) -> [f64; TEXELS] {
    let mut numbers = [0.0; TEXELS];
    bcdec_rs::bc4_float(block, &mut numbers, 4, is_signed);
    numbers.map(f64::from)
}

fn etc(decode: fn(&[u8], &mut [u32]), block: &[u8]) -> Block {
    let mut words = [0; TEXELS];
    decode(block, &mut words);
    words.map(u32::to_le_bytes).map(|[b, g, r, a]| [r, g, b, a].map(|byte| f64::from(byte) / 255.0))
}

/// The crate keeps only eight of the eleven bits. So it gives each texel's modifier, as the alpha of a block with a
/// known base and multiplier, and the specification's formula does the rest.
fn eac(block: &[u8], is_signed: bool) -> [f64; TEXELS] {
    let mut words = [0; TEXELS];
    texture2ddecoder::decode_etc2_a8_block(&[&[128, 1 << 4 | block[1] & 15], &block[2..]].concat(), &mut words);
    let multiplier = (8 * i32::from(block[1] >> 4)).max(1);
    words.map(|word| {
        let change = ((word >> 24) as i32 - 128) * multiplier;
        match is_signed {
            true => f64::from((8 * i32::from(block[0] as i8).max(-127) + change).clamp(-1023, 1023)) / 1023.0,
            false => f64::from((8 * i32::from(block[0]) + 4 + change).clamp(0, 2047)) / 2047.0,
        }
    })
}
