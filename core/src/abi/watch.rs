//! What a shader that is checked, or that prints, shares with the host. Only a processor in the host runs such code.

use core::sync::atomic::{AtomicU32, AtomicU64};

use super::MAX_BUFFER_RANGE;

/// Buffers with device addresses that the checks can know of at once.
pub const MAX_LIVE_BUFFERS: usize = 1 << 20;
/// What one command buffer can print.
pub const MAX_PRINTED_WORDS: usize = 1 << 24;
/// Addresses that are a multiple of this apart share a cell of [`Board::visits`], and the later access takes it.
pub const VISIT_PERIOD: u64 = 1 << 30;

/// A device's. All zeroes to begin with, and best mapped lazily.
#[repr(C)]
pub struct Board {
    /// Set after a finding or a print.
    pub has_news: AtomicU32,
    /// How many of `live_buffers` have ever been used.
    pub live_count: AtomicU32,
    /// What prints have asked for, which may be more than fits.
    pub printed_words: AtomicU64,
    /// Groups are numbered on from one dispatch to the next. These are the running one's first number, its count, and
    /// the number that a group with the id zero would have.
    pub first_group: AtomicU32,
    pub groups: AtomicU32,
    pub group_zero: AtomicU32,
    /// How often those numbers have wrapped.
    pub era: AtomicU32,
    /// The address and size of each. The size is zero where there is none.
    pub live_buffers: [[AtomicU64; 2]; MAX_LIVE_BUFFERS],
    /// Each print is a [`PRINT_HEADER_WORDS`] header, and [`PRINTED_SCALAR_WORDS`] for each scalar.
    pub prints: [AtomicU32; MAX_PRINTED_WORDS],
    /// For each word of a buffer, who has reached it in the running dispatch. There only if shaders are checked.
    pub visits: [AtomicU64; 0],
}

impl Board {
    pub const VISIT_BYTES: usize = 2 * (VISIT_PERIOD as usize + MAX_BUFFER_RANGE as usize);
}

/// The shader's number, the instruction's position, and the count of scalars.
pub const PRINT_HEADER_WORDS: u32 = 3;
/// The width in bits, and then the bits. A float has the width zero, and is a double.
pub const PRINTED_SCALAR_WORDS: u32 = 3;

/// Of several at one place, the first says most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// The numbers are the index and the length.
    Index,
    /// The offset and the size, in bytes.
    BufferRange,
    SharedRange,
    /// The halves of the address.
    Address,
    /// The offset, and the other invocation's local index. One of 1,024 or more stands for several.
    SharedRace,
    /// The same, where only its subgroup is known.
    SubgroupRace,
    /// The offset, and the other group's number within the dispatch. All bits set stand for several.
    GroupRace,
    /// The offset.
    Unwritten,
    /// The local index of an invocation that did not come.
    Barrier,
}

impl Fault {
    pub const ALL: [Self; 9] = {
        use Fault::*;
        [Index, BufferRange, SharedRange, Address, SharedRace, SubgroupRace, GroupRace, Unwritten, Barrier]
    };

    /// From an instruction's position to the slot of its finding. No instruction that is checked has fewer words.
    pub const fn slot(self) -> u32 {
        match self {
            Self::Index | Self::Barrier | Self::Unwritten => 0,
            Self::BufferRange | Self::SharedRange | Self::Address => 1,
            Self::SharedRace | Self::SubgroupRace | Self::GroupRace => 2,
        }
    }
}

/// The first time that something went wrong at one place. A shader has one for each of its words.
#[repr(C)]
pub struct Finding {
    pub state: AtomicU32,
    /// Where in [`Board::live_buffers`] this place last found its address. It is no part of the finding.
    pub hint: AtomicU32,
    pub fault: AtomicU32,
    pub numbers: [AtomicU32; 2],
    /// The local index and the group's id; the vertex and instance; or the pixel.
    pub who: [AtomicU32; 4],
}

impl Finding {
    /// The states after zero. The first slot, which no instruction has, is `WRITTEN` when any other has become so.
    pub const CLAIMED: u32 = 1;
    pub const WRITTEN: u32 = 3;
}

/// How one shader is watched.
#[derive(Clone, Copy)]
pub struct Watch {
    /// The address of the [`Board`].
    pub board: u64,
    /// Tells its prints from those of other shaders.
    pub number: u32,
    /// The address of its [`Finding`]s, if it is checked.
    pub findings: Option<u64>,
}
