//! How a front end asks for an operation on an image: an indirect call of a constant, which says what to do.
//!
//! The call stays until functions have been inlined, and so until it is known which descriptor it reaches.

use crate::abi::{BUFFERS_PER_IMAGE, BufferBinding, DescriptorTable};
use crate::ir::{Builder, Type, Value};
use crate::kernels::flow::params;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Read,
    Write,
    /// Gives the offset of a texel in the buffer that comes with the results. It is out of range if the texel is.
    Locate,
    Sample,
    SampleWithGradients,
    /// These four gather red, green, blue and alpha.
    GatherRed,
    GatherGreen,
    GatherBlue,
    GatherAlpha,
    /// Gives the width, height, and depth or number of layers.
    Size,
    Levels,
    Samples,
    /// Gives the level that sampling with the gradients would read, and the level of detail before it is clamped.
    Lod,
}

impl Action {
    const ALL: [Self; 13] = {
        use Action::*;
        [
            Read,
            Write,
            Locate,
            Sample,
            SampleWithGradients,
            GatherRed,
            GatherGreen,
            GatherBlue,
            GatherAlpha,
            Size,
            Levels,
            Samples,
            Lod,
        ]
    };
    pub const GATHERS: [Self; 4] = [Self::GatherRed, Self::GatherGreen, Self::GatherBlue, Self::GatherAlpha];
}

/// A texel buffer is a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dimension {
    Line,
    Plane,
    Volume,
    Cube,
}

impl Dimension {
    /// Those that a texel's position has, apart from its layer.
    pub const fn axes(self) -> usize {
        [1, 2, 3, 2][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operation {
    pub action: Action,
    pub dimension: Dimension,
    pub is_multisampled: bool,
    pub is_float: bool,
    pub compares: bool,
    /// Whether nothing writes the image while the shader runs.
    pub is_constant: bool,
    pub is_volatile: bool,
    /// Whether it reads an input attachment.
    pub is_attachment: bool,
}

impl Operation {
    fn to_bits(self) -> u64 {
        let flags = [
            self.is_multisampled,
            self.is_float,
            self.compares,
            self.is_constant,
            self.is_volatile,
            self.is_attachment,
        ];
        let [a, b, c, d, e, f] = flags.map(u8::from);
        u64::from_le_bytes([self.action as u8, self.dimension as u8, a, b, c, d, e, f])
    }

    pub(crate) fn from_bits(bits: u64) -> Option<Self> {
        let [action, dimension, flags @ ..] = bits.to_le_bytes();
        let [is_multisampled, is_float, compares, is_constant, is_volatile, is_attachment] =
            flags.map(|flag| flag != 0);
        let action = *Action::ALL.get(usize::from(action))?;
        let dimension =
            *[Dimension::Line, Dimension::Plane, Dimension::Volume, Dimension::Cube].get(usize::from(dimension))?;
        Some(Self { action, dimension, is_multisampled, is_float, compares, is_constant, is_volatile, is_attachment })
    }

    /// Gives four `B32`s and the buffer of the texels.
    pub fn call(self, b: &Builder, arguments: &Arguments) -> ([Value; 4], Value) {
        let Arguments { image, sampler, coordinates, layer, level, min_lod, reference, offset, gradients, texel } =
            *arguments;
        let all = [
            &image[..],
            &sampler,
            &coordinates,
            &[layer, level, min_lod, reference],
            &offset,
            gradients.as_flattened(),
            &texel,
        ];
        all.into_iter().flatten().for_each(|&value| b.arg(value));
        b.call_indirect(b.constant(Type::B64, self.to_bits()));
        (params(b), b.param(Type::B64))
    }
}

/// Where the [`super::ImageDescriptor`]s of a binding are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageBinding {
    pub set: u8,
    /// Bytes from the start of the set to the first.
    pub offset: u32,
    /// At least one, and less than 2^24.
    pub count: u32,
}

impl ImageBinding {
    pub fn as_buffers(self) -> BufferBinding {
        BufferBinding {
            table: DescriptorTable::Set(self.set),
            offset: self.offset,
            count: self.count * BUFFERS_PER_IMAGE,
        }
    }

    pub fn to_bits(self) -> u64 {
        u64::from(self.set) << 56 | u64::from(self.count) << 32 | u64::from(self.offset)
    }

    pub(super) fn from_bits(bits: u64) -> Self {
        Self { set: (bits >> 56) as u8, offset: bits as u32, count: (bits >> 32) as u32 & 0xff_ffff }
    }
}

/// All are `B32`s but the bindings. Coordinates, layer and level are floats for sampling, and otherwise integers.
#[derive(Clone, Copy)]
pub struct Arguments {
    /// The bits of an [`ImageBinding`], and the element.
    pub image: [Value; 2],
    pub sampler: [Value; 2],
    /// For sampling a cube, a direction.
    pub coordinates: [Value; 3],
    /// As an integer, it counts the faces of cubes.
    pub layer: Value,
    /// Of a multisampled image, the sample. With gradients, a bias.
    pub level: Value,
    pub min_lod: Value,
    pub reference: Value,
    pub offset: [Value; 3],
    pub gradients: [[Value; 3]; 2],
    /// What is written.
    pub texel: [Value; 4],
}

impl Arguments {
    /// With the rest zero, and no least level.
    pub fn new(b: &Builder, image: [Value; 2], sampler: [Value; 2]) -> Self {
        let mut zeroes = Self::collect(|| b.u32(0));
        (zeroes.image, zeroes.sampler, zeroes.min_lod) = (image, sampler, b.float(Type::B32, f64::NEG_INFINITY));
        zeroes
    }

    /// `next` gives them in the order in which they are passed.
    pub(super) fn collect(mut next: impl FnMut() -> Value) -> Self {
        fn take<const N: usize>(next: &mut impl FnMut() -> Value) -> [Value; N] {
            core::array::from_fn(|_| next())
        }
        let (image, sampler, coordinates) = (take(&mut next), take(&mut next), take(&mut next));
        let ([layer, level, min_lod, reference], offset) = (take(&mut next), take(&mut next));
        let (gradients, texel) = ([take(&mut next), take(&mut next)], take(&mut next));
        Self { image, sampler, coordinates, layer, level, min_lod, reference, offset, gradients, texel }
    }
}
