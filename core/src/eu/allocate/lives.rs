//! The stretch of code in which each register must keep its content.

use crate::eu::machine::{Code, Inst, Kind, Opcode};
use crate::storage::{Arena, Exhausted, List};

/// Follows a walk through the code, and knows the loops around it.
pub struct Loops<'a> {
    /// Of all loops, the first to start last.
    ends: List<'a, u32>,
    /// Start and end, outermost first.
    open: List<'a, (u32, u32)>,
}

impl<'a> Loops<'a> {
    pub fn new(code: &Code, arena: &mut Arena<'a>) -> Result<Self, Exhausted> {
        let mut loops =
            Self { ends: arena.list(code.labels.len(), "loops")?, open: arena.list(code.labels.len(), "loops")? };
        for (position, inst) in code.insts.iter().enumerate().rev() {
            match inst.op {
                Opcode::Repeat { .. } => loops.open.push((0, position as u32))?,
                Opcode::Loop(_) => loops.ends.push(loops.open.pop().map_or(0, |(_, end)| end))?,
                _ => {}
            }
        }
        Ok(loops)
    }

    pub fn pass(&mut self, position: u32, inst: &Inst) -> Result<(), Exhausted> {
        match inst.op {
            Opcode::Loop(_) => self.open.push((position, self.ends.pop().unwrap_or(position)))?,
            Opcode::Repeat { .. } => _ = self.open.pop(),
            _ => {}
        }
        Ok(())
    }

    pub fn innermost_end(&self) -> Option<u32> {
        self.open.last().map(|&(_, end)| end)
    }

    pub fn depth(&self) -> usize {
        self.open.len()
    }

    /// The end of the outermost open loop that starts after `position`.
    pub fn end_of_first_after(&self, position: u32) -> Option<u32> {
        self.open.get(self.open.partition_point(|&(start, _)| start <= position)).map(|&(_, end)| end)
    }

    /// The start of the outermost open loop that ends before `position`.
    pub fn start_of_first_before(&self, position: u32) -> Option<u32> {
        self.open.get(self.open.partition_point(|&(_, end)| end >= position)).map(|&(start, _)| start)
    }
}

#[derive(Clone, Copy)]
pub struct Life {
    pub start: u32,
    pub end: u32,
    /// Its uses, with those in loops counted many times.
    pub weight: u32,
    pub writes: u32,
    pub last_write: Option<u32>,
}

impl Life {
    pub const fn exists(&self) -> bool {
        self.start <= self.end
    }
}

/// A life that enters or leaves a loop covers all of it: lanes that have left still hold their values.
pub fn find_lives<'a>(code: &Code, arena: &mut Arena<'a>) -> Result<&'a mut [Life], Exhausted> {
    let lives = arena.slice(
        code.regs.len(),
        Life { start: u32::MAX, end: 0, weight: 0, writes: 0, last_write: None },
        "lives",
    )?;
    let (last, has_calls) = (code.insts.len() as u32, code.insts.iter().any(|inst| matches!(inst.op, Opcode::Call(_))));
    for (life, register) in lives.iter_mut().zip(code.regs.iter()) {
        if register.kind == Kind::Pushed && register.is_needed {
            (life.start, life.end) = (0, if has_calls { last } else { 0 });
        }
    }
    lives[0].end = last;

    let (mut scope, mut has_loops) = (arena.scope(), false);
    let mut loops = Loops::new(code, &mut scope)?;
    for (position, inst) in (0..).zip(code.insts.iter()) {
        loops.pass(position, inst)?;
        has_loops |= loops.depth() > 0;
        if let Some(life) = inst.dst.reg().map(|reg| &mut lives[reg.index()]) {
            (life.writes, life.last_write) = (life.writes + 1, Some(position));
        }
        for reg in inst.regs() {
            let life = &mut lives[reg.index()];
            life.start = life.start.min(position);
            // What is pushed is older than even a loop at the very start.
            let outermost = loops.open.first().map(|&(_, end)| end).filter(|_| code[reg].kind == Kind::Pushed);
            life.end = life.end.max(outermost.or(loops.end_of_first_after(life.start)).unwrap_or(position));
            life.weight = life.weight.saturating_add(1 << (3 * loops.depth().min(6)));
        }
    }
    if has_loops {
        let mut loops = Loops::new(code, &mut scope)?;
        for (position, inst) in (0..).zip(code.insts.iter()) {
            loops.pass(position, inst)?;
            for reg in inst.regs() {
                let life = &mut lives[reg.index()];
                life.start = life.start.min(loops.start_of_first_before(life.end).unwrap_or(position));
            }
        }
    }
    Ok(lives)
}

/// The lives, and the bytes that are live at each instruction.
pub fn measure<'a>(code: &Code, arena: &mut Arena<'a>) -> Result<(&'a [Life], &'a [u32]), Exhausted> {
    let lives = find_lives(code, arena)?;
    let pressure = arena.slice(code.insts.len() + 2, 0u32, "register pressure")?;
    for (life, register) in lives.iter().zip(code.regs.iter()).filter(|(life, _)| life.exists()) {
        pressure[life.start as usize] = pressure[life.start as usize].wrapping_add(register.bytes());
        pressure[life.end as usize + 1] = pressure[life.end as usize + 1].wrapping_sub(register.bytes());
    }
    (1..pressure.len())
        .for_each(|position| pressure[position] = pressure[position].wrapping_add(pressure[position - 1]));
    Ok((lives, pressure))
}
