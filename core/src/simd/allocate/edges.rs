//! What registers hold at the head of a loop and at the end of a block, and the moves that get each path there.

use super::{Allocator, EMPTY, Holders, bit, members};
use crate::simd::machine::{
    Code, File, Home, Location, Move, OPERANDS, Opcode, Physical, RESULT, Reg, RegInfo, SOURCES,
};
use crate::simd::x86;
use crate::storage::{Arena, Exhausted, List};

/// Registers of each file that parameters leave for the instructions that use them.
const SPARE: u32 = 2;

#[derive(Clone, Copy)]
struct Copy {
    from: Location,
    to: Location,
    done: bool,
}

pub(super) struct Scratch<'a> {
    copies: List<'a, Copy>,
    /// For each location, how many copies that are not done read it, and which copy writes it, plus one.
    traffic: &'a mut [(u32, u32)],
    invariants: List<'a, Reg>,
    /// For each file, a register whose slot breaks cycles of copies when no real one is free.
    spares: [Reg; File::ALL.len()],
}

impl<'a> Scratch<'a> {
    pub fn new(code: &mut Code, arena: &mut Arena<'a>) -> Result<Self, Exhausted> {
        let spares = File::ALL.map(|file| Reg(code.regs.len() as u32 + file as u32));
        code.regs.extend_from_slice(&File::ALL.map(|file| RegInfo { file, home: Home::Nowhere, depth: 0 }))?;
        let locations = code.regs.len() + Physical::COUNT;
        Ok(Self {
            copies: arena.list(locations, "register moves")?,
            traffic: arena.slice(locations, (0, 0), "register moves")?,
            invariants: arena.list(code.regs.len(), "register moves")?,
            spares,
        })
    }

    fn traffic(&mut self, location: Location) -> &mut (u32, u32) {
        &mut self.traffic[match location {
            Location::In(place) => usize::from(place.0),
            Location::HomeOf(reg) => Physical::COUNT + reg.0 as usize,
        }]
    }
}

fn taken(holders: &Holders) -> u64 {
    holders.iter().rev().fold(0, |set, &reg| set << 1 | u64::from(reg != Reg::NONE))
}

impl Allocator<'_, '_> {
    pub(super) fn jump(&mut self, target: usize) -> Result<(), Exhausted> {
        let index = self.open.partition_point(|open| open.start < target);
        let holders = match self.open[index].holders {
            Some(holders) => holders,
            None => self.plan_block_end(index),
        };
        self.open[index].holders = Some(holders);
        self.move_to(&holders, target)
    }

    fn plan_block_end(&mut self, index: usize) -> Holders {
        // The usual path should not pay for what a cold one did to the registers.
        let cold = self.open.last().and_then(|open| open.outermost_cold).filter(|&cold| cold > index);
        let before = cold.and_then(|cold| self.open[cold].holders).unwrap_or(self.holders);
        let block = self.open[index].start;
        let end = self.code.insts[block].link();
        let mut holders = before.map(|reg| if self.outlives(reg, end) { reg } else { Reg::NONE });
        self.place_params(&mut holders, block);
        holders
    }

    pub(super) fn enter_loop(&mut self) -> Result<(), Exhausted> {
        let (looped, mut holders) = (self.position, EMPTY);
        let has_inner_loop = self.rank_invariants(looped)?;
        let mut room = File::ALL.map(|file| {
            let own = self.lives.pressure[looped][file as usize];
            self.usable[file as usize].count_ones().saturating_sub(u32::from(own) + 1)
        });
        // After those that it uses come those that it can carry past for nothing.
        for place in members(if has_inner_loop { 0 } else { self.taken }) {
            let reg = self.holders[usize::from(place.0)];
            if self.life(reg).tally == 0 && self.outlives(reg, looped) {
                self.edge.invariants.push(reg)?;
            }
        }
        let mut absent = heapless::Vec::<Reg, { Physical::COUNT }>::new();
        for index in 0..self.edge.invariants.len() {
            let reg = self.edge.invariants[index];
            self.life(reg).tally = 0;
            if let Some(left) = room[self.file(reg) as usize].checked_sub(1) {
                room[self.file(reg) as usize] = left;
                match holders.get_mut(usize::from(self.life(reg).place.0)) {
                    Some(holder) => *holder = reg,
                    None => absent.extend([reg]),
                }
            }
        }
        self.place_params(&mut holders, looped);
        for reg in absent {
            if let Some(place) = members(self.usable[self.file(reg) as usize] & !taken(&holders)).last() {
                holders[usize::from(place.0)] = reg;
            }
        }
        self.move_to(&holders, looped)?;
        self.restore(&holders);
        self.begin(Some(holders))
    }

    /// Lists what the loop itself uses and does not define, by how much a register would save. Tells whether the
    /// loop has another, or a call, on its usual path.
    fn rank_invariants(&mut self, looped: usize) -> Result<bool, Exhausted> {
        let (mut position, mut has_inner_loop) = (looped + 1, false);
        self.edge.invariants.clear();
        while position < self.code.insts[looped].link() {
            let inst = &self.code.insts[position];
            position += 1;
            match inst.opcode {
                Opcode::Dead | Opcode::Arg => continue,
                Opcode::If { cold: true, .. } => position = inst.link(),
                Opcode::Loop => (position, has_inner_loop) = (inst.link(), true),
                Opcode::Call | Opcode::CallIndirect => has_inner_loop = true,
                _ => {}
            }
            let may_stay = inst.memory_operands(self.code.target);
            for operand in 1..OPERANDS {
                let reg = inst.operands[operand];
                if let Some(life) =
                    reg.index().map(|reg| &mut self.lives.regs[reg]).filter(|life| (life.start as usize) < looped)
                {
                    if life.tally == 0 {
                        self.edge.invariants.push(reg)?;
                    }
                    life.tally += if may_stay & 1 << operand == 0 { 3 } else { 1 };
                }
            }
        }
        self.edge
            .invariants
            .sort_unstable_by_key(|reg| (core::cmp::Reverse(self.lives.regs[reg.0 as usize].tally), reg.0));
        Ok(has_inner_loop)
    }

    /// Gives the parameters of `owner` registers while they last: where they can, those of their arguments.
    fn place_params(&mut self, holders: &mut Holders, owner: usize) {
        let pairs = self.code.params(owner).zip(self.code.args(self.position));
        let (mut occupied, mut given) = (taken(holders), 0u64);
        for keeping in [true, false] {
            for (param, arg) in pairs.clone() {
                let (reg, passed) =
                    (self.code.insts[param].operands[RESULT], self.code.insts[arg].operands[SOURCES[0]]);
                let usable = self.usable[self.file(reg) as usize];
                let is_full = (given & usable).count_ones() + SPARE >= usable.count_ones();
                if is_full || self.life(reg).entry != Physical::MEMORY || self.life(reg).end == 0 {
                    continue;
                }
                let need = |reg: Reg| self.lives.regs[reg.0 as usize].next_use;
                let entry_of = |reg: Reg| reg.index().map_or(0, |reg| bit(self.lives.regs[reg].entry));
                let place = if keeping {
                    members(passed.index().map_or(0, |passed| bit(self.lives.regs[passed].place)) & !occupied).next()
                } else {
                    let free = usable & !occupied;
                    let onward = entry_of(self.lives.regs[reg.0 as usize].passed_to) & free;
                    let farthest = members(usable & !given).max_by_key(|place| {
                        holders[usize::from(place.0)].index().map(|holder| self.lives.regs[holder].next_use)
                    });
                    let gives_way = |place: &Physical| need(holders[usize::from(place.0)]) > need(reg);
                    members(onward).next().or(members(free).next()).or_else(|| farthest.filter(gives_way))
                };
                if let Some(place) = place {
                    (holders[usize::from(place.0)], self.life(reg).entry) = (reg, place);
                    (occupied, given) = (occupied | bit(place), given | bit(place));
                    self.code.insts[param].places[RESULT] = place;
                }
            }
        }
        // The slot of one that got no register is written by every jump.
        let (first_jump, last_jump) = (self.position as u32, self.code.insts[owner].link() as u32);
        for (param, _) in pairs {
            let life = self.life(self.code.insts[param].operands[RESULT]);
            if life.entry == Physical::MEMORY && life.end != 0 {
                life.last_use = life.end;
                (life.start, life.end, life.needs_slot) = (first_jump, life.end.max(last_jump), true);
            }
        }
    }

    fn location(&mut self, reg: Reg) -> Location {
        match reg.index().map(|reg| self.lives.regs[reg].place) {
            None => Location::In(x86::FRAME),
            Some(Physical::MEMORY) => self.read_home(reg),
            Some(place) => Location::In(place),
        }
    }

    /// Emits the moves of the current jump, which leave the registers as `holders` says.
    fn move_to(&mut self, holders: &Holders, owner: usize) -> Result<(), Exhausted> {
        self.edge.copies.clear();
        let mut carried = taken(holders);
        for (param, arg) in self.code.params(owner).zip(self.code.args(self.position)) {
            let (reg, passed) = (self.code.insts[param].operands[RESULT], self.code.insts[arg].operands[SOURCES[0]]);
            let life = *self.life(reg);
            carried &= !bit(life.entry);
            if passed != Reg::NONE && life.end != 0 {
                let to = if life.entry == Physical::MEMORY { Location::HomeOf(reg) } else { Location::In(life.entry) };
                let from = self.location(passed);
                self.plan_copy(from, to)?;
            }
        }
        for place in members(carried) {
            let from = self.location(holders[usize::from(place.0)]);
            self.plan_copy(from, Location::In(place))?;
        }

        // First the copies that overwrite nothing still needed. What then remains is cycles.
        (0..self.edge.copies.len()).try_for_each(|index| self.copy_chain(index))?;
        for index in 0..self.edge.copies.len() {
            let Copy { from, done: false, .. } = self.edge.copies[index] else { continue };
            let file = self.file_of(from) as usize;
            let aside = match members(self.usable[file] & !self.taken & !taken(holders)).next() {
                Some(free) => Location::In(free),
                None => {
                    let life = self.life(self.edge.spares[file]);
                    (life.needs_slot, life.end) = (true, u32::MAX);
                    Location::HomeOf(self.edge.spares[file])
                }
            };
            self.code.moves.push(Move { before: self.position as u32, from, to: aside })?;
            self.edge.copies[index].from = aside;
            self.edge.traffic(aside).0 += 1;
            self.edge.traffic(from).0 -= 1;
            let writer = self.edge.traffic(from).1;
            self.copy_chain(writer as usize - 1)?;
        }
        Ok(())
    }

    fn file_of(&self, location: Location) -> File {
        match location {
            Location::In(place) => place.file(),
            Location::HomeOf(reg) => self.file(reg),
        }
    }

    fn plan_copy(&mut self, from: Location, to: Location) -> Result<(), Exhausted> {
        if from != to {
            self.edge.copies.push(Copy { from, to, done: false })?;
            self.edge.traffic(from).0 += 1;
            self.edge.traffic(to).1 = self.edge.copies.len() as u32;
        }
        Ok(())
    }

    /// Makes a copy if nothing still reads its destination, and then the one that this frees, and so on.
    fn copy_chain(&mut self, mut index: usize) -> Result<(), Exhausted> {
        while let Some(&Copy { from, to, done: false }) = self.edge.copies.get(index) {
            if self.edge.traffic(to).0 != 0 {
                break;
            }
            self.code.moves.push(Move { before: self.position as u32, from, to })?;
            self.edge.copies[index].done = true;
            self.edge.traffic(to).1 = 0;
            self.edge.traffic(from).0 -= 1;
            index = (self.edge.traffic(from).1 as usize).wrapping_sub(1);
        }
        Ok(())
    }
}
