//! Events. They live in the queue's own memory, so that a stream can outlive one that it names.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Release};

use super::Queue;
use super::backlog::Backlog;
use crate::platform::{Mapping, Platform};
use crate::storage::Exhausted;

const EVENTS_PER_CHUNK: usize = 1024;

/// Not zero when set.
#[repr(transparent)]
pub struct Event(AtomicU32);

impl Event {
    pub fn address(&self) -> u64 {
        self.0.as_ptr().expose_provenance() as u64
    }

    pub fn is_set(&self) -> bool {
        self.0.load(Acquire) != 0
    }

    /// Whoever sets it on the host then calls [`Queue::announce`].
    pub fn write(&self, is_set: bool) {
        self.0.store(is_set.into(), Release);
    }
}

pub(super) struct Events<P: Platform> {
    chunks: Backlog<P, Mapping<P>>,
    /// The addresses of those that the last chunk has not given yet.
    fresh: core::ops::Range<u64>,
    /// Each address, after the last step that may use it. There is room for all events.
    destroyed: Backlog<P, (u64, u64)>,
}

impl<P: Platform> Events<P> {
    pub const fn new() -> Self {
        Self { chunks: Backlog::new(), fresh: 0..0, destroyed: Backlog::new() }
    }

    fn take_fresh(&mut self) -> Result<u64, Exhausted> {
        if self.fresh.is_empty() {
            self.chunks.reserve(1)?;
            self.destroyed.reserve((self.chunks.count() + 1) * EVENTS_PER_CHUNK - self.destroyed.count())?;
            let chunk = Mapping::new(EVENTS_PER_CHUNK * size_of::<Event>()).ok_or(Exhausted("events"))?;
            self.fresh = chunk.address()..chunk.address() + chunk.bytes() as u64;
            self.chunks.push(chunk);
        }
        let address = self.fresh.start;
        self.fresh.start += size_of::<Event>() as u64;
        Ok(address)
    }
}

impl<P: Platform> Drop for Events<P> {
    fn drop(&mut self) {
        while self.chunks.pop().is_some() {}
    }
}

impl<P: Platform> Queue<P> {
    /// An event that is not set.
    pub fn create_event(&self) -> Result<&Event, Exhausted> {
        let mut events = self.events.lock();
        let is_reusable = events.destroyed.iter().next().is_some_and(|(_, &(step, _))| self.has_finished(step));
        let reused = if is_reusable { events.destroyed.pop() } else { None };
        let address = reused.map_or_else(|| events.take_fresh(), |(_, address)| Ok(address))?;
        // SAFETY: the word is in a chunk, which stays mapped as long as the queue, and any bits are an event.
        let event = unsafe { &*core::ptr::with_exposed_provenance::<Event>(address as usize) };
        event.write(false);
        Ok(event)
    }

    /// Lets the event be used again once all that has been submitted is over.
    ///
    /// # Safety
    /// This queue must have created it, and it must not have been destroyed since.
    pub unsafe fn destroy_event(&self, event: &Event) {
        // Nobody else could end a wait for it now.
        event.write(true);
        self.announce();
        let last = self.state.lock().backlog.last_pushed();
        self.events.lock().destroyed.push((last, event.address()));
    }
}
