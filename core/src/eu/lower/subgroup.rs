//! Leaves only the subgroup operations on 32 bits whose combination is one instruction.

use super::{Lowering, repeat_until};
use crate::ir::{Builder, Class, Inst, Op, Type, Value, identity};

fn active_lanes(b: &Builder) -> Value {
    b.convert(Op::Ballot, Type::B32, b.bool(true))
}

pub(super) fn first_lane(b: &Builder) -> Value {
    b.unary(Op::TrailingZeros, active_lanes(b))
}

/// What an inactive lane adds to a reduction or a scan.
pub fn neutral(inst: &Inst) -> u64 {
    // Only minus zero keeps the sign of every zero, but an exclusive scan must start with plus zero.
    if inst.combine == Op::FAdd && inst.op != Op::ExclusiveScan {
        inst.ty.sign_bit()
    } else {
        identity(inst.combine, inst.ty)
    }
}

impl Lowering<'_, '_> {
    pub(super) fn communicate(&mut self, inst: &Inst) -> Option<Value> {
        let (b, [x, y, ..]) = (self.b, inst.args);
        let is_simple = inst.combine.class() == Class::Bitwise
            || matches!(inst.combine, Op::Add | Op::UMin | Op::UMax | Op::SMin | Op::SMax)
            || matches!(inst.combine, Op::FAdd | Op::FMul | Op::FMin | Op::FMax);
        match inst.op {
            Op::Ballot => None,
            Op::Shuffle => Some(self.shuffle(x, y)),
            Op::Reduce if inst.imm == 1 => Some(x),
            _ if inst.ty == Type::Bool => {
                let args = [b.select(x, b.u32(u32::MAX), 0), Value::NONE, Value::NONE, Value::NONE];
                Some(b.ne(b.emit(Inst { ty: Type::B32, args, ..*inst }), 0))
            }
            _ if inst.ty == Type::B32 && is_simple => None,
            _ => Some(self.lane_by_lane(inst)),
        }
    }

    fn shuffle(&self, x: Value, lane: Value) -> Value {
        let b = self.b;
        let lane = b.and(lane, self.layout.lanes - 1);
        let word = |word| b.emit(Inst::new(Op::Shuffle, Type::B32, [word, lane]));
        match b.ty(x) {
            Type::Bool => b.ne(word(b.select(x, b.u32(1), 0)), 0),
            Type::B64 => {
                let [low, high] = b.halves(x).map(word);
                b.join(low, high)
            }
            _ => word(x),
        }
    }

    fn lane_by_lane(&mut self, inst: &Inst) -> Value {
        let (b, own) = (self.b, self.lane());
        let [_, result] = repeat_until(b, [active_lanes(b), b.constant(inst.ty, neutral(inst))], |[left, so_far]| {
            let lane = b.unary(Op::TrailingZeros, left);
            let counts = match inst.op {
                Op::InclusiveScan => b.ule(lane, own),
                Op::ExclusiveScan => b.ult(lane, own),
                _ if inst.imm == 0 || inst.imm >= self.layout.lanes.into() => b.bool(true),
                _ => b.ult(b.xor(lane, own), inst.imm),
            };
            let combined = b.binary(inst.combine, so_far, self.shuffle(inst.args[0], lane));
            let left = b.and(left, b.sub(left, 1));
            ([left, b.select(counts, combined, so_far)], b.eq(left, 0))
        });
        result
    }
}
