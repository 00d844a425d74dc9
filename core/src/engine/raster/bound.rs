//! What a stream has bound for drawing, and how its draws become batches.

use zerocopy::{FromBytes, FromZeros};

use super::assemble::{Indices, Part, Topology};
use super::room::address;
use super::segment::{Job, Segment, Task};
use crate::abi::draw::{Counter, DrawState, MAX_VERTEX_BUFFERS, Role, Targets, VertexBuffer, Viewport};
use crate::abi::raster::{BATCH_PRIMITIVES, Call, DEPTH_BITS, DrawArguments, Elements};
use crate::abi::{BufferDescriptor, IMCI_BUFFER_ALIGNMENT, KernelArguments, MAX_DESCRIPTOR_SETS};
use crate::command::{BindIndexBuffer, BindKernel, ClearTarget, Command, Draw, DrawIndirect, Link};
use crate::engine::Engine;
use crate::engine::crew::Leader;
use crate::platform::{Platform, pointer};

/// Gives the arguments in which each set is at least as long as asked.
pub type Arguments<'a> = &'a mut dyn FnMut([u32; MAX_DESCRIPTOR_SETS]) -> KernelArguments;

/// The leader's state in a stream that draws.
pub struct Renderer<'e, 's, P: Platform> {
    segment: Segment<'e, 's, P>,
    kernels: [Option<&'s BindKernel>; Role::COUNT],
    link: Option<&'s Link>,
    state: Option<&'s DrawState>,
    viewports: &'s [Viewport],
    targets: Option<&'s Targets>,
    index_buffer: BindIndexBuffer,
    vertex_buffers: [BufferDescriptor; MAX_VERTEX_BUFFERS],
    elements: [Elements; MAX_VERTEX_BUFFERS],
    /// Queries that have begun and not ended.
    open_queries: u32,
}

impl<'e, 's, P: Platform> Renderer<'e, 's, P> {
    /// # Safety
    /// The calling thread must lead for as long as this lives, and have no other.
    pub unsafe fn new(engine: &'e Engine<P>, leader: Leader) -> Option<Self> {
        Some(Self {
            // SAFETY: as the caller promises.
            segment: unsafe { Segment::new(engine, leader) }?,
            kernels: [None; _],
            link: None,
            state: None,
            viewports: &[],
            targets: None,
            index_buffer: BindIndexBuffer::NONE,
            vertex_buffers: FromZeros::new_zeroed(),
            elements: FromZeros::new_zeroed(),
            open_queries: 0,
        })
    }

    /// Notes that the next draw's arguments differ from the last one's.
    pub fn rebind(&mut self) {
        self.segment.forget_arguments();
    }

    /// Finishes all that has been gathered.
    ///
    /// # Safety
    /// The addresses of those commands must still be valid.
    pub unsafe fn flush(&mut self) {
        // SAFETY: as the caller promises.
        unsafe { self.segment.flush() }
    }

    /// Counts a dispatch. Nothing is gathered.
    pub fn count_invocations(&mut self, invocations: u64) {
        self.segment.count(Counter::ComputeInvocations, invocations);
    }

    /// `kernel` is the one that is bound.
    ///
    /// # Safety
    /// The command must be sound, and its addresses valid until the next flush.
    pub unsafe fn run(&mut self, command: Command<'s>, kernel: Option<&'s BindKernel>, arguments: Arguments) {
        // SAFETY: as the caller promises.
        unsafe {
            match command {
                Command::UseKernel(used, _) => {
                    self.kernels[used.role as usize] = kernel;
                    self.rebind();
                }
                Command::Link(link, _) => self.link = Some(link),
                Command::SetDrawState(set, _) => self.state = Some(&set.state),
                Command::SetViewports(_, tail) => self.viewports = <[Viewport]>::ref_from_bytes(tail).unwrap_or(&[]),
                Command::SetTargets(set, _) => self.targets = Some(&set.targets),
                Command::BindIndexBuffer(bind, _) => self.index_buffer = *bind,
                Command::BindVertexBuffers(bind, tail) => {
                    self.bind_vertex_buffers(bind.first as usize, <[VertexBuffer]>::ref_from_bytes(tail).unwrap_or(&[]))
                }
                Command::Draw(draw, _) => self.draw(draw, arguments),
                Command::DrawIndirect(indirect, _) => self.draw_indirect(indirect, arguments),
                Command::ClearTarget(clear, _) => self.clear(clear, arguments),
                Command::Count(count, _) => {
                    self.open_queries = self.open_queries.saturating_add_signed(if count.is_end == 0 { 1 } else { -1 });
                    self.segment.mark(count);
                }
                _ => {}
            }
        }
    }

    fn bind_vertex_buffers(&mut self, first: usize, buffers: &[VertexBuffer]) {
        for (binding, buffer) in (first..).zip(buffers) {
            let start = buffer.address % IMCI_BUFFER_ALIGNMENT;
            let size = if buffer.bytes == 0 { 0 } else { start + u64::from(buffer.bytes) };
            self.vertex_buffers[binding] = BufferDescriptor { address: buffer.address - start, size };
            self.elements[binding] = Elements { start: start as u32, stride: buffer.stride };
        }
        self.rebind();
    }

    unsafe fn draw_indirect(&mut self, indirect: &DrawIndirect, arguments: Arguments) {
        // SAFETY: each word is aligned, and within what the command names.
        let word = |address| unsafe { pointer::<u32>(address).read_volatile() };
        let count =
            if indirect.count_address == 0 { indirect.count } else { indirect.count.min(word(indirect.count_address)) };
        for draw_index in 0..count {
            let field =
                |number: u64| word(indirect.address + u64::from(draw_index) * u64::from(indirect.stride) + 4 * number);
            let is_indexed = indirect.is_indexed;
            let (vertex_offset, first_instance) =
                (if is_indexed == 0 { 0 } else { field(3) }, field(indirect.words() - 1));
            let draw = Draw {
                count: field(0),
                instances: field(1),
                first: field(2),
                vertex_offset,
                first_instance,
                draw_index,
                is_indexed,
                packs: indirect.packs,
            };
            if self.segment.is_lost() {
                return;
            }
            // SAFETY: the caller vouches for all that is bound.
            unsafe { self.draw(&draw, arguments) };
        }
    }

    /// What a draw needs, or what is wrong.
    fn job(&self, draw: &Draw) -> Result<(Job<'s>, Topology), &'static str> {
        let (Some(link), Some(state), Some(targets)) = (self.link, self.state, self.targets) else {
            return Err("there is no pipeline, or no render pass");
        };
        let topology = Topology::of(state).ok_or("its topology is not supported")?;
        let discards = state.discards != 0 || targets.area.is_empty();
        let needed = if discards { Role::Vertex } else { Role::Fragment } as usize + 1;
        if self.kernels[..needed].iter().any(Option::is_none) || (!discards && self.viewports.is_empty()) {
            return Err("there is no pipeline, or no viewport");
        }
        let mut planes = targets.planes.iter().zip(link.texel_bytes).filter(|&(_, bytes)| bytes != 0 && !discards);
        if !planes.all(|(plane, bytes)| {
            plane.address != 0 && [plane.texel_bytes, plane.samples] == [bytes, link.samples].map(u32::from)
        }) {
            return Err("the attachments are not those that its pipeline was made for");
        }
        let call = Call {
            state: address(state),
            viewports: address(self.viewports.as_ptr()),
            targets: address(targets),
            varyings: address(&link.varyings),
            last_viewport: self.viewports.len().saturating_sub(1) as u32,
            base_vertex: if draw.is_indexed == 0 { draw.first } else { draw.vertex_offset },
            base_instance: draw.first_instance,
            draw_index: draw.draw_index,
            is_counted: self.open_queries,
            planes: if state.clips_depth == 0 { !DEPTH_BITS } else { u32::MAX },
            ..Call::new_zeroed()
        };
        let mut kernels = self.kernels;
        kernels[needed + usize::from(!discards && draw.packs != 0)..].fill(None);
        let geometry = Some((topology, Indices::new(draw, &self.index_buffer, state.restarts != 0)));
        Ok((Job { call, kernels, targets, geometry, corners: link.corners, arguments: 0 }, topology))
    }

    unsafe fn draw(&mut self, draw: &Draw, arguments: Arguments) {
        let (job, topology) = match self.job(draw) {
            Ok(found) => found,
            Err(fault) => return log::error!("ignored a draw: {fault}"),
        };
        let Some((_, indices)) = job.geometry.filter(|_| draw.count > 0) else { return };
        let shaders = [Role::Vertex, Role::Fragment]
            .map(|role| job.kernels[role as usize].map_or([0; _], |kernel| kernel.set_bytes));
        let (vertex_buffers, elements) = (&self.vertex_buffers, &self.elements);
        let mut arguments = || DrawArguments {
            common: arguments(core::array::from_fn(|set| shaders[0][set].max(shaders[1][set]))),
            vertex_buffers: *vertex_buffers,
            elements: *elements,
        };
        let most_primitives = BATCH_PRIMITIVES as u32 / topology.parts();
        let at_once = (most_primitives / draw.count.div_ceil(topology.step)).max(1);
        self.segment.forget_job();
        for view in layers_of(job.targets, 0, 1) {
            for instance in (0..draw.instances).step_by(at_once as usize) {
                let mut part = Part {
                    positions: [0; 2],
                    run_start: 0,
                    first_instance: draw.first_instance.wrapping_add(instance),
                    instances: at_once.min(draw.instances - instance),
                    first_vertex: 0,
                };
                while part.positions[1] < draw.count {
                    if self.segment.is_lost() {
                        return;
                    }
                    let [earlier, start] = part.positions;
                    // SAFETY: the caller vouches for the index buffer, and for all that a flush may reach.
                    unsafe {
                        part.run_start =
                            indices.restarts(earlier..start).next_back().map_or(part.run_start, |restart| restart + 1);
                        part.positions = [start, draw.count.min(start.saturating_add(most_primitives * topology.step))];
                        self.segment.add(&job, &mut arguments, Task::Primitives { part, view });
                    }
                }
            }
        }
    }

    unsafe fn clear(&mut self, clear: &'s ClearTarget, arguments: Arguments) {
        let mut kernels = [None; Role::COUNT];
        kernels[Role::Clear as usize] = self.kernels[Role::Clear as usize];
        let Some(targets) = self.targets.filter(|_| kernels[Role::Clear as usize].is_some()) else {
            return log::error!("ignored a clear outside a render pass");
        };
        if targets.planes[clear.target as usize].address != 0 && !clear.rectangle.within(targets.area).is_empty() {
            let job = Job { call: Call::new_zeroed(), kernels, targets, geometry: None, corners: 0, arguments: 0 };
            let mut arguments = || {
                let (vertex_buffers, elements) = (self.vertex_buffers, self.elements);
                DrawArguments { common: arguments([0; _]), vertex_buffers, elements }
            };
            self.segment.forget_job();
            // SAFETY: the caller vouches for all that a flush may reach.
            unsafe { self.segment.add(&job, &mut arguments, Task::Clear(clear)) };
        }
    }
}

/// Those of the views, if there are any, and otherwise those of `count` from `first` on that the targets have.
pub fn layers_of(targets: &Targets, first: u32, count: u32) -> impl Iterator<Item = u32> {
    let views = targets.view_mask;
    let range = if views == 0 { first..first.saturating_add(count).min(targets.layers) } else { 0..targets.layers };
    range.filter(move |&layer| views == 0 || views.unbounded_shr(layer) & 1 == 1)
}
