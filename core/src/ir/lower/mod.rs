//! Rewrites arithmetic into the few operations that a vector machine has.
//!
//! All results are straight-line code, and equal [`super::evaluate`] bit for bit wherever [`Op`] defines a result
//! exactly.

mod bits;
mod convert;
mod divide;
mod elementary;
mod halves;
mod narrow;
mod refine;
mod singles;
mod wide;

pub use halves::split_wide;
pub use narrow::widen_narrow_types;

use super::simplify::possible_bits;
use super::{Builder, Flags, Inst, Op, Operand, Type, Value};

/// Of a single-precision float.
const FRACTION_BITS: u32 = f32::MANTISSA_DIGITS - 1;

/// What the target can do with an instruction's operands where they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Machine {
    /// Whether they are in vector registers, as they must be for float operations and conversions.
    ///
    /// General registers have all integer operations but `BitReverse` and `SMod`. Vector registers also lack divisions and
    /// bit counts, and at 64 bits multiplications, `SShr`, minima and maxima. They convert between floats and
    /// signed 32-bit integers, and have no `InverseSqrt`, `Exp2`, `Log2`, `Sin` or `Cos`.
    pub vector: bool,
    /// Whether floats also convert to and from unsigned 32-bit integers.
    pub unsigned_conversions: bool,
    pub divider: Divider,
}

/// What divides floats and takes their square roots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Divider {
    Quick,
    /// It takes longer than refining an estimate does. `InverseSqrtEstimate` is within 2^-14 there, and keeps denormals.
    Slow,
    /// In its place are `Reciprocal`, `InverseSqrt` and `Exp2` at 32 bits, which flush denormals. Such a machine
    /// narrows to 16-bit floats only by rounding to nearest.
    Absent,
}

/// A value equal to `inst` that uses only what `machine` has, or `None` if it has `inst` itself.
///
/// The operands are values of `b`, and none is narrow: see [`widen_narrow_types`].
pub fn expand(b: &Builder, inst: &Inst, machine: Machine) -> Option<Value> {
    Lowering { b, machine }.expand(inst)
}

/// Its own methods build any operation from what the machine has. What every machine has goes straight to `b`.
struct Lowering<'a, 'w> {
    b: &'a Builder<'w>,
    machine: Machine,
}

impl Lowering<'_, '_> {
    fn expand(&self, inst: &Inst) -> Option<Value> {
        let [x, y, ..] = inst.args;
        let (wide, estimates) = (inst.ty == Type::B64, self.machine.divider == Divider::Absent);
        let may_estimate = estimates && !wide && !inst.flags.intersects(Flags::EXACT | Flags::DENORMALS);
        Some(match inst.op {
            Op::UDiv | Op::SDiv | Op::URem | Op::SRem => self.divide(inst.op, x, y)?,
            Op::SMod => self.modulo(x, y),
            Op::BitReverse => self.bit_reverse(x),
            _ if !self.machine.vector => return None,
            Op::BitCount => self.bit_count(x),
            Op::LeadingZeros | Op::TrailingZeros if wide => self.wide_zeros(inst.op, x),
            Op::LeadingZeros => self.leading_zeros(x),
            Op::TrailingZeros => self.trailing_zeros(x),
            Op::Mul if wide => self.wide_multiply(x, y),
            Op::UMulHigh if wide => self.wide_unsigned_high(x, y),
            Op::SMulHigh if wide => self.wide_signed_high(x, y),
            Op::SShr if wide => self.wide_signed_shift(x, y),
            Op::UMin | Op::UMax | Op::SMin | Op::SMax if wide => self.wide_extreme(inst.op, x, y),
            Op::SToF | Op::UToF => self.integer_to_float(inst.op, inst.ty, x)?,
            Op::FToS | Op::FToU if wide => self.float_to_wide(x),
            Op::FToU if !self.machine.unsigned_conversions => self.float_to_unsigned(x),
            Op::InverseSqrt | Op::Exp2 if may_estimate => return None,
            Op::FDiv if may_estimate => self.quick_quotient(x, y),
            Op::Sqrt if may_estimate => self.quick_root(x),
            Op::FDiv if estimates => self.rounded_quotient(x, y),
            Op::Sqrt if estimates => self.rounded_root(x),
            Op::ToHalf if estimates && inst.flags.contains(Flags::TOWARD_ZERO) => self.truncate_to_half(x),
            Op::InverseSqrt => self.inverse_sqrt(x),
            Op::Exp2 => self.exp2(x),
            Op::Log2 => self.log2(x),
            Op::Sin | Op::Cos => self.sinusoid(inst.op, x),
            _ => return None,
        })
    }

    fn emit(&self, inst: Inst) -> Value {
        self.expand(&inst).unwrap_or_else(|| self.b.emit(inst))
    }

    fn binary(&self, op: Op, x: Value, y: impl Operand) -> Value {
        let ty = self.b.ty(x);
        self.emit(Inst::new(op, ty, [x, y.value(self.b, ty)]))
    }

    fn convert(&self, op: Op, to: Type, x: Value) -> Value {
        self.emit(Inst::new(op, to, [x]))
    }

    /// A float operation whose rounding the expansion relies on.
    fn exact(&self, op: Op, x: Value, y: impl Operand) -> Value {
        self.b.binary_with(op, x, y, Flags::EXACT)
    }
}

/// A number that `x`, read as unsigned, does not exceed.
fn upper_bound(b: &Builder, x: Value) -> u64 {
    b.as_constant(x).unwrap_or_else(|| possible_bits(b, x))
}

/// Whether `x`, read as signed, is known to fit in this many bits.
fn fits_signed(b: &Builder, x: Value, bits: u32) -> bool {
    let inst = b.inst(x);
    let (half_range, spare_bits) = (1u64 << (bits - 1), inst.ty.bits() - bits);
    match inst.op {
        Op::Const => (inst.ty.signed(inst.imm) as u64).wrapping_add(half_range) >> bits == 0,
        Op::SShr => b.as_constant(inst.args[1]).is_some_and(|amount| amount >= spare_bits.into()),
        Op::SignExtend => b.ty(inst.args[0]).bits() <= bits,
        _ => possible_bits(b, x) < half_range,
    }
}

/// Clears the low `bits` of `x`, and sets the bit above them if any was set. Rounding the result at least two
/// places further up gives what rounding `x` would.
fn round_to_odd(b: &Builder, x: Value, bits: u32) -> Value {
    let dropped = (1u64 << bits) - 1;
    b.and(b.or(x, b.add(b.and(x, dropped), dropped)), !dropped)
}
