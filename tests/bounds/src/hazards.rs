//! Shaders and calls that have bitten the users of other drivers.

use std::mem;
use std::time::{Duration, Instant};

use scoria_harness::{Gpu, Memory, Specialisation, Submission, vk};
use scoria_suite::case::{Cases, assert_same};
use scoria_suite::glsl;

use crate::process::cost_of;
use crate::work::{assert_computes, new_gpu, start_endless};

const STORE_PUSHED: &str = "layout(local_size_x = 1) in;
    layout(binding = 0) buffer Result { uint result; };
    layout(push_constant) uniform Params { uint pushed; };
    void main() { result = pushed; }";

pub fn add(cases: &mut Cases) {
    const FOREIGN: &[&str] = &["another device"];
    cases.add("counting_far", counting_far).scoria_only();
    cases.add("last_word_of_256_mib", last_word_of_256_mib).scoria_only();
    cases.add("subgroup_sizes_agree", subgroup_sizes_agree).scoria_only();
    for kind in ["int8_t", "int16_t", "int", "int64_t"] {
        cases.add(format!("undefined_arithmetic::{kind}"), move |gpu| undefined_arithmetic(gpu, kind)).scoria_only();
    }
    cases.add_alone("endless_shader", endless_shader);
    cases.add("id_bound_of_four_billion", id_bound_of_four_billion).scoria_only().logs(&["id bound"]);
    cases.add("absurd_allocations", absurd_allocations).scoria_only();
    cases.add("ten_thousand_waiting_submissions", ten_thousand_waiting_submissions).scoria_only();
    cases.add("foreign_objects_in_commands", foreign_objects_in_commands).scoria_only().logs(FOREIGN);
    cases.add("foreign_buffer_in_a_set", foreign_buffer_in_a_set).scoria_only().logs(FOREIGN);
    cases.add("foreign_objects_in_calls", foreign_objects_in_calls).scoria_only().logs(FOREIGN);
    cases.add("undeclared_push_constants", undeclared_push_constants).scoria_only().logs(&["the layout declares"]);
}

/// Every step reads memory, so that no compiler can work the count out.
fn counting_far(gpu: &Gpu) {
    let flat = "for (uint i = 0; i < 200000; i++)";
    let nested = "for (uint i = 0; i < 2; i++) for (uint j = 0; j < 400; j++) for (uint k = 0; k < 250; k++)";
    for loops in [flat, nested] {
        let source = format!(
            "layout(local_size_x = 1) in;
            layout(binding = 0) buffer State {{ uint ones[2]; uint result; }};
            void main() {{ uint count = 0; {loops} count += ones[count & 1]; result = count; }}"
        );
        let state = gpu.upload_to(Memory::Device, &[1u32, 1, 0]);
        gpu.compute(&glsl::compile(gpu, &source), &[state.storage()], &[], [1; 3]);
        assert_eq!(state.read::<u32>()[2], 200_000, "{loops}");
    }
}

fn last_word_of_256_mib(gpu: &Gpu) {
    const BYTES: u64 = 256 << 20;
    let source = "layout(local_size_x = 1) in;
        layout(binding = 0) buffer Words { uint words[]; };
        void main() { words[words.length() - 1] = words.length(); }";
    let (long, copy) = (gpu.allocate(Memory::Device, BYTES as usize).unwrap(), gpu.zeroed(4));
    gpu.compute(&glsl::compile(gpu, source), &[long.storage()], &[], [1; 3]);
    gpu.run(|commands| _ = commands.copy(&long, &copy, &[vk::BufferCopy::default().src_offset(BYTES - 4).size(4)]));
    assert_eq!(copy.read::<u32>(), [BYTES as u32 / 4]);
}

fn subgroup_sizes_agree(gpu: &Gpu) {
    let reported = gpu.subgroup.subgroup_size;
    for group in [32, 64, 256] {
        let source = format!(
            "layout(local_size_x = {group}) in;
            layout(binding = 0) buffer Seen {{ uvec4 seen[]; }};
            void main() {{ seen[gl_GlobalInvocationID.x] = uvec4(gl_SubgroupSize, gl_NumSubgroups, subgroupAdd(1), 0); }}"
        );
        let seen = gpu.zeroed(16 * 2 * group as usize);
        gpu.compute(&glsl::compile(gpu, &source), &[seen.storage()], &[], [2, 1, 1]);
        assert_same(&seen.read(), &vec![[reported, group / reported, reported, 0]; 2 * group as usize], "sizes");
    }
}

/// With operands that vary, that are uniform and that are constant. Any value will do, if the shader goes on.
fn undefined_arithmetic(gpu: &Gpu, kind: &str) {
    let source = format!(
        "#define T {kind}
        #define U u{kind}
        #define LEAST (T(1) << (8 * T(WIDTH) - 1))
        #define ALL(a, b) (a / b ^ a % b ^ T(U(a) / U(b)) ^ T(U(a) % U(b)) ^ a << b ^ a >> b ^ T(U(a) >> U(b)))
        #define EACH(zero) T minus = zero - T(1), least = zero + T(LEAST), far = zero + T(100); \\
            bits ^= ALL(least, zero) ^ ALL(least, minus) ^ ALL(minus, far) ^ ALL(zero, zero);
        layout(local_size_x = 20) in;
        layout(binding = 0) buffer Words {{ uvec2 words[]; }};
        layout(push_constant) uniform Params {{ uint pushed; }};
        void main() {{
            uint i = gl_LocalInvocationID.x;
            T bits = T(0), varied = T(words[i].x), shared_by_all = T(pushed), known = T(0);
            {{ EACH(varied) }} {{ EACH(shared_by_all) }} {{ EACH(known) }}
            words[i] = uvec2(uint(bits) ^ uint(bits >> (4 * WIDTH)), i + 1);
        }}"
    );
    let bits: u32 = kind.trim_matches(|letter: char| !letter.is_ascii_digit()).parse().unwrap_or(32);
    let words = gpu.zeroed(8 * 20);
    gpu.compute(
        &glsl::compile(gpu, &source.replace("WIDTH", &(bits / 8).to_string())),
        &[words.storage()],
        &[0],
        [1; 3],
    );
    assert!(words.read::<[u32; 2]>().iter().map(|pair| pair[1]).eq(1..=20));
}

fn endless_shader() {
    let gpu = new_gpu();
    let fence = start_endless(&gpu);
    assert_eq!(fence.try_wait(Duration::from_millis(50)), Err(vk::Result::TIMEOUT));
    mem::forget(fence);
    let start = Instant::now();
    drop(gpu);
    assert!(start.elapsed() < Duration::from_secs(2), "destruction took {:?}", start.elapsed());
}

fn id_bound_of_four_billion(gpu: &Gpu) {
    let (mut words, result) = (glsl::compile(gpu, STORE_PUSHED), gpu.zeroed(4));
    words[3] = 4_000_000_000;
    let set = gpu.descriptor_set(&[result.storage()]);
    let (time, bytes) = cost_of(|| assert!(gpu.try_pipeline(&words, &[&set], &Specialisation::default()).is_err()));
    assert!(time < Duration::from_millis(100) && bytes < 16 << 20, "{time:?} and {bytes} bytes");
}

fn absurd_allocations(gpu: &Gpu) {
    for index in 0..gpu.memory.memory_type_count {
        let heap = gpu.memory.memory_heaps[gpu.memory.memory_types[index as usize].heap_index as usize];
        for bytes in [heap.size + 1, 1 << 50, u64::MAX - 15] {
            let info = vk::MemoryAllocateInfo::default().memory_type_index(index).allocation_size(bytes);
            // SAFETY: the device is alive.
            let memory = unsafe { gpu.device.allocate_memory(&info, None) };
            assert_eq!(memory, Err(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY), "{bytes} bytes");
        }
    }
    assert_computes(gpu);
}

fn ten_thousand_waiting_submissions(gpu: &Gpu) {
    const COUNT: u64 = 10_000;
    let (gate, done, log) = (gpu.timeline(0), gpu.timeline(0), gpu.upload_to(Memory::Host, &[0u32; 100]));
    let record = |at: u64| gpu.record(|commands| _ = commands.update(&log, 4 * at, &[1]));
    let all: Vec<_> = (0..100).map(record).collect();
    for value in 1..=COUNT {
        let batch = all.get(value as usize / 100).filter(|_| value % 100 == 1).map(Submission::of);
        gpu.submit(&batch.unwrap_or_default().wait(&gate, value).signal(&done, value), None);
    }
    assert_eq!((done.value(), log.read::<u32>()), (0, vec![0; 100]));
    gate.signal(COUNT);
    assert!(gpu.wait_for_timelines(&[(&done, COUNT)], true, Duration::MAX));
    assert_eq!(log.read::<u32>(), [1; 100]);
}

fn foreign_objects_in_commands(gpu: &Gpu) {
    let other = new_gpu();
    let [own, foreign] = [gpu, &other].map(|gpu| gpu.upload(&[7u32]));
    let [own_set, foreign_set] = [(gpu, &own), (&other, &foreign)].map(|(gpu, to)| gpu.descriptor_set(&[to.storage()]));
    let own_pipeline = gpu.pipeline(&glsl::compile(gpu, STORE_PUSHED), &[&own_set]);
    let foreign_pipeline = other.pipeline(&glsl::compile(gpu, &STORE_PUSHED.replace("= pushed", "= 1")), &[&own_set]);
    let (event, secondary) = (other.event(), other.record_secondary(|commands| _ = commands.fill(&foreign, 0, 4, 2)));
    gpu.run(|commands| {
        commands.fill(&foreign, 0, 4, 3).copy(&own, &foreign, &[vk::BufferCopy::default().size(4)]);
        commands.set_event(&event).execute(&[&secondary]);
        commands.bind(&own_pipeline, &[&own_set]).bind(&foreign_pipeline, &[&foreign_set]);
        commands.push(0, &[9u32]).dispatch([1; 3]);
    });
    assert_eq!((own.read::<u32>(), foreign.read::<u32>(), event.is_set()), (vec![9], vec![7], false));
}

fn foreign_buffer_in_a_set(gpu: &Gpu) {
    let other = new_gpu();
    let foreign = other.upload(&[7u32]);
    gpu.compute(&glsl::compile(gpu, STORE_PUSHED), &[foreign.storage()], &[9], [1; 3]);
    assert_eq!(foreign.read::<u32>(), [7]);
}

fn foreign_objects_in_calls(gpu: &Gpu) {
    let other = new_gpu();
    let (commands, timeline, fence) = (other.record(|_| {}), other.timeline(0), other.fence());
    let refused = Err(vk::Result::ERROR_UNKNOWN);
    assert_eq!(gpu.try_submit(&Submission::of(&commands), None), refused);
    assert_eq!(gpu.try_submit(&Submission::default().wait(&timeline, 1), None), refused);
    assert_eq!(gpu.try_submit(&Submission::default().signal(&timeline, 1), None), refused);
    assert_eq!(gpu.try_submit(&Submission::default(), Some(&fence)), refused);
    // SAFETY: the fence is alive, and Scoria promises to leave it so.
    unsafe {
        assert_eq!(gpu.device.wait_for_fences(&[*fence], true, u64::MAX), refused);
        gpu.device.destroy_fence(*fence, None);
    }
    assert!(timeline.value() == 0 && !fence.is_signalled());
    [gpu, &other].into_iter().for_each(assert_computes);
}

/// The layout declares 128 bytes.
fn undeclared_push_constants(gpu: &Gpu) {
    let result = gpu.zeroed(4);
    let set = gpu.descriptor_set(&[result.storage()]);
    let pipeline = gpu.pipeline(&glsl::compile(gpu, STORE_PUSHED), &[&set]);
    gpu.run(|commands| {
        commands.bind(&pipeline, &[&set]).push(0, &[9u32; 32]);
        for (offset, words) in [(0, 33), (128, 1), (252, 2), (0, 1 << 16), (1 << 31, 1), (u32::MAX - 3, 2)] {
            commands.push(offset, &vec![1u32; words]);
        }
        commands.dispatch([1; 3]);
    });
    assert_eq!(result.read::<u32>(), [9]);
}
