//! The host's half of a session.

mod listener;
mod outbox;
mod slabs;

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};

use outbox::Outbox;
use slabs::{Pitch, Slab, Slabs};
use zerocopy::IntoBytes;

use super::protocol::{
    self, Label, MAX_CODE_BYTES, MAX_STREAM_WORDS, Movers, News, Notice, RING_BYTES, Request, Status, Verb,
};
use super::{Fault, HostLink, SECOND, is_host, unmap};
use crate::abi::{MEMORY_PADDING, PAGE_BYTES, Uses};
use crate::command::{BindKernel, Cycles};
use crate::platform::{FOREVER, Mutex, Platform, pointer};
use crate::queue::{Block, Coprocessor, Queue, Runner, next_stagger};

/// A card that owes an answer and stays silent for this many seconds is lost.
const PATIENCE_SECONDS: u64 = 6;

/// [`Client::reply`] outside and inside a request. Any other value is the reply.
const NOT_ASKED: u64 = u64::MAX;
const ASKED: u64 = u64::MAX - 1;

/// The [`Block::origin`] of a slot. Any other block has the start and the size of its pages there.
const IN_SLAB: [u64; 2] = [0; 2];

/// Where an allocation lies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Card,
    /// The card maps it at the same address.
    Host,
}

/// A card as a queue's device. One thread of its own hears what the card says.
pub struct Client<P: Platform, L: HostLink> {
    link: L,
    queue: Queue<P>,
    ring: u64,
    outbox: Mutex<P, Outbox>,
    /// Never held while the link is used, since the listener needs it to free blocks.
    slabs: Mutex<P, Slabs<P>>,
    /// Held while a message is sent.
    sending: Mutex<P, ()>,
    /// Held from a request until its reply.
    asking: Mutex<P, ()>,
    reply: AtomicU64,
    /// The number of the last stream that the card has any of.
    started: AtomicU64,
    /// How much more of the host's memory may be pinned.
    host_bytes_left: AtomicU64,
    has_left: AtomicBool,
    thread: Mutex<P, Option<P::Thread>>,
}

impl<P: Platform, L: HostLink> Client<P, L> {
    /// Opens a session on a link whose handshake has passed. `may_spin` is as for [`Queue::new`]. Allocations
    /// pin at most `host_bytes` of the host's memory.
    pub fn open(link: L, may_spin: bool, host_bytes: u64) -> Result<Self, Fault> {
        let slabs = Slabs::new().ok_or(Fault::Exhausted)?;
        let ring = Self::map_shared(&link, RING_BYTES)?;
        let deadline = P::now() + PATIENCE_SECONDS * SECOND;
        let card_ring =
            link.send(Request { verb: Verb::Open, address: ring, bytes: 0 }.as_bytes(), deadline).and_then(|()| {
                match protocol::receive::<_, { size_of::<Notice>() }>(&link, deadline)? {
                    Notice { news: News::Reply, value: 0 } => Err(Fault::Exhausted),
                    Notice { news: News::Reply, value } if is_card_page(value) => Ok(value),
                    _ => Err(Fault::Malformed),
                }
            });
        // SAFETY: the ring is new, and nothing else here uses it.
        let outbox =
            unsafe { Outbox::new(ring, card_ring.inspect_err(|_| Self::unmap_shared(&link, ring, RING_BYTES))?) };
        Ok(Self {
            link,
            queue: Queue::new(may_spin),
            ring,
            outbox: Mutex::new(outbox),
            slabs: Mutex::new(slabs),
            sending: Mutex::new(()),
            asking: Mutex::new(()),
            reply: AtomicU64::new(NOT_ASKED),
            started: AtomicU64::new(0),
            host_bytes_left: AtomicU64::new(host_bytes),
            has_left: AtomicBool::new(false),
            thread: Mutex::new(None),
        })
    }

    /// Starts the thread, without which nothing else works. False if the system refuses it.
    ///
    /// # Safety
    /// From now on the client must not move, until [`Self::stop`] has returned.
    pub unsafe fn listen(&self) -> bool {
        let mut thread = self.thread.lock();
        // SAFETY: as the caller promises.
        *thread = unsafe { P::spawn(self) };
        thread.is_some()
    }

    /// Ends the session and the thread.
    pub fn stop(&self) {
        self.queue.abandon(self.runner());
        self.thread.lock().take().filter(|_| !self.link.is_inherited()).into_iter().for_each(P::join);
    }

    pub fn queue(&self) -> &Queue<P> {
        &self.queue
    }

    pub fn runner(&self) -> Runner<'_> {
        Runner::Coprocessor(self)
    }

    /// Memory that is really there, with the padding that kernels need. The host's is zeroed.
    pub fn allocate(&self, side: Side, bytes: u64) -> Option<Block> {
        self.status().inspect_err(|&fault| self.fail(fault)).ok()?;
        let (address, origin) = match Pitch::of(bytes).and_then(|pitch| self.take_slot(side, pitch)) {
            Some(address) => (address, IN_SLAB),
            None => {
                let offset = (MEMORY_PADDING + if side == Side::Card { next_stagger() } else { 0 }) as u64;
                let total = bytes.checked_add(offset + MEMORY_PADDING as u64)?.checked_next_multiple_of(PAGE_BYTES)?;
                let start = self.with_room(|| self.take_pages(side, total))?;
                (start + offset, [start, total])
            }
        };
        let block = Block { address, bytes, host_address: if side == Side::Host { address } else { 0 }, origin };
        if side == Side::Host && origin == IN_SLAB {
            // SAFETY: the slot is mapped, and nobody else has it.
            unsafe { block.host_pointer().write_bytes(0, bytes as usize) };
        }
        Some(block)
    }

    fn take_slot(&self, side: Side, pitch: Pitch) -> Option<u64> {
        self.queue.check().ok()?;
        let free_slot = self.slabs.lock().take(side, pitch);
        free_slot.or_else(|| {
            let start = self.take_pages(side, pitch.slab_bytes())?;
            let slot = self.slabs.lock().add(start, pitch);
            if slot.is_none() {
                // SAFETY: nothing has used the pages.
                unsafe { self.free_pages(start, pitch.slab_bytes()) };
            }
            slot
        })
    }

    /// Tries again if empty slabs were in the way.
    fn with_room(&self, attempt: impl Fn() -> Option<u64>) -> Option<u64> {
        attempt().or_else(|| {
            let spares = core::iter::from_fn(|| self.slabs.lock().give_up_spare());
            // SAFETY: no block lies in a spare.
            let freed = spares.map(|Slab { start, bytes, .. }| unsafe { self.free_pages(start, bytes) }).count();
            (freed > 0).then(attempt)?
        })
    }

    fn take_pages(&self, side: Side, bytes: u64) -> Option<u64> {
        if side == Side::Card {
            return self.ask_for_pages(Request { verb: Verb::Allocate, address: 0, bytes }, &[]);
        }
        self.host_bytes_left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes)).ok()?;
        self.map_on_both_sides(bytes).or_else(|| {
            self.host_bytes_left.fetch_add(bytes, Relaxed);
            None
        })
    }

    /// # Safety
    /// They must be code or come from [`Self::take_pages`], and have no further use.
    unsafe fn free_pages(&self, address: u64, bytes: u64) {
        self.tell(Request { verb: Verb::Free, address, bytes: 0 }, &[]);
        if is_host(address) {
            self.host_bytes_left.fetch_add(bytes, Relaxed);
            // SAFETY: as the caller promises.
            unsafe { Self::unmap_shared(&self.link, address, bytes) }
        }
    }

    /// Puts a kernel on the card.
    pub fn load(&self, code: &[u8], uses: &Uses) -> Option<Block> {
        let (header, bytes) = (size_of::<Uses>() as u64, code.len() as u64);
        let total = Some(header + bytes).filter(|&total| total <= MAX_CODE_BYTES)?;
        let request = Request { verb: Verb::Load, address: 0, bytes: total };
        let start = self.with_room(|| self.ask_for_pages(request, &[uses.as_bytes(), code]))?;
        Some(Block { address: start + header, bytes, host_address: 0, origin: [start, total] })
    }

    /// The time on the card, unless the device is lost.
    pub fn now(&self) -> Option<u64> {
        self.ask(Verb::Clock.into(), &[])
    }

    /// Names the loaded kernels that copy and fill words. They must stay loaded.
    pub fn equip(&self, copy: BindKernel, fill: BindKernel) {
        self.tell(Verb::Equip.into(), &[Movers { copy, fill }.as_bytes()]);
    }

    fn map_on_both_sides(&self, bytes: u64) -> Option<u64> {
        let address = Self::map_shared(&self.link, bytes).inspect_err(|&fault| self.fail_unless_full(fault)).ok()?;
        let mapped = self.ask(Request { verb: Verb::Map, address, bytes }, &[]);
        if mapped != Some(address) {
            mapped.inspect(|_| self.fail(Fault::Malformed));
            // SAFETY: nothing has used the pages.
            unsafe { Self::unmap_shared(&self.link, address, bytes) };
            return None;
        }
        mapped
    }

    fn map_shared(link: &L, bytes: u64) -> Result<u64, Fault> {
        let address = link.map(bytes).ok_or(Fault::Exhausted)?;
        // SAFETY: the pages are new.
        unsafe { link.share(address, bytes).inspect_err(|_| unmap::<P>(address, bytes)) }?;
        Ok(address)
    }

    /// # Safety
    /// The pages must come from [`Self::map_shared`], and have no further use on the host.
    unsafe fn unmap_shared(link: &L, address: u64, bytes: u64) {
        if !link.is_inherited() {
            link.unshare(address, bytes);
            // SAFETY: as the caller promises.
            unsafe { unmap::<P>(address, bytes) }
        }
    }

    /// Sends a request and what follows it, unless the device is lost.
    fn tell(&self, request: Request, tail: &[&[u8]]) {
        if self.queue.check().is_ok() {
            self.send(request, tail, PATIENCE_SECONDS * SECOND).unwrap_or_else(|fault| self.fail(fault));
        }
    }

    fn send(&self, request: Request, tail: &[&[u8]], nanoseconds: u64) -> Result<(), Fault> {
        /// Each has a deadline of its own.
        const PIECE_BYTES: usize = 64 << 10;
        let _sending = self.sending.lock();
        let mut pieces = [request.as_bytes()].into_iter().chain(tail.iter().flat_map(|part| part.chunks(PIECE_BYTES)));
        pieces.try_for_each(|piece| self.link.send(piece, P::now() + nanoseconds))
    }

    /// The reply, unless it is zero or the device is lost.
    fn ask(&self, request: Request, tail: &[&[u8]]) -> Option<u64> {
        let _asking = self.asking.lock();
        self.reply.store(ASKED, Release);
        self.tell(request, tail);
        // The listener loses the device if the card stays silent.
        let waited = self.queue.wait_until(FOREVER, || self.reply.load(Acquire) != ASKED);
        Some(self.reply.swap(NOT_ASKED, Acquire)).filter(|&address| waited.is_ok() && address != 0)
    }

    fn ask_for_pages(&self, request: Request, tail: &[&[u8]]) -> Option<u64> {
        let address = self.ask(request, tail)?;
        if !is_card_page(address) {
            self.fail(Fault::Malformed);
        }
        self.queue.check().is_ok().then_some(address)
    }

    fn fail(&self, fault: Fault) {
        self.queue.lose(match fault {
            _ if self.link.is_inherited() => "it belongs to the process that this one was forked from",
            Fault::Timeout => "the card does not answer",
            Fault::Closed => "the card was reset, or its daemon was stopped, or a shader used an invalid address",
            Fault::Malformed => "the card sent a malformed message",
            Fault::Exhausted => "the link to the card has no memory",
        });
    }

    fn fail_unless_full(&self, fault: Fault) {
        if fault != Fault::Exhausted {
            self.fail(fault);
        }
    }

    fn status(&self) -> Result<&Status, Fault> {
        // SAFETY: the ring starts with a status, for which any bits will do, and only a forked child lacks it.
        if self.link.is_inherited() { Err(Fault::Closed) } else { Ok(unsafe { &*pointer(self.ring) }) }
    }

    fn is_busy(&self) -> bool {
        self.finished() < self.started.load(Acquire)
    }
}

fn is_card_page(address: u64) -> bool {
    const USER_ADDRESSES: u64 = 1 << 47;
    address.is_multiple_of(PAGE_BYTES) && address < USER_ADDRESSES && !is_host(address)
}

impl<P: Platform, L: HostLink> Coprocessor for Client<P, L> {
    unsafe fn start(&self, number: u64, stream: &[u64], cost: Cycles) -> bool {
        let label = Label { number, cost: cost.0, words: stream.len() as u64 };
        if label.words > MAX_STREAM_WORDS {
            self.queue.lose("a command buffer is longer than the 4 GiB that a card takes");
            return false;
        }
        self.started.store(number, Release);
        let written = self.status().and_then(|status| self.outbox.lock().put(status, label, stream));
        written.inspect_err(|&fault| self.fail(fault)) == Ok(true)
    }

    fn kick(&self) {
        match self.status().and_then(|status| self.outbox.lock().flush(status, &self.link)) {
            Ok(true) => self.tell(Verb::Wake.into(), &[]),
            Ok(false) => {}
            Err(fault) => self.fail(fault),
        }
    }

    fn finished(&self) -> u64 {
        let claimed = self.status().map(|status| status.card.finished.load(Acquire));
        let checked =
            claimed.and_then(|number| (number <= self.started.load(Acquire)).then_some(number).ok_or(Fault::Malformed));
        checked.inspect_err(|&fault| self.fail(fault)).unwrap_or(0)
    }

    fn event_was_set(&self) {
        if self.is_busy() {
            self.tell(Verb::Wake.into(), &[]);
        }
    }

    fn cancel(&self) {
        if !self.has_left.swap(true, Relaxed) && !self.link.is_inherited() {
            // If this fails, the card leaves when the link is closed.
            _ = self.send(Verb::Leave.into(), &[], SECOND / 10);
        }
    }

    unsafe fn free(&self, block: Block) {
        let pages = match block.origin {
            // Another thread may have held the lock at the fork.
            IN_SLAB if self.link.is_inherited() => None,
            IN_SLAB => self.slabs.lock().put_back(block.address).map(|slab| [slab.start, slab.bytes]),
            pages => Some(pages),
        };
        if let Some([start, bytes]) = pages {
            // SAFETY: the caller is done with the block, and no other lies in the pages.
            unsafe { self.free_pages(start, bytes) }
        }
    }
}

impl<P: Platform, L: HostLink> Drop for Client<P, L> {
    fn drop(&mut self) {
        while !self.link.is_inherited()
            && let Some(Slab { start, bytes, .. }) = self.slabs.lock().pop()
        {
            if is_host(start) {
                // SAFETY: no block outlives its device.
                unsafe { Self::unmap_shared(&self.link, start, bytes) }
            }
        }
        // SAFETY: the thread has ended, and nothing else can reach the ring.
        unsafe { Self::unmap_shared(&self.link, self.ring, RING_BYTES) }
    }
}
