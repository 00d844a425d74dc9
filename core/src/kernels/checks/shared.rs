//! Races on shared memory, reads of what nothing wrote, and barriers that part of a group misses.
//!
//! More shared memory follows the shader's own. For each cell of that it holds the *stamp* of the last write and of the
//! last read: how many barriers the invocation had passed, and which it was.

use super::ranges::first_byte;
use super::report::{Earliest, Site};
use super::run::{self, Run};
use crate::abi::watch::Fault;
use crate::ir::{Access, Builder, Class, Flags, Inst, Module, Op, Space, Type, Value, Variable};

/// The low bits of a stamp, and the flags above them.
const ACTOR: u32 = 1023;
const SEVERAL: u32 = 1 << 10;
const ATOMIC: u32 = 1 << 11;
const EPOCH: u32 = 1 << 12;
/// After this many barriers all stamps are alike, so that none comes round again.
const LAST_EPOCH: u32 = EPOCH.wrapping_neg();

/// Who can race with whom.
#[derive(Clone, Copy, PartialEq)]
enum Actors {
    Invocations,
    /// The shader has barriers for a subgroup.
    Subgroups,
    /// It may order its accesses with atomics and fences.
    Unknown,
}

pub struct Shadow {
    actors: Actors,
    cell_bytes: u32,
    /// Where the stamps start, and then those with which each invocation came to its last two barriers.
    writes: u32,
    reads: u32,
    arrivals: u32,
    invocations: u32,
    stamp: Variable,
    barriers: Variable,
}

/// The stamps that an access finds in a cell, and what they mean for it.
struct Cell {
    written: Value,
    read: Value,
    meets_write: Value,
    is_race: Value,
    is_unwritten: Value,
}

fn is_atomic(inst: &Inst) -> bool {
    !matches!(inst.op, Op::Load | Op::Store) || inst.flags.contains(Flags::VOLATILE)
}

fn find_actors(module: &Module) -> Actors {
    let is_between = |inst: &Inst| matches!(inst.op, Op::Fence | Op::Barrier | Op::Mark | Op::Nop);
    let mut runs = module.insts().chunk_by(|a, b| is_between(a) && is_between(b));
    let has = |run: &[Inst], op| run.iter().any(|inst| inst.op == op);
    let has_lone_fence = runs.any(|run| has(run, Op::Fence) && !has(run, Op::Barrier));
    let joins_subgroup = |inst: &Inst| {
        inst.op.class() == Class::Subgroup || (inst.op == Op::Mark && inst.flags.contains(Flags::WITHIN_SUBGROUP))
    };
    if has_lone_fence && module.contains(|inst| inst.is_access() && inst.space == Space::Shared && is_atomic(inst)) {
        Actors::Unknown
    } else if module.contains(joins_subgroup) && module.contains(|inst| inst.op == Op::Fence) {
        Actors::Subgroups
    } else {
        Actors::Invocations
    }
}

impl Shadow {
    /// `None` if there is nothing to check.
    pub fn new(module: &Module, b: &Builder) -> Option<Self> {
        let shared = module.insts().iter().filter(|inst| inst.is_access() && inst.space == Space::Shared);
        let narrowest = shared.map(|inst| inst.stored.bytes()).min();
        let cell_bytes = narrowest.or(module.contains(|inst| inst.op == Op::Barrier).then_some(4))?.min(4);
        let (mut interface, writes) = (module.interface, module.interface.shared_bytes.next_multiple_of(64));
        let [reads, arrivals] = [1, 2].map(|tables| writes + tables * writes * 4 / cell_bytes);
        let invocations = interface.invocations();
        interface.shared_bytes = arrivals + 2 * 4 * invocations;
        b.set_interface(interface);
        let [stamp, barriers] = [Type::B32; 2].map(|ty| b.variable(ty));
        Some(Self { actors: find_actors(module), cell_bytes, writes, reads, arrivals, invocations, stamp, barriers })
    }

    fn pass_barrier(&self, b: &Builder, count: Value) {
        b.emit(Inst::new(Op::Barrier, Type::Void, []));
        let actor = match self.actors {
            Actors::Invocations => b.input(Op::LocalIndex, 0),
            Actors::Subgroups => b.input(Op::SubgroupId, 0),
            Actors::Unknown => b.u32(0),
        };
        b.set(self.barriers, count);
        b.set(self.stamp, b.umin(b.add(b.mul(b.umin(count, LAST_EPOCH / EPOCH), EPOCH), actor), LAST_EPOCH));
    }

    /// At the top of the entry point.
    pub fn start(&self, b: &Builder) {
        let (step, end) = (4 * self.invocations, self.arrivals + 2 * 4 * self.invocations);
        let own = b.mul(b.input(Op::LocalIndex, 0), 4);
        b.count(b.u32(self.writes), b.u32(end), step, |row| {
            let offset = b.add(row, own);
            b.when(b.ult(offset, end), || b.store(Access::new(Space::Shared, Value::NONE, offset), b.u32(0)));
        });
        self.pass_barrier(b, b.u32(1));
    }

    /// Each invocation signs in, and then looks for the next. So if any is missing, one that came notices.
    pub fn barrier(&self, site: &Site, barrier: Value) {
        let (b, count) = (site.b, site.b.get(self.barriers));
        let entry = |index| {
            let index = b.add(b.mul(b.and(count, 1), self.invocations), index);
            Access::new(Space::Shared, Value::NONE, b.mul(index, 4)).displaced(self.arrivals as i32)
        };
        let (own, signature) = (b.input(Op::LocalIndex, 0), b.add(b.shl(count, 20), barrier.index() as u32));
        b.store(entry(own), signature);
        self.pass_barrier(b, b.add(count, 1));
        let (next, last) = (b.add(own, 1), self.invocations - 1);
        let found = b.select(b.eq(own, last), b.load(Type::B32, entry(b.u32(0))), b.load(Type::B32, entry(next)));
        site.report(Fault::Barrier, b.ne(found, signature), || [b.urem(next, self.invocations), b.u32(0)]);
    }

    /// Makes a run that is in range.
    pub fn access(&self, site: &Site, run: &Run) -> Value {
        let (b, inst, stamp) = (site.b, run.first(), site.b.get(self.stamp));
        let (access, spread) = (inst.access(), 4 / self.cell_bytes);
        let cell = |table: u32, number: u32| {
            let start = table.wrapping_add((access.displacement as u32).wrapping_mul(spread)).wrapping_add(4 * number);
            Access::new(Space::Shared, Value::NONE, b.mul(access.offset, spread)).displaced(start as i32)
        };
        let race = if self.actors == Actors::Subgroups { Fault::SubgroupRace } else { Fault::SharedRace };
        let is_others = |other| b.ult(b.sub(b.xor(other, stamp), 1), ATOMIC - 1);
        let held = |part: &Inst| b.load(part.stored, Access { flags: Flags::VOLATILE, ..part.access() });
        let inspect = |number| {
            let [written, read] = [self.writes, self.reads].map(|table| b.load(Type::B32, cell(table, number)));
            // Atomics do not race with each other, so they leave the flag in the way.
            let meets_write = is_others(if is_atomic(inst) { written } else { b.and(written, !ATOMIC) });
            let is_race = b.or(meets_write, b.and(is_others(read), inst.op != Op::Load));
            let is_unwritten = b.and(b.eq(written, 0), !matches!(inst.op, Op::Store | Op::Exchange));
            Cell { written, read, meets_write, is_race, is_unwritten }
        };
        let cells: heapless::Vec<Cell, { run::MAX_BYTES }> = (0..run.bytes() / self.cell_bytes).map(inspect).collect();
        let cells_in_part = inst.stored.bytes() / self.cell_bytes;
        b.seldom(b.any_of(cells.iter().map(|cell| b.or(cell.is_race, cell.is_unwritten))), || {
            let (mut racing, mut unwritten) = (Earliest::new(b), Earliest::new(b));
            for (number, cell) in (0..).zip(&cells) {
                let part = &run.parts()[(number / cells_in_part) as usize];
                // Nobody can tell when a value is written that is there already.
                let is_harmless = match part.op {
                    Op::Store => b.and(b.ne(cell.written, 0), b.eq(held(part), part.args[2])),
                    _ => b.bool(false),
                };
                let other = b.and(b.select(cell.meets_write, cell.written, cell.read), ACTOR | SEVERAL);
                racing.add(b, b.and(cell.is_race, b.not(is_harmless)), [first_byte(b, part), other]);
                unwritten.add(b, cell.is_unwritten, [first_byte(b, part), b.u32(0)]);
            }
            racing.report(site, race);
            unwritten.report(site, Fault::Unwritten);
        });
        for (number, &Cell { read, .. }) in (0..).zip(&cells) {
            if inst.op != Op::Load {
                b.store(cell(self.writes, number), b.or(stamp, if is_atomic(inst) { ATOMIC } else { 0 }));
            } else if !is_atomic(inst) {
                b.store(cell(self.reads, number), b.select(is_others(read), b.or(stamp, SEVERAL), stamp));
            }
        }
        let result = run.make(b);
        // Invocations that store in the same step have not seen each other's stamps.
        if inst.op == Op::Store && !is_atomic(inst) && self.actors == Actors::Invocations {
            let is_lost = |part: &Inst| b.ne(held(part), part.args[2]);
            b.seldom(b.any_of(run.parts().iter().map(is_lost)), || {
                let mut lost = Earliest::new(b);
                for (number, part) in (0..).zip(run.parts()) {
                    let other = b.and(b.load(Type::B32, cell(self.writes, number * cells_in_part)), ACTOR);
                    lost.add(b, is_lost(part), [first_byte(b, part), other]);
                }
                lost.report(site, race);
            });
        }
        result
    }
}
