//! Atomics. One thread runs a whole group, so those on shared memory need no lock.

use core::mem::offset_of;

use super::Vectoriser;
use super::place::Place;
use crate::abi::{GroupRun, HOST_LOCK_BYTES, HOST_MEMORY, KernelArguments};
use crate::ir::{Access, Flags, Inst, Op, Space, Type, Value, identity};
use crate::simd::frame::Pointer;

/// How an atomic gets at memory.
#[derive(Clone, Copy)]
pub(super) enum Route {
    Locked,
    Plain,
    /// Plainly, in what stands in for the buffer.
    Copy(Pointer),
}

fn reaches_other_threads(inst: &Inst) -> bool {
    inst.is_access() && matches!(inst.space, Space::Buffer | Space::Address)
}

pub(super) fn is_locked(inst: &Inst) -> bool {
    reaches_other_threads(inst) && !matches!(inst.op, Op::Load | Op::Store)
}

pub(super) fn may_be_atomic(store: &Inst) -> bool {
    reaches_other_threads(store) && store.flags.contains(Flags::VOLATILE) && store.stored >= Type::B32
}

impl Vectoriser<'_, '_> {
    /// A plain store could be lost between the read and the write of an atomic that holds a lock.
    pub(super) fn atomic_store(&mut self, old: Value) -> Value {
        let (b, inst) = (self.b, Inst { ty: self.source[old].stored, ..self.source[old] });
        let (accesses, [values]) = (self.spread_access(old), self.spread([inst.args[2]]));
        self.each_lane(|lane| {
            let value = b.resize(values.get(b, lane), inst.ty, false);
            self.scalar_atomic(&inst, accesses.get(b, lane), Route::Locked, [value, Value::NONE], |_| value);
        });
        Value::NONE
    }

    pub(super) fn atomic(&mut self, old: Value) -> Value {
        let (b, inst) = (self.b, self.source[old]);
        let one_place = inst.args[..2].iter().all(|&operand| self.uniformity.is_uniform(operand));
        // Floats would round otherwise than in any order of single atomics.
        if one_place && inst.op == Op::Atomic && !matches!(inst.combine, Op::FAdd | Op::FMul) {
            return self.combined_atomic(old);
        }
        if one_place && inst.op == Op::Atomic && !self.used[old.index()] {
            self.folded_atomic(old);
            return Value::NONE;
        }
        let (accesses, operands) = (self.spread_access(old), self.spread([inst.args[2], inst.args[3]]));
        self.with_route(&inst, |route| {
            // A locked instruction waits out its own cache miss before the next can start one.
            if matches!(route, Route::Locked) && !one_place {
                self.each_lane(|lane| {
                    let place = self.locate(accesses.get(b, lane)).unchecked(b);
                    place.apply(b, Op::Prefetch, Type::Void, Type::B8, &[]);
                });
            }
            self.each_lane_giving(old, |lane| {
                let [value, expected] = operands.map(|operand| operand.get(b, lane));
                let combine = |held| b.binary_with(inst.combine, held, value, Flags::EXACT);
                self.scalar_atomic(&inst, accesses.get(b, lane), route, [value, expected], combine)
            })
        })
    }

    /// Runs `update` without a lock where no other thread can tell: on the run's own copy of the buffer, or when alone.
    fn with_route(&self, inst: &Inst, update: impl Fn(Route) -> Value) -> Value {
        if inst.space == Space::Shared {
            return update(Route::Plain);
        }
        let (b, result) = (self.b, self.b.variable(inst.ty));
        let run = |route| {
            let held = update(route);
            b.set(result, if held == Value::NONE { b.undef(inst.ty) } else { held });
        };
        let is_alone = b.ne(Pointer::run(b).at(offset_of!(GroupRun, is_alone) as i32).read(b, Type::B32), 0);
        let in_place = || b.branch(is_alone, || run(Route::Plain), || run(Route::Locked), Flags::empty());
        match self.tally_of(inst) {
            Some((is_private, copy)) => b.branch(is_private, || run(Route::Copy(copy)), in_place, Flags::empty()),
            // A card has many threads, and is never alone for long.
            None if self.target.is_card() => return update(Route::Locked),
            None => in_place(),
        }
        b.get(result)
    }

    fn each_lane_giving(&self, old: Value, body: impl FnOnce(Value) -> Value) -> Value {
        if self.used[old.index()] {
            return self.collect_lanes(self.source.ty(old), body);
        }
        self.each_lane(|lane| _ = body(lane));
        Value::NONE
    }

    /// Combines the lanes' values first, and touches memory once.
    fn combined_atomic(&mut self, old: Value) -> Value {
        let (b, inst, access) = (self.b, self.source[old], self.access_of(old));
        let [values] = self.spread([inst.args[2]]);
        let total = b.variable(inst.ty);
        b.set(total, identity(inst.combine, inst.ty));
        let mut before = Value::NONE;
        if inst.combine == Op::Add && self.uniformity.is_uniform(inst.args[2]) && !self.used[old.index()] {
            let count = b.unary(Op::BitCount, self.query(Op::MaskBits, Type::B32, self.mask));
            b.set(total, b.mul(self.lanes(inst.args[2]), b.resize(count, inst.ty, false)));
        } else {
            before = self.each_lane_giving(old, |lane| {
                let so_far = b.get(total);
                b.set(total, b.binary(inst.combine, so_far, values.get(b, lane)));
                so_far
            });
        }
        let total = b.get(total);
        let combine = |held| b.binary(inst.combine, held, total);
        let held =
            self.with_route(&inst, |route| self.scalar_atomic(&inst, access, route, [total, Value::NONE], combine));
        if before == Value::NONE {
            return before;
        }
        let result = b.binary(inst.combine, held, before);
        b.select(self.locate(access).fits(b, inst.ty.bytes()), result, 0)
    }

    /// Applies the lanes' values one after another, all within one update of memory.
    fn folded_atomic(&mut self, old: Value) {
        let (b, inst, access) = (self.b, self.source[old], self.access_of(old));
        let [values] = self.spread([inst.args[2]]);
        self.scalar_atomic(&inst, access, Route::Locked, [Value::NONE; 2], |held| {
            let total = b.variable(inst.ty);
            b.set(total, held);
            self.each_lane(|lane| {
                b.set(total, b.binary_with(inst.combine, b.get(total), values.get(b, lane), Flags::EXACT));
            });
            b.get(total)
        });
    }

    /// `combine` gives what an `Op::Atomic` leaves in memory.
    pub(super) fn scalar_atomic(
        &self,
        inst: &Inst,
        access: Access,
        route: Route,
        [value, expected]: [Value; 2],
        combine: impl Fn(Value) -> Value,
    ) -> Value {
        let (b, ty) = (self.b, inst.ty);
        let place = self.locate(Access { flags: Flags::VOLATILE, ..access });
        let result = b.variable(ty);
        b.set(result, 0);
        b.when(place.fits(b, ty.bytes()), || {
            let at =
                Place { start: if let Route::Copy(copy) = route { copy } else { place.start }, ..place }.unchecked(b);
            let plainly = || {
                let held = at.read(b, ty);
                let new = match inst.op {
                    Op::Atomic => combine(held),
                    Op::CompareExchange => b.select(b.eq(held, expected), value, held),
                    _ => value,
                };
                at.write(b, ty, new);
                b.set(result, held);
            };
            let locked = || match inst.op {
                Op::Store => at.write(b, ty, value),
                Op::Exchange => b.set(result, at.apply(b, Op::LockedExchange, ty, ty, &[value])),
                Op::CompareExchange => b.set(result, self.compare_exchange(at, value, expected)),
                _ if inst.combine == Op::Add => b.set(result, at.apply(b, Op::LockedAdd, ty, ty, &[value])),
                _ => b.set(result, self.update(at, ty, &combine)),
            };
            if access.space == Space::Shared || !matches!(route, Route::Locked) {
                plainly();
            } else if self.target.is_card() {
                // A buffer lies in one kind of memory, so its start decides for all of it.
                let region = b.ushr(place.start.address(b), HOST_MEMORY.start.ilog2());
                b.mostly(b.ne(region, 1), locked, || self.with_host_lock(at, plainly));
            } else {
                locked();
            }
        });
        b.get(result)
    }

    /// No locked instruction crosses the link to the host, so the card's threads agree through a lock of their own.
    fn with_host_lock(&self, at: Pointer, update: impl FnOnce()) {
        const _: () = assert!(HOST_MEMORY.start.is_power_of_two() && HOST_MEMORY.end == 2 * HOST_MEMORY.start);
        const LINE_BYTES: u32 = 64;
        let b = self.b;
        let locks = Pointer::arguments(b).at(offset_of!(KernelArguments, host_locks) as i32).read(b, Type::B64);
        // Each eight bytes have the next lock, so that atomics of either width agree.
        let line = b.and(b.shl(b.resize(at.address(b), Type::B32, false), 3), HOST_LOCK_BYTES as u32 - LINE_BYTES);
        let lock = Pointer::new(b, Space::Address, locks, Flags::VOLATILE).with_index(line);
        let taken = b.begin_block();
        b.begin_loop(Flags::BOUNDED);
        b.jump_if(b.eq(self.compare_exchange(lock, b.u32(1), b.u32(0)), 0), taken);
        b.repeat();
        b.end();
        b.end();
        update();
        lock.write(b, Type::B32, b.u32(0));
    }

    /// One that would fail is only a load, which leaves the cache line shared.
    fn compare_exchange(&self, at: Pointer, value: Value, expected: Value) -> Value {
        let (b, ty) = (self.b, self.b.ty(value));
        let held = b.variable(ty);
        b.set(held, at.read(b, ty));
        b.when(b.eq(b.get(held), expected), || {
            b.set(held, at.apply(b, Op::LockedCompareExchange, ty, ty, &[value, expected]));
        });
        b.get(held)
    }

    fn update(&self, at: Pointer, ty: Type, combine: impl FnOnce(Value) -> Value) -> Value {
        let (b, seen) = (self.b, self.b.variable(ty));
        b.set(seen, at.read(b, ty));
        let done = b.begin_block();
        b.begin_loop(Flags::BOUNDED);
        let expected = b.get(seen);
        let new = combine(expected);
        // An update that changes nothing and releases nothing is only a load too.
        if !self.layout.has_fences {
            b.jump_if(b.eq(new, expected), done);
        }
        b.set(seen, at.apply(b, Op::LockedCompareExchange, ty, ty, &[new, expected]));
        b.jump_if(b.eq(b.get(seen), expected), done);
        b.repeat();
        b.end();
        b.end();
        b.get(seen)
    }
}
