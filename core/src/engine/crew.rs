//! The engine's threads: when they start, poll, sleep and end.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};

use super::Engine;
use super::seat::{Seat, parent};
use super::share::Job;
use crate::command::Cycles;
use crate::platform::{FOREVER, Mutex, Platform, Signal, Task, spin_until};
use crate::queue::{Activity, Executor, SUBMIT_BUDGET};

/// The worker that runs the queue when no thread of the application does.
pub const STEWARD: usize = 0;
/// How long a thread polls for the next part of work in flight before it sleeps.
const SPIN_NANOSECONDS: u64 = 100_000;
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
}

/// The [`Task::place`] of the one worker that rests while a caller leads, and so the best place for that caller.
pub const CALLER_PLACE: usize = 1;

/// Where the thread in the seat above hands a job to a worker. Only those two touch it.
#[repr(align(128))]
struct Door<P> {
    /// Null, a job that the worker is invited to, or [`Self::INSIDE`].
    invitation: AtomicPtr<Job<'static>>,
    bell: Signal<P>,
    left: Signal<P>,
}

impl<P> Door<P> {
    const INSIDE: *mut Job<'static> = core::ptr::dangling_mut();

    fn is_empty(&self) -> bool {
        self.invitation.load(Acquire).is_null()
    }
}

/// Whether a seat's thread is working or polling. The two below it poll for no longer than it does.
#[repr(align(128))]
struct Attendance(AtomicBool);

pub struct Worker<P: Platform> {
    /// The seat with the worker's index, which is not always the one that it works from.
    pub seat: Seat<P>,
    attendance: Attendance,
    door: Door<P>,
    index: usize,
    engine: AtomicPtr<Engine<P>>,
    has_started: AtomicBool,
    thread: Mutex<P, Option<P::Thread>>,
}

impl<P: Platform> Worker<P> {
    pub fn new(index: usize) -> Self {
        Self {
            seat: Seat::new(),
            attendance: Attendance(AtomicBool::new(false)),
            door: Door { invitation: AtomicPtr::default(), bell: Signal::default(), left: Signal::default() },
            index,
            engine: AtomicPtr::default(),
            has_started: AtomicBool::new(false),
            thread: Mutex::new(None),
        }
    }

    /// The seat that the worker helps from.
    fn helping_seat(&self) -> usize {
        self.index.max(1)
    }

    /// Helps with the job at the door, unless the invitation has been withdrawn.
    fn answer(&self, engine: &Engine<P>) {
        let invitation = &self.door.invitation;
        let enter = |job: *mut Job<'static>| (!job.is_null()).then_some(Door::<P>::INSIDE);
        if let Ok(job) = invitation.fetch_update(Acquire, Relaxed, enter) {
            // SAFETY: this worker was invited, and whoever invited it keeps the job until the door is empty.
            unsafe { engine.help(self.helping_seat(), &*job) };
            invitation.store(core::ptr::null_mut(), Release);
            self.door.left.notify();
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
        let attendance = |seat: usize| &engine.workers()[seat].attendance.0;
        let attend = |is_here| {
            if engine.threads > 1 && attendance(self.helping_seat()).load(Relaxed) != is_here {
                attendance(self.helping_seat()).store(is_here, Relaxed);
            }
        };
        let has_work = || !self.door.is_empty() || must_serve();
        // Only the leader's two helpers watch the queue. The news that it is idle spreads down from them.
        let expects_work = || match parent(self.helping_seat()) {
            None | Some(0) => !queue.is(Activity::Idle),
            Some(above) => attendance(above).load(Relaxed),
        };
        while !engine.is_stopping.load(Acquire) {
            attend(true);
            self.answer(engine);
            if must_serve() {
                spin_until::<P>(spin(GRACE_NANOSECONDS), || !must_serve() || queue.has_bystanders());
                if must_serve() {
                    queue.serve(&Steward(engine));
                }
            }
            spin_until::<P>(spin(SPIN_NANOSECONDS), || has_work() || !expects_work());
            if !has_work() {
                attend(false);
                // A job that is over before this thread wakes still wakes it, since the next may be as near.
                self.door.bell.sleep_unless(FOREVER, || has_work() || engine.is_stopping.load(Acquire));
            }
        }
    }

    fn place(&self) -> Option<usize> {
        Some(self.index)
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
    /// # Safety
    /// The calling thread must have the seat above the worker's, and keep `job` until [`Self::dismiss`] returns.
    pub(super) unsafe fn invite(&self, worker: usize, job: &Job) {
        self.workers()[worker].door.invitation.store(core::ptr::from_ref(job).cast_mut().cast(), Release);
        self.rouse(worker);
    }

    /// Withdraws an invitation, or waits for the worker that took it up. Nobody waits for a thread to wake.
    pub(super) fn dismiss(&self, worker: usize) {
        let door = &self.workers()[worker].door;
        let withdraw =
            |job: *mut Job<'static>| (!job.is_null() && job != Door::<P>::INSIDE).then_some(core::ptr::null_mut());
        _ = door.invitation.fetch_update(Relaxed, Relaxed, withdraw);
        if !spin_until::<P>(SPIN_NANOSECONDS, || door.is_empty()) {
            door.left.wait_until(FOREVER, || door.is_empty());
        }
    }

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
        worker.door.bell.notify();
        true
    }

    /// Cancels any work, and ends the threads.
    pub fn stop(&self) {
        self.queue.abandon(self);
        self.is_stopping.store(true, Release);
        self.workers().iter().for_each(|worker| worker.door.bell.notify());
        for worker in self.workers() {
            let thread = worker.thread.lock().take();
            thread.into_iter().for_each(P::join);
        }
    }
}
