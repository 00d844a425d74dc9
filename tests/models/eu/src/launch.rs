//! What the command streamer tells the execution units, and what they tell it.

use std::fmt;
use std::ops::AddAssign;

/// The kinds of execution unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// Gen9.
    Skylake,
    /// Low-power Gen9.
    Broxton,
    /// Gen11.
    IceLake,
}

impl Part {
    /// Every part.
    pub const ALL: [Part; 3] = [Part::Skylake, Part::Broxton, Part::IceLake];

    /// The hardware threads of one subslice, which a group must fit.
    pub fn threads_per_subslice(self) -> u32 {
        match self {
            Part::Skylake | Part::IceLake => 56,
            Part::Broxton => 36,
        }
    }
}

/// The cache through which a read goes. Every write goes through [`Cache::Data`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cache {
    /// Kernel code.
    Instruction,
    /// Binding tables and surface states.
    State,
    /// The data port.
    Data,
    /// The data port, for the first half of an atomic operation.
    Atomic,
    /// The read-only data port.
    Constant,
    /// The sampler.
    Texture,
}

/// The GPU's address space. Addresses have 48 bits, and an access may cross pages.
///
/// An error says why the address cannot be used. An atomic operation is a read and then a write.
pub trait Memory {
    /// Fills `bytes` from `address`.
    fn read(&mut self, cache: Cache, address: u64, bytes: &mut [u8]) -> Result<(), String>;

    /// Stores `bytes` at `address`.
    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), String>;

    /// Asked every few thousand instructions. True ends the group with [`Error::Stopped`].
    fn should_stop(&mut self, _counters: &Counters) -> bool {
        false
    }
}

/// The addresses that STATE_BASE_ADDRESS sets.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bases {
    /// Added to 32-bit stateless addresses, and so to those of scratch memory.
    pub general_state: u64,
    /// The bound on 32-bit stateless addresses.
    pub general_state_bytes: u64,
    /// Added to the binding table's offset and to its entries.
    pub surface_state: u64,
    /// Added to the surface offsets of bindless messages.
    pub bindless_surface_state: u64,
    /// Added to the kernel's offset.
    pub instruction: u64,
}

/// Scratch memory, as MEDIA_VFE_STATE describes it.
#[derive(Clone, Copy, Debug)]
pub struct Scratch {
    /// From the general state base; a multiple of 1,024.
    pub offset: u64,
    /// A power of two from 1 KiB to 2 MiB.
    pub bytes_per_thread: u32,
    /// How many threads' worth the hardware may use. Threads get the highest slots, so a short buffer faults.
    pub slots: u32,
}

/// All that the groups of one GPGPU_WALKER share.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dispatch<'a> {
    /// The base addresses.
    pub bases: Bases,
    /// The first instruction, from the instruction base.
    pub kernel_offset: u64,
    /// The binding table, from the surface state base.
    pub binding_table_offset: u32,
    /// 8, 16 or 32.
    pub simd_width: u32,
    /// Threads in a group.
    pub threads: u32,
    /// The lanes of a group's last thread.
    pub right_mask: u32,
    /// Whole registers that every thread gets, from r1 on.
    pub cross_thread_data: &'a [u8],
    /// An equal number of whole registers for each thread in turn, which follow the cross-thread data.
    pub per_thread_data: &'a [u8],
    /// The interface descriptor's Barrier Enable.
    pub barrier: bool,
    /// Shared local memory of one group.
    pub shared_bytes: u32,
    /// Scratch memory, if there is any.
    pub scratch: Option<Scratch>,
    /// The interface descriptor's Denorm Mode: single-precision denormals start out kept.
    pub keep_denormals: bool,
    /// The interface descriptor's Rounding Mode, as cr0 encodes it: 0 is to nearest even.
    pub rounding_mode: u8,
}

/// What has been executed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Instructions, each counting the registers that it writes, and at least one.
    pub instructions: u64,
    /// Messages that read or write memory, be it shared, scratch or any other.
    pub memory_messages: u64,
    /// Those of the memory messages that reach scratch memory.
    pub scratch_messages: u64,
}

impl AddAssign for Counters {
    fn add_assign(&mut self, other: Counters) {
        self.instructions += other.instructions;
        self.memory_messages += other.memory_messages;
        self.scratch_messages += other.scratch_messages;
    }
}

/// Why a group did not finish.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// [`Memory::should_stop`] said so.
    Stopped,
    /// The dispatch's state breaks a rule.
    Dispatch(String),
    /// An instruction breaks a rule, reaches memory that it may not, would hang the hardware, or is not modelled.
    Instruction {
        /// Bytes from the start of the kernel.
        offset: i64,
        /// The instruction, for people.
        text: String,
        /// What is wrong.
        rule: String,
    },
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::Stopped => write!(formatter, "the kernel was stopped"),
            Error::Dispatch(rule) => write!(formatter, "bad dispatch: {rule}"),
            Error::Instruction { offset, text, rule } => write!(formatter, "at byte {offset}, `{text}`: {rule}"),
        }
    }
}

impl std::error::Error for Error {}
