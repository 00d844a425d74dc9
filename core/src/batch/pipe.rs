//! The GPGPU pipeline: its state, its walkers, and every flush and stall.
//!
//! The kernel flushes and invalidates all caches between batches, so a batch starts with nothing outstanding.

use zerocopy::IntoBytes;

use super::chunks::{Chain, Chunks, STATE_ALIGNMENT};
use super::packets::{self, Area, Control, Register};
use super::{Context, Family, Hardware, Loss};
use crate::abi::BufferDescriptor;
use crate::abi::gen9::{self, Header, Launch, MAX_SURFACES, Surface};
use crate::command::BindKernel;
use crate::platform::pointer;

/// Enough for most kernels, so that it seldom has to grow.
const FIRST_CURBE_BYTES: u32 = 4 << 10;

/// The scratch memory that all threads of a kernel need together.
pub fn scratch_bytes(hardware: &Hardware, kernel: &Header) -> Option<u64> {
    let bytes = u64::from(kernel.scratch_bytes) * hardware.scratch_slots();
    (bytes > 0).then_some(packets::SCRATCH_OFFSET + bytes)
}

/// A kernel in the device's memory.
#[derive(Clone, Copy)]
pub struct Kernel<'k> {
    pub address: u64,
    pub launch: Launch<'k>,
}

impl Kernel<'_> {
    /// # Safety
    /// The record's code must stay loaded.
    pub unsafe fn of(record: &BindKernel) -> Result<Self, Loss> {
        // SAFETY: as the caller promises, and loaded code never changes.
        let code = unsafe { core::slice::from_raw_parts(pointer(record.code), record.code_bytes as usize) };
        Ok(Self { address: record.code, launch: Launch::of(code).ok_or(Loss::Malformed)? })
    }

    /// The most state that a walker needs.
    pub fn state_bytes(&self) -> u32 {
        let surfaces = self.launch.header.surface_count;
        let table = surfaces * size_of::<u32>() as u32;
        // Beside the surfaces: the interface descriptor, and the rounding of the table and of the data.
        (surfaces + 3) * STATE_ALIGNMENT + table + self.launch.data_bytes() as u32
    }

    fn curbe_bytes(&self) -> u32 {
        (self.launch.curbe_bytes() as u32).next_multiple_of(STATE_ALIGNMENT)
    }
}

/// What can be changed only while no walker runs.
#[derive(Clone, Copy)]
struct Setting {
    state: Area,
    code: Area,
    /// Of one thread.
    scratch_bytes: u32,
    curbe_bytes: u32,
}

#[derive(Default)]
pub struct Pipe {
    pub chunks: Chunks,
    /// The context keeps this from one batch to the next.
    is_selected: bool,
    /// In this batch.
    setting: Option<Setting>,
    /// A walker has started since the last stall.
    is_running: bool,
    /// A walker has started since the data cache was last flushed.
    is_dirty: bool,
    /// The next walker depends on earlier ones.
    owes_barrier: bool,
}

impl Pipe {
    /// Costs nothing unless walkers come both before and after it.
    pub fn barrier(&mut self) {
        self.owes_barrier = self.is_dirty;
    }

    pub fn walk(
        &mut self,
        context: &impl Context,
        kernel: &Kernel,
        dispatch: &gen9::Dispatch,
        groups: [u32; 3],
    ) -> Result<(), Loss> {
        let code = self.suit(context, kernel)?.code;
        if self.owes_barrier {
            self.control(context, Control::STALL_AND_FLUSH_DATA)?;
        }
        let Kernel { address, launch } = kernel;
        let (data, room) = self.chunks.state(launch.data_bytes() as u32);
        launch.write_data(dispatch, room);
        let part = |start: u64, offset: u32, bytes: u32| BufferDescriptor {
            address: start + u64::from(offset),
            size: bytes.into(),
        };
        let mut table = heapless::Vec::<u32, MAX_SURFACES>::new();
        for surface in launch.surfaces() {
            let buffer = match surface {
                Surface::Null => BufferDescriptor::default(),
                Surface::Buffer { table, offset } => (dispatch.buffer)(table, offset),
                Surface::Code { offset, bytes } => part(*address, offset, bytes),
                Surface::Data { offset, bytes } => part(self.chunks.address(data), offset, bytes),
            };
            table.push(self.chunks.put(context, packets::surface(buffer))?).or(Err(Loss::Malformed))?;
        }
        let table = if table.is_empty() { 0 } else { self.chunks.put_bytes(table.as_bytes()) };
        let descriptor = packets::interface_descriptor(&launch.header, (address - code.start) as u32, table);
        let descriptor = self.chunks.put(context, descriptor)?;

        self.chunks.emit(context, packets::load_descriptor(descriptor))?;
        if kernel.curbe_bytes() > 0 {
            self.chunks.emit(context, packets::load_curbe(data, kernel.curbe_bytes()))?;
        }
        self.chunks.emit(context, packets::walker(&launch.header, groups))?;
        (self.is_running, self.is_dirty) = (true, true);
        self.chunks.emit(context, packets::MEDIA_STATE_FLUSH)
    }

    /// Writes a word, whether or not earlier walkers are over.
    pub fn store(&mut self, context: &impl Context, address: u64, value: u32) -> Result<(), Loss> {
        self.chunks.emit(context, packets::store(address, value))
    }

    /// Holds later commands until the host can see what earlier walkers wrote. It may write eight bytes at `sink`.
    pub fn publish(&mut self, context: &impl Context, sink: u64) -> Result<(), Loss> {
        if self.is_dirty {
            self.control(context, Control::STALL_AND_FLUSH_DATA)?;
        }
        // A flush is known to have reached memory only once a write behind it has.
        self.write_at_end_of_pipe(context, Control::WRITE_ZERO, sink)
    }

    /// Writes the time at which all earlier walkers are over.
    pub fn timestamp(&mut self, context: &impl Context, address: u64) -> Result<(), Loss> {
        self.write_at_end_of_pipe(context, Control::WRITE_TIMESTAMP, address)
    }

    /// Ends the batch, with a write of `marker` that follows all its work.
    pub fn end(&mut self, context: &impl Context, (address, value): (u64, u32)) -> Result<Chain, Loss> {
        if self.is_running {
            self.control(context, Control::STALL)?;
        }
        self.store(context, address, value)?;
        self.chunks.emit(context, packets::END)?;
        let chain = self.chunks.take();
        *self = Self { is_selected: self.is_selected, ..Self::default() };
        Ok(chain)
    }

    fn write_at_end_of_pipe(&mut self, context: &impl Context, write: Control, address: u64) -> Result<(), Loss> {
        // In GPGPU mode, Gen9 needs a stall ahead of a command that writes.
        if !context.hardware().is_gen11() {
            self.control(context, Control::STALL)?;
        }
        self.is_running = false;
        self.chunks.emit(context, packets::pipe_control_to(write | Control::STALL, address))
    }

    fn control(&mut self, context: &impl Context, control: Control) -> Result<(), Loss> {
        self.is_running &= !control.intersects(Control::STALL);
        if control.contains(Control::STALL_AND_FLUSH_DATA) {
            (self.is_dirty, self.owes_barrier) = (false, false);
        }
        self.chunks.emit(context, packets::pipe_control(control))
    }

    /// Changes the setting, unless the kernel can run in it.
    fn suit(&mut self, context: &impl Context, kernel: &Kernel) -> Result<Setting, Loss> {
        let (hardware, header, state) = (context.hardware(), &kernel.launch.header, self.chunks.area());
        if let Some(setting) = self.setting
            && setting.state.start == state.start
            && kernel.address.wrapping_sub(setting.code.start) < setting.code.bytes
            && setting.scratch_bytes >= header.scratch_bytes
            && setting.curbe_bytes >= kernel.curbe_bytes()
        {
            return Ok(setting);
        }
        if !self.is_selected {
            self.select(context)?;
        }
        let code = context.object_at(kernel.address).ok_or(Loss::Malformed)?;
        let setting = Setting {
            state,
            code: Area { start: code.start, bytes: code.end - code.start },
            scratch_bytes: header.scratch_bytes,
            curbe_bytes: kernel.curbe_bytes().max(FIRST_CURBE_BYTES),
        };
        let scratch = scratch_bytes(hardware, header).map_or(Some(0), |bytes| context.scratch(bytes));
        let bases = packets::base_addresses(hardware, state, setting.code, scratch.ok_or(Loss::OutOfMemory)?);

        self.control(context, Control::STALL_AND_FLUSH_DATA | Control::FLUSH_RENDER_TARGETS)?;
        self.chunks.emit(context, bases)?;
        if hardware.is_gen11() {
            self.chunks.emit(context, packets::NO_BINDLESS_SAMPLERS)?;
        }
        // Instructions are cached by their offset from the base, like state.
        let has_code_moved = self.setting.is_some_and(|old| old.code.start != code.start);
        let instructions = if has_code_moved { Control::INVALIDATE_INSTRUCTIONS } else { Control::empty() };
        // One stall serves both the texture cache, which needs it in GPGPU mode, and the front end's state.
        self.control(context, STATE_CACHES | instructions | Control::STALL)?;
        self.chunks.emit(context, packets::front_end(hardware, setting.scratch_bytes, setting.curbe_bytes))?;
        Ok(*self.setting.insert(setting))
    }

    /// Takes a new context from the 3D pipeline to the GPGPU pipeline.
    fn select(&mut self, context: &impl Context) -> Result<(), Loss> {
        let hardware = context.hardware();
        let write_caches = Control::STALL_AND_FLUSH_DATA | Control::FLUSH_RENDER_TARGETS | Control::FLUSH_DEPTH;
        let read_caches = STATE_CACHES | Control::INVALIDATE_INSTRUCTIONS;

        // Invalidation happens at the top of the pipe, so it needs a command of its own, between two stalls.
        for control in [Control::STALL_AND_FLUSH_DATA, read_caches, Control::STALL_AND_FLUSH_DATA] {
            self.control(context, control)?;
        }
        self.chunks.emit(context, packets::load_register(Register::CachePartition, hardware.cache_partition()))?;

        if !hardware.is_gen11() {
            self.chunks.emit(context, packets::NO_COLOUR_STATE)?;
        }
        self.control(context, write_caches)?;
        self.control(context, read_caches)?;
        self.chunks.emit(context, packets::SELECT_GPGPU)?;
        if hardware.family == Family::GeminiLake {
            self.chunks.emit(context, packets::load_register(Register::BarrierMode, packets::COMPUTE_BARRIERS))?;
        }
        self.is_selected = true;
        Ok(())
    }
}

/// Binding tables and surfaces may be in any of these.
const STATE_CACHES: Control =
    Control::INVALIDATE_STATE.union(Control::INVALIDATE_CONSTANTS).union(Control::INVALIDATE_TEXTURES);
