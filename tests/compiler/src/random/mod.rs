//! Seeded random programs that are free of races and have exactly defined results.
//!
//! A program is a tree of numbered statements. Leaving one out draws the same random numbers and puts constants in
//! place of its results, so the rest of the program stays as it was. For that, no choice here may depend on what
//! the builder gives back.

mod arithmetic;
mod buffers;
mod control;
mod cooperation;
mod functions;
mod generator;
mod limits;
mod private;
mod values;

use std::collections::BTreeSet;

use arbitrary::{Arbitrary, Unstructured};
use scoria_core::abi::Isa;

use crate::{Compiled, Dispatch, ISAS, Runner, build};
use generator::Generator;
pub use limits::Limits;

const THREAD_COUNTS: [usize; 3] = [1, 2, 7];
/// Which buffers a card reaches across the link, by seed.
const IN_HOST_MEMORY: [u32; 4] = [0, u32::MAX, 0, 0b0010_0101];

pub struct Program {
    pub text: String,
    pub dispatch: Dispatch,
    /// Including those left out.
    pub statements: u32,
}

impl Program {
    pub fn new(seed: u64, dropped: &BTreeSet<u32>) -> Self {
        Self::within(Limits::empty(), seed, dropped)
    }

    pub fn within(limits: Limits, seed: u64, dropped: &BTreeSet<u32>) -> Self {
        build(|builder, _| {
            let mut generator = Generator::new(builder, limits, seed, dropped);
            generator.module();
            builder.status().expect("the builder is ample");
            let dispatch = Dispatch { in_host_memory: IN_HOST_MEMORY[seed as usize % 4], ..generator.dispatch() };
            let sizes: Vec<_> = dispatch.buffers.iter().map(Vec::len).collect();
            let (groups, base) = (dispatch.group_count, dispatch.base);
            let heading = format!("; seed {seed}: {groups:?} groups from {base:?}; buffers of {sizes:?} bytes");
            let text = builder.inspect(|module| format!("{heading}\n{module}"));
            Self { text, dispatch, statements: generator.statements }
        })
    }

    pub fn whole(seed: u64) -> Self {
        Self::new(seed, &BTreeSet::new())
    }

    /// Compiles and decodes the program and, if anything can run the code, compares what it does with the referee.
    pub fn check(&self, isa: Isa) -> Result<(), String> {
        let kernel = Compiled::from_text(&self.text, isa).map_err(|error| format!("refused: {error}"))?;
        kernel.decode().map_err(|fault| format!("undecodable: {fault}"))?;
        let Some(runner) = Runner::best(isa) else { return Ok(()) };
        // SAFETY: each kernel gets a runner that suits it, and the program keeps its addresses within the buffers.
        let run = |runner, kernel: &Compiled, threads| unsafe { self.dispatch.run_on(runner, kernel, threads) };
        let expected = run(Runner::Host, &Compiled::referee(&self.text, isa.subgroup_size()), 1)?.buffers;
        for threads in THREAD_COUNTS {
            for (buffer, (got, expected)) in run(runner, &kernel, threads)?.buffers.iter().zip(&expected).enumerate() {
                if got != expected {
                    return Err(format!("wrong: on {threads} threads, buffer {buffer} {}", difference(got, expected)));
                }
            }
        }
        Ok(())
    }
}

/// Checks the program that these bytes choose, with the statements that they leave out, on one code path.
pub fn check_any(bytes: &[u8]) -> Result<(), String> {
    let Ok((seed, isa, dropped)) = <(u32, u8, BTreeSet<u8>)>::arbitrary_take_rest(Unstructured::new(bytes)) else {
        return Ok(());
    };
    let isa = ISAS[usize::from(isa) % ISAS.len()];
    let program = Program::new(seed.into(), &dropped.into_iter().map(u32::from).collect());
    program.check(isa).map_err(|failure| format!("{}\n{isa:?}: {failure}", program.text))
}

pub(crate) fn difference(got: &[u8], expected: &[u8]) -> String {
    let wrong: Vec<_> = (0..got.len()).filter(|&at| got[at] != expected[at]).collect();
    let start = wrong[0] / 8 * 8;
    let shown = start..got.len().min(start + 16);
    let (count, got, expected) = (wrong.len(), &got[shown.clone()], &expected[shown]);
    format!("has {count} wrong bytes; from byte {start}:\n     got {got:02x?}\nexpected {expected:02x?}")
}

/// Statements that can be left out while `fails` still holds: first in long stretches, then one by one.
pub fn shrink(statements: u32, mut fails: impl FnMut(&BTreeSet<u32>) -> bool) -> BTreeSet<u32> {
    let mut dropped = BTreeSet::new();
    let mut stretch = statements as usize;
    loop {
        stretch = stretch.div_ceil(2).max(1);
        let before = dropped.len();
        let kept: Vec<_> = (0..statements).rev().filter(|statement| !dropped.contains(statement)).collect();
        for candidates in kept.chunks(stretch) {
            let trial = dropped.iter().chain(candidates).copied().collect();
            if fails(&trial) {
                dropped = trial;
            }
        }
        if stretch == 1 && dropped.len() == before {
            return dropped;
        }
    }
}
