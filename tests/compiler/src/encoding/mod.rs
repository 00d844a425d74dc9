//! iced-x86, and for IMCI Zydis too, judges the encoders. Bytes choose a case, so one check serves the tests and
//! the fuzzer.

mod control;
mod draw;
mod forms;
mod imci;
mod instruction;
mod kernel;
mod notation;

use std::sync::LazyLock;

use arbitrary::Unstructured;
use scoria_core::simd::Target;

pub use control::{check_jumps, check_move};
pub use draw::Place;
pub use forms::{FORMS, Form};
pub use instruction::Shape;

pub const TARGETS: [Target; 3] = [Target::Avx2, Target::Avx512, Target::Imci];

static SHAPES: LazyLock<[(Target, Vec<Shape>); 3]> =
    LazyLock::new(|| TARGETS.map(|target| (target, Shape::all(target).collect())));

/// How what was decoded differs from what was meant.
pub type Verdict = Result<(), String>;

/// Checks whichever instruction, move or construct the bytes choose.
pub fn check_any(target: Target, bytes: &[u8]) -> Verdict {
    let u = &mut Unstructured::new(bytes);
    match draw::number(u, 0..=15) {
        0 => check_jumps(target, u),
        1 => check_move(target, u),
        _ => draw::one_of(u, &SHAPES.iter().find(|(other, _)| *other == target).expect("every target is listed").1)
            .check(None, u),
    }
}
