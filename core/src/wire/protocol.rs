//! The messages of a session, and the memory that its two sides share.

use core::sync::atomic::AtomicU64;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, TryFromBytes};

use super::{Channel, Fault};
use crate::abi::PAGE_BYTES;
use crate::command::BindKernel;

/// No kernel's code is longer.
pub const MAX_CODE_BYTES: u64 = 1 << 30;
/// No stream is longer.
pub const MAX_STREAM_WORDS: u64 = 1 << 29;

/// What the host asks. Fields that a verb does not name are zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(u64)]
pub enum Verb {
    /// First, and only then. `address` is the host's ring; the reply is the card's.
    Open = 1,
    /// `bytes` of the card's memory, in whole pages.
    Allocate,
    /// `bytes` follow: a kernel's `Uses`, then its code. The reply is where they start.
    Load,
    /// Maps whole pages that the host has shared.
    Map,
    /// The reply is the time on the clock of timestamp queries.
    Clock,
    /// Undoes `Allocate`, `Load` or `Map`. This and the rest get no reply.
    Free,
    /// [`Movers`] follow.
    Equip,
    /// There is news in the ring, or an event was set.
    Wake,
    /// Asks for [`News::Alive`].
    Ping,
    /// Cancels all work and ends the session.
    Leave,
}

#[derive(Clone, Copy, Debug, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Request {
    pub verb: Verb,
    pub address: u64,
    pub bytes: u64,
}

impl From<Verb> for Request {
    fn from(verb: Verb) -> Self {
        Self { verb, address: 0, bytes: 0 }
    }
}

/// The loaded kernels that copy and fill whole words within the card.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Movers {
    pub copy: BindKernel,
    pub fill: BindKernel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(u64)]
pub enum News {
    /// `value` is a time or an address, or zero if there was no memory.
    Reply = 1,
    /// [`Status`] or a query has changed.
    Progress,
    Alive,
    /// Last. `value` is a [`Failure`].
    Lost,
}

/// What the card says.
#[derive(Clone, Copy, Debug, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Notice {
    pub news: News,
    pub value: u64,
}

/// Why a card gave up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(u64)]
pub enum Failure {
    Malformed = 1,
    OutsideMemory,
    Exhausted,
    Link,
}

impl Failure {
    pub fn explain(self) -> &'static str {
        match self {
            Self::Malformed => "the card was sent a malformed message or command",
            Self::OutsideMemory => "a command used memory or a pipeline that is not allocated",
            Self::Exhausted => "the card has no memory for a command buffer or for a shader's variables",
            Self::Link => "a transfer between the card and the host failed",
        }
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Malformed => Self::Malformed,
            Fault::Exhausted => Self::Exhausted,
            Fault::Timeout | Fault::Closed => Self::Link,
        }
    }
}

/// Receives one record. `BYTES` is its size.
pub fn receive<T: TryFromBytes, const BYTES: usize>(channel: &impl Channel, deadline: u64) -> Result<T, Fault> {
    let mut bytes = [0; BYTES];
    channel.receive(&mut bytes, deadline)?;
    T::try_read_from_bytes(&bytes).or(Err(Fault::Malformed))
}

/// A ring is a page that starts with a [`Tail`], and then [`RING_WORDS`]. The host fills a ring of its own, and
/// copies what is new to the same place in the card's. So each side writes across the link and reads at home.
///
/// The words are a queue of streams, each after its [`Label`]. A stream may be longer than the ring.
pub const RING_BYTES: u64 = PAGE_BYTES + RING_WORDS * 8;
pub const RING_WORDS: u64 = 1 << 17;

/// The offset in a ring of the word with this running number, and how many words follow before the ring wraps.
pub fn ring_place(position: u64) -> (u64, u64) {
    (PAGE_BYTES + position % RING_WORDS * 8, RING_WORDS - position % RING_WORDS)
}

/// The count of words written, and its complement, which shows a copy that has only partly arrived.
pub type Tail = [AtomicU64; 2];

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Label {
    /// Above that of the stream before.
    pub number: u64,
    pub cost: u64,
    pub words: u64,
}

/// The start of the host's ring, which the card maps. Each word has one writer, so none needs a locked instruction.
#[repr(C)]
pub struct Status {
    pub tail: Tail,
    /// The count of words that the host has sent. The card reads it only before it sleeps.
    pub sent: AtomicU64,
    /// The count of [`News::Progress`] that the host has received.
    pub heard: AtomicU64,
    pub card: CardStatus,
}

#[repr(C, align(64))]
pub struct CardStatus {
    /// The number of the last stream that is over.
    pub finished: AtomicU64,
    /// The count of words taken from the ring.
    pub taken: AtomicU64,
    /// Changes whenever the card is about to sleep. The host then owes it one [`Verb::Wake`] with its next words.
    pub naps: AtomicU64,
}
