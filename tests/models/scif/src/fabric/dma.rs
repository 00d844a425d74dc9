//! Transfers and fences. A transfer is cut into pieces, each of which happens at a moment of its own: late if nobody
//! waits for it, and at once if somebody does.

use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::net::{SendFlags, send};

use super::windows::Segment;
use super::{Answer, Caller, Kernel};
use crate::abi::{self, FENCE_PEER, FENCE_SELF, PROT_READ, PROT_WRITE, SIGNAL_LOCAL, SIGNAL_REMOTE};
use crate::protocol::EndpointId;
use crate::{Errno, HOST, Result};

const LINE: u64 = 64;
/// In microseconds. Long enough that a message, and what the peer does about it, overtakes a transfer.
const COPY_DELAY: Range<u64> = 200..5000;
const SIGNAL_DELAY: Range<u64> = 0..200;
/// Set in the mark of the peer's transfers.
const PEER_MARK: u64 = 1 << 30;

/// Those pieces that one endpoint started and whose numbers lie in a range.
#[derive(Clone)]
struct Span {
    initiator: EndpointId,
    sequence: Range<u64>,
}

enum Work {
    Copy {
        from: Segment,
        to: Segment,
    },
    Signal {
        to: Segment,
        value: u64,
    },
    /// The initiator copies when it gets a byte here, and then hangs up.
    Turn {
        socket: OwnedFd,
        given: bool,
    },
}

struct Piece {
    initiator: EndpointId,
    nodes: [u16; 2],
    sequence: u64,
    due: Instant,
    /// Somebody waits for it.
    hurried: bool,
    after: Option<Span>,
    work: Work,
}

impl Piece {
    fn is_in(&self, span: &Span) -> bool {
        self.initiator == span.initiator && span.sequence.contains(&self.sequence)
    }

    fn is_with_initiator(&self) -> bool {
        matches!(self.work, Work::Turn { given: true, .. })
    }
}

#[derive(Default)]
pub struct Dma {
    pieces: Vec<Piece>,
    next_sequence: u64,
}

impl Dma {
    fn hurry(&mut self, span: &Span) {
        self.pieces.iter_mut().filter(|piece| piece.is_in(span)).for_each(|piece| piece.hurried = true);
    }

    /// Says whether the span is over, which it is unless an initiator has still to copy.
    fn finish(&mut self, span: &Span) -> bool {
        self.hurry(span);
        self.run(Instant::now());
        !self.pieces.iter().any(|piece| piece.is_in(span))
    }

    fn is_blocked(&self, piece: &Piece) -> bool {
        piece.is_with_initiator()
            || piece.after.as_ref().is_some_and(|span| self.pieces.iter().any(|other| other.is_in(span)))
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.pieces.iter().filter(|piece| !piece.hurried).map(|piece| piece.due).min()
    }

    pub fn run(&mut self, now: Instant) {
        // A piece waits only for earlier ones, so one pass from the back hurries all that is needed.
        for index in (0..self.pieces.len()).rev() {
            let piece = &mut self.pieces[index];
            piece.hurried |= piece.due <= now;
            if let Some(span) = piece.after.clone().filter(|_| piece.hurried) {
                self.hurry(&span);
            }
        }
        loop {
            let ready = self.pieces.iter().enumerate().filter(|(_, piece)| piece.hurried && !self.is_blocked(piece));
            let Some((index, _)) = ready.min_by_key(|(_, piece)| piece.due) else { return };
            match &mut self.pieces[index].work {
                // SAFETY: segments lie within their mappings, and these two are equally long.
                Work::Copy { from, to } => unsafe { to.start().copy_from(from.start(), from.length() as usize) },
                // SAFETY: the segment has eight bytes. One store keeps a reader from seeing half of them.
                Work::Signal { to, value } => unsafe { to.start().cast::<u64>().write_unaligned(*value) },
                Work::Turn { socket, given } => {
                    *given = true;
                    _ = send(socket, &[0], SendFlags::NOSIGNAL);
                    continue;
                }
            }
            self.pieces.remove(index);
        }
    }

    /// The sockets on which initiators say that they have copied.
    pub fn turns(&self) -> impl Iterator<Item = (u64, BorrowedFd<'_>)> {
        self.pieces.iter().filter_map(|piece| match &piece.work {
            Work::Turn { socket, .. } => Some((piece.sequence, socket.as_fd())),
            _ => None,
        })
    }

    pub fn copied(&mut self, sequence: u64) {
        self.pieces.retain(|piece| piece.sequence != sequence);
    }

    pub fn drain(&mut self, initiators: &[EndpointId]) {
        for &initiator in initiators {
            self.finish(&Span { initiator, sequence: 0..u64::MAX });
        }
    }

    pub fn lose_node(&mut self, node: u16) {
        self.pieces.retain(|piece| !piece.nodes.contains(&node));
    }
}

impl Kernel {
    fn start(&mut self, id: EndpointId, work: Work, after: Option<Span>) -> Result<()> {
        let peer = self.peer(id)?;
        let nodes = [id, peer].map(|end| self.endpoints[&end].node);
        let delay = self.random.u64(if matches!(work, Work::Signal { .. }) { SIGNAL_DELAY } else { COPY_DELAY });
        let (sequence, due) = (self.dma.next_sequence, Instant::now() + Duration::from_micros(delay));
        self.dma.pieces.push(Piece { initiator: id, nodes, sequence, due, hurried: false, after, work });
        self.dma.next_sequence += 1;
        Ok(())
    }

    fn since(&self, initiator: EndpointId, first: u64) -> Span {
        Span { initiator, sequence: first..self.dma.next_sequence }
    }

    /// Checks and counts a transfer, and finds its remote side.
    fn remote_side(&mut self, id: EndpointId, transfer: &abi::Transfer, outward: bool) -> Result<Vec<Segment>> {
        let peer = self.peer(id)?;
        if transfer.flags & !abi::RMA_ALL != 0 {
            return Err(Errno::INVAL);
        }
        let protection = if outward { PROT_WRITE } else { PROT_READ };
        let segments = self.endpoint(peer)?.windows.resolve(transfer.remote, transfer.length, protection)?;
        if transfer.flags & (abi::RMA_SYNC | abi::RMA_USECPU) == abi::RMA_SYNC {
            self.count_wait(id);
        }
        self.counters.transfers += 1;
        self.counters.dma_bytes += transfer.length;
        Ok(segments)
    }

    pub(super) fn transfer(&mut self, id: EndpointId, transfer: abi::Transfer, outward: bool) -> Result<()> {
        let remote = self.remote_side(id, &transfer, outward)?;
        let protection = if outward { PROT_READ } else { PROT_WRITE };
        let local = self.endpoint(id)?.windows.resolve(transfer.local, transfer.length, protection)?;
        let (sources, targets) = if outward { (local, remote) } else { (remote, local) };

        let first = self.dma.next_sequence;
        let target_end = (if outward { transfer.remote } else { transfer.local }) + transfer.length;
        let last_line = if transfer.flags & abi::RMA_ORDERED == 0 { 0 } else { (target_end - 1) % LINE + 1 };
        let ordered_from = transfer.length.saturating_sub(last_line);
        let cuts = [ordered_from, self.random.u64(..=ordered_from), self.random.u64(..=ordered_from)];
        // The engine moves whole lines where it can.
        let cuts = cuts.map(|cut| if cut == ordered_from { cut } else { cut / LINE * LINE });

        let (mut sources, mut done) = (sources.into_iter().peekable(), 0);
        for mut target in targets {
            while let Some(source) = sources.peek_mut().filter(|_| target.length() > 0) {
                let to_cut = cuts.iter().filter(|&&cut| cut > done).min().map_or(u64::MAX, |cut| cut - done);
                let to = target.take(source.length().min(to_cut));
                let from = source.take(to.length());
                let after = (done >= ordered_from).then(|| self.since(id, first));
                done += to.length();
                sources.next_if(|source| source.length() == 0);
                self.start(id, Work::Copy { from, to }, after)?;
            }
        }
        if transfer.flags & (abi::RMA_SYNC | abi::RMA_USECPU) != 0 {
            self.dma.finish(&self.since(id, first));
        }
        Ok(())
    }

    pub(super) fn virtual_transfer(
        &mut self,
        id: EndpointId,
        transfer: abi::Transfer,
        outward: bool,
        caller: &mut Caller,
    ) -> Result<Answer> {
        let segments = self.remote_side(id, &transfer, outward)?;
        if let Some(socket) = caller.files.drain(1..).next() {
            self.start(id, Work::Turn { socket, given: false }, None)?;
        }
        Segment::lend(&segments, |_, _| Ok(()))
    }

    fn count_wait(&mut self, id: EndpointId) {
        self.counters.transfer_waits += u64::from(self.endpoints[&id].node == HOST);
    }

    /// The endpoint whose transfers a fence covers.
    fn fenced(&mut self, id: EndpointId, flags: i32) -> Result<EndpointId> {
        let peer = self.peer(id)?;
        match flags {
            FENCE_SELF => Ok(id),
            FENCE_PEER => Ok(peer),
            _ => Err(Errno::INVAL),
        }
    }

    pub(super) fn fence_mark(&mut self, id: EndpointId, flags: i32) -> Result<i32> {
        let whose = if self.fenced(id, flags)? == id { 0 } else { PEER_MARK };
        Ok((self.dma.next_sequence % PEER_MARK + whose) as i32)
    }

    pub(super) fn fence_wait(&mut self, id: EndpointId, mark: i32, caller: &Caller) -> Result<Answer> {
        let mark = u64::try_from(mark).map_err(|_| Errno::INVAL)?;
        let initiator = self.fenced(id, if mark & PEER_MARK == 0 { FENCE_SELF } else { FENCE_PEER })?;
        let age = self.dma.next_sequence.wrapping_sub(mark) % PEER_MARK;
        let span = Span { initiator, sequence: 0..self.dma.next_sequence.checked_sub(age).ok_or(Errno::INVAL)? };
        if !caller.begun {
            self.count_wait(id);
        }
        Ok(if self.dma.finish(&span) { Answer::of(()) } else { Answer::Wait })
    }

    pub(super) fn fence_signal(&mut self, id: EndpointId, signal: abi::FenceSignal) -> Result<()> {
        let fenced = self.fenced(id, signal.flags & !(SIGNAL_LOCAL | SIGNAL_REMOTE))?;
        let sides = [
            (SIGNAL_LOCAL, id, signal.local, signal.local_value),
            (SIGNAL_REMOTE, self.peer(id)?, signal.remote, signal.remote_value),
        ];
        let sides: Vec<_> = sides.into_iter().filter(|(flag, ..)| signal.flags & flag != 0).collect();
        if sides.is_empty() || sides.iter().any(|(_, _, offset, _)| !offset.is_multiple_of(4)) {
            return Err(Errno::INVAL);
        }
        for (_, owner, offset, value) in sides {
            let segments = self.endpoint(owner)?.windows.resolve(offset, 8, PROT_WRITE)?;
            let [to] = segments.try_into().map_err(|_| Errno::NXIO)?;
            self.start(fenced, Work::Signal { to, value }, Some(self.since(fenced, 0)))?;
        }
        Ok(())
    }
}
