//! Offsets that repeat their pattern every four lanes, as those along a row of a blocked image do.

use core::array::from_fn;

use super::Vectoriser;
use super::each_lane::Spread;
use super::load::{Source, transposed};
use super::place::{MAX_GROUP_SPAN, MAX_WINDOW, Place};
use super::predict::Prediction;
use super::store::write_transposed;
use crate::ir::uniformity::Shape;
use crate::ir::{Access, Builder, Flags, Op, Space, Type, Value};
use crate::simd::frame::Pointer;

/// How many instructions of an expression are followed. It also bounds the recursion here.
const MAX_VISITS: u32 = 24;

/// Lane `4 * quad + n` has `start + ahead[n] + step * quad`, provided that `holds`.
#[derive(Clone, Copy)]
pub(super) struct Periodic {
    start: Value,
    ahead: [Value; 4],
    /// The most that any of `ahead` can be.
    reach: i64,
    step: i64,
    pub holds: Value,
}

impl Vectoriser<'_, '_> {
    /// `None` unless the access has no stride, and a pattern would beat a gather or a scatter. Then: whether to guess at one.
    fn wants_pattern(&mut self, old: Value) -> Option<bool> {
        let access = self.source[old].access();
        let is_plain = matches!(access.space, Space::Buffer | Space::Shared) && !access.flags.contains(Flags::VOLATILE);
        let is_candidate = self.byte_stride(old).is_none() && self.uniformity.is_uniform(access.handle);
        // An offset that is likely to have a stride has a better guess.
        (is_plain && is_candidate && !self.target.aligns_elements())
            .then(|| self.shape(access.offset) == Shape::Varying)
    }

    pub(super) fn periodic_access(&mut self, old: Value) -> Option<Periodic> {
        let (access, may_guess) = (self.source[old].access(), self.wants_pattern(old)?);
        let found = match self.fixed_pattern(access.offset, may_guess) {
            None if may_guess && access.space == Space::Buffer => self.periodic(access.offset, &mut { MAX_VISITS }),
            found => found,
        };
        found.filter(|found| i64::from(self.periodic_extent(found, MAX_GROUP_SPAN)) <= MAX_WINDOW)
    }

    fn periodic(&mut self, old: Value, visits: &mut u32) -> Option<Periodic> {
        let (b, inst) = (self.b, self.source[old]);
        *visits = visits.checked_sub(1)?;
        if self.shape(old) != Shape::Varying {
            let Prediction { start, stride, holds, .. } = self.predict(old).filter(|index| index.is_likely)?;
            let (ahead, stride) = (from_fn(|lane| b.mul(b.u32(lane as u32), stride)), i64::from(stride));
            return Periodic { start, ahead, reach: 3 * stride, step: 4 * stride, holds }.if_short();
        }
        let constant = self.source.constant(inst.args[1]);
        let found = match (inst.op, constant) {
            (Op::Add, _) => {
                let (x, y) = (self.periodic(inst.args[0], visits)?, self.periodic(inst.args[1], visits)?);
                let (start, ahead) = (b.add(x.start, y.start), from_fn(|lane| b.add(x.ahead[lane], y.ahead[lane])));
                Periodic {
                    start,
                    ahead,
                    reach: x.reach + y.reach,
                    step: x.step + y.step,
                    holds: b.and(x.holds, y.holds),
                }
            }
            (Op::Mul, Some(by)) | (Op::Shl, Some(by @ ..32)) => {
                let (x, factor) =
                    (self.periodic(inst.args[0], visits)?, if inst.op == Op::Shl { 1 << by } else { by as i64 });
                let (start, ahead) = (b.mul(x.start, factor), x.ahead.map(|ahead| b.mul(ahead, factor)));
                Periodic { start, ahead, reach: x.reach * factor, step: x.step * factor, ..x }
            }
            // This rounds down to a multiple of a power of two.
            (Op::And, Some(bits)) if (bits as u32).wrapping_neg().is_power_of_two() => {
                let multiple = i64::from((bits as u32).wrapping_neg());
                let x = self.periodic(inst.args[0], visits).filter(|x| x.step % multiple == 0)?;
                let known = self.remainder(inst.args[0], multiple as u32);
                let dropped = known.map_or_else(|| b.and(x.start, multiple - 1), |known| b.u32(known));
                let ahead =
                    from_fn(|lane| if lane == 0 { b.u32(0) } else { b.and(b.add(dropped, x.ahead[lane]), bits) });
                Periodic { start: b.and(x.start, bits), ahead, reach: (x.reach + multiple - 1) & -multiple, ..x }
            }
            _ => return None,
        };
        found.if_short()
    }

    /// Of the first lane by a power of two, if that is known wherever a prediction of `old` holds.
    fn remainder(&self, old: Value, multiple: u32) -> Option<u32> {
        let (inst, mut value, mut sum) = (|value| self.source[value], old, 0u32);
        for _ in 0..MAX_VISITS {
            if u32::from(self.uniformity.first_zeros(value)) >= multiple.ilog2() {
                return Some(sum % multiple);
            }
            let [x, y, ..] = inst(value).args;
            value = match (inst(value).op, self.source.constant(y)) {
                (Op::Add, Some(addend)) => {
                    sum = sum.wrapping_add(addend as u32);
                    x
                }
                (Op::UMin | Op::UMax | Op::SMin | Op::SMax, _) => [x, y]
                    .into_iter()
                    .find(|&index| self.shape(index).likely_stride().is_some_and(|stride| stride != 0))?,
                _ => return None,
            };
        }
        None
    }

    /// From the first lane's access to the end of `span` bytes at the last one's.
    fn periodic_extent(&self, pattern: &Periodic, span: i32) -> u32 {
        (pattern.reach + pattern.step * i64::from(self.walk.lanes / 4 - 1)) as u32 + span as u32
    }

    fn pattern_start(&mut self, old: Value, offset: Value) -> Place {
        let access = self.source[old].access();
        let handle = self.lanes(access.handle);
        self.locate(Access { handle, offset, ..access })
    }

    /// `before` leads from the load's displacement to the first of the `span` bytes.
    pub(super) fn patterned_source(&mut self, load: Value, before: i32, span: i32) -> Option<Source> {
        let b = self.b;
        if let Some(pattern) = self.periodic_access(load) {
            return Some(self.source_if(pattern.holds, load, before, span, |this| {
                let place = this.pattern_start(load, pattern.start).moved(b, before);
                let start = place.long_window(b, this.periodic_extent(&pattern, span), this.overreach(load));
                Source::Periodic(start, pattern)
            }));
        }
        let may_guess = self.wants_pattern(load)?;
        let list = self.listed_pattern(self.source[load].args[1], may_guess, span)?;
        Some(self.source_if(list.holds, load, before, span, |this| {
            let extra = if this.overreach(load) == 0 { 0 } else { this.target.vector_bytes() as i32 };
            let place = this.pattern_start(load, list.start).moved(b, before);
            Source::Listed(place.long_window(b, list.reach + span as u32, extra), list)
        }))
    }

    /// `source` where its pattern `holds`, and elsewhere the general one.
    fn source_if(
        &mut self,
        holds: Value,
        load: Value,
        before: i32,
        span: i32,
        source: impl FnOnce(&mut Self) -> Source,
    ) -> Source {
        let b = self.b;
        if b.as_constant(holds) == Some(1) {
            return source(self);
        }
        let (words, done) = (Access::new(Space::Private, b.local(MAX_GROUP_SPAN as u32), b.u32(0)), b.begin_block());
        let read_all = |this: &Self, source| {
            (0..span)
                .step_by(4)
                .for_each(|at| b.store(words.displaced(at), this.read_member(source, span, at, Type::B32)));
        };
        b.begin_if(b.not(holds), Flags::COLD);
        let stored = self.source[load].stored;
        if self.can_gather(load) && span == stored.bytes() as i32 {
            let access = self.access_of(load);
            b.store(words, self.gather(access, stored));
        } else {
            let general = self.find_source(load, before, span);
            read_all(self, general);
        }
        b.jump(done);
        b.end();
        let usual = source(self);
        read_all(self, usual);
        b.jump(done);
        b.end();
        Source::Read(words)
    }

    pub(super) fn store_periodic(&mut self, stores: &[Value], pattern: &Periodic) {
        let (b, place) = (self.b, self.pattern_start(stores[0], pattern.start));
        let (span, step) = (self.span(stores), pattern.step as i32);
        let is_whole = b.and(self.all_active(), pattern.holds);
        let fits = place.fits_and(b, self.periodic_extent(pattern, span), is_whole);
        self.store_if(fits, Flags::COLD, stores, |this| {
            let start = place.unchecked(b).rebased(place.unchecked(b).address(b), b);
            let places = pattern.ahead.map(|ahead| start.indexed(b, ahead));
            let words = this.pack_words(stores).unwrap_or_default();
            if let Ok(columns) = <[Value; 4]>::try_from(words.as_slice())
                && span == 16
            {
                for (lane, to) in (0..).zip(places) {
                    to.scaled(step).apply(b, Op::WriteQuads, Type::Void, Type::B32, &[transposed(b, columns, lane)]);
                }
                return;
            }
            if let (&[words], 4, [Some(4), Some(4), Some(4)]) =
                (words.as_slice(), span, [0, 1, 2].map(|lane| pattern.gap(b, lane)))
            {
                places[0].scaled(step).apply(b, Op::WriteQuads, Type::Void, Type::B32, &[words]);
                return;
            }
            if let (&[low, high], 8) = (words.as_slice(), span) {
                let pairs = Spread::Stored { buffer: this.lane_buffer(0), ty: Type::B64 };
                write_transposed(b, this.lane_buffer(0), span, &[low, high]);
                return this.write_each_lane(places, step, Type::B64, pairs);
            }
            if let (&[words], 4, [Some(4), Some(4)]) = (words.as_slice(), span, [0, 2].map(|lane| pattern.gap(b, lane)))
            {
                let buffer = this.lane_buffer(0);
                buffer.write_run(b, Type::B32, words, b.bool(true));
                for lane in (0..this.walk.lanes as i32).step_by(2) {
                    places[lane as usize % 4].at(lane / 4 * step).write(
                        b,
                        Type::B64,
                        buffer.at(4 * lane).read(b, Type::B64),
                    );
                }
                return;
            }
            let mut position = 0;
            for (&store, values) in stores.iter().zip(this.spread_values(stores)) {
                let stored = this.source[store].stored;
                this.write_each_lane(places.map(|to| to.at(position)), step, stored, values);
                position += stored.bytes() as i32;
            }
        });
    }

    fn write_each_lane(&self, places: [Pointer; 4], step: i32, stored: Type, values: Spread) {
        let b = self.b;
        for lane in 0..self.walk.lanes {
            places[lane as usize % 4].at(lane as i32 / 4 * step).write(b, stored, values.get(b, b.u32(lane)));
        }
    }
}

impl Periodic {
    pub fn fixed(b: &Builder, start: Value, ahead: [i64; 4], step: i64, holds: Value) -> Option<Self> {
        let reach = ahead.into_iter().max()?;
        Self { start, ahead: ahead.map(|ahead| b.u32(ahead as u32)), reach, step, holds }.if_short()
    }

    /// The 32 bits at byte `word` of each lane's place, with as few reads of sixteen bytes as can reach them.
    pub fn word(&self, b: &Builder, start: Pointer, word: i32) -> Value {
        let column = word as u64 / 4 % 4;
        let quads = |lane: usize| {
            let from = start.indexed(b, self.ahead[lane]).at(word & !15).scaled(self.step as i32);
            from.apply(b, Op::ReadQuads, Type::B32, Type::B32, &[])
        };
        // Which word of one lane's read is the one that another wants.
        let within = |reader: usize, lane: usize| {
            let gap = if reader == lane {
                0
            } else {
                b.as_constant(self.ahead[lane])?.checked_sub(b.as_constant(self.ahead[reader])?)?
            };
            Some(column + gap / 4).filter(|&found| gap % 4 == 0 && found < 4)
        };
        let pair = |low: usize| {
            let shared_with = |reader| Some((quads(reader), [within(reader, low)?, within(reader, low + 1)?]));
            shared_with(0).or_else(|| shared_with(low))
        };
        match [0, 2].map(pair) {
            [None, None] => transposed(b, from_fn(quads), column),
            pairs => {
                let apart = |low| (b.quad_shuffle(quads(low), quads(low + 1), [column; 4]), [0, 2]);
                let [(low, [first, second]), (high, [third, fourth])] =
                    from_fn(|half| pairs[half].unwrap_or_else(|| apart(2 * half)));
                b.quad_shuffle(low, high, [first, second, third, fourth])
            }
        }
    }

    /// From this lane of a quad to the next, if that is known.
    fn gap(&self, b: &Builder, lane: usize) -> Option<u64> {
        b.as_constant(self.ahead[lane + 1])?.checked_sub(b.as_constant(self.ahead[lane])?)
    }

    /// Also `None` if it runs backward.
    fn if_short(self) -> Option<Self> {
        [self.reach, self.step].iter().all(|bytes| (0..=MAX_WINDOW).contains(bytes)).then_some(self)
    }
}
