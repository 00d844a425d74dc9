//! The values that statements draw on.

use scoria_core::ir::{Flags, Op, Type, Value};

use super::generator::{Features, Generator};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Kind {
    pub ty: Type,
    /// It may be any NaN, so only float operations may look at it.
    pub is_float: bool,
}

impl Kind {
    pub const BOOL: Kind = Kind::bits(Type::Bool);
    pub const WORD: Kind = Kind::bits(Type::B32);

    pub const fn bits(ty: Type) -> Self {
        Self { ty, is_float: false }
    }

    pub const fn float(ty: Type) -> Self {
        Self { ty, is_float: true }
    }
}

/// What a parameter or a variable may hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Slot {
    pub kind: Kind,
    pub uniform: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Item {
    pub value: Value,
    pub kind: Kind,
    /// Certainly the same in all invocations of the group that are running.
    pub uniform: bool,
    pub used: bool,
}

impl Item {
    pub fn new(value: Value, kind: Kind, uniform: bool) -> Self {
        Self { value, kind, uniform, used: false }
    }

    pub fn with(self, value: Value) -> Self {
        Self { value, ..self }
    }
}

impl Generator<'_, '_> {
    pub fn offer(&mut self, value: Value, kind: Kind, uniform: bool) {
        self.pool.push(Item::new(value, kind, uniform));
    }

    pub fn integer_type(&mut self) -> Type {
        if self.uses(Features::NARROW, 30) {
            return self.choose(&[Type::B8, Type::B16]);
        }
        if self.uses(Features::WIDE, 30) { Type::B64 } else { Type::B32 }
    }

    pub fn float_type(&mut self) -> Type {
        self.integer_type().clamp(Type::B16, self.limits.widest_float())
    }

    /// Any kind that a buffer can hold.
    pub fn number_kind(&mut self) -> Kind {
        if self.uses(Features::FLOATS, 35) { Kind::float(self.float_type()) } else { Kind::bits(self.integer_type()) }
    }

    pub fn kind(&mut self) -> Kind {
        if self.chance(15) { Kind::BOOL } else { self.number_kind() }
    }

    pub fn slots(&mut self, most: usize, may_be_uniform: bool) -> Vec<Slot> {
        let most = if self.uses(Features::PRESSURE, 10) { most * 6 } else { most };
        let count = self.rng.usize(..=most);
        (0..count).map(|_| Slot { kind: self.kind(), uniform: may_be_uniform && self.chance(35) }).collect()
    }

    pub fn fill(&mut self, slots: &[Slot]) -> Vec<Value> {
        slots.iter().map(|slot| self.pick(slot.kind, slot.uniform).value).collect()
    }

    pub fn offer_params(&mut self, slots: &[Slot]) {
        slots.iter().for_each(|slot| self.offer(self.b.param(slot.kind.ty), slot.kind, slot.uniform));
    }

    /// An earlier value, most often a recent one, or else a new one.
    pub fn pick(&mut self, kind: Kind, uniform: bool) -> Item {
        let suits = |item: &Item| item.kind == kind && (item.uniform || !uniform);
        let suitable: Vec<_> = (0..self.pool.len()).rev().filter(|&index| suits(&self.pool[index])).collect();
        if suitable.is_empty() || self.chance(if kind == Kind::BOOL { 50 } else { 20 }) {
            return self.fresh(kind, uniform);
        }
        let reach = if self.chance(60) { suitable.len().min(3) } else { suitable.len() };
        let index = self.choose(&suitable[..reach]);
        self.pool[index].used = true;
        self.pool[index]
    }

    /// As `pick`, and uniform often enough that whole expressions are.
    pub fn pick_any(&mut self, kind: Kind) -> Item {
        let uniform = self.chance(25);
        self.pick(kind, uniform)
    }

    /// As `pick`, and often a constant.
    pub fn second_operand(&mut self, kind: Kind, uniform: bool) -> Item {
        if kind != Kind::BOOL && self.chance(30) { self.constant(kind) } else { self.pick(kind, uniform) }
    }

    pub fn constant(&mut self, kind: Kind) -> Item {
        let ty = kind.ty;
        let value = if kind.is_float {
            let special = [0.0, -0.0, 1.0, -1.0, 2.0, 0.5, 2.5, 1e-40, 6e-8, 65504.0, 1e30, f64::INFINITY, f64::NAN];
            let number = if self.chance(40) { self.choose(&special) } else { self.rng.f64() * 20.0 - 10.0 };
            self.b.float(ty, number)
        } else {
            let (any, power) = (self.rng.u64(..), 1u64 << self.rng.u32(..ty.bits()));
            let edge = self.choose(&[0, 1, u64::MAX, ty.sign_bit(), ty.sign_bit() - 1, ty.sign_bit().wrapping_sub(5)]);
            let bits = self.choose(&[any, any % 8, any % 100, (any % 20).wrapping_neg(), power, power - 1, edge]);
            self.b.constant(ty, bits)
        };
        Item::new(value, kind, true)
    }

    /// A value made from the inputs.
    pub fn fresh(&mut self, kind: Kind, uniform: bool) -> Item {
        let b = self.b;
        if kind == Kind::BOOL {
            return self.condition(uniform);
        }
        let word = match self.rng.u32(..10) {
            _ if uniform => self.uniform_word(),
            0 => self.uniform_word(),
            1..4 => self.affine(),
            _ => self.scrambled(),
        };
        let value = if kind.is_float {
            let whole = b.convert(Op::SToF, kind.ty, b.sub(b.and(word.value, 1023), 300));
            b.binary_with(Op::FMul, whole, self.choose(&[0.25, 0.37, 0.001]), Flags::EXACT)
        } else if kind.ty == Type::B64 && self.chance(60) {
            b.join(word.value, b.mul(word.value, self.rng.u32(..)))
        } else {
            b.resize(word.value, kind.ty, self.rng.bool())
        };
        Item::new(value, kind, word.uniform)
    }

    /// A comparison that is likely to go both ways.
    fn condition(&mut self, uniform: bool) -> Item {
        let b = self.b;
        let word = if uniform || self.chance(60) { self.pick(Kind::WORD, uniform) } else { self.affine() };
        let bound = self.rng.u32(1..=self.shape.group_invocations() + 2);
        let value = match self.rng.u32(..4) {
            0 => b.binary(self.choose(&[Op::ULt, Op::SLt, Op::ULe, Op::SLe]), word.value, bound),
            1 => b.binary(self.choose(&[Op::Eq, Op::Ne]), b.and(word.value, self.choose(&[1, 2, 3, 8, 17])), 0),
            2 => b.ult(b.and(word.value, 15), self.rng.u32(1..16)),
            _ => b.slt(b.mul(word.value, self.rng.u32(..) | 1), 0),
        };
        Item::new(value, Kind::BOOL, word.uniform)
    }

    fn uniform_word(&mut self) -> Item {
        let (b, axis) = (self.b, self.choose(&[0, 0, 0, 1, 2]));
        let value = match self.rng.u32(..12) {
            0..4 => b.input(Op::GroupId, axis),
            4 => b.input(Op::GroupCount, axis),
            5 => self.constant(Kind::WORD).value,
            6 => b.udiv(b.input(Op::GlobalId, axis), self.shape.size[axis]),
            // Uniform, but no compiler can know it.
            7 if self.features.intersects(Features::BARRIERS | Features::LOADS) => {
                b.add(self.hidden_zero(), b.input(Op::GroupId, axis))
            }
            _ => self.push_word(),
        };
        Item::new(value, Kind::WORD, true)
    }

    fn scrambled(&mut self) -> Item {
        let b = self.b;
        let product = b.mul(b.add(b.input(Op::LocalIndex, 0), b.input(Op::GlobalId, 0)), self.rng.u32(..) | 1);
        Item::new(b.xor(product, b.ushr(product, 15)), Kind::WORD, false)
    }

    fn id(&mut self) -> Value {
        let (b, axis) = (self.b, self.choose(&[0, 0, 0, 0, 1, 1, 2]));
        match self.rng.u32(..8) {
            0 if self.features.contains(Features::SUBGROUPS) => {
                b.input(self.choose(&[Op::LaneIndex, Op::SubgroupId, Op::SubgroupSize]), 0)
            }
            0..2 => b.input(Op::LocalIndex, 0),
            2..4 => b.input(Op::LocalId, axis),
            4 => b.input(Op::GlobalId, axis),
            _ => self.position(axis),
        }
    }

    /// The invocation's place in the dispatch along an axis, from zero.
    pub fn position(&self, axis: usize) -> Value {
        let (id, start) = (self.b.input(Op::GlobalId, axis), self.shape.base[axis] * self.shape.size[axis]);
        if start == 0 { id } else { self.b.sub(id, start) }
    }

    /// An id as shaders shape it into an index: affine in the lane, or nearly so.
    pub fn affine(&mut self) -> Item {
        let b = self.b;
        let mut value = self.id();
        for _ in 0..self.choose(&[0, 0, 1, 1, 2, 3]) {
            let bound = self.rng.u32(1..=self.shape.invocations() + 8);
            value = match self.rng.u32(..14) {
                0..2 => b.mul(value, self.choose(&[2, 3, 4, -1, -2, 5, 8])),
                2 => b.shl(value, self.rng.u32(1..3)),
                3..5 => b.add(value, self.rng.i32(-9..20)),
                5 => b.add(value, self.choose(&[0x7fff_fffa_u32, 0x3fff_fffb, 0xffff_ffe0, 0xfffa, 0x1fff_fffd])),
                6 => b.sub(b.u32(bound), value),
                7 => b.add(value, b.and(self.pick(Kind::WORD, true).value, 31)),
                8 => b.add(b.mul(self.id(), self.choose(&[self.shape.size[0], 7, 64])), value),
                9 => b.add(b.mul(value, b.and(self.push_word(), 3)), self.id()),
                10 => b.binary(self.choose(&[Op::UMin, Op::SMin, Op::UMax]), value, bound),
                11 => b.smin(b.smax(b.sub(value, 1), 0), bound),
                12 => {
                    let op = self.choose(&[Op::UDiv, Op::URem, Op::SDiv, Op::SRem, Op::SMod]);
                    let divisor = self.choose(&[2, 3, 4, 8, 16, 24, 32, 64, bound]);
                    let variable = self.chance(30).then(|| b.add(b.and(self.push_word(), 31), 1));
                    b.binary(op, value, variable.unwrap_or(b.u32(divisor)))
                }
                _ => {
                    b.binary(self.choose(&[Op::And, Op::Xor, Op::Or, Op::UShr]), value, self.choose(&[1, 3, 7, 16, 31]))
                }
            };
        }
        Item::new(value, Kind::WORD, false)
    }

    pub fn affine_value(&mut self) {
        let item = self.affine();
        self.pool.push(item);
    }

    /// Any index at all, but most often a small one.
    pub fn index(&mut self) -> Item {
        match self.rng.u32(..10) {
            0..5 => self.affine(),
            5 => Item::new(self.b.u32(self.rng.u32(..12)), Kind::WORD, true),
            6 => self.pick_any(Kind::WORD),
            _ => {
                let word = self.pick_any(Kind::WORD);
                word.with(self.b.and(word.value, self.choose(&[3, 15, 63, 1023])))
            }
        }
    }

    pub fn index_below(&mut self, len: u32) -> Item {
        let (b, index) = (self.b, self.index());
        index.with(match self.rng.u32(..3) {
            0 => b.umin(index.value, len - 1),
            1 => b.urem(index.value, len),
            _ => b.and(index.value, (1u32 << len.ilog2()) - 1),
        })
    }

    /// The value's bits, with one pattern for every NaN.
    pub fn settled(&self, item: Item) -> Value {
        let b = self.b;
        if !item.kind.is_float {
            return item.value;
        }
        let is_nan = b.binary_with(Op::FNe, item.value, item.value, Flags::EXACT);
        b.select(is_nan, b.constant(item.kind.ty, item.kind.ty.mask() >> 1), item.value)
    }

    /// Makes the results depend on a value.
    pub fn observe(&mut self, item: Item) {
        let b = self.b;
        let bits = match item.kind {
            Kind::BOOL => b.select(item.value, b.u32(1), 0),
            _ => self.settled(item),
        };
        let ty = if item.kind == Kind::BOOL { Type::B32 } else { item.kind.ty };
        match self.digest.filter(|_| self.chance(60)) {
            Some(digest) => {
                let word = match ty {
                    Type::B64 => {
                        b.add(b.mul(b.convert(Op::High, Type::B32, bits), 3), b.resize(bits, Type::B32, false))
                    }
                    _ => b.resize(bits, Type::B32, false),
                };
                b.set(digest, b.add(b.mul(b.get(digest), 0x0100_0193), word));
            }
            None => self.output(bits, ty),
        }
    }

    pub fn observe_any(&mut self) {
        let kind = self.kind();
        let item = self.pick(kind, false);
        self.observe(item);
    }

    /// Observes what nothing has used since the pool had `mark` values, and forgets them all.
    pub fn close_scope(&mut self, mark: usize) {
        for item in self.pool.split_off(mark) {
            if !item.used || self.chance(15) {
                self.droppable(|this| this.observe(item));
            }
        }
    }

    /// Keeps more values of one sort alive than there are registers for them.
    pub fn crowd(&mut self) {
        let (kind, uniform) = (if self.chance(30) { Kind::BOOL } else { self.number_kind() }, self.chance(35));
        let mark = self.pool.len();
        for _ in 0..self.rng.u32(9..40) {
            self.droppable(|this| {
                let item = this.fresh(kind, uniform);
                this.pool.push(item);
            });
        }
        self.sequence(4);
        self.cost += 40 * self.repeats;
        self.pool[mark..].iter_mut().for_each(|item| item.used = false);
        self.close_scope(mark);
    }
}
