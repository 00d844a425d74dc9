//! Stores. Those that follow each other and differ only in their displacement are written together.

use super::Vectoriser;
use super::each_lane::{FIRST_OPERAND, Spread};
use super::interleave::permutable_words;
use super::load::{Source, likely_stride, transposed};
use super::place::{MAX_GROUP_SPAN, Place};
use crate::ir::{Access, Builder, Class, Flags, Inst, Op, Space, Type, Value};
use crate::simd::frame::Pointer;

/// Stores that have been met and not yet written. Each starts where the one before ends.
pub(super) type Pending = heapless::Vec<Value, { MAX_GROUP_SPAN as usize }>;
pub(super) type Words = heapless::Vec<Value, { MAX_GROUP_SPAN as usize / 4 }>;

impl Vectoriser<'_, '_> {
    pub(super) fn queue_store(&mut self, store: Value) {
        let inst = &self.source[store];
        if inst.space == Space::Private {
            return self.store_private(store);
        }
        let span = self.span(&self.stores);
        let follows = |&first: &Value| self.source[first].access().displaced(span) == inst.access();
        if !self.stores.first().is_some_and(follows) || span + inst.stored.bytes() as i32 > MAX_GROUP_SPAN {
            self.flush_stores();
        }
        self.stores.extend([store]);
        // It is a whole run by itself, or nothing more can join it.
        if self.byte_stride(store).or(likely_stride(inst, self.uniformity)) == Some(self.span(&self.stores)) {
            self.flush_stores();
        }
    }

    /// Whether it can go ahead of the pending stores, and so leave them together.
    pub(super) fn may_precede_stores(&self, inst: &Inst) -> bool {
        let is_untouched = |&store: &Value| self.source[store].disturbs() & inst.space.bit() == 0;
        match inst.op {
            Op::Nop | Op::Restore => true,
            Op::Load => !inst.flags.contains(Flags::VOLATILE) && self.stores.first().is_none_or(is_untouched),
            op => op.is_arithmetic() || op.class() == Class::Query,
        }
    }

    pub(super) fn span(&self, stores: &[Value]) -> i32 {
        stores.iter().map(|&store| self.source[store].stored.bytes() as i32).sum()
    }

    pub(super) fn flush_stores(&mut self) {
        let Some(&first) = self.stores.first() else { return };
        let (b, stores) = (self.b, core::mem::take(&mut self.stores));
        let keeps_stride = self.byte_stride(first).map_or(b.bool(true), |_| self.keeps_stride(first));
        self.store_if(keeps_stride, Flags::COLD, &stores, |this| this.store_group(&stores));
    }

    /// Runs `store` where `condition` holds, and elsewhere stores lane by lane, on a path with these flags.
    pub(super) fn store_if(&mut self, condition: Value, flags: Flags, stores: &[Value], store: impl FnOnce(&mut Self)) {
        let (b, done) = (self.b, self.b.begin_block());
        b.begin_if(b.not(condition), flags);
        if b.is_reachable() {
            self.store_each_lane(stores);
        }
        b.jump(done);
        b.end();
        store(self);
        b.jump(done);
        b.end();
    }

    fn store_group(&mut self, stores: &[Value]) {
        if self.store_by_quads(stores, self.span(stores)).is_some() {
            return;
        }
        let (first, inst) = (stores[0], self.source[stores[0]]);
        let is_run = |stride| stores.len() == 1 && stride == inst.stored.bytes() as i32;
        let likely = likely_stride(&inst, self.uniformity).filter(|&stride| is_run(stride));
        match (self.byte_stride(first), likely) {
            (Some(stride), _) if is_run(stride) => self.store_run(first),
            (Some(0), _) if self.uniformity.is_uniform(inst.args[1]) => {
                let (b, access, values) = (self.b, self.access_of(first), self.spread_values(stores));
                let inactive_above = b.unary(Op::LeadingZeros, self.query(Op::MaskBits, Type::B32, self.mask));
                self.store_lane(stores, access, &values, b.xor(inactive_above, u32::BITS - 1));
            }
            (Some(stride @ 1..), _) if self.walk.rows() == 1 => self.store_strided(stores, stride),
            (None, Some(stride)) if inst.stored == Type::B32 => {
                let (value, (start, regular, flags)) = (self.lanes(inst.args[2]), self.test_stride(first, stride));
                self.store_if(regular, flags, stores, |this| {
                    this.store_words(this.locate(start), value, this.mask, inst.space)
                });
            }
            _ => match self.periodic_access(first).filter(|_| self.span(stores) <= 16) {
                Some(pattern) => self.store_periodic(stores, &pattern),
                None => self.store_each_lane(stores),
            },
        }
    }

    /// An element from each lane, side by side in each row.
    fn store_run(&mut self, store: Value) {
        let (b, inst) = (self.b, self.source[store]);
        let value = self.lanes(inst.args[2]);
        if inst.stored != Type::B32 {
            let write = |this: &Self, to: Pointer| {
                to.write_run(
                    b,
                    inst.stored,
                    this.over_old(inst.space, value, || to.read_run(b, inst.stored)),
                    b.bool(true),
                )
            };
            return self.store_whole_or_each_lane(&[store], inst.stored.bytes() as i32, write);
        }
        for row in 0..self.walk.rows() {
            let access = self.row_access(store, row);
            let in_row = b.eq(b.udiv(self.ramp(1), self.walk.row_lanes), row);
            let mask = if self.walk.rows() == 1 { self.mask } else { b.and(self.mask, in_row) };
            self.store_words(self.locate(access), value, mask, inst.space);
        }
    }

    fn store_words(&self, place: Place, words: Value, mask: Value, space: Space) {
        let b = self.b;
        if matches!(space, Space::Shared | Space::Engine) {
            return self.write_own(place.unchecked(b), words, mask);
        }
        // Without mask registers, a masked store is slow; with them, making the mask may still be saved.
        let (whole, is_whole) = match (self.target.has_mask_registers(), mask == self.mask) {
            (true, _) if mask != self.mask || self.surely_full.is_none() => (mask, b.bool(true)),
            (_, true) => (b.bool(true), self.all_active()),
            (_, false) => (b.bool(true), self.query(Op::All, Type::Bool, mask)),
        };
        let partly = || {
            let fitting = Place { offset: b.add(place.offset, self.ramp(4)), ..place }.fits(b, 4);
            // As a bare address, since lane 0 may lie before the buffer, or nowhere near it.
            let address = b.add(place.start.address(b), b.resize(place.offset, Type::B64, true));
            let start = Pointer::new(b, Space::Address, address, Flags::empty());
            start.write_run(b, Type::B32, words, b.and(mask, fitting));
        };
        let wholly = || place.unchecked(b).write_run(b, Type::B32, words, whole);
        b.mostly(place.fits_and(b, 4 * self.walk.lanes, is_whole), wholly, partly);
    }

    /// Writes a run of words to memory that no other thread sees.
    pub(super) fn write_own(&self, to: Pointer, words: Value, mask: Value) {
        let b = self.b;
        if self.target.has_mask_registers() {
            to.write_run(b, Type::B32, words, mask);
        } else {
            to.write_run(b, Type::B32, b.select(mask, words, to.read_run(b, Type::B32)), b.bool(true));
        }
    }

    fn store_strided(&mut self, stores: &[Value], stride: i32) {
        let (b, span) = (self.b, self.span(stores));
        let transposes = if self.target.aligns_elements() {
            let are_words = stores.iter().all(|&store| self.source[store].stored >= Type::B32);
            are_words && span == stride && permutable_words(stride).is_some()
        } else {
            span % 16 == 0 || (span == stride && matches!(span, 4 | 8))
        };
        let Some(words) = self.pack_words(stores).filter(|_| transposes && span <= stride) else {
            return self.store_each_lane(stores);
        };
        let space = self.source[stores[0]].space;
        self.store_whole_or_each_lane(stores, stride, |this, to| {
            let old = |position| this.read_member(Source::strided(to, stride), span, position, Type::B32);
            let words: Words =
                (0..).step_by(4).zip(words).map(|(at, word)| this.over_old(space, word, || old(at))).collect();
            if this.target.aligns_elements() {
                this.write_columns(to, &words)
            } else {
                write_transposed(b, to, stride, &words)
            }
        });
    }

    /// What a whole vector stores. In the engine's memory it may have lanes that are not active, and they keep theirs.
    fn over_old(&self, space: Space, new: Value, old: impl FnOnce() -> Value) -> Value {
        if space == Space::Engine { self.b.select(self.mask, new, old()) } else { new }
    }

    /// The stored values as 32-bit words, if none straddles two.
    pub(super) fn pack_words(&mut self, stores: &[Value]) -> Option<Words> {
        let (b, mut words, mut position) = (self.b, Words::new(), 0);
        for inst in stores.iter().map(|&store| &self.source[store]) {
            let (value, bytes, skipped) = (self.lanes(inst.args[2]), inst.stored.bytes(), position % 4);
            if skipped != 0 && skipped + bytes > 4 {
                return None;
            }
            let value = b.resize(value, inst.stored.max(Type::B32), false);
            match words.last_mut() {
                _ if inst.stored == Type::B64 => words.extend(b.halves(value)),
                Some(word) if skipped != 0 => *word = b.or(*word, b.shl(b.and(value, inst.stored.mask()), 8 * skipped)),
                _ => words.extend([b.and(value, inst.stored.mask())]),
            }
            position += bytes;
        }
        Some(words)
    }

    /// `write` is for a vector whose lanes are all active and in range.
    fn store_whole_or_each_lane(&mut self, stores: &[Value], stride: i32, write: impl FnOnce(&Self, Pointer)) {
        if self.walk.rows() > 1 {
            return self.store_each_lane(stores);
        }
        let (b, access) = (self.b, self.row_access(stores[0], 0));
        let place = self.locate(access);
        let is_whole = if access.space == Space::Engine { b.bool(true) } else { self.all_active() };
        let fits = place.fits_and(b, self.extent(stride, self.span(stores)).1, is_whole);
        self.store_if(fits, Flags::COLD, stores, |this| write(this, place.unchecked(b)));
    }

    pub(super) fn spread_values(&mut self, stores: &[Value]) -> heapless::Vec<Spread, { MAX_GROUP_SPAN as usize }> {
        let source = self.source;
        (FIRST_OPERAND..).zip(stores).map(|(number, &store)| self.spread_into(number, source[store].args[2])).collect()
    }

    fn store_each_lane(&mut self, stores: &[Value]) {
        // A scatter stores 64 bits as two words, which could tear an atomic.
        let may_tear = |inst: &Inst| inst.stored == Type::B64 && inst.flags.contains(Flags::VOLATILE);
        if self.target.scatters(stores.len(), self.source[stores[0]].stored)
            && self.has_one_base(stores[0])
            && !stores.iter().any(|&store| may_tear(&self.source[store]))
        {
            return stores.iter().for_each(|&store| self.scatter(store));
        }
        let (accesses, values) = (self.spread_access(stores[0]), self.spread_values(stores));
        self.each_lane(|lane| self.store_lane(stores, accesses.get(self.b, lane), &values, lane));
    }

    fn scatter(&mut self, store: Value) {
        let (b, inst) = (self.b, self.renamed(store));
        let (to, mask) = self.lane_places(inst.access(), inst.stored.bytes());
        let write = |at, stored, lanes| _ = to.at(at).apply(b, Op::Scatter, Type::Void, stored, &[lanes, mask]);
        match inst.stored {
            Type::B64 => {
                [0, 4].into_iter().zip(b.halves(inst.args[2])).for_each(|(at, half)| write(at, Type::B32, half))
            }
            stored => write(0, stored, b.resize(inst.args[2], Type::B32, false)),
        }
    }

    /// `access` is that lane's of the first store.
    fn store_lane(&self, stores: &[Value], access: Access, values: &[Spread], lane: Value) {
        let (b, mut place) = (self.b, self.locate(access));
        for (stored, value) in stores.iter().map(|&store| self.source[store].stored).zip(values) {
            b.when(place.fits(b, stored.bytes()), || place.unchecked(b).write(b, stored, value.get(b, lane)));
            place = place.moved(b, stored.bytes() as i32);
        }
    }
}

/// Writes one or two words from each lane with no gap between lanes, or any multiple of four.
pub(super) fn write_transposed(b: &Builder, to: Pointer, stride: i32, words: &[Value]) {
    let write = |at: i32, quads| to.at(at).scaled(4 * stride).apply(b, Op::WriteQuads, Type::Void, Type::B32, &[quads]);
    if let &[only] = words {
        to.write_run(b, Type::B32, only, b.bool(true));
    } else if let &[first, second] = words {
        for lane in [0, 2] {
            let pairs = b.quad_shuffle(first, second, [lane, lane + 1, lane, lane + 1]);
            write(8 * lane as i32, b.quad_shuffle(pairs, pairs, [0, 2, 1, 3]));
        }
    }
    for (chunk, &columns) in (0..).zip(words.as_chunks::<4>().0) {
        for lane in 0..4 {
            write(16 * chunk + lane * stride, transposed(b, columns, lane as u64));
        }
    }
}
