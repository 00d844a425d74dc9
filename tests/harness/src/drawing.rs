//! The commands that go within a pass, and the queries that count what they do.

use std::ops::Range;

use ash::vk::{self, DynamicState};

use crate::commands::record;
use crate::graphics::State;
use crate::{Buffer, Commands, Gpu, Owned};

pub struct Queries<'g> {
    pool: Owned<'g, vk::QueryPool>,
    count: u32,
    counters: usize,
}

impl Gpu {
    /// Queries that are ready to begin. With no statistics, they are occlusion queries.
    pub fn queries(&self, count: u32, statistics: vk::QueryPipelineStatisticFlags) -> Queries<'_> {
        let kind = if statistics.is_empty() { vk::QueryType::OCCLUSION } else { vk::QueryType::PIPELINE_STATISTICS };
        let info =
            vk::QueryPoolCreateInfo::default().query_type(kind).query_count(count).pipeline_statistics(statistics);
        // SAFETY: `info` points to nothing.
        let pool = unsafe { self.device.create_query_pool(&info, None) }.expect("vkCreateQueryPool");
        let mut pool = self.own(pool, ash::Device::destroy_query_pool);
        pool.reset(0, count);
        Queries { pool, count, counters: statistics.as_raw().count_ones().max(1) as usize }
    }
}

impl Queries<'_> {
    /// Waits for the counters of each query.
    pub fn results(&self) -> Vec<Vec<u64>> {
        let one = |index| {
            let (mut counters, flags) = ([[0u64; 16]], vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT);
            // SAFETY: no query has as many counters as there is room for.
            unsafe { self.pool.gpu.device.get_query_pool_results(*self.pool, index, &mut counters, flags) }
                .expect("vkGetQueryPoolResults");
            counters[0][..self.counters].to_vec()
        };
        (0..self.count).map(one).collect()
    }
}

impl Commands<'_> {
    pub fn vertices(&mut self, stream: u32, buffer: &Buffer<'_>, offset: u64) -> &mut Self {
        record!(self.cmd_bind_vertex_buffers(stream, &[*buffer.handle], &[offset]))
    }

    /// For a pipeline whose strides are dynamic.
    pub fn strided_vertices(&mut self, stream: u32, buffer: &Buffer<'_>, bytes: Range<u64>, stride: u64) -> &mut Self {
        let sizes = [bytes.end - bytes.start];
        record!(self.cmd_bind_vertex_buffers2(stream, &[*buffer.handle], &[bytes.start], Some(&sizes), Some(&[stride])))
    }

    pub fn indices(&mut self, buffer: &Buffer<'_>, offset: u64, kind: vk::IndexType) -> &mut Self {
        record!(self.cmd_bind_index_buffer(*buffer.handle, offset, kind))
    }

    pub fn draw(&mut self, vertices: Range<u32>, instances: Range<u32>) -> &mut Self {
        record!(self.cmd_draw(vertices.len() as u32, instances.len() as u32, vertices.start, instances.start))
    }

    pub fn draw_indexed(&mut self, indices: Range<u32>, vertex_offset: i32, instances: Range<u32>) -> &mut Self {
        let (count, instance_count) = (indices.len() as u32, instances.len() as u32);
        record!(self.cmd_draw_indexed(count, instance_count, indices.start, vertex_offset, instances.start))
    }

    /// Makes `most` draws, or as many as the word at an offset in another buffer says, if that is fewer.
    pub fn draw_indirect(
        &mut self,
        is_indexed: bool,
        (draws, offset): (&Buffer<'_>, u64),
        count: Option<(&Buffer<'_>, u64)>,
        most: u32,
        stride: u32,
    ) -> &mut Self {
        let draws = *draws.handle;
        match (is_indexed, count.map(|(buffer, at)| (*buffer.handle, at))) {
            (false, None) => record!(self.cmd_draw_indirect(draws, offset, most, stride)),
            (true, None) => record!(self.cmd_draw_indexed_indirect(draws, offset, most, stride)),
            (false, Some((count, at))) => record!(self.cmd_draw_indirect_count(draws, offset, count, at, most, stride)),
            (true, Some((count, at))) => {
                record!(self.cmd_draw_indexed_indirect_count(draws, offset, count, at, most, stride))
            }
        }
    }

    pub fn clear_attachment(&mut self, clear: vk::ClearAttachment, area: vk::ClearRect) -> &mut Self {
        record!(self.cmd_clear_attachments(&[clear], &[area]))
    }

    pub fn viewports(&mut self, viewports: &[vk::Viewport]) -> &mut Self {
        record!(self.cmd_set_viewport(0, viewports))
    }

    pub fn scissors(&mut self, scissors: &[vk::Rect2D]) -> &mut Self {
        record!(self.cmd_set_scissor(0, scissors))
    }

    /// Sets one piece of dynamic state to what `state` has.
    pub fn set(&mut self, piece: DynamicState, state: &State) -> &mut Self {
        type Face = vk::StencilFaceFlags;
        let State { assembly, raster, tests, .. } = state;
        let (viewports, scissors): (Vec<_>, Vec<_>) = state.viewports.iter().copied().unzip();
        let faces = [(Face::FRONT, tests.front), (Face::BACK, tests.back)].into_iter();
        match piece {
            DynamicState::VIEWPORT => self.viewports(&viewports),
            DynamicState::SCISSOR => self.scissors(&scissors),
            DynamicState::VIEWPORT_WITH_COUNT => record!(self.cmd_set_viewport_with_count(&viewports)),
            DynamicState::SCISSOR_WITH_COUNT => record!(self.cmd_set_scissor_with_count(&scissors)),
            DynamicState::PRIMITIVE_TOPOLOGY => record!(self.cmd_set_primitive_topology(assembly.topology)),
            DynamicState::PRIMITIVE_RESTART_ENABLE => {
                record!(self.cmd_set_primitive_restart_enable(assembly.primitive_restart_enable != 0))
            }
            DynamicState::RASTERIZER_DISCARD_ENABLE => {
                record!(self.cmd_set_rasterizer_discard_enable(raster.rasterizer_discard_enable != 0))
            }
            DynamicState::CULL_MODE => record!(self.cmd_set_cull_mode(raster.cull_mode)),
            DynamicState::FRONT_FACE => record!(self.cmd_set_front_face(raster.front_face)),
            DynamicState::LINE_WIDTH => record!(self.cmd_set_line_width(raster.line_width)),
            DynamicState::DEPTH_BIAS_ENABLE => record!(self.cmd_set_depth_bias_enable(raster.depth_bias_enable != 0)),
            DynamicState::DEPTH_BIAS => {
                let (constant, slope) = (raster.depth_bias_constant_factor, raster.depth_bias_slope_factor);
                record!(self.cmd_set_depth_bias(constant, raster.depth_bias_clamp, slope))
            }
            DynamicState::DEPTH_TEST_ENABLE => record!(self.cmd_set_depth_test_enable(tests.depth_test_enable != 0)),
            DynamicState::DEPTH_WRITE_ENABLE => record!(self.cmd_set_depth_write_enable(tests.depth_write_enable != 0)),
            DynamicState::DEPTH_COMPARE_OP => record!(self.cmd_set_depth_compare_op(tests.depth_compare_op)),
            DynamicState::DEPTH_BOUNDS_TEST_ENABLE => {
                record!(self.cmd_set_depth_bounds_test_enable(tests.depth_bounds_test_enable != 0))
            }
            DynamicState::DEPTH_BOUNDS => {
                record!(self.cmd_set_depth_bounds(tests.min_depth_bounds, tests.max_depth_bounds))
            }
            DynamicState::STENCIL_TEST_ENABLE => {
                record!(self.cmd_set_stencil_test_enable(tests.stencil_test_enable != 0))
            }
            DynamicState::BLEND_CONSTANTS => record!(self.cmd_set_blend_constants(&state.blend_constants)),
            _ => faces.fold(self, |commands, (face, stencil)| commands.set_stencil(piece, face, stencil)),
        }
    }

    pub fn set_stencil(
        &mut self,
        piece: DynamicState,
        face: vk::StencilFaceFlags,
        stencil: vk::StencilOpState,
    ) -> &mut Self {
        let vk::StencilOpState { fail_op, pass_op, depth_fail_op, compare_op, .. } = stencil;
        match piece {
            DynamicState::STENCIL_OP => {
                record!(self.cmd_set_stencil_op(face, fail_op, pass_op, depth_fail_op, compare_op))
            }
            DynamicState::STENCIL_COMPARE_MASK => {
                record!(self.cmd_set_stencil_compare_mask(face, stencil.compare_mask))
            }
            DynamicState::STENCIL_WRITE_MASK => record!(self.cmd_set_stencil_write_mask(face, stencil.write_mask)),
            DynamicState::STENCIL_REFERENCE => record!(self.cmd_set_stencil_reference(face, stencil.reference)),
            _ => panic!("{piece:?} is not part of a `State`"),
        }
    }

    pub fn begin_query(&mut self, queries: &Queries<'_>, index: u32, flags: vk::QueryControlFlags) -> &mut Self {
        record!(self.cmd_begin_query(*queries.pool, index, flags))
    }

    pub fn end_query(&mut self, queries: &Queries<'_>, index: u32) -> &mut Self {
        record!(self.cmd_end_query(*queries.pool, index))
    }

    pub fn reset_queries(&mut self, queries: &Queries<'_>) -> &mut Self {
        record!(self.cmd_reset_query_pool(*queries.pool, 0, queries.count))
    }

    /// Waits for every query, and copies its counters as words, followed by its availability.
    pub fn copy_queries(&mut self, queries: &Queries<'_>, target: &Buffer<'_>) -> &mut Self {
        let flags = vk::QueryResultFlags::WAIT | vk::QueryResultFlags::WITH_AVAILABILITY;
        let stride = 4 * (queries.counters as u64 + 1);
        record!(self.cmd_copy_query_pool_results(*queries.pool, 0, queries.count, *target.handle, 0, stride, flags))
    }
}
