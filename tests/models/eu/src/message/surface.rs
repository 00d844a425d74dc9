//! Binding tables and RENDER_SURFACE_STATE.

use super::{Port, Target};
use crate::Cache;
use crate::isa::{Rule, field, require};

pub(super) const RAW_FORMAT: u32 = 0x1ff;
pub(super) const ADDRESS_MASK: u64 = (1 << 48) - 1;
/// Higher entries have special meanings or are reserved.
const TABLE_ENTRIES: u8 = 240;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    Null,
    Buffer,
    /// One linear level of one layer.
    Image,
}

#[derive(Clone, Copy)]
pub(super) struct Surface {
    pub(super) shape: Shape,
    pub(super) format: u32,
    pub(super) base: u64,
    /// Texels in a row, or a buffer's entries. A null surface has none.
    pub(super) width: u64,
    pub(super) height: u64,
    /// Bytes from one row, or one entry of a buffer, to the next.
    pub(super) pitch: u64,
}

impl Surface {
    fn decode(state: &[u8; 64]) -> Result<Surface, Rule> {
        let dword = |index: usize| u32::from_le_bytes(state.as_chunks().0[index]);
        let bits = |index, high, low| u64::from(field(dword(index), high, low));
        let (width, height, depth) = (bits(2, 13, 0), bits(2, 29, 16), bits(3, 31, 21));
        let (shape, width, height) = match bits(0, 31, 29) {
            7 => (Shape::Null, 0, 0),
            4 => (Shape::Buffer, (width & 0x7f | height << 7 | depth << 21) + 1, 1),
            0 | 1 => (Shape::Image, width + 1, height + 1),
            kind => return Err(format!("surface type {kind} is reserved or not modelled")),
        };
        require!(shape == Shape::Null || bits(0, 13, 12) == 0, "tiled surfaces are not modelled");
        require!(shape != Shape::Image || depth == 0, "layered surfaces are not modelled");
        let base = (bits(8, 31, 0) | bits(9, 31, 0) << 32) & ADDRESS_MASK;
        let surface =
            Surface { shape, format: field(dword(0), 27, 18), base, width, height, pitch: bits(3, 17, 0) + 1 };
        if shape == Shape::Buffer && surface.format == RAW_FORMAT {
            require!(
                surface.pitch == 1 && base.is_multiple_of(4),
                "a raw buffer has a pitch of 1 and starts on a dword"
            );
        }
        Ok(surface)
    }
}

impl Port<'_> {
    #[inline]
    pub(super) fn surface(&mut self, target: Target) -> Result<Surface, Rule> {
        match target {
            Target::Bound(entry) => match self.surfaces.get(usize::from(entry)) {
                Some(&Some(surface)) => Ok(surface),
                _ => self.bind(entry).map_err(|rule| format!("binding table entry {entry}: {rule}")),
            },
            Target::Bindless(offset) => {
                self.read_surface(self.dispatch.bases.bindless_surface_state + u64::from(offset))
            }
            _ => Err("the message needs a surface".into()),
        }
    }

    fn bind(&mut self, entry: u8) -> Result<Surface, Rule> {
        require!(entry < TABLE_ENTRIES, "it is reserved");
        let base = self.dispatch.bases.surface_state;
        let mut pointer = [0; 4];
        let address = base + u64::from(self.dispatch.binding_table_offset) + 4 * u64::from(entry);
        self.memory.read(Cache::State, address & ADDRESS_MASK, &mut pointer)?;
        let offset = u32::from_le_bytes(pointer);
        require!(offset.is_multiple_of(64), "a surface state starts on 64 bytes, and this one at {offset:#x}");
        let surface = self.read_surface(base + u64::from(offset))?;
        self.surfaces.resize(self.surfaces.len().max(usize::from(entry) + 1), None);
        self.surfaces[usize::from(entry)] = Some(surface);
        Ok(surface)
    }

    fn read_surface(&mut self, address: u64) -> Result<Surface, Rule> {
        let mut state = [0; 64];
        self.memory.read(Cache::State, address & ADDRESS_MASK, &mut state)?;
        Surface::decode(&state)
    }
}
