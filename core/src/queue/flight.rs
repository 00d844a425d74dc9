//! The queue of a device that works by itself, with many streams in flight.
//!
//! Steps stay in the backlog until they are over. A cursor runs ahead of the front and hands streams to the device,
//! as far as the first wait that neither the host nor an earlier step will meet.

use core::sync::atomic::Ordering::Release;

use super::{Activity, Block, Entry, Queue, State, Step};
use crate::command::Cycles;
use crate::platform::{MutexGuard, Platform, spin_until};

/// How long a wait watches the device before it sleeps. Waking costs an interrupt and two threads' latency.
const WATCH_NANOSECONDS: u64 = 100_000;

/// A device that runs streams in order, each seeing all that the earlier ones wrote.
///
/// It calls [`Queue::serve`] soon after a stream finishes or room appears, and [`Queue::lose`] before that if it fails.
pub trait Coprocessor {
    /// Hands over a stream without waiting for the device. Numbers rise, with gaps. After `false`, which means that
    /// there is no room for all of it yet, the same stream is offered again. It stays readable until it is over, or
    /// until [`Self::cancel`] returns.
    ///
    /// # Safety
    /// No other call of this or [`Self::kick`] may be running, and the stream's addresses must be valid.
    unsafe fn start(&self, number: u64, stream: &[u64], cost: Cycles) -> bool;

    /// Follows the last of several calls of [`Self::start`], which may hold their streams back until then.
    fn kick(&self);

    /// The number of the last stream that is over, with its writes visible. Polled, and called under the queue's lock.
    fn finished(&self) -> u64;

    /// The host has set an event.
    fn event_was_set(&self);

    /// Ends all work for good. Blocks may be freed straight after. May be called again.
    fn cancel(&self);

    /// # Safety
    /// The block must be this device's, and only cancelled work may still use it.
    unsafe fn free(&self, block: Block);
}

impl<P: Platform> Queue<P> {
    /// Removes the steps that are over, and starts all that can start.
    pub(super) fn exchange<'q>(&'q self, mut state: MutexGuard<'q, P, State<P>>, device: &dyn Coprocessor) {
        state.has_news = true;
        if self.is(Activity::Running) {
            return;
        }
        while core::mem::take(&mut state.has_news) {
            state = self.start_steps(state, device);
            state = self.finish_steps(state, device);
        }
        self.activity.store(Activity::Idle as u8, Release);
    }

    fn start_steps<'q>(
        &'q self,
        mut state: MutexGuard<'q, P, State<P>>,
        device: &dyn Coprocessor,
    ) -> MutexGuard<'q, P, State<P>> {
        let mut must_kick = false;
        while self.check().is_ok() {
            let number = state.started + 1;
            match state.backlog.get(number) {
                None => break,
                Some(Entry::Step(Step::Wait(point))) if !point.is_promised() => break,
                Some(Entry::Step(Step::Signal(point))) => point.promise(),
                Some(&Entry::Step(Step::Execute { stream, cost, .. })) if !stream.is_empty() => {
                    let mut is_taken = false;
                    // SAFETY: only this thread is running, and `submit`'s caller vouched for the stream.
                    state = self.run_unlocked(state, || is_taken = unsafe { device.start(number, stream, cost) });
                    must_kick = true;
                    if !is_taken {
                        break;
                    }
                }
                Some(_) => {}
            }
            state.started = number;
        }
        if must_kick { self.run_unlocked(state, || device.kick()) } else { state }
    }

    fn finish_steps<'q>(
        &'q self,
        mut state: MutexGuard<'q, P, State<P>>,
        device: &dyn Coprocessor,
    ) -> MutexGuard<'q, P, State<P>> {
        let finished = device.finished();
        let is_lost = self.check().is_err();
        if is_lost {
            state = self.run_unlocked(state, || device.cancel());
        }
        loop {
            match state.backlog.iter().next() {
                None => break,
                Some(_) if is_lost => {}
                Some((number, _)) if number > state.started => break,
                Some((number, Entry::Step(Step::Execute { stream, .. })))
                    if number > finished && !stream.is_empty() =>
                {
                    break;
                }
                Some(_) => {}
            }
            match state.backlog.pop() {
                Some(Entry::Step(Step::Signal(point))) if !is_lost => point.timeline.advance(point.value),
                // SAFETY: all that was submitted before the block's release is over or cancelled.
                Some(Entry::Release(block)) => state = self.run_unlocked(state, || unsafe { device.free(block) }),
                _ => {}
            }
            self.note_finished(&mut state);
        }
        // The device may also have made queries available.
        self.changed.notify();
        state
    }

    /// Polls the device for a short while, until the step is over.
    pub(super) fn watch(&self, device: &dyn Coprocessor, number: u64, deadline: u64) {
        let mut seen = 0;
        let nanoseconds = if self.may_spin { WATCH_NANOSECONDS.min(deadline.saturating_sub(P::now())) } else { 0 };
        spin_until::<P>(nanoseconds, || {
            let finished = device.finished();
            if core::mem::replace(&mut seen, finished) != finished {
                self.exchange(self.state.lock(), device);
            }
            self.has_finished(number)
        });
    }
}
