//! What a kernel does with its buffers, so that a card can tell which it may read from a copy.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::{DescriptorTable, KERNEL_ALIGNMENT, MAX_DESCRIPTOR_SETS};

/// Ordered, so that the greatest of several accesses stands for all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u16)]
pub enum Touch {
    /// Read, and nothing may write it during the dispatch.
    Constant,
    /// Read, and perhaps written under another name.
    Read,
    /// Written, or read in a race with writers.
    Live,
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct DescriptorUse {
    /// Bytes from the start of the table.
    pub offset: u32,
    table: u16,
    touch: u16,
}

impl DescriptorUse {
    pub fn table(&self) -> DescriptorTable {
        let is_set = usize::from(self.table) < MAX_DESCRIPTOR_SETS;
        if is_set { DescriptorTable::Set(self.table as u8) } else { DescriptorTable::Dynamic }
    }

    pub fn touch(&self) -> Touch {
        [Touch::Constant, Touch::Read].into_iter().find(|&touch| touch as u16 == self.touch).unwrap_or(Touch::Live)
    }
}

/// It stands before a kernel's code on a card.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Uses {
    /// In a group.
    pub invocations: u32,
    /// Not zero if memory that is not listed may be [`Touch::Live`].
    reaches_anywhere: u32,
    count: u64,
    descriptors: [DescriptorUse; Self::CAPACITY],
}

const _: () = assert!(size_of::<Uses>().is_multiple_of(KERNEL_ALIGNMENT));

impl Uses {
    pub const CAPACITY: usize = 62;
    /// True of every kernel.
    pub const UNKNOWN: Self = Self { reaches_anywhere: 1, ..Self::none(1) };

    pub const fn none(invocations: u32) -> Self {
        let descriptors = [DescriptorUse { offset: 0, table: 0, touch: 0 }; _];
        Self { invocations, reaches_anywhere: 0, count: 0, descriptors }
    }

    pub fn descriptors(&self) -> &[DescriptorUse] {
        &self.descriptors[..Self::CAPACITY.min(self.count as usize)]
    }

    pub fn reaches_anywhere(&self) -> bool {
        self.reaches_anywhere != 0
    }

    /// Adds an access to memory that no listed descriptor is known to name. Reads need no record: they go in place.
    pub fn add_anywhere(&mut self, touch: Touch) {
        self.reaches_anywhere |= u32::from(touch == Touch::Live);
    }

    pub fn add(&mut self, table: DescriptorTable, offset: u32, touch: Touch) {
        let table = match table {
            DescriptorTable::Set(set) => set.into(),
            DescriptorTable::Dynamic => u16::MAX,
        };
        let known = self.descriptors().iter().position(|known| (known.table, known.offset) == (table, offset));
        let index = known.unwrap_or(self.count as usize);
        let Some(entry) = self.descriptors.get_mut(index) else { return self.add_anywhere(touch) };
        *entry = DescriptorUse { offset, table, touch: entry.touch.max(touch as u16) };
        self.count += u64::from(known.is_none());
    }
}
