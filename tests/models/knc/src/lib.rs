//! A Knights Corner hardware thread that faults wherever the card would, and the card's Linux around it.
//!
//! A guest address is the same address in this process.

mod fault;
pub mod linux;
mod memory;

pub use fault::{Fault, FaultKind};
pub use memory::{Access, AddressSpace, BadAddress};
