//! A Knights Corner hardware thread that faults wherever the card would, and the card's Linux around it.
//!
//! A guest address is the same address in this process. Where nobody has confirmed what the card does, the model
//! faults. It has no x87 unit and keeps no floating-point exception flags. The host needs AVX2, FMA and F16C.
//!
//! The same thread can stand in for a processor with AVX-512, to run and count what the compiler emits for one.

#![cfg(target_arch = "x86_64")]

mod access;
mod code;
mod cpu;
mod fault;
mod legal;
pub mod linux;
mod memory;
mod op;
mod scalar;
mod scan;
mod thread;
mod vector;

pub use cpu::{Registers, Tally};
pub use fault::{Fault, FaultKind};
pub use legal::Processor;
pub use memory::{Access, AddressSpace, BadAddress};
pub use scan::{Scan, scan, scan_elf};
pub use thread::Thread;
pub use vector::{Mxcsr, Vector};
