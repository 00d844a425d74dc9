//! Loads. Those that differ only in their displacement form a group, which is checked once and read in wide pieces.

use super::Vectoriser;
use super::interleave::permutable_words;
use super::listed::{Listed, pick_words};
use super::periodic::Periodic;
use super::place::{MAX_GROUP_SPAN, Place, page_goes_on};
use super::predict::Prediction;
use crate::abi::MEMORY_PADDING;
use crate::ir::uniformity::{Shape, Uniformity};
use crate::ir::{Access, Builder, Class, Flags, Inst, Module, Op, Space, Type, Value, possible_bits};
use crate::simd::Target;
use crate::simd::frame::Pointer;
use crate::simd::walk::MAX_ROWS;
use crate::storage::{Arena, Exhausted, List};

/// Groups with one offset that a load looks through for its own.
const MAX_CANDIDATES: usize = 6;
const NO_GROUP: u32 = u32::MAX;

/// Where each lane's copy of a group's bytes can be read unchecked.
#[derive(Clone, Copy)]
pub(super) enum Source {
    /// A pointer for each row, as lane 0 would use it.
    Strided {
        rows: [Option<Pointer>; MAX_ROWS],
        stride: i32,
    },
    /// Its index holds an offset for each lane.
    Scattered(Pointer),
    Periodic(Pointer, Periodic),
    Listed(Pointer, Listed),
    /// Variables that hold its words.
    Read(Access),
}

impl Source {
    pub fn strided(start: Pointer, stride: i32) -> Self {
        Self::Strided { rows: core::array::from_fn(|row| (row == 0).then_some(start)), stride }
    }
}

#[derive(Clone, Copy)]
struct Group {
    first: Value,
    /// The displacements that it covers.
    low: i32,
    high: i32,
    members: u32,
    /// An earlier group with the same offset.
    earlier: u32,
    source: Option<Source>,
}

pub(super) struct Groups<'a> {
    groups: List<'a, Group>,
    group_of: &'a [u32],
}

impl<'a> Groups<'a> {
    pub fn find<'s: 'a>(module: &Module, target: Target, arena: &mut Arena<'s>) -> Result<Self, Exhausted> {
        let (len, loads) = (module.insts().len(), module.insts().iter().filter(|inst| inst.op == Op::Load).count());
        let mut groups = arena.list::<Group>(loads, "groups of loads")?;
        let group_of = arena.slice(len, NO_GROUP, "groups of loads")?;
        let latest = arena.scope().slice(len + 1, NO_GROUP, "groups of loads")?;
        let mut joinable_from = [Value::at(0); Space::ALL.len()];
        for (value, inst) in module.iter() {
            let ends_stretch = inst.op.class() == Class::Structure && inst.op != Op::Nop;
            let disturbed = if ends_stretch { u8::MAX } else { inst.disturbs() };
            for space in Space::ALL.into_iter().filter(|space| disturbed & space.bit() != 0) {
                joinable_from[space as usize] = Value::at(value.index() + 1);
            }
            if inst.op != Op::Load || inst.space == Space::Private {
                continue;
            }
            let access = inst.access();
            let key =
                [access.offset, access.handle].into_iter().find(|key| !key.is_constant()).map_or(len, Value::index);
            let low = access.displacement;
            let high = low.wrapping_add(inst.stored.bytes() as i32);
            // Fixed bounds keep a group whole in whatever order its loads come.
            let section = low.div_euclid(MAX_GROUP_SPAN);
            let straddles = high.wrapping_sub(1).div_euclid(MAX_GROUP_SPAN) != section || high < low;

            // A copy of the group keeps its members aligned only if they are all alike.
            let is_alike =
                |other: Type| !target.aligns_elements() || other.min(Type::B32) == inst.stored.min(Type::B32);
            let takes = |group: &Group| {
                group.first >= joinable_from[access.space as usize]
                    && is_alike(module[group.first].stored)
                    && Access { displacement: low, ..module[group.first].access() } == access
                    && group.low.div_euclid(MAX_GROUP_SPAN) == section
            };
            let candidates =
                core::iter::successors(Some(latest[key]), |&index| Some(groups.get(index as usize)?.earlier));
            let mut candidates = candidates.take(if straddles { 0 } else { MAX_CANDIDATES });
            group_of[value.index()] = match candidates.find(|&index| groups.get(index as usize).is_some_and(takes)) {
                Some(index) => {
                    let group = &mut groups[index as usize];
                    (group.low, group.high, group.members) =
                        (group.low.min(low), group.high.max(high), group.members + 1);
                    index
                }
                None => {
                    groups.push(Group { first: value, low, high, members: 1, earlier: latest[key], source: None })?;
                    if !straddles {
                        latest[key] = groups.len() as u32 - 1;
                    }
                    groups.len() as u32 - 1
                }
            };
        }
        Ok(Self { groups, group_of })
    }
}

/// The stride of an access that is worth testing at run time: one that makes it a single scalar or a plain run.
pub(super) fn likely_stride(inst: &Inst, uniformity: &Uniformity) -> Option<i32> {
    let Shape::Near(stride) = uniformity.shape(inst.args[1]) else { return None };
    let checked = !matches!(inst.space, Space::Address | Space::Private) && uniformity.is_uniform(inst.args[0]);
    (checked && (stride == 0 || stride == inst.stored.bytes() as i32)).then_some(stride)
}

/// One column of four rows, in each quad.
pub(super) fn transposed(b: &Builder, rows: [Value; 4], column: u64) -> Value {
    let (pair, odd) = (column & 2, column & 1);
    let [upper, lower] = [0, 2].map(|row| b.quad_shuffle(rows[row], rows[row + 1], [pair, pair + 1, pair, pair + 1]));
    b.quad_shuffle(upper, lower, [odd, odd + 2, odd, odd + 2])
}

impl Vectoriser<'_, '_> {
    pub(super) fn load(&mut self, load: Value) -> Value {
        let inst = self.source[load];
        if inst.space == Space::Private {
            return self.load_private(load);
        }
        if let Some(value) = self.load_by_quads(load) {
            return value;
        }
        self.clamp_ahead(load);
        let index = self.loads.group_of[load.index()] as usize;
        let group = self.loads.groups[index];
        let span = group.high.wrapping_sub(group.low);
        let before = group.low.wrapping_sub(inst.access().displacement);
        let source = match group.source.or_else(|| self.patterned_source(load, before, span)) {
            Some(source) => source,
            None if self.can_gather(load) && (group.members == 1 || self.is_usually_plain(load)) => {
                return self.look_up(load).unwrap_or_else(|| self.load_alone(load));
            }
            None => self.find_source(load, before, span),
        };
        self.loads.groups[index].source = Some(source);
        self.read_member(source, span, inst.access().displacement.wrapping_sub(group.low), inst.stored)
    }

    pub(super) fn can_gather(&self, load: Value) -> bool {
        let stored = self.source[load].stored;
        let is_word = stored == Type::B32 || (stored < Type::B32 && self.overreach(load) == 0);
        self.byte_stride(load).is_none() && is_word && self.has_one_base(load)
    }

    /// How far past a group's last byte its wide reads must be known to be safe. Padding makes that nothing.
    /// It is whole words, since a window that is out of range is copied by bytes otherwise.
    pub(super) fn overreach(&self, load: Value) -> i32 {
        let is_programs = matches!(self.source[load].space, Space::Buffer | Space::Address);
        if is_programs && !self.layout.is_memory_padded { 16 } else { 0 }
    }

    /// Whether it is, as far as can be told, one scalar or one run, which beats any share in a group.
    fn is_usually_plain(&mut self, load: Value) -> bool {
        let inst = &self.source[load];
        likely_stride(inst, self.uniformity).is_some() && self.predict(inst.args[1]).is_none_or(|index| index.is_likely)
    }

    fn load_alone(&mut self, load: Value) -> Value {
        let (b, inst, access) = (self.b, self.source[load], self.access_of(load));
        let Some(stride) = likely_stride(&inst, self.uniformity) else { return self.gather(access, inst.stored) };
        let result = b.variable(inst.ty);
        let (first, regular, flags) = self.test_stride(load, stride);
        let read_run = || {
            let start = self.strided_window(first, stride, inst.stored.bytes() as i32, 0);
            b.set(result, if stride == 0 { start.read(b, inst.stored) } else { start.read_run(b, inst.stored) });
        };
        b.branch(regular, read_run, || b.set(result, self.gather(access, inst.stored)), flags);
        b.get(result)
    }

    /// Lane 0's access, whether every active lane's follows from it by `stride`, and `COLD` if that is usual.
    pub(super) fn test_stride(&mut self, old: Value, stride: i32) -> (Access, Value, Flags) {
        let (b, access) = (self.b, self.access_of(old));
        if let Some(Prediction { start, holds, is_likely, .. }) = self.predict(self.source[old].args[1]) {
            return (Access { offset: start, ..access }, holds, if is_likely { Flags::COLD } else { Flags::empty() });
        }
        let first = self.query(Op::FirstLane, Type::B32, access.offset);
        let follows = b.eq(access.offset, b.add(first, self.ramp(stride)));
        (Access { offset: first, ..access }, self.holds_where_active(follows), Flags::empty())
    }

    fn holds_where_active(&self, condition: Value) -> Value {
        let b = self.b;
        b.not(self.query(Op::Any, Type::Bool, b.and(self.mask, b.not(condition))))
    }

    /// For a load whose value does not matter out of range: places that can all be read, with no mask and no branch.
    fn clamped_places(&self, access: Access, span: i32) -> Option<Pointer> {
        let is_loose = access.space == Space::Buffer && access.flags.contains(Flags::EITHER);
        if !is_loose || !self.layout.is_memory_padded || self.target.aligns_elements() || span > MEMORY_PADDING as i32 {
            return None;
        }
        let (b, Place { start, offset, size }) = (self.b, self.locate(access));
        // An empty buffer may have no address.
        let base = b.select(b.eq(size?, 0), Pointer::frame(b, 0).address(b), start.address(b));
        Some(start.rebased(base, b).with_offsets(b, b.umin(offset, size?)))
    }

    /// Lanes' offsets are read back from memory, which is slow just after they were stored. So those of the next
    /// loads are clamped now, where they are known, and the builder finds them again.
    fn clamp_ahead(&mut self, load: Value) {
        const MAX_DISTANCE: usize = 24;
        let source = self.source;
        if !source[load].flags.contains(Flags::EITHER) || !self.uniformity.is_uniform(source[load].args[0]) {
            return;
        }
        let ahead = (load.index()..source.insts().len()).take(MAX_DISTANCE).map(Value::at);
        for later in ahead.take_while(|&later| source[later].op.class() != Class::Structure) {
            let ([handle, offset, ..], is_load) = (source[later].args, source[later].op == Op::Load);
            if is_load && handle == source[load].args[0] && offset < load && self.shape(offset) == Shape::Varying {
                let group = self.loads.groups[self.loads.group_of[later.index()] as usize];
                let first = Access { displacement: group.low, ..self.access_of(later) };
                self.clamped_places(first, group.high.wrapping_sub(group.low));
            }
        }
    }

    pub(super) fn gather(&self, access: Access, stored: Type) -> Value {
        // Separate loads are quicker than AVX2's gather, if they need no mask.
        if let Some(places) = self.clamped_places(access, 4).filter(|_| !self.target.has_mask_registers()) {
            return self.b.and(gather_quads(self.b, places, 0), stored.mask());
        }
        let (b, (from, mask)) = (self.b, self.lane_places(access, stored.bytes()));
        if self.target.aligns_elements() {
            return gather_elements(b, from, stored, mask);
        }
        b.and(from.apply(b, Op::Gather, Type::B32, Type::B32, &[mask]), stored.mask())
    }

    /// `before` leads from this load's displacement to the group's first byte.
    pub(super) fn find_source(&mut self, load: Value, before: i32, span: i32) -> Source {
        let (b, access) = (self.b, self.source[load].access());
        let (stride, is_named) = (self.byte_stride(load), self.uniformity.is_uniform(access.handle));
        // Wide reads are taken apart by words, which could tear an atomic of 64 bits.
        let may_tear = access.flags.contains(Flags::VOLATILE) && span >= 8 && stride != Some(0);
        if may_tear || (stride.is_none() && (access.space == Space::Address || !is_named)) {
            let packed = (span + 3) & !3;
            return Source::strided(self.copy_lanes(load, before, span, packed), packed);
        }
        let Some(stride) = stride else {
            return self
                .predicted_source(load, before, span)
                .unwrap_or_else(|| self.scattered_source(load, before, span));
        };
        let mut rows = [None; MAX_ROWS];
        let is_run = stride == span && span == self.source[load].stored.bytes() as i32;
        let overreach = if stride == 0 || is_run { 0 } else { self.overreach(load) };
        for row in 0..if self.uniformity.is_uniform(access.offset) { 1 } else { self.walk.rows() } {
            let first = self.row_access(load, row).displaced(before);
            rows[row as usize] = Some(self.strided_window(first, stride, span, overreach));
        }
        if let (Some(start), None) = (rows[0], rows[1]) {
            self.fetch_ahead(start, access.space, stride);
        }
        match rows[0] {
            // Only an active lane's address is known to be good.
            Some(direct) if access.space == Space::Address && stride != 0 => {
                let mut is_whole = b.and(self.all_active(), self.keeps_stride(load));
                if overreach > 0 {
                    let (lowest, bytes) = self.extent(stride, span);
                    let last = b.resize(direct.at(lowest + bytes as i32 - 1).address(b), Type::B32, false);
                    is_whole = b.and(is_whole, page_goes_on(b, last, overreach));
                }
                self.source_or_copy(load, [before, span, stride], direct, is_whole)
            }
            _ => Source::Strided { rows, stride },
        }
    }

    /// Outside the shader's own loops, the next vectors will most likely read on from here. The card's nearest cache
    /// never fetches by itself, and asking it helps only if the second has been asked well before.
    fn fetch_ahead(&self, start: Pointer, space: Space, stride: i32) {
        const LINE_BYTES: i32 = 64;
        /// Each cache's level, and how many lines past this vector it is asked.
        const DISTANCES: [(i32, i32); 2] = [(2, 32), (1, 8)];
        const MAX_LINES: i32 = 16;
        let lines = stride * self.walk.lanes as i32 / LINE_BYTES;
        let streams = matches!(space, Space::Buffer | Space::Address) && lines <= MAX_LINES && !self.is_in_open_loop();
        for line in 0..if self.target.is_card() && streams { lines } else { 0 } {
            for (level, ahead) in DISTANCES {
                start.at((lines + line + ahead) * LINE_BYTES).scaled(level).apply(
                    self.b,
                    Op::Prefetch,
                    Type::Void,
                    Type::B8,
                    &[],
                );
            }
        }
    }

    /// Where lane 0's bytes are read, and the others' `stride` apart.
    fn strided_window(&self, first: Access, stride: i32, span: i32, overreach: i32) -> Pointer {
        let (lowest, bytes) = self.extent(stride, span);
        let mut place = self.locate(first).moved(self.b, lowest);
        if first.flags.contains(Flags::VOLATILE) && span >= 4 {
            // A buffer that ends inside a word is copied by bytes, which could tear an atomic.
            place.size = place.size.map(|size| self.b.and(size, !3));
        }
        place.long_window(self.b, bytes, overreach).at(-lowest)
    }

    fn predicted_source(&mut self, load: Value, before: i32, span: i32) -> Option<Source> {
        let index = self.predict(self.source[load].args[1]).filter(|index| index.is_likely && index.stride != 0)?;
        let stride = self.in_bytes(load, index.stride).filter(|stride| stride.abs() >= span)?;
        let first = Access { offset: index.start, ..self.access_of(load) }.displaced(before);
        let direct = self.strided_window(first, stride, span, self.overreach(load));
        Some(self.source_or_copy(load, [before, span, stride], direct, index.holds))
    }

    /// `direct` where it `is_good`, and elsewhere a copy that is laid out the same.
    fn source_or_copy(
        &mut self,
        load: Value,
        [before, span, stride]: [i32; 3],
        direct: Pointer,
        is_good: Value,
    ) -> Source {
        let (b, start) = (self.b, self.b.variable(Type::B64));
        b.set(start, direct.address(b));
        b.seldom(b.not(is_good), || b.set(start, self.copy_lanes(load, before, span, stride).address(b)));
        // As a bare address, so that no read moves ahead of the copy.
        Source::strided(Pointer::new(b, Space::Address, b.get(start), Flags::empty()), stride)
    }

    /// A word of a table so short that it fits in a register or two.
    fn look_up(&mut self, load: Value) -> Option<Value> {
        let (b, access, lanes) = (self.b, self.access_of(load), self.target.lanes());
        let scaled = b.inst(access.offset);
        let is_index = scaled.op == Op::Shl && b.as_constant(scaled.args[1]) == Some(2);
        let (index, last) = (scaled.args[0], possible_bits(b, scaled.args[0]));
        if !is_index
            || last >= 2 * u64::from(lanes)
            || self.source[load].stored != Type::B32
            || access.space == Space::Address
        {
            return None;
        }
        let registers = last as u32 / lanes + 1;
        // The read may run into the padding beyond the table, if there is any.
        let bytes = 4 * (last as u32 + 1);
        let extra = if self.overreach(load) == 0 { 0 } else { 4 * registers * lanes - bytes };
        let table = self.locate(Access { offset: b.u32(0), ..access }).long_window(b, bytes, extra as i32);
        Some(pick_words(b, table, index, registers, lanes))
    }

    fn scattered_source(&mut self, load: Value, before: i32, span: i32) -> Source {
        let (b, access) = (self.b, self.access_of(load));
        if let Some(places) = self.clamped_places(access.displaced(before), span) {
            return Source::Scattered(places);
        }
        let place @ Place { start, offset, size } = self.locate(access.displaced(before));
        if size.is_none() {
            return Source::Scattered(start.with_offsets(b, offset));
        }
        let (base, offsets) = (b.variable(Type::B64), b.variable(Type::B32));
        b.set(base, start.address(b));
        b.set(offsets, b.select(self.mask, offset, 0));
        let overreach = self.overreach(load);
        b.seldom(
            b.not(self.holds_where_active(place.stretched(b, overreach).fits(b, (span + overreach) as u32))),
            || {
                let packed = (span + 3) & !3;
                b.set(base, self.copy_lanes(load, before, span, packed).address(b));
                b.set(offsets, self.ramp(packed));
            },
        );
        Source::Scattered(Pointer::new(b, access.space, b.get(base), access.flags).with_offsets(b, b.get(offsets)))
    }

    /// Copies each active lane's bytes into the frame, `stride` apart.
    fn copy_lanes(&mut self, load: Value, before: i32, span: i32, stride: i32) -> Pointer {
        let (b, accesses) = (self.b, self.spread_access(load));
        let (lowest, bytes) = self.extent(stride, span);
        // Reads take sixteen bytes at a time.
        let room = Pointer::frame(b, self.layout.frame.take(u64::from(bytes) + 16));
        self.each_lane(|lane| {
            let from = self.locate(accesses.get(b, lane).displaced(before)).window(b, span as u32);
            let to = room.with_index(b.sub(b.mul(lane, stride), lowest));
            let mut copied = 0;
            for ty in [Type::B64, Type::B32, Type::B16, Type::B8] {
                while copied + ty.bytes() as i32 <= span {
                    to.at(copied).write(b, ty, from.at(copied).read(b, ty));
                    copied += ty.bytes() as i32;
                }
            }
        });
        room.at(-lowest)
    }

    /// The value that is `position` bytes into a group of `span`.
    pub(super) fn read_member(&self, source: Source, span: i32, position: i32, stored: Type) -> Value {
        let b = self.b;
        let (rows, stride) = match source {
            Source::Strided { rows, stride } => (rows, stride),
            Source::Read(words) => {
                return extract(b, position, stored, |word| b.load(Type::B32, words.displaced(word)));
            }
            Source::Periodic(start, pattern) => {
                return extract(b, position, stored, |word| pattern.word(b, start, word));
            }
            Source::Listed(start, list) => return extract(b, position, stored, |word| list.word(b, start, word)),
            Source::Scattered(start) if self.target.aligns_elements() => {
                return gather_elements(b, start.at(position), stored, self.mask);
            }
            Source::Scattered(start) => {
                return extract(b, position, stored, |word| {
                    if span <= 4 && self.target.has_mask_registers() {
                        return start.apply(b, Op::Gather, Type::B32, Type::B32, &[self.mask]);
                    }
                    gather_quads(b, start, word)
                });
            }
        };
        let read_row = |start: Pointer| match stride {
            0 => start.at(position).read(b, stored),
            _ if stride == stored.bytes() as i32 => start.at(position).read_run(b, stored),
            _ if self.target.aligns_elements() => match permutable_words(stride).filter(|_| stored >= Type::B32) {
                Some(words) => extract(b, position, stored, |word| self.read_column(start, words, word as u32 / 4)),
                None => gather_elements(b, start.at(position).with_offsets(b, self.ramp(stride)), stored, self.mask),
            },
            _ => extract(b, position, stored, |word| strided_word(b, start, stride, word)),
        };
        let rows = (0..).zip(rows).filter_map(|(row, start)| Some((row, read_row(start?))));
        let merge = |(_, earlier), (row, later): (u32, Value)| {
            (row, b.select(b.ult(self.ramp(1), row * self.walk.row_lanes), earlier, later))
        };
        rows.reduce(merge).map_or(Value::NONE, |(_, merged)| merged)
    }
}

/// The 32 bits at byte `word` of each lane's place, read as part of sixteen bytes.
pub(super) fn gather_quads(b: &Builder, start: Pointer, word: i32) -> Value {
    let quads = |lane| start.at(word & !15).scaled(lane).apply(b, Op::GatherQuads, Type::B32, Type::B32, &[]);
    transposed(b, [0, 1, 2, 3].map(quads), word as u64 / 4 % 4)
}

/// Where gathers convert narrow elements themselves.
fn gather_elements(b: &Builder, from: Pointer, stored: Type, mask: Value) -> Value {
    let gather = |at, stored| from.at(at).apply(b, Op::Gather, Type::B32, stored, &[mask]);
    if stored == Type::B64 { b.join(gather(0, Type::B32), gather(4, Type::B32)) } else { gather(0, stored) }
}

/// The 32 bits at byte `word` of each lane's element.
fn strided_word(b: &Builder, start: Pointer, stride: i32, word: i32) -> Value {
    let quads = |at: i32| start.at(at).scaled(4 * stride).apply(b, Op::ReadQuads, Type::B32, Type::B32, &[]);
    let column = word as u64 / 4;
    match stride {
        4 => start.at(word).read_run(b, Type::B32),
        8 => b.quad_shuffle(quads(word & !7), quads((word & !7) + 16), [0, 2, 0, 2].map(|lane| lane + column % 2)),
        _ => transposed(b, [0, 1, 2, 3].map(|lane| quads((word & !15) + lane * stride)), column % 4),
    }
}

/// The value at byte `position`, given the 32 bits at any multiple of four.
fn extract(b: &Builder, position: i32, stored: Type, word: impl Fn(i32) -> Value) -> Value {
    let piece = |position: i32, bytes: i32| {
        let (first, skipped) = (position & !3, position & 3);
        let low = b.ushr(word(first), 8 * skipped);
        if skipped + bytes <= 4 { low } else { b.or(low, b.shl(word(first + 4), 32 - 8 * skipped)) }
    };
    match stored {
        Type::B64 => b.join(piece(position, 4), piece(position + 4, 4)),
        _ => b.and(piece(position, stored.bytes() as i32), stored.mask()),
    }
}
