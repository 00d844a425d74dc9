//! The engine's threads: when they start, poll, sleep and end.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};

use super::Engine;
use super::share::Seat;
use crate::command::Cycles;
use crate::platform::{FOREVER, Mutex, Platform, Signal, Task, spin_until};
use crate::queue::{Activity, Executor, SUBMIT_BUDGET};

/// The worker that runs the queue when no thread of the application does.
pub const STEWARD: usize = 0;
/// How long a thread polls for the next part of work in flight before it sleeps.
pub const SPIN_NANOSECONDS: u64 = 100_000;
/// How long the steward leaves new work for its submitter, who usually comes straight back to wait for it.
const GRACE_NANOSECONDS: u64 = 10_000;

/// Who runs a stream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Leader {
    /// Any thread, on a stream too short to share.
    Alone,
    Caller,
    Steward,
}

impl Leader {
    /// The worker that helps from `seat`. The leader has seat 0, and a steward that does not lead stands in for
    /// worker 1: it is awake already, and the caller makes up the number.
    pub fn worker_in(self, seat: usize) -> usize {
        if seat == 1 && self == Self::Caller { STEWARD } else { seat }
    }

    pub fn seat_of(self, worker: usize) -> Option<usize> {
        Some(worker.max(1)).filter(|&seat| self.worker_in(seat) == worker)
    }
}

pub struct Worker<P: Platform> {
    /// The seat with the worker's index, which is not always the one that it works from.
    pub seat: Seat<P>,
    index: usize,
    engine: AtomicPtr<Engine<P>>,
    has_started: AtomicBool,
    thread: Mutex<P, Option<P::Thread>>,
    bell: Signal<P>,
}

impl<P: Platform> Worker<P> {
    pub fn new(index: usize) -> Self {
        Self {
            seat: Seat::new(),
            index,
            engine: AtomicPtr::default(),
            has_started: AtomicBool::new(false),
            thread: Mutex::new(None),
            bell: Signal::default(),
        }
    }
}

impl<P: Platform> Task for Worker<P> {
    fn run(&self) {
        // SAFETY: `rouse` stored the engine, which stays in place until `stop` has joined this thread.
        let engine = unsafe { &*self.engine.load(Relaxed) };
        let queue = &engine.queue;
        let must_serve = || self.index == STEWARD && queue.is(Activity::Ready);
        let spin = |nanoseconds| if engine.threads > 1 { nanoseconds } else { 0 };
        let mut last_job = 0;
        let mut expects_more = false;
        while !engine.is_stopping.load(Acquire) {
            let has_news = || engine.is_stopping.load(Acquire) || must_serve() || engine.board.has_job_after(last_job);
            if expects_more {
                spin_until::<P>(spin(SPIN_NANOSECONDS), || has_news() || queue.is(Activity::Idle));
            }
            self.bell.wait_until(FOREVER, has_news);
            expects_more = engine.help(self.index, &mut last_job);
            if must_serve() {
                spin_until::<P>(spin(GRACE_NANOSECONDS), || !must_serve() || queue.has_bystanders());
                if must_serve() {
                    queue.serve(&Steward(engine));
                }
                expects_more = true;
            }
        }
    }
}

struct Steward<'e, P: Platform>(&'e Engine<P>);

impl<P: Platform> Executor for Steward<'_, P> {
    unsafe fn execute(&self, stream: &[u64], cost: Cycles) {
        let leader = if cost <= SUBMIT_BUDGET { Leader::Alone } else { Leader::Steward };
        // SAFETY: the caller's promises are the same.
        unsafe { self.0.run_stream(stream, leader) }
    }

    fn summon(&self) -> bool {
        true
    }
}

impl<P: Platform> Engine<P> {
    /// Starts or wakes a worker. False if the system refuses a thread.
    pub(super) fn rouse(&self, index: usize) -> bool {
        let worker = &self.workers()[index];
        if !worker.has_started.load(Acquire) {
            let mut thread = worker.thread.lock();
            if thread.is_none() && !self.is_stopping.load(Acquire) {
                worker.engine.store(core::ptr::from_ref(self).cast_mut(), Relaxed);
                // SAFETY: the worker is in the engine's own mapping, and `stop` joins the thread.
                *thread = unsafe { P::spawn(worker) };
            }
            if thread.is_none() {
                return false;
            }
            worker.has_started.store(true, Release);
        }
        worker.bell.notify();
        true
    }

    /// Cancels any work, and ends the threads.
    pub fn stop(&self) {
        self.queue.abandon(self);
        self.is_stopping.store(true, Release);
        self.workers().iter().for_each(|worker| worker.bell.notify());
        for worker in self.workers() {
            let thread = worker.thread.lock().take();
            thread.into_iter().for_each(P::join);
        }
    }
}
