//! Projects a primitive, decides its fate, and describes it for the tiles.

use core::array::from_fn;
use core::mem::offset_of;

use super::clip::Volume;
use super::record::{Record, item, number};
use super::shapes::{self, Figure, PIXEL, Pair, over};
use super::{Rasteriser, Shape};
use crate::abi::draw::{DrawState, GUARD_BAND, Rectangle, SUBPIXEL_BITS, Targets, Viewport};
use crate::abi::raster::{
    Call, Corners, Course, EXTRAS_PLANE, Extras, FIRST_CULL_BIT, Interpolation, Outline, POSITION_PLANE,
    PRIMITIVE_SLOTS, fate,
};
use crate::ir::{Builder, Flags, Op, Type, Value};
use crate::kernels::floats::Floats;

/// How far a sample may be from its pixel's centre, in sub-pixels.
const SAMPLE_REACH: i32 = 96;
/// Up to this many pixels across, trying every block is quicker than sorting them first.
const COMPACT_SIZE: u32 = 32;
const CUTTING_BITS: u32 = (1 << FIRST_CULL_BIT) - 1;

struct Setup<'a, 'w> {
    b: &'a Builder<'w>,
    rasteriser: Rasteriser,
    call: Record<'a, 'w>,
    viewport: Record<'a, 'w>,
    corners: [Value; 4],
    positions: [[Value; 4]; 3],
}

/// A vertex on the screen.
#[derive(Clone, Copy)]
struct Projected {
    at: Pair,
    depth: Value,
    inverse_w: Value,
}

pub fn build(b: &Builder, rasteriser: Rasteriser) {
    let (call, item) = (Record::call(b), item(b));
    let mut corners: [Value; 4] = call.input().nth::<Corners>(item).words(0);
    let provoked =
        |field| if rasteriser.has_extras { call.vertex(corners[3], EXTRAS_PLANE).word(field) } else { b.u32(0) };
    let layer = b.add(call.word(offset_of!(Call, view)), provoked(offset_of!(Extras, layer)));
    let viewport_number = match rasteriser.has_extras {
        true => b.umin(provoked(offset_of!(Extras, viewport)), call.word(offset_of!(Call, last_viewport))),
        false => b.u32(0),
    };
    let viewport = call.behind(offset_of!(Call, viewports)).nth::<Viewport>(viewport_number);
    let mut positions = from_fn(|corner| call.vertex(corners[corner], POSITION_PLANE).words(0));
    if rasteriser.shape == Shape::Triangle {
        put_farthest_first(b, &mut corners, &mut positions);
    }
    let setup = Setup { b, rasteriser, call, viewport, corners, positions };

    let count = rasteriser.shape.corners();
    let projected: [Projected; 3] = from_fn(|corner| setup.project(positions[if corner < count { corner } else { 0 }]));
    let figure = setup.figure(projected.map(|vertex| vertex.at));
    let mut depths = projected.map(|vertex| vertex.depth);
    (1..3).for_each(|corner| depths[corner] = b.minus(depths[corner], depths[0]));
    let (is_back, is_culled) = match setup.polygon(&figure, depths) {
        Some((area, slopes)) => {
            depths[0] = b.plus(depths[0], setup.bias(slopes, projected.map(|vertex| vertex.depth)));
            setup.facing(area)
        }
        None => (b.bool(false), b.bool(false)),
    };

    let bounds = setup.bounds(&figure);
    let [start, end] = setup.scissor(bounds);
    let size: Pair = from_fn(|axis| b.sub(bounds[1][axis], bounds[0][axis]));
    let is_whole = |axis: usize| b.eq(b.sub(end[axis], start[axis]), size[axis]);
    let is_compact = b.and(b.and(is_whole(0), is_whole(1)), b.sle(b.smax(size[0], size[1]), COMPACT_SIZE));
    let outside = setup.outside();
    let layers = call.behind(offset_of!(Call, targets)).word(offset_of!(Targets, layers));
    // All of these fail for a NaN.
    let is_in_front = positions[..count].iter().map(|position| b.flt(b.f32(0.0), position[3]));
    let is_finite = projected[..count].iter().flat_map(|vertex| vertex.at).map(|at| b.flt(b.fabs(at), f64::INFINITY));
    let shows =
        [b.flt(b.f32(0.0), b.fabs(figure.extent)), b.not(is_culled), b.slt(start[0], end[0]), b.slt(start[1], end[1])];
    let shows = b.all_of(shows.into_iter().chain(is_in_front).chain(is_finite));
    let fate = b.select(b.ult(layer, layers), setup.fate(outside, shows), fate::DROPPED);

    let (zero, packed) = (b.u32(0), |[x, y]: Pair| b.or(x, b.shl(y, 16)));
    let (to, done) = (call.output().nth::<Outline>(item), b.begin_block());
    // Neighbours in a mesh mostly face the same way. A dropped line still moves the stipple on.
    if rasteriser.shape == Shape::Triangle {
        b.begin_if(b.eq(b.convert(Op::Ballot, Type::B32, b.ne(fate, fate::DROPPED)), 0), Flags::empty());
        to.set_words(offset_of!(Outline, start), &[zero, zero, b.u32(fate::DROPPED), zero]);
        b.jump(done);
        b.end();
    }
    let mut outline = [zero; 16];
    figure.corners.iter().flatten().zip(&mut outline).for_each(|(&at, word)| *word = b.to_integer(at));
    outline[offset_of!(Outline, start) / 4..][..4].copy_from_slice(&[
        packed(start),
        packed(end),
        fate,
        number(b, is_compact),
    ]);
    outline[offset_of!(Outline, outside) / 4..][..3].copy_from_slice(&outside);
    if rasteriser.shape == Shape::Point {
        corners = [corners[0], corners[0], corners[0], corners[3]];
    }
    let origin = figure.origin.map(|at| b.times(at, 1.0 / PIXEL));
    let ratios = [1, 2]
        .map(|corner| if corner < count { b.times(positions[0][3], projected[corner].inverse_w) } else { b.f32(1.0) });
    let route = b.or(b.or(number(b, is_back), b.shl(viewport_number, 8)), b.shl(layer, 16));
    let interpolation = [&corners[..], &origin, figure.gradients.as_flattened(), &depths, &ratios, &[route]];
    let interpolation: heapless::Vec<Value, 16> = interpolation.into_iter().flatten().copied().collect();
    const _: () = assert!(size_of::<Outline>() == 64 && size_of::<Interpolation>() == 64);
    to.set_words(0, &outline);
    to.set_words(PRIMITIVE_SLOTS * size_of::<Outline>(), &interpolation);
    if let Some(course) = figure.course.filter(|_| rasteriser.stroke().is_some()) {
        to.set_words(2 * PRIMITIVE_SLOTS * size_of::<Outline>(), &course_words(b, course));
    }
    b.jump(done);
    b.end();
}

fn course_words(b: &Builder, course: shapes::Course) -> [Value; size_of::<Course>() / 4] {
    // One that passes the eye has no length to speak of.
    let (length, mut words) = (b.clamp(course.length, 0.0, f64::from(1 << 30)), [b.u32(0); _]);
    let [x, y, pixels] = [course.origin[0], course.origin[1], length].map(|at| b.times(at, 1.0 / PIXEL));
    let ([across, down], advance) = (course.direction, b.to_integer(b.round_even(length)));
    let given = [x, y, across, down, pixels, b.times(course.width, 0.5), advance];
    words[..offset_of!(Course, continues) / 4].copy_from_slice(&given);
    words
}

/// The first vertex's weight is what the others leave, so it has the most error. Perspective magnifies that least in
/// the farthest.
fn put_farthest_first(b: &Builder, corners: &mut [Value; 4], positions: &mut [[Value; 4]; 3]) {
    let [first, second, third] = positions.map(|position| position[3]);
    let (is_second, is_third) = (b.flt(first, second), b.flt(b.fmax(first, second), third));
    let turned = |values: [Value; 3]| -> [Value; 3] {
        from_fn(|at| b.select(is_third, values[(at + 2) % 3], b.select(is_second, values[(at + 1) % 3], values[at])))
    };
    let (offsets, axes) =
        (turned(from_fn(|at| corners[at])), [0, 1, 2, 3].map(|axis| turned(positions.map(|at| at[axis]))));
    corners[..3].copy_from_slice(&offsets);
    *positions = from_fn(|corner| axes.map(|axis| axis[corner]));
}

impl Setup<'_, '_> {
    fn state(&self, field: usize) -> Value {
        self.call.state().word(field)
    }

    fn project(&self, position: [Value; 4]) -> Projected {
        let (b, inverse_w) = (self.b, over(self.b, self.b.f32(1.0), position[3]));
        let [scale, offset] =
            [offset_of!(Viewport, scale), offset_of!(Viewport, offset)].map(|field| self.viewport.words::<3>(field));
        let [x, y, depth] = from_fn(|axis| b.fma(b.times(position[axis], inverse_w), scale[axis], offset[axis]));
        Projected { at: [x, y].map(|at| b.round_even(at)), depth, inverse_w }
    }

    fn figure(&self, at: [Pair; 3]) -> Figure {
        let b = self.b;
        match self.rasteriser.shape {
            Shape::Triangle => {
                // Rounding may leave a cut's vertex well outside the guard band, if it is very near the eye.
                let [least, most] = [GUARD_BAND[0] - 1023, GUARD_BAND[1] + 1023].map(|edge| f64::from(edge) * PIXEL);
                shapes::triangle(b, at.map(|at| at.map(|at| b.clamp(at, least, most))))
            }
            Shape::Point if self.rasteriser.has_extras => shapes::point(
                b,
                at[0],
                self.call.vertex(self.corners[0], EXTRAS_PLANE).word(offset_of!(Extras, point_size)),
            ),
            Shape::Point => shapes::point(b, at[0], b.f32(1.0)),
            shape => shapes::line(b, [at[0], at[1]], self.state(offset_of!(DrawState, line_width)), shape),
        }
    }

    /// For a triangle or a part of one: a number that is positive if it runs clockwise, and its depth's change for
    /// each pixel across and down.
    fn polygon(&self, figure: &Figure, depths: [Value; 3]) -> Option<(Value, Pair)> {
        let b = self.b;
        if self.rasteriser.shape == Shape::Triangle {
            let [second, third] = figure.gradients;
            return Some((
                figure.extent,
                from_fn(|axis| b.fma(depths[1], second[axis], b.times(depths[2], third[axis]))),
            ));
        }
        self.rasteriser.outlines.then(|| {
            let ((area, slopes), scale) =
                (shapes::plane_of(b, self.positions), self.viewport.words::<3>(offset_of!(Viewport, scale)));
            let per_pixel = |axis: usize| over(b, b.times(b.times(slopes[axis], scale[2]), PIXEL), scale[axis]);
            (b.times(area, scale[1]), from_fn(|axis| b.select(b.feq(area, 0.0), b.u32(0), per_pixel(axis))))
        })
    }

    /// Whether it faces away, and whether it is culled.
    fn facing(&self, area: Value) -> (Value, Value) {
        let b = self.b;
        let flip = b.shl(b.xor(self.state(offset_of!(DrawState, front_is_clockwise)), 1), 31);
        let is_back = b.fle(b.xor(area, flip), 0.0);
        (is_back, b.ne(b.and(b.select(is_back, b.u32(2), 1), self.state(offset_of!(DrawState, culls))), 0))
    }

    fn bias(&self, slopes: Pair, depths: [Value; 3]) -> Value {
        let b = self.b;
        let [constant, slope, limit, step] = self.call.state().words(offset_of!(DrawState, bias_constant));
        const _: () = assert!(offset_of!(DrawState, depth_step) == offset_of!(DrawState, bias_constant) + 12);
        let greatest = depths.map(|depth| b.fabs(depth)).into_iter().reduce(|x, y| b.fmax(x, y)).unwrap_or(step);
        let float_step = b.times(b.and(greatest, f32::INFINITY.to_bits()), f64::from(f32::EPSILON));
        let steepest = b.fmin(b.fmax(b.fabs(slopes[0]), b.fabs(slopes[1])), f64::from(f32::MAX));
        let bias = b.fma(steepest, slope, b.times(b.select(b.eq(step, 0), float_step, step), constant));
        let most = b.select(b.flt(b.f32(0.0), limit), limit, f64::INFINITY);
        b.clamp(bias, b.select(b.flt(limit, 0.0), limit, f64::NEG_INFINITY), most)
    }

    /// The first pixel that has a sample within the figure's box, and one past the last.
    fn bounds(&self, figure: &Figure) -> [Pair; 2] {
        let b = self.b;
        let reach = if self.rasteriser.covers_samples() { SAMPLE_REACH } else { 0 };
        [(Op::SMin, -reach), (Op::SMax, reach)].map(|(op, reach)| {
            from_fn(|axis| {
                let at = |corner: &Pair| b.to_integer(corner[axis]);
                let extreme =
                    figure.corners[1..].iter().fold(at(&figure.corners[0]), |x, corner| b.binary(op, x, at(corner)));
                b.sshr(b.add(extreme, (1 << (SUBPIXEL_BITS - 1)) - 1 + reach), SUBPIXEL_BITS)
            })
        })
    }

    /// The part of some bounds that may be drawn.
    fn scissor(&self, [start, end]: [Pair; 2]) -> [Pair; 2] {
        // Large points may pass the edge of their viewport.
        let is_point = self.rasteriser.shape == Shape::Point;
        let own = self.viewport.at(if is_point { offset_of!(Viewport, scissor) } else { offset_of!(Viewport, inside) });
        let (b, area) = (self.b, self.call.behind(offset_of!(Call, targets)).at(offset_of!(Targets, area)));
        let limit = |field, op| -> Pair {
            from_fn(|axis| b.binary(op, own.word(field + 4 * axis), area.word(field + 4 * axis)))
        };
        let (first, last) =
            (limit(offset_of!(Rectangle, start), Op::UMax), limit(offset_of!(Rectangle, end), Op::UMin));
        [
            from_fn(|axis| b.smax(start[axis], b.umin(first[axis], last[axis]))),
            from_fn(|axis| b.smin(end[axis], last[axis])),
        ]
    }

    fn outside(&self) -> [Value; 3] {
        let (b, Rasteriser { shape, outlines, has_extras, .. }) = (self.b, self.rasteriser);
        let volume = Volume::new(self.call, self.viewport, shape == Shape::Triangle);
        from_fn(|corner| {
            let corner = if corner < shape.corners() || outlines { corner } else { 0 };
            let extras = || self.call.vertex(self.corners[corner], EXTRAS_PLANE).word(offset_of!(Extras, outside));
            let bits = b.or(volume.outside(self.positions[corner]), if has_extras { extras() } else { b.u32(0) });
            b.and(bits, self.call.word(offset_of!(Call, planes)))
        })
    }

    /// `shows` is whether it has pixels, if it needs no cut.
    fn fate(&self, outside: [Value; 3], shows: Value) -> Value {
        let (b, own) = (self.b, &outside[..self.rasteriser.shape.corners()]);
        let all = |bits: &[Value]| bits[1..].iter().fold(bits[0], |all, &more| b.and(all, more));
        let any = own[1..].iter().fold(own[0], |any, &more| b.or(any, more));
        let gone = if self.rasteriser.outlines { b.or(all(&outside), b.and(all(own), CUTTING_BITS)) } else { all(own) };
        let whole = b.select(shows, b.u32(fate::DRAWN), fate::DROPPED);
        b.select(b.eq(gone, 0), b.select(b.eq(b.and(any, CUTTING_BITS), 0), whole, fate::CUT), fate::DROPPED)
    }
}
