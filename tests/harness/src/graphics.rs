//! Graphics pipelines.

use ash::prelude::VkResult;
use ash::vk::{self, BlendFactor, DynamicState};

use crate::rendering::Rendering;
use crate::{DescriptorSet, Pipeline};

pub type Blend = vk::PipelineColorBlendAttachmentState;

/// Replaces every channel.
pub fn opaque() -> Blend {
    Blend::default().color_write_mask(vk::ColorComponentFlags::RGBA)
}

/// Adds the source and the target, in every channel, with these weights.
pub fn blend(source: BlendFactor, target: BlendFactor) -> Blend {
    let colour = opaque().blend_enable(true).src_color_blend_factor(source).dst_color_blend_factor(target);
    colour.src_alpha_blend_factor(source).dst_alpha_blend_factor(target)
}

/// One vertex buffer. Locations are numbered from zero, through the attributes of each stream in turn.
#[derive(Clone, Debug)]
pub struct Stream {
    pub stride: u32,
    pub rate: vk::VertexInputRate,
    /// Formats and offsets.
    pub attributes: Vec<(vk::Format, u32)>,
}

impl Stream {
    pub fn per_vertex(stride: usize, attributes: &[(vk::Format, u32)]) -> Self {
        Self { stride: stride as u32, rate: vk::VertexInputRate::VERTEX, attributes: attributes.to_vec() }
    }

    pub fn per_instance(stride: usize, attributes: &[(vk::Format, u32)]) -> Self {
        Self { rate: vk::VertexInputRate::INSTANCE, ..Self::per_vertex(stride, attributes) }
    }
}

/// Fixed-function state. By default it fills lists of triangles, with no culling, test or blending.
#[derive(Clone, Debug)]
pub struct State {
    pub assembly: vk::PipelineInputAssemblyStateCreateInfo<'static>,
    /// With their scissors. If there is none, a pipeline has one over the whole pass.
    pub viewports: Vec<(vk::Viewport, vk::Rect2D)>,
    pub raster: vk::PipelineRasterizationStateCreateInfo<'static>,
    /// It needs `VK_EXT_line_rasterization`.
    pub lines: Option<vk::PipelineRasterizationLineStateCreateInfoEXT<'static>>,
    /// The number of samples comes from the pass.
    pub multisample: vk::PipelineMultisampleStateCreateInfo<'static>,
    pub sample_mask: u32,
    pub tests: vk::PipelineDepthStencilStateCreateInfo<'static>,
    /// The last one serves all further attachments.
    pub blends: Vec<Blend>,
    pub blend_constants: [f32; 4],
    pub logic_op: Option<vk::LogicOp>,
}

impl Default for State {
    fn default() -> Self {
        let assembly = vk::PipelineInputAssemblyStateCreateInfo::default();
        Self {
            assembly: assembly.topology(vk::PrimitiveTopology::TRIANGLE_LIST),
            viewports: Vec::new(),
            raster: vk::PipelineRasterizationStateCreateInfo::default().line_width(1.0),
            lines: None,
            multisample: Default::default(),
            sample_mask: u32::MAX,
            tests: vk::PipelineDepthStencilStateCreateInfo::default().max_depth_bounds(1.0),
            blends: vec![opaque()],
            blend_constants: [0.0; 4],
            logic_op: None,
        }
    }
}

impl State {
    pub fn topology(self, topology: vk::PrimitiveTopology) -> Self {
        Self { assembly: self.assembly.topology(topology), ..self }
    }

    pub fn cull(self, faces: vk::CullModeFlags) -> Self {
        Self { raster: self.raster.cull_mode(faces), ..self }
    }

    /// Tests and writes depth.
    pub fn depth(self, compare: vk::CompareOp) -> Self {
        Self { tests: self.tests.depth_test_enable(true).depth_write_enable(true).depth_compare_op(compare), ..self }
    }

    pub fn stencil(self, front: vk::StencilOpState, back: vk::StencilOpState) -> Self {
        Self { tests: self.tests.stencil_test_enable(true).front(front).back(back), ..self }
    }

    pub fn blend(self, blend: Blend) -> Self {
        Self { blends: vec![blend], ..self }
    }

    pub(crate) fn blends_for(&self, targets: usize) -> Vec<Blend> {
        (0..targets).map(|index| self.blends[index.min(self.blends.len() - 1)]).collect()
    }
}

/// All that makes a graphics pipeline, but its pass and its sets.
#[derive(Clone)]
pub struct Graphics {
    pub vertex: Vec<u32>,
    pub fragment: Option<Vec<u32>>,
    pub streams: Vec<Stream>,
    pub state: State,
    pub dynamic: Vec<DynamicState>,
}

impl Graphics {
    /// With a dynamic viewport and scissor, as most programs have.
    pub fn new(vertex: Vec<u32>, fragment: Option<Vec<u32>>, streams: &[Stream], state: State) -> Self {
        let dynamic = vec![DynamicState::VIEWPORT, DynamicState::SCISSOR];
        Self { vertex, fragment, streams: streams.to_vec(), state, dynamic }
    }
}

pub(crate) fn vertex_input(
    streams: &[Stream],
) -> (Vec<vk::VertexInputBindingDescription>, Vec<vk::VertexInputAttributeDescription>) {
    let (mut bindings, mut attributes) = (Vec::new(), Vec::new());
    for (binding, stream) in (0..).zip(streams) {
        bindings.push(vk::VertexInputBindingDescription { binding, stride: stream.stride, input_rate: stream.rate });
        for &(format, offset) in &stream.attributes {
            let location = attributes.len() as u32;
            attributes.push(vk::VertexInputAttributeDescription { location, binding, format, offset });
        }
    }
    (bindings, attributes)
}

impl<'g> Rendering<'g> {
    /// A pipeline for one subpass, and for sets laid out as `sets` are.
    pub fn pipeline(&self, subpass_index: usize, graphics: &Graphics, sets: &[&DescriptorSet<'_>]) -> Pipeline<'g> {
        self.try_pipeline(subpass_index, graphics, sets).expect("the driver refused the pipeline")
    }

    pub fn try_pipeline(
        &self,
        subpass_index: usize,
        graphics: &Graphics,
        sets: &[&DescriptorSet<'_>],
    ) -> VkResult<Pipeline<'g>> {
        type Stage = vk::ShaderStageFlags;
        let (gpu, state, point) = (self.gpu, &graphics.state, vk::PipelineBindPoint::GRAPHICS);
        let subpass = &self.pass.subpasses[subpass_index];
        let layout = gpu.pipeline_layout(point, sets).expect("vkCreatePipelineLayout");
        let shaders =
            [Stage::VERTEX, Stage::FRAGMENT].into_iter().zip([&graphics.vertex].into_iter().chain(&graphics.fragment));
        let modules =
            Vec::from_iter(shaders.map(|(stage, spirv)| (stage, gpu.module(spirv).expect("vkCreateShaderModule"))));
        let stages = Vec::from_iter(modules.iter().map(|(stage, module)| {
            vk::PipelineShaderStageCreateInfo::default().stage(*stage).module(**module).name(c"main")
        }));

        let (bindings, attributes) = vertex_input(&graphics.streams);
        let input = vk::PipelineVertexInputStateCreateInfo::default().vertex_binding_descriptions(&bindings);
        let input = input.vertex_attribute_descriptions(&attributes);
        let (viewports, scissors): (Vec<_>, Vec<_>) = match state.viewports[..] {
            _ if graphics.dynamic.contains(&DynamicState::VIEWPORT_WITH_COUNT) => Default::default(),
            [] => [self.pass.whole()].into_iter().unzip(),
            _ => state.viewports.iter().copied().unzip(),
        };
        let viewport = vk::PipelineViewportStateCreateInfo::default().viewports(&viewports).scissors(&scissors);
        let mask = [state.sample_mask];
        let multisample = state.multisample.rasterization_samples(self.pass.samples(subpass)).sample_mask(&mask);
        let blends = state.blends_for(subpass.colours.len());
        let mut lines = state.lines;
        let raster = lines.as_mut().map_or(state.raster, |lines| state.raster.push_next(lines));
        let blend = vk::PipelineColorBlendStateCreateInfo::default()
            .attachments(&blends)
            .blend_constants(state.blend_constants);
        let blend = blend.logic_op_enable(state.logic_op.is_some()).logic_op(state.logic_op.unwrap_or_default());
        let dynamic = vk::PipelineDynamicStateCreateInfo::default().dynamic_states(&graphics.dynamic);
        let (colours, depth, stencil) = self.pass.formats(subpass);
        let mut formats = vk::PipelineRenderingCreateInfo::default()
            .view_mask(subpass.views)
            .color_attachment_formats(&colours)
            .depth_attachment_format(depth)
            .stencil_attachment_format(stencil);

        let info = vk::GraphicsPipelineCreateInfo::default()
            .stages(&stages)
            .vertex_input_state(&input)
            .input_assembly_state(&state.assembly)
            .viewport_state(&viewport)
            .rasterization_state(&raster)
            .multisample_state(&multisample)
            .depth_stencil_state(&state.tests)
            .color_blend_state(&blend)
            .dynamic_state(&dynamic)
            .layout(*layout);
        let info = match &self.objects {
            Some((_, render_pass)) => info.render_pass(**render_pass).subpass(subpass_index as u32),
            None => info.push_next(&mut formats),
        };
        // SAFETY: all that `info` points to is alive.
        let created = unsafe { gpu.device.create_graphics_pipelines(vk::PipelineCache::null(), &[info], None) };
        let handle = created.map_err(|(_, error)| error)?[0];
        Ok(Pipeline { handle: gpu.own(handle, ash::Device::destroy_pipeline), layout, point })
    }
}
