//! The memory of a batch. In each chunk, commands grow from the front and their state from the back.

use zerocopy::IntoBytes;

use super::packets::{self, Area, Packet};
use super::{Context, Loss};
use crate::platform::pointer;

/// As far as an interface descriptor can point to a binding table.
pub const CHUNK_BYTES: u32 = 64 << 10;
pub const MAX_CHUNKS: usize = 16;
pub const STATE_ALIGNMENT: u32 = 64;
/// Enough for all the commands that one walker, or any other step, can need, and then for those that end a chunk.
pub const STEP_BYTES: u32 = 1024;

/// The addresses of a batch's chunks, in order.
pub type Chain = heapless::Vec<u64, MAX_CHUNKS>;

/// The batch that is being written.
#[derive(Default)]
pub struct Chunks {
    chain: Chain,
    /// The last chunk, and the bytes of it that are free. There are none before the first.
    start: u64,
    front: u32,
    back: u32,
}

impl Chunks {
    pub fn is_empty(&self) -> bool {
        self.chain.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.chain.is_full()
    }

    pub fn has_room(&self, state_bytes: u32) -> bool {
        self.back - self.front >= STEP_BYTES + state_bytes
    }

    /// What the offsets of state count from.
    pub fn area(&self) -> Area {
        Area { start: self.start, bytes: CHUNK_BYTES.into() }
    }

    /// Goes on in another chunk. The chain must not be full.
    ///
    /// # Safety
    /// The context must have given the chunk, and nothing else may be using it.
    pub unsafe fn extend(&mut self, context: &impl Context, chunk: u64) -> Result<(), Loss> {
        if !self.is_empty() {
            self.emit(context, packets::jump(chunk))?;
        }
        self.chain.push(chunk).expect("the chain is full");
        (self.start, self.front, self.back) = (chunk, 0, CHUNK_BYTES);
        Ok(())
    }

    pub fn take(&mut self) -> Chain {
        core::mem::take(self).chain
    }

    pub fn emit<const N: usize>(&mut self, context: &impl Context, packet: Packet<N>) -> Result<(), Loss> {
        let offset = self.front;
        self.front += size_of_val(&packet.words) as u32;
        assert!(self.front <= self.back);
        self.write(context, offset, packet)
    }

    /// Adds state, and gives its offset.
    pub fn put<const N: usize>(&mut self, context: &impl Context, packet: Packet<N>) -> Result<u32, Loss> {
        let (offset, _) = self.state(size_of_val(&packet.words) as u32);
        self.write(context, offset, packet).map(|()| offset)
    }

    pub fn put_bytes(&mut self, bytes: &[u8]) -> u32 {
        let (offset, room) = self.state(bytes.len() as u32);
        room.copy_from_slice(bytes);
        offset
    }

    /// Room for state, and its offset. It is slow to read, where the device does not share the processor's cache.
    pub fn state(&mut self, bytes: u32) -> (u32, &mut [u8]) {
        let taken = bytes.next_multiple_of(STATE_ALIGNMENT);
        assert!(!self.is_empty() && taken <= self.back - self.front);
        self.back -= taken;
        // SAFETY: the bytes lie in a chunk that only this batch uses.
        let room = unsafe { core::slice::from_raw_parts_mut(pointer(self.address(self.back)), bytes as usize) };
        (self.back, room)
    }

    pub fn address(&self, offset: u32) -> u64 {
        self.start + u64::from(offset)
    }

    fn write<const N: usize>(&mut self, context: &impl Context, offset: u32, packet: Packet<N>) -> Result<(), Loss> {
        let (place, bytes) = (self.address(offset), packet.words.as_bytes());
        // SAFETY: the caller has just taken these bytes of the chunk.
        unsafe { pointer::<u8>(place).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        if context.hardware().is_pinned() {
            return Ok(());
        }
        packet.addresses.iter().try_for_each(|&index| {
            let target = u64::from(packet.words[index + 1]) << 32 | u64::from(packet.words[index]);
            // SAFETY: both words are the packet's.
            unsafe { context.relocate(place + 4 * index as u64, target) }
        })
    }
}
