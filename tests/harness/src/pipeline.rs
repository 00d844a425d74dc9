//! Descriptor sets and compute pipelines.

use std::ffi::CStr;

use ash::prelude::VkResult;
use ash::vk;
use zerocopy::{Immutable, IntoBytes};

use crate::{Gpu, Owned};

type Stages = vk::ShaderStageFlags;

/// The size that every device must support, which every pipeline layout here declares.
const PUSH_CONSTANT_BYTES: u32 = 128;

/// What one binding of a set holds: one descriptor, or an array of them. Only the list that suits its kind is filled.
#[derive(Clone, Default)]
pub struct Binding {
    kind: vk::DescriptorType,
    ranges: Vec<vk::DescriptorBufferInfo>,
    images: Vec<vk::DescriptorImageInfo>,
    texel_views: Vec<vk::BufferView>,
    immutable_samplers: Vec<vk::Sampler>,
    flags: vk::DescriptorBindingFlags,
    /// The layout's count, where that of the set varies.
    upper_bound: Option<u32>,
}

impl Binding {
    pub(crate) fn whole(kind: vk::DescriptorType, buffer: vk::Buffer) -> Self {
        Self {
            kind,
            ranges: vec![vk::DescriptorBufferInfo { buffer, offset: 0, range: vk::WHOLE_SIZE }],
            ..Self::default()
        }
    }

    pub(crate) fn image(kind: vk::DescriptorType, image_view: vk::ImageView, sampler: vk::Sampler) -> Self {
        let image = vk::DescriptorImageInfo { sampler, image_view, image_layout: vk::ImageLayout::GENERAL };
        Self { kind, images: vec![image], ..Self::default() }
    }

    pub(crate) fn texels(kind: vk::DescriptorType, view: vk::BufferView) -> Self {
        Self { kind, texel_views: vec![view], ..Self::default() }
    }

    fn count(&self) -> u32 {
        (self.ranges.len() + self.images.len() + self.texel_views.len()) as u32
    }

    pub(crate) fn write(&self, index: u32) -> vk::WriteDescriptorSet<'_> {
        let write = vk::WriteDescriptorSet::default().dst_binding(index).descriptor_type(self.kind);
        let write = write.buffer_info(&self.ranges).image_info(&self.images).texel_buffer_view(&self.texel_views);
        write.descriptor_count(self.count())
    }

    /// Moves the samplers from the descriptors to the set's layout.
    pub fn immutable(mut self) -> Self {
        self.immutable_samplers = self.images.iter_mut().map(|image| std::mem::take(&mut image.sampler)).collect();
        self
    }

    /// Lets the binding change between recording and submission.
    pub fn update_after_bind(self) -> Self {
        Self { flags: vk::DescriptorBindingFlags::UPDATE_AFTER_BIND, ..self }
    }

    /// Makes the last binding one of variable size, with up to `count` elements in the layout.
    pub fn up_to(self, count: u32) -> Self {
        use vk::DescriptorBindingFlags as Flags;
        let flags = Flags::VARIABLE_DESCRIPTOR_COUNT | Flags::PARTIALLY_BOUND | Flags::UPDATE_AFTER_BIND;
        Self { flags, upper_bound: Some(count), ..self }
    }

    /// One descriptor that names no buffer, image or view.
    pub fn null(kind: vk::DescriptorType) -> Self {
        use vk::DescriptorType as Type;
        match kind {
            Type::UNIFORM_BUFFER | Type::STORAGE_BUFFER => Self::whole(kind, vk::Buffer::null()),
            Type::UNIFORM_TEXEL_BUFFER | Type::STORAGE_TEXEL_BUFFER => Self::texels(kind, vk::BufferView::null()),
            _ => Self::image(kind, vk::ImageView::null(), vk::Sampler::null()),
        }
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
            array.images.extend(element.images);
            array.texel_views.extend(element.texel_views);
            array.immutable_samplers.extend(element.immutable_samplers);
            array
        });
        joined.expect("an empty descriptor array")
    }
}

fn slot((index, binding): (u32, &Binding)) -> vk::DescriptorSetLayoutBinding<'_> {
    let mut slot = vk::DescriptorSetLayoutBinding::default().binding(index).descriptor_type(binding.kind);
    if !binding.immutable_samplers.is_empty() {
        slot = slot.immutable_samplers(&binding.immutable_samplers);
    }
    let stages = match binding.kind {
        vk::DescriptorType::INPUT_ATTACHMENT => Stages::FRAGMENT,
        _ => Stages::COMPUTE | Stages::VERTEX | Stages::FRAGMENT,
    };
    slot.descriptor_count(binding.upper_bound.unwrap_or(binding.count())).stage_flags(stages)
}

/// A descriptor set with its own layout and pool, or only the layout if it is pushed.
pub struct DescriptorSet<'g> {
    pub(crate) handle: vk::DescriptorSet,
    pool: Owned<'g, vk::DescriptorPool>,
    layout: Owned<'g, vk::DescriptorSetLayout>,
}

impl DescriptorSet<'_> {
    /// Points binding `index`, from array element `element` on, at other resources.
    pub fn update(&self, index: u32, element: u32, binding: &Binding) {
        let write = binding.write(index).dst_set(self.handle).dst_array_element(element);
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

/// The entry point, flags and specialisation constants of a pipeline.
#[derive(Default)]
pub struct Specialisation {
    entry_point: Option<&'static CStr>,
    entries: Vec<vk::SpecializationMapEntry>,
    data: Vec<u8>,
    flags: vk::PipelineCreateFlags,
}

impl Specialisation {
    pub fn entry_point(self, name: &'static CStr) -> Self {
        Self { entry_point: Some(name), ..self }
    }

    pub fn flags(self, flags: vk::PipelineCreateFlags) -> Self {
        Self { flags, ..self }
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
    pub(crate) point: vk::PipelineBindPoint,
}

pub(crate) fn stages_at(point: vk::PipelineBindPoint) -> Stages {
    if point == vk::PipelineBindPoint::COMPUTE { Stages::COMPUTE } else { Stages::VERTEX | Stages::FRAGMENT }
}

impl Gpu {
    /// A set whose bindings are numbered from zero.
    pub fn descriptor_set(&self, bindings: &[Binding]) -> DescriptorSet<'_> {
        let slots: Vec<_> = (0..).zip(bindings).map(slot).collect();
        let sizes: Vec<_> = slots
            .iter()
            .map(|slot| vk::DescriptorPoolSize { ty: slot.descriptor_type, descriptor_count: slot.descriptor_count })
            .collect();
        let mut layout_info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&slots);
        let mut pool_info = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
        let flags: Vec<_> = bindings.iter().map(|binding| binding.flags).collect();
        let mut flags_info = vk::DescriptorSetLayoutBindingFlagsCreateInfo::default().binding_flags(&flags);
        if flags.iter().any(|flags| flags.contains(vk::DescriptorBindingFlags::UPDATE_AFTER_BIND)) {
            layout_info.flags = vk::DescriptorSetLayoutCreateFlags::UPDATE_AFTER_BIND_POOL;
            layout_info = layout_info.push_next(&mut flags_info);
            pool_info.flags = vk::DescriptorPoolCreateFlags::UPDATE_AFTER_BIND;
        }
        // SAFETY: the pool has room for exactly one set of this layout.
        let set = unsafe {
            let device = &self.device;
            let layout =
                [device.create_descriptor_set_layout(&layout_info, None).expect("vkCreateDescriptorSetLayout")];
            let pool = device.create_descriptor_pool(&pool_info, None).expect("vkCreateDescriptorPool");
            let count = [bindings.last().map_or(0, Binding::count)];
            let mut count = vk::DescriptorSetVariableDescriptorCountAllocateInfo::default().descriptor_counts(&count);
            let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(&layout);
            let info = info.push_next(&mut count);
            DescriptorSet {
                handle: device.allocate_descriptor_sets(&info).expect("vkAllocateDescriptorSets")[0],
                pool: self.own(pool, ash::Device::destroy_descriptor_pool),
                layout: self.own(layout[0], ash::Device::destroy_descriptor_set_layout),
            }
        };
        for (index, binding) in (0..).zip(bindings) {
            if binding.kind != vk::DescriptorType::SAMPLER || binding.immutable_samplers.is_empty() {
                set.update(index, 0, binding);
            }
        }
        set
    }

    /// For [`crate::Commands::push_set`]. It needs `VK_KHR_push_descriptor`.
    pub fn pushed_set(&self, bindings: &[Binding]) -> DescriptorSet<'_> {
        let slots: Vec<_> = (0..).zip(bindings).map(slot).collect();
        let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&slots);
        let info = info.flags(vk::DescriptorSetLayoutCreateFlags::PUSH_DESCRIPTOR_KHR);
        // SAFETY: the description points into `slots` and `bindings`.
        let layout =
            unsafe { self.device.create_descriptor_set_layout(&info, None) }.expect("vkCreateDescriptorSetLayout");
        DescriptorSet {
            handle: vk::DescriptorSet::null(),
            pool: self.own(vk::DescriptorPool::null(), ash::Device::destroy_descriptor_pool),
            layout: self.own(layout, ash::Device::destroy_descriptor_set_layout),
        }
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
        let point = vk::PipelineBindPoint::COMPUTE;
        let (module, layout) = (self.module(spirv)?, self.pipeline_layout(point, sets)?);
        let constants =
            vk::SpecializationInfo::default().map_entries(&specialisation.entries).data(&specialisation.data);
        let stage = vk::PipelineShaderStageCreateInfo::default()
            .stage(vk::ShaderStageFlags::COMPUTE)
            .module(*module)
            .name(specialisation.entry_point.unwrap_or(c"main"))
            .specialization_info(&constants);
        let info = vk::ComputePipelineCreateInfo::default().stage(stage).layout(*layout);
        let infos = [info.flags(specialisation.flags | vk::PipelineCreateFlags::DISPATCH_BASE)];
        // SAFETY: the module and the layout are alive.
        let created = unsafe { self.device.create_compute_pipelines(vk::PipelineCache::null(), &infos, None) };
        let handle = created.map_err(|(_, error)| error)?[0];
        Ok(Pipeline { handle: self.own(handle, ash::Device::destroy_pipeline), layout, point })
    }

    pub(crate) fn module(&self, spirv: &[u32]) -> VkResult<Owned<'_, vk::ShaderModule>> {
        // SAFETY: the description points into `spirv`.
        let module =
            unsafe { self.device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(spirv), None) }?;
        Ok(self.own(module, ash::Device::destroy_shader_module))
    }

    pub(crate) fn pipeline_layout(
        &self,
        point: vk::PipelineBindPoint,
        sets: &[&DescriptorSet<'_>],
    ) -> VkResult<Owned<'_, vk::PipelineLayout>> {
        let set_layouts: Vec<_> = sets.iter().map(|set| *set.layout).collect();
        let push = [vk::PushConstantRange::default().stage_flags(stages_at(point)).size(PUSH_CONSTANT_BYTES)];
        let info = vk::PipelineLayoutCreateInfo::default().set_layouts(&set_layouts).push_constant_ranges(&push);
        // SAFETY: the set layouts are alive.
        let layout = unsafe { self.device.create_pipeline_layout(&info, None) }?;
        Ok(self.own(layout, ash::Device::destroy_pipeline_layout))
    }
}
