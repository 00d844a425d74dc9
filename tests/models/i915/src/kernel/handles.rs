//! Things that a program names by small numbers, which start at one and are reused.

use slab::Slab;

use super::uapi::{ENOENT, Result};

pub struct Handles<T>(Slab<T>);

impl<T> Default for Handles<T> {
    fn default() -> Self {
        Self(Slab::new())
    }
}

fn key(handle: u32) -> usize {
    (handle as usize).wrapping_sub(1)
}

impl<T> Handles<T> {
    pub fn insert(&mut self, value: T) -> u32 {
        self.0.insert(value) as u32 + 1
    }

    pub fn get(&mut self, handle: u32) -> Result<&mut T> {
        self.0.get_mut(key(handle)).ok_or(ENOENT)
    }

    pub fn remove(&mut self, handle: u32) -> Result<T> {
        self.0.try_remove(key(handle)).ok_or(ENOENT)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(_, value)| value)
    }
}
