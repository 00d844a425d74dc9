//! Command pools, and the life of a command buffer.

use ash::vk;
use scoria_core::command::Writer;
use scoria_core::kernels::image::ImageDescriptor;
use scoria_core::queue::LastUse;
use zerocopy::FromZeros;

use super::descriptor_set::nulled;
use super::{Assumption, Bound, Device, MAX_PUSH_DESCRIPTORS, Pass, Rendering};
use crate::Result;
use crate::allocator::{Allocator, Array, Callbacks, OUT_OF_MEMORY};
use crate::boundary::{Out, slice_mut};
use crate::object::Handle;

pub struct CommandBuffer {
    pub stream: Writer<Array<u64>>,
    /// Pushes add to the descriptors pushed before.
    pub pushed: [ImageDescriptor; MAX_PUSH_DESCRIPTORS],
    pub bound: Bound,
    pub assumptions: Array<Assumption>,
    pub pass: Option<Pass>,
    pub rendering: Option<Rendering>,
    /// Of attachments that only the command buffer that executes this one knows.
    pub inherited_clears: Array<(vk::ClearAttachment, vk::ClearRect)>,
    /// The first failure while it was recorded.
    pub outcome: Result,
    pub last_use: LastUse,
    pub device: vk::Device,
    pub allocator: Allocator,
    /// Its place in its pool's list.
    index: usize,
}

impl CommandBuffer {
    /// # Safety
    /// The handle must be live, and the application's to change.
    unsafe fn reset(handle: vk::CommandBuffer, release_memory: bool) {
        // SAFETY: as the caller promises. Once it is retired, the queue no longer refers to it.
        let commands = unsafe {
            handle.get().device.get().retire(&handle.get().last_use);
            handle.get_mut()
        };
        commands.pushed.zero();
        (commands.bound, commands.outcome) = (Bound::default(), Ok(()));
        (commands.pass, commands.rendering) = (None, None);
        while commands.assumptions.pop().is_some() {}
        while commands.inherited_clears.pop().is_some() {}
        if release_memory {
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
    fn allocate(&mut self, device: vk::Device) -> Result<vk::CommandBuffer> {
        self.buffers.reserve(1)?;
        let commands = CommandBuffer {
            stream: Writer::new(Array::new(self.allocator)),
            pushed: FromZeros::new_zeroed(),
            bound: Bound::default(),
            assumptions: Array::new(self.allocator),
            pass: None,
            rendering: None,
            inherited_clears: Array::new(self.allocator),
            outcome: Ok(()),
            last_use: LastUse::default(),
            device,
            allocator: self.allocator,
            index: self.buffers.len(),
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
        let result = buffers.iter_mut().try_for_each(|commands| pool.allocate(device).map(|new| *commands = new));
        result.inspect_err(|_| buffers.iter_mut().for_each(|commands| pool.free(core::mem::take(commands))))
    }
}

pub unsafe fn free_command_buffers(_: &Device, pool: &mut CommandPool, buffers: &[vk::CommandBuffer]) {
    // SAFETY: valid usage.
    buffers.iter().for_each(|&commands| unsafe { pool.free(commands) });
}

pub unsafe fn begin_command_buffer(commands: vk::CommandBuffer, _: &vk::CommandBufferBeginInfo) -> Result {
    // SAFETY: valid usage.
    unsafe { reset_command_buffer(commands, vk::CommandBufferResetFlags::empty()) }
}

pub fn end_command_buffer(commands: &CommandBuffer) -> Result {
    commands.outcome.and(commands.stream.finish().or(Err(OUT_OF_MEMORY)))
}

pub unsafe fn reset_command_buffer(commands: vk::CommandBuffer, flags: vk::CommandBufferResetFlags) -> Result {
    // SAFETY: valid usage.
    unsafe { CommandBuffer::reset(commands, flags.contains(vk::CommandBufferResetFlags::RELEASE_RESOURCES)) };
    Ok(())
}
