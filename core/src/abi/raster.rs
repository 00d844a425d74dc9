//! What the engine and the kernels of a draw hand each other.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::draw::{LOCATIONS, MAX_DISTANCES, MAX_VERTEX_BUFFERS, Rectangle};
use super::{BufferDescriptor, KernelArguments};

/// A group of a vertex or setup kernel takes this many vertices or primitives, and one of the others a block of pixels.
pub const GROUP_SIZE: u32 = 16;
/// Pixels across a block, and down.
pub const BLOCK_SIZE: u32 = 4;
/// One thread paints a square of this many pixels. A row of its blocks fits a 16-bit mask.
pub const TILE_SIZE: u32 = 64;
pub const TILE_BLOCKS: u32 = TILE_SIZE / BLOCK_SIZE;

/// What one call of a vertex or setup kernel takes at most.
pub const BATCH_PRIMITIVES: usize = 256;
pub const BATCH_VERTICES: usize = 3 * BATCH_PRIMITIVES;

/// The room for shaded vertices is *planes*, each with four words of every vertex.
pub const VERTEX_SLOTS: usize = 128 << 10;
pub const VERTEX_BYTES: u32 = 16;
/// The odd number of lines keeps the planes of one vertex out of each other's way in the caches.
pub const PLANE_BYTES: usize = VERTEX_SLOTS * VERTEX_BYTES as usize + 11 * 64;
pub const POSITION_PLANE: usize = 0;
/// Holds [`Extras`].
pub const EXTRAS_PLANE: usize = 1;
/// From here on there is one for each location.
pub const VARYING_PLANE: usize = 2;
pub const PLANES: usize = VARYING_PLANE + LOCATIONS;

/// The room for primitives is this many [`Outline`]s, then as many [`Interpolation`]s, and then [`Course`]s.
pub const PRIMITIVE_SLOTS: usize = 48 << 10;

/// A vertex's *outside bits* name the half-spaces that it is not in. First come the sides, left, right, top and bottom.
/// These are next: near and far.
pub const DEPTH_BITS: u32 = 0x30;
pub const FIRST_CLIP_BIT: u32 = 6;
pub const FIRST_CULL_BIT: u32 = FIRST_CLIP_BIT + MAX_DISTANCES as u32;

/// A coverage kernel stops once it has written this many spans.
pub const SPANS_WANTED: usize = 256;
/// Its last primitive may add one for each block, and it writes each before it knows whether to keep it.
pub const SPAN_SLOTS: usize = SPANS_WANTED + (TILE_BLOCKS * TILE_BLOCKS) as usize + 1;

/// The arguments of the shaders. The table of dynamic buffers runs on into the vertex buffers.
#[derive(Clone, Copy, FromBytes)]
#[repr(C)]
pub struct DrawArguments {
    pub common: KernelArguments,
    /// Each starts on a cache line, at or before its first element.
    pub vertex_buffers: [BufferDescriptor; MAX_VERTEX_BUFFERS],
    pub elements: [Elements; MAX_VERTEX_BUFFERS],
}

/// Where the elements of a vertex buffer are.
#[derive(Clone, Copy, FromBytes)]
#[repr(C)]
pub struct Elements {
    pub start: u32,
    pub stride: u32,
}

/// What a kernel is to do. Its address is the y and z of the group's id. Groups count from zero.
#[derive(Clone, Copy, FromBytes)]
#[repr(C, align(64))]
pub struct Call {
    /// The addresses of a `DrawState`, of `Viewport`s, `Targets`, `Varyings` and [`Elements`].
    pub state: u64,
    pub viewports: u64,
    pub targets: u64,
    pub varyings: u64,
    pub elements: u64,
    /// The starts of the rooms for vertices and for primitives.
    pub vertices: u64,
    pub primitives: u64,
    /// - Vertex: from [`VertexIds`] to the first of the vertices.
    /// - Setup: from [`Corners`] to the first of the outlines.
    /// - Coverage: from 16-bit numbers of primitives to [`Span`]s.
    /// - Fragment and quads: from spans or [`Quad`]s, and to [`Tallies`].
    /// - Clear: to one slice of a target.
    pub input: u64,
    pub output: u64,
    /// Of the inputs. A coverage kernel leaves here how many it took.
    pub count: u32,
    /// How many spans a coverage kernel wrote, or the outside bits of the vertex that a cut made.
    pub result: u32,
    pub last_viewport: u32,
    pub view: u32,
    pub base_vertex: u32,
    pub base_instance: u32,
    pub draw_index: u32,
    /// Whether a query is counting.
    pub is_counted: u32,
    /// The outside bits that setup heeds.
    pub planes: u32,
    /// Of the target that is cleared.
    pub row_blocks: u32,
    /// The tile, or what is cleared of it.
    pub rectangle: Rectangle,
    pub channels: [u32; 4],
    pub cut: Cut,
}

/// Vertices are given by their offsets in a plane.
#[derive(Clone, Copy, FromBytes)]
#[repr(C)]
pub struct Cut {
    /// The number of an outside bit.
    pub plane: u32,
    pub inside: u32,
    pub outside: u32,
    /// Where the vertex between them goes.
    pub made: u32,
    pub viewport: u32,
}

#[repr(C, align(64))]
pub struct VertexIds {
    pub vertices: [u32; BATCH_VERTICES],
    pub instances: [u32; BATCH_VERTICES],
}

#[repr(C)]
pub struct Extras {
    pub point_size: f32,
    pub layer: u32,
    pub viewport: u32,
    /// Those that the distances give.
    pub outside: u32,
}

/// The offsets of three vertices, and of the provoking one. A point or a line repeats its first, unless it is part of
/// a triangle: then the others are the rest of that.
pub type Corners = [u32; 4];

/// What becomes of a primitive.
pub mod fate {
    pub const DROPPED: u32 = 0;
    pub const DRAWN: u32 = 1;
    pub const CUT: u32 = 2;
}

/// Which pixels a primitive covers.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C, align(64))]
pub struct Outline {
    /// In sub-pixels, clockwise on the screen. A triangle has three.
    pub corners: [[i32; 2]; 4],
    /// The pixels that it may cover, within the scissor and the area: x and y of the first, and past the last.
    pub start: [u16; 2],
    pub end: [u16; 2],
    pub fate: u32,
    /// Whether it is small, and no scissor cuts it.
    pub is_compact: u32,
    /// The outside bits of each vertex.
    pub outside: [u32; 3],
    /// The engine's: the primitives that it was cut into.
    pub pieces: [u16; 2],
}

/// What a primitive's fragments are made from.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C, align(64))]
pub struct Interpolation {
    pub corners: Corners,
    /// Where the weights of the second and third vertex are zero, in pixels.
    pub origin: [f32; 2],
    /// For each of those weights, its change across and down. A point's weights are its coordinates.
    pub gradients: [[f32; 2]; 2],
    /// That of the first vertex, and how far the others' are from it.
    pub depths: [f32; 3],
    /// The first vertex's w over each other's.
    pub ratios: [f32; 2],
    pub is_back: u8,
    pub viewport: u8,
    pub layer: u16,
}

/// How a stippled or smooth line runs. Other primitives have none.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Course {
    /// These four are in pixels. A stepped line runs along an axis, from the edge of its first pixel.
    pub origin: [f32; 2],
    pub direction: [f32; 2],
    pub length: f32,
    pub half_width: f32,
    /// Its length in sub-pixels.
    pub advance: u32,
    /// The engine's: whether it follows on from the line before, and how many sub-pixels into the pattern it starts.
    pub continues: u32,
    pub phase: u32,
}

/// Neighbouring blocks of one row, which a primitive covers alike.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Span {
    pub primitive: u16,
    pub row: u16,
    pub start: u16,
    pub end: u16,
    /// For each sample, a bit for each pixel in the order of memory.
    pub masks: [u16; 4],
}

/// One quad of a block. Four of them make a group, in which no sample may be covered twice.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Quad {
    pub primitive: u16,
    pub row: u16,
    pub column: u16,
    /// Among the block's four.
    pub number: u16,
    /// Those of the whole block.
    pub masks: [u16; 4],
}

/// A fragment kernel takes one block at a time, or two.
pub const MAX_FRAGMENT_LANES: usize = 2 * GROUP_SIZE as usize;

/// What each lane of a fragment kernel has counted.
#[derive(Default)]
#[repr(C, align(64))]
pub struct Tallies {
    pub samples: [u32; MAX_FRAGMENT_LANES],
    pub invocations: [u32; MAX_FRAGMENT_LANES],
}
