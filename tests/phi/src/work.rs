//! Vulkan work for a card to be in the middle of.

use std::time::{Duration, Instant};

use scoria_harness::{Buffer, Commands, DescriptorSet, Fence, Gpu, Memory, Options, Pipeline, Submission, shader, vk};

/// Well under the 30 seconds for which SCIF itself would wait, and far over what a busy machine needs.
pub const PROMPTLY: Duration = Duration::from_secs(20);

pub fn open() -> Result<Gpu, vk::Result> {
    promptly(|| Gpu::try_new(Options::default()))
}

#[track_caller]
pub fn promptly<T>(work: impl FnOnce() -> T) -> T {
    let (start, result) = (Instant::now(), work());
    assert!(start.elapsed() < PROMPTLY, "it took {:?}", start.elapsed());
    result
}

/// A recorded dispatch over one descriptor set.
pub struct Dispatch<'g> {
    pub commands: Commands<'g>,
    pub pipeline: Pipeline<'g>,
    pub set: DescriptorSet<'g>,
}

impl<'g> Dispatch<'g> {
    /// `source` has no `#version` line. Its bindings are the buffers, as storage buffers.
    pub fn new(gpu: &'g Gpu, source: &str, buffers: &[&Buffer<'_>], groups: u32) -> Self {
        let set = gpu.descriptor_set(&buffers.iter().map(|buffer| buffer.storage()).collect::<Vec<_>>());
        let pipeline = gpu.pipeline(&shader::glsl(&format!("#version 460\n{source}")), &[&set]);
        let commands = gpu.record(|commands| _ = commands.bind(&pipeline, &[&set]).dispatch([groups, 1, 1]));
        Self { commands, pipeline, set }
    }
}

/// Submits, and waits with no limit, so that only the driver can end the wait.
pub fn finish(gpu: &Gpu, submission: &Submission) -> Result<(), vk::Result> {
    let fence = gpu.fence();
    promptly(|| gpu.try_submit(submission, Some(&fence)).and_then(|()| fence.try_wait(Duration::MAX)))
}

/// Words that go to the card, through a kernel, and back.
pub struct RoundTrip<'g> {
    gpu: &'g Gpu,
    copies: [Commands<'g>; 2],
    dispatch: Dispatch<'g>,
    buffers: [Buffer<'g>; 3],
}

impl<'g> RoundTrip<'g> {
    const GROUPS: u32 = 500;
    const WORDS: u32 = 64 * RoundTrip::GROUPS;

    pub fn new(gpu: &'g Gpu) -> Self {
        let source = "layout(local_size_x = 64) in;
            layout(binding = 0) buffer Data { uint words[]; };
            void main() { words[gl_GlobalInvocationID.x] *= gl_GlobalInvocationID.x; }";
        let bytes = 4 * Self::WORDS as usize;
        let buffers = [Memory::Host, Memory::Device, Memory::Host].map(|memory| gpu.allocate(memory, bytes).unwrap());
        let whole = [vk::BufferCopy::default().size(bytes as u64)];
        let copies = [0, 1].map(|i| gpu.record(|commands| _ = commands.copy(&buffers[i], &buffers[i + 1], &whole)));
        Self { gpu, copies, dispatch: Dispatch::new(gpu, source, &[&buffers[1]], Self::GROUPS), buffers }
    }

    /// The driver may report a failure, but it may not report success without the right answer.
    pub fn run(&self, salt: u32) -> Result<(), vk::Result> {
        self.buffers[0].write(&(0..Self::WORDS).map(|i| i ^ salt).collect::<Vec<_>>());
        finish(self.gpu, &Submission::of(&self.copies[0]).then(&self.dispatch.commands).then(&self.copies[1]))?;
        let expected = (0..Self::WORDS).map(|i| (i ^ salt).wrapping_mul(i));
        assert!(self.buffers[2].read::<u32>().into_iter().eq(expected), "success was reported, with wrong results");
        Ok(())
    }
}

#[track_caller]
pub fn assert_works(gpu: &Gpu) {
    assert_eq!(RoundTrip::new(gpu).run(0x5eed), Ok(()));
}

/// A kernel that has started, and runs until it is released.
pub struct Running<'g> {
    pub fence: Fence<'g>,
    _dispatch: Dispatch<'g>,
    state: Buffer<'g>,
}

impl<'g> Running<'g> {
    pub fn start(gpu: &'g Gpu) -> Self {
        let source = "layout(binding = 0) volatile buffer State { uint is_held; uint has_started; uint has_ended; };
            void main() { has_started = 1; while (is_held != 0) {} has_ended = 1; }";
        let (state, fence) = (gpu.upload_to(Memory::Host, &[1u32, 0, 0]), gpu.fence());
        let dispatch = Dispatch::new(gpu, source, &[&state], 1);
        gpu.submit(&Submission::of(&dispatch.commands), Some(&fence));
        crate::eventually(|| state.read::<u32>()[1] == 1);
        Self { fence, _dispatch: dispatch, state }
    }

    /// Lets the kernel end, which it must then do.
    #[track_caller]
    pub fn release(self) {
        self.state.write(&[0u32]);
        assert_eq!((self.fence.try_wait(PROMPTLY), self.state.read::<u32>()[2]), (Ok(()), 1));
    }
}
