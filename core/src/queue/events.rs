//! Events. They live in the queue's own memory, so that a stream can outlive one that it names.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Release};

use super::backlog::Backlog;
use super::{Block, Queue, Runner};
use crate::platform::Platform;
use crate::storage::Exhausted;

const EVENTS_PER_CHUNK: usize = 1024;

/// Not zero when set.
#[repr(transparent)]
pub struct Event(AtomicU32);

impl Event {
    pub fn is_set(&self) -> bool {
        self.0.load(Acquire) != 0
    }

    pub fn write(&self, is_set: bool) {
        self.0.store(is_set.into(), Release);
    }
}

/// Where an event lies, until its queue is closed.
#[derive(Clone, Copy)]
pub struct EventSlot {
    /// As streams name it.
    pub address: u64,
    host_address: u64,
}

impl core::ops::Deref for EventSlot {
    type Target = Event;

    fn deref(&self) -> &Event {
        // SAFETY: the word is in a chunk, which `Queue::close` alone frees, and any bits are an event.
        unsafe { &*core::ptr::with_exposed_provenance(self.host_address as usize) }
    }
}

pub(super) struct Events<P: Platform> {
    chunks: Backlog<P, Block>,
    /// How many the last chunk has not given yet.
    fresh: usize,
    /// Each slot, after the last step that may use it. There is room for all events.
    destroyed: Backlog<P, (u64, EventSlot)>,
}

impl<P: Platform> Events<P> {
    pub const fn new() -> Self {
        Self { chunks: Backlog::new(), fresh: 0, destroyed: Backlog::new() }
    }

    fn take_fresh(&mut self, allocate: impl FnOnce(u64) -> Option<Block>) -> Result<EventSlot, Exhausted> {
        const NO_ROOM: Exhausted = Exhausted("events");
        if self.fresh == 0 {
            self.chunks.reserve(1)?;
            self.destroyed.reserve((self.chunks.count() + 1) * EVENTS_PER_CHUNK - self.destroyed.count())?;
            self.chunks.push(allocate((EVENTS_PER_CHUNK * size_of::<Event>()) as u64).ok_or(NO_ROOM)?);
            self.fresh = EVENTS_PER_CHUNK;
        }
        let chunk = self.chunks.get(self.chunks.last_pushed()).ok_or(NO_ROOM)?;
        self.fresh -= 1;
        let offset = (self.fresh * size_of::<Event>()) as u64;
        Ok(EventSlot { address: chunk.address + offset, host_address: chunk.host_address + offset })
    }
}

impl<P: Platform> Queue<P> {
    /// An event that is not set.
    ///
    /// # Safety
    /// `allocate` must give a block of the device with that many bytes, for [`super::Purpose::Status`].
    pub unsafe fn create_event(&self, allocate: impl FnOnce(u64) -> Option<Block>) -> Result<EventSlot, Exhausted> {
        let mut events = self.events.lock();
        let is_reusable = events.destroyed.iter().next().is_some_and(|(_, &(step, _))| self.has_finished(step));
        let reused = if is_reusable { events.destroyed.pop() } else { None };
        let event = reused.map_or_else(|| events.take_fresh(allocate), |(_, event)| Ok(event))?;
        event.write(false);
        Ok(event)
    }

    /// Sets an event from the host.
    pub fn set_event(&self, runner: Runner, event: &Event) {
        event.write(true);
        self.announce();
        if let Runner::Coprocessor(device) = runner {
            device.event_was_set();
        }
    }

    /// Lets the event be used again once all that has been submitted is over.
    ///
    /// # Safety
    /// This queue must have created it, and it must not have been destroyed since.
    pub unsafe fn destroy_event(&self, runner: Runner, event: EventSlot) {
        let last = self.state.lock().backlog.last_pushed();
        if !self.has_finished(last) {
            // Nobody else could end a wait for it now.
            self.set_event(runner, &event);
        }
        self.events.lock().destroyed.push((last, event));
    }

    /// Cancels any work, and frees all that the queue holds of the device.
    ///
    /// # Safety
    /// No event may be used afterwards.
    pub unsafe fn close(&self, runner: Runner) {
        self.abandon(runner);
        while let Some(chunk) = self.events.lock().chunks.pop() {
            // SAFETY: no step is left, and the caller is done with the events.
            unsafe { Self::free(runner, chunk) }
        }
    }
}
