//! Cuts machine code into the hardware's instructions, and writes their bytes.

mod bits;
mod compact;
mod flow;
mod native;
mod pieces;
mod text;

use core::fmt::Write;

use super::machine::{Code, Label, Opcode};
use crate::abi::gen9::Part;
use crate::storage::{Arena, Exhausted, List};
use native::{Form, Native, Spot};

const FULL_BYTES: u32 = 16;
/// Where a branch has its distance to the next join, and to its target.
const JOIN_FIELD: u32 = 12;
const TARGET_FIELD: u32 = 8;

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub instructions: u32,
    /// Messages to and from spill slots.
    pub spills: u32,
    pub reloads: u32,
}

/// A word that takes the distance to a label from another, or else from a byte.
#[derive(Clone, Copy)]
struct Patch {
    at: u32,
    to: Label,
    from: Result<Label, u32>,
}

struct Encoder<'a, 'c, 'o> {
    code: &'a Code<'c>,
    out: &'a mut List<'o, u8>,
    listing: Option<&'a mut dyn Write>,
    /// For each label, the nearest one at or around it where lanes wait.
    joins: &'a [Option<Label>],
    offsets: &'a mut [u32],
    patches: List<'a, Patch>,
    counts: Counts,
}

/// `listing` takes the instructions as text.
pub fn encode(
    code: &Code,
    out: &mut List<u8>,
    listing: Option<&mut dyn Write>,
    mut arena: Arena,
) -> Result<Counts, Exhausted> {
    let mut encoder = Encoder {
        joins: flow::find_joins(code, &mut arena)?,
        offsets: arena.slice(code.labels.len(), 0, "labels")?,
        patches: arena.list(2 * code.insts.len(), "branches")?,
        counts: Counts::default(),
        listing: listing.map(|listing| listing as _),
        code,
        out,
    };
    let is_label = |op| matches!(op, Opcode::Label(_));
    for run in code.insts.chunk_by(|a, b| is_label(a.op) && is_label(b.op)) {
        match run[0] {
            _ if is_label(run[0].op) => encoder.labels(run)?,
            ref inst if inst.is_fixed() => encoder.control(inst)?,
            ref inst => encoder.in_pieces(inst)?,
        }
    }
    let Encoder { out, offsets, patches, counts, .. } = encoder;
    for &Patch { at, to, from } in patches.iter() {
        let from = from.map_or_else(|byte| byte, |label| offsets[label.0 as usize]);
        out[at as usize..][..4].copy_from_slice(&offsets[to.0 as usize].wrapping_sub(from).to_le_bytes());
    }
    Ok(counts)
}

impl Encoder<'_, '_, '_> {
    fn mark(&mut self, label: Label) {
        self.offsets[label.0 as usize] = self.out.len() as u32;
        self.list(format_args!("{label}:"));
    }

    fn list(&mut self, line: impl core::fmt::Display) {
        // A listing that cannot be written is no reason to fail a compile.
        _ = self.listing.as_mut().map(|listing| writeln!(listing, "{line}"));
    }

    fn emit(&mut self, inst: Native) -> Result<(), Exhausted> {
        let (part, here) = (self.code.part, self.out.len() as u32);
        self.list(text::Line(&inst, part != Part::IceLake));
        self.counts.instructions += 1;
        let mut bits = bits::encode(&inst, part);
        let mut patch = |field, to, from| self.patches.push(Patch { at: here + field, to, from });
        let mut short = None;
        match inst.form {
            Form::Alu(op) if op.has_three_sources() => short = compact::three_sources(bits, part),
            Form::Alu(_) | Form::Math(_) => short = compact::two_sources(bits, part),
            // It alone counts from the next instruction.
            Form::Jump(Some(target)) => patch(JOIN_FIELD, target, Err(here + FULL_BYTES))?,
            Form::Goto { join, target, .. } => {
                patch(JOIN_FIELD, join, Err(here))?;
                patch(TARGET_FIELD, target, Err(here))?;
            }
            Form::Join(Spot::Label(outer)) => patch(JOIN_FIELD, outer, Err(here))?,
            Form::Join(Spot::Next) => bits.set(8 * JOIN_FIELD, FULL_BYTES),
            Form::Distance { from, to } => patch(JOIN_FIELD, to, Ok(from))?,
            Form::Send(_) | Form::Wait | Form::Jump(None) => {}
        }
        match short {
            Some(short) => self.out.extend_from_slice(&short.to_le_bytes()),
            None => self.out.extend_from_slice(&bits.0.to_le_bytes()),
        }
    }
}
