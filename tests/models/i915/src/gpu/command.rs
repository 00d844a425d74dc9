//! The fields of commands and of the state that they load.

use std::ops::RangeInclusive;

/// The longest command has a length field of ten bits.
pub const MAX_WORDS: usize = 1025;

#[derive(Clone, Copy)]
pub struct Words<'a>(pub &'a [u32]);

impl Words<'_> {
    pub fn word(self, index: usize) -> u32 {
        self.0[index]
    }

    pub fn field(self, index: usize, bits: RangeInclusive<u32>) -> u32 {
        self.0[index] << (31 - bits.end()) >> (31 - bits.end() + bits.start())
    }

    pub fn flag(self, index: usize, bit: u32) -> bool {
        self.0[index] >> bit & 1 == 1
    }

    pub fn quadword(self, index: usize) -> u64 {
        u64::from(self.0[index]) | u64::from(self.0[index + 1]) << 32
    }

    /// An address of 48 bits, whose lowest bits the hardware takes as zero.
    pub fn address(self, index: usize, low_bits: u32) -> u64 {
        self.quadword(index) & ((1 << 48) - (1 << low_bits))
    }
}

/// What the first word of a command says it is.
#[derive(Clone, Copy)]
pub enum Kind {
    /// A command of the streamer itself, with its opcode.
    Streamer(u32),
    /// A command for a pipeline, with the upper half of its first word.
    Pipeline(u32),
}

/// The kind and the length in words.
pub fn decode(header: u32) -> Option<(Kind, usize)> {
    let (opcode, upper) = (header >> 23, header >> 16);
    let (kind, length_mask) = match header >> 29 {
        0 if opcode < 0x10 => return Some((Kind::Streamer(opcode), 1)),
        0 if opcode == 0x20 => (Kind::Streamer(opcode), 0x3ff),
        0 => (Kind::Streamer(opcode), 0xff),
        3 if header >> 27 & 3 == 1 => return Some((Kind::Pipeline(upper), 1)),
        3 => (Kind::Pipeline(upper), 0xff),
        _ => return None,
    };
    Some((kind, (header & length_mask) as usize + 2))
}
