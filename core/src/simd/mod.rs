//! The back end for processors with vector registers: one invocation to a lane.

pub mod allocate;
mod combine;
mod divisors;
mod dot;
mod estimate;
mod flow;
pub mod frame;
mod kinds;
pub mod machine;
mod regions;
mod schedule;
mod select;
mod vectorise;
mod walk;
pub mod x86;

pub use combine::combine;
pub use estimate::group_cost;
pub use kinds::{legalise, split_wide_lanes};
pub use regions::split_into_regions;
pub use schedule::schedule;
pub use select::select;
pub use vectorise::vectorise;

use crate::ir::{Module, Op, Type};
use crate::storage::{Arena, Exhausted};
use frame::Frame;
use walk::Walk;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Avx2,
    Avx512,
    /// Knights Corner.
    Imci,
}

impl Target {
    /// 32-bit lanes in a register, which is also the subgroup size.
    pub const fn lanes(self) -> u32 {
        match self {
            Self::Avx2 => 8,
            Self::Avx512 | Self::Imci => 16,
        }
    }

    pub const fn vector_bytes(self) -> u32 {
        4 * self.lanes()
    }

    pub const fn vector_registers(self) -> u32 {
        match self {
            Self::Avx2 => 16,
            Self::Avx512 | Self::Imci => 32,
        }
    }

    /// Without them, a mask is a vector whose lanes are all ones or all zeroes.
    pub const fn has_mask_registers(self) -> bool {
        !matches!(self, Self::Avx2)
    }

    pub const fn has_unsigned_conversions(self) -> bool {
        !matches!(self, Self::Avx2)
    }

    /// Whether a vector access faults unless its elements are aligned. Such a target cannot read narrow values as
    /// parts of words; instead its loads, stores, gathers and scatters convert them.
    pub const fn aligns_elements(self) -> bool {
        matches!(self, Self::Imci)
    }

    /// Whether a scatter is quicker than a loop over the lanes, where each stores this many values of this type.
    pub fn scatters(self, values: usize, stored: Type) -> bool {
        self == Self::Imci || (self == Self::Avx512 && values == 1 && stored == Type::B32)
    }

    /// Whether it is a card, which may be given addresses in `abi::HOST_MEMORY`.
    pub const fn is_card(self) -> bool {
        matches!(self, Self::Imci)
    }
}

/// What the back end's passes decide about a kernel besides its code.
pub struct Layout {
    pub target: Target,
    pub walk: Walk,
    pub frame: Frame,
    /// Values that are kept across barriers.
    slots: u32,
    /// Subgroups whose slots and private memory exist at once.
    records: u32,
    /// Of one invocation.
    private_bytes: u64,
    /// Whether an atomic may release earlier writes.
    has_fences: bool,
    /// Whether buffers start at `abi::IMCI_BUFFER_ALIGNMENT`.
    pub has_aligned_buffers: bool,
    /// Whether a read may run a little past the end of a buffer.
    pub is_memory_padded: bool,
}

impl Layout {
    /// For a module that is optimised and has no dead code.
    pub fn new(module: &Module, target: Target, is_fragment: bool, arena: Arena) -> Result<Self, Exhausted> {
        let walk = Walk::choose(module, target, estimate::widest(module, target, is_fragment, arena)?);
        let has_fences = module.contains(|inst| matches!(inst.op, Op::Barrier | Op::Fence));
        let (frame, has_aligned_buffers) = (Frame::default(), target == Target::Imci);
        Ok(Self {
            target,
            walk,
            frame,
            slots: 0,
            records: 1,
            private_bytes: 0,
            has_fences,
            has_aligned_buffers,
            is_memory_padded: true,
        })
    }

    /// Registers that a 32-bit value spans.
    pub fn parts(&self) -> u32 {
        self.walk.lanes / self.target.lanes()
    }
}
