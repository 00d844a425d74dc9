//! Translates a stream command by command. It can stop wherever it would have to wait, and go on from there.
//!
//! The host reads indirect group counts, waits for events and copies the results of queries, between batches. So an
//! indirect dispatch is cut like any other, and no batch waits for the host under the watchdog's eye.

use zerocopy::{FromZeros, IntoBytes};

use super::bindings::{Bindings, Set, Tables};
use super::cut::Pace;
use super::pipe::Kernel;
use super::transfer::{Origin, TRANSFERS};
use super::writer::{Halt, Writer};
use super::{Context, Loss};
use crate::caps::gen9::MAX_GROUP_COUNT;
use crate::command::{BindKernel, Command, Cycles, Dispatch, QUERY_BYTES, Reader};
use crate::platform::{Platform, pointer};
use crate::queue::{Event, Query};

/// From a query's value to the word that makes it available.
const AVAILABILITY_OFFSET: u64 = 8;
const REMEMBERED_EVENTS: usize = 16;

/// How far a stream has been translated.
pub struct Progress {
    /// Of the commands that are done.
    words: usize,
    /// Of the next command: the pieces, bytes or queries that are done.
    parts: u64,
    /// What the next command read, if it is an indirect dispatch. Its own pieces may overwrite that.
    indirect_count: Option<[u32; 3]>,
    kernel: Option<BindKernel>,
    bindings: Bindings,
    /// Some of the events that the stream itself has set.
    set_events: heapless::Vec<u64, REMEMBERED_EVENTS>,
}

impl Progress {
    pub fn new() -> Self {
        let (bindings, set_events) = (Bindings::new_zeroed(), heapless::Vec::new());
        Self { words: 0, parts: 0, indirect_count: None, kernel: None, bindings, set_events }
    }

    /// Translates the rest of the stream.
    ///
    /// # Safety
    /// The stream must be the same until this succeeds, and its addresses valid. `transfers` are [`TRANSFERS`], loaded.
    pub unsafe fn resume<P: Platform, C: Context>(
        &mut self,
        writer: &mut Writer<P, C>,
        transfers: &[BindKernel; TRANSFERS.len()],
        stream: &[u64],
    ) -> Result<(), Halt> {
        let mut reader = Reader::new(&stream[self.words..]);
        while let Some(command) = reader.next() {
            // SAFETY: the reader has checked the command, and the caller vouches for its addresses.
            unsafe { self.translate(writer, transfers, command.or(Err(Loss::Malformed))?)? };
            (self.words, self.parts, self.indirect_count) = (stream.len() - reader.words_left(), 0, None);
        }
        *self = Self::new();
        Ok(())
    }

    unsafe fn translate<P: Platform, C: Context>(
        &mut self,
        writer: &mut Writer<P, C>,
        transfers: &[BindKernel; TRANSFERS.len()],
        command: Command,
    ) -> Result<(), Halt> {
        let bindings = &mut self.bindings;
        // SAFETY: each address is valid and aligned for what its command does with it.
        unsafe {
            match command {
                Command::BindKernel(kernel, _) => self.kernel = Some(*kernel),
                Command::BindSet(set, _) => {
                    bindings.sets[set.index as usize] = Set { address: set.address, bytes: set.bytes, is_pushed: false }
                }
                Command::PushSet(set, tail) => {
                    let address = tail.as_ptr().expose_provenance() as u64;
                    bindings.sets[set.index as usize] = Set { address, bytes: tail.len() as u32, is_pushed: true };
                }
                Command::BindDynamicBuffers(bind, tail) => {
                    bindings.dynamic_buffers[bind.first as usize..].as_mut_bytes()[..tail.len()].copy_from_slice(tail);
                }
                Command::PushConstants(push, tail) => {
                    bindings.push_constants[push.offset as usize..][..tail.len()].copy_from_slice(tail);
                }
                Command::Dispatch(whole, _) => self.dispatch(writer, whole)?,
                Command::DispatchIndirect(indirect, _) => {
                    if self.indirect_count.is_none() {
                        writer.await_barrier()?;
                    }
                    let count =
                        *self.indirect_count.get_or_insert_with(|| pointer::<[u32; 3]>(indirect.address).read());
                    self.dispatch(writer, &Dispatch { base: [0; 3], count })?;
                }
                Command::CopyBytes(copy, _) => {
                    let work = (Origin::Memory(copy.source), copy.destination, copy.bytes);
                    writer.transfer(transfers, work, &mut self.parts)?;
                }
                Command::FillWords(fill, _) => {
                    let work = (Origin::Word(fill.value as u32), fill.destination, fill.words * 4);
                    writer.transfer(transfers, work, &mut self.parts)?;
                }
                Command::WriteBytes(write, tail) => {
                    let work = (Origin::Stream(tail), write.destination, tail.len() as u64);
                    writer.transfer(transfers, work, &mut self.parts)?;
                }
                Command::Barrier(..) => writer.barrier(),
                Command::WriteEvent(write, _) => self.write_event(writer, write.event, write.value != 0)?,
                Command::WaitEvent(wait, _) if self.set_events.contains(&wait.event) => {}
                Command::WaitEvent(wait, _) => {
                    writer.drain()?;
                    (*pointer::<Event>(wait.event)).is_set().then_some(()).ok_or(Halt::Later)?;
                }
                Command::ResetQueries(reset, _) => {
                    while self.parts < reset.count {
                        writer.store(reset.first + self.parts * QUERY_BYTES + AVAILABILITY_OFFSET, 0)?;
                        self.parts += 1;
                    }
                }
                // Nothing ever writes the value of a query that counts nothing.
                Command::EndQuery(end, _) => writer.store(end.query + AVAILABILITY_OFFSET, 1)?,
                Command::WriteTimestamp(write, _) => {
                    writer.reserve(0, Cycles(0))?;
                    writer.draft.pipe.timestamp(writer.context, write.query)?;
                    writer.draft.pipe.store(writer.context, write.query + AVAILABILITY_OFFSET, 1)?;
                }
                Command::CopyQueries(copy, _) => {
                    writer.drain()?;
                    Query::copy_results(copy);
                }
                _ => log::error!("ignored a command of drawing, which this device cannot do"),
            }
        }
        Ok(())
    }

    unsafe fn dispatch<P: Platform, C: Context>(
        &mut self,
        writer: &mut Writer<P, C>,
        whole: &Dispatch,
    ) -> Result<(), Halt> {
        let ignore = |why| {
            log::error!("ignored a dispatch of {:?} groups: {why}", whole.count);
            Ok(())
        };
        let Some(record) = &self.kernel else { return ignore("no pipeline is bound") };
        if whole.count.iter().zip(MAX_GROUP_COUNT).any(|(&count, limit)| count > limit) {
            return ignore("more than maxComputeWorkGroupCount");
        }
        // SAFETY: the caller vouches for the code.
        let kernel = unsafe { Kernel::of(record)? };
        let reads_tables = kernel.launch.reads_tables();
        if reads_tables && !self.bindings.cover(record) {
            return ignore("a descriptor set is missing, or has the wrong layout");
        }
        let state_bytes = kernel.state_bytes() + if reads_tables { self.bindings.published_bytes() } else { 0 };
        let pace = Pace::new(writer.context.hardware(), &kernel.launch.header, Cycles(record.group_cost));
        while let Some(piece) = pace.piece(whole, self.parts) {
            writer.reserve(state_bytes, pace.cost(&piece))?;
            let chunks = &mut writer.draft.pipe.chunks;
            let tables = if reads_tables { self.bindings.publish(chunks) } else { Tables::default() };
            writer.walk(&kernel, &self.bindings, &tables, &piece, whole.count)?;
            self.parts += 1;
        }
        Ok(())
    }

    fn write_event<P: Platform, C: Context>(
        &mut self,
        writer: &mut Writer<P, C>,
        event: u64,
        is_set: bool,
    ) -> Result<(), Halt> {
        writer.reserve(0, Cycles(0))?;
        writer.draft.pipe.publish(writer.context, writer.flights.sink())?;
        writer.draft.pipe.store(writer.context, event, is_set.into())?;
        self.set_events.retain(|&other| other != event);
        if is_set {
            if self.set_events.is_full() {
                self.set_events.remove(0);
            }
            self.set_events.extend([event]);
        }
        Ok(())
    }
}
