//! What belongs to one subgroup: its slots, and its lanes' private memory, interleaved word by word.

use super::each_lane::FIRST_OPERAND;
use super::{MAX_ROWS, Pieces, Vectoriser};
use crate::ir::uniformity::{Shape, Uniformity};
use crate::ir::{Builder, Flags, Module, Op, Space, Type, Value};
use crate::simd::Layout;
use crate::simd::frame::{Pointer, as_number};
use crate::storage::{Arena, Exhausted};

const CACHE_LINE: u64 = 64;
/// Accesses whose displacements lie in one such stretch share a clamp. Private memory has this margin on both sides.
const CLAMPED_TOGETHER: u32 = 64;

pub(super) struct Record<'a> {
    /// Where the first subgroup's record is in the frame.
    start: i32,
    bytes: u32,
    /// Where each slot's row starts are in a record, and where its lanes are.
    slots: &'a [(i32, i32)],
    private: i32,
    private_bytes: u32,
    /// From `start` to the running subgroup's record.
    current: Value,
}

impl<'a> Record<'a> {
    pub fn new<'s: 'a>(
        module: &Module,
        uniformity: &Uniformity,
        layout: &mut Layout,
        arena: &mut Arena<'s>,
    ) -> Result<Self, Exhausted> {
        let (lanes, rows) = (u64::from(layout.walk.lanes), u64::from(layout.walk.rows()));
        let slots = arena.slice(layout.slots as usize, (-1, -1), "saved values")?;
        let mut bytes = 0u64;
        let mut take = |size: u64| {
            bytes = bytes.next_multiple_of(size.clamp(1, CACHE_LINE).next_power_of_two()) + size;
            (bytes - size) as i32
        };
        for save in module.insts().iter().filter(|inst| matches!(inst.op, Op::Save | Op::SaveActive)) {
            let (slot, size) = (save.imm as usize, u64::from(module.ty(save.args[0]).bytes().max(4)));
            if slots[slot].0 < 0 {
                slots[slot] = match uniformity.slot_shape(slot) {
                    Shape::Uniform => (0, take(size)),
                    Shape::Affine(_) => (take(8 * rows), if rows > 1 { take(size * lanes) } else { 0 }),
                    _ => (0, take(size * lanes)),
                };
            }
        }
        // An index that is clamped to the end may still take 64 bits.
        let padded = layout.private_bytes + u64::from(2 * CLAMPED_TOGETHER) + 8;
        let private = take(if layout.private_bytes == 0 { 0 } else { padded.saturating_mul(lanes) });
        let bytes = bytes.next_multiple_of(CACHE_LINE);
        let start = layout.frame.take(bytes.saturating_mul(layout.records.into()));
        let private_bytes = layout.private_bytes as u32;
        Ok(Self { start, bytes: bytes as u32, slots, private, private_bytes, current: Value::NONE })
    }

    pub fn enter_function(&mut self, b: &Builder) {
        self.current = b.u32(0);
    }

    fn at(&self, b: &Builder, offset: i32) -> Pointer {
        Pointer::frame(b, self.start + offset).indexed(b, self.current)
    }
}

impl Vectoriser<'_, '_> {
    pub(super) fn slot(&mut self, old: Value) {
        let (b, inst) = (self.b, self.source[old]);
        if inst.op == Op::EnterSubgroup {
            self.record.current = b.mul(self.lanes(inst.args[0]), self.record.bytes);
            return;
        }
        let shape = self.uniformity.slot_shape(inst.imm as usize);
        let (row_starts, lanes) = self.record.slots[inst.imm as usize];
        let rows = self.row_pieces(shape) as i32;
        let places: heapless::Vec<(Pointer, bool), { MAX_ROWS + 1 }> = (0..rows)
            .map(|row| (self.record.at(b, row_starts + 8 * row), true))
            .chain(self.has_own_lanes(shape).then(|| (self.record.at(b, lanes), shape == Shape::Uniform)))
            .collect();
        if inst.op == Op::Restore {
            let read = |&(place, scalar): &(Pointer, bool)| {
                if scalar { place.read(b, inst.ty) } else { place.read_run(b, inst.ty) }
            };
            return self.assemble(old, &places.iter().map(read).collect::<Pieces>());
        }
        let ty = self.source.ty(inst.args[0]);
        for (piece, (place, scalar)) in self.pieces(inst.args[0], shape).into_iter().zip(places) {
            match inst.op {
                _ if scalar => place.write(b, ty, piece),
                Op::Save => place.write_run(b, ty, piece, b.bool(true)),
                _ => place.write_run(b, ty, b.select(self.mask, piece, place.read_run(b, ty)), b.bool(true)),
            }
        }
    }

    /// The start of the private memory, how far into it an access's first words lie, and whether that is uniform.
    fn private_words(&mut self, old: Value) -> (Pointer, Value, bool) {
        let (b, access) = (self.b, self.access_of(old));
        let within = access.displacement as u32 % CLAMPED_TOGETHER / 4 * 4;
        let skipped = (access.displacement as u32).wrapping_add(CLAMPED_TOGETHER).wrapping_sub(within);
        let offset = b.add(b.add(access.handle, access.offset), skipped);
        let word = b.ushr(b.umin(offset, self.record.private_bytes + CLAMPED_TOGETHER), 2);
        let start = self.record.at(b, self.record.private + (within * self.walk.lanes) as i32);
        let start = start.in_space(Space::Private, Flags::empty());
        let uniform = self.source[old].args[..2].iter().all(|&operand| self.uniformity.is_uniform(operand));
        (start, b.mul(word, 4 * self.walk.lanes), uniform)
    }

    pub(super) fn load_private(&mut self, load: Value) -> Value {
        let (b, stored, (start, offset, uniform)) = (self.b, self.source[load].stored, self.private_words(load));
        let word = |number: u32| {
            let start = start.at((4 * number * self.walk.lanes) as i32);
            if uniform {
                return start.indexed(b, offset).read_run(b, Type::B32);
            }
            start.with_offsets(b, b.add(offset, self.ramp(4))).apply(b, Op::Gather, Type::B32, Type::B32, &[self.mask])
        };
        match stored {
            Type::Bool => b.ne(word(0), 0),
            Type::B64 => b.join(word(0), word(1)),
            _ => b.and(word(0), stored.mask()),
        }
    }

    pub(super) fn store_private(&mut self, store: Value) {
        let (b, (start, offset, uniform)) = (self.b, self.private_words(store));
        let value = as_number(b, self.lanes(self.source[store].args[2]));
        let words: heapless::Vec<Value, 2> =
            if b.ty(value) == Type::B64 { b.halves(value).into() } else { [value].into() };
        let starts = (0..).map(|number| start.at(4 * number * self.walk.lanes as i32));
        if uniform {
            return starts
                .zip(words)
                .for_each(|(start, word)| self.write_own(start.indexed(b, offset), word, self.mask));
        }
        let offsets = b.add(offset, self.ramp(4));
        if self.target.scatters(words.len(), Type::B32) {
            return starts.zip(words).for_each(|(start, word)| {
                start.with_offsets(b, offsets).apply(b, Op::Scatter, Type::Void, Type::B32, &[word, self.mask]);
            });
        }
        let offsets = self.spread_lanes(1, offsets);
        let words: heapless::Vec<_, 2> =
            (FIRST_OPERAND..).zip(words).map(|(number, word)| self.spread_lanes(number, word)).collect();
        self.each_lane(|lane| {
            for (start, word) in starts.zip(words) {
                start.indexed(b, offsets.get(b, lane)).write(b, Type::B32, word.get(b, lane));
            }
        });
    }
}
