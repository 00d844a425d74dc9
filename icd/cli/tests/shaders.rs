//! The subcommands that compile shaders.

mod common;

use std::collections::HashMap;
use std::fs;
use std::io::Cursor;
use std::path::Path;
use std::process::Command;

use common::{Expect, scoria};
use scoria_harness::shader::{optimised, stage};
use tempfile::{NamedTempFile, TempDir};

const SPIRV: &str = "shaders/saxpy.spv";
const IR: &str = "tests/scale.ir";

fn compile(target: &str, emit: &str, file: impl AsRef<Path>) -> Command {
    let mut command = scoria(&["compile", "--target", target, "--emit", emit]);
    command.arg(file.as_ref());
    command
}

fn saved(content: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    file
}

#[test]
fn the_demo_gets_right_results_with_no_loader_or_cache() {
    let (folder, mut demo) = (TempDir::new().unwrap(), scoria(&["demo", "--device", "cpu"]));
    let report = demo.current_dir(&folder).env_clear().env("VK_DRIVER_FILES", "/nonexistent").succeeds();
    assert_eq!(report.lines().filter(|line| line.ends_with(" correct")).count(), 4, "{report}");
    assert!(report.contains(" frames/s  scoria-demo.png"), "{report}");
    let [drawn, shown] = [folder.path().join("scoria-demo.png"), "../../docs/demo.png".into()].map(pixels);
    assert_eq!(drawn.len(), shown.len());
    let different = drawn.iter().zip(&shown).filter(|(drawn, shown)| drawn.abs_diff(**shown) > 8).count();
    assert!(different < shown.len() / 200, "{different} channels differ from the README's picture");
}

fn pixels(file: impl AsRef<Path>) -> Vec<u8> {
    let mut reader = png::Decoder::new(Cursor::new(fs::read(file).unwrap())).read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    reader.next_frame(&mut pixels).unwrap();
    pixels
}

/// Versions of glslang differ in their output, so this compares the source text that `-g` puts into a module.
#[test]
fn the_demo_s_modules_were_made_from_the_glsl_beside_them() {
    let files = fs::read_dir("shaders").unwrap().map(|entry| entry.unwrap().path());
    let modules: Vec<_> = files.filter(|path| path.extension().is_some_and(|ending| ending == "spv")).collect();
    assert_eq!(modules.len(), 8);
    for module in modules {
        let glsl =
            Some(module.with_extension("")).filter(|path| path.exists()).unwrap_or(module.with_extension("comp"));
        let source = format!("#line 1\n{}\0", fs::read_to_string(glsl).unwrap());
        let current = String::from_utf8_lossy(&fs::read(&module).unwrap()).contains(&source);
        assert!(current, "{module:?} is stale: docs/cli.md says how to make it");
    }
}

#[test]
fn each_output_describes_the_same_code() {
    let targets = [("avx2", "ymm", "ret"), ("avx512", "zmm", "ret"), ("imci", "zmm", "ret"), ("gen9", "send", "EOT")];
    for (target, mark, end) in targets {
        for file in [SPIRV, IR] {
            let stats = compile(target, "stats", file).succeeds();
            let figures = stats.lines().map(|line| line.split_once('=').unwrap());
            let stats: HashMap<_, usize> = figures.map(|(name, figure)| (name, figure.parse().unwrap())).collect();

            let ir = compile(target, "ir", file).succeeds();
            assert!(ir.contains("fmul") || ir.contains("fma"), "{ir}");

            let asm = compile(target, "asm", file).succeeds();
            assert!(asm.contains(mark) && asm.contains(end) && !asm.contains("(bad)"), "{asm}");
            assert_eq!(asm.contains("zmm"), mark == "zmm");

            let binary = NamedTempFile::new().unwrap();
            assert_eq!(compile(target, "bin", file).arg("-o").arg(binary.path()).succeeds(), "");
            assert_eq!(fs::read(&binary).unwrap().len(), stats["code_bytes"] + stats["constant_bytes"]);
        }
    }
}

#[test]
fn files_saved_in_other_ways_give_the_same_code() {
    let asm = |content: &[u8]| compile("avx2", "asm", saved(content).path()).succeeds();
    let spirv = fs::read(SPIRV).unwrap();
    let big_endian: Vec<_> = spirv.chunks(4).flat_map(|word| word.iter().rev()).copied().collect();
    assert_eq!(asm(&big_endian), asm(&spirv));

    let text = fs::read_to_string(IR).unwrap();
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!([asm(windows.as_bytes()), asm(&utf16)], [asm(text.as_bytes()), asm(text.as_bytes())]);
    assert_eq!(asm(text.replace('\n', "\r").as_bytes()), asm(text.as_bytes()));
}

#[test]
fn vertex_and_fragment_modules_compile_for_the_targets_that_draw() {
    for kind in ["vert", "frag"] {
        let words =
            stage(kind, "vulkan1.3", &fs::read_to_string(format!("../../core/tests/shaders/stage.{kind}")).unwrap());
        for words in [optimised(&words), words] {
            let file = saved(words.iter().flat_map(|word| word.to_be_bytes()).collect::<Vec<_>>());
            for target in ["avx2", "avx512", "imci"] {
                let asm = compile(target, "asm", file.path()).succeeds();
                assert!(asm.contains("mulps") && !asm.contains("(bad)"), "{asm}");
                assert!(compile(target, "stats", file.path()).succeeds().contains("scratch_bytes="));
            }
            compile("gen9", "asm", file.path()).fails_with("only compute shaders");
        }
    }
}

#[test]
fn bad_input_is_named_and_leaves_the_output_alone() {
    let output = saved("kept");
    let refuses = |file: &Path, message| compile("avx2", "bin", file).arg("-o").arg(output.path()).fails_with(message);
    let spirv = fs::read(SPIRV).unwrap();
    refuses(Path::new("no such file"), "cannot read no such file");
    refuses(Path::new("shaders/saxpy.comp"), "glslangValidator");
    refuses(saved("OpCapability Shader\nOpMemoryModel Logical GLSL450\n").path(), "spirv-as");
    refuses(saved(b"\x7fELF\0\0\0\0").path(), "neither");
    refuses(saved(&spirv[..spirv.len() - 2]).path(), "cut short");
    refuses(saved(&spirv[..400]).path(), "scoria: ");
    refuses(saved(fs::read_to_string(IR).unwrap().replace("fmul", "fmull")).path(), "line 8: \"fmull\"");
    assert_eq!(fs::read_to_string(&output).unwrap(), "kept");

    compile("avx2", "ir", SPIRV).args(["--entry", "other"]).fails_with("entry point");
    compile("avx2", "ir", IR).arg("-o").arg(TempDir::new().unwrap().path()).fails_with("cannot write");
}
