//! Descriptor pools and sets. A pool grows as needed, whatever sizes it was created with.
//!
//! Kernels clamp an index to the layout's count, so a binding of variable size has all the elements of its layout too.

use core::mem::MaybeUninit;

use ash::vk;
use scoria_core::abi::{BufferDescriptor, DESCRIPTOR_BYTES};
use scoria_core::command::{Binding, DynamicBuffer, SET_ALIGNMENT, SetSize};

use super::{Device, SetLayout};
use crate::Result;
use crate::allocator::Callbacks;
use crate::boundary::{Out, slice, slice_mut};
use crate::heap::Heap;
use crate::object::{Handle, Headed};

/// The start of a block that also holds the set's memory and its bindings.
pub struct DescriptorSet {
    pub memory: *mut u8,
    pub size: SetSize,
    bindings: *const [Binding],
}

impl DescriptorSet {
    const MEMORY_OFFSET: usize = size_of::<Headed<Self>>().next_multiple_of(SET_ALIGNMENT as usize);

    fn block_bytes(size: SetSize, bindings: &[Binding]) -> usize {
        Self::MEMORY_OFFSET + size.total_bytes as usize + size_of_val(bindings)
    }

    pub fn bindings(&self) -> &[Binding] {
        // SAFETY: they are in the set's own block, and never change.
        unsafe { &*self.bindings }
    }

    pub fn dynamic_buffers(&self) -> &[DynamicBuffer] {
        // SAFETY: they follow the table, and may not be updated while the set is being bound.
        unsafe {
            slice(self.memory.add(self.size.table_bytes as usize).cast(), self.size.dynamic_bytes / DESCRIPTOR_BYTES)
        }
    }
}

pub struct DescriptorPool {
    heap: Heap,
}

impl DescriptorPool {
    fn allocate(&mut self, device: &Device, layout: &SetLayout) -> Result<vk::DescriptorSet> {
        let block = self.heap.allocate_zeroed(device, DescriptorSet::block_bytes(layout.size, &layout.bindings))?;
        // SAFETY: the block has room for the three parts, and each starts at a multiple of a descriptor's size.
        unsafe {
            let memory = block.as_ptr().add(DescriptorSet::MEMORY_OFFSET);
            layout.write_fixed_samplers(memory);
            let address = memory.expose_provenance() as u64;
            for (offset, descriptor) in layout.bindings.iter().filter_map(|binding| binding.inline_descriptor(address))
            {
                memory.add(offset).cast::<BufferDescriptor>().write(descriptor);
            }
            let bindings = memory.add(layout.size.total_bytes as usize).cast::<Binding>();
            bindings.copy_from_nonoverlapping(layout.bindings.as_ptr(), layout.bindings.len());
            let bindings = core::ptr::slice_from_raw_parts(bindings, layout.bindings.len());
            Ok(Handle::place(block.cast(), device.owner(), DescriptorSet { memory, size: layout.size, bindings }))
        }
    }

    /// # Safety
    /// The set must be null or this pool's, and have no further use.
    unsafe fn free(&mut self, handle: vk::DescriptorSet) {
        // SAFETY: as the caller promises.
        unsafe {
            if let Some((block, set)) = handle.pointer().zip(handle.try_get()) {
                self.heap.free(block.cast(), DescriptorSet::block_bytes(set.size, set.bindings()));
            }
        }
    }
}

pub fn create_descriptor_pool(
    device: &Device,
    _: &vk::DescriptorPoolCreateInfo,
    callbacks: Callbacks,
    out: Out<vk::DescriptorPool>,
) -> Result {
    device.create(callbacks, out, DescriptorPool { heap: Heap::new(device.allocator(callbacks)) })
}

destructors!(destroy_descriptor_pool: DescriptorPool);

pub fn reset_descriptor_pool(_: &Device, pool: &mut DescriptorPool, _: vk::DescriptorPoolResetFlags) -> Result {
    pool.heap.reset();
    Ok(())
}

pub unsafe fn allocate_descriptor_sets(
    device: &Device,
    info: &vk::DescriptorSetAllocateInfo,
    out: *mut vk::DescriptorSet,
) -> Result {
    // SAFETY: valid usage.
    unsafe {
        let (pool, layouts) = (info.descriptor_pool.get_mut(), slice(info.p_set_layouts, info.descriptor_set_count));
        let sets = nulled(slice_mut(out, layouts.len()));
        let result = sets
            .iter_mut()
            .zip(layouts)
            .try_for_each(|(set, layout)| pool.allocate(device, layout.get()).map(|new| *set = new));
        result.inspect_err(|_| sets.iter_mut().for_each(|set| pool.free(core::mem::take(set))))
    }
}

/// Fills an array of results with null handles.
pub(super) fn nulled<H: Handle>(out: &mut [MaybeUninit<H>]) -> &mut [H] {
    out.fill(MaybeUninit::new(H::from_raw(0)));
    // SAFETY: every item has just been written.
    unsafe { out.assume_init_mut() }
}

pub unsafe fn free_descriptor_sets(_: &Device, pool: &mut DescriptorPool, sets: &[vk::DescriptorSet]) -> Result {
    // SAFETY: valid usage.
    sets.iter().for_each(|&set| unsafe { pool.free(set) });
    Ok(())
}
