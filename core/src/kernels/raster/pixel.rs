//! Where the pixels of a block are, and their samples and texels.

use core::mem::offset_of;

use super::record::{Record, encoding};
use crate::abi::draw::{Target, Targets};
use crate::abi::raster::{Call, GROUP_SIZE};
use crate::format::Format;
use crate::ir::{Access, Builder, Value};
use crate::kernels::image::Words;

/// Vulkan's standard four, in sixteenths of a pixel from its centre.
pub const SAMPLE_PLACES: [[i32; 2]; 4] = [[-2, -6], [6, -2], [-6, 2], [2, 6]];

/// The x and y of the pixel that is at `index` in a block's memory.
pub fn place_in_block(b: &Builder, index: Value) -> [Value; 2] {
    [index, b.ushr(index, 1)].map(|bits| b.or(b.and(bits, 1), b.and(b.ushr(bits, 1), 2)))
}

/// The texel at `index` in block number `block` of a plane.
pub fn texel(plane: Record, format: &Format, block: Value, index: Value) -> Access {
    let b = plane.b;
    plane.moved(b.mul(b.add(b.mul(block, GROUP_SIZE), index), u32::from(format.bytes))).access
}

/// One invocation's pixel, in every target.
#[derive(Clone, Copy)]
pub struct Pixel<'a, 'w> {
    pub call: Record<'a, 'w>,
    /// Of the first of its group's blocks, from whose start the index counts.
    pub column: Value,
    pub row: Value,
    pub index: Value,
    pub blocks: u32,
    pub layer: Value,
    pub samples: u32,
    /// Whether each quad has a block and a primitive of its own.
    pub by_quads: bool,
}

impl Pixel<'_, '_> {
    /// Its column and index, as a group of one block would have them.
    pub fn in_own_block(&self) -> [Value; 2] {
        let b = self.call.b;
        match self.blocks {
            1 => [self.column, self.index],
            _ => [b.add(self.column, b.udiv(self.index, GROUP_SIZE)), b.urem(self.index, GROUP_SIZE)],
        }
    }

    pub fn load(&self, target: usize, format: &Format, sample: Value) -> Words {
        // Only some words of a longer texel may be wanted, and those are not neighbours.
        let by_quads = self.by_quads && format.bytes == 4;
        encoding(self.call.b, format).load(self.texel(target, format, sample, by_quads))
    }

    pub fn store(&self, target: usize, format: &Format, sample: Value, words: Words) {
        encoding(self.call.b, format).store(self.texel(target, format, sample, self.by_quads), words);
    }

    fn texel(&self, target: usize, format: &Format, sample: Value, by_quads: bool) -> Access {
        let (b, field) = (self.call.b, offset_of!(Targets, planes) + target * size_of::<Target>());
        let target = self.call.behind(offset_of!(Call, targets)).at(field);
        let slice =
            b.mul(b.add(b.mul(self.layer, self.samples), sample), target.word(offset_of!(Target, slice_blocks)));
        let row = b.add(slice, b.mul(self.row, target.word(offset_of!(Target, row_blocks))));
        texel(
            target.behind(offset_of!(Target, address)).writable().by_quads(by_quads),
            format,
            b.add(row, self.column),
            self.index,
        )
    }
}

/// One of a pixel's samples.
#[derive(Clone, Copy)]
pub struct Sample {
    pub number: Value,
    /// Whether it is covered, and has passed every test so far.
    pub is_alive: Value,
}
