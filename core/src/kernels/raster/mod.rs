//! Every stage of drawing. To a back end each is a compute kernel, which `abi::raster::Call` tells what to do.
//!
//! | Role | One invocation takes | And gives |
//! |---|---|---|
//! | Vertex | a vertex's ids | its position and varyings |
//! | Setup | a primitive's vertices | its outline on the screen, and how to interpolate over it |
//! | Cut | an edge that leaves a clip plane | the vertex on that plane |
//! | Coverage | a pixel or a block, for each primitive of a tile | spans of covered blocks |
//! | Fragment | a pixel of each block of a span | its depth, stencil and colours |
//! | Quads | the same, of a quad that any primitive may have | the same |
//! | Clear | a pixel of each block of a row | its texel |

mod blend;
mod clear;
mod clip;
mod coverage;
mod depth_stencil;
mod fragment;
mod interpolate;
mod pixel;
mod record;
mod setup;
mod shader;
mod shapes;
mod state;
mod stroke;
mod vertex;

pub use state::*;

use crate::ir::{Builder, Module};
use crate::storage::{Arena, Exhausted};
use shader::Shader;

impl FixedKernel {
    /// `subgroup_size` is the target's.
    pub fn build(self, b: &Builder, subgroup_size: u32) {
        b.begin_function(0);
        match self {
            Self::Setup(rasteriser) => setup::build(b, rasteriser),
            Self::Cut { has_guard_band } => clip::build(b, has_guard_band),
            Self::Coverage { has_four_edges, is_multisampled } => {
                coverage::build(b, 3 + usize::from(has_four_edges), is_multisampled, subgroup_size)
            }
            Self::Clear(format) => clear::build(b, format),
        }
        b.ret();
        b.end();
    }
}

impl Stage {
    /// Builds the kernel around a shader that is in SSA form, has its ports in its entry point and has no dead code.
    pub fn wrap<'w>(
        &self,
        shader: &Module<'w>,
        out: &Builder<'w>,
        mut arena: Arena,
        subgroup_size: u32,
    ) -> Result<Linkage, Exhausted> {
        Shader::new(shader, out, &mut arena)?.within(|shader| match self {
            Self::Vertex(stage) => vertex::build(out, stage, shader),
            Self::Fragment(stage) => fragment::build(out, stage, shader, subgroup_size),
        })
    }
}
