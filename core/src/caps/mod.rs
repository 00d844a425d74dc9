//! One capability table per device. It feeds both what Vulkan reports and what the compiler accepts.

pub mod gen9;

use spirv::Capability;

use crate::abi::MAX_BUFFER_RANGE;

bitflags::bitflags! {
    /// What a shader may use beyond the minimum.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Features: u32 {
        const INT8 = 1 << 0;
        const INT16 = 1 << 1;
        const INT64 = 1 << 2;
        const FLOAT16 = 1 << 3;
        const FLOAT64 = 1 << 4;
        /// In buffers and push constants.
        const STORAGE8 = 1 << 5;
        /// In buffers and push constants.
        const STORAGE16 = 1 << 6;
        const INT64_ATOMICS = 1 << 7;
        /// Load, store, exchange, add, minimum and maximum, at each width that integer atomics have.
        const FLOAT_ATOMICS = 1 << 8;
        const VARIABLE_POINTERS = 1 << 9;
        const DEVICE_ADDRESSES = 1 << 10;
        /// With device scope.
        const MEMORY_MODEL = 1 << 11;
        /// Every class of subgroup operation.
        const SUBGROUP_OPERATIONS = 1 << 12;
        const INTEGER_DOT_PRODUCT = 1 << 13;
        /// Arrays of buffers indexed by values that vary.
        const NON_UNIFORM_INDEXING = 1 << 14;
        /// Denormals, signed zero, infinities and NaN are kept, and rounding is to nearest even.
        const EXACT_FLOATS = 1 << 15;
        /// Blocks in shared memory that alias each other, in any layout and with members of any width.
        const SHARED_LAYOUT = 1 << 16;
        /// Descriptors may change after their set is bound, and those that are not used may be invalid.
        const UPDATE_AFTER_BIND = 1 << 17;
        /// Vertex and fragment shaders, with all that they may declare.
        const DRAWING = 1 << 18;
        /// In compute shaders, of the size that [`matrix_size`] gives.
        const COOPERATIVE_MATRICES = 1 << 19;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    pub features: Features,
    pub max_group_count: [u32; 3],
    pub max_group_size: [u32; 3],
    pub max_invocations: u32,
    pub max_shared_bytes: u32,
    pub max_buffer_range: u32,
    /// Descriptors of all types that one shader may be given.
    pub max_stage_resources: u32,
    /// How many of those may be images, texel buffers or samplers.
    pub max_stage_images: u32,
    /// Descriptors of all types in one set.
    pub max_set_descriptors: u32,
    pub max_inline_uniform_bytes: u32,
}

pub const CPU: Capabilities = Capabilities {
    features: Features::all(),
    // The groups of a dispatch fit 64 bits, and an invocation's id fits 32.
    max_group_count: [(1 << 22) - 1, 65535, 65535],
    max_group_size: [1024; 3],
    max_invocations: 1024,
    max_shared_bytes: 64 << 10,
    max_buffer_range: MAX_BUFFER_RANGE,
    max_stage_resources: 1 << 20,
    max_stage_images: 1 << 20,
    max_set_descriptors: 1 << 20,
    max_inline_uniform_bytes: 4096,
};

/// A Xeon Phi card runs the same engine and compiler.
pub const PHI: Capabilities = CPU;

/// M, N and K of a cooperative multiplication. Its N sums keep the multipliers busy and still fit the registers.
/// Programs that share a tile's rows among lanes need M to be at most the subgroup's size.
pub const fn matrix_size(subgroup_size: u32) -> [u32; 3] {
    [subgroup_size, subgroup_size, 16]
}

impl Capabilities {
    /// Whether a module may declare `capability`.
    pub fn accepts(&self, capability: Capability) -> bool {
        needed_for(capability).is_some_and(|needed| self.features.contains(needed))
    }
}

/// `None` where no device has the capability.
fn needed_for(capability: Capability) -> Option<Features> {
    use Capability as C;
    Some(match capability {
        // Vulkan requires these of every device.
        C::Matrix
        | C::Shader
        | C::InputAttachment
        | C::Sampled1D
        | C::Image1D
        | C::SampledBuffer
        | C::ImageBuffer
        | C::ImageQuery
        | C::DerivativeControl
        | C::StorageImageExtendedFormats
        | C::DeviceGroup
        | C::MultiView
        | C::DemoteToHelperInvocation
        | C::GroupNonUniform
        | C::UniformBufferArrayDynamicIndexing
        | C::StorageBufferArrayDynamicIndexing => Features::empty(),
        // Images are made of buffer accesses, so every device has all of this.
        C::ImageCubeArray
        | C::SampledCubeArray
        | C::ImageGatherExtended
        | C::ImageMSArray
        | C::StorageImageMultisample
        | C::StorageImageReadWithoutFormat
        | C::StorageImageWriteWithoutFormat
        | C::MinLod
        | C::SampledImageArrayDynamicIndexing
        | C::StorageImageArrayDynamicIndexing
        | C::UniformTexelBufferArrayDynamicIndexing
        | C::StorageTexelBufferArrayDynamicIndexing => Features::empty(),
        C::SampleRateShading
        | C::InterpolationFunction
        | C::ClipDistance
        | C::CullDistance
        | C::InputAttachmentArrayDynamicIndexing
        | C::InputAttachmentArrayNonUniformIndexing
        | C::DrawParameters
        | C::ShaderLayer
        | C::ShaderViewportIndex
        | C::ShaderViewportIndexLayerEXT
        | C::MultiViewport
        | C::StorageInputOutput16 => Features::DRAWING,
        // Hints, which the front end drops.
        C::ExpectAssumeKHR => Features::empty(),
        C::Int8 => Features::INT8,
        C::Int16 => Features::INT16,
        C::Int64 => Features::INT64,
        C::Float16 => Features::FLOAT16,
        C::Float64 => Features::FLOAT64,
        C::StorageBuffer8BitAccess | C::UniformAndStorageBuffer8BitAccess | C::StoragePushConstant8 => {
            Features::STORAGE8
        }
        C::StorageBuffer16BitAccess | C::UniformAndStorageBuffer16BitAccess | C::StoragePushConstant16 => {
            Features::STORAGE16
        }
        C::Int64Atomics | C::Int64ImageEXT => Features::INT64_ATOMICS,
        C::AtomicFloat32AddEXT | C::AtomicFloat32MinMaxEXT => Features::FLOAT_ATOMICS,
        C::AtomicFloat64AddEXT | C::AtomicFloat64MinMaxEXT => Features::FLOAT_ATOMICS | Features::INT64_ATOMICS,
        C::VariablePointers | C::VariablePointersStorageBuffer => Features::VARIABLE_POINTERS,
        C::PhysicalStorageBufferAddresses => Features::DEVICE_ADDRESSES,
        C::VulkanMemoryModel | C::VulkanMemoryModelDeviceScope => Features::MEMORY_MODEL,
        C::GroupNonUniformVote
        | C::GroupNonUniformArithmetic
        | C::GroupNonUniformBallot
        | C::GroupNonUniformShuffle
        | C::GroupNonUniformShuffleRelative
        | C::GroupNonUniformClustered
        | C::GroupNonUniformQuad
        | C::GroupNonUniformRotateKHR
        | C::SubgroupBallotKHR
        | C::SubgroupVoteKHR => Features::SUBGROUP_OPERATIONS,
        C::WorkgroupMemoryExplicitLayoutKHR
        | C::WorkgroupMemoryExplicitLayout8BitAccessKHR
        | C::WorkgroupMemoryExplicitLayout16BitAccessKHR => Features::SHARED_LAYOUT,
        C::DotProduct | C::DotProductInputAll | C::DotProductInput4x8Bit | C::DotProductInput4x8BitPacked => {
            Features::INTEGER_DOT_PRODUCT
        }
        C::ShaderNonUniform
        | C::RuntimeDescriptorArray
        | C::UniformBufferArrayNonUniformIndexing
        | C::StorageBufferArrayNonUniformIndexing
        | C::SampledImageArrayNonUniformIndexing
        | C::StorageImageArrayNonUniformIndexing
        | C::UniformTexelBufferArrayNonUniformIndexing
        | C::StorageTexelBufferArrayNonUniformIndexing => Features::NON_UNIFORM_INDEXING,
        C::DenormPreserve | C::SignedZeroInfNanPreserve | C::RoundingModeRTE | C::FloatControls2 => {
            Features::EXACT_FLOATS
        }
        C::CooperativeMatrixKHR => Features::COOPERATIVE_MATRICES,
        _ => return None,
    })
}
