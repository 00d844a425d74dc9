//! GLSL and SPIR-V assembly to SPIR-V, through Khronos's tools, cached in `target/shader-cache`.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::process::Command;

/// Compiles a compute shader for Vulkan 1.3, as SPIR-V 1.6.
pub fn glsl(source: &str) -> Vec<u32> {
    glsl_for("vulkan1.3", source)
}

/// Compiles a compute shader for one of glslang's target environments, such as `vulkan1.1` or `spirv1.4`.
pub fn glsl_for(environment: &str, source: &str) -> Vec<u32> {
    stage("comp", environment, source)
}

/// Compiles a shader of the stage that glslang names `comp`, `vert` or `frag`.
pub fn stage(stage: &str, environment: &str, source: &str) -> Vec<u32> {
    translate("glslangValidator", &["-V", "-S", stage, "--target-env", environment], source)
}

/// Assembles SPIR-V 1.6, without validating it.
pub fn assembly(source: &str) -> Vec<u32> {
    assembly_for("vulkan1.3", source)
}

pub fn assembly_for(environment: &str, source: &str) -> Vec<u32> {
    translate("spirv-as", &["--target-env", environment], source)
}

/// Rewrites a module as `spirv-opt -O` does: inlined, with phis in place of variables.
pub fn optimised(spirv: &[u32]) -> Vec<u32> {
    translate("spirv-opt", &["-O"], zerocopy::IntoBytes::as_bytes(spirv))
}

/// Runs `TOOL ARGUMENTS... INPUT -o OUTPUT`.
pub fn translate(tool: &str, arguments: &[&str], source: impl AsRef<[u8]>) -> Vec<u32> {
    let source = source.as_ref();
    let mut hasher = DefaultHasher::new();
    (tool, arguments, source).hash(&mut hasher);
    let cache = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/shader-cache");
    let cached = cache.join(format!("{:016x}.spv", hasher.finish()));
    if !cached.exists() {
        fs::create_dir_all(&cache).expect("cannot create the shader cache");
        // Other threads and processes must never see half a file.
        let scratch = tempfile::tempdir_in(&cache).expect("cannot write to the shader cache");
        let (input, output) = (scratch.path().join("input"), scratch.path().join("output"));
        fs::write(&input, source).expect("cannot write to the shader cache");
        let run = Command::new(tool).args(arguments).arg(&input).arg("-o").arg(&output).output();
        let run = run.unwrap_or_else(|error| panic!("cannot run {tool} (tests/setup installs it): {error}"));
        let [source, stdout, stderr] = [source, &run.stdout, &run.stderr].map(String::from_utf8_lossy);
        assert!(run.status.success(), "{tool} failed:\n{stdout}{stderr}\n{source}");
        fs::rename(output, &cached).expect("cannot write to the shader cache");
    }
    File::open(&cached).and_then(|mut file| ash::util::read_spv(&mut file)).expect("cannot read the shader cache")
}
