//! The parts of a submission.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::command::Cycles;

/// The number of the last step that uses an object; zero before the first.
#[derive(Default)]
pub struct LastUse(AtomicU64);

impl LastUse {
    pub(super) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub(super) fn set(&self, number: u64) {
        self.0.store(number, Relaxed);
    }
}

/// A counter to wait on: every kind of fence and semaphore.
pub struct Timeline {
    value: AtomicU64,
    /// The highest value that it will have once the streams now in flight are over.
    promised: AtomicU64,
    pub last_use: LastUse,
}

impl Timeline {
    pub fn new(value: u64) -> Self {
        Self { value: AtomicU64::new(value), promised: AtomicU64::new(0), last_use: LastUse::default() }
    }

    pub fn value(&self) -> u64 {
        self.value.load(Acquire)
    }

    /// Goes back to zero, as a fence does.
    pub fn reset(&self) {
        self.value.store(0, Release);
    }

    pub(super) fn advance(&self, value: u64) {
        self.value.fetch_max(value, Release);
    }
}

/// A value of a timeline.
#[derive(Clone, Copy)]
pub struct Point<'a> {
    pub timeline: &'a Timeline,
    pub value: u64,
}

impl Point<'_> {
    pub fn is_reached(&self) -> bool {
        self.timeline.value() >= self.value
    }

    /// Both of these are called under the queue's lock.
    pub(super) fn promise(&self) {
        self.timeline.promised.store(self.value, Relaxed);
    }

    pub(super) fn is_promised(&self) -> bool {
        self.is_reached() || self.timeline.promised.load(Relaxed) >= self.value
    }
}

#[derive(Clone, Copy)]
pub enum Step<'a> {
    Wait(Point<'a>),
    Execute { stream: &'a [u64], cost: Cycles, last_use: &'a LastUse },
    Signal(Point<'a>),
}

impl Step<'_> {
    pub(super) fn last_use(&self) -> &LastUse {
        match self {
            Self::Wait(point) | Self::Signal(point) => &point.timeline.last_use,
            Self::Execute { last_use, .. } => last_use,
        }
    }
}
