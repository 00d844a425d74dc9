//! Decides which register file each value of a vectorised module lives in.
//!
//! The module itself does not say: a scalar may stand where lanes are wanted, and means itself in each. Lanes stand
//! where a scalar is wanted only if they are all equal.

use super::{Target, dot};
use crate::ir::lower::{Divider, Machine, expand};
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
        while kinds.sweep(module) {}
        Ok(kinds)
    }

    #[inline]
    pub fn of(&self, value: Value) -> Kind {
        if value.is_constant() { Kind::Scalar } else { self.0[value.index()] }
    }

    /// Tells whether a loop's parameter changed.
    fn sweep(&mut self, module: &Module) -> bool {
        let mut changed = false;
        for (value, inst) in module.iter() {
            match inst.op {
                Op::Loop => _ = self.pass(module, value, value),
                Op::Jump => _ = self.pass(module, value, inst.args[0]),
                Op::End if module[inst.args[0]].op == Op::Loop => {
                    changed |= module.back_edge(inst.args[0]).is_some_and(|edge| self.pass(module, edge, inst.args[0]));
                }
                op if op.class() == Class::Structure => {}
                _ => self.0[value.index()] = self.result(inst),
            }
        }
        changed
    }

    fn pass(&mut self, module: &Module, user: Value, owner: Value) -> bool {
        let mut changed = false;
        for (param, arg) in (module.params_start(owner)..).zip(module.arg_values(user)) {
            changed |= self.of(arg) > self.0[param];
            self.0[param] = self.0[param].max(self.of(arg));
        }
        changed
    }

    fn result(&self, inst: &Inst) -> Kind {
        let least = match (inst.op, inst.op.class()) {
            (Op::LaneIndex | Op::ReadRun | Op::ReadQuads | Op::Gather | Op::GatherQuads, _) => return Kind::Vector,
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
    let unsigned_conversions = target.has_unsigned_conversions();
    let divider = if target == Target::Avx2 { Divider::Quick } else { Divider::Slow };
    Rewriter::new(source, out, &mut arena)?.replace_all(|old, inst| {
        let machine = Machine { vector: kinds.of(old) != Kind::Scalar, unsigned_conversions, divider };
        match inst.op {
            Op::Add if machine.vector && inst.ty == Type::B32 => dot::pair_products(out, inst),
            op => op.is_arithmetic().then(|| expand(out, inst, machine)).flatten(),
        }
    })
}
