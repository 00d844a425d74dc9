//! On the models, the benchmark's kernels are right, and the card executes few more instructions than AVX-512 does.
//!
//! `cargo test -p scoria-compiler-tests --test counts -- --nocapture` shows the table.

use scoria_bench::job::{Job, Role};
use scoria_bench::kernels::{BASIC_KERNELS, Kernel, Size};
use scoria_compiler_tests::{Compiled, Dispatch, Runner};
use scoria_core::abi::Isa;
use zerocopy::IntoBytes;

const MAX_MEAN_RATIO: f64 = 1.3;
/// The class whose kernels work on lanes of 8 and 16 bits, which the card lacks.
const NARROW_CLASS: &str = "packed";

fn instructions(kernel: &Kernel, job: &Job, isa: Isa) -> Result<u64, String> {
    let compiled = Compiled::from_spirv(&kernel.spirv(), isa).map_err(|error| error.to_string())?;
    let buffers = job.arguments.iter().map(|argument| match argument.role {
        Role::Cleared => vec![0; argument.contents.len()],
        Role::Storage | Role::Uniform => argument.contents.clone(),
    });
    let over_addresses = job.push_constants.as_bytes().to_vec();
    let dispatch = Dispatch { over_addresses, ..Dispatch::new(buffers.collect(), job.groups) };
    // SAFETY: there is a model for both targets.
    let outcome = unsafe { dispatch.run_on(Runner::Model, &compiled, 1) }?;
    job.check(|binding| outcome.buffers[binding].clone()).map_err(|error| format!("{error:#}"))?;
    Ok(outcome.instructions)
}

#[test]
fn the_card_executes_few_more_instructions_than_avx512() {
    println!("{:<12}{:<15}{:>10}{:>10}{:>7}", "class", "kernel", "avx512", "imci", "ratio");
    let (mut ratios, mut failures) = (Vec::new(), Vec::new());
    for kernel in BASIC_KERNELS {
        let (job, Kernel { class, name, .. }) = (kernel.job(Size::Small), kernel);
        let count = |isa| instructions(kernel, &job, isa).map_err(|error| format!("{name} on {isa:?}: {error}"));
        match [Isa::Avx512, Isa::Imci].map(count) {
            [Ok(avx512), Ok(imci)] => {
                let ratio = imci as f64 / avx512 as f64;
                println!("{class:<12}{name:<15}{avx512:>10}{imci:>10}{ratio:>7.2}");
                ratios.extend((*class != NARROW_CLASS).then_some(ratio));
            }
            counts => failures.extend(counts.into_iter().filter_map(Result::err)),
        }
    }
    let mean = ratios.iter().product::<f64>().powf(1.0 / ratios.len() as f64);
    println!("geometric mean over {} kernels of 32 bits: {mean:.3}", ratios.len());
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(mean <= MAX_MEAN_RATIO, "the mean ratio is {mean:.3}");
}
