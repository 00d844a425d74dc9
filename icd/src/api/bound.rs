//! What a command buffer has bound. The stream has one place for it all, which serves dispatches, draws and the
//! driver's own transfers in turn. A shader's kernel may also depend on its descriptors.

use core::ptr::NonNull;

use ash::vk;
use scoria_core::abi::{BufferDescriptor, MAX_DESCRIPTOR_SETS, MAX_DYNAMIC_BUFFERS, MAX_PUSH_CONSTANT_BYTES};
use scoria_core::command::drawing::Changes;
use scoria_core::command::images::{Launch, Recorder};
use scoria_core::command::{
    BindDynamicBuffers, BindKernel, BindSet, CopyBytes, Dispatch, PushConstants, PushSet, Writer,
};
use scoria_core::kernels::image::{ImageDescriptor, States};
use zerocopy::{FromZeros, IntoBytes};

use super::{CommandBuffer, Descriptors, Form, Kernels, MAX_PUSH_DESCRIPTORS, MAX_SPECIALISED, Shader, Specialised};
use crate::Result;
use crate::allocator::Array;
use crate::object::Handle;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BindPoint {
    Compute,
    Graphics,
}

impl BindPoint {
    #[inline]
    pub fn of(point: vk::PipelineBindPoint) -> Self {
        if point == vk::PipelineBindPoint::COMPUTE { Self::Compute } else { Self::Graphics }
    }

    #[inline]
    pub fn of_stages(stages: vk::ShaderStageFlags) -> impl Iterator<Item = Self> {
        let all =
            [(Self::Compute, vk::ShaderStageFlags::COMPUTE), (Self::Graphics, vk::ShaderStageFlags::ALL_GRAPHICS)];
        all.into_iter().filter_map(move |(point, own)| stages.intersects(own).then_some(point))
    }
}

/// What the shaders of one bind point read.
pub struct Bindings {
    /// The table of each set.
    sets: [*const [u8]; MAX_DESCRIPTOR_SETS],
    dynamic_buffers: heapless::Vec<BufferDescriptor, MAX_DYNAMIC_BUFFERS>,
    pub push_constants: [u8; MAX_PUSH_CONSTANT_BYTES],
    /// Pushes add to the descriptors pushed before.
    pushed: Option<[ImageDescriptor; MAX_PUSH_DESCRIPTORS]>,
}

impl Bindings {
    const NONE: Self =
        Self { sets: [&[]; _], dynamic_buffers: heapless::Vec::new(), push_constants: [0; _], pushed: None };

    /// As many of them as there is room for.
    pub fn dynamic_buffers(&mut self, first: usize, count: usize) -> &mut [BufferDescriptor] {
        let end = (first + count).min(MAX_DYNAMIC_BUFFERS);
        self.dynamic_buffers.extend((self.dynamic_buffers.len()..end).map(|_| BufferDescriptor::default()));
        &mut self.dynamic_buffers[first.min(end)..end]
    }

    pub fn pushed(&mut self) -> &mut [u8] {
        self.pushed.get_or_insert_with(FromZeros::new_zeroed).as_mut_bytes()
    }

    #[inline]
    fn is_pushed(&self, table: *const [u8]) -> bool {
        self.pushed.as_ref().is_some_and(|pushed| core::ptr::addr_eq(pushed, table))
    }

    #[inline(always)]
    fn send_set(&self, stream: &mut Writer<Array<u64>>, index: usize) {
        let table = self.sets[index];
        match &self.pushed {
            Some(pushed) if self.is_pushed(table) => {
                stream.push_with_tail(PushSet { index: index as u64 }, &pushed.as_bytes()[..table.len()]);
            }
            _ => {
                let address = table.cast::<u8>().expose_provenance() as u64;
                stream.push(BindSet { address, bytes: table.len() as u32, index: index as u32 });
            }
        }
    }
}

pub struct Bound {
    /// Of the compute pipeline.
    pub shader: Option<NonNull<Shader>>,
    pub points: [Bindings; 2],
    /// Whose bindings the stream has, and is told of as they change.
    owner: Option<BindPoint>,
    /// Whether a launch has since replaced its push constants and dynamic buffers.
    is_disturbed: bool,
    /// Whether the next dispatch must look at its pipeline and bindings again.
    pub is_stale: bool,
}

impl Default for Bound {
    fn default() -> Self {
        let (points, owner) = ([Bindings::NONE; 2], Some(BindPoint::Compute));
        Self { shader: None, points, owner, is_disturbed: false, is_stale: false }
    }
}

impl Bound {
    /// Writes much less than an assignment would.
    pub fn reset(&mut self) {
        for bindings in &mut self.points {
            bindings.sets = [&[]; _];
            bindings.push_constants = [0; _];
            bindings.dynamic_buffers.clear();
            bindings.pushed = None;
        }
        (self.shader, self.owner, self.is_disturbed, self.is_stale) = (None, Some(BindPoint::Compute), false, false);
    }

    #[inline]
    pub fn is_in_stream(&self, point: BindPoint) -> bool {
        self.owner == Some(point)
    }

    #[inline]
    pub fn is_ready_for(&self, point: BindPoint) -> bool {
        self.is_in_stream(point) && !self.is_disturbed
    }
}

/// What a kernel in the stream counts on. Descriptors may change until it is submitted.
#[derive(Clone, Copy)]
pub struct Assumption {
    /// Of the record that binds it.
    pub position: usize,
    pipeline: NonNull<Specialised>,
    form: NonNull<Form>,
    table: *const [u8],
    descriptors: Descriptors,
    states: States,
}

/// The states that some descriptors share. They are unknown if they differ, or are not in the table.
///
/// # Safety
/// The table must be readable.
unsafe fn states_in(table: *const [u8], (binding, element): Descriptors) -> States {
    let each = element.map_or(0..binding.count, |element| element..element + 1).map(|element| {
        let start = binding.offset as usize + element as usize * size_of::<ImageDescriptor>();
        let is_there = start + size_of::<ImageDescriptor>() <= table.len();
        // SAFETY: the descriptor is within the table, whose parts are all aligned.
        if is_there { unsafe { (*table.byte_add(start).cast::<ImageDescriptor>()).states } } else { States::default() }
    });
    each.reduce(States::shared).unwrap_or_default()
}

impl CommandBuffer {
    #[inline(always)]
    pub(super) fn bind_set(&mut self, point: BindPoint, index: usize, table: *const [u8]) {
        let is_in_stream = self.bound.is_in_stream(point);
        let bindings = &mut self.bound.points[point as usize];
        let Some(kept) = bindings.sets.get_mut(index) else {
            return log::error!("ignored set {index}: there are only {MAX_DESCRIPTOR_SETS}");
        };
        if core::ptr::eq(core::mem::replace(kept, table), table) && !bindings.is_pushed(table) {
            return;
        }
        if is_in_stream {
            bindings.send_set(&mut self.stream, index);
        }
        if point == BindPoint::Graphics {
            self.revisit_shaders();
        }
    }

    /// Makes the next draw look at its shaders again.
    #[inline]
    pub(super) fn revisit_shaders(&mut self) {
        if let Some(graphics) = &mut self.graphics {
            graphics.drawing.change(Changes::SHADERS);
        }
    }

    /// Makes the stream's bindings those of a bind point.
    pub(super) fn send_bindings(&mut self, point: BindPoint) {
        if self.bound.is_ready_for(point) {
            return;
        }
        let bindings = &self.bound.points[point as usize];
        if !self.bound.is_in_stream(point) {
            let bound = (0..MAX_DESCRIPTOR_SETS).filter(|&index| !bindings.sets[index].is_empty());
            bound.for_each(|index| bindings.send_set(&mut self.stream, index));
        }
        self.stream.push_with_tail(BindDynamicBuffers { first: 0 }, bindings.dynamic_buffers.as_bytes());
        self.stream.push_with_tail(PushConstants { offset: 0 }, &bindings.push_constants);
        (self.bound.owner, self.bound.is_disturbed, self.bound.is_stale) = (Some(point), false, true);
    }

    /// For where another command buffer's commands come before the next.
    pub(super) fn forget_stream(&mut self) {
        self.stream.forget_kernel();
        (self.bound.owner, self.bound.is_stale) = (None, true);
        if let Some(graphics) = &mut self.graphics {
            graphics.drawing.forget_stream();
        }
    }

    /// Makes the stream's state the application's, before a dispatch.
    #[cold]
    pub(super) fn refresh(&mut self) {
        self.send_bindings(BindPoint::Compute);
        // SAFETY: a pipeline stays valid while it is bound.
        let shader = self.bound.shader.map(|shader| unsafe { shader.as_ref() });
        self.bound.is_stale = shader.and_then(Shader::specialised).is_some();
        if let Some(shader) = shader {
            let bound = self.bind_shader(BindPoint::Compute, shader, None, |commands, kernel| {
                commands.stream.bind_kernel(kernel);
                commands.stream.kernel_position()
            });
            self.note(bound);
        }
    }

    /// Chooses the kernel that suits the bound descriptors, in `form` or else the pipeline's own. `bind` gives the
    /// position of its record.
    #[inline]
    pub(super) fn bind_shader(
        &mut self,
        point: BindPoint,
        shader: &Shader,
        form: Option<&Form>,
        bind: impl FnOnce(&mut Self, &BindKernel) -> usize,
    ) -> Result {
        let pipeline = match &shader.kernels {
            Kernels::Fixed(code) => {
                bind(self, &code.kernel);
                return Ok(());
            }
            Kernels::Specialised(pipeline) => pipeline,
        };
        let key = &mut [States::default(); MAX_SPECIALISED][..pipeline.descriptors.len()];
        let sets = self.bound.points[point as usize].sets;
        let table_of = |descriptors: Descriptors| sets[usize::from(descriptors.0.set)];
        for (states, &descriptors) in key.iter_mut().zip(pipeline.descriptors.iter()) {
            // SAFETY: a set stays valid while it is bound.
            *states = unsafe { states_in(table_of(descriptors), descriptors) };
        }
        let form = form.unwrap_or(&pipeline.own);
        let position = bind(self, &pipeline.kernel(self.device(), form, key)?);
        let earlier = self.assumptions.len().saturating_sub(key.len())..self.assumptions.len();
        for (&states, &descriptors) in key.iter().zip(pipeline.descriptors.iter()) {
            let table = table_of(descriptors);
            let is_same =
                |other: &Assumption| (other.position, other.table, other.descriptors) == (position, table, descriptors);
            // Pushed descriptors are in the stream, where nothing can change them.
            if states != States::default()
                && !self.bound.points[point as usize].is_pushed(table)
                && !self.assumptions[earlier.clone()].iter().any(is_same)
            {
                self.assumptions.push(Assumption {
                    position,
                    pipeline: pipeline.into(),
                    form: form.into(),
                    table,
                    descriptors,
                    states,
                })?;
            }
        }
        Ok(())
    }

    /// Gives the general form to each kernel whose descriptors have changed since it was recorded.
    ///
    /// # Safety
    /// The command buffer must be fit to submit.
    pub(super) unsafe fn check_assumptions(handle: vk::CommandBuffer) -> Result {
        // SAFETY: as the caller promises, its pipelines and sets are valid. Those that it counts on may not change
        // while it is pending, so nothing is reading a stream that has to be changed.
        unsafe {
            for index in 0..handle.get().assumptions.len() {
                let Assumption { position, pipeline, form, table, descriptors, states } =
                    handle.get().assumptions[index];
                if states.shared(states_in(table, descriptors)) != states {
                    let (pipeline, device) = (pipeline.as_ref(), handle.get().device.get());
                    let general = pipeline.kernel(
                        device,
                        form.as_ref(),
                        &mut [States::default(); MAX_SPECIALISED][..pipeline.descriptors.len()],
                    )?;
                    device.retire(&handle.get().last_use);
                    handle.get_mut().stream.replace_kernel(position, &general);
                    handle.get_mut().assumptions[index].states = States::default();
                }
            }
        }
        Ok(())
    }
}

impl Recorder for CommandBuffer {
    fn copy(&mut self, copy: CopyBytes) {
        self.stream.push(copy);
    }

    fn launch(&mut self, launch: &Launch) {
        match self.device().transfer_kernel(launch.kernel) {
            Ok(kernel) => self.stream.bind_kernel(&kernel),
            Err(code) => return self.outcome = Err(code),
        }
        self.stream.push_with_tail(BindDynamicBuffers { first: 0 }, launch.buffers.as_bytes());
        self.stream.push_with_tail(PushConstants { offset: 0 }, launch.push_constants);
        self.stream.push(Dispatch { base: [0; 3], count: launch.groups });
        (self.bound.is_stale, self.bound.is_disturbed) = (true, true);
    }
}
