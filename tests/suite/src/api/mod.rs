//! The Vulkan calls around a shader.

mod aliases;
mod commands;
mod descriptors;
mod device;
mod extensions;
mod memory_types;
mod refusals;
mod synchronisation;
mod threads;

use scoria_harness::{Buffer, Commands, DescriptorSet, Gpu, Memory, Pipeline};

use crate::case::Cases;
use crate::glsl;

pub fn add(cases: &mut Cases) {
    descriptors::add(cases.subject("descriptors").in_each_memory());
    commands::add(cases.subject("commands").in_each_memory());
    aliases::add(cases.subject("aliases").in_each_memory());
    extensions::add(cases.subject("optional").in_each_memory());
    memory_types::add(cases.subject("memory_types"));
    synchronisation::add(cases.subject("synchronisation"));
    threads::add(cases.subject("threads"));
    device::add(cases.subject("device"));
    refusals::add(cases.subject("refusals"));
}

/// A number to which dispatches append decimal digits, so that it shows which of them ran, and in what order.
struct Digits<'g> {
    pipeline: Pipeline<'g>,
    set: DescriptorSet<'g>,
    buffer: Buffer<'g>,
}

impl<'g> Digits<'g> {
    const SOURCE: &'static str = "layout(local_size_x = 40) in;
        layout(binding = 0) buffer Copies { uint copies[]; };
        layout(push_constant) uniform Params { uint digit; };
        void main() { copies[gl_GlobalInvocationID.x] = copies[gl_GlobalInvocationID.x] * 10 + digit; }";
    const GROUPS: u32 = 50;
    const BYTES: usize = 4 * 40 * Digits::GROUPS as usize;

    fn new(gpu: &'g Gpu) -> Self {
        Self::over(gpu, gpu.zeroed(Self::BYTES))
    }

    /// One whose value can be read while the queue is held up.
    fn mapped(gpu: &'g Gpu) -> Self {
        Self::over(gpu, gpu.upload_to(Memory::Host, &[0u8; Digits::BYTES]))
    }

    fn over(gpu: &'g Gpu, buffer: Buffer<'g>) -> Self {
        let set = gpu.descriptor_set(&[buffer.storage()]);
        Self { pipeline: gpu.pipeline(&glsl::compile(gpu, Self::SOURCE), &[&set]), set, buffer }
    }

    fn append(&self, commands: &mut Commands<'_>, digit: u32) {
        commands.bind(&self.pipeline, &[&self.set]).push(0, &[digit]).dispatch([Self::GROUPS, 1, 1]).barrier();
    }

    fn appending(&self, gpu: &'g Gpu, digit: u32) -> Commands<'g> {
        gpu.record(|commands| self.append(commands, digit))
    }

    #[track_caller]
    fn value(&self) -> u32 {
        let copies = self.buffer.read::<u32>();
        assert!(copies.iter().all(|&copy| copy == copies[0]), "a dispatch ran only in part");
        copies[0]
    }
}
