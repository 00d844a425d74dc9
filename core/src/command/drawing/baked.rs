//! The state that shaders' kernels are compiled for, whether a pipeline gives it or commands do.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::abi::draw::{
    DEPTH_TARGET, MAX_COLOUR_TARGETS, MAX_VERTEX_ATTRIBUTES, MAX_VERTEX_BUFFERS, STENCIL_TARGET, TARGETS,
};
use crate::format::Format;
use crate::kernels::image::SAMPLES;
use crate::kernels::raster::{Attribute, Blend, ColourTarget, FragmentStage, Rasteriser};

/// What becomes of a fragment shader's colours. Numbers are those of Vulkan's enums, and truth is one or zero.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Output {
    pub colours: [ColourOutput; MAX_COLOUR_TARGETS],
    pub has_logic_op: u8,
    pub logic_op: u8,
    pub sample_mask: u8,
    pub alpha_to_coverage: u8,
    pub alpha_to_one: u8,
    /// Whether depth or stencil is in a feedback loop.
    pub feeds_back: u8,
}

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct ColourOutput {
    pub is_written: u8,
    pub write_mask: u8,
    pub blends: u8,
    /// For colour, and for alpha: the source's factor, the destination's, and the operation.
    pub equations: [[u8; 3]; 2],
}

impl Output {
    /// Completes `basis`, which has the formats and tests. What cannot show is left out, so that it makes no variants.
    pub(super) fn stage(&self, basis: &FragmentStage, rasteriser: Rasteriser, clamps_depth: bool) -> FragmentStage {
        let logic_op = (self.has_logic_op != 0).then_some(self.logic_op.into());
        let colour = |target: usize| {
            let (format, given) = (basis.colours[target]?.format, self.colours[target]);
            let equations = given.equations.map(|equation| equation.map(u32::from));
            let blend = (given.blends != 0 && logic_op.is_none() && !format.is_integer())
                .then(|| equations.map(|[source, destination, op]| Blend { source, destination, op }));
            let write_mask = given.write_mask.into();
            (write_mask != 0 && given.is_written != 0).then_some(ColourTarget { format, write_mask, blend })
        };
        let samples = if rasteriser.is_multisampled { SAMPLES } else { 1 };
        FragmentStage {
            colours: core::array::from_fn(colour),
            logic_op,
            clamps_depth,
            is_multisampled: rasteriser.is_multisampled,
            sample_mask: u32::from(self.sample_mask) | u32::MAX << samples,
            alpha_to_coverage: self.alpha_to_coverage != 0,
            alpha_to_one: self.alpha_to_one != 0,
            feeds_back: self.feeds_back != 0,
            stroke: rasteriser.stroke(),
            ..*basis
        }
    }
}

/// Of each target that a stage reaches, and zero for the others.
pub fn texel_bytes(stage: &FragmentStage) -> [u8; TARGETS] {
    core::array::from_fn(|target| match target {
        DEPTH_TARGET => stage.depth.map_or(0, |format| format.bytes),
        STENCIL_TARGET => stage.has_stencil.into(),
        _ => stage.colours[target].map_or(0, |target| target.format.bytes),
    })
}

/// Where vertices come from.
#[derive(Clone, Copy, Default)]
pub struct VertexInput {
    /// By location.
    pub attributes: [Option<Attribute>; MAX_VERTEX_ATTRIBUTES],
    /// A bit for each buffer that they read.
    read: u32,
}

impl VertexInput {
    /// Adds an attribute of a `VkFormat`. False if there is no such format, location or binding.
    pub fn add(&mut self, location: u32, format: u32, binding: u32, offset: u32, divisor: Option<u32>) -> bool {
        let locations = Format::of_locations(format).count();
        let attributes = self.attributes.get_mut(location as usize..).and_then(|rest| rest.get_mut(..locations));
        let (Some(attributes @ [_, ..]), true) = (attributes, (binding as usize) < MAX_VERTEX_BUFFERS) else {
            return false;
        };
        for (part, format) in (0..).zip(Format::of_locations(format)) {
            let offset = offset.wrapping_add(part * size_of::<[u32; 4]>() as u32);
            attributes[part as usize] = Some(Attribute { format, binding, offset, divisor });
        }
        self.read |= 1 << binding;
        true
    }

    pub fn buffers(&self) -> impl Iterator<Item = u32> + use<> {
        let read = self.read;
        (0..u32::BITS - read.leading_zeros()).filter(move |index| read >> index & 1 != 0)
    }
}
