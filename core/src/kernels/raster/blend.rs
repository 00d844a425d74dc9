//! Blending, logic operations and write masks: from a shader's colour to a target's texel.

use core::array::from_fn;
use core::mem::offset_of;

use super::pixel::{Pixel, Sample};
use super::record::encoding;
use super::{Blend, ColourTarget};
use crate::abi::draw::DrawState;
use crate::format::Numeric;
use crate::ir::{Builder, Value};
use crate::kernels::floats::Floats;
use crate::kernels::image::{Channels, Words};

const ALPHA: usize = 3;

/// All that a blend factor can name.
struct Colours {
    source: Channels,
    second: Channels,
    destination: Channels,
    constant: Channels,
}

/// `sources` are the shader's colour, and its second one.
pub fn write(
    pixel: &Pixel,
    number: usize,
    target: &ColourTarget,
    logic_op: Option<u32>,
    sources: [Channels; 2],
    samples: &[Sample],
) {
    let (b, format) = (pixel.call.b, &target.format);
    let encoding = encoding(b, format);
    let blend = target.blend.filter(|_| logic_op.is_none() && !format.is_integer());
    let is_plain_number = matches!(format.numeric, Numeric::UNorm | Numeric::SNorm | Numeric::UInt | Numeric::SInt);
    let in_range = |channels: Channels| match format.numeric {
        Numeric::UNorm | Numeric::Srgb => channels.map(|channel| b.clamp(channel, 0.0, 1.0)),
        Numeric::SNorm => channels.map(|channel| b.clamp(channel, -1.0, 1.0)),
        _ => channels,
    };
    let (unblended, [source, second]) = (encoding.encode(sources[0]), sources.map(in_range));
    let constant = in_range(pixel.call.state().words(offset_of!(DrawState, blend_constants)));
    let mut kept = [0u32; 4];
    for (_, field) in format.fields.iter().enumerate().filter(|&(channel, _)| target.write_mask >> channel & 1 == 0) {
        kept[usize::from(field.shift / 32)] |= (((1u64 << field.bits) - 1) as u32) << (field.shift % 32);
    }
    for sample in samples {
        b.when(sample.is_alive, || {
            let old = pixel.load(number, format, sample.number);
            let mut new = blend.map_or(unblended, |blend| {
                let destination = encoding.finish(encoding.decode(old, [b.u32(0); 2]));
                let colours = Colours { source, second, destination, constant };
                encoding.encode(from_fn(|channel| colours.blend(b, blend[usize::from(channel == ALPHA)], channel)))
            });
            if let Some(op) = logic_op.filter(|_| is_plain_number) {
                new = from_fn(|word| combine_bits(b, op, new[word], old[word]));
            }
            let masked: Words = from_fn(|word| b.or(b.and(new[word], !kept[word]), b.and(old[word], kept[word])));
            pixel.store(number, format, sample.number, masked);
        });
    }
}

impl Colours {
    /// A `VkBlendFactor`; `None` for zero. Most come in pairs, of which the second is one less the first.
    fn factor(&self, b: &Builder, factor: u32, channel: usize) -> Option<Value> {
        const SATURATE: u32 = 14;
        let one = b.f32(1.0);
        let (colours, of_alpha) = ([self.source, self.destination], channel == ALPHA);
        let (named, is_complement) = match factor as usize {
            0 => return None,
            1 => (one, false),
            factor @ 2..6 => (colours[factor / 2 - 1][channel], factor % 2 == 1),
            factor @ 6..10 => (colours[factor / 2 - 3][ALPHA], factor % 2 == 1),
            factor @ 10..14 => (self.constant[if factor < 12 { channel } else { ALPHA }], factor % 2 == 1),
            _ if factor == SATURATE && of_alpha => (one, false),
            _ if factor == SATURATE => (b.fmin(self.source[ALPHA], b.minus(one, self.destination[ALPHA])), false),
            factor => (self.second[if factor < 17 { channel } else { ALPHA }], factor % 2 == 0),
        };
        Some(if is_complement { b.minus(one, named) } else { named })
    }

    fn blend(&self, b: &Builder, blend: Blend, channel: usize) -> Value {
        let (source, destination) = (self.source[channel], self.destination[channel]);
        let (source, destination) = match blend.op {
            0 => (source, destination),
            1 => (source, b.fneg(destination)),
            2 => (b.fneg(source), destination),
            3 => return b.fmin(source, destination),
            _ => return b.fmax(source, destination),
        };
        let weighted = self.factor(b, blend.source, channel).map(|factor| b.times(source, factor));
        match (weighted, self.factor(b, blend.destination, channel)) {
            (Some(weighted), Some(factor)) => b.fma(destination, factor, weighted),
            (None, Some(factor)) => b.times(destination, factor),
            (weighted, None) => weighted.unwrap_or(b.u32(0)),
        }
    }
}

/// A `VkLogicOp` is a truth table.
fn combine_bits(b: &Builder, op: u32, new: Value, old: Value) -> Value {
    let cases = [(new, old), (new, b.not(old)), (b.not(new), old), (b.not(new), b.not(old))];
    let chosen = (0..).zip(cases).filter(|(bit, _)| op >> bit & 1 == 1);
    chosen.fold(b.u32(0), |bits, (_, (x, y))| b.or(bits, b.and(x, y)))
}
