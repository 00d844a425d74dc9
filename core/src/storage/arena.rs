//! A bump allocator over lent bytes.

#![allow(unsafe_code)]

use core::mem::MaybeUninit;

use super::{Exhausted, List};

/// Hands out typed slices of lent bytes. Nothing is freed singly: [`Arena::scope`] frees in bulk.
pub struct Arena<'a> {
    free: &'a mut [MaybeUninit<u8>],
}

impl<'a> Arena<'a> {
    pub fn new(bytes: &'a mut [MaybeUninit<u8>]) -> Self {
        Self { free: bytes }
    }

    pub fn remaining(&self) -> usize {
        self.free.len()
    }

    /// An arena over the free bytes, all of which come back when it is dropped.
    pub fn scope(&mut self) -> Arena<'_> {
        Arena { free: self.free }
    }

    pub fn at_most(self, bytes: usize) -> Self {
        let bytes = bytes.min(self.free.len());
        Self { free: &mut self.free[..bytes] }
    }

    /// An empty list. Its memory is touched only as it fills, so a generous capacity is cheap.
    pub fn list<T: Copy>(&mut self, capacity: usize, name: &'static str) -> Result<List<'a, T>, Exhausted> {
        Ok(List::new(self.reserve(capacity, name)?, name))
    }

    /// A list for a worst case that is seldom near: it takes at most an eighth of what is left.
    pub fn list_up_to<T: Copy>(&mut self, capacity: usize, name: &'static str) -> Result<List<'a, T>, Exhausted> {
        self.list(capacity.min(self.remaining() / 8 / size_of::<T>()), name)
    }

    /// `len` copies of `fill`.
    pub fn slice<T: Copy>(&mut self, len: usize, fill: T, name: &'static str) -> Result<&'a mut [T], Exhausted> {
        let mut list = self.list(len, name)?;
        list.resize(len, fill)?;
        Ok(list.into_slice())
    }

    fn reserve<T>(&mut self, len: usize, name: &'static str) -> Result<&'a mut [MaybeUninit<T>], Exhausted> {
        let padding = self.free.as_ptr().addr().wrapping_neg() % align_of::<T>();
        let bytes = len.checked_mul(size_of::<T>()).and_then(|bytes| bytes.checked_add(padding));
        let bytes = bytes.filter(|&bytes| bytes <= self.free.len()).ok_or(Exhausted(name))?;
        let (taken, rest) = core::mem::take(&mut self.free).split_at_mut(bytes);
        self.free = rest;
        // SAFETY: after the padding, `taken` is aligned for `T`, holds `len` of them and is borrowed by nobody else.
        Ok(unsafe { core::slice::from_raw_parts_mut(taken[padding..].as_mut_ptr().cast(), len) })
    }
}
