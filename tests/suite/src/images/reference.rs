//! Sampling as the Vulkan specification's chapter "Image Operations" has it, in double precision.
//!
//! A device may move a coordinate or a level of detail by as much as the precision that it reports. Between its kinks
//! a result is linear in each of those, so its extremes are at the ends of their ranges, or at a kink.

use std::array::from_fn;

use scoria_harness::{Gpu, vk};

use super::bounds::{Bounds, Texel};
use super::format::{Class, Numeric};
use super::is_strict;
use super::probe::Query;
use super::texture::{Contents, FACES, Kind, Level};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Footprint {
    /// The query's level of detail.
    #[default]
    Lod,
    /// Level of detail zero.
    Base,
    Gradients,
    /// With the query's least level of detail.
    ClampedGradients,
    /// This channel of four texels.
    Gather(usize),
}

#[derive(Clone, Copy, Default)]
pub enum Offset {
    #[default]
    None,
    Constant([i32; 3]),
    /// The query's.
    Varying,
    /// One for each texel that is gathered.
    Four([[i32; 2]; 4]),
}

/// What a shader asks for. The sampler says whether it compares.
#[derive(Clone, Copy, Default)]
pub struct Operation {
    pub footprint: Footprint,
    pub offset: Offset,
    pub projects: bool,
}

pub struct Reference<'a> {
    contents: &'a Contents,
    sampler: vk::SamplerCreateInfo<'static>,
    /// In texels.
    coordinate_error: f64,
    lod_error: f64,
    gradient_lod_error: f64,
    value_error: f64,
}

/// A point to sample, apart from its level.
#[derive(Clone, Copy)]
struct Point {
    at: [f64; 3],
    /// On a cube, that of the face.
    layer: u32,
    offset: [i32; 3],
    reference: f64,
}

impl<'a> Reference<'a> {
    pub fn new(gpu: &Gpu, contents: &'a Contents, sampler: vk::SamplerCreateInfo<'static>) -> Self {
        let (limits, format, is_strict) = (&gpu.properties.limits, contents.format, is_strict(gpu));
        let [coordinate_error, lod_error] =
            [limits.sub_texel_precision_bits, limits.mipmap_precision_bits].map(|bits| (-f64::from(bits)).exp2());
        // Vulkan lets the length of a gradient be a rough estimate, and a filter keep only the format's precision.
        let (gradient_lod_error, rounding) = if is_strict { (0.0, 0.0) } else { (0.5, 2.0 * format.step()) };
        let channels = contents.levels.iter().flat_map(|level| level.texels.as_flattened());
        let arithmetic = 2e-6 * channels.fold(1.0, |most: f64, channel| most.max(channel.abs()));
        let is_float = format.class() == Class::Float;
        let value_error = if is_float { format.read_error(is_strict) + rounding + arithmetic } else { 0.0 };
        Self { contents, sampler, coordinate_error, lod_error, gradient_lod_error, value_error }
    }

    pub fn sample(&self, operation: Operation, query: &Query) -> Bounds {
        let (kind, base) = (self.contents.kind, &self.contents.levels[0]);
        let divisor = if operation.projects { f64::from(query.at[3]) } else { 1.0 };
        let mut at = from_fn(|axis| f64::from(query.at[axis]) / divisor);
        let mut gradients = [query.along_x, query.along_y].map(|gradient| from_fn(|axis| f64::from(gradient[axis])));
        let faces = if kind.is_cube() { FACES } else { 1 };
        let last_layer = if kind.is_array() { base.size[2] / faces - 1 } else { 0 };
        let mut layer = faces * (query.layer.round_ties_even() as u32).min(last_layer);
        if kind.is_cube() {
            let face = face_of(at);
            let [across, down, out] = onto_face(face, at);
            gradients = gradients.map(|gradient| {
                let change = onto_face(face, gradient);
                from_fn(|axis| 0.5 * (out * change[axis] - [across, down, out][axis] * change[2]) / (out * out))
            });
            (at, layer) = ([0.5 * across / out + 0.5, 0.5 * down / out + 0.5, 0.0], layer + face);
        }
        let offset = match operation.offset {
            Offset::Constant(offset) => offset,
            Offset::Varying => from_fn(|axis| query.place[axis]),
            Offset::None | Offset::Four(_) => [0; 3],
        };
        let point = Point { at, layer, offset, reference: f64::from(query.reference) / divisor };

        let length = |gradient: [f64; 3]| {
            (0..kind.axes()).map(|axis| gradient[axis] * f64::from(base.size[axis])).fold(0.0, f64::hypot)
        };
        let from_gradients = length(gradients[0]).max(length(gradients[1])).log2();
        let (lod, error, least) = match operation.footprint {
            Footprint::Gather(channel) => {
                return self.gather(point, channel, operation.offset).widened(self.value_error);
            }
            Footprint::Lod => (query.lod.into(), self.lod_error, f32::MIN),
            Footprint::Base => (0.0, 0.0, f32::MIN),
            Footprint::Gradients => (from_gradients, self.lod_error + self.gradient_lod_error, f32::MIN),
            Footprint::ClampedGradients => (from_gradients, self.lod_error + self.gradient_lod_error, query.min_lod),
        };
        let [low, high] = [lod - error, lod + error].map(|lod| {
            let biased = lod + f64::from(self.sampler.mip_lod_bias);
            biased.max(self.sampler.min_lod.max(least).into()).min(self.sampler.max_lod.into())
        });
        // Levels and filters change at whole and half numbers.
        let kinks = ((2.0 * low).ceil() as i32..=(2.0 * high).floor() as i32).map(|halves| f64::from(halves) / 2.0);
        let kinks = kinks.flat_map(|kink| [kink, (kink + 1e-9).min(high)]);
        Bounds::around(kinks.chain([low, high]).map(|lod| self.at_lod(point, lod))).widened(self.value_error)
    }

    /// What a blit reads at a place in the first level, which is counted in texels.
    pub fn blitted(&self, at: [f64; 3], layer: u32) -> Bounds {
        let point = Point { at, layer, offset: [0; 3], reference: 0.0 };
        self.in_level(point, 0, self.sampler.mag_filter).widened(self.value_error)
    }

    fn at_lod(&self, point: Point, lod: f64) -> Bounds {
        let filter = if lod <= 0.0 { self.sampler.mag_filter } else { self.sampler.min_filter };
        let last = (self.contents.levels.len() - 1) as f64;
        let depth = lod.clamp(0.0, last);
        if self.sampler.mipmap_mode == vk::SamplerMipmapMode::NEAREST {
            return self.in_level(point, (depth + 0.5).ceil() as usize - 1, filter);
        }
        let [finer, coarser] = [depth.floor(), depth.ceil()].map(|level| self.in_level(point, level as usize, filter));
        let weights = [-self.lod_error, self.lod_error].map(|error| (depth.fract() + error).clamp(0.0, 1.0));
        Bounds::around(weights.map(|weight| finer.mixed(coarser, weight)))
    }

    /// The places, in texels, that a device may take a point for, and the texel centres among them.
    fn places(&self, point: Point, level: &Level) -> Vec<[f64; 3]> {
        (0..self.contents.kind.axes()).fold(vec![[0.5; 3]], |places, axis| {
            let scale = if self.sampler.unnormalized_coordinates == vk::TRUE { 1 } else { level.size[axis] };
            let exact = point.at[axis] * f64::from(scale);
            let error = self.coordinate_error + exact.abs() * 4.0 * f64::from(f32::EPSILON);
            let choices = [exact - error, exact + error, (exact.floor() + 0.5).clamp(exact - error, exact + error)];
            let moved = |place: [f64; 3], choice| from_fn(|other| if other == axis { choice } else { place[other] });
            places.into_iter().flat_map(|place| choices.map(|choice| moved(place, choice))).collect()
        })
    }

    fn in_level(&self, point: Point, level: usize, filter: vk::Filter) -> Bounds {
        let (level, kind) = (&self.contents.levels[level], self.contents.kind);
        let nearest = |place: [f64; 3]| {
            let index = place.map(|along| along.floor() as i32);
            let on_the_face = index.map(|index| index.clamp(0, level.size[0] as i32 - 1));
            self.tap(point, level, if kind.is_cube() { on_the_face } else { index })
        };
        let linear = |place: [f64; 3]| {
            let first = place.map(|along| (along - 0.5).floor());
            (0..1 << kind.axes()).fold([0.0; 4], |sum: Texel, corner| {
                let index: [f64; 3] = from_fn(|axis| first[axis] + f64::from(corner >> axis & 1));
                let weight: f64 = (0..3).map(|axis| 1.0 - (place[axis] - 0.5 - index[axis]).abs()).product();
                let texel = self.tap(point, level, index.map(|index| index as i32));
                from_fn(|channel| sum[channel] + weight * texel[channel])
            })
        };
        let filtered = |place| if filter == vk::Filter::LINEAR { linear(place) } else { nearest(place) };
        Bounds::around(self.places(point, level).into_iter().map(filtered).map(Bounds::exactly))
    }

    fn gather(&self, point: Point, channel: usize, offset: Offset) -> Bounds {
        let level = &self.contents.levels[0];
        let steps = if let Offset::Four(offsets) = offset { offsets } else { [[0, 1], [1, 1], [1, 0], [0, 0]] };
        Bounds::around(self.places(point, level).into_iter().map(|place| {
            let [x, y, _] = place.map(|along| (along - 0.5).floor() as i32);
            Bounds::exactly(steps.map(|[across, down]| self.tap(point, level, [x + across, y + down, 0])[channel]))
        }))
    }

    /// One texel as the filter takes it: wrapped, compared and swizzled.
    fn tap(&self, point: Point, level: &Level, index: [i32; 3]) -> Texel {
        if self.contents.kind.is_cube() {
            return self.cube_tap(point, level, [index[0], index[1]]);
        }
        let modes = [self.sampler.address_mode_u, self.sampler.address_mode_v, self.sampler.address_mode_w];
        let wrapped: [_; 3] = from_fn(|axis| match axis {
            _ if axis < self.contents.kind.axes() => {
                wrap(index[axis] + point.offset[axis], level.size[axis], modes[axis])
            }
            2 if self.contents.kind != Kind::Volume => Some(point.layer),
            _ => Some(0),
        });
        match wrapped {
            [Some(x), Some(y), Some(z)] => self.finish(point, level.at([x, y, z])),
            _ => self.finish(point, self.contents.format.complete(border(self.sampler.border_color))),
        }
    }

    fn cube_tap(&self, point: Point, level: &Level, [x, y]: [i32; 2]) -> Texel {
        let (size, face) = (f64::from(level.size[0]), point.layer % FACES);
        let [inner_x, inner_y] = [x, y].map(|index| index.clamp(0, size as i32 - 1));
        if x != inner_x && y != inner_y {
            let three =
                [[inner_x, inner_y], [x, inner_y], [inner_x, y]].map(|index| self.cube_tap(point, level, index));
            return from_fn(|channel| three.iter().map(|texel| texel[channel]).sum::<f64>() / 3.0);
        }
        // The ray through the centre of a texel that is over the edge meets its neighbour on the next face.
        let [across, down] = [x, y].map(|index| (f64::from(index) + 0.5) / size * 2.0 - 1.0);
        let ray = from_face(face, [across, down, 1.0]);
        let [across, down, out] = onto_face(face_of(ray), ray);
        let [x, y] = [across, down].map(|along| ((0.5 * along / out + 0.5) * size) as u32);
        self.finish(point, level.at([x, y, point.layer - face + face_of(ray)]))
    }

    fn finish(&self, point: Point, texel: Texel) -> Texel {
        if self.sampler.compare_enable == vk::FALSE {
            return self.contents.swizzled(texel);
        }
        let is_fraction = self.contents.format.numeric == Numeric::UNorm;
        let (reference, depth) =
            (if is_fraction { point.reference.clamp(0.0, 1.0) } else { point.reference }, texel[0]);
        let passes = match self.sampler.compare_op {
            vk::CompareOp::LESS => reference < depth,
            vk::CompareOp::EQUAL => reference == depth,
            vk::CompareOp::LESS_OR_EQUAL => reference <= depth,
            vk::CompareOp::GREATER => reference > depth,
            vk::CompareOp::NOT_EQUAL => reference != depth,
            vk::CompareOp::GREATER_OR_EQUAL => reference >= depth,
            other => other == vk::CompareOp::ALWAYS,
        };
        [f64::from(passes); 4]
    }
}

/// None is the border.
fn wrap(index: i32, size: u32, mode: vk::SamplerAddressMode) -> Option<u32> {
    type Mode = vk::SamplerAddressMode;
    let (size, mirror) = (size as i32, |index: i32| if index >= 0 { index } else { -(1 + index) });
    let wrapped = match mode {
        Mode::REPEAT => index.rem_euclid(size),
        Mode::MIRRORED_REPEAT => size - 1 - mirror(index.rem_euclid(2 * size) - size),
        Mode::CLAMP_TO_EDGE => index.clamp(0, size - 1),
        Mode::MIRROR_CLAMP_TO_EDGE => mirror(index).min(size - 1),
        _ => index,
    };
    (0..size).contains(&wrapped).then_some(wrapped as u32)
}

fn border(colour: vk::BorderColor) -> Texel {
    type Colour = vk::BorderColor;
    match colour {
        Colour::FLOAT_OPAQUE_WHITE | Colour::INT_OPAQUE_WHITE => [1.0; 4],
        Colour::FLOAT_OPAQUE_BLACK | Colour::INT_OPAQUE_BLACK => [0.0, 0.0, 0.0, 1.0],
        _ => [0.0; 4],
    }
}

/// For each face, the directions that go across it, down it and out through it.
const FACE_AXES: [[[f64; 3]; 3]; FACES as usize] = [
    [[0.0, 0.0, -1.0], [0.0, -1.0, 0.0], [1.0, 0.0, 0.0]],
    [[0.0, 0.0, 1.0], [0.0, -1.0, 0.0], [-1.0, 0.0, 0.0]],
    [[1.0, 0.0, 0.0], [0.0, 0.0, 1.0], [0.0, 1.0, 0.0]],
    [[1.0, 0.0, 0.0], [0.0, 0.0, -1.0], [0.0, -1.0, 0.0]],
    [[1.0, 0.0, 0.0], [0.0, -1.0, 0.0], [0.0, 0.0, 1.0]],
    [[-1.0, 0.0, 0.0], [0.0, -1.0, 0.0], [0.0, 0.0, -1.0]],
];

fn onto_face(face: u32, vector: [f64; 3]) -> [f64; 3] {
    FACE_AXES[face as usize].map(|direction| (0..3).map(|axis| direction[axis] * vector[axis]).sum())
}

fn from_face(face: u32, lengths: [f64; 3]) -> [f64; 3] {
    from_fn(|axis| {
        FACE_AXES[face as usize].iter().zip(lengths).map(|(direction, length)| direction[axis] * length).sum()
    })
}

fn face_of(ray: [f64; 3]) -> u32 {
    (0..FACES).max_by(|&a, &b| onto_face(a, ray)[2].total_cmp(&onto_face(b, ray)[2])).unwrap_or_default()
}
