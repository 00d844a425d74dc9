//! A Vulkan device that owns what is made on it, and runs commands one buffer at a time.

use std::io::Cursor;
use std::ops::Deref;
use std::slice;

use anyhow::{Context, Result};
use ash::vk;

use crate::driver::Instance;

/// Of the push constants in every layout: what all devices have.
const PUSH_CONSTANT_BYTES: u32 = 128;

type Destroy<T> = unsafe fn(&ash::Device, T, Option<&vk::AllocationCallbacks<'_>>);
type Cleanup = Box<dyn FnOnce(&ash::Device)>;

pub struct Device<'i> {
    instance: &'i Instance,
    physical: vk::PhysicalDevice,
    device: ash::Device,
    /// In the order in which the objects were made.
    cleanups: Vec<Cleanup>,
}

impl<'i> Device<'i> {
    pub fn new(instance: &'i Instance, physical: vk::PhysicalDevice, draws: bool) -> Result<Self> {
        let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
        let mut features = vk::PhysicalDeviceVulkan13Features::default().dynamic_rendering(true);
        let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues);
        let info = if draws { info.push_next(&mut features) } else { info };
        // SAFETY: this asks for one queue of the first family, and at most a feature that Vulkan 1.3 requires.
        let device = unsafe { instance.create_device(physical, &info, None) }.context("cannot create the device")?;
        Ok(Self { instance, physical, device, cleanups: Vec::new() })
    }

    pub fn execute(&self, commands: vk::CommandBuffer) -> Result<()> {
        let submit = vk::SubmitInfo::default().command_buffers(slice::from_ref(&commands));
        // SAFETY: the commands are recorded and not pending, and only this thread uses the queue.
        unsafe {
            let queue = self.device.get_device_queue(0, 0);
            self.device.queue_submit(queue, &[submit], vk::Fence::null())?;
            Ok(self.device.queue_wait_idle(queue)?)
        }
    }

    pub fn own<T: Copy + 'static>(&mut self, handle: T, destroy: Destroy<T>) -> T {
        // SAFETY: `destroy` matches the handle's type, and cleanups run once, on an idle device.
        self.cleanups.push(Box::new(move |device| unsafe { destroy(device, handle, None) }));
        handle
    }

    pub fn allocate(
        &mut self,
        needs: vk::MemoryRequirements,
        kind: vk::MemoryPropertyFlags,
    ) -> Result<vk::DeviceMemory> {
        // SAFETY: the instance is alive.
        let types = unsafe { self.instance.get_physical_device_memory_properties(self.physical) }.memory_types;
        let suits = |&index: &u32| {
            needs.memory_type_bits >> index & 1 == 1 && types[index as usize].property_flags.contains(kind)
        };
        let index = (0..u32::BITS).find(suits).with_context(|| format!("no memory is {kind:?}"))?;
        let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(index);
        // SAFETY: the device has this memory type.
        Ok(self.own(unsafe { self.device.allocate_memory(&info, None) }?, ash::Device::free_memory))
    }

    pub fn buffer(&mut self, bytes: usize, kind: vk::MemoryPropertyFlags) -> Result<(vk::Buffer, vk::DeviceMemory)> {
        let transfer = vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST;
        let info =
            vk::BufferCreateInfo::default().size(bytes as u64).usage(vk::BufferUsageFlags::STORAGE_BUFFER | transfer);
        // SAFETY: the memory meets the buffer's requirements.
        unsafe {
            let buffer = self.own(self.device.create_buffer(&info, None)?, ash::Device::destroy_buffer);
            let memory = self.allocate(self.device.get_buffer_memory_requirements(buffer), kind)?;
            self.device.bind_buffer_memory(buffer, memory, 0)?;
            Ok((buffer, memory))
        }
    }

    /// A buffer that holds `words`, and its mapping, which lasts as long as the device.
    pub fn staging(&mut self, words: &[u32]) -> Result<(vk::Buffer, *const [u32])> {
        let mappable = vk::MemoryPropertyFlags::HOST_VISIBLE | vk::MemoryPropertyFlags::HOST_COHERENT;
        let (buffer, memory) = self.buffer(size_of_val(words), mappable)?;
        // SAFETY: the mapping has room for `words`.
        unsafe {
            let mapped = self.device.map_memory(memory, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty())?.cast::<u32>();
            mapped.copy_from_nonoverlapping(words.as_ptr(), words.len());
            Ok((buffer, std::ptr::slice_from_raw_parts(mapped, words.len())))
        }
    }

    /// A set with a binding for each descriptor that `write` holds, and a layout of it and of push constants.
    pub fn bind(
        &mut self,
        stages: vk::ShaderStageFlags,
        write: vk::WriteDescriptorSet<'_>,
    ) -> Result<(vk::PipelineLayout, vk::DescriptorSet)> {
        let binding =
            vk::DescriptorSetLayoutBinding::default().descriptor_type(write.descriptor_type).descriptor_count(1);
        let bindings =
            Vec::from_iter((0..write.descriptor_count).map(|number| binding.binding(number).stage_flags(stages)));
        let sizes = [vk::DescriptorPoolSize { ty: write.descriptor_type, descriptor_count: write.descriptor_count }];
        let constants = [vk::PushConstantRange { stage_flags: stages, offset: 0, size: PUSH_CONSTANT_BYTES }];
        // SAFETY: every handle is a live one of this device, and the write fills the set's bindings.
        unsafe {
            let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            let set_layout = self.device.create_descriptor_set_layout(&info, None)?;
            let set_layouts = [self.own(set_layout, ash::Device::destroy_descriptor_set_layout)];
            let info = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
            let pool = self.own(self.device.create_descriptor_pool(&info, None)?, ash::Device::destroy_descriptor_pool);
            let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(&set_layouts);
            let set = self.device.allocate_descriptor_sets(&info)?[0];
            self.device.update_descriptor_sets(&[write.dst_set(set)], &[]);
            let info = vk::PipelineLayoutCreateInfo::default().set_layouts(&set_layouts);
            let layout = self.device.create_pipeline_layout(&info.push_constant_ranges(&constants), None)?;
            Ok((self.own(layout, ash::Device::destroy_pipeline_layout), set))
        }
    }

    pub fn stage(
        &mut self,
        stage: vk::ShaderStageFlags,
        spirv: &[u8],
    ) -> Result<vk::PipelineShaderStageCreateInfo<'static>> {
        let words = ash::util::read_spv(&mut Cursor::new(spirv))?;
        // SAFETY: the demo's modules are valid SPIR-V.
        let module =
            unsafe { self.device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&words), None) }?;
        let module = self.own(module, ash::Device::destroy_shader_module);
        Ok(vk::PipelineShaderStageCreateInfo::default().stage(stage).module(module).name(c"main"))
    }

    /// Records what `work` adds, and a barrier that shows its writes to all that follows.
    pub fn record(&mut self, work: impl FnOnce(&ash::Device, vk::CommandBuffer)) -> Result<vk::CommandBuffer> {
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
}

impl Deref for Device<'_> {
    type Target = ash::Device;

    fn deref(&self) -> &ash::Device {
        &self.device
    }
}

impl Drop for Device<'_> {
    fn drop(&mut self) {
        self.cleanups.drain(..).rev().for_each(|cleanup| cleanup(&self.device));
        // SAFETY: every run was waited for, and the device's objects are gone.
        unsafe { self.device.destroy_device(None) };
    }
}
