//! The card's memory. It is backed when it is allocated, so that a full card refuses rather than kills.

use core::sync::atomic::Ordering::{Acquire, Release};

use super::{Kind, Region, Session};
use crate::abi::PAGE_BYTES;
use crate::platform::Platform;
use crate::wire::{CardLink, SECOND, is_host, pieces, unmap};

/// Memory is backed in pieces, between which other clients' claims and cancellation are seen.
const PIECE_BYTES: u64 = 256 << 20;
/// This share of the card stays free, for shaders' variables, command buffers and the system.
const RESERVE_SHARE: u64 = 16;

/// The most that one client can allocate on a card with this much memory.
pub fn usable_bytes(card_bytes: u64) -> u64 {
    (card_bytes - card_bytes / RESERVE_SHARE) / PAGE_BYTES * PAGE_BYTES
}

impl<P: Platform, L: CardLink> Session<'_, P, L> {
    pub(super) fn has_room(&self, bytes: u64) -> bool {
        let (total, free) = self.link.memory();
        bytes <= free.saturating_sub(total / RESERVE_SHARE)
    }

    /// Staging gives way, unless the stream that uses its memory runs for long.
    pub(super) fn allocate_for_client(&self, bytes: u64) -> Option<u64> {
        self.allocate(bytes).or_else(|| {
            let queue = self.has_arena.load(Acquire).then(|| self.engine.queue())?;
            self.wants_arena.store(true, Release);
            queue.announce();
            _ = queue.wait_until(P::now() + SECOND, || !self.has_arena.load(Acquire));
            let start = self.allocate(bytes);
            self.wants_arena.store(false, Release);
            start
        })
    }

    /// Whether the leader should give up its memory for staging.
    pub(super) fn must_release_arena(&self) -> bool {
        self.wants_arena.load(Acquire) && self.has_arena.load(Acquire)
    }

    /// Whole pages that copies can reach.
    pub(super) fn allocate(&self, bytes: u64) -> Option<u64> {
        let start = self.has_room(bytes).then(|| self.link.map(bytes))??;
        for (offset, piece) in pieces(bytes, PIECE_BYTES) {
            let may_go_on = || self.check_engine().is_ok() && self.has_room(piece);
            // SAFETY: the pages are new.
            if !((offset == 0 || may_go_on()) && unsafe { self.link.share(start + offset, piece) }.is_ok()) {
                self.unshare(start, offset);
                // SAFETY: nothing has used them.
                unsafe { unmap::<P>(start, bytes) };
                return None;
            }
        }
        Some(start)
    }

    fn unshare(&self, start: u64, bytes: u64) {
        pieces(bytes, PIECE_BYTES).for_each(|(offset, piece)| self.link.unshare(start + offset, piece));
    }

    /// # Safety
    /// The region must be code, the host's, or from [`Self::allocate`], and have no further use.
    pub(super) unsafe fn free(&self, Region { start, bytes, kind }: Region) {
        if kind != Kind::Code && !is_host(start) {
            self.unshare(start, bytes);
        }
        // SAFETY: as the caller promises.
        unsafe { unmap::<P>(start, bytes) }
    }
}
