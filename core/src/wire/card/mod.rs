//! The card's half of a session, in a process that serves one client.
//!
//! One thread leads the engine through the streams in the ring. Another hears requests, and leaves the slow ones to a
//! third, the keeper. So allocating never waits for a kernel, and waking and cancelling wait for neither.

mod inbox;
mod keeper;
mod memory;
mod run;
mod stage;
mod transfer;

use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};

use keeper::{Errands, Keeper, Question};
pub use memory::usable_bytes;
use zerocopy::IntoBytes;

use super::protocol::{self, Failure, MAX_CODE_BYTES, Movers, News, Notice, RING_BYTES, Request, Status, Verb};
use super::regions::Regions;
use super::{CardLink, Fault, SECOND, is_host, pieces};
use crate::abi::{PAGE_BYTES, Uses};
use crate::command::BindKernel;
use crate::engine::Engine;
use crate::platform::{FOREVER, Mutex, Platform, Task, pointer};

/// Memory for copies that neither start nor end in the client's memory on the card.
const RELAY_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// On either side.
    Data,
    Code,
    /// The session's own, which the host may not name.
    Private,
}

type Region = super::regions::Region<Kind>;

struct Session<'a, P: Platform, L: CardLink> {
    engine: &'a Engine<P>,
    link: &'a L,
    /// All that the client has been given. Every address from the host is checked against it.
    regions: Mutex<P, Regions<P, Kind>>,
    errands: Errands<P>,
    movers: Mutex<P, Option<Movers>>,
    /// Held while a notice is sent.
    sending: Mutex<P, ()>,
    /// The count of [`Verb::Wake`].
    wakes: AtomicU64,
    /// Whether the leader holds memory for staging, and whether an allocation is waiting for that.
    has_arena: AtomicBool,
    wants_arena: AtomicBool,
    /// Whether the host needs no more word of the end.
    has_ended: AtomicBool,
}

/// Serves a client whose handshake has passed, until it leaves, vanishes or breaks the protocol.
///
/// # Safety
/// The client may run any code in this process. The engine must be unused, and run the code that the client compiles.
pub unsafe fn serve<P: Platform>(engine: &Engine<P>, link: &impl CardLink) {
    let Some((regions, errands)) = Regions::new().zip(Errands::new()) else { return };
    let (regions, movers, sending) = (Mutex::new(regions), Mutex::new(None), Mutex::new(()));
    let session = Session {
        engine,
        link,
        regions,
        errands,
        movers,
        sending,
        wakes: AtomicU64::new(0),
        has_arena: AtomicBool::new(false),
        wants_arena: AtomicBool::new(false),
        has_ended: AtomicBool::new(false),
    };
    session.open_and_lead().unwrap_or_else(|failure| session.fail(failure));
    while let Some(region) = session.regions.lock().pop() {
        // SAFETY: no stream is running, and the other threads have ended.
        unsafe { session.free(region) };
    }
}

impl<P: Platform, L: CardLink> Task for Session<'_, P, L> {
    fn run(&self) {
        self.answer_all().unwrap_or_else(|failure| self.fail(failure));
        self.has_ended.store(true, Relaxed);
        self.engine.queue().cancel();
    }
}

impl<P: Platform, L: CardLink> Session<'_, P, L> {
    fn open_and_lead(&self) -> Result<(), Failure> {
        let Request { verb: Verb::Open, address: host_ring, bytes: 0 } = self.receive_request()? else {
            return Err(Failure::Malformed);
        };
        let bytes = RING_BYTES + RELAY_BYTES;
        let ring = self
            .map_host(host_ring, PAGE_BYTES, Kind::Private)?
            .and_then(|_| self.add(bytes, Kind::Private, || self.allocate(bytes)));
        let keeper = Keeper(self);
        // SAFETY: the keeper stays here until its thread is joined.
        let Some((ring, keeping)) = ring.and_then(|ring| Some((ring, unsafe { P::spawn(&keeper) }?))) else {
            return Ok(self.notify(News::Reply, 0)?);
        };
        // SAFETY: the session stays here until the thread is joined.
        let hearing = unsafe { P::spawn(self) };
        self.engine.queue().occupy(|| {
            let led = self.notify(News::Reply, if hearing.is_some() { ring } else { 0 }).map_err(Failure::from);
            let led = led.and_then(|()| match hearing {
                // SAFETY: the host's page stays mapped, and any bits are a status. The ring is the leader's alone.
                Some(_) => unsafe { self.lead(&*pointer::<Status>(host_ring), ring) },
                None => Ok(()),
            });
            led.unwrap_or_else(|failure| self.fail(failure));
        });
        hearing.into_iter().for_each(P::join);
        self.errands.close();
        P::join(keeping);
        Ok(())
    }

    /// Cancels all work, and tells the host why unless the session is ending anyway.
    fn fail(&self, failure: Failure) {
        let is_first = !self.has_ended.swap(true, Relaxed);
        self.engine.queue().lose(failure.explain());
        if is_first {
            _ = self.notify(News::Lost, failure as u64);
        }
    }

    /// The engine gives up by itself only for lack of memory. For any other cause, the failure has been told already.
    fn check_engine(&self) -> Result<(), Failure> {
        self.engine.queue().check().or(Err(Failure::Exhausted))
    }

    /// No deadline: the client may be standing in a debugger, and holds up nobody else.
    fn notify(&self, news: News, value: u64) -> Result<(), Fault> {
        let _sending = self.sending.lock();
        self.link.send(Notice { news, value }.as_bytes(), FOREVER)
    }

    fn receive_request(&self) -> Result<Request, Fault> {
        protocol::receive::<_, { size_of::<Request>() }>(self.link, FOREVER)
    }

    fn answer_all(&self) -> Result<(), Failure> {
        while self.engine.queue().check().is_ok() {
            match self.link.wait_to_receive(P::now() + SECOND) {
                Err(Fault::Timeout) => continue,
                waited => waited?,
            }
            let Request { verb, address, bytes } = self.receive_request()?;
            let is_pages = bytes > 0 && bytes.is_multiple_of(PAGE_BYTES);
            match (verb, address, bytes) {
                (Verb::Allocate | Verb::Load | Verb::Map | Verb::Clock, ..) if self.errands.has_question() => {
                    return Err(Failure::Malformed);
                }
                (Verb::Allocate, 0, _) if is_pages => self.errands.ask(Question::Allocate { bytes }),
                (Verb::Map, ..) if is_pages => self.errands.ask(Question::Map { address, bytes }),
                (Verb::Load, 0, _) => self.notify(News::Reply, self.load(bytes)?.unwrap_or(0))?,
                (Verb::Clock, 0, 0) => self.notify(News::Reply, P::now())?,
                (Verb::Free, _, 0) => {
                    let region = {
                        let mut regions = self.regions.lock();
                        let is_clients = regions.around(address, 0).is_some_and(|region| region.kind != Kind::Private);
                        is_clients.then(|| regions.remove(address)).flatten().ok_or(Failure::OutsideMemory)?
                    };
                    self.errands.discard(region);
                }
                (Verb::Equip, 0, 0) => {
                    *self.movers.lock() = Some(protocol::receive::<_, { size_of::<Movers>() }>(self.link, FOREVER)?);
                }
                (Verb::Wake, 0, 0) => {
                    self.wakes.fetch_add(1, Release);
                    self.engine.queue().announce();
                }
                (Verb::Ping, 0, 0) => self.notify(News::Alive, 0)?,
                (Verb::Leave, 0, 0) => break,
                _ => return Err(Failure::Malformed),
            }
        }
        Ok(())
    }

    /// Lists the region that `make` maps. Only one thread at a time adds regions.
    fn add(&self, bytes: u64, kind: Kind, make: impl FnOnce() -> Option<u64>) -> Option<u64> {
        if self.regions.lock().is_full() {
            return None;
        }
        make().inspect(|&start| self.regions.lock().insert(Region { start, bytes, kind }))
    }

    fn map_host(&self, address: u64, bytes: u64, kind: Kind) -> Result<Option<u64>, Failure> {
        let is_inside = is_host(address) && is_host(address.saturating_add(bytes - 1));
        if !is_inside || !address.is_multiple_of(PAGE_BYTES) || self.regions.lock().overlaps(address, bytes) {
            return Err(Failure::Malformed);
        }
        // SAFETY: the range is within the host's memory, where only listed regions are mapped.
        Ok(self.add(bytes, kind, || unsafe { self.link.map_host(address, bytes) }.then_some(address)))
    }

    fn load(&self, bytes: u64) -> Result<Option<u64>, Failure> {
        if !(size_of::<Uses>() as u64 + 1..=MAX_CODE_BYTES).contains(&bytes) {
            return Err(Failure::Malformed);
        }
        let pages = bytes.next_multiple_of(PAGE_BYTES);
        if !self.has_room(pages) {
            self.errands.wait_until_freed();
        }
        let Some(start) = self.add(pages, Kind::Code, || self.has_room(pages).then(|| self.link.map(pages))?) else {
            let mut dropped = [0; PAGE_BYTES as usize];
            for (_, piece) in pieces(bytes, PAGE_BYTES) {
                self.link.receive(&mut dropped[..piece as usize], FOREVER)?;
            }
            return Ok(None);
        };
        // SAFETY: the pages are new, and written only here.
        let is_sealed = unsafe {
            self.link.receive(core::slice::from_raw_parts_mut(pointer(start), bytes as usize), FOREVER)?;
            self.link.seal(start, pages)
        };
        // Sealing splits a mapping, which Linux refuses to a process that has too many.
        if !is_sealed {
            let region = self.regions.lock().remove(start);
            region.into_iter().for_each(|region| self.errands.discard(region));
        }
        Ok(is_sealed.then_some(start))
    }

    /// Whether a range lies within one allocation of the client's.
    fn holds(&self, address: u64, bytes: u64) -> bool {
        bytes == 0 || self.regions.lock().around(address, bytes).is_some_and(|region| region.kind == Kind::Data)
    }

    fn require(&self, address: u64, bytes: u64) -> Result<(), Failure> {
        if self.holds(address, bytes) { Ok(()) } else { Err(Failure::OutsideMemory) }
    }

    /// What stands before a kernel's code, if that is loaded.
    fn uses_of(&self, kernel: &BindKernel) -> Result<Uses, Failure> {
        let regions = self.regions.lock();
        let is_kernel =
            |region: &Region| region.kind == Kind::Code && region.start + size_of::<Uses>() as u64 == kernel.code;
        let region = regions.around(kernel.code, kernel.code_bytes).filter(is_kernel).ok_or(Failure::OutsideMemory)?;
        // SAFETY: the region cannot be freed while the lock is held, and any bits are valid.
        Ok(unsafe { pointer::<Uses>(region.start).read() })
    }
}
