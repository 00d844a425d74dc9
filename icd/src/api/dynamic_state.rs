//! Commands that set the state of drawing. None of it ever causes a compile.

use ash::vk::{self, DynamicState as Dynamic};
use scoria_core::abi::draw::StencilFace;
use scoria_core::command::drawing::{Changes, Given, Settings, Window};
use scoria_core::kernels::raster::{Test, Tests};

use super::{CommandBuffer, is_true, rectangle};

pub fn window(given: &vk::Viewport) -> Window {
    Window { corner: [given.x, given.y], size: [given.width, given.height], depths: [given.min_depth, given.max_depth] }
}

pub fn with_stencil_ops(tests: Tests, face: u32, ops: [vk::StencilOp; 3], compare: vk::CompareOp) -> Tests {
    let [fail, pass, depth_fail] = ops.map(|op| op.as_raw() as u32);
    tests
        .with(Test::OnStencilFail(face), fail)
        .with(Test::OnPass(face), pass)
        .with(Test::OnDepthFail(face), depth_fail)
        .with(Test::StencilCompare(face), compare.as_raw() as u32)
}

pub fn stipple(factor: u32, pattern: u16) -> u32 {
    const GREATEST_FACTOR: u32 = 256;
    factor.clamp(1, GREATEST_FACTOR) << u16::BITS | u32::from(pattern)
}

/// The least normalised depth.
pub fn near(is_negative: vk::Bool32) -> f32 {
    if is_true(is_negative) { -1.0 } else { 0.0 }
}

/// The bits that some dynamic states leave to commands.
pub fn dynamic_mask(states: &[Dynamic]) -> Settings {
    const ALL: u32 = u32::MAX;
    const FLOAT: f32 = f32::from_bits(ALL);
    let (mut mask, mut tests) = (Settings::default(), Tests::default());
    for &dynamic in states {
        let state = &mut mask.state;
        match dynamic {
            Dynamic::LINE_WIDTH => state.line_width = FLOAT,
            Dynamic::DEPTH_BIAS => (state.bias_constant, state.bias_slope, state.bias_clamp) = (FLOAT, FLOAT, FLOAT),
            Dynamic::BLEND_CONSTANTS => state.blend_constants = [FLOAT; 4],
            Dynamic::DEPTH_BOUNDS => state.depth_bounds = [FLOAT; 2],
            Dynamic::STENCIL_COMPARE_MASK => state.stencil.iter_mut().for_each(|face| face.compare_mask = ALL),
            Dynamic::STENCIL_WRITE_MASK => state.stencil.iter_mut().for_each(|face| face.write_mask = ALL),
            Dynamic::STENCIL_REFERENCE => state.stencil.iter_mut().for_each(|face| face.reference = ALL),
            Dynamic::CULL_MODE => state.culls = ALL,
            Dynamic::FRONT_FACE => state.front_is_clockwise = ALL,
            Dynamic::PRIMITIVE_TOPOLOGY => state.topology = ALL,
            Dynamic::PRIMITIVE_RESTART_ENABLE => state.restarts = ALL,
            Dynamic::RASTERIZER_DISCARD_ENABLE => state.discards = ALL,
            Dynamic::DEPTH_BIAS_ENABLE => mask.has_bias = ALL,
            Dynamic::VIEWPORT_WITH_COUNT => mask.viewports = ALL,
            Dynamic::LINE_STIPPLE_KHR => state.stipple = ALL,
            Dynamic::PROVOKING_VERTEX_MODE_EXT => state.provokes_last = ALL,
            Dynamic::DEPTH_CLIP_ENABLE_EXT => state.clips_depth = ALL,
            Dynamic::DEPTH_CLIP_NEGATIVE_ONE_TO_ONE_EXT => state.near = FLOAT,
            Dynamic::POLYGON_MODE_EXT => mask.modes.polygons = u8::MAX,
            Dynamic::LINE_RASTERIZATION_MODE_EXT => mask.modes.lines = u8::MAX,
            Dynamic::LINE_STIPPLE_ENABLE_EXT => mask.modes.stipples = u8::MAX,
            Dynamic::DEPTH_CLAMP_ENABLE_EXT => mask.modes.clamps_depth = u8::MAX,
            Dynamic::RASTERIZATION_SAMPLES_EXT => mask.modes.samples = ALL,
            Dynamic::DEPTH_TEST_ENABLE => tests = tests.with(Test::TestsDepth, ALL),
            Dynamic::DEPTH_WRITE_ENABLE => tests = tests.with(Test::WritesDepth, ALL),
            Dynamic::DEPTH_COMPARE_OP => tests = tests.with(Test::DepthCompare, ALL),
            Dynamic::DEPTH_BOUNDS_TEST_ENABLE => tests = tests.with(Test::TestsBounds, ALL),
            Dynamic::STENCIL_TEST_ENABLE => tests = tests.with(Test::TestsStencil, ALL),
            Dynamic::STENCIL_OP => {
                let (ops, compare) = ([vk::StencilOp::from_raw(-1); 3], vk::CompareOp::from_raw(-1));
                tests = (0..2).fold(tests, |tests, face| with_stencil_ops(tests, face, ops, compare));
            }
            _ => {}
        }
    }
    mask.state.tests = tests.0;
    mask
}

impl CommandBuffer {
    pub(super) fn change(&mut self, changes: Changes) -> &mut Given {
        self.graphics().drawing.change(changes)
    }

    pub(super) fn settings(&mut self) -> &mut Settings {
        &mut self.change(Changes::SETTINGS).settings
    }

    fn set_test(&mut self, test: Test, number: u32) {
        let tests = &mut self.settings().state.tests;
        *tests = Tests(*tests).with(test, number).0;
    }

    fn set_stencil(&mut self, flags: vk::StencilFaceFlags, set: impl Fn(&mut StencilFace)) {
        faces(flags).for_each(|face| set(&mut self.settings().state.stencil[face as usize]));
    }
}

fn faces(flags: vk::StencilFaceFlags) -> impl Iterator<Item = u32> {
    (0..2).filter(move |face| flags.as_raw() >> face & 1 != 0)
}

pub fn cmd_set_viewport(commands: &mut CommandBuffer, first: u32, viewports: &[vk::Viewport]) {
    let kept = commands.change(Changes::VIEWPORTS).windows.iter_mut().skip(first as usize);
    kept.zip(viewports).for_each(|(kept, given)| *kept = window(given));
}

pub fn cmd_set_viewport_with_count(commands: &mut CommandBuffer, viewports: &[vk::Viewport]) {
    commands.settings().viewports = viewports.len() as u32;
    cmd_set_viewport(commands, 0, viewports);
}

pub fn cmd_set_scissor(commands: &mut CommandBuffer, first: u32, scissors: &[vk::Rect2D]) {
    let kept = commands.change(Changes::VIEWPORTS).scissors.iter_mut().skip(first as usize);
    kept.zip(scissors).for_each(|(kept, &given)| *kept = rectangle(given));
}

/// There are as many as there are viewports.
pub fn cmd_set_scissor_with_count(commands: &mut CommandBuffer, scissors: &[vk::Rect2D]) {
    cmd_set_scissor(commands, 0, scissors);
}

pub fn cmd_set_line_width(commands: &mut CommandBuffer, width: f32) {
    commands.settings().state.line_width = width;
}

pub fn cmd_set_depth_bias(commands: &mut CommandBuffer, constant: f32, clamp: f32, slope: f32) {
    let state = &mut commands.settings().state;
    (state.bias_constant, state.bias_clamp, state.bias_slope) = (constant, clamp, slope);
}

pub fn cmd_set_depth_bias_enable(commands: &mut CommandBuffer, is_on: vk::Bool32) {
    commands.settings().has_bias = is_on;
}

pub unsafe fn cmd_set_blend_constants(commands: &mut CommandBuffer, constants: *const f32) {
    // SAFETY: valid usage.
    commands.settings().state.blend_constants = unsafe { constants.cast::<[f32; 4]>().read() };
}

pub fn cmd_set_depth_bounds(commands: &mut CommandBuffer, least: f32, greatest: f32) {
    commands.settings().state.depth_bounds = [least, greatest];
}

pub fn cmd_set_stencil_compare_mask(commands: &mut CommandBuffer, flags: vk::StencilFaceFlags, mask: u32) {
    commands.set_stencil(flags, |face| face.compare_mask = mask);
}

pub fn cmd_set_stencil_write_mask(commands: &mut CommandBuffer, flags: vk::StencilFaceFlags, mask: u32) {
    commands.set_stencil(flags, |face| face.write_mask = mask);
}

pub fn cmd_set_stencil_reference(commands: &mut CommandBuffer, flags: vk::StencilFaceFlags, reference: u32) {
    commands.set_stencil(flags, |face| face.reference = reference);
}

pub fn cmd_set_stencil_op(
    commands: &mut CommandBuffer,
    flags: vk::StencilFaceFlags,
    fail: vk::StencilOp,
    pass: vk::StencilOp,
    depth_fail: vk::StencilOp,
    compare: vk::CompareOp,
) {
    let tests = &mut commands.settings().state.tests;
    faces(flags).for_each(|face| *tests = with_stencil_ops(Tests(*tests), face, [fail, pass, depth_fail], compare).0);
}

pub fn cmd_set_cull_mode(commands: &mut CommandBuffer, mode: vk::CullModeFlags) {
    commands.settings().state.culls = mode.as_raw();
}

pub fn cmd_set_front_face(commands: &mut CommandBuffer, face: vk::FrontFace) {
    commands.settings().state.front_is_clockwise = (face == vk::FrontFace::CLOCKWISE).into();
}

pub fn cmd_set_primitive_topology(commands: &mut CommandBuffer, topology: vk::PrimitiveTopology) {
    commands.settings().state.topology = topology.as_raw() as u32;
}

pub fn cmd_set_primitive_restart_enable(commands: &mut CommandBuffer, is_on: vk::Bool32) {
    commands.settings().state.restarts = is_true(is_on).into();
}

pub fn cmd_set_rasterizer_discard_enable(commands: &mut CommandBuffer, is_on: vk::Bool32) {
    commands.settings().state.discards = is_true(is_on).into();
}

pub fn cmd_set_depth_test_enable(commands: &mut CommandBuffer, is_on: vk::Bool32) {
    commands.set_test(Test::TestsDepth, is_on);
}

pub fn cmd_set_depth_write_enable(commands: &mut CommandBuffer, is_on: vk::Bool32) {
    commands.set_test(Test::WritesDepth, is_on);
}

pub fn cmd_set_depth_bounds_test_enable(commands: &mut CommandBuffer, is_on: vk::Bool32) {
    commands.set_test(Test::TestsBounds, is_on);
}

pub fn cmd_set_stencil_test_enable(commands: &mut CommandBuffer, is_on: vk::Bool32) {
    commands.set_test(Test::TestsStencil, is_on);
}

pub fn cmd_set_depth_compare_op(commands: &mut CommandBuffer, op: vk::CompareOp) {
    commands.set_test(Test::DepthCompare, op.as_raw() as u32);
}

pub fn cmd_set_line_stipple(commands: &mut CommandBuffer, factor: u32, pattern: u16) {
    commands.settings().state.stipple = stipple(factor, pattern);
}

pub fn cmd_set_provoking_vertex_mode_ext(commands: &mut CommandBuffer, mode: vk::ProvokingVertexModeEXT) {
    commands.settings().state.provokes_last = (mode == vk::ProvokingVertexModeEXT::LAST_VERTEX).into();
}

pub fn cmd_set_depth_clip_enable_ext(commands: &mut CommandBuffer, is_on: vk::Bool32) {
    commands.settings().state.clips_depth = is_true(is_on).into();
}

pub fn cmd_set_depth_clip_negative_one_to_one_ext(commands: &mut CommandBuffer, is_on: vk::Bool32) {
    commands.settings().state.near = near(is_on);
}

// There is no tessellation, so no pipeline can use these two.

pub fn cmd_set_patch_control_points_ext(_: &mut CommandBuffer, _count: u32) {}

pub fn cmd_set_tessellation_domain_origin_ext(_: &mut CommandBuffer, _: vk::TessellationDomainOrigin) {}
