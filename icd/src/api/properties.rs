//! The physical device's identity and limits.

use core::ffi::c_char;

use ash::vk;
use scoria_core::abi::{MAX_DESCRIPTOR_SETS, MAX_DYNAMIC_BUFFERS, MAX_PUSH_CONSTANT_BYTES};
use scoria_core::caps::{Capabilities, Features, matrix_size};
use scoria_core::kernels::image::{MAX_ANISOTROPY, MAX_LOD_BIAS, SUBTEXEL_BITS};
use scoria_os_linux::host;

use super::format::{MAX_IMAGE_SIZE, MAX_LAYERS, MAX_VOLUME_SIZE, SAMPLE_COUNTS, max_buffer_texels};
use super::{IMPORT_ALIGNMENT, MAX_PUSH_DESCRIPTORS, PhysicalDevice, drawing_limits};
use crate::Result;
use crate::backend::MEMORY_ALIGNMENT;
use crate::boundary::{Listing, Out, chain, chained};
use crate::generated::properties;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Inline uniform blocks in a stage or a layout.
const MAX_INLINE_BLOCKS: u32 = 256;
const MAX_VIEWS: u32 = 16;

/// The properties of each core version after 1.0.
pub struct Summaries {
    pub v11: vk::PhysicalDeviceVulkan11Properties<'static>,
    pub v12: vk::PhysicalDeviceVulkan12Properties<'static>,
    pub v13: vk::PhysicalDeviceVulkan13Properties<'static>,
}

/// `parts` joined, cut short or padded with zeroes.
fn padded<const N: usize>(parts: &[&str]) -> [u8; N] {
    let mut bytes = parts.iter().flat_map(|part| part.bytes()).take(N - 1);
    core::array::from_fn(|_| bytes.next().unwrap_or(0))
}

fn c_string<const N: usize>(parts: &[&str]) -> [c_char; N] {
    padded(parts).map(|byte| byte as c_char)
}

impl PhysicalDevice {
    pub(super) fn properties(&self) -> vk::PhysicalDeviceProperties {
        let adapter = &self.adapter;
        let mut version = VERSION.split('.').map(|number| number.parse().unwrap_or(0));
        let [major, minor, patch] = core::array::from_fn(|_| version.next().unwrap_or(0));
        vk::PhysicalDeviceProperties {
            api_version: adapter.api_version,
            driver_version: vk::make_api_version(0, major, minor, patch),
            vendor_id: adapter.vendor_id,
            device_id: adapter.device_id,
            device_type: adapter.device_type,
            device_name: c_string(&[&adapter.name]),
            pipeline_cache_uuid: padded(&[VERSION, host::isa::name(adapter.isa), "scoria"]),
            limits: self.limits(),
            sparse_properties: vk::PhysicalDeviceSparseProperties::default(),
        }
    }

    fn limits(&self) -> vk::PhysicalDeviceLimits {
        let descriptors = self.adapter.capabilities.max_set_descriptors;
        let Capabilities { max_stage_resources: resources, max_stage_images: images, .. } = self.adapter.capabilities;
        let samples = SAMPLE_COUNTS;
        vk::PhysicalDeviceLimits {
            max_uniform_buffer_range: self.adapter.capabilities.max_buffer_range,
            max_storage_buffer_range: self.adapter.capabilities.max_buffer_range,
            max_push_constants_size: MAX_PUSH_CONSTANT_BYTES as u32,
            max_memory_allocation_count: self.adapter.max_allocations,
            max_sampler_allocation_count: 1 << 20,
            buffer_image_granularity: 1,
            max_bound_descriptor_sets: MAX_DESCRIPTOR_SETS as u32,
            max_per_stage_descriptor_samplers: images,
            max_per_stage_descriptor_uniform_buffers: resources,
            max_per_stage_descriptor_storage_buffers: resources,
            max_per_stage_descriptor_sampled_images: images,
            max_per_stage_descriptor_storage_images: images,
            max_per_stage_descriptor_input_attachments: resources,
            max_per_stage_resources: resources,
            max_descriptor_set_samplers: descriptors,
            max_descriptor_set_uniform_buffers: descriptors,
            max_descriptor_set_uniform_buffers_dynamic: MAX_DYNAMIC_BUFFERS as u32 / 2,
            max_descriptor_set_storage_buffers: descriptors,
            max_descriptor_set_storage_buffers_dynamic: MAX_DYNAMIC_BUFFERS as u32 / 2,
            max_descriptor_set_sampled_images: descriptors,
            max_descriptor_set_storage_images: descriptors,
            max_descriptor_set_input_attachments: descriptors,
            max_compute_shared_memory_size: self.adapter.capabilities.max_shared_bytes,
            max_compute_work_group_count: self.adapter.capabilities.max_group_count,
            max_compute_work_group_invocations: self.adapter.capabilities.max_invocations,
            max_compute_work_group_size: self.adapter.capabilities.max_group_size,
            min_memory_map_alignment: MEMORY_ALIGNMENT as usize,
            min_texel_buffer_offset_alignment: self.adapter.buffer_alignment,
            min_uniform_buffer_offset_alignment: self.adapter.buffer_alignment,
            min_storage_buffer_offset_alignment: self.adapter.buffer_alignment,
            timestamp_compute_and_graphics: vk::TRUE,
            timestamp_period: self.adapter.timestamp_nanoseconds,
            discrete_queue_priorities: 2,
            optimal_buffer_copy_offset_alignment: MEMORY_ALIGNMENT,
            optimal_buffer_copy_row_pitch_alignment: MEMORY_ALIGNMENT,
            non_coherent_atom_size: MEMORY_ALIGNMENT,

            max_image_dimension1_d: MAX_IMAGE_SIZE,
            max_image_dimension2_d: MAX_IMAGE_SIZE,
            max_image_dimension3_d: MAX_VOLUME_SIZE,
            max_image_dimension_cube: MAX_IMAGE_SIZE,
            max_image_array_layers: MAX_LAYERS,
            max_texel_buffer_elements: max_buffer_texels(&self.adapter.capabilities),
            sub_texel_precision_bits: SUBTEXEL_BITS,
            mipmap_precision_bits: SUBTEXEL_BITS,
            max_sampler_lod_bias: MAX_LOD_BIAS,
            max_sampler_anisotropy: MAX_ANISOTROPY,
            min_texel_offset: -32,
            max_texel_offset: 31,
            min_texel_gather_offset: -32,
            max_texel_gather_offset: 31,
            framebuffer_color_sample_counts: samples,
            framebuffer_depth_sample_counts: samples,
            framebuffer_stencil_sample_counts: samples,
            framebuffer_no_attachments_sample_counts: samples,
            sampled_image_color_sample_counts: samples,
            sampled_image_integer_sample_counts: samples,
            sampled_image_depth_sample_counts: samples,
            sampled_image_stencil_sample_counts: samples,
            storage_image_sample_counts: samples,
            ..self.drawing_limits()
        }
    }

    fn vulkan11(&self) -> vk::PhysicalDeviceVulkan11Properties<'static> {
        use vk::SubgroupFeatureFlags as Ops;
        let optional = Ops::VOTE
            | Ops::ARITHMETIC
            | Ops::BALLOT
            | Ops::SHUFFLE
            | Ops::SHUFFLE_RELATIVE
            | Ops::CLUSTERED
            | Ops::QUAD
            | Ops::ROTATE_KHR
            | Ops::ROTATE_CLUSTERED_KHR;
        let has_optional = self.adapter.capabilities.features.contains(Features::SUBGROUP_OPERATIONS);
        vk::PhysicalDeviceVulkan11Properties {
            device_uuid: padded(&[&self.adapter.identity]),
            driver_uuid: padded(&["scoria ", VERSION]),
            subgroup_size: self.adapter.isa.subgroup_size(),
            subgroup_supported_stages: self.stages(),
            subgroup_quad_operations_in_all_stages: (has_optional && self.adapter.draws()).into(),
            subgroup_supported_operations: if has_optional { Ops::BASIC | optional } else { Ops::BASIC },
            point_clipping_behavior: vk::PointClippingBehavior::ALL_CLIP_PLANES,
            max_multiview_view_count: MAX_VIEWS,
            max_multiview_instance_index: (1 << 27) - 1,
            max_per_set_descriptors: self.adapter.capabilities.max_set_descriptors,
            max_memory_allocation_size: self.adapter.max_allocation_bytes,
            ..Default::default()
        }
    }

    fn vulkan12(&self) -> vk::PhysicalDeviceVulkan12Properties<'static> {
        let descriptors = self.adapter.capabilities.max_set_descriptors;
        let Capabilities { max_stage_resources: resources, max_stage_images: images, .. } = self.adapter.capabilities;
        let exact_floats = self.adapter.capabilities.features.contains(Features::EXACT_FLOATS).into();
        vk::PhysicalDeviceVulkan12Properties {
            driver_name: c_string(&["Scoria"]),
            driver_info: c_string(&["Scoria ", VERSION]),
            conformance_version: self.instance().settings.conformance_version,
            filter_minmax_single_component_formats: vk::TRUE,
            filter_minmax_image_component_mapping: vk::TRUE,
            denorm_behavior_independence: vk::ShaderFloatControlsIndependence::ALL,
            rounding_mode_independence: vk::ShaderFloatControlsIndependence::ALL,
            shader_signed_zero_inf_nan_preserve_float16: exact_floats,
            shader_signed_zero_inf_nan_preserve_float32: exact_floats,
            shader_signed_zero_inf_nan_preserve_float64: exact_floats,
            shader_denorm_preserve_float16: exact_floats,
            shader_denorm_preserve_float32: exact_floats,
            shader_denorm_preserve_float64: exact_floats,
            shader_rounding_mode_rte_float16: exact_floats,
            shader_rounding_mode_rte_float32: exact_floats,
            shader_rounding_mode_rte_float64: exact_floats,
            max_update_after_bind_descriptors_in_all_pools: u32::MAX,
            robust_buffer_access_update_after_bind: vk::TRUE,
            max_per_stage_descriptor_update_after_bind_samplers: images,
            max_per_stage_descriptor_update_after_bind_uniform_buffers: resources,
            max_per_stage_descriptor_update_after_bind_storage_buffers: resources,
            max_per_stage_descriptor_update_after_bind_sampled_images: images,
            max_per_stage_descriptor_update_after_bind_storage_images: images,
            max_per_stage_descriptor_update_after_bind_input_attachments: resources,
            max_per_stage_update_after_bind_resources: resources,
            max_descriptor_set_update_after_bind_samplers: descriptors,
            max_descriptor_set_update_after_bind_uniform_buffers: descriptors,
            max_descriptor_set_update_after_bind_uniform_buffers_dynamic: MAX_DYNAMIC_BUFFERS as u32 / 2,
            max_descriptor_set_update_after_bind_storage_buffers: descriptors,
            max_descriptor_set_update_after_bind_storage_buffers_dynamic: MAX_DYNAMIC_BUFFERS as u32 / 2,
            max_descriptor_set_update_after_bind_sampled_images: descriptors,
            max_descriptor_set_update_after_bind_storage_images: descriptors,
            max_descriptor_set_update_after_bind_input_attachments: descriptors,
            supported_depth_resolve_modes: vk::ResolveModeFlags::SAMPLE_ZERO,
            supported_stencil_resolve_modes: vk::ResolveModeFlags::SAMPLE_ZERO,
            independent_resolve_none: vk::TRUE,
            independent_resolve: vk::TRUE,
            max_timeline_semaphore_value_difference: u64::MAX,
            framebuffer_integer_color_sample_counts: SAMPLE_COUNTS,
            ..Default::default()
        }
    }

    fn vulkan13(&self) -> vk::PhysicalDeviceVulkan13Properties<'static> {
        let subgroup_size = *self.adapter.subgroup_sizes.start();
        vk::PhysicalDeviceVulkan13Properties {
            min_subgroup_size: subgroup_size,
            max_subgroup_size: *self.adapter.subgroup_sizes.end(),
            max_compute_workgroup_subgroups: self.adapter.capabilities.max_invocations
                / self.adapter.isa.subgroup_size(),
            required_subgroup_size_stages: vk::ShaderStageFlags::COMPUTE,
            max_inline_uniform_block_size: self.adapter.capabilities.max_inline_uniform_bytes,
            max_per_stage_descriptor_inline_uniform_blocks: MAX_INLINE_BLOCKS,
            max_per_stage_descriptor_update_after_bind_inline_uniform_blocks: MAX_INLINE_BLOCKS,
            max_descriptor_set_inline_uniform_blocks: MAX_INLINE_BLOCKS,
            max_descriptor_set_update_after_bind_inline_uniform_blocks: MAX_INLINE_BLOCKS,
            max_inline_uniform_total_size: MAX_INLINE_BLOCKS * self.adapter.capabilities.max_inline_uniform_bytes,
            storage_texel_buffer_offset_alignment_bytes: self.adapter.buffer_alignment,
            uniform_texel_buffer_offset_alignment_bytes: self.adapter.buffer_alignment,
            max_buffer_size: self.adapter.max_allocation_bytes,
            ..Default::default()
        }
    }
}

pub fn get_physical_device_properties(physical: &PhysicalDevice, out: Out<vk::PhysicalDeviceProperties>) {
    out.write(physical.properties());
}

pub unsafe fn get_physical_device_properties2(physical: &PhysicalDevice, out: &mut vk::PhysicalDeviceProperties2) {
    out.properties = physical.properties();
    let summaries = Summaries { v11: physical.vulkan11(), v12: physical.vulkan12(), v13: physical.vulkan13() };
    // SAFETY: valid usage.
    unsafe {
        chain(out.p_next).for_each(|link| properties::fill(link, &summaries));
        chain(out.p_next).for_each(|link| drawing_limits::fill(link));
        if let Some(push) = chained::<vk::PhysicalDevicePushDescriptorPropertiesKHR>(out.p_next).as_mut() {
            push.max_push_descriptors = MAX_PUSH_DESCRIPTORS as u32;
        }
        if let Some(matrices) = chained::<vk::PhysicalDeviceCooperativeMatrixPropertiesKHR>(out.p_next).as_mut() {
            matrices.cooperative_matrix_supported_stages = vk::ShaderStageFlags::COMPUTE;
        }
        if let Some(host) = chained::<vk::PhysicalDeviceExternalMemoryHostPropertiesEXT>(out.p_next).as_mut() {
            host.min_imported_host_pointer_alignment = IMPORT_ALIGNMENT;
        }
        if let Some(borders) = chained::<vk::PhysicalDeviceCustomBorderColorPropertiesEXT>(out.p_next).as_mut() {
            borders.max_custom_border_color_samplers = u32::MAX;
        }
        if let Some(robust) = chained::<vk::PhysicalDeviceRobustness2PropertiesEXT>(out.p_next).as_mut() {
            // Gen9's surfaces end on a word.
            robust.robust_storage_buffer_access_size_alignment = 4;
            robust.robust_uniform_buffer_access_size_alignment = 4;
        }
        if let Some(fifth) = chained::<vk::PhysicalDeviceMaintenance5PropertiesKHR>(out.p_next).as_mut() {
            *fifth = vk::PhysicalDeviceMaintenance5PropertiesKHR { p_next: fifth.p_next, ..Default::default() }
                .early_fragment_multisample_coverage_after_sample_counting(true)
                .early_fragment_sample_mask_test_before_sample_counting(true)
                .depth_stencil_swizzle_one_support(true)
                .polygon_mode_point_size(true);
        }
        if let Some(sixth) = chained::<vk::PhysicalDeviceMaintenance6PropertiesKHR>(out.p_next).as_mut() {
            *sixth = vk::PhysicalDeviceMaintenance6PropertiesKHR { p_next: sixth.p_next, ..Default::default() }
                .block_texel_view_compatible_multiple_layers(true)
                .max_combined_image_sampler_descriptor_count(1);
        }
        // Every access is checked, whatever a device or a pipeline asks for.
        if let Some(robust) = chained::<vk::PhysicalDevicePipelineRobustnessPropertiesEXT>(out.p_next).as_mut() {
            let buffers = vk::PipelineRobustnessBufferBehaviorEXT::ROBUST_BUFFER_ACCESS_2;
            robust.default_robustness_storage_buffers = buffers;
            robust.default_robustness_uniform_buffers = buffers;
            robust.default_robustness_vertex_inputs = buffers;
            robust.default_robustness_images = vk::PipelineRobustnessImageBehaviorEXT::ROBUST_IMAGE_ACCESS_2;
        }
    }
}

pub unsafe fn get_physical_device_cooperative_matrix_properties(
    physical: &PhysicalDevice,
    out: Listing<vk::CooperativeMatrixPropertiesKHR>,
) -> Result {
    use vk::ComponentTypeKHR as Component;
    let types = [[Component::FLOAT16, Component::FLOAT32], [Component::FLOAT16; 2], [Component::FLOAT32; 2]];
    let is_offered = physical.adapter.capabilities.features.contains(Features::COOPERATIVE_MATRICES);
    let [m_size, n_size, k_size] = matrix_size(physical.adapter.isa.subgroup_size());
    let describe = |out: &mut vk::CooperativeMatrixPropertiesKHR, &[factor, sum]: &[Component; 2]| {
        *out = vk::CooperativeMatrixPropertiesKHR { p_next: out.p_next, m_size, n_size, k_size, ..Default::default() }
            .a_type(factor)
            .b_type(factor)
            .c_type(sum)
            .result_type(sum)
            .scope(vk::ScopeKHR::SUBGROUP);
    };
    // SAFETY: valid usage.
    unsafe { out.update(if is_offered { &types[..] } else { &[] }, describe) }
}
