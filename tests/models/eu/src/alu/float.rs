//! Floating-point operations, rounded once, in cr0's mode.

use half::f16;

use super::{Value, keeps_denormals, math};
use crate::isa::{Condition, Instruction, Opcode, Type};

/// cr0.0.
#[derive(Clone, Copy)]
pub(super) struct Mode(pub(super) u32);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rounding {
    NearestEven,
    Up,
    Down,
    TowardZero,
}

impl Mode {
    pub(super) fn rounding(self) -> Rounding {
        [Rounding::NearestEven, Rounding::Up, Rounding::Down, Rounding::TowardZero][(self.0 >> 4 & 3) as usize]
    }

    pub(super) fn keeps_denormals(self, ty: Type) -> bool {
        let bit = match ty {
            Type::Df => 6,
            Type::F => 7,
            _ => 10,
        };
        self.0 >> bit & 1 == 1
    }
}

/// A real number, as the nearest double and a remainder whose sign is right.
#[derive(Clone, Copy)]
pub(super) struct Real {
    pub(super) nearest: f64,
    remainder: f64,
}

impl Real {
    fn exact(nearest: f64) -> Real {
        Real { nearest, remainder: 0.0 }
    }

    pub(super) fn from_integer(value: i128) -> Real {
        let nearest = value as f64;
        Real { nearest, remainder: (value - nearest as i128) as f64 }
    }

    fn sum(a: f64, b: f64) -> Real {
        let nearest = a + b;
        let from_b = nearest - a;
        Real { nearest, remainder: (a - (nearest - from_b)) + (b - from_b) }
    }

    fn product(a: f64, b: f64) -> Real {
        Real { nearest: a * b, remainder: a.mul_add(b, -(a * b)) }
    }

    /// `a * b + c`, with Boldo and Muller's error term.
    fn fused(a: f64, b: f64, c: f64) -> Real {
        let (nearest, product) = (a.mul_add(b, c), Real::product(a, b));
        let low = Real::sum(c, product.remainder);
        let high = Real::sum(product.nearest, low.nearest);
        Real { nearest, remainder: (high.nearest - nearest) + high.remainder + low.remainder }
    }

    pub(super) fn saturated(self) -> Real {
        match self.nearest {
            1.0 if self.remainder < 0.0 => self,
            1.0.. => Real::exact(1.0),
            nearest if nearest > 0.0 => self,
            _ => Real::exact(0.0),
        }
    }

    /// The double on the remainder's side, if there is a remainder.
    fn neighbour(self) -> Option<f64> {
        match self.remainder {
            remainder if remainder > 0.0 => Some(self.nearest.next_up()),
            remainder if remainder < 0.0 => Some(self.nearest.next_down()),
            _ => None,
        }
    }

    /// The value of type `ty` that the number rounds to.
    fn rounded(self, ty: Type, rounding: Rounding) -> f64 {
        let nearest = self.nearest;
        if !nearest.is_finite() {
            return nearest;
        }
        let rounding = match rounding {
            Rounding::TowardZero if nearest < 0.0 => Rounding::Up,
            Rounding::TowardZero => Rounding::Down,
            other => other,
        };
        let (fraction_bits, largest): (u64, f64) = match (ty, rounding, self.neighbour()) {
            (Type::Hf, ..) => (10, f16::MAX.into()),
            (Type::F, ..) => (23, f32::MAX.into()),
            (_, Rounding::Up, Some(neighbour)) => return nearest.max(neighbour),
            (_, Rounding::Down, Some(neighbour)) => return nearest.min(neighbour),
            _ => return nearest,
        };
        // Rounding to odd first makes the second rounding the only one that counts.
        let odd = self.neighbour().filter(|_| nearest.to_bits() & 1 == 0).unwrap_or(nearest);
        let exponent = odd.abs().max(smallest_normal(ty)).to_bits() >> 52;
        let quantum = f64::from_bits((exponent - fraction_bits) << 52);
        match rounding {
            Rounding::Up => ((odd / quantum).ceil() * quantum).max(-largest),
            Rounding::Down => ((odd / quantum).floor() * quantum).min(largest),
            _ => (odd / quantum).round_ties_even() * quantum,
        }
    }
}

fn smallest_normal(ty: Type) -> f64 {
    match ty {
        Type::Hf => f16::MIN_POSITIVE.into(),
        Type::F => f32::MIN_POSITIVE.into(),
        _ => f64::MIN_POSITIVE,
    }
}

fn flushed(value: f64, ty: Type, keep_denormals: bool) -> f64 {
    if !keep_denormals && value.abs() < smallest_normal(ty) { 0f64.copysign(value) } else { value }
}

pub(super) fn decode(bits: u64, ty: Type, keep_denormals: bool) -> f64 {
    let value = match ty {
        Type::Hf => f16::from_bits(bits as u16).into(),
        Type::F => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    };
    flushed(value, ty, keep_denormals)
}

pub(super) fn encode(real: Real, ty: Type, mode: Mode, keep_denormals: bool) -> u64 {
    let value = flushed(real.rounded(ty, mode.rounding()), ty, keep_denormals);
    match (ty, value.is_nan()) {
        (Type::Hf, true) => 0x7e00,
        (Type::F, true) => 0x7fc0_0000,
        (_, true) => 0x7ff8 << 48,
        (Type::Hf, _) => f16::from_f64(value).to_bits().into(),
        (Type::F, _) => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    }
}

/// Whether `sel` takes its first source. A number wins over a NaN.
#[inline(always)]
pub(super) fn selects_first<T: PartialOrd + Copy>(condition: Condition, a: T, b: T) -> bool {
    condition.holds(a, b) || b.partial_cmp(&b).is_none()
}

pub(super) fn evaluate(instruction: &Instruction, mode: Mode, bits: [u64; 3], accumulator: u64, chosen: bool) -> Value {
    let mut values = [0.0; 3];
    for ((value, source), bits) in values.iter_mut().zip(instruction.sources()).zip(bits) {
        *value = decode(bits, source.ty, keeps_denormals(instruction, mode, source.ty));
        *value = if source.absolute { value.abs() } else { *value };
        *value = if source.negate { -*value } else { *value };
    }
    let [a, b, c] = values;
    let ty = instruction.operands[0].ty;
    let single = |real: Real| real.rounded(Type::F, mode.rounding());
    let pick = |first: bool| Real::exact(if first { a } else { b });
    Value::Float(match (instruction.opcode, instruction.condition) {
        (Opcode::Cmp, Some(condition)) => return Value::Truth(condition.holds(a, b)),
        (Opcode::Cmpn, Some(condition)) => return Value::Truth(selects_first(condition, a, b)),
        (Opcode::Sel, Some(condition)) => pick(selects_first(condition, a, b)),
        (Opcode::Sel, None) => pick(chosen),
        (Opcode::Csel, Some(condition)) => pick(condition.holds(c, 0.0)),
        (Opcode::Add, _) => Real::sum(a, b),
        (Opcode::Mul, _) => Real::product(a, b),
        (Opcode::Mad, _) => Real::fused(b, c, a),
        (Opcode::Mac, _) => Real::fused(a, b, decode(accumulator, ty, true)),
        (Opcode::Lrp, _) => Real::fused(a, b, single(Real::product(single(Real::sum(1.0, -a)), c))),
        (Opcode::Frc, _) => Real::exact(Real::sum(a, -a.floor()).rounded(ty, Rounding::TowardZero)),
        (Opcode::Rndu, _) => Real::exact(a.ceil()),
        (Opcode::Rndd, _) => Real::exact(a.floor()),
        (Opcode::Rnde, _) => Real::exact(a.round_ties_even()),
        (Opcode::Rndz, _) => Real::exact(a.trunc()),
        _ => Real::exact(instruction.function.map_or(a, |function| math::evaluate(function, a, b))),
    })
}
