//! Graphics pipelines. What Vulkan says is ignored may be a stray pointer, and is never read.

use core::array::from_fn;

use ash::vk::{self, DynamicState as Dynamic};
use scoria_core::abi::draw::{
    DEPTH_TARGET, DrawState, MAX_COLOUR_TARGETS, MAX_VERTEX_BUFFERS, MAX_VIEWPORTS, STENCIL_TARGET, StencilFace,
    Varyings,
};
use scoria_core::command::Link;
use scoria_core::command::drawing::{
    ColourOutput, Formats, Modes, Output, PipelineState, Settings, VertexInput, texel_bytes,
};
use scoria_core::format::Numeric;
use scoria_core::kernels::image::SAMPLES;
use scoria_core::kernels::raster::{self, ColourTarget, FragmentStage, Test, Tests, VertexStage};

use super::rendering::chained_formats;
use super::{
    Device, SAMPLE_COUNTS, Shader, Stage, dynamic_mask, dynamic_output, equations, near, number, rectangle, stipple,
    truth, window, with_stencil_ops,
};
use crate::Result;
use crate::allocator::Allocator;
use crate::boundary::{chained, refuse, slice};
use crate::object::Handle;

pub struct GraphicsPipeline {
    pub state: PipelineState,
    /// What the fragment shader reads.
    pub varyings: Varyings,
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

    /// Whether none of these is dynamic.
    fn is_fixed(&self, states: &[Dynamic]) -> bool {
        !states.iter().any(|state| self.dynamic.contains(state))
    }

    fn clipping(&self) -> Option<vk::PipelineRasterizationDepthClipStateCreateInfoEXT<'a>> {
        self.extension(self.raster.p_next)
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
        self.part(self.info.p_vertex_input_state, self.is_fixed(&[Dynamic::VERTEX_INPUT_EXT]))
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
        let lines =
            self.extension::<vk::PipelineRasterizationLineStateCreateInfoKHR>(raster.p_next).unwrap_or_default();
        let range = self.extension::<vk::PipelineViewportDepthClipControlCreateInfoEXT>(viewports.p_next);
        let fractions = self.formats.planes[DEPTH_TARGET].filter(|depth| depth.numeric == Numeric::UNorm);
        // One step of 24 bits can be lost to the rounding of floats, and Vulkan allows two.
        let step = |bits: u8| ((1.0 / f64::from((1u32 << bits) - 1)) as f32).max(f32::EPSILON);
        let state = DrawState {
            topology: assembly.topology.as_raw() as u32,
            restarts: assembly.primitive_restart_enable,
            provokes_last: provoking
                .is_some_and(|given| given.provoking_vertex_mode == vk::ProvokingVertexModeEXT::LAST_VERTEX)
                .into(),
            discards: raster.rasterizer_discard_enable,
            culls: raster.cull_mode.as_raw(),
            front_is_clockwise: (raster.front_face == vk::FrontFace::CLOCKWISE).into(),
            clips_depth: self.clipping().is_some_and(|given| is_true(given.depth_clip_enable)).into(),
            near: near(range.unwrap_or_default().negative_one_to_one),
            stipple: stipple(lines.line_stipple_factor, lines.line_stipple_pattern),
            line_width: raster.line_width,
            bias_constant: raster.depth_bias_constant_factor,
            bias_slope: raster.depth_bias_slope_factor,
            bias_clamp: raster.depth_bias_clamp,
            depth_step: fractions.map_or(0.0, |depth| step(depth.fields[0].bits)),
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
        let modes = Modes {
            polygons: raster.polygon_mode.as_raw() as u8,
            lines: lines.line_rasterization_mode.as_raw() as u8,
            stipples: truth(lines.stippled_line_enable),
            clamps_depth: truth(raster.depth_clamp_enable),
            samples: self.multisampling().rasterization_samples.as_raw(),
        };
        Settings { state, has_bias: raster.depth_bias_enable, viewports: viewports.viewport_count, modes }
    }

    fn output(&self) -> Output {
        let (blending, multisampling) = (self.blending(), self.multisampling());
        let parts = [Dynamic::COLOR_BLEND_ENABLE_EXT, Dynamic::COLOR_BLEND_EQUATION_EXT, Dynamic::COLOR_WRITE_MASK_EXT];
        let has_attachments = parts.iter().any(|&part| self.is_fixed(&[part]));
        let attachments =
            self.list(blending.p_attachments, if has_attachments { blending.attachment_count } else { 0 });
        let writes = self.extension::<vk::PipelineColorWriteCreateInfoEXT>(blending.p_next);
        let writes = writes.filter(|_| self.is_fixed(&[Dynamic::COLOR_WRITE_ENABLE_EXT])).unwrap_or_default();
        let writes = self.list(writes.p_color_write_enables, writes.attachment_count);
        let colour = |target: usize| {
            let given = attachments.get(target).copied().unwrap_or_default();
            ColourOutput {
                is_written: writes.get(target).copied().map_or(1, truth),
                write_mask: given.color_write_mask.as_raw() as u8,
                blends: truth(given.blend_enable),
                equations: equations(&vk::ColorBlendEquationEXT {
                    src_color_blend_factor: given.src_color_blend_factor,
                    dst_color_blend_factor: given.dst_color_blend_factor,
                    color_blend_op: given.color_blend_op,
                    src_alpha_blend_factor: given.src_alpha_blend_factor,
                    dst_alpha_blend_factor: given.dst_alpha_blend_factor,
                    alpha_blend_op: given.alpha_blend_op,
                }),
            }
        };
        let mask = self.list(multisampling.p_sample_mask, self.is_fixed(&[Dynamic::SAMPLE_MASK_EXT]).into());
        let newer = self.extension::<vk::PipelineCreateFlags2CreateInfoKHR>(self.info.p_next);
        let flags = newer.map_or(self.info.flags.as_raw(), |newer| newer.flags.as_raw() as u32);
        Output {
            colours: from_fn(colour),
            has_logic_op: truth(blending.logic_op_enable),
            logic_op: blending.logic_op.as_raw() as u8,
            sample_mask: mask.first().map_or(u8::MAX, |&mask| mask as u8),
            alpha_to_coverage: truth(multisampling.alpha_to_coverage_enable),
            alpha_to_one: truth(multisampling.alpha_to_one_enable),
            feeds_back: (flags & vk::PipelineCreateFlags::DEPTH_STENCIL_ATTACHMENT_FEEDBACK_LOOP_EXT.as_raw() != 0)
                .into(),
        }
    }

    fn basis(&self, dynamic_tests: Tests) -> FragmentStage {
        let (multisampling, tests) = (self.multisampling(), self.tests());
        let colour = |target: usize| {
            self.formats.planes[target].map(|format| ColourTarget { format, write_mask: 0, blend: None })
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
        FragmentStage {
            colours: from_fn(colour),
            depth,
            has_stencil,
            tests: Tests(tests.0 & possible.0 & !dynamic_tests.0),
            dynamic_tests: Tests(dynamic_tests.0 & possible.0),
            shades_samples: is_true(multisampling.sample_shading_enable)
                && multisampling.min_sample_shading * SAMPLES as f32 > 1.0,
            ..FragmentStage::default()
        }
    }

    fn attributes(&self) -> Result<VertexInput> {
        let (input, mut found) = (self.vertex_input(), VertexInput::default());
        let divisors =
            self.extension::<vk::PipelineVertexInputDivisorStateCreateInfoKHR>(input.p_next).unwrap_or_default();
        let divisors = self.list(divisors.p_vertex_binding_divisors, divisors.vertex_binding_divisor_count);
        for given in self.list(input.p_vertex_attribute_descriptions, input.vertex_attribute_description_count) {
            let &vk::VertexInputAttributeDescription { location, binding, format, offset } = given;
            let is_added = self.binding(binding).is_some_and(|buffer| {
                let divisor = (buffer.input_rate == vk::VertexInputRate::INSTANCE)
                    .then(|| divisors.iter().find(|given| given.binding == binding).map_or(1, |given| given.divisor));
                found.add(location, number(format), binding, offset, divisor)
            });
            if !is_added {
                let cause =
                    format_args!("pipeline refused: attribute {location} has no such format, binding or location");
                return refuse(vk::Result::ERROR_UNKNOWN, cause);
            }
        }
        Ok(found)
    }

    /// All but what compiling the shaders finds out.
    fn state(&self, input: &VertexInput) -> PipelineState {
        let fixed_count = |count: u32, states| if self.is_fixed(states) { count.min(MAX_VIEWPORTS as u32) } else { 0 };
        let (given, dynamic) = (self.viewports(), dynamic_mask(self.dynamic));
        let windows = fixed_count(given.viewport_count, &[Dynamic::VIEWPORT, Dynamic::VIEWPORT_WITH_COUNT]);
        let scissors = fixed_count(given.scissor_count, &[Dynamic::SCISSOR, Dynamic::SCISSOR_WITH_COUNT]);
        let buffers = input.buffers().map(|index| {
            let binding = self.binding(index).filter(|_| self.is_fixed(&[Dynamic::VERTEX_INPUT_BINDING_STRIDE]));
            (index, binding.map(|binding| binding.stride))
        });
        let mut state = PipelineState {
            settings: self.settings(),
            dynamic,
            windows: self.list(given.p_viewports, windows).iter().map(window).collect(),
            scissors: self.list(given.p_scissors, scissors).iter().copied().map(rectangle).collect(),
            buffers: buffers.collect(),
            has_dynamic_input: !self.is_fixed(&[Dynamic::VERTEX_INPUT_EXT]),
            clips_unless_clamped: self.clipping().is_none() && self.is_fixed(&[Dynamic::DEPTH_CLIP_ENABLE_EXT]),
            link: Link { varyings: Varyings::NONE, texel_bytes: [0; _], samples: 1, corners: 3 },
            has_extras: false,
            has_dynamic_output: false,
            output: self.output(),
            dynamic_output: dynamic_output(self.dynamic),
            basis: self.basis(Tests(dynamic.state.tests)),
        };
        state.has_dynamic_output = self.rasterises && state.fragments_vary();
        state
    }
}

impl GraphicsPipeline {
    /// # Safety
    /// `info` must be valid.
    pub unsafe fn new(
        device: &Device,
        allocator: Allocator,
        info: &vk::GraphicsPipelineCreateInfo,
        flags: vk::PipelineCreateFlags,
    ) -> Result<Self> {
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
        let samples = description.multisampling().rasterization_samples;
        if !SAMPLE_COUNTS.contains(samples) && description.is_fixed(&[Dynamic::RASTERIZATION_SAMPLES_EXT]) {
            return unsupported("its number of samples is not supported");
        }
        let source = |wanted| match given(wanted) {
            // SAFETY: as the caller promises.
            Some(given) => unsafe { Stage { flags, ..Stage::of(device, given, layout) } },
            None => Stage::absent(layout, device.adapter().isa),
        };
        let compile = |wanted, fixed: raster::Stage, varies| {
            let stage = Stage { fixed: Some(&fixed), ..source(wanted) };
            if varies { Shader::variable(device, allocator, stage) } else { Shader::new(device, allocator, stage) }
        };
        let input = description.attributes()?;
        let mut state = description.state(&input);
        let stage = state.own_fragment_stage();
        let fragment = description
            .rasterises
            .then(|| compile(Stages::FRAGMENT, raster::Stage::Fragment(stage), state.has_dynamic_output))
            .transpose()?;
        let for_quads = raster::Stage::Fragment(FragmentStage { takes_quads: true, ..stage });
        let quads = fragment
            .as_ref()
            .filter(|_| given(Stages::FRAGMENT).is_some())
            .map(|first| first.twin(allocator, Stage { fixed: Some(&for_quads), ..source(Stages::FRAGMENT) }));
        let varyings = fragment.as_ref().map_or(Varyings::NONE, |shader| shader.linkage().varyings);
        let vertex_stage = raster::Stage::Vertex(VertexStage { attributes: input.attributes, varyings });
        let vertex = compile(Stages::VERTEX, vertex_stage, state.has_dynamic_input)?;
        state.link = Link { varyings: vertex.linkage().varyings, texel_bytes: texel_bytes(&stage), ..state.link };
        state.has_extras = vertex.linkage().has_extras;
        Ok(Self { state, varyings, vertex, quads: quads.transpose()?, fragment })
    }
}
