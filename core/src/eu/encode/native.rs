//! One instruction as the hardware has it.

use crate::eu::machine::{Alu, Condition, GRF, Label, Math, Predicate, Ty, Unit};

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Special {
    Null = 0x00,
    Address = 0x10,
    Accumulator = 0x20,
    Flag0 = 0x30,
    Flag1 = 0x31,
    Control = 0x80,
    Notification = 0x90,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Storage {
    /// The byte of the register file.
    General(u32),
    Special(Special),
    Immediate(u32),
    /// Where the address register points: once, or with `true` for each lane.
    Indirect(bool),
}

/// Rows of `width` elements. A destination has only the horizontal stride.
#[derive(Clone, Copy)]
pub(super) struct Region {
    pub storage: Storage,
    pub ty: Ty,
    pub vertical: u8,
    pub width: u8,
    pub horizontal: u8,
    pub negate: bool,
    pub absolute: bool,
}

impl Region {
    pub const NULL: Self = Self::special(Special::Null, Ty::UD);

    pub const fn scalar(storage: Storage, ty: Ty) -> Self {
        Self { storage, ty, vertical: 0, width: 1, horizontal: 0, negate: false, absolute: false }
    }

    pub const fn special(register: Special, ty: Ty) -> Self {
        Self::scalar(Storage::Special(register), ty)
    }

    pub const fn immediate(bits: u32, ty: Ty) -> Self {
        Self::scalar(Storage::Immediate(bits), ty)
    }

    /// The words of a register.
    pub const fn register(number: u32) -> Self {
        Self::scalar(Storage::General(number * GRF), Ty::UD).packed()
    }

    pub const fn packed(self) -> Self {
        Self { vertical: 8, width: 8, horizontal: 1, ..self }
    }

    pub const fn is_scalar(&self) -> bool {
        self.vertical == 0 && self.horizontal == 0
    }
}

#[derive(Clone, Copy)]
pub(super) struct Send {
    pub unit: Unit,
    /// With the lengths of the reply and the first source. `None` where the address register has it.
    pub descriptor: Option<u32>,
    pub second_length: u8,
    pub ends_thread: bool,
}

impl Send {
    pub const fn is_split(&self) -> bool {
        self.second_length != 0 || self.descriptor.is_none()
    }
}

/// A place in the code.
#[derive(Clone, Copy)]
pub(super) enum Spot {
    Label(Label),
    /// The instruction after this one.
    Next,
}

#[derive(Clone, Copy)]
pub(super) enum Form {
    Alu(Alu),
    Math(Math),
    Send(Send),
    Wait,
    /// Moves the whole thread: to a label, or else by the distance in its source.
    Jump(Option<Label>),
    /// Forward, the lanes whose predicate fails go to `target`; backward, those whose predicate holds. A thread that is
    /// left with no active lane goes to `join`.
    Goto {
        join: Label,
        target: Label,
        is_backward: bool,
    },
    /// Wakes the lanes that wait here. With none active still, the thread goes on to this.
    Join(Spot),
    /// A move of the distance between two labels.
    Distance {
        from: Label,
        to: Label,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Native {
    pub form: Form,
    pub dst: Region,
    pub sources: [Region; 3],
    pub source_count: u8,
    pub lanes: u8,
    pub first_lane: u8,
    pub is_masked: bool,
    pub saturate: bool,
    pub writes_accumulator: bool,
    /// Lets the pipeline drain, as a write to a control register needs.
    pub switches: bool,
    pub predicate: Option<Predicate>,
    pub condition: Option<(Condition, u8)>,
}

impl Native {
    /// One that ignores the execution mask.
    pub fn new<const N: usize>(form: Form, lanes: u8, dst: Region, operands: [Region; N]) -> Self {
        let mut sources = [Region::NULL; 3];
        sources[..N].copy_from_slice(&operands);
        Self {
            form,
            dst,
            sources,
            source_count: N as u8,
            lanes,
            first_lane: 0,
            is_masked: false,
            saturate: false,
            writes_accumulator: false,
            switches: false,
            predicate: None,
            condition: None,
        }
    }

    pub fn bare(form: Form) -> Self {
        Self::new(form, 1, Region::NULL, [])
    }

    pub fn sources(&self) -> &[Region] {
        &self.sources[..usize::from(self.source_count)]
    }

    pub fn flag(&self) -> u8 {
        self.predicate.map(|predicate| predicate.flag).or(self.condition.map(|(_, flag)| flag)).unwrap_or(0)
    }
}
