//! What a format's name says about its bits, and the specification's conversions between those and numbers.

use std::array::from_fn;
use std::fmt;

use scoria_harness::{Gpu, vk};

use super::bounds::{Bounds, Texel};
use super::compressed::Codec;

pub const ALPHA: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Numeric {
    UNorm,
    SNorm,
    UScaled,
    SScaled,
    UInt,
    SInt,
    UFloat,
    SFloat,
    Srgb,
}

/// The type of a texel in a shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Float,
    Signed,
    Unsigned,
}

impl Class {
    pub const ALL: [Self; 3] = [Self::Float, Self::Signed, Self::Unsigned];

    /// What GLSL puts before `vec4`, `sampler2D` and the like.
    pub fn prefix(self) -> &'static str {
        ["", "i", "u"][self as usize]
    }

    pub fn texel(self, words: [u32; 4]) -> Texel {
        words.map(|word| match self {
            Self::Float => f32::from_bits(word).into(),
            Self::Signed => (word as i32).into(),
            Self::Unsigned => word.into(),
        })
    }

    pub fn words(self, texel: Texel) -> [u32; 4] {
        texel.map(|number| if self == Self::Float { (number as f32).to_bits() } else { number as i64 as u32 })
    }

    /// The format that holds any such texel as it is.
    pub fn widest(self) -> Format {
        type Name = vk::Format;
        Format::of([Name::R32G32B32A32_SFLOAT, Name::R32G32B32A32_SINT, Name::R32G32B32A32_UINT][self as usize])
    }
}

#[derive(Clone, Copy, Default)]
struct Field {
    shift: u32,
    bits: u32,
}

impl Field {
    fn ones(self) -> u128 {
        (1 << self.bits) - 1
    }

    fn of(self, texel: u128) -> u32 {
        (texel >> self.shift & self.ones()) as u32
    }
}

/// One aspect of a format, as a copy to a buffer lays it out.
#[derive(Clone, Copy)]
pub struct Format {
    pub name: vk::Format,
    pub aspect: vk::ImageAspectFlags,
    pub numeric: Numeric,
    /// Of a texel, or of a compressed block.
    pub bytes: usize,
    pub codec: Option<Codec>,
    channels: [Option<Field>; 4],
    exponent: Option<Field>,
}

impl fmt::Display for Format {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?} ({:?})", self.name, self.aspect)
    }
}

impl Format {
    /// The first aspect.
    pub fn of(name: vk::Format) -> Self {
        Self::aspects(name)[0]
    }

    /// Each aspect of each format up to ASTC, but those with 64-bit channels, which shaders need an extension for.
    /// A case that enables maintenance 5 gets the formats of that instead.
    pub fn all(gpu: &Gpu) -> impl Iterator<Item = Self> {
        let newer = [vk::Format::A4R4G4B4_UNORM_PACK16, vk::Format::A4B4G4R4_UNORM_PACK16];
        let newer = (gpu.properties.api_version >= vk::API_VERSION_1_3).then_some(newer).into_iter().flatten();
        let names = (1..vk::Format::ASTC_4X4_UNORM_BLOCK.as_raw()).map(vk::Format::from_raw).chain(newer);
        let names = match gpu.extensions.contains(&vk::KHR_MAINTENANCE5_NAME) {
            true => vec![vk::Format::A1B5G5R5_UNORM_PACK16_KHR, vk::Format::A8_UNORM_KHR],
            false => names.collect(),
        };
        names.into_iter().filter(|name| !format!("{name:?}").starts_with("R64")).flat_map(Self::aspects)
    }

    pub fn aspects(name: vk::Format) -> Vec<Self> {
        let text = format!("{name:?}").replace("X8_D24", "D24").replace("_KHR", "");
        let words: Vec<_> = text.split('_').collect();
        let blank = |numeric| {
            let aspect = vk::ImageAspectFlags::COLOR;
            Self {
                name,
                aspect,
                numeric: numeric_named(numeric),
                bytes: 0,
                codec: None,
                channels: [None; 4],
                exponent: None,
            }
        };
        match words[..] {
            [ref codec @ .., numeric, "BLOCK"] => {
                let codec = Codec::named(&codec.join("_"));
                let channels = from_fn(|channel| (channel < codec.channels()).then(Field::default));
                vec![Self { bytes: codec.bytes(), codec: Some(codec), channels, ..blank(numeric) }]
            }
            [fields, numeric, _packed] => vec![blank(numeric).with_fields(fields_named(fields).into_iter().rev())],
            _ => words.chunks(2).map(|pair| blank(pair[1]).with_fields(fields_named(pair[0]).into_iter())).collect(),
        }
    }

    /// The fields start with the least significant.
    fn with_fields(mut self, fields: impl Iterator<Item = (char, u32)>) -> Self {
        let mut shift = 0;
        for (letter, bits) in fields {
            let field = Some(Field { shift, bits });
            match letter {
                'E' => self.exponent = field,
                'D' => (self.channels[0], self.aspect) = (field, vk::ImageAspectFlags::DEPTH),
                'S' => (self.channels[0], self.aspect) = (field, vk::ImageAspectFlags::STENCIL),
                _ => self.channels["RGBA".find(letter).expect("an unknown channel")] = field,
            }
            shift += bits;
        }
        let bytes = shift as usize / 8;
        Self { bytes: if self.is_colour() { bytes } else { bytes.next_power_of_two() }, ..self }
    }

    pub fn is_colour(&self) -> bool {
        self.aspect == vk::ImageAspectFlags::COLOR
    }

    pub fn class(&self) -> Class {
        match self.numeric {
            Numeric::SInt => Class::Signed,
            Numeric::UInt => Class::Unsigned,
            _ => Class::Float,
        }
    }

    pub fn supports(&self, gpu: &Gpu, features: vk::FormatFeatureFlags) -> bool {
        gpu.format_properties(self.name).optimal_tiling_features.contains(features)
    }

    /// The width and height of a block.
    pub fn block_size(&self) -> u32 {
        if self.codec.is_some() { 4 } else { 1 }
    }

    /// Gives the channels that the format lacks their defaults.
    pub fn complete(&self, texel: Texel) -> Texel {
        from_fn(|channel| if self.channels[channel].is_some() { texel[channel] } else { f64::from(channel == ALPHA) })
    }

    fn is_curved(&self, channel: usize) -> bool {
        self.numeric == Numeric::Srgb && channel != ALPHA
    }

    /// The texels of one block, by rows.
    pub fn decode_block(&self, block: &[u8]) -> Vec<Texel> {
        let stored = match self.codec {
            Some(codec) => codec.decode(block, matches!(self.numeric, Numeric::SNorm | Numeric::SFloat)).to_vec(),
            None => {
                let bits = block.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte));
                vec![self.channels.map(|field| field.map_or(0.0, |field| self.number(field, bits)))]
            }
        };
        let linear =
            |texel: Texel| from_fn(|at| if self.is_curved(at) { srgb_to_linear(texel[at]) } else { texel[at] });
        stored.into_iter().map(|texel| self.complete(linear(texel))).collect()
    }

    fn number(&self, field: Field, texel: u128) -> f64 {
        let (code, spare, most) = (field.of(texel), 32 - field.bits, field.ones() as f64);
        let signed = f64::from((code << spare) as i32 >> spare);
        match (self.numeric, self.exponent) {
            (_, Some(exponent)) => f64::from(code) * (f64::from(exponent.of(texel)) - 15.0 - 9.0).exp2(),
            (Numeric::UNorm | Numeric::Srgb, _) => f64::from(code) / most,
            (Numeric::SNorm, _) => (signed / (most / 2.0).floor()).max(-1.0),
            (Numeric::UScaled | Numeric::UInt, _) => code.into(),
            (Numeric::SScaled | Numeric::SInt, _) => signed,
            (Numeric::SFloat, _) if field.bits == 32 => f32::from_bits(code).into(),
            (Numeric::SFloat, _) => half::f16::from_bits(code as u16).into(),
            (Numeric::UFloat, _) => half::f16::from_bits((code << (15 - field.bits)) as u16).into(),
        }
    }

    /// Any block that may be copied to an image. One in four has fields at their extremes.
    pub fn any_block(&self) -> Vec<u8> {
        if let Some(codec) = self.codec {
            return codec.any_block();
        }
        if self.aspect == vk::ImageAspectFlags::DEPTH && self.numeric == Numeric::SFloat {
            return fastrand::f32().to_le_bytes().to_vec();
        }
        let is_extreme = fastrand::u8(..4) == 0;
        self.pack(|field| {
            let extremes = [0, field.ones(), field.ones() / 2, field.ones() / 2 + 1];
            if is_extreme { extremes[fastrand::usize(..4)] } else { fastrand::u128(..=field.ones()) }
        })
    }

    /// A block whose floats are near one, so that each counts in a weighted sum.
    pub fn tame_block(&self) -> Vec<u8> {
        if self.codec.is_some() || !self.is_colour() || !matches!(self.numeric, Numeric::SFloat | Numeric::UFloat) {
            return self.any_block();
        }
        self.pack(|field| {
            let number = fastrand::f32() * 4.0 - 2.0;
            match field.bits {
                32 => number.to_bits().into(),
                16 => half::f16::from_f32(number).to_bits().into(),
                10 | 11 => u128::from(half::f16::from_f32(number.abs()).to_bits() >> (15 - field.bits)),
                9 => fastrand::u128(..512),
                _ => fastrand::u128(14..17),
            }
        })
    }

    fn pack(&self, mut code: impl FnMut(Field) -> u128) -> Vec<u8> {
        let fields = self.channels.into_iter().chain([self.exponent]).flatten();
        fields.fold(0, |bits, field| bits | code(field) << field.shift).to_le_bytes()[..self.bytes].to_vec()
    }

    /// A texel whose conversion to this format is defined. Fractions may be out of range, and so need clamping.
    pub fn any_texel_to_store(&self) -> Texel {
        let any = |_| match self.numeric {
            _ if fastrand::u8(..8) == 0 => f64::from(fastrand::bool()),
            Numeric::SFloat => (fastrand::f64() - 0.5) * f64::from(fastrand::i8(-10..16)).exp2(),
            Numeric::UFloat => (fastrand::f64() - 0.1) * f64::from(fastrand::i8(-10..15)).exp2(),
            Numeric::SNorm => fastrand::f64() * 2.4 - 1.2,
            _ => fastrand::f64() * 1.2 - 0.1,
        };
        let is_whole = self.class() != Class::Float || matches!(self.numeric, Numeric::UScaled | Numeric::SScaled);
        let texel = if is_whole { self.decode_block(&self.any_block())[0] } else { from_fn(any) };
        self.class().texel(self.class().words(texel))
    }

    /// The distance between neighbouring fractions, which count as having at least eight bits. Otherwise zero.
    pub fn step(&self) -> f64 {
        let bits = self.channels.iter().flatten().map(|field| field.bits).min().unwrap_or(0).max(8);
        match self.numeric {
            Numeric::UNorm | Numeric::Srgb => 1.0 / f64::from((1u32 << bits) - 1),
            Numeric::SNorm => 2.0 / f64::from((1u32 << bits) - 2),
            _ => 0.0,
        }
    }

    /// How far a channel that is read may be from what [`Self::decode_block`] gives.
    pub fn read_error(&self, is_strict: bool) -> f64 {
        // The steepest part of the sRGB curve stretches an error by less than this.
        let stretch = if self.numeric == Numeric::Srgb { 2.3 } else { 1.0 };
        match self.codec {
            Some(codec) if codec.is_rounded() || !is_strict => {
                self.step() * stretch * if is_strict { 0.51 } else { 2.0 }
            }
            _ if self.numeric == Numeric::Srgb => {
                if is_strict {
                    1e-4
                } else {
                    self.step()
                }
            }
            _ if self.step() > 0.0 => 2e-7,
            _ => 0.0,
        }
    }

    /// Whether `block` is what storing some texel within `bounds` may give.
    pub fn may_store(&self, bounds: &Bounds, block: &[u8], is_strict: bool) -> bool {
        let stored = self.decode_block(block)[0];
        // Vulkan allows either neighbour, and prefers the nearer.
        let rounding = if is_strict && self.numeric != Numeric::UFloat { 0.51 } else { 1.0 - 1e-7 };
        let brightest = bounds.high[..ALPHA].iter().copied().fold(0.0, f64::max);
        (0..4).all(|channel| {
            let Some(field) = self.channels[channel] else { return true };
            let [low, stored, high] = [bounds.low, stored, bounds.high].map(|texel| {
                let number = texel[channel];
                self.steps(field, if self.is_curved(channel) { linear_to_srgb(number) } else { number }, brightest)
            });
            (low - rounding..=high + rounding).contains(&stored)
        })
    }

    /// How many values of the field lie between zero and `number`, with the fraction that is left over.
    fn steps(&self, field: Field, number: f64, brightest: f64) -> f64 {
        let most = field.ones() as f64;
        let float = |number: f64, fraction_bits: u32, least_exponent: f64| {
            let exponent = number.abs().log2().floor().max(least_exponent);
            let binades = exponent - least_exponent + number.abs() / exponent.exp2();
            (binades * f64::from(fraction_bits).exp2()).copysign(number)
        };
        match self.numeric {
            _ if self.exponent.is_some() => number.max(0.0) / (brightest.log2().floor().max(-16.0) + 1.0 - 9.0).exp2(),
            Numeric::UNorm | Numeric::Srgb => number.clamp(0.0, 1.0) * most,
            Numeric::SNorm => number.clamp(-1.0, 1.0) * (most / 2.0).floor(),
            Numeric::SFloat if field.bits == 32 => float(number, 23, -126.0),
            Numeric::SFloat => float(number, 10, -14.0),
            Numeric::UFloat => float(number.max(0.0), field.bits - 5, -14.0),
            Numeric::UScaled | Numeric::SScaled | Numeric::UInt | Numeric::SInt => number,
        }
    }
}

fn numeric_named(name: &str) -> Numeric {
    use Numeric::*;
    let all = [UNorm, SNorm, UScaled, SScaled, UInt, SInt, UFloat, SFloat, Srgb];
    all.into_iter()
        .find(|numeric| format!("{numeric:?}").eq_ignore_ascii_case(name))
        .expect("an unknown numeric format")
}

/// The letters and widths in a word such as `R5G6B5`.
fn fields_named(word: &str) -> Vec<(char, u32)> {
    let widths = word.split(char::is_alphabetic).skip(1).map(|digits| digits.parse().expect("a channel has no width"));
    word.chars().filter(|letter| letter.is_alphabetic()).zip(widths).collect()
}

fn srgb_to_linear(encoded: f64) -> f64 {
    match encoded {
        ..=0.04045 => encoded / 12.92,
        1.0 => 1.0,
        _ => ((encoded + 0.055) / 1.055).powf(2.4),
    }
}

fn linear_to_srgb(linear: f64) -> f64 {
    if linear <= 0.003_130_8 { linear * 12.92 } else { 1.055 * linear.powf(1.0 / 2.4) - 0.055 }
}
