//! Stands in for the rest of a session, around the two ends of the ring.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::Release;

use loom::sync::atomic::AtomicU64;
pub use scoria_core::wire::{Channel, Fault};

use crate::platform::{Platform, Signal};
use crate::queue::Queue;
use protocol::{Failure, News};

include!(concat!(env!("OUT_DIR"), "/wire.rs"));

pub trait Link {
    fn write(&self, local: u64, remote: u64, bytes: u64) -> Result<(), Fault>;
}

pub trait CardLink {}

impl CardLink for () {}

pub struct Engine<P: Platform>(Queue<P>);

impl<P: Platform> Engine<P> {
    pub fn queue(&self) -> &Queue<P> {
        &self.0
    }
}

pub struct Session<'a, P: Platform, L> {
    pub engine: Engine<P>,
    pub wakes: AtomicU64,
    /// The count of notices, and what the host sleeps on until the next.
    pub notices: (AtomicU64, Signal<P>),
    link: PhantomData<&'a L>,
}

impl<P: Platform, L> Default for Session<'_, P, L> {
    fn default() -> Self {
        Self {
            engine: Engine(Queue::new(false)),
            wakes: AtomicU64::new(0),
            notices: Default::default(),
            link: PhantomData,
        }
    }
}

impl<P: Platform, L> Session<'_, P, L> {
    fn must_release_arena(&self) -> bool {
        false
    }

    /// The card calls this in each round of its polling, which loom must be told of.
    fn check_engine(&self) -> Result<(), Failure> {
        loom::thread::yield_now();
        self.engine.0.check().or(Err(Failure::Link))
    }

    fn notify(&self, _: News, _: u64) -> Result<(), Fault> {
        self.notices.0.fetch_add(1, Release);
        self.notices.1.notify();
        Ok(())
    }
}
