//! Much arithmetic for each byte moved, and the same path for every invocation.

use fastrand::Rng;

use super::{Size, floats, words};
use crate::job::{Expected, Job};

pub fn nbody(size: Size, rng: &mut Rng) -> Job {
    let (count, softening) = (size.pick(301, 4_001), 0.01f32);
    let bodies: Vec<_> =
        (0..count).map(|_| [rng.f32() * 10.0, rng.f32() * 10.0, rng.f32() * 10.0, rng.f32()]).collect();
    let acceleration = |body: &[f32; 4]| {
        let mut sum = [0.0; 4];
        for other in &bodies {
            let d = [0, 1, 2].map(|axis| other[axis] - body[axis]);
            let squared = d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + softening;
            let pull = other[3] / (squared * squared.sqrt());
            (0..3).for_each(|axis| sum[axis] += d[axis] * pull);
        }
        sum
    };
    Job::linear(count, 64)
        .uniform(&[count as u32, softening.to_bits()])
        .input(&bodies)
        .output(Expected::near(bodies.iter().flat_map(acceleration).collect(), 1e-3))
}

pub fn black_scholes(size: Size, rng: &mut Rng) -> Job {
    let (count, rate, volatility) = (size.pick(10_007, 1_000_003), 0.02f32, 0.3f32);
    let [spots, strikes, years] = [5.0..30.0, 1.0..100.0, 0.25..10.0].map(|range| floats(rng, count, range));
    let prices = |i: usize| {
        let [spot, strike, t, rate, volatility] = [spots[i], strikes[i], years[i], rate, volatility].map(f64::from);
        let spread = volatility * t.sqrt();
        let d1 = ((spot / strike).ln() + (rate + 0.5 * volatility * volatility) * t) / spread;
        let discounted = strike * (-rate * t).exp();
        let call = spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread);
        [call as f32, (call + discounted - spot) as f32]
    };
    Job::linear(count, 128)
        .push(&[count as u32, rate.to_bits(), volatility.to_bits()])
        .input(&spots)
        .input(&strikes)
        .input(&years)
        .output(Expected::near((0..count).flat_map(prices).collect(), 2e-4))
}

fn normal_cdf(d: f64) -> f64 {
    let k = 1.0 / (1.0 + 0.2316419 * d.abs());
    let coefficients = [1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.31938153];
    let series = coefficients.iter().fold(0.0, |sum, coefficient| (sum + coefficient) * k);
    let tail = (-0.5 * d * d).exp() * series / std::f64::consts::TAU.sqrt();
    if d > 0.0 { 1.0 - tail } else { tail }
}

pub fn hash(size: Size, rng: &mut Rng) -> Job {
    let (count, rounds) = (size.pick(5_003, 1_000_003), 32);
    let seeds = words(rng, count, 0..u32::MAX);
    let mut expected = seeds.clone();
    for round in 0..rounds {
        for hash in &mut expected {
            let state = hash.wrapping_add(round).wrapping_mul(747_796_405).wrapping_add(2_891_336_453);
            let word = ((state >> ((state >> 28) + 4)) ^ state).wrapping_mul(277_803_737);
            *hash = (word >> 22) ^ word;
        }
    }
    Job::linear(count, 256).push(&[count as u32, rounds]).input(&seeds).output(Expected::exactly(expected))
}
