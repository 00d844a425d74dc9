//! What a device offers, and how it ends.

use std::process::Command;
use std::time::Duration;
use std::{fs, mem, thread};

use scoria_harness::{Buffer, Fence, Gpu, Options, Submission, vk};
use spirv::Capability;

use super::Digits;
use crate::case::{Cases, add_functions};
use crate::glsl;

/// Each spins until the host clears `go`, which it never does.
const ENDLESS: [(&str, &str); 3] = [
    ("uniform", "while (go != 0) {}"),
    ("divergent", "if (gl_LocalInvocationID.x == 3) for (uint i = 1; i != 0; i += 2 * go) count = i;"),
    ("barrier", "while (go != 0) barrier();"),
];

pub fn add(cases: &mut Cases) {
    add_functions!(cases => vulkaninfo, validation_layers_are_heard);
    cases.add("offers_every_width_and_subgroup_operation", offers_every_width_and_subgroup_operation).scoria_only();
    cases.add("threads_end_with_the_device", threads_end_with_the_device).scoria_only();
    cases.add("freeing_memory_in_use_loses_the_device", freeing_memory_in_use_loses_the_device).scoria_only();
    for (name, code) in ENDLESS {
        cases
            .add(format!("destroyed_during_endless_{name}_loop"), move |gpu| destroyed_while_running(gpu, code))
            .scoria_only();
    }
}

fn vulkaninfo(gpu: &Gpu) {
    let run = Command::new("vulkaninfo").env_remove("DISPLAY").env_remove("WAYLAND_DISPLAY").output();
    let run = run.expect("cannot run vulkaninfo");
    assert!(run.status.success(), "{}\n{}", run.status, String::from_utf8_lossy(&run.stderr));
    assert!(String::from_utf8_lossy(&run.stdout).contains(&gpu.name()), "the device is not listed");
}

/// Every other case passes on silence, so a misuse must be shown to break it.
fn validation_layers_are_heard(gpu: &Gpu) {
    let buffer = gpu.zeroed(16);
    gpu.record(|commands| _ = commands.fill(&buffer, 2, 4, 0));
    assert!(gpu.take_messages().iter().any(|message| message.contains("VUID-vkCmdFillBuffer-dstOffset")));
}

/// The cases that need these skip when they are missing, which must not hide their loss.
fn offers_every_width_and_subgroup_operation(gpu: &Gpu) {
    use Capability::*;
    let widths = [Int8, Int16, Int64, Float16, Float64, StorageBuffer8BitAccess, StorageBuffer16BitAccess];
    let subgroups = [GroupNonUniformVote, GroupNonUniformArithmetic, GroupNonUniformBallot, GroupNonUniformShuffle];
    let missing: Vec<_> = widths.into_iter().chain(subgroups).filter(|&wanted| !glsl::has(gpu, wanted)).collect();
    // Ice Lake has no doubles, and the smallest Gen9 parts have too few threads for the largest groups.
    let is_gen9 = gpu.properties.device_type == vk::PhysicalDeviceType::INTEGRATED_GPU;
    assert!(missing.is_empty() || (is_gen9 && missing == [Float64]), "{missing:?} are missing");
    assert_eq!(gpu.features.v12.scalar_block_layout, vk::TRUE);
    assert!(gpu.properties.limits.max_compute_work_group_invocations >= if is_gen9 { 512 } else { 1024 });
}

pub(super) fn assert_usable(gpu: &Gpu) {
    let digits = Digits::new(gpu);
    gpu.run(|commands| digits.append(commands, 7));
    assert_eq!(digits.value(), 7);
}

fn threads_end_with_the_device(_: &Gpu) {
    let threads = || fs::read_dir("/proc/self/task").expect("cannot list threads").count();
    let before = threads();
    (0..5).for_each(|_| assert_usable(&Gpu::new(Options::default())));
    // The kernel lists a thread for a moment after it has been joined.
    let settled = (0..500).any(|_| {
        thread::sleep(Duration::from_millis(10));
        threads() <= before
    });
    assert!(settled, "{} threads remain, of {before} before", threads());
}

/// Starts a shader that never ends, and leaks everything that it uses but the buffer and the fence.
fn start_endless<'g>(gpu: &'g Gpu, code: &str) -> (Buffer<'g>, Fence<'g>) {
    let source = format!(
        "layout(local_size_x = 40) in;
        layout(binding = 0) volatile buffer State {{ uint go; uint count; }};
        void main() {{ {code} count = 0; }}"
    );
    let (state, fence) = (gpu.upload(&[1u32, 0]), gpu.fence());
    let set = gpu.descriptor_set(&[state.storage()]);
    let pipeline = gpu.pipeline(&glsl::compile(gpu, &source), &[&set]);
    let commands = gpu.record(|commands| _ = commands.bind(&pipeline, &[&set]).dispatch([100, 1, 1]));
    gpu.submit(&Submission::of(&commands), Some(&fence));
    assert!(!gpu.wait_for_fences(&[*fence], true, Duration::from_millis(200)), "the loop was cut short");
    mem::forget((commands, pipeline, set));
    (state, fence)
}

fn destroyed_while_running(bystander: &Gpu, code: &str) {
    let doomed = Gpu::new(Options::default());
    mem::forget(start_endless(&doomed, code));
    drop(doomed);
    assert_usable(bystander);
}

fn freeing_memory_in_use_loses_the_device(bystander: &Gpu) {
    let doomed = Gpu::new(Options::default());
    let (state, fence) = start_endless(&doomed, ENDLESS[1].1);
    drop(state);
    // SAFETY: no other thread uses the device.
    let outcome = unsafe { doomed.device.device_wait_idle() };
    assert_eq!(outcome, Err(vk::Result::ERROR_DEVICE_LOST));
    drop(fence);
    assert_usable(bystander);
}
