//! Machine code over virtual registers.
//!
//! An instruction covers all the lanes of a thread, and the encoder cuts it into pieces that the hardware takes.
//! The code is in the order in which a thread passes through it, so a stretch of it covers all that lanes which
//! wait may need.

use core::ops::{Index, IndexMut, Range};

use crate::abi::gen9::{Part, REGISTER_BYTES};
use crate::storage::{Arena, Exhausted, List};

pub const GRF: u32 = REGISTER_BYTES as u32;
/// The last register is kept for the messages that the encoder builds.
pub const SPARE_REGISTER: u32 = 127;
/// Homes from here on are in scratch memory.
pub const FILE_BYTES: u32 = 128 * GRF;
/// No message has more lanes.
pub const MESSAGE_LANES: u8 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ty {
    UD,
    D,
    UW,
    W,
    UB,
    B,
    UQ,
    Q,
    HF,
    F,
    DF,
}

impl Ty {
    pub const fn bytes(self) -> u32 {
        match self {
            Self::UB | Self::B => 1,
            Self::UW | Self::W | Self::HF => 2,
            Self::UD | Self::D | Self::F => 4,
            Self::UQ | Self::Q | Self::DF => 8,
        }
    }

    pub const fn is_signed_integer(self) -> bool {
        matches!(self, Self::B | Self::W | Self::D | Self::Q)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reg(pub u32);

impl Reg {
    /// `r0`
    pub const HEADER: Self = Self(0);

    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    /// Written on the ways to this label.
    Param(Label),
    /// Has its content and its home when the thread starts.
    Pushed,
    /// Passes something between functions, and so stays in scratch memory.
    Linkage,
    /// Holds a spilled register for a moment, and is never spilled itself.
    Fleeting,
}

/// A virtual register. Each of its parts holds all that it has for `part_lanes` lanes, as a message lays it out.
#[derive(Clone, Copy, Debug)]
pub struct Register {
    pub kind: Kind,
    pub part_bytes: u16,
    pub parts: u8,
    pub part_lanes: u8,
    pub is_needed: bool,
    pub is_spilled: bool,
    /// Its first byte in the register file, or past [`FILE_BYTES`] in scratch memory.
    pub home: u32,
}

impl Register {
    /// One with a single part.
    pub const fn of(bytes: u32) -> Self {
        let (kind, part_bytes) = (Kind::Plain, bytes as u16);
        Self { kind, part_bytes, parts: 1, part_lanes: u8::MAX, is_needed: false, is_spilled: false, home: 0 }
    }

    pub const fn bytes(&self) -> u32 {
        self.part_bytes as u32 * self.parts as u32
    }

    pub const fn is_scalar(&self) -> bool {
        self.bytes() < GRF
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Null,
    Reg(Reg),
    Immediate(u32),
    Flag(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    pub place: Place,
    /// Bytes from the start of each part, or for a scalar from the start of the register.
    pub offset: u16,
    pub ty: Ty,
    /// Elements from one lane to the next; zero for a scalar.
    pub stride: u8,
    /// Neighbouring lanes that read one element.
    pub repeat: u8,
    pub negate: bool,
    pub absolute: bool,
}

impl Operand {
    pub const NONE: Self = Self::scalar(Place::Null, Ty::UD);

    pub const fn scalar(place: Place, ty: Ty) -> Self {
        Self { place, offset: 0, ty, stride: 0, repeat: 1, negate: false, absolute: false }
    }

    pub const fn vector(place: Place, ty: Ty) -> Self {
        Self { stride: 1, ..Self::scalar(place, ty) }
    }

    pub const fn immediate(bits: u32, ty: Ty) -> Self {
        Self::scalar(Place::Immediate(bits), ty)
    }

    pub const fn reg(self) -> Option<Reg> {
        if let Place::Reg(reg) = self.place { Some(reg) } else { None }
    }

    pub const fn is_immediate(self) -> bool {
        matches!(self.place, Place::Immediate(_))
    }

    pub const fn is_scalar(self) -> bool {
        self.stride == 0
    }

    /// The same bits as another type of the same size.
    pub const fn as_ty(self, ty: Ty) -> Self {
        Self { ty, ..self }
    }

    /// Piece number `position` of each element, as a smaller type.
    pub const fn piece(self, ty: Ty, position: u32) -> Self {
        let stride = self.stride * (self.ty.bytes() / ty.bytes()) as u8;
        Self { ty, stride, ..self.moved(position * ty.bytes()) }
    }

    pub const fn moved(self, bytes: u32) -> Self {
        Self { offset: self.offset + bytes as u16, ..self }
    }

    pub const fn with_stride(self, stride: u8) -> Self {
        Self { stride, ..self }
    }

    pub const fn negated(self) -> Self {
        match (self.place, self.ty) {
            (Place::Immediate(bits), ty @ (Ty::F | Ty::HF)) => Self::immediate(bits ^ 1 << (8 * ty.bytes() - 1), ty),
            (Place::Immediate(bits), ty) => Self::immediate(bits.wrapping_neg(), ty),
            _ => Self { negate: !self.negate, ..self },
        }
    }

    /// Bytes from the first lane's element to the end of the last one's.
    pub const fn span(self, lanes: u32) -> u32 {
        ((lanes - 1) / self.repeat as u32 * self.stride as u32 + 1) * self.ty.bytes()
    }
}

/// An instruction of the hardware's, with its opcode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Alu {
    Mov = 1,
    Sel = 2,
    Not = 4,
    And = 5,
    Or = 6,
    Xor = 7,
    Shr = 8,
    Shl = 9,
    Asr = 12,
    Cmp = 16,
    Bfrev = 23,
    Bfe = 24,
    Bfi2 = 26,
    Add = 64,
    Mul = 65,
    Rndu = 68,
    Rndd = 69,
    Rnde = 70,
    Rndz = 71,
    Mach = 73,
    Lzd = 74,
    Fbl = 76,
    Cbit = 77,
    Mad = 91,
}

impl Alu {
    pub const fn has_three_sources(self) -> bool {
        matches!(self, Self::Bfe | Self::Bfi2 | Self::Mad)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Math {
    Inv = 1,
    Log = 2,
    Exp = 3,
    Sqt = 4,
    Rsqt = 5,
    Sin = 6,
    Cos = 7,
    Iqot = 12,
    Irem = 13,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Condition {
    Eq = 1,
    Ne = 2,
    Gt = 3,
    Ge = 4,
    Lt = 5,
    Le = 6,
}

impl Condition {
    /// For the operands the other way round.
    pub const fn swapped(self) -> Self {
        match self {
            Self::Gt => Self::Lt,
            Self::Ge => Self::Le,
            Self::Lt => Self::Gt,
            Self::Le => Self::Ge,
            same => same,
        }
    }

    /// Holds where this does not, if no operand is a NaN.
    pub const fn opposite(self) -> Self {
        match self {
            Self::Eq => Self::Ne,
            Self::Ne => Self::Eq,
            Self::Gt => Self::Le,
            Self::Ge => Self::Lt,
            Self::Lt => Self::Ge,
            Self::Le => Self::Gt,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Predicate {
    pub flag: u8,
    pub inverted: bool,
}

impl Predicate {
    pub const fn inverted_if(self, invert: bool) -> Self {
        Self { inverted: self.inverted != invert, ..self }
    }
}

/// A shared function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Unit {
    Gateway = 3,
    Spawner = 7,
    Data0 = 10,
    Data1 = 12,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message {
    /// The descriptor without the lengths.
    pub control: u32,
    pub unit: Unit,
    /// Of one message.
    pub lanes: u8,
    /// Registers of one message's response, addresses and data.
    pub lengths: [u8; 3],
    /// Whether it must happen, and in its turn.
    pub has_effect: bool,
    pub is_shared: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(pub u32);

#[derive(Clone, Copy)]
pub struct LabelInfo {
    /// The end of the construct around the one that this label ends.
    pub outer: Option<Label>,
    /// Whether lanes come here apart, by `goto`.
    pub diverges: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opcode {
    Alu(Alu),
    Math(Math),
    /// A move to a parameter. Neighbouring copies happen at once.
    Copy,
    MulHigh,
    /// Each lane reads the first source at the byte that the second names.
    Shuffle,
    /// Sources: addresses, data, and the surface's entry if the message lacks it.
    Send(Message),
    /// Copies this many registers between the register file and a spilled register.
    Fill(u8),
    Spill(u8),

    /// From here on: what nothing moves across.
    KeepDenormals,
    /// Waits for the accesses to the memory of this entry. The destination takes the reply.
    Fence(u8),
    /// The source is the message.
    Barrier,
    Label(Label),
    Loop(Label),
    /// Ends a loop. With a predicate, the other lanes go on to `exit`, which follows.
    Repeat {
        head: Label,
        exit: Option<Label>,
    },
    /// The predicate's lanes go to `target`. If they `all` do, there need be none. `within` ends the construct around.
    Branch {
        target: Label,
        within: Label,
        all: bool,
    },
    /// Gives the distance from the end of a function to where it returns.
    Link {
        from: Label,
        to: Label,
    },
    Call(Label),
    /// The source is the link.
    Return,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Inst {
    pub op: Opcode,
    pub dst: Operand,
    pub sources: [Operand; 3],
    pub lanes: u8,
    /// Whether it leaves alone the lanes that are not active.
    pub is_masked: bool,
    pub saturate: bool,
    pub predicate: Option<Predicate>,
    /// With the flag that takes the outcome, except in a `sel`.
    pub condition: Option<(Condition, u8)>,
}

impl Inst {
    /// One that runs once for the thread.
    pub fn new<const N: usize>(op: Opcode, dst: Operand, operands: [Operand; N]) -> Self {
        let mut sources = [Operand::NONE; 3];
        sources[..N].copy_from_slice(&operands);
        Self { op, dst, sources, lanes: 1, is_masked: false, saturate: false, predicate: None, condition: None }
    }

    pub fn bare(op: Opcode) -> Self {
        Self::new(op, Operand::NONE, [])
    }

    pub const fn is_fixed(&self) -> bool {
        use Opcode::*;
        !matches!(self.op, Alu(_) | Math(_) | Copy | MulHigh | Shuffle | Send(_) | Fill(_) | Spill(_))
    }

    pub const fn has_effect(&self) -> bool {
        self.is_fixed() || matches!(self.op, Opcode::Send(Message { has_effect: true, .. }))
    }

    pub fn reads(&self) -> impl Iterator<Item = Reg> {
        self.sources.iter().filter_map(|source| source.reg())
    }

    pub fn regs(&self) -> impl Iterator<Item = Reg> {
        self.reads().chain(self.dst.reg())
    }

    pub fn regs_mut(&mut self) -> impl Iterator<Item = &mut Reg> {
        self.sources.iter_mut().chain([&mut self.dst]).filter_map(|operand| match &mut operand.place {
            Place::Reg(reg) => Some(reg),
            _ => None,
        })
    }

    /// A bit for each flag register.
    pub fn flags_read(&self) -> u8 {
        let named = if let Place::Flag(flag) = self.sources[0].place { 1 << flag } else { 0 };
        named | self.predicate.map_or(0, |predicate| 1 << predicate.flag)
    }

    pub fn flags_written(&self) -> u8 {
        match (self.dst.place, self.condition) {
            (Place::Flag(flag), _) => 1 << flag,
            (_, Some((_, flag))) if self.op != Opcode::Alu(Alu::Sel) => 1 << flag,
            _ => 0,
        }
    }
}

/// Running out of room is remembered, and reported by [`Code::status`].
pub struct Code<'a> {
    pub part: Part,
    pub lanes: u8,
    pub insts: List<'a, Inst>,
    /// Where a pass that adds instructions writes them, before it swaps the two lists.
    pub spare: List<'a, Inst>,
    pub regs: List<'a, Register>,
    pub labels: List<'a, LabelInfo>,
    pub spill_bytes: u32,
    failure: Option<Exhausted>,
}

impl<'a> Code<'a> {
    /// Takes about two thirds of the arena.
    pub fn new(part: Part, lanes: u32, arena: &mut Arena<'a>) -> Result<Self, Exhausted> {
        let capacity = arena.remaining() / 4 / size_of::<Inst>();
        let mut regs = arena.list(2 * capacity, "virtual registers")?;
        regs.push(Register { kind: Kind::Pushed, is_needed: true, ..Register::of(GRF) })?;
        Ok(Self {
            part,
            lanes: lanes as u8,
            insts: arena.list(capacity, "machine instructions")?,
            spare: arena.list(capacity, "machine instructions")?,
            regs,
            labels: arena.list(capacity, "labels")?,
            spill_bytes: 0,
            failure: None,
        })
    }

    pub fn status(&self) -> Result<(), Exhausted> {
        self.failure.map_or(Ok(()), Err)
    }

    pub fn push(&mut self, inst: Inst) {
        self.failure = self.insts.push(inst).err().or(self.failure);
    }

    pub fn add_register(&mut self, register: Register) -> Reg {
        self.failure = self.regs.push(register).err().or(self.failure);
        Reg(self.regs.len() as u32 - 1)
    }

    pub fn add_label(&mut self, outer: Option<Label>, diverges: bool) -> Label {
        self.failure = self.labels.push(LabelInfo { outer, diverges }).err().or(self.failure);
        Label(self.labels.len() as u32 - 1)
    }

    /// Starts to write the instructions anew. The old ones are in `spare`.
    pub fn start_rewriting(&mut self) -> Range<usize> {
        core::mem::swap(&mut self.insts, &mut self.spare);
        self.insts.clear();
        0..self.spare.len()
    }

    /// Ends a pass that gathered the instructions to keep at the end of the list.
    pub fn keep_from(&mut self, first: usize) {
        self.insts.copy_within(first.., 0);
        self.insts.truncate(self.insts.len() - first);
    }

    /// The position of each label.
    pub fn find_labels<'s>(&self, arena: &mut Arena<'s>) -> Result<&'s [u32], Exhausted> {
        let positions = arena.slice(self.labels.len(), 0, "labels")?;
        for (position, inst) in self.insts.iter().enumerate() {
            if let Opcode::Label(label) | Opcode::Loop(label) = inst.op {
                positions[label.0 as usize] = position as u32;
            }
        }
        Ok(positions)
    }

    /// Bytes from the start of its register to what `operand` has for `lane`.
    pub fn lane_offset(&self, operand: Operand, lane: u32) -> u32 {
        let Some(register) = operand.reg().map(|reg| &self[reg]).filter(|_| !operand.is_scalar()) else {
            return operand.offset.into();
        };
        let (part, within) = (lane / u32::from(register.part_lanes), lane % u32::from(register.part_lanes));
        let element = within / u32::from(operand.repeat) * u32::from(operand.stride);
        part * u32::from(register.part_bytes) + u32::from(operand.offset) + element * operand.ty.bytes()
    }
}

impl Index<Reg> for Code<'_> {
    type Output = Register;

    fn index(&self, reg: Reg) -> &Register {
        &self.regs[reg.index()]
    }
}

impl IndexMut<Reg> for Code<'_> {
    fn index_mut(&mut self, reg: Reg) -> &mut Register {
        &mut self.regs[reg.index()]
    }
}

impl Index<Label> for Code<'_> {
    type Output = LabelInfo;

    fn index(&self, label: Label) -> &LabelInfo {
        &self.labels[label.0 as usize]
    }
}
