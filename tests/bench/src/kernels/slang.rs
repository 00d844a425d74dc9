//! Structures, generics and private arrays, in Slang.

use std::array::from_fn;

use fastrand::Rng;

use super::{Size, floats, grid, words};
use crate::job::{Expected, Job};

/// The share of results that legal rounding may tip to another side.
const CLOSE_CALLS: f64 = 0.002;

pub fn chacha(size: Size, rng: &mut Rng) -> Job {
    let (count, key) = (size.pick(1_009, 150_001), words(rng, 16, 0..u32::MAX));
    let block = |counter: u32| {
        let first: [u32; 16] = from_fn(|i| if i == 12 { counter } else { key[i] });
        let mut state = first;
        for (slant, column) in (0..80).map(|quarter| (quarter / 4 % 2, quarter % 4)) {
            let [a, b, c, d] = from_fn(|row| 4 * row + (column + row * slant) % 4);
            for (sum, addend, mixed, by) in [(a, b, d, 16), (c, d, b, 12), (a, b, d, 8), (c, d, b, 7)] {
                state[sum] = state[sum].wrapping_add(state[addend]);
                state[mixed] = (state[mixed] ^ state[sum]).rotate_left(by);
            }
        }
        from_fn::<_, 16, _>(|i| state[i].wrapping_add(first[i]))
    };
    Job::linear(count as usize, 64)
        .uniform(&[&key[..], &[count]].concat())
        .output(Expected::exactly((0..count).flat_map(block).collect()))
}

type Bounds = [[f32; 4]; 2];

/// Fills the subtree of `index`, in a tree that is numbered as a heap.
fn build_tree(nodes: &mut [Bounds], index: usize, leaves: &mut [Bounds]) {
    let join = |a: Bounds, b: Bounds| [from_fn(|i| a[0][i].min(b[0][i])), from_fn(|i| a[1][i].max(b[1][i]))];
    nodes[index] = leaves.iter().copied().fold(leaves[0], join);
    if leaves.len() > 1 {
        let axis = (index.ilog2() as usize + 2) % 3;
        leaves.sort_by(|a, b| a[0][axis].total_cmp(&b[0][axis]));
        let (near, far) = leaves.split_at_mut(leaves.len() / 2);
        build_tree(nodes, 2 * index, near);
        build_tree(nodes, 2 * index + 1, far);
    }
}

pub fn bvh(size: Size, rng: &mut Rng) -> Job {
    let (side, count) = size.pick((37, 64), (301, 1024));
    let mut corner = || [rng.f32() * 8.0 - 4.0, rng.f32() * 8.0 - 4.0, rng.f32() * 8.0 + 4.0, 0.0];
    let mut leaves: Vec<Bounds> = (0..count).map(|_| corner()).map(|low| [low, low.map(|at| at + 0.3)]).collect();
    let mut nodes = vec![Bounds::default(); 2 * count];
    build_tree(&mut nodes, 1, &mut leaves);
    let expected = grid([side, side], |x, y| {
        let [x, y] = [x, y].map(|pixel| (pixel as f32 + 0.25) / side as f32 - 0.5);
        let enter = |[low, high]: &Bounds| {
            let slabs = [(0, x), (1, y), (2, 1.0)].map(|(axis, along)| (low[axis] / along, high[axis] / along));
            let narrow = |(near, far): (f32, f32), &(a, b): &(f32, f32)| (near.max(a.min(b)), far.min(a.max(b)));
            let (near, far) = slabs.iter().fold((f32::MIN, f32::MAX), narrow);
            (near <= far).then_some(near)
        };
        leaves.iter().filter_map(enter).fold(100.0, f32::min)
    });
    Job::planar([side, side], [8, 8]).uniform(&[side as u32, count as u32]).input(&nodes).output(Expected::matching(
        expected,
        CLOSE_CALLS,
        |got, want| (got - want).abs() < 1e-3,
    ))
}

pub fn network(size: Size, rng: &mut Rng) -> Job {
    let count = size.pick(501, 60_013);
    let (weights, inputs) = (floats(rng, 5 * 32 + 33 * 36, -0.4..0.4), floats(rng, 4 * count, -1.0..1.0));
    let expected = inputs.chunks(4).flat_map(|input| {
        let mut next = weights.iter();
        [32, 32, 4].into_iter().fold(input.to_vec(), |values, width| {
            let sums = (0..width).map(|_| [1.0].iter().chain(&values).zip(&mut next).map(|(x, w)| x * w).sum::<f32>());
            sums.map(|sum| sum.max(0.1 * sum)).collect()
        })
    });
    let expected = Expected::near(expected.collect(), 1e-4);
    Job::linear(count, 32).uniform(&[count as u32, 0, 0, 0]).input(&weights).input(&inputs).output(expected)
}

pub fn kmeans(size: Size, rng: &mut Rng) -> Job {
    let [count, clusters, dimensions] = size.pick([1_009, 8, 6], [50_021, 24, 20]);
    let [points, centres] = [count, clusters].map(|rows| floats(rng, rows * dimensions, 0.0..1.0));
    let expected = points.chunks(dimensions).map(|point| {
        let gaps =
            centres.chunks(dimensions).map(|centre| point.iter().zip(centre).map(|(a, b)| (a - b).powi(2)).sum());
        (0u32..).zip(gaps).min_by(|a, b| f32::total_cmp(&a.1, &b.1)).expect("there is a centre").0
    });
    Job::linear(count, 128)
        .uniform(&[count, clusters, dimensions].map(|number| number as u32))
        .input(&points)
        .input(&centres)
        .output(Expected::matching(expected.collect(), CLOSE_CALLS, |got, want| got == want))
}

pub fn bytecode(size: Size, rng: &mut Rng) -> Job {
    let [count, length] = size.pick([503, 24], [30_011, 64]);
    let programs = words(rng, count * length, 0..u32::MAX);
    let run = |own: usize| {
        let (mut registers, mut program) = ([own as u32, 1, 2, 3], programs[own..].iter().step_by(count));
        while let Some(&word) = program.next() {
            let operand = registers[word as usize >> 5 & 3];
            let to = &mut registers[word as usize >> 3 & 3];
            match word & 7 {
                0 => *to = to.wrapping_add(operand),
                1 => *to ^= operand >> 3,
                2 => *to = to.wrapping_mul(operand | 1),
                3 => *to = word >> 7,
                4 => *to = operand.max(*to),
                5 if operand % 2 == 1 => _ = program.next(),
                5 => {}
                _ => *to = to.wrapping_sub(operand.count_ones()),
            }
        }
        registers.into_iter().fold(0, |all, register| all ^ register)
    };
    Job::linear(count, 64)
        .uniform(&[count as u32, length as u32])
        .input(&programs)
        .output(Expected::exactly((0..count).map(run).collect()))
}
