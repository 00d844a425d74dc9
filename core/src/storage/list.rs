//! A vector of fixed capacity.

#![allow(unsafe_code)]

use core::mem::MaybeUninit;
use core::ops::{Deref, DerefMut};

use super::Exhausted;

/// A growable slice over lent storage, made by [`super::Arena::list`].
pub struct List<'a, T> {
    /// The first `len` items are initialised.
    items: &'a mut [MaybeUninit<T>],
    len: usize,
    name: &'static str,
}

impl<'a, T: Copy> List<'a, T> {
    pub(super) fn new(items: &'a mut [MaybeUninit<T>], name: &'static str) -> Self {
        Self { items, len: 0, name }
    }

    pub fn capacity(&self) -> usize {
        self.items.len()
    }

    #[inline]
    pub fn push(&mut self, item: T) -> Result<(), Exhausted> {
        self.items.get_mut(self.len).ok_or(Exhausted(self.name))?.write(item);
        self.len += 1;
        Ok(())
    }

    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        let last = *self.last()?;
        self.len -= 1;
        Some(last)
    }

    #[inline]
    pub fn extend_from_slice(&mut self, items: &[T]) -> Result<(), Exhausted> {
        let room = self.items[self.len..].get_mut(..items.len()).ok_or(Exhausted(self.name))?;
        room.write_copy_of_slice(items);
        self.len += items.len();
        Ok(())
    }

    pub fn resize(&mut self, len: usize, fill: T) -> Result<(), Exhausted> {
        if len > self.len {
            self.items.get_mut(self.len..len).ok_or(Exhausted(self.name))?.fill(MaybeUninit::new(fill));
        }
        self.len = len;
        Ok(())
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    pub fn into_slice(self) -> &'a mut [T] {
        // SAFETY: the first `len` items are initialised.
        unsafe { self.items[..self.len].assume_init_mut() }
    }
}

impl<T> Deref for List<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: `len` is within the capacity, and the first `len` items are initialised.
        unsafe { self.items.get_unchecked(..self.len).assume_init_ref() }
    }
}

impl<T> DerefMut for List<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: `len` is within the capacity, and the first `len` items are initialised.
        unsafe { self.items.get_unchecked_mut(..self.len).assume_init_mut() }
    }
}
