//! The approximate instructions. Their true bits are unpublished, so most results here are as far off as Intel's
//! manual allows. The same input always gives the same result.

use super::float::{Float, power_of_two};

/// In units in the last place.
const RECIPROCAL_BOUND: f64 = 0.912;
const INVERSE_ROOT_BOUND: f64 = 0.775;
const EXP2_BOUND: f64 = 0.99;
const LOG2_BOUND: f64 = 4.0;
const FRACTION: u32 = <f32 as Float>::FRACTION as u32;

#[inline(always)]
fn indefinite() -> f32 {
    f32::of_bits(<f32 as Float>::INDEFINITE)
}

#[inline(always)]
fn unit_in_last_place(value: f64) -> f64 {
    f64::from_bits(value.to_bits() & <f64 as Float>::INFINITY) * power_of_two(-23)
}

/// The least or the greatest float within `error` of `exact`, or now and then the nearest, as `key` decides.
#[inline(always)]
fn stray(exact: f64, error: f64, key: u32) -> f32 {
    /// The bits of a double that a float lacks.
    const EXCESS: u64 = (1 << 29) - 1;
    let (choice, nearest) = (key.wrapping_mul(0x9e37_79b1) >> 29, exact as f32);
    let limit = if choice % 2 == 0 { exact + error } else { exact - error };
    let is_further_from_zero = (limit > exact) == (limit > 0.0);
    let inside =
        if is_further_from_zero { limit.to_bits().wrapping_sub(1) } else { limit.to_bits().wrapping_add(EXCESS + 1) };
    if choice == 0 || nearest.is_infinite() { nearest } else { f64::from_bits(inside & !EXCESS) as f32 }
}

/// Leaves exact what a float can hold, and flushes what is tiny.
#[inline(always)]
fn within_units(exact: f64, bound: f64, key: u32) -> f32 {
    if exact.abs() < f32::MIN_POSITIVE.into() {
        0_f32.copysign(exact as f32)
    } else if f64::from(exact as f32) == exact {
        exact as f32
    } else {
        stray(exact, bound * unit_in_last_place(exact), key)
    }
}

#[inline(always)]
pub(super) fn reciprocal(value: f32) -> f32 {
    value.flushed().unless_nan(|value| {
        // A card rounds the reciprocal of the greatest significand to nearest, and so does a key of zero.
        let key = !value.to_bits() & FRACTION;
        within_units(1.0 / f64::from(value.abs()), RECIPROCAL_BOUND, key).copysign(value)
    })
}

#[inline(always)]
pub(super) fn inverse_root(value: f32) -> f32 {
    value.flushed().unless_nan(|value| match value < 0.0 {
        true => indefinite(),
        false => within_units(1.0 / f64::from(value).sqrt(), INVERSE_ROOT_BOUND, value.to_bits() & (2 * FRACTION + 1)),
    })
}

/// The exponent is in 8.24 fixed point.
#[inline(always)]
pub(super) fn exp2(exponent: i32) -> f32 {
    match exponent {
        i32::MAX => f32::INFINITY,
        _ => within_units((f64::from(exponent) * power_of_two(-24)).exp2(), EXP2_BOUND, exponent as u32 & 0xff_ffff),
    }
}

#[inline(always)]
pub(super) fn log2(value: f32) -> f32 {
    value.flushed().unless_nan(|value| {
        let (exact, key) = (f64::from(value).log2(), value.to_bits());
        match value {
            ..0.0 => indefinite(),
            _ if key & FRACTION == 0 => exact as f32,
            0.5..=2.0 => stray(exact, power_of_two(-21), key),
            _ => stray(exact, LOG2_BOUND * unit_in_last_place(exact), key),
        }
    })
}

/// AVX-512's, whose relative error is below 2^-14 and which keeps denormals.
#[inline(always)]
pub(super) fn rough_inverse_root(value: f32) -> f32 {
    value.unless_nan(|value| {
        let exact = 1.0 / f64::from(value).sqrt();
        match value {
            ..0.0 => indefinite(),
            _ if exact.to_bits() & <f64 as Float>::FRACTION == 0 => exact as f32,
            _ => stray(exact, exact * power_of_two(-14), value.to_bits()),
        }
    })
}
