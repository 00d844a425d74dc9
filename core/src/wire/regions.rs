//! A list of ranges of memory, each with a value.

use core::marker::PhantomData;

use crate::platform::{Mapping, Platform};

/// More than Linux lets a process map.
const CAPACITY: usize = 1 << 16;
const ROOM: usize = 2 * CAPACITY;

#[derive(Clone, Copy)]
pub struct Region<K> {
    pub start: u64,
    pub bytes: u64,
    pub kind: K,
}

impl<K> Region<K> {
    fn end(&self) -> u64 {
        self.start + self.bytes
    }
}

/// In order of address. There is room at both ends, since that is where most regions come and go.
pub struct Regions<P: Platform, K> {
    memory: Mapping<P>,
    first: usize,
    len: usize,
    regions: PhantomData<Region<K>>,
}

impl<P: Platform, K: Copy> Regions<P, K> {
    pub fn new() -> Option<Self> {
        Some(Self { memory: Mapping::new(ROOM * size_of::<Region<K>>())?, first: 0, len: 0, regions: PhantomData })
    }

    fn place(&self, index: usize) -> *mut Region<K> {
        self.memory.start().cast::<Region<K>>().wrapping_add(self.first + index)
    }

    fn all(&self) -> &[Region<K>] {
        // SAFETY: the first `len` have been written.
        unsafe { core::slice::from_raw_parts(self.place(0), self.len) }
    }

    /// The caller must not reorder them.
    pub fn all_mut(&mut self) -> &mut [Region<K>] {
        // SAFETY: the first `len` have been written.
        unsafe { core::slice::from_raw_parts_mut(self.place(0), self.len) }
    }

    /// The index of the first region that ends after `address`.
    pub fn index_of(&self, address: u64) -> usize {
        self.all().partition_point(|region| region.end() <= address)
    }

    pub fn is_full(&self) -> bool {
        self.len == CAPACITY
    }

    pub fn overlaps(&self, start: u64, bytes: u64) -> bool {
        self.all().get(self.index_of(start)).is_some_and(|next| next.start.saturating_sub(start) < bytes)
    }

    /// The region that holds all of a range.
    pub fn around(&self, start: u64, bytes: u64) -> Option<Region<K>> {
        let region = *self.all().get(self.index_of(start))?;
        (region.start <= start && bytes <= region.end() - start).then_some(region)
    }

    /// Adds a region that overlaps no other, to a list that is not full.
    pub fn insert(&mut self, region: Region<K>) {
        assert!(!self.is_full());
        let index = self.index_of(region.start);
        // SAFETY: once the list has left the edges, there is room for one more at either end.
        unsafe {
            if self.first == 0 || self.first + self.len == ROOM {
                let old_place = self.place(0);
                self.first = (ROOM - self.len) / 2;
                self.place(0).copy_from(old_place, self.len);
            }
            if index < self.len / 2 {
                self.first -= 1;
                self.place(0).copy_from(self.place(1), index);
            } else {
                self.place(index + 1).copy_from(self.place(index), self.len - index);
            }
            self.place(index).write(region);
        }
        self.len += 1;
    }

    /// Removes the region that starts at `start`.
    pub fn remove(&mut self, start: u64) -> Option<Region<K>> {
        let index = self.index_of(start);
        let region = *self.all().get(index).filter(|region| region.start == start)?;
        self.len -= 1;
        // SAFETY: the regions on the shorter side move in by one.
        unsafe {
            if index < self.len / 2 {
                self.place(1).copy_from(self.place(0), index);
                self.first += 1;
            } else {
                self.place(index).copy_from(self.place(index + 1), self.len - index);
            }
        }
        Some(region)
    }

    pub fn pop(&mut self) -> Option<Region<K>> {
        let last = *self.all().last()?;
        self.len -= 1;
        Some(last)
    }
}
