//! Several values to a word.

use fastrand::Rng;
use half::f16;
use zerocopy::{Immutable, IntoBytes};

use super::{Size, floats, grid, words};
use crate::job::{Expected, Job};

pub fn rgba_blend(size: Size, rng: &mut Rng) -> Job {
    let ([width, height], opacity) = (size.pick([150, 101], [1900, 1083]), 0.8f32);
    let [top, bottom] = [(); 2].map(|()| words(rng, width * height, 0..u32::MAX));
    let blend = |(top, bottom): (&u32, &u32)| {
        let [mut over, under] = [top, bottom].map(|pixel| pixel.to_le_bytes().map(f32::from));
        let alpha = std::mem::replace(&mut over[3], 255.0) / 255.0 * opacity;
        [0, 1, 2, 3].map(|channel| (under[channel] * (1.0 - alpha) + over[channel] * alpha).round() as u8)
    };
    let expected = top.iter().zip(&bottom).flat_map(blend).collect();
    Job::planar([width, height], [16, 16])
        .uniform(&[width as u32, height as u32, opacity.to_bits()])
        .input(&top)
        .input(&bottom)
        .output(Expected::matching(expected, 0.0, |got: u8, want| got.abs_diff(want) <= 1))
}

#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct Block {
    scale: u16,
    nibbles: [u8; 16],
}

impl Block {
    fn dot(&self, x: &[f32]) -> f32 {
        let weight = |i: usize| f32::from(self.nibbles[i % 16] >> (i / 16 * 4) & 15) - 8.0;
        f16::from_bits(self.scale).to_f32() * (0..32).map(|i| weight(i) * x[i]).sum::<f32>()
    }
}

pub fn q4_matvec(size: Size, rng: &mut Rng) -> Job {
    let (rows, blocks_per_row) = size.pick((67, 43), (2_051, 140));
    let block =
        |_| Block { scale: f16::from_f32(0.01 + 0.05 * rng.f32()).to_bits(), nibbles: rng.u128(..).to_le_bytes() };
    let blocks: Vec<_> = (0..rows * blocks_per_row).map(block).collect();
    let x = floats(rng, blocks_per_row * 32, -1.0..1.0);
    let product = |row: &[Block]| row.iter().zip(x.chunks(32)).map(|(block, x)| block.dot(x)).sum();
    Job::linear(rows, 1)
        .push(&[blocks_per_row as u32])
        .input(&blocks)
        .input(&x)
        .output(Expected::near(blocks.chunks(blocks_per_row).map(product).collect(), 1e-4))
}

pub fn int8_gemm(size: Size, rng: &mut Rng) -> Job {
    // A power of two, so that the result is exact.
    let ([m, n, depth], scale) = (size.pick([45, 51, 17], [301, 323, 101]), 1.0f32 / 4096.0);
    let (a, b) = (words(rng, m * depth, 0..u32::MAX), words(rng, depth * n, 0..u32::MAX));
    let dot = |a: u32, b: u32| -> i32 {
        a.to_le_bytes().into_iter().zip(b.to_le_bytes()).map(|(a, b)| i32::from(a as i8) * i32::from(b as i8)).sum()
    };
    let sum = |column, row| (0..depth).map(|k| dot(a[row * depth + k], b[k * n + column])).sum::<i32>();
    Job::planar([n, m], [8, 8])
        .push(&[m as u32, n as u32, depth as u32, scale.to_bits()])
        .input(&a)
        .input(&b)
        .output(Expected::near(grid([n, m], |column, row| sum(column, row) as f32 * scale), 0.0))
}
