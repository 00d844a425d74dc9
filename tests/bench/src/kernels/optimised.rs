//! GLSL as programs ship it, after `spirv-opt -O`.

use std::f32::consts::PI;

use fastrand::Rng;

use super::{Size, floats, grid, words};
use crate::job::{Expected, Job};

pub fn normalise(size: Size, rng: &mut Rng) -> Job {
    let [columns, rows] = size.pick([600, 21], [2_000, 901]);
    let values = floats(rng, columns * rows, -1.0..1.0);
    let expected = values.chunks(columns).flat_map(|row| {
        let root = (row.iter().map(|value| value * value).sum::<f32>() / columns as f32).sqrt();
        row.iter().map(move |value| value / root)
    });
    Job::linear(rows, 1).push(&[columns as u32 / 4]).input(&values).output(Expected::near(expected.collect(), 1e-4))
}

pub fn splat(size: Size, rng: &mut Rng) -> Job {
    let (count, side) = size.pick((3_001, 50), (300_007, 500));
    let places = words(rng, 2 * count, 0..(side - 1) << 8);
    let mut cells = vec![0; (side * side) as usize];
    for (&[x, y], corner) in places.as_chunks().0.iter().flat_map(|place| (0..4).map(move |corner| (place, corner))) {
        let weight = |at: u32, step: u32| if step == 0 { 256 - at % 256 } else { at % 256 };
        let (right, down) = (corner % 2, corner / 2);
        cells[((y / 256 + down) * side + x / 256 + right) as usize] += weight(x, right) * weight(y, down);
    }
    Job::linear(count, 128).push(&[count as u32, side]).input(&places).cleared_output(Expected::exactly(cells))
}

pub fn dct(size: Size, rng: &mut Rng) -> Job {
    let [across, down] = size.pick([15, 11], [161, 91]);
    let picture = floats(rng, 64 * across * down, 0.0..1.0);
    let basis = grid([8, 8], |i, k| 0.5 * (PI / 8.0 * (i as f32 + 0.5) * k as f32).cos());
    let expected = grid([64, across * down], |wave, block| {
        let pixel = |i: usize| picture[(block / across * 8 + i / 8) * across * 8 + block % across * 8 + i % 8];
        (0..64).map(|i| pixel(i) * basis[wave % 8 * 8 + i % 8] * basis[wave / 8 * 8 + i / 8]).sum()
    });
    Job::planar([across, down], [8, 4])
        .push(&[across as u32, down as u32])
        .uniform(&Vec::from_iter(basis.iter().map(|weight| weight.to_bits())))
        .input(&picture)
        .output(Expected::near(expected, 1e-4))
}
