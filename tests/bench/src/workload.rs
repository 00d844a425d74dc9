//! The things that are timed: the same Vulkan calls on every driver.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use scoria_bench::job::{Job, Role};
use scoria_bench::kernels::{KERNELS, Kernel, Size};
use scoria_harness::{Buffer, Commands, DescriptorSet, Fence, Gpu, Pipeline, Submission, shader, vk};
use serde::{Deserialize, Serialize};

use crate::images::{IMAGE_ROWS, NewState, STATES};
use crate::scenes::{self, Frames, SCENES};
use crate::worker::Failure;

const CALLS: u32 = 10_000;

/// Names a workload. An index is a place in [`KERNELS`], [`IMAGE_ROWS`], [`STATES`] or [`SCENES`].
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Task {
    Kernel(usize, Size),
    FirstResult(usize),
    EmptySubmit,
    Dispatches,
    Recording,
    DescriptorUpdates,
    Copy(usize),
    Fill(usize),
    Image(usize, Size),
    NewState(usize),
    Scene(usize, Size),
    FirstFrame(usize),
    /// One draw of this many million triangles.
    Triangles(u32),
}

/// A workload, or what the device lacks for it.
pub type Prepared<'g> = Result<Box<dyn Workload + 'g>, Failure>;

pub const OVERHEADS: &[(&str, Task)] = &[
    ("empty submit and wait", Task::EmptySubmit),
    ("run 10,000 dispatches", Task::Dispatches),
    ("record 10,000 dispatches", Task::Recording),
    ("10,000 descriptor updates", Task::DescriptorUpdates),
    ("copy 4 KiB", Task::Copy(4 << 10)),
    ("copy 64 MiB", Task::Copy(64 << 20)),
    ("fill 4 KiB", Task::Fill(4 << 10)),
    ("fill 64 MiB", Task::Fill(64 << 20)),
];

impl Task {
    fn kernel(self) -> Option<&'static Kernel> {
        match self {
            Self::Kernel(index, _) | Self::FirstResult(index) => Some(&KERNELS[index]),
            _ => None,
        }
    }

    pub fn draws(self) -> bool {
        matches!(self, Self::Scene(..) | Self::FirstFrame(_) | Self::Triangles(_))
    }

    pub fn prepare(self, gpu: &Gpu) -> Prepared<'_> {
        if let Some(feature) = self.kernel().and_then(|kernel| kernel.missing_feature(&gpu.features)) {
            return Err(Failure::Lacks(feature.into()));
        }
        if self.draws() && !gpu.draws() {
            return Err(Failure::Lacks("drawing".into()));
        }
        Ok(match self {
            Self::Kernel(index, size) => Box::new(Dispatch::new(gpu, &KERNELS[index], size)),
            Self::FirstResult(index) => Box::new(FirstResult(Dispatch::new(gpu, &KERNELS[index], Size::Small))),
            Self::EmptySubmit => Box::new(Batch::new(gpu, |_| {})),
            Self::Dispatches | Self::Recording | Self::DescriptorUpdates => Box::new(Tiny::new(gpu, self)),
            Self::Copy(bytes) => Box::new(Transfer::copy(gpu, bytes)),
            Self::Fill(bytes) => Box::new(Transfer::fill(gpu, bytes)),
            Self::Image(index, size) => (IMAGE_ROWS[index].prepare)(gpu, size)?,
            Self::NewState(index) => NewState::prepare(gpu, STATES[index].1)?,
            Self::Scene(index, size) => Box::new(Frames::steady(SCENES[index].1(gpu, size))),
            Self::FirstFrame(index) => Box::new(Frames::first(SCENES[index].1(gpu, Size::Small))),
            Self::Triangles(millions) => Box::new(Frames::steady(scenes::sheets(gpu, millions))),
        })
    }
}

pub trait Workload {
    /// Runs once, and says how long the part of interest took.
    fn run(&mut self) -> Duration;

    /// Runs once from the initial state, and judges the result.
    fn check(&mut self) -> Result<()>;

    /// Writes what the last check drew as a PNG, for a peer to judge.
    fn save(&self, _: &Path) -> Result<()> {
        bail!("nothing was drawn")
    }
}

/// A module that differs from all before it cannot come from a cache.
pub fn make_new(spirv: &mut [u32]) {
    const ID_BOUND: usize = 3;
    spirv[ID_BOUND] += 1;
}

pub fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// Recorded commands, timed from submission to the end of the wait.
pub struct Batch<'g> {
    pub gpu: &'g Gpu,
    pub commands: Commands<'g>,
    fence: Fence<'g>,
}

impl<'g> Batch<'g> {
    pub fn new(gpu: &'g Gpu, record: impl FnOnce(&mut Commands<'_>)) -> Self {
        Self { gpu, commands: gpu.record(record), fence: gpu.fence() }
    }
}

impl Workload for Batch<'_> {
    fn run(&mut self) -> Duration {
        let submission = Submission::of(&self.commands);
        self.fence.reset();
        timed(|| {
            self.gpu.submit(&submission, Some(&self.fence));
            self.fence.wait();
        })
    }

    fn check(&mut self) -> Result<()> {
        self.run();
        ensure!(self.fence.is_signalled(), "the fence is not signalled after the wait");
        Ok(())
    }
}

struct Dispatch<'g> {
    batch: Batch<'g>,
    pipeline: Option<Pipeline<'g>>,
    set: DescriptorSet<'g>,
    buffers: Vec<Buffer<'g>>,
    spirv: Vec<u32>,
    job: Job,
}

impl<'g> Dispatch<'g> {
    fn new(gpu: &'g Gpu, kernel: &Kernel, size: Size) -> Self {
        let job = kernel.job(size);
        let buffers: Vec<_> = job.arguments.iter().map(|argument| gpu.upload(&argument.contents)).collect();
        let bindings: Vec<_> = (job.arguments.iter().zip(&buffers))
            .map(|(argument, buffer)| if argument.role == Role::Uniform { buffer.uniform() } else { buffer.storage() })
            .collect();
        let set = gpu.descriptor_set(&bindings);
        Self { batch: Batch::new(gpu, |_| {}), pipeline: None, set, buffers, spirv: kernel.spirv(), job }
    }

    fn compile_and_record(&mut self) {
        let pipeline = self.pipeline.insert(self.batch.gpu.pipeline(&self.spirv, &[&self.set]));
        self.batch.commands.rerecord(|commands| {
            for (argument, buffer) in self.job.arguments.iter().zip(&self.buffers) {
                if argument.role == Role::Cleared {
                    commands.fill(buffer, 0, vk::WHOLE_SIZE, 0).barrier();
                }
            }
            commands.bind(pipeline, &[&self.set]).push(0, &self.job.push_constants).dispatch(self.job.groups);
        });
    }
}

impl Workload for Dispatch<'_> {
    fn run(&mut self) -> Duration {
        if self.pipeline.is_none() {
            self.compile_and_record();
        }
        self.batch.run()
    }

    fn check(&mut self) -> Result<()> {
        self.job.arguments.iter().zip(&self.buffers).for_each(|(argument, buffer)| buffer.write(&argument.contents));
        self.run();
        self.job.check(|binding| self.buffers[binding].read())
    }
}

/// From `vkCreateShaderModule` to the end of the first wait, since a driver may put off compiling until then.
struct FirstResult<'g>(Dispatch<'g>);

impl Workload for FirstResult<'_> {
    fn run(&mut self) -> Duration {
        self.0.pipeline = None;
        make_new(&mut self.0.spirv);
        timed(|| _ = self.0.run())
    }

    fn check(&mut self) -> Result<()> {
        self.0.check()
    }
}

/// Many one-group dispatches that depend on each other. `task` says which step in their life is timed.
struct Tiny<'g> {
    task: Task,
    batch: Batch<'g>,
    pipeline: Pipeline<'g>,
    set: DescriptorSet<'g>,
    decoy: Buffer<'g>,
    totals: Buffer<'g>,
}

impl<'g> Tiny<'g> {
    const LANES: usize = 64;

    fn new(gpu: &'g Gpu, task: Task) -> Self {
        let [decoy, totals] = [(); 2].map(|()| gpu.upload(&[0u32; Self::LANES]));
        let set = gpu.descriptor_set(&[decoy.storage()]);
        let pipeline = gpu.pipeline(&shader::glsl_for("vulkan1.1", include_str!("../kernels/tiny.comp")), &[&set]);
        Self { task, batch: Batch::new(gpu, |_| {}), pipeline, set, decoy, totals }
    }

    fn update_descriptors(&self) {
        let bindings = [self.decoy.storage(), self.totals.storage()];
        bindings.iter().cycle().take(CALLS as usize).for_each(|binding| self.set.update(0, 0, binding));
    }

    fn record(&mut self) {
        self.batch.commands.rerecord(|commands| {
            for amount in 1..=CALLS {
                commands.bind(&self.pipeline, &[&self.set]).push(0, &[amount]).dispatch([1, 1, 1]).barrier();
            }
        });
    }
}

impl Workload for Tiny<'_> {
    fn run(&mut self) -> Duration {
        match self.task {
            Task::DescriptorUpdates => timed(|| self.update_descriptors()),
            Task::Recording => timed(|| self.record()),
            _ => self.batch.run(),
        }
    }

    fn check(&mut self) -> Result<()> {
        self.totals.write(&[0u32; Self::LANES]);
        self.update_descriptors();
        self.record();
        self.batch.run();
        ensure!(self.totals.read::<u32>() == [CALLS * (CALLS + 1) / 2; Self::LANES], "wrong totals");
        Ok(())
    }
}

pub struct Transfer<'g> {
    batch: Batch<'g>,
    target: Buffer<'g>,
    _source: Option<Buffer<'g>>,
    expected: Vec<u32>,
}

impl<'g> Transfer<'g> {
    fn copy(gpu: &'g Gpu, bytes: usize) -> Self {
        let expected: Vec<_> = (1..=bytes as u32 / 4).collect();
        let (source, target) = (gpu.upload(&expected), gpu.zeroed(bytes));
        let region = vk::BufferCopy::default().size(bytes as u64);
        let batch = Batch::new(gpu, |commands| _ = commands.copy(&source, &target, &[region]));
        Self { batch, target, _source: Some(source), expected }
    }

    pub fn fill(gpu: &'g Gpu, bytes: usize) -> Self {
        let (target, word) = (gpu.zeroed(bytes), 1f32.to_bits());
        let batch = Batch::new(gpu, |commands| _ = commands.fill(&target, 0, vk::WHOLE_SIZE, word));
        Self { batch, target, _source: None, expected: vec![word; bytes / 4] }
    }
}

impl Workload for Transfer<'_> {
    fn run(&mut self) -> Duration {
        self.batch.run()
    }

    fn check(&mut self) -> Result<()> {
        self.target.write(&vec![0u32; self.expected.len()]);
        self.batch.run();
        ensure!(self.target.read::<u32>() == self.expected, "wrong contents");
        Ok(())
    }
}
