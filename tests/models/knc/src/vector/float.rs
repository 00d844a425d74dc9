//! Floating-point lanes. Whatever rounds is left to the host's instructions, under the guest's mode.

use std::arch::x86_64::{_mm256_castps_si256, _mm256_cvtph_ps, _mm256_extracti128_si256};

use super::lanes::Lane;
use super::{Mxcsr, Vector};

/// Runs host instructions with the halves of three vectors in `ymm0` to `ymm5`, and gives the first of them.
macro_rules! on_host {
    ($mode:expr, [$first:expr, $second:expr, $last:expr], $($instruction:expr),+) => {{
        let (mut first, second, last) = ($first.halves(), $second.halves(), $last.halves());
        let modes = [$mode.for_host(), $crate::Mxcsr::HOST_DEFAULT];
        // SAFETY: only the named registers change, and the host's mode is the default again at the end.
        unsafe {
            std::arch::asm!(
                "cmp {guest:e}, {default}", "je 2f", "vldmxcsr [{modes}]", "2:",
                $($instruction,)+
                "je 3f", "vldmxcsr [{modes} + 4]", "3:",
                guest = in(reg) modes[0], default = const $crate::Mxcsr::HOST_DEFAULT, modes = in(reg) &modes,
                inout("ymm0") first[0], inout("ymm1") first[1], in("ymm2") second[0], in("ymm3") second[1],
                in("ymm4") last[0], in("ymm5") last[1], options(nostack, readonly),
            );
        }
        $crate::Vector::of_halves(first)
    }};
}

/// The host's instruction of this name, on three vectors in Intel's order.
macro_rules! host {
    ($name:literal) => {
        |mode: $crate::Mxcsr, first: &$crate::Vector, second: &$crate::Vector, last: &$crate::Vector| {
            $crate::vector::float::on_host!(
                mode,
                [first, second, last],
                concat!($name, " ymm0, ymm2, ymm4"),
                concat!($name, " ymm1, ymm3, ymm5")
            )
        }
    };
}

pub(super) use {host, on_host};

/// A float's fields, in the low bits of 64.
pub(super) trait Float: Lane + PartialOrd + Into<f64> {
    const FRACTION_BITS: u32;
    const SIGN: u64 = 1 << (8 * size_of::<Self>() - 1);
    const FRACTION: u64 = (1 << Self::FRACTION_BITS) - 1;
    const INFINITY: u64 = (Self::SIGN - 1) & !Self::FRACTION;
    const QUIET: u64 = 1 << (Self::FRACTION_BITS - 1);
    const BIAS: u64 = Self::INFINITY >> (Self::FRACTION_BITS + 1);
    /// What an invalid operation gives.
    const INDEFINITE: u64 = Self::SIGN | Self::INFINITY | Self::QUIET;

    fn bits(self) -> u64;
    fn of_bits(bits: u64) -> Self;
    /// For a value that this type holds.
    fn exactly(value: f64) -> Self;

    #[inline(always)]
    fn magnitude(self) -> u64 {
        self.bits() & !Self::SIGN
    }

    #[inline(always)]
    fn is_not_a_number(self) -> bool {
        self.magnitude() > Self::INFINITY
    }

    /// Zero in place of a denormal.
    #[inline(always)]
    fn flushed(self) -> Self {
        if self.magnitude() <= Self::FRACTION { Self::of_bits(self.bits() & Self::SIGN) } else { self }
    }

    /// A NaN becomes quiet, and any other number is mapped.
    #[inline(always)]
    fn unless_nan(self, map: impl FnOnce(Self) -> Self) -> Self {
        if self.is_not_a_number() { Self::of_bits(self.bits() | Self::QUIET) } else { map(self) }
    }
}

macro_rules! float {
    ($type:ty) => {
        impl Float for $type {
            const FRACTION_BITS: u32 = <$type>::MANTISSA_DIGITS - 1;

            #[inline(always)]
            fn bits(self) -> u64 {
                self.to_bits().into()
            }

            #[inline(always)]
            fn of_bits(bits: u64) -> Self {
                Self::from_bits(bits as _)
            }

            #[inline(always)]
            fn exactly(value: f64) -> Self {
                value as _
            }
        }
    };
}

float!(f32);
float!(f64);

impl Mxcsr {
    /// The lanes as an operation sees them.
    #[inline(always)]
    pub(super) fn read<F: Float>(self, lanes: &Vector) -> Vector {
        if self.denormals_are_zero() { lanes.map(F::flushed) } else { *lanes }
    }
}

/// For exponents that leave it normal.
#[inline(always)]
pub(super) fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

#[inline(always)]
pub(super) fn round(value: f64, rounding: u8) -> f64 {
    match rounding & 3 {
        0 => value.round_ties_even(),
        1 => value.floor(),
        2 => value.ceil(),
        _ => value.trunc(),
    }
}

/// To a multiple of two to the minus `fraction_bits`.
#[inline(always)]
pub(super) fn round_to_fixed<F: Float>(value: F, fraction_bits: i32, rounding: u8) -> F {
    value.unless_nan(|value| {
        let (wide, scale): (f64, _) = (value.into(), power_of_two(fraction_bits));
        if wide.abs() >= power_of_two(52) { value } else { F::exactly(round(wide * scale, rounding) / scale) }
    })
}

/// Rounds sixteen exact values, once.
#[target_feature(enable = "avx2")]
#[inline]
pub(super) fn to_singles(mode: Mxcsr, exact: impl Fn(usize) -> f64) -> Vector {
    let (low, high) = (Vector::from_fn(&exact), Vector::from_fn(|lane| exact(lane + 8)));
    let halves = [narrow_doubles(mode, &low), narrow_doubles(mode, &high)];
    Vector::from_fn(|half| halves[half].lanes::<[u32; 8]>()[0])
}

/// Into the low eight lanes.
#[target_feature(enable = "avx2")]
#[inline]
pub(super) fn narrow_doubles(mode: Mxcsr, doubles: &Vector) -> Vector {
    on_host!(
        mode,
        [doubles, doubles, doubles],
        "vcvtpd2ps xmm0, ymm4",
        "vcvtpd2ps xmm1, ymm5",
        "vinsertf128 ymm0, ymm0, xmm1, 1",
        "vxorps xmm1, xmm1, xmm1"
    )
}

/// From the low eight lanes.
#[target_feature(enable = "avx2")]
#[inline]
pub(super) fn widen_singles(mode: Mxcsr, singles: &Vector) -> Vector {
    on_host!(
        mode,
        [singles, singles, singles],
        "vcvtps2pd ymm0, xmm4",
        "vextractf128 xmm1, ymm4, 1",
        "vcvtps2pd ymm1, xmm1"
    )
}

#[target_feature(enable = "avx2,f16c")]
#[inline]
pub(super) fn to_halves(mode: Mxcsr, singles: &Vector) -> Vector {
    on_host!(
        mode,
        [singles, singles, singles],
        "vcvtps2ph xmm0, ymm4, 4",
        "vcvtps2ph xmm1, ymm5, 4",
        "vinsertf128 ymm0, ymm0, xmm1, 1",
        "vxorps xmm1, xmm1, xmm1"
    )
}

#[target_feature(enable = "avx2,f16c")]
#[inline]
pub(super) fn from_halves(halves: &Vector) -> Vector {
    let packed = _mm256_castps_si256(halves.halves()[0]);
    let (low, high) = (_mm256_extracti128_si256::<0>(packed), _mm256_extracti128_si256::<1>(packed));
    Vector::of_halves([_mm256_cvtph_ps(low), _mm256_cvtph_ps(high)])
}

/// `vgmin` and `vgmax`: a NaN loses to any number, and minus zero is below zero.
#[inline(always)]
pub(super) fn extreme<F: Float, const GREATEST: bool>(a: F, b: F) -> F {
    let rank = |value: F| if value.bits() & F::SIGN != 0 { !value.magnitude() as i64 } else { value.bits() as i64 };
    if b.is_not_a_number() || !a.is_not_a_number() && (rank(a) > rank(b)) == GREATEST { a } else { b }
}

/// The unbiased exponent and the fraction of a finite number other than zero.
#[inline(always)]
fn normalise<F: Float>(value: F) -> (i64, u64) {
    let shift = value.magnitude().leading_zeros().saturating_sub(63 - F::FRACTION_BITS);
    let biased = (value.magnitude() >> F::FRACTION_BITS).max(1);
    (biased as i64 - F::BIAS as i64 - i64::from(shift), value.magnitude() << shift & F::FRACTION)
}

#[inline(always)]
pub(super) fn exponent<F: Float>(value: F) -> F {
    value.unless_nan(|value| match value.magnitude() {
        0 => F::of_bits(F::SIGN | F::INFINITY),
        magnitude if magnitude == F::INFINITY => F::of_bits(magnitude),
        _ => F::exactly(normalise(value).0 as f64),
    })
}

/// The low two bits of `control` choose an interval. Bit 2 drops the sign, and bit 3 refuses a negative one.
#[inline(always)]
pub(super) fn significand<F: Float>(value: F, control: u64) -> F {
    value.unless_nan(|value| {
        let sign = if control & 4 != 0 { 0 } else { value.bits() & F::SIGN };
        if control & 8 != 0 && value.bits() & F::SIGN != 0 {
            return F::of_bits(F::INDEFINITE);
        }
        if value.magnitude() == 0 || value.magnitude() == F::INFINITY {
            return F::of_bits(sign | value.magnitude());
        }
        let (exponent, fraction) = normalise(value);
        let halved = [false, exponent & 1 != 0, true, fraction & F::QUIET != 0][control as usize & 3];
        F::of_bits(sign | (F::BIAS - u64::from(halved)) << F::FRACTION_BITS | fraction)
    })
}

/// `vfixupnan`: the table has three bits for each class of `value`.
#[inline(always)]
pub(super) fn fix_up<F: Float>(old: F, value: F, table: u64) -> F {
    value.unless_nan(|value| {
        let away_from_zero = u32::from(value.magnitude() != 0) + u32::from(value.magnitude() == F::INFINITY);
        let class = if value.bits() & F::SIGN != 0 { 2 - away_from_zero } else { 3 + away_from_zero };
        let (sign, infinity) = (F::SIGN, F::INFINITY);
        let results =
            [old.bits(), sign | infinity, sign, 0, infinity, F::INDEFINITE, infinity - 1, sign | (infinity - 1)];
        F::of_bits(results[(table >> (3 * class)) as usize & 7])
    })
}
