//! Vulkan programs for the model to run. Each checks its own answers, and panics if one is wrong.

use std::time::Duration;

use scoria_harness::{
    Binding, Buffer, Commands, DescriptorSet, Gpu, Options, Pipeline, Specialisation, Submission, shader, vk,
};

const GROUP_SIZE: usize = 64;
const LOST: vk::Result = vk::Result::ERROR_DEVICE_LOST;

pub fn play(scene: &str) {
    let gpu = Gpu::new(Options::default());
    fastrand::seed(4);
    match scene {
        "chain" => chain(&gpu, 3),
        "long_chain" => chain(&gpu, 3000),
        "transfers" => transfers(&gpu),
        "signals" => signals(&gpu),
        "grids" => grids(&gpu),
        "settings" => settings(&gpu),
        "many_buffers" => many_buffers(&gpu),
        "rounds" => rounds(&gpu),
        "many_groups" => many_groups(&gpu),
        "one_slow_group" => one_slow_group(&gpu),
        "allocations" => allocations(&gpu),
        _ => panic!("no scene is called {scene}"),
    }
}

/// Stirs words in place, each with the one opposite it, so that no step can overtake the one before unnoticed.
struct Stirrer<'g> {
    pipeline: Pipeline<'g>,
    set: DescriptorSet<'g>,
    words: Buffer<'g>,
    expected: Vec<u32>,
}

impl<'g> Stirrer<'g> {
    fn new(gpu: &'g Gpu, groups: usize) -> Self {
        let source = "#version 450
            layout(local_size_x = 64) in;
            layout(binding = 0) buffer Words { uint words[]; };
            layout(push_constant) uniform Step { uint half_to_write; uint turns; };
            void main() {
                uint i = gl_GlobalInvocationID.x + half_to_write * (words.length() / 2);
                uint word = words[words.length() - 1 - i];
                for (uint turn = 0; turn < turns; turn++) word = (word ^ word >> 7) * 77 + 1;
                words[i] += word;
            }";
        let expected: Vec<u32> = (0..2 * groups * GROUP_SIZE).map(|_| fastrand::u32(..)).collect();
        let words = gpu.upload(&expected);
        let set = gpu.descriptor_set(&[words.storage()]);
        Self { pipeline: gpu.pipeline(&shader::glsl(source), &[&set]), set, words, expected }
    }

    /// Binds one step and expects its results. The caller dispatches the groups that this gives.
    fn prepare(&mut self, commands: &mut Commands, step: u32, turns: u32) -> [u32; 3] {
        let half = self.expected.len() / 2;
        for i in (0..half).map(|i| i + step as usize % 2 * half) {
            let opposite = self.expected[2 * half - 1 - i];
            let word = (0..turns).fold(opposite, |word, _| (word ^ word >> 7).wrapping_mul(77).wrapping_add(1));
            self.expected[i] = self.expected[i].wrapping_add(word);
        }
        commands.bind(&self.pipeline, &[&self.set]).push(0, &[step % 2, turns]);
        [(half / GROUP_SIZE) as u32, 1, 1]
    }

    fn stir(&mut self, commands: &mut Commands, step: u32, turns: u32) {
        let groups = self.prepare(commands, step, turns);
        commands.dispatch(groups).barrier();
    }

    fn check(&self) {
        assert!(self.words.read::<u32>() == self.expected, "wrong answers");
    }
}

/// Dependent dispatches, copies and fills in one command buffer. A long one fills many chunks and batches.
fn chain(gpu: &Gpu, steps: u32) {
    let mut stirrer = Stirrer::new(gpu, 1);
    let (source, target) = (gpu.zeroed(4), gpu.zeroed(4 * steps as usize));
    gpu.run(|commands| {
        (0..steps.min(40)).for_each(|step| stirrer.stir(commands, step, 2));
        for step in 0..steps {
            let region = vk::BufferCopy { src_offset: 0, dst_offset: 4 * u64::from(step), size: 4 };
            commands.fill(&source, 0, 4, step + 1).barrier().copy(&source, &target, &[region]).barrier();
        }
    });
    stirrer.check();
    assert!(target.read::<u32>().into_iter().eq(1..=steps), "wrong answers");
}

/// Copies at every pair of alignments, and an update that is too long for one chunk.
fn transfers(gpu: &Gpu) {
    let bytes: Vec<u8> = (0..1200).map(|_| fastrand::u8(..)).collect();
    let mut expected = vec![0; 16 * 7 * 1100];
    let (source, target) = (gpu.upload(&bytes), gpu.upload(&expected));
    let shapes = (0..16).flat_map(|pair| [1, 2, 3, 4, 5, 23, 1030].map(|size| (pair / 4, pair % 4, size)));
    let region = |(index, (from, to, size)): (usize, (usize, usize, usize))| {
        let to = index * 1100 + to;
        expected[to..to + size].copy_from_slice(&bytes[from..from + size]);
        vk::BufferCopy { src_offset: from as u64, dst_offset: to as u64, size: size as u64 }
    };
    let regions: Vec<_> = shapes.enumerate().map(region).collect();
    gpu.run(|commands| _ = commands.copy(&source, &target, &regions));
    assert!(target.read::<u8>() == expected, "wrong answers");

    let words: Vec<u32> = (0..16384).map(|_| fastrand::u32(..)).collect();
    gpu.run(|commands| _ = commands.update(&target, 4, &words));
    assert!(target.read::<u32>()[1..][..words.len()] == words, "wrong answers");
}

/// Where the host and the device take turns within a command buffer.
fn signals(gpu: &Gpu) {
    let mut stirrer = Stirrer::new(gpu, 2);
    let (counts, times, copied_times) = (gpu.zeroed(12), gpu.timestamps(2), gpu.zeroed(32));
    let (halfway, mut go, fence) = (gpu.event(), gpu.event(), gpu.fence());
    let mut expected_halfway = Vec::new();
    let commands = gpu.record(|commands| {
        commands.reset_timestamps(&times, 2).write_timestamp(&times, 0);
        let groups = stirrer.prepare(commands, 0, 5);
        commands.update(&counts, 0, &groups).barrier().dispatch_indirect(&counts, 0).barrier();
        commands.set_event(&halfway).wait_event(&go, vk::PipelineStageFlags::HOST);
        expected_halfway.clone_from(&stirrer.expected);
        stirrer.stir(commands, 1, 5);
        commands.write_timestamp(&times, 1).copy_timestamps(&times, 2, &copied_times, vk::QueryResultFlags::TYPE_64);
    });
    gpu.submit(&Submission::of(&commands), Some(&fence));
    while !halfway.is_set() {
        std::thread::sleep(Duration::from_millis(1));
    }
    assert!(stirrer.words.read::<u32>() == expected_halfway, "wrong answers");
    assert!(!gpu.wait_for_fences(&[*fence], true, Duration::from_millis(50)), "the event was not waited for");
    go.set();
    fence.wait();
    stirrer.check();
    let [start, end] = [0, 1].map(|index| times.get(index).expect("a timestamp is not available"));
    assert!(start < end && copied_times.read::<u64>() == [start, 0, end, 0], "wrong timestamps");
}

/// Dispatches that are cut into parts of rows, into rows and into planes. No group may be able to tell.
fn grids(gpu: &Gpu) {
    let source = "#version 450
        layout(local_size_x = 1) in;
        layout(binding = 0) buffer Visits { uvec4 visits[]; };
        layout(push_constant) uniform Grid { uvec3 base; uint turns; };
        void main() {
            uvec3 id = gl_WorkGroupID - base, count = gl_NumWorkGroups;
            uint index = (id.z * count.y + id.y) * count.x + id.x;
            for (uint turn = 0; turn < turns; turn++) visits[index] += uvec4(gl_WorkGroupID, 1);
        }";
    for [x, y, z] in [[1000, 2, 2], [30, 40, 3], [5, 7, 50]] {
        let visits = gpu.zeroed(16 * (x * y * z) as usize);
        let set = gpu.descriptor_set(&[visits.storage()]);
        let pipeline = gpu.pipeline(&shader::glsl(source), &[&set]);
        gpu.run(|commands| {
            commands.bind(&pipeline, &[&set]).push(0, &[3, 4, 5, 1]).dispatch_base([3, 4, 5], [x, y, z]);
        });
        let expected = (0..x * y * z).map(|i| [3 + i % x, 4 + i / x % y, 5 + i / x / y, 1]);
        assert!(visits.read::<[u32; 4]>().into_iter().eq(expected), "wrong answers");
    }
}

/// Kernels with no barrier between them, whose code lies in several objects and whose scratch memory differs.
fn settings(gpu: &Gpu) {
    const KERNELS: u32 = 100;
    let table: Vec<u32> = (0..12_000).map(|_| fastrand::u32(..)).collect();
    let listed: Vec<_> = table.iter().map(|word| format!("{word}u")).collect();
    let spirv = shader::glsl(&format!(
        "#version 450
        layout(local_size_x = 16) in;
        layout(constant_id = 0) const uint NUMBER = 0;
        layout(constant_id = 1) const uint LENGTH = 1;
        layout(binding = 0) buffer Results {{ uint results[]; }};
        const uint TABLE[] = {{ {} }};
        void main() {{
            uint own[LENGTH], index = 16 * NUMBER + gl_LocalInvocationID.x;
            for (uint i = 0; i < LENGTH; i++) own[i] = TABLE[index + i];
            results[index] = own[index % LENGTH];
        }}",
        listed.join(",")
    ));
    let length = |number: u32| [1, 200, 70, 600][number as usize % 4];
    let results = gpu.zeroed(4 * 16 * KERNELS as usize);
    let set = gpu.descriptor_set(&[results.storage()]);
    let pipeline = |number| {
        let constants = Specialisation::default().constant(0, number).constant(1, length(number));
        gpu.try_pipeline(&spirv, &[&set], &constants).expect("the driver refused the shader")
    };
    let pipelines: Vec<_> = (0..KERNELS).map(pipeline).collect();
    let mut shuffled: Vec<_> = pipelines.iter().collect();
    fastrand::shuffle(&mut shuffled);
    gpu.run(|commands| shuffled.iter().for_each(|kernel| _ = commands.bind(kernel, &[&set]).dispatch([1; 3])));
    let expected = (0..16 * KERNELS).map(|index| table[(index + index % length(index / 16)) as usize]);
    assert!(results.read::<u32>().into_iter().eq(expected), "wrong answers");
}

/// As many buffers as a shader may have, or else more than a binding table holds.
fn many_buffers(gpu: &Gpu) {
    let count = gpu.properties.limits.max_per_stage_resources.min(1000) - 1;
    let source = format!(
        "#version 450
        layout(local_size_x = 1) in;
        layout(binding = 0) buffer Inputs {{ uint word; }} inputs[{count}];
        layout(binding = 1) buffer Results {{ uint results[]; }};
        void main() {{ results[gl_WorkGroupID.x] = inputs[gl_WorkGroupID.x].word; }}"
    );
    let inputs: Vec<_> = (0..count).map(|index| gpu.upload(&[7 * index + 1])).collect();
    let results = gpu.zeroed(4 * (16 + count as usize));
    let moved = results.storage().range(0, 4 * u64::from(count)).dynamic();
    let set = gpu.descriptor_set(&[Binding::array(inputs.iter().map(Buffer::storage)), moved]);
    let pipeline = gpu.pipeline(&shader::glsl(&source), &[&set]);
    gpu.run(|commands| _ = commands.bind(&pipeline, &[]).bind_set(0, &set, &[64]).dispatch([count, 1, 1]));
    assert!(results.read::<u32>()[16..].iter().copied().eq((0..count).map(|index| 7 * index + 1)), "wrong answers");
}

/// Submits and waits. A loss must be told by the submission or the wait, and by every later call.
fn try_run(gpu: &Gpu, record: impl FnOnce(&mut Commands)) -> Result<(), vk::Result> {
    let (commands, fence, timeline) = (gpu.record(record), gpu.fence(), gpu.timeline(0));
    let submission = Submission::of(&commands).signal(&timeline, 1);
    // SAFETY: the objects are alive, and no other thread uses the device.
    unsafe {
        let wait = || gpu.device.wait_for_fences(&[*fence], true, u64::MAX);
        gpu.try_submit(&submission, Some(&fence)).and_then(|()| wait()).inspect_err(|&error| {
            assert_eq!(error, LOST);
            assert_eq!(wait(), Err(LOST));
            assert_eq!(gpu.device.get_fence_status(*fence), Err(LOST));
            assert_eq!(gpu.device.get_semaphore_counter_value(*timeline), Err(LOST));
            assert_eq!(gpu.device.device_wait_idle(), Err(LOST));
            assert_eq!(gpu.try_submit(&Submission::default(), None), Err(LOST));
            println!("the loss was reported");
        })
    }
}

/// Many submissions. Each that succeeds must have been done.
fn rounds(gpu: &Gpu) {
    let mut stirrer = Stirrer::new(gpu, 1);
    for step in 0..30 {
        let Ok(()) = try_run(gpu, |commands| stirrer.stir(commands, step, 2)) else { return };
        stirrer.check();
        println!("round {step} is right");
    }
}

/// The turns of the loop in one invocation of a long dispatch.
const TURNS: u32 = 100;
const MANY_GROUPS: u32 = 6000;

/// A direct and an indirect dispatch whose groups are quick, and so many that each takes many batches.
fn many_groups(gpu: &Gpu) {
    let mut stirrer = Stirrer::new(gpu, MANY_GROUPS as usize);
    let counts = gpu.upload(&[MANY_GROUPS, 1, 1]);
    let outcome = try_run(gpu, |commands| {
        stirrer.stir(commands, 0, TURNS);
        stirrer.prepare(commands, 1, TURNS);
        commands.dispatch_indirect(&counts, 0);
    });
    outcome.inspect(|()| stirrer.check()).ok();
}

/// A small part of that work in one group, which nobody can cut.
fn one_slow_group(gpu: &Gpu) {
    let mut stirrer = Stirrer::new(gpu, 1);
    try_run(gpu, |commands| stirrer.stir(commands, 0, TURNS * MANY_GROUPS / 20)).inspect(|()| stirrer.check()).ok();
}

/// Allocates until the kernel refuses, and goes on working.
fn allocations(gpu: &Gpu) {
    let mut stirrer = Stirrer::new(gpu, 1);
    // SAFETY: every device has a first memory type.
    let allocate =
        |bytes| unsafe { gpu.device.allocate_memory(&vk::MemoryAllocateInfo::default().allocation_size(bytes), None) };
    let small: Vec<_> = (0..2000).map(|_| allocate(fastrand::u64(1..4000)).expect("a small allocation")).collect();
    let large: Vec<_> = (0..40).map(|_| allocate(3 << 20)).collect();
    assert!(large[0].is_ok());
    assert_eq!(large[39], Err(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY));
    gpu.run(|commands| stirrer.stir(commands, 0, 2));
    stirrer.check();
    // SAFETY: nothing uses the memory.
    large.into_iter().flatten().chain(small).for_each(|memory| unsafe { gpu.device.free_memory(memory, None) });
}
