//! Judges the back end for Intel's execution units.

mod listed;
mod run;

use std::collections::BTreeSet;
use std::ops::Range;
use std::panic::catch_unwind;

use arbitrary::{Arbitrary, Unstructured};

pub use listed::{Listed, cached_shaders, instructions};
pub use run::Loaded;
use scoria_core::abi::Isa;
use scoria_core::abi::gen9::{Launch, Part, Target};

use crate::Compiled;
use crate::random::{Limits, Program, difference};

pub const PARTS: [Part; 3] = [Part::Skylake, Part::Broxton, Part::IceLake];
/// None leaves the choice to the compiler.
pub const WIDTHS: [Option<u8>; 4] = [None, Some(8), Some(16), Some(32)];

/// Every third seed is compiled for memory that moves.
pub fn target(part: Part, width: Option<u8>, seed: u64) -> Target {
    Target { subgroup_size: width, pinned: seed % 3 != 2, ..Target::new(part) }
}

/// A random program that the target runs with exactly defined results, and at the width that it names.
pub fn program(target: Target, seed: u64, dropped: &BTreeSet<u32>) -> Program {
    let mut limits = Limits::ESTIMATES | Limits::NARROW_ATOMICS | Limits::WHOLE_DWORDS | Limits::FULL_BARRIERS;
    limits.set(Limits::NO_DOUBLES, !target.part.has_doubles());
    limits.set(Limits::NO_ADDRESSES, !target.pinned);
    limits.set(Limits::SEES_SUBGROUPS, target.subgroup_size.is_some());
    Program::within(limits, seed, dropped)
}

/// The text of random programs, for every width.
pub fn random_programs(part: Part, seeds: Range<u64>) -> impl Iterator<Item = (String, Target)> {
    seeds.flat_map(move |seed| {
        let targets = WIDTHS.map(|width| target(part, width, seed));
        targets.into_iter().map(move |target| (program(target, seed, &BTreeSet::new()).text, target))
    })
}

/// Checks the program that these bytes choose, with the statements that they leave out.
pub fn check_any(bytes: &[u8]) -> Result<(), String> {
    let Ok((seed, part, width, dropped)) = <(u32, u8, u8, BTreeSet<u8>)>::arbitrary_take_rest(Unstructured::new(bytes))
    else {
        return Ok(());
    };
    let target = target(PARTS[usize::from(part) % PARTS.len()], WIDTHS[usize::from(width) % WIDTHS.len()], seed.into());
    let program = program(target, seed.into(), &dropped.into_iter().map(u32::from).collect());
    check(&program, target).map_err(|failure| format!("{}\n{target:?}: {failure}", program.text))
}

/// Compiles IR text. A panic is a failure like any other.
pub fn compile(text: &str, target: Target) -> Result<Compiled, String> {
    match catch_unwind(|| Compiled::from_text(text, Isa::Gen9(target))) {
        Ok(compiled) => compiled.map_err(|error| format!("refused: {error}")),
        Err(panic) => {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(format!("panicked: {}", message.unwrap_or_default()))
        }
    }
}

/// Compares what a program does on the model with what the referee does.
pub fn check(program: &Program, target: Target) -> Result<(), String> {
    let kernel = compile(&program.text, target)?;
    let lanes = Launch::of(&kernel.code).ok_or("the kernel has no description")?.header.lanes;
    let got = Loaded::new(&kernel)?.run(&program.dispatch).map_err(|fault| format!("faulted: {fault}"))?;
    let subgroup_size = target.subgroup_size.map_or(lanes, u32::from);
    // SAFETY: any host runs the referee, and the program keeps its device addresses within the buffers.
    let expected = unsafe { program.dispatch.run(&Compiled::referee(&program.text, subgroup_size), 1) };
    match got.iter().zip(&expected).enumerate().find(|(_, (got, expected))| got != expected) {
        Some((buffer, (got, expected))) => {
            Err(format!("wrong: at SIMD{lanes}, buffer {buffer} {}", difference(got, expected)))
        }
        None => Ok(()),
    }
}
