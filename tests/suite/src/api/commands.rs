//! Transfers, timestamps, and the life of a command buffer.

use std::time::{Duration, Instant};

use scoria_harness::{Gpu, Submission, vk};
use zerocopy::IntoBytes;

use super::Digits;
use crate::case::{Cases, add_functions, assert_same, random_words, require};
use crate::glsl;

pub fn add(cases: &mut Cases) {
    add_functions!(cases => copy, copy_within_a_buffer, fill, update, transfers_and_dispatches_in_order);
    add_functions!(cases => indirect_counts_from_a_shader, submit_again_and_rerecord, long_command_buffer);
    add_functions!(cases => secondary_command_buffers, megabytes_of_updates, timestamps, timestamps_across_submissions);
}

/// Sizes around a vector, a page, and the point where a driver may share the work among threads.
const SIZES: [usize; 12] = [1, 3, 4, 15, 31, 64, 65, 255, 4096, 4099, 70_001, 5_000_003];

fn region(source: usize, target: usize, size: usize) -> vk::BufferCopy {
    vk::BufferCopy { src_offset: source as u64, dst_offset: target as u64, size: size as u64 }
}

fn copy(gpu: &Gpu) {
    let data = random_words(1_300_000);
    let (mut regions, mut expected) = (Vec::new(), Vec::new());
    for size in SIZES {
        expected.resize(expected.len() + fastrand::usize(1..70), 0);
        let start = fastrand::usize(..100);
        regions.push(region(start, expected.len(), size));
        expected.extend(&data.as_bytes()[start..][..size]);
    }
    expected.extend([0u8; 70]);
    let (source, target) = (gpu.upload(&data), gpu.zeroed(expected.len()));
    gpu.run(|commands| _ = commands.copy(&source, &target, &regions));
    assert_same(&target.read(), &expected, "bytes");
}

fn copy_within_a_buffer(gpu: &Gpu) {
    let mut bytes = random_words(100).as_bytes().to_vec();
    let buffer = gpu.upload(&bytes);
    gpu.run(|commands| _ = commands.copy(&buffer, &buffer, &[region(1, 200, 199)]));
    bytes.copy_within(1..200, 200);
    assert_same(&buffer.read(), &bytes, "bytes");
}

fn fill(gpu: &Gpu) {
    for words in SIZES.map(|size| size.min(1_250_001)) {
        let (before, word) = (fastrand::usize(1..20), fastrand::u32(..));
        let buffer = gpu.zeroed(4 * (before + words + 20));
        gpu.run(|commands| _ = commands.fill(&buffer, 4 * before as u64, 4 * words as u64, word));
        assert_same(&buffer.read(), &[vec![0; before], vec![word; words], vec![0; 20]].concat(), "words");
    }
    let buffer = gpu.zeroed(15);
    gpu.run(|commands| _ = commands.fill(&buffer, 4, vk::WHOLE_SIZE, 0x0403_0201));
    assert_eq!(buffer.read::<u8>(), [0, 0, 0, 0, 1, 2, 3, 4, 1, 2, 3, 4, 0, 0, 0], "the whole size rounds down");
}

/// The data is copied when the command is recorded, and may be up to 65,536 bytes.
fn update(gpu: &Gpu) {
    for count in [1, 7, 1000, 16_384] {
        let (mut words, buffer) = (random_words(count), gpu.zeroed(4 * (count + 4)));
        let expected = [&[0; 3], words.as_slice(), &[0]].concat();
        gpu.run(|commands| {
            commands.update(&buffer, 12, &words);
            words.fill(0);
        });
        assert_same(&buffer.read(), &expected, "words");
    }
}

fn transfers_and_dispatches_in_order(gpu: &Gpu) {
    let digits = Digits::new(gpu);
    let (saved, whole) = (gpu.zeroed(digits.buffer.size()), [region(0, 0, digits.buffer.size())]);
    gpu.run(|commands| {
        digits.append(commands.fill(&digits.buffer, 0, vk::WHOLE_SIZE, 1).barrier2(), 2);
        digits.append(commands.copy(&digits.buffer, &saved, &whole).barrier2(), 9);
        digits.append(commands.copy(&saved, &digits.buffer, &whole).barrier2(), 3);
    });
    assert_eq!(digits.value(), 123);
}

fn indirect_counts_from_a_shader(gpu: &Gpu) {
    let source = "layout(binding = 0) buffer Counts { uint counts[][3]; };
        layout(push_constant) uniform Params { uint next; };
        void main() { atomicAdd(counts[next][0], 2); }";
    let counts = gpu.upload(&[[3u32, 1, 1], [0, 2, 1], [0, 1, 5], [0, 1, 1]]);
    let set = gpu.descriptor_set(&[counts.storage()]);
    let pipeline = gpu.pipeline(&glsl::compile(gpu, source), &[&set]);
    gpu.run(|commands| {
        commands.bind(&pipeline, &[&set]);
        for step in 0..3u32 {
            commands.push(0, &[step + 1]).dispatch_indirect(&counts, 12 * u64::from(step)).barrier();
        }
    });
    assert_eq!(counts.read::<[u32; 3]>(), [[3, 1, 1], [6, 2, 1], [24, 1, 5], [240, 1, 1]]);
}

fn submit_again_and_rerecord(gpu: &Gpu) {
    let digits = Digits::new(gpu);
    let (mut first, second) = (digits.appending(gpu, 1), digits.appending(gpu, 2));
    for _ in 0..2 {
        gpu.submit(&Submission::of(&first).then(&second), None);
        gpu.wait_for_queue();
    }
    first.rerecord(|commands| digits.append(commands, 3));
    gpu.submit2(&Submission::of(&second).then(&first), None);
    gpu.wait_for_device();
    assert_eq!(digits.value(), 121_223);
}

fn long_command_buffer(gpu: &Gpu) {
    let (digits, steps) = (Digits::new(gpu), random_words(3000));
    gpu.run(|commands| {
        commands.bind(&digits.pipeline, &[&digits.set]);
        steps.iter().for_each(|&step| _ = commands.push(0, &[step]).dispatch([1, 1, 1]).barrier());
        // Only the last 32 steps reach the number, so these show that nothing earlier was lost.
        (0..).zip(&steps[..1960]).for_each(|(i, &step)| _ = commands.update(&digits.buffer, 160 + 4 * i, &[step]));
    });
    let number = steps.iter().fold(0u32, |number, &step| number.wrapping_mul(10).wrapping_add(step));
    assert_same(&digits.buffer.read(), &[&[number; 40], &steps[..1960]].concat(), "words");
}

/// More than a driver is likely to hand to its device in one piece.
fn megabytes_of_updates(gpu: &Gpu) {
    let words = random_words(2_500_000);
    let buffer = gpu.zeroed(4 * words.len());
    gpu.run(|commands| {
        (0..).zip(words.chunks(16_383)).for_each(|(i, part)| _ = commands.update(&buffer, 4 * 16_383 * i, part));
    });
    assert_same(&buffer.read(), &words, "words");
}

fn secondary_command_buffers(gpu: &Gpu) {
    let digits = Digits::new(gpu);
    let [two, three, five] = [2, 3, 5].map(|digit| gpu.record_secondary(|commands| digits.append(commands, digit)));
    let empty = gpu.record_secondary(|_| {});
    gpu.run(|commands| {
        digits.append(commands, 1);
        digits.append(commands.execute(&[&two, &empty, &three]), 4);
        commands.execute(&[&five]);
    });
    assert_eq!(digits.value(), 12_345);
}

fn timestamps(gpu: &Gpu) {
    let period = f64::from(gpu.properties.limits.timestamp_period);
    require(gpu.timestamp_bits > 0, "timestamps");
    let (digits, mut pool, copies) = (Digits::new(gpu), gpu.timestamps(3), gpu.zeroed(32));
    let start = Instant::now();
    gpu.run(|commands| {
        commands.reset_timestamps(&pool, 3).write_timestamp(&pool, 0);
        (0..50).for_each(|_| digits.append(commands, 0));
        let flags =
            vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WITH_AVAILABILITY | vk::QueryResultFlags::WAIT;
        commands.write_timestamp(&pool, 1).copy_timestamps(&pool, 2, &copies, flags);
    });
    let elapsed = start.elapsed().as_nanos() as f64;

    let [before, after] = [0, 1].map(|index| pool.get(index).expect("a written timestamp is not available"));
    assert!(before < after && (after - before) as f64 * period <= elapsed, "{before} to {after} within {elapsed} ns");
    assert_eq!(pool.get(2), None);
    let copies = copies.read::<u64>();
    assert!([copies[0], copies[2]] == [before, after] && copies[1] != 0 && copies[3] != 0, "copied {copies:?}");
    pool.reset(1, 1);
    assert_eq!([pool.get(0), pool.get(1)], [Some(before), None]);
}

/// The device's clock runs on between submissions, at the rate that it reports.
fn timestamps_across_submissions(gpu: &Gpu) {
    require(gpu.timestamp_bits > 0, "timestamps");
    let (pool, pause) = (gpu.timestamps(2), Duration::from_millis(50));
    let start = Instant::now();
    gpu.run(|commands| _ = commands.reset_timestamps(&pool, 2).write_timestamp(&pool, 0));
    std::thread::sleep(pause);
    gpu.run(|commands| _ = commands.write_timestamp(&pool, 1));
    let elapsed = start.elapsed();

    let [before, after] = [0, 1].map(|index| pool.get(index).expect("a written timestamp is not available"));
    let ticks = after.wrapping_sub(before) & u64::MAX >> (64 - gpu.timestamp_bits);
    let measured = Duration::from_nanos((ticks as f64 * f64::from(gpu.properties.limits.timestamp_period)) as u64);
    assert!(pause.mul_f64(0.99) <= measured && measured <= elapsed.mul_f64(1.01), "{measured:?} within {elapsed:?}");
}
