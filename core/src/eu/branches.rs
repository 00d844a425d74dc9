//! Makes one branch do the work of two, now that the copies between them are known.

use super::allocate::lives::Loops;
use super::machine::{Alu, Code, Inst, Label, Opcode};
use crate::storage::{Arena, Exhausted};

/// The moves on one side of a branch, with their lanes added up, that cost less under its predicate than on a path of
/// their own.
const MAX_PREDICATED_LANES: u8 = 32;
/// The instructions of a loop's first test that are worth having twice.
const MAX_REPEATED_TEST: usize = 8;

pub fn simplify_branches(code: &mut Code, mut arena: Arena) -> Result<(), Exhausted> {
    drop_fall_throughs(code, arena.scope())?;
    predicate_moves(code, arena.scope())?;
    test_at_loop_ends(code, arena)
}

fn drop_fall_throughs(code: &mut Code, mut arena: Arena) -> Result<(), Exhausted> {
    // Labels with no instruction between them have the same number.
    let places = arena.slice(code.labels.len(), 0, "labels")?;
    let (mut place, mut first_kept) = (1u32, code.insts.len());
    for position in (0..code.insts.len()).rev() {
        match code.insts[position].op {
            Opcode::Label(label) => places[label.0 as usize] = place,
            Opcode::Branch { target, .. } if places[target.0 as usize] == place => continue,
            _ => place += 1,
        }
        first_kept -= 1;
        code.insts[first_kept] = code.insts[position];
    }
    code.keep_from(first_kept);
    Ok(())
}

fn leading_moves(insts: &[Inst]) -> usize {
    let is_move = |inst: &&Inst| inst.op == Opcode::Alu(Alu::Mov) && inst.is_masked && inst.predicate.is_none();
    insts
        .iter()
        .take_while(is_move)
        .zip(1..)
        .take_while(|(inst, count)| count * inst.lanes <= MAX_PREDICATED_LANES)
        .count()
}

/// Whether only labels stand before this one.
fn arrives_at(insts: &[Inst], target: Label) -> bool {
    insts.iter().take_while(|inst| matches!(inst.op, Opcode::Label(_))).any(|inst| inst.op == Opcode::Label(target))
}

fn opposite(branch: Inst) -> Inst {
    Inst { predicate: branch.predicate.map(|predicate| predicate.inverted_if(true)), ..branch }
}

/// Where either side of an `If` is only a jump and its copies, the `If`'s branch becomes that jump.
fn predicate_moves(code: &mut Code, mut arena: Arena) -> Result<(), Exhausted> {
    let (labels, mut loops) = (code.find_labels(&mut arena)?, Loops::new(code, &mut arena)?);
    let is_gone = arena.slice(code.insts.len(), false, "branches")?;
    for position in code.start_rewriting() {
        let mut inst = code.spare[position];
        loops.pass(position as u32, &inst)?;
        if is_gone[position] {
            continue;
        }
        if let Opcode::Branch { target: skip, all: false, .. } = inst.op {
            let end = labels[skip.0 as usize] as usize;
            let (moves_inside, moves_after) =
                (leading_moves(&code.spare[position + 1..]), leading_moves(&code.spare[end + 1..]));
            let mut moves = 0..0;
            match code.spare[end - 1].op {
                Opcode::Branch { target, within, all: true }
                    if within == skip && code[target].diverges == code[skip].diverges =>
                {
                    // On the way out of a loop they would run in every round.
                    let leaves_loop = loops.innermost_end().is_some_and(|last| last < labels[target.0 as usize]);
                    if position + moves_inside + 2 == end
                        && (moves_inside == 0 || (code[skip].diverges && !leaves_loop))
                    {
                        inst = opposite(Inst { op: Opcode::Branch { target, within, all: false }, ..inst });
                        (moves, is_gone[end - 1], is_gone[end]) = (position + 1..end - 1, true, true);
                    } else if code[skip].diverges && arrives_at(&code.spare[end + 1 + moves_after..], target) {
                        (moves, is_gone[end - 1]) = (end + 1..end + 1 + moves_after, true);
                    }
                }
                _ => {}
            }
            is_gone[moves.clone()].fill(true);
            moves.for_each(|at| code.push(Inst { predicate: inst.predicate, ..code.spare[at] }));
        }
        code.push(inst);
    }
    code.status()
}

/// Lets the back edge be a loop's last test, or a copy of its first.
fn test_at_loop_ends(code: &mut Code, mut arena: Arena) -> Result<(), Exhausted> {
    let mut loops = Loops::new(code, &mut arena)?;
    // For each open loop, what is repeated at its end.
    let mut tests = arena.list(code.labels.len(), "loops")?;
    let mut positions = code.start_rewriting();
    while let Some(position) = positions.next() {
        let inst = code.spare[position];
        loops.pass(position as u32, &inst)?;
        match inst.op {
            Opcode::Loop(_) => {
                let end = loops.innermost_end().unwrap_or(0) as usize;
                let len = code.spare[position + 1..]
                    .iter()
                    .take(MAX_REPEATED_TEST)
                    .take_while(|inst| !inst.is_fixed())
                    .count();
                let rotates = exit_of(code, position + 1 + len, end).is_some() && exit_of(code, end - 1, end).is_none();
                positions.start += if rotates { len + 1 } else { 0 };
                (position + 1..positions.start).for_each(|at| code.push(code.spare[at]));
                tests.push((position + 1, positions.start))?;
                code.push(inst);
            }
            Opcode::Repeat { head, .. } => {
                let (start, end) = tests.pop().unwrap_or_default();
                (start..end).for_each(|at| code.push(code.spare[at]));
                let test = if start < end { end - 1 } else { position - 1 };
                let exit = exit_of(code, test, position);
                let last = if exit.is_some() { code.insts.pop().map_or(inst, opposite) } else { inst };
                code.push(Inst { op: Opcode::Repeat { head, exit }, ..last });
            }
            _ => code.push(inst),
        }
    }
    code.status()
}

/// The target of the old instruction at `position`, if that takes some lanes to just after the loop that has this end.
fn exit_of(code: &Code, position: usize, end: usize) -> Option<Label> {
    match code.spare[position].op {
        Opcode::Branch { target, all: false, .. } if arrives_at(&code.spare[end + 1..], target) => Some(target),
        _ => None,
    }
}
