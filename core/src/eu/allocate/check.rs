//! Proves an allocation by following who owns each word. It shares no analysis with the allocator.

use core::fmt;

use crate::eu::machine::{Code, FILE_BYTES, GRF, Kind, Opcode, Reg, SPARE_REGISTER};
use crate::storage::{Arena, Exhausted};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    position: u32,
    reg: u32,
    rule: &'static str,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at instruction {}, register {} {}", self.position, self.reg, self.rule)
    }
}

/// Times count instructions from one. What is pushed was there at zero.
#[derive(Clone, Copy, Default)]
struct Word {
    owner: Option<Reg>,
    last_used: u32,
    /// When a register other than the owner last used it.
    last_foreign: Option<u32>,
    /// The start of a loop that will read the owner again in its next round.
    held_by: Option<u32>,
}

#[derive(Clone, Copy)]
struct Loop {
    start: u32,
    is_open: bool,
    outer: Option<u32>,
}

pub fn check(code: &Code, mut arena: Arena) -> Result<Result<(), Fault>, Exhausted> {
    let words = arena.slice(((FILE_BYTES + code.spill_bytes) / 4) as usize, Word::default(), "checking")?;
    // When each register was first used, and in which loop.
    let births = arena.slice(code.regs.len(), None::<(u32, Option<u32>)>, "checking")?;
    let mut loops = arena.list::<Loop>(code.labels.len(), "checking")?;
    let mut open = arena.list::<u32>(code.labels.len(), "checking")?;
    let range = |reg: Reg| (code[reg].home / 4) as usize..((code[reg].home + code[reg].bytes()) / 4) as usize;
    for reg in (0..code.regs.len() as u32).map(Reg).filter(|&reg| code[reg].kind == Kind::Pushed && code[reg].is_needed)
    {
        births[reg.index()] = Some((0, None));
        words[range(reg)].fill(Word { owner: Some(reg), ..Word::default() });
    }

    for (now, inst) in (1..).zip(code.insts.iter()) {
        match inst.op {
            Opcode::Loop(_) => {
                loops.push(Loop { start: now, is_open: true, outer: open.last().copied() })?;
                open.push(loops.len() as u32 - 1)?;
            }
            Opcode::Repeat { .. } => open.pop().into_iter().for_each(|ended| loops[ended as usize].is_open = false),
            // The callee may write every register that is not pushed.
            Opcode::Call(_) => {
                let is_pushed = |word: &&mut Word| word.owner.is_some_and(|owner| code[owner].kind == Kind::Pushed);
                let file = words[..(FILE_BYTES / 4) as usize].iter_mut().filter(|word| !is_pushed(word));
                file.for_each(|word| *word = Word { last_used: now, last_foreign: Some(now), ..Word::default() });
            }
            _ => {}
        }
        for reg in inst.regs() {
            let fault = |rule| Ok(Err(Fault { position: now - 1, reg: reg.0, rule }));
            let register = &code[reg];
            if register.is_spilled && !matches!(inst.op, Opcode::Fill(_) | Opcode::Spill(_)) {
                return fault("is used while it is spilled");
            }
            let is_inside = register.is_spilled || register.home + register.bytes() <= SPARE_REGISTER * GRF;
            if !is_inside || !register.home.is_multiple_of(register.bytes().min(GRF)) {
                return fault("has no proper home");
            }
            // If it was born in a loop that has ended, some lanes may have left that in its first round.
            let (mut birth, mut around) = *births[reg.index()].get_or_insert((now, open.last().copied()));
            while let Some(ended) = around.map(|index| loops[index as usize]).filter(|looped| !looped.is_open) {
                (birth, around) = (ended.start, ended.outer);
            }
            births[reg.index()] = Some((birth, around));
            let holder = open.get(open.partition_point(|&index| loops[index as usize].start <= birth)).copied();
            for word in &mut words[range(reg)] {
                if word.owner != Some(reg) {
                    if word.held_by.is_some_and(|index| loops[index as usize].is_open) {
                        return fault("overwrites one that a loop reads again");
                    }
                    word.last_foreign = word.owner.map(|_| word.last_used).or(word.last_foreign);
                }
                if word.last_foreign.is_some_and(|foreign| foreign >= birth) {
                    return fault("shares its home with another during its life");
                }
                (word.owner, word.last_used, word.held_by) = (Some(reg), now, holder);
            }
        }
    }
    Ok(Ok(()))
}
