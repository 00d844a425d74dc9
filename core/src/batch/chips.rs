//! Intel's graphics chips by PCI id, and what the kernel says of the one at hand.

use core::fmt;

use super::Pool;
use crate::abi::gen9::{Header, Part, Target};
use crate::caps::gen9::MAX_SHARED_BYTES;

pub const INTEL: u16 = 0x8086;

/// A family of chips that this driver runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Skylake,
    KabyLake,
    CoffeeLake,
    CometLake,
    Broxton,
    GeminiLake,
    IceLake,
    ElkhartLake,
    JasperLake,
}

/// Why a chip is left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unsupported {
    Older(&'static str),
    Newer(&'static str),
    Unknown,
}

impl fmt::Display for Unsupported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Older(name) => write!(f, "{name} is older than Gen9, and has other commands and instructions"),
            Self::Newer(name) => write!(f, "{name} is newer than Gen11, and has another instruction set"),
            Self::Unknown => f.write_str("it is not a known Gen9 or Gen11 chip"),
        }
    }
}

impl Family {
    /// Intel gives each family whole blocks of ids, but for a few early ones.
    pub fn of(pci_id: u16) -> Result<Self, Unsupported> {
        Ok(match pci_id.to_be_bytes() {
            [0x19, _] => Self::Skylake,
            [0x59, _] | [0x87, 0xc0] => Self::KabyLake,
            [0x3e, _] | [0x87, 0xca] => Self::CoffeeLake,
            [0x9b, _] => Self::CometLake,
            [0x0a | 0x1a | 0x5a, 0x84 | 0x85] => Self::Broxton,
            [0x31, 0x84 | 0x85] => Self::GeminiLake,
            [0x8a, _] => Self::IceLake,
            [0x45, _] => Self::ElkhartLake,
            [0x4e, _] => Self::JasperLake,
            [0x04 | 0x0a | 0x0c | 0x0d, _] => return Err(Unsupported::Older("Haswell (Gen7.5)")),
            [0x16, _] => return Err(Unsupported::Older("Broadwell (Gen8)")),
            [0x22, 0xb0..=0xb3] => return Err(Unsupported::Older("Cherryview (Gen8)")),
            [0x9a, _] => return Err(Unsupported::Newer("Tiger Lake (Gen12)")),
            [0x4c, _] => return Err(Unsupported::Newer("Rocket Lake (Gen12)")),
            [0x46, _] => return Err(Unsupported::Newer("Alder Lake (Gen12)")),
            [0xa7, _] => return Err(Unsupported::Newer("Raptor Lake (Gen12)")),
            [0x49, _] => return Err(Unsupported::Newer("DG1 (Gen12)")),
            [0x56, _] => return Err(Unsupported::Newer("Arc (Gen12.5)")),
            _ => return Err(Unsupported::Unknown),
        })
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::Skylake => "Skylake",
            Self::KabyLake => "Kaby Lake",
            Self::CoffeeLake => "Coffee Lake",
            Self::CometLake => "Comet Lake",
            Self::Broxton => "Broxton",
            Self::GeminiLake => "Gemini Lake",
            Self::IceLake => "Ice Lake",
            Self::ElkhartLake => "Elkhart Lake",
            Self::JasperLake => "Jasper Lake",
        }
    }

    pub const fn part(self) -> Part {
        match self {
            Self::Skylake | Self::KabyLake | Self::CoffeeLake | Self::CometLake => Part::Skylake,
            Self::Broxton | Self::GeminiLake => Part::Broxton,
            Self::IceLake | Self::ElkhartLake | Self::JasperLake => Part::IceLake,
        }
    }
}

/// One chip under one kernel. No count is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hardware {
    pub pci_id: u16,
    pub family: Family,
    /// Including those fused off below the last.
    pub slices: u32,
    pub subslices: u32,
    pub execution_units: u32,
    pub timestamp_hertz: u32,
    /// The size of a context's address space.
    pub address_bytes: u64,
    /// Whether the processor and the graphics share the last-level cache.
    pub shares_cache: bool,
    /// Whether the kernel lets a program choose addresses.
    pub has_softpin: bool,
}

impl Hardware {
    pub const TIMESTAMP_BITS: u32 = 36;

    /// Whether the device sees all memory at the address that the process does. If not, batches are relocated.
    pub const fn is_pinned(&self) -> bool {
        const PROCESS_ADDRESS_BYTES: u64 = 1 << 47;
        self.has_softpin && self.address_bytes >= PROCESS_ADDRESS_BYTES
    }

    pub fn target(&self) -> Target {
        let group_threads = self.subslice_threads() as u8;
        Target { group_threads, pinned: self.is_pinned(), robust: false, ..Target::new(self.family.part()) }
    }

    /// What each of Vulkan's memory types is.
    pub fn memory_types(&self) -> &'static [Pool] {
        if self.shares_cache { &[Pool::Device] } else { &[Pool::Device, Pool::Host] }
    }

    /// Whether the processor caches such memory. If not, it combines writes to it.
    pub fn is_cached(&self, pool: Pool) -> bool {
        self.shares_cache || matches!(pool, Pool::Host | Pool::Code)
    }

    /// What to offer of the machine's memory. Every request locks all of it in place, so some is left to the system.
    pub fn heap_bytes(&self, machine_bytes: u64) -> u64 {
        machine_bytes.min(self.address_bytes) / 4 * 3
    }

    /// In a heap of `bytes`.
    pub fn largest_allocation(&self, bytes: u64) -> u64 {
        // A relocation holds its offset in a signed 32-bit number.
        const RELOCATABLE_BYTES: u64 = (1 << 31) - (1 << 20);
        if self.is_pinned() { bytes } else { bytes.min(RELOCATABLE_BYTES) }
    }

    pub(super) fn is_gen11(&self) -> bool {
        self.family.part() == Part::IceLake
    }

    pub(super) fn threads(&self) -> u32 {
        self.execution_units * if self.family.part() == Part::Broxton { 6 } else { 7 }
    }

    /// Of the smallest subslice. Units are fused off evenly.
    fn subslice_threads(&self) -> u32 {
        let units = (self.execution_units / self.subslices).clamp(1, 8);
        units * (self.threads() / self.execution_units)
    }

    /// The hardware numbers its threads as if nothing were fused off, and each number has its own scratch memory.
    pub(super) fn scratch_slots(&self) -> u64 {
        if self.is_gen11() { 8 * 64 } else { u64::from(self.slices) * 4 * 56 }
    }

    /// The groups of a kernel that can run at once.
    pub(super) fn resident_groups(&self, kernel: &Header) -> u32 {
        const BARRIERS: u32 = 16;
        let by_threads = self.subslice_threads() / kernel.threads.max(1);
        let by_memory = MAX_SHARED_BYTES / kernel.shared_bytes.next_power_of_two();
        let by_barriers = if kernel.has_barrier != 0 { BARRIERS } else { u32::MAX };
        self.subslices * by_threads.min(by_memory).min(by_barriers).max(1)
    }

    /// The value of `L3CNTLREG`. Making room for shared memory takes none from the data cache, so it is always there.
    pub(super) fn cache_partition(&self) -> u32 {
        const SHARED_MEMORY: u32 = 1;
        const ERROR_DETECTION_AND_FULL_WAYS: u32 = 3 << 9;
        let ways = |urb: u32, cache: u32| urb << 1 | cache << 25;
        if self.is_gen11() { ERROR_DETECTION_AND_FULL_WAYS | ways(32, 64) } else { SHARED_MEMORY | ways(16, 48) }
    }
}
