//! Graphics pipelines. What Vulkan says is ignored may be a stray pointer, and is never read.

use core::array::from_fn;

use ash::vk::{self, DynamicState as Dynamic};
use scoria_core::abi::draw::{
    DEPTH_TARGET, DrawState, MAX_COLOUR_TARGETS, MAX_VERTEX_BUFFERS, MAX_VIEWPORTS, STENCIL_TARGET, StencilFace,
    Varyings,
};
use scoria_core::command::drawing::{Formats, PipelineState, Settings};
use scoria_core::command::{Link, SetUse};
use scoria_core::format::{Format, Numeric};
use scoria_core::kernels::raster::{
    self, Attribute, Blend, ColourTarget, FragmentStage, Shape, Test, Tests, VertexStage,
};
use scoria_core::pipeline::Source;

use super::rendering::chained_formats;
use super::{Device, Shader, Stage, dynamic_mask, number, rectangle, window, with_stencil_ops};
use crate::Result;
use crate::allocator::Allocator;
use crate::boundary::{chained, refuse, slice};
use crate::object::Handle;

pub struct GraphicsPipeline {
    pub state: PipelineState,
    pub vertex: Shader,
    /// `None` if all primitives are discarded.
    pub fragment: Option<Shader>,
    /// The fragment shader again, compiled once a draw packs its quads.
    pub quads: Option<Shader>,
}

pub fn is_true(flag: vk::Bool32) -> bool {
    flag != vk::FALSE
}

/// A create info, all of whose pointers and handles are valid unless Vulkan ignores them.
struct Description<'a> {
    info: &'a vk::GraphicsPipelineCreateInfo<'a>,
    dynamic: &'a [Dynamic],
    raster: vk::PipelineRasterizationStateCreateInfo<'a>,
    /// Whether any primitive can become fragments.
    rasterises: bool,
    formats: Formats,
}

impl<'a> Description<'a> {
    /// # Safety
    /// `info` must be valid.
    unsafe fn new(info: &'a vk::GraphicsPipelineCreateInfo<'a>) -> Self {
        // SAFETY: as the caller promises.
        unsafe {
            let dynamic = info.p_dynamic_state.as_ref();
            let dynamic = dynamic.map_or(&[][..], |given| slice(given.p_dynamic_states, given.dynamic_state_count));
            let raster = info.p_rasterization_state.as_ref().copied().unwrap_or_default();
            let rasterises =
                !is_true(raster.rasterizer_discard_enable) || dynamic.contains(&Dynamic::RASTERIZER_DISCARD_ENABLE);
            let formats = match (info.render_pass.try_get(), rasterises) {
                (_, false) => Formats::default(),
                (Some(pass), _) => pass.formats(info.subpass),
                (None, _) => chained_formats!(PipelineRenderingCreateInfo, info.p_next),
            };
            Self { info, dynamic, raster, rasterises, formats }
        }
    }

    /// One of its states, or if that is ignored or absent a blank one.
    fn part<T: Copy + Default>(&self, state: *const T, is_read: bool) -> T {
        // SAFETY: it is valid where it is read.
        if is_read { unsafe { state.as_ref() }.copied().unwrap_or_default() } else { T::default() }
    }

    fn extension<T: Copy + vk::TaggedStructure>(&self, chain: *const core::ffi::c_void) -> Option<T> {
        // SAFETY: the chain is that of one of its states.
        unsafe { chained::<T>(chain).as_ref().copied() }
    }

    fn list<T>(&self, start: *const T, count: u32) -> &'a [T] {
        // SAFETY: the array is one that is read.
        unsafe { slice(start, count) }
    }

    fn blending(&self) -> vk::PipelineColorBlendStateCreateInfo<'a> {
        self.part(self.info.p_color_blend_state, self.formats.planes[..MAX_COLOUR_TARGETS].iter().any(Option::is_some))
    }

    fn depth_stencil(&self) -> vk::PipelineDepthStencilStateCreateInfo<'a> {
        self.part(self.info.p_depth_stencil_state, self.formats.planes[DEPTH_TARGET..].iter().any(Option::is_some))
    }

    fn multisampling(&self) -> vk::PipelineMultisampleStateCreateInfo<'a> {
        self.part(self.info.p_multisample_state, self.rasterises)
    }

    fn viewports(&self) -> vk::PipelineViewportStateCreateInfo<'a> {
        self.part(self.info.p_viewport_state, self.rasterises)
    }

    fn vertex_input(&self) -> vk::PipelineVertexInputStateCreateInfo<'a> {
        self.part(self.info.p_vertex_input_state, true)
    }

    fn binding(&self, number: u32) -> Option<&'a vk::VertexInputBindingDescription> {
        let input = self.vertex_input();
        let all = self.list(input.p_vertex_binding_descriptions, input.vertex_binding_description_count);
        all.iter().find(|binding| binding.binding == number && (number as usize) < MAX_VERTEX_BUFFERS)
    }

    fn tests(&self) -> Tests {
        let given = self.depth_stencil();
        let tests = Tests::default()
            .with(Test::TestsDepth, given.depth_test_enable)
            .with(Test::WritesDepth, given.depth_write_enable)
            .with(Test::TestsBounds, given.depth_bounds_test_enable)
            .with(Test::TestsStencil, given.stencil_test_enable)
            .with(Test::DepthCompare, given.depth_compare_op.as_raw() as u32);
        (0..).zip([given.front, given.back]).fold(tests, |tests, (face, ops)| {
            with_stencil_ops(tests, face, [ops.fail_op, ops.pass_op, ops.depth_fail_op], ops.compare_op)
        })
    }

    fn settings(&self) -> Settings {
        let (raster, tests, viewports) = (&self.raster, self.depth_stencil(), self.viewports());
        let assembly = self.part(self.info.p_input_assembly_state, true);
        let provoking = self.extension::<vk::PipelineRasterizationProvokingVertexStateCreateInfoEXT>(raster.p_next);
        let clipping = self.extension::<vk::PipelineRasterizationDepthClipStateCreateInfoEXT>(raster.p_next);
        let range = self.extension::<vk::PipelineViewportDepthClipControlCreateInfoEXT>(viewports.p_next);
        let fractions = self.formats.planes[DEPTH_TARGET].filter(|depth| depth.numeric == Numeric::UNorm);
        let state = DrawState {
            topology: assembly.topology.as_raw() as u32,
            restarts: assembly.primitive_restart_enable,
            provokes_last: provoking
                .is_some_and(|given| given.provoking_vertex_mode == vk::ProvokingVertexModeEXT::LAST_VERTEX)
                .into(),
            discards: raster.rasterizer_discard_enable,
            culls: raster.cull_mode.as_raw(),
            front_is_clockwise: (raster.front_face == vk::FrontFace::CLOCKWISE).into(),
            clips_depth: clipping
                .map_or(!is_true(raster.depth_clamp_enable), |given| is_true(given.depth_clip_enable))
                .into(),
            near: if range.is_some_and(|given| is_true(given.negative_one_to_one)) { -1.0 } else { 0.0 },
            line_width: raster.line_width,
            bias_constant: raster.depth_bias_constant_factor,
            bias_slope: raster.depth_bias_slope_factor,
            bias_clamp: raster.depth_bias_clamp,
            depth_step: fractions.map_or(0.0, |depth| (1.0 / f64::from((1u32 << depth.fields[0].bits) - 1)) as f32),
            depth_bounds: [tests.min_depth_bounds, tests.max_depth_bounds],
            blend_constants: self.blending().blend_constants,
            tests: self.tests().0,
            stencil: [tests.front, tests.back].map(|face| StencilFace {
                compare_mask: face.compare_mask,
                write_mask: face.write_mask,
                reference: face.reference,
            }),
            ..DrawState::default()
        };
        Settings { state, has_bias: raster.depth_bias_enable, viewports: viewports.viewport_count }
    }

    fn fragment_stage(&self, dynamic_tests: Tests) -> FragmentStage {
        let (blending, multisampling, tests) = (self.blending(), self.multisampling(), self.tests());
        let logic_op = is_true(blending.logic_op_enable).then_some(blending.logic_op.as_raw() as u32);
        let attachments = self.list(blending.p_attachments, blending.attachment_count);
        let colour = |target: usize| {
            let (format, given) = (self.formats.planes[target]?, attachments.get(target)?);
            let blend = [
                (given.src_color_blend_factor, given.dst_color_blend_factor, given.color_blend_op),
                (given.src_alpha_blend_factor, given.dst_alpha_blend_factor, given.alpha_blend_op),
            ]
            .map(|(source, destination, op)| Blend {
                source: source.as_raw() as u32,
                destination: destination.as_raw() as u32,
                op: op.as_raw() as u32,
            });
            let blend = (is_true(given.blend_enable) && logic_op.is_none() && !format.is_integer()).then_some(blend);
            let write_mask = given.color_write_mask.as_raw();
            (write_mask != 0).then_some(ColourTarget { format, write_mask, blend })
        };
        let may = |test: Test| (tests.0 | dynamic_tests.0) & Tests::default().with(test, 1).0 != 0;
        let depth = self.formats.planes[DEPTH_TARGET].filter(|_| may(Test::TestsDepth) || may(Test::TestsBounds));
        let has_stencil = self.formats.planes[STENCIL_TARGET].is_some() && may(Test::TestsStencil);
        // A test whose plane is missing is off.
        let possible = Tests(u32::MAX)
            .with(Test::TestsDepth, depth.is_some().into())
            .with(Test::WritesDepth, (depth.is_some() && may(Test::TestsDepth)).into())
            .with(Test::TestsBounds, depth.is_some().into())
            .with(Test::TestsStencil, has_stencil.into());
        let samples = multisampling.rasterization_samples.as_raw();
        FragmentStage {
            colours: from_fn(colour),
            logic_op,
            depth,
            has_stencil,
            tests: Tests(tests.0 & possible.0 & !dynamic_tests.0),
            dynamic_tests: Tests(dynamic_tests.0 & possible.0),
            clamps_depth: is_true(self.raster.depth_clamp_enable),
            takes_quads: false,
            is_multisampled: samples > 1,
            sample_mask: *self.list(multisampling.p_sample_mask, 1).first().unwrap_or(&u32::MAX),
            shades_samples: is_true(multisampling.sample_shading_enable)
                && multisampling.min_sample_shading * samples as f32 > 1.0,
            alpha_to_coverage: is_true(multisampling.alpha_to_coverage_enable),
            alpha_to_one: is_true(multisampling.alpha_to_one_enable),
        }
    }

    fn vertex_stage(&self, varyings: Varyings) -> Result<VertexStage> {
        let (input, mut stage) = (self.vertex_input(), VertexStage { attributes: [None; _], varyings });
        let divisors =
            self.extension::<vk::PipelineVertexInputDivisorStateCreateInfoKHR>(input.p_next).unwrap_or_default();
        let divisors = self.list(divisors.p_vertex_binding_divisors, divisors.vertex_binding_divisor_count);
        for given in self.list(input.p_vertex_attribute_descriptions, input.vertex_attribute_description_count) {
            let &vk::VertexInputAttributeDescription { location, binding, offset, .. } = given;
            let locations = Format::of_locations(number(given.format)).count();
            let attributes = stage.attributes.get_mut(location as usize..).and_then(|rest| rest.get_mut(..locations));
            let (Some(buffer), Some(attributes @ [_, ..])) = (self.binding(binding), attributes) else {
                let cause =
                    format_args!("pipeline refused: attribute {location} has no such format, binding or location");
                return refuse(vk::Result::ERROR_UNKNOWN, cause);
            };
            let divisor = (buffer.input_rate == vk::VertexInputRate::INSTANCE)
                .then(|| divisors.iter().find(|given| given.binding == binding).map_or(1, |given| given.divisor));
            for (part, format) in (0..).zip(Format::of_locations(number(given.format))) {
                let offset = offset.wrapping_add(part * size_of::<[u32; 4]>() as u32);
                attributes[part as usize] = Some(Attribute { format, binding, offset, divisor });
            }
        }
        Ok(stage)
    }

    fn state(
        &self,
        vertex: &VertexStage,
        fragment: Option<&FragmentStage>,
        linkage: &raster::Linkage,
    ) -> PipelineState {
        let is_fixed = |states: &[Dynamic]| !states.iter().any(|state| self.dynamic.contains(state));
        let fixed_count = |count: u32, states| if is_fixed(states) { count.min(MAX_VIEWPORTS as u32) } else { 0 };
        let given = self.viewports();
        let windows = fixed_count(given.viewport_count, &[Dynamic::VIEWPORT, Dynamic::VIEWPORT_WITH_COUNT]);
        let scissors = fixed_count(given.scissor_count, &[Dynamic::SCISSOR, Dynamic::SCISSOR_WITH_COUNT]);
        let read = vertex.attributes.iter().flatten().fold(0u64, |read, attribute| read | 1 << attribute.binding);
        let buffers = (0..MAX_VERTEX_BUFFERS as u32).filter(|index| read >> index & 1 != 0).map(|index| {
            let binding = self.binding(index).filter(|_| is_fixed(&[Dynamic::VERTEX_INPUT_BINDING_STRIDE]));
            (index, binding.map(|binding| binding.stride))
        });
        let is_reached = |target: usize| match (fragment, target) {
            (None, _) => false,
            (Some(stage), DEPTH_TARGET) => stage.depth.is_some(),
            (Some(stage), STENCIL_TARGET) => stage.has_stencil,
            (Some(stage), _) => stage.colours[target].is_some(),
        };
        let texel_bytes = from_fn(|target| {
            self.formats.planes[target].filter(|_| is_reached(target)).map_or(0, |format| format.bytes)
        });
        let samples = self.multisampling().rasterization_samples.as_raw().max(1) as u8;
        let mode = self.extension::<vk::PipelineRasterizationLineStateCreateInfoKHR>(self.raster.p_next);
        let is_stepped =
            mode.is_some_and(|given| given.line_rasterization_mode == vk::LineRasterizationModeKHR::BRESENHAM);
        let lines = if is_stepped { Shape::SteppedLine } else { Shape::Line };
        PipelineState {
            settings: self.settings(),
            dynamic: dynamic_mask(self.dynamic),
            windows: self.list(given.p_viewports, windows).iter().map(window).collect(),
            scissors: self.list(given.p_scissors, scissors).iter().copied().map(rectangle).collect(),
            buffers: buffers.collect(),
            link: Link { varyings: linkage.varyings, texel_bytes, samples, corners: 3 },
            lines,
            triangles: match self.raster.polygon_mode {
                vk::PolygonMode::POINT => Shape::Point,
                vk::PolygonMode::LINE => lines,
                _ => Shape::Triangle,
            },
            has_extras: linkage.has_extras,
        }
    }
}

impl GraphicsPipeline {
    /// # Safety
    /// `info` must be valid.
    pub unsafe fn new(device: &Device, allocator: Allocator, info: &vk::GraphicsPipelineCreateInfo) -> Result<Self> {
        use vk::ShaderStageFlags as Stages;
        let unsupported = |cause| refuse(vk::Result::ERROR_UNKNOWN, format_args!("graphics pipeline refused: {cause}"));
        if !device.adapter().draws() {
            return unsupported("this device runs compute shaders and cannot draw");
        }
        // SAFETY: as the caller promises.
        let (description, layout) = unsafe { (Description::new(info), info.layout.get()) };
        let stages = description.list(info.p_stages, info.stage_count);
        let given = |wanted| stages.iter().find(|given| given.stage == wanted);
        if given(Stages::VERTEX).is_none()
            || stages.iter().any(|given| !(Stages::VERTEX | Stages::FRAGMENT).contains(given.stage))
        {
            return unsupported("its stages must be a vertex shader, and perhaps a fragment shader");
        }
        if !super::SAMPLE_COUNTS.contains(description.multisampling().rasterization_samples) {
            return unsupported("its number of samples is not supported");
        }
        let compile = |wanted, stage: &raster::Stage| match given(wanted) {
            Some(given) => {
                // SAFETY: as the caller promises.
                let shader = unsafe { Stage::of(device, given, layout) };
                Shader::new(device, allocator, Stage { fixed: Some(stage), ..shader })
            }
            None => device
                .load(device.adapter().isa, Source::Stage { shader: None, stage }, SetUse::default)
                .map(Shader::Fixed),
        };
        let dynamic_tests = Tests(dynamic_mask(description.dynamic).state.tests);
        let fragment_stage = description.rasterises.then(|| description.fragment_stage(dynamic_tests));
        let fragment =
            fragment_stage.map(|stage| compile(Stages::FRAGMENT, &raster::Stage::Fragment(stage))).transpose()?;
        let quads =
            fragment.as_ref().zip(fragment_stage).zip(given(Stages::FRAGMENT)).map(|((first, stage), given)| {
                let fixed = raster::Stage::Fragment(FragmentStage { takes_quads: true, ..stage });
                // SAFETY: as the caller promises.
                first.twin(allocator, Stage { fixed: Some(&fixed), ..unsafe { Stage::of(device, given, layout) } })
            });
        let vertex_stage =
            description.vertex_stage(fragment.as_ref().map_or(Varyings::NONE, |shader| shader.linkage().varyings))?;
        let vertex = compile(Stages::VERTEX, &raster::Stage::Vertex(vertex_stage))?;
        Ok(Self {
            state: description.state(&vertex_stage, fragment_stage.as_ref(), vertex.linkage()),
            vertex,
            quads: quads.transpose()?,
            fragment,
        })
    }
}
