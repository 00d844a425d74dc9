//! Checks one random program in a process of its own, so that a crash or a hang is a failure like any other.

use std::collections::BTreeSet;
use std::process::ExitCode;

use clap::Parser;
use scoria_compiler_tests::ISAS;
use scoria_compiler_tests::random::Program;
use scoria_core::abi::Isa;
use scoria_os_linux::host::isa;

/// Compiles a random program and, if the host or a model can run the code, compares its results with the referee's.
#[derive(Parser)]
struct Arguments {
    /// avx512, avx2, imci or interp
    #[arg(value_parser = isa_named)]
    isa: Isa,
    seed: u64,
    /// Statements to leave out
    dropped: Vec<u32>,
    /// Print the program instead
    #[arg(long)]
    print: bool,
    /// Give up after this many seconds
    #[arg(long, default_value_t = 60)]
    timeout: u32,
}

fn isa_named(name: &str) -> Result<Isa, &'static str> {
    ISAS.into_iter().find(|&isa| isa::name(isa) == name).ok_or("no such code path")
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    // SAFETY: the signal's default action, ending the process, is all that is wanted.
    unsafe { libc::alarm(arguments.timeout) };
    let program = Program::new(arguments.seed, &BTreeSet::from_iter(arguments.dropped));
    if arguments.print {
        print!("{}", program.text);
    } else if let Err(failure) = program.check(arguments.isa) {
        eprintln!("{failure}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
