//! What a link must be able to do.

use core::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Timeout,
    Closed,
    /// The other side broke the protocol.
    Malformed,
    Exhausted,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Timeout => "the other side of the link does not answer",
            Self::Closed => "the link was closed",
            Self::Malformed => "a message on the link is malformed",
            Self::Exhausted => "there is no memory for the link",
        })
    }
}

impl core::error::Error for Fault {}

/// Bytes in order, each way. A call moves all of its bytes or fails, and after a failure the stream has lost its place.
///
/// Deadlines are on the platform's clock. One that has passed still allows a first try.
pub trait Channel {
    fn send(&self, bytes: &[u8], deadline: u64) -> Result<(), Fault>;

    fn receive(&self, bytes: &mut [u8], deadline: u64) -> Result<(), Fault>;
}
