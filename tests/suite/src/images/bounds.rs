//! The range that each channel of a result may have.

use std::array::from_fn;

/// Red, green, blue and alpha. Every 32-bit integer and float is exact in it.
pub type Texel = [f64; 4];

#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub low: Texel,
    pub high: Texel,
}

impl Bounds {
    pub fn exactly(texel: Texel) -> Self {
        Self { low: texel, high: texel }
    }

    /// The least that hold all of them.
    pub fn around(all: impl IntoIterator<Item = Self>) -> Self {
        let join = |a: Self, b: Self| Self {
            low: from_fn(|channel| a.low[channel].min(b.low[channel])),
            high: from_fn(|channel| a.high[channel].max(b.high[channel])),
        };
        all.into_iter().reduce(join).expect("no bounds to join")
    }

    pub fn widened(self, error: f64) -> Self {
        Self { low: self.low.map(|low| low - error), high: self.high.map(|high| high + error) }
    }

    pub fn mixed(self, other: Self, weight: f64) -> Self {
        let mix = |a: Texel, b: Texel| from_fn(|channel| a[channel] * (1.0 - weight) + b[channel] * weight);
        Self { low: mix(self.low, other.low), high: mix(self.high, other.high) }
    }

    /// A NaN is held by bounds that are NaN.
    pub fn hold(&self, texel: Texel) -> bool {
        let ranges = self.low.into_iter().zip(self.high);
        ranges.zip(texel).all(|((low, high), got)| (low..=high).contains(&got) || (low.is_nan() && got.is_nan()))
    }
}
