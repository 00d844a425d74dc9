//! Moves 8- and 16-bit values into 32 bits.
//!
//! Every result is masked, so that it is zero-extended. A user that ignores the high bits looks through that mask,
//! and dead-code removal drops the masks that are then left unused.

use core::ops::Range;

use super::{fits_signed, round_to_odd, singles};
use crate::ir::{Builder, Class, Flags, Inst, Module, Op, Rewriter, Type, Value};
use crate::storage::{Arena, Exhausted};

/// Copies `source` so that no value is a `B8` or a `B16`: each lives zero-extended in a `B32`.
pub fn widen_narrow_types<'w>(source: &Module<'w>, out: &Builder<'w>, mut arena: Arena) -> Result<(), Exhausted> {
    let mut widener = Widener {
        rewriter: Rewriter::new(source, out, &mut arena)?,
        is_unrounded: singles::find_unrounded(source, &mut arena)?,
        singles: arena.slice(source.insts().len(), Value::NONE, "halves")?,
        stretch_start: 0,
    };
    source.iter().try_for_each(|(old, _)| {
        widener.instruction(old);
        out.status()
    })
}

struct Widener<'a, 'w> {
    rewriter: Rewriter<'a, 'w>,
    is_unrounded: &'a [bool],
    /// The unrounded form of each half that has one.
    singles: &'a mut [Value],
    /// The first instruction after the latest control flow.
    stretch_start: usize,
}

impl Widener<'_, '_> {
    fn instruction(&mut self, old: Value) {
        let (source, b) = (self.rewriter.source, self.rewriter.out);
        let original = &source[old];
        if original.op == Op::Arg {
            return;
        }
        if original.op != Op::Nop && original.op.class() == Class::Structure {
            self.stretch_start = old.index() + 1;
        }
        if original.op.takes_args() {
            self.pass_args(old);
        }
        let mut inst = Inst { ty: widened(original.ty), ..*original };
        inst.args[..original.op.operand_count()].iter_mut().for_each(|arg| *arg = self.bits(*arg));
        let (to, from) = (original.ty, source.ty(original.args[0]));
        let is_unrounded = self.is_unrounded[old.index()];
        let new = if original.op == Op::Param {
            return self.receive_param(old);
        } else if singles::private_home(original).is_some_and(|home| self.unrounded(home).is_some()) {
            self.reach_single(old, inst)
        } else if singles::is_loose(original) {
            b.convert(Op::ToHalf, Type::B32, self.compute_single(old, inst, 0..inst.op.operand_count()))
        } else if is_narrow(to) || is_narrow(from) || is_narrow(inst.stored) {
            if is_unrounded {
                self.compute_single(old, inst, singles::passed_on(original));
            }
            Widening { b, inst, from, to }.widen()
        } else {
            b.append(inst)
        };
        self.rewriter.set(old, new);
    }

    fn bits(&mut self, old: Value) -> Value {
        let operand = self.rewriter.source[old];
        if old.is_constant() && is_narrow(operand.ty) {
            return self.rewriter.out.append(Inst { ty: Type::B32, ..operand });
        }
        self.rewriter.get(old)
    }

    fn unrounded(&self, old: Value) -> Option<Value> {
        (!old.is_constant() && self.is_unrounded[old.index()]).then(|| self.singles[old.index()])
    }

    /// Runs `inst` with these operands as singles.
    fn compute_single(&mut self, old: Value, mut inst: Inst, halves: Range<usize>) -> Value {
        let (original, b) = (self.rewriter.source[old], self.rewriter.out);
        for position in halves {
            let (operand, half) = (original.args[position], peel_mask(b, inst.args[position], Type::B16));
            let made_by = b.inst(half);
            inst.args[position] = self.unrounded(operand).unwrap_or_else(|| match (original.op, made_by.op) {
                (Op::Select, _) => singles::carry(b, half),
                // One conversion then serves the broadcasts of all its lanes. No control flow may have come between.
                (_, Op::Shuffle)
                    if operand.index() >= self.stretch_start && self.rewriter.source[operand].op == Op::Shuffle =>
                {
                    let single = b.convert(Op::FromHalf, Type::B32, made_by.args[0]);
                    b.emit(Inst::new(Op::Shuffle, Type::B32, [single, made_by.args[1]]))
                }
                _ => b.convert(Op::FromHalf, Type::B32, half),
            });
        }
        self.singles[old.index()] = b.emit(inst);
        self.singles[old.index()]
    }

    /// What holds all the bits of a half, or else its unrounded form.
    fn carried(&self, old: Value, bits: Value) -> Value {
        self.unrounded(old).unwrap_or_else(|| singles::carry(self.rewriter.out, bits))
    }

    /// Loads or stores a half that private memory holds as a single.
    fn reach_single(&mut self, old: Value, mut inst: Inst) -> Value {
        let b = self.rewriter.out;
        inst.stored = Type::B32;
        if inst.op == Op::Store {
            inst.args[2] = self.carried(self.rewriter.source[old].args[2], inst.args[2]);
            return b.emit(inst);
        }
        self.singles[old.index()] = b.emit(inst);
        singles::set_down(b, self.singles[old.index()])
    }

    fn pass_args(&mut self, user: Value) {
        let (source, b) = (self.rewriter.source, self.rewriter.out);
        // Nothing may come between the arguments.
        for arg in source.args(user) {
            let passed = source.insts()[arg].args[0];
            let bits = self.bits(passed);
            let new = if self.is_unrounded[arg] { self.carried(passed, bits) } else { bits };
            self.rewriter.set(Value::at(arg), new);
        }
        source.args(user).for_each(|arg| b.arg(self.rewriter.get(Value::at(arg))));
    }

    fn receive_param(&mut self, old: Value) {
        let (source, b) = (self.rewriter.source, self.rewriter.out);
        self.singles[old.index()] = b.param(widened(source.ty(old)));
        // Nor between the parameters.
        if source.insts()[old.index() + 1].op != Op::Param {
            for param in (0..=old.index()).rev().take_while(|&param| source.insts()[param].op == Op::Param) {
                let new = self.singles[param];
                self.rewriter
                    .set(Value::at(param), if self.is_unrounded[param] { singles::set_down(b, new) } else { new });
            }
        }
    }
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
