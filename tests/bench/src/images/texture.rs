//! The bytes of the images that the rows start from, and what they mean.

use std::array::from_fn;

use fastrand::Rng;
use half::f16;
use scoria_harness::vk::Format;
use zerocopy::IntoBytes;

use super::picture::Picture;

/// BC7's modes, each as often as a block takes it. Encoders favour 1 and 6 for opaque pictures.
const BC7_MODES: [u32; 16] = [0, 1, 1, 1, 1, 1, 2, 3, 3, 4, 5, 6, 6, 6, 6, 7];

/// From blocks, a width and a height to texels of blue, green, red and alpha.
type Decoder = fn(&[u8], usize, usize, &mut [u32]) -> Result<(), &'static str>;

pub struct Texture {
    pub format: Format,
    pub size: [usize; 2],
    pub levels: Vec<Vec<u8>>,
}

impl Texture {
    /// No level is made from another, so that reading the wrong one shows.
    pub fn new(format: Format, size: [usize; 2], levels: usize, rng: &mut Rng) -> Self {
        Self { format, size, levels: (0..levels).map(|level| contents(format, level_size(size, level), rng)).collect() }
    }

    pub fn is_compressed(&self) -> bool {
        matches!(self.format, Format::BC1_RGB_UNORM_BLOCK | Format::BC7_UNORM_BLOCK | Format::ETC2_R8G8B8_UNORM_BLOCK)
    }

    pub fn picture(&self, level: usize) -> Picture {
        decode(self.format, level_size(self.size, level), &self.levels[level])
    }
}

pub fn level_size(size: [usize; 2], level: usize) -> [usize; 2] {
    size.map(|whole| (whole >> level).max(1))
}

/// How many levels reach down to one texel.
pub fn full_chain([width, height]: [usize; 2]) -> usize {
    width.max(height).ilog2() as usize + 1
}

/// Of a format that is not compressed.
pub fn texel_bytes(format: Format) -> usize {
    if format == Format::R16G16B16A16_SFLOAT { 8 } else { 4 }
}

fn contents(format: Format, size: [usize; 2], rng: &mut Rng) -> Vec<u8> {
    let blocks = 0..size[0].div_ceil(4) * size[1].div_ceil(4);
    match format {
        Format::BC1_RGB_UNORM_BLOCK => blocks.flat_map(|_| bc1_block(rng)).collect(),
        Format::BC7_UNORM_BLOCK => blocks.flat_map(|_| bc7_block(rng)).collect(),
        // Random bits give mostly the two modes of ETC1, and a few blocks of each other mode.
        Format::ETC2_R8G8B8_UNORM_BLOCK => blocks.flat_map(|_| rng.u64(..).to_le_bytes()).collect(),
        Format::R16G16B16A16_SFLOAT => {
            let halves: [_; 256] = from_fn(|byte| f16::from_f32(from_srgb(byte as f32 / 255.0)).to_le_bytes());
            ramps(size, rng).into_iter().flat_map(|byte| halves[usize::from(byte)]).collect()
        }
        _ => ramps(size, rng),
    }
}

/// Four bytes to a texel: gradients with grain, and a hard edge wherever one wraps.
fn ramps([width, height]: [usize; 2], rng: &mut Rng) -> Vec<u8> {
    let slopes: [[usize; 3]; 4] = from_fn(|_| [rng.usize(1..12), rng.usize(1..12), rng.usize(..1024)]);
    let mut bytes = Vec::with_capacity(width * height * 4);
    for (x, y) in (0..height).flat_map(|y| (0..width).map(move |x| (x, y))) {
        let grain = rng.u32(..).to_le_bytes();
        let ramp = slopes.map(|[across, down, start]| ((x * across + y * down + start) / 4) as u8);
        bytes.extend([0, 1, 2, 3].map(|channel| ramp[channel].wrapping_add(grain[channel] / 8)));
    }
    bytes
}

/// With the greater colour first, which is how an encoder asks for four opaque colours.
fn bc1_block(rng: &mut Rng) -> [u8; 8] {
    let [a, b] = [(); 2].map(|()| u64::from(rng.u16(..)));
    (a.max(b) | a.min(b) << 16 | u64::from(rng.u32(..)) << 32).to_le_bytes()
}

fn bc7_block(rng: &mut Rng) -> [u8; 16] {
    ((rng.u128(..) << 1 | 1) << BC7_MODES[rng.usize(..BC7_MODES.len())]).to_le_bytes()
}

fn from_srgb(value: f32) -> f32 {
    if value <= 0.04045 { value / 12.92 } else { ((value + 0.055) / 1.055).powf(2.4) }
}

pub fn decode(format: Format, size: [usize; 2], bytes: &[u8]) -> Picture {
    let unorm: [f32; 256] = from_fn(|byte| byte as f32 / 255.0);
    let srgb = unorm.map(from_srgb);
    let four_bytes = |bytes: &[u8], colours: &[f32; 256], order: [usize; 3]| {
        let colour = |texel: &[u8; 4]| {
            let [red, green, blue] = order.map(|place| colours[usize::from(texel[place])]);
            [red, green, blue, unorm[usize::from(texel[3])]]
        };
        bytes.as_chunks().0.iter().map(colour).collect()
    };
    let (rgb, bgr) = ([0, 1, 2], [2, 1, 0]);
    let compressed = |decoder: Decoder| {
        let mut words = vec![0; size[0] * size[1]];
        decoder(bytes, size[0], size[1], &mut words).expect("the level is whole");
        four_bytes(words.as_bytes(), &unorm, bgr)
    };
    let texels = match format {
        Format::R8G8B8A8_UNORM => four_bytes(bytes, &unorm, rgb),
        Format::R8G8B8A8_SRGB => four_bytes(bytes, &srgb, rgb),
        Format::B8G8R8A8_UNORM => four_bytes(bytes, &unorm, bgr),
        Format::B8G8R8A8_SRGB => four_bytes(bytes, &srgb, bgr),
        Format::R16G16B16A16_SFLOAT => {
            let halves = bytes.as_chunks().0.as_chunks().0;
            halves.iter().map(|texel| texel.map(|half| f16::from_le_bytes(half).to_f32())).collect()
        }
        Format::BC1_RGB_UNORM_BLOCK => compressed(texture2ddecoder::decode_bc1),
        Format::BC7_UNORM_BLOCK => compressed(texture2ddecoder::decode_bc7),
        Format::ETC2_R8G8B8_UNORM_BLOCK => compressed(texture2ddecoder::decode_etc2_rgb),
        _ => unreachable!("no row uses {format:?}"),
    };
    Picture { size, texels }
}
