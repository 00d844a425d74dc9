//! Execution modes that take away a driver's freedom to round and flush as it likes.

use scoria_harness::{Gpu, shader, vk};
use spirv::{Capability, ExecutionMode};

use super::{Operation, Want};
use crate::case::{Cases, assert_same};
use crate::scalar::Scalar::Float;
use crate::scalar::{F32, FLOATS, I32, Scalar, U32};

type Arithmetic = fn(f64, f64) -> f64;

pub fn add(cases: &mut Cases) {
    // The validation layers are older than the extension.
    cases.add("fast_math", fast_math).needs(vk::KHR_SHADER_FLOAT_CONTROLS2_NAME).scoria_only();
    let nearest = (Capability::RoundingModeRTE, ExecutionMode::RoundingModeRTE);
    let pairs = [(F32, Float(16)), (Float(64), Float(16)), (Float(64), F32), (I32, Float(16)), (I32, F32), (U32, F32)];
    for (from, to) in pairs {
        let mut operation = Operation { modes: modes(&[nearest], to), ..Operation::new(from, to, "a") };
        if let Float(_) = from {
            let ties = [0.5, 1.5, -0.5, -1.5].map(|ulps: f64| from.nearest(ulps.signum() + ulps * to.ulp(1.0)));
            operation.edges.extend(ties.iter().flat_map(|&tie| [tie - 1, tie, tie + 1]));
        }
        operation.add(cases, &format!("nearest_{to}"), move |[a]| {
            let value = from.float(a);
            (value.abs() >= to.least_normal()).then(|| rounded(to, value)).flatten()
        });
    }

    let preserve = (Capability::DenormPreserve, ExecutionMode::DenormPreserve);
    let table: [(&str, &str, Arithmetic); 3] =
        [("add", "a + b", |a, b| a + b), ("multiply", "a * b", |a, b| a * b), ("max", "max(a, b)", f64::max)];
    for scalar in FLOATS {
        for (name, code, reference) in table {
            let mut operation = Operation::new(scalar, scalar, code);
            operation.modes = modes(&[nearest, preserve], scalar);
            operation.edges.extend([1, 3, scalar.nearest(scalar.least_normal()) - 1]);
            operation.add(cases, &format!("subnormal_{name}"), move |[a, b]| {
                rounded(scalar, reference(scalar.float(a), scalar.float(b)))
            });
        }
    }
}

/// A module that allows nothing, by default or on each instruction, gets no fused product and keeps zeros and infinities.
fn fast_math(gpu: &Gpu) {
    let (capability, mode) = (Capability::FloatControls2 as u32, ExecutionMode::FPFastMathDefault as u32);
    let decorations =
        ["square", "sum", "zero", "quotient", "least"].map(|id| format!("OpDecorate %{id} FPFastMathMode None\n"));
    for strictness in [format!("OpExecutionModeId %main !{mode} %float %u0"), decorations.concat()] {
        let element =
            |n| format!("%at{n} = OpAccessChain %float_pointer %buffer %u0 %id %u{n}\n%x{n} = OpLoad %float %at{n}\n");
        let (loads, constants) =
            (String::from_iter((0..4).map(element)), (0..4).map(|n| format!("%u{n} = OpConstant %uint {n}\n")));
        let source = format!(
            r#"OpCapability Shader
            OpCapability !{capability}
            OpExtension "SPV_KHR_float_controls2"
            %glsl = OpExtInstImport "GLSL.std.450"
            OpMemoryModel Logical GLSL450
            OpEntryPoint GLCompute %main "main" %buffer %index
            OpExecutionMode %main LocalSize 16 1 1
            {strictness}
            OpDecorate %index BuiltIn LocalInvocationIndex
            OpDecorate %rows ArrayStride 16
            OpDecorate %block Block
            OpMemberDecorate %block 0 Offset 0
            OpDecorate %buffer DescriptorSet 0
            OpDecorate %buffer Binding 0
            %void = OpTypeVoid
            %function = OpTypeFunction %void
            %uint = OpTypeInt 32 0
            %float = OpTypeFloat 32
            %row = OpTypeVector %float 4
            %rows = OpTypeRuntimeArray %row
            %block = OpTypeStruct %rows
            %block_pointer = OpTypePointer StorageBuffer %block
            %float_pointer = OpTypePointer StorageBuffer %float
            %input_pointer = OpTypePointer Input %uint
            %buffer = OpVariable %block_pointer StorageBuffer
            %index = OpVariable %input_pointer Input
            %nothing = OpConstant %float 0
            {}
            %main = OpFunction %void None %function
            %start = OpLabel
            %id = OpLoad %uint %index
            {loads}
            %square = OpFMul %float %x0 %x0
            %sum = OpFAdd %float %square %x1
            %zero = OpFAdd %float %x2 %nothing
            %quotient = OpFDiv %float %x0 %x3
            %least = OpExtInst %float %glsl FMin %x2 %nothing
            OpStore %at0 %least
            OpStore %at1 %sum
            OpStore %at2 %zero
            OpStore %at3 %quotient
            OpReturn
            OpFunctionEnd"#,
            String::from_iter(constants)
        );
        // The square's last bit does not fit.
        let root = 1.0 + (-12f32).exp2();
        let rows = gpu.upload(&[[root, -(root * root), -0.0, f32::INFINITY]; 16]);
        gpu.compute(&shader::assembly(&source), &[rows.storage()], &[], [1; 3]);
        assert_same(&rows.read::<u32>(), &[(-0f32).to_bits(), 0, 0, 0].repeat(16), strictness);
    }
}

fn modes(modes: &[(Capability, ExecutionMode)], scalar: Scalar) -> String {
    let declare = |&(capability, mode): &(Capability, ExecutionMode)| {
        format!("spirv_execution_mode(capabilities = [{}], {}, {});", capability as u32, mode as u32, scalar.bits())
    };
    modes.iter().map(declare).collect()
}

fn rounded(scalar: Scalar, value: f64) -> Option<Want> {
    Some(scalar.float(scalar.nearest(value))).filter(|value| value.is_finite()).map(Want::exactly)
}
