//! Runs a kernel on the model of the execution units, as a batch would.

use scoria_core::abi::gen9::{self, Launch, Part, REGISTER_BYTES, Surface};
use scoria_core::abi::{BufferDescriptor, DescriptorTable, Isa, MAX_DESCRIPTOR_SETS, MAX_PUSH_CONSTANT_BYTES};
use scoria_model_eu::{self as model, Bases, Counters, Regions, Scratch, Simulator, buffer_surface};
use zerocopy::IntoBytes;

use crate::{ADDRESS_BYTES, Compiled, Dispatch, descriptor_offset};

const CODE: u64 = 1 << 32;
const SURFACES: u64 = 2 << 32;
const DATA: u64 = 3 << 32;
const SETS: u64 = 4 << 32;
const GENERAL_STATE: u64 = 5 << 32;
const SCRATCH_OFFSET: u64 = 1 << 20;
const TABLE_BYTES: usize = 1024;
/// Far more than any test needs, so a kernel that gets there never ends.
const MOST_INSTRUCTIONS: u64 = 300_000_000;

/// Each buffer straddles a multiple of 4 GiB, so that a lost carry shows.
fn buffer_address(index: usize) -> u64 {
    ((0x7000 + 2 * index as u64) << 32) - 64
}

fn table_address(table: DescriptorTable) -> u64 {
    SETS + (MAX_DESCRIPTOR_SETS * size_of::<BufferDescriptor>()) as u64 - u64::from(descriptor_offset(table, 0))
}

/// A simulator with a kernel loaded.
pub struct Loaded<'a> {
    simulator: Simulator,
    memory: Regions,
    launch: Launch<'a>,
}

impl<'a> Loaded<'a> {
    pub fn new(kernel: &'a Compiled) -> Result<Self, String> {
        let Isa::Gen9(target) = kernel.isa else { return Err(format!("the kernel is for {:?}", kernel.isa)) };
        let launch = Launch::of(&kernel.code).ok_or("the kernel has no description")?;
        let mut memory = Regions::new(MOST_INSTRUCTIONS);
        memory.place(CODE, kernel.code.clone());
        let scratch_bytes = (launch.header.scratch_bytes * launch.header.threads) as usize;
        memory.place(GENERAL_STATE + SCRATCH_OFFSET, vec![0xc7; scratch_bytes]);
        let simulator = Simulator::new(match target.part {
            Part::Skylake => model::Part::Skylake,
            Part::Broxton => model::Part::Broxton,
            Part::IceLake => model::Part::IceLake,
        });
        Ok(Self { simulator, memory, launch })
    }

    pub fn counters(&self) -> Counters {
        self.simulator.counters()
    }

    /// Gives the buffers as the kernel leaves them. Their sizes are whole dwords.
    pub fn run(&mut self, dispatch: &Dispatch) -> Result<Vec<Vec<u8>>, String> {
        let mut descriptors = vec![BufferDescriptor::default(); MAX_DESCRIPTOR_SETS];
        let mut push_constants = [0; MAX_PUSH_CONSTANT_BYTES];
        for (index, bytes) in dispatch.buffers.iter().enumerate() {
            let address = if bytes.is_empty() { 0 } else { buffer_address(index) };
            self.memory.place(buffer_address(index), bytes.clone());
            descriptors.push(BufferDescriptor { address, size: bytes.len() as u64 });
            push_constants[8 * index..][..8].copy_from_slice(address.as_bytes());
        }
        push_constants[ADDRESS_BYTES..].copy_from_slice(&dispatch.push_constants);
        push_constants[..dispatch.over_addresses.len()].copy_from_slice(&dispatch.over_addresses);
        self.memory.place(SETS, descriptors.as_bytes().to_vec());
        let buffer = |table, offset: u32| {
            let index = (table_address(table) + u64::from(offset) - SETS) as usize / size_of::<BufferDescriptor>();
            descriptors.get(index).copied().unwrap_or_default()
        };
        self.bind_surfaces(&buffer);

        // Two walkers, as when a long dispatch is cut.
        let [width, height, depth] = dispatch.group_count;
        for (first, count) in [(0, width / 2), (width / 2, width - width / 2)] {
            let [x, y, z] = dispatch.base;
            let source = gen9::Dispatch {
                push_constants: &push_constants,
                base_group: [x + first, y, z],
                group_count: dispatch.group_count,
                buffer: &buffer,
                table_address: &table_address,
            };
            self.walk(&source, [count, height, depth]).map_err(|error| error.to_string())?;
        }
        Ok((0..dispatch.buffers.len()).map(|index| self.memory.placed_at(buffer_address(index)).to_vec()).collect())
    }

    fn bind_surfaces(&mut self, buffer: &dyn Fn(DescriptorTable, u32) -> BufferDescriptor) {
        // Entries that the kernel did not ask for are misaligned, which the model refuses.
        let mut heap = vec![1; TABLE_BYTES];
        for (entry, surface) in self.launch.surfaces().enumerate() {
            let (address, bytes) = match surface {
                Surface::Null => (0, 0),
                Surface::Buffer { table, offset } => (buffer(table, offset).address, buffer(table, offset).size as u32),
                Surface::Code { offset, bytes } => (CODE + u64::from(offset), bytes),
                Surface::Data { offset, bytes } => (DATA + u64::from(offset), bytes),
            };
            let offset = heap.len() as u32;
            heap[4 * entry..][..4].copy_from_slice(offset.as_bytes());
            heap.extend(buffer_surface(address, bytes.next_multiple_of(4)));
        }
        self.memory.place(SURFACES, heap);
    }

    fn walk(&mut self, source: &gen9::Dispatch, [width, height, depth]: [u32; 3]) -> Result<(), model::Error> {
        let header = self.launch.header;
        let mut data = vec![0; self.launch.data_bytes()];
        self.launch.write_data(source, &mut data);
        self.memory.place(DATA, data.clone());
        let (cross_thread_data, per_thread_data) =
            data[..self.launch.curbe_bytes()].split_at(header.cross_thread_registers as usize * REGISTER_BYTES);
        let scratch = Scratch { offset: SCRATCH_OFFSET, bytes_per_thread: header.scratch_bytes, slots: header.threads };
        let walker = model::Dispatch {
            bases: Bases {
                general_state: GENERAL_STATE,
                general_state_bytes: 1 << 32,
                surface_state: SURFACES,
                bindless_surface_state: 0,
                instruction: CODE,
            },
            simd_width: header.lanes,
            threads: header.threads,
            right_mask: header.right_mask,
            cross_thread_data,
            per_thread_data,
            barrier: header.has_barrier != 0,
            shared_bytes: if header.shared_bytes == 0 { 0 } else { header.shared_bytes.next_power_of_two().max(1024) },
            scratch: (header.scratch_bytes != 0).then_some(scratch),
            ..model::Dispatch::default()
        };
        let rows = (0..depth).flat_map(|z| (0..height).map(move |y| (y, z)));
        self.simulator.run(&walker, &mut rows.flat_map(|(y, z)| (0..width).map(move |x| [x, y, z])), &mut self.memory)
    }
}
