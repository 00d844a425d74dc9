//! What passes between the host and a card, over any link.

pub mod handshake;
mod link;

pub use link::{Channel, Fault};
