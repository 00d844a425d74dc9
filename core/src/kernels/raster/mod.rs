//! Every stage of drawing.

mod state;

pub use state::*;
