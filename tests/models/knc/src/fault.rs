//! Why a thread cannot go on.

use std::{error, fmt};

use iced_x86::Instruction;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The card lacks the instruction, or nobody has confirmed what it does there.
    Illegal,
    Misaligned,
    /// The address is not mapped, or not for this kind of access.
    Unmapped,
    /// A locked access to memory across the link.
    RemoteLock,
    Divide,
    /// A promise to the caller or to the kernel was broken.
    Contract,
}

impl FaultKind {
    /// The signal that ends a process with this fault.
    pub fn signal(self) -> i32 {
        match self {
            Self::Illegal => libc::SIGILL,
            Self::Misaligned | Self::Unmapped => libc::SIGSEGV,
            Self::RemoteLock => libc::SIGBUS,
            Self::Divide => libc::SIGFPE,
            Self::Contract => libc::SIGSYS,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: FaultKind,
    /// Of the instruction.
    pub address: u64,
    /// In Intel's syntax.
    pub instruction: String,
    pub cause: String,
}

impl Fault {
    pub(crate) fn new(kind: FaultKind, instruction: &Instruction, cause: String) -> Self {
        Self { kind, address: instruction.ip(), instruction: instruction.to_string(), cause }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "`{}` at {:#x}: {}", self.instruction, self.address, self.cause)
    }
}

impl error::Error for Fault {}
