//! A first-in, first-out list that grows.

use core::marker::PhantomData;

use crate::platform::{Mapping, Platform};
use crate::storage::Exhausted;

const FIRST_CAPACITY: usize = 64;

/// Items are numbered from one as they are pushed. Its owner empties it before dropping it.
pub struct Backlog<P: Platform, T> {
    memory: Option<Mapping<P>>,
    /// A power of two, or zero.
    capacity: usize,
    popped: u64,
    pushed: u64,
    items: PhantomData<T>,
}

impl<P: Platform, T> Backlog<P, T> {
    pub const fn new() -> Self {
        Self { memory: None, capacity: 0, popped: 0, pushed: 0, items: PhantomData }
    }

    /// Makes room for `count` more items.
    pub fn reserve(&mut self, count: usize) -> Result<(), Exhausted> {
        let needed = self.count() + count;
        if needed > self.capacity {
            let capacity = needed.next_power_of_two().max(FIRST_CAPACITY);
            let memory = Mapping::new(capacity * size_of::<T>()).ok_or(Exhausted("submissions"))?;
            let larger = Self { memory: Some(memory), capacity, ..*self };
            for position in self.popped..self.pushed {
                // SAFETY: the item moves from a full slot to an empty one, and the old memory is then unmapped.
                unsafe { larger.slot(position).write(self.slot(position).read()) };
            }
            *self = larger;
        }
        Ok(())
    }

    /// Adds an item for which room was reserved.
    pub fn push(&mut self, item: T) {
        assert!(self.count() < self.capacity);
        // SAFETY: the list is not full, so the slot exists and is empty.
        unsafe { self.slot(self.pushed).write(item) };
        self.pushed += 1;
    }

    pub fn pop(&mut self) -> Option<T> {
        (self.popped < self.pushed).then(|| {
            self.popped += 1;
            // SAFETY: the slot was full, and now counts as empty.
            unsafe { self.slot(self.popped - 1).read() }
        })
    }

    /// The items with their numbers, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (u64, &T)> {
        // SAFETY: these slots are full.
        (self.popped..self.pushed).map(|position| (position + 1, unsafe { &*self.slot(position) }))
    }

    pub fn get(&self, number: u64) -> Option<&T> {
        // SAFETY: the slot is full.
        (self.popped < number && number <= self.pushed).then(|| unsafe { &*self.slot(number - 1) })
    }

    pub fn count(&self) -> usize {
        (self.pushed - self.popped) as usize
    }

    pub fn last_popped(&self) -> u64 {
        self.popped
    }

    pub fn last_pushed(&self) -> u64 {
        self.pushed
    }

    fn slot(&self, position: u64) -> *mut T {
        let start = self.memory.as_ref().map_or(core::ptr::null_mut(), Mapping::start);
        start.cast::<T>().wrapping_add(position as usize & (self.capacity - 1))
    }
}
