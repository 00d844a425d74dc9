//! Mesa's EU validator finds no error in our instructions.
//!
//! Debian's ANV lets a file replace a shader's code, and validates that code when it decodes the batch. So this
//! program also runs as ANV's client, on the model. The replacement jumps over all that is to be judged.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use libtest_mimic::{Arguments, Failed, Trial};
use scoria_compiler_tests::gen9::{self, Listed, PARTS};
use scoria_compiler_tests::seeds;
use scoria_core::abi::gen9::Part;
use scoria_harness::{Gpu, Options, shader};
use scoria_model_eu::RECORD_VARIABLE;

const SEEDS: u64 = 20;
const CLIENT_VARIABLE: &str = "SCORIA_TEST_ANV_CLIENT";
const ANV: &str = "/usr/share/vulkan/icd.d/intel_icd.x86_64.json";
/// The validator's time grows with the square of the branches that it sees at once.
const MOST_INSTRUCTIONS: usize = 100_000;

/// Mesa never emits this opcode and does not know it.
const JOIN: u8 = 47;
/// `(W) jmpi`, whose last dword is the distance.
const JUMP: u128 = 0x0000_0000_0e00_1400_3400_0004_0000_0020;
/// `(W) send (8|M0) null r127 0x27 0x02000010 {EOT}`
const END: u128 = 0x8200_0010_0600_0fe0_2000_0204_0760_0031;
/// `mov (16|M0) r10.0<2>:d r2.0<8;8,1>:d`, which writes four registers.
const ILLEGAL: u128 = 0x0000_0000_008d_0040_4140_0a28_0080_0001;

fn main() {
    if env::var_os(CLIENT_VARIABLE).is_some() {
        let spirv = shader::glsl("#version 450\nlayout(local_size_x = 1) in;\nvoid main() {}");
        return Gpu::new(Options::default()).compute(&spirv, &[], &[], [1; 3]);
    }
    let mut trials = vec![Trial::test("an_illegal_instruction_is_noticed", || {
        let errors = validate(Part::Skylake, &[ILLEGAL.to_le_bytes().to_vec()])?;
        if errors.iter().any(|error| error.contains("cannot span")) {
            Ok(())
        } else {
            Err(format!("{errors:?}").into())
        }
    })];
    for part in PARTS {
        let name = format!("{part:?}").to_lowercase();
        trials.push(Trial::test(format!("{name}_random_programs"), move || judge(part, random_kernels(part)?)));
        let recorded = env::var_os(RECORD_VARIABLE).map(|folder| Path::new(&folder).join(format!("{part:?}")));
        let missing = recorded.is_none();
        let trial = Trial::test(format!("{name}_recorded_kernels"), move || {
            let files = fs::read_dir(recorded.ok_or(format!("{RECORD_VARIABLE} is not set"))?)?;
            judge(part, files.map(|file| fs::read(file?.path())).collect::<Result<_, _>>()?)
        });
        trials.push(trial.with_ignored_flag(missing));
        // The suite's shaders again, at other widths than the device chose.
        let cached = move || judge(part, gen9::cached_shaders(part)?.map(|kernel| kernel.code).collect());
        trials.push(Trial::test(format!("{name}_suite"), cached).with_ignored_flag(missing));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn random_kernels(part: Part) -> Result<Vec<Vec<u8>>, Failed> {
    gen9::random_programs(part, seeds(SEEDS)).map(|(text, target)| Ok(Listed::from_text(&text, target)?.code)).collect()
}

fn judge(part: Part, kernels: Vec<Vec<u8>>) -> Result<(), Failed> {
    let mut seen = HashSet::new();
    let mut instructions: Vec<_> = kernels.iter().flat_map(|code| gen9::instructions(code)).map(without_end).collect();
    instructions.retain(|instruction| instruction[0] != JOIN && seen.insert(instruction.clone()));
    assert!(!instructions.is_empty(), "there is nothing to judge");
    for chunk in instructions.chunks(MOST_INSTRUCTIONS) {
        let errors = validate(part, chunk)?;
        if !errors.is_empty() {
            return Err(format!("{} errors:\n{}", errors.len(), errors[..errors.len().min(10)].join("\n")).into());
        }
    }
    Ok(())
}

/// The validator stops at an end of thread, so messages lose that bit, and only the model judges it.
fn without_end(instruction: &[u8]) -> Vec<u8> {
    let mut instruction = instruction.to_vec();
    if let [0x31 | 0x33, .., last] = &mut instruction[..] {
        *last &= 0x7f;
    }
    instruction
}

/// Gives each complaint, after the line before it.
fn validate(part: Part, instructions: &[Vec<u8>]) -> Result<Vec<String>, Failed> {
    let folder = tempfile::tempdir()?;
    let log = run_anv(part, folder.path())?;
    let sha1 = log.split_once("(sha1 ").and_then(|(_, rest)| rest.get(..40)).ok_or("ANV did not name its shader")?;
    let body = instructions.concat();
    // ANV counts its code in whole instructions of 16 bytes.
    let padding = vec![0; 32 - body.len() % 16];
    let code = [&(JUMP | (body.len() as u128) << 96).to_le_bytes()[..], &body, &END.to_le_bytes(), &padding].concat();
    fs::write(folder.path().join(format!("{sha1}.bin")), code)?;

    let log = run_anv(part, folder.path())?;
    let lines: Vec<_> = log.lines().skip_while(|line| !line.contains("jmpi")).collect();
    let listed = lines.iter().position(|line| line.contains("EOT"));
    if !log.contains("overrode") || listed.is_none_or(|listed| listed <= instructions.len()) {
        return Err(format!("ANV listed {listed:?} lines for {} instructions", instructions.len()).into());
    }
    Ok(lines.windows(2).filter(|pair| pair[1].contains("ERROR:")).map(|pair| pair.join("\n")).collect())
}

/// Gives all that ANV prints.
fn run_anv(part: Part, replacements: &Path) -> Result<String, Failed> {
    let this = env::current_exe()?;
    let simulator: PathBuf = this.ancestors().nth(2).ok_or("the test is not in a target folder")?.join("scoria-sim");
    let output = Command::new(&simulator)
        .args(["gen9", "--part", &format!("{part:?}").to_lowercase(), "--"])
        .arg(&this)
        .env_remove(RECORD_VARIABLE)
        .envs([(CLIENT_VARIABLE, "1"), ("VK_DRIVER_FILES", ANV), ("VK_ICD_FILENAMES", ANV)])
        .envs([("INTEL_DEBUG", "cs,bat"), ("MESA_SHADER_CACHE_DISABLE", "true")])
        .env("INTEL_SHADER_ASM_READ_PATH", replacements)
        .output()
        .map_err(|error| format!("cannot run {} (build it first): {error}", simulator.display()))?;
    let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if !output.status.success() {
        let last: Vec<_> = log.lines().rev().take(5).collect();
        return Err(format!("ANV's client failed ({}), ending with {last:#?}", output.status).into());
    }
    Ok(log)
}
