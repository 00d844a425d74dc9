//! Intel's disassembler reads every form that we emit as what was meant.
//!
//! What was meant is the compiler's listing, which is printed before encoding. iga64 assembles that, and must then
//! disassemble its bytes and ours alike.

use std::collections::{HashMap, HashSet};
use std::process::Command;
use std::{env, fs};

use libtest_mimic::{Arguments, Failed, Trial};
use scoria_bench::kernels::KERNELS;
use scoria_compiler_tests::gen9::{self, Listed, PARTS};
use scoria_compiler_tests::seeds;
use scoria_core::abi::gen9::{Part, Target};
use scoria_model_eu::RECORD_VARIABLE;

const SEEDS: u64 = 30;

fn main() {
    let mut trials = Vec::new();
    for part in PARTS {
        let name = format!("{part:?}").to_lowercase();
        trials.push(Trial::test(format!("{name}_random_programs"), move || {
            let programs = gen9::random_programs(part, seeds(SEEDS));
            judge(part, programs.map(|(text, target)| Ok(Listed::from_text(&text, target)?)))
        }));
        trials.push(Trial::test(format!("{name}_benchmark"), move || {
            judge(part, KERNELS.iter().map(|kernel| Ok(Listed::from_spirv(&kernel.spirv(), Target::new(part))?)))
        }));
        // Kernels are recorded while the suite runs, so its shaders are then in the cache.
        let suite = Trial::test(format!("{name}_suite"), move || judge(part, gen9::cached_shaders(part)?.map(Ok)));
        trials.push(suite.with_ignored_flag(env::var_os(RECORD_VARIABLE).is_none()));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

/// Compares each kernel that has a form which none before it had.
fn judge(part: Part, kernels: impl Iterator<Item = Result<Listed, Failed>>) -> Result<(), Failed> {
    let mut forms = HashSet::new();
    for kernel in kernels {
        let kernel = kernel?;
        let known = forms.len();
        forms.extend(kernel.listing.lines().map(form));
        if forms.len() > known {
            compare(part, &kernel)?;
        }
    }
    if forms.is_empty() { Err("there is nothing to judge".into()) } else { Ok(()) }
}

/// A line without its registers' numbers, its immediates and its labels.
fn form(line: &str) -> String {
    let shape = |word: &str| match word.find(['<', ':']) {
        _ if word.starts_with('L') => String::new(),
        Some(at) => word[..at].chars().filter(|letter| !letter.is_ascii_hexdigit()).chain(word[at..].chars()).collect(),
        None if word.starts_with('r') && word[1..].starts_with(char::is_numeric) => "r".into(),
        None => word.into(),
    };
    line.split_whitespace().map(shape).collect()
}

fn iga(part: Part, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>, Failed> {
    let folder = tempfile::tempdir()?;
    let (from, to) = (folder.path().join("input"), folder.path().join("output"));
    fs::write(&from, input)?;
    let platform = if part == Part::IceLake { "-p=11" } else { "-p=9" };
    let run = Command::new("iga64").arg(platform).args(arguments).arg(from).arg("-o").arg(&to).output();
    let run = run.map_err(|error| format!("cannot run iga64 (tests/setup installs it): {error}"))?;
    // Warnings leave the status at zero.
    if !run.status.success() || !run.stderr.is_empty() {
        let complaint = String::from_utf8_lossy(&run.stderr);
        return Err(
            format!("iga64 {arguments:?}:\n{}", complaint.lines().take(12).collect::<Vec<_>>().join("\n")).into()
        );
    }
    Ok(fs::read(to)?)
}

/// The instructions without their comments, and the index of the instruction at each label.
fn parse(text: &str) -> (Vec<&str>, HashMap<&str, usize>) {
    let (mut instructions, mut labels) = (Vec::new(), HashMap::new());
    for line in text.lines().filter_map(|line| line.split("//").next()).map(str::trim).filter(|line| !line.is_empty()) {
        match line.strip_suffix(':') {
            Some(label) => drop(labels.insert(label, instructions.len())),
            None => instructions.push(line),
        }
    }
    (instructions, labels)
}

/// Disassembles, leaving out all that depends on compaction.
fn disassemble(part: Part, code: &[u8]) -> Result<Vec<String>, Failed> {
    let text = String::from_utf8(iga(part, &["-d"], code)?)?;
    let (instructions, labels) = parse(&text);
    let normal = |line: &str| {
        let words = line.split([' ', '{', '}', ',']).filter(|&word| !word.is_empty() && word != "Compacted");
        words
            .map(|word| labels.get(word).map_or(word.into(), |index| format!("@{index}")))
            .collect::<Vec<_>>()
            .join(" ")
    };
    Ok(instructions.into_iter().map(normal).collect())
}

/// The listing, with each `0:d // to - from` replaced by that distance in our code.
fn with_distances(kernel: &Listed) -> String {
    let (_, labels) = parse(&kernel.listing);
    let offset = |label| gen9::instructions(&kernel.code).take(labels[label]).map(<[u8]>::len).sum::<usize>() as i64;
    let line = |line| match str::split_once(line, " 0:d // ")
        .and_then(|(start, rest)| Some((start, rest.split_once(" - ")?)))
    {
        Some((start, (to, from))) => format!("{start} {}:d\n", offset(to) - offset(from)),
        // The assembler wants no region or type on a jump's register.
        None if line.contains("jmpi") => format!("{}\n", line.trim_end_matches("<0;1,0>:d")),
        None => format!("{line}\n"),
    };
    kernel.listing.lines().map(line).collect()
}

fn compare(part: Part, kernel: &Listed) -> Result<(), Failed> {
    let assembled = iga(part, &["-a", "-Wregions", "-Wtypes"], with_distances(kernel).as_bytes())?;
    let (meant, got) = (disassemble(part, &assembled)?, disassemble(part, &kernel.code)?);
    match meant.iter().zip(&got).find(|(meant, got)| meant != got) {
        Some((meant, got)) => Err(format!("meant {meant}\n  got {got}").into()),
        None if meant.len() != got.len() => Err(format!("{} instructions became {}", meant.len(), got.len()).into()),
        None => Ok(()),
    }
}
