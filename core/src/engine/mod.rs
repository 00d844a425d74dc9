//! Runs a queue's command streams on the threads of a processor.
//!
//! The thread that runs a stream is its leader. It shares each large command with helpers, so that as many threads
//! work as the engine was given, whether the leader is the application's thread or the engine's own steward.

#![allow(unsafe_code)]

mod compute;
mod crew;
mod observer;
mod pace;
mod raster;
mod seat;
mod share;
mod stream;
mod transfer;

use core::sync::atomic::AtomicBool;

pub use crew::CALLER_PLACE;
use crew::{Leader, Worker};
use observer::Observation;
pub use observer::{Activity, Observer};
use seat::Spare;
use share::Ledger;
pub(crate) use stream::Walk;

use crate::abi::{BUFFERS_PER_IMAGE, BufferDescriptor, Isa};
use crate::caps::Capabilities;
use crate::command::Cycles;
use crate::platform::{Mapping, Platform};
use crate::queue::{Executor, Queue, SUBMIT_BUDGET};
use crate::storage::Exhausted;

pub const MAX_THREADS: usize = 1024;

pub struct Engine<P: Platform> {
    queue: Queue<P>,
    capabilities: &'static Capabilities,
    isa: Isa,
    threads: usize,
    /// One [`Worker`] for each thread.
    workers: Mapping<P>,
    ledger: Ledger,
    observation: Observation,
    spare: Spare<P>,
    raster: raster::Storage<P>,
    /// Zeroes: the largest set of empty buffers.
    empty_set: Mapping<P>,
    is_stopping: AtomicBool,
}

impl<P: Platform> Engine<P> {
    /// Starts no thread: each starts when there is first work for it.
    ///
    /// # Safety
    /// Once it has been used, the engine must not move, and [`Self::stop`] must be called before it is dropped.
    /// The processor must be able to run `isa`.
    pub unsafe fn new(capabilities: &'static Capabilities, isa: Isa, threads: usize) -> Result<Self, Exhausted> {
        let threads = threads.clamp(1, MAX_THREADS);
        let map = |bytes| Mapping::new(bytes).ok_or(Exhausted("the engine"));
        let engine = Self {
            queue: Queue::new(threads > 1),
            capabilities,
            isa,
            threads,
            workers: map(threads * size_of::<Worker<P>>())?,
            ledger: Ledger::new(),
            observation: Observation::default(),
            spare: Spare::new(),
            raster: raster::Storage::new(),
            empty_set: map(
                (capabilities.max_set_descriptors * BUFFERS_PER_IMAGE) as usize * size_of::<BufferDescriptor>()
            )?,
            is_stopping: AtomicBool::new(false),
        };
        for index in 0..threads {
            // SAFETY: the mapping is aligned to a page, and has room for this many.
            unsafe { engine.workers.start().cast::<Worker<P>>().add(index).write(Worker::new(index)) };
        }
        Ok(engine)
    }

    pub fn queue(&self) -> &Queue<P> {
        &self.queue
    }

    /// Maps the memory of draws now, while a lack of it is an ordinary error. At the first draw it loses the device.
    pub fn reserve_for_drawing(&mut self) -> Result<(), Exhausted> {
        // SAFETY: nothing else has the engine.
        unsafe { self.raster.lend() }.map(drop).ok_or(Exhausted("drawing"))
    }

    /// Likewise for the leader's scratch memory for a kernel. Helpers that get none only leave it more work.
    pub fn reserve_scratch(&self, kernel_bytes: u64) -> Result<(), Exhausted> {
        let is_reserved =
            usize::try_from(kernel_bytes).is_ok_and(|bytes| self.spare.reserve(bytes + raster::OWN_BYTES));
        is_reserved.then_some(()).ok_or(Exhausted("a shader's variables"))
    }

    fn workers(&self) -> &[Worker<P>] {
        // SAFETY: `new` wrote them.
        unsafe { core::slice::from_raw_parts(self.workers.start().cast(), self.threads) }
    }
}

impl<P: Platform> Drop for Engine<P> {
    fn drop(&mut self) {
        // SAFETY: `new` wrote the workers, and `stop` has ended their threads.
        unsafe {
            core::ptr::slice_from_raw_parts_mut(self.workers.start().cast::<Worker<P>>(), self.threads).drop_in_place()
        }
    }
}

/// The engine as the application's threads drive it.
impl<P: Platform> Executor for Engine<P> {
    unsafe fn execute(&self, stream: &[u64], cost: Cycles) {
        let leader = if cost <= SUBMIT_BUDGET { Leader::Alone } else { Leader::Caller };
        // SAFETY: the caller's promises are the same.
        unsafe { self.run_stream(stream, leader) }
    }

    fn summon(&self) -> bool {
        self.rouse(crew::STEWARD)
    }
}
