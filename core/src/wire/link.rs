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

/// A channel whose two sides can also copy between their pages. Each side names the other's pages by the addresses
/// that they have there. One thread may send while another receives.
///
/// # Safety
/// A copy must touch only the bytes that it names, and must be over when its call returns.
pub unsafe trait Link: Channel + Sync {
    /// Waits until receiving would give a byte or fail. A timeout here harms nothing.
    fn wait_to_receive(&self, deadline: u64) -> Result<(), Fault>;

    /// Backs whole pages with memory, and opens them to copies and to the other side.
    ///
    /// # Safety
    /// The pages must be the caller's, and hold nothing that the other side may not read and write.
    unsafe fn share(&self, address: u64, bytes: u64) -> Result<(), Fault>;

    /// Undoes one [`Self::share`]. The pages may be unmapped at once: if the other side still reaches them, they live
    /// on for it alone.
    fn unshare(&self, address: u64, bytes: u64);

    /// Copies between shared pages.
    fn write(&self, local: u64, remote: u64, bytes: u64) -> Result<(), Fault>;
}

/// The host's side. It never maps the card's memory.
///
/// # Safety
/// `map` must give memory that is as it describes.
pub unsafe trait HostLink: Link {
    /// Zeroed pages within `abi::HOST_MEMORY`, for `Platform::unmap` to free. Addresses are slow to recur.
    fn map(&self, bytes: u64) -> Option<u64>;

    /// Whether this is a forked copy of the process that opened the link. It then has neither the link nor its pages.
    fn is_inherited(&self) -> bool;
}

/// The card's side.
///
/// # Safety
/// Mappings must be as described.
pub unsafe trait CardLink: Link {
    /// The bytes of memory that the card has, and how many are free.
    fn memory(&self) -> (u64, u64);

    /// Zeroed pages outside `abi::HOST_MEMORY`, for `Platform::unmap` to free.
    fn map(&self, bytes: u64) -> Option<u64>;

    /// Maps pages that the host has shared at the same address here, for `Platform::unmap` to remove.
    ///
    /// # Safety
    /// The range must lie within `abi::HOST_MEMORY`, and be unused.
    unsafe fn map_host(&self, address: u64, bytes: u64) -> bool;

    /// Makes pages executable and read-only.
    ///
    /// # Safety
    /// They must be the caller's, and nothing may write them again.
    unsafe fn seal(&self, address: u64, bytes: u64) -> bool;

    /// Copies between shared pages.
    ///
    /// # Safety
    /// The local bytes must be the caller's to write.
    unsafe fn read(&self, local: u64, remote: u64, bytes: u64) -> Result<(), Fault>;
}
