//! The kernels. Each takes a job's push constants or uniforms and its buffers, and checks no bounds for a lane.

use std::array::from_fn;

use rayon::prelude::*;
use zerocopy::{FromBytes, IntoBytes};

use super::lanes::{Floats, LANES, Words};

/// Elements for one task of a kernel that streams.
const PIECE: usize = 1 << 14;

fn floats(words: &mut [u32]) -> &mut [f32] {
    FromBytes::mut_from_bytes(words.as_mut_bytes()).expect("floats are words")
}

#[target_feature(enable = "avx512f")]
pub fn saxpy(push: &[u32], buffers: &mut [&mut [u32]]) {
    let ([x, y], a) = (buffers.as_mut_array().unwrap(), Floats::all(f32::from_bits(push[1])));
    floats(y).par_chunks_mut(PIECE).zip(floats(x).par_chunks(PIECE)).for_each(|(y, x)| {
        let step = |y: &mut [f32], x: &[f32]| Floats::load(x).fma(a, Floats::load(y)).store(y);
        // Whole vectors need no mask, and masked accesses stream at a third of the speed.
        let ((whole_y, last_y), (whole_x, last_x)) = (y.as_chunks_mut::<LANES>(), x.as_chunks::<LANES>());
        whole_y.iter_mut().zip(whole_x).for_each(|(y, x)| step(y, x));
        step(last_y, last_x);
    });
}

/// Blocks of six rows and four vectors stay in registers.
#[target_feature(enable = "avx512f")]
pub fn matmul(push: &[u32], buffers: &mut [&mut [u32]]) {
    const ROWS: usize = 6;
    let ([a, b, c], [n, k]) = (buffers.as_mut_array().unwrap(), [push[1], push[2]].map(|size| size as usize));
    let b = &*floats(b);
    floats(c).par_chunks_mut(ROWS * n).zip(floats(a).par_chunks(ROWS * k)).for_each(|(c, a)| {
        let rows: [&[f32]; ROWS] = from_fn(|row| a.chunks_exact(k).nth(row).unwrap_or(&a[..k]));
        for left in (0..n).step_by(4 * LANES) {
            let (starts, mut sums) =
                (from_fn::<_, 4, _>(|part| n.min(left + part * LANES)), [[Floats::all(0.0); 4]; ROWS]);
            for (step, b) in (0..k).zip(b.chunks_exact(n)) {
                let across = [0, 1, 2, 3].map(|part| Floats::load(&b[starts[part]..]));
                for (sums, row) in sums.iter_mut().zip(rows) {
                    (0..4).for_each(|part| sums[part] = Floats::all(row[step]).fma(across[part], sums[part]));
                }
            }
            for (c, sums) in c.chunks_mut(n).zip(sums) {
                (0..4).for_each(|part| sums[part].store(&mut c[starts[part]..]));
            }
        }
    });
}

#[target_feature(enable = "avx512f")]
pub fn reduce(_: &[u32], buffers: &mut [&mut [u32]]) {
    let [values, sums] = buffers.as_mut_array().unwrap();
    floats(sums).par_chunks_mut(PIECE / 256).zip(floats(values).par_chunks(PIECE)).for_each(|(sums, values)| {
        for (sum, group) in sums.iter_mut().zip(values.chunks(256)) {
            *sum = group.chunks(LANES).fold(Floats::all(0.0), |sum, run| sum + Floats::load(run)).sum();
        }
    });
}

/// It takes the processor's estimate of a root as it is, which the benchmark's tolerance allows and Vulkan does not.
#[target_feature(enable = "avx512f")]
pub fn nbody(_: &[u32], buffers: &mut [&mut [u32]]) {
    let [uniforms, bodies, accelerations] = buffers.as_mut_array().unwrap();
    let (softening, bodies) = (Floats::all(f32::from_bits(uniforms[1])), floats(bodies).as_chunks::<4>().0);
    floats(accelerations).par_chunks_mut(4 * LANES).zip(bodies.par_chunks(LANES)).for_each(|(results, own)| {
        let column = |axis: usize| from_fn::<_, LANES, _>(|lane| own.get(lane).map_or(0.0, |body| body[axis]));
        let (position, mut sums) = ([0, 1, 2].map(|axis| Floats::load(&column(axis))), [Floats::all(0.0); 4]);
        for other in bodies {
            let [x, y, z] = [0, 1, 2].map(|axis| Floats::all(other[axis]) - position[axis]);
            let squared = x.fma(x, y.fma(y, z.fma(z, softening)));
            // The estimate has 14 bits, and takes one step of Newton's method.
            let estimate = squared.inverse_sqrt();
            let inverse = estimate * (squared * estimate).fma(estimate * Floats::all(-0.5), Floats::all(1.5));
            let pull = Floats::all(other[3]) * inverse * (inverse * inverse);
            sums = [x.fma(pull, sums[0]), y.fma(pull, sums[1]), z.fma(pull, sums[2]), sums[3]];
        }
        let mut columns = [[0.0; LANES]; 4];
        sums.iter().zip(&mut columns).for_each(|(sum, column)| sum.store(column));
        results.iter_mut().enumerate().for_each(|(index, result)| *result = columns[index % 4][index / 4]);
    });
}

/// Eight vectors at a time hide the multiplications' latency.
#[target_feature(enable = "avx512f")]
pub fn hash(push: &[u32], buffers: &mut [&mut [u32]]) {
    let ([seeds, hashes], all) = (buffers.as_mut_array().unwrap(), Words::all);
    hashes.par_chunks_mut(8 * LANES).zip(seeds.par_chunks(8 * LANES)).with_min_len(64).for_each(|(hashes, seeds)| {
        let mut states = [all(0); 8];
        states.iter_mut().zip(seeds.chunks(LANES)).for_each(|(state, seeds)| *state = Words::load(seeds));
        for round in 0..push[1] {
            let addend = all(round.wrapping_mul(747_796_405).wrapping_add(2_891_336_453));
            for hash in &mut states {
                let state = *hash * all(747_796_405) + addend;
                let word = (state.down(state.down(all(28)) + all(4)) ^ state) * all(277_803_737);
                *hash = word.down(all(22)) ^ word;
            }
        }
        states.iter().zip(hashes.chunks_mut(LANES)).for_each(|(state, hashes)| state.store(hashes));
    });
}

#[target_feature(enable = "avx512f")]
pub fn mandelbrot(push: &[u32], buffers: &mut [&mut [u32]]) {
    const PARTS: usize = 3;
    let ([left, top, scale], all) = (from_fn(|index| f32::from_bits(push[index])), Floats::all);
    buffers[0].par_chunks_mut(push[3] as usize).enumerate().for_each(|(y, row)| {
        for (x, counts) in (0..).step_by(PARTS * LANES).zip(row.chunks_mut(PARTS * LANES)) {
            let starts: [_; PARTS] = from_fn(|part| Floats::counting_from(x + part * LANES).fma(all(scale), all(left)));
            let mut points = [(all(0.0), all(0.0), u16::MAX, Words::all(0)); PARTS];
            for _ in 0..push[5] {
                for ((re, im, alive, count), &start) in points.iter_mut().zip(&starts) {
                    (*re, *im) = (re.fma(*re, start - *im * *im), (*re + *re).fma(*im, all(top + y as f32 * scale)));
                    *alive = re.fma(*re, *im * *im).not_above(all(4.0), *alive);
                    *count = count.counted(*alive);
                }
                if points.iter().fold(0, |any, point| any | point.2) == 0 {
                    break;
                }
            }
            points.iter().zip(counts.chunks_mut(LANES)).for_each(|(point, counts)| point.3.store(counts));
        }
    });
}
