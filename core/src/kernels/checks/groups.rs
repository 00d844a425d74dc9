//! Races on a buffer, between the groups of one dispatch.
//!
//! Each word has a cell in `Board::visits`. Its low half is the number of a group. Its high half says which of the
//! word's bytes that group has read and written, and above that which of the words that share the cell is meant.

use core::mem::offset_of;

use super::ranges::{address_of, first_byte};
use super::report::{Earliest, Site};
use super::run::{MAX_PARTS, Run};
use crate::abi::BufferDescriptor;
use crate::abi::watch::{Board, Fault, VISIT_PERIOD};
use crate::ir::{Access, Builder, Flags, Inst, Module, Op, Space, Type, Value};

const MAX_WRITTEN: usize = 8;
const READ: u32 = 0x0f;
const WRITTEN: u32 = 0xf0;
const BYTES: u32 = READ | WRITTEN;
/// Bits of an address above `VISIT_PERIOD`, in a process's half of the address space.
const TAG_BITS: u32 = 17;

pub struct Visits {
    /// The `Op::Buffer` of each buffer that the shader stores to, if those are few and known.
    written: Option<heapless::Vec<(Inst, u32), MAX_WRITTEN>>,
    /// Whether a vector may hold several groups.
    has_small_groups: bool,
}

/// Coherent memory is there to be shared, so its accesses are taken to be in order.
fn is_plain_store(inst: &Inst) -> bool {
    inst.op == Op::Store
        && matches!(inst.space, Space::Buffer | Space::Address)
        && !inst.flags.contains(Flags::VOLATILE)
}

fn bounds_of(b: &Builder, handle: Value) -> [Value; 2] {
    let descriptor = Access { flags: Flags::READ_ONLY, ..Access::new(Space::Address, handle, b.u32(0)) };
    let [start, bytes] = [offset_of!(BufferDescriptor, address), offset_of!(BufferDescriptor, size)]
        .map(|field| b.load(Type::B64, descriptor.displaced(field as i32)));
    [start, b.add(start, bytes)]
}

impl Visits {
    /// `None` if there is nothing to check.
    pub fn new(module: &Module) -> Option<Self> {
        let mut stores = module.insts().iter().filter(|inst| is_plain_store(inst)).peekable();
        stores.peek()?;
        let written = stores.try_fold(heapless::Vec::new(), |mut written, store| {
            let buffer = Some(module[store.args[0]]).filter(|buffer| buffer.op == Op::Buffer)?;
            let named = (buffer, module.constant(buffer.args[0])? as u32);
            (written.contains(&named) || written.push(named).is_ok()).then_some(written)
        });
        Some(Self { written, has_small_groups: !module.interface.invocations().is_multiple_of(u32::BITS) })
    }

    /// Most loads are from buffers that the dispatch does not write, and those need no cell.
    fn may_be_written(&self, b: &Builder, access: Access) -> Value {
        let (Some(written), Space::Buffer) = (&self.written, access.space) else { return b.bool(true) };
        let [start, end] = bounds_of(b, access.handle);
        b.any_of(written.iter().map(|&(mut buffer, element)| {
            buffer.args[0] = b.u32(element);
            let [other_start, other_end] = bounds_of(b, b.emit(buffer));
            b.and(b.ult(start, other_end), b.ult(other_start, end))
        }))
    }

    /// Works out what the accesses of a buffer have in common. It comes before any branch, so that they can share it.
    pub fn prepare<'a, 'w>(&self, site: &Site<'a, 'w>, run: &'a Run) -> Option<Visit<'a, 'w>> {
        let (b, inst) = (site.b, run.first());
        if inst.flags.intersects(Flags::VOLATILE | Flags::READ_ONLY) {
            return None;
        }
        let is_store = inst.op == Op::Store;
        let is_needed = if is_store { b.bool(true) } else { self.may_be_written(b, inst.access()) };
        Some(Visit::new(site, run, is_needed, is_store && self.has_small_groups && inst.stored >= Type::B32))
    }
}

/// What a cell held.
#[derive(Clone, Copy)]
struct Cell {
    group: Value,
    bytes: Value,
    /// Whether it speaks of this word and this dispatch.
    is_current: Value,
}

type Cells = heapless::Vec<Cell, MAX_PARTS>;

/// A run's use of its cells, which are one for each part.
pub struct Visit<'a, 'w> {
    site: Site<'a, 'w>,
    run: &'a Run,
    is_needed: Value,
    /// Groups that store in the same step have not seen each other's cells.
    looks_again: bool,
    /// The first cell.
    at: Access,
    /// A cell's high half, with no bytes.
    key: Value,
    /// Those that a part reaches, as `READ` has them.
    bytes: Value,
    /// For the report.
    offset: Value,
    group: Value,
    first_group: Value,
    groups: Value,
}

impl<'a, 'w> Visit<'a, 'w> {
    fn new(site: &Site<'a, 'w>, run: &'a Run, is_needed: Value, looks_again: bool) -> Self {
        let (b, inst, access) = (site.b, run.first(), run.first().access());
        let [first_group, groups, group_zero, era] = [
            offset_of!(Board, first_group),
            offset_of!(Board, groups),
            offset_of!(Board, group_zero),
            offset_of!(Board, era),
        ]
        .map(|field| b.load(Type::B32, Access { flags: Flags::READ_ONLY, ..site.board(field) }));
        let along = |outer, axis| b.add(b.mul(outer, b.input(Op::GroupCount, axis)), b.input(Op::GroupId, axis));
        let group = b.add(group_zero, along(along(b.input(Op::GroupId, 2), 1), 0));
        let (start, offset) = match access.space {
            Space::Buffer => (bounds_of(b, access.handle)[0], first_byte(b, inst)),
            _ => {
                let address = address_of(b, access);
                (b.and(address, !3i64), b.and(b.resize(address, Type::B32, false), 3))
            }
        };
        let (word, bytes) = match inst.stored.bytes() {
            4.. => (offset, b.u32(READ)),
            narrow => (b.and(offset, !3), b.shl(b.u32((1 << narrow) - 1), b.and(offset, 3))),
        };
        let table = b.add(site.board(offset_of!(Board, visits)).handle, b.mul(b.and(start, VISIT_PERIOD - 1), 2));
        let tag = b.resize(b.ushr(start, VISIT_PERIOD.ilog2()), Type::B32, false);
        let key = b.shl(b.add(b.shl(era, TAG_BITS), tag), BYTES.count_ones());
        let at = Access { scale: 2, ..Access::new(Space::Address, table, word) };
        Self { site: *site, run, is_needed, looks_again, at, key, bytes, offset, group, first_group, groups }
    }

    /// Makes a run that is in range.
    pub fn make(&self) -> Value {
        let (b, op) = (self.site.b, self.run.first().op);
        if op == Op::Store {
            self.store();
            return Value::NONE;
        }
        b.when(self.is_needed, || {
            let cells = self.check_cells(self.as_written());
            if op == Op::Load {
                self.note_reads(&cells);
            }
        });
        self.run.make(b)
    }

    fn as_written(&self) -> Value {
        self.site.b.shl(self.bytes, 4)
    }

    /// From the first part to each, in bytes.
    fn distances(&self) -> impl Iterator<Item = i32> {
        (0..self.run.bytes() as i32).step_by(self.run.first().stored.bytes() as usize)
    }

    fn read_cells(&self) -> Cells {
        let b = self.site.b;
        let read = |distance: i32| {
            let [group, high] = b.halves(b.load(Type::B64, self.at.displaced(2 * distance)));
            let bytes = b.xor(high, self.key);
            let is_current = b.and(b.ule(bytes, BYTES), b.ule(b.sub(group, self.first_group), self.groups));
            Cell { group, bytes, is_current }
        };
        self.distances().map(read).collect()
    }

    fn is_others(&self, cell: Cell) -> Value {
        self.site.b.and(cell.is_current, self.site.b.ne(cell.group, self.group))
    }

    fn report(&self, cells: &[Cell], is_race: impl Fn(Cell) -> Value) {
        let b = self.site.b;
        b.seldom(b.any_of(cells.iter().map(|&cell| is_race(cell))), || {
            let mut earliest = Earliest::new(b);
            for ((&cell, part), distance) in cells.iter().zip(self.run.parts()).zip(self.distances()) {
                // Nobody can tell when a value is written that is there already.
                let matters = match part.op {
                    Op::Store => b.ne(b.load(part.stored, part.access()), part.args[2]),
                    _ => b.bool(true),
                };
                let number = b.sub(cell.group, self.first_group);
                let other = b.select(b.ult(number, self.groups), number, -1);
                earliest.add(b, b.and(is_race(cell), matters), [b.add(self.offset, distance), other]);
            }
            earliest.report(&self.site, Fault::GroupRace);
        });
    }

    /// Reads the cells, and reports one in which another group has any of the `clashing` bytes.
    fn check_cells(&self, clashing: Value) -> Cells {
        let (b, cells) = (self.site.b, self.read_cells());
        self.report(&cells, |cell| b.and(self.is_others(cell), b.ne(b.and(cell.bytes, clashing), 0)));
        cells
    }

    fn own_bytes(&self, cell: Cell) -> Value {
        let b = self.site.b;
        b.select(b.and(cell.is_current, b.eq(cell.group, self.group)), cell.bytes, 0)
    }

    /// Takes a group and its bytes for each cell.
    fn write_cells(&self, contents: impl Iterator<Item = (Value, Value)>) {
        let b = self.site.b;
        for ((group, bytes), distance) in contents.zip(self.distances()) {
            b.store(self.at.displaced(2 * distance), b.join(group, b.or(self.key, bytes)));
        }
    }

    fn store(&self) {
        let b = self.site.b;
        let cells = self.check_cells(b.or(self.as_written(), self.bytes));
        // This comes first, since another thread that finds the cell must also find the value.
        self.run.make(b);
        self.write_cells(cells.iter().map(|&cell| (self.group, b.or(self.own_bytes(cell), self.as_written()))));
        if self.looks_again {
            self.report(&self.read_cells(), |cell| self.is_others(cell));
        }
    }

    fn note_reads(&self, cells: &[Cell]) {
        let b = self.site.b;
        let updated = |&cell: &Cell| {
            let read_by_both = b.select(self.is_others(cell), b.and(cell.bytes, self.bytes), 0);
            let (is_shared, several) = (b.ne(read_by_both, 0), b.add(self.first_group, self.groups));
            let own = b.or(self.own_bytes(cell), self.bytes);
            (b.select(is_shared, several, self.group), b.select(is_shared, read_by_both, own))
        };
        let is_same = |cell: &Cell| {
            let (group, bytes) = updated(cell);
            b.and(cell.is_current, b.and(b.eq(group, cell.group), b.eq(bytes, cell.bytes)))
        };
        // Threads that only read a word should not fight over its cell.
        b.when(b.not(b.all_of(cells.iter().map(is_same))), || self.write_cells(cells.iter().map(updated)));
    }
}
