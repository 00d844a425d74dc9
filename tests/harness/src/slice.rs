//! How much of a slow set of tests runs.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// Whether `SCORIA_TEST_SLICE=K/N` takes the test of this name. N values of K in a row take each test once.
pub fn is_in_slice(name: &str) -> bool {
    let Ok(slice) = std::env::var("SCORIA_TEST_SLICE") else { return true };
    let numbers = slice.split_once('/').and_then(|(share, count)| share.parse::<u64>().ok().zip(count.parse().ok()));
    let (share, count): (_, std::num::NonZeroU64) = numbers.expect("SCORIA_TEST_SLICE must be K/N, with N above 0");
    BuildHasherDefault::<DefaultHasher>::new().hash_one(name) % count == share % count
}

pub fn is_full_run() -> bool {
    std::env::var_os("SCORIA_TEST_FULL").is_some_and(|value| value == "1")
}
