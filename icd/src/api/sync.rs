//! Fences, semaphores, events and barriers.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use ash::vk;
use scoria_core::command::{Barrier, WaitEvent, WriteEvent};
use scoria_core::platform::{FOREVER, Platform};
use scoria_core::queue::{EventSlot, Point, Timeline};
use scoria_os_linux::host::Host;

use super::{CommandBuffer, Device, dependency, dependency2, queue_error};
use crate::Result;
use crate::allocator::Callbacks;
use crate::boundary::{Out, chained, slice};
use crate::object::Handle;

pub fn deadline_after(timeout: u64) -> u64 {
    // No clock runs for centuries, and programs also say "no limit" with `INT64_MAX`.
    if timeout >= i64::MAX as u64 { FOREVER } else { Host::now() + timeout }
}

impl Device {
    fn wait<'a>(
        &self,
        mut points: impl ExactSizeIterator<Item = Point<'a>> + Clone,
        all: bool,
        timeout: u64,
    ) -> Result {
        let deadline = deadline_after(timeout);
        let result = if all || points.len() <= 1 {
            points.try_for_each(|point| self.queue().wait(self.runner(), point, deadline))
        } else {
            self.queue().wait_until(deadline, || points.clone().any(|point| point.is_reached()))
        };
        self.deliver_messages();
        result.map_err(queue_error)
    }

    fn check(&self) -> Result {
        self.deliver_messages();
        self.queue().check().map_err(queue_error)
    }
}

pub struct Fence(Timeline);

impl Fence {
    pub fn point(&self) -> Point<'_> {
        Point { timeline: &self.0, value: 1 }
    }
}

pub fn create_fence(device: &Device, info: &vk::FenceCreateInfo, callbacks: Callbacks, out: Out<vk::Fence>) -> Result {
    device.create(callbacks, out, Fence(Timeline::new(info.flags.contains(vk::FenceCreateFlags::SIGNALED).into())))
}

pub unsafe fn destroy_fence(device: &Device, fence: vk::Fence, callbacks: Callbacks) {
    // SAFETY: valid usage.
    unsafe {
        fence.try_get().inspect(|fence| device.retire(&fence.0.last_use));
        device.take(fence, callbacks);
    }
}

pub unsafe fn reset_fences(_: &Device, fences: &[vk::Fence]) -> Result {
    // SAFETY: valid usage.
    fences.iter().for_each(|fence| unsafe { fence.get() }.0.reset());
    Ok(())
}

pub fn get_fence_status(device: &Device, fence: &Fence) -> Result {
    device.check().and(if fence.point().is_reached() { Ok(()) } else { Err(vk::Result::NOT_READY) })
}

pub unsafe fn wait_for_fences(device: &Device, fences: &[vk::Fence], all: vk::Bool32, timeout: u64) -> Result {
    // SAFETY: valid usage.
    device.wait(fences.iter().map(|fence| unsafe { fence.get() }.point()), all != vk::FALSE, timeout)
}

pub struct Semaphore {
    timeline: Timeline,
    /// For a binary semaphore, the signals submitted so far. A wait is for the latest.
    binary_signals: Option<AtomicU64>,
}

impl Semaphore {
    pub fn point_to_wait(&self, value: u64) -> Point<'_> {
        let value = self.binary_signals.as_ref().map_or(value, |signals| signals.load(Relaxed));
        Point { timeline: &self.timeline, value }
    }

    pub fn point_to_signal(&self, value: u64) -> Point<'_> {
        let value = self.binary_signals.as_ref().map_or(value, |signals| signals.fetch_add(1, Relaxed) + 1);
        Point { timeline: &self.timeline, value }
    }
}

pub unsafe fn create_semaphore(
    device: &Device,
    info: &vk::SemaphoreCreateInfo,
    callbacks: Callbacks,
    out: Out<vk::Semaphore>,
) -> Result {
    // SAFETY: valid usage.
    let kind = unsafe { chained::<vk::SemaphoreTypeCreateInfo>(info.p_next).as_ref() };
    let first = kind.filter(|kind| kind.semaphore_type == vk::SemaphoreType::TIMELINE).map(|kind| kind.initial_value);
    let binary_signals = first.is_none().then(AtomicU64::default);
    device.create(callbacks, out, Semaphore { timeline: Timeline::new(first.unwrap_or(0)), binary_signals })
}

pub unsafe fn destroy_semaphore(device: &Device, semaphore: vk::Semaphore, callbacks: Callbacks) {
    // SAFETY: valid usage.
    unsafe {
        semaphore.try_get().inspect(|semaphore| device.retire(&semaphore.timeline.last_use));
        device.take(semaphore, callbacks);
    }
}

pub fn get_semaphore_counter_value(device: &Device, semaphore: &Semaphore, out: Out<u64>) -> Result {
    out.write(semaphore.timeline.value());
    device.check()
}

pub unsafe fn wait_semaphores(device: &Device, info: &vk::SemaphoreWaitInfo, timeout: u64) -> Result {
    // SAFETY: valid usage.
    let points = unsafe {
        let pairs =
            slice(info.p_semaphores, info.semaphore_count).iter().zip(slice(info.p_values, info.semaphore_count));
        pairs.map(|(semaphore, &value)| semaphore.get().point_to_wait(value))
    };
    device.wait(points, !info.flags.contains(vk::SemaphoreWaitFlags::ANY), timeout)
}

pub unsafe fn signal_semaphore(device: &Device, info: &vk::SemaphoreSignalInfo) -> Result {
    // SAFETY: valid usage.
    device.queue().signal(device.runner(), unsafe { info.semaphore.get() }.point_to_signal(info.value));
    Ok(())
}

pub struct Event(EventSlot);

pub fn create_event(device: &Device, _: &vk::EventCreateInfo, callbacks: Callbacks, out: Out<vk::Event>) -> Result {
    let event = device.create_event()?;
    let created = device.create(callbacks, out, Event(event));
    // SAFETY: the event is new, and has no handle.
    created.inspect_err(|_| unsafe { device.queue().destroy_event(device.runner(), event) })
}

pub unsafe fn destroy_event(device: &Device, event: vk::Event, callbacks: Callbacks) {
    // SAFETY: valid usage.
    unsafe { device.take(event, callbacks).inspect(|event| device.queue().destroy_event(device.runner(), event.0)) };
}

pub fn get_event_status(device: &Device, event: &Event) -> Result {
    device.check().and(Err(if event.0.is_set() { vk::Result::EVENT_SET } else { vk::Result::EVENT_RESET }))
}

pub fn set_event(device: &Device, event: &Event) -> Result {
    device.queue().set_event(device.runner(), &event.0);
    Ok(())
}

pub fn reset_event(_: &Device, event: &Event) -> Result {
    event.0.write(false);
    Ok(())
}

pub fn cmd_set_event(commands: &mut CommandBuffer, event: &Event, _: vk::PipelineStageFlags) {
    cmd_set_event2(commands, event, core::ptr::null());
}

pub fn cmd_set_event2(commands: &mut CommandBuffer, event: &Event, _: *const vk::DependencyInfo) {
    commands.stream.push(WriteEvent { event: event.0.address, value: 1 });
}

pub fn cmd_reset_event(commands: &mut CommandBuffer, event: &Event, _: vk::PipelineStageFlags) {
    cmd_reset_event2(commands, event, vk::PipelineStageFlags2::ALL_COMMANDS);
}

pub fn cmd_reset_event2(commands: &mut CommandBuffer, event: &Event, _: vk::PipelineStageFlags2) {
    commands.stream.push(WriteEvent { event: event.0.address, value: 0 });
}

pub unsafe fn cmd_wait_events(
    commands: &mut CommandBuffer,
    events: &[vk::Event],
    _: vk::PipelineStageFlags,
    _: vk::PipelineStageFlags,
    _: &[vk::MemoryBarrier],
    _: &[vk::BufferMemoryBarrier],
    _: &[vk::ImageMemoryBarrier],
) {
    // SAFETY: valid usage.
    unsafe { cmd_wait_events2(commands, events, &[]) }
}

pub unsafe fn cmd_wait_events2(commands: &mut CommandBuffer, events: &[vk::Event], _: &[vk::DependencyInfo]) {
    for event in events {
        // SAFETY: valid usage.
        commands.stream.push(WaitEvent { event: unsafe { event.get() }.0.address });
    }
    commands.stream.push(Barrier {});
}

pub fn cmd_pipeline_barrier(
    commands: &mut CommandBuffer,
    source: vk::PipelineStageFlags,
    destination: vk::PipelineStageFlags,
    flags: vk::DependencyFlags,
    memory: &[vk::MemoryBarrier],
    _: &[vk::BufferMemoryBarrier],
    images: &[vk::ImageMemoryBarrier],
) {
    if commands.formats.is_none() {
        return commands.stream.push(Barrier {});
    }
    let each = memory
        .iter()
        .map(|barrier| barrier.dst_access_mask)
        .chain(images.iter().map(|barrier| barrier.dst_access_mask));
    let access = each.fold(vk::AccessFlags::empty(), |all, access| all | access);
    commands.order_draws([dependency([source, destination], access, flags)]);
}

/// Outside a rendering every barrier is a full one, and `info` is not read.
#[inline]
pub unsafe fn cmd_pipeline_barrier2(commands: &mut CommandBuffer, info: *const vk::DependencyInfo) {
    if commands.formats.is_none() {
        return commands.stream.push(Barrier {});
    }
    // SAFETY: valid usage.
    let (flags, memory, images) = unsafe {
        let info = &*info;
        let memory = slice(info.p_memory_barriers, info.memory_barrier_count);
        (info.dependency_flags, memory, slice(info.p_image_memory_barriers, info.image_memory_barrier_count))
    };
    let memory = memory.iter().map(|one| ([one.src_stage_mask, one.dst_stage_mask], one.dst_access_mask));
    let images = images.iter().map(|one| ([one.src_stage_mask, one.dst_stage_mask], one.dst_access_mask));
    commands.order_draws(memory.chain(images).map(|(stages, access)| dependency2(stages, access, flags)));
}
