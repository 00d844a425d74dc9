//! Set layouts and pipeline layouts. Sets and pipeline layouts copy the bindings, so a layout may be destroyed at once.

use ash::vk;
use scoria_core::abi::{BufferBinding, MAX_DESCRIPTOR_SETS, MAX_DYNAMIC_BUFFERS};
use scoria_core::command::{Binding, DESCRIPTOR_BYTES, DescriptorKind, SetSize};

use super::Device;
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
        _ => DescriptorKind::Other,
    }
}

pub struct SetLayout {
    pub bindings: Array<Binding>,
    pub size: SetSize,
    /// Whether a descriptor that a shader names may still refer to a destroyed buffer.
    pub is_partially_bound: bool,
}

fn is_supported(device: &Device, bindings: &[vk::DescriptorSetLayoutBinding]) -> bool {
    let descriptors = bindings.iter().map(|binding| kind_of(binding.descriptor_type).weight(binding.descriptor_count));
    descriptors.sum::<u64>() <= device.adapter().capabilities.max_set_descriptors.into()
}

impl SetLayout {
    fn new(
        allocator: Allocator,
        described: &[vk::DescriptorSetLayoutBinding],
        is_partially_bound: bool,
    ) -> Result<Self> {
        let bindings = described.iter().filter_map(|binding| {
            Binding::new(binding.binding, kind_of(binding.descriptor_type), binding.descriptor_count)
        });
        let mut bindings = Array::collect(allocator, bindings)?;
        let size = Binding::lay_out(&mut bindings);
        Ok(Self { bindings, size, is_partially_bound })
    }
}

pub unsafe fn create_descriptor_set_layout(
    device: &Device,
    info: &vk::DescriptorSetLayoutCreateInfo,
    callbacks: Callbacks,
    out: Out<vk::DescriptorSetLayout>,
) -> Result {
    // SAFETY: valid usage.
    let bindings = unsafe { slice(info.p_bindings, info.binding_count) };
    if !is_supported(device, bindings) {
        return refuse(OUT_OF_MEMORY, "a descriptor set layout has more than maxPerSetDescriptors");
    }
    // SAFETY: valid usage.
    let flags = unsafe {
        let flags = chained::<vk::DescriptorSetLayoutBindingFlagsCreateInfo>(info.p_next).as_ref();
        flags.map_or(&[][..], |flags| slice(flags.p_binding_flags, flags.binding_count))
    };
    let is_partially_bound = flags.iter().any(|flags| flags.contains(vk::DescriptorBindingFlags::PARTIALLY_BOUND));
    device.create(callbacks, out, SetLayout::new(device.allocator(callbacks), bindings, is_partially_bound)?)
}

pub unsafe fn get_descriptor_set_layout_support(
    device: &Device,
    info: &vk::DescriptorSetLayoutCreateInfo,
    out: &mut vk::DescriptorSetLayoutSupport,
) {
    // SAFETY: valid usage.
    unsafe {
        out.supported = is_supported(device, slice(info.p_bindings, info.binding_count)).into();
        if let Some(variable) = chained::<vk::DescriptorSetVariableDescriptorCountLayoutSupport>(out.p_next).as_mut() {
            variable.max_variable_descriptor_count = 0;
        }
    }
}

pub struct PipelineLayout {
    pub sets: Array<SetLayout>,
}

impl PipelineLayout {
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
    let allocator = device.allocator(callbacks);
    let mut layout = PipelineLayout { sets: Array::new(allocator) };
    // SAFETY: valid usage.
    for set in unsafe { slice(info.p_set_layouts, info.set_layout_count).iter().map(|set| set.try_get()) } {
        let (bindings, size, is_partially_bound) =
            set.map_or_else(Default::default, |set| (&*set.bindings, set.size, set.is_partially_bound));
        layout.sets.push(SetLayout { bindings: Array::copy_of(allocator, bindings)?, size, is_partially_bound })?;
    }
    if (layout.dynamic_offset(MAX_DESCRIPTOR_SETS) / DESCRIPTOR_BYTES) as usize > MAX_DYNAMIC_BUFFERS {
        return refuse(
            OUT_OF_MEMORY,
            format_args!("a pipeline layout has more than {MAX_DYNAMIC_BUFFERS} dynamic buffers"),
        );
    }
    device.create(callbacks, out, layout)
}

destructors!(destroy_descriptor_set_layout: DescriptorSetLayout, destroy_pipeline_layout: PipelineLayout);
