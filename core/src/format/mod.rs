//! What the texels of each format look like, and where an image keeps them.

mod features;
mod layout;
mod table;

pub use features::Features;
pub use layout::{Layout, Surface};

/// What the bits of a channel mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Numeric {
    UNorm,
    UScaled,
    /// Alpha is `UNorm`.
    Srgb,
    SNorm,
    SScaled,
    UInt,
    SInt,
    /// Of 16 or 32 bits.
    Float,
    /// Of 10 or 11 bits, or compressed.
    UFloat,
    /// Three fractions under five bits of exponent.
    SharedExponent,
}

/// How a block of 4x4 texels is packed. Signedness and sRGB are the format's [`Numeric`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Bc1Opaque = 1,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aspect {
    Colour,
    Depth,
    Stencil,
}

/// Where one channel is in a texel. No channel straddles two 32-bit words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub shift: u8,
    /// Zero if the format lacks the channel.
    pub bits: u8,
}

/// The format of one plane. Depth and stencil are always planes of their own, whose channel is red.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    /// Its `VkFormat`.
    pub number: u32,
    pub aspect: Aspect,
    pub numeric: Numeric,
    /// Of a texel, or of a compressed block.
    pub bytes: u8,
    /// Red, green, blue and alpha. Those of a compressed format say only which it has.
    pub fields: [Field; 4],
    pub compression: Option<Compression>,
}

impl core::hash::Hash for Format {
    fn hash<H: core::hash::Hasher>(&self, hasher: &mut H) {
        self.number.hash(hasher);
    }
}

impl Format {
    /// The width and height of a compressed block.
    pub const BLOCK_SIZE: u32 = 4;

    /// The planes of a `VkFormat`, depth before stencil. There are none if it is not supported.
    pub fn planes(number: u32) -> impl Iterator<Item = Self> + Clone {
        let combined = table::DEPTH_STENCIL.iter().find(|&&(combined, _)| combined == number);
        let planes = combined.map_or([Some(number), None], |&(_, depth)| [Some(depth), Some(table::STENCIL)]);
        planes.into_iter().flatten().filter_map(Self::of)
    }

    /// A `VkFormat` that has one plane.
    pub fn of(number: u32) -> Option<Self> {
        table::FAMILIES.iter().find_map(|family| family.member(number))
    }

    /// That of every stencil plane.
    pub fn stencil() -> Self {
        Self::of(table::STENCIL).expect("the table has it")
    }

    /// What a vertex attribute of a `VkFormat` gives each of its locations. One of over 16 bytes has two.
    pub fn of_locations(number: u32) -> impl Iterator<Item = Self> {
        const TWO_CHANNELS: u32 = table::WIDE.start + 3;
        let numbers = match number.checked_sub(TWO_CHANNELS + 3).filter(|_| table::WIDE.contains(&number)) {
            Some(rest) => [Some(TWO_CHANNELS), Some(table::WIDE.start + rest)],
            None => [Some(number), None],
        };
        numbers.into_iter().flatten().filter_map(Self::of).filter(|format| format.compression.is_none())
    }

    /// Every format that has one plane.
    pub fn all() -> impl Iterator<Item = Self> {
        table::FAMILIES.iter().flat_map(|family| (family.first..).map_while(|number| family.member(number)))
    }

    /// Texels across a block, and down.
    pub const fn block_size(&self) -> u32 {
        if self.compression.is_some() { Self::BLOCK_SIZE } else { 1 }
    }

    /// For a compressed format that is slow to decode, a plain one that holds each of its texels exactly.
    pub fn decoded(&self) -> Option<Self> {
        use Compression::*;
        let is_slow = matches!(self.compression?, Bc7 | Etc2Opaque | Etc2Punched | Etc2);
        Self::of(if self.numeric == Numeric::Srgb { table::RGBA8_SRGB } else { table::RGBA8_UNORM }).filter(|_| is_slow)
    }

    /// The `UNorm` format whose bits lie as this one's do, if there is one.
    pub fn as_fractions(&self) -> Option<Self> {
        Self::all().find(|other| *other == Self { number: other.number, numeric: Numeric::UNorm, ..*self })
    }

    pub const fn is_integer(&self) -> bool {
        matches!(self.numeric, Numeric::UInt | Numeric::SInt)
    }
}
