//! What stippling and smoothing take from a line's pixels.

use core::array::from_fn;
use core::mem::offset_of;

use super::Stroke;
use super::interpolate::Interpolator;
use super::record::Record;
use super::shapes::{PIXEL, Pair};
use crate::abi::draw::DrawState;
use crate::abi::raster::Course;
use crate::ir::Value;
use crate::kernels::floats::Floats;

/// One pixel of a line. Distances are in pixels.
pub struct Pen<'a, 'w> {
    stroke: Stroke,
    state: Record<'a, 'w>,
    course: Record<'a, 'w>,
    /// The pixel's centre, from the line's start.
    centre: Pair,
}

impl<'a, 'w> Pen<'a, 'w> {
    pub fn new(stroke: Stroke, call: Record<'a, 'w>, course: Record<'a, 'w>, interpolator: &Interpolator) -> Self {
        let (b, origin) = (call.b, course.words::<2>(offset_of!(Course, origin)));
        let centre = from_fn(|axis| b.minus(interpolator.coordinate(axis, [b.u32(0); 2]), origin[axis]));
        Self { stroke, state: call.state(), course, centre }
    }

    fn direction(&self) -> Pair {
        self.course.words(offset_of!(Course, direction))
    }

    fn along(&self, place: Pair) -> Value {
        let (b, direction) = (self.course.b, self.direction());
        let [x, y] = from_fn(|axis| b.fadd(self.centre[axis], place[axis]));
        b.fma(x, direction[0], b.times(y, direction[1]))
    }

    /// From a distance along the line to one along the pattern.
    fn in_pattern(&self, along: Value) -> Value {
        let b = self.course.b;
        b.fma(b.to_float(self.course.word(offset_of!(Course, phase))), 1.0 / PIXEL, b.fmax(along, 0.0))
    }

    fn is_dash(&self, in_pattern: Value) -> Value {
        let (b, stipple) = (self.course.b, self.state.word(offset_of!(DrawState, stipple)));
        let factor = b.to_float(b.ushr(stipple, u16::BITS));
        let bit = b.to_integer(b.floor(b.fdiv(b.plus(b.floor(in_pattern), 0.5), factor)));
        b.ne(b.and(b.ushr(stipple, b.and(bit, u16::BITS - 1)), 1), 0)
    }

    /// For a smooth line, how much it covers of a pixel that is turned to lie along it.
    pub fn share(&self) -> Option<Value> {
        let (b, [across, down], zero) = (self.course.b, self.direction(), self.course.b.u32(0));
        let [length, half_width] =
            [offset_of!(Course, length), offset_of!(Course, half_width)].map(|field| self.course.word(field));
        let along = self.along([zero; 2]);
        let [start, end] = [-0.5, 0.5].map(|reach| b.clamp(b.plus(along, reach), 0.0, length));
        let lengthwise = match self.stroke {
            Stroke::Smooth => b.minus(end, start),
            Stroke::SmoothDashes => {
                let [start, end] = [start, end].map(|at| self.in_pattern(at));
                let middle = b.fmin(b.plus(b.floor(start), 1.0), end);
                let part = |from, to| b.select(self.is_dash(from), b.minus(to, from), 0);
                b.plus(part(start, middle), part(middle, end))
            }
            Stroke::Dashes | Stroke::SteppedDashes => return None,
        };
        let beside = b.fabs(b.fma(self.centre[0], down, b.fneg(b.times(self.centre[1], across))));
        Some(b.times(lengthwise, b.clamp(b.minus(b.plus(half_width, 0.5), beside), 0.0, 1.0)))
    }

    /// Whether the sample at this place in the pixel is drawn.
    pub fn marks(&self, place: Pair) -> Value {
        let b = self.course.b;
        let place = if self.stroke == Stroke::Dashes { place } else { [b.u32(0); 2] };
        self.share().map_or_else(|| self.is_dash(self.in_pattern(self.along(place))), |share| b.flt(b.f32(0.0), share))
    }
}
