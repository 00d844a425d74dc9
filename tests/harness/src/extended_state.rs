//! The dynamic state that extensions add. It needs [`crate::Options::extended_state`].

use std::ffi::CStr;

use ash::ext::{
    color_write_enable, extended_dynamic_state2, extended_dynamic_state3, line_rasterization,
    vertex_input_dynamic_state,
};
use ash::vk::{self, DynamicState as Piece};

use crate::Commands;
use crate::graphics::{State, Stream, vertex_input};

pub const EXTENSIONS: [&CStr; 5] = [
    color_write_enable::NAME,
    extended_dynamic_state2::NAME,
    extended_dynamic_state3::NAME,
    line_rasterization::NAME,
    vertex_input_dynamic_state::NAME,
];

/// What [`Commands::set_extended`] sets.
pub const PIECES: [Piece; 16] = [
    Piece::POLYGON_MODE_EXT,
    Piece::DEPTH_CLAMP_ENABLE_EXT,
    Piece::LINE_RASTERIZATION_MODE_EXT,
    Piece::LINE_STIPPLE_ENABLE_EXT,
    Piece::LINE_STIPPLE_EXT,
    Piece::RASTERIZATION_SAMPLES_EXT,
    Piece::SAMPLE_MASK_EXT,
    Piece::ALPHA_TO_COVERAGE_ENABLE_EXT,
    Piece::ALPHA_TO_ONE_ENABLE_EXT,
    Piece::LOGIC_OP_ENABLE_EXT,
    Piece::LOGIC_OP_EXT,
    Piece::COLOR_BLEND_ENABLE_EXT,
    Piece::COLOR_BLEND_EQUATION_EXT,
    Piece::COLOR_WRITE_MASK_EXT,
    Piece::COLOR_WRITE_ENABLE_EXT,
    Piece::VERTEX_INPUT_EXT,
];

impl Commands<'_> {
    /// For a subpass with so many colour targets and samples. A target with no channel to write is switched off instead.
    pub fn set_extended(&mut self, state: &State, streams: &[Stream], colours: usize, samples: u32) -> &mut Self {
        let (api, device, commands) = (self.pool.gpu.api(), &self.pool.gpu.device, self.handle);
        let (State { raster, lines, multisample, .. }, samples) = (state, vk::SampleCountFlags::from_raw(samples));
        // The layers want this state set even where there is no target.
        let colours = colours.max(1);
        let (calls, lines) = (extended_dynamic_state3::Device::new(api, device), lines.unwrap_or_default());
        let (stipple, writes) =
            (line_rasterization::Device::new(api, device), color_write_enable::Device::new(api, device));
        // SAFETY: the command buffer is recording, and the device has these extensions.
        unsafe {
            calls.cmd_set_polygon_mode(commands, raster.polygon_mode);
            calls.cmd_set_depth_clamp_enable(commands, raster.depth_clamp_enable != 0);
            calls.cmd_set_line_rasterization_mode(commands, lines.line_rasterization_mode);
            calls.cmd_set_line_stipple_enable(commands, lines.stippled_line_enable != 0);
            (stipple.fp().cmd_set_line_stipple_ext)(
                commands,
                lines.line_stipple_factor.max(1),
                lines.line_stipple_pattern,
            );
            calls.cmd_set_rasterization_samples(commands, samples);
            calls.cmd_set_sample_mask(commands, samples, &[state.sample_mask]);
            calls.cmd_set_alpha_to_coverage_enable(commands, multisample.alpha_to_coverage_enable != 0);
            calls.cmd_set_alpha_to_one_enable(commands, multisample.alpha_to_one_enable != 0);
            calls.cmd_set_logic_op_enable(commands, state.logic_op.is_some());
            extended_dynamic_state2::Device::new(api, device)
                .cmd_set_logic_op(commands, state.logic_op.unwrap_or_default());
            let mut are_written = Vec::new();
            for (index, blend) in (0..).zip(state.blends_for(colours)) {
                let equation = vk::ColorBlendEquationEXT {
                    src_color_blend_factor: blend.src_color_blend_factor,
                    dst_color_blend_factor: blend.dst_color_blend_factor,
                    color_blend_op: blend.color_blend_op,
                    src_alpha_blend_factor: blend.src_alpha_blend_factor,
                    dst_alpha_blend_factor: blend.dst_alpha_blend_factor,
                    alpha_blend_op: blend.alpha_blend_op,
                };
                let mask = Some(blend.color_write_mask).filter(|mask| !mask.is_empty());
                calls.cmd_set_color_blend_enable(commands, index, &[blend.blend_enable]);
                calls.cmd_set_color_blend_equation(commands, index, &[equation]);
                calls.cmd_set_color_write_mask(commands, index, &[mask.unwrap_or(vk::ColorComponentFlags::RGBA)]);
                are_written.push(mask.is_some().into());
            }
            (writes.fp().cmd_set_color_write_enable_ext)(commands, colours as u32, are_written.as_ptr());
        }
        self.set_streams(streams)
    }

    fn set_streams(&mut self, streams: &[Stream]) -> &mut Self {
        let (bindings, attributes) = vertex_input(streams);
        let bindings = Vec::from_iter(bindings.iter().map(
            |&vk::VertexInputBindingDescription { binding, stride, input_rate }| {
                vk::VertexInputBindingDescription2EXT { binding, stride, input_rate, divisor: 1, ..Default::default() }
            },
        ));
        let attributes = Vec::from_iter(attributes.iter().map(
            |&vk::VertexInputAttributeDescription { location, binding, format, offset }| {
                vk::VertexInputAttributeDescription2EXT { location, binding, format, offset, ..Default::default() }
            },
        ));
        let calls = vertex_input_dynamic_state::Device::new(self.pool.gpu.api(), &self.pool.gpu.device);
        // SAFETY: the command buffer is recording, and the device has the extension.
        unsafe { calls.cmd_set_vertex_input(self.handle, &bindings, &attributes) };
        self
    }
}
