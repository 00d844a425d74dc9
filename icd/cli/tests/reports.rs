//! `scoria run --check` and `--profile`, `selftest`, and the command's descriptions of itself.

mod common;

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::{env, fs};

use common::{Expect, scoria};
use rustix::process::{Pid, Signal, kill_process};
use scoria_harness::{Gpu, Options, shader};

const WORDS: &str = "SCORIA_TEST_WORDS";

/// The program that other tests run. It fills 64 words, and ends without destroying anything.
#[test]
#[ignore = "it is a program for the other tests"]
fn program() {
    let source = "#version 450
        layout(local_size_x = 64) in;
        layout(binding = 0) buffer Results { uint results[]; };
        void main() { results[gl_LocalInvocationIndex] = 7; }";
    let gpu = Gpu::new(Options { listens: true, ..Options::default() });
    let results = gpu.zeroed(4 * env::var(WORDS).map_or(64, |words| words.parse().unwrap()));
    let set = gpu.descriptor_set(&[results.storage()]);
    let pipeline = gpu.pipeline(&shader::glsl(source), &[&set]);
    gpu.set_name(&pipeline, c"sevens");
    gpu.run(|commands| _ = commands.bind(&pipeline, &[&set]).dispatch([1, 1, 1]).barrier().dispatch([1, 1, 1]));
    assert_eq!(results.read::<u32>()[0], 7);
    std::process::exit(0);
}

fn run_program(option: &str, words: &str) -> Command {
    let mut command = scoria(&["run", "--device=cpu", option, "--"]);
    command.arg(env::current_exe().unwrap()).args(["--ignored", "--exact", "program"]).env(WORDS, words);
    command
}

#[test]
fn a_fault_fails_the_run() {
    run_program("--check", "64").succeeds();
    run_program("--check", "63").fails_with("invocation (63, 0, 0) of group (0, 0, 0) writes `results` at index 63");
    run_program("--check", "10").fails_with("the checks found 1 fault\n");
    run_program("--profile", "63").succeeds();
}

#[test]
fn the_profile_names_pipelines_and_passes() {
    let table = String::from_utf8(run_program("--profile", "64").output().unwrap().stderr).unwrap();
    let figures = |title| {
        let row = table.lines().find(|row| row.contains(title)).unwrap_or_else(|| panic!("no {title} in {table}"));
        Vec::from_iter(
            row.split_whitespace().take(3).map(|figure| figure.trim_end_matches('%').parse::<f64>().unwrap()),
        )
    };
    assert!(figures(r#"pipeline "sevens", compute shader"#)[1..].iter().all(|&figure| figure > 0.0), "{table}");
    assert_eq!(figures("dispatches")[2], 2.0, "{table}");
}

#[test]
fn a_watched_program_keeps_its_status_and_gets_our_signals() {
    let watched = |script| scoria(&["run", "--check", "--", "sh", "-c", script]);
    assert_eq!(watched("exit 42").output().unwrap().status.code(), Some(42));
    assert_eq!(watched("kill -ABRT $$").output().unwrap().status.signal(), Some(6));
    assert_eq!(scoria(&["run", "--check", "./absent"]).output().unwrap().status.code(), Some(127));

    let mut child = watched("trap 'exit 9' TERM; echo; for i in $(seq 300); do sleep 0.1; done")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(9));
}

#[test]
fn selftest_writes_a_report() {
    let folder = tempfile::tempdir().unwrap();
    let selftest = || {
        let mut command = scoria(&["selftest", "--device", "cpu"]);
        command.current_dir(&folder);
        command
    };
    assert!(selftest().succeeds().starts_with("cpu: passed"));
    let report = fs::read_to_string(folder.path().join("scoria-selftest.txt")).unwrap();
    assert!(report.contains("Scoria CPU") && report.contains("correct") && report.contains("Linux "), "{report}");
    assert!(!selftest().env("SCORIA_ISA", "abacus").output().unwrap().status.success());
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn json_is_json() {
    let parse = |arguments| serde_json::from_str::<serde_json::Value>(&scoria(arguments).succeeds()).unwrap();
    assert!(parse(&["devices", "--json"])["devices"][0]["subgroup_size"].as_u64() >= Some(8));
    let statistics = parse(&["compile", "--target=avx2", "--emit=stats", "--json", "tests/scale.ir"]);
    assert!(statistics["machine_instructions"].as_u64() > Some(10));
    scoria(&["compile", "--target=avx2", "--emit=asm", "--json", "tests/scale.ir"]).fails_with("--emit stats");
}

#[test]
fn it_describes_itself() {
    assert!(scoria(&["--help"]).succeeds().contains("scoria run --check"));
    assert!(scoria(&["manual"]).succeeds().contains(".SH SUBCOMMANDS"));
    let script = scoria(&["completions", "bash"]).succeeds();
    let complete =
        format!("{script}\nCOMP_WORDS=(scoria self); COMP_CWORD=1; _scoria scoria self scoria; echo $COMPREPLY");
    assert_eq!(Command::new("bash").args(["-c", &complete]).succeeds(), "selftest\n");
    let log = scoria(&["devices"]).env("SCORIA_DEBUG", "chek").output().unwrap().stderr;
    assert!(["\"chek\"", "  check "].iter().all(|phrase| String::from_utf8_lossy(&log).contains(phrase)));
}
