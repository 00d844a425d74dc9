//! What a Gen9 or Gen11 kernel and the batch that runs it agree on.
//!
//! A kernel's code is its instructions, its constant tables, and last a description that [`Launch::of`] reads.
//! It starts at its first byte, does not depend on its address, and is aligned to [`super::KERNEL_ALIGNMENT`].
//!
//! A thread gets its group's id in `r0`, then the cross-thread data, then its own data. The kernel adds
//! [`Dispatch::base_group`] to that id. It sets its own denormal modes, so the interface descriptor must allow that
//! and ask for IEEE floats, rounding to nearest even and no single program flow. It never polls for cancellation,
//! which would cost a message in every round of a loop: work is stopped by closing its context.

use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::{BufferDescriptor, DescriptorTable, MAX_PUSH_CONSTANT_BYTES};

pub const REGISTER_BYTES: usize = 32;
/// The indices above name shared and stateless memory.
pub const MAX_SURFACES: usize = 240;
/// Of one thread.
pub const MAX_SCRATCH_BYTES: u32 = 2 << 20;
/// What the device reports. With no fewer lanes do 1,024 invocations fit a subslice.
pub const SUBGROUP_SIZE: u32 = 32;
pub const MIN_SUBGROUP_SIZE: u32 = 8;

/// A family of execution units.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// Skylake to Comet Lake.
    Skylake,
    /// Broxton and Gemini Lake.
    Broxton,
    /// Ice Lake, Elkhart Lake and Jasper Lake.
    IceLake,
}

impl Part {
    /// Every part has 64-bit integers, if need be as pairs. None has 64-bit atomics on shared memory.
    pub const fn has_doubles(self) -> bool {
        !matches!(self, Self::IceLake)
    }
}

/// All that the code of a kernel depends on, besides its shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub part: Part,
    /// The threads of one subslice, which a group must fit: 32 to 64.
    pub group_threads: u8,
    /// Whether memory keeps its address. If not, all is reached through surfaces, or else the shader is refused.
    pub pinned: bool,
    /// The size that a shader gets if it can see subgroups: 8, 16 or 32. `None` lets the compiler choose.
    pub subgroup_size: Option<u8>,
    /// Whether an access in range must work even beside one that is not, as `robustBufferAccess2` has it.
    /// If not, more neighbouring accesses share a message.
    pub robust: bool,
}

impl Target {
    /// The usual member of a family.
    pub const fn new(part: Part) -> Self {
        let group_threads = if matches!(part, Part::Broxton) { 36 } else { 56 };
        Self { part, group_threads, pinned: true, subgroup_size: Some(SUBGROUP_SIZE as u8), robust: true }
    }
}

/// What an entry of the binding table holds. Each is a RAW buffer surface with its size rounded up to 4 bytes, or a
/// null surface where it has none. The hardware's range check is the only one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Surface {
    Null,
    /// The descriptor `offset` bytes into `table`. An element of an array is listed even if nothing reaches it, so
    /// the application may never have written it.
    Buffer {
        table: DescriptorTable,
        offset: u32,
    },
    /// These bytes of the kernel's code.
    Code {
        offset: u32,
        bytes: u32,
    },
    /// These bytes of what [`Launch::write_data`] wrote.
    Data {
        offset: u32,
        bytes: u32,
    },
}

/// What a 32-bit word of a dispatch's data holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameter {
    Constant(u32),
    /// The word at this byte of the push constants.
    Push(u32),
    BaseGroup(u8),
    GroupCount(u8),
    /// The exact size of the buffer with this descriptor.
    BufferSize {
        table: DescriptorTable,
        offset: u32,
    },
    /// Half of the device address of a table.
    TableAddress {
        table: DescriptorTable,
        high: bool,
    },
}

/// What one walker's data is made from.
#[derive(Clone, Copy)]
pub struct Dispatch<'a> {
    pub push_constants: &'a [u8; MAX_PUSH_CONSTANT_BYTES],
    /// The id of the group that the walker numbers zero.
    pub base_group: [u32; 3],
    /// Of the whole dispatch, however it is cut.
    pub group_count: [u32; 3],
    /// The descriptor at a byte of a table.
    pub buffer: &'a dyn Fn(DescriptorTable, u32) -> BufferDescriptor,
    /// The device address of a table of descriptors. Asked only if [`Launch::reads_tables`].
    pub table_address: &'a dyn Fn(DescriptorTable) -> u64,
}

/// A [`Surface`] or a [`Parameter`] as a description stores it.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Entry([U32; 3]);

const DYNAMIC_TABLE: u32 = u32::MAX;

const fn table_number(table: DescriptorTable) -> u32 {
    match table {
        DescriptorTable::Set(set) => set as u32,
        DescriptorTable::Dynamic => DYNAMIC_TABLE,
    }
}

const fn numbered_table(number: u32) -> DescriptorTable {
    if number == DYNAMIC_TABLE { DescriptorTable::Dynamic } else { DescriptorTable::Set(number as u8) }
}

impl From<Surface> for Entry {
    fn from(surface: Surface) -> Self {
        let words = match surface {
            Surface::Null => [0; 3],
            Surface::Buffer { table, offset } => [1, table_number(table), offset],
            Surface::Code { offset, bytes } => [2, offset, bytes],
            Surface::Data { offset, bytes } => [3, offset, bytes],
        };
        Self(words.map(U32::new))
    }
}

impl From<Parameter> for Entry {
    fn from(parameter: Parameter) -> Self {
        let words = match parameter {
            Parameter::Constant(bits) => [0, bits, 0],
            Parameter::Push(offset) => [1, offset, 0],
            Parameter::BaseGroup(axis) => [2, axis.into(), 0],
            Parameter::GroupCount(axis) => [3, axis.into(), 0],
            Parameter::BufferSize { table, offset } => [4, table_number(table), offset],
            Parameter::TableAddress { table, high } => [5, table_number(table), high.into()],
        };
        Self(words.map(U32::new))
    }
}

impl Entry {
    fn surface(&self) -> Surface {
        match self.0.map(U32::get) {
            [1, table, offset] => Surface::Buffer { table: numbered_table(table), offset },
            [2, offset, bytes] => Surface::Code { offset, bytes },
            [3, offset, bytes] => Surface::Data { offset, bytes },
            _ => Surface::Null,
        }
    }

    fn parameter(&self) -> Parameter {
        match self.0.map(U32::get) {
            [1, offset, _] => Parameter::Push(offset),
            [2, axis, _] => Parameter::BaseGroup(axis as u8),
            [3, axis, _] => Parameter::GroupCount(axis as u8),
            [4, table, offset] => Parameter::BufferSize { table: numbered_table(table), offset },
            [5, table, high] => Parameter::TableAddress { table: numbered_table(table), high: high != 0 },
            [_, bits, _] => Parameter::Constant(bits),
        }
    }
}

/// The last bytes of a kernel's code. Before it stand the surfaces, the parameters and the threads' own data.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Header {
    /// 8, 16 or 32.
    pub lanes: u32,
    /// Of one group.
    pub threads: u32,
    /// The lanes of a group's last thread: the walker's right execution mask.
    pub right_mask: u32,
    /// As the shader declares them, not rounded. The front end's padding may take them a little past its limit.
    pub shared_bytes: u32,
    /// Of one thread: zero, or a power of two from 1 KiB to [`MAX_SCRATCH_BYTES`].
    pub scratch_bytes: u32,
    /// 1 if the interface descriptor must enable the barrier.
    pub has_barrier: u32,
    /// 1 if the kernel reaches memory by device address, so that all which has one must be resident.
    pub uses_addresses: u32,
    pub cross_thread_registers: u32,
    /// Of one thread.
    pub thread_registers: u32,
    pub surface_count: u32,
    /// Eight for each cross-thread register, then those that follow the CURBE and are read through a surface.
    pub parameter_count: u32,
}

/// How to run a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    pub header: Header,
    surfaces: &'a [Entry],
    parameters: &'a [Entry],
    thread_data: &'a [u8],
}

impl<'a> Launch<'a> {
    /// Reads the end of a kernel's code. It is cheap enough to do for every dispatch.
    pub fn of(code: &'a [u8]) -> Option<Self> {
        let (rest, header) = Header::read_from_suffix(code).ok()?;
        let thread_bytes = header.threads as usize * header.thread_registers as usize * REGISTER_BYTES;
        let (rest, thread_data) = rest.split_at(rest.len().checked_sub(thread_bytes)?);
        let (rest, parameters) = <[Entry]>::ref_from_suffix_with_elems(rest, header.parameter_count as usize).ok()?;
        let (_, surfaces) = <[Entry]>::ref_from_suffix_with_elems(rest, header.surface_count as usize).ok()?;
        Some(Self { header, surfaces, parameters, thread_data })
    }

    /// The binding table, in order: at most [`MAX_SURFACES`].
    pub fn surfaces(&self) -> impl ExactSizeIterator<Item = Surface> + Clone + use<'a> {
        self.surfaces.iter().map(Entry::surface)
    }

    pub fn parameters(&self) -> impl ExactSizeIterator<Item = Parameter> + Clone + use<'a> {
        self.parameters.iter().map(Entry::parameter)
    }

    /// Whether the kernel reads descriptors itself, because its buffers do not fit a binding table.
    pub fn reads_tables(&self) -> bool {
        self.parameters().any(|parameter| matches!(parameter, Parameter::TableAddress { .. }))
    }

    /// Where the data holds a `GroupCount` or a `BaseGroup`, for a batch that learns it only as it runs.
    pub fn offset_of(&self, wanted: Parameter) -> Option<usize> {
        self.parameters().position(|parameter| parameter == wanted).map(|word| word * size_of::<u32>())
    }

    /// The first bytes of the data, which the hardware loads: a multiple of [`REGISTER_BYTES`], and perhaps none.
    pub fn curbe_bytes(&self) -> usize {
        self.header.cross_thread_registers as usize * REGISTER_BYTES + self.thread_data.len()
    }

    pub fn data_bytes(&self) -> usize {
        self.parameters.len() * size_of::<u32>() + self.thread_data.len()
    }

    /// Fills the first [`Launch::data_bytes`] of `data`, in order and without reading it.
    pub fn write_data(&self, dispatch: &Dispatch, data: &mut [u8]) {
        let pushed_bytes = self.header.cross_thread_registers as usize * REGISTER_BYTES;
        let (pushed, fetched) = self.parameters.split_at(pushed_bytes / size_of::<u32>());
        let write = |entries: &[Entry], to: &mut [u8]| {
            for (entry, word) in entries.iter().zip(to.as_chunks_mut().0) {
                *word = dispatch.word(entry.parameter()).to_le_bytes();
            }
        };
        write(pushed, data);
        data[pushed_bytes..self.curbe_bytes()].copy_from_slice(self.thread_data);
        write(fetched, &mut data[self.curbe_bytes()..]);
    }
}

impl Dispatch<'_> {
    fn word(&self, parameter: Parameter) -> u32 {
        match parameter {
            Parameter::Constant(bits) => bits,
            Parameter::Push(offset) => {
                let word = self.push_constants.get(offset as usize..).and_then(<[u8]>::first_chunk);
                word.copied().map_or(0, u32::from_le_bytes)
            }
            Parameter::BaseGroup(axis) => self.base_group[usize::from(axis)],
            Parameter::GroupCount(axis) => self.group_count[usize::from(axis)],
            Parameter::BufferSize { table, offset } => (self.buffer)(table, offset).size as u32,
            Parameter::TableAddress { table, high } => ((self.table_address)(table) >> (32 * u32::from(high))) as u32,
        }
    }
}
