//! The physical device's limits on drawing.

use ash::vk;
use scoria_core::abi::draw::{
    MAX_COLOUR_TARGETS, MAX_DISTANCES, MAX_POINT_SIZE, MAX_TARGET_SIZE, MAX_VARYINGS, MAX_VERTEX_ATTRIBUTES,
    MAX_VERTEX_BUFFERS, MAX_VIEWPORTS, SUBPIXEL_BITS,
};

use super::{MAX_LAYERS, PhysicalDevice};

const SUBPIXEL: f32 = 1.0 / (1 << SUBPIXEL_BITS) as f32;

impl PhysicalDevice {
    pub(super) fn stages(&self) -> vk::ShaderStageFlags {
        use vk::ShaderStageFlags as Stages;
        if self.adapter.draws() { Stages::VERTEX | Stages::FRAGMENT | Stages::COMPUTE } else { Stages::COMPUTE }
    }

    pub(super) fn drawing_limits(&self) -> vk::PhysicalDeviceLimits {
        let without_features = vk::PhysicalDeviceLimits {
            max_vertex_input_attributes: MAX_VERTEX_ATTRIBUTES as u32,
            max_vertex_input_bindings: MAX_VERTEX_BUFFERS as u32,
            max_vertex_input_attribute_offset: u16::MAX.into(),
            max_vertex_input_binding_stride: 1 << 14,
            max_vertex_output_components: 4 * MAX_VARYINGS as u32,
            max_fragment_input_components: 4 * MAX_VARYINGS as u32,
            max_fragment_output_attachments: MAX_COLOUR_TARGETS as u32,
            max_fragment_combined_output_resources: self.adapter.capabilities.max_stage_resources,
            sub_pixel_precision_bits: SUBPIXEL_BITS,
            max_draw_indexed_index_value: (1 << 24) - 1,
            max_draw_indirect_count: 1,
            max_viewports: 1,
            max_viewport_dimensions: [MAX_TARGET_SIZE; 2],
            viewport_bounds_range: [-2.0 * MAX_TARGET_SIZE as f32, 2.0 * MAX_TARGET_SIZE as f32 - 1.0],
            viewport_sub_pixel_bits: SUBPIXEL_BITS,
            max_framebuffer_width: MAX_TARGET_SIZE,
            max_framebuffer_height: MAX_TARGET_SIZE,
            max_framebuffer_layers: MAX_LAYERS,
            max_color_attachments: MAX_COLOUR_TARGETS as u32,
            max_sample_mask_words: 1,
            point_size_range: [1.0; 2],
            line_width_range: [1.0; 2],
            ..Default::default()
        };
        if !self.adapter.draws() {
            return without_features;
        }
        vk::PhysicalDeviceLimits {
            max_fragment_dual_src_attachments: 1,
            max_draw_indexed_index_value: u32::MAX,
            max_draw_indirect_count: u32::MAX,
            max_viewports: MAX_VIEWPORTS as u32,
            min_interpolation_offset: -0.5,
            max_interpolation_offset: 0.5 - SUBPIXEL,
            sub_pixel_interpolation_offset_bits: SUBPIXEL_BITS,
            max_clip_distances: MAX_DISTANCES as u32,
            max_cull_distances: MAX_DISTANCES as u32,
            max_combined_clip_and_cull_distances: MAX_DISTANCES as u32,
            point_size_range: [1.0, MAX_POINT_SIZE],
            line_width_range: [1.0, MAX_POINT_SIZE],
            point_size_granularity: 2.0 * SUBPIXEL,
            line_width_granularity: 2.0 * SUBPIXEL,
            strict_lines: vk::TRUE,
            standard_sample_locations: vk::TRUE,
            ..without_features
        }
    }
}

/// Fills the properties of any extension that is about drawing.
///
/// # Safety
/// `out` must be a structure of the type that it names.
pub(super) unsafe fn fill(out: *mut vk::BaseOutStructure) {
    // SAFETY: as the caller promises.
    unsafe {
        ash::match_out_struct!(match out {
            out @ vk::PhysicalDeviceExtendedDynamicState3PropertiesEXT => {
                out.dynamic_primitive_topology_unrestricted = vk::TRUE;
            }
            out @ vk::PhysicalDeviceLineRasterizationPropertiesKHR => {
                out.line_sub_pixel_precision_bits = SUBPIXEL_BITS;
            }
            out @ vk::PhysicalDeviceMultiDrawPropertiesEXT => {
                out.max_multi_draw_count = u32::MAX;
            }
            out @ vk::PhysicalDeviceProvokingVertexPropertiesEXT => {
                out.provoking_vertex_mode_per_pipeline = vk::TRUE;
                out.transform_feedback_preserves_triangle_fan_provoking_vertex = vk::FALSE;
            }
            out @ vk::PhysicalDeviceVertexAttributeDivisorPropertiesEXT => {
                out.max_vertex_attrib_divisor = u32::MAX;
            }
            out @ vk::PhysicalDeviceVertexAttributeDivisorPropertiesKHR => {
                out.max_vertex_attrib_divisor = u32::MAX;
                out.supports_non_zero_first_instance = vk::TRUE;
            }
        })
    }
}
