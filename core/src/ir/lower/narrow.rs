//! Moves 8- and 16-bit values into 32 bits.
//!
//! Every result is masked, so that it is zero-extended. A user that ignores the high bits looks through that mask,
//! and dead-code removal drops the masks that are then left unused.

use super::{fits_signed, round_to_odd};
use crate::ir::{Builder, Class, Flags, Inst, Module, Op, Rewriter, Type, Value};
use crate::storage::{Arena, Exhausted};

/// Copies `source` so that no value is a `B8` or a `B16`: each lives zero-extended in a `B32`.
pub fn widen_narrow_types<'w>(source: &Module<'w>, out: &Builder<'w>, mut arena: Arena) -> Result<(), Exhausted> {
    let mut rewriter = Rewriter::new(source, out, &mut arena)?;
    for (old, original) in source.iter() {
        let mut inst = Inst { ty: widened(original.ty), ..*original };
        for arg in &mut inst.args[..original.op.operand_count()] {
            let operand = source[*arg];
            let narrow_constant = arg.is_constant() && is_narrow(operand.ty);
            *arg = if narrow_constant { out.append(Inst { ty: Type::B32, ..operand }) } else { rewriter.get(*arg) };
        }
        let (to, from) = (original.ty, source.ty(original.args[0]));
        let new = if is_narrow(to) || is_narrow(from) || is_narrow(inst.stored) {
            Widening { b: out, inst, from, to }.widen()
        } else {
            out.append(inst)
        };
        rewriter.set(old, new);
        out.status()?;
    }
    Ok(())
}

fn is_narrow(ty: Type) -> bool {
    matches!(ty, Type::B8 | Type::B16)
}

fn widened(ty: Type) -> Type {
    if is_narrow(ty) { Type::B32 } else { ty }
}

/// One instruction whose operands and result have their new types.
struct Widening<'a, 'w> {
    b: &'a Builder<'w>,
    inst: Inst,
    /// The old type of the first operand.
    from: Type,
    /// The old type of the result.
    to: Type,
}

impl Widening<'_, '_> {
    fn widen(&self) -> Value {
        let Self { b, mut inst, .. } = *self;
        match inst.op.class() {
            Class::Integer | Class::Bitwise | Class::IntegerCompare => self.integer(),
            Class::Float | Class::FloatCompare => self.float(),
            Class::Convert => self.convert(),
            Class::Subgroup => self.subgroup(),
            _ if inst.op == Op::Store => {
                inst.args[2] = peel_mask(b, inst.args[2], inst.stored);
                b.append(inst)
            }
            _ => b.append(inst),
        }
    }

    /// The instruction with each operand passed through `prepare`.
    fn apply(&self, prepare: impl Fn(&Self, Value) -> Value) -> Value {
        let mut inst = self.inst;
        for arg in &mut inst.args[..self.inst.op.operand_count()] {
            *arg = prepare(self, *arg);
        }
        self.b.emit(inst)
    }

    fn mask(&self, result: Value) -> Value {
        self.b.and(result, self.to.mask())
    }

    fn spare_bits(&self) -> u32 {
        32 - self.from.bits()
    }

    /// An operand with anything in its high bits.
    fn loose(&self, x: Value) -> Value {
        peel_mask(self.b, x, self.from)
    }

    /// An operand at the top of its register, where 32-bit comparisons order it rightly.
    fn raised(&self, x: Value) -> Value {
        self.b.shl(self.loose(x), self.spare_bits())
    }

    fn is_sign_extended(&self, x: Value) -> bool {
        let fits = |x| fits_signed(self.b, x, self.from.bits());
        let inst = self.b.inst(x);
        fits(x) || (matches!(inst.op, Op::SMin | Op::SMax) && inst.operands().iter().all(|&x| fits(x)))
    }

    fn signed(&self, x: Value) -> Value {
        let (b, loose, spare) = (self.b, self.loose(x), self.spare_bits());
        if self.is_sign_extended(loose) {
            return loose;
        }
        let field = b.inst(loose);
        let raised = match b.as_constant(field.args[1]) {
            Some(start) if field.op == Op::UShr && start <= spare.into() => b.shl(field.args[0], spare - start as u32),
            _ => self.raised(x),
        };
        b.sshr(raised, spare)
    }

    fn half_to_single(&self, x: Value) -> Value {
        self.b.convert(Op::FromHalf, Type::B32, self.loose(x))
    }

    /// A result computed in single or double precision, as the float type that was asked for.
    fn rounded(&self, x: Value) -> Value {
        let b = self.b;
        let rounding = self.inst.flags & if self.inst.op == Op::FToF { Flags::TOWARD_ZERO } else { Flags::empty() };
        match (b.ty(x), self.to) {
            (Type::B64, Type::B16) => self.rounded(double_to_odd_single(b, x, rounding)),
            (_, Type::B16) => b.emit(Inst::new(Op::ToHalf, Type::B32, [x]).with_flags(rounding)),
            (Type::B32, Type::B64) => b.convert(Op::FToF, Type::B64, x),
            _ => x,
        }
    }

    fn integer(&self) -> Value {
        let Self { b, inst, from, .. } = *self;
        let [x, y, ..] = inst.args;
        let has_mask = |x| self.loose(x) != x;
        match inst.op {
            Op::Add | Op::Sub | Op::Mul => self.mask(self.apply(Self::loose)),
            Op::And | Op::Or | Op::Xor if has_mask(x) || has_mask(y) => self.mask(self.apply(Self::loose)),
            Op::UMulHigh => b.ushr(b.mul(x, y), from.bits()),
            Op::SMulHigh => self.mask(b.sshr(b.mul(self.signed(x), self.signed(y)), from.bits())),
            // Masking again tells the division how short its operands are.
            Op::UDiv | Op::URem => self.mask(self.apply(Self::mask)),
            Op::SDiv | Op::SRem | Op::SMod | Op::SMin | Op::SMax => self.mask(self.apply(Self::signed)),
            Op::Shl => self.mask(b.shl(self.loose(x), y)),
            Op::SShr if y.is_constant() && b.inst(y).imm < from.bits().into() => {
                self.mask(b.sshr(self.raised(x), b.add(y, self.spare_bits())))
            }
            Op::SShr => self.mask(b.sshr(self.signed(x), y)),
            Op::BitReverse => b.ushr(self.apply(Self::loose), self.spare_bits()),
            Op::LeadingZeros => b.sub(b.emit(inst), self.spare_bits()),
            Op::TrailingZeros => b.unary(inst.op, b.or(self.loose(x), from.mask() + 1)),
            Op::SLt | Op::SLe if [x, y].iter().all(|&x| x.is_constant() || self.is_sign_extended(self.loose(x))) => {
                self.apply(Self::signed)
            }
            Op::SLt | Op::SLe => self.apply(Self::raised),
            _ => b.emit(inst),
        }
    }

    fn float(&self) -> Value {
        let Self { b, inst, from, .. } = *self;
        let [x, y, ..] = inst.args;
        match inst.op {
            Op::FNeg => b.xor(x, from.sign_bit()),
            Op::FAbs => b.and(x, from.sign_bit() - 1),
            Op::FMin => b.select(b.flt(self.half_to_single(x), self.half_to_single(y)), x, y),
            Op::FMax => b.select(b.flt(self.half_to_single(y), self.half_to_single(x)), x, y),
            _ => self.rounded(self.apply(Self::half_to_single)),
        }
    }

    fn convert(&self) -> Value {
        let Self { b, inst, from, to } = *self;
        let x = inst.args[0];
        let narrowed = |x| if is_narrow(to) { self.mask(x) } else { x };
        let prepared = |prepare: fn(&Self, Value) -> Value| if is_narrow(from) { prepare(self, x) } else { x };
        match inst.op {
            Op::ZeroExtend => b.resize(x, inst.ty, false),
            Op::SignExtend => narrowed(b.resize(prepared(Self::signed), inst.ty, true)),
            Op::Truncate => narrowed(b.resize(peel_mask(b, x, to), inst.ty, false)),
            // Either the float or the result is narrow, so a signed 32-bit integer holds every defined result.
            Op::FToS | Op::FToU => {
                let whole = b.convert(Op::FToS, Type::B32, prepared(Self::half_to_single));
                narrowed(b.resize(whole, inst.ty, true))
            }
            // What single precision must round, half precision cannot hold.
            Op::SToF => self.rounded(b.convert(Op::SToF, inst.ty, prepared(Self::signed))),
            Op::UToF => self.rounded(b.convert(if is_narrow(from) { Op::SToF } else { Op::UToF }, inst.ty, x)),
            Op::FToF => self.rounded(prepared(Self::half_to_single)),
            _ => b.emit(inst),
        }
    }

    fn subgroup(&self) -> Value {
        let Self { b, inst, .. } = *self;
        if inst.op == Op::Shuffle {
            return self.mask(b.emit(Inst::new(Op::Shuffle, inst.ty, [self.loose(inst.args[0]), inst.args[1]])));
        }
        match inst.combine {
            Op::FAdd | Op::FMul | Op::FMin | Op::FMax => self.rounded(self.apply(Self::half_to_single)),
            // At the top of the register, the 32-bit identity is the narrow one too.
            Op::SMin | Op::SMax => b.ushr(self.apply(Self::raised), self.spare_bits()),
            Op::UMax => b.emit(inst),
            Op::UMin => self.mask(b.emit(inst)),
            _ => self.mask(self.apply(Self::loose)),
        }
    }
}

/// A value that has the bits of `x` that `ty` has.
fn peel_mask(b: &Builder, x: Value, ty: Type) -> Value {
    let inst = b.inst(x);
    let keeps_all = inst.op == Op::And && b.as_constant(inst.args[1]).is_some_and(|mask| mask & ty.mask() == ty.mask());
    if keeps_all { inst.args[0] } else { x }
}

/// A single that rounds to half precision as the double `x` would.
fn double_to_odd_single(b: &Builder, x: Value, rounding: Flags) -> Value {
    let odd = round_to_odd(b, x, f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS);
    let single = b.convert(Op::FToF, Type::B32, odd);
    if rounding.is_empty() {
        return single;
    }
    // Rounding toward zero keeps a finite number finite.
    let finite = b.fmin(b.fmax(single, f32::MIN.to_bits()), f32::MAX.to_bits());
    b.select(b.flt(b.fabs(x), f64::INFINITY), finite, single)
}
