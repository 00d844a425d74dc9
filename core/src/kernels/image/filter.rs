//! Reads one level through a sampler: address modes, borders, depth comparison and linear filtering.

use core::array::from_fn;

use super::bytes;
use super::cube::Face;
use super::descriptor::AddressMode::{self, *};
use super::descriptor::{Bits, SUBTEXEL_BITS, SamplerState, ViewState};
use super::texel::{COUNTS_ONES, Channels, Words};
use super::view::{Level, View};
use crate::format::Numeric;
use crate::ir::{Builder, Op, Value};
use crate::kernels::floats::Floats;
use crate::kernels::flow::{choose, fold, pick, seldom};

pub const SUBTEXELS: f64 = (1 << SUBTEXEL_BITS) as f64;
/// Beyond every image, and small enough to count in subtexels.
const FAR_TEXELS: f64 = (1 << 22) as f64;
/// Floats count subtexels by ones from here, and for 4096 texels before it and 28,672 after. Mirroring needs more.
const ORIGIN: f64 = 1.125 * COUNTS_ONES;

/// All that stays the same from one level, or one anisotropic tap, to the next.
pub struct Filter<'a, 'w> {
    pub view: View<'a, 'w>,
    /// The bits of a [`SamplerState`].
    pub state: Value,
    /// How many axes are filtered.
    pub axes: usize,
    /// Where there are fewer than three: the layer, or the first of a cube's.
    pub layer: Value,
    pub face: Option<Face>,
    /// In texels.
    pub offset: [Value; 3],
    /// What depths are compared with.
    pub reference: Option<Value>,
    /// Counts only if the state says so.
    pub custom_border: Channels,
}

/// A column, row or slice.
#[derive(Clone, Copy)]
struct Line {
    /// Within the image, except on a cube.
    index: Value,
    is_outside: Value,
}

/// A texel that is loaded and not yet decoded.
#[derive(Clone, Copy)]
struct Tap {
    words: Words,
    position: [Value; 2],
    is_border: Value,
}

/// The two lines around a coordinate.
#[derive(Clone, Copy)]
pub struct Span {
    lines: [Line; 2],
    /// The weight of the second, in subtexels.
    fraction: Value,
    /// Whether the second is known to be the next line wherever it has any weight.
    is_consecutive: bool,
}

impl Span {
    pub fn indices(&self) -> [Value; 2] {
        self.lines.map(|line| line.index)
    }

    pub fn weights(&self, b: &Builder) -> [Value; 2] {
        weights(b, self.fraction)
    }
}

/// Of two lines, given that of the second in subtexels.
fn weights(b: &Builder, fraction: Value) -> [Value; 2] {
    let weight = b.times(b.to_float(fraction), 1.0 / SUBTEXELS);
    [b.minus(b.f32(1.0), weight), weight]
}

/// `sum + weight * channels`
pub fn add_weighted(b: &Builder, sum: Channels, weight: Value, channels: Channels) -> Channels {
    from_fn(|channel| b.fma(channels[channel], weight, sum[channel]))
}

/// The sum of nothing, which leaves the sign of a zero that is added to it.
pub fn empty_sum(b: &Builder) -> Channels {
    [b.f32(-0.0); 4]
}

impl Filter<'_, '_> {
    /// Must be applied to every new filter.
    #[must_use]
    pub fn prepared(mut self) -> Self {
        let shifts_down = ViewState::SHIFTS_DOWN.holding(self.bytes().is_some().into());
        self.view = self.view.read_within();
        self.view.encoding.description[0] = self.view.b.or(self.view.encoding.description[0], shifts_down);
        self
    }

    /// The byte that each channel is, if [`bytes`] can do the filtering.
    pub fn bytes(&self) -> Option<[usize; 4]> {
        let is_off = |bit: Bits| self.view.b.as_constant(bit.is_set(self.view.b, self.state)) == Some(0);
        let is_plain = is_off(SamplerState::HAS_CUSTOM_BORDER) && is_off(SamplerState::TAKES_EXTREME);
        let is_flat = self.axes == 2 && self.face.is_none();
        self.view.encoding.as_bytes().filter(|_| is_plain && is_flat && self.reference.is_none())
    }

    /// What [`Self::combine`] starts from.
    pub fn nothing(&self) -> Channels {
        let b = self.view.b;
        let extreme =
            b.select(SamplerState::TAKES_GREATEST.is_set(b, self.state), b.f32(f64::NEG_INFINITY), f64::INFINITY);
        empty_sum(b).map(|empty| b.select(SamplerState::TAKES_EXTREME.is_set(b, self.state), extreme, empty))
    }

    /// Takes one more texel, level or tap into the result.
    pub fn combine(&self, so_far: Channels, weight: Value, channels: Channels) -> Channels {
        let b = self.view.b;
        let extreme = || {
            from_fn(|channel| {
                let (old, new) = (so_far[channel], channels[channel]);
                let wins =
                    b.select(SamplerState::TAKES_GREATEST.is_set(b, self.state), b.flt(old, new), b.flt(new, old));
                b.select(b.and(wins, b.fne(weight, 0.0)), new, old)
            })
        };
        choose(b, SamplerState::TAKES_EXTREME.is_set(b, self.state), extreme, || {
            add_weighted(b, so_far, weight, channels)
        })
    }

    fn has_mode(&self, axis: usize, mode: AddressMode) -> Value {
        let b = self.view.b;
        b.and(b.bool(self.face.is_none()), b.eq(SamplerState::ADDRESS_MODE.nth(axis).of(b, self.state), mode as u32))
    }

    fn is_known(&self, axis: usize, mode: AddressMode) -> bool {
        self.view.b.as_constant(self.has_mode(axis, mode)) == Some(1)
    }

    /// `coordinate` in texels, times `scale` plus `bias`. A repeating one is first brought into its first period.
    /// Any other is kept within `bounds`.
    fn in_texels(
        &self,
        level: &Level,
        axis: usize,
        coordinate: Value,
        (scale, bias): (f64, Value),
        bounds: [Value; 2],
    ) -> Value {
        let b = self.view.b;
        let counts_texels = SamplerState::COUNTS_TEXELS.is_set(b, self.state);
        let size = b.times(b.select(counts_texels, b.f32(1.0), b.to_float(level.size[axis])), scale);
        let scaled = |coordinate| b.fma(coordinate, size, bias);
        let repeated = scaled(b.minus(coordinate, b.floor(coordinate)));
        let mirrored = scaled(b.fma(b.floor(b.times(coordinate, 0.5)), -2.0, coordinate));
        let clamped = b.clamp(scaled(coordinate), bounds[0], bounds[1]);
        b.select(
            self.has_mode(axis, Repeat),
            repeated,
            b.select(self.has_mode(axis, MirroredRepeat), mirrored, clamped),
        )
    }

    /// Applies the offset and the address mode. `index` may be one before the first period, or else one after it.
    fn address(&self, level: &Level, axis: usize, index: Value, may_be_before: bool) -> Line {
        let (b, size) = (self.view.b, level.size[axis]);
        let (index, last) = (b.add(index, self.offset[axis]), b.sub(size, 1));
        let (is_outside, mirrors) = (b.ule(size, index), self.has_mode(axis, MirroredRepeat));
        if self.face.is_some() {
            return Line { index, is_outside };
        }
        // A load is safe wherever it points. But one from a linear row may be joined with the next, which must be right.
        if self.is_known(axis, ClampToBorder) && (axis > 0 || b.as_constant(self.view.is_blocked()) == Some(1)) {
            return Line { index, is_outside };
        }
        let period = b.select(mirrors, b.shl(size, 1), size);
        let repeated = match b.as_constant(self.offset[axis]) {
            Some(0) => b.umin(index, if may_be_before { b.add(index, period) } else { b.sub(index, period) }),
            _ => seldom(b, b.ule(period, index), || [b.binary(Op::SMod, index, period)], [index])[0],
        };
        let positive =
            b.select(self.has_mode(axis, MirrorClampToEdge), b.xor(index, b.sshr(index, 31)), b.smax(index, 0));
        let mirrored = b.umin(repeated, b.sub(b.sub(period, 1), repeated));
        let index =
            b.select(self.has_mode(axis, Repeat), repeated, b.select(mirrors, mirrored, b.smin(positive, last)));
        Line { index, is_outside: b.and(self.has_mode(axis, ClampToBorder), is_outside) }
    }

    /// Whether a coordinate can be clamped in place of its two lines. That may give a texel no weight where it would
    /// not have been read at all, so it must be finite.
    fn can_stay_inside(&self, axis: usize) -> Value {
        let (b, is_finite) = (self.view.b, self.view.encoding.is(&[Numeric::UNorm, Numeric::SNorm, Numeric::Srgb]));
        b.and(b.and(self.has_mode(axis, ClampToEdge), is_finite), b.bool(b.as_constant(self.offset[axis]) == Some(0)))
    }

    /// For a weighted sum.
    pub fn span(&self, level: &Level, axis: usize, coordinate: Value) -> Span {
        self.lines_around(level, axis, coordinate, self.can_stay_inside(axis))
    }

    /// Where it `stays_inside`, the coordinate goes no further than the centres of the first and last texels.
    fn lines_around(&self, level: &Level, axis: usize, coordinate: Value, stays_inside: Value) -> Span {
        let (b, is_consecutive) = (self.view.b, self.view.b.as_constant(stays_inside) == Some(1));
        let mirrors = b.or(self.has_mode(axis, MirroredRepeat), self.has_mode(axis, MirrorClampToEdge));
        let either = |mirrored, plain: f64| b.select(mirrors, b.f32(mirrored), plain);
        let last = b.fma(b.to_float(level.size[axis]), SUBTEXELS, ORIGIN - SUBTEXELS);
        let bounds = [
            b.select(stays_inside, b.f32(ORIGIN), either(-FAR_TEXELS * SUBTEXELS, COUNTS_ONES)),
            b.select(stays_inside, last, either(FAR_TEXELS * SUBTEXELS, 2.0 * COUNTS_ONES)),
        ];
        let bias = either(-SUBTEXELS / 2.0, ORIGIN - SUBTEXELS / 2.0);
        let place = self.in_texels(level, axis, coordinate, (SUBTEXELS, bias), bounds);
        let subtexels = b.select(mirrors, b.to_integer(b.round_even(place)), b.sub(place, b.f32(ORIGIN)));
        self.span_at(level, axis, subtexels, is_consecutive)
    }

    /// `subtexels` count from the centre of the first texel. It `is_consecutive` if they go no further than the last.
    pub fn span_at(&self, level: &Level, axis: usize, subtexels: Value, is_consecutive: bool) -> Span {
        let b = self.view.b;
        let (first, fraction) = (b.sshr(subtexels, SUBTEXEL_BITS), b.and(subtexels, (1 << SUBTEXEL_BITS) - 1));
        let lines = if is_consecutive {
            let second = b.smin(b.add(first, 1), b.sub(level.size[axis], 1));
            [first, second].map(|index| Line { index, is_outside: b.bool(false) })
        } else if self.is_known(axis, Repeat) {
            let first = self.address(level, axis, first, true);
            let is_last = b.eq(first.index, b.sub(level.size[axis], 1));
            [first, Line { index: b.select(is_last, b.u32(0), b.add(first.index, 1)), ..first }]
        } else {
            [self.address(level, axis, first, true), self.address(level, axis, b.add(first, 1), false)]
        };
        Span { lines, fraction, is_consecutive }
    }

    fn reads_pairs(&self) -> bool {
        self.view.reads_pairs() && [Repeat, ClampToEdge, ClampToBorder].into_iter().any(|mode| self.is_known(0, mode))
    }

    /// Finds all the texels around a point in a plane, and only then loads them, so that no load waits for its place.
    /// The builder merges [`Self::load_corner`]'s work with this.
    fn preload(&self, level: &Level, spans: &[Span]) {
        let ([columns, rows], None) = (spans, self.face) else { return };
        let corners = (0..4).step_by(1 + usize::from(self.reads_pairs()));
        let positions =
            corners.map(|corner| [columns.lines[corner % 2].index, rows.lines[corner / 2].index, self.layer]);
        positions.clone().for_each(|position| _ = self.view.locate(level, position));
        for position in positions {
            self.view.load(level, position);
            self.reads_pairs().then(|| self.view.load_after(level, position));
        }
    }

    /// `line` gives each filtered axis. `columns` is given for the second column of a span.
    fn load(&self, level: &Level, line: impl Fn(usize) -> Line, columns: Option<&Span>) -> Tap {
        let b = self.view.b;
        let unfiltered = |index| Line { index, is_outside: b.bool(false) };
        let lines: [Line; 3] = from_fn(|axis| if axis < self.axes { line(axis) } else { unfiltered(b.u32(0)) });
        let is_outside = b.any_of(lines.iter().map(|line| line.is_outside));
        let [x, y, z] = lines.map(|line| line.index);
        if let Some(face) = self.face {
            // There is no texel at a corner, so any will do.
            let beside =
                || face.over_the_edge(b, [x, b.select(lines[0].is_outside, self.within(level, y), y)], level.size[0]);
            let [x, y, face] = seldom(b, is_outside, beside, [x, y, face.number(b)]);
            let words = self.view.load(level, [x, y, b.add(self.layer, face)]);
            return Tap { words, position: [x, y], is_border: b.bool(false) };
        }
        let slice = if self.axes < 3 { self.layer } else { z };
        let words = match columns.filter(|_| self.reads_pairs()) {
            Some(span) if span.is_consecutive && self.view.is_plain() => {
                self.view.load_after(level, [span.lines[0].index, y, slice])
            }
            Some(span) => self.view.load_next(level, [span.lines[0].index, y, slice], x, self.is_known(0, Repeat)),
            None => self.view.load(level, [x, y, slice]),
        };
        Tap { words, position: [x, y], is_border: is_outside }
    }

    /// Unscaled.
    fn border(&self, channel: usize) -> Value {
        let (b, encoding) = (self.view.b, &self.view.encoding);
        let is_one = if channel == 3 { SamplerState::HAS_OPAQUE_BORDER } else { SamplerState::HAS_WHITE_BORDER };
        let standard = || [b.select(is_one.is_set(b, self.state), encoding.one(channel), 0)];
        let custom = || [encoding.unscaled(self.custom_border[channel], channel)];
        choose(b, SamplerState::HAS_CUSTOM_BORDER.is_set(b, self.state), custom, standard)[0]
    }

    /// The texel, unscaled, or the outcome of comparing it in every channel.
    fn decode(&self, tap: Tap) -> Channels {
        let (b, encoding) = (self.view.b, &self.view.encoding);
        let inside = encoding.decode(tap.words, tap.position);
        let texel = if b.as_constant(tap.is_border) == Some(0) {
            inside
        } else {
            from_fn(|channel| b.select(tap.is_border, self.border(channel), inside[channel]))
        };
        let Some(reference) = self.reference else { return texel };
        let reference = b.select(encoding.is(&[Numeric::UNorm]), b.clamp(reference, 0.0, 1.0), reference);
        let depth = encoding.depth(texel);
        let [less, equal, greater] =
            [0, 1, 2].map(|number| b.as_constant(SamplerState::PASSES.nth(number).is_set(b, self.state)));
        // Where the state is known, one test may do for two.
        let outcomes = match (less, equal, greater) {
            (Some(1), Some(1), _) => [b.fle(reference, depth), b.bool(false), b.flt(depth, reference)],
            (_, Some(1), Some(1)) => [b.flt(reference, depth), b.bool(false), b.fle(depth, reference)],
            _ => [b.flt(reference, depth), b.feq(reference, depth), b.flt(depth, reference)],
        };
        let passes = |so_far, (number, outcome)| {
            b.or(so_far, b.and(SamplerState::PASSES.nth(number).is_set(b, self.state), outcome))
        };
        [b.select(outcomes.into_iter().enumerate().fold(b.bool(false), passes), b.f32(1.0), 0); 4]
    }

    fn within(&self, level: &Level, index: Value) -> Value {
        let b = self.view.b;
        b.smin(b.smax(index, 0), b.sub(level.size[0], 1))
    }

    /// What a shader gets for a tap, or a weighted sum of them.
    pub fn finish(&self, unscaled: Channels) -> Channels {
        if self.reference.is_some() { unscaled } else { self.view.encoding.finish(unscaled) }
    }

    pub fn nearest(&self, level: &Level, coordinates: [Value; 3]) -> Channels {
        let (b, far) = (self.view.b, [-FAR_TEXELS, FAR_TEXELS].map(|texels| self.view.b.f32(texels)));
        let line = |axis: usize| {
            let index = b.to_integer(b.floor(self.in_texels(level, axis, coordinates[axis], (1.0, b.f32(-0.0)), far)));
            match self.face {
                Some(_) => Line { index: self.within(level, index), is_outside: b.bool(false) },
                None => self.address(level, axis, index, false),
            }
        };
        self.decode(self.load(level, line, None))
    }

    /// One of the texels around a point. The bits of its number are the axes.
    fn load_corner(&self, level: &Level, spans: &[Span], corner: Value) -> Tap {
        let b = self.view.b;
        let line = |axis: usize| {
            let ([low, high], is_high) = (spans[axis].lines, b.ne(b.and(corner, 1 << axis), 0));
            Line {
                index: b.select(is_high, high.index, low.index),
                is_outside: b.select(is_high, high.is_outside, low.is_outside),
            }
        };
        self.load(level, line, (b.as_constant(b.and(corner, 1)) == Some(1)).then_some(&spans[0]))
    }

    /// The same as one word, for a filter that [`Self::has_squares`].
    fn load_bytes(&self, level: &Level, spans: &[Span], corner: usize) -> Value {
        let (b, tap) = (self.view.b, self.load_corner(level, spans, self.view.b.u32(corner as u32)));
        let [colour, alpha] =
            [(SamplerState::HAS_WHITE_BORDER, 0x00ff_ffff), (SamplerState::HAS_OPAQUE_BORDER, 0xff00_0000)]
                .map(|(is_one, ones)| b.select(is_one.is_set(b, self.state), b.u32(ones), 0));
        b.select(tap.is_border, b.or(colour, alpha), tap.words[0])
    }

    /// Whether it is known to take a weighted sum of four texels of four bytes each, in which any border is one too.
    fn has_squares(&self) -> bool {
        let (b, encoding) = (self.view.b, &self.view.encoding);
        let has_border = b.or(self.has_mode(0, ClampToBorder), self.has_mode(1, ClampToBorder));
        let is_other = b.or(has_border, SamplerState::TAKES_EXTREME.is_set(b, self.state));
        let is_srgb =
            self.view.is_plain() && encoding.is_float && b.as_constant(encoding.is(&[Numeric::Srgb])) == Some(1);
        let is_plain =
            self.axes == 2 && self.face.is_none() && self.reference.is_none() && b.as_constant(is_other) == Some(0);
        self.bytes().is_some() || (is_srgb && is_plain && b.as_constant(encoding.bytes()) == Some(4))
    }

    /// For a filter that [`Self::has_squares`].
    pub fn blend(&self, square: bytes::Square) -> Channels {
        let b = self.view.b;
        if let Some(order) = self.bytes() {
            return bytes::blend(b, square, order);
        }
        let [across, down] = [4, 5].map(|word| weights(b, square[word]));
        let weights: [Value; 4] = from_fn(|corner| b.times(down[corner / 2], across[corner % 2]));
        // One channel at a time, the sums stay in registers.
        from_fn(|channel| {
            [0, 2].into_iter().fold(empty_sum(b)[channel], |sum, left| {
                let row = self.view.encoding.decode_srgb([square[left], square[left + 1]], channel);
                b.fma(row[1], weights[left + 1], b.fma(row[0], weights[left], sum))
            })
        })
    }

    /// All that [`Self::blend`] needs of one level.
    pub fn load_square(&self, level: &Level, coordinates: [Value; 3]) -> bytes::Square {
        let spans: [Span; 2] = from_fn(|axis| self.span(level, axis, coordinates[axis]));
        self.preload(level, &spans);
        from_fn(|word| if word < 4 { self.load_bytes(level, &spans, word) } else { spans[word - 4].fraction })
    }

    /// Applies `step` to the first `corners` texels around a point. It also gets the corner's number.
    fn each_corner(
        &self,
        level: &Level,
        spans: &[Span],
        corners: u32,
        first: Channels,
        step: impl Fn(Channels, Value, Channels) -> Channels,
    ) -> Channels {
        let b = self.view.b;
        let load = |corner| self.load_corner(level, spans, corner);
        let visit = |so_far, (corner, tap)| step(so_far, corner, self.decode(tap));
        let taps = (0..corners).map(|corner| (b.u32(corner), load(b.u32(corner))));
        if self.view.has_small_texels() {
            // Small texels are all loaded before any is decoded, so that their cache misses overlap.
            self.preload(level, spans);
            taps.collect::<heapless::Vec<_, 8>>().into_iter().fold(first, visit)
        } else if self.view.is_plain() {
            taps.fold(first, visit)
        } else {
            // Code that decodes any format, or a compressed one, is too long to have for each corner.
            fold(b, b.u32(corners), first, |so_far, corner| visit(so_far, (corner, load(corner))))
        }
    }

    /// Whether a cube's corner is among the texels, and if so its number.
    fn missing_corner(&self, spans: &[Span]) -> (Value, Value) {
        let b = self.view.b;
        let [x, y] = [spans[0].lines, spans[1].lines];
        let [across, down] = [x, y].map(|[low, high]| b.or(low.is_outside, high.is_outside));
        (b.and(across, down), b.or(b.select(x[1].is_outside, b.u32(1), 0), b.select(y[1].is_outside, b.u32(2), 0)))
    }

    pub fn linear(&self, level: &Level, coordinates: [Value; 3]) -> Channels {
        let b = self.view.b;
        if self.has_squares() {
            return self.blend(self.load_square(level, coordinates));
        }
        let spans: heapless::Vec<_, 3> = (0..self.axes).map(|axis| self.span(level, axis, coordinates[axis])).collect();
        let weight_of = |corner| {
            let along = |(axis, span): (usize, &Span)| pick(b, b.and(corner, 1 << axis), &span.weights(b));
            spans.iter().enumerate().map(along).fold(b.f32(1.0), |product, weight| b.times(weight, product))
        };
        self.each_corner(level, &spans, 1 << self.axes, self.nothing(), |sum, corner, texel| {
            let mut weight = weight_of(corner);
            if self.face.is_some() {
                // The corner of a cube is the mean of the three texels that meet there.
                let (has_corner, missing) = self.missing_corner(&spans);
                let shared =
                    || [b.select(b.eq(corner, missing), b.u32(0), b.fma(weight_of(missing), 1.0 / 3.0, weight))];
                [weight] = seldom(b, has_corner, shared, [weight]);
            }
            self.combine(sum, weight, texel)
        })
    }

    /// Filters along one row, which is within the image, of a filter with two axes. The result is for [`Self::down`].
    pub fn across(&self, level: &Level, columns: Span, row: Value) -> Channels {
        let (b, lines) = (self.view.b, [Line { index: row, is_outside: self.view.b.bool(false) }; 2]);
        let spans = [columns, Span { lines, fraction: b.u32(0), is_consecutive: false }];
        if self.bytes().is_some() {
            let halves = bytes::across(b, from_fn(|corner| self.load_bytes(level, &spans, corner)), columns.fraction);
            return [halves[0], halves[1], b.u32(0), b.u32(0)];
        }
        self.each_corner(level, &spans, 2, empty_sum(b), |sum, corner, texel| {
            add_weighted(b, sum, pick(b, corner, &columns.weights(b)), texel)
        })
    }

    pub fn down(&self, rows: Span, filtered: [Channels; 2]) -> Channels {
        let b = self.view.b;
        if let Some(order) = self.bytes() {
            return bytes::down(b, filtered.map(|row| [row[0], row[1]]), rows.fraction, order);
        }
        let weighted = filtered.into_iter().zip(rows.weights(b));
        weighted.fold(empty_sum(b), |sum, (row, weight)| add_weighted(b, sum, weight, row))
    }

    /// One channel, finished, of each of the four texels around a point, in SPIR-V's order.
    pub fn gather(&self, level: &Level, coordinates: [Value; 3], channel: usize) -> Channels {
        const CORNERS: [u32; 4] = [2, 3, 1, 0];
        let b = self.view.b;
        let spans: heapless::Vec<_, 3> =
            (0..self.axes).map(|axis| self.lines_around(level, axis, coordinates[axis], b.bool(false))).collect();
        let gathered = self.each_corner(level, &spans, 1 << self.axes, [b.u32(0); 4], |so_far, corner, texel| {
            let value = self.finish(texel)[channel];
            from_fn(|place| b.select(b.eq(corner, CORNERS[place]), value, so_far[place]))
        });
        if self.face.is_none() || !self.view.encoding.is_float {
            return gathered;
        }
        let (has_corner, missing) = self.missing_corner(&spans);
        let with_mean = || {
            let is_missing = CORNERS.map(|corner| b.eq(missing, corner));
            let sum = (0..4)
                .fold(b.f32(0.0), |sum, place| b.plus(sum, b.select(is_missing[place], b.u32(0), gathered[place])));
            from_fn(|place| b.select(is_missing[place], b.fdiv(sum, 3.0), gathered[place]))
        };
        seldom(b, has_corner, with_mean, gathered)
    }

    /// Integers are never filtered.
    pub fn either(&self, level: &Level, coordinates: [Value; 3], is_linear: Value) -> Channels {
        let b = self.view.b;
        let is_linear = b.and(is_linear, b.bool(self.view.encoding.is_float));
        choose(b, is_linear, || self.linear(level, coordinates), || self.nearest(level, coordinates))
    }
}
