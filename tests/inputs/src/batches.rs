//! Any stream becomes batches that finish it. Where memory moves, their relocations name exactly the addresses in them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::{Mutex, OnceLock, PoisonError};

use rustix::mm::{self, MapFlags, ProtFlags};
use scoria_core::abi::{BufferDescriptor, Isa, KernelInfo, PAGE_BYTES};
use scoria_core::batch::{CHUNK_BYTES, Context, Device, FENCES, Family, Hardware, Loss, Pool, TRANSFERS};
use scoria_core::command::{
    Barrier, BindDynamicBuffers, BindKernel, CopyBytes, Dispatch, DispatchIndirect, FillWords, ResetQueries, SetUse,
    WriteBytes, WriteEvent, WriteTimestamp,
};
use scoria_core::pipeline::{self, Debug, Request, Source};
use scoria_core::platform::Mapping;
use scoria_core::queue::{LastUse, Purpose, Runner, Step};
use scoria_os_linux::host::Host;
use zerocopy::IntoBytes;

use crate::Choices;
use crate::stream::{Stream, record};

const BUFFER_BYTES: u64 = 1 << 28;
/// Where the objects go. Any count or size can equal the high half of an address, but none reaches these low halves.
const ADDRESSES: Range<u64> = 0x1bb3_9000_0000..0x1bb3_f000_0000;
const MAX_COMMANDS: usize = 256;
const FAMILIES: [Family; 3] = [Family::Skylake, Family::Broxton, Family::IceLake];

/// A kernel that runs nothing: it examines each batch, and marks it as done.
struct Examiner {
    hardware: Hardware,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    objects: Vec<Mapping<Host>>,
    /// The first memory that the device asks for.
    markers: Option<u64>,
    relocations: BTreeMap<u64, u64>,
    batches: u32,
    relocated: usize,
}

fn pointer<T>(address: u64) -> *mut T {
    ptr::with_exposed_provenance_mut(address as usize)
}

impl State {
    fn map(&mut self, bytes: u64) -> Option<u64> {
        // The page between two objects keeps an address past one from being in the next.
        let start =
            self.objects.last().map_or(ADDRESSES.start, |last| last.address() + last.bytes() as u64 + PAGE_BYTES);
        let bytes = bytes.next_multiple_of(PAGE_BYTES) as usize;
        assert!(ADDRESSES.contains(&(start + bytes as u64)), "the device takes too much memory");
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::FIXED_NOREPLACE;
        // SAFETY: this replaces no other mapping, and nothing else has the new one.
        self.objects.push(unsafe {
            let mapped = mm::mmap_anonymous(pointer(start), bytes, ProtFlags::READ | ProtFlags::WRITE, flags).unwrap();
            Mapping::from_raw(NonNull::new(mapped.cast())?, bytes)
        });
        Some(start)
    }

    fn object_at(&self, address: u64) -> Option<Range<u64>> {
        let mut ranges = self.objects.iter().map(|object| object.address()..object.address() + object.bytes() as u64);
        ranges.find(|range| range.contains(&address))
    }
}

// SAFETY: its memory is zeroed, aligned to pages, and mapped until it is dropped.
unsafe impl Context for Examiner {
    fn hardware(&self) -> &Hardware {
        &self.hardware
    }

    fn allocate(&self, _: Pool, bytes: u64) -> Option<u64> {
        let mut state = self.state.lock().unwrap();
        state.map(bytes).inspect(|&address| _ = state.markers.get_or_insert(address))
    }

    unsafe fn free(&self, _: u64) {}

    fn new_chunk(&self) -> Option<u64> {
        self.state.lock().unwrap().map(CHUNK_BYTES.into())
    }

    fn scratch(&self, bytes: u64) -> Option<u64> {
        self.state.lock().unwrap().map(bytes)
    }

    fn object_at(&self, address: u64) -> Option<Range<u64>> {
        self.state.lock().unwrap().object_at(address)
    }

    unsafe fn relocate(&self, place: u64, target: u64) -> Result<(), Loss> {
        assert!(self.state.lock().unwrap().relocations.insert(place, target).is_none(), "a place is relocated twice");
        Ok(())
    }

    unsafe fn execute(&self, chunks: &[u64], fence: usize) -> Result<(), Loss> {
        let mut state = self.state.lock().unwrap();
        for &chunk in chunks {
            // SAFETY: the chunk is one of ours, and now the kernel's.
            let words = unsafe { std::slice::from_raw_parts_mut(pointer::<u32>(chunk), CHUNK_BYTES as usize / 4) };
            for (place, pair) in (chunk..).step_by(4).zip(words.windows(2)) {
                let value = u64::from(pair[1]) << 32 | u64::from(pair[0]);
                let is_address = state.object_at(value).is_some();
                let relocation = state.relocations.remove(&place);
                assert_eq!(relocation, is_address.then_some(value), "{value:#x} at byte {}", place - chunk);
                state.relocated += usize::from(is_address);
            }
            words.fill(0);
        }
        assert!(state.relocations.is_empty() && fence < FENCES, "a relocation is outside its batch");
        state.batches += 1;
        // SAFETY: the device has a marker for each fence.
        unsafe { pointer::<u32>(state.markers.unwrap()).add(fence).write_volatile(state.batches) };
        Ok(())
    }

    fn wait(&self, _: usize) -> Result<(), Loss> {
        Ok(())
    }

    fn close(&self) {}
}

fn hardware(family: Family) -> Hardware {
    Hardware {
        pci_id: 0,
        family,
        slices: 1,
        subslices: 3,
        execution_units: 18,
        timestamp_hertz: 12_000_000,
        address_bytes: 1 << 32,
        shares_cache: true,
        has_softpin: false,
    }
}

type Kernels = [(Vec<u8>, KernelInfo); TRANSFERS.len()];

fn transfer_kernels(family: usize) -> &'static Kernels {
    static KERNELS: [OnceLock<Kernels>; FAMILIES.len()] = [const { OnceLock::new() }; _];
    let compile = |transfer| {
        let isa = Isa::Gen9(hardware(FAMILIES[family]).target());
        let request =
            Request { source: Source::Transfer(transfer), isa, debug: Debug::empty(), is_memory_padded: true };
        let mut workspace = Box::new_uninit_slice(request.workspace_bytes());
        let kernel = pipeline::compile(&request, &mut workspace, &mut String::new()).unwrap();
        (kernel.code.to_vec(), kernel.info)
    };
    KERNELS[family].get_or_init(|| TRANSFERS.map(compile))
}

/// Only sizes and counts come from the choices, so that nothing but an address looks like one.
fn add_command(stream: &mut Stream, choices: &mut Choices, buffer: u64, kernels: &[BindKernel]) {
    let bytes = choices.size(26);
    let [source, destination] = [0, BUFFER_BYTES / 2].map(|half| buffer + half + choices.size(26));
    let aligned = destination / 16 * 16;
    match choices.up_to(9) {
        0 => stream.push(CopyBytes { source, destination, bytes }),
        1 => stream.push(FillWords { destination: aligned, words: bytes / 4, value: 1 }),
        2 => stream.push_with_tail(WriteBytes { destination }, &vec![1; bytes as usize % (1 << 17)]),
        3 => stream.push(Barrier {}),
        4 => stream.push(WriteEvent { event: aligned, value: bytes % 2 }),
        5 => stream.push(WriteTimestamp { query: aligned }),
        6 => stream.push(ResetQueries { first: aligned, count: bytes % 5000 }),
        7 => stream.push(DispatchIndirect { address: aligned }),
        _ => {
            let ranges = [source / 16 * 16, aligned].map(|address| BufferDescriptor { address, size: bytes });
            stream.push_with_tail(BindDynamicBuffers { first: 0 }, ranges.as_bytes());
            stream.push(BindKernel { group_cost: choices.size(24), ..choices.one_of(kernels) });
            stream.push(Dispatch { base: [0; 3], count: [8, 3, 2].map(|bits| choices.size(bits) as u32) });
        }
    }
}

/// Gives the number of relocations.
pub fn check(bytes: &[u8]) -> usize {
    static ADDRESSES_IN_USE: Mutex<()> = Mutex::new(());
    let _turn = ADDRESSES_IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
    let mut choices = Choices::new(bytes);
    let family = choices.one_of(&[0, 1, 2]);
    let device =
        Device::<Host, _>::new(Examiner { hardware: hardware(FAMILIES[family]), state: Mutex::default() }).unwrap();
    let kernels = transfer_kernels(family).each_ref().map(|(code, info)| {
        let block = device.load(code).unwrap();
        BindKernel::new(block.address, block.bytes, *info, SetUse::default())
    });
    let buffer = device.allocate(Purpose::Memory(0), BUFFER_BYTES).unwrap().address;
    let mut next_stream = |_| {
        let count = choices.up_to(MAX_COMMANDS as u64 / 4);
        record(|stream| {
            stream.push(kernels[0]);
            (0..count).for_each(|_| add_command(stream, &mut choices, buffer, &kernels));
        })
    };
    let (streams, last_use) = ([(); 4].map(&mut next_stream), LastUse::default());
    let (queue, runner) = (device.queue(), Runner::Coprocessor(&device));
    let steps =
        streams.iter().map(|stream| Step::Execute { stream: stream.words(), cost: stream.cost(), last_use: &last_use });
    // SAFETY: the kernels are the device's, which stays here until it is stopped. Every address is in the buffer.
    let outcome = unsafe {
        assert!(device.begin(kernels));
        queue.submit(runner, streams.len(), steps).and_then(|()| queue.wait_idle(runner))
    };
    device.stop();
    assert_eq!(outcome, Ok(()));
    device.context().state.lock().unwrap().relocated
}
