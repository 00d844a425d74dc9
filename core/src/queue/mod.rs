//! Submissions in order, the threads that wait for them, and device loss.
//!
//! A submission is a few [`Step`]s, numbered as they arrive. One thread at a time runs steps from the front: the
//! submitter while they are cheap, a thread whose unlimited wait needs them, or else the device's own.

#![allow(unsafe_code)]

mod backlog;
mod events;
mod query;
mod step;

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use backlog::Backlog;
pub use events::Event;
use events::Events;
pub use query::Query;
pub use step::{LastUse, Point, Step, Timeline};

use crate::command::Cycles;
use crate::platform::{FOREVER, Mapping, Mutex, MutexGuard, Platform, Signal, spin_until};
use crate::storage::Exhausted;

/// Work that takes about as long as waking a thread, and so runs at submit.
pub const SUBMIT_BUDGET: Cycles = Cycles(50_000);
/// How long a wait polls for work in flight before it sleeps.
const WAIT_SPIN_NANOSECONDS: u64 = 20_000;
/// How long destroying an object waits for work that still uses it, before the device is lost.
const RETIRE_NANOSECONDS: u64 = 1_000_000_000;

/// What a queue needs of its device.
pub trait Executor {
    /// Runs a stream to its end, or until the device is lost.
    ///
    /// # Safety
    /// No other call may be running, and the stream's addresses must be valid for what it does with them.
    unsafe fn execute(&self, stream: &[u64], cost: Cycles);

    /// Whether a stream certainly uses one of `addresses`.
    ///
    /// # Safety
    /// The stream's addresses must be valid.
    unsafe fn uses(&self, stream: &[u64], addresses: Range<u64>) -> bool;

    /// Has a thread of the device call [`Queue::serve`] soon. False if there is no such thread.
    fn summon(&self) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    Exhausted(Exhausted),
    Timeout,
    DeviceLost,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Activity {
    /// There are no steps, or the first is a wait that cannot be met yet.
    Idle,
    /// A step could run, and no thread has taken it.
    Ready,
    Running,
}

enum Entry<P: Platform> {
    Step(Step<'static>),
    /// Memory that earlier steps may use.
    Release(Mapping<P>),
}

struct State<P: Platform> {
    backlog: Backlog<P, Entry<P>>,
    /// The first step that a thread is asleep for.
    awaited: u64,
    /// The stream of the step that is running.
    running: &'static [u64],
}

pub struct Queue<P: Platform> {
    state: Mutex<P, State<P>>,
    events: Mutex<P, Events<P>>,
    /// An [`Activity`], changed under the lock.
    activity: AtomicU8,
    /// The number of the last step that is over.
    finished: AtomicU64,
    lost: AtomicU32,
    /// Threads that wait and will run nothing.
    bystanders: AtomicU32,
    /// For `State::awaited`, so that other steps wake nobody.
    step_finished: Signal<P>,
    /// For timelines, events and queries.
    changed: Signal<P>,
    /// False where polling would take the only core from the work.
    may_spin: bool,
}

impl<P: Platform> Queue<P> {
    pub fn new(may_spin: bool) -> Self {
        Self {
            state: Mutex::new(State { backlog: Backlog::new(), awaited: u64::MAX, running: &[] }),
            events: Mutex::new(Events::new()),
            activity: AtomicU8::new(Activity::Idle as u8),
            finished: AtomicU64::new(0),
            lost: AtomicU32::new(0),
            bystanders: AtomicU32::new(0),
            step_finished: Signal::default(),
            changed: Signal::default(),
            may_spin,
        }
    }

    /// Adds all of `steps`, of which there are at most `count`, or none.
    ///
    /// # Safety
    /// What a step refers to must stay as it is until [`Self::retire`] has been called on its last use. Its stream's
    /// addresses must be valid when it runs.
    pub unsafe fn submit<'a>(
        &self,
        executor: &impl Executor,
        count: usize,
        steps: impl Iterator<Item = Step<'a>>,
    ) -> Result<(), Error> {
        let mut state = self.state.lock();
        self.check()?;
        state.backlog.reserve(count).map_err(Error::Exhausted)?;
        for step in steps {
            step.last_use().set(state.backlog.last_pushed() + 1);
            // SAFETY: the caller keeps what the step refers to for as long as the queue holds it.
            state.backlog.push(Entry::Step(unsafe { core::mem::transmute::<Step<'a>, Step<'static>>(step) }));
        }
        self.advance(state, executor, 0, SUBMIT_BUDGET);
        Ok(())
    }

    /// Signals a timeline from the host.
    pub fn signal(&self, executor: &impl Executor, point: Point) {
        point.timeline.advance(point.value);
        self.changed.notify();
        self.advance(self.state.lock(), executor, 0, Cycles(0));
    }

    /// Runs all that can run, on a thread of the device.
    pub fn serve(&self, executor: &impl Executor) {
        self.advance(self.state.lock(), executor, u64::MAX, Cycles(0));
    }

    /// Unmaps `memory` once all that has been submitted is over, since any of it may use the memory. If the running
    /// stream certainly does, that is first retired.
    pub fn release(&self, executor: &impl Executor, memory: Mapping<P>) {
        let mut state = self.state.lock();
        // SAFETY: the stream cannot finish while the lock is held, so its addresses stay valid.
        if unsafe { executor.uses(state.running, memory.address()..memory.address() + memory.bytes() as u64) } {
            let running = state.backlog.last_popped();
            drop(state);
            self.retire_step(executor, running);
            state = self.state.lock();
        }
        let last = state.backlog.last_pushed();
        if !self.has_finished(last) && state.backlog.reserve(1).is_ok() {
            return state.backlog.push(Entry::Release(memory));
        }
        drop(state);
        self.retire_step(executor, last);
    }

    /// Returns once no step uses an object. If that takes long, the device is lost.
    pub fn retire(&self, executor: &impl Executor, last_use: &LastUse) {
        self.retire_step(executor, last_use.get());
    }

    fn retire_step(&self, executor: &impl Executor, number: u64) {
        if !self.has_finished(number) && self.wait_for_step(executor, number, P::now() + RETIRE_NANOSECONDS).is_err() {
            self.lose("an object was destroyed or reset while submitted work still used it");
            self.abandon(executor);
        }
    }

    pub fn wait_idle(&self, executor: &impl Executor) -> Result<(), Error> {
        let last = self.state.lock().backlog.last_pushed();
        self.wait_for_step(executor, last, FOREVER)
    }

    pub fn wait(&self, executor: &impl Executor, point: Point, deadline: u64) -> Result<(), Error> {
        if point.is_reached() {
            return self.check();
        }
        // The host may signal only below the values that are pending, so nothing but this step can end the wait.
        let signal = self.state.lock().backlog.iter().find_map(|(number, entry)| match entry {
            Entry::Step(Step::Signal(signal)) if core::ptr::eq(signal.timeline, point.timeline) => {
                (signal.value >= point.value).then_some((number, signal.value))
            }
            _ => None,
        });
        match signal {
            Some((number, value)) if value == point.value => self.wait_for_step(executor, number, deadline),
            _ => self.wait_until(deadline, || point.is_reached()),
        }
    }

    /// Waits for a condition on timelines, or on events and queries (see [`Self::announce`]). Runs no work.
    pub fn wait_until(&self, deadline: u64, ready: impl Fn() -> bool) -> Result<(), Error> {
        self.stand_by(&self.changed, deadline, &ready, &ready)
    }

    /// To be called after an event is set or a query made available.
    pub fn announce(&self) {
        self.changed.notify();
    }

    fn wait_for_step(&self, executor: &impl Executor, number: u64, deadline: u64) -> Result<(), Error> {
        if deadline == FOREVER && !self.has_finished(number) {
            self.advance(self.state.lock(), executor, number, Cycles(0));
        }
        self.stand_by(&self.step_finished, deadline, || self.has_finished(number), || self.await_step(number))
    }

    /// Whether the step is over. If not, `step_finished` is notified when it is.
    fn await_step(&self, number: u64) -> bool {
        if !self.has_finished(number) {
            let mut state = self.state.lock();
            state.awaited = state.awaited.min(number);
        }
        self.has_finished(number)
    }

    fn stand_by(
        &self,
        signal: &Signal<P>,
        deadline: u64,
        poll: impl Fn() -> bool,
        before_sleep: impl Fn() -> bool,
    ) -> Result<(), Error> {
        if poll() {
            return self.check();
        }
        self.bystanders.fetch_add(1, Relaxed);
        if self.may_spin {
            let nanoseconds = WAIT_SPIN_NANOSECONDS.min(deadline.saturating_sub(P::now()));
            spin_until::<P>(nanoseconds, || poll() || self.is(Activity::Idle));
        }
        let in_time = signal.wait_until(deadline, || before_sleep() || self.check().is_err());
        self.bystanders.fetch_sub(1, Relaxed);
        self.check().and(if in_time { Ok(()) } else { Err(Error::Timeout) })
    }

    /// Runs steps up to number `needed`, and further ones within `budget`. The device's thread gets the rest.
    fn advance<'q>(
        &'q self,
        mut state: MutexGuard<'q, P, State<P>>,
        executor: &impl Executor,
        needed: u64,
        mut budget: Cycles,
    ) {
        if self.is(Activity::Running) {
            return;
        }
        let activity = loop {
            let is_lost = self.check().is_err();
            match state.backlog.iter().next() {
                None => break Activity::Idle,
                Some(_) if is_lost => {}
                Some((_, Entry::Step(Step::Wait(point)))) if !point.is_reached() => break Activity::Idle,
                Some((number, Entry::Step(Step::Execute { cost, .. }))) if number > needed => {
                    let Some(left) = budget.0.checked_sub(cost.0) else { break Activity::Ready };
                    budget = Cycles(left);
                }
                Some(_) => {}
            }
            match state.backlog.pop() {
                Some(Entry::Step(Step::Execute { stream, cost, .. })) if !is_lost && !stream.is_empty() => {
                    state.running = stream;
                    // SAFETY: only this thread is running, and `submit`'s caller vouched for the stream.
                    state = self.run_unlocked(state, || unsafe { executor.execute(stream, cost) });
                    state.running = &[];
                }
                Some(Entry::Step(Step::Signal(point))) if !is_lost => {
                    point.timeline.advance(point.value);
                    self.changed.notify();
                }
                Some(Entry::Release(memory)) => state = self.run_unlocked(state, || drop(memory)),
                _ => {}
            }
            self.finished.store(state.backlog.last_popped(), Release);
            if self.has_finished(state.awaited) {
                state.awaited = u64::MAX;
                self.step_finished.notify();
            }
        };
        self.activity.store(activity as u8, Release);
        drop(state);
        if activity == Activity::Ready && !executor.summon() {
            self.serve(executor);
        }
    }

    fn run_unlocked<'q>(
        &'q self,
        state: MutexGuard<'q, P, State<P>>,
        work: impl FnOnce(),
    ) -> MutexGuard<'q, P, State<P>> {
        self.activity.store(Activity::Running as u8, Release);
        drop(state);
        if !P::contain(work) {
            self.lose("the driver panicked");
        }
        self.state.lock()
    }

    /// Cancels all work, now and for good.
    pub fn lose(&self, cause: &str) {
        if self.check().is_ok() {
            log::error!("the device is lost: {cause}");
        }
        self.cancel();
    }

    fn cancel(&self) {
        self.lost.store(1, Release);
        self.changed.notify();
        self.step_finished.notify();
    }

    /// Loses the device, and returns once no step is left.
    pub fn abandon(&self, executor: &impl Executor) {
        self.cancel();
        let state = self.state.lock();
        let last = state.backlog.last_pushed();
        self.advance(state, executor, 0, Cycles(0));
        self.step_finished.wait_until(FOREVER, || self.await_step(last));
    }

    pub fn check(&self) -> Result<(), Error> {
        if self.lost.load(Acquire) == 0 { Ok(()) } else { Err(Error::DeviceLost) }
    }

    /// Not zero once the device is lost.
    pub fn cancel_flag(&self) -> &AtomicU32 {
        &self.lost
    }

    pub fn is(&self, activity: Activity) -> bool {
        self.activity.load(Acquire) == activity as u8
    }

    pub fn has_bystanders(&self) -> bool {
        self.bystanders.load(Relaxed) > 0
    }

    fn has_finished(&self, number: u64) -> bool {
        self.finished.load(Acquire) >= number
    }
}
