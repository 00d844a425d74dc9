//! Messages to the shared functions: what their descriptors mean, and how they are carried out.

mod atomic;
mod data;
mod decode;
mod surface;
mod texel;

use atomic::Atomic;
use surface::Surface;

use crate::isa::{Lanes, REGISTER_BYTES, Rule, require};
use crate::thread::{FILE_BYTES, Thread};
use crate::{Cache, Counters, Dispatch, Memory, Part};

/// Eight qwords for each of sixteen lanes.
const STAGING_BYTES: usize = 1024;

/// The memory that a message addresses.
#[derive(Clone, Copy, PartialEq)]
enum Target {
    /// An entry of the binding table.
    Bound(u8),
    /// A surface state at this offset from the bindless base.
    Bindless(u32),
    Shared,
    /// 32-bit offsets from the general state base.
    Stateless,
    /// 64-bit addresses.
    Flat,
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read,
    Write,
    Atomic(Atomic),
}

/// An access at an address for each lane.
#[derive(Clone, Copy)]
struct Scattered {
    access: Access,
    /// Whether it is an untyped surface message, whose header differs and whose surface must be raw.
    untyped: bool,
    /// The bytes that an address counts in.
    unit: u64,
    alignment: u64,
    element_bytes: usize,
    /// Which of the consecutive elements at the address take part.
    elements: u32,
}

/// An access to consecutive bytes at one address, which is in the header.
#[derive(Clone, Copy)]
struct Block {
    write: bool,
    bytes: usize,
    /// Where the data starts in its register.
    skip: usize,
    /// The bytes that the header's address counts in.
    unit: u64,
    alignment: u64,
    /// The offset of a scratch block message, which has it in the descriptor instead.
    scratch_offset: Option<u64>,
}

#[derive(Clone, Copy)]
enum Kind {
    Scattered(Scattered),
    Block(Block),
    Typed {
        write: bool,
        channels: u32,
    },
    /// The sampler's `ld` or `ld_lz`.
    Load {
        has_level: bool,
    },
    SurfaceSize,
    Fence,
    Barrier,
    EndOfThread,
}

pub(crate) struct Message {
    kind: Kind,
    target: Target,
    cache: Cache,
    /// The lanes that the payload has room for.
    slots: usize,
    has_header: bool,
    /// The first byte and the length of each part of the payload.
    payload: [(usize, usize); 2],
    /// The first byte of the response, unless it is thrown away.
    response: Option<usize>,
    pub(crate) response_registers: usize,
    ends_thread: bool,
}

impl Message {
    /// Where byte `offset` of the payload is in the register file.
    #[inline(always)]
    fn locate(&self, offset: usize) -> usize {
        let [(first, length), (second, _)] = self.payload;
        if offset < length { first + offset } else { second + offset - length }
    }

    /// Two registers of the payload. Past its end they hold anything.
    #[inline(always)]
    fn dwords(&self, thread: &Thread, offset: usize) -> [u32; 16] {
        let register = |offset| {
            *thread.general[self.locate(offset) % FILE_BYTES..].first_chunk::<REGISTER_BYTES>().expect("there is slack")
        };
        let bytes = [register(offset), register(offset + REGISTER_BYTES)];
        std::array::from_fn(|index| u32::from_le_bytes(bytes.as_flattened().as_chunks().0[index]))
    }

    fn payload_bytes(&self) -> usize {
        self.payload[0].1 + self.payload[1].1
    }

    fn header_bytes(&self) -> usize {
        usize::from(self.has_header) * REGISTER_BYTES
    }

    /// A dword of the header, or 0 if there is none.
    fn header(&self, thread: &Thread, dword: usize) -> u32 {
        if self.has_header { thread.dword(self.locate(4 * dword)) } else { 0 }
    }

    #[inline(always)]
    fn respond(&self, thread: &mut Thread, offset: usize, bytes: usize, bits: u64) {
        if let Some(start) = self.response {
            thread.write(start + offset, bytes, bits);
        }
    }
}

/// The shared functions, as one dispatch sees them.
pub(crate) struct Port<'a> {
    pub(crate) part: Part,
    pub(crate) dispatch: &'a Dispatch<'a>,
    pub(crate) memory: &'a mut dyn Memory,
    pub(crate) shared: Vec<u8>,
    /// The group's barrier, as r0.2 names it.
    pub(crate) barrier: u32,
    /// The binding table's surfaces that messages have named so far.
    surfaces: Vec<Option<Surface>>,
    /// A scattered message's data, laid out as in memory.
    staging: Vec<u8>,
}

impl<'a> Port<'a> {
    pub(crate) fn new(part: Part, dispatch: &'a Dispatch<'a>, memory: &'a mut dyn Memory) -> Port<'a> {
        Port {
            part,
            dispatch,
            memory,
            shared: vec![0; dispatch.shared_bytes as usize],
            barrier: 0,
            surfaces: Vec::new(),
            staging: vec![0; STAGING_BYTES],
        }
    }

    pub(crate) fn send(
        &mut self,
        message: &Message,
        lanes: &Lanes,
        thread: &mut Thread,
        counters: &mut Counters,
    ) -> Result<(), Rule> {
        let enabled = thread.enabled(lanes) & thread.predicate(lanes);
        if message.ends_thread {
            require!(thread.parked == 0, "the thread ends while lanes {:#x} wait at a branch's target", thread.parked);
            require!(!thread.at_barrier, "the thread ends without waiting for the barrier that it signalled");
            thread.ended = true;
        }
        if enabled == 0 {
            return Ok(());
        }
        let in_scratch = match message.kind {
            Kind::Scattered(scattered) => self.scattered(message, &scattered, enabled, thread)?,
            Kind::Block(block) => self.block(message, &block, lanes, enabled, thread)?,
            Kind::Typed { write, channels } => self.typed(message, write, channels, enabled, thread).map(|()| false)?,
            Kind::Load { has_level } => self.load(message, has_level, enabled, thread).map(|()| false)?,
            Kind::SurfaceSize => return self.surface_size(message, enabled, thread),
            Kind::Barrier => return self.signal_barrier(message, thread),
            Kind::Fence | Kind::EndOfThread => return Ok(()),
        };
        counters.memory_messages += 1;
        counters.scratch_messages += u64::from(in_scratch);
        Ok(())
    }

    fn signal_barrier(&self, message: &Message, thread: &mut Thread) -> Result<(), Rule> {
        let named = thread.dword(message.locate(8));
        require!(self.dispatch.barrier, "the interface descriptor does not enable barriers");
        require!(named == self.barrier, "the message names barrier {named:#x}, but the group has {:#x}", self.barrier);
        require!(!thread.at_barrier, "the thread signals the barrier twice without waiting");
        thread.at_barrier = true;
        Ok(())
    }
}
