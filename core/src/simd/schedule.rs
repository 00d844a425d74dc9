//! Orders machine instructions for Knights Corner, whose cores run them strictly in order.
//!
//! Time is counted in a thread's turns, which come every other cycle at best. In one turn a vector instruction can
//! issue together with one that is not. Instructions move only a short way, so few more values are live at once.

use super::machine::{Code, File, Inst, Opcode, RESULT, Reading, Vector};
use crate::storage::{Arena, Exhausted};

/// How far ahead it looks for an instruction that need not wait.
const REACH: usize = 8;
const NOT_ISSUED: u32 = u32::MAX;

pub fn schedule(code: &mut Code, mut arena: Arena) -> Result<(), Exhausted> {
    // The turn from which each register can be read.
    let ready = arena.slice(code.regs.len(), 0u32, "scheduling")?;
    code.insts.iter().filter_map(|inst| inst.operands[RESULT].index()).for_each(|result| ready[result] = NOT_ISSUED);
    let (mut turn, mut can_pair, mut is_pinned) = (0, false, false);
    for position in 0..code.insts.len() {
        if code.insts[position].opcode == Opcode::Dead {
            continue;
        }
        if !is_pinned {
            let chosen = choose(code, position, ready, turn, can_pair);
            code.insts[position..=chosen].rotate_right(1);
        }
        let inst = &code.insts[position];
        let (is_vector, earliest) = (is_vector(code, inst), earliest(inst, ready));
        if is_vector || !can_pair || earliest > turn {
            turn = earliest.max(turn + 1);
        }
        // What reads the flags follows what sets them.
        (can_pair, is_pinned) = (is_vector, inst.sets_flags());
        inst.operands[RESULT].index().inspect(|&result| ready[result] = turn + latency(inst));
    }
    Ok(())
}

/// The position of the instruction to issue next, out of those from `first` on.
fn choose(code: &Code, first: usize, ready: &[u32], turn: u32, can_pair: bool) -> usize {
    let ahead = (first..).zip(&code.insts[first..]).take(2 * REACH).filter(|(_, inst)| inst.opcode != Opcode::Dead);
    let movable = ahead.take_while(|(_, inst)| !inst.is_structure() && !inst.sets_flags()).take(REACH);
    let mut memory_waits = false;
    let candidates = movable.filter(|(_, inst)| !inst.touches_memory() || !core::mem::replace(&mut memory_waits, true));
    let issue = |inst: &Inst| earliest(inst, ready).max(turn + u32::from(!can_pair || is_vector(code, inst)));
    candidates.min_by_key(|(_, inst)| issue(inst)).map_or(first, |(position, _)| position)
}

fn earliest(inst: &Inst, ready: &[u32]) -> u32 {
    inst.operands[RESULT + 1..].iter().filter_map(|reg| Some(ready[reg.index()?])).max().unwrap_or(0)
}

/// Whether it needs the vector pipe. Stores do not.
fn is_vector(code: &Code, inst: &Inst) -> bool {
    let makes_lanes = inst.operands[RESULT].index().is_some_and(|result| code.regs[result].file == File::Vector);
    makes_lanes || matches!(inst.opcode, Opcode::CompareLanes(_) | Opcode::Scatter)
}

/// In turns.
fn latency(inst: &Inst) -> u32 {
    use Vector::*;
    match inst.opcode {
        // These pass through memory.
        Opcode::Splat | Opcode::FirstLane | Opcode::Gather | Opcode::Vector(ToHalf | FromHalf) => 6,
        Opcode::Vector(Permute | Swizzle | HighHalf | Reciprocal | InverseSqrtEstimate | Exp2OfFixed) => 3,
        _ if matches!(inst.reading, Reading::Swizzled(_)) => 3,
        Opcode::Scalar(_) | Opcode::Constant | Opcode::Mask(_) | Opcode::Param => 1,
        _ => 2,
    }
}
