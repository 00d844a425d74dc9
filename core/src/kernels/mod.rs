//! Fixed function as IR, written once and compiled for each device like any shader.

mod transfer;

pub use transfer::{Transfer, Unit};
