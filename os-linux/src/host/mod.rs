//! The part that runs only on the host.

pub mod isa;
