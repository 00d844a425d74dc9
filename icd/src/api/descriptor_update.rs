//! Writing descriptors: directly, through templates, and pushed into a command buffer.

use core::ffi::c_void;

use ash::vk;
use scoria_core::abi::BufferDescriptor;
use scoria_core::command::PushSet;
use zerocopy::IntoBytes;

use super::{Binding, CommandBuffer, DescriptorSet, Device, DynamicBuffer, Kind, PipelineLayout};
use crate::Result;
use crate::allocator::{Array, Callbacks};
use crate::boundary::{Out, chained, slice};
use crate::object::Handle;

pub const MAX_PUSH_DESCRIPTORS: usize = 32;

/// A set's memory and the bindings that describe it. Kernels may be reading other parts of it.
#[derive(Clone, Copy)]
struct Target<'a> {
    memory: *mut u8,
    bindings: &'a [Binding],
}

impl<'a> Target<'a> {
    fn of(set: &'a DescriptorSet) -> Self {
        Self { memory: set.memory, bindings: set.bindings() }
    }

    /// The elements from one onwards. Past the end of a binding they go on in the next.
    fn elements(self, number: u32, mut skip: u32) -> impl Iterator<Item = (Kind, *mut u8)> {
        let is_dense = self.bindings.get(number as usize).is_some_and(|binding| binding.number == number);
        let first =
            if is_dense { number as usize } else { self.bindings.partition_point(|binding| binding.number < number) };
        self.bindings[first..].iter().flat_map(move |binding| {
            let elements = skip..binding.count;
            skip = skip.saturating_sub(binding.count);
            let offset = |element| (binding.offset + element * binding.kind.element_bytes()) as usize;
            elements.map(move |element| (binding.kind, self.memory.wrapping_add(offset(element))))
        })
    }

    /// # Safety
    /// `data` must hold what `entry` describes.
    unsafe fn write(self, entry: &vk::DescriptorUpdateTemplateEntry, data: *const c_void) {
        let kind = Kind::of(entry.descriptor_type);
        let stride = if kind == Kind::InlineBlock { 1 } else { entry.stride };
        let elements = self.elements(entry.dst_binding, entry.dst_array_element).take(entry.descriptor_count as usize);
        for (index, (_, element)) in elements.take_while(|&(found, _)| found == kind).enumerate() {
            // SAFETY: the source is as the caller promises, and the element is of its kind.
            unsafe {
                let source = data.wrapping_byte_add(entry.offset + index * stride);
                let buffer = || {
                    let info = source.cast::<vk::DescriptorBufferInfo>().read_unaligned();
                    DynamicBuffer::new(info.buffer.try_get(), info.offset, info.range)
                };
                match kind {
                    Kind::Buffer => element.cast::<BufferDescriptor>().write(buffer().at(0)),
                    Kind::DynamicBuffer => element.cast::<DynamicBuffer>().write(buffer()),
                    Kind::InlineBlock => element.write(source.cast::<u8>().read()),
                    Kind::Other => return,
                }
            }
        }
    }

    /// # Safety
    /// The pointers in `write` that its type uses must be valid.
    unsafe fn apply(self, write: &vk::WriteDescriptorSet) {
        let entry = vk::DescriptorUpdateTemplateEntry {
            dst_binding: write.dst_binding,
            dst_array_element: write.dst_array_element,
            descriptor_count: write.descriptor_count,
            descriptor_type: write.descriptor_type,
            offset: 0,
            stride: size_of::<vk::DescriptorBufferInfo>(),
        };
        // SAFETY: as the caller promises.
        unsafe {
            let inline = chained::<vk::WriteDescriptorSetInlineUniformBlock>(write.p_next).as_ref();
            let inline = inline.filter(|_| write.descriptor_type == vk::DescriptorType::INLINE_UNIFORM_BLOCK);
            self.write(&entry, inline.map_or(write.p_buffer_info.cast(), |inline| inline.p_data));
        }
    }
}

pub unsafe fn update_descriptor_sets(_: &Device, writes: &[vk::WriteDescriptorSet], copies: &[vk::CopyDescriptorSet]) {
    // SAFETY: valid usage. Elements of one kind have one size.
    unsafe {
        writes.iter().for_each(|write| Target::of(write.dst_set.get()).apply(write));
        for copy in copies {
            let sources = Target::of(copy.src_set.get()).elements(copy.src_binding, copy.src_array_element);
            let destinations = Target::of(copy.dst_set.get()).elements(copy.dst_binding, copy.dst_array_element);
            for ((kind, source), (other_kind, destination)) in
                sources.zip(destinations).take(copy.descriptor_count as usize)
            {
                if kind == other_kind {
                    destination.copy_from(source, kind.element_bytes() as usize);
                }
            }
        }
    }
}

pub struct UpdateTemplate {
    entries: Array<vk::DescriptorUpdateTemplateEntry>,
    /// For a template that pushes.
    bind_point: vk::PipelineBindPoint,
}

impl UpdateTemplate {
    /// # Safety
    /// `data` must hold what the entries describe.
    unsafe fn apply(&self, target: Target, data: *const c_void) {
        // SAFETY: as the caller promises.
        self.entries.iter().for_each(|entry| unsafe { target.write(entry, data) });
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
    set: &DescriptorSet,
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
    if bind_point != vk::PipelineBindPoint::COMPUTE {
        return;
    }
    let pushed = commands.pushed.as_mut_bytes();
    let fits = |size: super::SetSize| size.total_bytes == size.table_bytes && size.total_bytes as usize <= pushed.len();
    let Some(set) = layout.sets.get(index as usize).filter(|set| fits(set.size)) else {
        return log::error!("ignored descriptors pushed to set {index}, whose layout does not allow that");
    };
    update(Target { memory: pushed.as_mut_ptr(), bindings: &set.bindings });
    commands.stream.push_with_tail(PushSet { index: index.into() }, &pushed[..set.size.table_bytes as usize]);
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
