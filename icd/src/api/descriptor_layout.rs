//! Where a set keeps each binding, and pipeline layouts.
//!
//! A set's memory is the table of buffer descriptors that kernels read, then its dynamic buffers, then the bytes of
//! its inline uniform blocks. Sets and pipeline layouts copy the bindings, so a layout may be destroyed at any time.

use ash::vk;
use scoria_core::abi::{BufferBinding, BufferDescriptor, DescriptorTable, MAX_DESCRIPTOR_SETS, MAX_DYNAMIC_BUFFERS};

use super::Device;
use crate::Result;
use crate::allocator::{Allocator, Array, Callbacks, OUT_OF_MEMORY};
use crate::boundary::{Out, chained, refuse, slice};
use crate::object::Handle;

pub const DESCRIPTOR_BYTES: u32 = size_of::<BufferDescriptor>() as u32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Buffer,
    DynamicBuffer,
    /// Its elements are bytes.
    InlineBlock,
    /// Images, samplers and texel buffers, which no shader can use. They take no room.
    Other,
}

impl Kind {
    pub fn of(kind: vk::DescriptorType) -> Self {
        use vk::DescriptorType as Type;
        match kind {
            Type::UNIFORM_BUFFER | Type::STORAGE_BUFFER => Self::Buffer,
            Type::UNIFORM_BUFFER_DYNAMIC | Type::STORAGE_BUFFER_DYNAMIC => Self::DynamicBuffer,
            Type::INLINE_UNIFORM_BLOCK => Self::InlineBlock,
            _ => Self::Other,
        }
    }

    pub fn element_bytes(self) -> u32 {
        match self {
            Self::Buffer | Self::DynamicBuffer => DESCRIPTOR_BYTES,
            Self::InlineBlock => 1,
            Self::Other => 0,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Binding {
    pub number: u32,
    pub kind: Kind,
    /// At least one.
    pub count: u32,
    /// Of the elements in the set's memory.
    pub offset: u32,
    /// Of what kernels read: in the set's table, or among its dynamic buffers.
    pub table_offset: u32,
}

#[derive(Clone, Copy, Default)]
pub struct SetSize {
    pub table_bytes: u32,
    pub dynamic_bytes: u32,
    pub total_bytes: u32,
}

pub struct SetLayout {
    /// In order of number.
    pub bindings: Array<Binding>,
    pub size: SetSize,
    /// Whether a descriptor that a shader names may still refer to a destroyed buffer.
    pub is_partially_bound: bool,
}

fn is_supported(device: &Device, bindings: &[vk::DescriptorSetLayoutBinding]) -> bool {
    // An inline block counts as the descriptors that would fill it.
    let descriptors = bindings.iter().map(|binding| match Kind::of(binding.descriptor_type) {
        Kind::InlineBlock => 1 + u64::from(binding.descriptor_count / DESCRIPTOR_BYTES),
        _ => binding.descriptor_count.into(),
    });
    descriptors.sum::<u64>() <= device.physical.capabilities.max_set_descriptors.into()
}

impl SetLayout {
    fn new(
        allocator: Allocator,
        described: &[vk::DescriptorSetLayoutBinding],
        is_partially_bound: bool,
    ) -> Result<Self> {
        let bindings = described.iter().filter(|binding| binding.descriptor_count > 0).map(|binding| Binding {
            number: binding.binding,
            kind: Kind::of(binding.descriptor_type),
            count: binding.descriptor_count,
            offset: 0,
            table_offset: 0,
        });
        let mut bindings = Array::collect(allocator, bindings)?;
        bindings.sort_unstable_by_key(|binding| binding.number);

        let append =
            |end: &mut u32, bytes: u32| core::mem::replace(end, *end + bytes.next_multiple_of(DESCRIPTOR_BYTES));
        let mut size = SetSize::default();
        for binding in bindings.iter_mut() {
            binding.table_offset = match binding.kind {
                Kind::Buffer => append(&mut size.table_bytes, binding.count * DESCRIPTOR_BYTES),
                Kind::DynamicBuffer => append(&mut size.dynamic_bytes, binding.count * DESCRIPTOR_BYTES),
                Kind::InlineBlock => append(&mut size.table_bytes, DESCRIPTOR_BYTES),
                Kind::Other => 0,
            };
        }
        size.total_bytes = size.table_bytes + size.dynamic_bytes;
        for binding in bindings.iter_mut() {
            binding.offset = match binding.kind {
                Kind::Buffer | Kind::Other => binding.table_offset,
                Kind::DynamicBuffer => size.table_bytes + binding.table_offset,
                Kind::InlineBlock => append(&mut size.total_bytes, binding.count),
            };
        }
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
        let bindings = &self.sets.get(set as usize)?.bindings;
        let Binding { kind, count, table_offset: offset, .. } =
            bindings[bindings.binary_search_by_key(&number, |binding| binding.number).ok()?];
        let table = DescriptorTable::Set(set as u8);
        match kind {
            Kind::Buffer => Some(BufferBinding { table, offset, count }),
            Kind::InlineBlock => Some(BufferBinding { table, offset, count: 1 }),
            Kind::DynamicBuffer => Some(BufferBinding {
                table: DescriptorTable::Dynamic,
                offset: self.dynamic_offset(set as usize) + offset,
                count,
            }),
            Kind::Other => None,
        }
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
