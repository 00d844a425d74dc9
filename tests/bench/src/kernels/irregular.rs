//! Addresses that come from data, and atomics.

use fastrand::Rng;

use super::{Size, floats, words};
use crate::job::{Expected, Job};

pub fn histogram(size: Size, rng: &mut Rng) -> Job {
    const SAMPLES_PER_INVOCATION: usize = 16;
    let count = size.pick(20_011, 3_000_017);
    let samples: Vec<_> = (0..count).map(|_| (rng.f32() + rng.f32() + rng.f32()) / 3.0).collect();
    let mut bins = vec![0; 256];
    samples.iter().for_each(|sample| bins[((sample * 256.0) as usize).min(255)] += 1);
    Job::linear(count, 256 * SAMPLES_PER_INVOCATION)
        .push(&[count as u32])
        .input(&samples)
        .cleared_output(Expected::exactly(bins))
}

pub fn spmv(size: Size, rng: &mut Rng) -> Job {
    let rows = size.pick(2_003, 200_003);
    let matrix = Sparse::random(rng, rows, 24);
    let (values, x) = (floats(rng, matrix.columns.len(), -1.0..1.0), floats(rng, rows, -1.0..1.0));
    let expected = (0..rows).map(|row| matrix.row(row).map(|k| values[k] * x[matrix.columns[k] as usize]).sum());
    Job::linear(rows, 64)
        .push(&[rows as u32])
        .input(&matrix.starts)
        .input(&matrix.columns)
        .input(&values)
        .input(&x)
        .output(Expected::near(expected.collect(), 1e-5))
}

pub fn bfs(size: Size, rng: &mut Rng) -> Job {
    let (count, level) = (size.pick(1_009, 100_003), 3);
    let vertices = count * 5;
    let graph = Sparse::random(rng, vertices, 16);
    let mut frontier: Vec<_> = (0..vertices as u32).collect();
    rng.shuffle(&mut frontier);
    frontier.truncate(count);

    let mut levels = vec![0; vertices];
    for edge in frontier.iter().flat_map(|&vertex| graph.row(vertex as usize)) {
        levels[graph.columns[edge] as usize] = level;
    }
    let next: Vec<_> = (0..vertices as u32).filter(|&vertex| levels[vertex as usize] == level).collect();
    Job::linear(count, 128)
        .push(&[count as u32, level])
        .input(&graph.starts)
        .input(&graph.columns)
        .input(&frontier)
        .cleared_output(Expected::exactly(levels))
        .cleared_output(Expected::exactly(vec![next.len() as u32]))
        .output(Expected::permutation_of(next))
}

/// The pattern of a square matrix, in compressed rows.
struct Sparse {
    starts: Vec<u32>,
    columns: Vec<u32>,
}

impl Sparse {
    fn random(rng: &mut Rng, rows: usize, longest_row: u32) -> Self {
        let mut starts = vec![0];
        (0..rows).for_each(|row| starts.push(starts[row] + rng.u32(1..=longest_row)));
        Self { columns: words(rng, starts[rows] as usize, 0..rows as u32), starts }
    }

    fn row(&self, row: usize) -> std::ops::Range<usize> {
        self.starts[row] as usize..self.starts[row + 1] as usize
    }
}
