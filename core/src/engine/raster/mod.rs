//! Draws: sort-middle, and tiled.
//!
//! The leader only gathers draws and clears, as *batches*, until a *segment* is full or another command needs its
//! results. Then all threads shade and set up the batches, and after that all threads paint the tiles. Each tile
//! takes its batches and primitives in order, so the picture does not depend on who does what.

mod assemble;
mod bound;
mod cut;
mod dashes;
mod geometry;
mod grid;
mod pack;
mod room;
mod segment;
mod tile;

pub use bound::Renderer;
pub use room::Storage;

/// A bound on what the renderer keeps at the start of a thread's scratch memory.
pub const OWN_BYTES: usize = size_of::<geometry::Bench>() + size_of::<tile::Easel>() + crate::abi::KERNEL_ALIGNMENT;
