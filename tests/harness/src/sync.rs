//! Submission, and the objects that order and time it.

use std::time::Duration;

use ash::prelude::VkResult;
use ash::vk;

use crate::{Commands, Gpu, Owned};

pub type Fence<'g> = Owned<'g, vk::Fence>;
pub type Semaphore<'g> = Owned<'g, vk::Semaphore>;
pub type Event<'g> = Owned<'g, vk::Event>;
pub type Timestamps<'g> = Owned<'g, vk::QueryPool>;

/// One batch for the queue. Binary semaphores ignore their values.
#[derive(Default)]
pub struct Submission {
    commands: Vec<vk::CommandBuffer>,
    waits: (Vec<vk::Semaphore>, Vec<u64>),
    signals: (Vec<vk::Semaphore>, Vec<u64>),
}

impl Submission {
    pub fn of(commands: &Commands<'_>) -> Self {
        Self::default().then(commands)
    }

    pub fn then(mut self, commands: &Commands<'_>) -> Self {
        self.commands.push(commands.handle);
        self
    }

    pub fn wait(mut self, semaphore: &Semaphore<'_>, value: u64) -> Self {
        self.waits.extend([(**semaphore, value)]);
        self
    }

    pub fn signal(mut self, semaphore: &Semaphore<'_>, value: u64) -> Self {
        self.signals.extend([(**semaphore, value)]);
        self
    }
}

impl Gpu {
    pub fn submit(&self, batch: &Submission, fence: Option<&Fence<'_>>) {
        self.try_submit(batch, fence).expect("vkQueueSubmit");
    }

    pub fn try_submit(&self, batch: &Submission, fence: Option<&Fence<'_>>) -> VkResult<()> {
        let stages = vec![vk::PipelineStageFlags::ALL_COMMANDS; batch.waits.0.len()];
        let mut values = vk::TimelineSemaphoreSubmitInfo::default()
            .wait_semaphore_values(&batch.waits.1)
            .signal_semaphore_values(&batch.signals.1);
        let info = vk::SubmitInfo::default()
            .command_buffers(&batch.commands)
            .wait_semaphores(&batch.waits.0)
            .wait_dst_stage_mask(&stages)
            .signal_semaphores(&batch.signals.0)
            .push_next(&mut values);
        let queue = self.queue.lock().unwrap();
        // SAFETY: the queue is locked, and `info` points into live arrays.
        unsafe { self.device.queue_submit(*queue, &[info], handle_or_null(fence)) }
    }

    /// As [`Self::submit`], through `vkQueueSubmit2` where the device has it.
    pub fn submit2(&self, batch: &Submission, fence: Option<&Fence<'_>>) {
        if self.features.v13.synchronization2 == vk::FALSE {
            return self.submit(batch, fence);
        }
        let infos = |(semaphores, values): &(Vec<vk::Semaphore>, Vec<u64>)| -> Vec<_> {
            let info = vk::SemaphoreSubmitInfo::default().stage_mask(vk::PipelineStageFlags2::ALL_COMMANDS);
            semaphores.iter().zip(values).map(|(&semaphore, &value)| info.semaphore(semaphore).value(value)).collect()
        };
        let (waits, signals) = (infos(&batch.waits), infos(&batch.signals));
        let commands: Vec<_> = batch
            .commands
            .iter()
            .map(|&handle| vk::CommandBufferSubmitInfo::default().command_buffer(handle))
            .collect();
        let info = vk::SubmitInfo2::default().wait_semaphore_infos(&waits).signal_semaphore_infos(&signals);
        let queue = self.queue.lock().unwrap();
        // SAFETY: the queue is locked, and `info` points into live arrays.
        unsafe { self.device.queue_submit2(*queue, &[info.command_buffer_infos(&commands)], handle_or_null(fence)) }
            .expect("vkQueueSubmit2");
    }

    pub fn wait_for_queue(&self) {
        let queue = self.queue.lock().unwrap();
        // SAFETY: the queue is locked.
        unsafe { self.device.queue_wait_idle(*queue) }.expect("vkQueueWaitIdle");
    }

    pub fn wait_for_device(&self) {
        let _queue = self.queue.lock().unwrap();
        // SAFETY: the only queue is locked.
        unsafe { self.device.device_wait_idle() }.expect("vkDeviceWaitIdle");
    }

    pub fn fence(&self) -> Fence<'_> {
        self.fence_with(vk::FenceCreateFlags::empty())
    }

    pub fn fence_with(&self, flags: vk::FenceCreateFlags) -> Fence<'_> {
        // SAFETY: the device is alive.
        let fence = unsafe { self.device.create_fence(&vk::FenceCreateInfo::default().flags(flags), None) };
        self.own(fence.expect("vkCreateFence"), ash::Device::destroy_fence)
    }

    /// Whether all the fences, or any of them, were signalled in time.
    pub fn wait_for_fences(&self, fences: &[vk::Fence], all: bool, timeout: Duration) -> bool {
        // SAFETY: the handles come from live fences.
        in_time(unsafe { self.device.wait_for_fences(fences, all, nanoseconds(timeout)) })
    }

    pub fn binary_semaphore(&self) -> Semaphore<'_> {
        self.semaphore(vk::SemaphoreType::BINARY, 0)
    }

    pub fn timeline(&self, initial_value: u64) -> Semaphore<'_> {
        self.semaphore(vk::SemaphoreType::TIMELINE, initial_value)
    }

    fn semaphore(&self, kind: vk::SemaphoreType, value: u64) -> Semaphore<'_> {
        let mut kind = vk::SemaphoreTypeCreateInfo::default().semaphore_type(kind).initial_value(value);
        let info = vk::SemaphoreCreateInfo::default().push_next(&mut kind);
        // SAFETY: Vulkan 1.2 requires timeline semaphores.
        let semaphore = unsafe { self.device.create_semaphore(&info, None) };
        self.own(semaphore.expect("vkCreateSemaphore"), ash::Device::destroy_semaphore)
    }

    /// Whether all the timelines, or any of them, reached their values in time.
    pub fn wait_for_timelines(&self, points: &[(&Semaphore<'_>, u64)], all: bool, timeout: Duration) -> bool {
        let (semaphores, values): (Vec<_>, Vec<_>) =
            points.iter().map(|&(timeline, value)| (**timeline, value)).unzip();
        let flags = if all { vk::SemaphoreWaitFlags::empty() } else { vk::SemaphoreWaitFlags::ANY };
        let info = vk::SemaphoreWaitInfo::default().flags(flags).semaphores(&semaphores).values(&values);
        // SAFETY: the semaphores are alive.
        in_time(unsafe { self.device.wait_semaphores(&info, nanoseconds(timeout)) })
    }

    pub fn event(&self) -> Event<'_> {
        // SAFETY: the device is alive.
        let event = unsafe { self.device.create_event(&Default::default(), None) };
        self.own(event.expect("vkCreateEvent"), ash::Device::destroy_event)
    }

    pub fn timestamps(&self, count: u32) -> Timestamps<'_> {
        let info = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(count);
        // SAFETY: the device is alive.
        let pool = unsafe { self.device.create_query_pool(&info, None) };
        self.own(pool.expect("vkCreateQueryPool"), ash::Device::destroy_query_pool)
    }
}

impl Fence<'_> {
    pub fn wait(&self) {
        assert!(self.gpu.wait_for_fences(&[**self], true, Duration::MAX), "an unlimited wait timed out");
    }

    /// Fails with `TIMEOUT` too.
    pub fn try_wait(&self, timeout: Duration) -> VkResult<()> {
        // SAFETY: the fence is alive.
        unsafe { self.gpu.device.wait_for_fences(&[**self], true, nanoseconds(timeout)) }
    }

    pub fn is_signalled(&self) -> bool {
        // SAFETY: the fence is alive.
        unsafe { self.gpu.device.get_fence_status(**self) }.expect("vkGetFenceStatus")
    }

    pub fn reset(&mut self) {
        // SAFETY: the fence is borrowed exclusively.
        unsafe { self.gpu.device.reset_fences(&[**self]) }.expect("vkResetFences");
    }
}

impl Semaphore<'_> {
    pub fn value(&self) -> u64 {
        // SAFETY: the semaphore is alive.
        unsafe { self.gpu.device.get_semaphore_counter_value(**self) }.expect("vkGetSemaphoreCounterValue")
    }

    pub fn signal(&self, value: u64) {
        let info = vk::SemaphoreSignalInfo::default().semaphore(**self).value(value);
        // SAFETY: the semaphore is alive.
        unsafe { self.gpu.device.signal_semaphore(&info) }.expect("vkSignalSemaphore");
    }
}

impl Event<'_> {
    pub fn is_set(&self) -> bool {
        // SAFETY: the event is alive.
        unsafe { self.gpu.device.get_event_status(**self) }.expect("vkGetEventStatus")
    }

    pub fn set(&mut self) {
        // SAFETY: the event is borrowed exclusively.
        unsafe { self.gpu.device.set_event(**self) }.expect("vkSetEvent");
    }

    pub fn reset(&mut self) {
        // SAFETY: the event is borrowed exclusively.
        unsafe { self.gpu.device.reset_event(**self) }.expect("vkResetEvent");
    }
}

impl Timestamps<'_> {
    /// The timestamp, or `None` while it is not available.
    pub fn get(&self, index: u32) -> Option<u64> {
        let mut ticks = [0u64];
        // SAFETY: `ticks` has room for one 64-bit result.
        match unsafe {
            self.gpu.device.get_query_pool_results(**self, index, &mut ticks, vk::QueryResultFlags::TYPE_64)
        } {
            Ok(()) => Some(ticks[0]),
            Err(vk::Result::NOT_READY) => None,
            Err(error) => panic!("vkGetQueryPoolResults: {error:?}"),
        }
    }

    pub fn reset(&mut self, first: u32, count: u32) {
        // SAFETY: Vulkan 1.2 requires `hostQueryReset`, and the pool is borrowed exclusively.
        unsafe { self.gpu.device.reset_query_pool(**self, first, count) };
    }
}

fn handle_or_null(fence: Option<&Fence<'_>>) -> vk::Fence {
    fence.map_or(vk::Fence::null(), |fence| **fence)
}

fn nanoseconds(timeout: Duration) -> u64 {
    timeout.as_nanos().try_into().unwrap_or(u64::MAX)
}

fn in_time(result: VkResult<()>) -> bool {
    match result {
        Ok(()) => true,
        Err(vk::Result::TIMEOUT) => false,
        Err(error) => panic!("a wait failed: {error:?}"),
    }
}
