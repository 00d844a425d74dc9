//! Code depends on the source and the target alone.

use std::thread;

use scoria_compiler_tests::random::Program;
use scoria_compiler_tests::{Compiled, ISAS, seeds};
use scoria_core::pipeline::Error;

#[test]
fn eight_threads_at_once_give_the_bytes_that_one_does() {
    for first in seeds(2) {
        let texts: Vec<_> = (0..12).map(|offset| Program::whole(first * 12 + offset).text).collect();
        let compile_all = || -> Vec<Compiled> {
            texts.iter().flat_map(|text| ISAS.map(|isa| Compiled::from_text(text, isa).unwrap())).collect()
        };
        let in_turn = compile_all();
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| assert!(compile_all() == in_turn, "SCORIA_TEST_SEED={first}"));
            }
        });
    }
}

#[test]
fn any_workspace_gives_the_same_bytes_or_says_that_it_is_too_small() {
    for seed in seeds(12) {
        let text = Program::whole(seed).text;
        for isa in ISAS {
            let expected = Compiled::within(&text, isa, 256 << 20).unwrap();
            let fits = |bytes: usize| match Compiled::within(&text, isa, bytes) {
                Ok(kernel) => {
                    assert!(kernel == expected, "SCORIA_TEST_SEED={seed}: {isa:?} differs in {bytes} bytes");
                    true
                }
                Err(Error::Workspace(_)) => false,
                Err(error) => panic!("SCORIA_TEST_SEED={seed}: {isa:?} in {bytes} bytes: {error}"),
            };
            // Halving the interval runs out in many different places, and ends one byte short of the limit.
            let (mut too_small, mut enough) = (0, 128 << 20);
            assert!(!fits(too_small) && fits(enough));
            while enough - too_small > 1 {
                let middle = usize::midpoint(too_small, enough);
                *if fits(middle) { &mut enough } else { &mut too_small } = middle;
            }
        }
    }
}

/// No test can afford a shader that really needs 8 GiB, so this takes the error of a small one for it.
#[test]
fn a_workspace_grows_to_eight_gibibytes_and_no_further() {
    const LIMIT: usize = 8 << 30;
    let Err(error) = Compiled::within(&Program::whole(0).text, ISAS[0], 0) else { panic!("it needed no workspace") };
    assert_eq!([LIMIT - 1, LIMIT].map(|bytes| error.larger_workspace(bytes)), [Some(LIMIT), None]);
}
