//! Commands that set state which kernels are compiled for. The first draw with a new value may compile one.

use ash::vk::{self, DynamicState as Dynamic};
use scoria_core::command::drawing::{Changes, ColourOutput, Output};

use super::{CommandBuffer, is_true, number};

const ALL: u8 = u8::MAX;

pub fn truth(flag: vk::Bool32) -> u8 {
    is_true(flag).into()
}

pub fn equations(given: &vk::ColorBlendEquationEXT) -> [[u8; 3]; 2] {
    [
        (given.src_color_blend_factor, given.dst_color_blend_factor, given.color_blend_op),
        (given.src_alpha_blend_factor, given.dst_alpha_blend_factor, given.alpha_blend_op),
    ]
    .map(|(source, destination, op)| [source.as_raw() as u8, destination.as_raw() as u8, op.as_raw() as u8])
}

/// The bits that some dynamic states leave to commands.
pub fn dynamic_output(states: &[Dynamic]) -> Output {
    let bits = |state| if states.contains(&state) { ALL } else { 0 };
    let colour = ColourOutput {
        is_written: bits(Dynamic::COLOR_WRITE_ENABLE_EXT),
        write_mask: bits(Dynamic::COLOR_WRITE_MASK_EXT),
        blends: bits(Dynamic::COLOR_BLEND_ENABLE_EXT),
        equations: [[bits(Dynamic::COLOR_BLEND_EQUATION_EXT); _]; _],
    };
    Output {
        colours: [colour; _],
        has_logic_op: bits(Dynamic::LOGIC_OP_ENABLE_EXT),
        logic_op: bits(Dynamic::LOGIC_OP_EXT),
        sample_mask: bits(Dynamic::SAMPLE_MASK_EXT),
        alpha_to_coverage: bits(Dynamic::ALPHA_TO_COVERAGE_ENABLE_EXT),
        alpha_to_one: bits(Dynamic::ALPHA_TO_ONE_ENABLE_EXT),
        feeds_back: bits(Dynamic::ATTACHMENT_FEEDBACK_LOOP_ENABLE_EXT),
    }
}

impl CommandBuffer {
    fn output(&mut self) -> &mut Output {
        &mut self.change(Changes::OUTPUT).output
    }

    fn set_colours<T>(&mut self, first: u32, given: &[T], set: impl Fn(&mut ColourOutput, &T)) {
        self.output().colours.iter_mut().skip(first as usize).zip(given).for_each(|(kept, given)| set(kept, given));
    }
}

pub fn cmd_set_polygon_mode_ext(commands: &mut CommandBuffer, mode: vk::PolygonMode) {
    commands.settings().modes.polygons = mode.as_raw() as u8;
}

pub fn cmd_set_line_rasterization_mode_ext(commands: &mut CommandBuffer, mode: vk::LineRasterizationModeEXT) {
    commands.settings().modes.lines = mode.as_raw() as u8;
}

pub fn cmd_set_line_stipple_enable_ext(commands: &mut CommandBuffer, is_on: vk::Bool32) {
    commands.settings().modes.stipples = truth(is_on);
}

pub fn cmd_set_depth_clamp_enable_ext(commands: &mut CommandBuffer, is_on: vk::Bool32) {
    commands.settings().modes.clamps_depth = truth(is_on);
}

pub fn cmd_set_rasterization_samples_ext(commands: &mut CommandBuffer, samples: vk::SampleCountFlags) {
    commands.settings().modes.samples = samples.as_raw();
}

pub fn cmd_set_sample_mask_ext(commands: &mut CommandBuffer, _: vk::SampleCountFlags, mask: Option<&vk::SampleMask>) {
    commands.output().sample_mask = mask.map_or(ALL, |&mask| mask as u8);
}

pub fn cmd_set_alpha_to_coverage_enable_ext(commands: &mut CommandBuffer, is_on: vk::Bool32) {
    commands.output().alpha_to_coverage = truth(is_on);
}

pub fn cmd_set_alpha_to_one_enable_ext(commands: &mut CommandBuffer, is_on: vk::Bool32) {
    commands.output().alpha_to_one = truth(is_on);
}

/// Colours are written after the shader anyway.
pub fn cmd_set_attachment_feedback_loop_enable_ext(commands: &mut CommandBuffer, aspects: vk::ImageAspectFlags) {
    commands.output().feeds_back =
        aspects.intersects(vk::ImageAspectFlags::DEPTH | vk::ImageAspectFlags::STENCIL).into();
}

pub fn cmd_set_logic_op_enable_ext(commands: &mut CommandBuffer, is_on: vk::Bool32) {
    commands.output().has_logic_op = truth(is_on);
}

pub fn cmd_set_logic_op_ext(commands: &mut CommandBuffer, op: vk::LogicOp) {
    commands.output().logic_op = op.as_raw() as u8;
}

pub fn cmd_set_color_blend_enable_ext(commands: &mut CommandBuffer, first: u32, flags: &[vk::Bool32]) {
    commands.set_colours(first, flags, |kept, &is_on| kept.blends = truth(is_on));
}

pub fn cmd_set_color_blend_equation_ext(commands: &mut CommandBuffer, first: u32, given: &[vk::ColorBlendEquationEXT]) {
    commands.set_colours(first, given, |kept, given| kept.equations = equations(given));
}

pub fn cmd_set_color_write_mask_ext(commands: &mut CommandBuffer, first: u32, masks: &[vk::ColorComponentFlags]) {
    commands.set_colours(first, masks, |kept, mask| kept.write_mask = mask.as_raw() as u8);
}

pub fn cmd_set_color_write_enable_ext(commands: &mut CommandBuffer, flags: &[vk::Bool32]) {
    commands.set_colours(0, flags, |kept, &is_on| kept.is_written = truth(is_on));
}

pub fn cmd_set_vertex_input_ext(
    commands: &mut CommandBuffer,
    bindings: &[vk::VertexInputBindingDescription2EXT],
    attributes: &[vk::VertexInputAttributeDescription2EXT],
) {
    let buffers = &mut commands.change(Changes::BUFFERS).buffers;
    for given in bindings {
        if let Some(buffer) = buffers.get_mut(given.binding as usize) {
            buffer.stride = given.stride;
        }
    }
    let input = commands.graphics().drawing.new_input();
    for &vk::VertexInputAttributeDescription2EXT { location, binding, format, offset, .. } in attributes {
        let is_added = bindings.iter().find(|given| given.binding == binding).is_some_and(|buffer| {
            let divisor = (buffer.input_rate == vk::VertexInputRate::INSTANCE).then_some(buffer.divisor);
            input.add(location, number(format), binding, offset, divisor)
        });
        if !is_added {
            log::error!("ignored attribute {location}: it has no such format, binding or location");
        }
    }
}
