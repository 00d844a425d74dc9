//! What passes between the host and a card, over any link.

mod link;

pub use link::{Channel, Fault};
