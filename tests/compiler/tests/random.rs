//! Random programs give the referee's results on every code path.

use std::collections::BTreeSet;
use std::fs;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use libtest_mimic::{Arguments, Completion, Failed, Trial};
use scoria_compiler_tests::random::{Program, check_any, shrink};
use scoria_compiler_tests::{ISAS, Runner, seeds};
use scoria_os_linux::host::isa;

const SEEDS: u64 = 200;
const MAX_SHRINKING: Duration = Duration::from_secs(60);

fn main() {
    let mut trials = Vec::new();
    for isa in ISAS {
        let (name, missing) = (isa::name(isa), isa::missing_feature(isa));
        let agrees = format!("{name}_agrees_with_the_referee");
        let check = move || seeds(SEEDS).try_for_each(|seed| check(name, seed));
        let Some(feature) = missing else {
            trials.push(Trial::test(agrees, check));
            continue;
        };
        if Runner::best(isa).is_some() {
            trials.push(Trial::test(format!("{agrees}_on_the_model"), check));
            continue;
        }
        trials.push(Trial::test(format!("{name}_compiles"), check));
        trials.push(Trial::ignorable_test(agrees, move || {
            println!("\nskipped: running {name} code, as this host lacks {feature}");
            Ok(Completion::ignored_with(format!("no {feature}")))
        }));
    }
    trials.push(Trial::test("the_fuzzers_check_passes", || {
        let bytes =
            |seed| (0..24).scan(fastrand::Rng::with_seed(seed), |random, _| Some(random.u8(..))).collect::<Vec<_>>();
        seeds(12).try_for_each(|seed| Ok(check_any(&bytes(seed))?))
    }));
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

struct Failure {
    status: ExitStatus,
    message: String,
}

impl Failure {
    /// Whether it looks like the same fault, whatever numbers its message holds.
    fn resembles(&self, other: &Self) -> bool {
        let gist = |failure: &Self| failure.message.chars().filter(|c| c.is_alphabetic()).take(16).collect::<String>();
        self.status == other.status && gist(self) == gist(other)
    }
}

fn attempt(isa: &str, seed: u64, dropped: &BTreeSet<u32>, timeout_seconds: u32) -> Option<Failure> {
    let output = Command::new(env!("CARGO_BIN_EXE_random-program"))
        .args([format!("--timeout={timeout_seconds}"), isa.into(), seed.to_string()])
        .args(dropped.iter().map(u32::to_string))
        .output()
        .expect("the checker starts");
    let message = String::from_utf8_lossy(&output.stderr).into_owned();
    (!output.status.success()).then_some(Failure { status: output.status, message })
}

fn check(isa: &str, seed: u64) -> Result<(), Failed> {
    let Some(mut failure) = attempt(isa, seed, &BTreeSet::new(), 30) else { return Ok(()) };
    let started = Instant::now();
    let dropped = shrink(Program::whole(seed).statements, |dropped| {
        let smaller = (started.elapsed() < MAX_SHRINKING).then(|| attempt(isa, seed, dropped, 2)).flatten();
        smaller.filter(|smaller| smaller.resembles(&failure)).map(|smaller| failure = smaller).is_some()
    });
    let path = format!("{}/{isa}-{seed}.ir", env!("CARGO_TARGET_TMPDIR"));
    let numbers: Vec<_> = dropped.iter().map(u32::to_string).collect();
    let rerun = format!("; cargo run -p scoria-compiler-tests -- {isa} {seed} {}", numbers.join(" "));
    fs::write(&path, format!("{}{rerun}\n", Program::new(seed, &dropped).text))?;
    let Failure { status, message } = failure;
    Err(format!("SCORIA_TEST_SEED={seed} fails on {isa} ({status}); shrunk to {path}\n{message}").into())
}
