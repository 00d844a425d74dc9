//! Writing descriptors: directly, through templates, and pushed into a command buffer.

use core::ffi::c_void;

use ash::vk;
use scoria_core::abi::BufferDescriptor;
use scoria_core::command::{Binding, DescriptorKind, DynamicBuffer, Elements, SetSize};
use scoria_core::kernels::image::ImageDescriptor;

use super::{BindPoint, CommandBuffer, DescriptorSet, Device, PipelineLayout, Sampler, View, kind_of};
use crate::Result;
use crate::allocator::{Array, Callbacks};
use crate::boundary::{Out, chained, slice};
use crate::object::Handle;
use crate::ownership::Owner;

pub const MAX_PUSH_DESCRIPTORS: usize = 32;

type Entry = vk::DescriptorUpdateTemplateEntry;

fn entry_of(write: &vk::WriteDescriptorSet) -> Entry {
    Entry {
        dst_binding: write.dst_binding,
        dst_array_element: write.dst_array_element,
        descriptor_count: write.descriptor_count,
        descriptor_type: write.descriptor_type,
        offset: 0,
        stride: if is_texel_buffer(write.descriptor_type) {
            size_of::<vk::BufferView>()
        } else {
            size_of::<vk::DescriptorBufferInfo>()
        },
    }
}

const _: () = assert!(size_of::<vk::DescriptorImageInfo>() == size_of::<vk::DescriptorBufferInfo>());

fn is_texel_buffer(kind: vk::DescriptorType) -> bool {
    matches!(kind, vk::DescriptorType::UNIFORM_TEXEL_BUFFER | vk::DescriptorType::STORAGE_TEXEL_BUFFER)
}

/// Handles that the type does not use, and a sampler where that is fixed, may be anything.
///
/// # Safety
/// `source` must be a valid `VkBufferView` or `VkDescriptorImageInfo`, as `given` says, at any alignment.
unsafe fn write_image(
    to: &mut ImageDescriptor,
    kind: DescriptorKind,
    given: vk::DescriptorType,
    source: *const c_void,
    owner: Owner,
) {
    use vk::DescriptorType as Type;
    // SAFETY: as the caller promises.
    unsafe {
        if is_texel_buffer(given) {
            return View::write(owner.get(source.cast::<vk::BufferView>().read_unaligned()), to);
        }
        let info = source.cast::<vk::DescriptorImageInfo>().read_unaligned();
        if given != Type::SAMPLER {
            View::write(owner.get(info.image_view), to);
        }
        if matches!(given, Type::SAMPLER | Type::COMBINED_IMAGE_SAMPLER) && kind != DescriptorKind::FixedSampler {
            (to.sampler, to.states.sampler) = Sampler::part(owner.get(info.sampler));
        }
    }
}

/// # Safety
/// `source` must be a valid `VkDescriptorBufferInfo`, at any alignment.
#[inline(always)]
unsafe fn read_buffer(source: *const c_void, owner: Owner) -> DynamicBuffer {
    // SAFETY: as the caller promises.
    let (info, buffer) = unsafe {
        let info = source.cast::<vk::DescriptorBufferInfo>().read_unaligned();
        (info, owner.get(info.buffer))
    };
    let (address, room) = buffer.map_or((0, 0), |buffer| buffer.clamp(info.offset, vk::WHOLE_SIZE));
    DynamicBuffer::new(address, room, info.range)
}

/// A set's memory and the bindings that describe it. Kernels may be reading other parts of it.
#[derive(Clone, Copy)]
struct Target<'a> {
    memory: *mut u8,
    bindings: &'a [Binding],
    owner: Owner,
}

impl<'a> Target<'a> {
    /// # Safety
    /// The set must be live for `'a`.
    #[inline(always)]
    unsafe fn of(handle: vk::DescriptorSet) -> Self {
        // SAFETY: as the caller promises.
        let (set, owner): (&DescriptorSet, _) = unsafe { (handle.get(), handle.owner().unwrap_or_default()) };
        Self { memory: set.memory, bindings: set.bindings(), owner }
    }

    /// Writes the usual descriptor, one plain buffer, without a search or a call. False for any other.
    ///
    /// # Safety
    /// `data` must hold what `entry` describes.
    #[inline(always)]
    unsafe fn write_buffer(self, entry: &Entry, data: *const c_void) -> bool {
        let is_buffer = entry.descriptor_count == 1 && kind_of(entry.descriptor_type) == DescriptorKind::Buffer;
        let place = is_buffer.then(|| Binding::buffer_at(self.bindings, entry.dst_binding, entry.dst_array_element));
        let Some(Some(offset)) = place else { return false };
        // SAFETY: the source is as the caller promises, and the set has a descriptor there.
        unsafe {
            self.memory
                .add(offset)
                .cast::<BufferDescriptor>()
                .write(read_buffer(data.byte_add(entry.offset), self.owner).at(0))
        };
        true
    }

    /// # Safety
    /// `data` must hold what `entry` describes.
    unsafe fn write(self, entry: &Entry, data: *const c_void) {
        let (wanted, mut source) = (kind_of(entry.descriptor_type), data.wrapping_byte_add(entry.offset));
        let stride = if wanted == DescriptorKind::InlineBlock { 1 } else { entry.stride };
        let parts = Binding::span(self.bindings, entry.dst_binding, entry.dst_array_element, entry.descriptor_count);
        for Elements { kind, offset, count } in parts.take_while(|elements| elements.kind.is_like(wanted)) {
            // SAFETY: the source is as the caller promises, and the elements are of its kind.
            unsafe {
                let start = self.memory.add(offset);
                let buffers = (0..count).map(|index| (index, read_buffer(source.byte_add(index * stride), self.owner)));
                match kind {
                    DescriptorKind::Buffer => buffers
                        .for_each(|(index, buffer)| start.cast::<BufferDescriptor>().add(index).write(buffer.at(0))),
                    DescriptorKind::DynamicBuffer => {
                        buffers.for_each(|(index, buffer)| start.cast::<DynamicBuffer>().add(index).write(buffer))
                    }
                    DescriptorKind::InlineBlock => start.copy_from(source.cast(), count),
                    DescriptorKind::Image | DescriptorKind::FixedSampler => (0..count).for_each(|index| {
                        let to = &mut *start.cast::<ImageDescriptor>().add(index);
                        write_image(to, kind, entry.descriptor_type, source.byte_add(index * stride), self.owner);
                    }),
                }
            }
            source = source.wrapping_byte_add(count.wrapping_mul(stride));
        }
    }

    /// # Safety
    /// The pointers in `write` that its type uses must be valid.
    #[inline]
    unsafe fn apply(self, write: &vk::WriteDescriptorSet) {
        // SAFETY: as the caller promises.
        unsafe {
            if !self.write_buffer(&entry_of(write), write.p_buffer_info.cast()) {
                let inline = || chained::<vk::WriteDescriptorSetInlineUniformBlock>(write.p_next).as_ref();
                let data = match kind_of(write.descriptor_type) {
                    DescriptorKind::InlineBlock => inline().map(|inline| inline.p_data),
                    DescriptorKind::Image if is_texel_buffer(write.descriptor_type) => {
                        Some(write.p_texel_buffer_view.cast())
                    }
                    DescriptorKind::Image => Some(write.p_image_info.cast()),
                    _ => Some(write.p_buffer_info.cast()),
                };
                data.filter(|data| !data.is_null()).inspect(|&data| self.write(&entry_of(write), data));
            }
        }
    }

    /// The kind and place of each element of a span.
    fn each(self, number: u32, first: u32, count: u32) -> impl Iterator<Item = (DescriptorKind, *mut u8)> {
        Binding::span(self.bindings, number, first, count).flat_map(move |Elements { kind, offset, count }| {
            (0..count)
                .map(move |index| (kind, self.memory.wrapping_add(offset + index * kind.element_bytes() as usize)))
        })
    }
}

/// An array as the entry point got it.
type Raw<T> = (*const T, u32);

/// Many programs write each buffer in a call of its own. Setting up the loops would cost more than the write.
#[inline(always)]
pub unsafe fn update_descriptor_sets(
    _: vk::Device,
    writes: Raw<vk::WriteDescriptorSet>,
    copies: Raw<vk::CopyDescriptorSet>,
) {
    // SAFETY: valid usage.
    unsafe {
        if (writes.1, copies.1) != (1, 0) {
            return update_any(writes, copies);
        }
        let write = &*writes.0;
        if !Target::of(write.dst_set).write_buffer(&entry_of(write), write.p_buffer_info.cast()) {
            update_any((write, 1), (core::ptr::null(), 0));
        }
    }
}

#[inline(never)]
unsafe fn update_any(writes: Raw<vk::WriteDescriptorSet>, copies: Raw<vk::CopyDescriptorSet>) {
    // SAFETY: valid usage.
    unsafe {
        slice(writes.0, writes.1).iter().for_each(|write| Target::of(write.dst_set).apply(write));
        slice(copies.0, copies.1).iter().for_each(|copy| copy_descriptors(copy));
    }
}

unsafe fn copy_descriptors(copy: &vk::CopyDescriptorSet) {
    let count = copy.descriptor_count;
    // SAFETY: valid usage. Elements of one kind have one size.
    unsafe {
        let sources = Target::of(copy.src_set).each(copy.src_binding, copy.src_array_element, count);
        let destinations = Target::of(copy.dst_set).each(copy.dst_binding, copy.dst_array_element, count);
        for ((kind, source), (other_kind, destination)) in sources.zip(destinations) {
            if other_kind == DescriptorKind::FixedSampler && kind.is_like(other_kind) {
                let (from, to) = (source.cast::<ImageDescriptor>().read(), &mut *destination.cast::<ImageDescriptor>());
                (to.texels, to.view, to.states.view) = (from.texels, from.view, from.states.view);
            } else if kind.is_like(other_kind) {
                destination.copy_from(source, kind.element_bytes() as usize);
            }
        }
    }
}

pub struct UpdateTemplate {
    entries: Array<Entry>,
    /// For a template that pushes.
    bind_point: vk::PipelineBindPoint,
}

impl UpdateTemplate {
    /// # Safety
    /// `data` must hold what the entries describe.
    unsafe fn apply(&self, target: Target, data: *const c_void) {
        // SAFETY: as the caller promises.
        unsafe {
            self.entries
                .iter()
                .filter(|entry| !target.write_buffer(entry, data))
                .for_each(|entry| target.write(entry, data));
        }
    }
}

pub unsafe fn create_descriptor_update_template(
    device: &Device,
    info: &vk::DescriptorUpdateTemplateCreateInfo,
    callbacks: Callbacks,
    out: Out<vk::DescriptorUpdateTemplate>,
) -> Result {
    // SAFETY: valid usage.
    let entries = unsafe { slice(info.p_descriptor_update_entries, info.descriptor_update_entry_count) };
    let entries = Array::copy_of(device.allocator(callbacks), entries)?;
    device.create(callbacks, out, UpdateTemplate { entries, bind_point: info.pipeline_bind_point })
}

destructors!(destroy_descriptor_update_template: DescriptorUpdateTemplate);

pub unsafe fn update_descriptor_set_with_template(
    _: &Device,
    set: vk::DescriptorSet,
    template: &UpdateTemplate,
    data: *const c_void,
) {
    // SAFETY: valid usage.
    unsafe { template.apply(Target::of(set), data) }
}

/// Lets `update` change the pushed descriptors, and records all of them.
fn push(
    commands: &mut CommandBuffer,
    bind_point: vk::PipelineBindPoint,
    layout: &PipelineLayout,
    index: u32,
    update: impl FnOnce(Target),
) {
    let (point, owner) = (BindPoint::of(bind_point), commands.allocator.owner);
    let pushed = commands.bound.points[point as usize].pushed();
    let fits = |size: SetSize| size.total_bytes == size.table_bytes && size.total_bytes as usize <= pushed.len();
    let Some(set) = layout.sets.get(index as usize).filter(|set| fits(set.size)) else {
        return log::error!("ignored descriptors pushed to set {index}, whose layout does not allow that");
    };
    update(Target { memory: pushed.as_mut_ptr(), bindings: &set.bindings, owner });
    // SAFETY: the pushed descriptors have room for such a set.
    unsafe { set.write_fixed_samplers(pushed.as_mut_ptr()) };
    let table = &raw const pushed[..set.size.table_bytes as usize];
    commands.bind_set(point, index as usize, table);
}

pub unsafe fn cmd_push_descriptor_set(
    commands: &mut CommandBuffer,
    bind_point: vk::PipelineBindPoint,
    layout: &PipelineLayout,
    index: u32,
    writes: &[vk::WriteDescriptorSet],
) {
    // SAFETY: valid usage.
    push(commands, bind_point, layout, index, |target| writes.iter().for_each(|write| unsafe { target.apply(write) }));
}

pub unsafe fn cmd_push_descriptor_set_with_template(
    commands: &mut CommandBuffer,
    template: &UpdateTemplate,
    layout: &PipelineLayout,
    index: u32,
    data: *const c_void,
) {
    // SAFETY: valid usage.
    push(commands, template.bind_point, layout, index, |target| unsafe { template.apply(target, data) });
}
