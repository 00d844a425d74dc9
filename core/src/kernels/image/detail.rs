//! Chooses the levels to read and the taps to take, as the Vulkan specification's "Scale Factor Operation, LOD
//! Operation and Image Level(s) Selection" has it.

use core::array::from_fn;
use core::mem::offset_of;

use super::descriptor::{MAX_ANISOTROPY, MAX_LOD_BIAS, SUBTEXEL_BITS, SamplerInfo, SamplerState};
use super::filter::{Filter, SUBTEXELS, add_weighted, empty_sum};
use super::texel::{COUNTS_ONES, Channels};
use crate::ir::{Access, Builder, Op, Type, Value};
use crate::kernels::floats::Floats;
use crate::kernels::flow::{choose, fold};

/// What a shader says of how much of the image a sample stands for.
#[derive(Clone, Copy)]
pub enum Footprint {
    Lod(Value),
    /// How the coordinates change along the screen's x, and along its y.
    Gradients {
        gradients: [[Value; 3]; 2],
        bias: Value,
    },
}

pub struct Sampler<'a, 'w> {
    pub filter: Filter<'a, 'w>,
    /// Where its [`SamplerInfo`] is.
    pub info: Access,
}

/// Half of `log2(square)`: exact at powers of two, within 1/2048 between them, and -63.5 at zero.
///
/// That is finer than the weights of levels, for a third of what `Op::Log2` costs.
fn half_logarithm(b: &Builder, square: Value) -> Value {
    const FRACTION_STEPS: u32 = 1 << (f32::MANTISSA_DIGITS - 1);
    /// A minimax fit of `(log2(1 + f) - f) / (f - f * f)`.
    const BULGE: [f64; 2] = [0.4229, -0.1592];
    let one = 1f32.to_bits();
    // The bits of a float are a logarithm already, but straight between powers of two.
    let straight = b.times(b.convert(Op::SToF, Type::B32, b.sub(square, one)), 0.5 / f64::from(FRACTION_STEPS));
    let fraction = b.minus(b.or(b.and(square, FRACTION_STEPS - 1), one), 1.0);
    b.fma(b.fma(b.fneg(fraction), fraction, fraction), b.fma(fraction, BULGE[1] / 2.0, BULGE[0] / 2.0), straight)
}

impl Sampler<'_, '_> {
    fn number(&self, field: usize) -> Value {
        self.filter.view.b.load(Type::B32, self.info.displaced(field as i32))
    }

    /// The level of detail and the number of taps, and whether those lie along x.
    fn measure(&self, gradients: [[Value; 3]; 2]) -> ([Value; 2], Value) {
        let Filter { view, state, .. } = self.filter;
        let b = view.b;
        let size = view.level(b.u32(0)).size;
        let [along_x, along_y] = gradients.map(|gradient| {
            let in_texels = (0..self.filter.axes).map(|axis| b.times(gradient[axis], b.to_float(size[axis])));
            in_texels.fold(b.f32(-0.0), |sum, texels| b.fma(texels, texels, sum))
        });
        // These two are squares of lengths.
        let (longer, shorter) = (b.fmax(along_x, along_y), b.fmin(along_x, along_y));
        let lod_of = |square| half_logarithm(b, square);
        let is_anisotropic = b.and(SamplerState::IS_ANISOTROPIC.is_set(b, state), b.bool(view.encoding.is_float));
        let stretched = || {
            let most = b.fmin(self.number(offset_of!(SamplerInfo, max_anisotropy)), f64::from(MAX_ANISOTROPY));
            // The ratio of two zeroes is NaN, which becomes one.
            let ratio = b.fmax(b.fmin(b.times(most, most), b.fdiv(longer, shorter)), 1.0);
            // Rounding must not add a tap to a whole ratio.
            let taps = b.to_integer(b.unary(Op::Ceil, b.minus(b.sqrt(ratio), 1.0 / SUBTEXELS)));
            [lod_of(b.fdiv(longer, ratio)), taps]
        };
        (choose(b, is_anisotropic, stretched, || [lod_of(longer), b.u32(1)]), b.flt(along_y, along_x))
    }

    /// Adds the sampler's bias, and the shader's.
    fn biased(&self, lod: Value, bias: Value) -> Value {
        let (b, own) = (self.filter.view.b, self.number(offset_of!(SamplerInfo, lod_bias)));
        let most = f64::from(MAX_LOD_BIAS);
        b.plus(lod, if b.as_constant(bias) == Some(0) { own } else { b.clamp(b.plus(own, bias), -most, most) })
    }

    /// A biased level of detail within the sampler's range, and then within the view's too.
    fn clamped(&self, lod: Value, min_lod: Value) -> [Value; 2] {
        let (view, b) = (self.filter.view, self.filter.view.b);
        let [least, most] =
            [offset_of!(SamplerInfo, min_lod), offset_of!(SamplerInfo, max_lod)].map(|field| self.number(field));
        let lod = b.clamp(lod, b.fmax(min_lod, least), most);
        [lod, b.clamp(lod, 0.0, b.to_float(b.sub(view.levels(), 1)))]
    }

    /// See `Action::Lod`.
    pub fn query(&self, gradients: [[Value; 3]; 2]) -> Channels {
        let (b, zero) = (self.filter.view.b, self.filter.view.b.u32(0));
        let lod = self.biased(self.measure(gradients).0[0], zero);
        let [_, depth] = self.clamped(lod, b.float(Type::B32, f64::NEG_INFINITY));
        let nearest = b.fabs(b.unary(Op::Ceil, b.minus(depth, 0.5)));
        [b.select(SamplerState::BLENDS_LEVELS.is_set(b, self.filter.state), depth, nearest), lod, zero, zero]
    }

    /// Unscaled. The level is never below `min_lod`.
    pub fn sample(&self, coordinates: [Value; 3], footprint: Footprint, min_lod: Value) -> Channels {
        let b = self.filter.view.b;
        let (gradients, bias) = match footprint {
            Footprint::Lod(lod) => return self.sample_levels(coordinates, self.biased(lod, b.u32(0)), min_lod),
            Footprint::Gradients { gradients, bias } => (gradients, bias),
        };
        let ([lod, taps], is_longer_along_x) = self.measure(gradients);
        let lod = self.biased(lod, bias);
        if b.as_constant(taps) == Some(1) {
            return self.sample_levels(coordinates, lod, min_lod);
        }
        let (weight, spacing) = (b.fdiv(b.f32(1.0), b.to_float(taps)), b.fdiv(b.f32(1.0), b.to_float(b.add(taps, 1))));
        fold(b, taps, self.filter.nothing(), |sum, tap| {
            let along = b.fma(b.to_float(b.add(tap, 1)), spacing, -0.5);
            let moved = from_fn(|axis| {
                let moved = b.fma(
                    b.select(is_longer_along_x, gradients[0][axis], gradients[1][axis]),
                    along,
                    coordinates[axis],
                );
                let moved = if self.filter.face.is_some() { b.clamp(moved, 0.0, 1.0) } else { moved };
                b.select(b.eq(taps, 1), coordinates[axis], moved)
            });
            self.filter.combine(sum, weight, self.sample_levels(moved, lod, min_lod))
        })
    }

    fn sample_levels(&self, coordinates: [Value; 3], lod: Value, min_lod: Value) -> Channels {
        let Filter { view, state, .. } = self.filter;
        let b = view.b;
        let [lod, depth] = self.clamped(lod, min_lod);
        let [magnified, minified] =
            [SamplerState::MAGNIFIES_LINEARLY, SamplerState::MINIFIES_LINEARLY].map(|bit| bit.is_set(b, state));
        let is_linear = b.select(b.fle(lod, 0.0), magnified, minified);
        let read = |level| self.filter.either(&view.level(level), coordinates, is_linear);

        let nearest = b.to_integer(b.unary(Op::Ceil, b.minus(depth, 0.5)));
        let blends = b.and(
            b.and(SamplerState::BLENDS_LEVELS.is_set(b, state), view.has_levels()),
            b.bool(view.encoding.is_float),
        );
        if b.as_constant(blends) == Some(0) {
            return read(nearest);
        }
        // A level's number is taken from the low bits alone.
        let steps = b.fma(depth, SUBTEXELS, COUNTS_ONES);
        let first = b.select(blends, b.ushr(steps, SUBTEXEL_BITS), nearest);
        let fraction = b.select(blends, b.and(steps, (1 << SUBTEXEL_BITS) - 1), 0);
        let (has_second, second_weight) = (b.ne(fraction, 0), b.times(b.to_float(fraction), 1.0 / SUBTEXELS));
        if self.filter.bytes().is_some() && b.as_constant(is_linear) == Some(1) {
            // Only this code is short enough to have twice. Both levels are loaded first, so that their cache misses overlap.
            let load = |step| self.filter.load_square(&view.level(b.add(first, step)), coordinates);
            let (fine, coarse) = (load(0), choose(b, has_second, || load(1), || [b.undef(Type::B32); 6]));
            let fine = self.filter.blend(fine);
            let both = || {
                let sum = add_weighted(b, empty_sum(b), b.minus(b.f32(1.0), second_weight), fine);
                add_weighted(b, sum, second_weight, self.filter.blend(coarse))
            };
            return choose(b, has_second, both, || fine);
        }
        fold(b, b.select(has_second, b.u32(2), 1), self.filter.nothing(), |sum, step| {
            let weight = b.select(b.eq(step, 0), b.minus(b.f32(1.0), second_weight), second_weight);
            self.filter.combine(sum, weight, read(b.add(first, step)))
        })
    }
}
