//! Gives each virtual register one home for all its life, by a linear scan.
//!
//! Where none is free, the register that is used least for its length moves to scratch memory, and the scan runs
//! again with short-lived registers around its uses.

mod check;
pub mod lives;
mod spill;

pub use check::{Fault, check};

use super::machine::{Code, FILE_BYTES, GRF, Kind, Opcode, Reg, SPARE_REGISTER};
use crate::storage::{Arena, Exhausted};
use lives::{Life, find_lives};

/// With more live at once than this, something must be spilled.
pub const USABLE_BYTES: u32 = SPARE_REGISTER * GRF;
const WORDS: usize = (GRF / 4) as usize;

/// Gives up, and says so, if it would have to spill and `may_spill` is false.
///
/// With `spreads`, a register that was just freed is not the next to be taken, since a message may still be reading it.
pub fn allocate(code: &mut Code, may_spill: bool, mut spreads: bool, mut arena: Arena) -> Result<bool, Exhausted> {
    loop {
        let mut arena = arena.scope();
        let lives = find_lives(code, &mut arena)?;
        let mut spills = spill_around_calls(code, lives, &mut arena)?;
        if !spills {
            match scan(code, lives, may_spill && !spreads, spreads, &mut arena)? {
                Outcome::Fits => return assign_slots(code, lives, &mut arena).map(|()| true),
                Outcome::Full if spreads => spreads = false,
                Outcome::Full => return Ok(false),
                Outcome::Spills => spills = true,
            }
        }
        if spills {
            spill::rewrite(code, lives)?;
        }
    }
}

/// A callee may use every register, so all that outlives a call is spilled. Tells whether anything newly is.
fn spill_around_calls(code: &mut Code, lives: &[Life], arena: &mut Arena) -> Result<bool, Exhausted> {
    let mut calls = arena.list(code.labels.len(), "calls")?;
    let mut insts =
        (0..).zip(code.insts.iter()).filter(|(_, inst)| matches!(inst.op, Opcode::Call(_) | Opcode::Return));
    insts.try_for_each(|(position, _)| calls.push(position))?;
    let mut any = false;
    for (register, life) in code.regs.iter_mut().zip(lives).filter(|_| !calls.is_empty()) {
        let crosses = calls.get(calls.partition_point(|&call| call < life.start)).is_some_and(|&call| call < life.end);
        if !register.is_spilled && register.kind != Kind::Pushed && (crosses || register.kind == Kind::Linkage) {
            (register.kind, register.is_spilled, any) = (Kind::Linkage, true, true);
        }
    }
    Ok(any)
}

enum Outcome {
    Fits,
    Spills,
    Full,
}

/// A life's start or end. At one instruction, starts come first: a destination shares nothing with a source.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Event(u64);

impl Event {
    fn new(position: u32, is_end: bool, reg: usize) -> Self {
        Self(u64::from(position) << 33 | u64::from(is_end) << 32 | reg as u64)
    }

    const fn is_end(self) -> bool {
        self.0 >> 32 & 1 == 1
    }

    const fn reg(self) -> Reg {
        Reg(self.0 as u32)
    }
}

fn events<'a>(code: &Code, lives: &[Life], spilled: bool, arena: &mut Arena<'a>) -> Result<&'a [Event], Exhausted> {
    let mut events = arena.list(2 * lives.len(), "lives")?;
    for (reg, life) in
        lives.iter().enumerate().filter(|&(reg, life)| life.exists() && code.regs[reg].is_spilled == spilled)
    {
        if code.regs[reg].kind != Kind::Pushed {
            events.push(Event::new(life.start, false, reg))?;
        }
        events.push(Event::new(life.end, true, reg))?;
    }
    events.sort_unstable();
    Ok(events.into_slice())
}

struct File {
    /// A bit for each register of which no word is taken.
    free: u128,
    /// A bit for each register of which some words are.
    started: u128,
    taken_words: [u8; 128],
    /// By first word.
    owners: [Option<Reg>; 128 * WORDS],
    /// Where the search for a vector starts.
    cursor: u32,
}

impl File {
    fn set(&mut self, home: u32, bytes: u32, owner: Option<Reg>) {
        self.owners[home as usize / 4] = owner;
        let words = (((1u32 << (bytes.min(GRF) / 4)) - 1) << (home % GRF / 4)) as u8;
        for number in home / GRF..(home + bytes).div_ceil(GRF) {
            let (taken, bit) = (&mut self.taken_words[number as usize], 1 << number);
            *taken = if owner.is_some() { *taken | words } else { *taken & !words };
            self.free = if *taken == 0 { self.free | bit } else { self.free & !bit };
            self.started = if matches!(*taken, 0 | u8::MAX) { self.started & !bit } else { self.started | bit };
        }
    }

    /// Scalars fill the file from the top, and vectors from the bottom, aligned so that the gaps stay useful.
    fn find(&self, bytes: u32) -> Option<u32> {
        if bytes < GRF {
            let (words, mut started) = ((1u8 << (bytes / 4)) - 1, self.started);
            while let Some(number) = started.checked_ilog2() {
                let is_free = |offset: &u32| self.taken_words[number as usize] & words << (offset / 4) == 0;
                if let Some(offset) = (0..GRF).step_by(bytes as usize).find(is_free) {
                    return Some(number * GRF + offset);
                }
                started ^= 1 << number;
            }
            return self.free.checked_ilog2().map(|number| number * GRF);
        }
        let count = bytes / GRF;
        let fits = (1..count).fold(self.free, |fits, next| fits & self.free >> next);
        let aligned = fits & (u128::MAX / ((1 << (1 << count.trailing_zeros().min(2))) - 1));
        let choices = [aligned & u128::MAX << self.cursor, aligned, fits];
        choices.into_iter().find(|&choice| choice != 0).map(|choice| choice.trailing_zeros() * GRF)
    }
}

fn scan(
    code: &mut Code,
    lives: &[Life],
    may_spill: bool,
    spreads: bool,
    arena: &mut Arena,
) -> Result<Outcome, Exhausted> {
    let free = (1 << SPARE_REGISTER) - 1;
    let mut file = File { free, started: 0, taken_words: [0; 128], owners: [None; 128 * WORDS], cursor: 0 };
    for (index, register) in code.regs.iter().enumerate() {
        if register.kind == Kind::Pushed && lives[index].exists() {
            file.set(register.home, register.bytes(), Some(Reg(index as u32)));
        }
    }
    let mut outcome = Outcome::Fits;
    for event in events(code, lives, false, arena)? {
        let (reg, bytes) = (event.reg(), code[event.reg()].bytes());
        if event.is_end() && !code[reg].is_spilled {
            file.set(code[reg].home, bytes, None);
        }
        while !event.is_end() && !code[reg].is_spilled {
            if let Some(home) = file.find(bytes) {
                file.set(home, bytes, Some(reg));
                code[reg].home = home;
                if spreads && bytes >= GRF {
                    file.cursor = (home + bytes) / GRF;
                }
                break;
            }
            if !may_spill {
                return Ok(Outcome::Full);
            }
            let victim = choose_victim(code, lives, &file, reg).ok_or(Exhausted("the operands of one instruction"))?;
            if victim != reg {
                file.set(code[victim].home, code[victim].bytes(), None);
            }
            (code[victim].is_spilled, outcome) = (true, Outcome::Spills);
        }
    }
    Ok(outcome)
}

fn choose_victim(code: &Code, lives: &[Life], file: &File, newcomer: Reg) -> Option<Reg> {
    let candidates = file.owners.iter().flatten().copied().chain([newcomer]);
    candidates.filter(|&reg| matches!(code[reg].kind, Kind::Plain | Kind::Param(_))).min_by_key(|&reg| {
        let life = &lives[reg.index()];
        // Every use costs a message, however little it moves.
        (u64::from(life.weight) << 32) / (u64::from(life.end - life.start + 1) * u64::from(code[reg].bytes()))
    })
}

/// Gives each spilled register its place in scratch memory. Those of one size share places, unless calls are involved.
fn assign_slots(code: &mut Code, lives: &[Life], arena: &mut Arena) -> Result<(), Exhausted> {
    if !code.regs.iter().any(|register| register.is_spilled) {
        return Ok(());
    }
    // For each size in registers, a chain of the registers whose place is free.
    let mut free = [None; 128];
    let next_free = arena.slice(code.regs.len(), None::<Reg>, "spill slots")?;
    for event in events(code, lives, true, arena)? {
        let reg = event.reg();
        let (size, shares) = (code[reg].bytes().div_ceil(GRF), code[reg].kind != Kind::Linkage);
        match (event.is_end(), free[size as usize].filter(|_| shares)) {
            (true, _) if shares => next_free[reg.index()] = free[size as usize].replace(reg),
            (true, _) => {}
            (false, Some(earlier)) => {
                (code[reg].home, free[size as usize]) = (code[earlier].home, next_free[earlier.index()])
            }
            (false, None) => {
                code[reg].home = FILE_BYTES.saturating_add(code.spill_bytes);
                code.spill_bytes = code.spill_bytes.saturating_add(size * GRF);
            }
        }
    }
    Ok(())
}
