//! All the memory that a session has given its client. Every address from the host is checked against it.

use core::marker::PhantomData;

use crate::platform::{Mapping, Platform};

/// More than Linux lets a process map.
const CAPACITY: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// On either side.
    Data,
    Code,
    /// The session's own, which the host may not name.
    Private,
}

#[derive(Clone, Copy)]
pub struct Region {
    pub start: u64,
    pub bytes: u64,
    pub kind: Kind,
}

impl Region {
    fn end(&self) -> u64 {
        self.start + self.bytes
    }
}

/// In order of address.
pub struct Regions<P: Platform> {
    memory: Mapping<P>,
    len: usize,
    regions: PhantomData<Region>,
}

impl<P: Platform> Regions<P> {
    pub fn new() -> Option<Self> {
        Some(Self { memory: Mapping::new(CAPACITY * size_of::<Region>())?, len: 0, regions: PhantomData })
    }

    fn all(&self) -> &[Region] {
        // SAFETY: the first `len` have been written.
        unsafe { core::slice::from_raw_parts(self.memory.start().cast(), self.len) }
    }

    /// The index of the first region that ends after `address`.
    fn index_of(&self, address: u64) -> usize {
        self.all().partition_point(|region| region.end() <= address)
    }

    pub fn is_full(&self) -> bool {
        self.len == CAPACITY
    }

    pub fn overlaps(&self, start: u64, bytes: u64) -> bool {
        self.all().get(self.index_of(start)).is_some_and(|next| next.start.saturating_sub(start) < bytes)
    }

    /// The region that holds all of a range.
    pub fn around(&self, start: u64, bytes: u64) -> Option<Region> {
        let region = *self.all().get(self.index_of(start))?;
        (region.start <= start && bytes <= region.end() - start).then_some(region)
    }

    /// Adds a region that overlaps no other, to a list that is not full.
    pub fn insert(&mut self, region: Region) {
        assert!(!self.is_full());
        let index = self.index_of(region.start);
        // SAFETY: there is room for one more.
        unsafe {
            let place = self.memory.start().cast::<Region>().add(index);
            place.add(1).copy_from(place, self.len - index);
            place.write(region);
        }
        self.len += 1;
    }

    /// Removes the client's region that starts at `start`.
    pub fn remove(&mut self, start: u64) -> Option<Region> {
        let index = self.index_of(start);
        let region = *self.all().get(index).filter(|region| region.start == start && region.kind != Kind::Private)?;
        self.len -= 1;
        // SAFETY: the later regions move down by one.
        unsafe {
            let place = self.memory.start().cast::<Region>().add(index);
            place.copy_from(place.add(1), self.len - index);
        }
        Some(region)
    }

    pub fn pop(&mut self) -> Option<Region> {
        let last = *self.all().last()?;
        self.len -= 1;
        Some(last)
    }
}
