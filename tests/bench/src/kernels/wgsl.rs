//! Work of programs on wgpu, in WGSL through naga, with the checks that it adds.

use fastrand::Rng;

use super::{Size, floats, grid, words};
use crate::job::{Expected, Job};

pub fn flock(size: Size, rng: &mut Rng) -> Job {
    // Birds sit on whole numbers, whose distances are never near these.
    let (count, sight, room) = (size.pick(301, 3_001), 20.5f32, 6.5f32);
    let birds: Vec<_> = (0..count).map(|_| [rng.u8(..) as f32, rng.u8(..) as f32, rng.f32(), rng.f32()]).collect();
    let expected = grid([2, count], |axis, own| {
        let gap = |other: usize| (birds[other][0] - birds[own][0]).hypot(birds[other][1] - birds[own][1]);
        let seen: Vec<_> = (0..count).filter(|&other| other != own && gap(other) < sight).collect();
        let heading = seen.iter().map(|&other| birds[other][2 + axis]).sum::<f32>() / seen.len().max(1) as f32;
        let crowding = seen.iter().filter(|&&other| gap(other) < room);
        heading + crowding.map(|&other| birds[own][axis] - birds[other][axis]).sum::<f32>()
    });
    Job::linear(count, 64)
        .uniform(&[sight.to_bits(), room.to_bits()])
        .input(&birds)
        .output(Expected::near(expected, 1e-4))
}

pub fn life(size: Size, rng: &mut Rng) -> Job {
    let [width, height] = size.pick([101, 75], [1283, 901]);
    let cells = words(rng, width * height, 0..2);
    let expected = grid([width, height], |x, y| {
        let cell = |i: usize| cells[(y + height + i / 3 - 1) % height * width + (x + width + i % 3 - 1) % width];
        u32::from(matches!(((0..9).map(cell).sum(), cell(4)), (3, _) | (4, 1)))
    });
    Job::planar([width, height], [8, 8])
        .uniform(&[width as u32, height as u32])
        .input(&cells)
        .output(Expected::exactly(expected))
}

pub fn transpose(size: Size, rng: &mut Rng) -> Job {
    let [width, height] = size.pick([150, 101], [1500, 1083]);
    let source = words(rng, width * height, 0..u32::MAX);
    let expected = grid([height, width], |y, x| source[y * width + x]);
    Job::planar([width, height], [16, 16])
        .uniform(&[width as u32, height as u32])
        .input(&source)
        .output(Expected::exactly(expected))
}

pub fn layer(size: Size, rng: &mut Rng) -> Job {
    let (side, channels) = size.pick((14, 12), (56, 48));
    let features = floats(rng, side * side * channels, -1.0..1.0);
    let weights = floats(rng, 9 * channels * channels, -0.2..0.2);
    let expected = grid([channels, side * side], |out, pixel| {
        let term = |(tap, channel): (usize, usize)| {
            let [x, y] = [pixel % side + tap % 3, pixel / side + tap / 3].map(|at| at.wrapping_sub(1));
            let weight = weights[((out / 4 * 9 + tap) * channels + channel) * 4 + out % 4];
            if x < side && y < side { weight * features[(y * side + x) * channels + channel] } else { 0.0 }
        };
        (0..9 * channels).map(|i| term((i / channels, i % channels))).sum::<f32>().max(0.0)
    });
    Job::planar([side * side, channels], [64, 4])
        .uniform(&[side as u32, channels as u32 / 4])
        .input(&features)
        .input(&weights)
        .output(Expected::near(expected, 1e-4))
}

pub fn search(size: Size, rng: &mut Rng) -> Job {
    let (length, count) = size.pick((1_009, 3_001), (100_003, 400_009));
    let (mut list, queries) = (words(rng, length, 0..u32::MAX), words(rng, count, 0..u32::MAX));
    list.sort_unstable();
    let expected = queries.iter().map(|query| list.partition_point(|item| item < query) as u32).collect();
    Job::linear(count, 256).input(&list).input(&queries).output(Expected::exactly(expected))
}

pub fn softmax(size: Size, rng: &mut Rng) -> Job {
    let [columns, rows] = size.pick([333, 31], [1_001, 1_500]);
    let logits = floats(rng, columns * rows, -3.0..3.0);
    let expected = logits.chunks(columns).flat_map(|row| {
        let mean = row.iter().map(|logit| logit.exp()).sum::<f32>() / columns as f32;
        row.iter().map(move |logit| logit.exp() / mean)
    });
    Job::linear(rows, 1).uniform(&[columns as u32]).input(&logits).output(Expected::near(expected.collect(), 1e-4))
}
