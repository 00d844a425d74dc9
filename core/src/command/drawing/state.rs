//! What a command buffer has been told about its next draw, and how much of that its stream already knows.

use heapless::Vec;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::{Output, VertexInput, texel_bytes};
use crate::abi::MAX_BUFFER_RANGE;
use crate::abi::draw::{
    DrawState, MAX_VERTEX_BUFFERS, MAX_VIEWPORTS, Rectangle, Role, TARGETS, VertexBuffer, Viewport,
};
use crate::command::{
    BindIndexBuffer, BindKernel, BindVertexBuffers, Link, SetDrawState, SetViewports, Storage, UseKernel, Writer,
};
use crate::kernels::image::SAMPLES;
use crate::kernels::raster::{FixedKernel, FragmentStage, Rasteriser, Shape};

/// The numbers that either a pipeline or a command may give.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Settings {
    /// Its bias counts only if `has_bias`.
    pub state: DrawState,
    pub has_bias: u32,
    pub viewports: u32,
    pub modes: Modes,
}

/// The settings that choose kernels. Truth is one or zero.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Modes {
    /// A `VkPolygonMode`, and a `VkLineRasterizationMode`.
    pub polygons: u8,
    pub lines: u8,
    pub stipples: u8,
    pub clamps_depth: u8,
    pub samples: u32,
}

/// `fixed`, but for the bits that are set in `dynamic`.
#[inline]
fn merged<T: FromBytes + IntoBytes + Immutable + Copy>(mut fixed: T, dynamic: &T, given: &T) -> T {
    for ((fixed, dynamic), given) in fixed.as_mut_bytes().iter_mut().zip(dynamic.as_bytes()).zip(given.as_bytes()) {
        *fixed = *fixed & !dynamic | given & dynamic;
    }
    fixed
}

/// A `VkViewport`.
#[derive(Clone, Copy, Default, PartialEq, FromBytes)]
pub struct Window {
    pub corner: [f32; 2],
    pub size: [f32; 2],
    pub depths: [f32; 2],
}

/// All of a graphics pipeline but its shaders.
pub struct PipelineState {
    pub settings: Settings,
    /// Set bits are taken from commands instead.
    pub dynamic: Settings,
    /// Each is empty if it is dynamic.
    pub windows: Vec<Window, MAX_VIEWPORTS>,
    pub scissors: Vec<Rectangle, MAX_VIEWPORTS>,
    /// Each vertex buffer that an attribute reads, and its stride unless that is dynamic.
    pub buffers: Vec<(u32, Option<u32>), MAX_VERTEX_BUFFERS>,
    /// Whether commands give the attributes, and so the buffers.
    pub has_dynamic_input: bool,
    /// Whether depth is clipped just when it is not clamped, whatever the settings say of clipping.
    pub clips_unless_clamped: bool,
    /// Its corners and samples follow from the settings.
    pub link: Link,
    pub has_extras: bool,
    /// Whether commands have a say in the fragment stage.
    pub has_dynamic_output: bool,
    pub output: Output,
    /// Set bits are taken from commands instead.
    pub dynamic_output: Output,
    /// The formats and tests of the fragment stage.
    pub basis: FragmentStage,
}

impl Settings {
    /// The shape that the topology would have without any mode.
    fn class(&self) -> Shape {
        match self.state.topology {
            0 => Shape::Point,
            1 | 2 | 6 | 7 => Shape::Line,
            _ => Shape::Triangle,
        }
    }

    fn rasteriser(&self, has_extras: bool) -> Rasteriser {
        let (class, Modes { polygons, lines, stipples, samples, .. }) = (self.class(), self.modes);
        let shape = match (class, polygons, lines) {
            (Shape::Point, ..) | (Shape::Triangle, 2, _) => Shape::Point,
            (Shape::Triangle, 0 | 3.., _) => Shape::Triangle,
            (.., 2) => Shape::SteppedLine,
            (.., 3) => Shape::SmoothLine,
            _ => Shape::Line,
        };
        let (outlines, is_stippled) =
            (class == Shape::Triangle && shape != class, stipples != 0 && shape.corners() == 2);
        Rasteriser { shape, outlines, is_stippled, is_multisampled: samples > 1, has_extras }
    }
}

impl PipelineState {
    /// Whether any dynamic state can change the fragment stage.
    pub fn fragments_vary(&self) -> bool {
        let (fixed, Modes { polygons, lines, stipples, clamps_depth, samples }) = (self.settings, self.dynamic.modes);
        let as_lines = Settings { state: DrawState { topology: 1, ..fixed.state }, ..fixed };
        let may_become_lines = polygons != 0 || self.dynamic.state.topology != 0;
        self.dynamic_output.as_bytes().iter().any(|&bits| bits != 0)
            || u32::from(lines | stipples | clamps_depth) | samples != 0
            || (may_become_lines && as_lines.rasteriser(false).stroke().is_some())
    }

    /// As it would be if nothing were dynamic.
    pub fn own_fragment_stage(&self) -> FragmentStage {
        self.fragment_stage(&self.settings, &self.output)
    }

    fn fragment_stage(&self, settings: &Settings, output: &Output) -> FragmentStage {
        let settings = merged(self.settings, &self.dynamic, settings);
        let (rasteriser, clamps_depth) = (settings.rasteriser(self.has_extras), settings.modes.clamps_depth != 0);
        merged(self.output, &self.dynamic_output, output).stage(&self.basis, rasteriser, clamps_depth)
    }

    fn settle(&self, given: &Settings) -> (Settings, Rasteriser) {
        let mut settings = merged(self.settings, &self.dynamic, given);
        let (rasteriser, has_bias) =
            (settings.rasteriser(self.has_extras), settings.has_bias != 0 && settings.class() == Shape::Triangle);
        let state = &mut settings.state;
        state.outlines = rasteriser.outlines.into();
        if !has_bias {
            (state.bias_constant, state.bias_slope, state.bias_clamp) = (0.0, 0.0, 0.0);
        }
        if self.clips_unless_clamped {
            state.clips_depth = (settings.modes.clamps_depth == 0).into();
        }
        if !rasteriser.is_stippled {
            state.stipple = 0;
        }
        (settings, rasteriser)
    }
}

/// What commands have set. Binding a pipeline changes none of it.
#[derive(FromZeros)]
pub struct Given {
    pub settings: Settings,
    pub windows: [Window; MAX_VIEWPORTS],
    pub scissors: [Rectangle; MAX_VIEWPORTS],
    pub buffers: [VertexBuffer; MAX_VERTEX_BUFFERS],
    pub indices: BindIndexBuffer,
    pub output: Output,
}

impl Given {
    pub fn bind_vertex_buffer(&mut self, index: usize, (address, bytes): (u64, u64), stride: Option<u32>) {
        if let Some(buffer) = self.buffers.get_mut(index) {
            let bytes = bytes.min(u64::from(MAX_BUFFER_RANGE) - 64) as u32;
            *buffer = VertexBuffer { address, bytes, stride: stride.unwrap_or(buffer.stride) };
        }
    }
}

bitflags::bitflags! {
    /// What the next draw has to look at again.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct Changes: u8 {
        const SETTINGS = 1;
        const VIEWPORTS = 2;
        const BUFFERS = 4;
        /// The pipeline, or descriptors that its kernels may depend on.
        const SHADERS = 8;
        const OUTPUT = 16;
        const ATTRIBUTES = 32;
    }
}

/// What the stream has been told.
#[derive(Default)]
struct Sent {
    /// The address of each role's code, and the position of the record that bound it.
    kernels: [Option<(u64, usize)>; Role::COUNT],
    rasteriser: Option<Rasteriser>,
    link: Option<Link>,
    state: Option<DrawState>,
    near: f32,
    viewports: Vec<(Window, Rectangle), MAX_VIEWPORTS>,
    buffers: [Option<VertexBuffer>; MAX_VERTEX_BUFFERS],
    indices: Option<BindIndexBuffer>,
}

/// Keeps `value`, and says whether its bits are new.
fn is_news<T: IntoBytes + Immutable>(kept: &mut Option<T>, value: T) -> bool {
    let is_news = kept.as_ref().is_none_or(|kept| kept.as_bytes() != value.as_bytes());
    *kept = Some(value);
    is_news
}

pub struct Drawing {
    given: Given,
    input: Option<VertexInput>,
    /// Those of the last fragment stage that commands had a say in.
    texel_bytes: [u8; TARGETS],
    sent: Sent,
    changes: Changes,
}

impl Default for Drawing {
    fn default() -> Self {
        Self {
            given: Given::new_zeroed(),
            input: None,
            texel_bytes: [0; _],
            sent: Sent::default(),
            changes: Changes::all(),
        }
    }
}

impl Drawing {
    #[inline]
    pub fn change(&mut self, changes: Changes) -> &mut Given {
        self.changes |= changes;
        &mut self.given
    }

    #[inline]
    pub fn changes(&self) -> Changes {
        self.changes
    }

    /// Forgets the attributes that commands gave before.
    pub fn new_input(&mut self) -> &mut VertexInput {
        self.changes |= Changes::ATTRIBUTES | Changes::BUFFERS;
        self.input.insert(VertexInput::default())
    }

    /// The attributes of the next draw, if they are dynamic and may have changed.
    pub fn changed_input(&self, pipeline: &PipelineState) -> Option<&VertexInput> {
        self.input.as_ref().filter(|_| pipeline.has_dynamic_input && self.changes.contains(Changes::ATTRIBUTES))
    }

    /// The fragment stage of the next draw, if it is dynamic and may have changed. Ask before each [`Self::send`].
    pub fn changed_fragment_stage(&mut self, pipeline: &PipelineState) -> Option<FragmentStage> {
        (pipeline.has_dynamic_output && self.changes.intersects(Changes::SETTINGS | Changes::OUTPUT)).then(|| {
            let stage = pipeline.fragment_stage(&self.given.settings, &self.given.output);
            self.texel_bytes = texel_bytes(&stage);
            stage
        })
    }

    /// For after other commands have been appended to the stream.
    pub fn forget_stream(&mut self) {
        (self.sent, self.changes) = (Sent::default(), Changes::all());
    }

    /// Gives the position of the record that binds the kernel. The kernel of dispatches may have to be bound again.
    pub fn use_kernel(&mut self, stream: &mut Writer<impl Storage>, role: Role, kernel: &BindKernel) -> usize {
        match &mut self.sent.kernels[role as usize] {
            Some((code, position)) if *code == kernel.code => *position,
            sent => {
                stream.bind_kernel(kernel);
                stream.push(UseKernel { role: role as u64 });
                sent.insert((kernel.code, stream.kernel_position())).1
            }
        }
    }

    /// Records all that has changed for the next draw, other than its shaders and what they read.
    pub fn send<E>(
        &mut self,
        stream: &mut Writer<impl Storage>,
        pipeline: &PipelineState,
        fixed_kernel: impl Fn(FixedKernel) -> Result<BindKernel, E>,
    ) -> Result<(), E> {
        if self.changes.intersects(Changes::SETTINGS | Changes::VIEWPORTS | Changes::OUTPUT) {
            let (Settings { state, viewports, .. }, rasteriser) = pipeline.settle(&self.given.settings);
            if state.discards == 0 {
                if self.sent.rasteriser != Some(rasteriser) {
                    for (role, kernel) in [Role::Setup, Role::Cut, Role::Coverage].into_iter().zip(rasteriser.kernels())
                    {
                        self.use_kernel(stream, role, &fixed_kernel(kernel)?);
                    }
                    self.sent.rasteriser = Some(rasteriser);
                }
                self.send_viewports(stream, pipeline, (viewports as usize).clamp(1, MAX_VIEWPORTS), state.near);
            }
            let link = Link {
                corners: rasteriser.shape.corners() as u8,
                samples: if rasteriser.is_multisampled { SAMPLES as u8 } else { 1 },
                texel_bytes: if pipeline.has_dynamic_output { self.texel_bytes } else { pipeline.link.texel_bytes },
                ..pipeline.link
            };
            if is_news(&mut self.sent.link, link) {
                stream.push(link);
            }
            if is_news(&mut self.sent.state, state) {
                stream.push(SetDrawState { state });
            }
        }
        if self.changes.contains(Changes::BUFFERS) {
            self.send_buffers(stream, pipeline);
        }
        self.changes = Changes::empty();
        Ok(())
    }

    fn send_viewports(&mut self, stream: &mut Writer<impl Storage>, pipeline: &PipelineState, count: usize, near: f32) {
        let wanted = (0..count).map(|index| {
            let window = pipeline.windows.get(index).unwrap_or(&self.given.windows[index]);
            (*window, *pipeline.scissors.get(index).unwrap_or(&self.given.scissors[index]))
        });
        if self.sent.near == near && wanted.clone().eq(self.sent.viewports.iter().copied()) {
            return;
        }
        (self.sent.near, self.sent.viewports) = (near, wanted.clone().collect());
        let viewports: Vec<_, MAX_VIEWPORTS> =
            wanted.map(|(at, scissor)| Viewport::new(at.corner, at.size, at.depths, near, scissor)).collect();
        stream.push_with_tail(SetViewports {}, viewports.as_bytes());
    }

    fn send_buffers(&mut self, stream: &mut Writer<impl Storage>, pipeline: &PipelineState) {
        let mut send = |index: u32, stride: Option<u32>| {
            let given = self.given.buffers[index as usize];
            let buffer = VertexBuffer { stride: stride.unwrap_or(given.stride), ..given };
            if is_news(&mut self.sent.buffers[index as usize], buffer) {
                stream.push_with_tail(BindVertexBuffers { first: index.into() }, buffer.as_bytes());
            }
        };
        match &self.input {
            Some(input) if pipeline.has_dynamic_input => input.buffers().for_each(|index| send(index, None)),
            _ => pipeline.buffers.iter().for_each(|&(index, stride)| send(index, stride)),
        }
    }

    /// For an indexed draw.
    #[inline]
    pub fn send_indices(&mut self, stream: &mut Writer<impl Storage>) {
        let indices = BindIndexBuffer { index_bytes: self.given.indices.index_bytes.max(1), ..self.given.indices };
        if is_news(&mut self.sent.indices, indices) {
            stream.push(indices);
        }
    }
}
