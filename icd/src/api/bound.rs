//! What a command buffer has bound, for the two cases in which it must be bound again: a pipeline whose kernel depends
//! on its descriptors, and a transfer that runs a kernel of the driver's own.

use core::ptr::NonNull;

use ash::vk;
use scoria_core::abi::{BufferDescriptor, MAX_DESCRIPTOR_SETS, MAX_PUSH_CONSTANT_BYTES};
use scoria_core::command::images::{Launch, Recorder};
use scoria_core::command::{BindDynamicBuffers, CopyBytes, Dispatch, PushConstants};
use scoria_core::kernels::image::{ImageDescriptor, States};
use zerocopy::IntoBytes;

use super::{CommandBuffer, Descriptors, MAX_SPECIALISED, Pipeline, Specialised};
use crate::Result;
use crate::object::Handle;

pub struct Bound {
    pub pipeline: Option<NonNull<Pipeline>>,
    /// The table of each set.
    pub sets: [*const [u8]; MAX_DESCRIPTOR_SETS],
    /// Those that a launch replaces.
    pub dynamic_buffers: [BufferDescriptor; 2],
    pub push_constants: [u8; MAX_PUSH_CONSTANT_BYTES],
    /// Whether the next dispatch must look at its pipeline again.
    pub is_stale: bool,
    /// Whether a launch has replaced the push constants and dynamic buffers.
    pub is_disturbed: bool,
}

impl Default for Bound {
    fn default() -> Self {
        Self {
            pipeline: None,
            sets: [&[]; _],
            dynamic_buffers: Default::default(),
            push_constants: [0; _],
            is_stale: false,
            is_disturbed: false,
        }
    }
}

/// What a kernel in the stream counts on. Descriptors may change until it is submitted.
#[derive(Clone, Copy)]
pub struct Assumption {
    /// Of the record that binds it.
    pub position: usize,
    pipeline: NonNull<Specialised>,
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
    /// Makes the stream's state the application's, before a dispatch.
    #[cold]
    pub(super) fn refresh(&mut self) {
        if core::mem::take(&mut self.bound.is_disturbed) {
            self.stream.push_with_tail(BindDynamicBuffers { first: 0 }, self.bound.dynamic_buffers.as_bytes());
            self.stream.push_with_tail(PushConstants { offset: 0 }, &self.bound.push_constants);
        }
        // SAFETY: a pipeline stays valid while it is bound.
        let pipeline = self.bound.pipeline.map(|pipeline| unsafe { pipeline.as_ref() });
        self.bound.is_stale = matches!(pipeline, Some(Pipeline::Specialised(_)));
        match pipeline {
            Some(Pipeline::Fixed(code)) => self.stream.bind_kernel(&code.kernel),
            Some(Pipeline::Specialised(pipeline)) => {
                let bound = self.bind_variant(pipeline);
                self.outcome = self.outcome.and(bound);
            }
            None => {}
        }
    }

    fn bind_variant(&mut self, pipeline: &Specialised) -> Result {
        let (key, sets) = (&mut [States::default(); MAX_SPECIALISED][..pipeline.descriptors.len()], self.bound.sets);
        let table_of = |descriptors: Descriptors| sets[usize::from(descriptors.0.set)];
        for (states, &descriptors) in key.iter_mut().zip(pipeline.descriptors.iter()) {
            // SAFETY: a set stays valid while it is bound.
            *states = unsafe { states_in(table_of(descriptors), descriptors) };
        }
        // SAFETY: a device outlives its command buffers.
        self.stream.bind_kernel(&pipeline.kernel(unsafe { self.device.get() }, key)?);
        let (position, pushed) = (self.stream.kernel_position(), self.pushed.as_ptr().cast());
        let earlier = self.assumptions.len().saturating_sub(key.len())..self.assumptions.len();
        for (&states, &descriptors) in key.iter().zip(pipeline.descriptors.iter()) {
            let table = table_of(descriptors);
            let is_same =
                |other: &Assumption| (other.position, other.table, other.descriptors) == (position, table, descriptors);
            // Pushed descriptors are in the stream, where nothing can change them.
            if states != States::default()
                && table.cast::<u8>() != pushed
                && !self.assumptions[earlier.clone()].iter().any(is_same)
            {
                self.assumptions.push(Assumption {
                    position,
                    pipeline: pipeline.into(),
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
                let Assumption { position, pipeline, table, descriptors, states } = handle.get().assumptions[index];
                if states.shared(states_in(table, descriptors)) != states {
                    let (pipeline, device) = (pipeline.as_ref(), handle.get().device.get());
                    let general = pipeline
                        .kernel(device, &mut [States::default(); MAX_SPECIALISED][..pipeline.descriptors.len()])?;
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
        // SAFETY: a device outlives its command buffers.
        match unsafe { self.device.get() }.transfer_kernel(launch.kernel) {
            Ok(kernel) => self.stream.bind_kernel(&kernel),
            Err(code) => return self.outcome = Err(code),
        }
        self.stream.push_with_tail(BindDynamicBuffers { first: 0 }, launch.buffers.as_bytes());
        self.stream.push_with_tail(PushConstants { offset: 0 }, launch.push_constants);
        self.stream.push(Dispatch { base: [0; 3], count: launch.groups });
        (self.bound.is_stale, self.bound.is_disturbed) = (true, true);
    }
}
