//! Histograms and counters: a small buffer that the kernel only ever adds to, never looking at the result.
//!
//! Nothing in the dispatch can tell when such updates land. So each run of groups makes them in a copy of its own,
//! with no locks and no cache line shared, and merges that copy as it ends.

use core::mem::offset_of;

use super::Vectoriser;
use super::atomic::Route;
use super::place::Place;
use crate::abi::GroupRun;
use crate::ir::{Access, Class, Flags, Inst, Module, Op, Space, Type, Value, identity};
use crate::simd::frame::{Frame, Pointer};

const MAX_BYTES: u32 = 256 << 10;
/// How much of the copy can be cleared and merged in the time of one locked update.
const BYTES_PER_UPDATE: u32 = 8;
/// A guess at the updates of an invocation that has a loop.
const UPDATES_PER_LOOP: u32 = 16;
const MAX_BUFFERS: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Tally {
    /// Its first update.
    update: Value,
    copy: i32,
    /// Whether this run uses the copy.
    is_private: Value,
}

#[derive(Default)]
pub(super) struct Tallies {
    /// An `Op::Buffer` for each buffer that the kernel reaches.
    buffers: heapless::Vec<Value, MAX_BUFFERS>,
    tallies: heapless::Vec<Tally, MAX_BUFFERS>,
}

impl Tallies {
    pub fn find(module: &Module, used: &[bool], frame: &mut Frame) -> Self {
        let has_blind_atomic = module.iter().any(|(value, inst)| inst.op == Op::Atomic && !used[value.index()]);
        has_blind_atomic.then(|| Self::survey(module, used, frame)).flatten().unwrap_or_default()
    }

    /// `None` if the kernel can watch other groups' progress, or reaches memory that cannot be told apart from the rest.
    fn survey(module: &Module, used: &[bool], frame: &mut Frame) -> Option<Self> {
        let mut found = Self::default();
        // For each buffer, its first update while all its accesses are like that one.
        let mut updates = heapless::Vec::<Option<Value>, MAX_BUFFERS>::new();
        for (value, inst) in module.iter() {
            if matches!(inst.op, Op::Call | Op::CallIndirect) {
                return None;
            }
            if !inst.is_access() || !matches!(inst.space, Space::Buffer | Space::Address) {
                continue;
            }
            let (handle, is_blind) = (&module[inst.args[0]], inst.op == Op::Atomic && !used[value.index()]);
            let is_plain = matches!(inst.op, Op::Load | Op::Store) && !inst.flags.contains(Flags::VOLATILE);
            let is_named = inst.space == Space::Buffer && handle.op == Op::Buffer && handle.args[0].is_constant();
            if !is_named || !(is_plain || is_blind) {
                return None;
            }
            let commutes = is_blind && inst.ty == Type::B32 && inst.combine.class() != Class::Float;
            match found.buffers.iter().position(|&known| module[known] == *handle) {
                Some(known) => {
                    updates[known] = updates[known].filter(|&first| commutes && module[first].combine == inst.combine)
                }
                None => {
                    found.buffers.push(inst.args[0]).ok()?;
                    updates.push(commutes.then_some(value)).ok()?;
                }
            }
        }
        let tally = |update| Tally { update, copy: frame.take(MAX_BYTES.into()), is_private: Value::NONE };
        found.tallies.extend(updates.into_iter().flatten().map(tally));
        Some(found)
    }
}

impl Vectoriser<'_, '_> {
    /// The start of the buffer that an old `Op::Buffer` names.
    fn whole_buffer(&mut self, buffer: Value) -> (Access, Place) {
        let access = Access::new(Space::Buffer, self.descriptor(buffer), self.b.u32(0));
        (access, self.locate(access))
    }

    /// The addresses at which it starts and ends, and its size.
    fn bounds_of(&mut self, buffer: Value) -> (Value, Value, Value) {
        let (b, (_, Place { start, size, .. })) = (self.b, self.whole_buffer(buffer));
        let (start, size) = (start.address(b), size.unwrap_or(Value::NONE));
        (start, b.add(start, b.resize(size, Type::B64, false)), size)
    }

    pub(super) fn begin_tallies(&mut self) {
        let (source, b) = (self.source, self.b);
        for index in 0..self.tallies.tallies.len() {
            let Tally { update, copy, .. } = self.tallies.tallies[index];
            let buffer = source[update].args[0];
            let (start, end, size) = self.bounds_of(buffer);
            let groups = Pointer::run(b).at(offset_of!(GroupRun, count) as i32).read(b, Type::B32);
            let has_loop = source.contains(|inst| inst.op == Op::Loop && !inst.flags.contains(Flags::BOUNDED));
            let each = source.interface.invocations() * BYTES_PER_UPDATE * if has_loop { UPDATES_PER_LOOP } else { 1 };
            let worthwhile = b.umin(b.mul(b.umin(groups, MAX_BYTES.div_ceil(each)), each), MAX_BYTES);
            let mut is_private = b.ult(b.sub(size, 4), worthwhile);
            for other in self.tallies.buffers.clone().into_iter().filter(|&other| source[other] != source[buffer]) {
                let (other_start, other_end, _) = self.bounds_of(other);
                is_private = b.and(is_private, b.or(b.ule(end, other_start), b.ule(other_end, start)));
            }
            self.tallies.tallies[index].is_private = is_private;
            let neutral = b.constant(Type::B32, identity(source[update].combine, Type::B32));
            b.when(is_private, || {
                b.count(b.u32(0), size, 4 * self.walk.lanes, |offset| {
                    self.tally_copy(copy).indexed(b, offset).write_run(b, Type::B32, neutral, b.bool(true));
                });
            });
        }
    }

    fn tally_copy(&self, copy: i32) -> Pointer {
        Pointer::frame(self.b, copy).in_space(Space::Buffer, Flags::VOLATILE)
    }

    /// If this atomic updates a tally: whether the copy is in use, and where that is.
    pub(super) fn tally_of(&self, atomic: &Inst) -> Option<(Value, Pointer)> {
        let buffer = |update: &Inst| self.source[update.args[0]];
        let tallies = self.tallies.tallies.iter().filter(|_| atomic.space == Space::Buffer);
        let mut found = tallies.filter(|tally| buffer(&self.source[tally.update]) == buffer(atomic));
        found.next().map(|tally| (tally.is_private, self.tally_copy(tally.copy)))
    }

    pub(super) fn merge_tallies(&mut self) {
        let b = self.b;
        for Tally { update, copy, is_private } in self.tallies.tallies.clone() {
            let update = self.source[update];
            let (access, place) = self.whole_buffer(update.args[0]);
            let words_end = b.and(place.size.unwrap_or(Value::NONE), !3);
            b.when(is_private, || {
                b.count(b.u32(0), words_end, 4, |offset| {
                    let total = self.tally_copy(copy).indexed(b, offset).read(b, Type::B32);
                    b.when(b.ne(total, identity(update.combine, Type::B32)), || {
                        let combine = |held| b.binary(update.combine, held, total);
                        self.scalar_atomic(
                            &update,
                            Access { offset, ..access },
                            Route::Locked,
                            [total, Value::NONE],
                            combine,
                        );
                    });
                });
            });
        }
    }
}
