//! What Scoria needs of Linux: a `no_std` base, and a part for the host alone.

#![cfg_attr(not(feature = "host"), no_std)]

pub mod base;
#[cfg(feature = "host")]
pub mod host;
pub mod scif;
