//! Compiles the suite's shaders, and skips a case whose shader declares a capability that the device lacks.

use scoria_harness::{Gpu, shader, vk};
use spirv::{Capability, Op, StorageClass};

use crate::case::require;

pub const HEADER_WORDS: usize = 5;

const PRELUDE: &str = "#version 460
#extension GL_ARB_shader_ballot : enable
#extension GL_ARB_shader_group_vote : enable
#extension GL_ARB_sparse_texture_clamp : enable
#extension GL_EXT_buffer_reference2 : enable
#extension GL_EXT_buffer_reference_uvec2 : enable
#extension GL_EXT_control_flow_attributes : enable
#extension GL_EXT_nonuniform_qualifier : enable
#extension GL_EXT_null_initializer : enable
#extension GL_EXT_samplerless_texture_functions : enable
#extension GL_EXT_scalar_block_layout : enable
#extension GL_EXT_shader_atomic_float : enable
#extension GL_EXT_shader_atomic_float2 : enable
#extension GL_EXT_shader_atomic_int64 : enable
#extension GL_EXT_shader_explicit_arithmetic_types : enable
#extension GL_EXT_shader_image_load_formatted : enable
#extension GL_EXT_shader_subgroup_extended_types_float16 : enable
#extension GL_EXT_shader_subgroup_extended_types_int8 : enable
#extension GL_EXT_shader_subgroup_extended_types_int16 : enable
#extension GL_EXT_shader_subgroup_extended_types_int64 : enable
#extension GL_EXT_spirv_intrinsics : enable
#extension GL_KHR_memory_scope_semantics : enable
#extension GL_KHR_shader_subgroup_arithmetic : enable
#extension GL_KHR_shader_subgroup_ballot : enable
#extension GL_KHR_shader_subgroup_clustered : enable
#extension GL_KHR_shader_subgroup_quad : enable
#extension GL_KHR_shader_subgroup_shuffle : enable
#extension GL_KHR_shader_subgroup_shuffle_relative : enable
#extension GL_KHR_shader_subgroup_vote : enable
#line 1
";

/// Compiles GLSL that has no `#version` or `#extension` lines.
pub fn compile(gpu: &Gpu, source: &str) -> Vec<u32> {
    supported(gpu, shader::glsl_for(gpu.shader_environment(), &format!("{PRELUDE}{source}")))
}

pub fn assemble(gpu: &Gpu, source: &str) -> Vec<u32> {
    supported(gpu, shader::assembly_for(gpu.shader_environment(), source))
}

/// The place of each instruction with this opcode.
pub fn find(spirv: &[u32], opcode: Op) -> impl Iterator<Item = usize> {
    let next = |&at: &usize| Some(at + (spirv[at] >> 16) as usize).filter(|&next| next < spirv.len());
    std::iter::successors(Some(HEADER_WORDS), next).filter(move |&at| spirv[at] & 0xffff == opcode as u32)
}

pub fn supported(gpu: &Gpu, spirv: Vec<u32>) -> Vec<u32> {
    const SPIRV_1_6: u32 = 0x1_0600;
    let v13 = &gpu.features.v13;
    require(spirv[1] < SPIRV_1_6 || gpu.properties.api_version >= vk::API_VERSION_1_3, "Vulkan 1.3");
    require(find(&spirv, Op::ExecutionModeId).next().is_none() || v13.maintenance4 == vk::TRUE, "maintenance4");
    let is_zeroed_shared = |at: usize| spirv[at] >> 16 > 4 && spirv[at + 3] == StorageClass::Workgroup as u32;
    require(
        !find(&spirv, Op::Variable).any(is_zeroed_shared) || v13.shader_zero_initialize_workgroup_memory == vk::TRUE,
        "shaderZeroInitializeWorkgroupMemory",
    );
    for at in find(&spirv, Op::Capability) {
        let capability = Capability::from_u32(spirv[at + 1]).expect("an unknown capability");
        require(has(gpu, capability), format_args!("{capability:?}"));
    }
    spirv
}

pub fn has(gpu: &Gpu, capability: Capability) -> bool {
    type Subgroup = vk::SubgroupFeatureFlags;
    let (features, floats) = (&gpu.features, &gpu.float_controls);
    let subgroup = |flag| gpu.subgroup.supported_operations.contains(flag).into();
    let feature = match capability {
        Capability::Int8 => features.v12.shader_int8,
        Capability::Int16 => features.v10.shader_int16,
        Capability::Int64 => features.v10.shader_int64,
        Capability::Float16 => features.v12.shader_float16,
        Capability::Float64 => features.v10.shader_float64,
        Capability::Int64Atomics | Capability::Int64ImageEXT => features.v12.shader_buffer_int64_atomics,
        Capability::AtomicFloat32AddEXT => features.atomic_float.shader_buffer_float32_atomic_add,
        Capability::AtomicFloat64MinMaxEXT => features.atomic_float.shader_buffer_float64_atomics,
        Capability::StorageBuffer8BitAccess => features.v12.storage_buffer8_bit_access,
        Capability::StorageBuffer16BitAccess => features.v11.storage_buffer16_bit_access,
        Capability::UniformAndStorageBuffer8BitAccess => features.v12.uniform_and_storage_buffer8_bit_access,
        Capability::UniformAndStorageBuffer16BitAccess => features.v11.uniform_and_storage_buffer16_bit_access,
        Capability::StoragePushConstant8 => features.v12.storage_push_constant8,
        Capability::StoragePushConstant16 => features.v11.storage_push_constant16,
        Capability::PhysicalStorageBufferAddresses => features.v12.buffer_device_address,
        Capability::VulkanMemoryModel => features.v12.vulkan_memory_model,
        Capability::VulkanMemoryModelDeviceScope => features.v12.vulkan_memory_model_device_scope,
        Capability::DotProduct => features.v13.shader_integer_dot_product,
        Capability::VariablePointers => features.v11.variable_pointers,
        Capability::VariablePointersStorageBuffer => features.v11.variable_pointers_storage_buffer,
        Capability::RuntimeDescriptorArray => features.v12.runtime_descriptor_array,
        Capability::StorageBufferArrayNonUniformIndexing => {
            features.v12.shader_storage_buffer_array_non_uniform_indexing
        }
        Capability::SampledImageArrayNonUniformIndexing => features.v12.shader_sampled_image_array_non_uniform_indexing,
        Capability::ImageCubeArray | Capability::SampledCubeArray => features.v10.image_cube_array,
        Capability::ImageGatherExtended => features.v10.shader_image_gather_extended,
        Capability::MinLod => features.v10.shader_resource_min_lod,
        Capability::StorageImageReadWithoutFormat => features.v10.shader_storage_image_read_without_format,
        Capability::StorageImageWriteWithoutFormat => features.v10.shader_storage_image_write_without_format,
        Capability::DenormPreserve => {
            floats.shader_denorm_preserve_float16
                & floats.shader_denorm_preserve_float32
                & floats.shader_denorm_preserve_float64
        }
        Capability::RoundingModeRTE => {
            floats.shader_rounding_mode_rte_float16
                & floats.shader_rounding_mode_rte_float32
                & floats.shader_rounding_mode_rte_float64
        }
        Capability::GroupNonUniformVote => subgroup(Subgroup::VOTE),
        Capability::GroupNonUniformArithmetic => subgroup(Subgroup::ARITHMETIC),
        Capability::GroupNonUniformBallot => subgroup(Subgroup::BALLOT),
        Capability::GroupNonUniformShuffle => subgroup(Subgroup::SHUFFLE),
        Capability::GroupNonUniformShuffleRelative => subgroup(Subgroup::SHUFFLE_RELATIVE),
        Capability::GroupNonUniformClustered => subgroup(Subgroup::CLUSTERED),
        Capability::GroupNonUniformQuad => subgroup(Subgroup::QUAD),
        _ => vk::TRUE,
    };
    feature == vk::TRUE
}

pub fn require_addresses(gpu: &Gpu) {
    require(gpu.features.v12.buffer_device_address == vk::TRUE, "bufferDeviceAddress");
}

pub fn require_scalar_layout(gpu: &Gpu) {
    require(gpu.features.v12.scalar_block_layout == vk::TRUE, "scalarBlockLayout");
}
