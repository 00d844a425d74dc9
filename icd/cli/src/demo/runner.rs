//! One compute workload, set up on a device of its own.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ash::vk;

use super::device::Device;
use super::workloads::Workload;

const STAGE: vk::ShaderStageFlags = vk::ShaderStageFlags::COMPUTE;

/// Words in the device's own memory, and the mapped buffer that they came through.
struct Upload {
    local: vk::Buffer,
    staging: vk::Buffer,
    mapped: *const [u32],
}

pub struct Runner<'i> {
    pub device: Device<'i>,
    pub dispatch: vk::CommandBuffer,
    /// Copies the output to `mapped_output`.
    download: vk::CommandBuffer,
    mapped_output: *const [u32],
    pub compile_time: Duration,
}

impl<'i> Runner<'i> {
    pub fn new(device: Device<'i>, workload: &Workload) -> Result<Self> {
        let (dispatch, download, compile_time) = Default::default();
        let mut runner = Self { device, dispatch, download, mapped_output: &[], compile_time };
        let input = runner.upload(&workload.input).context("cannot make the input buffer")?;
        let wrong: Vec<_> = workload.expected.iter().map(|word| !word).collect();
        let output = runner.upload(&wrong).context("cannot make the output buffer")?;
        runner.mapped_output = output.mapped;
        runner.download = runner.record_copy(output.local, output.staging, output.mapped.len())?;
        let buffers = [input.local, output.local].map(|buffer| vk::DescriptorBufferInfo {
            buffer,
            offset: 0,
            range: vk::WHOLE_SIZE,
        });
        let write =
            vk::WriteDescriptorSet::default().descriptor_type(vk::DescriptorType::STORAGE_BUFFER).buffer_info(&buffers);
        let (layout, set) = runner.device.bind(STAGE, write).context("cannot bind the buffers")?;
        let pipeline = runner.compile(workload.spirv, layout).context("cannot compile the shader")?;
        runner.dispatch = runner.record_dispatch(workload, pipeline, layout, set)?;
        Ok(runner)
    }

    pub fn output(&mut self) -> Result<&[u32]> {
        self.device.execute(self.download)?;
        // SAFETY: the memory is mapped until `self` is dropped, and nothing runs while `self` is borrowed.
        Ok(unsafe { &*self.mapped_output })
    }

    fn upload(&mut self, words: &[u32]) -> Result<Upload> {
        let (local, _) = self.device.buffer(size_of_val(words), vk::MemoryPropertyFlags::DEVICE_LOCAL)?;
        let (staging, mapped) = self.device.staging(words)?;
        let copy = self.record_copy(staging, local, words.len())?;
        self.device.execute(copy).map(|()| Upload { local, staging, mapped })
    }

    fn compile(&mut self, spirv: &[u8], layout: vk::PipelineLayout) -> Result<vk::Pipeline> {
        let start = Instant::now();
        let info = vk::ComputePipelineCreateInfo::default().stage(self.device.stage(STAGE, spirv)?).layout(layout);
        // SAFETY: the module fits `layout`.
        let pipelines = unsafe { self.device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None) };
        self.compile_time = start.elapsed();
        Ok(self.device.own(pipelines.map_err(|(_, error)| error)?[0], ash::Device::destroy_pipeline))
    }

    fn record_copy(&mut self, from: vk::Buffer, to: vk::Buffer, words: usize) -> Result<vk::CommandBuffer> {
        let regions = [vk::BufferCopy::default().size((words * size_of::<u32>()) as u64)];
        // SAFETY: both buffers are live ones of this device, and that long.
        self.device.record(|device, commands| unsafe { device.cmd_copy_buffer(commands, from, to, &regions) })
    }

    fn record_dispatch(
        &mut self,
        workload: &Workload,
        pipeline: vk::Pipeline,
        layout: vk::PipelineLayout,
        set: vk::DescriptorSet,
    ) -> Result<vk::CommandBuffer> {
        let (compute, [across, down]) = (vk::PipelineBindPoint::COMPUTE, workload.groups);
        // SAFETY: every handle is a live one of this device, and all that the shader uses is bound before it runs.
        self.device.record(|device, commands| unsafe {
            device.cmd_bind_pipeline(commands, compute, pipeline);
            device.cmd_bind_descriptor_sets(commands, compute, layout, 0, &[set], &[]);
            device.cmd_push_constants(commands, layout, STAGE, 0, &workload.size.to_ne_bytes());
            device.cmd_dispatch(commands, across, down, 1);
        })
    }
}
