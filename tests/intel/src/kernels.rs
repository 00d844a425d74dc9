//! The benchmark's kernels through Vulkan, in a process that runs on the model.

use std::env;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use scoria_bench::job::{Job, Role};
use scoria_bench::kernels::{Kernel, Size};
use scoria_harness::{Buffer, DescriptorSet, Gpu};
use scoria_model_i915::Record;
use serde::{Deserialize, Serialize};

/// What one dispatch executed.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Counts {
    pub instructions: u64,
    pub memory_messages: u64,
    pub scratch_messages: u64,
}

fn count(work: impl FnOnce()) -> Result<Counts> {
    let record = Record::in_folder(Path::new(&env::var_os("SCORIA_SIM_ROOT").context("this is not the model")?));
    let before = record.summary()?.counters;
    work();
    let after = record.summary()?.counters;
    Ok(Counts {
        instructions: after.instructions - before.instructions,
        memory_messages: after.memory_messages - before.memory_messages,
        scratch_messages: after.scratch_messages - before.scratch_messages,
    })
}

pub struct Prepared<'g> {
    gpu: &'g Gpu,
    set: DescriptorSet<'g>,
    buffers: Vec<Buffer<'g>>,
    spirv: Vec<u32>,
    job: Job,
}

impl<'g> Prepared<'g> {
    pub fn new(gpu: &'g Gpu, kernel: &Kernel, size: Size) -> Self {
        let job = kernel.job(size);
        let buffers: Vec<_> = job.arguments.iter().map(|argument| gpu.upload(&argument.initial_contents())).collect();
        let bindings: Vec<_> = (job.arguments.iter().zip(&buffers))
            .map(|(argument, buffer)| if argument.role == Role::Uniform { buffer.uniform() } else { buffer.storage() })
            .collect();
        Self { gpu, set: gpu.descriptor_set(&bindings), buffers, spirv: kernel.spirv(), job }
    }

    /// Runs the kernel once, and checks its results against the benchmark's reference.
    pub fn run(&self) -> Result<Counts> {
        let (job, pipeline) = (&self.job, self.gpu.pipeline(&self.spirv, &[&self.set]));
        let counts = count(|| {
            self.gpu.run(|commands| {
                commands.bind(&pipeline, &[&self.set]).push(0, &job.push_constants).dispatch(job.groups);
            });
        });
        job.check(|binding| self.buffers[binding].read()).and(counts)
    }

    /// From `vkCreateShaderModule` to the end of `vkCreateComputePipelines`.
    pub fn time_pipeline(&mut self) -> Duration {
        const ID_BOUND: usize = 3;
        // A module that differs from all before it cannot come from a cache.
        self.spirv[ID_BOUND] += 1;
        let start = Instant::now();
        let _pipeline = self.gpu.pipeline(&self.spirv, &[&self.set]);
        start.elapsed()
    }
}
