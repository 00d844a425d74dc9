//! Set layouts and pipeline layouts. Sets and pipeline layouts copy the bindings, so a layout may be destroyed at once.

use core::ops::Range;

use ash::vk;
use scoria_core::abi::{
    BufferBinding, DESCRIPTOR_BYTES, MAX_DESCRIPTOR_SETS, MAX_DYNAMIC_BUFFERS, MAX_PUSH_CONSTANT_BYTES,
};
use scoria_core::command::{Binding, DescriptorKind, SetSize};
use scoria_core::kernels::image::{ImageBinding, ImageDescriptor};

use super::{Device, Sampler, SamplerPart};
use crate::Result;
use crate::allocator::{Allocator, Array, Callbacks, OUT_OF_MEMORY};
use crate::boundary::{Out, chained, refuse, slice};
use crate::object::Handle;

pub fn kind_of(kind: vk::DescriptorType) -> DescriptorKind {
    use vk::DescriptorType as Type;
    match kind {
        Type::UNIFORM_BUFFER | Type::STORAGE_BUFFER => DescriptorKind::Buffer,
        Type::UNIFORM_BUFFER_DYNAMIC | Type::STORAGE_BUFFER_DYNAMIC => DescriptorKind::DynamicBuffer,
        Type::INLINE_UNIFORM_BLOCK => DescriptorKind::InlineBlock,
        _ => DescriptorKind::Image,
    }
}

pub struct SetLayout {
    pub bindings: Array<Binding>,
    pub size: SetSize,
    /// Whether a descriptor that a shader names may still refer to a destroyed buffer.
    pub is_partially_bound: bool,
    /// Whether it may change while work that names it is pending.
    pub may_change_while_pending: bool,
    /// The offset of each descriptor whose sampler is fixed, and that sampler.
    fixed_samplers: Array<(usize, SamplerPart)>,
}

/// What some bindings leave of a set's limit. `None` if they exceed it.
fn room_left<'a>(
    device: &Device,
    bindings: impl IntoIterator<Item = &'a vk::DescriptorSetLayoutBinding<'a>>,
) -> Option<u32> {
    let weights = bindings.into_iter().map(|binding| kind_of(binding.descriptor_type).weight(binding.descriptor_count));
    device.adapter().capabilities.max_set_descriptors.checked_sub(weights.sum::<u64>().try_into().ok()?)
}

/// The bindings, and the flags of each if it has any.
///
/// # Safety
/// The pointers in `info` must be valid.
unsafe fn bindings_of<'a>(
    info: &'a vk::DescriptorSetLayoutCreateInfo,
) -> (&'a [vk::DescriptorSetLayoutBinding<'a>], &'a [vk::DescriptorBindingFlags]) {
    // SAFETY: as the caller promises.
    unsafe {
        let flags = chained::<vk::DescriptorSetLayoutBindingFlagsCreateInfo>(info.p_next).as_ref();
        let flags = flags.map_or(&[][..], |flags| slice(flags.p_binding_flags, flags.binding_count));
        (slice(info.p_bindings, info.binding_count), flags)
    }
}

/// # Safety
/// The binding must be valid.
unsafe fn fixed_samplers<'a>(binding: &vk::DescriptorSetLayoutBinding<'a>) -> &'a [vk::Sampler] {
    use vk::DescriptorType as Type;
    // For other types the pointer may be anything.
    let has_samplers = matches!(binding.descriptor_type, Type::SAMPLER | Type::COMBINED_IMAGE_SAMPLER);
    // SAFETY: as the caller promises.
    if has_samplers { unsafe { slice(binding.p_immutable_samplers, binding.descriptor_count) } } else { &[] }
}

impl SetLayout {
    /// # Safety
    /// The bindings must be valid.
    unsafe fn new(
        allocator: Allocator,
        described: &[vk::DescriptorSetLayoutBinding],
        flags: vk::DescriptorBindingFlags,
    ) -> Result<Self> {
        // SAFETY: as the caller promises.
        let samplers =
            |binding| unsafe { fixed_samplers(binding).iter().map(|sampler| Sampler::part(sampler.try_get())) };
        let bindings = described.iter().filter_map(|binding| {
            let kind = if samplers(binding).len() > 0 {
                DescriptorKind::FixedSampler
            } else {
                kind_of(binding.descriptor_type)
            };
            Binding::new(binding.binding, kind, binding.descriptor_count)
        });
        let mut bindings = Array::collect(allocator, bindings)?;
        let size = Binding::lay_out(&mut bindings);
        let fixed = described.iter().flat_map(|binding| {
            let first = Binding::locate_images(&bindings, binding.binding).map_or(0, |(offset, _)| offset as usize);
            (first..).step_by(size_of::<ImageDescriptor>()).zip(samplers(binding))
        });
        Ok(Self {
            fixed_samplers: Array::collect(allocator, fixed)?,
            bindings,
            size,
            is_partially_bound: flags.contains(vk::DescriptorBindingFlags::PARTIALLY_BOUND),
            may_change_while_pending: flags.contains(vk::DescriptorBindingFlags::UPDATE_UNUSED_WHILE_PENDING),
        })
    }

    fn copy(&self, allocator: Allocator) -> Result<Self> {
        let (bindings, fixed_samplers) =
            (Array::copy_of(allocator, &self.bindings)?, Array::copy_of(allocator, &self.fixed_samplers)?);
        Ok(Self { bindings, fixed_samplers, ..*self })
    }

    /// # Safety
    /// `memory` must be that of a set of this layout.
    pub unsafe fn write_fixed_samplers(&self, memory: *mut u8) {
        for &(offset, part) in self.fixed_samplers.iter() {
            // SAFETY: as the caller promises, there is such a descriptor there.
            let descriptor = unsafe { &mut *memory.add(offset).cast::<ImageDescriptor>() };
            (descriptor.sampler, descriptor.states.sampler) = part;
        }
    }
}

pub unsafe fn create_descriptor_set_layout(
    device: &Device,
    info: &vk::DescriptorSetLayoutCreateInfo,
    callbacks: Callbacks,
    out: Out<vk::DescriptorSetLayout>,
) -> Result {
    // SAFETY: valid usage.
    let (bindings, flags) = unsafe { bindings_of(info) };
    if room_left(device, bindings).is_none() {
        return refuse(OUT_OF_MEMORY, "a descriptor set layout has more than maxPerSetDescriptors");
    }
    let flags = flags.iter().fold(vk::DescriptorBindingFlags::empty(), |all, &flags| all | flags);
    // SAFETY: valid usage.
    device.create(callbacks, out, unsafe { SetLayout::new(device.allocator(callbacks), bindings, flags) }?)
}

pub unsafe fn get_descriptor_set_layout_support(
    device: &Device,
    info: &vk::DescriptorSetLayoutCreateInfo,
    out: &mut vk::DescriptorSetLayoutSupport,
) {
    // SAFETY: valid usage.
    let (bindings, flags) = unsafe { bindings_of(info) };
    out.supported = room_left(device, bindings).is_some().into();
    let variable = flags.iter().position(|flags| flags.contains(vk::DescriptorBindingFlags::VARIABLE_DESCRIPTOR_COUNT));
    let most = variable.and_then(|index| {
        let room = room_left(device, bindings[..index].iter().chain(&bindings[index + 1..]))?;
        Some(match kind_of(bindings[index].descriptor_type) {
            DescriptorKind::InlineBlock => {
                (room.checked_sub(1)? * DESCRIPTOR_BYTES).min(device.adapter().capabilities.max_inline_uniform_bytes)
            }
            _ => room,
        })
    });
    // SAFETY: valid usage.
    if let Some(out) = unsafe { chained::<vk::DescriptorSetVariableDescriptorCountLayoutSupport>(out.p_next).as_mut() }
    {
        out.max_variable_descriptor_count = most.unwrap_or(0);
    }
}

pub struct PipelineLayout {
    pub sets: Array<SetLayout>,
    /// From the first byte that any range declares to the last.
    pub push_constants: Range<u64>,
}

impl PipelineLayout {
    /// A set that is `None` is empty.
    pub fn new<'a>(allocator: Allocator, given: impl Iterator<Item = Option<&'a SetLayout>>) -> Result<Self> {
        let mut sets = Array::new(allocator);
        for set in given {
            // SAFETY: there are no bindings.
            let empty = || unsafe { SetLayout::new(allocator, &[], Default::default()) };
            sets.push(set.map_or_else(empty, |set| set.copy(allocator))?)?;
        }
        Ok(Self { sets, push_constants: 0..0 })
    }

    pub fn image_binding(&self, set: u32, number: u32) -> Option<ImageBinding> {
        let (offset, count) = Binding::locate_images(&self.sets.get(set as usize)?.bindings, number)?;
        Some(ImageBinding { set: set as u8, offset, count })
    }

    /// Where the dynamic buffers of `set` start among those of the layout, in bytes.
    pub fn dynamic_offset(&self, set: usize) -> u32 {
        self.sets.iter().take(set).map(|set| set.size.dynamic_bytes).sum()
    }

    pub fn buffer_binding(&self, set: u32, number: u32) -> Option<BufferBinding> {
        Binding::locate(&self.sets.get(set as usize)?.bindings, set as u8, number, self.dynamic_offset(set as usize))
    }
}

pub unsafe fn create_pipeline_layout(
    device: &Device,
    info: &vk::PipelineLayoutCreateInfo,
    callbacks: Callbacks,
    out: Out<vk::PipelineLayout>,
) -> Result {
    if info.set_layout_count as usize > MAX_DESCRIPTOR_SETS {
        return refuse(OUT_OF_MEMORY, format_args!("a pipeline layout has more than {MAX_DESCRIPTOR_SETS} sets"));
    }
    // SAFETY: valid usage.
    let sets = unsafe { slice(info.p_set_layouts, info.set_layout_count).iter().map(|set| set.try_get()) };
    // SAFETY: valid usage.
    let ranges = unsafe { slice(info.p_push_constant_ranges, info.push_constant_range_count) }.iter();
    let ranges = ranges.map(|range| u64::from(range.offset)..u64::from(range.offset) + u64::from(range.size));
    let push_constants = ranges.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end)).unwrap_or(0..0);
    if push_constants.end > MAX_PUSH_CONSTANT_BYTES as u64 {
        let cause = format_args!("a pipeline layout has more than {MAX_PUSH_CONSTANT_BYTES} bytes of push constants");
        return refuse(OUT_OF_MEMORY, cause);
    }
    let layout = PipelineLayout { push_constants, ..PipelineLayout::new(device.allocator(callbacks), sets)? };
    if (layout.dynamic_offset(MAX_DESCRIPTOR_SETS) / DESCRIPTOR_BYTES) as usize > MAX_DYNAMIC_BUFFERS {
        return refuse(
            OUT_OF_MEMORY,
            format_args!("a pipeline layout has more than {MAX_DYNAMIC_BUFFERS} dynamic buffers"),
        );
    }
    device.create(callbacks, out, layout)
}

destructors!(destroy_descriptor_set_layout: DescriptorSetLayout, destroy_pipeline_layout: PipelineLayout);
