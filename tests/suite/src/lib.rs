//! The runner of cases, which `tests/bounds` shares.

pub mod case;
pub mod glsl;
