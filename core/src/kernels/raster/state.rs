//! The state that the kernels of a draw are compiled for. Numbers are those of Vulkan's enums.

use crate::abi::draw::{MAX_COLOUR_TARGETS, MAX_VERTEX_ATTRIBUTES, Varyings};
use crate::format::Format;

/// The fixed function around a shader.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
#[expect(clippy::large_enum_variant, reason = "the core has no boxes")]
pub enum Stage {
    Vertex(VertexStage),
    Fragment(FragmentStage),
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct VertexStage {
    /// By location. One that is missing reads as zero.
    pub attributes: [Option<Attribute>; MAX_VERTEX_ATTRIBUTES],
    /// What the fragment shader reads.
    pub varyings: Varyings,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct Attribute {
    pub format: Format,
    pub binding: u32,
    pub offset: u32,
    /// If it goes by instance, how many share an element. Zero is all of them.
    pub divisor: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub struct FragmentStage {
    pub colours: [Option<ColourTarget>; MAX_COLOUR_TARGETS],
    pub logic_op: Option<u32>,
    /// The format of the depth plane.
    pub depth: Option<Format>,
    pub has_stencil: bool,
    pub tests: Tests,
    /// The bits of `tests` that are taken from each draw's state instead.
    pub dynamic_tests: Tests,
    /// Whether depths are kept within the viewport's.
    pub clamps_depth: bool,
    pub is_multisampled: bool,
    pub sample_mask: u32,
    /// Whether the state asks for sample shading. The shader may too.
    pub shades_samples: bool,
    pub alpha_to_coverage: bool,
    pub alpha_to_one: bool,
    /// Whether the shader may sample the depth or stencil that it is drawing to.
    pub feeds_back: bool,
    pub stroke: Option<Stroke>,
    /// Whether it is for `Role::Quads`.
    pub takes_quads: bool,
}

/// A line that does not simply fill its outline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stroke {
    Dashes,
    SteppedDashes,
    Smooth,
    SmoothDashes,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct ColourTarget {
    pub format: Format,
    pub write_mask: u32,
    /// For colour, and for alpha.
    pub blend: Option<[Blend; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Blend {
    pub source: u32,
    pub destination: u32,
    pub op: u32,
}

/// The depth and stencil tests, in one word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tests(pub u32);

/// A field of [`Tests`]. The last four take a face: zero for the front, and one for the back.
#[derive(Clone, Copy, Debug)]
pub enum Test {
    TestsDepth,
    WritesDepth,
    TestsBounds,
    TestsStencil,
    DepthCompare,
    StencilCompare(u32),
    OnStencilFail(u32),
    OnDepthFail(u32),
    OnPass(u32),
}

impl Test {
    /// Its shift, and its mask before that.
    pub(super) const fn place(self) -> (u32, u32) {
        match self {
            Self::TestsDepth => (0, 1),
            Self::WritesDepth => (1, 1),
            Self::TestsBounds => (2, 1),
            Self::TestsStencil => (3, 1),
            Self::DepthCompare => (4, 7),
            Self::StencilCompare(face) => (7 + 3 * face, 7),
            Self::OnStencilFail(face) => (13 + 3 * face, 7),
            Self::OnDepthFail(face) => (19 + 3 * face, 7),
            Self::OnPass(face) => (25 + 3 * face, 7),
        }
    }
}

impl Tests {
    /// Keeps the low bits of `number`, so `u32::MAX` sets the whole field.
    #[must_use]
    pub const fn with(self, field: Test, number: u32) -> Self {
        let (shift, mask) = field.place();
        Self(self.0 & !(mask << shift) | (number & mask) << shift)
    }
}

/// What compiling a stage finds out.
#[derive(Clone, Copy, Debug)]
pub struct Linkage {
    /// What a fragment shader reads, whatever the states of its images. From a vertex shader, all that it stores.
    pub varyings: Varyings,
    /// Whether a vertex shader gives a point size, a layer, a viewport or any distance.
    pub has_extras: bool,
    /// Whether it writes memory, or is a vertex shader that reads images. The order of draws at a pixel covers neither.
    pub reaches_far: bool,
}

impl Linkage {
    pub const NONE: Self = Self { varyings: Varyings::NONE, has_extras: false, reaches_far: false };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Point,
    /// A rectangle.
    Line,
    /// A line as Bresenham would draw it, which covers whole pixels.
    SteppedLine,
    /// A rectangle that gives each pixel that it touches its share of alpha.
    SmoothLine,
    Triangle,
}

impl Shape {
    pub const fn corners(self) -> usize {
        [1, 2, 2, 2, 3][self as usize]
    }
}

/// How primitives become pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rasteriser {
    pub shape: Shape,
    /// Whether points or lines are the corners or edges of triangles.
    pub outlines: bool,
    /// Only lines are.
    pub is_stippled: bool,
    pub is_multisampled: bool,
    /// As in the vertex shader's [`Linkage`].
    pub has_extras: bool,
}

/// A kernel that holds no shader, and so serves every pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FixedKernel {
    Setup(Rasteriser),
    Cut { has_guard_band: bool },
    Coverage { has_four_edges: bool, is_multisampled: bool },
    Clear(Format),
}

impl Rasteriser {
    pub(super) fn covers_samples(&self) -> bool {
        self.is_multisampled && !matches!(self.shape, Shape::SteppedLine | Shape::SmoothLine)
    }

    pub fn stroke(&self) -> Option<Stroke> {
        match (self.shape, self.is_stippled) {
            (Shape::Line, true) => Some(Stroke::Dashes),
            (Shape::SteppedLine, true) => Some(Stroke::SteppedDashes),
            (Shape::SmoothLine, false) => Some(Stroke::Smooth),
            (Shape::SmoothLine, true) => Some(Stroke::SmoothDashes),
            _ => None,
        }
    }

    /// Those for the roles of setup, cut and coverage.
    pub fn kernels(self) -> [FixedKernel; 3] {
        let is_triangle = self.shape == Shape::Triangle;
        [
            FixedKernel::Setup(self),
            FixedKernel::Cut { has_guard_band: is_triangle },
            FixedKernel::Coverage { has_four_edges: !is_triangle, is_multisampled: self.covers_samples() },
        ]
    }
}
