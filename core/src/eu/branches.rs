//! Makes one branch do the work of two, now that the copies between them are known.

use super::machine::{Alu, Code, Inst, Label, Opcode};
use crate::storage::{Arena, Exhausted};

/// The moves before a jump that cost less under its predicate than behind a branch of their own.
const MAX_PREDICATED_MOVES: usize = 2;

pub fn simplify_branches(code: &mut Code, mut arena: Arena) -> Result<(), Exhausted> {
    let labels = code.find_labels(&mut arena)?;
    let loop_ends = find_loop_ends(code, &mut arena)?;
    let mut positions = code.start_rewriting();
    while let Some(position) = positions.next() {
        let mut inst = code.spare[position];
        let Opcode::Branch { target, within, all } = inst.op else {
            code.push(inst);
            continue;
        };
        let mut target = target;
        if let Some((moves, onward)) = skipped_jump(code, position, target).filter(|_| !all) {
            let stays_in_loop = labels[onward.0 as usize] < loop_ends[position];
            if moves == 0 || (stays_in_loop && code[target].diverges) {
                inst.predicate = inst.predicate.map(|skips| skips.inverted_if(true));
                (1..=moves).for_each(|at| code.push(Inst { predicate: inst.predicate, ..code.spare[position + at] }));
                positions.start += moves + 2;
                target = onward;
            }
        }
        let rest = &code.spare[positions.start..];
        match rest.first().map(|next| next.op) {
            _ if arrives_at(rest, target) => {}
            Some(Opcode::Repeat { head, .. }) if !all && arrives_at(&rest[1..], target) => {
                let (op, predicate) = (Opcode::Repeat { head, exit: Some(target) }, inst.predicate);
                code.push(Inst { op, predicate: predicate.map(|leaves| leaves.inverted_if(true)), ..inst });
                positions.start += 1;
            }
            _ => code.push(Inst { op: Opcode::Branch { target, within, all }, ..inst }),
        }
    }
    code.status()
}

/// For each instruction, the end of the innermost loop around it.
fn find_loop_ends<'a>(code: &Code, arena: &mut Arena<'a>) -> Result<&'a [u32], Exhausted> {
    let ends = arena.slice(code.insts.len(), u32::MAX, "loops")?;
    let mut outer = arena.scope().list(code.insts.len(), "loops")?;
    let mut end = u32::MAX;
    for (position, inst) in code.insts.iter().enumerate().rev() {
        match inst.op {
            Opcode::Repeat { .. } => outer.push(core::mem::replace(&mut end, position as u32))?,
            Opcode::Loop(_) => end = outer.pop().unwrap_or(u32::MAX),
            _ => {}
        }
        ends[position] = end;
    }
    Ok(ends)
}

/// If the branch at `position` skips only a few moves and a jump of its own kind: their number, and its target.
fn skipped_jump(code: &Code, position: usize, skip: Label) -> Option<(usize, Label)> {
    let rest = &code.spare[position + 1..];
    let is_move = |inst: &&Inst| inst.op == Opcode::Alu(Alu::Mov) && inst.is_masked && inst.predicate.is_none();
    let moves = rest.iter().take(MAX_PREDICATED_MOVES).take_while(is_move).count();
    match [rest.get(moves)?.op, rest.get(moves + 1)?.op] {
        [Opcode::Branch { target, all: true, within }, Opcode::Label(end)]
            if end == skip && within == skip && code[target].diverges == code[skip].diverges =>
        {
            Some((moves, target))
        }
        _ => None,
    }
}

/// Whether only labels stand before this one.
fn arrives_at(insts: &[Inst], target: Label) -> bool {
    insts.iter().take_while(|inst| matches!(inst.op, Opcode::Label(_))).any(|inst| inst.op == Opcode::Label(target))
}
