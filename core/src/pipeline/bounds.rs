//! How much workspace each phase of a compile may use.

use crate::ir::{Builder, Module};

/// No compile needs a larger workspace: past it, the shader is refused.
pub(super) const MAX_WORKSPACE_BYTES: usize = 8 << 30;
/// What the module and its next version take for each instruction of capacity.
pub(super) const IR_BYTES_PER_INST: usize = Module::BYTES_PER_INST + Builder::BYTES_PER_INST;
/// Holds what a small shader grows to by its images, its fixed function, inlining and unrolling.
const LEAST_BYTES: usize = 48 << 20;

#[derive(Clone, Copy, Debug)]
pub(super) enum Phase {
    Reading,
    Optimising,
    Lowering,
    Legalising,
    Generating,
    PreparingToInterpret,
}

impl Phase {
    /// The phase's bound on its IR and tables together. `size` is what it starts from: words of the source, or
    /// instructions of the phase before.
    pub fn declare(self, size: usize) -> usize {
        let bytes_each = match self {
            Self::Reading => 72,
            Self::Optimising => 560,
            Self::Lowering => 770,
            Self::Legalising => 500,
            Self::Generating => 1100,
            Self::PreparingToInterpret => 380,
        };
        size.saturating_mul(bytes_each).max(LEAST_BYTES)
    }
}
