//! Intel Gen9 and Gen11 graphics, through i915.

use ash::vk;
use scoria_core::abi::Isa;
use scoria_core::abi::gen9::{MIN_SUBGROUP_SIZE, SUBGROUP_SIZE};
use scoria_core::batch::{self, INTEL, TRANSFERS};
use scoria_core::caps;
use scoria_core::pipeline::Kernel;
use scoria_core::queue::{Block, Purpose, Queue, Runner};
use scoria_os_linux::host::{self, Host, i915};

use super::{Absent, Adapter, Backend, Found, Hardware};
use crate::Result;
use crate::allocator::OUT_OF_MEMORY;
use crate::api::{API_VERSION, Device, OUT_OF_DEVICE_MEMORY};
use crate::boundary::refuse;
use crate::settings::Settings;

pub fn find(_: &Settings) -> Vec<Found> {
    let explain = |i915::Finding { node, pci_id, adapter }| {
        adapter.map(describe).map_err(|refusal| Absent {
            name: format!("Intel graphics {pci_id:#06x} at {}", node.display()),
            reason: refusal.to_string(),
        })
    };
    i915::survey().into_iter().map(explain).collect()
}

fn describe(adapter: i915::Adapter) -> Adapter {
    use vk::MemoryPropertyFlags as Flags;
    let hardware = &adapter.hardware;
    let target = hardware.target();
    let memory_type = |&pool| {
        let cached = if hardware.is_cached(pool) { Flags::HOST_CACHED } else { Flags::empty() };
        let property_flags = Flags::DEVICE_LOCAL | Flags::HOST_VISIBLE | Flags::HOST_COHERENT | cached;
        vk::MemoryType { property_flags, heap_index: 0 }
    };
    let memory_types: Vec<_> = hardware.memory_types().iter().map(memory_type).collect();
    let size = hardware.heap_bytes(host::memory_bytes());
    Adapter {
        hardware: Hardware::Gen9(adapter),
        name: format!("Scoria Gen9 ({}, {} execution units)", hardware.family.name(), hardware.execution_units),
        identity: format!("scoria i915{:04x}", hardware.pci_id),
        device_type: vk::PhysicalDeviceType::INTEGRATED_GPU,
        vendor_id: INTEL.into(),
        device_id: hardware.pci_id.into(),
        api_version: API_VERSION,
        capabilities: caps::gen9::capabilities(&target),
        isa: Isa::Gen9(target),
        subgroup_sizes: MIN_SUBGROUP_SIZE..=SUBGROUP_SIZE,
        // Nothing draws, but Taichi does not start without the graphics bit.
        queue_flags: vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE | vk::QueueFlags::TRANSFER,
        timestamp_bits: batch::Hardware::TIMESTAMP_BITS,
        timestamp_nanoseconds: 1e9 / hardware.timestamp_hertz as f32,
        memory: vk::PhysicalDeviceMemoryProperties::default()
            .memory_types(&memory_types)
            .memory_heaps(&[vk::MemoryHeap { size, flags: vk::MemoryHeapFlags::DEVICE_LOCAL }]),
        // The last type is one that the processor caches.
        import_type_bits: 1 << (memory_types.len() - 1),
        buffer_alignment: 16,
        max_allocations: u32::MAX,
        max_allocation_bytes: hardware.largest_allocation(size),
    }
}

pub struct Gen9(batch::Device<Host, i915::Context>);

impl Gen9 {
    pub fn open(adapter: &i915::Adapter) -> Result<Self> {
        let context = i915::Context::new(adapter).or_else(|error| match error.kind() {
            std::io::ErrorKind::OutOfMemory => Err(OUT_OF_MEMORY),
            _ => refuse(vk::Result::ERROR_INITIALIZATION_FAILED, format_args!("i915 gives no context: {error}")),
        })?;
        batch::Device::new(context).map(Self).ok_or(OUT_OF_DEVICE_MEMORY)
    }
}

impl Backend for Gen9 {
    fn queue(&self) -> &Queue<Host> {
        self.0.queue()
    }

    fn runner(&self) -> Runner<'_> {
        Runner::Coprocessor(&self.0)
    }

    fn start(&self, device: &Device) -> Result {
        let [copy, fill, copy_inside] = TRANSFERS.map(|transfer| device.load_for_good(transfer));
        // SAFETY: the code goes only with the context, and `Adapter::open`'s caller keeps the backend in place.
        unsafe { self.0.begin([copy?, fill?, copy_inside?]) }.then_some(()).ok_or(OUT_OF_MEMORY)
    }

    fn allocate(&self, purpose: Purpose, bytes: u64) -> Option<Block> {
        self.0.allocate(purpose, bytes)
    }

    fn import(&self, host_address: u64, bytes: u64) -> Option<Block> {
        // SAFETY: a program lends its pages for as long as the memory lives.
        let address = unsafe { self.0.context().import(host_address, bytes) }?;
        Some(Block { address, bytes, host_address, origin: [0; 2] })
    }

    /// Every request names all objects, and would fail once the program has unmapped the pages of one.
    fn withdraw(&self, block: Block) -> Option<Block> {
        if block.address == block.host_address {
            return Some(block);
        }
        self.0.context().withdraw(block.address);
        None
    }

    fn load(&self, kernel: &Kernel) -> Option<Block> {
        self.0.load(kernel.code)
    }

    fn timestamp(&self) -> Option<u64> {
        self.0.context().timestamp()
    }

    fn stop(&self) {
        self.0.stop();
    }
}
