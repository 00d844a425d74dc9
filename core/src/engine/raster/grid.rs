//! Sorts items into tiles, in bounded room and with no list for any tile.
//!
//! Each row and each column of tiles has a bit for every item whose box reaches it. A tile's items are the bits that
//! its row and its column share, and they come out in order.

use crate::abi::draw::Rectangle;
use crate::abi::raster::TILE_SIZE;

/// The first and the last tile of a box, across and down.
#[derive(Clone, Copy)]
pub struct Tiles {
    pub first: [u8; 2],
    pub last: [u8; 2],
}

impl Tiles {
    pub const NONE: Self = Self { first: [u8::MAX; 2], last: [0; 2] };

    /// The pixels are within the largest target, and there is at least one.
    #[inline]
    pub fn holding(Rectangle { start, end }: Rectangle) -> Self {
        Self { first: start.map(|at| (at / TILE_SIZE) as u8), last: end.map(|at| ((at - 1) / TILE_SIZE) as u8) }
    }

    #[inline]
    pub fn with(self, other: Self) -> Self {
        Self {
            first: [self.first[0].min(other.first[0]), self.first[1].min(other.first[1])],
            last: [self.last[0].max(other.last[0]), self.last[1].max(other.last[1])],
        }
    }

    pub fn size(self) -> [usize; 2] {
        [0, 1].map(|axis| (usize::from(self.last[axis]) + 1).saturating_sub(self.first[axis].into()))
    }
}

/// How a grid lies in its words: columns, then rows.
#[derive(Clone, Copy)]
pub struct Grid {
    first: [u8; 2],
    columns: u16,
    rows: u16,
    line_words: u16,
}

impl Grid {
    pub fn new(tiles: Tiles, items: usize) -> Self {
        let [columns, rows] = tiles.size().map(|count| count as u16);
        Self { first: tiles.first, columns, rows, line_words: items.div_ceil(64) as u16 }
    }

    pub fn words(self) -> usize {
        usize::from(self.columns + self.rows) * usize::from(self.line_words)
    }

    #[inline]
    fn line(self, axis: usize, tile: u8) -> usize {
        (axis * usize::from(self.columns) + usize::from(tile - self.first[axis])) * usize::from(self.line_words)
    }

    /// `tiles` is within the grid's.
    #[inline]
    pub fn add(self, words: &mut [u64], item: usize, tiles: Tiles) {
        for axis in 0..2 {
            let (mut line, last) = (self.line(axis, tiles.first[axis]), self.line(axis, tiles.last[axis]));
            while line <= last {
                words[line + item / 64] |= 1 << (item % 64);
                line += usize::from(self.line_words);
            }
        }
    }

    #[inline]
    pub fn for_each(self, words: &[u64], tile: [u8; 2], mut visit: impl FnMut(usize)) {
        let [column, row] = [0, 1].map(|axis| &words[self.line(axis, tile[axis])..][..self.line_words.into()]);
        for (word, (across, down)) in column.iter().zip(row).enumerate() {
            let mut both = across & down;
            while both != 0 {
                visit(64 * word + both.trailing_zeros() as usize);
                both &= both - 1;
            }
        }
    }
}
