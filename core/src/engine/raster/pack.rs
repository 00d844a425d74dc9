//! Takes the quads out of blocks that are not full, so that a vector can shade those of several primitives.

use crate::abi::raster::{GROUP_SIZE, Quad, SPAN_SLOTS, Span, TILE_BLOCKS};

pub const GROUP_QUADS: usize = GROUP_SIZE as usize / 4;
/// The bits of a block's first quad, in each sample's mask.
const FIRST_QUAD: u64 = 0x000f_000f_000f_000f;

/// Any bits are valid.
#[repr(C)]
pub struct Packer {
    /// A span may need a group's worth of padding before it, and the last after it.
    pub quads: [Quad; (2 * SPAN_SLOTS + 1) * GROUP_QUADS],
}

/// What [`Packer::pack`] made of some spans. Those that it kept are to be shaded before the quads.
pub struct Packed {
    pub taken: usize,
    pub kept: usize,
    pub groups: usize,
}

fn bits(span: &Span) -> u64 {
    zerocopy::transmute!(span.masks)
}

impl Packer {
    /// Moves the spans that it keeps to the front. It stops at one that has to come after an earlier quad.
    pub fn pack(&mut self, spans: &mut [Span]) -> Packed {
        let (mut taken, mut kept, mut count) = (0, 0, 0);
        // For each row, the blocks that have quads; and the blocks whose quads may be in the open group.
        let (mut split, mut recent) = ([0u16; TILE_BLOCKS as usize], [(u32::MAX, 0); GROUP_QUADS - 1]);
        while let Some(&span) = spans.get(taken) {
            let (row, masks) = (&mut split[usize::from(span.row) % TILE_BLOCKS as usize], bits(&span));
            let columns = (((1u32 << (span.end - span.start)) - 1) << (u32::from(span.start) % TILE_BLOCKS)) as u16;
            let is_long = span.end - span.start > 1;
            if is_long && *row & columns != 0 {
                break;
            }
            taken += 1;
            let is_full = (0..GROUP_QUADS).fold(true, |all, quad| all & (masks & FIRST_QUAD << (4 * quad) != 0));
            if (is_long | is_full) & (*row & columns == 0) {
                spans[kept] = span;
                kept += 1;
                continue;
            }
            *row |= columns;
            // A group reads its targets before it writes any, so it must not hold a sample twice.
            let block = u32::from(span.row) << 16 | u32::from(span.start);
            if recent.iter().fold(false, |any, &(other, covered)| any | ((other == block) & (covered & masks != 0))) {
                count = self.pad(count);
            }
            recent = [(block, masks), recent[0], recent[1]];
            for number in 0..GROUP_QUADS as u16 {
                self.quads[count] =
                    Quad { primitive: span.primitive, row: span.row, column: span.start, number, masks: span.masks };
                count += usize::from(masks & FIRST_QUAD << (4 * number) != 0);
            }
        }
        Packed { taken, kept, groups: self.pad(count) / GROUP_QUADS }
    }

    /// Fills the open group with quads that cover nothing.
    fn pad(&mut self, count: usize) -> usize {
        let (end, empty) =
            (count.next_multiple_of(GROUP_QUADS), Quad { masks: [0; 4], ..self.quads[count.saturating_sub(1)] });
        self.quads[count..end].fill(empty);
        end
    }
}
