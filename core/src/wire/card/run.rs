//! The leader: checks each command's addresses, and sends what touches the host's memory by the quick ways.

use super::Session;
use super::inbox::Inbox;
use super::stage::Stage;
use super::transfer::Transfers;
use crate::abi::{HOST_LOCK_BYTES, MEMORY_PADDING};
use crate::command::{
    BindIndexBuffer, BindSet, Command, Cycles, Dispatch, EndQuery, QUERY_BYTES, Reader, SetTargets, WaitEvent,
    WriteEvent, WriteTimestamp,
};
use crate::engine::Walk;
use crate::platform::{FOREVER, Mapping, Platform, pointer};
use crate::wire::protocol::{Failure, Label, MAX_STREAM_WORDS, RING_BYTES, Status};
use crate::wire::{CardLink, SECOND, is_host};

const SMALLEST_STREAM_BYTES: usize = 64 << 10;

struct Leader<'a, P: Platform, L: CardLink> {
    session: &'a Session<'a, P, L>,
    inbox: Inbox<'a, P, L>,
    stage: Stage<'a, P, L>,
    transfers: Transfers<'a, P, L>,
    host_locks: Mapping<P>,
}

impl<P: Platform, L: CardLink> Session<'_, P, L> {
    /// Runs streams until the session ends, which it does only by a failure.
    ///
    /// # Safety
    /// `ring` must be a ring with the relay after it, and this thread the only one to use them and the engine.
    pub(super) unsafe fn lead(&self, status: &Status, ring: u64) -> Result<(), Failure> {
        // SAFETY: as the caller promises.
        let (inbox, transfers) = unsafe { (Inbox::new(self, status, ring), Transfers::new(self, ring + RING_BYTES)) };
        let host_locks = Mapping::new(HOST_LOCK_BYTES).ok_or(Failure::Exhausted)?;
        let mut leader = Leader { session: self, inbox, stage: Stage::new(self), transfers, host_locks };
        let (mut buffer, mut last_number) = (None, 0);
        loop {
            if self.must_release_arena() || (leader.inbox.is_empty() && !leader.inbox.wait(P::now() + SECOND)?) {
                // The client, or another, may have more use for the memory.
                buffer = None;
                leader.stage.release();
                leader.inbox.wait(FOREVER)?;
            }
            let mut label = [0; 3];
            leader.inbox.take(&mut label)?;
            let Label { number, cost, words } = zerocopy::transmute!(label);
            if number <= last_number || words > MAX_STREAM_WORDS {
                return Err(Failure::Malformed);
            }
            let stream = self.room_for(&mut buffer, words as usize)?;
            leader.inbox.take(stream)?;
            leader.inbox.make_room();
            leader.run(stream, Cycles(cost))?;
            leader.inbox.finish(number);
            last_number = number;
        }
    }

    /// Padded, since kernels read pushed descriptors where they lie.
    fn room_for<'b>(&self, buffer: &'b mut Option<Mapping<P>>, words: usize) -> Result<&'b mut [u64], Failure> {
        let bytes = words * 8 + 2 * MEMORY_PADDING;
        if buffer.as_ref().is_none_or(|buffer| buffer.bytes() < bytes) {
            *buffer = None;
            let is_affordable = bytes <= SMALLEST_STREAM_BYTES || bytes as u64 <= self.link.memory().1 / 2;
            *buffer =
                is_affordable.then(|| Mapping::new(bytes.next_power_of_two().max(SMALLEST_STREAM_BYTES))).flatten();
        }
        let start = buffer.as_ref().ok_or(Failure::Exhausted)?.start();
        // SAFETY: the mapping has room, and is borrowed for as long.
        Ok(unsafe { core::slice::from_raw_parts_mut(start.add(MEMORY_PADDING).cast(), words) })
    }
}

impl<P: Platform, L: CardLink> Leader<'_, P, L> {
    fn run(&mut self, stream: &[u64], cost: Cycles) -> Result<(), Failure> {
        // SAFETY: this thread alone uses the engine.
        let mut walk = unsafe { Walk::led_by_caller(self.session.engine, cost, self.host_locks.address()) };
        // Since the last stream, the host may have written anything.
        self.stage.forget_all();
        for command in Reader::new(stream) {
            let command = command.or(Err(Failure::Malformed))?;
            self.inbox.spend(command.cost(walk.group_cost()))?;
            // SAFETY: the addresses of earlier commands were checked, and memory is not freed under a stream.
            unsafe { walk.make_way(command) };
            self.run_command(&mut walk, command)?;
            self.session.check_engine()?;
        }
        // SAFETY: as above.
        unsafe { walk.finish() };
        self.session.check_engine()
    }

    fn run_command<'s>(&mut self, walk: &mut Walk<'_, 's, P>, command: Command<'s>) -> Result<(), Failure> {
        let session = self.session;
        match command {
            // Binding a destroyed set is harmless for as long as nothing reads it.
            Command::BindSet(&BindSet { address, bytes, index }, _) if !session.holds(address, bytes.into()) => {
                walk.unbind_set(index as usize);
                return Ok(());
            }
            Command::Dispatch(grid, _) => return self.dispatch(walk, grid),
            Command::DispatchIndirect(indirect, _) => {
                session.require(indirect.address, size_of::<[u32; 3]>() as u64)?;
                // SAFETY: the counts are aligned, and in the client's memory.
                let count = [0, 1, 2].map(|axis| unsafe { pointer::<u32>(indirect.address).add(axis).read_volatile() });
                return self.dispatch(walk, &Dispatch { base: [0; 3], count });
            }
            Command::CopyBytes(copy, _) => {
                session.require(copy.source, copy.bytes)?;
                self.will_write(copy.destination, copy.bytes)?;
                // SAFETY: both ranges are the client's.
                return unsafe { self.transfers.copy(walk, copy) };
            }
            Command::FillWords(fill, _) => {
                self.will_write(fill.destination, fill.words * 4)?;
                // SAFETY: the range is the client's.
                return unsafe { self.transfers.fill(walk, fill) };
            }
            Command::WriteBytes(write, tail) => {
                self.will_write(write.destination, tail.len() as u64)?;
                if is_host(write.destination) {
                    // SAFETY: the range is the client's.
                    return unsafe { self.transfers.write_to_host(write.destination, tail) };
                }
            }
            Command::WriteEvent(&WriteEvent { event, .. }, _) => session.require(event, 4)?,
            Command::WaitEvent(&WaitEvent { event }, _) => {
                session.require(event, 4)?;
                // The host may write memory until it sets the event.
                self.stage.forget_all();
            }
            Command::ResetQueries(reset, _) => session.require(reset.first, reset.count * QUERY_BYTES)?,
            Command::EndQuery(&EndQuery { query }, _) | Command::WriteTimestamp(&WriteTimestamp { query }, _) => {
                session.require(query, QUERY_BYTES)?;
                self.inbox.note_news();
            }
            Command::CopyQueries(copy, _) => {
                session.require(copy.first, copy.cells() * QUERY_BYTES)?;
                self.will_write(copy.destination, copy.span().ok_or(Failure::Malformed)?)?;
            }
            Command::Count(count, _) => {
                session.require(count.query, QUERY_BYTES)?;
                self.inbox.note_news();
            }
            Command::UseKernel(..) => _ = walk.kernel().map(|kernel| session.uses_of(kernel)).transpose()?,
            Command::SetTargets(SetTargets { targets }, _) => {
                for plane in targets.planes.iter().filter(|plane| plane.address != 0) {
                    session.require(plane.address, plane.bytes(targets.layers).ok_or(Failure::Malformed)?.into())?;
                }
            }
            // As for a set.
            Command::BindIndexBuffer(bind, tail) if !session.holds(bind.address, bind.bytes) => {
                // SAFETY: it names no memory.
                unsafe { walk.run(Command::BindIndexBuffer(&BindIndexBuffer::NONE, tail)) };
                return Ok(());
            }
            Command::DrawIndirect(draw, _) => {
                session.require(draw.address, draw.span(draw.count))?;
                session.require(draw.count_address, if draw.count_address == 0 { 0 } else { 4 })?;
                self.stage.forget_all();
            }
            // These read the host's memory in place, and may write any of it.
            Command::Draw(..) | Command::ClearTarget(..) => self.stage.forget_all(),
            Command::Link(..)
            | Command::SetDrawState(..)
            | Command::SetViewports(..)
            | Command::BindVertexBuffers(..)
            | Command::BindIndexBuffer(..)
            | Command::BindKernel(..)
            | Command::BindSet(..)
            | Command::PushSet(..)
            | Command::BindDynamicBuffers(..)
            | Command::PushConstants(..)
            | Command::Barrier(..) => {}
        }
        // SAFETY: all that the command touches is the client's.
        unsafe { walk.run(command) };
        Ok(())
    }

    fn will_write(&mut self, address: u64, bytes: u64) -> Result<(), Failure> {
        self.stage.forget(address, bytes);
        self.session.require(address, bytes)
    }

    fn dispatch(&mut self, walk: &mut Walk<P>, grid: &Dispatch) -> Result<(), Failure> {
        let Some((kernel, arguments)) = walk.prepare(grid).filter(|_| !grid.count.contains(&0)) else { return Ok(()) };
        let uses = self.session.uses_of(kernel)?;
        let arguments = *arguments;
        // SAFETY: the kernel is loaded, and each of its sets is readable and long enough. Whatever else it reaches,
        // it can harm only this process.
        unsafe { self.stage.run(kernel, &uses, arguments, |arguments| walk.launch(kernel, arguments, grid)) }
    }
}
