//! The layout of a kernel's scratch memory. `Op::Frame` points at the header; spill slots lie below it.

use core::mem::offset_of;

use crate::abi::{KERNEL_ALIGNMENT, MEMORY_PADDING};
use crate::ir::{Access, Builder, Flags, Inst, Op, Space, Type, Value};
use crate::storage::Exhausted;

/// Displacements are signed 32-bit numbers, and spill slots need their share.
const MAX_BYTES: u64 = 1 << 30;

/// What the start of the frame holds.
#[repr(C, align(64))]
pub struct Header {
    pub arguments: u64,
    pub run: u64,
    pub stack_pointer: u64,
    pub callers_float_mode: u32,
    pub float_mode: u32,
    /// The caller's [`super::walk::Position`], for called functions.
    pub position: [u32; 2],
    pub any_active: u32,
    /// For the encoder, within one machine instruction.
    pub transit: Line,
}

#[repr(C, align(64))]
pub struct Line([u8; 64]);

pub struct Frame {
    bytes: u64,
}

impl Default for Frame {
    fn default() -> Self {
        Self { bytes: size_of::<Header>() as u64 }
    }
}

impl Frame {
    /// The displacement of new room, aligned as its size suggests. [`Frame::bytes`] tells if it was too much.
    pub fn take(&mut self, bytes: u64) -> i32 {
        let alignment = bytes.clamp(1, KERNEL_ALIGNMENT as u64).next_power_of_two();
        let start = self.bytes.next_multiple_of(alignment);
        self.bytes = start + bytes.min(MAX_BYTES);
        start as i32
    }

    pub fn bytes(&self) -> Result<u64, Exhausted> {
        let padded = self.bytes + MEMORY_PADDING as u64;
        if self.bytes > MAX_BYTES { Err(Exhausted("a group's private memory")) } else { Ok(padded) }
    }
}

/// An unchecked place in memory: `base + index + displacement`, the index unsigned.
#[derive(Clone, Copy)]
pub struct Pointer(Access);

impl Pointer {
    pub fn new(b: &Builder, space: Space, base: Value, flags: Flags) -> Self {
        Self(Access { flags, ..Access::new(space, base, b.u32(0)) })
    }

    pub fn frame(b: &Builder, displacement: i32) -> Self {
        Self::new(b, Space::Frame, b.emit(Inst::new(Op::Frame, Type::B64, [])), Flags::empty()).at(displacement)
    }

    /// The start of something that nothing writes while the kernel runs.
    pub fn constant(b: &Builder, base: Value) -> Self {
        Self::new(b, Space::Push, base, Flags::READ_ONLY)
    }

    /// The dispatch's `KernelArguments`.
    pub fn arguments(b: &Builder) -> Self {
        Self::held_in_header(b, offset_of!(Header, arguments))
    }

    /// The call's `GroupRun`.
    pub fn run(b: &Builder) -> Self {
        Self::held_in_header(b, offset_of!(Header, run))
    }

    fn held_in_header(b: &Builder, field: usize) -> Self {
        Self::constant(b, Self::constant(b, Self::frame(b, 0).0.handle).at(field as i32).read(b, Type::B64))
    }

    #[must_use]
    pub fn at(self, displacement: i32) -> Self {
        Self(self.0.displaced(displacement))
    }

    /// Adds to the index, which must stay below 2^31.
    #[must_use]
    pub fn indexed(self, b: &Builder, index: Value) -> Self {
        match b.as_constant(index) {
            Some(bytes) => self.at(bytes as i32),
            None => Self(Access { offset: b.add(self.0.offset, index), ..self.0 }),
        }
    }

    /// Sets the index of a pointer that has none, to anything below 2^32.
    #[must_use]
    pub fn with_index(self, index: Value) -> Self {
        Self(Access { offset: index, ..self.0 })
    }

    /// Another address in the same memory.
    #[must_use]
    pub fn rebased(self, address: Value, b: &Builder) -> Self {
        Self::new(b, self.0.space, address, self.0.flags)
    }

    /// See `Op::Window`; this is the start of the buffer.
    #[must_use]
    pub fn window(self, b: &Builder, offset: Value, size: Value, bytes: u32) -> Self {
        let window = Inst::new(Op::Window, Type::B64, [self.address(b), offset, size]).with_imm(bytes.into());
        self.rebased(b.emit(Inst { space: self.0.space, ..window.with_flags(self.0.flags) }), b)
    }

    #[must_use]
    pub fn in_space(self, space: Space, flags: Flags) -> Self {
        Self(Access { space, flags, ..self.0 })
    }

    #[must_use]
    pub fn scaled(self, scale: i32) -> Self {
        Self(Access { scale: scale as u32, ..self.0 })
    }

    /// Takes the place of the index, for `Gather` and `GatherQuads`.
    #[must_use]
    pub fn with_offsets(self, b: &Builder, offsets: Value) -> Self {
        let base = b.add(self.0.handle, b.resize(self.0.offset, Type::B64, false));
        Self(Access { handle: base, offset: offsets, ..self.0 })
    }

    pub fn address(self, b: &Builder) -> Value {
        b.add(self.with_offsets(b, Value::NONE).0.handle, self.0.displacement)
    }

    /// Any lowered operation on this place. `rest` are the operands after the first two.
    pub fn apply(self, b: &Builder, op: Op, ty: Type, stored: Type, rest: &[Value]) -> Value {
        let mut inst = Inst { stored, ..Inst::new(op, ty, []).with_access(self.0) };
        inst.args[2..][..rest.len()].copy_from_slice(rest);
        b.emit(inst)
    }

    /// Narrow types are zero-extended to 32 bits.
    pub fn read(self, b: &Builder, stored: Type) -> Value {
        self.read_as(b, Op::Read, stored)
    }

    pub fn read_run(self, b: &Builder, stored: Type) -> Value {
        self.read_as(b, Op::ReadRun, stored)
    }

    pub fn write(self, b: &Builder, stored: Type, value: Value) {
        self.apply(b, Op::Write, Type::Void, in_memory(stored), &[as_number(b, value)]);
    }

    pub fn write_run(self, b: &Builder, stored: Type, value: Value, mask: Value) {
        self.apply(b, Op::WriteRun, Type::Void, in_memory(stored), &[as_number(b, value), mask]);
    }

    fn read_as(self, b: &Builder, op: Op, stored: Type) -> Value {
        let number = self.apply(b, op, stored.max(Type::B32), in_memory(stored), &[]);
        if stored == Type::Bool { b.ne(number, 0) } else { number }
    }
}

fn in_memory(ty: Type) -> Type {
    if ty == Type::Bool { Type::B32 } else { ty }
}

/// A `Bool` as a `B32`, which has all bits set for true; anything else as it is.
pub fn as_number(b: &Builder, value: Value) -> Value {
    if b.ty(value) == Type::Bool { b.select(value, b.u32(u32::MAX), 0) } else { value }
}
