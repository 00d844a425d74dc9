//! Mesa's ANV computes right answers on the model, and wrong ones or none where the model takes something away.

use std::time::Duration;

use fastrand::Rng;
use scoria_bench::kernels::{BASIC_KERNELS, Size};
use scoria_harness::{Gpu, Options, Submission, is_full_run, shader, vk};
use scoria_intel_tests::Driver;
use scoria_intel_tests::kernels::Prepared;

const PARTS: [&str; 4] = ["--part=skylake", "--part=broxton", "--part=geminilake", "--part=icelake"];
const STALE: &str = "stale data";

fn with_gpu(scene: impl FnOnce(&Gpu)) -> impl FnOnce() {
    || scene(&Gpu::new(Options::default()))
}

fn on_every_part(scene: fn(&Gpu)) {
    for (seed, part) in PARTS.into_iter().enumerate() {
        Driver::Anv.play(&[part, "--interrupt", &format!("--seed={seed}")], with_gpu(scene));
    }
}

#[track_caller]
fn assert_fails(options: &[&str], scene: fn(&Gpu), message: &str) {
    let errors = Driver::Anv.try_play(options, with_gpu(scene)).expect_err(&format!("{options:?} did no harm"));
    assert!(errors.contains(message), "no {message:?} {errors}");
}

fn glsl(source: &str) -> Vec<u32> {
    shader::glsl(&format!("#version 460\nlayout(local_size_x = 64) in;\n{source}"))
}

fn whole(bytes: usize) -> [vk::BufferCopy; 1] {
    [vk::BufferCopy::default().size(bytes as u64)]
}

#[test]
fn every_kernel_of_the_benchmark() {
    on_every_part(|gpu| {
        for kernel in BASIC_KERNELS {
            let counts = Prepared::new(gpu, kernel, Size::Small).run().expect(kernel.name);
            assert!(counts.instructions > counts.memory_messages && counts.memory_messages > 0);
        }
    });
}

/// They are larger than the model's caches. An ordinary run takes the first.
#[test]
fn large_kernels() {
    let scene = |gpu: &Gpu| {
        for kernel in &BASIC_KERNELS[..if is_full_run() { BASIC_KERNELS.len() } else { 1 }] {
            Prepared::new(gpu, kernel, Size::Large).run().expect(kernel.name);
        }
    };
    Driver::Anv.play(&[], with_gpu(scene));
}

#[test]
fn the_benchmarks_copies_and_fills() {
    on_every_part(|gpu| {
        for bytes in [4 << 10, if is_full_run() { 64 << 20 } else { 1 << 20 }] {
            let words: Vec<_> = (1..=bytes as u32 / 4).collect();
            let (source, target) = (gpu.upload(&words), gpu.zeroed(bytes));
            gpu.run(|commands| _ = commands.copy(&source, &target, &whole(bytes)));
            assert!(target.read::<u32>() == words, "a copy of {bytes} bytes");
            gpu.run(|commands| _ = commands.fill(&target, 0, vk::WHOLE_SIZE, 0x1234_5678));
            assert!(target.read::<u32>().iter().all(|&word| word == 0x1234_5678), "a fill of {bytes} bytes");
        }
    });
}

#[test]
fn random_transfers() {
    const BYTES: usize = 20_000;
    on_every_part(|gpu| {
        for seed in 0..if is_full_run() { 60 } else { 3 } {
            let mut random = Rng::with_seed(seed);
            let mut expected = [(); 2].map(|()| (0..BYTES).map(|_| random.u8(..)).collect::<Vec<_>>());
            let buffers = expected.each_ref().map(|bytes| gpu.upload(bytes));
            gpu.run(|commands| {
                for _ in 0..12 {
                    let (index, is_copy) = (random.usize(..2), random.bool());
                    let unit = 1 << random.usize(if is_copy { 0 } else { 2 }..5);
                    let [from, to, size] = [0, 0, 1].map(|least| random.usize(least..BYTES / 2 / unit) * unit);
                    let (target, word) = (&buffers[index], random.u32(..));
                    let bytes = if is_copy {
                        let [src_offset, dst_offset, length] = [from, to, size].map(|bytes| bytes as u64);
                        let region = vk::BufferCopy { src_offset, dst_offset, size: length };
                        commands.copy(&buffers[1 - index], target, &[region]);
                        expected[1 - index][from..from + size].to_vec()
                    } else if random.bool() {
                        commands.fill(target, to as u64, size as u64, word);
                        word.to_le_bytes().repeat(size / 4)
                    } else {
                        let words: Vec<_> = (0..size / 4).map(|_| random.u32(..)).collect();
                        commands.update(target, to as u64, &words);
                        words.iter().flat_map(|word| word.to_le_bytes()).collect()
                    };
                    expected[index][to..to + size].copy_from_slice(&bytes);
                    commands.barrier();
                }
            });
            assert!(buffers.each_ref().map(|buffer| buffer.read::<u8>()) == expected, "seed {seed}");
        }
    });
}

/// Each step reads what the last wrote: through the data port, the constant cache and the sampler.
fn chain_of_dependent_work(gpu: &Gpu) {
    let source = "layout(binding = 0) uniform Uniform { uint addend; };
        layout(binding = 1) buffer Data { uint words[]; };
        void main() { words[gl_LocalInvocationIndex] = 3 * words[gl_LocalInvocationIndex] + addend; }";
    let (data, copied) = (gpu.upload(&[1u32; 64]), gpu.upload(&[1u32; 64]));
    let set = gpu.descriptor_set(&[copied.uniform(), data.storage()]);
    // ANV 22.3 does not restore a pipeline's state after a copy on this queue, unless another pipeline is bound.
    let pipelines = [(); 3].map(|()| gpu.pipeline(&glsl(source), &[&set]));
    gpu.run(|commands| {
        for pipeline in &pipelines {
            commands.bind(pipeline, &[&set]).dispatch([1, 1, 1]).barrier().dispatch([1, 1, 1]).barrier();
            commands.copy(&data, &copied, &whole(256)).barrier();
        }
    });
    let expected = pipelines.iter().fold(1, |word, _| 3 * (3 * word + word) + word);
    assert_eq!(copied.read::<u32>(), [expected; 64], "{STALE}");
}

#[test]
fn dependent_work() {
    on_every_part(chain_of_dependent_work);
}

#[test]
fn each_cache_keeps_stale_data_without_its_flush() {
    for kind in ["stall", "data", "constant", "texture"] {
        assert_fails(&["--ineffective-flush", kind], chain_of_dependent_work, STALE);
    }
}

#[test]
fn a_missing_flush_breaks_a_rule() {
    for kind in ["stall", "data", "render-target", "depth", "constant", "state", "instruction", "texture"] {
        assert_fails(&["--ignore-flush", kind], chain_of_dependent_work, "broken rule [");
    }
}

#[test]
fn indirect_dispatch() {
    on_every_part(|gpu| {
        let source = "layout(binding = 0) buffer Data { uint total; };
            void main() { atomicAdd(total, gl_WorkGroupID.x + gl_WorkGroupID.y + gl_NumWorkGroups.z); }";
        let (total, groups) = (gpu.zeroed(4), gpu.zeroed(12));
        let set = gpu.descriptor_set(&[total.storage()]);
        let pipeline = gpu.pipeline(&glsl(source), &[&set]);
        gpu.run(|commands| _ = commands.bind(&pipeline, &[&set]).dispatch_indirect(&groups, 0));
        gpu.run(|commands| {
            commands.update(&groups, 0, &[2, 3, 4]).barrier().bind(&pipeline, &[&set]).dispatch_indirect(&groups, 0);
        });
        assert_eq!(total.read::<u32>(), [64 * (12 + 24 + 24 * 4)]);
    });
}

#[test]
fn events_timelines_and_timestamps() {
    on_every_part(|gpu| {
        let (mut gate, passed, timeline, times) = (gpu.event(), gpu.event(), gpu.timeline(0), gpu.timestamps(2));
        let commands = gpu.record(|commands| {
            commands.reset_timestamps(&times, 2).write_timestamp(&times, 0);
            commands.wait_event(&gate, vk::PipelineStageFlags::HOST).set_event(&passed).write_timestamp(&times, 1);
        });
        gpu.submit(&Submission::of(&commands).wait(&timeline, 1).signal(&timeline, 2), None);
        timeline.signal(1);
        assert!(!gpu.wait_for_timelines(&[(&timeline, 2)], true, Duration::from_millis(20)) && !passed.is_set());
        gate.set();
        assert!(gpu.wait_for_timelines(&[(&timeline, 2)], true, Duration::from_secs(60)) && passed.is_set());
        assert!(times.get(0).unwrap() < times.get(1).unwrap());
        gpu.wait_for_queue();
    });
}

#[test]
fn the_watchdog_ends_an_endless_kernel() {
    let scene = |gpu: &Gpu| {
        let (flag, fence) = (gpu.zeroed(4), gpu.fence());
        let set = gpu.descriptor_set(&[flag.storage()]);
        let source = "layout(binding = 0) volatile buffer Data { uint flag; }; void main() { while (flag == 0) {} }";
        let pipeline = gpu.pipeline(&glsl(source), &[&set]);
        let commands = gpu.record(|commands| _ = commands.bind(&pipeline, &[&set]).dispatch([1, 1, 1]));
        gpu.submit(&Submission::of(&commands), Some(&fence));
        assert_eq!(fence.try_wait(Duration::MAX), Err(vk::Result::ERROR_DEVICE_LOST));
    };
    Driver::Anv.play(&["--watchdog=0.5"], with_gpu(scene));
}
