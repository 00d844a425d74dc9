//! Machine instructions over virtual registers: what selection writes, allocation annotates and the encoders read.
//!
//! They keep the IR's SSA form and its structure, with `Arg`s and `Param`s; functions and calls have neither.

use super::Target;
use crate::ir::Type;
use crate::storage::List;

/// A virtual register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reg(pub u32);

impl Reg {
    /// No operand. As an `Arg`, any value.
    pub const NONE: Self = Self(u32::MAX);
    /// Always holds `Op::Frame`.
    pub const FRAME: Self = Self(u32::MAX - 1);
    /// As a source: what is in memory at the instruction's address.
    pub const FETCHED: Self = Self(u32::MAX - 2);

    /// Its place in [`Code::regs`], unless it is one of the three above.
    #[inline]
    pub fn index(self) -> Option<usize> {
        (self.0 < Self::FETCHED.0).then_some(self.0 as usize)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum File {
    General,
    Vector,
    Mask,
}

impl File {
    pub const ALL: [Self; 3] = [Self::General, Self::Vector, Self::Mask];

    /// The [`Physical`] number of its register 0.
    pub const fn first(self) -> u8 {
        [0, 16, 48][self as usize]
    }
}

/// A real register, numbered through all files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Physical(pub u8);

impl Physical {
    pub const COUNT: usize = 56;
    /// The operand is not in a register but at its virtual register's [`Home`].
    pub const MEMORY: Self = Self(u8::MAX);

    pub const fn file(self) -> File {
        File::ALL[(self.0 >= File::Vector.first()) as usize + (self.0 >= File::Mask.first()) as usize]
    }

    /// Its number within its file.
    pub const fn number(self) -> u8 {
        self.0 - self.file().first()
    }
}

/// Where a virtual register's value can be read when it is in no real one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    Nowhere,
    /// This far into [`Code::constants`]. Nothing defines the register.
    Constant(u32),
    /// At this displacement from the frame. It is written where the register is defined.
    Slot(i32),
}

#[derive(Clone, Copy, Debug)]
pub struct RegInfo {
    pub file: File,
    pub home: Home,
    /// Loops around its definition.
    pub depth: u32,
}

/// What a comparison found. The numbers are x86's, so bit 0 negates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition(pub u8);

impl Condition {
    pub const BELOW: Self = Self(2);
    pub const EQUAL: Self = Self(4);
    pub const NOT_EQUAL: Self = Self(5);
    pub const BELOW_OR_EQUAL: Self = Self(6);
    pub const LESS: Self = Self(12);
    pub const LESS_OR_EQUAL: Self = Self(14);
    /// After `TestAny`.
    pub const ANY: Self = Self::NOT_EQUAL;
    /// After `TestAll`.
    pub const ALL: Self = Self::BELOW;

    #[must_use]
    pub const fn negated(self) -> Self {
        Self(self.0 ^ 1)
    }

    /// The same test with the operands exchanged.
    #[must_use]
    pub const fn swapped(self) -> Self {
        Self(match self.0 {
            2 | 3 | 6 | 7 => self.0 ^ 5,
            12.. => self.0 ^ 3,
            same => same,
        })
    }
}

/// On general registers. Where a second source is wanted and absent, `imm` stands for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    Add,
    Sub,
    And,
    Or,
    Xor,
    Mul,
    Shl,
    UShr,
    SShr,
    /// This and the next five take no immediate, and never trap.
    UMulHigh,
    SMulHigh,
    UDiv,
    SDiv,
    URem,
    SRem,
    /// One source from here on.
    BitCount,
    LeadingZeros,
    TrailingZeros,
    /// Clears the lowest bit that is set.
    ClearLowest,
    /// From 32 to 64 bits.
    SignExtend,
    /// At 32 bits it clears the upper half.
    Copy,
}

/// Lane by lane, unless it says otherwise. `size` is the lanes' width, or for a conversion the result's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vector {
    Add,
    Sub,
    And,
    /// `!first & second`
    AndNot,
    Or,
    Xor,
    /// 32 bits only, as are `SShr` and the integer minima and maxima.
    Mul,
    /// The 64-bit products of the even 32-bit lanes.
    UMulEven,
    SMulEven,
    /// `Op::DotHalves`
    DotHalves,
    UMin,
    UMax,
    SMin,
    SMax,
    /// The shifts take `imm` if there is no second source, and then also 16-bit lanes.
    Shl,
    UShr,
    SShr,
    /// Left by `imm`. Only AVX-512 has it.
    Rotate,
    FAdd,
    FSub,
    FMul,
    FDiv,
    FMin,
    FMax,
    /// `Op::QuadShuffle`
    QuadShuffle,
    /// The second source's 32-bit lanes, as the first names them.
    Permute,
    /// The same for bytes, within each sixteen. Only without mask registers.
    PermuteBytes,
    /// The first source's low half, under the second's low half.
    Concatenate,
    /// One source from here on.
    Sqrt,
    InverseSqrtEstimate,
    /// `imm` is x86's rounding control.
    Round,
    /// Between 32-bit integers and floats of 32 bits, or of 64 in twice the room.
    SToF,
    UToF,
    /// `size` is the float's width.
    FToS,
    FToU,
    /// Between a half register of 32-bit floats and a whole one of 64.
    FToF,
    /// From the low half's 16-bit floats.
    FromHalves,
    /// To the low half; `imm` is the rounding control.
    ToHalves,
    /// From the low half's lanes of half the `size`.
    ZeroExtend,
    SignExtend,
    /// 32-bit lanes to lanes of `size`, at the register's low end. Only with mask registers.
    Truncate,
    /// Moves it down.
    HighHalf,
    /// From here on, IMCI only. These five have two sources.
    UMulHigh,
    SMulHigh,
    /// Of a NaN and a number, these two give the number.
    FMinNumber,
    FMaxNumber,
    /// `first * second + kept`, in integers.
    MultiplyAdd,
    /// `QuadShuffle` of one source.
    Swizzle,
    Reciprocal,
    /// To an integer with 24 bits of fraction, saturating.
    ToFixed,
    Exp2OfFixed,
    /// This and `FromHalf` have their 16-bit floats zero-extended in 32-bit lanes.
    ToHalf,
    FromHalf,
}

/// On mask registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mask {
    And,
    AndNot,
    Or,
    Xor,
    /// The first source's low half, under the second's low half.
    Concatenate,
    Not,
    HighHalf,
    /// From a general register.
    FromBits,
}

/// Lanes compared into a mask. Without mask registers only `Equal`, `Greater` and `Float` exist. On IMCI, bit 2 of
/// `imm` negates any of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    Greater,
    Above,
    /// `imm` is x86's predicate.
    Float,
}

/// Where sources are not named, they are in the order of the IR operation of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opcode {
    /// Nothing used its result.
    Dead,
    /// `imm` of a construct is its `End`'s position. The entry point has `size` `Bool`.
    Function,
    Block,
    If {
        condition: Condition,
        cold: bool,
    },
    Loop,
    /// `imm` of this and the next two is the construct's position.
    End,
    Jump,
    Repeat,
    Arg,
    Param,
    Return,
    /// `imm` of this and `FunctionAddress` is the function's position. A call keeps no register.
    Call,
    CallIndirect,
    FunctionAddress,
    Tables,
    Poll,

    /// `imm`
    Constant,
    Scalar(Scalar),
    /// Sets the flags for the next instruction, as do the two tests.
    Compare,
    TestAny,
    /// Without mask registers, the second source is all ones.
    TestAll,
    SetIf(Condition),
    /// The first source if the condition holds, or else the second.
    MoveIf(Condition),
    /// `size` is the width in memory.
    Load,
    Store,
    /// `imm` is the cache's level.
    Prefetch,
    LockedAdd,
    LockedExchange,
    LockedCompareExchange,
    /// `imm` bytes; the copy goes to `displacement` in the frame.
    Window,

    Vector(Vector),
    /// `first * second + third`, with the product or the addend negated.
    Fused {
        negate_product: bool,
        negate_addend: bool,
    },
    Mask(Mask),
    CompareLanes(Comparison),
    /// Sources: the lanes where the mask is clear, those where it is set, and the mask.
    Blend,
    /// From a general register.
    Splat,
    /// Lane `imm` of the source, which is read from its home, in every lane. Not on IMCI.
    SplatLane,
    /// To a general register, as is `MaskBits`.
    FirstLane,
    MaskBits,
    /// A `size` of 16 bits fills each half of every lane. IMCI lacks that.
    LoadSplat,
    /// Lanes narrower than 32 bits are zero-extended.
    LoadRun,
    /// A run of 16-bit floats, as 32-bit ones. Not on IMCI.
    LoadHalves,
    /// `imm` is the step.
    LoadQuads,
    /// Sources: offsets, mask.
    Gather,
    /// The source's offsets are read from its home; `imm` is the lane in each quad.
    GatherQuads,
    /// Sources: lanes, and a mask or none. Lanes narrower than 32 bits lie packed at the register's low end, or on
    /// IMCI zero-extended in their own.
    StoreRun,
    StoreQuads,
    /// Sources: lanes as for `StoreRun`, offsets, mask.
    Scatter,
}

/// How IMCI reads a source: the one that is [`Reg::FETCHED`], or if swizzled the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    Plain,
    /// By its number in the encoding.
    Swizzled(u8),
    /// One element for all lanes.
    Splat,
    /// Unsigned elements of this size.
    Narrow(Type),
}

pub const RESULT: usize = 0;
pub const SOURCES: [usize; 3] = [1, 2, 3];
pub const BASE: usize = 4;
pub const INDEX: usize = 5;
/// On IMCI. Where it is clear, a comparison gives false and any other operation the lanes of [`KEPT`].
pub const MASK: usize = 6;
pub const KEPT: usize = SOURCES[2];
pub const OPERANDS: usize = 7;

#[derive(Clone, Copy, Debug)]
pub struct Inst {
    pub opcode: Opcode,
    pub size: Type,
    /// The index, or a gather's offsets, are shifted left by this.
    pub shift: u8,
    pub reading: Reading,
    /// Of a run on IMCI: whether its address is a multiple of its length.
    pub is_aligned: bool,
    /// Of a load: whether it must happen once, where it stands.
    pub is_volatile: bool,
    /// The result, three sources, the base and index of an address, and a mask.
    pub operands: [Reg; OPERANDS],
    /// Where allocation put each.
    pub places: [Physical; OPERANDS],
    pub displacement: i32,
    pub imm: i64,
}

impl Inst {
    pub fn new(opcode: Opcode, size: Type, sources: &[Reg]) -> Self {
        let mut operands = [Reg::NONE; OPERANDS];
        operands[SOURCES[0]..][..sources.len()].copy_from_slice(sources);
        let (reading, places) = (Reading::Plain, [Physical::MEMORY; OPERANDS]);
        Self {
            opcode,
            size,
            shift: 0,
            reading,
            is_aligned: false,
            is_volatile: false,
            operands,
            places,
            displacement: 0,
            imm: 0,
        }
    }

    #[must_use]
    pub const fn with_imm(self, imm: i64) -> Self {
        Self { imm, ..self }
    }

    /// The position that a construct, jump or call refers to.
    pub const fn link(&self) -> usize {
        self.imm as usize
    }

    pub fn is_commutative(&self) -> bool {
        use Vector::*;
        match self.opcode {
            Opcode::Vector(op) => {
                matches!(op, Add | And | Or | Xor | Mul | UMulEven | SMulEven | UMin | UMax | SMin | SMax | FAdd | FMul)
                    || matches!(op, UMulHigh | SMulHigh | MultiplyAdd)
            }
            Opcode::Scalar(op) => matches!(op, Scalar::Add | Scalar::And | Scalar::Or | Scalar::Xor | Scalar::Mul),
            opcode => opcode == Opcode::CompareLanes(Comparison::Equal),
        }
    }

    /// The operands, as bits by position, of which any one may stay in memory.
    pub fn memory_operands(&self, target: Target) -> u8 {
        let [first, second, third] = SOURCES.map(|position| 1 << position);
        let binary = self.operands[SOURCES[1]] != Reg::NONE;
        let is_imci = target == Target::Imci;
        match self.opcode {
            _ if is_imci && (self.reading != Reading::Plain || self.operands.contains(&Reg::FETCHED)) => 0,
            Opcode::Fused { .. } if self.operands[MASK] != Reg::NONE => first | second,
            Opcode::Vector(Vector::Sub | Vector::FSub) if is_imci => first | second,
            // Decoders disagree on how far these reach into memory.
            Opcode::Vector(Vector::SToF | Vector::UToF | Vector::FToF) if is_imci && self.size == Type::B64 => 0,
            _ if binary && self.is_commutative() => first | second,
            Opcode::Vector(Vector::Shl | Vector::UShr | Vector::SShr | Vector::Rotate) if !binary => 0,
            Opcode::Vector(Vector::ToHalves | Vector::ToHalf | Vector::Truncate | Vector::HighHalf) => 0,
            Opcode::Vector(_) if !binary => first,
            Opcode::Vector(_) | Opcode::CompareLanes(_) | Opcode::Blend | Opcode::Scalar(Scalar::Sub) => second,
            Opcode::TestAll if !target.has_mask_registers() => second,
            Opcode::Fused { .. } => first | second | third,
            Opcode::Compare | Opcode::MoveIf(_) => first | second,
            Opcode::Splat => first,
            Opcode::Window => third,
            _ => 0,
        }
    }

    /// Whether its first source must be read from memory.
    pub fn reads_home(&self) -> bool {
        matches!(self.opcode, Opcode::GatherQuads | Opcode::SplatLane)
    }

    /// Whether its result is best put where [`KEPT`] is.
    pub fn updates_kept(&self) -> bool {
        let is_merged = self.operands[MASK] != Reg::NONE && self.operands[KEPT] != Reg::NONE;
        is_merged || self.opcode == Opcode::Vector(Vector::MultiplyAdd)
    }

    pub const fn sets_flags(&self) -> bool {
        matches!(self.opcode, Opcode::Compare | Opcode::TestAny | Opcode::TestAll)
    }

    /// Whether it is part of the control flow, rather than work.
    pub const fn is_structure(&self) -> bool {
        use Opcode::*;
        matches!(self.opcode, Function | Block | If { .. } | Loop | End | Jump | Repeat | Arg | Param | Return)
            || matches!(self.opcode, Call | CallIndirect | Poll)
    }

    pub fn touches_memory(&self) -> bool {
        self.operands[BASE] != Reg::NONE || self.opcode == Opcode::Window
    }

    pub fn changes_memory(&self) -> bool {
        self.touches_memory() && self.has_effect() && self.opcode != Opcode::Prefetch
    }

    /// Whether it must run even if nothing uses its result.
    pub fn has_effect(&self) -> bool {
        use Opcode::*;
        let kept = matches!(self.opcode, Param | LockedAdd | LockedExchange | LockedCompareExchange);
        kept || (self.operands[RESULT] == Reg::NONE && !self.sets_flags())
    }
}

/// A place that a move reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    In(Physical),
    HomeOf(Reg),
}

/// A copy that allocation inserts. It leaves the flags alone.
#[derive(Clone, Copy, Debug)]
pub struct Move {
    /// The position of the instruction that it precedes.
    pub before: u32,
    pub from: Location,
    pub to: Location,
}

/// A kernel's functions.
pub struct Code<'a> {
    pub target: Target,
    pub insts: List<'a, Inst>,
    pub regs: List<'a, RegInfo>,
    /// Whole vectors.
    pub constants: List<'a, u8>,
    /// In order. Empty until registers are allocated.
    pub moves: List<'a, Move>,
    /// Room for slots, below the frame.
    pub slot_bytes: u32,
}

impl Code<'_> {
    /// The positions of the `Arg`s before a jump, loop or repeat.
    pub fn args(&self, user: usize) -> core::ops::Range<usize> {
        user - self.insts[..user].iter().rev().take_while(|inst| inst.opcode == Opcode::Arg).count()..user
    }

    /// The positions of the `Param`s of a block or loop.
    pub fn params(&self, owner: usize) -> core::ops::Range<usize> {
        let start = 1 + if self.insts[owner].opcode == Opcode::Block { self.insts[owner].link() } else { owner };
        start..start + self.insts[start..].iter().take_while(|inst| inst.opcode == Opcode::Param).count()
    }
}
