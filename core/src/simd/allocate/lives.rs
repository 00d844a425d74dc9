//! Where virtual registers are defined and used, and how many each loop needs.

use crate::simd::machine::{Code, File, Home, OPERANDS, Opcode, Physical, RESULT, Reg, SOURCES};
use crate::storage::{Arena, Exhausted};

pub(super) const NEVER: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub(super) struct Life {
    /// From where its slot may be written.
    pub start: u32,
    /// Its last use, or the end of the outermost loop that uses it and does not define it. 0 if it has none.
    pub end: u32,
    /// For a parameter that arrives in its slot, where `end` was before the jumps that write the slot were counted.
    pub last_use: u32,
    /// Its next use off the cold paths.
    pub next_use: u32,
    /// The parameter that it is passed to.
    pub passed_to: Reg,
    /// The register that it is in now.
    pub place: Physical,
    /// For a parameter, the register that its jumps fill.
    pub entry: Physical,
    pub needs_slot: bool,
    /// Scratch for whoever counts uses of a few registers; zero in between.
    pub tally: u32,
}

pub(super) struct Lives<'a> {
    pub regs: &'a mut [Life],
    /// For each operand of each instruction, the use after it.
    pub next_uses: &'a mut [[u32; OPERANDS]],
    /// For each loop, the most registers of each file that what it defines takes up at once.
    pub pressure: &'a mut [[u16; File::ALL.len()]],
}

impl<'a> Lives<'a> {
    /// Also marks the instructions that are dead.
    pub fn find(code: &mut Code, arena: &mut Arena<'a>) -> Result<Self, Exhausted> {
        let (len, nowhere) = (code.insts.len(), Physical::MEMORY);
        let unused = Life {
            start: 0,
            end: 0,
            last_use: NEVER,
            next_use: NEVER,
            passed_to: Reg::NONE,
            place: nowhere,
            entry: nowhere,
            needs_slot: false,
            tally: 0,
        };
        let mut lives = Self {
            regs: arena.slice(code.regs.len(), unused, "live ranges")?,
            next_uses: arena.slice(len, [NEVER; OPERANDS], "live ranges")?,
            pressure: arena.slice(len, [0; _], "live ranges")?,
        };
        lives.trace_uses(code, arena.scope())?;
        lives.measure_loops(code, arena.scope())?;
        Ok(lives)
    }

    fn trace_uses(&mut self, code: &mut Code, mut arena: Arena) -> Result<(), Exhausted> {
        let mut loop_ends = arena.list::<u32>(code.insts.len(), "live ranges")?;
        // Arguments are used by the instruction that follows them all.
        let (mut user, mut params) = (0, 0..0);
        let mut cold_from = usize::MAX;
        for position in (0..code.insts.len()).rev() {
            let inst = code.insts[position];
            let result = inst.operands[RESULT].index();
            let wanted = match result {
                Some(result) => self.regs[result].end != 0,
                None => inst.sets_flags() && code.insts[position + 1].opcode != Opcode::Dead,
            };
            if !wanted && !inst.has_effect() {
                code.insts[position].opcode = Opcode::Dead;
                continue;
            }
            match inst.opcode {
                Opcode::End => match code.insts[inst.link()].opcode {
                    Opcode::Loop => loop_ends.push(position as u32)?,
                    Opcode::If { cold: true, .. } => cold_from = cold_from.min(inst.link()),
                    _ => {}
                },
                Opcode::Loop => {
                    loop_ends.pop();
                    params = code.params(position);
                }
                Opcode::Jump | Opcode::Repeat => params = code.params(inst.link()),
                Opcode::If { .. } if cold_from == position => cold_from = usize::MAX,
                _ => {}
            }
            if inst.opcode != Opcode::Arg {
                user = position as u32;
            } else if let (Some(param), Some(arg)) = (params.next_back(), inst.operands[SOURCES[0]].index()) {
                self.regs[arg].passed_to = code.insts[param].operands[RESULT];
            }
            if let Some(result) = result {
                self.regs[result].start = position as u32;
            }
            let used = || (1..OPERANDS).filter_map(|operand| Some((operand, inst.operands[operand].index()?)));
            used().for_each(|(operand, reg)| self.next_uses[position][operand] = self.regs[reg].next_use);
            for (_, reg) in used() {
                let life = &mut self.regs[reg];
                life.end = life.end.max(*loop_ends.get(code.regs[reg].depth as usize).unwrap_or(&user));
                if position < cold_from {
                    life.next_use = user;
                }
            }
        }
        Ok(())
    }

    fn measure_loops(&mut self, code: &Code, mut arena: Arena) -> Result<(), Exhausted> {
        let changes = arena.slice(code.insts.len(), [0i32; File::ALL.len()], "live ranges")?;
        for (life, info) in self.regs.iter().zip(code.regs.iter()) {
            if life.end != 0 && !matches!(info.home, Home::Constant(_)) {
                changes[life.start as usize][info.file as usize] += 1;
                changes[life.end as usize][info.file as usize] -= 1;
            }
        }
        // For each open loop, what was live as it began, the peak outside it, and whether it is on a cold path.
        let mut outer = arena.list(code.insts.len(), "live ranges")?;
        let (mut live, mut peak, mut cold_until) = ([0; 3], [0; 3], 0);
        for (position, inst) in code.insts.iter().enumerate() {
            live = [0, 1, 2].map(|file| live[file] + changes[position][file]);
            match inst.opcode {
                Opcode::If { cold: true, .. } => cold_until = cold_until.max(inst.link()),
                Opcode::Loop => outer.push((live, core::mem::replace(&mut peak, live), position < cold_until))?,
                Opcode::End if code.insts[inst.link()].opcode == Opcode::Loop => {
                    let (through, before, is_cold) = outer.pop().unwrap_or_default();
                    let own = |file: usize| u16::try_from(peak[file] - through[file]).unwrap_or(u16::MAX);
                    self.pressure[inst.link()] = [0, 1, 2].map(own);
                    peak = if is_cold { before } else { [0, 1, 2].map(|file| peak[file].max(before[file])) };
                }
                _ if position >= cold_until || outer.last().is_some_and(|&(_, _, is_cold)| is_cold) => {
                    peak = [0, 1, 2].map(|file| peak[file].max(live[file]));
                }
                _ => {}
            }
        }
        Ok(())
    }
}
