//! What IMCI does in a way of its own: it has estimates and whole high products, and its shuffles have one source.

use super::{Selected, Selector};
use crate::ir::{self, Flags, Op, Type};
use crate::simd::machine::{Comparison, File, Inst, Mask, Opcode, Reg, Vector};

const HIGH_LANES: u16 = 0xff00;
const ODD_LANES: u16 = 0xaaaa;
/// x86's predicates for floats.
const LESS: i64 = 1;
const ORDERED: i64 = 7;

impl Selector<'_, '_, '_> {
    /// One part of `inst`, or `None` where the other targets' choice serves.
    pub(super) fn imci_part(&mut self, inst: &ir::Inst, part: usize) -> Selected<Option<Reg>> {
        let ([x, y, ..], ty) = (inst.args, inst.ty);
        let op = match inst.op {
            Op::UMulHigh => Vector::UMulHigh,
            Op::SMulHigh => Vector::SMulHigh,
            Op::Reciprocal => Vector::Reciprocal,
            Op::InverseSqrt => Vector::InverseSqrtEstimate,
            Op::ToHalf => Vector::ToHalf,
            Op::FMin if inst.flags.contains(Flags::EITHER) => Vector::FMinNumber,
            Op::FMax if inst.flags.contains(Flags::EITHER) => Vector::FMaxNumber,
            Op::FromHalf => {
                let halves = self.narrowed(x, part, Type::B16)?;
                return self.vector(Vector::FromHalf, ty, &[halves]).map(Some);
            }
            Op::QuadShuffle => {
                debug_assert_eq!(x, y, "nothing is transposed by quads here");
                let source = self.part(x, part)?;
                return self.vector_with(Vector::Swizzle, ty, &[source], inst.imm as i64).map(Some);
            }
            Op::FMin | Op::FMax => {
                let (first, second) = (self.part(x, part)?, self.part(y, part)?);
                let ordered = if inst.op == Op::FMin { [first, second] } else { [second, first] };
                let wins = self.compare_floats(ty, ordered, LESS)?;
                return self.emit(File::Vector, Inst::new(Opcode::Blend, ty, &[second, first, wins])).map(Some);
            }
            Op::Exp2 => {
                let exponent = self.part(x, part)?;
                let fixed = self.vector(Vector::ToFixed, ty, &[exponent])?;
                let power = self.vector(Vector::Exp2OfFixed, ty, &[fixed])?;
                let is_number = self.compare_floats(ty, [exponent; 2], ORDERED)?;
                return self.emit(File::Vector, Inst::new(Opcode::Blend, ty, &[exponent, power, is_number])).map(Some);
            }
            Op::Join => {
                let halves = [self.part(x, part / 2)?, self.part(y, part / 2)?];
                return self.interleave(halves, ODD_LANES, |lane| 8 * (part as u32 % 2) + lane / 2).map(Some);
            }
            _ => return Ok(None),
        };
        let sources = [self.part(x, part)?, if inst.op.operand_count() == 2 { self.part(y, part)? } else { Reg::NONE }];
        self.vector(op, ty, &sources).map(Some)
    }

    fn compare_floats(&mut self, ty: Type, sources: [Reg; 2], predicate: i64) -> Selected<Reg> {
        self.emit(File::Mask, Inst::new(Opcode::CompareLanes(Comparison::Float), ty, &sources).with_imm(predicate))
    }

    pub(super) fn mask_constant(&mut self, lanes: u16) -> Selected<Reg> {
        let bits = self.emit(File::General, Inst::new(Opcode::Constant, Type::B32, &[]).with_imm(lanes.into()))?;
        self.mask(Mask::FromBits, &[bits])
    }

    /// The lower half of the result from the first register and the upper from the second, eight `pick`ed from each.
    pub(super) fn eight_of_each(&mut self, sources: [Reg; 2], pick: impl Fn(u32) -> u32) -> Selected<Reg> {
        self.interleave(sources, HIGH_LANES, |lane| pick(lane % 8))
    }

    /// Each lane takes the one that `pick` names: of the second register in `second_lanes`, and else of the first.
    fn interleave(&mut self, [first, second]: [Reg; 2], second_lanes: u16, pick: impl Fn(u32) -> u32) -> Selected<Reg> {
        let (order, mask) = (self.vector_constant(pick)?, self.mask_constant(second_lanes)?);
        let first = self.vector(Vector::Permute, Type::B32, &[order, first])?;
        let second = self.vector(Vector::Permute, Type::B32, &[order, second])?;
        self.emit(File::Vector, Inst::new(Opcode::Blend, Type::B32, &[first, second, mask]))
    }
}
