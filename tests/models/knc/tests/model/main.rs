//! The model agrees with this host's processor, with what has been published from real cards, and with Linux.

#![cfg(target_arch = "x86_64")]

mod linux;
mod refusals;
mod rig;
mod scalar;
mod silicon;
mod vector;
