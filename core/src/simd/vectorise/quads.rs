//! Accesses with `Flags::BY_QUADS`, which need one address for each four lanes.

use super::Vectoriser;
use super::each_lane::FIRST_OPERAND;
use super::store::write_transposed;
use crate::ir::{Access, Flags, Inst, Op, Space, Type, Value};
use crate::simd::frame::{Pointer, as_number};

const QUAD_BYTES: i32 = 16;

fn is_by_quads(inst: &Inst) -> bool {
    inst.space == Space::Engine && inst.flags.contains(Flags::BY_QUADS)
}

impl Vectoriser<'_, '_> {
    /// Sixteen bytes for each quad, whether or not it is active.
    fn read_quads(&self, access: Access) -> Value {
        let (b, place) = (self.b, self.locate(access));
        if self.target.aligns_elements() {
            let offsets = b.add(b.across_quad(place.offset, [0; 4]), b.and(self.ramp(4), QUAD_BYTES - 1));
            return place.start.with_offsets(b, offsets).apply(b, Op::Gather, Type::B32, Type::B32, &[b.bool(true)]);
        }
        place.start.with_offsets(b, place.offset).scaled(0).apply(b, Op::GatherQuads, Type::B32, Type::B32, &[])
    }

    pub(super) fn load_by_quads(&mut self, load: Value) -> Option<Value> {
        let inst = &self.source[load];
        if !is_by_quads(inst) || inst.stored != Type::B32 || self.uniformity.is_uniform(load) {
            return None;
        }
        let access = self.access_of(load);
        if !access.flags.contains(Flags::READ_ONLY) {
            return Some(self.read_quads(access));
        }
        let within = access.displacement % QUAD_BYTES;
        Some(self.b.across_quad(self.read_quads(access.displaced(-within)), [within as u64 / 4; 4]))
    }

    /// Lays out the values and the mask as memory has them, and merges them in quad by quad. Two quads may share a place.
    pub(super) fn store_by_quads(&mut self, stores: &[Value], span: i32) -> Option<()> {
        let (b, inst) = (self.b, self.source[stores[0]]);
        let is_suitable = is_by_quads(&inst) && matches!(span, 1 | 2 | 4 | 8 | 16) && !self.target.aligns_elements();
        let mut words = is_suitable.then(|| self.pack_words(stores))??;
        let (access, offsets) = (self.access_of(stores[0]), self.spread_access(stores[0]));
        let place = |lane| self.locate(Access { offset: offsets.get(b, b.u32(lane)).offset, ..access }).unchecked(b);
        // A mask keeps a store from all memory but the quad's own, and nothing has to wait for the old content.
        if span == 4 && self.target.has_mask_registers() {
            for lane in (0..self.walk.lanes).step_by(4) {
                let mask = b.and(self.mask, b.eq(b.and(self.ramp(1), !3), lane));
                place(lane).at(-span * lane as i32).write_run(b, Type::B32, words[0], mask);
            }
            return Some(());
        }
        let mut lay_out = |number: usize, word: &dyn Fn(Value) -> Value| {
            // Each takes the room of two buffers.
            let to = self.lane_buffer(FIRST_OPERAND + 2 * number);
            words.iter_mut().for_each(|each| *each = word(*each));
            match span {
                1 | 2 => to.write_run(b, if span == 1 { Type::B8 } else { Type::B16 }, words[0], b.bool(true)),
                _ => write_transposed(b, to, span, &words),
            }
            to
        };
        let (values, kept) =
            (lay_out(0, &|word| b.select(self.mask, word, 0)), lay_out(1, &|_| as_number(b, b.not(self.mask))));
        let piece = if span == 1 { Type::B32 } else { Type::B64 };
        for lane in (0..self.walk.lanes).step_by(4) {
            let to = place(lane);
            for at in (0..4 * span).step_by(piece.bytes() as usize) {
                let read = |from: Pointer| from.at(lane as i32 * span + at).read(b, piece);
                to.at(at).write(b, piece, b.or(b.and(to.at(at).read(b, piece), read(kept)), read(values)));
            }
        }
        Some(())
    }
}
