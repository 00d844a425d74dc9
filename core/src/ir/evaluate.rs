//! What each arithmetic operation computes. Constant folding and the interpreter share it.

use half::f16;

use super::{Class, Flags, Inst, Op, Type};

/// The result of an instruction whose operation [`Op::is_arithmetic`], given its operands' bits, zero-extended.
///
/// `source` is the type of the first operand.
pub fn evaluate(inst: &Inst, source: Type, [a, b, c]: [u64; 3]) -> u64 {
    let bits = match inst.op.class() {
        Class::Float => float(inst.op, inst.ty, [a, b, c]),
        Class::Convert => convert(inst, source, [a, b, c]),
        Class::FloatCompare => {
            let (a, b) = (float_value(source, a), float_value(source, b));
            u64::from(match inst.op {
                Op::FEq => a == b,
                Op::FNe => a != b,
                Op::FLt => a < b,
                _ => a <= b,
            })
        }
        _ => integer(inst.op, source, a, b),
    };
    bits & inst.ty.mask()
}

/// The number that a float's bits stand for.
pub fn float_value(ty: Type, bits: u64) -> f64 {
    match ty {
        Type::B16 => f16::from_bits(bits as u16).to_f64_const(),
        Type::B32 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

/// The bits of the nearest float of this width.
pub fn float_bits(ty: Type, number: f64) -> u64 {
    match ty {
        Type::B16 => f16::from_f32_const(round_to_odd(number)).to_bits().into(),
        Type::B32 => (number as f32).to_bits().into(),
        _ => number.to_bits(),
    }
}

/// Narrows so that rounding the result again gives what rounding `number` once would.
fn round_to_odd(number: f64) -> f32 {
    let nearest = number as f32;
    if f64::from(nearest) == number || number.is_nan() {
        return nearest;
    }
    f32::from_bits((nearest.to_bits() - u32::from(f64::from(nearest).abs() > number.abs())) | 1)
}

fn integer(op: Op, ty: Type, a: u64, b: u64) -> u64 {
    let (signed_a, signed_b) = (ty.signed(a), ty.signed(b));
    let (width, unused) = (ty.bits(), 64 - ty.bits());
    let amount = b as u32 & width.wrapping_sub(1);
    match op {
        Op::Add => a.wrapping_add(b),
        Op::Sub => a.wrapping_sub(b),
        Op::Mul => a.wrapping_mul(b),
        Op::UMulHigh => ((u128::from(a) * u128::from(b)) >> width) as u64,
        Op::SMulHigh => ((i128::from(signed_a) * i128::from(signed_b)) >> width) as u64,
        Op::UDiv => a.checked_div(b).unwrap_or(0),
        Op::SDiv => signed_a.checked_div(signed_b).unwrap_or(0) as u64,
        Op::URem => a.checked_rem(b).unwrap_or(0),
        Op::SRem => signed_a.checked_rem(signed_b).unwrap_or(0) as u64,
        Op::SMod => match signed_a.checked_rem(signed_b).unwrap_or(0) {
            remainder if remainder != 0 && (remainder ^ signed_b) < 0 => (remainder + signed_b) as u64,
            remainder => remainder as u64,
        },
        Op::Shl => a.wrapping_shl(amount),
        Op::UShr => a.wrapping_shr(amount),
        Op::SShr => signed_a.wrapping_shr(amount) as u64,
        Op::UMin => a.min(b),
        Op::UMax => a.max(b),
        Op::SMin => signed_a.min(signed_b) as u64,
        Op::SMax => signed_a.max(signed_b) as u64,
        Op::BitCount => a.count_ones().into(),
        Op::BitReverse => a.reverse_bits().wrapping_shr(unused),
        Op::LeadingZeros => (a.leading_zeros() - unused).into(),
        Op::TrailingZeros => a.trailing_zeros().min(width).into(),
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::Eq => (a == b).into(),
        Op::Ne => (a != b).into(),
        Op::ULt => (a < b).into(),
        Op::ULe => (a <= b).into(),
        Op::SLt => (signed_a < signed_b).into(),
        Op::SLe => (signed_a <= signed_b).into(),
        _ => unreachable!("{op:?} is not integer arithmetic"),
    }
}

/// Doubles are over twice as precise as the narrower types, so rounding twice harms no basic operation.
fn float(op: Op, ty: Type, bits: [u64; 3]) -> u64 {
    let [a, b, c] = bits.map(|bits| float_value(ty, bits));
    let result = match op {
        Op::FNeg => return bits[0] ^ ty.sign_bit(),
        Op::FAbs => return bits[0] & !ty.sign_bit(),
        Op::FMin => return if a < b { bits[0] } else { bits[1] },
        Op::FMax => return if a > b { bits[0] } else { bits[1] },
        Op::FAdd => a + b,
        Op::FSub => a - b,
        Op::FMul => a * b,
        Op::FDiv => a / b,
        Op::Fma if ty == Type::B64 => libm::fma(a, b, c),
        Op::Fma => libm::fmaf(a as f32, b as f32, c as f32).into(),
        Op::Sqrt => libm::sqrt(a),
        Op::Floor => libm::floor(a),
        Op::Ceil => libm::ceil(a),
        Op::Trunc => libm::trunc(a),
        Op::RoundEven => libm::roundeven(a),
        Op::InverseSqrt | Op::InverseSqrtEstimate => 1.0 / libm::sqrt(a),
        Op::Reciprocal => 1.0 / a,
        Op::Exp2 => libm::exp2(a),
        Op::Log2 => libm::log2(a),
        Op::Sin => libm::sin(a),
        Op::Cos => libm::cos(a),
        _ => unreachable!("{op:?} is not float arithmetic"),
    };
    float_bits(ty, result)
}

fn convert(inst: &Inst, source: Type, [a, b, c]: [u64; 3]) -> u64 {
    match (inst.op, inst.ty) {
        (Op::Select, _) => [c, b][(a & 1) as usize],
        (Op::ZeroExtend | Op::Truncate, _) => a,
        (Op::SignExtend, _) => source.signed(a) as u64,
        (Op::Join, _) => b << 32 | a,
        (Op::High, _) => a >> 32,
        (Op::FToS, _) => float_value(source, a) as i64 as u64,
        (Op::FToU, _) => float_value(source, a) as u64,
        (Op::SToF, Type::B32) => (source.signed(a) as f32).to_bits().into(),
        (Op::UToF, Type::B32) => (a as f32).to_bits().into(),
        (Op::SToF, ty) => float_bits(ty, source.signed(a) as f64),
        (Op::UToF, ty) => float_bits(ty, a as f64),
        (Op::FToF, ty) => resize_float(ty, float_value(source, a), inst.flags),
        (Op::ToHalf, _) => resize_float(Type::B16, float_value(source, a), inst.flags),
        (Op::FromHalf, ty) => float_bits(ty, float_value(Type::B16, a)),
        (op, _) => unreachable!("{op:?} is not a conversion"),
    }
}

fn resize_float(ty: Type, number: f64, flags: Flags) -> u64 {
    let nearest = float_bits(ty, number);
    let overshot = float_value(ty, nearest).abs() > number.abs();
    nearest - u64::from(overshot && flags.contains(Flags::TOWARD_ZERO))
}

/// The bits that leave any value as it is when combined with it.
pub fn identity(combine: Op, ty: Type) -> u64 {
    match combine {
        Op::Mul => 1,
        Op::And | Op::UMin => ty.mask(),
        Op::SMin => ty.mask() >> 1,
        Op::SMax => ty.sign_bit(),
        Op::FMul => float_bits(ty, 1.0),
        Op::FMin => float_bits(ty, f64::INFINITY),
        Op::FMax => float_bits(ty, f64::NEG_INFINITY),
        _ => 0,
    }
}
