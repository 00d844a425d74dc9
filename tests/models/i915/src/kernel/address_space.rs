//! Where objects lie in a context's address space.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

pub const ADDRESS_SPACE: u64 = 1 << 48;

pub type SharedSpace = Arc<Mutex<AddressSpace>>;

/// Copies bit 47 into the bits above it.
pub fn canonical(address: u64) -> u64 {
    ((address << 16) as i64 >> 16) as u64
}

#[derive(Default)]
pub struct AddressSpace {
    ranges: FxHashMap<u32, Range<u64>>,
    /// The end and the handle of the object at each address.
    starts: BTreeMap<u64, (u64, u32)>,
}

impl AddressSpace {
    pub fn range_of(&self, handle: u32) -> Option<Range<u64>> {
        self.ranges.get(&handle).cloned()
    }

    pub fn bind(&mut self, handle: u32, range: Range<u64>) {
        self.starts.insert(range.start, (range.end, handle));
        self.ranges.insert(handle, range);
    }

    pub fn unbind(&mut self, handle: u32) {
        if let Some(range) = self.ranges.remove(&handle) {
            self.starts.remove(&range.start);
        }
    }

    /// An object that overlaps the range.
    pub fn occupant(&self, range: &Range<u64>) -> Option<u32> {
        let (_, &(end, handle)) = self.starts.range(..range.end).next_back()?;
        (end > range.start).then_some(handle)
    }

    /// The lowest free range within `bounds`.
    pub fn find_room(&self, size: u64, alignment: u64, bounds: Range<u64>) -> Option<Range<u64>> {
        let mut start = bounds.start.next_multiple_of(alignment);
        for (&taken, &(end, _)) in &self.starts {
            if taken >= start + size {
                break;
            }
            start = start.max(end.next_multiple_of(alignment));
        }
        (start + size <= bounds.end).then_some(start..start + size)
    }
}
