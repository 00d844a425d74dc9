//! The byte stream of a connection.

use std::collections::VecDeque;

use super::connections::State;
use super::{Answer, Caller, Kernel};
use crate::abi::RING_BYTES;
use crate::protocol::{EndpointId, Moved};
use crate::{Errno, HOST, Result};

/// One call in so many is cut short, even with no fault armed.
const USUAL_ODDS: u32 = 16;

#[derive(Default)]
pub struct Inbox {
    bytes: VecDeque<u8>,
    /// How many bytes are still to come before the one that gets inverted.
    corrupt_after: Option<u64>,
    /// The threads that have sent since they last received.
    askers: Vec<i32>,
}

impl Inbox {
    pub fn corrupt_at(position: Option<u64>) -> Self {
        Self { corrupt_after: position, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn room(&self) -> usize {
        RING_BYTES - self.bytes.len()
    }

    fn push(&mut self, bytes: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend(bytes);
        if let Some(position) = self.corrupt_after {
            self.corrupt_after = position.checked_sub(bytes.len() as u64);
            if self.corrupt_after.is_none() {
                self.bytes[start + position as usize] ^= 0xff;
            }
        }
    }
}

impl Kernel {
    /// How many of the bytes that could move do, as if a signal or the other side's pace had cut in.
    fn share(&mut self, possible: usize, blocks: bool) -> Result<Moved<usize>> {
        let is_armed = self.cards.has_short_counts();
        if is_armed && blocks && self.random.u32(..4) == 0 {
            return Err(Errno::INTR);
        }
        let cut_short = possible > 1 && (is_armed || self.random.u32(..USUAL_ODDS) == 0);
        Ok(Moved { what: if cut_short { self.random.usize(1..possible) } else { possible }, cut_short })
    }

    pub(super) fn send(&mut self, id: EndpointId, bytes: &[u8], blocks: bool, caller: &Caller) -> Result<Answer> {
        let peer = self.peer(id)?;
        let possible = self.endpoint(peer)?.inbox.room().min(bytes.len());
        if possible == 0 {
            return Ok(if blocks { Answer::Wait } else { Answer::of(Moved { what: 0usize, cut_short: false }) });
        }
        let moved = self.share(possible, blocks)?;
        let receiver = self.endpoint(peer)?;
        receiver.inbox.push(&bytes[..moved.what]);
        let destination = receiver.node;
        self.show(peer, None);

        self.counters.messages += 1;
        let sender = self.endpoint(id)?;
        if sender.node == HOST {
            if !sender.inbox.askers.contains(&caller.thread) {
                sender.inbox.askers.push(caller.thread);
            }
            self.cards.count_message(destination, &mut self.random);
        }
        Ok(Answer::of(moved))
    }

    pub(super) fn receive(&mut self, id: EndpointId, length: usize, blocks: bool, caller: &Caller) -> Result<Answer> {
        let possible = self.endpoint(id)?.inbox.bytes.len().min(length);
        if possible == 0 {
            self.peer(id)?;
            return Ok(if blocks {
                Answer::Wait
            } else {
                Answer::of(Moved { what: Vec::<u8>::new(), cut_short: false })
            });
        }
        let Moved { what: count, cut_short } = self.share(possible, blocks)?;
        let endpoint = self.endpoint(id)?;
        let what: Vec<u8> = endpoint.inbox.bytes.drain(..count).collect();
        let answered = endpoint.inbox.askers.extract_if(.., |thread| *thread == caller.thread).count();
        if let State::Connected { peer } = endpoint.state {
            self.show(peer, None);
        }
        self.counters.round_trips += answered as u64;
        Ok(Answer::of(Moved { what, cut_short }))
    }
}
