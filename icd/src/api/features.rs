//! Vulkan's features and extensions, from the device's capability table.

use core::ffi::CStr;

use ash::vk;
use scoria_core::caps::Features;

use super::{ExtensionSet, PhysicalDevice};
use crate::Result;
use crate::boundary::{chain, refuse, slice, slice_mut};
use crate::generated::extensions;
use crate::generated::features::{Feature, members};

const BASE: vk::StructureType = vk::StructureType::PHYSICAL_DEVICE_FEATURES_2;

/// `None` where no device has the feature.
fn needed_for(feature: Feature) -> Option<Features> {
    use Feature::*;
    Some(match feature {
        ComputeFullSubgroups
        | HostQueryReset
        | InlineUniformBlock
        | Maintenance4
        | Maintenance5
        | Maintenance6
        | NullDescriptor
        | PipelineCreationCacheControl
        | PipelineExecutableInfo
        | PipelineRobustness
        | PrivateData
        | RobustBufferAccess
        | RobustBufferAccess2
        | ScalarBlockLayout
        | ShaderExpectAssume
        | ShaderStorageBufferArrayDynamicIndexing
        | ShaderUniformBufferArrayDynamicIndexing
        | ShaderZeroInitializeWorkgroupMemory
        | SubgroupSizeControl
        | Synchronization2
        | TexelBufferAlignment
        | TimelineSemaphore
        | UniformBufferStandardLayout => Features::empty(),
        BorderColorSwizzle
        | BorderColorSwizzleFromImage
        | CustomBorderColors
        | CustomBorderColorWithoutFormat
        | ImageCubeArray
        | RobustImageAccess
        | RobustImageAccess2
        | SamplerAnisotropy
        | SamplerFilterMinmax
        | SamplerMirrorClampToEdge
        | SeparateDepthStencilLayouts
        | ShaderImageGatherExtended
        | ShaderResourceMinLod
        | ShaderSampledImageArrayDynamicIndexing
        | ShaderStorageImageArrayDynamicIndexing
        | ShaderStorageImageExtendedFormats
        | ShaderStorageImageMultisample
        | ShaderStorageImageReadWithoutFormat
        | ShaderStorageImageWriteWithoutFormat
        | ShaderStorageTexelBufferArrayDynamicIndexing
        | ShaderUniformTexelBufferArrayDynamicIndexing
        | TextureCompressionBc
        | TextureCompressionEtc2
        | FormatA4r4g4b4
        | FormatA4b4g4r4 => Features::empty(),
        DynamicRendering | ImagelessFramebuffer | Multiview => Features::empty(),
        // Vulkan 1.3 lets programs enable these unasked. They show only in drawing.
        ShaderDemoteToHelperInvocation | ShaderTerminateInvocation => Features::empty(),
        DescriptorBindingInlineUniformBlockUpdateAfterBind
        | DescriptorBindingPartiallyBound
        | DescriptorBindingSampledImageUpdateAfterBind
        | DescriptorBindingStorageImageUpdateAfterBind
        | DescriptorBindingStorageTexelBufferUpdateAfterBind
        | DescriptorBindingUniformTexelBufferUpdateAfterBind
        | DescriptorBindingStorageBufferUpdateAfterBind
        | DescriptorBindingUniformBufferUpdateAfterBind
        | DescriptorBindingUpdateUnusedWhilePending
        | DescriptorBindingVariableDescriptorCount => Features::UPDATE_AFTER_BIND,
        DescriptorIndexing => Features::UPDATE_AFTER_BIND | Features::NON_UNIFORM_INDEXING,
        ShaderInputAttachmentArrayDynamicIndexing | ShaderInputAttachmentArrayNonUniformIndexing => Features::DRAWING,
        AlphaToOne
        | BresenhamLines
        | DepthBiasClamp
        | AttachmentFeedbackLoopLayout
        | DepthBounds
        | DepthClamp
        | DepthClipControl
        | DepthClipEnable
        | DrawIndirectCount
        | DrawIndirectFirstInstance
        | DualSrcBlend
        | ExtendedDynamicState
        | ExtendedDynamicState2
        | FillModeNonSolid
        | FragmentStoresAndAtomics
        | FullDrawIndexUint32
        | IndependentBlend
        | IndexTypeUint8
        | InheritedQueries
        | LargePoints
        | LogicOp
        | MultiDraw
        | MultiDrawIndirect
        | MultiViewport
        | OcclusionQueryPrecise
        | PipelineStatisticsQuery
        | PrimitiveTopologyListRestart
        | ProvokingVertexLast
        | RectangularLines
        | SampleRateShading
        | ShaderClipDistance
        | ShaderCullDistance
        | ShaderDrawParameters
        | ShaderOutputLayer
        | ShaderOutputViewportIndex
        | StorageInputOutput16
        | VariableMultisampleRate
        | VertexAttributeInstanceRateDivisor
        | VertexAttributeInstanceRateZeroDivisor
        | VertexPipelineStoresAndAtomics
        | WideLines => Features::DRAWING,
        SmoothLines | StippledBresenhamLines | StippledRectangularLines | StippledSmoothLines => Features::DRAWING,
        AttachmentFeedbackLoopDynamicState
        | ColorWriteEnable
        | ExtendedDynamicState2LogicOp
        | ExtendedDynamicState3AlphaToCoverageEnable
        | ExtendedDynamicState3AlphaToOneEnable
        | ExtendedDynamicState3ColorBlendEnable
        | ExtendedDynamicState3ColorBlendEquation
        | ExtendedDynamicState3ColorWriteMask
        | ExtendedDynamicState3DepthClampEnable
        | ExtendedDynamicState3DepthClipEnable
        | ExtendedDynamicState3DepthClipNegativeOneToOne
        | ExtendedDynamicState3LineRasterizationMode
        | ExtendedDynamicState3LineStippleEnable
        | ExtendedDynamicState3LogicOpEnable
        | ExtendedDynamicState3PolygonMode
        | ExtendedDynamicState3ProvokingVertexMode
        | ExtendedDynamicState3RasterizationSamples
        | ExtendedDynamicState3SampleMask
        | VertexInputDynamicState => Features::DRAWING,
        ShaderFloatControls2 => Features::EXACT_FLOATS,
        ShaderInt8 => Features::INT8,
        ShaderInt16 => Features::INT16,
        ShaderInt64 => Features::INT64,
        ShaderFloat16 => Features::FLOAT16,
        ShaderFloat64 => Features::FLOAT64,
        StorageBuffer8BitAccess | UniformAndStorageBuffer8BitAccess | StoragePushConstant8 => Features::STORAGE8,
        StorageBuffer16BitAccess | UniformAndStorageBuffer16BitAccess | StoragePushConstant16 => Features::STORAGE16,
        ShaderBufferInt64Atomics | ShaderImageInt64Atomics | ShaderSharedInt64Atomics => Features::INT64_ATOMICS,
        ShaderBufferFloat32Atomics
        | ShaderBufferFloat32AtomicAdd
        | ShaderBufferFloat32AtomicMinMax
        | ShaderImageFloat32Atomics
        | ShaderImageFloat32AtomicAdd
        | ShaderImageFloat32AtomicMinMax
        | ShaderSharedFloat32Atomics
        | ShaderSharedFloat32AtomicAdd
        | ShaderSharedFloat32AtomicMinMax => Features::FLOAT_ATOMICS,
        ShaderBufferFloat64Atomics
        | ShaderBufferFloat64AtomicAdd
        | ShaderBufferFloat64AtomicMinMax
        | ShaderSharedFloat64Atomics
        | ShaderSharedFloat64AtomicAdd
        | ShaderSharedFloat64AtomicMinMax => Features::FLOAT_ATOMICS | Features::INT64_ATOMICS,
        VariablePointers | VariablePointersStorageBuffer => Features::VARIABLE_POINTERS,
        BufferDeviceAddress => Features::DEVICE_ADDRESSES,
        VulkanMemoryModel | VulkanMemoryModelDeviceScope | VulkanMemoryModelAvailabilityVisibilityChains => {
            Features::MEMORY_MODEL
        }
        ShaderSubgroupExtendedTypes
        | SubgroupBroadcastDynamicId
        | ShaderSubgroupRotate
        | ShaderSubgroupRotateClustered => Features::SUBGROUP_OPERATIONS,
        WorkgroupMemoryExplicitLayout
        | WorkgroupMemoryExplicitLayoutScalarBlockLayout
        | WorkgroupMemoryExplicitLayout8BitAccess
        | WorkgroupMemoryExplicitLayout16BitAccess => Features::SHARED_LAYOUT,
        CooperativeMatrix | CooperativeMatrixRobustBufferAccess => Features::COOPERATIVE_MATRICES,
        ShaderIntegerDotProduct => Features::INTEGER_DOT_PRODUCT,
        RuntimeDescriptorArray
        | ShaderSampledImageArrayNonUniformIndexing
        | ShaderStorageImageArrayNonUniformIndexing
        | ShaderStorageTexelBufferArrayNonUniformIndexing
        | ShaderUniformTexelBufferArrayNonUniformIndexing
        | ShaderStorageBufferArrayNonUniformIndexing
        | ShaderUniformBufferArrayNonUniformIndexing => Features::NON_UNIFORM_INDEXING,
        _ => return None,
    })
}

/// The features of which a device needs one, to have an extension. None for an extension that all have.
fn brought_by(extension: &CStr) -> Features {
    match extension.to_bytes() {
        b"VK_EXT_descriptor_indexing" => Features::UPDATE_AFTER_BIND,
        b"VK_EXT_shader_atomic_float" | b"VK_EXT_shader_atomic_float2" => Features::FLOAT_ATOMICS,
        b"VK_EXT_shader_subgroup_ballot"
        | b"VK_EXT_shader_subgroup_vote"
        | b"VK_KHR_shader_subgroup_extended_types"
        | b"VK_KHR_shader_subgroup_rotate" => Features::SUBGROUP_OPERATIONS,
        b"VK_EXT_attachment_feedback_loop_dynamic_state"
        | b"VK_EXT_attachment_feedback_loop_layout"
        | b"VK_EXT_color_write_enable"
        | b"VK_EXT_depth_clip_control"
        | b"VK_EXT_depth_clip_enable"
        | b"VK_EXT_extended_dynamic_state"
        | b"VK_EXT_extended_dynamic_state2"
        | b"VK_EXT_extended_dynamic_state3"
        | b"VK_EXT_index_type_uint8"
        | b"VK_EXT_line_rasterization"
        | b"VK_EXT_load_store_op_none"
        | b"VK_EXT_multi_draw"
        | b"VK_EXT_primitive_topology_list_restart"
        | b"VK_EXT_provoking_vertex"
        | b"VK_EXT_shader_demote_to_helper_invocation"
        | b"VK_EXT_shader_viewport_index_layer"
        | b"VK_EXT_vertex_attribute_divisor"
        | b"VK_EXT_vertex_input_dynamic_state"
        | b"VK_KHR_draw_indirect_count"
        | b"VK_KHR_index_type_uint8"
        | b"VK_KHR_line_rasterization"
        | b"VK_KHR_load_store_op_none"
        | b"VK_KHR_shader_draw_parameters"
        | b"VK_KHR_shader_terminate_invocation"
        | b"VK_KHR_vertex_attribute_divisor" => Features::DRAWING,
        b"VK_KHR_16bit_storage" => Features::STORAGE16,
        b"VK_KHR_8bit_storage" => Features::STORAGE8,
        b"VK_KHR_buffer_device_address" => Features::DEVICE_ADDRESSES,
        b"VK_KHR_cooperative_matrix" => Features::COOPERATIVE_MATRICES,
        b"VK_EXT_shader_image_atomic_int64" | b"VK_KHR_shader_atomic_int64" => Features::INT64_ATOMICS,
        b"VK_KHR_shader_float16_int8" => Features::FLOAT16 | Features::INT8,
        b"VK_KHR_shader_float_controls2" => Features::EXACT_FLOATS,
        b"VK_KHR_shader_integer_dot_product" => Features::INTEGER_DOT_PRODUCT,
        b"VK_KHR_variable_pointers" => Features::VARIABLE_POINTERS,
        b"VK_KHR_vulkan_memory_model" => Features::MEMORY_MODEL,
        b"VK_KHR_workgroup_memory_explicit_layout" => Features::SHARED_LAYOUT,
        _ => Features::empty(),
    }
}

impl PhysicalDevice {
    pub(super) fn extensions(&self) -> ExtensionSet {
        ExtensionSet::of(extensions::DEVICE, |name| {
            if name == vk::EXT_EXTERNAL_MEMORY_HOST_NAME {
                return self.adapter.imports_host_memory();
            }
            brought_by(name).is_empty() || self.adapter.capabilities.features.intersects(brought_by(name))
        })
    }

    fn has(&self, feature: Feature) -> bool {
        needed_for(feature).is_some_and(|needed| self.adapter.capabilities.features.contains(needed))
    }

    /// Fails unless the device has every feature that `info` enables.
    ///
    /// # Safety
    /// The pointers in `info` must be valid.
    pub(super) unsafe fn check_features(&self, info: &vk::DeviceCreateInfo) -> Result {
        let base = (members(BASE), info.p_enabled_features.cast::<vk::Bool32>().cast_mut());
        // SAFETY: as the caller promises.
        for (features, flags) in unsafe { chained_flags(info.p_next) }.chain([base]) {
            // SAFETY: the structure is null or has a flag for each of its features.
            let mut asked = features.iter().zip(unsafe { slice(flags, features.len()) });
            if let Some((missing, _)) = asked.find(|&(&feature, &flag)| flag != vk::FALSE && !self.has(feature)) {
                return refuse(
                    vk::Result::ERROR_FEATURE_NOT_PRESENT,
                    format_args!("the device lacks the feature {missing:?}"),
                );
            }
        }
        Ok(())
    }

    unsafe fn report(&self, features: &[Feature], flags: *mut vk::Bool32) {
        // SAFETY: the caller's structure has a flag for each of its features.
        for (flag, &feature) in unsafe { slice_mut(flags, features.len()) }.iter_mut().zip(features) {
            flag.write(self.has(feature).into());
        }
    }
}

/// The features of each structure in a chain, and where its flags start.
unsafe fn chained_flags<T>(first: *const T) -> impl Iterator<Item = (&'static [Feature], *mut vk::Bool32)> {
    // SAFETY: the caller's chain is valid, and flags follow a header directly.
    unsafe { chain(first).map(|link| (members((*link).s_type), link.add(1).cast())) }
}

pub unsafe fn get_physical_device_features(physical: &PhysicalDevice, out: *mut vk::PhysicalDeviceFeatures) {
    // SAFETY: valid usage.
    unsafe { physical.report(members(BASE), out.cast()) }
}

pub unsafe fn get_physical_device_features2(physical: &PhysicalDevice, out: *mut vk::PhysicalDeviceFeatures2) {
    // SAFETY: valid usage. The head is filled even where a program has forgotten its type.
    unsafe {
        get_physical_device_features(physical, &raw mut (*out).features);
        chained_flags((*out).p_next).for_each(|(features, flags)| physical.report(features, flags));
    }
}
