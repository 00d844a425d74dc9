//! The state of a draw, as the host records it and as the engine and its kernels read it.
//!
//! The card's own code has no floats, so the engine only ever passes them on.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

pub const MAX_COLOUR_TARGETS: usize = 8;
/// Colour targets come first, and then these two.
pub const DEPTH_TARGET: usize = MAX_COLOUR_TARGETS;
pub const STENCIL_TARGET: usize = DEPTH_TARGET + 1;
pub const TARGETS: usize = STENCIL_TARGET + 1;
pub const MAX_VERTEX_BUFFERS: usize = 32;
pub const MAX_VERTEX_ATTRIBUTES: usize = 32;
pub const MAX_VIEWPORTS: usize = 16;
/// Across and down, in pixels.
pub const MAX_TARGET_SIZE: u32 = 16 << 10;
pub const SUBPIXEL_BITS: u32 = 8;
/// Of points, and the width of lines.
pub const MAX_POINT_SIZE: f32 = 1024.0;
/// Locations that a vertex shader may pass to a fragment shader.
pub const MAX_VARYINGS: usize = 32;
/// Of clip distances, and of cull distances.
pub const MAX_DISTANCES: usize = 8;
/// The distances pass as varyings, from these locations on.
pub const CLIP_LOCATION: usize = MAX_VARYINGS;
pub const CULL_LOCATION: usize = CLIP_LOCATION + MAX_DISTANCES / 4;
pub const LOCATIONS: usize = CULL_LOCATION + MAX_DISTANCES / 4;
/// Triangles are cut only where they leave this range of pixels, which is narrow enough for 32-bit edge functions.
pub const GUARD_BAND: [i32; 2] = [-7 << 10, 23 << 10];

macro_rules! plain_data {
    ($($item:item)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, FromBytes, IntoBytes, Immutable, KnownLayout)]
        #[repr(C)]
        $item
    )*};
}

plain_data! {
    /// Pixels from `start` up to `end`, across and down. Empty unless each end is the greater.
    #[derive(Default)]
    pub struct Rectangle {
        pub start: [u32; 2],
        pub end: [u32; 2],
    }

    /// One plane of an attachment, in the blocked layout. All zeroes is none.
    #[derive(Default)]
    pub struct Target {
        /// Of its first layer, on a cache line.
        pub address: u64,
        /// Blocks of 4x4 texels in a row of them, and in one sample of one layer.
        pub row_blocks: u32,
        pub slice_blocks: u32,
        pub texel_bytes: u32,
        pub samples: u32,
    }

    #[derive(Default)]
    pub struct Targets {
        pub planes: [Target; TARGETS],
        /// Nothing is drawn or cleared outside it.
        pub area: Rectangle,
        /// That each plane has. With views, it is one more than the last.
        pub layers: u32,
        /// A bit for each layer that every draw and clear goes to, or zero.
        pub view_mask: u32,
    }

    /// A viewport and its scissor.
    pub struct Viewport {
        /// From normalised coordinates to sub-pixels and depth.
        pub scale: [f32; 3],
        pub offset: [f32; 3],
        /// The least and the greatest.
        pub depths: [f32; 2],
        /// [`GUARD_BAND`] in normalised coordinates: the least and greatest x, and then y.
        pub guard: [f32; 4],
        pub scissor: Rectangle,
        /// The pixels of the scissor that are in the viewport too.
        pub inside: Rectangle,
    }

    #[derive(Default)]
    pub struct StencilFace {
        pub compare_mask: u32,
        pub write_mask: u32,
        pub reference: u32,
    }

    /// What may change from draw to draw without a compile. Truth is one or zero.
    #[derive(Default)]
    pub struct DrawState {
        /// A `VkPrimitiveTopology`, other than patches.
        pub topology: u32,
        pub restarts: u32,
        pub provokes_last: u32,
        /// Whether triangles are drawn as their edges or corners, as the setup kernel expects.
        pub outlines: u32,
        /// Whether only the vertex shader runs.
        pub discards: u32,
        /// `VkCullModeFlags`
        pub culls: u32,
        pub front_is_clockwise: u32,
        pub clips_depth: u32,
        /// The least normalised depth: zero, or minus one.
        pub near: f32,
        pub line_width: f32,
        /// All zero if there is no bias.
        pub bias_constant: f32,
        pub bias_slope: f32,
        pub bias_clamp: f32,
        /// The step between depths in the target; zero if it holds floats.
        pub depth_step: f32,
        pub depth_bounds: [f32; 2],
        pub blend_constants: [f32; 4],
        /// The bits of `kernels::raster::Tests`. Only those that the pipeline left open are read.
        pub tests: u32,
        /// Front and back.
        pub stencil: [StencilFace; 2],
        /// The factor above the 16 bits of the pattern. Zero unless stippled lines are drawn.
        pub stipple: u32,
    }

    #[derive(Default)]
    pub struct VertexBuffer {
        pub address: u64,
        /// At most [`super::MAX_BUFFER_RANGE`], less a cache line.
        pub bytes: u32,
        pub stride: u32,
    }

    /// For each location, a bit for each component that passes from vertex to fragment. Four bits further up is
    /// whether it is interpolated without perspective.
    #[derive(Hash)]
    pub struct Varyings(pub [u8; LOCATIONS]);
}

impl Rectangle {
    pub fn is_empty(&self) -> bool {
        self.end[0] <= self.start[0] || self.end[1] <= self.start[1]
    }

    #[must_use]
    pub fn within(self, other: Self) -> Self {
        Self {
            start: [0, 1].map(|axis| self.start[axis].max(other.start[axis])),
            end: [0, 1].map(|axis| self.end[axis].min(other.end[axis])),
        }
    }
}

impl Target {
    /// Of this many layers. `None` if no image is so large.
    pub fn bytes(&self, layers: u32) -> Option<u32> {
        let factors = [self.slice_blocks, 16, self.texel_bytes, self.samples, layers];
        factors.into_iter().try_fold(1, u32::checked_mul).filter(|&bytes| bytes <= super::MAX_BUFFER_RANGE)
    }
}

impl Targets {
    /// Whether the area lies in each plane.
    #[inline(never)]
    pub fn is_sound(&self) -> bool {
        let [across, down] = self.area.end.map(|end| end.div_ceil(4));
        let holds_area = |plane: &Target| {
            let blocks = plane.row_blocks.checked_mul(down).filter(|_| across <= plane.row_blocks);
            blocks.is_some_and(|blocks| blocks <= plane.slice_blocks) && plane.bytes(self.layers).is_some()
        };
        self.area.end.iter().all(|&end| end <= MAX_TARGET_SIZE)
            && self.view_mask.unbounded_shr(self.layers) == 0
            && self
                .planes
                .iter()
                .all(|plane| plane.address == 0 || (plane.address.is_multiple_of(64) && holds_area(plane)))
    }
}

#[cfg(feature = "compiler")]
impl Viewport {
    /// `corner`, `size` and `depths` are as in a `VkViewport`. `near` is [`DrawState::near`].
    pub fn new(corner: [f32; 2], size: [f32; 2], depths: [f32; 2], near: f32, scissor: Rectangle) -> Self {
        const SUBPIXELS: f32 = (1 << SUBPIXEL_BITS) as f32;
        let ordered = |[a, b]: [f32; 2]| [a.min(b), a.max(b)];
        let (half, centre) = (size.map(|size| size / 2.0), [0, 1].map(|axis| corner[axis] + size[axis] / 2.0));
        let guard = [0, 1].map(|axis| ordered(GUARD_BAND.map(|edge| (edge as f32 - centre[axis]) / half[axis])));
        // A pixel is inside if its centre is.
        let edges = [0, 1]
            .map(|axis| ordered([corner[axis], corner[axis] + size[axis]]).map(|at| libm::ceilf(at - 0.5) as u32));
        let depth_scale = (depths[1] - depths[0]) / (1.0 - near);
        Self {
            scale: [half[0] * SUBPIXELS, half[1] * SUBPIXELS, depth_scale],
            offset: [centre[0] * SUBPIXELS, centre[1] * SUBPIXELS, depths[0] - near * depth_scale],
            depths: ordered(depths),
            guard: zerocopy::transmute!(guard),
            scissor,
            inside: scissor.within(Rectangle { start: edges.map(|[start, _]| start), end: edges.map(|[_, end]| end) }),
        }
    }
}

impl Varyings {
    pub const NONE: Self = Self([0; LOCATIONS]);
    pub const LINEAR_SHIFT: u32 = 4;
}

/// What a kernel does in a draw or a clear.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Vertex,
    Setup,
    Cut,
    Coverage,
    Fragment,
    /// The fragment stage once more, for draws that pack their quads.
    Quads,
    Clear,
}

impl Role {
    pub const COUNT: usize = Self::Clear as usize + 1;
}

/// What a query can count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    /// Those that pass the depth and stencil tests.
    Samples,
    Vertices,
    Primitives,
    VertexInvocations,
    ClippingInvocations,
    ClippedPrimitives,
    FragmentInvocations,
    ComputeInvocations,
}

impl Counter {
    pub const COUNT: usize = Self::ComputeInvocations as usize + 1;
}
