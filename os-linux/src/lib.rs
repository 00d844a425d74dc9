//! What Scoria needs of Linux: a `no_std` base, and a part for the host alone.

#![cfg_attr(not(feature = "host"), no_std)]

pub mod base;
#[cfg(target_arch = "x86_64")]
pub mod card;
#[cfg(feature = "host")]
pub mod host;
pub mod scif;
