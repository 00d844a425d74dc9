//! Each language to SPIR-V 1.3, which every peer takes.

use naga::back::spv;
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use scoria_harness::shader;

pub fn glsl(source: &str) -> Vec<u32> {
    shader::glsl_for("vulkan1.1", source)
}

pub fn optimised_glsl(source: &str) -> Vec<u32> {
    shader::optimised(&glsl(source))
}

pub fn hlsl(source: &str) -> Vec<u32> {
    shader::translate(
        "glslangValidator",
        &["-V", "-D", "-S", "comp", "-e", "main", "--target-env", "vulkan1.1"],
        source,
    )
}

pub fn slang(source: &str) -> Vec<u32> {
    let arguments = ["-target", "spirv", "-profile", "spirv_1_3", "-lang", "slang"];
    shader::translate(concat!(env!("CARGO_MANIFEST_DIR"), "/slangc.py"), &arguments, source)
}

/// As wgpu does for a device without robust buffers: indices are clamped, loops bounded and shared memory cleared.
pub fn wgsl(source: &str) -> Vec<u32> {
    let module =
        naga::front::wgsl::parse_str(source).unwrap_or_else(|error| panic!("{}", error.emit_to_string(source)));
    let info = Validator::new(ValidationFlags::all(), Capabilities::default()).validate(&module).expect("invalid WGSL");
    let clamp = BoundsCheckPolicy::Restrict;
    let options = spv::Options {
        lang_version: (1, 3),
        bounds_check_policies: BoundsCheckPolicies { index: clamp, buffer: clamp, ..Default::default() },
        ..Default::default()
    };
    spv::write_vec(&module, &info, &options, None).expect("naga cannot write the module")
}
