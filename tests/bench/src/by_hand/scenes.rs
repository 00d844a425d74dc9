//! Two scenes, drawn row by row into RGBA words. They know what they draw, and so need no triangles.

use std::f32::consts::{FRAC_PI_4, LOG2_E, TAU};

use rayon::prelude::*;

use super::lanes::{Floats, LANES, Words};
use crate::scenes::{PAPER, Sprite};

#[inline(always)]
fn all(number: f32) -> Floats {
    Floats::all(number)
}

/// From channels of 0 to 255.
#[inline(always)]
fn pack([red, green, blue, alpha]: [Floats; 4]) -> Words {
    red.rounded() ^ green.rounded().up(8) ^ blue.rounded().up(16) ^ alpha.rounded().up(24)
}

/// Each sprite's whole square is blended, and rounded to bytes, as a pipeline must.
#[target_feature(enable = "avx512f")]
pub fn overdraw(pixels: &mut [u32], [width, height]: [usize; 2], sprites: &[Sprite]) {
    let half = 0.5 * height as f32;
    let turns = Vec::from_iter(sprites.iter().map(|sprite| sprite.centre_size_and_turn[3].sin_cos()));
    pixels.par_chunks_mut(width).enumerate().for_each(|(y, row)| {
        row.fill(u32::from_le_bytes(PAPER.map(|channel| (255.0 * channel).round() as u8)));
        for (&Sprite { centre_size_and_turn: [across, down, size, _], colour }, &(sin, cos)) in
            sprites.iter().zip(&turns)
        {
            let (centre, radius) = ((across + 1.0) * 0.5 * width as f32, size * half);
            let below = y as f32 + 0.5 - (down + 1.0) * half;
            let slab = |along: f32, offset: f32| [-radius, radius].map(|edge| (edge * along.signum() - offset) / along);
            let ([a, b], [c, d]) = (slab(cos, sin * below), slab(-sin, cos * below));
            let [start, end] = [a.max(c), b.min(d)].map(|edge| ((centre + edge + 0.5) as usize).min(width));
            let (rest, falloff) = (all(1.0 - (below / radius).powi(2)), all(-radius.powi(-2)));
            for (x, run) in (start..).step_by(LANES).zip(row[start..end.max(start)].chunks_mut(LANES)) {
                let (beside, old) = (Floats::counting_from(x) + all(0.5 - centre), Words::load(run));
                let share = (beside * beside).fma(falloff, rest).max(all(0.0));
                let kept = share.fma(all(f32::from(colour[3]) / -255.0), all(1.0));
                let blend = |channel: usize| old.byte(channel as u32).fma(kept, share * all(colour[channel].into()));
                let saturated = |value: Floats| all(255.0) - (all(255.0) - value).max(all(0.0));
                pack([0, 1, 2, 3].map(|channel| saturated(blend(channel)))).store(run);
            }
        }
    });
}

#[inline(always)]
fn mix(from: Floats, to: Floats, share: Floats) -> Floats {
    (to - from).fma(share, from)
}

#[target_feature(enable = "avx512f")]
#[inline]
fn octaves([mut x, mut y]: [Floats; 2]) -> Floats {
    let (mut total, factors) = (all(0.0), [0x9e37_79b1, 0x85eb_ca77].map(Words::all));
    for weight in [0.5, 0.25, 0.125, 0.0625] {
        let smooth = |part: Floats| part * part * part.fma(all(-2.0), all(3.0));
        let (left, top) = (x.floor().rounded() * factors[0], y.floor().rounded() * factors[1]);
        let hash =
            |x: Words, y| ((x ^ y ^ x.down(Words::all(15))) * Words::all(0xc2b2_ae3d)).down(Words::all(8)).float();
        let along = |row| mix(hash(left, row), hash(left + factors[0], row), smooth(x - x.floor()));
        total = mix(along(top), along(top + factors[1]), smooth(y - y.floor())).fma(all(weight / 16_777_216.0), total);
        (x, y) = (x.fma(all(1.6), y * all(-1.2)), x.fma(all(1.2), y * all(1.6)));
    }
    total
}

/// These four are Taylor's series, about as precise as Vulkan asks.
#[inline(always)]
fn cos(angle: Floats) -> Floats {
    let turns = angle * all(1.0 / TAU);
    let from_zero = ((turns - turns.floor() - all(0.5)).abs() - all(0.25)) * all(TAU);
    from_zero * (from_zero * from_zero).polynomial([-1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0])
}

#[inline(always)]
fn exp2(power: Floats) -> Floats {
    (power - power.floor())
        .polynomial([0.001_333, 0.009_618, 0.055_504, 0.240_227, 1.0 / LOG2_E, 1.0])
        .scaled(power.floor())
}

#[inline(always)]
fn log2(number: Floats) -> Floats {
    let fraction = number.scaled(all(0.0) - number.exponent());
    let ratio = (fraction - all(1.0)) * (fraction + all(1.0)).reciprocal();
    (ratio * all(2.0 * LOG2_E)).fma((ratio * ratio).polynomial([0.2, 1.0 / 3.0, 1.0]), number.exponent())
}

/// Of a point in the first quadrant.
#[inline(always)]
fn atan(y: Floats, x: Floats) -> Floats {
    let slope = (y - x) * (y + x).reciprocal();
    slope.fma((slope * slope).polynomial([-1.0 / 11.0, 1.0 / 9.0, -1.0 / 7.0, 0.2, -1.0 / 3.0, 1.0]), all(FRAC_PI_4))
}

#[target_feature(enable = "avx512f")]
pub fn maths(pixels: &mut [u32], [width, height]: [usize; 2], _: &[Sprite]) {
    pixels.par_chunks_mut(width).enumerate().for_each(|(y, row)| {
        for (x, run) in (0..).step_by(LANES).zip(row.chunks_mut(LANES)) {
            let x = (Floats::counting_from(x) + all(0.5)) * all(5.3 / width as f32);
            let y = all((y as f32 + 0.5) * 3.0 / height as f32);
            let (u, v) = (octaves([x, y]), octaves([x + all(3.1), y + all(7.4)]));
            let level = octaves([u.fma(all(3.0), x), v.fma(all(3.0), y)]);
            let sine = cos(level.fma(all(9.0), atan(v + all(0.1), u + all(0.1))) - all(0.25 * TAU));
            let (vein, squared) = (exp2(sine.abs() * all(-6.0 * LOG2_E)), u.fma(u, v * v));
            let phase = level.fma(all(5.0), (squared + squared) * squared.inverse_sqrt());
            let [red, green, blue] = [(0.0, 1.0), (0.7, 0.9), (1.6, 0.7)].map(|(shift, gold)| {
                let stone = cos(phase + all(shift)).fma(all(0.4), all(0.5));
                exp2(log2(mix(stone, all(gold), vein)) * all(1.0 / 2.2)) * all(255.0)
            });
            pack([red, green, blue, all(255.0)]).store(run);
        }
    });
}
