//! One workload, set up on a device of its own.

use std::io::Cursor;
use std::slice;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ash::vk;

use super::workloads::Workload;
use crate::driver::Instance;

const STAGE: vk::ShaderStageFlags = vk::ShaderStageFlags::COMPUTE;
const STORAGE: vk::DescriptorType = vk::DescriptorType::STORAGE_BUFFER;

type Destroy<T> = unsafe fn(&ash::Device, T, Option<&vk::AllocationCallbacks<'_>>);
type Cleanup = Box<dyn FnOnce(&ash::Device)>;

/// Words in the device's own memory, and the mapped buffer that they came through.
struct Upload {
    local: vk::Buffer,
    staging: vk::Buffer,
    mapped: *const [u32],
}

pub struct Runner<'i> {
    instance: &'i Instance,
    physical: vk::PhysicalDevice,
    device: ash::Device,
    /// In the order in which the objects were made.
    cleanups: Vec<Cleanup>,
    dispatch: vk::CommandBuffer,
    /// Copies the output to `mapped_output`.
    download: vk::CommandBuffer,
    mapped_output: *const [u32],
    pub compile_time: Duration,
}

impl<'i> Runner<'i> {
    pub fn new(instance: &'i Instance, physical: vk::PhysicalDevice, workload: &Workload) -> Result<Self> {
        let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
        let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues);
        // SAFETY: this asks for nothing but one queue of the first family.
        let device = unsafe { instance.create_device(physical, &info, None) }.context("cannot create the device")?;
        let (cleanups, dispatch, download, compile_time) = Default::default();
        let mut runner =
            Self { instance, physical, device, cleanups, dispatch, download, mapped_output: &[], compile_time };
        let input = runner.upload(&workload.input).context("cannot make the input buffer")?;
        let wrong: Vec<_> = workload.expected.iter().map(|word| !word).collect();
        let output = runner.upload(&wrong).context("cannot make the output buffer")?;
        runner.mapped_output = output.mapped;
        runner.download = runner.record_copy(output.local, output.staging, output.mapped.len())?;
        let (layout, set) = runner.bind([input.local, output.local]).context("cannot bind the buffers")?;
        let pipeline = runner.compile(workload.spirv, layout).context("cannot compile the shader")?;
        runner.dispatch = runner.record_dispatch(workload, pipeline, layout, set)?;
        Ok(runner)
    }

    /// Runs the workload once, and gives the time that took.
    pub fn run(&self) -> Result<Duration> {
        let start = Instant::now();
        self.execute(self.dispatch).map(|()| start.elapsed())
    }

    pub fn output(&mut self) -> Result<&[u32]> {
        self.execute(self.download)?;
        // SAFETY: the memory is mapped until `self` is dropped, and nothing runs while `self` is borrowed.
        Ok(unsafe { &*self.mapped_output })
    }

    fn execute(&self, commands: vk::CommandBuffer) -> Result<()> {
        let submit = vk::SubmitInfo::default().command_buffers(slice::from_ref(&commands));
        // SAFETY: the commands are recorded and not pending, and only this thread uses the queue.
        unsafe {
            let queue = self.device.get_device_queue(0, 0);
            self.device.queue_submit(queue, &[submit], vk::Fence::null())?;
            Ok(self.device.queue_wait_idle(queue)?)
        }
    }

    fn own<T: Copy + 'static>(&mut self, handle: T, destroy: Destroy<T>) -> T {
        // SAFETY: `destroy` matches the handle's type, and cleanups run once, on an idle device.
        self.cleanups.push(Box::new(move |device| unsafe { destroy(device, handle, None) }));
        handle
    }

    fn buffer(&mut self, bytes: usize, kind: vk::MemoryPropertyFlags) -> Result<(vk::Buffer, vk::DeviceMemory)> {
        let transfer = vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST;
        let info =
            vk::BufferCreateInfo::default().size(bytes as u64).usage(vk::BufferUsageFlags::STORAGE_BUFFER | transfer);
        // SAFETY: the memory meets the buffer's requirements.
        unsafe {
            let buffer = self.own(self.device.create_buffer(&info, None)?, ash::Device::destroy_buffer);
            let needs = self.device.get_buffer_memory_requirements(buffer);
            let types = self.instance.get_physical_device_memory_properties(self.physical).memory_types;
            let suits = |&index: &u32| {
                needs.memory_type_bits >> index & 1 == 1 && types[index as usize].property_flags.contains(kind)
            };
            let index = (0..u32::BITS).find(suits).with_context(|| format!("no memory is {kind:?}"))?;
            let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(index);
            let memory = self.own(self.device.allocate_memory(&info, None)?, ash::Device::free_memory);
            self.device.bind_buffer_memory(buffer, memory, 0)?;
            Ok((buffer, memory))
        }
    }

    fn upload(&mut self, words: &[u32]) -> Result<Upload> {
        let mappable = vk::MemoryPropertyFlags::HOST_VISIBLE | vk::MemoryPropertyFlags::HOST_COHERENT;
        let (local, _) = self.buffer(size_of_val(words), vk::MemoryPropertyFlags::DEVICE_LOCAL)?;
        let (staging, memory) = self.buffer(size_of_val(words), mappable)?;
        // SAFETY: the mapping has room for `words`.
        let mapped = unsafe {
            let mapped = self.device.map_memory(memory, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty())?.cast::<u32>();
            mapped.copy_from_nonoverlapping(words.as_ptr(), words.len());
            std::ptr::slice_from_raw_parts(mapped, words.len())
        };
        let copy = self.record_copy(staging, local, words.len())?;
        self.execute(copy).map(|()| Upload { local, staging, mapped })
    }

    fn bind(&mut self, buffers: [vk::Buffer; 2]) -> Result<(vk::PipelineLayout, vk::DescriptorSet)> {
        let binding = vk::DescriptorSetLayoutBinding::default().descriptor_type(STORAGE).descriptor_count(1);
        let bindings = [0, 1].map(|number| binding.binding(number).stage_flags(STAGE));
        let sizes = [vk::DescriptorPoolSize { ty: STORAGE, descriptor_count: 2 }];
        let constants = [vk::PushConstantRange { stage_flags: STAGE, offset: 0, size: 4 }];
        let buffers = buffers.map(|buffer| vk::DescriptorBufferInfo { buffer, offset: 0, range: vk::WHOLE_SIZE });
        // SAFETY: every handle is a live one of this device, and the write fills the set's two bindings.
        unsafe {
            let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            let set_layout = self.device.create_descriptor_set_layout(&info, None)?;
            let set_layouts = [self.own(set_layout, ash::Device::destroy_descriptor_set_layout)];
            let info = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
            let pool = self.own(self.device.create_descriptor_pool(&info, None)?, ash::Device::destroy_descriptor_pool);
            let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(&set_layouts);
            let set = self.device.allocate_descriptor_sets(&info)?[0];
            let write = vk::WriteDescriptorSet::default().dst_set(set).descriptor_type(STORAGE).buffer_info(&buffers);
            self.device.update_descriptor_sets(&[write], &[]);
            let info = vk::PipelineLayoutCreateInfo::default().set_layouts(&set_layouts);
            let layout = self.device.create_pipeline_layout(&info.push_constant_ranges(&constants), None)?;
            Ok((self.own(layout, ash::Device::destroy_pipeline_layout), set))
        }
    }

    fn compile(&mut self, spirv: &[u8], layout: vk::PipelineLayout) -> Result<vk::Pipeline> {
        let words = ash::util::read_spv(&mut Cursor::new(spirv))?;
        let start = Instant::now();
        // SAFETY: the module is valid SPIR-V that fits `layout`.
        let pipelines = unsafe {
            let module = self.device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&words), None)?;
            let module = self.own(module, ash::Device::destroy_shader_module);
            let stage = vk::PipelineShaderStageCreateInfo::default().stage(STAGE).module(module).name(c"main");
            let info = vk::ComputePipelineCreateInfo::default().stage(stage).layout(layout);
            self.device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None)
        };
        self.compile_time = start.elapsed();
        Ok(self.own(pipelines.map_err(|(_, error)| error)?[0], ash::Device::destroy_pipeline))
    }

    /// Records what `work` adds, and a barrier that shows its writes to all that follows.
    fn record(&mut self, work: impl FnOnce(&ash::Device, vk::CommandBuffer)) -> Result<vk::CommandBuffer> {
        let (all, host) = (vk::PipelineStageFlags::ALL_COMMANDS, vk::PipelineStageFlags::HOST);
        let written = vk::MemoryBarrier::default().src_access_mask(vk::AccessFlags::MEMORY_WRITE);
        let barriers = [written.dst_access_mask(vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE)];
        // SAFETY: the pool and the command buffer are new.
        unsafe {
            let pool = self.device.create_command_pool(&vk::CommandPoolCreateInfo::default(), None)?;
            let pool = self.own(pool, ash::Device::destroy_command_pool);
            let info = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
            let (device, commands) = (&self.device, self.device.allocate_command_buffers(&info)?[0]);
            device.begin_command_buffer(commands, &vk::CommandBufferBeginInfo::default())?;
            work(device, commands);
            device.cmd_pipeline_barrier(commands, all, all | host, vk::DependencyFlags::empty(), &barriers, &[], &[]);
            device.end_command_buffer(commands).context("cannot record the commands")?;
            Ok(commands)
        }
    }

    fn record_copy(&mut self, from: vk::Buffer, to: vk::Buffer, words: usize) -> Result<vk::CommandBuffer> {
        let regions = [vk::BufferCopy::default().size((words * size_of::<u32>()) as u64)];
        // SAFETY: both buffers are live ones of this device, and that long.
        self.record(|device, commands| unsafe { device.cmd_copy_buffer(commands, from, to, &regions) })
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
        self.record(|device, commands| unsafe {
            device.cmd_bind_pipeline(commands, compute, pipeline);
            device.cmd_bind_descriptor_sets(commands, compute, layout, 0, &[set], &[]);
            device.cmd_push_constants(commands, layout, STAGE, 0, &workload.size.to_ne_bytes());
            device.cmd_dispatch(commands, across, down, 1);
        })
    }
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        self.cleanups.drain(..).rev().for_each(|cleanup| cleanup(&self.device));
        // SAFETY: every run was waited for, and the device's objects are gone.
        unsafe { self.device.destroy_device(None) };
    }
}
