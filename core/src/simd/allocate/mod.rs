//! Register allocation, in one forward pass over SSA.
//!
//! When a file is full, the value whose next use is farthest gives way. That costs nothing at the time: a value that
//! is ever read from memory is stored once, where it is defined. Where paths meet, the first one met decides which
//! registers hold what, and the others move to match.

mod check;
mod edges;
mod lives;
mod slots;

pub use check::{Fault, Rule, check};

use super::machine::{Code, File, Home, Inst, KEPT, Location, Move, OPERANDS, Opcode, Physical, RESULT, Reg, SOURCES};
use super::x86;
use crate::storage::{Arena, Exhausted, List};
use lives::{Life, Lives};

/// Which virtual register each real one holds.
type Holders = [Reg; Physical::COUNT];
const EMPTY: Holders = [Reg::NONE; Physical::COUNT];

/// Distances to a value's next use, in instructions.
const SOON: usize = 3;
const LATE: usize = 24;

#[derive(Clone, Copy)]
struct Open {
    /// At an `If`, at the head of a loop, or at the end of a block once a jump has decided it.
    holders: Option<Holders>,
    start: usize,
    /// Indices into the stack of open constructs.
    innermost_loop: Option<usize>,
    outermost_cold: Option<usize>,
}

struct Allocator<'a, 'c> {
    code: &'a mut Code<'c>,
    lives: Lives<'a>,
    holders: Holders,
    /// Real registers as bit sets: those that hold something, and those of each file that may.
    taken: u64,
    usable: [u64; File::ALL.len()],
    open: List<'a, Open>,
    edge: edges::Scratch<'a>,
    position: usize,
}

pub fn allocate(code: &mut Code, mut arena: Arena) -> Result<(), Exhausted> {
    let arena = &mut arena.scope();
    let edge = edges::Scratch::new(code, arena)?;
    let constructs = code.insts.iter().filter(|inst| inst.opcode == Opcode::End).count();
    let mut allocator = Allocator {
        lives: Lives::find(code, arena)?,
        holders: EMPTY,
        taken: 0,
        usable: File::ALL.map(|file| x86::allocatable(code.target, file) << file.first()),
        open: arena.list(constructs, "nesting")?,
        edge,
        position: 0,
        code,
    };
    for position in 0..allocator.code.insts.len() {
        allocator.position = position;
        allocator.instruction()?;
    }
    slots::assign(allocator.code, allocator.lives.regs, arena.scope())
}

fn bit(place: Physical) -> u64 {
    1u64.checked_shl(place.0.into()).unwrap_or(0)
}

fn members(mut set: u64) -> impl Iterator<Item = Physical> {
    core::iter::from_fn(move || {
        let lowest = (set != 0).then(|| Physical(set.trailing_zeros() as u8));
        set &= set.wrapping_sub(1);
        lowest
    })
}

impl Allocator<'_, '_> {
    fn instruction(&mut self) -> Result<(), Exhausted> {
        let inst = self.code.insts[self.position];
        match inst.opcode {
            Opcode::Dead | Opcode::Param => {}
            Opcode::Arg => self.pass_uses(&inst),
            Opcode::Function | Opcode::Block => self.begin(None)?,
            Opcode::If { .. } => self.begin(Some(self.holders))?,
            Opcode::Loop => self.enter_loop()?,
            Opcode::Jump | Opcode::Repeat => self.jump(inst.link())?,
            Opcode::End => {
                let holders = self.open.pop().and_then(|open| open.holders);
                self.restore(&holders.unwrap_or(EMPTY));
            }
            _ => self.operation(inst)?,
        }
        Ok(())
    }

    fn begin(&mut self, holders: Option<Holders>) -> Result<(), Exhausted> {
        let (outer, here) = (self.open.last(), Some(self.open.len()));
        let opcode = self.code.insts[self.position].opcode;
        let is_cold = matches!(opcode, Opcode::If { cold: true, .. });
        self.open.push(Open {
            holders,
            start: self.position,
            innermost_loop: if opcode == Opcode::Loop { here } else { outer.and_then(|outer| outer.innermost_loop) },
            outermost_cold: outer.and_then(|outer| outer.outermost_cold).or(here.filter(|_| is_cold)),
        })
    }

    fn life(&mut self, reg: Reg) -> &mut Life {
        &mut self.lives.regs[reg.0 as usize]
    }

    fn file(&self, reg: Reg) -> File {
        self.code.regs[reg.0 as usize].file
    }

    fn outlives(&self, reg: Reg, position: usize) -> bool {
        reg.index().is_some_and(|reg| self.lives.regs[reg].end as usize > position)
    }

    fn hold(&mut self, place: Physical, reg: Reg) {
        self.holders[usize::from(place.0)] = reg;
        self.life(reg).place = place;
        self.taken |= bit(place);
    }

    fn release(&mut self, place: Physical) {
        if self.taken & bit(place) != 0 {
            let reg = core::mem::replace(&mut self.holders[usize::from(place.0)], Reg::NONE);
            self.life(reg).place = Physical::MEMORY;
            self.taken &= !bit(place);
        }
    }

    /// Takes on `holders`, less what is dead by now.
    fn restore(&mut self, holders: &Holders) {
        members(self.taken).for_each(|place| self.release(place));
        for (place, &reg) in (0..).map(Physical).zip(holders) {
            if self.outlives(reg, self.position) {
                self.hold(place, reg);
            }
        }
    }

    /// When the value in `place` is next needed.
    fn next_need(&self, place: Physical) -> u32 {
        let reg = self.holders[usize::from(place.0)];
        let next_use = self.lives.regs[reg.0 as usize].next_use;
        let innermost = self.open.last().and_then(|open| open.innermost_loop).map(|index| &self.open[index]);
        match innermost {
            Some(Open { holders: Some(head), start, .. }) if head[usize::from(place.0)] == reg => {
                next_use.min(self.code.insts[*start].link() as u32)
            }
            _ => next_use,
        }
    }

    /// Makes room in a register outside `locked`: one of `wishes` if that is free, or else one that nothing wants.
    fn find_room(&mut self, file: File, locked: u64, wishes: [u64; 2]) -> Physical {
        let candidates = self.usable[file as usize] & !locked;
        let free = candidates & !self.taken;
        let best = wishes.into_iter().map(|wish| wish & free).find(|&set| set != 0).unwrap_or(free);
        let farthest = || members(candidates).max_by_key(|&place| self.next_need(place));
        let place = members(best).next().or_else(farthest).expect("no instruction locks a whole file");
        self.release(place);
        place
    }

    fn read_home(&mut self, reg: Reg) -> Location {
        self.life(reg).needs_slot = !matches!(self.code.regs[reg.0 as usize].home, Home::Constant(_));
        Location::HomeOf(reg)
    }

    /// Whether a spilled operand is wanted again so soon that one load is better than two, with a register to spare.
    fn repays_register(&self, reg: Reg, operand: usize, locked: u64) -> bool {
        let candidates = self.usable[self.file(reg) as usize] & !locked;
        // One that is spilled already, and so costs at most a load to get back.
        let is_spare = |place: Physical| {
            let holder = self.holders[usize::from(place.0)].index();
            holder.is_none_or(|held| {
                self.lives.regs[held].needs_slot && self.next_need(place) as usize > self.position + LATE
            })
        };
        self.lives.next_uses[self.position][operand] as usize <= self.position + SOON
            && members(candidates).any(is_spare)
    }

    fn pass_uses(&mut self, inst: &Inst) {
        for operand in 1..OPERANDS {
            if let Some(reg) = inst.operands[operand].index() {
                self.lives.regs[reg].next_use = self.lives.next_uses[self.position][operand];
            }
        }
    }

    fn operation(&mut self, mut inst: Inst) -> Result<(), Exhausted> {
        let (position, operands) = (self.position, inst.operands);
        let used = move || (1..OPERANDS).filter(move |&operand| operands[operand].index().is_some());
        let mut locked = used().fold(0, |locked, operand| locked | bit(self.life(operands[operand]).place));
        let mut may_stay = inst.memory_operands(self.code.target);
        for operand in used().rev() {
            let reg = operands[operand];
            let in_memory = self.life(reg).place == Physical::MEMORY;
            let must_stay = inst.reads_home() && operand == SOURCES[0];
            if must_stay || (in_memory && may_stay & 1 << operand != 0 && !self.repays_register(reg, operand, locked)) {
                self.read_home(reg);
                may_stay = 0;
                continue;
            }
            if in_memory {
                let (place, from) = (self.find_room(self.file(reg), locked, [0; 2]), self.read_home(reg));
                self.code.moves.push(Move { before: position as u32, from, to: Location::In(place) })?;
                self.hold(place, reg);
                locked |= bit(place);
            }
            inst.places[operand] = self.life(reg).place;
        }
        for operand in (1..OPERANDS).filter(|&operand| operands[operand] == Reg::FRAME) {
            inst.places[operand] = x86::FRAME;
        }
        self.pass_uses(&inst);

        let mut freed = 0;
        for reg in used().map(|operand| operands[operand]) {
            if !self.outlives(reg, position) {
                let place = self.life(reg).place;
                freed |= bit(place);
                self.release(place);
            }
        }
        if matches!(inst.opcode, Opcode::Call | Opcode::CallIndirect) {
            self.restore(&EMPTY);
        }
        if let Some(index) = operands[RESULT].index() {
            let result = operands[RESULT];
            let passed_to =
                self.lives.regs[index].passed_to.index().map_or(0, |param| bit(self.lives.regs[param].entry));
            // A gather reads its offsets after it has begun to write.
            let avoided = if inst.opcode == Opcode::Gather { locked } else { 0 };
            let kept = Some(KEPT).filter(|_| inst.updates_kept());
            let first_freed =
                kept.into_iter().chain(SOURCES).map(|source| bit(inst.places[source]) & freed).find(|&set| set != 0);
            inst.places[RESULT] = self.find_room(self.file(result), avoided, [passed_to, first_freed.unwrap_or(0)]);
            if self.outlives(result, position) {
                self.hold(inst.places[RESULT], result);
            }
        }
        self.code.insts[position].places = inst.places;
        Ok(())
    }
}
