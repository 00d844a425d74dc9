//! Where an image keeps its texels.
//!
//! An image is its planes, a plane its levels, and a level its slices: the layers, each as one slice for each sample,
//! or else the depth. Slices and rows have no gaps, so a whole level is one run of memory. Levels start on a cache line.
//!
//! A *linear* slice is rows of texels. A *blocked* one is padded, and is rows of blocks of 4x4 texels. A block is four
//! quads of 2x2 in Z order, and each quad is in Z order too. [`crate::kernels::image::blocked`] gives a texel's index.
//! In a compressed format, each compressed block takes the place of one texel.

use super::{Aspect, Format};

const LEVEL_ALIGNMENT: u64 = 64;

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// Its `VkFormat`.
    pub format: u32,
    pub size: [u32; 3],
    pub levels: u32,
    pub layers: u32,
    pub samples: u32,
    pub blocked: bool,
}

/// One level of one plane.
#[derive(Clone, Copy, Debug)]
pub struct Surface {
    pub format: Format,
    /// From the start of the image, or once that is bound an address.
    pub start: u64,
    /// In texels. The last is the depth times the layers.
    pub size: [u32; 3],
    pub samples: u32,
    pub blocked: bool,
}

impl Surface {
    /// The width and height of a block of the blocked layout.
    pub const BLOCK_SIDE: u32 = 4;

    /// What the width of a blocked slice is a multiple of: two blocks, or as many as fill a cache line.
    pub const fn width_step(texel_bytes: u8) -> u32 {
        Self::BLOCK_SIDE * if texel_bytes == 1 { 4 } else { 2 }
    }

    /// How many blocks this many texels take.
    pub const fn blocks(&self, texels: u32) -> u32 {
        texels.div_ceil(self.format.block_size())
    }

    /// The texels, or compressed blocks, that a slice has room for across.
    pub const fn padded_width(&self) -> u32 {
        self.blocks(self.size[0]).next_multiple_of(if self.blocked { Self::width_step(self.format.bytes) } else { 1 })
    }

    pub const fn padded_height(&self) -> u32 {
        self.blocks(self.size[1]).next_multiple_of(if self.blocked { Self::BLOCK_SIDE } else { 1 })
    }

    /// A row of blocks takes [`Self::BLOCK_SIDE`] times as many.
    pub const fn row_bytes(&self) -> u64 {
        self.padded_width() as u64 * self.format.bytes as u64
    }

    pub const fn slice_bytes(&self) -> u64 {
        self.padded_height() as u64 * self.row_bytes()
    }

    /// Where a layer starts, or a slice of the depth.
    pub const fn layer_start(&self, layer: u32) -> u64 {
        self.start + layer as u64 * self.samples as u64 * self.slice_bytes()
    }

    /// With its padding.
    pub const fn end(&self) -> u64 {
        self.layer_start(self.size[2]).next_multiple_of(LEVEL_ALIGNMENT)
    }
}

impl Layout {
    /// All of them in order, for an image that starts at `start` and whose sizes are within the limits.
    pub fn surfaces(self, start: u64) -> impl Iterator<Item = Surface> + Clone {
        let each =
            Format::planes(self.format).flat_map(move |format| (0..self.levels).map(move |level| (format, level)));
        each.scan(start, move |start, (format, level)| {
            let [width, height, depth] = self.size.map(|whole| (whole >> level).max(1));
            let Self { layers, samples, blocked, .. } = self;
            let surface = Surface { format, start: *start, size: [width, height, depth * layers], samples, blocked };
            *start = surface.end();
            Some(surface)
        })
    }

    pub fn levels_of(self, start: u64, aspect: Aspect) -> impl Iterator<Item = Surface> + Clone {
        self.surfaces(start).filter(move |surface| surface.format.aspect == aspect)
    }

    pub fn bytes(self) -> u64 {
        self.surfaces(0).last().map_or(0, |last| last.end())
    }
}
