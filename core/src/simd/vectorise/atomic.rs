//! Atomics. One thread runs a whole group, so those on shared memory need no lock.

use super::Vectoriser;
use super::place::Place;
use crate::ir::{Access, Flags, Inst, Op, Space, Type, Value, identity};
use crate::simd::frame::Pointer;

impl Vectoriser<'_, '_> {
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
        self.with_tally(&inst, |copy| {
            // A locked instruction waits out its own cache miss before the next can start one.
            if inst.space != Space::Shared && copy.is_none() && !one_place {
                self.each_lane(|lane| {
                    let place = self.locate(accesses.get(b, lane)).unchecked(b);
                    place.apply(b, Op::Prefetch, Type::Void, Type::B8, &[]);
                });
            }
            self.each_lane_giving(old, |lane| {
                let [value, expected] = operands.map(|operand| operand.get(b, lane));
                let combine = |held| b.binary_with(inst.combine, held, value, Flags::EXACT);
                self.scalar_atomic(&inst, accesses.get(b, lane), copy, [value, expected], combine)
            })
        })
    }

    /// Runs `update` on the run's own copy of the buffer, where there is one in use.
    fn with_tally(&self, inst: &Inst, update: impl Fn(Option<Pointer>) -> Value) -> Value {
        let Some((is_private, copy)) = self.tally_of(inst) else { return update(None) };
        self.b.branch(is_private, || _ = update(Some(copy)), || _ = update(None), Flags::empty());
        Value::NONE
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
            self.with_tally(&inst, |copy| self.scalar_atomic(&inst, access, copy, [total, Value::NONE], combine));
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
        self.scalar_atomic(&inst, access, None, [Value::NONE; 2], |held| {
            let total = b.variable(inst.ty);
            b.set(total, held);
            self.each_lane(|lane| {
                b.set(total, b.binary_with(inst.combine, b.get(total), values.get(b, lane), Flags::EXACT));
            });
            b.get(total)
        });
    }

    /// `combine` gives what an `Op::Atomic` leaves in memory. `copy` stands in for the buffer.
    pub(super) fn scalar_atomic(
        &self,
        inst: &Inst,
        access: Access,
        copy: Option<Pointer>,
        [value, expected]: [Value; 2],
        combine: impl FnOnce(Value) -> Value,
    ) -> Value {
        let (b, ty) = (self.b, inst.ty);
        let place = self.locate(Access { flags: Flags::VOLATILE, ..access });
        let result = b.variable(ty);
        b.set(result, 0);
        b.when(place.fits(b, ty.bytes()), || {
            let at = Place { start: copy.unwrap_or(place.start), ..place }.unchecked(b);
            let held = match inst.op {
                op if access.space == Space::Shared || copy.is_some() => {
                    let held = at.read(b, ty);
                    let new = match op {
                        Op::Atomic => combine(held),
                        Op::Exchange => value,
                        _ => b.select(b.eq(held, expected), value, held),
                    };
                    at.write(b, ty, new);
                    held
                }
                Op::Exchange => at.apply(b, Op::LockedExchange, ty, ty, &[value]),
                Op::CompareExchange => self.compare_exchange(at, value, expected),
                _ if inst.combine == Op::Add => at.apply(b, Op::LockedAdd, ty, ty, &[value]),
                _ => self.update(at, ty, combine),
            };
            b.set(result, held);
        });
        b.get(result)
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
