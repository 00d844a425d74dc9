//! Host memory for objects. It honours `VkAllocationCallbacks`, and running out is an error rather than an abort.

use core::alloc::Layout;
use core::ffi::c_void;
use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;

use ash::vk;
use scoria_core::command::Storage;

use crate::Result;
use crate::ownership::Owner;

pub const OUT_OF_MEMORY: vk::Result = vk::Result::ERROR_OUT_OF_HOST_MEMORY;

pub type Callbacks<'a> = Option<&'a vk::AllocationCallbacks<'a>>;

#[derive(Clone, Copy, Default)]
pub struct Allocator {
    user_data: usize,
    allocate: vk::PFN_vkAllocationFunction,
    free: vk::PFN_vkFreeFunction,
    scope: vk::SystemAllocationScope,
    /// Of the objects that are made with it.
    pub owner: Owner,
}

impl Allocator {
    /// The allocator for a child object: its own callbacks if it has any, or else these.
    pub fn child(self, callbacks: Callbacks, scope: vk::SystemAllocationScope) -> Self {
        callbacks.map_or(Self { scope, ..self }, |callbacks| Self {
            user_data: callbacks.p_user_data.expose_provenance(),
            allocate: callbacks.pfn_allocation,
            free: callbacks.pfn_free,
            scope,
            owner: self.owner,
        })
    }

    fn user_data(&self) -> *mut c_void {
        core::ptr::with_exposed_provenance_mut(self.user_data)
    }

    /// Room for `count` items, of which there is at least one.
    pub fn allocate<T>(&self, count: usize) -> Result<NonNull<T>> {
        let layout = Layout::array::<T>(count).ok().filter(|layout| layout.size() > 0).ok_or(OUT_OF_MEMORY)?;
        // SAFETY: the size is not zero, and the callback is the application's for just this.
        let memory = unsafe {
            match self.allocate {
                Some(allocate) => allocate(self.user_data(), layout.size(), layout.align(), self.scope).cast(),
                None => std::alloc::alloc(layout).cast(),
            }
        };
        NonNull::new(memory).ok_or(OUT_OF_MEMORY)
    }

    /// # Safety
    /// A compatible allocator must have given `memory` for the same `count`.
    pub unsafe fn free<T>(&self, memory: NonNull<T>, count: usize) {
        // SAFETY: as the caller promises, so the layout is the one that was allocated.
        unsafe {
            match self.free {
                Some(free) => free(self.user_data(), memory.as_ptr().cast()),
                None => std::alloc::dealloc(memory.as_ptr().cast(), Layout::array::<T>(count).unwrap_unchecked()),
            }
        }
    }
}

/// A vector that grows through an [`Allocator`].
pub struct Array<T> {
    items: NonNull<T>,
    len: usize,
    capacity: usize,
    allocator: Allocator,
}

impl<T> Array<T> {
    pub fn new(allocator: Allocator) -> Self {
        Self { items: NonNull::dangling(), len: 0, capacity: 0, allocator }
    }

    pub fn collect(allocator: Allocator, items: impl IntoIterator<Item = T>) -> Result<Self> {
        let mut array = Self::new(allocator);
        let mut items = items.into_iter();
        array.reserve(items.size_hint().1.unwrap_or(0))?;
        items.try_for_each(|item| array.push(item))?;
        Ok(array)
    }

    pub fn copy_of(allocator: Allocator, items: &[T]) -> Result<Self>
    where
        T: Copy,
    {
        let mut array = Self::new(allocator);
        array.reserve(items.len())?;
        // SAFETY: there is room for the items.
        unsafe { array.items.as_ptr().copy_from_nonoverlapping(items.as_ptr(), items.len()) };
        array.len = items.len();
        Ok(array)
    }

    #[inline]
    pub fn reserve(&mut self, count: usize) -> Result {
        if count <= self.capacity - self.len { Ok(()) } else { self.reallocate(count) }
    }

    #[cold]
    fn reallocate(&mut self, count: usize) -> Result {
        let capacity = self.len.saturating_add(count).max(2 * self.capacity);
        let items = self.allocator.allocate(capacity)?;
        // SAFETY: the new memory has room for the items, which the old array then forgets.
        unsafe { items.copy_from_nonoverlapping(self.items, self.len) };
        *self = Self { items, len: core::mem::take(&mut self.len), capacity, allocator: self.allocator };
        Ok(())
    }

    pub fn push(&mut self, item: T) -> Result {
        self.reserve(1)?;
        // SAFETY: there is room for one more.
        unsafe { self.items.add(self.len).write(item) };
        self.len += 1;
        Ok(())
    }

    pub fn pop(&mut self) -> Option<T> {
        self.len = self.len.checked_sub(1)?;
        // SAFETY: the item was the last, and no longer counts.
        Some(unsafe { self.items.add(self.len).read() })
    }
}

impl<T> Deref for Array<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the first `len` items are initialised.
        unsafe { core::slice::from_raw_parts(self.items.as_ptr(), self.len) }
    }
}

impl<T> DerefMut for Array<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the first `len` items are initialised.
        unsafe { core::slice::from_raw_parts_mut(self.items.as_ptr(), self.len) }
    }
}

impl<T> Drop for Array<T> {
    fn drop(&mut self) {
        if self.capacity > 0 {
            // SAFETY: the array owns its items and their memory.
            unsafe {
                core::ptr::drop_in_place::<[T]>(&mut **self);
                self.allocator.free(self.items, self.capacity);
            }
        }
    }
}

impl Storage for Array<u64> {
    fn grow(&mut self, len: usize) {
        // Short steps leave the rest of the capacity untouched.
        const FIRST_STEP: usize = 64;
        const LONGEST_STEP: usize = 1024;
        let count = len.saturating_sub(self.len).max(self.len.clamp(FIRST_STEP, LONGEST_STEP));
        if self.reserve(count).is_ok() {
            // SAFETY: there is room for the words.
            unsafe { self.items.add(self.len).write_bytes(0, count) };
            self.len += count;
        }
    }
}
