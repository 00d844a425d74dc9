//! Finds the texels of a view.

use core::array::from_fn;
use core::mem::offset_of;

use super::descriptor::{MAX_LEVELS, ViewInfo, ViewState};
use super::texel::{Channels, Encoding};
use crate::format::Format;
use crate::ir::{Access, Builder, Flags, Space, Type, Value};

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

    fn word(&self, offset: usize) -> Value {
        self.b.load(Type::B32, self.info.displaced(offset as i32))
    }

    pub fn has_levels(&self) -> Value {
        ViewState::HAS_LEVELS.is_set(self.b, self.encoding.description[0])
    }

    pub fn levels(&self) -> Value {
        self.b.select(self.has_levels(), self.word(offset_of!(ViewInfo, levels)), 1)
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
        let [columns, rows] = [size[0], size[1]].map(|texels| b.add(self.block(b.sub(texels, 1)), 1));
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
        let b = self.b;
        let row = b.add(b.add(level.start, b.mul(slice, level.slice_bytes)), b.mul(self.block(y), level.row_bytes));
        Access { offset: b.add(row, b.mul(self.block(x), self.encoding.bytes())), ..self.texels }
    }

    /// Unscaled.
    pub fn read(&self, level: &Level, position: [Value; 3]) -> Channels {
        self.encoding.decode(self.encoding.load(self.locate(level, position)), [position[0], position[1]])
    }

    pub fn write(&self, level: &Level, position: [Value; 3], channels: Channels) {
        self.encoding.store(self.locate(level, position), self.encoding.encode(channels));
    }
}
