//! Subgroup operations. A shader that has any runs one register wide.

use super::Vectoriser;
use crate::ir::{Flags, Inst, Op, Type, Value, identity};
use crate::simd::frame::as_number;

impl Vectoriser<'_, '_> {
    pub(super) fn subgroup(&mut self, old: Value) -> Value {
        let (b, inst, lanes) = (self.b, self.renamed(old), self.walk.lanes);
        let (value, lane) = (inst.args[0], self.ramp(1));
        match inst.op {
            Op::Ballot => return self.query(Op::MaskBits, Type::B32, b.and(self.mask, value)),
            Op::Shuffle if self.uniformity.is_uniform(self.source[old].args[0]) => return value,
            Op::Shuffle => return self.permute(value, inst.args[1]),
            _ => {}
        }
        let neutral = b.constant(inst.ty, identity(inst.combine, inst.ty));
        let combine = |x, y| b.binary_with(inst.combine, x, y, Flags::EXACT);
        let from_below =
            |x, distance: u32| b.select(b.slt(lane, distance), neutral, self.permute(x, b.sub(lane, distance)));
        let width = if inst.op == Op::Reduce && inst.imm != 0 { inst.imm.min(lanes.into()) as u32 } else { lanes };
        let (distances, active) = ((0..width.ilog2()).map(|step| 1 << step), b.select(self.mask, value, neutral));
        match inst.op {
            Op::Reduce => distances.fold(active, |x, distance| combine(x, self.swap_lanes(x, distance))),
            op => {
                let first = if op == Op::ExclusiveScan { from_below(active, 1) } else { active };
                distances.fold(first, |x, distance| combine(from_below(x, distance), x))
            }
        }
    }

    fn permute(&self, value: Value, lanes: Value) -> Value {
        self.rearrange(value, |words| self.b.emit(Inst::new(Op::Permute, Type::B32, [words, lanes])))
    }

    /// Exchanges the lanes whose numbers differ in this bit. Within a quad that is several times as quick.
    pub(super) fn swap_lanes(&self, value: Value, bit: u32) -> Value {
        if bit >= 4 {
            return self.permute(value, self.b.xor(self.ramp(1), bit));
        }
        self.rearrange(value, |words| self.b.quad_shuffle(words, words, [0, 1, 2, 3].map(|lane| lane ^ u64::from(bit))))
    }

    /// Moves the lanes of any type as `words` moves those of 32 bits.
    fn rearrange(&self, value: Value, words: impl Fn(Value) -> Value) -> Value {
        let b = self.b;
        match b.ty(value) {
            Type::Bool => b.ne(words(as_number(b, value)), 0),
            Type::B64 => {
                let [low, high] = b.halves(value).map(words);
                b.join(low, high)
            }
            _ => words(value),
        }
    }
}
