//! Copies of rows, which change no bits. Buffers and parameters are passed as in [`super::transfer`].

use core::array::from_fn;
use core::mem::offset_of;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::blocked;
use super::transfer::{for_each_position, words};
use crate::format::Surface;
use crate::ir::{Access, Builder, Flags, Space, Type, Value};
use crate::kernels::transfer::dynamic_buffer;

/// The words of a tile: sixteen bytes across, in the four rows of a block.
const TILE_WORDS: usize = 16;

/// What one invocation copies. In each pair the destination comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowKernel {
    /// A texel, in scalars of `alignment` bytes. Between linear sides, any part of a row may count as one.
    Texel { bytes: u8, alignment: u8, blocked: [bool; 2] },
    /// A tile, which is one cache line on the side that is blocked. Just one side is, and the other is whole words.
    Tile { texel_bytes: u8, to_blocks: bool },
}

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct RowSide {
    /// Of the first row, or on a blocked side of the first slice.
    pub start: u32,
    /// The bytes from one row to the next, and from one slice to the next.
    pub pitches: [u32; 2],
    /// On a blocked side, the first texel's column and row.
    pub corner: [u32; 2],
}

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct RowCopy {
    /// The destination and the source.
    pub sides: [RowSide; 2],
    /// Invocations across.
    pub width: u32,
}

impl RowKernel {
    pub const MAX_TILE_TEXEL_BYTES: u8 = 4;

    /// The texels of a tile, across and down.
    pub const fn tile_size(texel_bytes: u8) -> [u32; 2] {
        [TILE_WORDS as u32 / texel_bytes as u32, Surface::BLOCK_SIDE]
    }

    pub(crate) fn build(self, b: &Builder) {
        for_each_position(b, offset_of!(RowCopy, width), |[x, y, z]| {
            let sides = from_fn(|side| Side::read(b, side, z));
            match self {
                Self::Texel { bytes, alignment, blocked } => copy_texel(b, sides, [x, y], bytes, alignment, blocked),
                Self::Tile { texel_bytes, to_blocks } => copy_tile(b, sides, [x, y], texel_bytes, to_blocks),
            }
        });
    }
}

/// One slice of a [`RowSide`].
#[derive(Clone, Copy)]
struct Side {
    start: Access,
    row_bytes: Value,
    corner: [Value; 2],
}

impl Side {
    fn read(b: &Builder, number: usize, slice: Value) -> Self {
        let field = offset_of!(RowCopy, sides) + number * size_of::<RowSide>();
        let [start, row_bytes, slice_bytes, x, y] = words(b, field);
        let start =
            Access::new(Space::Buffer, dynamic_buffer(b, number as u32), b.add(start, b.mul(slice, slice_bytes)));
        let flags = if number == 0 { Flags::empty() } else { Flags::READ_ONLY };
        Self { start: Access { flags, ..start }, row_bytes, corner: [x, y] }
    }

    fn at(self, b: &Builder, across: Value, down: Value) -> Access {
        Access { offset: b.add(b.add(self.start.offset, down), across), ..self.start }
    }
}

fn copy_texel(b: &Builder, sides: [Side; 2], [x, y]: [Value; 2], bytes: u8, alignment: u8, blocked: [bool; 2]) {
    let texel_bytes = b.u32(bytes.into());
    let [to, from] = from_fn(|number| {
        let side = sides[number];
        if !blocked[number] {
            return side.at(b, b.mul(x, texel_bytes), b.mul(y, side.row_bytes));
        }
        let across = b.mul(blocked::column(b, b.add(side.corner[0], x)), texel_bytes);
        side.at(b, across, blocked::row_in_bytes(b, b.add(side.corner[1], y), texel_bytes, side.row_bytes))
    });
    let (ty, pieces) =
        ([Type::B8, Type::B16, Type::B32][alignment.ilog2() as usize], (0..bytes.into()).step_by(alignment.into()));
    let values: heapless::Vec<_, 16> = pieces.clone().map(|at| b.load(ty, from.displaced(at))).collect();
    pieces.zip(values).for_each(|(at, value)| b.store(to.displaced(at), value));
}

/// Each side is read or written as sixteen bytes from each lane, which the back ends turn into whole vectors.
fn copy_tile(b: &Builder, [to, from]: [Side; 2], [x, y]: [Value; 2], texel_bytes: u8, to_blocks: bool) {
    let ([width, height], bytes) = (RowKernel::tile_size(texel_bytes), u32::from(texel_bytes));
    let (in_blocks, in_rows) = if to_blocks { (to, from) } else { (from, to) };
    let [top, left] = [b.mul(y, height), b.mul(in_blocks.corner[0], height * bytes)];
    let down = b.mul(b.add(in_blocks.corner[1], top), in_blocks.row_bytes);
    let line = in_blocks.at(b, b.mul(x, 4 * TILE_WORDS as u32), b.add(left, down));
    let rows: [Access; 4] =
        from_fn(|row| in_rows.at(b, b.mul(x, width * bytes), b.mul(b.add(top, row as u32), in_rows.row_bytes)));
    let blocked_words: [Access; TILE_WORDS] = from_fn(|word| line.displaced(4 * word as i32));
    let row_words = from_fn(|word| rows[word / 4].displaced(4 * (word % 4) as i32));
    let (written, read) = if to_blocks { (blocked_words, row_words) } else { (row_words, blocked_words) };

    let (source, mut moved) = (read.map(|word| b.load(Type::B32, word)), [b.u32(0); TILE_WORDS]);
    // The two texels of a quad's row stay side by side.
    let piece_bytes = (2 * bytes).min(4);
    for linear in (0..4 * TILE_WORDS as u32).step_by(piece_bytes as usize) {
        let [x, y] = [linear / bytes % width, linear / bytes / width].map(|number| b.u32(number));
        let index = b.add(blocked::column(b, x), blocked::row(b, y, b.u32(width)));
        let blocked = bytes * b.as_constant(index).unwrap_or(0) as u32;
        let (to, from) = if to_blocks { (blocked, linear) } else { (linear, blocked) };
        let piece = b.and(b.ushr(source[from as usize / 4], from % 4 * 8), u32::MAX >> (32 - 8 * piece_bytes));
        moved[to as usize / 4] = b.or(moved[to as usize / 4], b.shl(piece, to % 4 * 8));
    }
    written.into_iter().zip(moved).for_each(|(word, value)| b.store(word, value));
}
