//! Records draws, and binds their vertices and indices.

use core::ptr::NonNull;

use ash::vk;
use scoria_core::abi::draw::Role;
use scoria_core::command::drawing::{Changes, Drawing};
use scoria_core::command::{BindIndexBuffer, BindKernel, Draw, DrawIndirect};
use scoria_core::kernels::raster::{FragmentStage, Stage, VertexStage};
use scoria_os_linux::host::floats;

use super::{BindPoint, Buffer, CommandBuffer, Form, GraphicsPipeline, Shader};
use crate::Result;
use crate::object::Handle;

/// A draw of this many vertices is likely to have small primitives, and so to repay a second fragment kernel.
const PACKED_VERTICES: u32 = 24;

/// Places in `Graphics::forms`.
const VERTEX: usize = 0;
const FRAGMENT: usize = 1;

pub struct Graphics {
    pub drawing: Drawing,
    pipeline: Option<NonNull<GraphicsPipeline>>,
    /// Whether the stream has the pipeline's kernel for quads. `None` until a draw wants it.
    has_quads: Option<bool>,
    /// Of its vertex and fragment shaders, where commands have chosen them.
    forms: [Option<NonNull<Form>>; 2],
}

impl Graphics {
    #[cold]
    #[inline(never)]
    fn new() -> Self {
        Self { drawing: Drawing::default(), pipeline: None, has_quads: None, forms: [None; _] }
    }

    pub fn bind(&mut self, pipeline: &GraphicsPipeline) {
        if self.pipeline.replace(pipeline.into()) != Some(pipeline.into()) {
            self.drawing.change(Changes::all());
            self.forms = [None; _];
        }
    }

    fn form<'p>(&self, index: usize) -> Option<&'p Form> {
        // SAFETY: it is a part of the pipeline, which stays valid while it is bound.
        self.forms[index].map(|form| unsafe { form.as_ref() })
    }

    #[inline(never)]
    fn choose_forms(&mut self, pipeline: &GraphicsPipeline) -> Result {
        let vertex = |attributes| Stage::Vertex(VertexStage { attributes, varyings: pipeline.varyings });
        if let Some(stage) = self.drawing.changed_input(&pipeline.state).map(|input| vertex(input.attributes)) {
            self.choose_form(VERTEX, Some(&pipeline.vertex), &stage)?;
        }
        let stage = self.drawing.changed_fragment_stage(&pipeline.state);
        stage.map_or(Ok(()), |stage| self.choose_form(FRAGMENT, pipeline.fragment.as_ref(), &Stage::Fragment(stage)))
    }

    fn choose_form(&mut self, index: usize, shader: Option<&Shader>, stage: &Stage) -> Result {
        if let Some(shader) =
            shader.and_then(Shader::specialised).filter(|_| self.form(index).and_then(Form::fixed) != Some(stage))
        {
            self.forms[index] = Some(shader.form(stage)?.into());
            self.drawing.change(Changes::SHADERS);
        }
        Ok(())
    }
}

impl CommandBuffer {
    #[inline]
    pub(super) fn graphics(&mut self) -> &mut Graphics {
        self.graphics.get_or_insert_with(Graphics::new)
    }

    /// Gives the position of the record that binds it.
    pub(super) fn use_kernel(&mut self, role: Role, kernel: &BindKernel) -> usize {
        self.bound.is_stale = true;
        self.graphics.get_or_insert_with(Graphics::new).drawing.use_kernel(&mut self.stream, role, kernel)
    }

    /// Makes the stream's state the application's. False if there can be no draw.
    #[inline(always)]
    fn prepare_draw(&mut self, is_indexed: bool) -> bool {
        let is_ready = self.graphics.as_ref().is_some_and(|graphics| graphics.drawing.changes().is_empty());
        if !(is_ready && self.bound.is_ready_for(BindPoint::Graphics) && self.formats.is_some()) {
            let pipeline = self.graphics().pipeline.filter(|_| self.formats.is_some());
            let Some(pipeline) = pipeline else {
                log::error!("ignored a draw with no graphics pipeline bound, or nothing to render to");
                return false;
            };
            // SAFETY: a pipeline stays valid while it is bound.
            let sent = self.send_state(unsafe { pipeline.as_ref() });
            self.note(sent);
        }
        if let Some(graphics) = self.graphics.as_mut().filter(|_| is_indexed) {
            graphics.drawing.send_indices(&mut self.stream);
        }
        true
    }

    #[inline(never)]
    fn send_state(&mut self, pipeline: &GraphicsPipeline) -> Result {
        self.send_bindings(BindPoint::Graphics);
        if pipeline.state.has_dynamic_input || pipeline.state.has_dynamic_output {
            self.graphics().choose_forms(pipeline)?;
        }
        if self.graphics().drawing.changes().contains(Changes::SHADERS) {
            self.graphics().has_quads = None;
            for (role, index, shader) in
                [(Role::Vertex, VERTEX, Some(&pipeline.vertex)), (Role::Fragment, FRAGMENT, pipeline.fragment.as_ref())]
            {
                if let Some(shader) = shader {
                    if shader.linkage().reaches_far {
                        self.order.reach(&mut self.stream);
                    }
                    let form = self.graphics().form(index);
                    self.bind_shader(BindPoint::Graphics, shader, form, |commands, kernel| {
                        commands.use_kernel(role, kernel)
                    })?;
                }
            }
        }
        let (device, drawing) = (self.device(), &mut self.graphics.get_or_insert_with(Graphics::new).drawing);
        let has_arithmetic = drawing.changes().intersects(Changes::SETTINGS | Changes::VIEWPORTS);
        let mut send = || drawing.send(&mut self.stream, &pipeline.state, |kernel| device.raster_kernel(kernel));
        if has_arithmetic { floats::with_default_state(send) } else { send() }
    }

    #[inline(always)]
    fn draw(&mut self, draw: Draw) {
        if draw.count > 0 && draw.instances > 0 && self.prepare_draw(draw.is_indexed != 0) {
            let packs = draw.count.saturating_mul(draw.instances) >= PACKED_VERTICES && self.has_quads();
            self.stream.push(Draw { packs: packs.into(), ..draw });
        }
    }

    /// For a draw that is prepared.
    #[inline]
    fn has_quads(&mut self) -> bool {
        self.graphics().has_quads.unwrap_or_else(|| self.send_quads())
    }

    #[inline(never)]
    fn send_quads(&mut self) -> bool {
        // SAFETY: a pipeline stays valid while it is bound.
        let shader = self.graphics().pipeline.and_then(|pipeline| unsafe { pipeline.as_ref() }.quads.as_ref());
        let bind = |commands: &mut Self, kernel: &BindKernel| commands.use_kernel(Role::Quads, kernel);
        let form = match (shader.and_then(Shader::specialised), self.graphics().form(FRAGMENT).and_then(Form::fixed)) {
            (Some(shader), Some(&Stage::Fragment(stage))) => {
                shader.form(&Stage::Fragment(FragmentStage { takes_quads: true, ..stage })).map(Some)
            }
            _ => Ok(None),
        };
        // Without it the picture is the same, so a lack of memory is no error.
        let has_quads = shader
            .zip(form.ok())
            .is_some_and(|(shader, form)| self.bind_shader(BindPoint::Graphics, shader, form, bind).is_ok());
        *self.graphics().has_quads.insert(has_quads)
    }

    /// Leaves out those whose parameters are not in the buffer.
    fn draw_indirect(&mut self, (buffer, offset): (&Buffer, u64), mut draw: DrawIndirect) {
        let (address, room) = buffer.clamp(offset, vk::WHOLE_SIZE);
        let spare = room.checked_sub(draw.span(1));
        let fitting = spare.map_or(0, |spare| spare.checked_div(draw.stride.into()).map_or(u64::MAX, |more| more + 1));
        draw.count = fitting.min(draw.count.into()) as u32;
        if draw.count > 0 && self.prepare_draw(draw.is_indexed != 0) {
            let packs = self.has_quads().into();
            self.stream.push(DrawIndirect { address, packs, ..draw });
        }
    }
}

pub unsafe fn cmd_bind_vertex_buffers(
    commands: &mut CommandBuffer,
    first: u32,
    buffers: &[vk::Buffer],
    offsets: &[u64],
) {
    // SAFETY: valid usage.
    unsafe { cmd_bind_vertex_buffers2(commands, first, buffers, offsets, &[], &[]) }
}

#[inline]
pub unsafe fn cmd_bind_vertex_buffers2(
    commands: &mut CommandBuffer,
    first: u32,
    buffers: &[vk::Buffer],
    offsets: &[u64],
    sizes: &[u64],
    strides: &[u64],
) {
    let given = commands.change(Changes::BUFFERS);
    for (index, (buffer, &offset)) in buffers.iter().zip(offsets).enumerate() {
        let size = *sizes.get(index).unwrap_or(&vk::WHOLE_SIZE);
        // SAFETY: valid usage.
        let range = unsafe { buffer.try_get() }.map_or((0, 0), |buffer| buffer.clamp(offset, size));
        given.bind_vertex_buffer(first as usize + index, range, strides.get(index).map(|&stride| stride as u32));
    }
}

pub fn cmd_bind_index_buffer(commands: &mut CommandBuffer, buffer: Option<&Buffer>, offset: u64, kind: vk::IndexType) {
    cmd_bind_index_buffer2(commands, buffer, offset, vk::WHOLE_SIZE, kind);
}

pub fn cmd_bind_index_buffer2(
    commands: &mut CommandBuffer,
    buffer: Option<&Buffer>,
    offset: u64,
    size: u64,
    kind: vk::IndexType,
) {
    let index_bytes = match kind {
        vk::IndexType::UINT8_KHR => 1,
        vk::IndexType::UINT16 => 2,
        _ => 4,
    };
    let (address, bytes) = buffer.map_or((0, 0), |buffer| buffer.clamp(offset, size));
    commands.change(Changes::empty()).indices = BindIndexBuffer { address, bytes, index_bytes };
}

pub fn cmd_draw(commands: &mut CommandBuffer, count: u32, instances: u32, first: u32, first_instance: u32) {
    commands.draw(Draw {
        count,
        instances,
        first,
        vertex_offset: 0,
        first_instance,
        draw_index: 0,
        is_indexed: 0,
        packs: 0,
    });
}

pub fn cmd_draw_indexed(
    commands: &mut CommandBuffer,
    count: u32,
    instances: u32,
    first: u32,
    vertex_offset: i32,
    first_instance: u32,
) {
    let vertex_offset = vertex_offset.cast_unsigned();
    commands.draw(Draw {
        count,
        instances,
        first,
        vertex_offset,
        first_instance,
        draw_index: 0,
        is_indexed: 1,
        packs: 0,
    });
}

/// Each item of an array that has a stride of its own, with its index.
///
/// # Safety
/// The items must be readable while the iterator lasts.
unsafe fn strided<T>((first, count): (*const T, u32), stride: u32) -> impl Iterator<Item = (u32, T)> {
    // SAFETY: as the caller promises.
    (0..count).map(move |index| (index, unsafe { first.byte_add(index as usize * stride as usize).read_unaligned() }))
}

pub unsafe fn cmd_draw_multi_ext(
    commands: &mut CommandBuffer,
    draws: (*const vk::MultiDrawInfoEXT, u32),
    instances: u32,
    first_instance: u32,
    stride: u32,
) {
    // SAFETY: valid usage.
    for (draw_index, given) in unsafe { strided(draws, stride) } {
        let (first, count) = (given.first_vertex, given.vertex_count);
        commands.draw(Draw {
            count,
            instances,
            first,
            vertex_offset: 0,
            first_instance,
            draw_index,
            is_indexed: 0,
            packs: 0,
        });
    }
}

pub unsafe fn cmd_draw_multi_indexed_ext(
    commands: &mut CommandBuffer,
    draws: (*const vk::MultiDrawIndexedInfoEXT, u32),
    instances: u32,
    first_instance: u32,
    stride: u32,
    shared_offset: Option<&i32>,
) {
    // SAFETY: valid usage.
    for (draw_index, given) in unsafe { strided(draws, stride) } {
        let (first, count) = (given.first_index, given.index_count);
        let vertex_offset = shared_offset.unwrap_or(&given.vertex_offset).cast_unsigned();
        commands.draw(Draw {
            count,
            instances,
            first,
            vertex_offset,
            first_instance,
            draw_index,
            is_indexed: 1,
            packs: 0,
        });
    }
}

/// Defines an indirect draw, and the form of it that reads its count from a buffer too.
macro_rules! indirect_draws {
    ($($plain:ident, $counted:ident: $is_indexed:literal;)*) => {$(
        pub fn $plain(commands: &mut CommandBuffer, buffer: &Buffer, offset: u64, count: u32, stride: u32) {
            let draw = DrawIndirect { address: 0, count_address: 0, count, stride, is_indexed: $is_indexed, packs: 0 };
            commands.draw_indirect((buffer, offset), draw);
        }

        pub fn $counted(
            commands: &mut CommandBuffer,
            buffer: &Buffer,
            offset: u64,
            count_buffer: &Buffer,
            count_offset: u64,
            count: u32,
            stride: u32,
        ) {
            if let Some(count_address) = count_buffer.locate(count_offset, size_of::<u32>() as u64) {
                let draw = DrawIndirect { address: 0, count_address, count, stride, is_indexed: $is_indexed, packs: 0 };
                commands.draw_indirect((buffer, offset), draw);
            }
        }
    )*};
}

indirect_draws! {
    cmd_draw_indirect, cmd_draw_indirect_count: 0;
    cmd_draw_indexed_indirect, cmd_draw_indexed_indirect_count: 1;
}
