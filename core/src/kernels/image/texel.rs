//! Between the bits of a texel and its four channels, for any format.

use core::array::from_fn;

use super::descriptor::ViewState;
use super::{compressed, srgb};
use crate::format::Numeric::{self, *};
use crate::ir::{Access, Builder, Flags, Inst, Op, Type, Value};
use crate::kernels::floats::Floats;
use crate::kernels::flow::{choose, pick, switch};

/// Red, green, blue and alpha.
pub type Channels = [Value; 4];
/// A texel or a compressed block as memory holds it, with zeroes after it.
pub type Words = [Value; 4];

const ALPHA: usize = 3;
/// The sizes of texels, the usual ones first.
const SIZES: [u32; 8] = [4, 8, 16, 1, 2, 3, 6, 12];
/// A float of 10 or 11 bits is the top of a 16-bit one, less its sign.
const HALF_MAGNITUDE_BITS: u32 = 15;
/// Of the format with a shared exponent.
const FRACTION_BITS: u32 = 9;
const EXPONENT_BIAS: u32 = 15;
/// From here to twice this, floats are one apart.
pub const COUNTS_ONES: f64 = (1 << 23) as f64;
/// Of a channel that adding [`COUNTS_ONES`] can round.
const MAX_SHORT_BITS: u32 = 16;

/// A format and a swizzle: the three words of a view's description.
///
/// Floats are decoded *unscaled*, so that filtering can scale their sum once. [`Encoding::finish`] does that.
#[derive(Clone, Copy)]
pub struct Encoding<'a, 'w> {
    pub b: &'a Builder<'w>,
    pub description: [Value; 3],
    /// Whether channels are floats rather than integers. A shader says so, and no format is needed to tell.
    pub is_float: bool,
}

impl Encoding<'_, '_> {
    pub fn bytes(&self) -> Value {
        ViewState::BYTES.of(self.b, self.description[0])
    }

    pub fn is_compressed(&self) -> Value {
        ViewState::COMPRESSION.is_set(self.b, self.description[0])
    }

    pub fn is(&self, numerics: &[Numeric]) -> Value {
        let (b, set) = (self.b, numerics.iter().fold(0, |set, &numeric| set | 1 << numeric as u32));
        b.ne(b.and(b.ushr(b.u32(set), ViewState::NUMERIC.of(b, self.description[0])), 1), 0)
    }

    fn bits(&self, channel: usize) -> Value {
        ViewState::CHANNEL.nth(channel).of(self.b, self.description[2])
    }

    /// Which word a channel is in, and how far up.
    fn place(&self, channel: usize) -> (Value, Value) {
        let (b, shift) = (self.b, ViewState::CHANNEL.nth(channel).of(self.b, self.description[1]));
        (b.ushr(shift, 5), b.and(shift, 31))
    }

    /// What is left of a word beside the channel. A channel that is absent counts as a whole word.
    fn spare_bits(&self, channel: usize) -> Value {
        self.b.and(self.b.neg(self.bits(channel)), 31)
    }

    fn ones(&self, channel: usize) -> Value {
        self.b.ushr(self.b.u32(u32::MAX), self.spare_bits(channel))
    }

    fn unsigned(&self, words: &Words, channel: usize) -> Value {
        let (b, (word, shift)) = (self.b, self.place(channel));
        b.and(b.ushr(pick(b, word, words), shift), self.ones(channel))
    }

    fn signed(&self, words: &Words, channel: usize) -> Value {
        let (b, (word, shift), spare) = (self.b, self.place(channel), self.spare_bits(channel));
        b.sshr(b.shl(pick(b, word, words), b.and(b.sub(spare, shift), 31)), spare)
    }

    /// How far an unsigned fraction is shifted down, and its bits then. One that misses the sign can stay where it is.
    fn fraction_bits(&self, channel: usize) -> (Value, Value) {
        let (b, (_, shift)) = (self.b, self.place(channel));
        let may_stay = b.and(self.is(&[UNorm, Srgb]), b.not(ViewState::SHIFTS_DOWN.is_set(b, self.description[0])));
        let stays = b.and(may_stay, b.ult(shift, self.spare_bits(channel)));
        (b.select(stays, b.u32(0), shift), b.shl(self.ones(channel), b.select(stays, shift, 0)))
    }

    /// How far up its word a fraction still is, once it is decoded.
    fn kept_shift(&self, channel: usize) -> Value {
        let b = self.b;
        b.select(self.is_compressed(), b.u32(0), b.sub(self.place(channel).1, self.fraction_bits(channel).0))
    }

    /// The byte that each channel is, if the format is known to be four fractions of eight bits.
    pub fn as_bytes(&self) -> Option<[usize; 4]> {
        let b = self.b;
        let [kind, shifts, bits] =
            [b.and(self.is(&[UNorm]), b.not(self.is_compressed())), self.description[1], self.description[2]]
                .map(|value| b.as_constant(value));
        let bytes = (shifts? as u32).to_le_bytes().map(|shift| usize::from(shift / 8));
        (self.is_float && (kind?, bits?) == (1, 0x0808_0808)).then_some(bytes)
    }

    /// What one is, as the bits of a channel give it.
    fn stored_one(&self, channel: usize) -> Value {
        let b = self.b;
        let one = b.select(self.is(&[SNorm]), b.ushr(self.ones(channel), 1), self.fraction_bits(channel).1);
        let is_fraction = b.and(self.is(&[UNorm, SNorm, Srgb]), b.not(self.is_compressed()));
        b.to_float(b.select(is_fraction, one, 1))
    }

    /// What one is, unscaled.
    pub fn one(&self, channel: usize) -> Value {
        let b = self.b;
        match (self.is_float, channel) {
            (false, _) => b.u32(1),
            (true, ALPHA) => self.stored_one(channel),
            (true, _) => {
                let white = b.to_float(b.shl(b.u32(srgb::WHITE), self.kept_shift(channel)));
                b.select(self.is(&[Srgb]), white, self.stored_one(channel))
            }
        }
    }

    /// A channel as a shader would have it, as if it had been decoded.
    pub fn unscaled(&self, number: Value, channel: usize) -> Value {
        let b = self.b;
        let fraction = b.clamp(number, b.select(self.is(&[SNorm]), b.f32(-1.0), 0), 1.0);
        b.select(self.is(&[UNorm, SNorm, Srgb]), b.times(fraction, self.one(channel)), number)
    }

    fn scaled(&self, unscaled: Value, one: Value) -> Value {
        self.b.times(unscaled, self.b.binary_with(Op::FDiv, self.b.f32(1.0), one, Flags::EXACT | Flags::DENORMALS))
    }

    /// Scales the channels, gives those that the format lacks their defaults, and swizzles them.
    pub fn finish(&self, unscaled: Channels) -> Channels {
        let b = self.b;
        let one = if self.is_float { b.f32(1.0) } else { b.u32(1) };
        let [red, green, blue, alpha] = from_fn(|channel| {
            let value =
                if self.is_float { self.scaled(unscaled[channel], self.one(channel)) } else { unscaled[channel] };
            b.select(b.eq(self.bits(channel), 0), if channel == ALPHA { one } else { b.u32(0) }, value)
        });
        let source = |channel| ViewState::SWIZZLE.nth(channel).of(b, self.description[0]);
        from_fn(|channel| pick(b, source(channel), &[red, green, blue, alpha, b.u32(0), one]))
    }

    pub fn depth(&self, unscaled: Channels) -> Value {
        self.scaled(unscaled[0], self.one(0))
    }

    /// `position` matters only within a compressed block. Channels that the format lacks get any value.
    pub fn decode(&self, words: Words, position: [Value; 2]) -> Channels {
        let b = self.b;
        if !self.is_float {
            return from_fn(|channel| {
                b.select(self.is(&[SInt]), self.signed(&words, channel), self.unsigned(&words, channel))
            });
        }
        let compression = ViewState::COMPRESSION.of(b, self.description[0]);
        let unpack =
            || compressed::decode(b, compression, self.is(&[SNorm, Float]), words, position.map(|at| b.and(at, 3)));
        let stored = choose(b, self.is_compressed(), unpack, || self.decode_plain(&words));
        let linear = || {
            let encoded =
                from_fn(|channel| b.times(stored[channel], b.select(self.is_compressed(), b.f32(255.0), 1.0)));
            let [red, green, blue] = srgb::to_linear(b, encoded, from_fn(|channel| self.kept_shift(channel)));
            [red, green, blue, stored[ALPHA]]
        };
        choose(b, self.is(&[Srgb]), linear, || stored)
    }

    /// One channel of some texels, in an sRGB format of one word.
    pub fn decode_srgb<const N: usize>(&self, texels: [Value; N], channel: usize) -> [Value; N] {
        let stored = texels.map(|word| self.decode_unsigned(&[word; 4], channel));
        if channel == ALPHA { stored } else { srgb::to_linear(self.b, stored, [self.kept_shift(channel); N]) }
    }

    fn decode_unsigned(&self, words: &Words, channel: usize) -> Value {
        let (b, (shift, mask)) = (self.b, self.fraction_bits(channel));
        b.to_float(b.and(b.ushr(pick(b, self.place(channel).0, words), shift), mask))
    }

    fn decode_plain(&self, words: &Words) -> Channels {
        let b = self.b;
        let unsigned = |channel| self.decode_unsigned(words, channel);
        let signed = |channel| {
            let number = self.signed(words, channel);
            b.to_float(b.select(self.is(&[SNorm]), b.smax(number, b.neg(b.ushr(self.ones(channel), 1))), number))
        };
        let half = |channel| {
            b.convert(Op::FromHalf, Type::B32, b.shl(self.unsigned(words, channel), self.half_shift(channel)))
        };
        let shared = |channel| {
            let exponent = b.add(b.ushr(words[0], 3 * FRACTION_BITS), 127 - EXPONENT_BIAS - FRACTION_BITS);
            b.times(b.to_float(self.unsigned(words, channel)), b.shl(exponent, 23))
        };
        let floats = || choose(b, b.eq(self.bits(0), 32), || *words, || from_fn(half));
        let others = || choose(b, self.is(&[SharedExponent]), || from_fn(shared), || from_fn(signed));
        let rest = || choose(b, self.is(&[Float, UFloat]), floats, others);
        choose(b, self.is(&[UNorm, UScaled, Srgb]), || from_fn(unsigned), rest)
    }

    fn half_shift(&self, channel: usize) -> Value {
        let b = self.b;
        b.sub(b.u32(HALF_MAGNITUDE_BITS), b.umin(self.bits(channel), HALF_MAGNITUDE_BITS))
    }

    /// What a format cannot hold is clamped. The format is not compressed.
    pub fn encode(&self, channels: Channels) -> Words {
        let b = self.b;
        let integer = |channel: usize| {
            let (number, most) = (channels[channel], b.ushr(self.ones(channel), 1));
            b.select(self.is(&[SInt]), b.smax(b.smin(number, most), b.not(most)), b.umin(number, self.ones(channel)))
        };
        let pack = |fields| self.pack(fields);
        let trimmed = |fields: Channels| from_fn(|channel| b.and(fields[channel], self.ones(channel)));
        if !self.is_float {
            return pack(trimmed(from_fn(integer)));
        }
        let floats = || {
            choose(b, b.eq(self.bits(0), 32), || channels, || from_fn(|channel| self.encode_half(channels, channel)))
        };
        let fixed = || {
            let curved = || {
                let [red, green, blue] = srgb::from_linear(b, from_fn(|channel| channels[channel]));
                [red, green, blue, channels[ALPHA]]
            };
            let channels = choose(b, self.is(&[Srgb]), curved, || channels);
            let fields: Channels = from_fn(|channel| self.encode_fixed(channels[channel], channel));
            choose(b, self.is(&[SNorm, SScaled]), || trimmed(fields), || fields)
        };
        let by_channel = || pack(choose(b, self.is(&[Float, UFloat]), floats, fixed));
        choose(b, self.is(&[SharedExponent]), || [encode_shared(b, channels), b.u32(0), b.u32(0), b.u32(0)], by_channel)
    }

    /// Encodes what `source`, which has no swizzle, decoded, or a mean of such texels.
    pub fn encode_from(&self, source: &Encoding, unscaled: Channels) -> Words {
        let b = self.b;
        let is_short = b.and(self.is(&[UNorm]), b.ule(self.bits(0), MAX_SHORT_BITS));
        // Such fractions need one scaling, and no clamping.
        let directly = || {
            self.pack(from_fn(|channel| {
                let most = b.to_float(self.ones(channel));
                let scale = b.binary_with(Op::FDiv, most, source.one(channel), Flags::EXACT | Flags::DENORMALS);
                let field = b.sub(b.fma(unscaled[channel], scale, COUNTS_ONES), b.f32(COUNTS_ONES));
                b.select(
                    b.eq(source.bits(channel), 0),
                    if channel == ALPHA { self.ones(ALPHA) } else { b.u32(0) },
                    field,
                )
            }))
        };
        let is_direct = b.and(b.and(is_short, source.is(&[UNorm])), b.bool(self.is_float));
        choose(b, is_direct, directly, || self.encode(source.finish(unscaled)))
    }

    fn pack(&self, fields: Channels) -> Words {
        let b = self.b;
        from_fn(|wanted| {
            (0..4).fold(b.u32(0), |packed, channel| {
                let (word, shift) = self.place(channel);
                let belongs = b.and(b.eq(word, wanted as u32), b.ne(self.bits(channel), 0));
                b.or(packed, b.select(belongs, b.shl(fields[channel], shift), 0))
            })
        })
    }

    fn encode_fixed(&self, number: Value, channel: usize) -> Value {
        let (b, is_signed) = (self.b, self.is(&[SNorm, SScaled]));
        let most = b.to_float(b.select(is_signed, b.ushr(self.ones(channel), 1), self.ones(channel)));
        let least = b.select(is_signed, b.minus(b.fneg(most), b.select(self.is(&[SScaled]), b.f32(1.0), 0)), 0);
        // A NaN becomes zero, which clamping alone sees to where that is the least.
        let number = b.select(b.and(is_signed, b.fne(number, number)), b.u32(0), number);
        let is_scaled = self.is(&[UScaled, SScaled]);
        let lowest = b.select(is_scaled, least, b.select(is_signed, b.f32(-1.0), 0));
        let is_clamped = b.and(self.is(&[Srgb]), b.bool(channel != ALPHA));
        let number = b.select(is_clamped, number, b.clamp(number, lowest, b.select(is_scaled, most, 1.0)));
        let scale = b.select(is_scaled, b.f32(1.0), most);
        // The last bit of such a sum counts ones. Shifting a channel into place then drops the rest, for nothing.
        let base = b.select(is_signed, b.f32(1.5 * COUNTS_ONES), COUNTS_ONES);
        let short = || [b.sub(b.fma(number, scale, base), base)];
        choose(b, b.ule(self.bits(channel), MAX_SHORT_BITS), short, || {
            [b.to_integer(b.round_even(b.times(number, scale)))]
        })[0]
    }

    fn encode_half(&self, channels: Channels, channel: usize) -> Value {
        let (b, number) = (self.b, channels[channel]);
        let unsigned = || {
            // Toward zero, so that nothing finite becomes infinite.
            let magnitude = b.select(b.flt(number, 0.0), b.u32(0), b.fabs(number));
            let half = b.emit(Inst::new(Op::ToHalf, Type::B32, [magnitude]).with_flags(Flags::TOWARD_ZERO));
            [b.ushr(half, self.half_shift(channel))]
        };
        choose(b, self.is(&[UFloat]), unsigned, || [b.convert(Op::ToHalf, Type::B32, number)])[0]
    }

    pub fn load(&self, from: Access) -> Words {
        let b = self.b;
        switch(b, self.bytes(), &SIZES, |bytes| {
            let mut words = [b.u32(0); 4];
            for (at, stored) in pieces(bytes) {
                let piece =
                    b.emit(Inst { stored, ..Inst::new(Op::Load, Type::B32, []).with_access(from.displaced(at)) });
                words[at as usize / 4] = b.or(words[at as usize / 4], b.shl(piece, at % 4 * 8));
            }
            words
        })
    }

    pub fn store(&self, to: Access, words: Words) {
        let b = self.b;
        switch(b, self.bytes(), &SIZES, |bytes| {
            for (at, stored) in pieces(bytes) {
                let store = Inst::new(Op::Store, Type::Void, [b.ushr(words[at as usize / 4], at % 4 * 8); 3]);
                b.emit(Inst { stored, ..store.with_access(to.displaced(at)) });
            }
            []
        });
    }
}

/// Where the scalars of a texel start, and their type: the widest that every texel of this size is aligned to.
fn pieces(bytes: u32) -> impl Iterator<Item = (i32, Type)> {
    let ty = [Type::B8, Type::B16, Type::B32][bytes.trailing_zeros().min(2) as usize];
    (0..bytes as i32).step_by(ty.bytes() as usize).map(move |at| (at, ty))
}

/// As the Vulkan specification's "RGB to Shared Exponent Conversion".
fn encode_shared(b: &Builder, channels: Channels) -> Value {
    const GREATEST: f64 = 511.0 * 128.0;
    let colour: [Value; 3] = from_fn(|channel| b.clamp(channels[channel], 0.0, GREATEST));
    let brightest = b.fmax(b.fmax(colour[0], colour[1]), colour[2]);
    let fraction = |number, exponent| {
        let scale = b.shl(b.sub(b.u32(127 + EXPONENT_BIAS + FRACTION_BITS), exponent), 23);
        b.to_integer(b.floor(b.fma(number, scale, 0.5)))
    };
    let exponent = b.smax(b.sub(b.ushr(brightest, 23), 127 - EXPONENT_BIAS - 1), 0);
    let exponent = b.add(exponent, b.ushr(fraction(brightest, exponent), FRACTION_BITS));
    colour
        .into_iter()
        .rev()
        .fold(exponent, |packed, number| b.or(b.shl(packed, FRACTION_BITS), fraction(number, exponent)))
}
