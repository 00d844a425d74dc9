//! Shares one command's units of work among threads.
//!
//! Each seat has an equal, contiguous range, so that the same thread meets the same memory from one dispatch to the
//! next. Its thread takes runs from the front; a thread that has run dry steals runs from the back of others'.

use core::cell::UnsafeCell;
use core::ops::Range;

use super::Engine;
use super::crew::Leader;
use super::pace::{Pace, Paces};
use super::seat::{children, parent};
use crate::command::{BindKernel, Cycles};
use crate::platform::Platform;

/// The least work that is worth handing to another thread.
const SEAT_COST: Cycles = Cycles(10_000);
/// The least work that is worth a claim and a call of its own.
const RUN_COST: Cycles = Cycles(4_000);
/// A run cannot be stolen, so none is longer than this part of a seat's range.
const RUNS_PER_SEAT: u64 = 16;
/// A locked update takes about as long as this many plain ones.
const LOCK_COST: usize = 6;

/// Work in independent units.
pub struct Work<'w> {
    pub units: u64,
    pub unit_cost: Cycles,
    pub scratch_bytes: u64,
    /// Does some units with the given scratch memory.
    pub run: &'w (dyn Fn(Range<u64>, *mut u8) + Sync),
}

/// Work dealt to seats. Each seat's units are cut into at most 255 lots, so that a range of them fits two bytes.
///
/// Every helper reads it, so it shares no cache line with the rest of the leader's stack.
#[repr(align(128))]
pub struct Job<'w> {
    work: Work<'w>,
    number: u64,
    leader: Leader,
    seats: usize,
    units_per_seat: u64,
    /// This many seats, from the first, have one unit more.
    fuller_seats: u64,
    units_per_lot: u64,
    shortest_run: u8,
    longest_run: u8,
}

impl<'w> Job<'w> {
    fn new(work: &Work<'w>, number: u64, leader: Leader, seats: usize) -> Self {
        let (units_per_seat, fuller_seats) = (work.units / seats as u64, work.units % seats as u64);
        let units_per_lot = (units_per_seat + 1).div_ceil(u8::MAX.into());
        let shortest_run = RUN_COST.0.div_ceil(work.unit_cost.times(units_per_lot).0).min(u8::MAX.into()) as u8;
        let longest_run = shortest_run.max((units_per_seat / units_per_lot / RUNS_PER_SEAT) as u8);
        let work = Work { ..*work };
        Self { work, number, leader, seats, units_per_seat, fuller_seats, units_per_lot, shortest_run, longest_run }
    }

    fn units_of(&self, seat: usize) -> Range<u64> {
        let edge = |seat: u64| seat * self.units_per_seat + seat.min(self.fuller_seats);
        edge(seat as u64)..edge(seat as u64 + 1)
    }

    /// Runs shorten as the range does, so that threads finish together.
    fn next_run(&self, unclaimed: &Range<u8>) -> u8 {
        let len = unclaimed.end - unclaimed.start;
        (len / 2).clamp(self.shortest_run, self.longest_run).min(len)
    }
}

#[derive(Clone, Copy)]
enum End {
    Front,
    Back,
}

/// What leaders remember from one job to the next, away from the cache lines that helpers read.
#[repr(align(128))]
pub struct Ledger {
    jobs: UnsafeCell<u64>,
    paces: UnsafeCell<Paces>,
}

// SAFETY: only the thread that leads touches the ledger.
unsafe impl Sync for Ledger {}

impl Ledger {
    pub fn new() -> Self {
        Self { jobs: UnsafeCell::new(0), paces: UnsafeCell::new(Paces::new()) }
    }
}

impl<P: Platform> Engine<P> {
    fn seats_for(&self, leader: Leader, work: &Work) -> usize {
        let worthwhile = work.units.min(work.unit_cost.times(work.units).0 / SEAT_COST.0);
        if leader == Leader::Alone { 1 } else { worthwhile.clamp(1, self.threads as u64) as usize }
    }

    /// Like [`Self::share`], but alone for as long as that measures faster for the kernel.
    ///
    /// # Safety
    /// The calling thread must be the one that leads.
    pub(super) unsafe fn share_if_faster(&self, leader: Leader, kernel: &BindKernel, work: &Work) {
        // SAFETY: this thread leads.
        let share = |leader| unsafe { self.share(leader, work) };
        let seats = self.seats_for(leader, work);
        if seats == 1 {
            return share(leader);
        }
        // SAFETY: this thread leads, and `share` leaves the paces alone.
        let pace: &mut Pace = unsafe { &mut *self.ledger.paces.get() }.of(
            kernel.code,
            work.units,
            kernel.locks != 0 && seats <= LOCK_COST,
        );
        pace.run(seats, P::now, |is_shared| share(if is_shared { leader } else { Leader::Alone }));
    }

    /// Does all of `work`, with helpers if it is worth their while.
    ///
    /// # Safety
    /// The calling thread must be the one that leads.
    pub(super) unsafe fn share(&self, leader: Leader, work: &Work) {
        // SAFETY: seat 0 is the leader's.
        let Some(scratch) = (unsafe { self.workers()[0].seat.scratch(work.scratch_bytes, Some(&self.spare)) }) else {
            return self.queue.lose("there is no memory for a shader's variables");
        };
        let seats = self.seats_for(leader, work);
        if seats == 1 {
            return (work.run)(0..work.units, scratch);
        }
        // SAFETY: this thread leads.
        let jobs = unsafe { &mut *self.ledger.jobs.get() };
        *jobs += 1;
        self.work_from(0, &Job::new(work, *jobs, leader, seats), Some(scratch));
    }

    /// Does a helper's part. One that gets no scratch memory only passes the invitation on.
    ///
    /// # Safety
    /// The calling thread must be the worker that was invited to `seat`.
    pub(super) unsafe fn help(&self, seat: usize, job: &Job) {
        // SAFETY: a job gives each seat to one worker.
        self.work_from(seat, job, unsafe { self.workers()[seat].seat.scratch(job.work.scratch_bytes, None) });
    }

    /// Returns once no thread below `seat` has anything to do with the job.
    fn work_from(&self, seat: usize, job: &Job, scratch: Option<*mut u8>) {
        let helpers = children(seat).into_iter().filter(|&child| child < job.seats);
        let helpers = helpers.map(|child| job.leader.worker_in(child));
        // SAFETY: each is dismissed below, even after a panic.
        helpers.clone().for_each(|helper| unsafe { self.invite(helper, job) });
        let is_sound = P::contain(|| {
            let Some(scratch) = scratch else { return };
            self.run_lots(seat, End::Front, job, scratch);
            for subtree in core::iter::successors(Some(seat), |&below| parent(below)) {
                self.drain(subtree, seat, job, scratch);
            }
        });
        if !is_sound {
            self.queue.lose("the driver panicked");
        }
        helpers.for_each(|helper| self.dismiss(helper));
    }

    /// Steals until nothing is unclaimed in `seat` or below it. The bits of `route` send thieves different ways.
    fn drain(&self, seat: usize, route: usize, job: &Job, scratch: *mut u8) {
        if seat >= job.seats || self.workers()[seat].seat.is_drained(job.number) {
            return;
        }
        for turn in [route, !route] {
            self.drain(children(seat)[turn % 2], route / 2, job, scratch);
        }
        self.run_lots(seat, End::Back, job, scratch);
        self.workers()[seat].seat.mark_drained(job.number);
    }

    fn run_lots(&self, seat: usize, end: End, job: &Job, scratch: *mut u8) {
        let units = job.units_of(seat);
        let lots = (units.end - units.start).div_ceil(job.units_per_lot) as u8;
        let unit = |lot: u8| units.end.min(units.start + u64::from(lot) * job.units_per_lot);
        let split = |range: Range<u8>| match (end, job.next_run(&range)) {
            (End::Front, len) => [range.start..range.start + len, range.start + len..range.end],
            (End::Back, len) => [range.end - len..range.end, range.start..range.end - len],
        };
        while self.queue.check().is_ok()
            && let Some(run) = self.workers()[seat].seat.claim(job.number, lots, split)
        {
            (job.work.run)(unit(run.start)..unit(run.end), scratch);
        }
    }
}
