//! Gives spilled registers slots below the frame. Those of one function that are never live together share one.

use super::lives::Life;
use crate::abi::KERNEL_ALIGNMENT;
use crate::simd::machine::{Code, File, Home, Location, Opcode, RESULT, Reg, SOURCES};
use crate::storage::{Arena, Exhausted};

const MAX_BYTES: u32 = 1 << 30;

pub(super) fn assign(code: &mut Code, lives: &mut [Life], mut arena: Arena) -> Result<(), Exhausted> {
    let heirs = find_heirs(code, lives, &mut arena)?;
    assign_own(code, lives, arena.scope())?;
    heirs.iter().for_each(|&(heir, param)| code.regs[heir].home = code.regs[param].home);
    let home =
        |location| if let Location::HomeOf(reg) = location { Some(code.regs[reg.0 as usize].home) } else { None };
    let mut kept = 0;
    for index in 0..code.moves.len() {
        let copy = code.moves[index];
        code.moves[kept] = copy;
        kept += usize::from(home(copy.from).is_none() || home(copy.from) != home(copy.to));
    }
    code.moves.truncate(kept);
    Ok(())
}

/// The values that can be stored straight into the slot of the loop's parameter that they become, with that parameter.
fn find_heirs<'a>(code: &Code, lives: &mut [Life], arena: &mut Arena<'a>) -> Result<&'a [(usize, usize)], Exhausted> {
    let mut heirs = arena.list(lives.len(), "spill slots")?;
    for (back_edge, repeat) in code.insts.iter().enumerate().filter(|(_, inst)| inst.opcode == Opcode::Repeat) {
        for (param, arg) in code.params(repeat.link()).zip(code.args(back_edge)) {
            let param = code.insts[param].operands[RESULT].0 as usize;
            let Some(heir) = code.insts[arg].operands[SOURCES[0]].index().filter(|&heir| lives[heir].needs_slot) else {
                continue;
            };
            // An instruction reads before it writes, but the copies of a jump come in any order.
            let (start, last_use) = (lives[heir].start, lives[param].last_use);
            if start > last_use
                || (start == last_use && code.insts[start as usize].operands[RESULT] == Reg(heir as u32))
            {
                lives[heir].needs_slot = false;
                heirs.push((heir, param))?;
            }
        }
    }
    Ok(heirs.into_slice())
}

fn assign_own(code: &mut Code, lives: &[Life], mut arena: Arena) -> Result<(), Exhausted> {
    // Small ones first, where their displacements are short.
    for (vectors, size) in [(false, 8), (true, code.target.vector_bytes())] {
        let arena = &mut arena.scope();
        let mut events = arena.list(2 * lives.len(), "spill slots")?;
        for (reg, life) in lives.iter().enumerate().filter(|(_, life)| life.needs_slot) {
            if (code.regs[reg].file == File::Vector) == vectors {
                events.extend_from_slice(&[(life.start, false, reg), (life.end, true, reg)])?;
            }
        }
        events.sort_unstable();
        let mut free = arena.list(events.len(), "spill slots")?;
        let mut function_end = 0;
        for &(position, ends, reg) in events.iter() {
            if ends {
                free.push(code.regs[reg].home)?;
                continue;
            }
            while position as usize >= function_end {
                debug_assert_eq!(code.insts[function_end].opcode, Opcode::Function);
                function_end = code.insts[function_end].link() + 1;
                free.clear();
            }
            code.regs[reg].home = free.pop().unwrap_or_else(|| {
                code.slot_bytes = code.slot_bytes.saturating_add(size).min(MAX_BYTES);
                Home::Slot(-(code.slot_bytes as i32))
            });
        }
        code.slot_bytes = code.slot_bytes.next_multiple_of(KERNEL_ALIGNMENT as u32);
    }
    if code.slot_bytes < MAX_BYTES { Ok(()) } else { Err(Exhausted("spill slots")) }
}
