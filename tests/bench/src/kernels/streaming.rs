//! Little arithmetic for each byte moved.

use fastrand::Rng;

use super::{Size, floats, grid};
use crate::job::{Expected, Job};

pub fn saxpy(size: Size, rng: &mut Rng) -> Job {
    let (count, a) = (size.pick(20_011, 4_000_037), 1.5f32);
    let (x, y) = (floats(rng, count, -1.0..1.0), floats(rng, count, -1.0..1.0));
    let expected = x.iter().zip(&y).map(|(x, y)| a * x + y).collect();
    Job::linear(count, 256).push(&[count as u32, a.to_bits()]).input(&x).in_place(&y, Expected::near(expected, 1e-6))
}

pub fn particles(size: Size, rng: &mut Rng) -> Job {
    let (count, gravity, dt) = (size.pick(5_003, 1_000_003), [0.3, -9.8, 0.1f32], 0.01f32);
    let particles = floats(rng, count * 8, -1.0..9.0);
    let mut expected = particles.clone();
    for particle in expected.chunks_exact_mut(8) {
        let (position, velocity) = particle.split_at_mut(4);
        (0..3).for_each(|axis| velocity[axis] += gravity[axis] * dt);
        if position[1] < 0.0 {
            velocity[1] = velocity[1].abs() * 0.8;
        }
        (0..3).for_each(|axis| position[axis] += velocity[axis] * dt);
        position[3] += dt;
    }
    let [x, y, z] = gravity.map(f32::to_bits);
    Job::linear(count, 64)
        .uniform(&[x, y, z, dt.to_bits(), count as u32])
        .in_place(&particles, Expected::near(expected, 1e-6))
}

pub fn stencil(size: Size, rng: &mut Rng) -> Job {
    let ([width, height], rate) = (size.pick([150, 101], [1900, 1083]), 0.2f32);
    let source = floats(rng, width * height, 0.0..1.0);
    let at = |x: usize, y: usize| source[y.min(height - 1) * width + x.min(width - 1)];
    let expected = grid([width, height], |x, y| {
        let around = at(x.saturating_sub(1), y) + at(x + 1, y) + at(x, y.saturating_sub(1)) + at(x, y + 1);
        at(x, y) + rate * (around - 4.0 * at(x, y))
    });
    Job::planar([width, height], [16, 16])
        .push(&[width as u32, height as u32, rate.to_bits()])
        .input(&source)
        .output(Expected::near(expected, 1e-6))
}
