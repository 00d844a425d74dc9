//! The host's end of the ring.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::fence;

use crate::platform::pointer;
use crate::wire::protocol::{Label, RING_WORDS, Status, Tail, ring_place};
use crate::wire::{Fault, Link};

/// Counts are of words since the session began.
pub struct Outbox {
    own_ring: u64,
    card_ring: u64,
    written: u64,
    sent: u64,
    /// Of a stream, with its label, for which there was no room.
    partly_written: usize,
    /// The last nap that the card was woken from.
    last_nap: u64,
}

impl Outbox {
    /// # Safety
    /// `own_ring` must be a shared ring that is this value's alone to write.
    pub unsafe fn new(own_ring: u64, card_ring: u64) -> Self {
        Self { own_ring, card_ring, written: 0, sent: 0, partly_written: 0, last_nap: 0 }
    }

    /// Writes as much of a stream as there is room for, and says whether that was the rest of it.
    pub fn put(&mut self, status: &Status, label: Label, stream: &[u64]) -> Result<bool, Fault> {
        let label: [u64; 3] = zerocopy::transmute!(label);
        let unread = self.written.checked_sub(status.card.taken.load(Acquire));
        let mut room = unread.and_then(|unread| RING_WORDS.checked_sub(unread)).ok_or(Fault::Malformed)?;
        while self.partly_written < label.len() + stream.len() {
            if room == 0 {
                return Ok(false);
            }
            let rest = match self.partly_written.checked_sub(label.len()) {
                Some(done) => &stream[done..],
                None => &label[self.partly_written..],
            };
            let (offset, straight) = ring_place(self.written);
            let count = room.min(straight).min(rest.len() as u64);
            // SAFETY: the words lie within the ring.
            unsafe { pointer::<u64>(self.own_ring + offset).copy_from_nonoverlapping(rest.as_ptr(), count as usize) };
            self.partly_written += count as usize;
            self.written += count;
            room -= count;
        }
        self.partly_written = 0;
        Ok(true)
    }

    /// Copies what is new to the card, and says whether the card must be woken.
    pub fn flush(&mut self, status: &Status, link: &impl Link) -> Result<bool, Fault> {
        if self.sent == self.written {
            return Ok(false);
        }
        while self.sent < self.written {
            let (offset, straight) = ring_place(self.sent);
            let count = straight.min(self.written - self.sent);
            link.write(self.own_ring + offset, self.card_ring + offset, count * 8)?;
            self.sent += count;
        }
        status.tail[0].store(self.sent, Relaxed);
        status.tail[1].store(!self.sent, Relaxed);
        link.write(self.own_ring, self.card_ring, size_of::<Tail>() as u64)?;

        // Both words are on the host: either the card sees this count before it sleeps, or its nap shows here.
        status.sent.store(self.sent, Release);
        fence(SeqCst);
        let nap = status.card.naps.load(Acquire);
        Ok(core::mem::replace(&mut self.last_nap, nap) != nap)
    }
}
