//! The benchmark's kernels, with their inputs and references.

pub mod job;
pub mod kernels;
