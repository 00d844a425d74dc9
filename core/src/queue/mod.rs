//! Submissions in order, the threads that wait for them, and device loss.
//!
//! A submission is a few [`Step`]s, numbered as they arrive. One thread at a time runs steps from the front: the
//! submitter while they are cheap, a thread whose unlimited wait needs them, or else the device's own.
//! A [`Coprocessor`] is instead handed every stream that can run, and says later which are over.

#![allow(unsafe_code)]

mod backlog;
mod block;
mod events;
mod flight;
mod held;
mod query;
mod step;
mod uses;

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use backlog::Backlog;
pub use block::{Block, Purpose, next_stagger};
use events::Events;
pub use events::{Event, EventSlot};
pub use flight::Coprocessor;
pub use query::Query;
pub use step::{LastUse, Point, Step, Timeline};

use crate::command::Cycles;
use crate::platform::{FOREVER, Mutex, MutexGuard, Platform, Signal, spin_until};
use crate::storage::Exhausted;

/// Work that takes about as long as waking a thread, and so runs at submit.
pub const SUBMIT_BUDGET: Cycles = Cycles(50_000);
/// How long a wait polls for work in flight before it sleeps.
const WAIT_SPIN_NANOSECONDS: u64 = 20_000;
/// How long destroying an object waits for work that still uses it, before the device is lost.
const RETIRE_NANOSECONDS: u64 = 1_000_000_000;

/// A device whose streams run on the threads of this process.
pub trait Executor {
    /// Runs a stream to its end, or until the device is lost.
    ///
    /// # Safety
    /// No other call may be running, and the stream's addresses must be valid for what it does with them.
    unsafe fn execute(&self, stream: &[u64], cost: Cycles);

    /// Has a thread of the device call [`Queue::serve`] soon. False if there is no such thread.
    fn summon(&self) -> bool;
}

/// What runs a queue's streams. Every call on one queue names the same device.
#[derive(Clone, Copy)]
pub enum Runner<'d> {
    Threads(&'d dyn Executor),
    Coprocessor(&'d dyn Coprocessor),
}

impl<'d, E: Executor> From<&'d E> for Runner<'d> {
    fn from(executor: &'d E) -> Self {
        Self::Threads(executor)
    }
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

enum Entry {
    Step(Step<'static>),
    /// Memory that earlier steps may use.
    Release(Block),
}

struct State<P: Platform> {
    backlog: Backlog<P, Entry>,
    /// The first step that a thread is asleep for.
    awaited: u64,
    /// The stream of the step that is running.
    running: &'static [u64],
    /// The last step that holds a block.
    last_release: u64,
    /// The last step that a coprocessor has no more need to be told of.
    started: u64,
    /// Whether the thread that talks to a coprocessor must look again.
    has_news: bool,
}

/// On cache lines of its own, since every thread polls it in kernels' loops.
#[repr(align(128))]
struct CancelFlag(AtomicU32);

pub struct Queue<P: Platform> {
    state: Mutex<P, State<P>>,
    events: Mutex<P, Events<P>>,
    /// An [`Activity`], changed under the lock.
    activity: AtomicU8,
    /// The number of the last step that is over.
    finished: AtomicU64,
    lost: CancelFlag,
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
            state: Mutex::new(State {
                backlog: Backlog::new(),
                awaited: u64::MAX,
                running: &[],
                last_release: 0,
                started: 0,
                has_news: false,
            }),
            events: Mutex::new(Events::new()),
            activity: AtomicU8::new(Activity::Idle as u8),
            finished: AtomicU64::new(0),
            lost: CancelFlag(AtomicU32::new(0)),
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
        runner: Runner,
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
        self.advance(state, runner, 0, SUBMIT_BUDGET);
        Ok(())
    }

    /// Signals a timeline from the host.
    pub fn signal(&self, runner: Runner, point: Point) {
        point.timeline.advance(point.value);
        self.changed.notify();
        self.advance(self.state.lock(), runner, 0, Cycles(0));
    }

    /// Does all that can be done, on a thread of the device.
    pub fn serve<'d>(&self, runner: impl Into<Runner<'d>>) {
        self.advance(self.state.lock(), runner.into(), u64::MAX, Cycles(0));
    }

    /// Frees `block` once all that has been submitted is over, since any of it may use the block. If a stream that is
    /// running certainly does, that is first retired.
    ///
    /// # Safety
    /// The block must be the device's, and later submissions must not use it.
    pub unsafe fn release(&self, runner: Runner, block: Block) {
        let mut state = self.state.lock();
        let running = match (runner, state.backlog.iter().next()) {
            (Runner::Threads(_), _) => Some((state.backlog.last_popped(), state.running)),
            (Runner::Coprocessor(_), Some((number, &Entry::Step(Step::Execute { stream, .. })))) => {
                Some((number, stream))
            }
            (Runner::Coprocessor(_), _) => None,
        };
        let addresses = block.address..block.address + block.bytes;
        // SAFETY: the stream cannot be removed while the lock is held, so its sets stay readable.
        if let Some((number, _)) = running.filter(|(_, stream)| unsafe { uses::uses(stream, addresses) }) {
            drop(state);
            self.retire_step(runner, number);
            state = self.state.lock();
        }
        let last = state.backlog.last_pushed();
        if !self.has_finished(last) && state.backlog.reserve(1).is_ok() {
            state.backlog.push(Entry::Release(block));
            state.last_release = last + 1;
            state.has_news = true;
            return;
        }
        drop(state);
        self.retire_step(runner, last);
        // SAFETY: no step is left that could use it.
        unsafe { Self::free(runner, block) }
    }

    unsafe fn free(runner: Runner, block: Block) {
        // SAFETY: the caller's block is the device's, and unused.
        unsafe {
            match runner {
                Runner::Threads(_) => block.unmap::<P>(),
                Runner::Coprocessor(device) => device.free(block),
            }
        }
    }

    /// Waits a short while for released blocks to be freed, and says whether that made room.
    pub fn reclaim(&self, runner: Runner) -> bool {
        let number = self.state.lock().last_release;
        !self.has_finished(number) && self.wait_for_step(runner, number, P::now() + RETIRE_NANOSECONDS).is_ok()
    }

    /// Returns once no step uses an object. If that takes long, the device is lost.
    pub fn retire(&self, runner: Runner, last_use: &LastUse) {
        self.retire_step(runner, last_use.get());
    }

    fn retire_step(&self, runner: Runner, number: u64) {
        if !self.has_finished(number) && self.wait_for_step(runner, number, P::now() + RETIRE_NANOSECONDS).is_err() {
            self.lose("an object was destroyed or reset while submitted work still used it");
            self.abandon(runner);
        }
    }

    pub fn wait_idle(&self, runner: Runner) -> Result<(), Error> {
        let last = self.state.lock().backlog.last_pushed();
        self.wait_for_step(runner, last, FOREVER)
    }

    pub fn wait(&self, runner: Runner, point: Point, deadline: u64) -> Result<(), Error> {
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
            Some((number, value)) if value == point.value => self.wait_for_step(runner, number, deadline),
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

    fn wait_for_step(&self, runner: Runner, number: u64, deadline: u64) -> Result<(), Error> {
        match runner {
            _ if self.has_finished(number) => {}
            Runner::Threads(executor) if deadline == FOREVER => {
                self.run(self.state.lock(), executor, number, Cycles(0))
            }
            Runner::Threads(_) => {}
            Runner::Coprocessor(device) => self.watch(device, number, deadline),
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

    fn advance<'q>(&'q self, state: MutexGuard<'q, P, State<P>>, runner: Runner, needed: u64, budget: Cycles) {
        match runner {
            Runner::Threads(executor) => self.run(state, executor, needed, budget),
            Runner::Coprocessor(device) => self.exchange(state, device),
        }
    }

    /// Runs steps up to number `needed`, and further ones within `budget`. The device's thread gets the rest.
    fn run<'q>(
        &'q self,
        mut state: MutexGuard<'q, P, State<P>>,
        executor: &dyn Executor,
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
                // SAFETY: all that was submitted before the block's release is over.
                Some(Entry::Release(block)) => state = self.run_unlocked(state, || unsafe { block.unmap::<P>() }),
                _ => {}
            }
            self.note_finished(&mut state);
        };
        self.activity.store(activity as u8, Release);
        drop(state);
        if activity == Activity::Ready && !executor.summon() {
            self.serve(Runner::Threads(executor));
        }
    }

    /// Counts as running for as long as `work` takes, on a card whose streams come from elsewhere.
    pub(crate) fn occupy(&self, work: impl FnOnce()) {
        let _state = self.run_unlocked(self.state.lock(), work);
        self.activity.store(Activity::Idle as u8, Release);
    }

    /// Marks the step that was last removed as over.
    fn note_finished(&self, state: &mut State<P>) {
        self.finished.store(state.backlog.last_popped(), Release);
        if self.has_finished(state.awaited) {
            state.awaited = u64::MAX;
            self.step_finished.notify();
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

    /// As [`Self::lose`], where that is no fault.
    pub(crate) fn cancel(&self) {
        self.lost.0.store(1, Release);
        self.changed.notify();
        self.step_finished.notify();
    }

    /// Loses the device, and returns once no step is left.
    pub fn abandon<'d>(&self, runner: impl Into<Runner<'d>>) {
        self.cancel();
        let state = self.state.lock();
        let last = state.backlog.last_pushed();
        self.advance(state, runner.into(), 0, Cycles(0));
        self.step_finished.wait_until(FOREVER, || self.await_step(last));
    }

    pub fn check(&self) -> Result<(), Error> {
        if self.lost.0.load(Acquire) == 0 { Ok(()) } else { Err(Error::DeviceLost) }
    }

    /// Not zero once the device is lost.
    pub fn cancel_flag(&self) -> &AtomicU32 {
        &self.lost.0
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
