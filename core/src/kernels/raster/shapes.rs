//! The corners of triangles, lines and points on the screen, and how their vertices' weights change across it.

use core::array::from_fn;

use super::Shape;
use crate::abi::draw::{MAX_POINT_SIZE, SUBPIXEL_BITS};
use crate::ir::{Builder, Flags, Op, Value};
use crate::kernels::floats::Floats;

/// Across and down. Positions are floats that count whole sub-pixels.
pub type Pair = [Value; 2];

pub const PIXEL: f64 = (1 << SUBPIXEL_BITS) as f64;

/// The fields are those of `abi::raster`'s structures, but for their units.
pub struct Figure {
    pub corners: heapless::Vec<Pair, 4>,
    pub origin: Pair,
    pub gradients: [Pair; 2],
    /// Its area, or for a line anything that is zero if that is.
    pub extent: Value,
    /// Of a line.
    pub course: Option<Course>,
}

#[derive(Clone, Copy)]
pub struct Course {
    pub origin: Pair,
    pub direction: Pair,
    pub length: Value,
    /// In pixels.
    pub width: Value,
}

pub fn over(b: &Builder, dividend: Value, divisor: Value) -> Value {
    b.binary_with(Op::FDiv, dividend, divisor, Flags::EXACT)
}

fn difference(b: &Builder, to: Pair, from: Pair) -> Pair {
    from_fn(|axis| b.minus(to[axis], from[axis]))
}

fn sum(b: &Builder, at: Pair, step: Pair) -> Pair {
    from_fn(|axis| b.plus(at[axis], step[axis]))
}

/// Positive if the turn from `u` to `v` is clockwise. Taking back the rounding of one product makes its sign exact.
fn cross(b: &Builder, u: Pair, v: Pair) -> Value {
    let rounded = b.times(v[0], u[1]);
    b.plus(b.fma(u[0], v[1], b.fneg(rounded)), b.fma(b.fneg(v[0]), u[1], rounded))
}

pub fn triangle(b: &Builder, [first, second, third]: [Pair; 3]) -> Figure {
    let [u, v] = [second, third].map(|corner| difference(b, corner, first));
    let extent = cross(b, u, v);
    let (scale, is_clockwise) = (over(b, b.f32(PIXEL), extent), b.flt(b.f32(0.0), extent));
    let either = |if_so: Pair, if_not: Pair| from_fn(|axis| b.select(is_clockwise, if_so[axis], if_not[axis]));
    Figure {
        corners: [first, either(second, third), either(third, second)].into(),
        origin: first,
        gradients: [[v[1], b.fneg(v[0])], [b.fneg(u[1]), u[0]]].map(|normal| normal.map(|part| b.times(part, scale))),
        extent,
        course: None,
    }
}

pub fn line(b: &Builder, ends: [Pair; 2], width: Value, shape: Shape) -> Figure {
    let is_stepped = shape == Shape::SteppedLine;
    let along = difference(b, ends[1], ends[0]);
    let extent = b.fma(along[0], along[0], b.times(along[1], along[1]));
    let width = b.clamp(if is_stepped { b.round_even(width) } else { width }, 1.0, f64::from(MAX_POINT_SIZE));
    let (direction, length, [start, end]) = if is_stepped {
        let is_flat = b.fle(b.fabs(along[1]), b.fabs(along[0]));
        let length = b.fmax(b.fabs(along[0]), b.fabs(along[1]));
        let major = [b.select(is_flat, along[0], 0), b.select(is_flat, b.u32(0), along[1])];
        let half_step = along.map(|part| b.round_even(over(b, b.times(part, PIXEL / 2.0), length)));
        (major, length, ends.map(|end| leave_diamond(b, end, half_step)))
    } else {
        (along, b.sqrt(extent), ends)
    };
    let unit = direction.map(|part| over(b, part, length));
    let course = if is_stepped {
        let edge = |at| b.times(b.floor(b.fma(at, 1.0 / PIXEL, 0.5 - 1.0 / PIXEL)), PIXEL);
        let (origin, unit) = (start.map(edge), unit.map(|part| b.round_even(part)));
        let steps = difference(b, end.map(edge), origin);
        Course { origin, direction: unit, length: b.fma(steps[0], unit[0], b.times(steps[1], unit[1])), width }
    } else {
        Course { origin: start, direction: unit, length, width }
    };
    let (width, [start, end]) = if shape == Shape::SmoothLine {
        let fringe = unit.map(|part| b.round_even(b.times(part, PIXEL / 2.0)));
        (b.plus(width, 1.0), [difference(b, start, fringe), sum(b, end, fringe)])
    } else {
        (width, [start, end])
    };
    let scale = over(b, b.times(width, PIXEL / 2.0), length);
    let aside = [b.fneg(direction[1]), direction[0]].map(|part| b.round_even(b.times(part, scale)));
    let per_pixel = over(b, b.f32(PIXEL), extent);
    Figure {
        corners: [difference(b, start, aside), difference(b, end, aside), sum(b, end, aside), sum(b, start, aside)]
            .into(),
        origin: ends[0],
        gradients: [along.map(|part| b.times(part, per_pixel)), [b.u32(0); 2]],
        extent,
        course: Some(course),
    }
}

/// A stepped line has the pixels whose diamonds it leaves. So an end in a diamond counts as short of that centre.
fn leave_diamond(b: &Builder, end: Pair, half_step: Pair) -> Pair {
    let [x, y] = end.map(|at| b.fabs(b.minus(b.fma(b.floor(b.times(at, 1.0 / PIXEL)), -PIXEL, at), PIXEL / 2.0)));
    let is_inside = b.flt(b.plus(x, y), PIXEL / 2.0);
    difference(b, end, half_step.map(|part| b.select(is_inside, part, 0)))
}

pub fn point(b: &Builder, centre: Pair, size: Value) -> Figure {
    let size = b.clamp(size, 1.0, f64::from(MAX_POINT_SIZE));
    let (reach, zero) = ([b.round_even(b.times(size, PIXEL / 2.0)); 2], b.u32(0));
    let (first, last, per_pixel) = (difference(b, centre, reach), sum(b, centre, reach), over(b, b.f32(1.0), size));
    Figure {
        corners: [first, [last[0], first[1]], last, [first[0], last[1]]].into(),
        origin: first,
        gradients: [[per_pixel, zero], [zero, per_pixel]],
        extent: size,
        course: None,
    }
}

/// For a triangle that is not projected, since it may pass the eye: a number with the sign of its area, and the change
/// of its depth across and down. All are in normalised coordinates.
pub fn plane_of(b: &Builder, positions: [[Value; 4]; 3]) -> (Value, Pair) {
    let determinant = |[u, v]: [usize; 2]| {
        let minor = |corner: usize| {
            let [next, last] =
                [1, 2].map(|step| positions[(corner + step) % 3]).map(|position| [position[u], position[v]]);
            cross(b, next, last)
        };
        (1..3).fold(b.times(minor(0), positions[0][3]), |sum, corner| b.fma(minor(corner), positions[corner][3], sum))
    };
    let area = determinant([0, 1]);
    (area, [[2, 1], [0, 2]].map(|axes| over(b, determinant(axes), area)))
}
