//! Copies and fills of plain memory.
//!
//! The destination is dynamic buffer 0 and the source of a copy dynamic buffer 1. The word that a fill repeats is the
//! first push constant. The destination's size is the length: the bounds check trims the last group.

use crate::abi::{BufferDescriptor, DescriptorTable};
use crate::ir::{Access, Builder, Flags, Inst, Interface, Op, Space, Type, Value};

/// What one invocation writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Byte,
    /// For this and `FourWords`, both addresses and the length are multiples of four.
    Word,
    FourWords,
}

impl Unit {
    pub const fn bytes(self) -> u32 {
        match self {
            Self::Byte => 1,
            Self::Word => 4,
            Self::FourWords => 16,
        }
    }

    fn scalar(self) -> Type {
        if self == Self::Byte { Type::B8 } else { Type::B32 }
    }

    fn pieces(self, start: Access) -> impl Iterator<Item = Access> {
        (0..self.bytes() as i32).step_by(4).map(move |piece| start.displaced(piece))
    }

    fn copy(self, b: &Builder, to: Access, from: Access) {
        let values: heapless::Vec<_, 4> =
            self.pieces(read_only(from)).map(|piece| b.load(self.scalar(), piece)).collect();
        self.pieces(to).zip(values).for_each(|(piece, value)| b.store(piece, value));
    }
}

fn read_only(access: Access) -> Access {
    Access { flags: Flags::READ_ONLY, ..access }
}

/// The handle of one of the dispatch's dynamic buffers.
pub(super) fn dynamic_buffer(b: &Builder, number: u32) -> Value {
    let descriptor = number * size_of::<BufferDescriptor>() as u32;
    b.emit(Inst::new(Op::Buffer, Type::B64, [b.u32(0)]).with_binding(DescriptorTable::Dynamic, descriptor))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    Copy(Unit),
    Fill(Unit),
    /// Copies bytes where a buffer has to start and end on a word. The push constants are the offset in the
    /// destination, that in the source, and the length.
    CopyInside,
}

impl Transfer {
    const GROUP_SIZE: u32 = 256;

    const fn unit(self) -> Unit {
        match self {
            Self::Copy(unit) | Self::Fill(unit) => unit,
            Self::CopyInside => Unit::Byte,
        }
    }

    pub const fn group_bytes(self) -> u32 {
        Self::GROUP_SIZE * self.unit().bytes()
    }

    /// The groups along x that cover `bytes`.
    pub const fn groups(self, bytes: u32) -> u32 {
        bytes.div_ceil(self.group_bytes())
    }

    pub(crate) fn build(self, b: &Builder) {
        b.set_interface(Interface { group_size: [Self::GROUP_SIZE, 1, 1], shared_bytes: 0 });
        b.begin_function(0);
        let offset = b.mul(b.input(Op::GlobalId, 0), self.unit().bytes());
        let buffer = |number, offset| Access::new(Space::Buffer, dynamic_buffer(b, number), offset);
        let pushed = |ty, at| b.load(ty, read_only(Access::new(Space::Push, Value::NONE, at)));
        let (unit, ty) = (self.unit(), self.unit().scalar());
        match self {
            Self::Copy(_) => unit.copy(b, buffer(0, offset), buffer(1, offset)),
            Self::Fill(_) => {
                let value = pushed(ty, if ty == Type::B8 { b.and(offset, 3) } else { b.u32(0) });
                unit.pieces(buffer(0, offset)).for_each(|piece| b.store(piece, value));
            }
            Self::CopyInside => {
                let [to, from, length] = [0, 4, 8].map(|at| pushed(Type::B32, b.u32(at)));
                b.when(b.ult(offset, length), || {
                    unit.copy(b, buffer(0, b.add(offset, to)), buffer(1, b.add(offset, from)))
                });
            }
        }
        b.ret();
        b.end();
    }
}
