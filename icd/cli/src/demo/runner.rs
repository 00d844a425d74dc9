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

pub struct Runner<'i> {
    instance: &'i Instance,
    physical: vk::PhysicalDevice,
    device: ash::Device,
    /// In the order in which the objects were made.
    cleanups: Vec<Cleanup>,
    commands: vk::CommandBuffer,
    output: *const [u32],
    pub compile_time: Duration,
}

impl<'i> Runner<'i> {
    pub fn new(instance: &'i Instance, physical: vk::PhysicalDevice, workload: &Workload) -> Result<Self> {
        let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
        let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues);
        // SAFETY: this asks for nothing but one queue of the first family.
        let device = unsafe { instance.create_device(physical, &info, None) }.context("cannot create the device")?;
        let (commands, compile_time) = Default::default();
        let mut runner = Self { instance, physical, device, cleanups: Vec::new(), commands, output: &[], compile_time };
        let (input, _) = runner.buffer(&workload.input).context("cannot make the input buffer")?;
        let wrong: Vec<_> = workload.expected.iter().map(|word| !word).collect();
        let (output, mapped) = runner.buffer(&wrong).context("cannot make the output buffer")?;
        runner.output = mapped;
        let (layout, set) = runner.bind([input, output]).context("cannot bind the buffers")?;
        let pipeline = runner.compile(workload.spirv, layout).context("cannot compile the shader")?;
        runner.record(workload, pipeline, layout, set).context("cannot record the commands")?;
        Ok(runner)
    }

    /// Runs the workload once, and gives the time that took.
    pub fn run(&self) -> Result<Duration> {
        let submit = vk::SubmitInfo::default().command_buffers(slice::from_ref(&self.commands));
        let start = Instant::now();
        // SAFETY: the commands are recorded and not pending, and only this thread uses the queue.
        unsafe {
            let queue = self.device.get_device_queue(0, 0);
            self.device.queue_submit(queue, &[submit], vk::Fence::null())?;
            self.device.queue_wait_idle(queue)?;
        }
        Ok(start.elapsed())
    }

    pub fn output(&mut self) -> &[u32] {
        // SAFETY: the memory is mapped until `self` is dropped, and nothing runs while `self` is borrowed.
        unsafe { &*self.output }
    }

    fn own<T: Copy + 'static>(&mut self, handle: T, destroy: Destroy<T>) -> T {
        // SAFETY: `destroy` matches the handle's type, and cleanups run once, on an idle device.
        self.cleanups.push(Box::new(move |device| unsafe { destroy(device, handle, None) }));
        handle
    }

    /// A storage buffer that holds `words`, and its mapped memory.
    fn buffer(&mut self, words: &[u32]) -> Result<(vk::Buffer, *const [u32])> {
        let usage = vk::BufferUsageFlags::STORAGE_BUFFER;
        let info = vk::BufferCreateInfo::default().size(size_of_val(words) as u64).usage(usage);
        let mappable = vk::MemoryPropertyFlags::HOST_VISIBLE | vk::MemoryPropertyFlags::HOST_COHERENT;
        // SAFETY: the memory meets the buffer's requirements, so its mapping has room for `words`.
        unsafe {
            let buffer = self.own(self.device.create_buffer(&info, None)?, ash::Device::destroy_buffer);
            let needs = self.device.get_buffer_memory_requirements(buffer);
            let types = self.instance.get_physical_device_memory_properties(self.physical).memory_types;
            let suits = |&index: &u32| {
                needs.memory_type_bits >> index & 1 == 1 && types[index as usize].property_flags.contains(mappable)
            };
            let index = (0..u32::BITS).find(suits).context("no memory can be mapped")?;
            let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(index);
            let memory = self.own(self.device.allocate_memory(&info, None)?, ash::Device::free_memory);
            self.device.bind_buffer_memory(buffer, memory, 0)?;
            let mapped = self.device.map_memory(memory, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty())?.cast::<u32>();
            mapped.copy_from_nonoverlapping(words.as_ptr(), words.len());
            Ok((buffer, std::ptr::slice_from_raw_parts(mapped, words.len())))
        }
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

    fn record(
        &mut self,
        workload: &Workload,
        pipeline: vk::Pipeline,
        layout: vk::PipelineLayout,
        set: vk::DescriptorSet,
    ) -> Result<()> {
        let (compute, [across, down]) = (vk::PipelineBindPoint::COMPUTE, workload.groups);
        let (shader, host) = (vk::PipelineStageFlags::COMPUTE_SHADER, vk::PipelineStageFlags::HOST);
        let written = vk::MemoryBarrier::default().src_access_mask(vk::AccessFlags::SHADER_WRITE);
        let barriers = [written.dst_access_mask(vk::AccessFlags::HOST_READ)];
        // SAFETY: every handle is a live one of this device, and all that the shader uses is bound before it runs.
        unsafe {
            let pool = self.device.create_command_pool(&vk::CommandPoolCreateInfo::default(), None)?;
            let pool = self.own(pool, ash::Device::destroy_command_pool);
            let info = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
            self.commands = self.device.allocate_command_buffers(&info)?[0];
            let (device, commands) = (&self.device, self.commands);
            device.begin_command_buffer(commands, &vk::CommandBufferBeginInfo::default())?;
            device.cmd_bind_pipeline(commands, compute, pipeline);
            device.cmd_bind_descriptor_sets(commands, compute, layout, 0, &[set], &[]);
            device.cmd_push_constants(commands, layout, STAGE, 0, &workload.size.to_ne_bytes());
            device.cmd_dispatch(commands, across, down, 1);
            device.cmd_pipeline_barrier(commands, shader, host, vk::DependencyFlags::empty(), &barriers, &[], &[]);
            Ok(device.end_command_buffer(commands)?)
        }
    }
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        self.cleanups.drain(..).rev().for_each(|cleanup| cleanup(&self.device));
        // SAFETY: every run was waited for, and the device's objects are gone.
        unsafe { self.device.destroy_device(None) };
    }
}
