//! The parts that the model can be.

use clap::ValueEnum;
use scoria_model_eu as eu;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ValueEnum)]
pub enum Part {
    /// HD Graphics 530 (Gen9, GT2)
    Skylake,
    /// HD Graphics 505 (low-power Gen9, with no cache shared with the processor)
    Broxton,
    /// UHD Graphics 605 (as Broxton, with a barrier mode to set)
    Geminilake,
    /// Iris Plus Graphics (Gen11, GT2)
    Icelake,
}

/// Every part here has one slice.
#[derive(Clone, Copy)]
pub(crate) struct Facts {
    pub device_id: u16,
    pub generation: u32,
    pub execution_units: eu::Part,
    pub shares_cache: bool,
    pub subslices: u32,
    pub units_per_subslice: u32,
    /// The most slices, and subslices in each, that the family has. They shape the kernel's topology masks.
    pub family_size: [u16; 2],
    /// Thread ids are sparse, so scratch memory needs more slots than there are threads.
    pub scratch_slots: u32,
    pub timestamp_hertz: u32,
    pub megahertz: u32,
}

const SKYLAKE: Facts = Facts {
    device_id: 0x1912,
    generation: 9,
    execution_units: eu::Part::Skylake,
    shares_cache: true,
    subslices: 3,
    units_per_subslice: 8,
    family_size: [3, 4],
    scratch_slots: 4 * 56,
    timestamp_hertz: 12_000_000,
    megahertz: 1050,
};

const BROXTON: Facts = Facts {
    device_id: 0x5a84,
    execution_units: eu::Part::Broxton,
    shares_cache: false,
    units_per_subslice: 6,
    family_size: [1, 3],
    scratch_slots: 4 * 36,
    timestamp_hertz: 19_200_000,
    megahertz: 750,
    ..SKYLAKE
};

const ICELAKE: Facts = Facts {
    device_id: 0x8a52,
    generation: 11,
    execution_units: eu::Part::IceLake,
    subslices: 8,
    family_size: [1, 8],
    scratch_slots: 8 * 64,
    timestamp_hertz: 19_200_000,
    ..SKYLAKE
};

impl Part {
    pub(crate) fn facts(self) -> Facts {
        match self {
            Self::Skylake => SKYLAKE,
            Self::Broxton => BROXTON,
            Self::Geminilake => Facts { device_id: 0x3184, ..BROXTON },
            Self::Icelake => ICELAKE,
        }
    }

    /// The clock on which modelled time runs.
    pub fn megahertz(self) -> u32 {
        self.facts().megahertz
    }
}

impl Facts {
    pub fn units(&self) -> u32 {
        self.subslices * self.units_per_subslice
    }

    /// The most that MEDIA_VFE_STATE may name. Gen11 counts eight for each unit, though it runs seven.
    pub fn threads(&self) -> u32 {
        if self.generation == 9 {
            self.subslices * self.execution_units.threads_per_subslice()
        } else {
            8 * self.units()
        }
    }
}
