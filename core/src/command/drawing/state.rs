//! What a command buffer has been told about its next draw, and how much of that its stream already knows.

use heapless::Vec;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, transmute};

use crate::abi::MAX_BUFFER_RANGE;
use crate::abi::draw::{DrawState, MAX_VERTEX_BUFFERS, MAX_VIEWPORTS, Rectangle, Role, VertexBuffer, Viewport};
use crate::command::{
    BindIndexBuffer, BindKernel, BindVertexBuffers, Link, SetDrawState, SetViewports, Storage, UseKernel, Writer,
};
use crate::kernels::raster::{FixedKernel, Rasteriser, Shape};

/// The numbers that either a pipeline or a command may give.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Settings {
    /// Its bias counts only if `has_bias`.
    pub state: DrawState,
    pub has_bias: u32,
    pub viewports: u32,
}

type Words = [u32; size_of::<Settings>() / size_of::<u32>()];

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
    /// Its corners follow from the topology.
    pub link: Link,
    /// What lines, and triangles, are drawn as.
    pub lines: Shape,
    pub triangles: Shape,
    pub has_extras: bool,
}

impl PipelineState {
    /// The shape that a `VkPrimitiveTopology` would have without any mode.
    fn class(topology: u32) -> Shape {
        match topology {
            0 => Shape::Point,
            1 | 2 | 6 | 7 => Shape::Line,
            _ => Shape::Triangle,
        }
    }

    fn settle(&self, given: Settings) -> (DrawState, Rasteriser, usize) {
        let [fixed, dynamic, given]: [Words; 3] = [self.settings, self.dynamic, given].map(|all| transmute!(all));
        let words: Words = core::array::from_fn(|at| fixed[at] & !dynamic[at] | given[at] & dynamic[at]);
        let Settings { mut state, has_bias, viewports } = transmute!(words);
        let class = Self::class(state.topology);
        let shape = match class {
            Shape::Triangle => self.triangles,
            Shape::Line => self.lines,
            _ => class,
        };
        let outlines = class == Shape::Triangle && shape != class;
        state.outlines = outlines.into();
        if has_bias == 0 || class != Shape::Triangle {
            (state.bias_constant, state.bias_slope, state.bias_clamp) = (0.0, 0.0, 0.0);
        }
        let rasteriser =
            Rasteriser { shape, outlines, is_multisampled: self.link.samples > 1, has_extras: self.has_extras };
        (state, rasteriser, (viewports as usize).clamp(1, MAX_VIEWPORTS))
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
    sent: Sent,
    changes: Changes,
}

impl Default for Drawing {
    fn default() -> Self {
        Self { given: Given::new_zeroed(), sent: Sent::default(), changes: Changes::all() }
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
        if self.changes.intersects(Changes::SETTINGS | Changes::VIEWPORTS) {
            let (state, rasteriser, viewports) = pipeline.settle(self.given.settings);
            if state.discards == 0 {
                if self.sent.rasteriser != Some(rasteriser) {
                    for (role, kernel) in [Role::Setup, Role::Cut, Role::Coverage].into_iter().zip(rasteriser.kernels())
                    {
                        self.use_kernel(stream, role, &fixed_kernel(kernel)?);
                    }
                    self.sent.rasteriser = Some(rasteriser);
                }
                self.send_viewports(stream, pipeline, viewports, state.near);
            }
            let link = Link { corners: rasteriser.shape.corners() as u8, ..pipeline.link };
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
        for &(index, stride) in &pipeline.buffers {
            let given = self.given.buffers[index as usize];
            let buffer = VertexBuffer { stride: stride.unwrap_or(given.stride), ..given };
            if is_news(&mut self.sent.buffers[index as usize], buffer) {
                stream.push_with_tail(BindVertexBuffers { first: index.into() }, buffer.as_bytes());
            }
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
