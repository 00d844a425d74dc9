//! The engine's structures, as a kernel reaches them.

use core::array::from_fn;
use core::mem::offset_of;

use crate::abi::raster::{Call, GROUP_SIZE, PLANE_BYTES};
use crate::format::Format;
use crate::ir::{Access, Builder, Flags, Inst, Interface, Op, Space, Type, Value};
use crate::kernels::image::{Encoding, ViewState};

/// Where a structure is. Fields are given by their offsets.
#[derive(Clone, Copy)]
pub struct Record<'a, 'w> {
    pub b: &'a Builder<'w>,
    pub access: Access,
}

impl<'a, 'w> Record<'a, 'w> {
    /// The kernel's [`Call`].
    pub fn call(b: &'a Builder<'w>) -> Self {
        Self::starting_at(b, b.join(b.input(Op::GroupId, 1), b.input(Op::GroupId, 2)))
    }

    fn starting_at(b: &'a Builder<'w>, address: Value) -> Self {
        Self { b, access: Access { flags: Flags::READ_ONLY, ..Access::new(Space::Engine, address, b.u32(0)) } }
    }

    /// What the address in a field points at.
    pub fn behind(self, field: usize) -> Self {
        Self::starting_at(self.b, self.b.load(Type::B64, self.at(field).access))
    }

    pub fn input(self) -> Self {
        self.behind(offset_of!(Call, input))
    }

    pub fn output(self) -> Self {
        self.behind(offset_of!(Call, output)).writable()
    }

    pub fn state(self) -> Self {
        self.behind(offset_of!(Call, state))
    }

    /// Of a call: one plane of the vertex at this offset.
    pub fn vertex(self, offset: Value, plane: usize) -> Self {
        self.behind(offset_of!(Call, vertices)).moved(offset).at(plane * PLANE_BYTES)
    }

    /// The address that it was reached by must start a cache line.
    pub fn writable(self) -> Self {
        Self { access: Access { flags: Flags::empty(), ..self.access }, ..self }
    }

    /// For an offset that is the same throughout each quad, and a multiple of 16.
    pub fn by_quads(self, is_so: bool) -> Self {
        let flags = if is_so { self.access.flags | Flags::BY_QUADS } else { self.access.flags };
        Self { access: Access { flags, ..self.access }, ..self }
    }

    pub fn at(self, field: usize) -> Self {
        Self { access: self.access.displaced(field as i32), ..self }
    }

    pub fn moved(self, bytes: Value) -> Self {
        let offset = if self.b.as_constant(self.access.offset) == Some(0) {
            bytes
        } else {
            self.b.add(self.access.offset, bytes)
        };
        Self { access: Access { offset, ..self.access }, ..self }
    }

    /// One of an array of `T`.
    pub fn nth<T>(self, index: Value) -> Self {
        self.moved(self.b.mul(index, size_of::<T>() as u32))
    }

    /// Zero-extended to 32 bits.
    pub fn narrow(self, stored: Type, field: usize) -> Value {
        if stored < Type::B32 && self.access.flags.contains(Flags::BY_QUADS) {
            return self.b.and(self.b.ushr(self.word(field & !3), field as u32 % 4 * 8), stored.mask());
        }
        self.b.emit(Inst { stored, ..Inst::new(Op::Load, Type::B32, []).with_access(self.at(field).access) })
    }

    pub fn word(self, field: usize) -> Value {
        self.narrow(Type::B32, field)
    }

    pub fn words<const N: usize>(self, field: usize) -> [Value; N] {
        from_fn(|word| self.word(field + 4 * word))
    }

    pub fn is_set(self, field: usize) -> Value {
        self.b.ne(self.word(field), 0)
    }

    pub fn set_narrow(self, stored: Type, field: usize, value: Value) {
        self.b.emit(Inst { stored, ..Inst::new(Op::Store, Type::Void, [value; 3]).with_access(self.at(field).access) });
    }

    pub fn set_words(self, field: usize, words: &[Value]) {
        (field..).step_by(4).zip(words).for_each(|(field, &word)| self.set_narrow(Type::B32, field, word));
    }
}

pub fn set_group_size(b: &Builder, invocations: u32) {
    b.set_interface(Interface { group_size: [invocations, 1, 1], shared_bytes: 0 });
}

/// Which vertex or primitive of its call an invocation takes.
pub fn item(b: &Builder) -> Value {
    set_group_size(b, GROUP_SIZE);
    b.input(Op::GlobalId, 0)
}

pub fn encoding<'a, 'w>(b: &'a Builder<'w>, format: &Format) -> Encoding<'a, 'w> {
    let description = ViewState::new(format, ViewState::IDENTITY, 1).description().unwrap_or_default();
    Encoding { b, description: description.map(|word| b.u32(word)), is_float: !format.is_integer() }
}

/// One where `truth` holds, and elsewhere zero.
pub fn number(b: &Builder, truth: Value) -> Value {
    b.select(truth, b.u32(1), 0)
}
