//! Cooperative matrices. The validation layers and the assembler are too old for them, so they are written as words.

use half::f16;
use scoria_harness::{Gpu, vk};
use spirv::{Capability, Op};

use crate::case::{Cases, assert_same};
use crate::glsl;

/// Elements from one row or column to the next.
const STRIDE: usize = 40;

pub fn add(cases: &mut Cases) {
    for layouts in [[0, 1, 1], [1, 0, 0]] {
        let name = layouts.map(|layout| ["rows", "columns"][layout]).join("_");
        cases
            .add(name, move |gpu| multiply_each_kind(gpu, layouts))
            .scoria_only()
            .needs(vk::KHR_COOPERATIVE_MATRIX_NAME);
    }
}

fn multiply_each_kind(gpu: &Gpu, layouts: [usize; 3]) {
    let kinds = gpu.cooperative_matrices();
    assert!(!kinds.is_empty());
    for kind in kinds {
        let [m, n, k] = [kind.m_size, kind.n_size, kind.k_size].map(|size| size as usize);
        let bits = [kind.a_type, kind.c_type].map(|ty| if ty == vk::ComponentTypeKHR::FLOAT16 { 16 } else { 32 });
        let numbers = || -> Vec<f32> { (0..STRIDE * STRIDE).map(|_| fastrand::i8(-4..=4).into()).collect() };
        let encode = |numbers: &[f32], bits| -> Vec<u8> {
            let bytes =
                |&x: &f32| if bits == 16 { f16::from_f32(x).to_le_bytes().to_vec() } else { x.to_le_bytes().to_vec() };
            numbers.iter().flat_map(bytes).collect()
        };
        let (a, b, mut c) = (numbers(), numbers(), numbers());
        let buffers = [encode(&a, bits[0]), encode(&b, bits[0]), encode(&c, bits[1])].map(|bytes| gpu.upload(&bytes));
        let spirv = glsl::assemble(gpu, &source(gpu.subgroup.subgroup_size, [m, n, k], bits, layouts));
        gpu.compute(&spirv, &buffers.each_ref().map(|buffer| buffer.storage()), &[], [1; 3]);

        let place = |matrix: usize, row, column| {
            if layouts[matrix] == 0 { row * STRIDE + column } else { column * STRIDE + row }
        };
        for (row, column) in (0..m).flat_map(|row| (0..n).map(move |column| (row, column))) {
            let product: f32 = (0..k).map(|step| a[place(0, row, step)] * b[place(1, step, column)]).sum();
            c[place(2, row, column)] += product + 0.5;
        }
        assert_same(&buffers[2].read(), &encode(&c, bits[1]), format_args!("{bits:?}"));
    }
}

/// C = A * B + C + 0.5
fn source(lanes: u32, [m, n, k]: [usize; 3], [factor_bits, sum_bits]: [u32; 2], layouts: [usize; 3]) -> String {
    let raw = |op: Op, operands: &str| {
        format!("!{} {operands}\n", (operands.split(' ').count() as u32 + 1) << 16 | op as u32)
    };
    let matrices = [("a", factor_bits, "%m %k"), ("b", factor_bits, "%k %n"), ("c", sum_bits, "%m %n")];
    let [mut decorations, mut types, mut loads] = [const { String::new() }; 3];
    for (index, (name, bits, size)) in matrices.into_iter().enumerate() {
        decorations += &format!("OpDecorate %{name} DescriptorSet 0\nOpDecorate %{name} Binding {index}\n");
        types +=
            &format!("%{name} = OpVariable %to_block{bits} StorageBuffer\n%{name}_use = OpConstant %uint {index}\n");
        types += &raw(Op::TypeCooperativeMatrixKHR, &format!("%{name}_type %f{bits} %subgroup {size} %{name}_use"));
        loads += &format!(
            "%{name}_first = OpAccessChain %to_f{bits} %{name} %u0 %u0\n%{name}_at = OpCopyObject %to_f{bits} %{name}_first\n"
        );
        loads += &raw(
            Op::CooperativeMatrixLoadKHR,
            &format!("%{name}_type %{name}_value %{name}_at %u{} %stride", layouts[index]),
        );
    }
    let mut blocks = String::new();
    for bits in [16, 32] {
        decorations += &format!(
            "OpDecorate %array{bits} ArrayStride {}\nOpDecorate %block{bits} Block\nOpMemberDecorate %block{bits} 0 Offset 0\n",
            bits / 8
        );
        blocks += &format!(
            "%f{bits} = OpTypeFloat {bits}
            %array{bits} = OpTypeRuntimeArray %f{bits}
            %block{bits} = OpTypeStruct %array{bits}
            %to_block{bits} = OpTypePointer StorageBuffer %block{bits}
            %to_f{bits} = OpTypePointer StorageBuffer %f{bits}\n"
        );
    }
    format!(
        r#"OpCapability Shader
        OpCapability Float16
        OpCapability StorageBuffer16BitAccess
        OpCapability VulkanMemoryModel
        OpCapability !{}
        OpExtension "SPV_KHR_cooperative_matrix"
        OpMemoryModel Logical Vulkan
        OpEntryPoint GLCompute %main "main" %a %b %c
        OpExecutionMode %main LocalSize {lanes} 1 1
        {decorations}
        %void = OpTypeVoid
        %function = OpTypeFunction %void
        %uint = OpTypeInt 32 0
        %u0 = OpConstant %uint 0
        %u1 = OpConstant %uint 1
        %subgroup = OpConstant %uint 3
        %m = OpConstant %uint {m}
        %n = OpConstant %uint {n}
        %k = OpConstant %uint {k}
        %stride = OpConstant %uint {STRIDE}
        {blocks}
        {types}
        %half = OpConstant %f{sum_bits} 0.5
        %halves = OpConstantComposite %c_type %half
        %main = OpFunction %void None %function
        %start = OpLabel
        {loads}
        {}
        %result = OpFAdd %c_type %sum %halves
        {}
        OpReturn
        OpFunctionEnd"#,
        Capability::CooperativeMatrixKHR as u32,
        raw(Op::CooperativeMatrixMulAddKHR, "%c_type %sum %a_value %b_value %c_value"),
        raw(Op::CooperativeMatrixStoreKHR, &format!("%c_at %result %u{} %stride", layouts[2])),
    )
}
