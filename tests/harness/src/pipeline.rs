//! Descriptor sets and compute pipelines.

use std::ffi::CStr;

use ash::prelude::VkResult;
use ash::vk;
use zerocopy::{Immutable, IntoBytes};

use crate::{Gpu, Owned};

/// The size that every device must support, which every pipeline layout here declares.
const PUSH_CONSTANT_BYTES: u32 = 128;

/// What one binding of a set holds: one buffer range, or an array of them.
#[derive(Clone)]
pub struct Binding {
    kind: vk::DescriptorType,
    ranges: Vec<vk::DescriptorBufferInfo>,
}

impl Binding {
    pub(crate) fn whole(kind: vk::DescriptorType, buffer: vk::Buffer) -> Self {
        Self { kind, ranges: vec![vk::DescriptorBufferInfo { buffer, offset: 0, range: vk::WHOLE_SIZE }] }
    }

    /// Binds only `size` bytes from `offset`.
    pub fn range(mut self, offset: u64, size: u64) -> Self {
        self.ranges[0] = self.ranges[0].offset(offset).range(size);
        self
    }

    /// Makes the binding take a dynamic offset.
    pub fn dynamic(mut self) -> Self {
        self.kind = match self.kind {
            vk::DescriptorType::UNIFORM_BUFFER => vk::DescriptorType::UNIFORM_BUFFER_DYNAMIC,
            _ => vk::DescriptorType::STORAGE_BUFFER_DYNAMIC,
        };
        self
    }

    /// Joins bindings of one kind into a descriptor array.
    pub fn array(elements: impl IntoIterator<Item = Self>) -> Self {
        let joined = elements.into_iter().reduce(|mut array, element| {
            array.ranges.extend(element.ranges);
            array
        });
        joined.expect("an empty descriptor array")
    }
}

/// A descriptor set with its own layout and pool.
pub struct DescriptorSet<'g> {
    pub(crate) handle: vk::DescriptorSet,
    pool: Owned<'g, vk::DescriptorPool>,
    layout: Owned<'g, vk::DescriptorSetLayout>,
}

impl DescriptorSet<'_> {
    /// Points binding `index`, from array element `element` on, at other buffers.
    pub fn update(&self, index: u32, element: u32, binding: &Binding) {
        let place = vk::WriteDescriptorSet::default().dst_set(self.handle).dst_binding(index);
        let write = place.dst_array_element(element).descriptor_type(binding.kind).buffer_info(&binding.ranges);
        // SAFETY: the set is alive, and `write` points into `binding`.
        unsafe { self.pool.gpu.device.update_descriptor_sets(&[write], &[]) };
    }

    /// Copies the first `count` descriptors of binding `index` from another set.
    pub fn copy_from(&self, source: &Self, index: u32, count: u32) {
        let from = vk::CopyDescriptorSet::default().src_set(source.handle).src_binding(index);
        let copy = from.dst_set(self.handle).dst_binding(index).descriptor_count(count);
        // SAFETY: both sets are alive.
        unsafe { self.pool.gpu.device.update_descriptor_sets(&[], &[copy]) };
    }
}

/// The entry point and the specialisation constants of a pipeline.
#[derive(Default)]
pub struct Specialisation {
    entry_point: Option<&'static CStr>,
    entries: Vec<vk::SpecializationMapEntry>,
    data: Vec<u8>,
}

impl Specialisation {
    pub fn entry_point(self, name: &'static CStr) -> Self {
        Self { entry_point: Some(name), ..self }
    }

    pub fn constant(mut self, constant_id: u32, value: impl IntoBytes + Immutable) -> Self {
        let (offset, size) = (self.data.len() as u32, size_of_val(&value));
        self.entries.push(vk::SpecializationMapEntry { constant_id, offset, size });
        self.data.extend(value.as_bytes());
        self
    }
}

pub struct Pipeline<'g> {
    pub(crate) handle: Owned<'g, vk::Pipeline>,
    pub(crate) layout: Owned<'g, vk::PipelineLayout>,
}

impl Gpu {
    /// A set whose bindings are numbered from zero.
    pub fn descriptor_set(&self, bindings: &[Binding]) -> DescriptorSet<'_> {
        let slot = |(index, binding): (u32, &Binding)| {
            let slot = vk::DescriptorSetLayoutBinding::default().binding(index).descriptor_type(binding.kind);
            slot.descriptor_count(binding.ranges.len() as u32).stage_flags(vk::ShaderStageFlags::COMPUTE)
        };
        let slots: Vec<_> = (0..).zip(bindings).map(slot).collect();
        let sizes: Vec<_> = slots
            .iter()
            .map(|slot| vk::DescriptorPoolSize { ty: slot.descriptor_type, descriptor_count: slot.descriptor_count })
            .collect();
        let layout_info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&slots);
        let pool_info = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
        // SAFETY: the pool has room for exactly one set of this layout.
        let set = unsafe {
            let device = &self.device;
            let layout =
                [device.create_descriptor_set_layout(&layout_info, None).expect("vkCreateDescriptorSetLayout")];
            let pool = device.create_descriptor_pool(&pool_info, None).expect("vkCreateDescriptorPool");
            let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(&layout);
            DescriptorSet {
                handle: device.allocate_descriptor_sets(&info).expect("vkAllocateDescriptorSets")[0],
                pool: self.own(pool, ash::Device::destroy_descriptor_pool),
                layout: self.own(layout[0], ash::Device::destroy_descriptor_set_layout),
            }
        };
        (0..).zip(bindings).for_each(|(index, binding)| set.update(index, 0, binding));
        set
    }

    /// A pipeline for sets laid out as `sets` are.
    pub fn pipeline(&self, spirv: &[u32], sets: &[&DescriptorSet<'_>]) -> Pipeline<'_> {
        self.try_pipeline(spirv, sets, &Specialisation::default()).expect("the driver refused the shader")
    }

    pub fn try_pipeline(
        &self,
        spirv: &[u32],
        sets: &[&DescriptorSet<'_>],
        specialisation: &Specialisation,
    ) -> VkResult<Pipeline<'_>> {
        let module_info = vk::ShaderModuleCreateInfo::default().code(spirv);
        // SAFETY: `module_info` points into `spirv`.
        let module = unsafe { self.device.create_shader_module(&module_info, None) }?;
        let module = self.own(module, ash::Device::destroy_shader_module);

        let set_layouts: Vec<_> = sets.iter().map(|set| *set.layout).collect();
        let push =
            [vk::PushConstantRange::default().stage_flags(vk::ShaderStageFlags::COMPUTE).size(PUSH_CONSTANT_BYTES)];
        let layout_info = vk::PipelineLayoutCreateInfo::default().set_layouts(&set_layouts).push_constant_ranges(&push);
        // SAFETY: the set layouts are alive.
        let layout = unsafe { self.device.create_pipeline_layout(&layout_info, None) }?;
        let layout = self.own(layout, ash::Device::destroy_pipeline_layout);

        let constants =
            vk::SpecializationInfo::default().map_entries(&specialisation.entries).data(&specialisation.data);
        let stage = vk::PipelineShaderStageCreateInfo::default()
            .stage(vk::ShaderStageFlags::COMPUTE)
            .module(*module)
            .name(specialisation.entry_point.unwrap_or(c"main"))
            .specialization_info(&constants);
        let info = vk::ComputePipelineCreateInfo::default().stage(stage).layout(*layout);
        let infos = [info.flags(vk::PipelineCreateFlags::DISPATCH_BASE)];
        // SAFETY: the module and the layout are alive.
        let created = unsafe { self.device.create_compute_pipelines(vk::PipelineCache::null(), &infos, None) };
        let handle = created.map_err(|(_, error)| error)?[0];
        Ok(Pipeline { handle: self.own(handle, ash::Device::destroy_pipeline), layout })
    }
}
