//! Command pools, and the life of a command buffer.

use ash::vk;
use scoria_core::command::Writer;
use scoria_core::command::drawing::{Formats, Order, Rendering};
use scoria_core::queue::LastUse;

use super::descriptor_set::nulled;
use super::{Allocation, Assumption, Bound, Device, Graphics, Pass};
use crate::Result;
use crate::allocator::{Allocator, Array, Callbacks, OUT_OF_MEMORY};
use crate::boundary::{Out, slice_mut};
use crate::object::Handle;

pub struct CommandBuffer {
    pub stream: Writer<Array<u64>>,
    pub bound: Bound,
    /// Made by the first command that needs it.
    pub graphics: Option<Graphics>,
    pub assumptions: Array<Assumption>,
    pub pass: Option<Pass>,
    pub order: Order,
    pub rendering: Option<Rendering>,
    /// Of the rendering that it is in, which for a secondary may be another command buffer's.
    pub formats: Option<Formats>,
    /// Room for a blocked copy of a linear attachment, and the target that it serves.
    pub stand_ins: Array<(usize, Allocation)>,
    /// Where in the stream a secondary has a barrier within the rendering that it continues.
    pub inherited_barriers: Array<usize>,
    /// On a device that cannot draw, clears of attachments that only the command buffer that executes this one knows.
    pub inherited_clears: Array<(vk::ClearAttachment, vk::ClearRect)>,
    /// The first failure while it was recorded.
    pub outcome: Result,
    pub last_use: LastUse,
    pub device: vk::Device,
    pub allocator: Allocator,
    /// Its place in its pool's list.
    index: usize,
    is_secondary: bool,
}

impl CommandBuffer {
    pub fn device<'d>(&self) -> &'d Device {
        // SAFETY: a device outlives its command buffers, and so every call that records one.
        unsafe { self.device.get() }
    }

    /// Keeps a failure for the end of recording.
    pub fn note(&mut self, outcome: Result) {
        self.outcome = self.outcome.and(outcome);
    }

    /// A bit for each view that is being rendered, or zero.
    pub fn views(&self) -> u32 {
        self.formats.as_ref().map_or(0, |formats| formats.views)
    }

    /// # Safety
    /// The handle must be live, and the application's to change.
    unsafe fn reset(handle: vk::CommandBuffer, release_memory: bool) {
        // SAFETY: as the caller promises. Once it is retired, the queue no longer refers to it.
        let commands = unsafe {
            handle.get().device.get().retire(&handle.get().last_use);
            handle.get_mut()
        };
        commands.bound.reset();
        commands.outcome = Ok(());
        commands.graphics = None;
        commands.pass = None;
        commands.order = Order::default();
        commands.rendering = None;
        commands.formats = None;
        while commands.assumptions.pop().is_some() {}
        while commands.inherited_barriers.pop().is_some() {}
        while commands.inherited_clears.pop().is_some() {}
        if release_memory {
            while commands.stand_ins.pop().is_some() {}
            commands.stream = Writer::new(Array::new(commands.allocator));
        } else {
            commands.stream.clear();
        }
    }
}

pub struct CommandPool {
    allocator: Allocator,
    buffers: Array<vk::CommandBuffer>,
}

impl CommandPool {
    fn allocate(&mut self, device: vk::Device, level: vk::CommandBufferLevel) -> Result<vk::CommandBuffer> {
        self.buffers.reserve(1)?;
        let commands = CommandBuffer {
            stream: Writer::new(Array::new(self.allocator)),
            bound: Bound::default(),
            graphics: None,
            assumptions: Array::new(self.allocator),
            pass: None,
            order: Order::default(),
            rendering: None,
            formats: None,
            stand_ins: Array::new(self.allocator),
            inherited_barriers: Array::new(self.allocator),
            inherited_clears: Array::new(self.allocator),
            outcome: Ok(()),
            last_use: LastUse::default(),
            device,
            allocator: self.allocator,
            index: self.buffers.len(),
            is_secondary: level == vk::CommandBufferLevel::SECONDARY,
        };
        let handle = Handle::create(self.allocator, commands)?;
        self.buffers.push(handle).map(|()| handle)
    }

    /// # Safety
    /// The command buffer must be null or this pool's, and have no further use.
    unsafe fn free(&mut self, handle: vk::CommandBuffer) {
        // SAFETY: as the caller promises. The index of another buffer is the pool's to change.
        unsafe {
            let Some(commands) = handle.try_get() else { return };
            commands.device.get().retire(&commands.last_use);
            if let Some(last) = self.buffers.pop().filter(|&last| last != handle) {
                self.buffers[commands.index] = last;
                last.get_mut().index = commands.index;
            }
            handle.take(self.allocator);
        }
    }
}

impl Drop for CommandPool {
    fn drop(&mut self) {
        while let Some(&last) = self.buffers.last() {
            // SAFETY: a pool's buffers end with it.
            unsafe { self.free(last) };
        }
    }
}

pub fn create_command_pool(
    device: &Device,
    _: &vk::CommandPoolCreateInfo,
    callbacks: Callbacks,
    out: Out<vk::CommandPool>,
) -> Result {
    let allocator = device.allocator(callbacks);
    device.create(callbacks, out, CommandPool { allocator, buffers: Array::new(allocator) })
}

destructors!(destroy_command_pool: CommandPool);

pub unsafe fn reset_command_pool(_: &Device, pool: &CommandPool, flags: vk::CommandPoolResetFlags) -> Result {
    let release_memory = flags.contains(vk::CommandPoolResetFlags::RELEASE_RESOURCES);
    // SAFETY: valid usage.
    pool.buffers.iter().for_each(|&commands| unsafe { CommandBuffer::reset(commands, release_memory) });
    Ok(())
}

/// A pool keeps no memory but its buffers' own.
pub fn trim_command_pool(_: &Device, _: &CommandPool, _: vk::CommandPoolTrimFlags) {}

pub unsafe fn allocate_command_buffers(
    device: vk::Device,
    info: &vk::CommandBufferAllocateInfo,
    out: *mut vk::CommandBuffer,
) -> Result {
    // SAFETY: valid usage.
    unsafe {
        let (pool, buffers) = (info.command_pool.get_mut(), nulled(slice_mut(out, info.command_buffer_count)));
        let result =
            buffers.iter_mut().try_for_each(|commands| pool.allocate(device, info.level).map(|new| *commands = new));
        result.inspect_err(|_| buffers.iter_mut().for_each(|commands| pool.free(core::mem::take(commands))))
    }
}

pub unsafe fn free_command_buffers(_: &Device, pool: &mut CommandPool, buffers: &[vk::CommandBuffer]) {
    // SAFETY: valid usage.
    buffers.iter().for_each(|&commands| unsafe { pool.free(commands) });
}

pub unsafe fn begin_command_buffer(handle: vk::CommandBuffer, info: &vk::CommandBufferBeginInfo) -> Result {
    // SAFETY: valid usage. What a primary is given to inherit may be anything.
    unsafe {
        CommandBuffer::reset(handle, false);
        let commands = handle.get_mut();
        if commands.is_secondary && info.flags.contains(vk::CommandBufferUsageFlags::RENDER_PASS_CONTINUE) {
            info.p_inheritance_info.as_ref().inspect(|inherited| commands.inherit(inherited));
        }
    }
    Ok(())
}

pub fn end_command_buffer(commands: &CommandBuffer) -> Result {
    commands.outcome.and(commands.stream.finish().or(Err(OUT_OF_MEMORY)))
}

pub unsafe fn reset_command_buffer(commands: vk::CommandBuffer, flags: vk::CommandBufferResetFlags) -> Result {
    // SAFETY: valid usage.
    unsafe { CommandBuffer::reset(commands, flags.contains(vk::CommandBufferResetFlags::RELEASE_RESOURCES)) };
    Ok(())
}
