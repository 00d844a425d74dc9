//! Copies of the core's queue and ring on loom's atomics, with what they need around them. See `build.rs`.

mod model;
pub mod wire;

pub use model::{Model, explore};
use scoria_core::{abi, command, storage};

include!(concat!(env!("OUT_DIR"), "/root.rs"));
