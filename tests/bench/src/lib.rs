//! The benchmark's kernels, with their inputs and references.

mod compilers;
pub mod job;
pub mod kernels;
