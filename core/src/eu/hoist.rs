//! Moves the addresses and operands that selection made for messages out of loops, as far as free registers allow.

use super::allocate::lives::{Life, Loops};
use super::machine::{Alu, Code, GRF, Inst, Kind, Opcode, Place, Reg};
use crate::storage::{Arena, Exhausted};

/// What hoisting may fill of the register file. The scheduler needs some of the rest.
const ROOM_BYTES: u32 = 88 * GRF;

/// Only innermost loops are looked at. Tells whether anything moved.
pub fn hoist(code: &mut Code, lives: &[Life], pressure: &[u32], mut arena: Arena) -> Result<bool, Exhausted> {
    if !code.insts.iter().any(|inst| matches!(inst.op, Opcode::Loop(_))) {
        return Ok(false);
    }
    let mut loops = Loops::new(code, &mut arena)?;
    let is_hoisted = arena.slice(code.insts.len(), false, "hoisting")?;
    for position in code.start_rewriting() {
        let inst = code.spare[position];
        loops.pass(position as u32, &inst)?;
        if let Opcode::Loop(_) = inst.op {
            let body = position + 1..loops.innermost_end().unwrap_or(0) as usize;
            let is_innermost =
                !code.spare[body.clone()].iter().any(|inst| matches!(inst.op, Opcode::Loop(_) | Opcode::Call(_)));
            let body = if is_innermost { body } else { 0..0 };
            let mut room = ROOM_BYTES.saturating_sub(pressure[body.clone()].iter().copied().max().unwrap_or(0));
            for at in body {
                let bytes =
                    invariant_result(code, lives, &code.spare[at], position as u32).map(|reg| code[reg].bytes());
                if let Some(left) = bytes.and_then(|bytes| room.checked_sub(bytes)) {
                    (room, is_hoisted[at]) = (left, true);
                    code.push(code.spare[at]);
                }
            }
        }
        if !is_hoisted[position] {
            code.push(inst);
        }
    }
    code.status().map(|()| is_hoisted.contains(&true))
}

fn invariant_result(code: &Code, lives: &[Life], inst: &Inst, loop_start: u32) -> Option<Reg> {
    let is_steady = |reg: Reg| lives[reg.index()].last_write.is_none_or(|last| last < loop_start);
    let is_plain = matches!(inst.op, Opcode::Alu(Alu::Mov | Alu::Add)) && inst.flags_read() | inst.flags_written() == 0;
    let Place::Reg(result) = inst.dst.place else { return None };
    let is_single = code[result].kind == Kind::Plain && lives[result.index()].writes == 1;
    (is_plain && is_single && inst.reads().all(is_steady)).then_some(result)
}
