//! Shares one command's units of work among threads.
//!
//! Each seat starts with an equal, contiguous range, so that the same thread meets the same memory from one dispatch
//! to the next. Its thread takes runs from the front; a thread that has run dry steals from the back of another's.

use core::cell::UnsafeCell;
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64};

use super::Engine;
use super::crew::{Leader, SPIN_NANOSECONDS};
use crate::command::Cycles;
use crate::platform::{FOREVER, Mapping, Platform, Signal, spin_until};

/// The least work that is worth handing to another thread.
const SEAT_COST: Cycles = Cycles(10_000);
/// The least work that is worth a claim and a call of its own.
const RUN_COST: Cycles = Cycles(4_000);
/// A run cannot be stolen, so none is longer than this part of a seat's range.
const RUNS_PER_SEAT: u32 = 16;
/// Scratch memory grows in these steps, so that few kernels need a new mapping.
const SCRATCH_STEP: usize = 1 << 20;

/// Work in independent units.
pub struct Work<'w> {
    pub units: u64,
    pub unit_cost: Cycles,
    pub scratch_bytes: u64,
    /// Does some units with the given scratch memory.
    pub run: &'w (dyn Fn(Range<u64>, *mut u8) + Sync),
}

/// Work cut into at most `u32::MAX` lots, so that a range of them fits one atomic word.
struct Job<'w> {
    work: &'w Work<'w>,
    leader: Leader,
    seats: usize,
    lots: u32,
    units_per_lot: u64,
    shortest_run: u32,
    longest_run: u32,
}

impl Job<'_> {
    fn first_range(&self, seat: usize) -> Range<u32> {
        let edge = |seat: usize| (u64::from(self.lots) * seat as u64 / self.seats as u64) as u32;
        edge(seat)..edge(seat + 1)
    }
}

/// Where the leader posts a job.
#[repr(align(128))]
pub struct Board<P> {
    /// Odd while a job is open.
    number: AtomicU64,
    /// Helpers that may be looking at the job.
    visitors: AtomicU32,
    job: UnsafeCell<*const Job<'static>>,
    emptied: Signal<P>,
}

// SAFETY: the leader writes `job` only while none is open, and a visitor reads it only after seeing that one is.
unsafe impl<P> Sync for Board<P> {}
// SAFETY: `job` is used only while its leader is inside `share`.
unsafe impl<P> Send for Board<P> {}

impl<P> Board<P> {
    pub fn new() -> Self {
        Self {
            number: AtomicU64::new(0),
            visitors: AtomicU32::new(0),
            job: UnsafeCell::new(core::ptr::null()),
            emptied: Signal::default(),
        }
    }

    pub fn has_job_after(&self, last: u64) -> bool {
        let number = self.number.load(Acquire);
        number % 2 == 1 && number != last
    }
}

/// One thread's place in a job, on cache lines of its own.
#[repr(align(128))]
pub struct Seat<P: Platform> {
    /// The lots that nobody has claimed, from [`pack`].
    range: AtomicU64,
    scratch: UnsafeCell<Option<Mapping<P>>>,
}

// SAFETY: only the one thread that has the seat in the current job touches `scratch`.
unsafe impl<P: Platform> Sync for Seat<P> {}

fn pack(range: Range<u32>) -> u64 {
    u64::from(range.end) << 32 | u64::from(range.start)
}

fn unpack(word: u64) -> Range<u32> {
    word as u32..(word >> 32) as u32
}

impl<P: Platform> Seat<P> {
    pub fn new() -> Self {
        Self { range: AtomicU64::new(0), scratch: UnsafeCell::new(None) }
    }

    /// # Safety
    /// The calling thread must have the seat.
    unsafe fn scratch(&self, bytes: u64) -> Option<*mut u8> {
        // SAFETY: the seat is this thread's.
        let scratch = unsafe { &mut *self.scratch.get() };
        let bytes = usize::try_from(bytes).ok()?;
        if scratch.as_ref().map_or(0, Mapping::bytes) < bytes {
            *scratch = Mapping::new(bytes.checked_next_multiple_of(SCRATCH_STEP)?);
            scratch.as_ref()?;
        }
        Some(scratch.as_ref().map_or(core::ptr::without_provenance_mut(crate::abi::KERNEL_ALIGNMENT), Mapping::start))
    }

    /// Removes the part of the range that `split` returns first, and leaves the second.
    fn take(&self, split: impl Fn(Range<u32>) -> [Range<u32>; 2]) -> Option<Range<u32>> {
        let mut taken = 0..0;
        let update = self.range.fetch_update(Relaxed, Relaxed, |word| {
            let left;
            [taken, left] = split(Some(unpack(word)).filter(|range| !range.is_empty())?);
            Some(pack(left))
        });
        update.ok().map(|_| taken)
    }
}

impl<P: Platform> Engine<P> {
    /// Does all of `work`, with helpers if it is worth their while.
    ///
    /// # Safety
    /// The calling thread must be the one that leads.
    pub(super) unsafe fn share(&self, leader: Leader, work: &Work) {
        // SAFETY: seat 0 is the leader's.
        let Some(scratch) = (unsafe { self.workers()[0].seat.scratch(work.scratch_bytes) }) else {
            return self.queue.lose("there is no memory for a shader's variables");
        };
        let worthwhile_seats = work.units.min(work.unit_cost.times(work.units).0 / SEAT_COST.0);
        let seats = worthwhile_seats.min(self.threads as u64) as usize;
        if seats <= 1 || leader == Leader::Alone {
            return (work.run)(0..work.units, scratch);
        }

        let units_per_lot = work.units.div_ceil(u32::MAX.into());
        let lots = work.units.div_ceil(units_per_lot) as u32;
        let shortest_run = RUN_COST.0.div_ceil(work.unit_cost.times(units_per_lot).0) as u32;
        let longest_run = (lots / seats as u32 / RUNS_PER_SEAT).max(shortest_run);
        let job = Job { work, leader, seats, lots, units_per_lot, shortest_run, longest_run };
        for (seat, worker) in self.workers()[..seats].iter().enumerate() {
            worker.seat.range.store(pack(job.first_range(seat)), Relaxed);
        }

        let board = &self.board;
        // SAFETY: no job is open, and this one outlives its last visitor.
        unsafe { board.job.get().write(core::ptr::from_ref(&job).cast()) };
        board.number.fetch_add(1, SeqCst);
        self.work_from(0, &job, scratch);
        board.number.fetch_add(1, SeqCst);
        let is_empty = || board.visitors.load(SeqCst) == 0;
        if !spin_until::<P>(SPIN_NANOSECONDS, is_empty) {
            board.emptied.wait_until(FOREVER, is_empty);
        }
    }

    /// Works on the open job, if it is not `last_job`. Says whether it had a seat for this worker.
    pub(super) fn help(&self, worker: usize, last_job: &mut u64) -> bool {
        let board = &self.board;
        if !board.has_job_after(*last_job) {
            // The job that woke this thread is over already, and the next may be as near.
            return true;
        }
        board.visitors.fetch_add(1, SeqCst);
        *last_job = board.number.load(SeqCst);
        let mut is_wanted = true;
        if *last_job % 2 == 1 {
            // SAFETY: the job was open after this thread was counted, so its leader waits for the count to drop.
            let job = unsafe { &**board.job.get() };
            let seat = job.leader.seat_of(worker).filter(|&seat| seat < job.seats);
            is_wanted = seat.is_some();
            // SAFETY: a job gives each seat to one worker.
            let scratch = seat.and_then(|seat| unsafe { self.workers()[seat].seat.scratch(job.work.scratch_bytes) });
            if let Some((seat, scratch)) = seat.zip(scratch) {
                self.work_from(seat, job, scratch);
            }
        }
        if board.visitors.fetch_sub(1, SeqCst) == 1 {
            board.emptied.notify();
        }
        is_wanted
    }

    fn work_from(&self, seat: usize, job: &Job, scratch: *mut u8) {
        // Threads wake each other in a tree, so that no one of them makes many system calls.
        for child in (2 * seat + 1..=2 * seat + 2).filter(|&child| child < job.seats) {
            self.rouse(job.leader.worker_in(child));
        }
        let own = &self.workers()[seat].seat;
        let front = |range: Range<u32>| {
            let len = range.end - range.start;
            let cut = range.start + (len / 2).clamp(job.shortest_run, job.longest_run).min(len);
            [range.start..cut, cut..range.end]
        };
        let is_sound = P::contain(|| {
            while self.queue.check().is_ok() {
                if let Some(lots) = own.take(front) {
                    let unit = |lot: u32| u64::from(lot).saturating_mul(job.units_per_lot).min(job.work.units);
                    (job.work.run)(unit(lots.start)..unit(lots.end), scratch);
                } else if let Some(lots) = self.steal(seat, job) {
                    own.range.store(pack(lots), Relaxed);
                } else {
                    break;
                }
            }
        });
        if !is_sound {
            self.queue.lose("the driver panicked");
        }
    }

    fn steal(&self, thief: usize, job: &Job) -> Option<Range<u32>> {
        (thief + 1..job.seats).chain(0..thief).find_map(|victim| {
            self.workers()[victim].seat.take(|range| {
                // Nothing is left for a helper that has not come yet: if it does come, it can steal in turn.
                let is_absent = victim != 0 && range == job.first_range(victim);
                let cut = if is_absent { range.start } else { range.start.midpoint(range.end) };
                [cut..range.end, range.start..cut]
            })
        })
    }
}
