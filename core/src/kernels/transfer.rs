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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    Copy(Unit),
    Fill(Unit),
}

impl Transfer {
    const GROUP_SIZE: u32 = 256;

    const fn unit(self) -> Unit {
        let (Self::Copy(unit) | Self::Fill(unit)) = self;
        unit
    }

    /// The groups along x that cover `bytes`.
    pub const fn groups(self, bytes: u32) -> u32 {
        bytes.div_ceil(Self::GROUP_SIZE * self.unit().bytes())
    }

    pub(crate) fn build(self, b: &Builder) {
        b.set_interface(Interface { group_size: [Self::GROUP_SIZE, 1, 1], shared_bytes: 0 });
        b.begin_function(0);
        let offset = b.mul(b.input(Op::GlobalId, 0), self.unit().bytes());
        let buffer = |number: u32| {
            let descriptor = number * size_of::<BufferDescriptor>() as u32;
            let handle =
                Inst::new(Op::Buffer, Type::B64, [b.u32(0)]).with_binding(DescriptorTable::Dynamic, descriptor);
            Access::new(Space::Buffer, b.emit(handle), offset)
        };
        let read_only = |access| Access { flags: Flags::READ_ONLY, ..access };
        let ty = if self.unit() == Unit::Byte { Type::B8 } else { Type::B32 };
        let pieces = (0..self.unit().bytes() as i32).step_by(4);
        let values: heapless::Vec<Value, 4> = match self {
            Self::Copy(_) => {
                let source = read_only(buffer(1));
                pieces.clone().map(|piece| b.load(ty, source.displaced(piece))).collect()
            }
            Self::Fill(_) => {
                let within_word = if ty == Type::B8 { b.and(offset, 3) } else { b.u32(0) };
                let value = b.load(ty, read_only(Access::new(Space::Push, Value::NONE, within_word)));
                pieces.clone().map(|_| value).collect()
            }
        };
        let destination = buffer(0);
        pieces.zip(values).for_each(|(piece, value)| b.store(destination.displaced(piece), value));
        b.ret();
        b.end();
    }
}
