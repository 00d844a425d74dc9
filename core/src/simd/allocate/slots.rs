//! Gives spilled registers slots below the frame. Those of one function that are never live together share one.

use super::lives::Life;
use crate::abi::KERNEL_ALIGNMENT;
use crate::simd::machine::{Code, File, Home, Opcode};
use crate::storage::{Arena, Exhausted};

const MAX_BYTES: u32 = 1 << 30;

pub(super) fn assign(code: &mut Code, lives: &[Life], mut arena: Arena) -> Result<(), Exhausted> {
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
