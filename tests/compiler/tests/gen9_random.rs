//! Random programs give the referee's results on the model of every part, at every SIMD width.

use std::collections::BTreeSet;
use std::fs;
use std::time::{Duration, Instant};

use libtest_mimic::{Arguments, Failed, Trial};
use scoria_compiler_tests::gen9::{self, PARTS, WIDTHS};
use scoria_compiler_tests::random::shrink;
use scoria_compiler_tests::seeds;
use scoria_core::abi::gen9::Part;

const SEEDS: u64 = 100;
const MAX_SHRINKING: Duration = Duration::from_secs(20);

fn main() {
    let mut trials = Vec::new();
    for part in PARTS {
        for width in WIDTHS {
            let lanes = width.map_or("any_width".into(), |width| format!("simd{width}"));
            let name = format!("{part:?}_{lanes}").to_lowercase();
            trials.push(Trial::test(format!("{name}_agrees_with_the_referee"), move || {
                seeds(SEEDS).try_for_each(|seed| check(&name, part, width, seed))
            }));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

/// What a failure says, whatever numbers it holds.
fn gist(failure: &str) -> String {
    let cause = if failure.starts_with("faulted") { failure.rsplit('`').next().unwrap_or(failure) } else { failure };
    cause.chars().filter(|letter| letter.is_alphabetic()).take(16).collect()
}

fn check(name: &str, part: Part, width: Option<u8>, seed: u64) -> Result<(), Failed> {
    let target = gen9::target(part, width, seed);
    let whole = gen9::program(target, seed, &BTreeSet::new());
    let Err(mut failure) = gen9::check(&whole, target) else { return Ok(()) };
    let started = Instant::now();
    let dropped = shrink(whole.statements, |dropped| {
        let attempt = || gen9::check(&gen9::program(target, seed, dropped), target).err();
        let smaller = (started.elapsed() < MAX_SHRINKING).then(attempt).flatten();
        smaller.filter(|smaller| gist(smaller) == gist(&failure)).map(|smaller| failure = smaller).is_some()
    });
    let path = format!("{}/{name}-{seed}", env!("CARGO_TARGET_TMPDIR"));
    let text = gen9::program(target, seed, &dropped).text;
    fs::write(format!("{path}.ir"), &text)?;
    if let Ok(kernel) = gen9::compile(&text, target) {
        fs::write(format!("{path}.bin"), &kernel.code[..kernel.stats.code_bytes as usize])?;
    }
    Err(format!("SCORIA_TEST_SEED={seed} fails on {target:?}; shrunk to {path}.ir and .bin\n{failure}").into())
}
