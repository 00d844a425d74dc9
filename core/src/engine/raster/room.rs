//! The memory of a segment. It is mapped at the first draw, and only what is used is ever touched.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicU32, AtomicU64};

use super::grid::Tiles;
use crate::abi::MEMORY_PADDING;
use crate::abi::draw::{Counter, MAX_TARGET_SIZE};
use crate::abi::raster::{
    Course, Interpolation, Outline, PLANE_BYTES, PLANES, PRIMITIVE_SLOTS, TILE_SIZE, VERTEX_SLOTS,
};
use crate::platform::{Mapping, Platform};

/// A segment ends when it has this many of any of these.
pub const MAX_DRAWS: usize = 512;
pub const MAX_BATCHES: usize = 1024;
pub const MAX_MARKS: usize = 2 * MAX_DRAWS;
pub const MAX_PRIMITIVES: usize = 32 << 10;
pub const MAX_VERTICES: usize = 3 * MAX_PRIMITIVES;
pub const MAX_GRID_WORDS: usize = 256 << 10;
/// The slots after those are for what clipping makes.
pub const MAX_PIECES: usize = PRIMITIVE_SLOTS - MAX_PRIMITIVES;
pub const MAX_CUTS: usize = VERTEX_SLOTS - MAX_VERTICES;
const LIST_BYTES: usize = 2 << 20;

/// What setting up a batch came to.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Outcome {
    pub tiles: Tiles,
    pub primitives: u32,
    /// Whether any was cut, and whether there was room for the pieces.
    pub has_pieces: bool,
    pub is_complete: bool,
}

/// All zeroes is valid. While batches are set up, each thread writes the parts of its own batches alone.
#[repr(C)]
pub struct Room {
    pub vertices: UnsafeCell<[u8; PLANES * PLANE_BYTES + MEMORY_PADDING]>,
    pub outlines: [UnsafeCell<Outline>; PRIMITIVE_SLOTS],
    pub interpolations: [UnsafeCell<Interpolation>; PRIMITIVE_SLOTS],
    pub courses: [UnsafeCell<Course>; PRIMITIVE_SLOTS],
    pub outcomes: [UnsafeCell<Outcome>; MAX_BATCHES],
    /// The grids of the batches' primitives.
    pub grids: [UnsafeCell<u64>; MAX_GRID_WORDS],
    /// For each draw, what it has counted.
    pub counts: [[AtomicU64; Counter::COUNT]; MAX_DRAWS],
    /// How many of each are taken.
    pub pieces: AtomicU32,
    pub cuts: AtomicU32,
}

// SAFETY: threads share it as its description says, and the engine's hand-overs order the phases.
unsafe impl Sync for Room {}

/// What only the leader writes.
#[repr(C)]
pub struct Lists {
    pub batch_grid: [u64; 2 * (MAX_TARGET_SIZE / TILE_SIZE) as usize * MAX_BATCHES / 64],
    pub bytes: [MaybeUninit<u8>; LIST_BYTES],
}

pub struct Storage<P: Platform>(UnsafeCell<Option<Mapping<P>>>);

// SAFETY: only the thread that leads touches it.
unsafe impl<P: Platform> Sync for Storage<P> {}

impl<P: Platform> Storage<P> {
    pub fn new() -> Self {
        Self(UnsafeCell::new(None))
    }

    /// # Safety
    /// The calling thread must lead for as long as it keeps them, and must have given up any earlier ones.
    #[expect(clippy::mut_from_ref, reason = "the caller promises to be alone")]
    pub unsafe fn lend(&self) -> Option<(&Room, &mut Lists)> {
        // SAFETY: this thread leads. The mapping is aligned and large enough, and holds zeroes or what it was left with.
        unsafe {
            let mapping = &mut *self.0.get();
            if mapping.is_none() {
                *mapping = Mapping::new(size_of::<Room>() + size_of::<Lists>());
            }
            let room = mapping.as_ref()?.start().cast::<Room>();
            Some((&*room, &mut *room.add(1).cast()))
        }
    }
}

pub fn address<T>(place: *const T) -> u64 {
    place.expose_provenance() as u64
}
