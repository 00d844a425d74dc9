//! Which planes a vertex is outside, and where an edge crosses one. The engine walks the polygon.

use core::array::from_fn;
use core::mem::offset_of;

use super::record::{Record, set_group_size};
use crate::abi::draw::{CLIP_LOCATION, DrawState, LOCATIONS, MAX_DISTANCES, Varyings, Viewport};
use crate::abi::raster::{Call, Cut, FIRST_CLIP_BIT, PLANE_BYTES, POSITION_PLANE, VARYING_PLANE};
use crate::ir::{Builder, Flags, Op, Type, Value};
use crate::kernels::floats::Floats;
use crate::kernels::flow::pick;

/// What primitives are clipped to: the least and greatest normalised x, y and z.
pub struct Volume<'a, 'w> {
    b: &'a Builder<'w>,
    limits: [Value; FIRST_CLIP_BIT as usize],
}

impl<'a, 'w> Volume<'a, 'w> {
    pub fn new(call: Record<'a, 'w>, viewport: Record, has_guard_band: bool) -> Self {
        let b = call.b;
        let [left, right, top, bottom] = match has_guard_band {
            true => viewport.words(offset_of!(Viewport, guard)),
            false => [-1.0, 1.0, -1.0, 1.0].map(|limit| b.f32(limit)),
        };
        Self { b, limits: [left, right, top, bottom, call.state().word(offset_of!(DrawState, near)), b.f32(1.0)] }
    }

    /// How far inside each plane. One rounding keeps the sign exact, so that setup and cuts agree.
    fn distances(&self, position: [Value; 4]) -> [Value; FIRST_CLIP_BIT as usize] {
        let (b, w) = (self.b, position[3]);
        from_fn(|plane| match (position[plane / 2], self.limits[plane]) {
            (at, least) if plane % 2 == 0 => b.fma(b.fneg(least), w, at),
            (at, greatest) => b.fma(greatest, w, b.fneg(at)),
        })
    }

    pub fn outside(&self, position: [Value; 4]) -> Value {
        negative_bits(self.b, &self.distances(position), 0)
    }
}

fn negative_bits(b: &Builder, distances: &[Value], first_bit: u32) -> Value {
    let bits = (first_bit..).zip(distances).map(|(bit, &distance)| b.select(b.flt(distance, 0.0), b.u32(1 << bit), 0));
    bits.reduce(|all, bit| b.or(all, bit)).unwrap_or(b.u32(0))
}

/// Works in doubles, since a position that is near the eye comes out of much cancellation.
pub fn build(b: &Builder, has_guard_band: bool) {
    set_group_size(b, 1);
    let call = Record::call(b);
    let [plane, inside, outside, made, viewport] = call.words(offset_of!(Call, cut));
    const _: () = assert!(size_of::<Cut>() == 5 * 4);
    let volume = Volume::new(call, call.behind(offset_of!(Call, viewports)).nth::<Viewport>(viewport), has_guard_band);
    let (wide, exact) = (|x| b.convert(Op::FToF, Type::B64, x), Flags::EXACT);
    let between =
        |from, to, share| b.convert(Op::FToF, Type::B32, b.fma(share, b.minus(wide(to), wide(from)), wide(from)));
    let distances_of = |vertex| -> [Value; MAX_DISTANCES] {
        from_fn(|number| {
            call.vertex(vertex, VARYING_PLANE + CLIP_LOCATION + number / 4).writable().word(number % 4 * 4)
        })
    };

    let positions = [inside, outside].map(|vertex| call.vertex(vertex, POSITION_PLANE).words::<4>(0));
    let [near, far] = [(inside, positions[0]), (outside, positions[1])].map(|(vertex, position)| {
        let all: heapless::Vec<_, 16> = volume.distances(position).into_iter().chain(distances_of(vertex)).collect();
        wide(pick(b, plane, &all))
    });
    let share = b.binary_with(Op::FDiv, near, b.minus(near, far), exact);
    let position: [Value; 4] = from_fn(|axis| between(positions[0][axis], positions[1][axis], share));
    let screen_share = b.binary_with(Op::FDiv, b.times(share, wide(positions[1][3])), wide(position[3]), exact);
    call.vertex(made, POSITION_PLANE).writable().set_words(0, &position);

    // A count that the compiler cannot see keeps this loop rolled.
    let locations = b.umin(call.word(offset_of!(Call, count)), LOCATIONS as u32);
    b.count(b.u32(0), locations, 1, |location| {
        let passed = call.behind(offset_of!(Call, varyings)).moved(location).narrow(Type::B8, 0);
        b.when(b.ne(passed, 0), || {
            let words = |vertex| call.vertex(b.add(vertex, b.mul(location, PLANE_BYTES as u32)), VARYING_PLANE);
            let [from, to] = [inside, outside].map(|vertex| words(vertex).words::<4>(0));
            let is_linear = |word: usize| b.ne(b.and(passed, 1u32 << (word as u32 + Varyings::LINEAR_SHIFT)), 0);
            let blended: [Value; 4] =
                from_fn(|word| between(from[word], to[word], b.select(is_linear(word), screen_share, share)));
            words(made).writable().set_words(0, &blended);
        });
    });
    let outside = b.or(volume.outside(position), negative_bits(b, &distances_of(made), FIRST_CLIP_BIT));
    call.writable().set_words(offset_of!(Call, result), &[outside]);
}
