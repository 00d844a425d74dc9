//! iced-x86 judges the encoders. Bytes choose a case, so one check serves the tests and the fuzzer.

mod control;
mod draw;
mod forms;
mod instruction;
mod kernel;
mod notation;

use arbitrary::Unstructured;
use scoria_core::simd::Target;

pub use control::{check_jumps, check_move};
pub use draw::Place;
pub use forms::{FORMS, Form};
pub use instruction::Shape;

/// How what was decoded differs from what was meant.
pub type Verdict = Result<(), String>;

/// Checks whichever instruction, move or construct the bytes choose.
pub fn check_any(target: Target, bytes: &[u8]) -> Verdict {
    let u = &mut Unstructured::new(bytes);
    match draw::number(u, 0..=15) {
        0 => check_jumps(target, u),
        1 => check_move(target, u),
        _ => draw::one_of(u, &Shape::all(target).collect::<Vec<_>>()).check(None, u),
    }
}
