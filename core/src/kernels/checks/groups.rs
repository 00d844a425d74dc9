//! Races on a buffer, between the groups of one dispatch.
//!
//! Each word has a cell in `Board::visits`. Its low half is the number of a group. Its high half says which of the
//! word's bytes that group has read and written, and above that which of the words that share the cell is meant.

use core::mem::offset_of;

use super::ranges::{address_of, first_byte};
use super::report::Site;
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
        written.iter().fold(b.bool(false), |so_far, &(mut buffer, element)| {
            buffer.args[0] = b.u32(element);
            let [other_start, other_end] = bounds_of(b, b.emit(buffer));
            b.or(so_far, b.and(b.ult(start, other_end), b.ult(other_start, end)))
        })
    }

    /// Makes an access that is in range.
    pub fn access(&self, site: &Site, inst: &Inst) -> Value {
        let b = site.b;
        if inst.flags.intersects(Flags::VOLATILE | Flags::READ_ONLY) {
            return b.append(*inst);
        }
        let cell = Cell::of(site, inst);
        b.when(if inst.op == Op::Store { b.bool(true) } else { self.may_be_written(b, inst.access()) }, || {
            cell.visit(inst)
        });
        let result = b.append(*inst);
        // Groups that store in the same step have not seen each other's cells.
        if inst.op == Op::Store && self.has_small_groups && inst.stored >= Type::B32 {
            let (other, _, is_current) = cell.read();
            cell.report(inst, b.and(is_current, b.ne(other, cell.group)), other);
        }
        result
    }
}

struct Cell<'a, 'w> {
    site: Site<'a, 'w>,
    at: Access,
    /// Its high half, with no bytes.
    key: Value,
    /// Those that the access reaches, as `READ` has them.
    bytes: Value,
    /// For the report.
    offset: Value,
    group: Value,
    first_group: Value,
    groups: Value,
}

impl<'a, 'w> Cell<'a, 'w> {
    fn of(site: &Site<'a, 'w>, inst: &Inst) -> Self {
        let (b, access) = (site.b, inst.access());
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
        Self { site: *site, at, key, bytes, offset, group, first_group, groups }
    }

    /// Its group, its bytes, and whether it speaks of this word and this dispatch.
    fn read(&self) -> (Value, Value, Value) {
        let b = self.site.b;
        let [group, high] = b.halves(b.load(Type::B64, self.at));
        let bytes = b.xor(high, self.key);
        (group, bytes, b.and(b.ule(bytes, BYTES), b.ule(b.sub(group, self.first_group), self.groups)))
    }

    fn report(&self, inst: &Inst, is_race: Value, other: Value) {
        let b = self.site.b;
        b.seldom(is_race, || {
            // Nobody can tell when a value is written that is there already.
            let matters = match inst.op {
                Op::Store => b.ne(b.load(inst.stored, inst.access()), inst.args[2]),
                _ => b.bool(true),
            };
            let number = b.sub(other, self.first_group);
            self.site
                .report(Fault::GroupRace, matters, || [self.offset, b.select(b.ult(number, self.groups), number, -1)]);
        });
    }

    fn visit(&self, inst: &Inst) {
        let (b, (other, before, is_current)) = (self.site.b, self.read());
        let (as_written, is_own) = (b.shl(self.bytes, 4), b.eq(other, self.group));
        let is_others = b.and(is_current, b.not(is_own));
        let clashing = if inst.op == Op::Store { b.or(as_written, self.bytes) } else { as_written };
        self.report(inst, b.and(is_others, b.ne(b.and(before, clashing), 0)), other);
        let own = b.select(b.and(is_current, is_own), before, 0);
        let (group, bytes) = match inst.op {
            Op::Store => (self.group, b.or(own, as_written)),
            Op::Load => {
                let read_by_both = b.select(is_others, b.and(before, self.bytes), 0);
                let (is_shared, several) = (b.ne(read_by_both, 0), b.add(self.first_group, self.groups));
                (b.select(is_shared, several, self.group), b.select(is_shared, read_by_both, b.or(own, self.bytes)))
            }
            _ => return,
        };
        // Threads that only read a word should not fight over its cell.
        let is_same = b.and(is_current, b.and(b.eq(group, other), b.eq(bytes, before)));
        b.when(b.not(is_same), || b.store(self.at, b.join(group, b.or(self.key, bytes))));
    }
}
