//! Scalar tests for what usually holds of a whole vector: that a bounds test passes in every lane, or that a clamped
//! or wrapped index is still affine. The lanes themselves are then needed only where such a test fails.

use super::Vectoriser;
use crate::ir::uniformity::Shape;
use crate::ir::{Builder, Op, Type, Value};

/// How deep an expression is followed. It also bounds the recursion here.
const MAX_DEPTH: u32 = 6;

/// The value is `start + stride * lane`, provided that `holds`.
#[derive(Clone, Copy)]
pub(super) struct Prediction {
    pub start: Value,
    pub stride: i32,
    pub holds: Value,
    /// Whether it fails only near edges, rather than perhaps always.
    pub is_likely: bool,
}

impl Vectoriser<'_, '_> {
    /// Whether `old` compares an affine value with a uniform one, or negates such a comparison.
    pub(super) fn is_bounds_test(&self, old: Value) -> bool {
        let inst = &self.source[old];
        let inst = if self.is_negation(old) { &self.source[inst.args[0]] } else { inst };
        let shapes = [0, 1].map(|position| self.shape(inst.args[position]));
        matches!(inst.op, Op::ULt | Op::ULe | Op::SLt | Op::SLe | Op::Eq | Op::Ne)
            && self.walk.rows() == 1
            && matches!(shapes, [Shape::Affine(stride), Shape::Uniform] | [Shape::Uniform, Shape::Affine(stride)]
                if stride.unsigned_abs() < 1 << 16)
    }

    fn is_negation(&self, old: Value) -> bool {
        let inst = &self.source[old];
        (inst.op, inst.ty, self.source.constant(inst.args[1])) == (Op::Xor, Type::Bool, Some(1))
    }

    /// A scalar that is true only if the condition `old` is `truth` in every lane.
    pub(super) fn surely(&mut self, old: Value, truth: bool) -> Option<Value> {
        self.surely_within(old, truth, MAX_DEPTH)
    }

    fn surely_within(&mut self, old: Value, truth: bool, depth: u32) -> Option<Value> {
        let (b, inst) = (self.b, self.source[old]);
        let [x, y, ..] = inst.args;
        if self.uniformity.is_uniform(old) {
            return Some(b.xor(self.lanes(old), !truth));
        }
        let depth = depth.checked_sub(1)?;
        match inst.op {
            _ if self.is_negation(old) => self.surely_within(x, !truth, depth),
            Op::And | Op::Or => {
                let both = [x, y].map(|operand| self.surely_within(operand, truth, depth));
                if (inst.op == Op::And) == truth {
                    Some(b.and(both[0]?, both[1]?))
                } else {
                    both.into_iter().flatten().reduce(|x, y| b.or(x, y))
                }
            }
            _ if !self.is_bounds_test(old) => None,
            op => {
                let index_first = !self.uniformity.is_uniform(x);
                let [index, bound] = if index_first { [x, y] } else { [y, x] };
                let (index, bound) = (self.predict_within(index, 0)?, self.lanes(bound));
                if matches!(op, Op::Eq | Op::Ne) {
                    let (lowest, span) = self.range(index);
                    return ((op == Op::Ne) == truth).then(|| b.ult(b.u32(span), b.sub(bound, lowest)));
                }
                let (signed, strict) = (matches!(op, Op::SLt | Op::SLe), matches!(op, Op::ULt | Op::SLt));
                Some(self.stays_beside(index, bound, signed, index_first == truth, strict == truth))
            }
        }
    }

    /// The lowest lane, and how far above it the highest is.
    fn range(&self, index: Prediction) -> (Value, u32) {
        let reach = index.stride * (self.walk.lanes as i32 - 1);
        (self.b.add(index.start, reach.min(0)), reach.unsigned_abs())
    }

    /// Whether every lane is below `bound`, or else above it, with no wrapping in between.
    pub(super) fn stays_beside(
        &self,
        index: Prediction,
        bound: Value,
        signed: bool,
        below: bool,
        strict: bool,
    ) -> Value {
        let (b, (lowest, span)) = (self.b, self.range(index));
        // As unsigned numbers, and mirrored so that the test is always "below".
        let [lowest, bound] = [lowest, bound].map(|value| b.add(value, if signed { i32::MIN } else { 0 }));
        let (nearest_zero, bound) = if below { (lowest, bound) } else { (b.sub(b.u32(!span), lowest), b.not(bound)) };
        b.ult(nearest_zero, less_or_zero(b, bound, span - u32::from(!strict)))
    }

    pub(super) fn predict(&mut self, old: Value) -> Option<Prediction> {
        self.predict_within(old, MAX_DEPTH).filter(|_| self.walk.rows() == 1)
    }

    fn predict_within(&mut self, old: Value, depth: u32) -> Option<Prediction> {
        let (b, inst) = (self.b, self.source[old]);
        let stride = match self.shape(old) {
            Shape::Near(stride) => stride,
            shape => {
                let (stride, start) = (shape.exact_stride()?, self.row_start(old, 0));
                return Some(Prediction { start, stride, holds: b.bool(true), is_likely: true });
            }
        };
        if !inst.op.is_arithmetic() || inst.operands().len() != 2 || inst.ty != Type::B32 {
            return None;
        }
        let depth = depth.checked_sub(1)?;
        let (x, y) = (self.predict_within(inst.args[0], depth)?, self.predict_within(inst.args[1], depth)?);
        let (index, other) = if x.stride == 0 { (y, x.start) } else { (x, y.start) };
        let mut result = Prediction {
            start: b.binary_with(inst.op, x.start, y.start, inst.flags),
            stride,
            holds: b.and(x.holds, y.holds),
            is_likely: x.is_likely && y.is_likely,
        };
        let proviso = match inst.op {
            _ if index.stride == 0 => return Some(result),
            Op::Add | Op::Sub => return Some(result),
            Op::Mul | Op::Shl | Op::Xor if inst.args[1].is_constant() => return Some(result),
            _ if index.stride.unsigned_abs() >= 1 << 16 => return None,
            Op::Mul => {
                result.is_likely = false;
                b.eq(other, 1)
            }
            Op::UMin | Op::UMax | Op::SMin | Op::SMax => {
                result.start = index.start;
                let (signed, below) = (matches!(inst.op, Op::SMin | Op::SMax), matches!(inst.op, Op::UMin | Op::SMin));
                self.stays_beside(index, other, signed, below, false)
            }
            Op::UDiv | Op::URem | Op::SDiv | Op::SRem | Op::SMod => {
                let (lowest, span) = self.range(index);
                // Below 2^31, signed and unsigned agree and nothing wraps.
                let is_small = b.ult(b.umax(lowest, other), i32::MAX as u32 - span);
                let op = if matches!(inst.op, Op::UDiv | Op::SDiv) { Op::UDiv } else { Op::URem };
                result.start = b.binary(op, index.start, other);
                b.and(is_small, b.ult(b.urem(lowest, other), less_or_zero(b, other, span)))
            }
            _ => return None,
        };
        Some(Prediction { holds: b.and(result.holds, proviso), ..result })
    }
}

/// `x - amount`, stopping at zero.
pub(super) fn less_or_zero(b: &Builder, x: Value, amount: u32) -> Value {
    b.sub(b.umax(x, amount), amount)
}
