//! What a program must do without, so that its results are exact on a device that has less than the referee.

use scoria_core::ir::{Op, Type};

use super::generator::Features;

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    pub struct Limits: u32 {
        /// Float division and square roots are only as exact as Vulkan asks.
        const ESTIMATES = 1 << 0;
        const NO_DOUBLES = 1 << 1;
        /// Atomics have 32 bits.
        const NARROW_ATOMICS = 1 << 2;
        /// Bounds are checked by whole dwords.
        const WHOLE_DWORDS = 1 << 3;
        /// A barrier waits even for invocations that have ended.
        const FULL_BARRIERS = 1 << 4;
        const NO_ADDRESSES = 1 << 5;
        /// The results depend on the subgroup's size, so that the compiler cannot choose another.
        const SEES_SUBGROUPS = 1 << 6;
    }
}

impl Limits {
    pub(super) fn features(self, mut features: Features) -> Features {
        if self.contains(Self::NO_ADDRESSES) {
            features -= Features::ADDRESSES;
        }
        if self.contains(Self::FULL_BARRIERS) && features.contains(Features::BARRIERS) {
            features -= Features::EARLY_END;
        }
        features
    }

    pub(super) fn op(self, op: Op) -> Op {
        match op {
            Op::FDiv if self.contains(Self::ESTIMATES) => Op::FMul,
            Op::Sqrt if self.contains(Self::ESTIMATES) => Op::FAbs,
            op => op,
        }
    }

    pub(super) fn widest_float(self) -> Type {
        if self.contains(Self::NO_DOUBLES) { Type::B32 } else { Type::B64 }
    }

    /// The types that atomics have.
    pub(super) fn atomic_types(self) -> std::ops::RangeInclusive<Type> {
        Type::B32..=if self.contains(Self::NARROW_ATOMICS) { Type::B32 } else { Type::B64 }
    }
}
