//! Extensions that the harness does not enable. Scoria does not ask it to, so these run without the validation layers.

use scoria_harness::{Gpu, image_info, vk};

use super::{FRAME, Invocation, check};
use crate::case::Cases;
use crate::glsl;

pub fn add(cases: &mut Cases) {
    cases.add("shared_blocks_alias", shared_blocks_alias).scoria_only();
    cases.add("unused_shared_block_clears_others", unused_shared_block_clears_others).scoria_only();
    cases.add("wide_image_atomics", wide_image_atomics).scoria_only();
    for scalar in ["float", "double"] {
        cases.add(format!("atomic_extremes::{scalar}"), move |gpu| atomic_extremes(gpu, scalar)).scoria_only();
    }
}

const SHARED_BLOCKS: &str = "#extension GL_EXT_shared_memory_block : enable\n";

fn shared_blocks_alias(gpu: &Gpu) {
    let source = "shared Words { uint words[101]; };
        shared Halves { uint16_t halves[202]; };
        layout(scalar) shared Bytes { uint8_t skipped; uint8_t bytes[403]; };
        uint f(uint x) {
            words[LOCAL] = x * 0x10101;
            barrier();
            uint next = (LOCAL + 1) % SIZE;
            return uint(halves[2 * next + 1]) << 8 | uint(bytes[4 * next]);
        }";
    check(gpu, &glsl::compile(gpu, &format!("{SHARED_BLOCKS}{FRAME}{source}")), |at: Invocation<'_>| {
        (at.ahead(1) * 0x10101) >> 8
    });
}

fn unused_shared_block_clears_others(gpu: &Gpu) {
    let source = r#"OpCapability Shader
        OpCapability WorkgroupMemoryExplicitLayoutKHR
        OpExtension "SPV_KHR_workgroup_memory_explicit_layout"
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main" %total %unused %used
        OpExecutionMode %main LocalSize 1 1 1
        OpDecorate %block Block
        OpMemberDecorate %block 0 Offset 0
        OpDecorate %total DescriptorSet 0
        OpDecorate %total Binding 0
        OpDecorate %unused Aliased
        OpDecorate %used Aliased
        %void = OpTypeVoid
        %function = OpTypeFunction %void
        %uint = OpTypeInt 32 0
        %zero = OpConstant %uint 0
        %one = OpConstant %uint 1
        %block = OpTypeStruct %uint
        %null = OpConstantNull %block
        %buffer_block = OpTypePointer StorageBuffer %block
        %buffer_uint = OpTypePointer StorageBuffer %uint
        %shared_block = OpTypePointer Workgroup %block
        %shared_uint = OpTypePointer Workgroup %uint
        %total = OpVariable %buffer_block StorageBuffer
        %unused = OpVariable %shared_block Workgroup %null
        %used = OpVariable %shared_block Workgroup
        %main = OpFunction %void None %function
        %start = OpLabel
        %cell = OpAccessChain %shared_uint %used %zero
        %found = OpAtomicIIncrement %uint %cell %one %zero
        %share = OpIAdd %uint %found %one
        %sum = OpAccessChain %buffer_uint %total %zero
        %earlier = OpAtomicIAdd %uint %sum %one %zero %share
        OpReturn
        OpFunctionEnd"#;
    let total = gpu.zeroed(4);
    gpu.compute(&glsl::assemble(gpu, source), &[total.storage()], &[], [1000, 1, 1]);
    assert_eq!(total.read::<u32>(), [1000]);
}

/// Each group finds its extremes in shared memory, then adds them to those in the buffer. NaN must change nothing.
fn atomic_extremes(gpu: &Gpu, scalar: &str) {
    let source = format!(
        "layout(local_size_x = 45) in;
        layout(binding = 0) buffer Inputs {{ float inputs[]; }};
        layout(binding = 1) buffer Extremes {{ {scalar} least; layout(offset = 8) {scalar} most; }};
        shared {scalar} low, high;
        void main() {{
            if (gl_LocalInvocationIndex == 0) low = high = 0;
            barrier();
            {scalar} x = inputs[gl_GlobalInvocationID.x];
            atomicMin(low, x);
            atomicMax(high, x);
            barrier();
            atomicMin(least, low);
            atomicMax(most, high);
        }}"
    );
    let value = |index| if index % 7 == 0 { f32::NAN } else { fastrand::i16(..).into() };
    let values: Vec<_> = (0..45 * 60).map(value).collect();
    let (inputs, extremes) = (gpu.upload(&values), gpu.zeroed(16));
    gpu.compute(&glsl::compile(gpu, &source), &[inputs.storage(), extremes.storage()], &[], [60, 1, 1]);
    let found = match scalar {
        "float" => extremes.read::<[f32; 2]>().iter().map(|padded| padded[0].into()).collect(),
        _ => extremes.read::<f64>(),
    };
    assert_eq!(found, [f32::min, f32::max].map(|extreme| f64::from(values.iter().copied().fold(0.0, extreme))));
}

/// The sums carry from the low word into the high one.
fn wide_image_atomics(gpu: &Gpu) {
    let source = "#extension GL_EXT_shader_image_int64 : enable
        layout(local_size_x = 35) in;
        layout(binding = 0, r64ui) coherent uniform u64image2D sums;
        layout(binding = 1) buffer Results { u64vec4 results[]; };
        void main() {
            int i = int(gl_LocalInvocationID.x);
            if (i < 5) imageStore(sums, ivec2(i, 1), u64vec4(uint64_t(i) << 40));
            memoryBarrierImage();
            barrier();
            imageAtomicAdd(sums, ivec2(i % 5, 1), 0x1f0000001ul);
            memoryBarrierImage();
            barrier();
            if (i < 5) results[i] = imageLoad(sums, ivec2(i, 1));
        }";
    let spirv = glsl::compile(gpu, source);
    let image = gpu.image(image_info(vk::Format::R64_UINT, [5, 2, 1]).usage(vk::ImageUsageFlags::STORAGE));
    let (view, results) = (image.view(vk::ImageViewType::TYPE_2D), gpu.zeroed(5 * 32));
    gpu.compute(&spirv, &[view.storage(), results.storage()], &[], [1; 3]);
    assert_eq!(results.read::<[u64; 4]>(), [0, 1, 2, 3, 4].map(|i| [(i << 40) + 7 * 0x1_f000_0001, 0, 0, 1]));
}
