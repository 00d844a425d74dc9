//! Small pieces of work that several subjects need.

use std::mem;

use scoria_harness::{Fence, Gpu, Memory, Options, Submission, is_full_run, vk};
use scoria_suite::case::{assert_same, is_on_a_model, require};
use scoria_suite::glsl;

pub fn new_gpu() -> Gpu {
    Gpu::new(Options::default())
}

pub fn require_cpu(gpu: &Gpu) {
    require(gpu.properties.device_type == vk::PhysicalDeviceType::CPU, "the cpu device");
}

/// How often to repeat something that ought to be done `full` times.
pub fn rounds(full: u32) -> u32 {
    match (is_on_a_model(), is_full_run()) {
        (true, _) => 3,
        (_, true) => full,
        _ => full / 25,
    }
}

/// Runs a dispatch that is worth sharing between threads, and checks it.
pub fn assert_computes(gpu: &Gpu) {
    let source = "layout(local_size_x = 16) in;
        layout(binding = 0) buffer Words { uint words[]; };
        void main() { uint i = gl_GlobalInvocationID.x; for (uint n = 0; n < i % 7; n++) words[i] += i; }";
    let words = gpu.zeroed(4 * 16 * 64);
    gpu.compute(&glsl::compile(gpu, source), &[words.storage()], &[], [64, 1, 1]);
    assert_same(&words.read(), &(0..16 * 64).map(|i: u32| i % 7 * i).collect::<Vec<_>>(), "words");
}

/// Submits a shader that never ends, and leaks all that it uses.
pub fn start_endless(gpu: &Gpu) -> Fence<'_> {
    let source = "layout(local_size_x = 16) in;
        layout(binding = 0) volatile buffer State { uint go; };
        void main() { while (go != 0) {} }";
    let (state, fence) = (gpu.upload_to(Memory::Host, &[1u32]), gpu.fence());
    let set = gpu.descriptor_set(&[state.storage()]);
    let pipeline = gpu.pipeline(&glsl::compile(gpu, source), &[&set]);
    let commands = gpu.record(|commands| _ = commands.bind(&pipeline, &[&set]).dispatch([8, 1, 1]));
    gpu.submit(&Submission::of(&commands), Some(&fence));
    mem::forget((commands, pipeline, set, state));
    fence
}
