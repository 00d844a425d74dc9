//! Algebraic rules, applied as instructions are built. Every rule makes the code cheaper or more canonical.
//!
//! Canonical means that a constant operand comes second, and that a constant addend is outermost, where an access
//! can take it as its displacement.

use super::{Access, Builder, Class, Flags, Inst, Op, Space, Type, Value, float_bits, float_value};

/// Gives a value that equals `inst`, or leaves `inst` in canonical form.
pub(super) fn simplify(b: &Builder, inst: &mut Inst) -> Option<Value> {
    // Constants sort after all other values.
    if inst.op.is_commutative() && inst.args[0] > inst.args[1] {
        inst.args.swap(0, 1);
    }
    match inst.op.class() {
        Class::Integer => integer(b, inst),
        Class::Bitwise => bitwise(b, inst),
        Class::IntegerCompare => compare(b, inst),
        Class::Float => float(b, inst),
        Class::Convert if inst.op == Op::Select => select(b, inst),
        Class::Convert => convert(b, inst),
        _ if inst.is_access() => access(b, inst),
        // Moving the lanes of a constant changes nothing.
        _ if inst.op == Op::Permute => Some(inst.args[0]).filter(|words| words.is_constant()),
        _ if inst.op == Op::QuadShuffle => quad_shuffle(b, inst),
        _ => None,
    }
}

/// Reaches through earlier shuffles where one can do the work of all, so that a transpose undoes a transpose.
fn quad_shuffle(b: &Builder, inst: &mut Inst) -> Option<Value> {
    const MAX_DEPTH: usize = 3;
    let source = |shuffle: &Inst, lane: u64| (shuffle.args[lane as usize / 2], shuffle.imm >> (2 * lane) & 3);
    let origins = [0, 1, 2, 3].map(|lane| {
        (0..MAX_DEPTH).fold(source(inst, lane), |(words, lane), _| match b.inst(words) {
            earlier if earlier.op == Op::QuadShuffle => source(&earlier, lane),
            _ => (words, lane),
        })
    });
    let [(low, _), (second, _), (high, _), (fourth, _)] = origins;
    if (low, high) != (second, fourth) {
        return None;
    }
    (inst.args[0], inst.args[1]) = (low, high);
    inst.imm = origins.iter().rev().fold(0, |pattern, (_, lane)| pattern << 2 | lane);
    (low == high && (low.is_constant() || inst.imm == 0b11_10_01_00)).then_some(low)
}

/// Splits `op(x, constant)`.
fn with_constant(b: &Builder, value: Value, op: Op) -> Option<(Value, u64)> {
    b.inspect(|module| {
        let inst = &module[value];
        (inst.op == op).then(|| module.constant(inst.args[1])).flatten().map(|constant| (inst.args[0], constant))
    })
}

/// Splits `x * constant`, in either spelling.
fn scaled(b: &Builder, value: Value) -> Option<(Value, u64)> {
    let shifted = || with_constant(b, value, Op::Shl).map(|(x, amount)| (x, 1u64.wrapping_shl(amount as u32)));
    with_constant(b, value, Op::Mul).or_else(shifted)
}

fn negated(b: &Builder, value: Value) -> Option<Value> {
    with_constant(b, value, Op::Xor).filter(|&(_, bits)| bits == b.ty(value).mask()).map(|(x, _)| x)
}

/// The bits that `value` may have set, judging by the instruction that makes it.
pub(crate) fn possible_bits(b: &Builder, value: Value) -> u64 {
    let inst = b.inst(value);
    match (inst.op, b.as_constant(inst.args[1])) {
        (Op::And, Some(bits)) => bits,
        (Op::UMin | Op::URem, Some(limit @ 1..)) => u64::MAX >> limit.leading_zeros(),
        (Op::UShr, Some(amount)) if amount < inst.ty.bits().into() => inst.ty.mask() >> amount,
        (Op::ZeroExtend, _) => b.ty(inst.args[0]).mask(),
        (Op::Load, _) => inst.stored.mask(),
        _ => inst.ty.mask(),
    }
}

/// How many low bits of `value` are surely zero, judging by a few of the instructions that make it.
fn low_zeros(b: &Builder, value: Value, depth: u32) -> u32 {
    let inst = b.inst(value);
    let of = |position: usize| depth.checked_sub(1).map_or(0, |depth| low_zeros(b, inst.args[position], depth));
    match (inst.op, b.as_constant(inst.args[1])) {
        (Op::Const, _) => inst.imm.trailing_zeros(),
        (Op::Shl, Some(amount)) if amount < inst.ty.bits().into() => amount as u32,
        (Op::Mul | Op::And, Some(bits)) => bits.trailing_zeros(),
        (Op::Add | Op::Sub, _) => of(0).min(of(1)),
        _ => 0,
    }
}

/// `(bytes >> 2) << 2` is how HLSL and others turn a byte offset into an index, and SPIR-V turns that back.
fn shifted_back(b: &Builder, x: Value, amount: u64) -> Option<Value> {
    const MAX_DEPTH: u32 = 4;
    let (whole, dropped) = with_constant(b, x, Op::UShr).or_else(|| with_constant(b, x, Op::SShr))?;
    (dropped <= amount && dropped <= low_zeros(b, whole, MAX_DEPTH).into()).then(|| b.shl(whole, amount - dropped))
}

fn integer(b: &Builder, inst: &Inst) -> Option<Value> {
    let [x, y, ..] = inst.args;
    if let Some(constant) = b.as_constant(y) {
        return integer_by_constant(b, inst, constant);
    }
    match inst.op {
        Op::Add => {
            for (x, y) in [(x, y), (y, x)] {
                if let Some((x, addend)) = with_constant(b, x, Op::Add) {
                    return Some(b.add(b.add(x, y), addend));
                }
                let difference = b.inst(x);
                if difference.op == Op::Sub && difference.args[1] == y {
                    return Some(difference.args[0]);
                }
            }
            None
        }
        Op::Sub if x == y => Some(b.constant(inst.ty, 0)),
        Op::Sub => match (with_constant(b, x, Op::Add), with_constant(b, y, Op::Add)) {
            (Some((x, addend)), _) => Some(b.add(b.sub(x, y), addend)),
            (_, Some((y, addend))) => Some(b.sub(b.sub(x, y), addend)),
            _ => None,
        },
        Op::UMin | Op::UMax | Op::SMin | Op::SMax if x == y => Some(x),
        _ => None,
    }
}

fn integer_by_constant(b: &Builder, inst: &Inst, constant: u64) -> Option<Value> {
    let (x, ty) = (inst.args[0], inst.ty);
    let in_width = constant < ty.bits().into();
    match (inst.op, constant) {
        (Op::Add | Op::Shl | Op::UShr | Op::SShr | Op::UMax, 0) | (Op::Mul | Op::UDiv | Op::SDiv, 1) => Some(x),
        (Op::Mul | Op::UMin, 0) => Some(inst.args[1]),
        (Op::Sub, _) => Some(b.add(x, constant.wrapping_neg())),
        (Op::Add, _) => with_constant(b, x, Op::Add).map(|(x, addend)| b.add(x, addend.wrapping_add(constant))),
        (Op::Mul, _) => {
            multiply(b, x, constant).or_else(|| constant.is_power_of_two().then(|| b.shl(x, constant.trailing_zeros())))
        }
        (Op::Shl, _) if in_width => multiply(b, x, 1 << constant).or_else(|| shifted_back(b, x, constant)),
        (Op::UShr, _) if in_width && possible_bits(b, x) >> constant == 0 => Some(b.constant(ty, 0)),
        (Op::UShr, 32) if ty == Type::B64 && b.inst(x).op == Op::Join => {
            Some(b.convert(Op::ZeroExtend, ty, b.inst(x).args[1]))
        }
        (Op::UDiv, _) if constant.is_power_of_two() => Some(b.ushr(x, constant.trailing_zeros())),
        (Op::URem, _) if constant.is_power_of_two() => Some(b.and(x, constant - 1)),
        (Op::SMod, _) if constant.is_power_of_two() && constant != ty.sign_bit() => Some(b.and(x, constant - 1)),
        (Op::UMin, _) if possible_bits(b, x) <= constant => Some(x),
        _ => None,
    }
}

fn multiply(b: &Builder, x: Value, factor: u64) -> Option<Value> {
    if let Some((x, addend)) = with_constant(b, x, Op::Add) {
        return Some(b.add(b.mul(x, factor), addend.wrapping_mul(factor)));
    }
    scaled(b, x).map(|(x, inner)| b.mul(x, inner.wrapping_mul(factor)))
}

fn bitwise(b: &Builder, inst: &Inst) -> Option<Value> {
    let [x, y, ..] = inst.args;
    let ones = inst.ty.mask();
    let Some(constant) = b.as_constant(y) else {
        let opposite = negated(b, y) == Some(x);
        return match inst.op {
            Op::And | Op::Or if x == y => Some(x),
            Op::Xor if x == y => Some(b.constant(inst.ty, 0)),
            Op::And if opposite => Some(b.constant(inst.ty, 0)),
            Op::Or if opposite => Some(b.constant(inst.ty, ones)),
            _ => None,
        };
    };
    match inst.op {
        Op::And if possible_bits(b, x) & !constant == 0 => Some(x),
        Op::And if possible_bits(b, x) & constant == 0 => Some(b.constant(inst.ty, 0)),
        Op::Or | Op::Xor if constant == 0 => Some(x),
        Op::Or if constant == ones => Some(y),
        op => with_constant(b, x, op).map(|(x, inner)| b.binary(op, x, b.binary(op, y, inner))),
    }
}

fn compare(b: &Builder, inst: &Inst) -> Option<Value> {
    let [x, y, ..] = inst.args;
    if x == y {
        return Some(b.bool(matches!(inst.op, Op::Eq | Op::ULe | Op::SLe)));
    }
    let constant = b.as_constant(y)?;
    let chosen = b.inst(x);
    match inst.op {
        Op::ULt if constant == 0 => Some(b.bool(false)),
        Op::ULt if possible_bits(b, x) < constant => Some(b.bool(true)),
        // A boolean that was kept as a number.
        op if chosen.op == Op::Select && chosen.args[1].is_constant() && chosen.args[2].is_constant() => {
            Some(b.select(chosen.args[0], b.binary(op, chosen.args[1], y), b.binary(op, chosen.args[2], y)))
        }
        _ => None,
    }
}

fn float(b: &Builder, inst: &Inst) -> Option<Value> {
    let [x, y, ..] = inst.args;
    let (ty, flags) = (inst.ty, inst.flags);
    let inner = b.inst(x);
    match (inst.op, b.as_constant(y)) {
        (Op::FNeg, _) if inner.op == Op::FNeg => Some(inner.args[0]),
        (Op::FAbs, _) if matches!(inner.op, Op::FNeg | Op::FAbs) => Some(b.fabs(inner.args[0])),
        (Op::FAdd, _) if inner.op == Op::FNeg => Some(b.binary_with(Op::FSub, y, inner.args[0], flags)),
        (Op::FAdd | Op::FSub, None) if b.inst(y).op == Op::FNeg => {
            let opposite = if inst.op == Op::FAdd { Op::FSub } else { Op::FAdd };
            Some(b.binary_with(opposite, x, b.inst(y).args[0], flags))
        }
        (Op::FMul | Op::FDiv, Some(bits)) if float_value(ty, bits) == 1.0 => Some(x),
        (Op::Fma, _) if b.as_constant(inst.args[2]) == Some(ty.sign_bit()) => {
            Some(b.binary_with(Op::FMul, x, y, Flags::EXACT))
        }
        (Op::FSub, Some(0)) => Some(x),
        (Op::FAdd, Some(0)) if !flags.contains(Flags::EXACT) => Some(x),
        (Op::FDiv, Some(bits)) => {
            // Only a power of two has a reciprocal that changes no result.
            let divisor = float_value(ty, bits);
            let reciprocal = float_value(ty, float_bits(ty, 1.0 / divisor));
            let exact = divisor.to_bits() << 12 == 0 && reciprocal.is_normal() && reciprocal * divisor == 1.0;
            exact.then(|| b.binary_with(Op::FMul, x, reciprocal, flags))
        }
        _ => None,
    }
}

fn select(b: &Builder, inst: &Inst) -> Option<Value> {
    let [condition, x, y, _] = inst.args;
    if condition.is_constant() {
        return Some(if b.as_constant(condition) == Some(1) { x } else { y });
    }
    if x == y || b.inst(y).op == Op::Undef {
        return Some(x);
    }
    if b.inst(x).op == Op::Undef {
        return Some(y);
    }
    if let Some(condition) = negated(b, condition) {
        return Some(b.select(condition, y, x));
    }
    match (inst.ty, b.as_constant(x), b.as_constant(y)) {
        (Type::Bool, Some(1), _) => Some(b.or(condition, y)),
        (Type::Bool, Some(_), _) => Some(b.and(b.not(condition), y)),
        (Type::Bool, _, Some(1)) => Some(b.or(b.not(condition), x)),
        (Type::Bool, _, Some(_)) => Some(b.and(condition, x)),
        _ if x == condition => Some(b.or(condition, y)),
        _ if y == condition => Some(b.and(condition, x)),
        _ => None,
    }
}

fn convert(b: &Builder, inst: &Inst) -> Option<Value> {
    let inner = b.inst(inst.args[0]);
    let source = inner.args[0];
    match (inst.op, inner.op) {
        (Op::Truncate, Op::ZeroExtend | Op::SignExtend | Op::Truncate | Op::Join) => {
            Some(b.resize(source, inst.ty, inner.op == Op::SignExtend))
        }
        (Op::ZeroExtend | Op::SignExtend, Op::ZeroExtend) | (Op::SignExtend, Op::SignExtend) => {
            Some(b.convert(inner.op, inst.ty, source))
        }
        (Op::High, Op::Join) => Some(inner.args[1]),
        (Op::High, Op::ZeroExtend) => Some(b.u32(0)),
        (Op::Join, Op::Truncate) if b.inst(inst.args[1]) == Inst::new(Op::High, Type::B32, [source]) => Some(source),
        (Op::UToF, _) if inner.ty == Type::B32 && possible_bits(b, inst.args[0]) < 1 << 31 => {
            Some(b.convert(Op::SToF, inst.ty, inst.args[0]))
        }
        _ => None,
    }
}

fn access(b: &Builder, inst: &mut Inst) -> Option<Value> {
    let mut access = inst.access();
    if access.space == Space::Address {
        *inst = inst.with_access(indexed_address(b, access).unwrap_or(access));
        return None;
    }
    let constant = || b.as_constant(access.offset).map(|offset| (b.u32(0), offset));
    let (offset, addend) = with_constant(b, access.offset, Op::Add).or_else(constant)?;
    access.offset = offset;
    access = access.displaced(addend as i32);
    *inst = inst.with_access(access);
    if access.space != Space::Table || !offset.is_constant() {
        return None;
    }
    let mut bytes = [0; 8];
    let (start, len) = (access.displacement as u32 as usize, inst.stored.bytes() as usize);
    b.inspect(|module| module.tables().get(start..start + len).map(|stored| bytes[..len].copy_from_slice(stored)));
    Some(b.constant(inst.ty, u64::from_le_bytes(bytes)))
}

/// Finds the 32-bit index in an address that the program added up by itself.
fn indexed_address(b: &Builder, mut access: Access) -> Option<Access> {
    let skipped = Type::B32.signed(b.as_constant(access.offset)?).wrapping_mul(access.scale.into());
    let (sum, addend) = with_constant(b, access.handle, Op::Add).unwrap_or((access.handle, 0));
    let (sum, addend) = (Some(b.inst(sum)).filter(|sum| sum.op == Op::Add)?, addend.wrapping_add_signed(skipped));
    [(1, 0), (0, 1)].into_iter().find_map(|(term, base)| {
        let (wide, scale) = scaled(b, sum.args[term]).unwrap_or((sum.args[term], 1));
        let (wide, scale) = (b.inst(wide), i32::try_from(scale).ok()? as u32);
        if !matches!(wide.op, Op::ZeroExtend | Op::SignExtend) || b.ty(wide.args[0]) != Type::B32 {
            return None;
        }
        // An offset is signed, so an unsigned index counts from the middle of its range.
        let bias = if wide.op == Op::ZeroExtend { 1u32 << 31 } else { 0 };
        let near = i16::try_from(addend as i64).ok().and_then(|near| access.displacement.checked_add(near.into()));
        let far = if near.is_some() { 0 } else { addend };
        access.displacement = near.unwrap_or(access.displacement);
        let handle = b.add(sum.args[base], far.wrapping_add(u64::from(bias) * u64::from(scale)));
        Some(Access { handle, offset: b.add(wide.args[0], bias), scale, ..access })
    })
}
