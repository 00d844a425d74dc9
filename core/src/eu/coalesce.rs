//! Gives a parameter and its arguments one register where their lives allow, and orders the copies that remain.
//!
//! A vector is written only in its active lanes, so what counts for it is the life of each lane's value.

use super::allocate::lives::Loops;
use super::machine::{Alu, Code, Inst, Kind, Opcode, Operand, Place, Reg, Register};
use crate::storage::{Arena, Exhausted};

/// Pairs of lives that are compared for one copy, and instructions that are searched for one pair.
const MAX_PAIRS: u32 = 256;
const MAX_SEARCH: usize = 48;

#[derive(Clone, Copy)]
struct Member {
    birth: u32,
    last_use: u32,
    leader: Reg,
    /// The members of a set form a ring.
    next: Reg,
    /// Of the set, in its leader.
    count: u32,
}

struct Sets<'a, 'c> {
    code: &'a Code<'c>,
    labels: &'a [u32],
    members: &'a mut [Member],
}

pub fn coalesce(code: &mut Code, mut arena: Arena) -> Result<(), Exhausted> {
    if !code.insts.iter().any(|inst| inst.op == Opcode::Copy) {
        return Ok(());
    }
    let labels = code.find_labels(&mut arena)?;
    let members = find_lives(code, labels, &mut arena)?;
    let mut sets = Sets { code, labels, members };
    // The copies on back edges run most often.
    for back_edges in [true, false] {
        let mut on_back_edge = false;
        for inst in code.insts.iter().rev() {
            match inst.op {
                Opcode::Copy if on_back_edge == back_edges => sets.try_merge(inst),
                Opcode::Copy => {}
                op => on_back_edge = matches!(op, Opcode::Repeat { .. }),
            }
        }
    }
    for inst in code.insts.iter_mut() {
        inst.regs_mut().for_each(|reg| *reg = members[reg.index()].leader);
    }
    for (index, member) in members.iter().enumerate() {
        if let kind @ Kind::Param(_) = code.regs[index].kind {
            code[member.leader].kind = kind;
        }
    }
    order_copies(code, &mut arena)
}

fn find_lives<'a>(code: &Code, labels: &[u32], arena: &mut Arena<'a>) -> Result<&'a mut [Member], Exhausted> {
    let mut members = arena.list(code.regs.len(), "coalescing")?;
    for (index, register) in code.regs.iter().enumerate() {
        let birth = if let Kind::Param(label) = register.kind { labels[label.0 as usize] } else { u32::MAX };
        let own = Reg(index as u32);
        members.push(Member { birth, last_use: 0, leader: own, next: own, count: 1 })?;
    }
    let mut loops = Loops::new(code, arena)?;
    for (position, inst) in (0..).zip(code.insts.iter()) {
        loops.pass(position, inst)?;
        // Some lanes of a shuffle read after others have written.
        let used_at = position + u32::from(inst.op == Opcode::Shuffle);
        for reg in inst.reads().chain(inst.dst.reg().filter(|_| inst.op != Opcode::Copy)) {
            let member = &mut members[reg.index()];
            member.birth = member.birth.min(position);
            member.last_use = member.last_use.max(loops.end_of_first_after(member.birth).unwrap_or(used_at));
        }
    }
    Ok(members.into_slice())
}

impl Sets<'_, '_> {
    fn try_merge(&mut self, copy: &Inst) {
        let (to, from) = (copy.dst, copy.sources[0]);
        let (Some(param), Some(arg)) = (to.reg(), from.reg()) else { return };
        let shape = |register: &Register| (register.part_bytes, register.parts, register.part_lanes);
        let is_free = |reg: Reg| matches!(self.code[reg].kind, Kind::Plain | Kind::Param(_));
        let alike = from == Operand { place: from.place, ..to } && shape(&self.code[param]) == shape(&self.code[arg]);
        let [a, b] = [param, arg].map(|reg| self.members[reg.index()].leader);
        let [a_count, b_count] = [a, b].map(|leader| self.members[leader.index()].count);
        if !alike || !is_free(param) || !is_free(arg) || a == b || a_count * b_count > MAX_PAIRS {
            return;
        }
        if self.ring(a).any(|one| self.ring(b).any(|other| self.interfere(one, other))) {
            return;
        }
        let mut member = b;
        for _ in 0..b_count {
            self.members[member.index()].leader = a;
            member = self.members[member.index()].next;
        }
        let (a_next, b_next) = (self.members[a.index()].next, self.members[b.index()].next);
        self.members[a.index()] = Member { next: b_next, count: a_count + b_count, ..self.members[a.index()] };
        self.members[b.index()].next = a_next;
    }

    fn ring(&self, leader: Reg) -> impl Iterator<Item = Reg> {
        let count = self.members[leader.index()].count as usize;
        core::iter::successors(Some(leader), |reg| Some(self.members[reg.index()].next)).take(count)
    }

    fn interfere(&self, one: Reg, other: Reg) -> bool {
        let birth = |reg: Reg| self.members[reg.index()].birth;
        let (older, younger) = if birth(one) < birth(other) { (one, other) } else { (other, one) };
        birth(one) == birth(other) || self.outlives(older, birth(younger))
    }

    /// Whether a lane that is at `position` may still read `reg`.
    fn outlives(&self, reg: Reg, position: u32) -> bool {
        let last_use = self.members[reg.index()].last_use;
        if last_use <= position
            || self.code[reg].is_scalar()
            || self.code.insts[position as usize].op == Opcode::Shuffle
        {
            return last_use > position;
        }
        // Its uses may all be on the other side of a branch.
        for inst in self.code.insts[position as usize + 1..].iter().take(MAX_SEARCH) {
            match inst.op {
                _ if inst.regs().any(|other| other == reg)
                    && !(inst.op == Opcode::Copy && inst.sources[0].reg() != Some(reg)) =>
                {
                    return true;
                }
                Opcode::Branch { target, .. } if self.labels[target.0 as usize] <= last_use => return true,
                Opcode::Branch { all: true, .. } => return false,
                Opcode::Repeat { .. } => return true,
                _ => {}
            }
        }
        true
    }
}

/// Turns each run of copies into moves, none of which overwrites what a later one reads.
fn order_copies(code: &mut Code, arena: &mut Arena) -> Result<(), Exhausted> {
    const NOBODY: u32 = u32::MAX;
    let readers = arena.slice(code.regs.len(), 0u32, "copies")?;
    // For each register, the copy of the current run that has yet to write it.
    let writers = arena.slice(code.regs.len(), NOBODY, "copies")?;
    let mut positions = code.start_rewriting();
    while let Some(start) = positions.next() {
        let len = code.spare[start..].iter().take_while(|inst| inst.op == Opcode::Copy).count();
        if len == 0 {
            code.push(code.spare[start]);
            continue;
        }
        positions.start = start + len;
        for (position, copy) in (start as u32..).zip(&code.spare[start..start + len]) {
            if let Some(to) = copy.dst.reg().filter(|_| copy.dst != copy.sources[0]) {
                writers[to.index()] = position;
                copy.reads().for_each(|from| readers[from.index()] += 1);
            }
        }
        for breaks_cycles in [false, true] {
            for position in start..start + len {
                let Some(mut to) = code.spare[position].dst.reg().filter(|to| writers[to.index()] != NOBODY) else {
                    continue;
                };
                let mut saved = None;
                if breaks_cycles {
                    let (copy, keeper) =
                        (code.spare[position], code.add_register(Register { kind: Kind::Plain, ..code[to] }));
                    let dst = Operand { place: Place::Reg(keeper), ..copy.dst };
                    code.push(Inst {
                        op: Opcode::Alu(Alu::Mov),
                        dst,
                        sources: [copy.dst, Operand::NONE, Operand::NONE],
                        ..copy
                    });
                    (saved, readers[to.index()]) = (Some((to, keeper)), 0);
                }
                while readers[to.index()] == 0 && writers[to.index()] != NOBODY {
                    let mut copy = code.spare[core::mem::replace(&mut writers[to.index()], NOBODY) as usize];
                    match (copy.sources[0].reg(), saved) {
                        (Some(from), Some((old, keeper))) if from == old => copy.sources[0].place = Place::Reg(keeper),
                        (Some(from), _) => (readers[from.index()], to) = (readers[from.index()] - 1, from),
                        (None, _) => {}
                    }
                    code.push(Inst { op: Opcode::Alu(Alu::Mov), ..copy });
                }
            }
        }
    }
    code.status()
}
