//! Instructions: their encoding, their decoded form and the rules that they must keep.

mod compaction;
mod decode;
mod opcode;
mod rules;

use std::fmt;

pub(crate) use decode::{decode, encoded_bytes};
pub(crate) use opcode::{Function, Opcode};
pub(crate) use rules::check;

pub(crate) const REGISTER_BYTES: usize = 32;
pub(crate) const REGISTERS: usize = 128;

/// A broken rule, in words.
pub(crate) type Rule = String;

/// Leaves the function with the rule unless the condition holds.
macro_rules! require {
    ($condition:expr, $($rule:tt)+) => {
        if !$condition {
            return Err(format!($($rule)+));
        }
    };
}
pub(crate) use require;

/// Bits `high` down to `low` of a word.
pub(crate) fn field(word: impl Into<u128>, high: u32, low: u32) -> u32 {
    (word.into() >> low & ((1 << (high - low + 1)) - 1)) as u32
}

/// A mask of the lowest `count` lanes.
pub(crate) fn low_lanes(count: usize) -> u32 {
    ((1u64 << count) - 1) as u32
}

/// The lanes of a mask, lowest first.
pub(crate) fn lanes_of(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// The type of an element, by its name in Intel's assembly language.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Type {
    Ub,
    B,
    Uw,
    W,
    #[default]
    Ud,
    D,
    Uq,
    Q,
    Hf,
    F,
    Df,
}

impl Type {
    pub(crate) fn bytes(self) -> usize {
        match self {
            Type::Ub | Type::B => 1,
            Type::Uw | Type::W | Type::Hf => 2,
            Type::Ud | Type::D | Type::F => 4,
            Type::Uq | Type::Q | Type::Df => 8,
        }
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, Type::Hf | Type::F | Type::Df)
    }

    pub(crate) fn is_signed(self) -> bool {
        matches!(self, Type::B | Type::W | Type::D | Type::Q)
    }

    pub(crate) fn is_dword(self) -> bool {
        matches!(self, Type::Ud | Type::D)
    }

    /// The integer that the low bits stand for.
    pub(crate) fn widen(self, bits: u64) -> i128 {
        let spare = 64 - 8 * self.bytes();
        if self.is_signed() { ((bits << spare) as i64 >> spare).into() } else { (bits << spare >> spare).into() }
    }

    /// The nearest integer that the type holds.
    pub(crate) fn clamp(self, value: i128) -> i128 {
        let limit = 1i128 << (8 * self.bytes() - usize::from(self.is_signed()));
        value.clamp(if self.is_signed() { -limit } else { 0 }, limit - 1)
    }
}

/// Where an operand is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Place {
    #[default]
    Null,
    General,
    /// General registers, at a word of a0 plus a displacement.
    Indirect {
        word: usize,
        displacement: i32,
        address_per_row: bool,
    },
    Immediate(u64),
    /// Eight four-bit integers, or four eight-bit floats.
    Vector(u32),
    Address,
    Accumulator,
    Flag,
    ChannelEnable,
    State,
    Control,
    Notification,
    InstructionPointer,
    Timestamp,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Operand {
    pub(crate) place: Place,
    pub(crate) ty: Type,
    /// The first element's byte in its register file.
    pub(crate) start: usize,
    /// Elements from one row to the next.
    pub(crate) vertical: usize,
    /// Elements in a row: a power of two.
    pub(crate) width: usize,
    /// Elements from one lane to the next in a row.
    pub(crate) horizontal: usize,
    /// Align16's choice among the four elements of a row.
    pub(crate) swizzle: Option<u32>,
    pub(crate) negate: bool,
    pub(crate) absolute: bool,
}

impl Operand {
    /// The byte of a lane's element in the register file.
    pub(crate) fn offset(&self, lane: usize) -> usize {
        let (row, column) = (lane >> self.width.trailing_zeros(), lane & (self.width - 1));
        match self.swizzle {
            None => self.start + (row * self.vertical + column * self.horizontal) * self.ty.bytes(),
            // Swizzles pick dwords even among 64-bit elements.
            Some(swizzle) if self.ty.bytes() == 8 => {
                self.start + lane / 2 * self.vertical.min(2) * 8 + (swizzle >> (lane % 2 * 4) & 3) as usize * 4
            }
            Some(swizzle) => {
                self.start + (row * self.vertical + (swizzle >> (2 * column) & 3) as usize) * self.ty.bytes()
            }
        }
    }

    /// How many registers the first `lanes` elements touch.
    pub(crate) fn registers(&self, lanes: usize) -> usize {
        let last = (0..lanes).map(|lane| self.offset(lane)).max().unwrap_or(self.start);
        last / REGISTER_BYTES - self.start / REGISTER_BYTES + 1
    }

    pub(crate) fn is_scalar(&self) -> bool {
        (self.vertical, self.width, self.horizontal) == (0, 1, 0)
    }

    pub(crate) fn is_constant(&self) -> bool {
        matches!(self.place, Place::Immediate(_) | Place::Vector(_))
    }

    pub(crate) fn is_indirect(&self) -> bool {
        matches!(self.place, Place::Indirect { .. })
    }

    pub(crate) fn is_modified(&self) -> bool {
        self.negate || self.absolute
    }

    /// The bits of a lane of an immediate.
    pub(crate) fn constant(&self, lane: usize) -> Option<u64> {
        match (self.place, self.ty) {
            (Place::Immediate(bits), _) => Some(bits),
            (Place::Vector(bits), Type::F) => {
                let byte = bits >> (lane % 4 * 8) & 0xff;
                let magnitude = if byte & 0x7f == 0 { 0 } else { ((byte & 0x7f) << 19) + (124 << 23) };
                Some((byte >> 7 << 31 | magnitude).into())
            }
            (Place::Vector(bits), Type::W) => Some(((bits << (28 - lane % 8 * 4)) as i32 >> 28) as u64),
            (Place::Vector(bits), _) => Some((bits >> (lane % 8 * 4) & 0xf).into()),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Condition {
    Equal,
    NotEqual,
    Greater,
    GreaterOrEqual,
    Less,
    LessOrEqual,
    Overflow,
    Unordered,
}

impl Condition {
    #[inline(always)]
    pub(crate) fn holds<T: PartialOrd>(self, left: T, right: T) -> bool {
        match self {
            Condition::Equal => left == right,
            Condition::NotEqual => left != right,
            Condition::Greater => left > right,
            Condition::GreaterOrEqual => left >= right,
            Condition::Less => left < right,
            Condition::LessOrEqual => left <= right,
            Condition::Overflow => false,
            Condition::Unordered => left.partial_cmp(&right).is_none(),
        }
    }
}

/// How flag bits become a lane's predicate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Predicate {
    Always,
    PerLane,
    /// The lane's bit in either flag register.
    AnyRegister,
    AllRegisters,
    /// Any bit of the aligned run of this many that holds the lane's.
    AnyOf(u8),
    AllOf(u8),
}

/// Which lanes an instruction has, and which flag bits go with them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lanes {
    pub(crate) count: u8,
    /// The thread's lane that is the instruction's first.
    pub(crate) first: u8,
    /// The lanes that exist and that Align16's write mask lets through.
    pub(crate) written: u32,
    pub(crate) no_mask: bool,
    pub(crate) predicate: Predicate,
    pub(crate) inverted: bool,
    /// The first lane's bit, counting from f0.0 to f1.1.
    pub(crate) flag_bit: u8,
}

/// A descriptor of a message.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Descriptor {
    Immediate(u32),
    /// This dword of a0.
    Address(usize),
}

/// What `send` and `sends` have beyond a destination and payloads.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Envelope {
    pub(crate) shared_function: u32,
    pub(crate) descriptor: Descriptor,
    pub(crate) extended: Descriptor,
    pub(crate) end_of_thread: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Instruction {
    pub(crate) opcode: Opcode,
    pub(crate) lanes: Lanes,
    pub(crate) align16: bool,
    pub(crate) saturate: bool,
    pub(crate) condition: Option<Condition>,
    pub(crate) function: Option<Function>,
    pub(crate) writes_accumulator: bool,
    /// Gen11 changed the meaning of `goto` and `mach`.
    pub(crate) gen11: bool,
    pub(crate) controls_dependencies: bool,
    pub(crate) switches_thread: bool,
    pub(crate) destination: Operand,
    pub(crate) operands: [Operand; 3],
    pub(crate) source_count: usize,
    /// Bytes to where a branch goes when it has no lane left.
    pub(crate) jip: i32,
    /// Bytes to where the lanes that take a branch go on.
    pub(crate) uip: i32,
    pub(crate) envelope: Option<Envelope>,
}

impl Instruction {
    pub(crate) fn sources(&self) -> &[Operand] {
        &self.operands[..self.source_count]
    }

    /// The sources and the destination.
    pub(crate) fn all_operands(&self) -> impl Iterator<Item = &Operand> {
        self.sources().iter().chain([&self.destination])
    }

    pub(crate) fn size(&self) -> usize {
        self.lanes.count.into()
    }

    /// Whether it copies bits without looking at them.
    pub(crate) fn is_raw(&self) -> bool {
        let ty = self.destination.ty;
        let alike = |source: &Operand| {
            source.ty == ty || !source.ty.is_float() && !ty.is_float() && source.ty.bytes() == ty.bytes()
        };
        (self.opcode == Opcode::Mov || self.opcode == Opcode::Sel && self.condition.is_none())
            && !self.saturate
            && self.sources().iter().all(|source| alike(source) && !source.is_modified())
    }

    /// The bytes of an element while it is computed.
    pub(crate) fn execution_bytes(&self) -> usize {
        self.sources().iter().map(|source| source.ty.bytes()).fold(2, usize::max)
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", if self.negate { "-" } else { "" }, if self.absolute { "(abs)" } else { "" })?;
        let element = self.start % REGISTER_BYTES / self.ty.bytes();
        match self.place {
            Place::Null => write!(formatter, "null")?,
            Place::General => write!(formatter, "r{}.{element}", self.start / REGISTER_BYTES)?,
            Place::Indirect { word, displacement, .. } => write!(formatter, "r[a0.{word},{displacement}]")?,
            Place::Immediate(bits) => write!(formatter, "{bits:#x}")?,
            Place::Vector(bits) => write!(formatter, "vector({bits:#x})")?,
            place => write!(formatter, "{place:?}.{}", self.start / self.ty.bytes())?,
        }
        if self.width == 32 {
            write!(formatter, "<{}>", self.horizontal)?;
        } else if !self.is_constant() {
            write!(formatter, "<{};{},{}>", self.vertical, self.width, self.horizontal)?;
        }
        write!(formatter, ":{:?}", self.ty)
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = format!("{}{:?}", if self.lanes.no_mask { "(W) " } else { "" }, self.opcode);
        text.extend(self.function.map(|function| format!(".{function:?}")));
        text.extend(self.condition.map(|condition| format!(".{condition:?}")));
        text += &format!(" ({}|M{})", self.lanes.count, self.lanes.first);
        if self.opcode.is_branch() {
            text += &format!(" jip {} uip {}", self.jip, self.uip);
        } else {
            text.extend([&self.destination].into_iter().chain(self.sources()).map(|operand| format!(" {operand}")));
        }
        if let Some(Envelope { shared_function, descriptor: Descriptor::Immediate(descriptor), .. }) = self.envelope {
            text += &format!(" {shared_function:#x} {descriptor:#010x}");
        }
        formatter.write_str(&text.to_lowercase())
    }
}
