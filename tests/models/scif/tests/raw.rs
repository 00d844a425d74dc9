//! The model through raw `ioctl` calls, with the numbers and layouts of the two `scif_ioctl.h` files.

use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};
use scoria_model_scif::{
    Action, Config, Endpoint, Errno, Fabric, Fault, Flavour, HOST, Link, Result, Side, ThisProcess,
};

const CARD: u16 = 1;
const PAGE: u64 = 4096;
const BLOCK: u64 = 1;
const SYNC: u64 = 4;
const ORDERED: u64 = 8;

/// Each call's number, and the size that mainline encodes.
#[derive(Clone, Copy)]
struct Call(u32, u32);
const BIND: Call = Call(1, 8);
const CONNECT: Call = Call(3, 8);
const ACCEPTREQ: Call = Call(4, 16);
const ACCEPTREG: Call = Call(5, 8);
const SEND: Call = Call(6, 24);
const RECV: Call = Call(7, 24);
const REG: Call = Call(8, 40);
const UNREG: Call = Call(9, 16);
const READFROM: Call = Call(10, 40);
const WRITETO: Call = Call(11, 40);
const VREADFROM: Call = Call(12, 40);
const VWRITETO: Call = Call(13, 40);
const GET_NODEIDS: Call = Call(14, 24);
const FENCE_MARK: Call = Call(15, 16);
const FENCE_SIGNAL: Call = Call(17, 40);
const LISTEN: u32 = 0x4004_7302;
const FENCE_WAIT: u32 = 0xc004_7310;

struct Scif {
    link: Link,
    endpoint: Endpoint,
    descriptor: OwnedFd,
}

impl Scif {
    fn open(link: Link, node: u16, flags: i32) -> Self {
        let (descriptor, endpoint) = Endpoint::open(link, node, flags).unwrap();
        Self { link, endpoint, descriptor }
    }

    fn raw(&self, request: u32, argument: u64) -> Result<i32> {
        // SAFETY: these tests pass only their own memory, and leave it alone while it is in use.
        let memory = unsafe { ThisProcess::trusted() };
        self.endpoint.ioctl(self.descriptor.as_fd(), &memory, request, argument)
    }

    fn call<const N: usize>(&self, Call(number, size): Call, mut words: [u64; N]) -> Result<[u64; N]> {
        let size = if self.link.flavour == Flavour::Mpss3 { 8 } else { size };
        self.raw(0xc000_7300 + (size << 16) + number, words.as_mut_ptr() as u64).map(|_| words)
    }

    fn listening(link: Link, backlog: u64) -> (Self, u64) {
        let listener = Self::open(link, CARD, 0);
        let [port] = listener.call(BIND, [0]).unwrap();
        listener.raw(LISTEN, backlog).unwrap();
        (listener, port)
    }

    fn connect(&self, port: u64) -> Result<()> {
        self.call(CONNECT, [u64::from(CARD) << 32 | port << 48]).map(drop)
    }

    fn send(&self, bytes: &[u8], flags: u64) -> Result<usize> {
        Ok(self.call(SEND, [bytes.as_ptr() as u64, bytes.len() as u64 | flags << 32, 0])?[2] as usize)
    }

    fn receive(&self, length: usize, flags: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let count = self.call(RECV, [bytes.as_mut_ptr() as u64, length as u64 | flags << 32, 0])?[2];
        bytes.truncate(count as usize);
        Ok(bytes)
    }

    /// Sends until the ring is full or the bytes are gone, and says how many went.
    fn fill(&self, bytes: &[u8]) -> usize {
        let mut sent = 0;
        while let count @ 1.. = self.send(&bytes[sent..], 0).unwrap() {
            sent += count;
        }
        sent
    }

    fn drain(&self) -> Vec<u8> {
        std::iter::from_fn(|| self.receive(8192, 0).ok().filter(|bytes| !bytes.is_empty())).flatten().collect()
    }

    fn register(&self, pages: &Pages, fixed: Option<u64>, protection: u64) -> Result<u64> {
        let flags = protection | fixed.map_or(0, |_| 0x10 << 32);
        Ok(self.call(REG, [pages.start, pages.length, fixed.unwrap_or(0), flags, 0])?[4])
    }

    fn map(&self, offset: u64, length: u64) -> Result<Pages> {
        let pages = Pages::new(length, 0);
        // SAFETY: the pages were made for this.
        unsafe { self.endpoint.map(self.descriptor.as_fd(), pages.start..pages.start + length, 3, offset) }?;
        Ok(pages)
    }

    fn fence(&self, whose: u64) {
        let mut mark = 0i32;
        self.call(FENCE_MARK, [whose, &raw mut mark as u64]).unwrap();
        self.raw(FENCE_WAIT, mark as u64).unwrap();
    }

    fn readiness(&self) -> PollFlags {
        let mut files = [PollFd::new(&self.descriptor, PollFlags::IN | PollFlags::OUT)];
        poll(&mut files, Some(&Timespec::default())).unwrap();
        files[0].revents()
    }
}

struct Pages {
    start: u64,
    length: u64,
}

impl Pages {
    fn new(length: u64, fill: u8) -> Self {
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping.
        let start = unsafe { mmap_anonymous(std::ptr::null_mut(), length as usize, protection, MapFlags::PRIVATE) };
        let pages = Self { start: start.unwrap() as u64, length };
        pages.fill(fill);
        pages
    }

    fn fill(&self, byte: u8) {
        // SAFETY: the pages are mapped and writable.
        unsafe { (self.start as *mut u8).write_bytes(byte, self.length as usize) };
    }

    fn at(&self, offset: u64) -> u8 {
        assert!(offset < self.length);
        // SAFETY: within the mapping.
        unsafe { ((self.start + offset) as *const u8).read_volatile() }
    }

    fn count(&self, byte: u8) -> u64 {
        (0..self.length).filter(|&offset| self.at(offset) == byte).count() as u64
    }

    fn await_byte(&self, offset: u64, byte: u8) {
        let deadline = Instant::now() + Duration::from_secs(20);
        while self.at(offset) != byte {
            assert!(Instant::now() < deadline, "the byte never came");
            std::thread::yield_now();
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: nothing refers to the pages.
        unsafe { munmap(self.start as _, self.length as usize) }.unwrap();
    }
}

fn fabric(flavour: Flavour) -> Fabric {
    Fabric::start(Config { flavour, seed: 7, cards: vec![None] }).unwrap()
}

/// The host's end and the card's.
fn connection(link: Link) -> (Scif, Scif) {
    let (listener, port) = Scif::listening(link, 1);
    let (host, card) = (Scif::open(link, HOST, 0), Scif::open(link, CARD, 0));
    std::thread::scope(|scope| {
        scope.spawn(|| host.connect(port).unwrap());
        let [_, cookie] = listener.call(ACCEPTREQ, [BLOCK, 0]).unwrap();
        card.call(ACCEPTREG, [cookie]).unwrap();
    });
    (host, card)
}

#[test]
fn each_flavour_knows_only_its_own_numbers_and_layouts() {
    for (flavour, foreign) in [(Flavour::Mpss3, 0xc018_730e), (Flavour::Mainline, 0xc008_730e)] {
        let fabric = fabric(flavour);
        let card = Scif::open(fabric.link(), CARD, 0);
        assert_eq!(card.raw(foreign, 0), Err(Errno::INVAL));
        let (mut nodes, mut own) = ([9u16; 3], 9u16);
        let (list, own_address) = (&raw mut nodes as u64, &raw mut own as u64);
        let count = match flavour {
            Flavour::Mpss3 => card.call(GET_NODEIDS, [list, 3, own_address]).unwrap()[1],
            Flavour::Mainline => card.call(GET_NODEIDS, [list, own_address, 3]).unwrap()[2],
        };
        assert_eq!((count, nodes, own), (2, [0, 1, 9], CARD));
    }
}

#[test]
fn a_connection_waits_for_the_accept_and_needs_room_in_the_backlog() {
    let fabric = fabric(Flavour::Mpss3);
    let link = fabric.link();
    let (listener, port) = Scif::listening(link, 1);
    assert_eq!(port, 1088);
    assert_eq!(Scif::open(link, CARD, 0).call(BIND, [port]), Err(Errno::INVAL));
    assert_eq!(Scif::open(link, HOST, 0).connect(port + 1), Err(Errno::CONNREFUSED));
    assert_eq!((listener.call(ACCEPTREQ, [0, 0]), listener.readiness()), (Err(Errno::AGAIN), PollFlags::empty()));

    let host = Scif::open(link, HOST, libc::O_NONBLOCK);
    assert_eq!(host.connect(port), Err(Errno::INPROGRESS));
    assert_eq!(host.send(b"early", 0), Err(Errno::NOTCONN));
    assert_eq!((host.readiness(), listener.readiness()), (PollFlags::empty(), PollFlags::IN));
    assert_eq!(Scif::open(link, HOST, 0).connect(port), Err(Errno::CONNREFUSED));
    listener.call(ACCEPTREQ, [0, 0]).unwrap();
    assert_eq!((host.readiness(), listener.readiness()), (PollFlags::OUT, PollFlags::empty()));
    assert_eq!((host.connect(port), host.connect(port)), (Ok(()), Err(Errno::ISCONN)));
}

#[test]
fn messages_go_through_a_small_ring_and_outlive_their_sender() {
    let fabric = fabric(Flavour::Mainline);
    let (host, card) = connection(fabric.link());
    let bytes: Vec<u8> = (0..6000u32).map(|index| (index % 251) as u8).collect();
    assert_eq!(card.receive(1, 0), Ok(vec![]));
    assert_eq!(host.fill(&bytes), 4095);
    assert_eq!((host.readiness(), card.readiness()), (PollFlags::empty(), PollFlags::IN | PollFlags::OUT));
    assert_eq!(card.drain(), bytes[..4095]);
    assert_eq!((host.readiness(), card.readiness()), (PollFlags::OUT, PollFlags::OUT));

    host.fill(b"last words");
    drop(host);
    assert_eq!(card.send(b"?", BLOCK), Err(Errno::CONNRESET));
    assert!(card.readiness().contains(PollFlags::HUP) && !card.readiness().contains(PollFlags::ERR));
    assert_eq!(card.drain(), b"last words");
    assert_eq!(card.receive(1, BLOCK), Err(Errno::CONNRESET));
}

#[test]
fn short_counts_lose_no_byte_and_corruption_changes_one() {
    let fabric = fabric(Flavour::Mpss3);
    fabric.link().act(0, Action::Arm { fault: Fault::ShortCounts }).unwrap();
    fabric.link().act(0, Action::Corrupt { sender: Side::Host, position: 5000 }).unwrap();
    let (host, card) = connection(fabric.link());
    let mut bytes: Vec<u8> = (0..50_000u32).map(|index| (index % 251) as u8).collect();
    let (mut received, mut calls) = (Vec::new(), 0);
    let is_interruption = |error: &Errno| assert_eq!(*error, Errno::INTR);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut sent = 0;
            while sent < bytes.len() {
                sent += host.send(&bytes[sent..], BLOCK).inspect_err(is_interruption).unwrap_or(0);
            }
        });
        while received.len() < bytes.len() {
            let part = card.receive(bytes.len() - received.len(), BLOCK);
            received.extend(part.inspect_err(is_interruption).unwrap_or_default());
            calls += 1;
        }
    });
    bytes[5000] ^= 0xff;
    assert!(received == bytes && calls > 10);
}

#[test]
fn dma_is_late_unless_somebody_waits() {
    let fabric = fabric(Flavour::Mpss3);
    let (host, card) = connection(fabric.link());
    let (source, target) = (Pages::new(2 * PAGE, 0), Pages::new(2 * PAGE, 0));
    let (local, remote) = (host.register(&source, None, 3).unwrap(), card.register(&target, Some(PAGE), 3).unwrap());
    assert_eq!((local, remote), (1 << 62, PAGE));
    let write = |flags| host.call(WRITETO, [local, 2 * PAGE, remote, 0, flags]).unwrap();

    let mut overtaken = 0;
    for round in 1..=100 {
        source.fill(round);
        write(0);
        overtaken += u32::from(target.at(0) != round || target.at(2 * PAGE - 1) != round);
        if round % 2 == 0 {
            host.fence(1)
        } else {
            card.fence(2)
        }
        assert_eq!(target.count(round), 2 * PAGE);
    }
    assert!(overtaken > 0);

    for round in 1..=20 {
        source.fill(round);
        write(ORDERED);
        target.await_byte(2 * PAGE - 1, round);
        assert_eq!((0..2 * PAGE - 64).filter(|&offset| target.at(offset) != round).count(), 0);
        host.fence(1);
    }
    target.fill(0xaa);
    host.call(READFROM, [local + 3, 100, remote + 1, 0, SYNC]).unwrap();
    assert_eq!((source.count(0xaa), source.at(2), source.at(3)), (100, 20, 0xaa));
}

#[test]
fn a_signal_follows_the_transfers_before_it() {
    let fabric = fabric(Flavour::Mainline);
    let (host, card) = connection(fabric.link());
    let (source, target, flag) = (Pages::new(PAGE, 0), Pages::new(PAGE, 0), Pages::new(PAGE, 0));
    let (remote, signal) = (card.register(&target, None, 3).unwrap(), card.register(&flag, None, 2).unwrap());
    for round in 1..=20 {
        source.fill(round);
        host.call(VWRITETO, [0, PAGE, remote, source.start, 0]).unwrap();
        host.call(FENCE_SIGNAL, [0, 0, signal, round.into(), 0x21]).unwrap();
        flag.await_byte(0, round);
        assert_eq!(target.count(round), PAGE);
    }
    target.fill(0x55);
    host.call(VREADFROM, [0, 77, remote, source.start + 1, 0]).unwrap();
    host.fence(1);
    assert_eq!(source.count(0x55), 77);
    assert_eq!(host.call(VREADFROM, [0, 8, signal, source.start, SYNC]), Err(Errno::PERM));
}

#[test]
fn a_window_pins_its_pages_and_outlives_unregistering_while_mapped() {
    let fabric = fabric(Flavour::Mpss3);
    let (host, card) = connection(fabric.link());
    let (first, second) = (Pages::new(2 * PAGE, 1), Pages::new(PAGE, 2));
    host.register(&first, Some(0), 3).unwrap();
    host.register(&second, Some(2 * PAGE), 3).unwrap();
    let alias = host.register(&first, None, 3).unwrap();
    assert_eq!(host.register(&second, Some(PAGE), 3), Err(Errno::ADDRINUSE));
    assert_eq!(card.map(2 * PAGE, 2 * PAGE).err(), Some(Errno::NXIO));

    let (both, again) = (card.map(PAGE, 2 * PAGE).unwrap(), card.map(alias, 2 * PAGE).unwrap());
    assert_eq!((both.count(1), both.count(2)), (PAGE, PAGE));
    both.fill(3);
    assert_eq!((first.count(3), again.count(3), second.count(3)), (PAGE, PAGE, PAGE));

    assert_eq!(host.call(UNREG, [0, PAGE]), Err(Errno::NXIO));
    host.call(UNREG, [0, 2 * PAGE]).unwrap();
    drop(first);
    assert_eq!(both.count(3), 2 * PAGE);
    assert_eq!(host.register(&second, Some(0), 3), Err(Errno::ADDRINUSE));
    drop(both);
    assert_eq!(host.register(&second, Some(0), 3), Ok(0));
}

#[test]
fn a_reset_ends_connections_until_the_card_boots() {
    let fabric = fabric(Flavour::Mpss3);
    let link = fabric.link();
    let (host, _card) = connection(link);
    std::thread::scope(|scope| {
        let blocked = scope.spawn(|| host.receive(1, BLOCK));
        link.act(0, Action::Reset).unwrap();
        assert!(matches!(blocked.join().unwrap(), Err(Errno::NODEV | Errno::CONNRESET)));
    });
    assert_eq!(Scif::open(link, HOST, 0).connect(1088), Err(Errno::NODEV));
    link.act(0, Action::Boot).unwrap();
    let (host, card) = connection(link);
    host.fill(b"back");
    assert_eq!(card.drain(), b"back");
}

/// The host process that maps the card's memory is a copy of this program, which runs this same test.
#[test]
fn a_lost_card_kills_a_host_process_only_while_it_maps_card_memory() {
    const VARIABLE: &str = "SCORIA_TEST_MAPPING";
    if let Ok(fate) = std::env::var(VARIABLE) {
        let fabric = fabric(Flavour::Mpss3);
        let ((host, card), pages) = (connection(fabric.link()), Pages::new(PAGE, 1));
        let mapping = host.map(card.register(&pages, None, 3).unwrap(), PAGE).unwrap();
        let _kept = (fate == "kept").then_some(mapping);
        return fabric.link().act(0, Action::Reset).unwrap();
    }
    for (fate, expected) in [("kept", None), ("unmapped", Some(0))] {
        let mut copy = std::process::Command::new(std::env::current_exe().unwrap());
        assert_eq!(copy.arg("a_lost_card_kills").env(VARIABLE, fate).output().unwrap().status.code(), expected);
    }
}
