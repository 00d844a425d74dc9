//! Statements that compute one value from others.

use scoria_core::ir::{Flags, Inst, Op, Type, Value};

use super::generator::{Features, Generator};
use super::values::{Item, Kind};
use Op::*;

const INTEGER: &[Op] = &[Add, Add, Sub, Mul, UMulHigh, SMulHigh, UMin, UMax, SMin, SMax, And, Or, Xor, Xor];
const INTEGER_UNARY: &[Op] = &[BitCount, BitReverse, LeadingZeros, TrailingZeros];
const INTEGER_COMPARE: &[Op] = &[Eq, Ne, ULt, ULe, SLt, SLe];
const FLOAT: &[Op] = &[FAdd, FAdd, FSub, FMul, FMul, FDiv, Fma, Fma, FMin, FMax];
const FLOAT_UNARY: &[Op] = &[FNeg, FAbs, Sqrt, Floor, Ceil, Trunc, RoundEven];
const FLOAT_COMPARE: &[Op] = &[FEq, FNe, FLt, FLe];

impl Generator<'_, '_> {
    /// A run of steps, which tend to feed each other.
    pub fn arithmetic(&mut self) {
        let (uniform, floats) = (self.chance(25), self.uses(Features::FLOATS, 65));
        for _ in 0..self.choose(&[1, 2, 4, 8]) {
            self.droppable(|this| {
                let item = if floats { this.float_step(uniform) } else { this.integer_step(uniform) };
                this.pool.push(Item { used: false, ..item });
            });
        }
    }

    /// One of `ops` on operands of one kind.
    fn apply(&mut self, ops: &[Op], kind: Kind, uniform: bool) -> Item {
        let op = self.limits.op(self.choose(ops));
        let mut operands = vec![self.pick(kind, uniform)];
        operands.extend((1..op.operand_count()).map(|_| self.second_operand(kind, uniform)));
        if self.chance(25) {
            operands.reverse();
        }
        let result = if op.is_comparison() { Kind::BOOL } else { kind };
        let mut inst =
            Inst::new(op, result.ty, []).with_flags(if kind.is_float { Flags::EXACT } else { Flags::empty() });
        inst.args.iter_mut().zip(&operands).for_each(|(arg, operand)| *arg = operand.value);
        Item::new(self.b.emit(inst), result, operands.iter().all(|operand| operand.uniform))
    }

    fn integer_step(&mut self, uniform: bool) -> Item {
        let (b, kind) = (self.b, Kind::bits(self.integer_type()));
        match self.rng.u32(..20) {
            0..7 => self.apply(INTEGER, kind, uniform),
            7 => self.apply(INTEGER_UNARY, kind, uniform),
            8..10 => self.apply(INTEGER_COMPARE, kind, uniform),
            10 => self.apply(&[And, Or, Xor], Kind::BOOL, uniform),
            11 => {
                let kind = self.choose(&[kind, Kind::BOOL]);
                let item = self.pick(kind, uniform);
                item.with(b.not(item.value))
            }
            12..14 => self.shift(kind, uniform),
            14 => self.divide(kind, uniform),
            15..17 => {
                let kind = self.kind();
                let condition = self.pick_any(Kind::BOOL);
                let [x, y] = [(); 2].map(|()| self.second_operand(kind, uniform));
                Item::new(
                    b.select(condition.value, x.value, y.value),
                    kind,
                    condition.uniform && x.uniform && y.uniform,
                )
            }
            17 if self.features.contains(Features::WIDE) => {
                let (wide, low) = (self.pick(Kind::bits(Type::B64), uniform), self.pick(Kind::WORD, uniform));
                let high = Item::new(b.convert(High, Type::B32, wide.value), Kind::WORD, wide.uniform);
                let joined = Item::new(b.join(low.value, high.value), wide.kind, low.uniform && high.uniform);
                self.choose(&[high, joined])
            }
            _ => {
                let (item, to) = (self.pick(kind, uniform), self.integer_type());
                Item::new(b.resize(item.value, to, self.rng.bool()), Kind::bits(to), item.uniform)
            }
        }
    }

    /// Either makes the second operand valid first, or runs on any and discards what it gives for the invalid.
    fn partial(&mut self, op: Op, x: Item, y: Item, is_valid: Value, valid: Value) -> Item {
        let b = self.b;
        let value = match self.chance(25) {
            true => b.select(is_valid, b.binary(op, x.value, y.value), 7),
            false => b.binary(op, x.value, valid),
        };
        Item::new(value, x.kind, x.uniform && y.uniform)
    }

    fn shift(&mut self, kind: Kind, uniform: bool) -> Item {
        let (b, op, width) = (self.b, self.choose(&[Shl, UShr, SShr]), kind.ty.bits());
        let x = self.pick(kind, uniform);
        if self.rng.bool() {
            return x.with(b.binary(op, x.value, self.rng.u32(..width)));
        }
        let amount = self.pick_any(kind);
        self.partial(op, x, amount, b.ult(amount.value, width), b.and(amount.value, width - 1))
    }

    fn divide(&mut self, kind: Kind, uniform: bool) -> Item {
        let (b, op) = (self.b, self.choose(&[UDiv, URem, SDiv, SRem, SMod]));
        let x = self.pick(kind, uniform);
        let y = if self.rng.bool() { self.constant(kind) } else { self.pick_any(kind) };
        let is_valid = match op {
            UDiv | URem => b.ne(y.value, 0),
            _ => b.ult(b.constant(kind.ty, 1), b.add(y.value, 1)),
        };
        self.partial(op, x, y, is_valid, b.select(is_valid, y.value, 3))
    }

    fn float_step(&mut self, uniform: bool) -> Item {
        let (b, kind) = (self.b, Kind::float(self.float_type()));
        match self.rng.u32(..20) {
            0..8 => self.apply(FLOAT, kind, uniform),
            8..11 => self.apply(FLOAT_UNARY, kind, uniform),
            11..13 => self.apply(FLOAT_COMPARE, kind, uniform),
            13 => {
                let item = self.pick(kind, uniform);
                Item::new(self.settled(item), Kind::bits(kind.ty), item.uniform)
            }
            14 => Item { kind, ..self.pick(Kind::bits(kind.ty), uniform) },
            15 => {
                let from = Kind::bits(self.integer_type());
                let (item, op) = (self.pick(from, uniform), self.choose(&[SToF, UToF]));
                self.converted(op, item, kind, Flags::empty())
            }
            16..18 => self.float_to_integer(kind, uniform),
            18 if self.rng.bool() => {
                let word = self.pick(Kind::WORD, uniform);
                self.converted(FromHalf, word, Kind::float(Type::B32), Flags::empty())
            }
            _ => {
                let (item, to) = (self.pick(kind, uniform), self.float_type());
                let rounding = self.choose(&[Flags::empty(), Flags::TOWARD_ZERO]);
                match (kind.ty, to) {
                    (Type::B32, Type::B32) => {
                        let half = self.converted(ToHalf, item, Kind::WORD, rounding);
                        half.with(b.select(
                            b.binary_with(FEq, item.value, item.value, Flags::EXACT),
                            half.value,
                            0x7e00,
                        ))
                    }
                    (from, to) if from == to => item,
                    (_, Type::B16) => self.converted(FToF, item, Kind::float(to), rounding),
                    _ => self.converted(FToF, item, Kind::float(to), Flags::empty()),
                }
            }
        }
    }

    fn converted(&self, op: Op, item: Item, to: Kind, flags: Flags) -> Item {
        Item::new(self.b.emit(Inst::new(op, to.ty, [item.value]).with_flags(flags | Flags::EXACT)), to, item.uniform)
    }

    fn float_to_integer(&mut self, kind: Kind, uniform: bool) -> Item {
        let (b, to, signed) = (self.b, self.integer_type(), self.rng.bool());
        let item = self.pick(kind, uniform);
        let most = 0.99 * f64::from(to.bits() - u32::from(signed)).exp2();
        let most = if kind.ty == Type::B16 { most.min(65_000.0) } else { most };
        // Scaling reaches the top of the range; the first bound also replaces NaN.
        let scaled = b.binary_with(FMul, item.value, self.choose(&[1.0, 1.0, most / 64.0]), Flags::EXACT);
        let raised = b.binary_with(FMax, scaled, if signed { -most } else { 0.0 }, Flags::EXACT);
        let clamped = item.with(b.binary_with(FMin, raised, most, Flags::EXACT));
        self.converted(if signed { FToS } else { FToU }, clamped, Kind::bits(to), Flags::empty())
    }
}
