//! Shared memory and barriers.

use fastrand::Rng;

use super::{Size, floats, grid, words};
use crate::job::{Expected, Job};

pub fn matmul(size: Size, rng: &mut Rng) -> Job {
    let [m, n, k] = size.pick([50, 45, 55], [330, 310, 325]);
    let (a, b) = (floats(rng, m * k, -1.0..1.0), floats(rng, k * n, -1.0..1.0));
    let expected = grid([n, m], |column, row| (0..k).map(|i| a[row * k + i] * b[i * n + column]).sum());
    Job::planar([n, m], [16, 16])
        .push(&[m as u32, n as u32, k as u32])
        .input(&a)
        .input(&b)
        .output(Expected::near(expected, 1e-4))
}

pub fn reduce(size: Size, rng: &mut Rng) -> Job {
    let count = size.pick(10_007, 1_500_007);
    let values = floats(rng, count, 0.0..1.0);
    let expected = values.chunks(256).map(|group| group.iter().sum()).collect();
    Job::linear(count, 256).push(&[count as u32]).input(&values).output(Expected::near(expected, 1e-5))
}

pub fn scan(size: Size, rng: &mut Rng) -> Job {
    let count = size.pick(10_007, 1_000_003);
    let values = words(rng, count, 0..1000);
    let mut prefixes = values.clone();
    for group in prefixes.chunks_mut(128) {
        (1..group.len()).for_each(|i| group[i] += group[i - 1]);
    }
    let totals = values.chunks(128).map(|group| group.iter().sum()).collect();
    Job::linear(count, 128)
        .uniform(&[count as u32])
        .input(&values)
        .output(Expected::exactly(prefixes))
        .output(Expected::exactly(totals))
}
