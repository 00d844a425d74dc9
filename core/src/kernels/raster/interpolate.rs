//! The values of a primitive at a place in a pixel.

use core::array::from_fn;
use core::mem::offset_of;

use super::pixel::{Pixel, place_in_block};
use super::record::Record;
use super::shapes::Pair;
use crate::abi::raster::{BLOCK_SIZE, Interpolation, POSITION_PLANE, VARYING_PLANE};
use crate::ir::{Builder, Value};
use crate::kernels::floats::Floats;
use crate::kernels::flow::choose;

/// A *place* is in pixels from the pixel's centre.
pub struct Interpolator<'a, 'w> {
    b: &'a Builder<'w>,
    call: Record<'a, 'w>,
    primitive: Record<'a, 'w>,
    /// The corner of the block, and the pixel's centre from there.
    corner: Pair,
    centre: Pair,
    by_quads: bool,
}

impl<'a, 'w> Interpolator<'a, 'w> {
    pub fn new(primitive: Record<'a, 'w>, pixel: &Pixel<'a, 'w>) -> Self {
        let (b, [column, index]) = (primitive.b, pixel.in_own_block());
        let corner = [column, pixel.row].map(|block| b.to_float(b.mul(block, BLOCK_SIZE)));
        let centre = place_in_block(b, index).map(|at| b.plus(b.to_float(at), 0.5));
        Self { b, call: pixel.call, primitive, corner, centre, by_quads: pixel.by_quads }
    }

    pub fn coordinate(&self, axis: usize, place: Pair) -> Value {
        self.b.fadd(self.b.plus(self.centre[axis], self.corner[axis]), place[axis])
    }

    fn gradients(&self) -> [Pair; 2] {
        from_fn(|weight| self.primitive.words(offset_of!(Interpolation, gradients) + 8 * weight))
    }

    /// Of the second and third vertex, without perspective.
    pub fn weights(&self, place: Pair) -> Pair {
        let (b, origin) = (self.b, self.primitive.words::<2>(offset_of!(Interpolation, origin)));
        // In this order, only the last step across differs between the blocks of a span.
        let [x, y] =
            from_fn(|axis| b.plus(b.minus(b.fadd(self.centre[axis], place[axis]), origin[axis]), self.corner[axis]));
        self.gradients().map(|[across, down]| b.fma(across, x, b.times(down, y)))
    }

    /// The first vertex's w over the place's.
    fn nearness(&self, weights: Pair) -> Value {
        let (b, ratios) = (self.b, self.primitive.words::<2>(offset_of!(Interpolation, ratios)));
        b.fma(weights[1], b.minus(ratios[1], 1.0), b.fma(weights[0], b.minus(ratios[0], 1.0), 1.0))
    }

    pub fn perspective_weights(&self, place: Pair) -> Pair {
        let (b, weights, ratios) =
            (self.b, self.weights(place), self.primitive.words::<2>(offset_of!(Interpolation, ratios)));
        let corrected = || {
            let scale = b.fdiv(b.f32(1.0), self.nearness(weights));
            from_fn(|weight| b.times(b.times(weights[weight], ratios[weight]), scale))
        };
        let is_flat = b.and(b.eq(ratios[0], b.f32(1.0)), b.eq(ratios[1], b.f32(1.0)));
        choose(b, if self.by_quads { b.bool(false) } else { is_flat }, || weights, corrected)
    }

    pub fn inverse_w(&self, place: Pair) -> Value {
        let w = self.vertex(0, POSITION_PLANE).word(12);
        self.b.times(self.nearness(self.weights(place)), self.b.fdiv(self.b.f32(1.0), w))
    }

    pub fn depth(&self, place: Pair) -> Value {
        let (b, zero) = (self.b, self.b.u32(0));
        let [first, second, third] = self.primitive.words(offset_of!(Interpolation, depths));
        let blend = |[u, v]: Pair| b.fma(u, second, b.times(v, third));
        let at_centre = b.plus(blend(self.weights([zero; 2])), first);
        if place == [zero; 2] {
            return at_centre;
        }
        b.plus(
            at_centre,
            blend(self.gradients().map(|[across, down]| b.fma(across, place[0], b.times(down, place[1])))),
        )
    }

    fn vertex(&self, corner: usize, plane: usize) -> Record<'a, 'w> {
        self.call
            .vertex(self.primitive.word(offset_of!(Interpolation, corners) + 4 * corner), plane)
            .by_quads(self.by_quads)
    }

    fn word(&self, corner: usize, word: usize) -> Value {
        self.vertex(corner, VARYING_PLANE + word / 4).word(word % 4 * 4)
    }

    pub fn flat(&self, word: usize) -> Value {
        self.word(3, word)
    }

    /// Exact where the vertices agree.
    pub fn varying(&self, word: usize, weights: Pair) -> Value {
        let (b, [first, second, third]) = (self.b, from_fn(|corner| self.word(corner, word)));
        b.fma(weights[1], b.minus(third, first), b.fma(weights[0], b.minus(second, first), first))
    }
}
