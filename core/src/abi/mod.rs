//! What the host, the engine and generated code agree on.

pub mod draw;
pub mod gen9;
pub mod raster;
mod uses;
pub mod watch;

use core::ops::Range;

pub use uses::{DescriptorUse, Touch, Uses};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

pub const MAX_DESCRIPTOR_SETS: usize = 8;
/// Dynamic uniform and storage buffers in one pipeline layout, together.
pub const MAX_DYNAMIC_BUFFERS: usize = 32;
pub const MAX_PUSH_CONSTANT_BYTES: usize = 256;
/// Generated code treats offsets as signed 32-bit numbers, so no bound range is longer.
pub const MAX_BUFFER_RANGE: u32 = 1 << 31;
/// The unit in which the host, a card and a GPU all map memory.
pub const PAGE_BYTES: u64 = 4 << 10;
/// Bytes before and after every allocation of device memory that generated code may read and ignore.
pub const MEMORY_PADDING: usize = 64;
/// Alignment of a kernel's code and of its scratch memory.
pub const KERNEL_ALIGNMENT: usize = 64;
/// IMCI shaders count on every [`BufferDescriptor::address`] being a multiple of this.
pub const IMCI_BUFFER_ALIGNMENT: u64 = 64;
/// Where a card maps the host's memory, and nothing else. No locked instruction works there.
pub const HOST_MEMORY: Range<u64> = 1 << 45..1 << 46;
/// Of the table of locks that atomics on [`HOST_MEMORY`] take: one to a cache line, chosen by the address.
pub const HOST_LOCK_BYTES: usize = 64 << 10;

/// A uniform or storage buffer as a descriptor set holds it. All zeroes is an empty buffer.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct BufferDescriptor {
    pub address: u64,
    /// At most [`MAX_BUFFER_RANGE`].
    pub size: u64,
}

pub const DESCRIPTOR_BYTES: u32 = size_of::<BufferDescriptor>() as u32;
/// An image, a texel buffer or a sampler takes this many [`BufferDescriptor`]s of a set.
pub const BUFFERS_PER_IMAGE: u32 = 4;

/// Where the [`BufferDescriptor`]s of one binding are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BufferBinding {
    pub table: DescriptorTable,
    /// Bytes from the start of the table to the first descriptor; the others follow it directly.
    pub offset: u32,
    /// At least one.
    pub count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DescriptorTable {
    /// The memory of this set.
    Set(u8),
    /// [`KernelArguments::dynamic_buffers`].
    Dynamic,
}

/// What every invocation of one dispatch shares. It does not change while the dispatch runs.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct KernelArguments {
    /// The address of an `AtomicU32`. Once it is not zero, loops end early.
    pub cancel_flag: u64,
    /// On a card, the address of [`HOST_LOCK_BYTES`] that were zero to begin with, aligned to a cache line.
    pub host_locks: u64,
    pub group_count: [u32; 3],
    pub padding: u32,
    /// The address of each set's memory. A kernel may read any binding that it names, on any path.
    pub sets: [u64; MAX_DESCRIPTOR_SETS],
    pub push_constants: [u8; MAX_PUSH_CONSTANT_BYTES],
    /// With the dynamic offsets applied.
    pub dynamic_buffers: [BufferDescriptor; MAX_DYNAMIC_BUFFERS],
}

/// Neighbouring groups of one row of a dispatch. Ids include the dispatch's base.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct GroupRun {
    pub first: [u32; 3],
    /// Groups along x; at least one.
    pub count: u32,
    /// One if no other thread runs the dispatch, so that atomics need no lock. Otherwise zero.
    pub is_alone: u32,
}

/// The start of a kernel's machine code. It sets its own floating-point state and restores the caller's.
///
/// `scratch` is the running thread's own, with any content.
pub type KernelEntry =
    unsafe extern "sysv64" fn(arguments: *const KernelArguments, run: *const GroupRun, scratch: *mut u8);

/// What the engine needs to know to run a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelInfo {
    pub group_size: [u32; 3],
    /// Mostly never touched, so best mapped lazily.
    pub scratch_bytes: u64,
    /// A rough upper bound in cycles for one group; `None` where a loop hides it.
    pub group_cost: Option<u32>,
    /// Runs whose length is a multiple of this fill every lane.
    pub groups_per_vector: u16,
    /// Whether it has atomics that take a lock unless [`GroupRun::is_alone`].
    pub locks: bool,
}

impl KernelInfo {
    /// Of a kernel that needs no scratch memory, and whose cost is unknown.
    pub const fn new(group_size: [u32; 3]) -> Self {
        Self { group_size, scratch_bytes: 0, group_cost: None, groups_per_vector: 1, locks: false }
    }
}

/// The form of a kernel's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isa {
    /// With BW, DQ and VL, and all that `Avx2` needs.
    Avx512,
    /// With FMA, F16C, BMI1, BMI2, LZCNT and POPCNT.
    Avx2,
    /// Knights Corner.
    Imci,
    /// Intel's execution units. Of a `KernelInfo` only the group's size applies: see [`gen9::Launch`].
    Gen9(gen9::Target),
    /// Data for `ir::interpreter::run`.
    Interpreter { subgroup_size: u32 },
}

impl Isa {
    /// Where the size can be chosen at all, `None` leaves that to the compiler.
    pub fn with_subgroup_size(self, size: Option<u32>) -> Self {
        match self {
            Self::Gen9(target) => Self::Gen9(gen9::Target { subgroup_size: size.map(|size| size as u8), ..target }),
            _ => self,
        }
    }

    pub const fn subgroup_size(self) -> u32 {
        match self {
            Self::Avx512 | Self::Imci => 16,
            Self::Avx2 => 8,
            Self::Gen9(gen9::Target { subgroup_size: Some(size), .. }) => size as u32,
            Self::Gen9(_) => gen9::SUBGROUP_SIZE,
            Self::Interpreter { subgroup_size } => subgroup_size,
        }
    }
}
