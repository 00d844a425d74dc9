//! Vector instructions. The two processors share their operands and the work of their lanes.

mod avx512;
mod common;
mod estimate;
mod float;
mod format;
mod imci;
mod indexed;
mod lanes;
mod mxcsr;
mod operand;
mod stream;

use iced_x86::Instruction;

pub use lanes::Vector;
pub use mxcsr::Mxcsr;
pub(crate) use operand::Modifiers;

use crate::op::Handler;
use crate::{Processor, Thread, scalar};

pub(crate) fn handler(processor: Processor, instruction: &Instruction) -> Option<Handler> {
    assert!(Thread::is_supported());
    // SAFETY: the host has the features that these, and the functions that they give, are compiled for.
    let found = unsafe {
        match processor {
            Processor::KnightsCorner => imci::handler(instruction),
            Processor::Avx512 => avx512::handler(instruction),
        }
    };
    found.or_else(|| scalar::hint(instruction.mnemonic()))
}
