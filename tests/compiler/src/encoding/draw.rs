//! Choices made from arbitrary bytes. Once those run out, each is the first on offer.

use std::ops::RangeInclusive;

use arbitrary::Unstructured;
use scoria_core::simd::machine::{File, Physical};
use scoria_core::simd::{Target, x86};

pub const POOL_VECTORS: u32 = 4;

/// Where an operand is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    In(Physical),
    Slot,
    Pool,
    /// At the instruction's own address.
    Fetched,
}

pub fn number(u: &mut Unstructured, range: RangeInclusive<i64>) -> i64 {
    u.int_in_range(range).expect("the range is not empty")
}

pub fn one_of<T: Copy>(u: &mut Unstructured, choices: &[T]) -> T {
    *u.choose(choices).expect("there is a choice")
}

/// Often at the edge of what a short field holds, with or without EVEX's scaling.
pub fn edgy(u: &mut Unstructured, range: RangeInclusive<i64>) -> i64 {
    let unit = 1 << number(u, 0..=6);
    let wanted = match number(u, 0..=4) {
        0 => number(u, -1..=1),
        1 => one_of(u, &[-129, -128, 127, 128]) * unit,
        2 => number(u, -128..=127) * unit,
        3 => one_of(u, &[*range.start(), *range.end(), i32::MAX.into(), 1 << 31, u32::MAX.into(), 1 << 32]),
        _ => number(u, range.clone()),
    };
    if range.contains(&wanted) { wanted } else { number(u, range) }
}

pub fn registers(target: Target, file: File) -> impl Iterator<Item = Place> {
    let set = x86::allocatable(target, file);
    (0..64).filter(move |number| set >> number & 1 != 0).map(move |number| Place::In(Physical(file.first() + number)))
}

/// Only vectors are ever constants.
pub fn homes(file: File) -> &'static [Place] {
    if file == File::Vector { &[Place::Slot, Place::Pool] } else { &[Place::Slot] }
}
