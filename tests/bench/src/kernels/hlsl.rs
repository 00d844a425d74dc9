//! Work of a game engine, in HLSL through glslang.

use std::array::from_fn;
use std::f64::consts::TAU;

use fastrand::Rng;

use super::{Size, floats, grid, words};
use crate::job::{Expected, Job};

pub fn bitonic(size: Size, rng: &mut Rng) -> Job {
    let keys = words(rng, 512 * size.pick(5, 601), 0..u32::MAX);
    let mut sorted = keys.clone();
    sorted.chunks_mut(512).for_each(<[u32]>::sort_unstable);
    Job::linear(keys.len(), 512).input(&keys).output(Expected::exactly(sorted))
}

pub fn blur(size: Size, rng: &mut Rng) -> Job {
    let ([width, height], radius) = (size.pick([150, 41], [1283, 721]), 5i32);
    let source: Vec<_> = words(rng, width * height, 0..u32::MAX).into_iter().map(u32::to_le_bytes).collect();
    let expected = grid([width, height], |x, y| {
        let tap = |i: i32| source[y * width + (x as i32 + i).clamp(0, width as i32 - 1) as usize];
        let sum =
            |channel: usize| (-radius..=radius).map(|i| (radius + 1 - i.abs()) * i32::from(tap(i)[channel])).sum();
        from_fn::<i32, 4, _>(sum).map(|sum| (sum as f32 / (radius + 1).pow(2) as f32).round() as u8)
    });
    let agree = |got: [u8; 4], want: [u8; 4]| got.iter().zip(want).all(|(got, want)| got.abs_diff(want) <= 1);
    Job::planar([width, height], [128, 1])
        .uniform(&[width as u32, radius as u32])
        .input(&source)
        .output(Expected::matching(expected, 0.0, agree))
}

pub fn skinning(size: Size, rng: &mut Rng) -> Job {
    let (count, bones) = (size.pick(3_001, 500_009), 60);
    let skeleton = floats(rng, 12 * bones, -1.0..1.0);
    let (mut vertices, mut expected) = (Vec::new(), Vec::new());
    for _ in 0..count {
        let (position, weights) = (floats(rng, 4, -1.0..1.0), floats(rng, 4, 0.0..0.5));
        let chosen = words(rng, 4, 0..bones as u32);
        let along =
            |bone: usize, row: usize| (0..4).map(|i| skeleton[12 * bone + 4 * row + i] * position[i]).sum::<f32>();
        expected.extend((0..3).map(|row| (0..4).map(|i| weights[i] * along(chosen[i] as usize, row)).sum::<f32>()));
        expected.push(1.0);
        vertices.extend(position.iter().chain(&weights).map(|number| number.to_bits()).chain(chosen));
    }
    Job::linear(count, 64)
        .uniform(&[count as u32])
        .input(&vertices)
        .input(&skeleton)
        .output(Expected::near(expected, 1e-5))
}

pub fn cull(size: Size, rng: &mut Rng) -> Job {
    let count = size.pick(10_007, 1_000_003);
    // Whole numbers, so that no rounding can change a verdict.
    let planes = [[1, 0, 1, 0], [-1, 0, 1, 0], [0, 2, 1, 0], [0, -2, 1, 0], [0, 0, 1, -1], [0, 0, -1, 900]];
    let mut sphere = || [rng.i32(-1000..1000), rng.i32(-300..300), rng.i32(-1000..1000), rng.i32(1..20)];
    let spheres: Vec<_> = (0..count).map(|_| sphere()).collect();
    let touches = |[x, y, z, radius]: [i32; 4]| planes.iter().all(|[a, b, c, d]| a * x + b * y + c * z + d >= -radius);
    let visible: Vec<_> = (0..count as u32).filter(|&index| touches(spheres[index as usize])).collect();
    let bits = |rows: &[[i32; 4]]| Vec::from_iter(rows.iter().flatten().map(|&number| (number as f32).to_bits()));
    Job::linear(count, 64)
        .uniform(&[bits(&planes), vec![count as u32]].concat())
        .input(&bits(&spheres))
        .cleared_output(Expected::exactly(vec![visible.len() as u32]))
        .output(Expected::permutation_of(visible))
}

pub fn fft(size: Size, rng: &mut Rng) -> Job {
    const LENGTH: usize = 256;
    let rows = size.pick(11, 1_501);
    let signal = floats(rng, 2 * LENGTH * rows, -0.1..0.1);
    let turns: [_; LENGTH] = from_fn(|step| (-TAU * step as f64 / LENGTH as f64).sin_cos());
    let expected = grid([LENGTH, rows], |frequency, row| {
        let samples = signal.as_chunks::<2>().0[row * LENGTH..][..LENGTH].iter().enumerate();
        let sum = samples.fold([0.0; 2], |[re, im], (time, sample)| {
            let ((sine, cosine), [x, y]) = (turns[time * frequency % LENGTH], sample.map(f64::from));
            [re + x * cosine - y * sine, im + x * sine + y * cosine]
        });
        sum.map(|part| part as f32)
    });
    Job::linear(rows, 1).input(&signal).output(Expected::near(expected.concat(), 5e-3))
}
