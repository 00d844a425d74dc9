//! Command buffers.

use ash::khr::push_descriptor;
use ash::vk;
use zerocopy::{Immutable, IntoBytes};

use crate::pipeline::stages_at;
use crate::{Binding, Buffer, DescriptorSet, Event, Gpu, Image, Owned, Pipeline, Submission, Timestamps};

const GENERAL: vk::ImageLayout = vk::ImageLayout::GENERAL;

/// A command buffer with a pool of its own, so that any thread may record one.
pub struct Commands<'g> {
    pub(crate) handle: vk::CommandBuffer,
    pub(crate) pool: Owned<'g, vk::CommandPool>,
    layout: vk::PipelineLayout,
    point: vk::PipelineBindPoint,
    /// Those that were recorded for its subpasses.
    pub(crate) secondaries: Vec<Commands<'g>>,
}

/// Calls a `vkCmd*` function on the command buffer and returns it for chaining.
macro_rules! record {
    ($commands:ident . $function:ident ( $($argument:expr),* )) => {{
        // SAFETY: only `rerecord` hands out the buffer for recording, and the arguments borrow live objects.
        unsafe { $commands.pool.gpu.device.$function($commands.handle, $($argument),*) };
        $commands
    }};
}
pub(crate) use record;

impl Gpu {
    /// A primary command buffer that may be submitted any number of times.
    pub fn record(&self, commands: impl FnOnce(&mut Commands<'_>)) -> Commands<'_> {
        self.record_at(vk::CommandBufferLevel::PRIMARY, commands)
    }

    pub fn record_secondary(&self, commands: impl FnOnce(&mut Commands<'_>)) -> Commands<'_> {
        self.record_at(vk::CommandBufferLevel::SECONDARY, commands)
    }

    /// Records, submits and waits.
    pub fn run(&self, commands: impl FnOnce(&mut Commands<'_>)) {
        self.run_recorded(&self.record(commands));
    }

    /// Submits and waits.
    pub fn run_recorded(&self, commands: &Commands<'_>) {
        let fence = self.fence();
        self.submit(&Submission::of(commands), Some(&fence));
        fence.wait();
    }

    /// Runs a shader once over one descriptor set.
    pub fn compute(&self, spirv: &[u32], bindings: &[Binding], push_constants: &[u32], groups: [u32; 3]) {
        let set = self.descriptor_set(bindings);
        let pipeline = self.pipeline(spirv, &[&set]);
        self.run(|commands| {
            commands.bind(&pipeline, &[&set]).push(0, push_constants).dispatch(groups);
        });
    }

    fn record_at(&self, level: vk::CommandBufferLevel, record: impl FnOnce(&mut Commands<'_>)) -> Commands<'_> {
        let mut commands = self.unrecorded(level);
        commands.rerecord(record);
        commands
    }

    pub(crate) fn unrecorded(&self, level: vk::CommandBufferLevel) -> Commands<'_> {
        let info = vk::CommandPoolCreateInfo::default().queue_family_index(self.family);
        // SAFETY: the family is that of the device's queue, and nobody else has the new pool.
        let (pool, handle) = unsafe {
            let pool = self.device.create_command_pool(&info, None).expect("vkCreateCommandPool");
            let info = vk::CommandBufferAllocateInfo::default().command_pool(pool).level(level).command_buffer_count(1);
            (pool, self.device.allocate_command_buffers(&info).expect("vkAllocateCommandBuffers")[0])
        };
        let pool = self.own(pool, ash::Device::destroy_command_pool);
        Commands {
            handle,
            pool,
            layout: vk::PipelineLayout::null(),
            point: vk::PipelineBindPoint::COMPUTE,
            secondaries: Vec::new(),
        }
    }
}

impl Commands<'_> {
    /// Replaces the commands. They end with a barrier, so that the host and later submissions see their writes.
    pub fn rerecord(&mut self, record: impl FnOnce(&mut Self)) {
        let device = &self.pool.gpu.device;
        let inheritance = vk::CommandBufferInheritanceInfo::default();
        let info = vk::CommandBufferBeginInfo::default().inheritance_info(&inheritance);
        // SAFETY: the pool holds only this buffer, which is borrowed exclusively.
        unsafe {
            device.reset_command_pool(*self.pool, Default::default()).expect("vkResetCommandPool");
            device.begin_command_buffer(self.handle, &info).expect("vkBeginCommandBuffer");
        }
        self.secondaries.clear();
        record(self);
        self.barrier_before(vk::PipelineStageFlags::ALL_COMMANDS | vk::PipelineStageFlags::HOST);
        // SAFETY: the buffer is recording.
        unsafe { device.end_command_buffer(self.handle) }.expect("vkEndCommandBuffer");
    }

    /// Binds a pipeline and its sets, numbered from zero.
    pub fn bind(&mut self, pipeline: &Pipeline<'_>, sets: &[&DescriptorSet<'_>]) -> &mut Self {
        (self.layout, self.point) = (*pipeline.layout, pipeline.point);
        for (index, set) in (0..).zip(sets) {
            self.bind_set(index, set, &[]);
        }
        record!(self.cmd_bind_pipeline(self.point, *pipeline.handle))
    }

    pub fn bind_set(&mut self, index: u32, set: &DescriptorSet<'_>, dynamic_offsets: &[u32]) -> &mut Self {
        record!(self.cmd_bind_descriptor_sets(self.point, self.layout, index, &[set.handle], dynamic_offsets))
    }

    /// Pushes some bindings of set zero, from number `first` on.
    pub fn push_set(&mut self, first: u32, bindings: &[Binding]) -> &mut Self {
        let gpu = self.pool.gpu;
        let writes = Vec::from_iter((first..).zip(bindings).map(|(index, binding)| binding.write(index)));
        let api = push_descriptor::Device::new(gpu.api(), &gpu.device);
        // SAFETY: the buffer is recording, and the writes point into `bindings`.
        unsafe { api.cmd_push_descriptor_set(self.handle, self.point, self.layout, 0, &writes) };
        self
    }

    pub fn push<T: IntoBytes + Immutable>(&mut self, offset: u32, values: &[T]) -> &mut Self {
        if values.is_empty() {
            return self;
        }
        record!(self.cmd_push_constants(self.layout, stages_at(self.point), offset, values.as_bytes()))
    }

    pub fn dispatch(&mut self, [x, y, z]: [u32; 3]) -> &mut Self {
        record!(self.cmd_dispatch(x, y, z))
    }

    pub fn dispatch_base(&mut self, base: [u32; 3], [x, y, z]: [u32; 3]) -> &mut Self {
        record!(self.cmd_dispatch_base(base[0], base[1], base[2], x, y, z))
    }

    pub fn dispatch_indirect(&mut self, buffer: &Buffer<'_>, offset: u64) -> &mut Self {
        record!(self.cmd_dispatch_indirect(*buffer.handle, offset))
    }

    pub fn copy(&mut self, source: &Buffer<'_>, target: &Buffer<'_>, regions: &[vk::BufferCopy]) -> &mut Self {
        record!(self.cmd_copy_buffer(*source.handle, *target.handle, regions))
    }

    pub fn fill(&mut self, buffer: &Buffer<'_>, offset: u64, size: u64, word: u32) -> &mut Self {
        record!(self.cmd_fill_buffer(*buffer.handle, offset, size, word))
    }

    pub fn update(&mut self, buffer: &Buffer<'_>, offset: u64, words: &[u32]) -> &mut Self {
        record!(self.cmd_update_buffer(*buffer.handle, offset, words.as_bytes()))
    }

    pub fn copy_to_image(
        &mut self,
        source: &Buffer<'_>,
        target: &Image<'_>,
        regions: &[vk::BufferImageCopy],
    ) -> &mut Self {
        record!(self.cmd_copy_buffer_to_image(*source.handle, *target.handle, GENERAL, regions))
    }

    pub fn copy_from_image(
        &mut self,
        source: &Image<'_>,
        target: &Buffer<'_>,
        regions: &[vk::BufferImageCopy],
    ) -> &mut Self {
        record!(self.cmd_copy_image_to_buffer(*source.handle, GENERAL, *target.handle, regions))
    }

    pub fn copy_image(&mut self, source: &Image<'_>, target: &Image<'_>, regions: &[vk::ImageCopy]) -> &mut Self {
        record!(self.cmd_copy_image(*source.handle, GENERAL, *target.handle, GENERAL, regions))
    }

    pub fn blit(
        &mut self,
        source: &Image<'_>,
        target: &Image<'_>,
        regions: &[vk::ImageBlit],
        filter: vk::Filter,
    ) -> &mut Self {
        record!(self.cmd_blit_image(*source.handle, GENERAL, *target.handle, GENERAL, regions, filter))
    }

    pub fn resolve(&mut self, source: &Image<'_>, target: &Image<'_>, regions: &[vk::ImageResolve]) -> &mut Self {
        record!(self.cmd_resolve_image(*source.handle, GENERAL, *target.handle, GENERAL, regions))
    }

    /// The words are floats or integers, as the image's format is.
    pub fn clear(&mut self, image: &Image<'_>, range: vk::ImageSubresourceRange, words: [u32; 4]) -> &mut Self {
        record!(self.cmd_clear_color_image(*image.handle, GENERAL, &vk::ClearColorValue { uint32: words }, &[range]))
    }

    pub fn clear_depth_stencil(
        &mut self,
        image: &Image<'_>,
        range: vk::ImageSubresourceRange,
        depth: f32,
        stencil: u32,
    ) -> &mut Self {
        let value = vk::ClearDepthStencilValue { depth, stencil };
        record!(self.cmd_clear_depth_stencil_image(*image.handle, GENERAL, &value, &[range]))
    }

    pub(crate) fn enter_general_layout(&mut self, image: &Image<'_>) -> &mut Self {
        let (all, access) = (vk::PipelineStageFlags::ALL_COMMANDS, all_memory().dst_access_mask);
        let barrier = vk::ImageMemoryBarrier::default().image(*image.handle).subresource_range(image.range());
        let barriers = [barrier.new_layout(GENERAL).dst_access_mask(access)];
        record!(self.cmd_pipeline_barrier(all, all, Default::default(), &[], &[], &barriers))
    }

    /// Orders all earlier commands and their writes before all later ones.
    pub fn barrier(&mut self) -> &mut Self {
        self.barrier_before(vk::PipelineStageFlags::ALL_COMMANDS)
    }

    /// As [`Self::barrier`], through `vkCmdPipelineBarrier2` where the device has it.
    pub fn barrier2(&mut self) -> &mut Self {
        if self.pool.gpu.features.v13.synchronization2 == vk::FALSE {
            return self.barrier();
        }
        let barriers = [vk::MemoryBarrier2::default()
            .src_stage_mask(vk::PipelineStageFlags2::ALL_COMMANDS)
            .src_access_mask(vk::AccessFlags2::MEMORY_WRITE)
            .dst_stage_mask(vk::PipelineStageFlags2::ALL_COMMANDS)
            .dst_access_mask(vk::AccessFlags2::MEMORY_READ | vk::AccessFlags2::MEMORY_WRITE)];
        record!(self.cmd_pipeline_barrier2(&vk::DependencyInfo::default().memory_barriers(&barriers)))
    }

    fn barrier_before(&mut self, stages: vk::PipelineStageFlags) -> &mut Self {
        let all = vk::PipelineStageFlags::ALL_COMMANDS;
        record!(self.cmd_pipeline_barrier(all, stages, Default::default(), &[all_memory()], &[], &[]))
    }

    pub fn set_event(&mut self, event: &Event<'_>) -> &mut Self {
        record!(self.cmd_set_event(**event, vk::PipelineStageFlags::ALL_COMMANDS))
    }

    pub fn reset_event(&mut self, event: &Event<'_>) -> &mut Self {
        record!(self.cmd_reset_event(**event, vk::PipelineStageFlags::ALL_COMMANDS))
    }

    /// Waits for an event that `source` sets: `HOST` or `ALL_COMMANDS`.
    pub fn wait_event(&mut self, event: &Event<'_>, source: vk::PipelineStageFlags) -> &mut Self {
        record!(self.cmd_wait_events(
            &[**event],
            source,
            vk::PipelineStageFlags::ALL_COMMANDS,
            &[all_memory()],
            &[],
            &[]
        ))
    }

    pub fn reset_timestamps(&mut self, pool: &Timestamps<'_>, count: u32) -> &mut Self {
        record!(self.cmd_reset_query_pool(**pool, 0, count))
    }

    pub fn write_timestamp(&mut self, pool: &Timestamps<'_>, index: u32) -> &mut Self {
        record!(self.cmd_write_timestamp(vk::PipelineStageFlags::BOTTOM_OF_PIPE, **pool, index))
    }

    /// Copies the first `count` timestamps, 16 bytes apart.
    pub fn copy_timestamps(
        &mut self,
        pool: &Timestamps<'_>,
        count: u32,
        target: &Buffer<'_>,
        flags: vk::QueryResultFlags,
    ) -> &mut Self {
        record!(self.cmd_copy_query_pool_results(**pool, 0, count, *target.handle, 0, 16, flags))
    }

    pub fn execute(&mut self, secondaries: &[&Commands<'_>]) -> &mut Self {
        let handles: Vec<_> = secondaries.iter().map(|secondary| secondary.handle).collect();
        record!(self.cmd_execute_commands(&handles))
    }
}

fn all_memory() -> vk::MemoryBarrier<'static> {
    vk::MemoryBarrier::default()
        .src_access_mask(vk::AccessFlags::MEMORY_WRITE)
        .dst_access_mask(vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE)
}
