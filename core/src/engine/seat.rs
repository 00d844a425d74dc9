//! One thread's part of a job, and the tree that the parts form.
//!
//! Seat 0 is the root and the leader's. Invitations go down the tree, completions come up it, and thieves search it,
//! so that no word is written by more than a few threads however many there are.

use core::cell::UnsafeCell;
use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use crate::abi::KERNEL_ALIGNMENT;
use crate::platform::{Mapping, Mutex, Platform};

/// Scratch memory grows in these steps, so that few kernels need a new mapping.
const SCRATCH_STEP: usize = 1 << 20;

fn map_scratch<P: Platform>(bytes: usize) -> Option<Mapping<P>> {
    Mapping::new(bytes.checked_next_multiple_of(SCRATCH_STEP)?)
}

/// Scratch memory that waits for the leader's seat, and the size of the largest that was ever put there.
pub struct Spare<P: Platform>(Mutex<P, (Option<Mapping<P>>, usize)>);

impl<P: Platform> Spare<P> {
    pub fn new() -> Self {
        Self(Mutex::new((None, 0)))
    }

    pub fn reserve(&self, bytes: usize) -> bool {
        let (spare, largest) = &mut *self.0.lock();
        if bytes > *largest {
            let Some(mapping) = map_scratch(bytes) else { return false };
            (*largest, *spare) = (mapping.bytes(), Some(mapping));
        }
        true
    }

    #[cold]
    fn take(&self, bytes: usize) -> Option<Mapping<P>> {
        self.0.lock().0.take_if(|spare| spare.bytes() >= bytes)
    }
}

pub fn children(seat: usize) -> [usize; 2] {
    [2 * seat + 1, 2 * seat + 2]
}

pub fn parent(seat: usize) -> Option<usize> {
    seat.checked_sub(1).map(|rank| rank / 2)
}

/// On cache lines of its own. Its words carry the number of their job, so nobody has to reset them for the next.
#[repr(align(128))]
pub struct Seat<P: Platform> {
    /// A job's number, and in the two low bytes the range of lots that nobody has claimed in that job.
    unclaimed: AtomicU64,
    /// The last job in which every lot of this seat and of those below it was seen to be claimed.
    drained: AtomicU64,
    scratch: UnsafeCell<Option<Mapping<P>>>,
}

// SAFETY: only the one thread that has the seat in the current job touches `scratch`.
unsafe impl<P: Platform> Sync for Seat<P> {}

impl<P: Platform> Seat<P> {
    pub fn new() -> Self {
        Self { unclaimed: AtomicU64::new(0), drained: AtomicU64::new(0), scratch: UnsafeCell::new(None) }
    }

    /// # Safety
    /// The calling thread must have the seat.
    pub unsafe fn scratch(&self, bytes: u64, spare: Option<&Spare<P>>) -> Option<*mut u8> {
        // SAFETY: the seat is this thread's.
        let scratch = unsafe { &mut *self.scratch.get() };
        let bytes = usize::try_from(bytes).ok()?;
        if scratch.as_ref().map_or(0, Mapping::bytes) < bytes {
            *scratch = Some(spare.and_then(|spare| spare.take(bytes)).or_else(|| map_scratch(bytes))?);
        }
        Some(scratch.as_ref().map_or(core::ptr::without_provenance_mut(KERNEL_ALIGNMENT), Mapping::start))
    }

    /// Of the `lots` that the seat has in `job`, claims the part that `split` returns first, and leaves the second.
    pub fn claim(&self, job: u64, lots: u8, split: impl Fn(Range<u8>) -> [Range<u8>; 2]) -> Option<Range<u8>> {
        let tag = job << u16::BITS;
        let mut claimed = 0..0;
        let update = self.unclaimed.fetch_update(Relaxed, Relaxed, |word| {
            let [start, end] = u16::try_from(word ^ tag).map_or([0, lots], u16::to_le_bytes);
            let left;
            [claimed, left] = split(Some(start..end).filter(|range| !range.is_empty())?);
            Some(tag | u64::from(u16::from_le_bytes([left.start, left.end])))
        });
        update.ok().map(|_| claimed)
    }

    pub fn is_drained(&self, job: u64) -> bool {
        self.drained.load(Relaxed) == job
    }

    pub fn mark_drained(&self, job: u64) {
        // A store would take the line from every thread that reads it.
        if !self.is_drained(job) {
            self.drained.store(job, Relaxed);
        }
    }
}
