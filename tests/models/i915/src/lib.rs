//! A model of Linux's i915 driver, and of the command streamer and caches of Gen9 and Gen11 graphics.
//!
//! It lives in the process that opens the device. Each [`File`] has a GPU of its own, on a thread of its own.

mod config;
mod gpu;
mod kernel;
mod pages;
mod part;
mod record;

pub use config::{Config, Fault, FaultKind, Flush};
pub use kernel::{File, Placement};
pub use part::Part;
pub use record::{Record, Summary};

/// The PCI revision of every part: late enough to need no workaround for early steppings.
pub const REVISION: u8 = 0x0b;
