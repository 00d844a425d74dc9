//! Many threads in the application, and any number in the driver.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::thread;

use scoria_harness::{Gpu, Options};

use super::Digits;
use crate::case::{Cases, add_functions, assert_same};
use crate::glsl;

pub fn add(cases: &mut Cases) {
    add_functions!(cases => one_device_on_eight_threads, a_device_for_each_thread);
    cases.add("uneven_groups", uneven_groups).at_each_thread_count();
    cases.add("float_reduction", float_reduction).at_each_thread_count();
    cases.add("dependent_dispatches", dependent_dispatches).at_each_thread_count();
}

fn compile_and_count(gpu: &Gpu, digit: u32) {
    for _ in 0..3 {
        let digits = Digits::new(gpu);
        (0..6).for_each(|_| gpu.run(|commands| digits.append(commands, digit)));
        assert_eq!(digits.value(), 111_111 * digit);
    }
}

fn one_device_on_eight_threads(gpu: &Gpu) {
    thread::scope(|scope| (1..=8).for_each(|digit| _ = scope.spawn(move || compile_and_count(gpu, digit))));
}

fn a_device_for_each_thread(gpu: &Gpu) {
    thread::scope(|scope| {
        for digit in 1..=3 {
            scope.spawn(move || compile_and_count(&Gpu::new(Options { validate: true, ..Default::default() }), digit));
        }
        compile_and_count(gpu, 4);
    });
}

fn uneven_groups(gpu: &Gpu) {
    let source = "layout(local_size_x = 12) in;
        layout(binding = 0) buffer Results { uint results[]; };
        void main() {
            uint i = gl_GlobalInvocationID.x, h = i, rounds = gl_WorkGroupID.x % 97 == 0 ? 3000 : i % 5;
            for (uint n = 0; n < rounds; n++) h = h * 31 + n;
            results[i] += h;
        }";
    let hash = |i: u32| {
        (0..if (i / 12).is_multiple_of(97) { 3000 } else { i % 5 }).fold(i, |h, n| h.wrapping_mul(31).wrapping_add(n))
    };
    let spirv = glsl::compile(gpu, source);
    for groups in [1, 2, 6, 7, 8, 3001] {
        let results = gpu.zeroed(4 * 12 * groups as usize);
        gpu.compute(&spirv, &[results.storage()], &[], [groups, 1, 1]);
        assert_same(&results.read(), &(0..12 * groups).map(hash).collect::<Vec<_>>(), format_args!("{groups} groups"));
    }
}

/// Inexact arithmetic in shared memory and a private array must give the same bits on whichever thread it runs.
fn float_reduction(gpu: &Gpu) {
    let source = "layout(local_size_x = 50) in;
        layout(binding = 0) buffer Values { float values[]; };
        layout(binding = 1) buffer Sums { float sums[]; };
        shared float terms[50];
        void main() {
            float x = values[gl_GlobalInvocationID.x], powers[3] = {1.0, x, x * x};
            terms[gl_LocalInvocationID.x] = sin(x) * exp(x) / 3.0 + powers[uint(x * 1024.0) % 3];
            barrier();
            if (gl_LocalInvocationID.x != 0) return;
            float sum = 0.0;
            for (uint i = 0; i < 50; i++) sum += terms[i];
            sums[gl_WorkGroupID.x] = sum;
        }";
    let values: Vec<_> = (0..50 * 2000).map(|_| fastrand::f32()).collect();
    let (input, sums) = (gpu.upload(&values), gpu.zeroed(4 * 2000));
    gpu.compute(&glsl::compile(gpu, source), &[input.storage(), sums.storage()], &[], [2000, 1, 1]);
    for (group, got) in values.chunks(50).zip(sums.read::<f32>()) {
        let want: f32 = group.iter().map(|x| x.sin() * x.exp() / 3.0 + x.powi((x * 1024.0) as i32 % 3)).sum();
        assert!((got - want).abs() < 0.03, "a sum is {got}, not {want}");
    }
    let mut hasher = DefaultHasher::new();
    sums.read::<u32>().hash(&mut hasher);
    println!("{:x}", hasher.finish());
}

/// Each dispatch reads what distant groups of the one before wrote.
fn dependent_dispatches(gpu: &Gpu) {
    const COUNT: usize = 64 * 300;
    let source = "layout(local_size_x = 64) in;
        layout(binding = 0) buffer Source { uint source[]; };
        layout(binding = 1) buffer Target { uint target[]; };
        void main() {
            uint i = gl_GlobalInvocationID.x;
            target[i] = source[i] * 3 + source[source.length() - 1 - i / 2];
        }";
    let mut values: Vec<_> = (0..COUNT as u32).collect();
    let (a, b) = (gpu.upload(&values), gpu.zeroed(4 * COUNT));
    let sets = [[&a, &b], [&b, &a]].map(|pair| gpu.descriptor_set(&pair.map(|buffer| buffer.storage())));
    let pipeline = gpu.pipeline(&glsl::compile(gpu, source), &[&sets[0]]);
    gpu.run(|commands| {
        for set in sets.iter().cycle().take(40) {
            commands.bind(&pipeline, &[set]).dispatch([300, 1, 1]).barrier();
            values = (0..COUNT).map(|i| values[i].wrapping_mul(3).wrapping_add(values[COUNT - 1 - i / 2])).collect();
        }
    });
    assert_same(&a.read(), &values, "values");
}
