//! Intel graphics through the i915 kernel driver.
//!
//! Every call goes through the C library, where a preloaded model of the device can see it.

mod context;
mod discovery;
mod memory;
mod uapi;

pub use context::Context;
pub use discovery::{Adapter, Finding, Refusal, survey};
