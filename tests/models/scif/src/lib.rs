//! SCIF as the kernels of a host and its Xeon Phi cards present it, over a link that is as unkind as PCIe.
//!
//! One thread, the [`Fabric`], does the work of all those kernels. An [`Endpoint`] in any process turns `ioctl` and
//! `mmap` into requests to it, and tests reach it through a [`Link`] to watch the cards or to break them.
//!
//! Where this differs from the real thing:
//! - The first registration of a page moves it into shared memory, so no other thread may be writing it just then.
//! - An endpoint whose peer has gone reports `POLLIN` and `POLLOUT` beside `POLLHUP`, even when it has no bytes.
//! - A mapping does not keep its endpoint open.
//! - Each window takes one of the fabric's descriptors, and `REG` gives `ENOMEM` when they run low.

mod abi;
mod control;
mod endpoint;
mod fabric;
mod link;
mod pages;
mod protocol;

pub use abi::Flavour;
pub use control::{Action, CardProcess, Config, Counters, Fault, Note, Report, Side};
pub use endpoint::{Endpoint, ThisProcess, UserMemory};
pub use fabric::Fabric;
pub use link::Link;
pub use rustix::io::{Errno, Result};

/// The host's node number. Card `micN` is node N + 1.
pub const HOST: u16 = 0;
