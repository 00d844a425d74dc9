//! 64-bit arithmetic. Gen9 adds, shifts, compares and converts at that width, and has the basic operations on
//! doubles. Gen11 has nothing.

use super::{VECTOR, end_with, leave, leave_if, lists, repeat_until};
use crate::abi::gen9::Part;
use crate::ir::lower::{expand, split_wide};
use crate::ir::{Builder, Class, Flags, Inst, Module, Op, Rewriter, Type, Value};
use crate::storage::{Arena, Exhausted};

const TWO_TO_32: f64 = (1u64 << 32) as f64;
/// From here on every double is whole.
const TWO_TO_52: f64 = (1u64 << 52) as f64;

/// Leaves what Gen9 has, but for its conversions on a part without them.
pub fn expand_wide<'w>(source: &Module<'w>, out: &Builder<'w>, mut arena: Arena, part: Part) -> Result<(), Exhausted> {
    Rewriter::new(source, out, &mut arena)?.replace_all(|_, inst| {
        let x = inst.args[0];
        match inst.op {
            Op::SToF | Op::UToF if !part.has_doubles() && out.ty(x) == Type::B64 => Some(to_single(out, inst.op, x)),
            _ if inst.ty != Type::B64 => None,
            Op::FToS | Op::FToU if !part.has_doubles() => Some(from_single(out, x)),
            Op::UDiv | Op::SDiv | Op::URem | Op::SRem => Some(divide(out, inst)),
            Op::Floor | Op::Ceil | Op::Trunc | Op::RoundEven => Some(round(out, inst.op, x)),
            op if matches!(op.class(), Class::Integer | Class::Float) => expand(out, inst, VECTOR),
            _ => None,
        }
    })
}

/// Leaves no 64-bit value but the `Join`s that are addresses.
pub fn split_pairs<'w>(source: &Module<'w>, out: &Builder<'w>, arena: Arena) -> Result<(), Exhausted> {
    lists::rewrite(source, out, arena, Type::B64, |_, inst| {
        let [condition, x, y, _] = inst.args;
        if inst.op != Op::Select || inst.ty != Type::B64 {
            return split_wide(out, inst);
        }
        let (x, y) = (out.halves(x), out.halves(y));
        Some(out.join(out.select(condition, x[0], y[0]), out.select(condition, x[1], y[1])))
    })
}

fn negate_if(b: &Builder, condition: Value, x: Value) -> Value {
    b.select(condition, b.neg(x), x)
}

fn to_single(b: &Builder, op: Op, x: Value) -> Value {
    let is_negative = if op == Op::SToF { b.slt(x, 0) } else { b.bool(false) };
    let magnitude = negate_if(b, is_negative, x);
    let excess = b.sub(b.u32(32), b.unary(Op::LeadingZeros, b.halves(magnitude)[1]));
    let amount = b.resize(excess, Type::B64, false);
    let kept = b.ushr(magnitude, amount);
    // The last bit says whether any was dropped, which is all that rounding needs of them.
    let word = b.or(b.halves(kept)[0], b.select(b.eq(b.shl(kept, amount), magnitude), b.u32(0), 1));
    let scaled = b.add(b.convert(Op::UToF, Type::B32, word), b.shl(excess, f32::MANTISSA_DIGITS - 1));
    b.select(is_negative, b.fneg(scaled), scaled)
}

fn from_single(b: &Builder, x: Value) -> Value {
    let high = b.trunc(b.fmul(b.fabs(x), 1.0 / TWO_TO_32));
    let [low, high] = [b.fma(high, -TWO_TO_32, b.fabs(x)), high].map(|half| b.convert(Op::FToU, Type::B32, half));
    negate_if(b, b.flt(x, 0.0), b.join(low, high))
}

fn divide(b: &Builder, inst: &Inst) -> Value {
    let [x, y, ..] = inst.args;
    let is_remainder = matches!(inst.op, Op::URem | Op::SRem);
    let is_negative = |value| if matches!(inst.op, Op::SDiv | Op::SRem) { b.slt(value, 0) } else { b.bool(false) };
    let [dividend, divisor] = [x, y].map(|value| negate_if(b, is_negative(value), value));

    let done = b.begin_block();
    let ([dividend_low, dividend_high], [divisor_low, divisor_high]) = (b.halves(dividend), b.halves(divisor));
    leave_if(b, b.eq(b.or(dividend_high, divisor_high), 0), done, || {
        let op = if is_remainder { Op::URem } else { Op::UDiv };
        [b.resize(b.binary(op, dividend_low, divisor_low), Type::B64, false)]
    });
    // Long division. The quotient's bits enter the dividend as its own leave it.
    let start = [dividend, b.constant(Type::B64, 0), b.u32(64)];
    let [quotient, remainder, _] = repeat_until(b, start, |[bits, remainder, rounds]| {
        let remainder = b.or(b.shl(remainder, 1), b.ushr(bits, 63));
        let (goes, bits, rounds) = (b.ule(divisor, remainder), b.shl(bits, 1), b.sub(rounds, 1));
        let next = [b.select(goes, b.or(bits, 1), bits), b.select(goes, b.sub(remainder, divisor), remainder), rounds];
        (next, b.eq(rounds, 0))
    });
    leave(b, done, [if is_remainder { remainder } else { quotient }]);
    let magnitude = end_with(b, Type::B64);
    negate_if(b, if is_remainder { is_negative(x) } else { b.xor(is_negative(x), is_negative(y)) }, magnitude)
}

fn round(b: &Builder, op: Op, x: Value) -> Value {
    let add = |x, y: f64| b.binary_with(Op::FAdd, x, y, Flags::EXACT);
    let with_sign = |value| b.or(b.fabs(value), b.and(x, Type::B64.sign_bit()));
    let magnitude = add(add(b.fabs(x), TWO_TO_52), -TWO_TO_52);
    let nearest = with_sign(magnitude);
    let whole = match op {
        Op::Floor => b.select(b.flt(x, nearest), add(nearest, -1.0), nearest),
        Op::Ceil => b.select(b.flt(nearest, x), add(nearest, 1.0), nearest),
        Op::Trunc => b.select(b.flt(b.fabs(x), magnitude), add(magnitude, -1.0), magnitude),
        _ => magnitude,
    };
    b.select(b.flt(b.fabs(x), TWO_TO_52), with_sign(whole), x)
}
