//! What the driver tells of a program's shaders.

mod checks;

use scoria_harness::{Gpu, Specialisation, shader, vk};

use crate::case::Cases;
use crate::glsl;

pub fn add(cases: &mut Cases) {
    checks::add(cases.subject("checks"));
    cases.subject("debugging");
    cases.add("prints", prints).listens();
    cases.add("many_prints", many_prints).listens();
    cases.add("executables", executables).needs(vk::KHR_PIPELINE_EXECUTABLE_PROPERTIES_NAME).scoria_only();
}

fn printed(gpu: &Gpu, body: &str, groups: u32) -> Vec<String> {
    let source = format!(
        "#version 460
        #extension GL_EXT_debug_printf : require
        #extension GL_EXT_shader_explicit_arithmetic_types : require
        layout(local_size_x = 20) in;
        void main() {{ uint id = gl_GlobalInvocationID.x; {body} }}"
    );
    gpu.compute(&shader::glsl(&source), &[], &[], [groups, 1, 1]);
    gpu.take_messages()
}

fn prints(gpu: &Gpu) {
    let body = r#"if (id == 7) {
        debugPrintfEXT("plain, 100%% %s %n");
        debugPrintfEXT("%u %d %04x|%-3i|", id, -int(id), id * 30, int16_t(-2));
        debugPrintfEXT("%.2f %1.1v3f %v2d %g", id / 4.0, vec3(id, 0.5, -1), ivec2(1, -2), float16_t(0.25));
        debugPrintfEXT("%lu %lx %ul %f", uint64_t(id) << 40, uint64_t(id) << 40, uint64_t(5), 1e20lf);
    }"#;
    let expected = [
        "plain, 100% %s %n",
        "7 -7 00d2|-2 |",
        "1.75 7.0, 0.5, -1.0 1, -2 0.25",
        "7696581394432 70000000000 5 100000000000000000000.000000",
    ];
    assert_eq!(printed(gpu, body, 1), expected);
}

fn many_prints(gpu: &Gpu) {
    let lines = printed(gpu, r#"for (uint i = 0; i < id % 3; i++) debugPrintfEXT("%u", 3 * id + i);"#, 100);
    let mut numbers = Vec::from_iter(lines.iter().map(|line| line.parse::<u32>().unwrap()));
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq((0..2000).flat_map(|id| 3 * id..3 * id + id % 3)));
}

fn executables(gpu: &Gpu) {
    use vk::PipelineCreateFlags as Flags;
    let set = gpu.descriptor_set(&[gpu.zeroed(64).storage()]);
    let inspect = |body| {
        let source = format!("layout(local_size_x = 16) in; buffer B {{ float x[]; }}; void main() {{ {body} }}");
        let flags = Specialisation::default()
            .flags(Flags::CAPTURE_STATISTICS_KHR | Flags::CAPTURE_INTERNAL_REPRESENTATIONS_KHR);
        gpu.inspect(&gpu.try_pipeline(&glsl::compile(gpu, &source), &[&set], &flags).unwrap())
    };
    let (few, plain) = inspect("x[gl_LocalInvocationIndex] = 1;");
    let (many, texts) = inspect("x[gl_LocalInvocationIndex] *= sin(x[20]);");
    assert!(few["ir_instructions"] < many["ir_instructions"] && many["lanes"] >= 8, "{few:?} {many:?}");
    assert!(texts["IR"].contains("fmul") && !plain["IR"].contains("fmul"), "{texts:?}");
    assert!(gpu.name().contains("interpreter") || texts["Assembly"].contains("mul"), "{texts:?}");
}
