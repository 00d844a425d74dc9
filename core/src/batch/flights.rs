//! The batches that the kernel has, and the proof that each one ran.
//!
//! The kernel signals a batch's fence even if it skipped the batch or stopped it halfway. So the last command of each
//! writes its number to memory, and a batch is done only if that is there.

use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

use super::chunks::{Chain, MAX_CHUNKS};
use super::{Context, Loss, Pool, cut};
use crate::command::Cycles;
use crate::platform::{Mutex, Platform, Signal, pointer};

/// The most batches in flight.
pub const FENCES: usize = 8;
/// A word for each fence.
const MARKER_BYTES: u64 = (FENCES * size_of::<u32>()) as u64;

pub struct Flight {
    pub chunks: Chain,
    pub cost: Cycles,
    /// The last stream that is over once this batch is.
    pub stream: u64,
}

struct Board {
    flying: heapless::Deque<Flight, FENCES>,
    spare_chunks: heapless::Vec<u64, { (FENCES + 1) * MAX_CHUNKS }>,
}

/// One thread launches batches, which are numbered from one, and another lands them.
pub struct Flights<P> {
    board: Mutex<P, Board>,
    markers: u64,
    launched: AtomicU64,
    landed: AtomicU64,
    finished_stream: AtomicU64,
    /// Notified after each launch.
    pub news: Signal<P>,
}

impl<P: Platform> Flights<P> {
    /// With one chunk to begin with, work can always go on.
    pub fn new(context: &impl Context) -> Option<Self> {
        let spare_chunks = heapless::Vec::from_array([context.new_chunk()?]);
        Some(Self {
            board: Mutex::new(Board { flying: heapless::Deque::new(), spare_chunks }),
            markers: context.allocate(Pool::Host, MARKER_BYTES + size_of::<u64>() as u64)?,
            launched: AtomicU64::new(0),
            landed: AtomicU64::new(0),
            finished_stream: AtomicU64::new(0),
            news: Signal::default(),
        })
    }

    pub fn launched(&self) -> u64 {
        self.launched.load(Acquire)
    }

    pub fn landed(&self) -> u64 {
        self.landed.load(Acquire)
    }

    pub fn finished_stream(&self) -> u64 {
        self.finished_stream.load(Acquire)
    }

    /// Where batch `number` is to write what, once all its work is over.
    pub fn marker(&self, number: u64) -> (u64, u32) {
        (self.markers + (fence(number) * size_of::<u32>()) as u64, number as u32)
    }

    /// Eight bytes that nobody reads, for a write that matters only for what it waits for.
    pub fn sink(&self) -> u64 {
        self.markers + MARKER_BYTES
    }

    pub fn take_chunk(&self, context: &impl Context) -> Option<u64> {
        let spare = self.board.lock().spare_chunks.pop();
        spare.or_else(|| context.new_chunk())
    }

    /// Whether another batch, however large, may be launched.
    pub fn has_room(&self) -> bool {
        let flying = &self.board.lock().flying;
        !flying.is_full() && flying.iter().fold(cut::BATCH, |sum, flight| sum.plus(flight.cost)) <= cut::IN_FLIGHT
    }

    /// # Safety
    /// As for [`Context::execute`]. There must be room.
    pub unsafe fn launch(&self, context: &impl Context, flight: Flight) -> Result<(), Loss> {
        let number = self.launched() + 1;
        // SAFETY: as the caller promises.
        unsafe { context.execute(&flight.chunks, fence(number))? };
        assert!(self.board.lock().flying.push_back(flight).is_ok());
        self.launched.store(number, Release);
        self.news.notify();
        Ok(())
    }

    /// Counts a stream as over once all that has been launched is.
    pub fn append_stream(&self, stream: u64) {
        match self.board.lock().flying.back_mut() {
            Some(flight) => flight.stream = stream,
            None => self.finished_stream.store(stream, Release),
        }
    }

    /// Waits for the oldest batch. There must be one.
    pub fn land(&self, context: &impl Context) -> Result<(), Loss> {
        let number = self.landed() + 1;
        context.wait(fence(number))?;
        let (marker, expected) = self.marker(number);
        // SAFETY: the word is one of the markers, which are never freed.
        if unsafe { AtomicU32::from_ptr(pointer(marker)) }.load(Acquire) != expected {
            return Err(Loss::Cancelled);
        }
        let mut board = self.board.lock();
        let flight = board.flying.pop_front().expect("no batch is in flight");
        board.spare_chunks.extend(flight.chunks);
        self.finished_stream.store(flight.stream, Release);
        self.landed.store(number, Release);
        Ok(())
    }
}

fn fence(number: u64) -> usize {
    number as usize % FENCES
}
