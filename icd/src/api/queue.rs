//! Submission.

use ash::vk;
use scoria_core::queue::Step;

use super::{CommandBuffer, Device, Fence, device_wait_idle, queue_error};
use crate::Result;
use crate::boundary::{chained, refuse, slice};
use crate::object::Handle;
use crate::ownership;

pub struct Queue {
    pub device: vk::Device,
}

/// A part of a batch, in either version of the call.
enum Part {
    Wait(vk::Semaphore, u64),
    Execute(vk::CommandBuffer),
    Signal(vk::Semaphore, u64),
}

impl Queue {
    fn device(&self) -> &Device {
        // SAFETY: the queue ends with its device.
        unsafe { self.device.get() }
    }

    /// # Safety
    /// The handles must be valid, and the command buffers fit to run.
    unsafe fn submit(&self, parts: impl Iterator<Item = Part> + Clone, fence: Option<&Fence>) -> Result {
        let device = self.device();
        // SAFETY: as the caller promises. Each of these objects is retired before it is changed or destroyed.
        unsafe {
            for part in parts.clone() {
                let owner = match part {
                    Part::Wait(semaphore, _) | Part::Signal(semaphore, _) => semaphore.owner(),
                    Part::Execute(commands) => commands.owner(),
                };
                if owner != Some(device.owner()) {
                    ownership::report("a submission");
                    return Err(vk::Result::ERROR_UNKNOWN);
                }
                if let Part::Execute(commands) = part {
                    CommandBuffer::check_assumptions(commands)?;
                }
            }
            let steps = parts.clone().map(|part| match part {
                Part::Wait(semaphore, value) => Step::Wait(semaphore.get().point_to_wait(value)),
                Part::Signal(semaphore, value) => Step::Signal(semaphore.get().point_to_signal(value)),
                Part::Execute(commands) => {
                    let commands = commands.get();
                    Step::Execute {
                        stream: commands.stream.words(),
                        cost: commands.stream.cost(),
                        last_use: &commands.last_use,
                    }
                }
            });
            let steps = steps.chain(fence.map(|fence| Step::Signal(fence.point())));
            device.queue().submit(device.runner(), parts.count() + 1, steps).map_err(queue_error)
        }
    }
}

pub unsafe fn queue_submit(queue: &Queue, batches: &[vk::SubmitInfo], fence: Option<&Fence>) -> Result {
    // SAFETY: valid usage.
    unsafe {
        let parts = batches.iter().flat_map(|batch| {
            let values = chained::<vk::TimelineSemaphoreSubmitInfo>(batch.p_next).as_ref().copied().unwrap_or_default();
            let with_values = |semaphores, count: u32, values, value_count: u32| {
                let values = slice::<u64>(values, value_count).iter().copied().chain(core::iter::repeat(0));
                slice::<vk::Semaphore>(semaphores, count).iter().copied().zip(values)
            };
            let waits = with_values(
                batch.p_wait_semaphores,
                batch.wait_semaphore_count,
                values.p_wait_semaphore_values,
                values.wait_semaphore_value_count,
            );
            let signals = with_values(
                batch.p_signal_semaphores,
                batch.signal_semaphore_count,
                values.p_signal_semaphore_values,
                values.signal_semaphore_value_count,
            );
            let commands = slice(batch.p_command_buffers, batch.command_buffer_count).iter().copied();
            waits
                .map(|(semaphore, value)| Part::Wait(semaphore, value))
                .chain(commands.map(Part::Execute))
                .chain(signals.map(|(semaphore, value)| Part::Signal(semaphore, value)))
        });
        queue.submit(parts, fence)
    }
}

pub unsafe fn queue_submit2(queue: &Queue, batches: &[vk::SubmitInfo2], fence: Option<&Fence>) -> Result {
    // SAFETY: valid usage.
    unsafe {
        let parts = batches.iter().flat_map(|batch| {
            let waits = slice(batch.p_wait_semaphore_infos, batch.wait_semaphore_info_count).iter();
            let commands = slice(batch.p_command_buffer_infos, batch.command_buffer_info_count).iter();
            let signals = slice(batch.p_signal_semaphore_infos, batch.signal_semaphore_info_count).iter();
            waits
                .map(|wait| Part::Wait(wait.semaphore, wait.value))
                .chain(commands.map(|commands| Part::Execute(commands.command_buffer)))
                .chain(signals.map(|signal| Part::Signal(signal.semaphore, signal.value)))
        });
        queue.submit(parts, fence)
    }
}

pub fn queue_wait_idle(queue: &Queue) -> Result {
    device_wait_idle(queue.device())
}

pub fn queue_bind_sparse(_: &Queue, _: &[vk::BindSparseInfo], _: vk::Fence) -> Result {
    refuse(vk::Result::ERROR_FEATURE_NOT_PRESENT, "sparse binding is not supported")
}
