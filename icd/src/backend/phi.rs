//! A Xeon Phi card, through its daemon.

use ash::vk;
use scoria_core::abi::{IMCI_BUFFER_ALIGNMENT, Isa};
use scoria_core::caps;
use scoria_core::kernels::{Transfer, Unit};
use scoria_core::pipeline::Kernel;
use scoria_core::platform::Platform;
use scoria_core::queue::{Block, Purpose, Queue, Runner};
use scoria_core::wire::{self, Client, Fault, Side};
use scoria_os_linux::host::link::Connection;
use scoria_os_linux::host::phi::{self, Card, Unusable};
use scoria_os_linux::host::{self, Host, daemon};

use super::{Absent, Adapter, Backend, Found, Hardware};
use crate::Result;
use crate::allocator::OUT_OF_MEMORY;
use crate::api::{API_VERSION, Device, OUT_OF_DEVICE_MEMORY};
use crate::boundary::refuse;
use crate::settings::Settings;

const MILLISECOND: u64 = 1_000_000;
/// Every Vulkan program on the machine may wait this long for a card that is stuck.
const GLANCE_NANOSECONDS: u64 = 500 * MILLISECOND;
/// For a program that has asked for a card, and so has no other device.
const LOOK_NANOSECONDS: u64 = 2000 * MILLISECOND;
const OPEN_NANOSECONDS: u64 = 5000 * MILLISECOND;

const INTEL: u32 = 0x8086;
/// Each large allocation is a mapping on the card, where Linux allows a process 65,530.
const MAX_ALLOCATIONS: u32 = 32_768;
const CARD_MEMORY_TYPE: u32 = 0;

pub fn find(settings: &Settings) -> Vec<Found> {
    let nanoseconds = if settings.asks_for("phi") { LOOK_NANOSECONDS } else { GLANCE_NANOSECONDS };
    let examine = |card: core::result::Result<Card, Unusable>| {
        let card = card.map_err(|Unusable { name, reason }| Absent { name, reason })?;
        match daemon::status(&card, Host::now() + nanoseconds) {
            Ok(status) => Ok(describe(card, status.memory_bytes)),
            Err(absence) => Err(Absent { name: card.name, reason: absence.to_string() }),
        }
    };
    phi::cards().into_iter().map(examine).collect()
}

/// These pages are pinned, so the host must keep some for itself.
fn host_heap_bytes() -> u64 {
    host::memory_bytes() / 4 * 3
}

fn describe(card: Card, card_bytes: u64) -> Adapter {
    use vk::MemoryPropertyFlags as Flags;
    let card_heap = vk::MemoryHeap { size: wire::usable_bytes(card_bytes), flags: vk::MemoryHeapFlags::DEVICE_LOCAL };
    let host_heap = vk::MemoryHeap { size: host_heap_bytes(), flags: vk::MemoryHeapFlags::empty() };
    let host_flags = Flags::HOST_VISIBLE | Flags::HOST_COHERENT | Flags::HOST_CACHED;
    let subgroup_size = Isa::Imci.subgroup_size();
    Adapter {
        name: format!("Scoria Xeon Phi ({})", format!("{} {}", card.name, card.sku).trim_end()),
        identity: format!("scoria {}", card.name),
        device_id: card.pci_id,
        hardware: Hardware::Phi(card),
        device_type: vk::PhysicalDeviceType::DISCRETE_GPU,
        vendor_id: INTEL,
        api_version: API_VERSION,
        capabilities: caps::PHI,
        isa: Isa::Imci,
        subgroup_sizes: subgroup_size..=subgroup_size,
        // Compute programs such as Taichi demand the graphics bit too.
        queue_flags: vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE | vk::QueueFlags::TRANSFER,
        timestamp_bits: 64,
        timestamp_nanoseconds: 1.0,
        memory: vk::PhysicalDeviceMemoryProperties::default()
            .memory_types(&[
                vk::MemoryType { property_flags: Flags::DEVICE_LOCAL, heap_index: 0 },
                vk::MemoryType { property_flags: host_flags, heap_index: 1 },
            ])
            .memory_heaps(&[card_heap, host_heap]),
        import_type_bits: 0,
        buffer_alignment: IMCI_BUFFER_ALIGNMENT,
        max_allocations: MAX_ALLOCATIONS,
        max_allocation_bytes: card_heap.size.max(host_heap.size),
    }
}

pub struct Phi {
    client: Client<Host, Connection>,
}

impl Phi {
    pub fn open(card: &Card) -> Result<Self> {
        const FAILED: vk::Result = vk::Result::ERROR_INITIALIZATION_FAILED;
        let endpoint = daemon::connect(card, Host::now() + OPEN_NANOSECONDS)
            .or_else(|absence| refuse(FAILED, format_args!("{}: {absence}", card.name)))?;
        match Connection::new(endpoint).and_then(|link| Client::open(link, host::thread_count() > 1, host_heap_bytes()))
        {
            Ok(client) => Ok(Self { client }),
            Err(fault) => {
                let code = if fault == Fault::Exhausted { OUT_OF_DEVICE_MEMORY } else { FAILED };
                refuse(code, format_args!("{}: {fault}", card.name))
            }
        }
    }
}

impl Backend for Phi {
    fn queue(&self) -> &Queue<Host> {
        self.client.queue()
    }

    fn runner(&self) -> Runner<'_> {
        self.client.runner()
    }

    fn start(&self, device: &Device) -> Result {
        // SAFETY: the backend is in its place, and stays there until it is stopped.
        unsafe { self.client.listen() }.then_some(()).ok_or(OUT_OF_MEMORY)?;
        let copy = device.load_for_good(Transfer::Copy(Unit::Word))?;
        self.client.equip(copy, device.load_for_good(Transfer::Fill(Unit::Word))?);
        Ok(())
    }

    fn allocate(&self, purpose: Purpose, bytes: u64) -> Option<Block> {
        self.client.allocate(if purpose == Purpose::Memory(CARD_MEMORY_TYPE) { Side::Card } else { Side::Host }, bytes)
    }

    fn load(&self, kernel: &Kernel) -> Option<Block> {
        self.client.load(kernel.code, &kernel.uses)
    }

    fn timestamp(&self) -> Option<u64> {
        self.client.now()
    }

    fn stop(&self) {
        self.client.stop();
    }
}
