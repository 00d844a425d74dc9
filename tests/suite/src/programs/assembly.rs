//! What other compilers than glslang emit, and every version of SPIR-V.

use scoria_harness::{Gpu, Specialisation, shader};

use super::{Invocation, Reference, UNWRITTEN, check};
use crate::case::{Case, Cases, add_functions};
use crate::glsl;

/// The parts of a module that computes `%result` from `%x`.
/// It may use `%low`, which is `x & 3`, and `%small`, which is `low < 2`.
#[derive(Clone, Copy, Default)]
struct Module {
    capabilities: &'static str,
    interface: &'static str,
    decorations: &'static str,
    globals: &'static str,
    variables: &'static str,
    body: &'static str,
    functions: &'static str,
}

impl Module {
    fn add<'c>(self, cases: &'c mut Cases, name: &str, reference: Reference) -> &'c mut Case {
        let Self { capabilities, interface, decorations, globals, variables, body, functions } = self;
        let source = format!(
            "OpCapability Shader {capabilities}
            OpMemoryModel Logical GLSL450
            OpEntryPoint GLCompute %main \"main\" %id %inputs %results {interface}
            OpExecutionModeId %main LocalSizeId %size %u1 %u1
            OpDecorate %size SpecId 0
            OpDecorate %id BuiltIn GlobalInvocationId
            OpDecorate %words ArrayStride 4
            OpDecorate %block Block
            OpMemberDecorate %block 0 Offset 0
            OpDecorate %inputs DescriptorSet 0 OpDecorate %inputs Binding 0
            OpDecorate %results DescriptorSet 0 OpDecorate %results Binding 1
            {decorations}
            %void = OpTypeVoid %bool = OpTypeBool %uint = OpTypeInt 32 0 %uvec3 = OpTypeVector %uint 3
            %u0 = OpConstant %uint 0 %u1 = OpConstant %uint 1 %u2 = OpConstant %uint 2 %u3 = OpConstant %uint 3
            %size = OpSpecConstant %uint 1
            %words = OpTypeRuntimeArray %uint %block = OpTypeStruct %words
            %block_pointer = OpTypePointer StorageBuffer %block %word_pointer = OpTypePointer StorageBuffer %uint
            %id_pointer = OpTypePointer Input %uvec3 %local_pointer = OpTypePointer Function %uint
            %main_type = OpTypeFunction %void
            %id = OpVariable %id_pointer Input
            %inputs = OpVariable %block_pointer StorageBuffer %results = OpVariable %block_pointer StorageBuffer
            {globals}
            %main = OpFunction %void None %main_type
            %entry = OpLabel
            {variables}
            %ids = OpLoad %uvec3 %id %i = OpCompositeExtract %uint %ids 0
            %source = OpAccessChain %word_pointer %inputs %u0 %i %target = OpAccessChain %word_pointer %results %u0 %i
            %x = OpLoad %uint %source %low = OpBitwiseAnd %uint %x %u3 %small = OpULessThan %bool %low %u2
            {body}
            OpStore %target %result
            OpReturn
            OpFunctionEnd
            {functions}"
        );
        cases.add(name, move |gpu| check(gpu, &glsl::assemble(gpu, &source), reference))
    }
}

pub fn add(cases: &mut Cases) {
    control_flow(cases);
    composites(cases);
    pointers(cases);
    cases_in_any_order(cases);
    grouped_layouts(cases);
    long_null_arrays(cases);
    needless_layouts(cases);
    add_functions!(cases => several_entry_points);
    for minor in 0..=6 {
        cases.add(format!("version_1_{minor}"), move |gpu| version(gpu, minor));
    }
}

fn control_flow(cases: &mut Cases) {
    // One block is header, body and continue target, and its phis must all move at once.
    let body = "OpBranch %loop
        %loop = OpLabel
        %result = OpPhi %uint %x %entry %other %loop
        %other = OpPhi %uint %u1 %entry %result %loop
        %n = OpPhi %uint %u0 %entry %next %loop
        %next = OpIAdd %uint %n %u1
        %again = OpULessThan %bool %n %low
        OpLoopMerge %done %loop None
        OpBranchConditional %again %loop %done
        %done = OpLabel";
    Module { body, ..Module::default() }.add(cases, "swapping_phis", |at| if at.x % 2 == 0 { at.x } else { 1 });

    let body = "%wide = OpUConvert %ulong %low %selector = OpShiftLeftLogical %ulong %wide %u31
        OpSelectionMerge %done None
        OpSwitch %selector %done 0 %zero 0x100000000 %two 0x180000000 %three 5 %never
        %zero = OpLabel OpBranch %done
        %two = OpLabel OpBranch %three
        %three = OpLabel %fell = OpPhi %uint %u3 %entry %u2 %two OpBranch %done
        %never = OpLabel OpUnreachable
        %done = OpLabel
        %result = OpPhi %uint %x %entry %u0 %zero %fell %three";
    let globals = "%ulong = OpTypeInt 64 0 %u31 = OpConstant %uint 31";
    let module = Module { capabilities: "OpCapability Int64", globals, body, ..Module::default() };
    module.add(cases, "wide_switch", |at| if at.x % 4 == 1 { at.x } else { at.x % 4 });

    let functions = "%pick = OpFunction %uint DontInline %pick_type
        %flag = OpFunctionParameter %bool %cell = OpFunctionParameter %local_pointer
        %start = OpLabel
        OpSelectionMerge %never None
        OpBranchConditional %flag %yes %no 9 1
        %yes = OpLabel OpStore %cell %u3 OpReturnValue %u1
        %no = OpLabel OpReturnValue %u2
        %never = OpLabel OpUnreachable
        OpFunctionEnd";
    let module = Module {
        globals: "%pick_type = OpTypeFunction %uint %bool %local_pointer",
        variables: "%variable = OpVariable %local_pointer Function %u0",
        body: "%picked = OpFunctionCall %uint %pick %small %variable
            %stored = OpLoad %uint %variable %result = OpIAdd %uint %picked %stored",
        functions,
        ..Module::default()
    };
    module.add(cases, "both_arms_return", |at| if at.x % 4 < 2 { 4 } else { 2 });
}

fn composites(cases: &mut Cases) {
    let globals = "%uvec4 = OpTypeVector %uint 4 %pair = OpTypeStruct %uint %uvec4
        %nothing = OpConstantNull %pair %unknown = OpUndef %uvec3";
    let body = "%partial = OpCompositeInsert %uvec3 %x %unknown 1
        %shuffled = OpVectorShuffle %uvec4 %partial %ids 1 0xffffffff 1 1
        %defined = OpCompositeInsert %uvec4 %u2 %shuffled 1
        %changed = OpVectorInsertDynamic %uvec4 %defined %u3 %low
        %built = OpCompositeConstruct %pair %u1 %changed
        %chosen = OpSelect %pair %small %built %nothing
        %copy = OpCopyObject %pair %chosen
        %vector = OpCompositeExtract %uvec4 %copy 1
        %index = OpBitwiseXor %uint %low %u1
        %result = OpVectorExtractDynamic %uint %vector %index";
    Module { globals, body, ..Module::default() }.add(cases, "composites", |at| [2, at.x, 0, 0][at.x as usize % 4]);

    let module = Module {
        interface: "%table",
        globals: "%u4 = OpConstant %uint 4 %array = OpTypeArray %uint %u4
            %values = OpConstantComposite %array %u3 %u1 %u4 %u2
            %private_array = OpTypePointer Private %array %local_array = OpTypePointer Function %array
            %table = OpVariable %private_array Private %values",
        variables: "%copy = OpVariable %local_array Function %cell = OpVariable %local_pointer Function",
        body: "OpCopyMemory %copy %table
            %element = OpInBoundsAccessChain %local_pointer %copy %low
            OpCopyMemory %cell %source
            %a = OpLoad %uint %element %b = OpLoad %uint %cell Volatile %result = OpIMul %uint %a %b",
        ..Module::default()
    };
    module.add(cases, "copy_memory", |at| at.x * [3, 1, 4, 2][at.x as usize % 4]);
}

fn pointers(cases: &mut Cases) {
    let module = Module {
        capabilities: "OpCapability VariablePointers",
        decorations: "OpDecorate %word_pointer ArrayStride 4",
        body: "OpStore %target %u3
            %first = OpAccessChain %word_pointer %inputs %u0 %u0
            %stepped = OpPtrAccessChain %word_pointer %first %i
            %chosen = OpSelect %word_pointer %small %stepped %target
            %result = OpLoad %uint %chosen",
        ..Module::default()
    };
    module.add(cases, "variable_pointers", |at| if at.x % 4 < 2 { at.x } else { 3 });

    // The pointer is null for every invocation, so nothing may be read through it ahead of the test.
    let body = "%first = OpAccessChain %word_pointer %inputs %u0 %u0 %some = OpLoad %uint %first
        %never = OpIEqual %bool %some %large %chosen = OpSelect %word_pointer %never %first %null
        %is_null = OpPtrEqual %bool %chosen %null
        OpSelectionMerge %done None OpBranchConditional %is_null %done %read
        %read = OpLabel %value = OpLoad %uint %chosen OpBranch %done
        %done = OpLabel %result = OpPhi %uint %x %entry %value %read";
    let globals = "%null = OpConstantNull %word_pointer %large = OpConstant %uint 5000";
    Module { globals, body, ..module }.add(cases, "unread_null_pointer", |at| at.x);

    let body = "%first = OpAccessChain %word_pointer %inputs %u0 %u0
        %distance = OpPtrDiff %uint %source %first %error = OpISub %uint %distance %i
        %chosen = OpSelect %word_pointer %small %source %null %is_null = OpPtrEqual %bool %chosen %null
        %value = OpSelect %uint %is_null %u1 %x %result = OpIAdd %uint %value %error";
    let module = Module { globals: "%null = OpConstantNull %word_pointer", body, ..module };
    module.add(cases, "pointer_comparisons", |at| if at.x % 4 < 2 { at.x } else { 1 });

    let module = Module {
        capabilities: "OpCapability VariablePointers",
        interface: "%input_array %result_array %view",
        decorations: "OpDecorate %input_array DescriptorSet 0 OpDecorate %input_array Binding 0
            OpDecorate %result_array DescriptorSet 0 OpDecorate %result_array Binding 1
            OpDecorate %view DescriptorSet 0 OpDecorate %view Binding 0 OpDecorate %view_block Block
            OpMemberDecorate %view_block 0 Offset 0 OpMemberDecorate %view_block 0 RowMajor
            OpMemberDecorate %view_block 0 MatrixStride 8",
        globals: "%blocks = OpTypeArray %block %u1 %blocks_pointer = OpTypePointer StorageBuffer %blocks
            %float = OpTypeFloat 32 %vec2 = OpTypeVector %float 2 %mat2 = OpTypeMatrix %vec2 2
            %view_block = OpTypeStruct %mat2 %view_pointer = OpTypePointer StorageBuffer %view_block
            %column_pointer = OpTypePointer StorageBuffer %vec2 %view = OpVariable %view_pointer StorageBuffer
            %input_array = OpVariable %blocks_pointer StorageBuffer
            %result_array = OpVariable %blocks_pointer StorageBuffer",
        body: "%parity = OpBitwiseAnd %uint %x %u1 %column = OpAccessChain %column_pointer %view %u0 %parity
            %first = OpAccessChain %column_pointer %view %u0 %u0 %is_first = OpPtrEqual %bool %column %first
            %chosen = OpSelect %blocks_pointer %is_first %input_array %result_array
            %own = OpAccessChain %word_pointer %chosen %u0 %u0 %i %result = OpLoad %uint %own",
        ..Module::default()
    };
    module.add(cases, "pointers_to_columns_and_buffer_arrays", |at| if at.x % 2 == 0 { at.x } else { UNWRITTEN });
}

/// Neither the operands of the switch nor the order of its blocks say that 3 falls into the default, and that into 0.
fn cases_in_any_order(cases: &mut Cases) {
    let body = "OpSelectionMerge %merge None
        OpSwitch %low %default 3 %three 0 %zero 2 %merge
        %three = OpLabel OpBranch %default
        %zero = OpLabel %a = OpPhi %uint %u1 %entry %sum %default %triple = OpIMul %uint %a %u3 OpBranch %merge
        %default = OpLabel %b = OpPhi %uint %u0 %entry %x %three %sum = OpIAdd %uint %b %u2 OpBranch %zero
        %merge = OpLabel %result = OpPhi %uint %u2 %entry %triple %zero";
    let reference: Reference = |at| [3, 6, 2, (at.x + 2) * 3][at.x as usize % 4];
    Module { body, ..Module::default() }.add(cases, "cases_in_any_order", reference);
}

/// Sees the inputs through structs whose layout comes from decoration groups, and copies one to a type with none.
fn grouped_layouts(cases: &mut Cases) {
    let module = Module {
        interface: "%view",
        decorations: "OpDecorate %at_zero Offset 0 %at_zero = OpDecorationGroup
            OpDecorate %at_eight Offset 8 %at_eight = OpDecorationGroup
            OpDecorate %first_binding DescriptorSet 0 OpDecorate %first_binding Binding 0
            %first_binding = OpDecorationGroup
            OpGroupMemberDecorate %at_zero %spread 0 %view_block 0 OpGroupMemberDecorate %at_eight %spread 1
            OpGroupDecorate %first_binding %view OpDecorate %view_block Block OpDecorate %spreads ArrayStride 12",
        globals: "%spread = OpTypeStruct %uint %uint %plain = OpTypeStruct %uint %uint
            %spreads = OpTypeRuntimeArray %spread %view_block = OpTypeStruct %spreads
            %view_pointer = OpTypePointer StorageBuffer %view_block %spread_pointer = OpTypePointer StorageBuffer %spread
            %view = OpVariable %view_pointer StorageBuffer",
        body: "%first = OpAccessChain %spread_pointer %view %u0 %u0 %laid_out = OpLoad %spread %first
            %copy = OpCopyLogical %plain %laid_out %second = OpCompositeExtract %uint %copy 1
            %third_pointer = OpAccessChain %word_pointer %inputs %u0 %u2 %third = OpLoad %uint %third_pointer
            %difference = OpISub %uint %second %third %result = OpIAdd %uint %difference %x",
        ..Module::default()
    };
    module.add(cases, "grouped_layouts", |at| at.x);
}

/// Arrays too long to clear without loops, one of them cleared again after use.
fn long_null_arrays(cases: &mut Cases) {
    let module = Module {
        interface: "%grid",
        globals: "%u17 = OpConstant %uint 17 %u70 = OpConstant %uint 70
            %row = OpTypeArray %uint %u70 %rows = OpTypeArray %row %u17 %nothing = OpConstantNull %rows
            %rows_pointer = OpTypePointer Private %rows %cell_pointer = OpTypePointer Private %uint
            %grid = OpVariable %rows_pointer Private %nothing",
        body: "%r = OpUMod %uint %x %u17 %c = OpUMod %uint %x %u70 %cell = OpAccessChain %cell_pointer %grid %r %c
            %before = OpLoad %uint %cell OpStore %cell %u3 OpStore %grid %nothing %after = OpLoad %uint %cell
            %both = OpIAdd %uint %before %after %result = OpIAdd %uint %both %x",
        ..Module::default()
    };
    module.add(cases, "long_null_arrays", |at| at.x);
}

/// wgpu leaves `Offset` and `ArrayStride` on types that it uses in Function and Workgroup variables.
fn needless_layouts(cases: &mut Cases) {
    let module = Module {
        interface: "%shared",
        decorations: "OpDecorate %array ArrayStride 16 OpDecorate %pairs ArrayStride 96
            OpMemberDecorate %pair 0 Offset 0 OpMemberDecorate %pair 1 Offset 32",
        globals: "%u4 = OpConstant %uint 4 %u128 = OpConstant %uint 128 %semantics = OpConstant %uint 264
            %array = OpTypeArray %uint %u4 %pair = OpTypeStruct %uint %array %pairs = OpTypeArray %pair %u128
            %local_pair = OpTypePointer Function %pair %shared_pair = OpTypePointer Workgroup %pair
            %shared_pairs = OpTypePointer Workgroup %pairs %shared_word = OpTypePointer Workgroup %uint
            %nothing = OpConstantNull %pair %shared = OpVariable %shared_pairs Workgroup",
        variables: "%own = OpVariable %local_pair Function %nothing",
        body: "%element = OpAccessChain %local_pointer %own %u1 %low OpStore %element %x
            %local = OpUMod %uint %i %size %slot = OpAccessChain %shared_pair %shared %local
            %whole = OpLoad %pair %own OpStore %slot %whole
            OpControlBarrier %u2 %u2 %semantics
            %theirs = OpAccessChain %shared_word %shared %u1 %u1 %low %result = OpLoad %uint %theirs",
        ..Module::default()
    };
    let reference: Reference = |Invocation { x, group, .. }| if group[1] % 4 == x % 4 { group[1] } else { 0 };
    module.add(cases, "layouts_on_function_and_workgroup_types", reference).scoria_only();
}

fn several_entry_points(gpu: &Gpu) {
    let source = r#"OpCapability Shader
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %one "one" %counter OpEntryPoint GLCompute %two "two" %counter
        OpExecutionMode %one LocalSize 3 1 1 OpExecutionMode %two LocalSize 5 2 1
        %file = OpString "entry.comp"
        OpDecorate %block Block OpMemberDecorate %block 0 Offset 0
        OpDecorate %counter DescriptorSet 0 OpDecorate %counter Binding 0
        %void = OpTypeVoid %main_type = OpTypeFunction %void %uint = OpTypeInt 32 0 %block = OpTypeStruct %uint
        %block_pointer = OpTypePointer StorageBuffer %block %word_pointer = OpTypePointer StorageBuffer %uint
        %u0 = OpConstant %uint 0 %u1 = OpConstant %uint 1 %counter = OpVariable %block_pointer StorageBuffer
        %one = OpFunction %void None %main_type %start_one = OpLabel OpLine %file 1 1
        %p = OpAccessChain %word_pointer %counter %u0 %a = OpAtomicIIncrement %uint %p %u1 %u0 OpNoLine
        OpReturn OpFunctionEnd
        %two = OpFunction %void None %main_type %start_two = OpLabel
        %q = OpAccessChain %word_pointer %counter %u0 %b = OpAtomicIDecrement %uint %q %u1 %u0
        %c = OpAtomicISub %uint %q %u1 %u0 %u1
        OpReturn OpFunctionEnd"#;
    for (name, expected) in [(c"one", 103), (c"two", 80)] {
        let counter = gpu.upload(&[100u32]);
        let set = gpu.descriptor_set(&[counter.storage()]);
        let entry_point = Specialisation::default().entry_point(name);
        let pipeline = gpu.try_pipeline(&glsl::assemble(gpu, source), &[&set], &entry_point).expect("refused");
        gpu.run(|commands| _ = commands.bind(&pipeline, &[&set]).dispatch([1, 1, 1]));
        assert_eq!(counter.read::<u32>(), [expected]);
    }
}

/// Versions differ in how they declare storage buffers and the group size, and in how they copy structures.
fn version(gpu: &Gpu, minor: u32) {
    let source = "#version 450
        layout(local_size_x_id = 0) in;
        struct Word { uint value; };
        layout(binding = 0) buffer Inputs { Word inputs[]; };
        layout(binding = 1) buffer Results { uint results[]; };
        shared Word words[gl_WorkGroupSize.x];
        void main() {
            words[gl_LocalInvocationIndex] = inputs[gl_GlobalInvocationID.x];
            barrier();
            Word word = gl_LocalInvocationIndex % 2 == 0 ? words[1] : words[2];
            results[gl_GlobalInvocationID.x] = word.value + uint(inputs.length()) / gl_NumWorkGroups.x;
        }";
    let spirv = glsl::supported(gpu, shader::glsl_for(&format!("spirv1.{minor}"), source));
    assert_eq!(spirv[1], 0x1_0000 | minor << 8);
    check(gpu, &spirv, |Invocation { local, group, .. }| group[1 + local % 2] + group.len() as u32);
}
