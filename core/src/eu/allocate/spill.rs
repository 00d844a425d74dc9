//! Puts short-lived registers in the place of spilled ones.

use core::ops::Range;

use super::lives::Life;
use crate::eu::machine::{Code, GRF, Inst, Kind, Opcode, Operand, Place, Reg, Register, Ty};
use crate::storage::Exhausted;

/// How many stand-ins are kept for later instructions, for how long, and how large.
const KEPT: usize = 3;
const KEPT_FOR_INSTS: usize = 12;
const MAX_KEPT_BYTES: u32 = 4 * GRF;
/// Of one scratch message.
const MAX_BLOCK_REGISTERS: u32 = 4;

/// A copy of the same registers of each of some parts of a spilled register.
#[derive(Clone, Copy, PartialEq)]
struct Slice {
    spilled: Reg,
    /// In bytes from the start of a part, or with one part from the start of the register.
    start: u32,
    bytes: u32,
    parts: u8,
}

#[derive(Clone, Copy)]
struct StandIn {
    slice: Slice,
    reg: Reg,
    last_used: usize,
}

pub(super) fn rewrite(code: &mut Code, lives: &[Life]) -> Result<(), Exhausted> {
    let mut kept = [None::<StandIn>; KEPT];
    for position in code.start_rewriting() {
        let mut inst = code.spare[position];
        if let Opcode::Fill(_) | Opcode::Spill(_) = inst.op {
            code.push(inst);
            continue;
        }
        for source in 0..inst.sources.len() {
            let Some(slice) = slice_of(code, &inst, source + 1) else { continue };
            let is_good = |held: &&StandIn| held.slice == slice && position - held.last_used <= KEPT_FOR_INSTS;
            let reg = kept.iter().flatten().find(is_good).map_or_else(|| stand_in(code, slice, true), |held| held.reg);
            inst.sources[source] = redirected(inst.sources[source], slice, reg);
            keep(&mut kept, StandIn { slice, reg, last_used: position });
        }
        let written = slice_of(code, &inst, 0).map(|slice| {
            // The lanes and bytes that it leaves alone matter only if something else writes them.
            let is_whole = lives[slice.spilled.index()].writes == 1 && code[slice.spilled].kind == Kind::Plain;
            let is_same =
                |held: &&StandIn| held.slice == slice && held.last_used == position && inst.op != Opcode::Shuffle;
            let reg =
                kept.iter().flatten().find(is_same).map_or_else(|| stand_in(code, slice, !is_whole), |held| held.reg);
            inst.dst = redirected(inst.dst, slice, reg);
            StandIn { slice, reg, last_used: position }
        });
        code.push(inst);
        if let Some(written) = written {
            transfer(code, written.slice, written.reg, false);
            kept.iter_mut().for_each(|held| *held = held.filter(|held| held.slice.spilled != written.slice.spilled));
            keep(&mut kept, written);
        }
        if inst.is_fixed() {
            kept = [None; KEPT];
        }
    }
    code.status()
}

fn keep(kept: &mut [Option<StandIn>], new: StandIn) {
    let age =
        |held: &&mut Option<StandIn>| held.map_or((true, 0), |held| (held.slice != new.slice, held.last_used + 1));
    if new.slice.bytes * u32::from(new.slice.parts) <= MAX_KEPT_BYTES {
        kept.iter_mut().min_by_key(age).into_iter().for_each(|oldest| *oldest = Some(new));
    }
}

/// What an operand touches of a spilled register. The destination is operand 0.
fn slice_of(code: &Code, inst: &Inst, position: usize) -> Option<Slice> {
    let operand = if position == 0 { inst.dst } else { inst.sources[position - 1] };
    let spilled = operand.reg().filter(|&reg| code[reg].is_spilled)?;
    let register = &code[spilled];
    let (offset, lanes) = (u32::from(operand.offset), u32::from(inst.lanes.min(register.part_lanes)));
    let touched: Range<u32> = match inst.op {
        Opcode::Send(message) if position < message.lengths.len() => {
            offset..offset + u32::from(message.lengths[position]) * GRF * lanes.div_ceil(message.lanes.into())
        }
        Opcode::Shuffle if position == 1 => 0..register.part_bytes.into(),
        _ => offset..offset + operand.span(lanes),
    };
    let start = touched.start - touched.start % GRF;
    let parts = if operand.is_scalar() { 1 } else { register.parts };
    Some(Slice { spilled, start, bytes: touched.end.next_multiple_of(GRF) - start, parts })
}

fn stand_in(code: &mut Code, slice: Slice, is_filled: bool) -> Reg {
    let part_lanes = code[slice.spilled].part_lanes;
    let reg = code.add_register(Register {
        kind: Kind::Fleeting,
        parts: slice.parts,
        part_lanes,
        ..Register::of(slice.bytes)
    });
    if is_filled {
        transfer(code, slice, reg, true);
    }
    reg
}

fn redirected(operand: Operand, slice: Slice, to: Reg) -> Operand {
    Operand { place: Place::Reg(to), offset: operand.offset - slice.start as u16, ..operand }
}

fn transfer(code: &mut Code, slice: Slice, stand_in: Reg, fills: bool) {
    let part_bytes = u32::from(code[slice.spilled].part_bytes);
    let (runs, bytes) =
        if slice.bytes == part_bytes { (1, part_bytes * u32::from(slice.parts)) } else { (slice.parts, slice.bytes) };
    for run in 0..u32::from(runs) {
        let mut done = 0;
        while done < bytes {
            let count = 1 << ((bytes - done) / GRF).min(MAX_BLOCK_REGISTERS).ilog2();
            let at = |reg, offset| Operand::scalar(Place::Reg(reg), Ty::UD).moved(offset + done);
            let (near, far) = (at(stand_in, run * bytes), at(slice.spilled, run * part_bytes + slice.start));
            code.push(if fills {
                Inst::new(Opcode::Fill(count), near, [far])
            } else {
                Inst::new(Opcode::Spill(count), far, [near])
            });
            done += u32::from(count) * GRF;
        }
    }
}
