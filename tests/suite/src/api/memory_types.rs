//! Mapped memory that the host and the device both use, and traffic between it and device-local memory.

use std::thread;
use std::time::Duration;

use scoria_harness::Memory::{Device, Host};
use scoria_harness::{Binding, Buffer, Commands, DescriptorSet, Gpu, Memory, Pipeline, Submission, vk};
use zerocopy::IntoBytes;

use crate::case::{Cases, add_functions, assert_same, random_words};
use crate::glsl;

pub fn add(cases: &mut Cases) {
    let kinds = [("host", Host), ("device", Device)];
    for (source_name, source) in kinds {
        for (target_name, target) in kinds {
            cases
                .add(format!("odd_copies::{source_name}_to_{target_name}"), move |gpu| odd_copies(gpu, source, target));
        }
    }
    add_functions!(cases => copies_in_a_chain, written_between_submit_and_signal, host_writes_beside_the_device);
    add_functions!(cases => atomics_on_both_kinds, allocations_come_and_go);
    cases.add("written_between_submit_and_event", written_between_submit_and_event).scoria_only();
}

/// Regions at every alignment, some of which touch, so that a copy of whole lines or words would show.
fn odd_copies(gpu: &Gpu, from: Memory, to: Memory) {
    let data = random_words(80_000);
    let mut expected = random_words(150_000).as_bytes().to_vec();
    let (source, target) = (gpu.upload_to(from, &data), gpu.upload_to(to, &expected));
    let sizes = (1..=70).chain([127, 128, 129, 4095, 4096, 4097, 65_537, 300_001]);
    let (mut regions, mut end) = (Vec::new(), 0);
    for size in sizes {
        let (start, at) =
            (fastrand::usize(..=4 * data.len() - size), end + fastrand::usize(..3) * fastrand::usize(..70));
        expected[at..][..size].copy_from_slice(&data.as_bytes()[start..][..size]);
        regions.push(vk::BufferCopy { src_offset: start as u64, dst_offset: at as u64, size: size as u64 });
        end = at + size;
    }
    let (last, tail) = (4 * data.len() - 5, expected.len() - 5);
    expected[tail..].copy_from_slice(&data.as_bytes()[last..]);
    regions.push(vk::BufferCopy { src_offset: last as u64, dst_offset: tail as u64, size: 5 });
    fastrand::shuffle(&mut regions);
    gpu.run(|commands| _ = commands.copy(&source, &target, &regions));
    assert_same(&target.read(), &expected, "bytes");
}

/// Each step reads what the one before wrote, whichever engine did it.
fn copies_in_a_chain(gpu: &Gpu) {
    const COUNT: usize = 64 * 100;
    let source = "layout(local_size_x = 64) in;
        layout(binding = 0) buffer Data { uint words[]; };
        void main() { words[gl_GlobalInvocationID.x] += 1; }";
    let words = random_words(COUNT);
    let buffers = [Host, Device, Device, Host, Host, Device, Host].map(|memory| gpu.upload_to(memory, &[0u32; COUNT]));
    buffers[0].write(&words);
    let sets = buffers.each_ref().map(|buffer| gpu.descriptor_set(&[buffer.storage()]));
    let pipeline = gpu.pipeline(&glsl::compile(gpu, source), &[&sets[0]]);
    gpu.run(|commands| {
        for (pair, set) in buffers.windows(2).zip(&sets) {
            commands.bind(&pipeline, &[set]).dispatch([100, 1, 1]).barrier();
            commands.copy(&pair[0], &pair[1], &[vk::BufferCopy::default().size(4 * COUNT as u64)]).barrier();
            commands.fill(&pair[0], 0, vk::WHOLE_SIZE, 0);
        }
    });
    assert_same(&buffers[6].read(), &words.iter().map(|word| word.wrapping_add(6)).collect::<Vec<_>>(), "words");
}

/// Work that reads one mapped buffer in every way: as group counts, as constants, as storage and by a copy.
struct Readers<'g> {
    pipeline: Pipeline<'g>,
    set: DescriptorSet<'g>,
    input: Buffer<'g>,
    output: Buffer<'g>,
}

impl<'g> Readers<'g> {
    const WORDS: usize = 1000;

    fn new(gpu: &'g Gpu) -> Self {
        let source = "layout(binding = 0) uniform Constants { uvec3 groups; uint constant; };
            layout(binding = 1) readonly buffer Input { uint words[]; };
            layout(binding = 2) writeonly buffer Output { uint results[]; };
            void main() { results[gl_WorkGroupID.x] = words[999 - gl_WorkGroupID.x] ^ constant ^ gl_NumWorkGroups.x; }";
        let [input, output] = [1, 2].map(|size| gpu.upload_to(Host, &vec![0u32; size * Self::WORDS]));
        let set = gpu.descriptor_set(&[input.uniform(), input.storage(), output.storage()]);
        Self { pipeline: gpu.pipeline(&glsl::compile(gpu, source), &[&set]), set, input, output }
    }

    fn record(&self, commands: &mut Commands<'_>) {
        let bytes = self.input.size() as u64;
        commands.bind(&self.pipeline, &[&self.set]).dispatch_indirect(&self.input, 0);
        commands.copy(&self.input, &self.output, &[vk::BufferCopy::default().dst_offset(bytes).size(bytes)]);
    }

    /// Writes new input once a driver that reads it too early has had time to. Gives the output that must follow.
    fn write_late(&self) -> Vec<u32> {
        thread::sleep(Duration::from_millis(30));
        let (mut words, groups) = (random_words(Self::WORDS), fastrand::u32(1..200));
        words[..3].copy_from_slice(&[groups, 1, 1]);
        self.input.write(&words);
        self.output.write(&[0u32; Readers::WORDS]);
        let result = |i: usize| if i < groups as usize { words[999 - i] ^ words[3] ^ groups } else { 0 };
        (0..Self::WORDS).map(result).chain(words.iter().copied()).collect()
    }
}

fn written_between_submit_and_signal(gpu: &Gpu) {
    let (readers, [gate, done]) = (Readers::new(gpu), [0; 2].map(|value| gpu.timeline(value)));
    let rounds = [1, 2, 3].map(|round| (round, gpu.record(|commands| readers.record(commands))));
    for (round, commands) in &rounds {
        gpu.submit(&Submission::of(commands).wait(&gate, *round).signal(&done, *round), None);
    }
    for &(round, _) in &rounds {
        let expected = readers.write_late();
        gate.signal(round);
        assert!(gpu.wait_for_timelines(&[(&done, round)], true, Duration::MAX));
        assert_same(&readers.output.read(), &expected, format_args!("round {round}"));
    }
    gpu.wait_for_queue();
}

/// Vulkan lets a device give up on an event that the host sets after submitting. Scoria waits.
fn written_between_submit_and_event(gpu: &Gpu) {
    let (readers, mut event, fence) = (Readers::new(gpu), gpu.event(), gpu.fence());
    let commands = gpu.record(|commands| readers.record(commands.wait_event(&event, vk::PipelineStageFlags::HOST)));
    gpu.submit(&Submission::of(&commands), Some(&fence));
    let expected = readers.write_late();
    event.set();
    fence.wait();
    assert_same(&readers.output.read(), &expected, "words");
}

/// The host keeps counting in the odd words while the device writes the even ones. Neither may undo the other.
fn host_writes_beside_the_device(gpu: &Gpu) {
    const PAIRS: usize = 64 * 8;
    let source = "layout(local_size_x = 64) in;
        layout(binding = 0) buffer Data { uint words[]; };
        void main() { words[2 * gl_GlobalInvocationID.x] += 1; }";
    let (data, fence) = (gpu.upload_to(Host, &[[0u32; 2]; PAIRS]), gpu.fence());
    let set = gpu.descriptor_set(&[data.storage()]);
    let pipeline = gpu.pipeline(&glsl::compile(gpu, source), &[&set]);
    let commands = gpu.record(|commands| {
        commands.bind(&pipeline, &[&set]);
        (0..200).for_each(|_| _ = commands.dispatch([8, 1, 1]).barrier());
    });
    gpu.submit(&Submission::of(&commands), Some(&fence));
    let mut count = 0u32;
    while count == 0 || !fence.is_signalled() {
        assert!(data.read::<[u32; 2]>().iter().all(|pair| pair[1] == count), "a word of the host's was overwritten");
        count += 1;
        (0..PAIRS).for_each(|pair| data.write_at(8 * pair + 4, &[count]));
        thread::sleep(Duration::from_micros(100));
    }
    assert_same(&data.read(), &[[200, count]; PAIRS], "pairs");
}

/// Lanes of one vector meet in either kind of memory, and each ticket must be given once.
fn atomics_on_both_kinds(gpu: &Gpu) {
    const GROUPS: u32 = 500;
    let source = "layout(local_size_x = 24) in;
        layout(binding = 0) buffer Counter { uint next; uint sum; } counters[3];
        layout(binding = 1) buffer Tickets { uint tickets[]; };
        void main() {
            uint i = gl_GlobalInvocationID.x;
            tickets[i] = 3 * atomicAdd(counters[nonuniformEXT(i % 3)].next, 1) + i % 3;
            atomicAdd(counters[0].sum, i);
        }";
    let counters = [Host, Device, Host].map(|memory| gpu.upload_to(memory, &[0u32; 2]));
    let (tickets, count) = (gpu.zeroed(4 * 24 * GROUPS as usize), 24 * GROUPS);
    let bindings = [Binding::array(counters.iter().map(Buffer::storage)), tickets.storage()];
    gpu.compute(&glsl::compile(gpu, source), &bindings, &[], [GROUPS, 1, 1]);
    let totals = counters.each_ref().map(|counter| counter.read::<u32>());
    assert_eq!(totals, [[count / 3, count * (count - 1) / 2], [count / 3, 0], [count / 3, 0]]);
    let mut tickets = tickets.read::<u32>();
    tickets.sort_unstable();
    assert_same(&tickets, &(0..count).collect::<Vec<_>>(), "tickets");
}

/// Addresses are used again, and a new allocation must not share pages with an old or a living one.
fn allocations_come_and_go(gpu: &Gpu) {
    let mut living: Vec<(Buffer<'_>, u32)> = Vec::new();
    for word in 1..=120 {
        let memory = if fastrand::bool() { Host } else { Device };
        let buffer = gpu.allocate(memory, 4 * fastrand::usize(1..2 << fastrand::u32(..17))).expect("vkAllocateMemory");
        gpu.run(|commands| _ = commands.fill(&buffer, 0, vk::WHOLE_SIZE, word));
        living.push((buffer, word));
        while living.len() > if word == 120 { 0 } else { 6 } {
            let (buffer, word) = living.swap_remove(fastrand::usize(..living.len()));
            assert_same(&buffer.read(), &vec![word; buffer.size() / 4], "words");
        }
    }
}
