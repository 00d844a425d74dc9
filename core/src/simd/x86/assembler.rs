//! x86-64's instruction formats: prefixes, operands and labels.

use crate::storage::{Arena, Exhausted, List};

/// A place in the code, known once it is bound.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Label(pub u32);

/// The operand that the ModRM byte's `rm` field names. Registers are numbered within their file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operand {
    Register(u8),
    /// The index is shifted left by its second number.
    Memory {
        base: u8,
        index: Option<(u8, u8)>,
        displacement: i32,
    },
    /// This many bytes past a label.
    Near(Label, i32),
}

impl Operand {
    pub const fn at(base: u8, displacement: i32) -> Self {
        Self::Memory { base, index: None, displacement }
    }

    pub const fn indexed(base: u8, index: u8, displacement: i32) -> Self {
        Self::Memory { base, index: Some((index, 0)), displacement }
    }

    /// Memory this much further on.
    #[must_use]
    pub const fn displaced(self, bytes: i32) -> Self {
        match self {
            Self::Register(_) => self,
            Self::Memory { base, index, displacement } => {
                Self::Memory { base, index, displacement: displacement.wrapping_add(bytes) }
            }
            Self::Near(label, offset) => Self::Near(label, offset + bytes),
        }
    }

    /// Bit 3 of the index and of the base or register, as REX.X and REX.B. Bit 4 of a register is X in EVEX.
    const fn extension(self) -> u8 {
        match self {
            Self::Register(number) => number >> 3,
            Self::Memory { base, index: Some((index, _)), .. } => (index >> 2 & 2) | base >> 3,
            Self::Memory { base, .. } => base >> 3,
            Self::Near(..) => 0,
        }
    }
}

/// An opcode under a VEX, EVEX or MVEX prefix.
#[derive(Clone, Copy)]
pub struct Form {
    /// 0 for none, then 66, F3, F2.
    pub prefix: u8,
    /// 1 for 0F, then 0F38, 0F3A.
    pub map: u8,
    pub opcode: u8,
    pub w: bool,
}

/// The operands of a VEX, EVEX or MVEX instruction.
#[derive(Clone, Copy)]
pub struct Operands {
    pub reg: u8,
    pub vvvv: u8,
    pub rm: Operand,
    pub imm: Option<u8>,
    /// Bytes of the widest register.
    pub length: u32,
    /// Bytes of memory that it reaches, by which EVEX and MVEX scale short displacements.
    pub reached: u32,
    pub mask: u8,
    /// MVEX's swizzle of a register, or its conversion of memory.
    pub modifier: u8,
}

impl Operands {
    /// For an instruction on general or mask registers.
    pub const fn scalar(reg: u8, vvvv: u8, rm: Operand) -> Self {
        Self { reg, vvvv, rm, imm: None, length: 0, reached: 1, mask: 0, modifier: 0 }
    }
}

#[derive(Clone, Copy)]
struct Fixup {
    /// Where the 32-bit distance goes. It already holds what must be added to it.
    at: u32,
    label: Label,
}

pub struct Assembler<'a, 's> {
    pub bytes: List<'a, u8>,
    pub instructions: u32,
    labels: List<'s, u32>,
    fixups: List<'s, Fixup>,
    /// The latest jump and where it ends, unless a label has been bound since.
    last_jump: Option<(Label, usize)>,
    failure: Option<Exhausted>,
}

const UNBOUND: u32 = u32::MAX;
const JUMP_BYTES: usize = 5;

impl<'a, 's> Assembler<'a, 's> {
    /// Labels below `reserved` exist from the start.
    pub fn new(bytes: List<'a, u8>, reserved: usize, arena: &mut Arena<'s>) -> Result<Self, Exhausted> {
        let mut labels = arena.list(reserved + bytes.capacity() / 4, "labels")?;
        labels.resize(reserved, UNBOUND)?;
        let fixups = arena.list(bytes.capacity() / 4, "labels")?;
        Ok(Self { bytes, instructions: 0, labels, fixups, last_jump: None, failure: None })
    }

    pub fn finish(mut self) -> Result<&'a [u8], Exhausted> {
        self.failure.map_or(Ok(()), Err)?;
        for &Fixup { at, label } in self.fixups.iter() {
            let field = self.bytes[at as usize..].first_chunk_mut().expect("a fixup is inside the code");
            let distance = self.labels[label.0 as usize].wrapping_sub(at + 4);
            *field = u32::from_le_bytes(*field).wrapping_add(distance).to_le_bytes();
        }
        Ok(self.bytes.into_slice())
    }

    fn note(&mut self, outcome: Result<(), Exhausted>) {
        self.failure = self.failure.or(outcome.err());
    }

    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) {
        if let Err(failure) = self.bytes.extend_from_slice(bytes) {
            self.failure = Some(failure);
        }
    }

    /// A whole instruction, or its start.
    #[inline]
    pub fn op(&mut self, bytes: &[u8]) {
        self.instructions += 1;
        self.raw(bytes);
    }

    pub fn new_label(&mut self) -> Label {
        let outcome = self.labels.push(UNBOUND);
        self.note(outcome);
        Label(self.labels.len() as u32 - 1)
    }

    pub fn bind(&mut self, label: Label) {
        if self.last_jump.take() == Some((label, self.bytes.len())) && self.failure.is_none() {
            self.bytes.truncate(self.bytes.len() - JUMP_BYTES);
            self.fixups.pop();
            self.instructions -= 1;
        }
        self.labels[label.0 as usize] = self.bytes.len() as u32;
    }

    /// Pads with instructions that do nothing.
    pub fn align(&mut self, alignment: usize) {
        const NOPS: [&[u8]; 8] = [
            &[0x90],
            &[0x66, 0x90],
            &[0x0f, 0x1f, 0],
            &[0x0f, 0x1f, 0x40, 0],
            &[0x0f, 0x1f, 0x44, 0, 0],
            &[0x66, 0x0f, 0x1f, 0x44, 0, 0],
            &[0x0f, 0x1f, 0x80, 0, 0, 0, 0],
            &[0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
        ];
        let mut missing = self.bytes.len().wrapping_neg() % alignment;
        while missing > 0 {
            let nop = NOPS[missing.min(NOPS.len()) - 1];
            self.raw(nop);
            missing -= nop.len();
        }
    }

    fn distance(&mut self, label: Label, added: i32) {
        let outcome = self.fixups.push(Fixup { at: self.bytes.len() as u32, label });
        self.note(outcome);
        self.raw(&added.to_le_bytes());
    }

    /// The one-byte distance back to a label from the end of a two-byte instruction.
    fn short_distance(&self, label: Label) -> Option<u8> {
        let bound = Some(self.labels[label.0 as usize]).filter(|&at| at != UNBOUND)?;
        i8::try_from(i64::from(bound) - self.bytes.len() as i64 - 2).ok().map(|distance| distance as u8)
    }

    pub fn jump(&mut self, label: Label) {
        if let Some(distance) = self.short_distance(label) {
            return self.op(&[0xeb, distance]);
        }
        self.op(&[0xe9]);
        self.distance(label, 0);
        self.last_jump = Some((label, self.bytes.len()));
    }

    pub fn jump_if(&mut self, condition: u8, label: Label) {
        if let Some(distance) = self.short_distance(label) {
            return self.op(&[0x70 | condition, distance]);
        }
        self.op(&[0x0f, 0x80 | condition]);
        self.distance(label, 0);
    }

    /// Runs `body`, which is short, only if the condition holds.
    pub fn only_if(&mut self, condition: u8, body: impl FnOnce(&mut Self)) {
        self.op(&[0x70 | (condition ^ 1), 0]);
        let start = self.bytes.len();
        body(self);
        if self.failure.is_none() {
            self.bytes[start - 1] = (self.bytes.len() - start) as u8;
        }
    }

    /// IMCI's `jknzd`, back to a label close by.
    pub fn repeat_while_any(&mut self, mask: u8, label: Label) {
        self.op(&[0xc4, 0xe0, (!mask & 15) << 3]);
        let distance = self.short_distance(label).unwrap_or_default();
        self.raw(&[0x75, distance]);
    }

    pub fn call(&mut self, label: Label) {
        self.op(&[0xe8]);
        self.distance(label, 0);
    }

    /// ModRM and all that follows it. A one-byte displacement counts in units of `unit`.
    fn operands(&mut self, reg: u8, rm: Operand, unit: u32, imm: &[u8]) {
        let reg = (reg & 7) << 3;
        match rm {
            Operand::Register(number) => self.raw(&[0xc0 | reg | number & 7]),
            Operand::Near(label, offset) => {
                self.raw(&[reg | 5]);
                self.distance(label, offset - imm.len() as i32);
            }
            Operand::Memory { base, index, displacement } => {
                let short = i8::try_from(displacement / unit as i32).ok().filter(|_| displacement % unit as i32 == 0);
                let (mode, written) = match short {
                    Some(0) if base & 7 != 5 => (0, &[][..]),
                    Some(short) => (0x40, &[short as u8][..]),
                    None => (0x80, &displacement.to_le_bytes()[..]),
                };
                match index {
                    Some((index, shift)) => self.raw(&[mode | reg | 4, shift << 6 | (index & 7) << 3 | base & 7]),
                    None if base & 7 == 4 => self.raw(&[mode | reg | 4, 0x24]),
                    None => self.raw(&[mode | reg | base & 7]),
                }
                self.raw(written);
            }
        }
        self.raw(imm);
    }

    /// An instruction on general registers. `opcode` may begin with a mandatory prefix or `lock`.
    pub fn general(&mut self, opcode: &[u8], wide: bool, reg: u8, rm: Operand, imm: &[u8]) {
        let (prefix, opcode) = opcode.split_at(usize::from(matches!(opcode[0], 0x66 | 0xf0 | 0xf3)));
        self.op(prefix);
        let rex = u8::from(wide) << 3 | (reg >> 3) << 2 | rm.extension();
        // Without REX, byte registers 4 to 7 are the high bytes of others.
        if rex != 0 || (opcode == [0x88] && reg >= 4) {
            self.raw(&[0x40 | rex]);
        }
        self.raw(opcode);
        self.operands(reg, rm, 1, imm);
    }

    pub fn vex(&mut self, form: Form, Operands { reg, vvvv, rm, imm, length, .. }: Operands) {
        let extension = (reg >> 3) << 2 | rm.extension();
        let last = (!vvvv & 15) << 3 | u8::from(length == 32) << 2 | form.prefix;
        if form.map == 1 && !form.w && extension & 3 == 0 {
            self.op(&[0xc5, (!extension & 4) << 5 | last, form.opcode]);
        } else {
            self.op(&[0xc4, !extension << 5 | form.map, u8::from(form.w) << 7 | last, form.opcode]);
        }
        self.operands(reg, rm, 1, imm.as_slice());
    }

    pub fn evex(&mut self, form: Form, operands: Operands) {
        self.extended(form, operands, 4, ((operands.length / 32) as u8) << 5);
    }

    pub fn mvex(&mut self, form: Form, operands: Operands) {
        self.extended(form, operands, 0, operands.modifier << 4);
    }

    /// EVEX and MVEX differ in one `marker` bit, and in the `top` of their last byte.
    fn extended(
        &mut self,
        form: Form,
        Operands { reg, vvvv, rm, imm, reached, mask, .. }: Operands,
        marker: u8,
        top: u8,
    ) {
        let extension = (reg >> 3 & 1) << 3 | rm.extension() << 1 | reg >> 4;
        // Only a gather's index has a bit 4, and then `vvvv` is unused.
        let high = if let Operand::Memory { index: Some((index, _)), .. } = rm { vvvv | index } else { vvvv } >> 4;
        self.op(&[
            0x62,
            !extension << 4 | form.map,
            u8::from(form.w) << 7 | (!vvvv & 15) << 3 | marker | form.prefix,
            top | (!high & 1) << 3 | mask,
            form.opcode,
        ]);
        self.operands(reg, rm, reached, imm.as_slice());
    }
}
