//! The daemon that runs Scoria's engine on a Xeon Phi card. `image` makes the card's executable of it.

#![no_std]
#![cfg(target_arch = "x86_64")]

mod clients;
mod console;
mod daemon;
mod lobby;
#[cfg(feature = "executable")]
mod runtime;

pub use daemon::main;
