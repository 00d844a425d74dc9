//! The results that Vulkan allows, by interval arithmetic ("Precision and Operation of SPIR-V Instructions").
//!
//! Vulkan asks only single precision of doubles. We ask the same number of ULP at double precision.

use std::f64::consts::PI;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::Want;
use crate::scalar::Scalar;

#[derive(Clone, Copy)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
    scalar: Scalar,
    /// False once a step has overflowed or left its domain.
    defined: bool,
}

impl Interval {
    pub fn point(scalar: Scalar, value: f64) -> Self {
        Self { low: value, high: value, scalar, defined: true }
    }

    pub(super) fn want(self) -> Option<Want> {
        self.defined.then_some(Want::Between(self.low, self.high))
    }

    pub fn only_if(self, condition: bool) -> Self {
        Self { defined: self.defined && condition, ..self }
    }

    pub fn or(self, other: Self) -> Self {
        self.spanning([self.low, self.high, other.low, other.high]).only_if(other.defined)
    }

    pub fn constant(self, value: f64) -> Self {
        self.spanning([value]).rounded()
    }

    /// Applies an exact function that has its extremes at the ends.
    pub fn map(self, function: impl Fn(f64) -> f64) -> Self {
        self.spanning([function(self.low), function(self.high)])
    }

    pub fn zip(self, other: Self, function: impl Fn(f64, f64) -> f64) -> Self {
        let corners = [(self.low, other.low), (self.low, other.high), (self.high, other.low), (self.high, other.high)];
        self.spanning(corners.map(|(a, b)| function(a, b))).only_if(other.defined)
    }

    fn spanning<const N: usize>(self, values: [f64; N]) -> Self {
        let (low, high) = values.iter().fold((f64::MAX, f64::MIN), |(low, high), &v| (low.min(v), high.max(v)));
        // Anything below the least normal value may be flushed to zero.
        let flushed = |value: f64| if value.abs() < self.scalar.least_normal() { 0.0 } else { value };
        let bounds = Self { low: low.min(flushed(low)), high: high.max(flushed(high)), ..self };
        bounds.only_if(values.iter().all(|value| value.abs() <= self.scalar.greatest_finite()))
    }

    fn magnitude(self) -> f64 {
        self.low.abs().max(self.high.abs())
    }

    /// Correctly rounded, in either direction.
    pub fn rounded(self) -> Self {
        if self.scalar.bits() == 64 {
            return self.ulps(1.0);
        }
        self.spanning([self.scalar.snap(self.low, f64::floor), self.scalar.snap(self.high, f64::ceil)])
    }

    fn ulps(self, count: f64) -> Self {
        self.spanning([self.low - count * self.scalar.ulp(self.low), self.high + count * self.scalar.ulp(self.high)])
    }

    fn within(self, error: f64) -> Self {
        self.spanning([self.low - error, self.high + error])
    }

    fn by_width(self, half: f64, wider: f64) -> f64 {
        if self.scalar.bits() == 16 { half } else { wider }
    }

    pub fn exponential(self, function: fn(f64) -> f64) -> Self {
        self.map(function).ulps(self.by_width(1.0, 3.0) + 2.0 * self.magnitude())
    }

    pub fn exp(self) -> Self {
        self.exponential(f64::exp)
    }

    pub fn logarithm(self, function: fn(f64) -> f64) -> Self {
        let (exact, near_one) = (self.map(function), self.high >= 0.5 && self.low <= 2.0);
        exact.ulps(3.0).or(exact.within(if near_one { self.by_width(-7.0, -21.0).exp2() } else { 0.0 }))
    }

    pub fn ln(self) -> Self {
        self.logarithm(f64::ln)
    }

    pub fn inverse_sqrt(self) -> Self {
        self.map(|x| 1.0 / x.sqrt()).ulps(2.0)
    }

    pub fn sqrt(self) -> Self {
        if self.magnitude() == 0.0 { self } else { 1.0 / self.inverse_sqrt() }
    }

    /// The sine or cosine of a single value.
    pub fn wave(self, function: fn(f64) -> f64) -> Self {
        self.map(function).within(self.by_width(-7.0, -11.0).exp2()).only_if(self.magnitude() <= PI)
    }

    pub fn atan2(self, x: Self) -> Self {
        let on_cut = self.low <= 0.0 && self.high >= 0.0 && x.low <= 0.0;
        self.zip(x, f64::atan2).ulps(self.by_width(5.0, 4096.0)).only_if(!on_cut && (self / x).defined)
    }

    /// A sum of products, in any order.
    pub fn dot<const N: usize>(a: [Self; N], b: [Self; N]) -> Self {
        let terms: [Self; N] = std::array::from_fn(|i| a[i] * b[i]);
        let sum = terms.into_iter().reduce(|sum, term| sum.zip(term, Add::add)).expect("no terms");
        let greatest_partial = terms.iter().map(|term| term.magnitude()).sum();
        sum.within((N - 1) as f64 * sum.scalar.ulp(greatest_partial)).only_if(sum.spanning([greatest_partial]).defined)
    }
}

impl Neg for Interval {
    type Output = Self;

    fn neg(self) -> Self {
        self.map(Neg::neg)
    }
}

macro_rules! operator {
    ($trait:ident, $method:ident, |$a:ident, $b:ident| $result:expr) => {
        impl $trait for Interval {
            type Output = Interval;
            fn $method(self, $b: Interval) -> Interval {
                let $a = self;
                $result
            }
        }
        impl $trait<f64> for Interval {
            type Output = Interval;
            fn $method(self, other: f64) -> Interval {
                self.$method(Interval::point(self.scalar, other))
            }
        }
        impl $trait<Interval> for f64 {
            type Output = Interval;
            fn $method(self, other: Interval) -> Interval {
                Interval::point(other.scalar, self).$method(other)
            }
        }
    };
}

operator!(Add, add, |a, b| a.zip(b, Add::add).rounded());
operator!(Sub, sub, |a, b| a.zip(b, Sub::sub).rounded());
operator!(Mul, mul, |a, b| a.zip(b, Mul::mul).rounded());
operator!(Div, div, |a, b| {
    let least = b.scalar.least_normal();
    a.zip(b, Div::div).ulps(2.5).only_if((b.low >= least || b.high <= -least) && b.magnitude() <= least.recip())
});
