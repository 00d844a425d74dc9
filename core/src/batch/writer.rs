//! Fills batches with steps, and launches each when it is full or someone needs its results.

use super::bindings::{Bindings, Tables};
use super::chunks::{CHUNK_BYTES, STEP_BYTES};
use super::flights::{Flight, Flights};
use super::pipe::{Kernel, Pipe};
use super::{Context, Loss, cut};
use crate::abi::gen9;
use crate::command::{Cycles, Dispatch};
use crate::platform::Platform;

/// Why a step was not taken.
pub enum Halt {
    /// It can be tried again once a batch has landed, or an event has been set.
    Later,
    Lost(Loss),
}

impl From<Loss> for Halt {
    fn from(loss: Loss) -> Self {
        Self::Lost(loss)
    }
}

/// The batch that has not been launched yet.
#[derive(Default)]
pub struct Draft {
    pub pipe: Pipe,
    cost: Cycles,
    /// The last stream that is all in this batch and earlier ones.
    stream: u64,
    /// The last batch with work that a barrier has put before all that comes now.
    ordered: u64,
}

pub struct Writer<'w, P, C> {
    pub context: &'w C,
    pub flights: &'w Flights<P>,
    pub draft: &'w mut Draft,
}

impl<P: Platform, C: Context> Writer<'_, P, C> {
    /// Makes room for one step.
    pub fn reserve(&mut self, state_bytes: u32, cost: Cycles) -> Result<(), Halt> {
        if state_bytes > CHUNK_BYTES - STEP_BYTES {
            return Err(Loss::Malformed.into());
        }
        let chunks = &self.draft.pipe.chunks;
        if self.draft.cost.plus(cost) > cut::BATCH || chunks.is_full() && !chunks.has_room(state_bytes) {
            self.launch()?;
        }
        let chunks = &mut self.draft.pipe.chunks;
        if chunks.is_empty() && !self.flights.has_room() {
            return Err(Halt::Later);
        }
        if !chunks.has_room(state_bytes) {
            let Some(chunk) = self.flights.take_chunk(self.context) else {
                // The chunks that there are come back when their batches land.
                return self.launch().map_err(Halt::from).and(Err(Halt::Later));
            };
            // SAFETY: the chunk is new or spare.
            unsafe { chunks.extend(self.context, chunk)? };
        }
        self.draft.cost = self.draft.cost.plus(cost);
        Ok(())
    }

    /// Adds a walker for which room has been reserved. `whole` are the group counts that the kernel sees.
    pub fn walk(
        &mut self,
        kernel: &Kernel,
        bindings: &Bindings,
        tables: &Tables,
        piece: &Dispatch,
        whole: [u32; 3],
    ) -> Result<(), Loss> {
        let dispatch = gen9::Dispatch {
            push_constants: &bindings.push_constants,
            base_group: piece.base,
            group_count: whole,
            buffer: &|table, offset| bindings.buffer(table, offset),
            table_address: &|table| tables.address(table),
        };
        self.draft.pipe.walk(self.context, kernel, &dispatch, piece.count)
    }

    pub fn store(&mut self, address: u64, value: u32) -> Result<(), Halt> {
        self.reserve(0, Cycles(0))?;
        Ok(self.draft.pipe.store(self.context, address, value)?)
    }

    pub fn barrier(&mut self) {
        self.draft.pipe.barrier();
        self.draft.ordered = self.latest();
    }

    /// Succeeds once the host can see the results of all that came before the last barrier.
    pub fn await_barrier(&mut self) -> Result<(), Halt> {
        if self.flights.landed() >= self.draft.ordered {
            return Ok(());
        }
        self.launch()?;
        Err(Halt::Later)
    }

    /// Succeeds once the host can see the results of all steps.
    pub fn drain(&mut self) -> Result<(), Halt> {
        self.barrier();
        self.await_barrier()
    }

    pub fn end_stream(&mut self, number: u64) {
        self.barrier();
        self.draft.stream = number;
        if self.draft.pipe.chunks.is_empty() {
            self.flights.append_stream(number);
        }
    }

    /// Hands the kernel the batch, if it holds anything.
    pub fn launch(&mut self) -> Result<(), Loss> {
        if self.draft.pipe.chunks.is_empty() {
            return Ok(());
        }
        let chunks = self.draft.pipe.end(self.context, self.flights.marker(self.latest()))?;
        let flight = Flight { chunks, cost: core::mem::take(&mut self.draft.cost), stream: self.draft.stream };
        // SAFETY: there was room when the batch was begun, and it writes only where its streams say.
        unsafe { self.flights.launch(self.context, flight) }
    }

    /// The number of the batch with the last step.
    fn latest(&self) -> u64 {
        self.flights.launched() + u64::from(!self.draft.pipe.chunks.is_empty())
    }
}
