//! Finds the texels of a view.

use core::array::from_fn;
use core::mem::offset_of;

use super::blocked;
use super::descriptor::{MAX_LEVELS, ViewInfo, ViewState};
use super::texel::{Channels, Encoding, Words};
use crate::format::{Compression, Format, Surface};
use crate::ir::{Access, Builder, Flags, Space, Type, Value};
use crate::kernels::flow::{choose, seldom};

#[derive(Clone, Copy)]
pub struct View<'a, 'w> {
    pub b: &'a Builder<'w>,
    pub encoding: Encoding<'a, 'w>,
    /// With no offset yet.
    texels: Access,
    /// Where its [`ViewInfo`] is.
    info: Access,
    /// Whether its third size shrinks with each level.
    is_volume: bool,
}

#[derive(Clone, Copy)]
pub struct Level {
    pub size: [Value; 3],
    start: Value,
    row_bytes: Value,
    slice_bytes: Value,
}

impl<'a, 'w> View<'a, 'w> {
    /// `flags` are those of accesses to the texels, and `known` may be a state that is not.
    pub fn new(
        b: &'a Builder<'w>,
        (texels, flags): (Value, Flags),
        info: Access,
        known: ViewState,
        is_float: bool,
    ) -> Self {
        let info = Access { flags: Flags::READ_ONLY, ..info };
        let stored =
            || from_fn(|word| b.load(Type::B32, info.displaced((offset_of!(ViewInfo, description) + 4 * word) as i32)));
        let description = known.description().map_or_else(stored, |words| words.map(|word| b.u32(word)));
        let texels = Access { flags, ..Access::new(Space::Buffer, texels, b.u32(0)) };
        Self { b, encoding: Encoding { b, description, is_float }, texels, info, is_volume: false }
    }

    #[must_use]
    pub fn with_volume(self, is_volume: bool) -> Self {
        Self { is_volume, ..self }
    }

    /// For reads that are all within the view, unless its descriptor is null. One whose state is known is not.
    #[must_use]
    pub fn read_within(mut self) -> Self {
        self.texels.flags.set(Flags::EITHER, self.encoding.description[0].is_constant());
        self
    }

    fn word(&self, offset: usize) -> Value {
        self.b.load(Type::B32, self.info.displaced(offset as i32))
    }

    pub fn has_levels(&self) -> Value {
        ViewState::HAS_LEVELS.is_set(self.b, self.encoding.description[0])
    }

    pub fn is_blocked(&self) -> Value {
        ViewState::IS_BLOCKED.is_set(self.b, self.encoding.description[0])
    }

    /// Zero only if the descriptor is null.
    pub fn stored_levels(&self) -> Value {
        self.word(offset_of!(ViewInfo, levels))
    }

    pub fn levels(&self) -> Value {
        self.b.select(self.has_levels(), self.stored_levels(), 1)
    }

    /// A number that the view lacks gives any level.
    pub fn level(&self, number: Value) -> Level {
        let (b, bytes) = (self.b, self.encoding.bytes());
        let number = b.select(self.has_levels(), b.and(number, MAX_LEVELS as u32), 0);
        let size = from_fn(|axis| {
            let whole = self.word(offset_of!(ViewInfo, size) + 4 * axis);
            let shrinks = (axis < 2 || self.is_volume) && b.as_constant(number) != Some(0);
            if shrinks { b.umax(b.ushr(whole, number), 1) } else { whole }
        });
        let [narrow, other] = [1, 2].map(|bytes| b.u32(Surface::width_step(bytes)));
        let steps = [b.select(b.eq(bytes, 1), narrow, other), b.u32(Surface::BLOCK_SIDE)];
        let [columns, rows] = from_fn(|axis| {
            let padding = b.select(self.is_blocked(), b.sub(steps[axis], 1), 0);
            b.add(b.or(self.block(b.sub(size[axis], 1)), padding), 1)
        });
        let starts =
            Access { offset: b.shl(number, 2), ..self.info.displaced(offset_of!(ViewInfo, level_starts) as i32) };
        let row_bytes = b.mul(columns, bytes);
        Level { size, start: b.load(Type::B32, starts), row_bytes, slice_bytes: b.mul(rows, row_bytes) }
    }

    /// The block that a column or a row of texels is in.
    fn block(&self, texel: Value) -> Value {
        let b = self.b;
        b.ushr(texel, b.select(self.encoding.is_compressed(), b.u32(Format::BLOCK_SIZE.ilog2()), 0))
    }

    /// The third coordinate counts slices.
    pub fn locate(&self, level: &Level, [x, y, slice]: [Value; 3]) -> Access {
        let (b, bytes, [x, y]) = (self.b, self.encoding.bytes(), [x, y].map(|texel| self.block(texel)));
        let in_blocks = || [b.mul(blocked::column(b, x), bytes), blocked::row_in_bytes(b, y, bytes, level.row_bytes)];
        let [across, down] = choose(b, self.is_blocked(), in_blocks, || [b.mul(x, bytes), b.mul(y, level.row_bytes)]);
        let row = b.add(b.add(level.start, b.mul(slice, level.slice_bytes)), down);
        Access { offset: b.add(row, across), ..self.texels }
    }

    pub fn load(&self, level: &Level, position: [Value; 3]) -> Words {
        self.encoding.load(self.locate(level, position))
    }

    /// Unscaled.
    pub fn read(&self, level: &Level, position: [Value; 3]) -> Channels {
        self.encoding.decode(self.load(level, position), [position[0], position[1]])
    }

    /// As [`Self::read`], or zeroes. A load is safe wherever it points, and zero bits are zeroes unless compressed.
    pub fn read_if(&self, is_inside: Value, level: &Level, position: [Value; 3]) -> Channels {
        let (b, zero) = (self.b, self.b.u32(0));
        if !self.is_plain() {
            return choose(b, is_inside, || self.read(level, position), || [zero; 4]);
        }
        self.encoding.decode(self.load(level, position).map(|word| b.select(is_inside, word, zero)), [zero; 2])
    }

    /// Whether its format is known, and not compressed.
    pub fn is_plain(&self) -> bool {
        self.b.as_constant(self.encoding.is_compressed()) == Some(0)
    }

    /// Whether its format is known and quick to decode, and two texels or blocks take no more than one wide load.
    pub fn has_small_texels(&self) -> bool {
        use Compression::*;
        let (b, compression) = (self.b, ViewState::COMPRESSION.of(self.b, self.encoding.description[0]));
        let is_quick = [Bc1Opaque, Bc1, Bc4].iter().any(|&quick| b.as_constant(compression) == Some(quick as u64));
        (self.is_plain() || is_quick)
            && b.as_constant(self.encoding.bytes()).is_some_and(|bytes| matches!(bytes, 1 | 2 | 4 | 8))
    }

    /// Whether its texels are small, and known to follow each other along a row.
    pub fn reads_pairs(&self) -> bool {
        self.has_small_texels() && self.b.as_constant(self.is_blocked()) == Some(0)
    }

    /// Reads four texels in Z order. In a blocked view the first must be at an even column and row.
    pub fn read_quad(&self, level: &Level, [x, y, slice]: [Value; 3], corner: u32) -> Channels {
        let b = self.b;
        match b.as_constant(self.encoding.bytes()).filter(|_| self.is_plain()) {
            Some(bytes) if b.as_constant(self.is_blocked()) == Some(1) => {
                let place = self.locate(level, [x, y, slice]).displaced((corner * bytes as u32) as i32);
                self.encoding.decode(self.encoding.load(place), [x, y])
            }
            _ => self.read(level, [b.add(x, corner % 2), b.add(y, corner / 2), slice]),
        }
    }

    /// Loads the texel or block after that at `beside`, in one load with it, for a view that [`Self::reads_pairs`].
    pub fn load_after(&self, level: &Level, beside: [Value; 3]) -> Words {
        let bytes = self.b.as_constant(self.encoding.bytes()).unwrap_or(0);
        self.encoding.load(self.locate(level, beside).displaced(bytes as i32))
    }

    /// The same for the texel in `column`. That is the next column or else the same one, unless it `wraps`.
    pub fn load_next(&self, level: &Level, beside: [Value; 3], column: Value, wraps: bool) -> Words {
        let (b, [x, y, slice]) = (self.b, beside);
        let mut words = self.load_after(level, beside);
        if !wraps || !self.is_plain() {
            let (same, is_same) = (self.load(level, beside), b.eq(self.block(column), self.block(x)));
            words = from_fn(|word| b.select(is_same, same[word], words[word]));
        }
        if wraps { seldom(b, b.sle(column, x), || self.load(level, [column, y, slice]), words) } else { words }
    }

    pub fn write(&self, level: &Level, position: [Value; 3], words: Words) {
        self.encoding.store(self.locate(level, position), words);
    }
}
