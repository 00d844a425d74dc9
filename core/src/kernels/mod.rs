//! Fixed function as IR, written once and compiled for each device like any shader.

pub mod checks;
mod floats;
mod flow;
pub mod image;
mod known_answers;
pub mod raster;
mod transfer;

pub use known_answers::{KnownAnswers, WrongAnswer};
pub use transfer::{Transfer, Unit};
