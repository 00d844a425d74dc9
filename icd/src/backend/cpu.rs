//! The host's processor. A device address is the host's address.

use ash::vk;
use scoria_core::abi::{Isa, MEMORY_PADDING};
use scoria_core::caps;
use scoria_core::engine::Engine;
use scoria_core::pipeline::Kernel;
use scoria_core::platform::Platform;
use scoria_core::queue::{Block, Purpose, Queue, Runner, next_stagger};
use scoria_os_linux::base::{HUGE_PAGE_BYTES, prefer_huge_pages};
use scoria_os_linux::host::{self, Host, code, isa};

use super::{Absent, Adapter, Backend, Found, Hardware};
use crate::allocator::OUT_OF_MEMORY;
use crate::api::{API_VERSION, Device};
use crate::settings::Settings;
use crate::{Mapping, Result};

pub fn find(settings: &Settings) -> Vec<Found> {
    let isa = settings.isa.as_deref().map_or_else(|| Ok(best_isa()), forced_isa);
    vec![isa.map(describe).map_err(|reason| Absent { name: "cpu".into(), reason })]
}

fn best_isa() -> Isa {
    let best = isa::best();
    if best != isa::INTERPRETER && code::is_forbidden() {
        log::warn!("this system lets no new code run, so shaders are interpreted, which is slow");
        return isa::INTERPRETER;
    }
    best
}

fn forced_isa(name: &str) -> core::result::Result<Isa, String> {
    let forced = isa::ALL.into_iter().find(|&isa| isa::name(isa).eq_ignore_ascii_case(name));
    let forced =
        forced.ok_or_else(|| format!("SCORIA_ISA={name} is none of {}", isa::ALL.map(isa::name).join(", ")))?;
    isa::missing_feature(forced)
        .map_or(Ok(forced), |feature| Err(format!("SCORIA_ISA={name}, and this processor lacks {feature}")))
}

fn describe(isa: Isa) -> Adapter {
    use vk::MemoryPropertyFlags as Flags;
    let path = match isa {
        Isa::Avx512 => "AVX-512",
        Isa::Avx2 => "AVX2",
        _ => "interpreter",
    };
    let property_flags = Flags::DEVICE_LOCAL | Flags::HOST_VISIBLE | Flags::HOST_COHERENT | Flags::HOST_CACHED;
    let size = host::memory_bytes();
    Adapter {
        hardware: Hardware::Cpu,
        name: format!("Scoria CPU ({path})"),
        identity: "scoria cpu".into(),
        device_type: vk::PhysicalDeviceType::CPU,
        // Khronos has given Scoria no vendor or driver id, and it borrows nobody's.
        vendor_id: 0,
        // Among devices of one type, the loader puts the highest id last.
        device_id: u32::MAX,
        api_version: API_VERSION,
        capabilities: caps::CPU,
        isa,
        subgroup_sizes: isa.subgroup_size()..=isa.subgroup_size(),
        // Compute programs such as Taichi demand the graphics bit too.
        queue_flags: vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE | vk::QueueFlags::TRANSFER,
        timestamp_bits: 64,
        timestamp_nanoseconds: 1.0,
        memory: vk::PhysicalDeviceMemoryProperties::default()
            .memory_types(&[vk::MemoryType { property_flags, heap_index: 0 }])
            .memory_heaps(&[vk::MemoryHeap { size, flags: vk::MemoryHeapFlags::DEVICE_LOCAL }]),
        import_type_bits: 1,
        buffer_alignment: 16,
        max_allocations: u32::MAX,
        max_allocation_bytes: size,
    }
}

pub struct Cpu {
    engine: Engine<Host>,
    isa: Isa,
}

impl Cpu {
    /// # Safety
    /// As for [`Adapter::open`], and the processor must have `isa`.
    pub unsafe fn open(isa: Isa, settings: &Settings) -> Result<Self> {
        let threads = settings.threads.map_or_else(host::thread_count, usize::from);
        // SAFETY: the caller's promises are the same.
        let mut engine = unsafe { Engine::new(&caps::CPU, isa, threads) }.or(Err(OUT_OF_MEMORY))?;
        engine.reserve_for_drawing().or(Err(OUT_OF_MEMORY))?;
        Ok(Self { engine, isa })
    }
}

impl Backend for Cpu {
    fn queue(&self) -> &Queue<Host> {
        self.engine.queue()
    }

    fn runner(&self) -> Runner<'_> {
        Runner::Threads(&self.engine)
    }

    /// Each thread starts when there is first work for it.
    fn start(&self, device: &Device) -> Result {
        // SAFETY: the engine is new, and the device stops it before it moves.
        unsafe { self.engine.observe(&device.watcher, device.watcher.is_close()) };
        Ok(())
    }

    fn allocate(&self, purpose: Purpose, bytes: u64) -> Option<Block> {
        let bytes = usize::try_from(bytes).ok()?;
        match purpose {
            Purpose::Memory(_) => allocate_memory(bytes),
            // The heap of descriptor sets pads its own chunks.
            Purpose::Descriptors | Purpose::Status => Mapping::new(bytes).map(Block::whole),
        }
    }

    fn import(&self, address: u64, bytes: u64) -> Option<Block> {
        // With no origin, freeing it unmaps nothing.
        Some(Block { address, bytes, host_address: address, origin: [0; 2] })
    }

    fn load(&self, kernel: &Kernel) -> Option<Block> {
        self.engine.reserve_scratch(kernel.info.scratch_bytes).ok()?;
        let code = code::place(kernel.code, self.isa);
        if code.is_none() {
            log::error!("no executable memory; SCORIA_ISA=interp needs none");
        }
        code.map(Block::whole)
    }

    fn timestamp(&self) -> Option<u64> {
        Some(Host::now())
    }

    fn stop(&self) {
        self.engine.stop();
    }
}

fn allocate_memory(bytes: usize) -> Option<Block> {
    let stagger = next_stagger();
    let padded = MEMORY_PADDING + stagger + bytes + MEMORY_PADDING;
    // A last huge page is worth its waste once half of it is used.
    let huge_bytes = (bytes + HUGE_PAGE_BYTES / 2) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    let mapping = Mapping::new(if huge_bytes > 0 { padded.max(huge_bytes) + HUGE_PAGE_BYTES } else { padded })?;
    let mut skipped = 0;
    if huge_bytes > 0 {
        skipped = mapping.start().align_offset(HUGE_PAGE_BYTES);
        prefer_huge_pages(mapping.start().wrapping_add(skipped), huge_bytes);
    }
    Some(Block::within(mapping, (skipped + MEMORY_PADDING + stagger) as u64, bytes as u64))
}
