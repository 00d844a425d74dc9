//! The kinds of device, behind one seam: an [`Adapter`] for each physical device, a [`Backend`] for each logical one.

mod check;
mod cpu;
mod gen9;
mod phi;

use core::ops::{Deref, RangeInclusive};

use ash::vk;
pub use check::check;
use scoria_core::abi::Isa;
use scoria_core::caps::{Capabilities, Features};
use scoria_core::pipeline::Kernel;
use scoria_core::queue::{Block, Purpose, Queue, Runner};
use scoria_os_linux::host::phi::Card;
use scoria_os_linux::host::{Host, i915};

use crate::Result;
use crate::api::Device;
use crate::settings::Settings;

/// A cache line, and the widest vector.
pub const MEMORY_ALIGNMENT: u64 = 64;

struct Kind {
    /// Its word in `SCORIA_DEVICE`.
    name: &'static str,
    is_offered_unasked: bool,
    find: fn(&Settings) -> Vec<Found>,
}

const KINDS: &[Kind] = &[
    Kind { name: "cpu", is_offered_unasked: true, find: cpu::find },
    // It cannot draw, so it must never displace a driver that can.
    Kind { name: "gen9", is_offered_unasked: false, find: gen9::find },
    Kind { name: "phi", is_offered_unasked: true, find: phi::find },
];

/// What it takes to open a device that was found.
pub enum Hardware {
    Cpu,
    Gen9(i915::Adapter),
    Phi(Card),
}

#[expect(clippy::large_enum_variant, reason = "a device holds one, in place")]
pub enum AnyBackend {
    Cpu(cpu::Cpu),
    Gen9(gen9::Gen9),
    Phi(phi::Phi),
}

impl Adapter {
    /// # Safety
    /// Once it has been used, the backend must not move, and [`Backend::stop`] must be called before it is dropped.
    pub unsafe fn open(&self, settings: &Settings) -> Result<AnyBackend> {
        // SAFETY: the caller's promises are the same.
        unsafe {
            match &self.hardware {
                Hardware::Cpu => cpu::Cpu::open(self.isa, settings).map(AnyBackend::Cpu),
                Hardware::Gen9(adapter) => gen9::Gen9::open(adapter).map(AnyBackend::Gen9),
                Hardware::Phi(card) => phi::Phi::open(card).map(AnyBackend::Phi),
            }
        }
    }
}

impl Deref for AnyBackend {
    type Target = dyn Backend;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        match self {
            Self::Cpu(backend) => backend,
            Self::Gen9(backend) => backend,
            Self::Phi(backend) => backend,
        }
    }
}

/// A device that can be offered, and all that Vulkan reports differently for it.
pub struct Adapter {
    pub hardware: Hardware,
    pub name: String,
    /// Tells it from the machine's other devices, in at most 15 bytes.
    pub identity: String,
    pub device_type: vk::PhysicalDeviceType,
    pub vendor_id: u32,
    pub device_id: u32,
    pub api_version: u32,
    pub capabilities: Capabilities,
    pub isa: Isa,
    pub subgroup_sizes: RangeInclusive<u32>,
    pub queue_flags: vk::QueueFlags,
    pub timestamp_bits: u32,
    pub timestamp_nanoseconds: f32,
    /// Every type that the host can map is coherent.
    pub memory: vk::PhysicalDeviceMemoryProperties,
    /// The memory types that the program's own memory can be imported as.
    pub import_type_bits: u32,
    /// Of the offsets in descriptors.
    pub buffer_alignment: u64,
    pub max_allocations: u32,
    pub max_allocation_bytes: u64,
}

impl Adapter {
    pub fn draws(&self) -> bool {
        self.capabilities.features.contains(Features::DRAWING)
    }

    pub fn imports_host_memory(&self) -> bool {
        self.import_type_bits != 0
    }

    /// A bit for each memory type.
    pub fn memory_type_bits(&self) -> u32 {
        (1 << self.memory.memory_type_count) - 1
    }
}

/// Hardware that is present and not offered.
pub struct Absent {
    pub name: String,
    pub reason: String,
}

pub type Found = core::result::Result<Adapter, Absent>;

/// An open device.
pub trait Backend {
    fn queue(&self) -> &Queue<Host>;

    fn runner(&self) -> Runner<'_>;

    /// Called once `device`, which holds the backend, is in its place. Starts threads, and compiles own kernels.
    fn start(&self, device: &Device) -> Result;

    /// Where kernels may reach the block, `abi::MEMORY_PADDING` bytes on both sides of it are readable too.
    fn allocate(&self, purpose: Purpose, bytes: u64) -> Option<Block>;

    /// Makes a block of whole pages of the program's memory, which has no padding. Only if the adapter says it can.
    fn import(&self, _address: u64, _bytes: u64) -> Option<Block> {
        None
    }

    /// Frees a block at once if it must not wait for the work that is queued, and otherwise gives it back.
    fn withdraw(&self, block: Block) -> Option<Block> {
        Some(block)
    }

    /// Puts a kernel where it can run. The block's address and size become those of `BindKernel`.
    fn load(&self, kernel: &Kernel) -> Option<Block>;

    /// The clock of timestamp queries, read without waiting for any work. `None` if the device is lost.
    fn timestamp(&self) -> Option<u64>;

    /// Ends the threads, once the queue is closed. Also follows a `start` that failed.
    fn stop(&self);
}

/// The devices that the settings ask for. If there is none, the log says why.
pub fn offered(settings: &Settings) -> Vec<Adapter> {
    let kinds = KINDS.iter().filter(|kind| kind.is_offered(settings));
    let (mut adapters, mut reasons) = (Vec::new(), Vec::new());
    for found in kinds.flat_map(|kind| (kind.find)(settings)) {
        match found {
            Ok(adapter) => adapters.push(adapter),
            Err(Absent { name, reason }) => reasons.push(format!("{name}: {reason}")),
        }
    }
    match &settings.device {
        _ if !adapters.is_empty() => {}
        Some(asked) if !KINDS.iter().any(|kind| kind.is_offered(settings)) => {
            let names: Vec<_> = KINDS.iter().map(|kind| kind.name).collect();
            log::error!("no device is offered: SCORIA_DEVICE={asked} is none of {}", names.join(", "));
        }
        Some(asked) if reasons.is_empty() => {
            log::error!("no device is offered: SCORIA_DEVICE={asked}, and this machine has none");
        }
        _ => log::error!("no device is offered: {}", reasons.join("; ")),
    }
    adapters
}

/// The hardware that [`offered`] leaves out.
pub fn absent(settings: &Settings) -> Vec<Absent> {
    let explain = |kind: &'static Kind| {
        (kind.find)(settings).into_iter().filter_map(move |found| match found {
            Ok(_) if kind.is_offered(settings) || settings.device.is_some() => None,
            Ok(Adapter { name, .. }) => {
                Some(Absent { name, reason: format!("it is offered only with SCORIA_DEVICE={}", kind.name) })
            }
            Err(absent) => Some(absent),
        })
    };
    KINDS.iter().flat_map(explain).collect()
}

impl Kind {
    fn is_offered(&self, settings: &Settings) -> bool {
        settings.asks_for(self.name) || (self.is_offered_unasked && settings.device.is_none())
    }
}
