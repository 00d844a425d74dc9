//! Statements in which invocations see each other's work: barriers, contended atomics and subgroup operations.

use scoria_core::ir::{Access, Flags, Inst, Op, Space, Type, Value};

use super::buffers::INTEGER_ATOMICS;
use super::generator::{Features, Generator};
use super::values::Kind;

const COUNTERS: u32 = 16;

/// A scalar for each invocation of a group, which the whole group uses in one way between two barriers.
#[derive(Clone, Copy)]
pub(super) struct Exchange {
    /// Whether the program has it at all. Every use of it is left out with it.
    kept: bool,
    /// Or else it is in the output buffer.
    is_shared: bool,
    start: i32,
    stride: u32,
    ty: Type,
    /// The atomic that all may apply for now. Without one, all may read.
    combine: Option<Op>,
}

impl Generator<'_, '_> {
    /// Gives the bytes of shared memory that the program has.
    pub fn declare_shared(&mut self) -> u32 {
        let mut bytes = 0u32;
        for _ in 0..if self.features.contains(Features::BARRIERS) { self.rng.u32(1..=4) } else { 0 } {
            let ty = self.integer_type();
            let (start, stride) = (bytes.next_multiple_of(ty.bytes()), ty.bytes() * self.choose(&[1, 1, 1, 2, 3, 4]));
            let kept = self.keeps_next();
            self.unused_shared.push(Exchange { kept, is_shared: true, start: start as i32, stride, ty, combine: None });
            bytes = start + stride * self.shape.group_invocations();
        }
        self.all_shared.clone_from(&self.unused_shared);
        bytes
    }

    /// An invocation that ends early leaves its places unwritten, yet others may read them.
    pub fn initialise_shared(&mut self) {
        if self.features.contains(Features::EARLY_END | Features::BARRIERS) {
            for exchange in self.all_shared.clone() {
                self.only_if(exchange.kept, |this| this.write_own(exchange));
            }
            self.only_if(self.all_shared.iter().any(|exchange| exchange.kept), |this| this.barrier());
        }
    }

    fn barrier(&self) {
        self.b.emit(Inst::new(Op::Barrier, Type::Void, []));
    }

    pub fn synchronise(&mut self) {
        let op = if self.together && self.chance(70) { Op::Barrier } else { Op::Fence };
        self.b.emit(Inst::new(op, Type::Void, []));
    }

    fn place(&mut self, exchange: Exchange, index: Value) -> Access {
        let (b, Exchange { start, stride, .. }) = (self.b, exchange);
        if exchange.is_shared {
            return self.indexed(Space::Shared, Value::NONE, index, stride, start);
        }
        self.in_output(b.add(b.mul(self.group_number(), self.shape.group_invocations()), index), stride, start)
    }

    fn write_own(&mut self, exchange: Exchange) {
        let (b, value) = (self.b, self.pick(Kind::bits(exchange.ty), false).value);
        b.store(self.place(exchange, b.input(Op::LocalIndex, 0)), value);
    }

    /// Each invocation writes its own place; then all may combine into any; then all may read any.
    pub fn exchange(&mut self) {
        let shared = if self.chance(85) { self.unused_shared.pop() } else { None };
        let exchange = shared.unwrap_or_else(|| {
            let ty = self.integer_type();
            let start = self.buffers.reserve(self.shape.invocations() * ty.bytes());
            Exchange { kept: true, is_shared: false, start, stride: ty.bytes(), ty, combine: None }
        });
        self.only_if(exchange.kept, |this| this.phases(exchange));
    }

    fn phases(&mut self, exchange: Exchange) {
        // Others may still be reading from the last time.
        if self.repeats > 1 || !self.in_entry {
            self.barrier();
        }
        self.write_own(exchange);
        let combines = self.limits.atomic_types().contains(&exchange.ty) && self.uses(Features::ATOMICS, 50);
        let combining = combines.then(|| Exchange { combine: Some(self.choose(INTEGER_ATOMICS)), ..exchange });
        for phase in combining.into_iter().chain([exchange]) {
            self.barrier();
            self.exchanges.push(phase);
            self.droppable(|this| this.access_phase(phase));
            self.sequence(4);
            self.exchanges.pop();
        }
    }

    pub fn access_exchange(&mut self) {
        let phase = self.choose(&self.exchanges.clone());
        self.access_phase(phase);
    }

    fn access_phase(&mut self, phase: Exchange) {
        let (index, kind) = (self.index_below(self.shape.group_invocations()), Kind::bits(phase.ty));
        let access = self.place(phase, index.value);
        match phase.combine {
            Some(combine) => {
                let value = self.pick_any(kind).value;
                self.atomic(combine, phase.ty, access, value);
            }
            None => self.offer(self.b.load(phase.ty, access), kind, index.uniform),
        }
    }

    /// A commutative atomic on counters that the whole dispatch shares.
    pub fn count(&mut self) {
        let (b, ty) = (self.b, self.integer_type().clamp(Type::B32, *self.limits.atomic_types().end()));
        let counters = |this: &mut Self, index: Value| {
            let start = this.buffers.reserve(COUNTERS * ty.bytes());
            this.in_output(index, ty.bytes(), start)
        };
        let index = self.index_below(COUNTERS).value;
        let access = counters(self, index);
        if self.chance(70) {
            let (combine, value) = (self.choose(INTEGER_ATOMICS), self.second_operand(Kind::bits(ty), false).value);
            self.atomic(combine, ty, access, value);
            return;
        }
        // Who gets which ticket is open, but the set of tickets is not.
        let step = b.constant(ty, self.choose(&[1, 1, 3]));
        let ticket = self.atomic(Op::Add, ty, access, step);
        let tally = counters(self, b.and(b.resize(ticket, Type::B32, false), COUNTERS - 1));
        self.atomic(Op::Add, ty, tally, b.mul(ticket, ticket));
    }

    fn ballot(&self, condition: Value) -> Value {
        self.b.emit(Inst::new(Op::Ballot, Type::B32, [condition]))
    }

    pub fn subgroup(&mut self) {
        let (b, kind) = (self.b, self.kind());
        let value = self.pick_any(kind).value;
        let shuffle = |lane: Value| b.emit(Inst::new(Op::Shuffle, kind.ty, [value, lane]));
        let result = match self.rng.u32(..6) {
            0 => {
                let condition = self.pick_any(Kind::BOOL).value;
                return self.offer(self.ballot(condition), Kind::WORD, false);
            }
            1 => shuffle(b.unary(Op::TrailingZeros, self.ballot(b.bool(true)))),
            2 => {
                let lane = b.and(self.index().value, b.sub(b.input(Op::SubgroupSize, 0), 1));
                let is_active = b.ne(b.and(b.ushr(self.ballot(b.bool(true)), lane), 1), 0);
                b.select(is_active, shuffle(lane), value)
            }
            _ => self.combine_lanes(kind, value),
        };
        self.offer(result, kind, false);
    }

    fn combine_lanes(&mut self, kind: Kind, value: Value) -> Value {
        let b = self.b;
        let (combine, value) = if kind.is_float {
            // Halves, ones and twos combine exactly in any order, except in products of 16 bits.
            let choices = [Op::FAdd, Op::FMin, Op::FMax, Op::FMul];
            let combine = self.choose(&choices[..if kind.ty == Type::B16 { 3 } else { 4 }]);
            let above = |bound: f64| b.binary_with(Op::FLt, b.float(kind.ty, bound), value, Flags::EXACT);
            (combine, b.select(above(20.0), b.float(kind.ty, 2.0), b.select(above(0.0), b.float(kind.ty, 0.5), 1.0)))
        } else if kind == Kind::BOOL {
            (self.choose(&[Op::And, Op::Or, Op::Xor]), value)
        } else {
            (if self.chance(10) { Op::Mul } else { self.choose(INTEGER_ATOMICS) }, value)
        };
        let op = self.choose(&[Op::Reduce, Op::Reduce, Op::InclusiveScan, Op::ExclusiveScan]);
        let cluster = if op == Op::Reduce { self.choose(&[0, 0, 0, 1, 2, 4, 8]) } else { 0 };
        b.emit(Inst::new(op, kind.ty, [value]).with_combine(combine).with_imm(cluster))
    }
}
