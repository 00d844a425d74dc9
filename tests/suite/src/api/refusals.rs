//! Broken SPIR-V gets an error code and a log line that names the cause, and the device stays usable.

use scoria_harness::{Gpu, Specialisation, shader};
use spirv::Op;

use super::device::assert_usable;
use crate::case::Cases;
use crate::glsl::{self, HEADER_WORDS, find};

const SOUND: &str = r#"OpCapability Shader
    OpMemoryModel Logical GLSL450
    OpEntryPoint GLCompute %main "main" %data
    OpExecutionMode %main LocalSize 8 1 1
    OpDecorate %block Block OpMemberDecorate %block 0 Offset 0
    OpDecorate %data DescriptorSet 0 OpDecorate %data Binding 0
    %void = OpTypeVoid %main_type = OpTypeFunction %void %uint = OpTypeInt 32 0
    %block = OpTypeStruct %uint
    %block_pointer = OpTypePointer StorageBuffer %block %word_pointer = OpTypePointer StorageBuffer %uint
    %zero = OpConstant %uint 0 %seven = OpConstant %uint 7
    %data = OpVariable %block_pointer StorageBuffer
    %main = OpFunction %void None %main_type
    %entry = OpLabel
    %word = OpAccessChain %word_pointer %data %zero
    %sum = OpIAdd %uint %seven %seven
    OpStore %word %sum
    OpReturn
    OpFunctionEnd"#;

/// A name, the phrases of which the log must have one, and the damage.
type Damage<T> = (&'static str, &'static [&'static str], T);
type Edit = fn(&mut Vec<u32>);

const BINARY: [Damage<Edit>; 8] = [
    ("wrong_magic", &["magic"], |words| words[0] = 0x1234_5678),
    ("future_version", &["version"], |words| words[1] = 0x9_0000),
    ("cut_in_the_header", &["truncated", "header"], |words| words.truncate(3)),
    ("cut_in_an_instruction", &["truncated", "ends", "end of", "functionend"], |words| {
        words.truncate(first(words, Op::IAdd) + 2)
    }),
    ("cut_in_a_function", &["truncated", "ends", "end of", "functionend"], |words| {
        words.truncate(first(words, Op::Return))
    }),
    ("zero_word_count", &["word count", "length", "words"], |words| words[HEADER_WORDS] &= 0xffff),
    ("unknown_opcode", &["opcode", "65000"], |words| {
        let at = first(words, Op::IAdd);
        words[at] = 5 << 16 | 65_000;
    }),
    ("id_past_the_bound", &["bound", "999999"], |words| {
        let at = first(words, Op::IAdd);
        words[at + 3] = 999_999;
    }),
];

/// The damage replaces one piece of text with another.
const TEXTUAL: [Damage<[&str; 2]>; 9] = [
    ("no_such_entry_point", &["entry point"], ["\"main\"", "\"other\""]),
    ("undefined_value", &["defined"], ["%seven %seven", "%seven %missing"]),
    ("type_as_a_value", &["type", "value"], ["%seven %seven", "%seven %uint"]),
    ("member_out_of_range", &["member", "index"], ["%data %zero", "%data %seven"]),
    ("branch_to_a_value", &["label", "block"], ["OpReturn", "OpBranch %seven"]),
    ("recursion", &["recurs"], ["OpReturn", "%again = OpFunctionCall %void %main OpReturn"]),
    ("odd_integer_width", &["width", "bit"], ["OpTypeInt 32 0", "OpTypeInt 24 0"]),
    ("enormous_group", &["group", "local size"], ["LocalSize 8 1 1", "LocalSize 65536 65536 1"]),
    (
        "opencl_kernel",
        &["capability", "kernel", "opencl"],
        ["Shader\n    OpMemoryModel Logical GLSL450", "Kernel OpMemoryModel Logical OpenCL"],
    ),
];

pub fn add(cases: &mut Cases) {
    for (name, phrases, damage) in BINARY {
        let case = cases.add(name, move |gpu| {
            let mut words = shader::assembly(SOUND);
            damage(&mut words);
            assert_refused(gpu, &words);
        });
        case.scoria_only().logs(phrases);
    }
    for (name, phrases, [old, new]) in TEXTUAL {
        let case = cases.add(name, move |gpu| assert_refused(gpu, &shader::assembly(&SOUND.replace(old, new))));
        case.scoria_only().logs(phrases);
    }
    cases.add("the_undamaged_module_runs", the_undamaged_module_runs);
    cases.add("every_truncation", every_truncation).scoria_only();
    cases.add("random_damage", random_damage).scoria_only();
}

fn first(words: &[u32], opcode: Op) -> usize {
    find(words, opcode).next().expect("the module has no such instruction")
}

fn accepts(gpu: &Gpu, words: &[u32]) -> bool {
    let buffer = gpu.zeroed(4);
    let set = gpu.descriptor_set(&[buffer.storage()]);
    let pipeline = gpu.try_pipeline(words, &[&set], &Specialisation::default());
    pipeline.inspect_err(|code| assert!(code.as_raw() < 0, "{code:?} is no error code")).is_ok()
}

fn assert_refused(gpu: &Gpu, words: &[u32]) {
    assert!(!accepts(gpu, words), "the module was accepted");
    assert_usable(gpu);
}

fn the_undamaged_module_runs(gpu: &Gpu) {
    let buffer = gpu.zeroed(4);
    gpu.compute(&glsl::assemble(gpu, SOUND), &[buffer.storage()], &[], [1, 1, 1]);
    assert_eq!(buffer.read::<u32>(), [14]);
}

fn every_truncation(gpu: &Gpu) {
    let words = shader::assembly(SOUND);
    (1..words.len()).for_each(|length| assert!(!accepts(gpu, &words[..length]), "{length} words were accepted"));
    assert_usable(gpu);
}

/// Some damage leaves a legal module, so the driver may accept it. It must answer either way.
fn random_damage(gpu: &Gpu) {
    let sound = shader::glsl(
        "#version 450
        layout(local_size_x = 8) in;
        layout(binding = 0) buffer Data { mat2 m; vec4 values[]; };
        shared float pool[8];
        float weigh(vec4 v, uint n) { switch (n) { case 0: return v.x; case 1: v *= 2; } return length(m * v.zw); }
        void main() {
            uint i = gl_LocalInvocationIndex;
            for (uint n = 0; n < i; n++) { if (values[n].y < 0) break; pool[i] += weigh(values[n], n); }
            barrier();
            values[i].x = pool[7 - i];
        }",
    );
    let damaged = |_: &u32| {
        let mut words = sound.clone();
        let at = fastrand::usize(1..words.len());
        let choices = [fastrand::u32(..sound[3]), words[at] ^ 1 << fastrand::u32(..32), 0, u32::MAX];
        words[at] = choices[fastrand::usize(..choices.len())];
        !accepts(gpu, &words)
    };
    assert!((0..2000).filter(damaged).count() > 500, "nearly every damaged module was accepted");
    assert_usable(gpu);
}
