//! The queue's coprocessor. Whoever submits writes the batches, and one thread waits for them.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

use super::flights::Flights;
use super::pipe::scratch_bytes;
use super::stream::Progress;
use super::transfer::TRANSFERS;
use super::writer::{Draft, Halt, Writer};
use super::{Context, Loss, Pool};
use crate::abi::gen9::Launch;
use crate::caps::gen9::MAX_SHARED_BYTES;
use crate::command::{BindKernel, Cycles};
use crate::platform::{FOREVER, Mutex, Platform, Task, pointer};
use crate::queue::{Block, Coprocessor, Purpose, Queue, Runner};

struct Translation {
    draft: Draft,
    progress: Progress,
    transfers: Option<[BindKernel; TRANSFERS.len()]>,
}

pub struct Device<P: Platform, C> {
    context: C,
    queue: Queue<P>,
    flights: Flights<P>,
    translation: Mutex<P, Translation>,
    watcher: Mutex<P, Option<P::Thread>>,
    is_stopping: AtomicBool,
}

impl<P: Platform, C: Context> Device<P, C> {
    pub fn new(context: C) -> Option<Self> {
        Some(Self {
            flights: Flights::new(&context)?,
            context,
            // Only the watcher learns that work is over, and polling would compete with it.
            queue: Queue::new(false),
            translation: Mutex::new(Translation {
                draft: Draft::default(),
                progress: Progress::new(),
                transfers: None,
            }),
            watcher: Mutex::new(None),
            is_stopping: AtomicBool::new(false),
        })
    }

    /// Makes the device ready for streams. False if it can have no thread.
    ///
    /// # Safety
    /// `transfers` must be [`TRANSFERS`] as [`Self::load`] placed them, and never be freed. The device must not move
    /// until [`Self::stop`] has been called.
    pub unsafe fn begin(&self, transfers: [BindKernel; TRANSFERS.len()]) -> bool {
        self.translation.lock().transfers = Some(transfers);
        let mut watcher = self.watcher.lock();
        // SAFETY: as the caller promises.
        *watcher = unsafe { P::spawn(self) };
        watcher.is_some()
    }

    /// Ends the thread, once the queue is closed.
    pub fn stop(&self) {
        self.context.close();
        self.is_stopping.store(true, Release);
        self.flights.news.notify();
        self.watcher.lock().take().into_iter().for_each(P::join);
    }

    pub fn context(&self) -> &C {
        &self.context
    }

    pub fn queue(&self) -> &Queue<P> {
        &self.queue
    }

    pub fn allocate(&self, purpose: Purpose, bytes: u64) -> Option<Block> {
        let pool = match purpose {
            Purpose::Memory(index) => *self.context.hardware().memory_types().get(index as usize)?,
            Purpose::Descriptors | Purpose::Status => Pool::Host,
        };
        self.block(pool, bytes)
    }

    /// Places a kernel's code, and sees to its scratch memory now, while a lack of it is still an ordinary error.
    pub fn load(&self, code: &[u8]) -> Option<Block> {
        let header = Launch::of(code)?.header;
        if header.shared_bytes > MAX_SHARED_BYTES {
            log::error!("with its padding, a shader has {} bytes of shared memory: too many", header.shared_bytes);
            return None;
        }
        if let Some(bytes) = scratch_bytes(self.context.hardware(), &header) {
            self.context.scratch(bytes)?;
        }
        let block = self.block(Pool::Code, code.len() as u64)?;
        // SAFETY: the block is new, and as long as the code.
        unsafe { pointer::<u8>(block.address).copy_from_nonoverlapping(code.as_ptr(), code.len()) };
        Some(block)
    }

    fn block(&self, pool: Pool, bytes: u64) -> Option<Block> {
        let address = self.context.allocate(pool, bytes)?;
        Some(Block { address, bytes, host_address: address, origin: [0; 2] })
    }

    fn writer<'w>(&'w self, draft: &'w mut Draft) -> Writer<'w, P, C> {
        Writer { context: &self.context, flights: &self.flights, draft }
    }

    fn lose(&self, loss: Loss) {
        self.queue.lose(loss.cause());
    }
}

impl<P: Platform, C: Context> Coprocessor for Device<P, C> {
    unsafe fn start(&self, number: u64, stream: &[u64], _: Cycles) -> bool {
        let Translation { draft, progress, transfers } = &mut *self.translation.lock();
        let transfers = transfers.as_ref().expect("the device has not begun");
        let mut writer = self.writer(draft);
        // SAFETY: the queue offers the same stream until it is taken, and its caller vouched for the addresses.
        let result = unsafe { progress.resume(&mut writer, transfers, stream) };
        match result {
            Ok(()) => writer.end_stream(number),
            Err(Halt::Later) => {}
            Err(Halt::Lost(loss)) => self.lose(loss),
        }
        result.is_ok()
    }

    fn kick(&self) {
        if self.queue.check().is_ok()
            && let Err(loss) = self.writer(&mut self.translation.lock().draft).launch()
        {
            self.lose(loss);
        }
    }

    fn finished(&self) -> u64 {
        self.flights.finished_stream()
    }

    fn event_was_set(&self) {
        self.queue.serve(Runner::Coprocessor(self));
    }

    fn cancel(&self) {
        self.context.close();
    }

    unsafe fn free(&self, block: Block) {
        // SAFETY: the caller's promises are the same.
        unsafe { self.context.free(block.address) }
    }
}

impl<P: Platform, C: Context> Task for Device<P, C> {
    fn run(&self) {
        let Self { flights, is_stopping, queue, .. } = self;
        while queue.check().is_ok() {
            flights.news.wait_until(FOREVER, || is_stopping.load(Acquire) || flights.landed() < flights.launched());
            if is_stopping.load(Acquire) {
                return;
            }
            if !P::contain(|| flights.land(&self.context).unwrap_or_else(|loss| self.lose(loss))) {
                queue.lose("the driver panicked");
            }
            queue.serve(Runner::Coprocessor(self));
        }
    }
}
