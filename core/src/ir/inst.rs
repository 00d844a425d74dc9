//! Values, types and instructions.

use super::{Class, Op};
use crate::abi::DescriptorTable;

/// An instruction's result, or a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Value(u32);

impl Value {
    const CONSTANT: u32 = 1 << 31;
    /// Fills unused operands. It is the first constant of every module: an `Undef` of no type.
    pub const NONE: Value = Value::constant_at(0);

    #[inline]
    pub const fn at(index: usize) -> Self {
        Self(index as u32)
    }

    #[inline]
    pub const fn constant_at(index: usize) -> Self {
        Self(index as u32 | Self::CONSTANT)
    }

    /// Whether it is a `Const` or an `Undef`.
    #[inline]
    pub const fn is_constant(self) -> bool {
        self.0 & Self::CONSTANT != 0
    }

    /// Its place among the module's instructions, or among its constants.
    #[inline]
    pub const fn index(self) -> usize {
        (self.0 & !Self::CONSTANT) as usize
    }

    pub(super) const fn bits(self) -> u32 {
        self.0
    }

    pub(super) const fn from_bits(bits: u32) -> Self {
        Self(bits)
    }
}

/// A width. Whether the bits are an integer or a float is up to the operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum Type {
    Void,
    Bool,
    B8,
    B16,
    B32,
    B64,
}

impl Type {
    pub const ALL: [Type; 6] = [Type::Void, Type::Bool, Type::B8, Type::B16, Type::B32, Type::B64];

    #[inline]
    pub const fn bits(self) -> u32 {
        [0, 1, 8, 16, 32, 64][self as usize]
    }

    #[inline]
    pub const fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// All of its bits set.
    #[inline]
    pub const fn mask(self) -> u64 {
        [0, 1, 0xff, 0xffff, 0xffff_ffff, u64::MAX][self as usize]
    }

    #[inline]
    pub const fn sign_bit(self) -> u64 {
        self.mask() ^ (self.mask() >> 1)
    }

    /// Reads `bits` as a signed number of this width.
    #[inline]
    pub const fn signed(self, bits: u64) -> i64 {
        ((bits & self.mask()) ^ self.sign_bit()).wrapping_sub(self.sign_bit()) as i64
    }
}

/// Where an access goes. Outside `Address`, the byte reached is `offset + displacement`, wrapping at 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Space {
    /// The handle comes from `Op::Buffer`. Out of range, loads and atomics give zero and nothing is written.
    /// A load of one scalar that is partly in range may give those of its bytes that are.
    Buffer,
    /// The handle is a `B64` device address, and the byte reached is `handle + offset * scale + displacement`,
    /// the last two signed. Never checked.
    Address,
    /// The group's `Interface::shared_bytes`. No handle. Out of range, an access may reach any shared byte or none.
    Shared,
    /// The invocation's own. The handle comes from `Op::Local`. Every scalar, `Bool` included, starts at a multiple
    /// of 4 and is loaded as the type it was stored as. Out of range, an access may reach any private byte or none.
    Private,
    /// Push constants. No handle; read only; zero out of range.
    Push,
    /// The module's constant tables. No handle; read only; zero out of range.
    Table,
    /// What the engine lends a stage of drawing. The handle is a `B64` address, and nothing is checked: the places of
    /// all lanes can be read, active or not, and a store may write the old content back to those of the others.
    /// Unless the access is `READ_ONLY`, the handle starts a cache line.
    Engine,
    /// A back end's own memory, which no `Load` or `Store` reaches.
    Frame,
}

impl Space {
    pub const ALL: [Space; 8] = {
        use Space::*;
        [Buffer, Address, Shared, Private, Push, Table, Engine, Frame]
    };

    /// This space as a member of a set.
    #[inline]
    pub const fn bit(self) -> u8 {
        1 << self as u8
    }
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Flags: u8 {
        /// A float operation that may not be fused or rearranged.
        const EXACT = 1;
        /// An access that another invocation may race with (atomic, coherent, volatile): never merged or moved.
        const VOLATILE = 2;
        /// A load of memory that nothing writes during the dispatch.
        const READ_ONLY = 4;
        const TOWARD_ZERO = 8;
        /// An `If` that is seldom taken.
        const COLD = 16;
        /// A `Loop` that is known to end soon, and so need not look for cancellation.
        const BOUNDED = 32;
        /// A float operation that must keep 32-bit denormals, even where an estimate would do.
        const DENORMALS = 64;
        /// An `FMin` or `FMax` that may give either operand for two zeroes, or where only the second is a NaN.
        /// Also a load from a buffer that may give any value where it is out of range.
        const EITHER = 128;
        /// An access to `Space::Engine` whose offset is good in every lane. If it is `READ_ONLY`, each four lanes share one
        /// offset, a multiple of 16. Otherwise they reach neighbouring elements, each as long as what is stored together.
        const BY_QUADS = Self::TOWARD_ZERO.bits();
        /// The `Mark` of a barrier that only a subgroup waits at.
        const WITHIN_SUBGROUP = Self::TOWARD_ZERO.bits();
    }
}

/// The place that a load, store or atomic reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub space: Space,
    /// `Value::NONE` in a space that has none.
    pub handle: Value,
    /// A `B32`.
    pub offset: Value,
    pub displacement: i32,
    /// 1 outside `Space::Address`.
    pub scale: u32,
    pub flags: Flags,
}

impl Access {
    pub const fn new(space: Space, handle: Value, offset: Value) -> Self {
        Self { space, handle, offset, displacement: 0, scale: 1, flags: Flags::empty() }
    }

    #[must_use]
    pub const fn displaced(self, bytes: i32) -> Self {
        Self { displacement: self.displacement.wrapping_add(bytes), ..self }
    }
}

/// Fields that an operation does not use keep the values that [`Inst::new`] gives them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Inst {
    pub op: Op,
    /// The result's type.
    pub ty: Type,
    pub flags: Flags,
    pub space: Space,
    /// The type in memory. A load zero-extends it to `ty`, and a store truncates to it.
    pub stored: Type,
    /// The binary operation of an `Atomic`, a `Reduce` or a scan.
    pub combine: Op,
    pub args: [Value; 4],
    /// Constructs and jumps keep the builder's links here: read them through [`super::Module`].
    pub imm: u64,
}

impl Inst {
    const DYNAMIC_TABLE: u64 = 0xff;

    #[inline]
    pub fn new<const N: usize>(op: Op, ty: Type, operands: [Value; N]) -> Self {
        let mut args = [Value::NONE; 4];
        args[..N].copy_from_slice(&operands);
        Self { op, ty, flags: Flags::empty(), space: Space::Buffer, stored: Type::Void, combine: Op::Nop, args, imm: 0 }
    }

    #[must_use]
    pub const fn with_imm(self, imm: u64) -> Self {
        Self { imm, ..self }
    }

    #[must_use]
    pub const fn with_flags(self, flags: Flags) -> Self {
        Self { flags, ..self }
    }

    #[must_use]
    pub const fn with_combine(self, combine: Op) -> Self {
        Self { combine, ..self }
    }

    #[must_use]
    pub const fn with_access(mut self, access: Access) -> Self {
        self.space = access.space;
        self.flags = access.flags;
        self.args[0] = access.handle;
        self.args[1] = access.offset;
        self.imm = access.displacement as u32 as u64 | (access.scale as u64) << 32;
        self
    }

    /// Makes an `Op::Buffer` name the descriptors that start `offset` bytes into `table`.
    #[must_use]
    pub const fn with_binding(self, table: DescriptorTable, offset: u32) -> Self {
        let table = match table {
            DescriptorTable::Set(set) => set as u64,
            DescriptorTable::Dynamic => Self::DYNAMIC_TABLE,
        };
        self.with_imm(table << 32 | offset as u64)
    }

    #[inline]
    pub fn operands(&self) -> &[Value] {
        &self.args[..self.op.operand_count()]
    }

    pub fn is_image_operation(&self) -> bool {
        self.op == Op::CallIndirect && self.args[0].is_constant()
    }

    /// Whether [`Inst::access`] applies.
    #[inline]
    pub const fn is_access(&self) -> bool {
        matches!(self.op, Op::Load | Op::Store | Op::Atomic | Op::Exchange | Op::CompareExchange)
    }

    #[inline]
    pub const fn access(&self) -> Access {
        let (displacement, scale) = (self.imm as i32, (self.imm >> 32) as u32);
        Access { space: self.space, handle: self.args[0], offset: self.args[1], displacement, scale, flags: self.flags }
    }

    /// The spaces, as [`Space::bit`]s, whose earlier loads may be out of date after this instruction.
    #[inline]
    pub const fn disturbs(&self) -> u8 {
        match (self.op, self.op.class(), self.space) {
            (Op::Barrier | Op::Fence | Op::Call | Op::CallIndirect, ..) => u8::MAX,
            (Op::EnterSubgroup, ..) => Space::Private.bit() | Space::Frame.bit(),
            (Op::Local | Op::Poll | Op::Prefetch | Op::Mark, ..) => 0,
            (_, Class::Read, _) if !self.flags.contains(Flags::VOLATILE) => 0,
            (_, Class::Read | Class::Effect, Space::Buffer | Space::Address) => {
                Space::Buffer.bit() | Space::Address.bit()
            }
            (_, Class::Read | Class::Effect, space) => space.bit(),
            _ => 0,
        }
    }

    pub const fn binding(&self) -> (DescriptorTable, u32) {
        let table = match self.imm >> 32 {
            Self::DYNAMIC_TABLE => DescriptorTable::Dynamic,
            set => DescriptorTable::Set(set as u8),
        };
        (table, self.imm as u32)
    }

    /// The id in a `Function`, `Call` or `FunctionAddress`.
    pub const fn function_id(&self) -> u32 {
        self.imm as u32
    }
}
