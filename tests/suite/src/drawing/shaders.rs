//! The shaders of a trial. A fragment shader is written twice: in GLSL, and as a function for the reference.

use scoria_harness::graphics::Stream;
use scoria_harness::vk::Format as Name;
use scoria_harness::{Gpu, shader};

use super::primitive::{Point, Primitive};
use super::shapes::Vertex;
use crate::images::bounds::Texel;
use crate::images::format::Format;

/// One run of a fragment shader.
#[derive(Clone, Copy)]
pub struct Fragment<'a> {
    pub primitive: &'a Primitive,
    pub pixel: [u32; 2],
    /// Where its inputs are interpolated.
    pub at: Point,
    pub sample: usize,
    pub coverage: u32,
    /// Or its view.
    pub layer: u32,
}

impl Fragment<'_> {
    pub fn colour(&self) -> Texel {
        self.primitive.colour(self.at)
    }

    pub fn flat_colour(&self) -> Texel {
        self.primitive.provoking.colour.map(f64::from)
    }

    /// The colour this far from where it is interpolated.
    pub fn colour_at(&self, offset: Point) -> Texel {
        self.primitive.colour([self.at[0] + offset[0], self.at[1] + offset[1]])
    }
}

#[derive(Clone, Copy)]
pub struct Output {
    /// Target N gets it with its channels rotated N places.
    pub result: Texel,
    /// What Vulkan leaves open in the result, beyond interpolation.
    pub error: f64,
    pub depth: Option<f64>,
    /// Zero if the fragment is discarded.
    pub mask: u32,
    /// What it adds to its pixel's tally.
    pub tally: u32,
}

impl From<Texel> for Output {
    fn from(result: Texel) -> Self {
        Self { result, error: 0.0, depth: None, mask: u32::MAX, tally: 0 }
    }
}

#[derive(Clone, Copy)]
pub struct Shading {
    /// The qualifier of `colour`.
    pub interpolation: &'static str,
    /// Statements that set `result`. They may call `tally`, and sample `levels`, each texel of which is its level.
    pub body: &'static str,
    pub has_early_tests: bool,
    pub reference: fn(&Fragment<'_>) -> Output,
}

impl Shading {
    pub const SMOOTH: Self = Self::new("result = colour;", |fragment| fragment.colour().into());
    pub const FLAT: Self =
        Self { interpolation: "flat", reference: |fragment| fragment.flat_colour().into(), ..Self::SMOOTH };

    pub const fn new(body: &'static str, reference: fn(&Fragment<'_>) -> Output) -> Self {
        Self { interpolation: "", body, has_early_tests: false, reference }
    }

    pub fn runs_for_each_sample(&self) -> bool {
        self.interpolation == "sample"
            || ["gl_SampleID", "gl_SamplePosition"].iter().any(|name| self.body.contains(name))
    }

    /// The second source of blending is one less the result.
    pub fn source(&self, targets: &[Format], has_second_source: bool, width: u32) -> String {
        let (mut declarations, mut stores) = (String::new(), String::new());
        for (index, format) in targets.iter().enumerate() {
            let (prefix, channels) = (format.class().prefix(), &"xyzwxyz"[index % 4..][..4]);
            declarations += &format!("layout(location = {index}) out {prefix}vec4 target{index};\n");
            stores += &format!("target{index} = {prefix}vec4(result.{channels});\n");
        }
        if has_second_source {
            declarations += "layout(location = 0, index = 1) out vec4 second;\n";
            stores += "second = 1.0 - result;\n";
        }
        if self.has_early_tests {
            declarations += "layout(early_fragment_tests) in;\n";
        }
        if self.body.contains("tally") {
            declarations += &format!(
                "layout(binding = 0) buffer Tallies {{ uint tallies[]; }};
                void tally(uint amount) {{ atomicAdd(tallies[int(gl_FragCoord.y) * {width} + int(gl_FragCoord.x)], amount); }}\n"
            );
        }
        if self.body.contains("levels") {
            declarations += "layout(binding = 1) uniform sampler2D levels;\n";
        }
        let Self { interpolation, body, .. } = self;
        format!(
            "{declarations}layout(location = 0) {interpolation} in vec4 colour;
            void main() {{ vec4 result;\n{body}\n{stores}}}"
        )
    }
}

pub fn compile(gpu: &Gpu, stage: &str, source: &str) -> Vec<u32> {
    let extensions = ["EXT_multiview", "EXT_demote_to_helper_invocation", "ARB_shader_viewport_layer_array"];
    let extensions = String::from_iter(extensions.map(|name| format!("#extension GL_{name} : enable\n")));
    shader::stage(stage, gpu.shader_environment(), &format!("#version 460\n{extensions}{source}"))
}

/// Three vertices that cover the viewport.
pub const COVERING: &str =
    "void main() { gl_Position = vec4(gl_VertexIndex % 2 * 4 - 1, gl_VertexIndex / 2 * 4 - 1, 0.5, 1); }";

pub fn vertex_stream() -> Stream {
    let floats = Name::R32G32B32A32_SFLOAT;
    Stream::per_vertex(size_of::<Vertex>(), &[(floats, 0), (floats, 16), (floats, 32), (Name::R32G32_UINT, 48)])
}

/// Passes on only what these vertices use. Odd views are mirrored.
pub fn vertex_source(vertices: &[Vertex], has_views: bool) -> String {
    let uses = |is_used: fn(&Vertex) -> bool| vertices.iter().any(is_used);
    let statements = [
        (
            uses(|vertex| vertex.distances[..2] != Vertex::UNCLIPPED[..2]),
            "gl_ClipDistance[0] = extras.x; gl_ClipDistance[1] = extras.y;",
        ),
        (uses(|vertex| vertex.distances[2] != Vertex::UNCLIPPED[2]), "gl_CullDistance[0] = extras.z;"),
        (uses(|vertex| vertex.viewport > 0), "gl_ViewportIndex = int(route.x);"),
        (uses(|vertex| vertex.layer > 0), "gl_Layer = int(route.y);"),
        (has_views, "if (gl_ViewIndex % 2 == 1) gl_Position.x = -position.x;"),
    ];
    let statements = String::from_iter(statements.into_iter().filter(|(is_used, _)| *is_used).map(|(_, text)| text));
    format!(
        "layout(location = 0) in vec4 position;
        layout(location = 1) in vec4 vertex_colour;
        layout(location = 2) in vec4 extras;
        layout(location = 3) in uvec2 route;
        layout(location = 0) out vec4 colour;
        void main() {{ gl_Position = position; gl_PointSize = extras.w; colour = vertex_colour; {statements} }}"
    )
}
