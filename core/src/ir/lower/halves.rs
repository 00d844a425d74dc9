//! 64-bit integer operations from 32-bit ones, for registers that have only 32-bit integer lanes.
//!
//! The builder cancels a `Join` against the halves taken of it, so a chain of these stays in halves throughout.

use crate::ir::{Builder, Class, Inst, Op, Type, Value};

/// A value equal to `inst` with no 64-bit integer arithmetic, or `None` if it has none.
///
/// It covers what [`super::expand`] leaves. Logic and `Select` stay whole unless an operand is already in halves,
/// since they also serve doubles.
pub fn split_wide(b: &Builder, inst: &Inst) -> Option<Value> {
    let [x, y, z, _] = inst.args;
    if inst.op.class() == Class::IntegerCompare && b.ty(x) == Type::B64 {
        return Some(compare(b, inst.op, b.halves(x), b.halves(y)));
    }
    if inst.ty != Type::B64 {
        return None;
    }
    let is_in_halves = inst.operands().iter().any(|&operand| b.inst(operand).op == Op::Join);
    let [low, high] = match inst.op {
        Op::ZeroExtend => [x, b.u32(0)],
        Op::SignExtend => [x, b.sshr(x, 31)],
        Op::Add | Op::Sub => {
            let ([x_low, x_high], [y_low, y_high]) = (b.halves(x), b.halves(y));
            let (low, high) = (b.binary(inst.op, x_low, y_low), b.binary(inst.op, x_high, y_high));
            let carries = if inst.op == Op::Add { b.ult(low, y_low) } else { b.ult(x_low, y_low) };
            [low, b.select(carries, b.binary(inst.op, high, 1), high)]
        }
        Op::Shl => shift(b, [Op::Shl, Op::UShr], b.halves(x), y),
        Op::UShr => {
            let [low, high] = b.halves(x);
            let [high, low] = shift(b, [Op::UShr, Op::Shl], [high, low], y);
            [low, high]
        }
        Op::And | Op::Or | Op::Xor if is_in_halves => {
            let (x, y) = (b.halves(x), b.halves(y));
            [0, 1].map(|half| b.binary(inst.op, x[half], y[half]))
        }
        Op::Select if is_in_halves => {
            let (y, z) = (b.halves(y), b.halves(z));
            [0, 1].map(|half| b.select(x, y[half], z[half]))
        }
        _ => return None,
    };
    Some(b.join(low, high))
}

fn compare(b: &Builder, op: Op, [x_low, x_high]: [Value; 2], [y_low, y_high]: [Value; 2]) -> Value {
    let same_high = b.eq(x_high, y_high);
    let (on_high, on_low) = match op {
        Op::Eq => return b.and(same_high, b.eq(x_low, y_low)),
        Op::Ne => return b.not(compare(b, Op::Eq, [x_low, x_high], [y_low, y_high])),
        Op::ULt | Op::ULe => (Op::ULt, op),
        Op::SLt => (Op::SLt, Op::ULt),
        _ => (Op::SLt, Op::ULe),
    };
    b.or(b.binary(on_high, x_high, y_high), b.and(same_high, b.binary(on_low, x_low, y_low)))
}

/// Shifts bits `onward`, out of the first half and into the second. `back` is the opposite shift.
fn shift(b: &Builder, [onward, back]: [Op; 2], [first, second]: [Value; 2], amount: Value) -> [Value; 2] {
    let amount = b.resize(amount, Type::B32, false);
    let within = b.and(amount, 31);
    let crossing = match b.as_constant(within) {
        Some(within @ 1..) => b.binary(back, first, 32 - within),
        // In two steps, since a shift by 32 gives any value.
        _ => b.binary(back, b.binary(back, first, 1), b.xor(within, 31)),
    };
    let (first, second) = (b.binary(onward, first, within), b.or(b.binary(onward, second, within), crossing));
    let is_short = b.ult(amount, 32);
    [b.select(is_short, first, 0), b.select(is_short, second, first)]
}
