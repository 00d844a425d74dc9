//! The scalar types of a shader. A value of any of them travels as its bits in a `u64`.

use std::fmt;

use half::f16;

#[derive(Clone, Copy, PartialEq)]
pub enum Scalar {
    Signed(u32),
    Unsigned(u32),
    Float(u32),
}

use Scalar::{Float, Signed, Unsigned};

pub const I32: Scalar = Signed(32);
pub const U32: Scalar = Unsigned(32);
pub const F32: Scalar = Float(32);
pub const FLOATS: [Scalar; 3] = [Float(16), F32, Float(64)];
pub const INTEGERS: [Scalar; 8] =
    [Signed(8), Unsigned(8), Signed(16), Unsigned(16), I32, U32, Signed(64), Unsigned(64)];

/// The short name, such as `u16`, which is also the prefix of GLSL's vector and matrix types.
impl fmt::Display for Scalar {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", &self.glsl()[..1], self.bits())
    }
}

impl Scalar {
    pub fn bits(self) -> u32 {
        let (Signed(bits) | Unsigned(bits) | Float(bits)) = self;
        bits
    }

    pub fn glsl(self) -> String {
        match self {
            Signed(bits) => format!("int{bits}_t"),
            Unsigned(bits) => format!("uint{bits}_t"),
            Float(bits) => format!("float{bits}_t"),
        }
    }

    /// GLSL for the value whose bits are in the `uvec2` named `bits`.
    pub fn glsl_decode(self) -> String {
        match self {
            Float(16) => "unpackFloat2x16(bits.x).x".into(),
            Float(32) => "uintBitsToFloat(bits.x)".into(),
            Float(_) => "packDouble2x32(bits)".into(),
            Signed(64) | Unsigned(64) => format!("{}(pack64(bits))", self.glsl()),
            _ => format!("{}(bits.x)", self.glsl()),
        }
    }

    /// GLSL for a `uvec2` whose low bits are those of `value`.
    pub fn glsl_encode(self) -> &'static str {
        match self {
            Float(16) => "uvec2(packFloat2x16(f16vec2(value, 0)), 0)",
            Float(32) => "uvec2(floatBitsToUint(value), 0)",
            Float(_) => "unpackDouble2x32(value)",
            Signed(64) | Unsigned(64) => "unpack32(uint64_t(value))",
            _ => "uvec2(value, 0)",
        }
    }

    pub fn wrap(self, value: i128) -> u64 {
        value as u64 & u64::MAX >> (64 - self.bits())
    }

    pub fn integer(self, bits: u64) -> i128 {
        let unused = 64 - self.bits();
        match self {
            Signed(_) => ((bits << unused) as i64 >> unused).into(),
            _ => (bits << unused >> unused).into(),
        }
    }

    pub fn float(self, bits: u64) -> f64 {
        match self {
            Float(16) => f16::from_bits(bits as u16).to_f64(),
            Float(32) => f32::from_bits(bits as u32).into(),
            Float(_) => f64::from_bits(bits),
            _ => self.integer(bits) as f64,
        }
    }

    /// The bits of the float nearest to `value`.
    pub fn nearest(self, value: f64) -> u64 {
        match self.bits() {
            // `from_f64` rounds twice, so it is given a value that needs no rounding.
            16 if value.is_finite() => f16::from_f64(self.snap(value, f64::round_ties_even)).to_bits().into(),
            16 => f16::from_f64(value).to_bits().into(),
            32 => (value as f32).to_bits().into(),
            _ => value.to_bits(),
        }
    }

    /// A float's stored significand bits, and its greatest exponent.
    pub fn format(self) -> (i32, i32) {
        match self.bits() {
            16 => (10, 15),
            32 => (23, 127),
            _ => (52, 1023),
        }
    }

    /// The distance between floats of this type near `value`.
    pub fn ulp(self, value: f64) -> f64 {
        let exponent = (value.abs().max(self.least_normal()).to_bits() >> 52) as i32 - 1023;
        f64::from(exponent - self.format().0).exp2()
    }

    pub fn snap(self, value: f64, round: fn(f64) -> f64) -> f64 {
        round(value / self.ulp(value)) * self.ulp(value)
    }

    pub fn least_normal(self) -> f64 {
        f64::from(1 - self.format().1).exp2()
    }

    pub fn greatest_finite(self) -> f64 {
        self.float(self.nearest(f64::INFINITY) - 1)
    }

    /// The values at which operations tend to go wrong. Floats are finite, and normal or zero.
    pub fn edges(self) -> Vec<u64> {
        if let Float(_) = self {
            let whole = f64::from(self.format().0).exp2();
            let [below_half, below_one] = [0.5, 1.0].map(|value| self.float(self.nearest(value) - 1));
            let small = [0.0, 1.0, 0.5, 1.5, 2.0, 2.5, 3.0, 0.001, below_half, below_one, std::f64::consts::PI];
            let large = [whole - 0.5, whole + 1.0, 255.0, 2e9, 4e9, 1e19, self.least_normal(), self.greatest_finite()];
            let magnitudes = small.into_iter().chain(large).filter(|&value| value <= self.greatest_finite());
            return magnitudes.flat_map(|value| [self.nearest(value), self.nearest(-value)]).collect();
        }
        let (top, middle) = (1i128 << (self.bits() - 1), 1i128 << (self.bits() / 2));
        let edges = [0, 1, 2, 3, 7, 8, 10, 31, 63, -1, -2, -7, -8, middle, middle - 1, top, top - 1, top + 1];
        edges.map(|value| self.wrap(value)).to_vec()
    }

    /// `N` random values. Floats share a scale, so that sums and comparisons of them are of interest.
    pub fn random<const N: usize>(self) -> [u64; N] {
        let limit = self.format().1;
        let scale = [0, 0, 2, 2, 7, fastrand::i32(-12..12), fastrand::i32(-limit..limit)][fastrand::usize(..7)];
        std::array::from_fn(|_| match self {
            Float(_) => {
                let value = (fastrand::f64() * 2.0 - 1.0) * f64::from(scale).exp2();
                self.nearest(if value.abs() < self.least_normal() { 0.0 } else { value })
            }
            _ => self.wrap((fastrand::i64(..) >> (64 - fastrand::u32(1..=self.bits()))).into()),
        })
    }
}
