//! Neighbouring invocations take different paths.

use fastrand::Rng;

use super::{Size, grid, words};
use crate::job::{Expected, Job};

/// The share of pixels, on edges, where contraction or reordering may change which branch is taken.
const EDGE_PIXELS: f64 = 0.005;

pub fn mandelbrot(size: Size, _: &mut Rng) -> Job {
    let ([width, height], limit) = (size.pick([75, 53], [1003, 751]), 200);
    let (left, top, scale) = (-2.2f32, -1.2f32, 3.2 / width as f32);
    let expected = grid([width, height], |x, y| {
        let (c_re, c_im) = (left + x as f32 * scale, top + y as f32 * scale);
        let (mut re, mut im) = (0.0f32, 0.0f32);
        let escapes = |_: &u32| {
            (re, im) = (re * re - im * im + c_re, 2.0 * re * im + c_im);
            re * re + im * im > 4.0
        };
        (0..limit).find(escapes).unwrap_or(limit)
    });
    Job::planar([width, height], [8, 8])
        .push(&[left.to_bits(), top.to_bits(), scale.to_bits(), width as u32, height as u32, limit])
        .output(Expected::matching(expected, EDGE_PIXELS, move |got, want| got == want))
}

pub fn raymarch(size: Size, _: &mut Rng) -> Job {
    let [width, height] = size.pick([75, 53], [643, 483]);
    let centred = |pixel: usize, extent: usize| (pixel as f32 + 0.5 - 0.5 * extent as f32) / height as f32;
    let expected = grid([width, height], |x, y| trace(normalised([centred(x, width), -centred(y, height), 1.0])));
    Job::planar([width, height], [8, 8]).uniform(&[width as u32, height as u32]).output(Expected::matching(
        expected,
        EDGE_PIXELS,
        |got, want| (got - want).abs() < 0.002,
    ))
}

fn length([x, y, z]: [f32; 3]) -> f32 {
    (x * x + y * y + z * z).sqrt()
}

fn normalised(vector: [f32; 3]) -> [f32; 3] {
    vector.map(|component| component / length(vector))
}

fn scene([x, y, z]: [f32; 3]) -> f32 {
    let q = [x - 1.3, y + 0.3, z - 4.5].map(|component| component.abs() - 0.7);
    let cube = length(q.map(|component| component.max(0.0))) + q[0].max(q[1]).max(q[2]).min(0.0);
    (length([x + 1.0, y, z - 4.0]) - 1.0).min(cube).min(y + 1.0)
}

fn trace(direction: [f32; 3]) -> f32 {
    let mut t = 0.0;
    for _ in 0..96 {
        let [x, y, z] = direction.map(|component| component * t);
        let distance = scene([x, y, z]);
        if distance < 0.001 {
            let normal =
                normalised([[x + 0.01, y, z], [x, y + 0.01, z], [x, y, z + 0.01]].map(|p| scene(p) - distance));
            return 0.1 + 0.9 * (0.48 * normal[0] + 0.64 * normal[1] - 0.6 * normal[2]).max(0.0);
        }
        t += distance;
        if t > 20.0 {
            break;
        }
    }
    0.0
}

pub fn collatz(size: Size, rng: &mut Rng) -> Job {
    let count = size.pick(2_003, 200_003);
    // No sequence that starts below 159,487 leaves 32 bits.
    let numbers = words(rng, count, 1..150_000);
    let next = |&n: &u32| (n > 1).then(|| if n % 2 == 0 { n / 2 } else { 3 * n + 1 });
    let expected = numbers.iter().map(|&n| std::iter::successors(Some(n), next).count() as u32 - 1).collect();
    Job::linear(count, 64).push(&[count as u32]).input(&numbers).output(Expected::exactly(expected))
}
