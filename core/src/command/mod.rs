//! The device-neutral command stream, and the descriptor sets that it binds.
//!
//! A stream is 64-bit words. Each command is a header, a record and perhaps a tail of bytes, padded to a whole word.
//! Every stream starts with nothing bound.

mod descriptors;
#[cfg(feature = "compiler")]
pub mod drawing;
#[cfg(feature = "compiler")]
pub mod images;
mod reader;
mod records;
#[cfg(test)]
mod tests;
mod writer;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

pub use descriptors::*;
pub use reader::{Malformed, Reader};
pub use records::*;
pub use writer::{Storage, Writer};

const WORD_BYTES: usize = size_of::<u64>();

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Header {
    kind: u32,
    /// Of the record and its tail.
    bytes: u32,
}

/// A rough upper bound on one thread's time for some work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cycles(pub u64);

impl Cycles {
    /// More than any budget: the work may never end.
    pub const UNKNOWN: Self = Self(u64::MAX);

    #[inline]
    pub const fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    #[inline]
    pub const fn times(self, count: u64) -> Self {
        Self(self.0.saturating_mul(count))
    }

    /// For copying or filling memory.
    #[inline]
    pub const fn to_move(bytes: u64) -> Self {
        Self(bytes / 8)
    }
}
