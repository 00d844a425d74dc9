//! What passes between the host and a card, over any link.
//!
//! After the [`handshake`], a [`Client`] on the host faces [`serve`] on the card. Requests and notices are short
//! messages. Streams go through a ring in the card's memory, and completions into a page of the host's.

#![allow(unsafe_code)]

mod card;
pub mod handshake;
mod host;
mod link;
pub mod protocol;
mod regions;

pub use card::{serve, usable_bytes};
pub use host::{Client, Side};
pub use link::{CardLink, Channel, Fault, HostLink, Link};

use crate::abi::HOST_MEMORY;
use crate::platform::{Platform, pointer};

const SECOND: u64 = 1_000_000_000;

fn is_host(address: u64) -> bool {
    HOST_MEMORY.contains(&address)
}

/// The offsets and lengths of pieces that cover `bytes`.
fn pieces(bytes: u64, longest: u64) -> impl Iterator<Item = (u64, u64)> {
    (0..bytes).step_by(longest as usize).map(move |offset| (offset, longest.min(bytes - offset)))
}

/// # Safety
/// The pages must come from a link, and have no further use.
unsafe fn unmap<P: Platform>(address: u64, bytes: u64) {
    if let Some(start) = core::ptr::NonNull::new(pointer(address)) {
        // SAFETY: as the caller promises.
        unsafe { P::unmap(start, bytes as usize) }
    }
}
