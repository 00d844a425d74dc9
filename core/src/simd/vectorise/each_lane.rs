//! The last resort: a scalar loop over the active lanes.

use super::Vectoriser;
use crate::ir::{Access, Builder, Flags, Op, Type, Value};
use crate::simd::frame::Pointer;

/// A value put where a scalar loop can get at any lane of it.
#[derive(Clone, Copy)]
pub(super) enum Spread {
    /// `start + stride * lane`
    Computed {
        start: Value,
        stride: i32,
    },
    Stored {
        buffer: Pointer,
        ty: Type,
    },
}

impl Spread {
    pub fn get(self, b: &Builder, lane: Value) -> Value {
        match self {
            Self::Computed { start, stride: 0 } => start,
            Self::Computed { start, stride } => b.add(start, b.mul(lane, stride)),
            Self::Stored { buffer, ty } => element(b, buffer, ty, lane).read(b, ty),
        }
    }
}

pub(super) fn element(b: &Builder, buffer: Pointer, ty: Type, lane: Value) -> Pointer {
    buffer.indexed(b, b.mul(lane, ty.bytes().max(4)))
}

/// The handle and offset of an access, spread.
#[derive(Clone, Copy)]
pub(super) struct SpreadAccess {
    access: Access,
    operands: [Spread; 2],
}

impl SpreadAccess {
    pub fn get(&self, b: &Builder, lane: Value) -> Access {
        let [handle, offset] = self.operands.map(|operand| operand.get(b, lane));
        Access { handle, offset, ..self.access }
    }
}

/// Lane buffers are numbered: a result, a handle, an offset, and other operands from here on.
pub(super) const FIRST_OPERAND: usize = 3;

impl Vectoriser<'_, '_> {
    pub(super) fn lane_buffer(&self, number: usize) -> Pointer {
        Pointer::frame(self.b, self.areas.lane_buffers + (number as u32 * 8 * self.walk.lanes) as i32)
    }

    pub(super) fn spread_into(&mut self, number: usize, old: Value) -> Spread {
        let shape = self.shape(old);
        match shape.exact_stride().filter(|_| self.row_pieces(shape) <= 1) {
            Some(stride) => Spread::Computed { start: self.row_start(old, 0), stride },
            None => {
                let lanes = self.lanes(old);
                self.spread_lanes(number, lanes)
            }
        }
    }

    pub(super) fn spread_lanes(&self, number: usize, lanes: Value) -> Spread {
        let (b, buffer, ty) = (self.b, self.lane_buffer(number), self.b.ty(lanes));
        buffer.write_run(b, ty, lanes, b.bool(true));
        Spread::Stored { buffer, ty }
    }

    pub(super) fn spread<const N: usize>(&mut self, olds: [Value; N]) -> [Spread; N] {
        core::array::from_fn(|position| self.spread_into(FIRST_OPERAND + position, olds[position]))
    }

    pub(super) fn spread_access(&mut self, old: Value) -> SpreadAccess {
        let operands = [0, 1].map(|position| self.spread_into(1 + position, self.source[old].args[position]));
        SpreadAccess { access: self.source[old].access(), operands }
    }

    /// Runs `body` for each active lane, lowest first. Some lane is active.
    pub(super) fn each_lane(&self, body: impl FnOnce(Value)) {
        let b = self.b;
        let (done, remaining) = b.begin_counting(self.query(Op::MaskBits, Type::B32, self.mask), Flags::BOUNDED);
        body(b.unary(Op::TrailingZeros, remaining));
        let remaining = b.and(remaining, b.sub(remaining, 1));
        b.end_counting(done, b.eq(remaining, 0), remaining);
    }

    /// The vector of what `body` gives for each active lane.
    pub(super) fn collect_lanes(&self, ty: Type, body: impl FnOnce(Value) -> Value) -> Value {
        let (b, results) = (self.b, self.lane_buffer(0));
        self.each_lane(|lane| {
            let result = body(lane);
            element(b, results, ty, lane).write(b, ty, result);
        });
        results.read_run(b, ty)
    }
}
