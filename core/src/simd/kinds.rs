//! Decides which register file each value of a vectorised module lives in.
//!
//! The module itself does not say: a scalar may stand where lanes are wanted, and means itself in each. Lanes stand
//! where a scalar is wanted only if they are all equal.

use super::flow::{self, Facts};
use super::{Target, divisors, dot};
use crate::ir::lower::{Divider, Machine, expand, split_wide};
use crate::ir::{Builder, Class, Inst, Module, Op, Rewriter, Type, Value};
use crate::storage::{Arena, Exhausted};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Scalar,
    /// One vector register with the value in every lane. Uniform floats are computed so.
    Splat,
    Vector,
}

pub struct Kinds<'a>(pub &'a mut [Kind]);

impl<'a> Kinds<'a> {
    pub fn find(module: &Module, arena: &mut Arena<'a>) -> Result<Self, Exhausted> {
        let mut kinds = Self(arena.slice(module.insts().len(), Kind::Scalar, "register files")?);
        flow::settle(module, &mut kinds);
        Ok(kinds)
    }

    #[inline]
    pub fn of(&self, value: Value) -> Kind {
        if value.is_constant() { Kind::Scalar } else { self.0[value.index()] }
    }
}

impl Facts for Kinds<'_> {
    type Fact = Kind;

    fn of(&self, value: Value) -> Kind {
        Kinds::of(self, value)
    }

    fn table(&mut self) -> &mut [Kind] {
        self.0
    }

    fn result(&self, inst: &Inst) -> Kind {
        let least = match (inst.op, inst.op.class()) {
            (Op::LaneIndex | Op::LanePattern | Op::LaneTable, _) => return Kind::Vector,
            (Op::ReadRun | Op::ReadQuads | Op::Gather | Op::GatherQuads, _) => return Kind::Vector,
            (Op::FToS | Op::FToU | Op::SToF | Op::UToF | Op::FToF | Op::ToHalf | Op::FromHalf, _) => Kind::Splat,
            (Op::QuadShuffle | Op::Permute | Op::SpreadBytes | Op::DotHalves, _) => Kind::Splat,
            (_, Class::Float | Class::FloatCompare) => Kind::Splat,
            (op, _) if op.is_arithmetic() => Kind::Scalar,
            _ => return Kind::Scalar,
        };
        inst.operands().iter().fold(least, |kind, &operand| kind.max(self.of(operand)))
    }
}

/// Expands the operations that the register file of their operands lacks, and fuses those that it has as one.
pub fn legalise<'w>(source: &Module<'w>, out: &Builder<'w>, mut arena: Arena, target: Target) -> Result<(), Exhausted> {
    let kinds = Kinds::find(source, &mut arena)?;
    let shares_divisor = divisors::find_shared(source, &mut arena)?;
    let unsigned_conversions = target.has_unsigned_conversions();
    let divider = match target {
        Target::Avx2 => Divider::Quick,
        Target::Avx512 => Divider::Slow,
        Target::Imci => Divider::Absent,
    };
    Rewriter::new(source, out, &mut arena)?.replace_all(|old, inst| {
        let machine = Machine { vector: kinds.of(old) != Kind::Scalar, unsigned_conversions, divider };
        match inst.op {
            Op::Add if machine.vector && inst.ty == Type::B32 && target != Target::Imci => {
                dot::pair_products(out, inst)
            }
            Op::And if machine.vector && inst.ty == Type::B32 && target != Target::Imci => dot::odd_bytes(out, inst),
            Op::FDiv if target != Target::Imci && shares_divisor(&source[old]) => {
                Some(out.binary(Op::FMul, inst.args[0], out.binary(Op::FDiv, out.float(inst.ty, 1.0), inst.args[1])))
            }
            op => op.is_arithmetic().then(|| expand(out, inst, machine)).flatten(),
        }
    })
}

/// For a target whose lanes have no 64-bit integer arithmetic. It follows [`legalise`].
pub fn split_wide_lanes<'w>(source: &Module<'w>, out: &Builder<'w>, mut arena: Arena) -> Result<bool, Exhausted> {
    let kinds = Kinds::find(source, &mut arena)?;
    let is_in_lanes = |value| kinds.of(value) != Kind::Scalar;
    if !source.iter().any(|(value, inst)| inst.ty == Type::B64 && is_in_lanes(value)) {
        return Ok(false);
    }
    let split = |old, inst: &Inst| is_in_lanes(old).then(|| split_wide(out, inst)).flatten();
    Rewriter::new(source, out, &mut arena)?.replace_all(split).map(|()| true)
}
