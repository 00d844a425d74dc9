//! Proves an allocation right from what the encoders will read: places, moves and homes.
//!
//! It runs the code on names in place of values. Where paths meet, a register keeps its name only if all agree. A
//! loop's head is first assumed to keep everything, and the walk is repeated until no back edge takes more away.
//!
//! Slots are too many to copy at each branch, so a read must pass a stricter test that needs no copies: the latest
//! write in the text is on every path to it, and neither a loop around the read nor a callee writes the slot again.

use core::fmt;
use core::ops::Range;

use crate::simd::machine::{Code, File, Home, Inst, Location, Move, OPERANDS, Opcode, Physical, RESULT, Reg, SOURCES};
use crate::simd::x86;
use crate::storage::{Arena, Exhausted, List};

const CELL_BYTES: u32 = 8;
const NAME: &str = "checking registers";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// An operand, or what a jump leaves for a parameter, is not this register's value.
    Value(Reg),
    /// A slot is written in a loop that needs what it held before.
    Overwritten(Reg),
    /// A home is missing, outside its area, or written although constant.
    Home(Reg),
    /// A real register is of another file, or not allocation's to use.
    Register(Physical),
    /// An operand is in memory that may not be, or the reverse.
    Memory,
    /// A gather writes a register that it has yet to read.
    Gather,
    /// A move is between files, or out of order.
    Move,
    /// A path brings the wrong number of arguments.
    Arguments,
}

/// The first rule that an allocation breaks, at an instruction or among the moves before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub position: u32,
    pub opcode: Opcode,
    pub rule: Rule,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at machine instruction {} ({:?}), ", self.position, self.opcode)?;
        match self.rule {
            Rule::Value(reg) => write!(f, "v{} is not where it is read", reg.0),
            Rule::Overwritten(reg) => write!(f, "a loop overwrites the slot of v{}, which it needs", reg.0),
            Rule::Home(reg) => write!(f, "v{} has no fit home", reg.0),
            Rule::Register(place) => write!(f, "{:?} register {} is not allowed", place.file(), place.number()),
            Rule::Memory => f.write_str("the wrong operands are in memory"),
            Rule::Gather => f.write_str("the result overwrites a source"),
            Rule::Move => f.write_str("a move is between files or out of order"),
            Rule::Arguments => f.write_str("arguments and parameters differ in number"),
        }
    }
}

impl core::error::Error for Fault {}

/// Whose value each real register has. `None` where no path leads.
type Names = Option<[Reg; Physical::COUNT]>;

/// Eight bytes of the room for slots.
#[derive(Clone, Copy)]
struct Cell {
    name: Reg,
    /// The construct directly around the latest write.
    scope: u32,
    /// How many calls came before that write.
    calls: u32,
    /// The end of the outermost loop that reads it and began after that write.
    needed_until: u32,
    /// The first function that writes it, and whether any other does.
    writer: Option<u32>,
    shared: bool,
}

struct Checker<'a> {
    code: &'a Code<'a>,
    names: Names,
    cells: &'a mut [Cell],
    /// Constructs, with the names at an `If`, at a loop's head, or on the jumps to a block so far.
    open: List<'a, (usize, Names)>,
    loops: List<'a, usize>,
    /// For each loop, the real registers that some back edge changes.
    changed: &'a mut [u64],
    /// Nothing that this walk assumed has turned out wrong.
    settled: bool,
    position: usize,
    calls: u32,
}

pub fn check(code: &Code, mut arena: Arena) -> Result<Result<(), Fault>, Exhausted> {
    let arena = &mut arena.scope();
    let constructs = code.insts.iter().filter(|inst| inst.opcode == Opcode::End).count();
    let unwritten = Cell { name: Reg::NONE, scope: 0, calls: 0, needed_until: 0, writer: None, shared: false };
    let mut checker = Checker {
        code,
        names: None,
        cells: arena.slice((code.slot_bytes / CELL_BYTES) as usize, unwritten, NAME)?,
        open: arena.list(constructs, NAME)?,
        loops: arena.list(constructs, NAME)?,
        changed: arena.slice(code.insts.len(), 0, NAME)?,
        settled: false,
        position: 0,
        calls: 0,
    };
    while !core::mem::replace(&mut checker.settled, true) {
        if let Err(rule) = checker.walk() {
            let position = checker.position;
            return Ok(Err(Fault { position: position as u32, opcode: code.insts[position].opcode, rule }));
        }
    }
    Ok(Ok(()))
}

fn require(holds: bool, rule: Rule) -> Result<(), Rule> {
    if holds { Ok(()) } else { Err(rule) }
}

fn meet(x: Names, y: Names) -> Names {
    let (Some(x), Some(y)) = (x, y) else { return x.or(y) };
    Some(core::array::from_fn(|place| if x[place] == y[place] { x[place] } else { Reg::NONE }))
}

fn only_frame() -> Names {
    Some(core::array::from_fn(|place| if place == usize::from(x86::FRAME.0) { Reg::FRAME } else { Reg::NONE }))
}

impl Checker<'_> {
    fn walk(&mut self) -> Result<(), Rule> {
        self.cells.iter_mut().for_each(|cell| (cell.name, cell.needed_until) = (Reg::NONE, 0));
        let mut moves = self.code.moves.iter().peekable();
        for (position, inst) in self.code.insts.iter().enumerate() {
            self.position = position;
            while let Some(copy) = moves.next_if(|copy| copy.before as usize == position) {
                self.make_move(copy)?;
            }
            self.instruction(inst)?;
        }
        require(moves.next().is_none(), Rule::Move)
    }

    fn instruction(&mut self, inst: &Inst) -> Result<(), Rule> {
        match inst.opcode {
            Opcode::Function => {
                self.names = only_frame();
                self.begin(None);
            }
            Opcode::Block => self.begin(None),
            Opcode::If { .. } => self.begin(self.names),
            Opcode::Loop => self.enter_loop()?,
            Opcode::End => self.end(inst.link())?,
            _ if self.names.is_none() => {}
            Opcode::Dead | Opcode::Arg => {}
            Opcode::Jump | Opcode::Repeat => self.jump(inst.link())?,
            Opcode::Return => self.names = None,
            Opcode::Param if inst.places[RESULT] == Physical::MEMORY => {}
            Opcode::Param => self.store_at_definition(inst)?,
            _ => self.operation(inst)?,
        }
        Ok(())
    }

    fn begin(&mut self, names: Names) {
        self.open.push((self.position, names)).expect("every construct has an end");
    }

    fn enter_loop(&mut self) -> Result<(), Rule> {
        let looped = self.position;
        self.pass_arguments(looped)?;
        for (place, name) in self.names.iter_mut().flatten().enumerate() {
            if self.changed[looped] >> place & 1 != 0 {
                *name = Reg::NONE;
            }
        }
        self.begin(self.names);
        self.loops.push(looped).expect("every loop has an end");
        self.receive_in_slots(looped)
    }

    fn end(&mut self, construct: usize) -> Result<(), Rule> {
        let (_, other_paths) = self.open.pop().expect("every end has a construct");
        match self.code.insts[construct].opcode {
            Opcode::Loop => _ = self.loops.pop(),
            Opcode::Block => {
                self.pass_arguments(construct)?;
                self.names = meet(self.names, other_paths);
                self.receive_in_slots(construct)?;
            }
            _ => self.names = meet(self.names, other_paths),
        }
        Ok(())
    }

    fn jump(&mut self, target: usize) -> Result<(), Rule> {
        self.pass_arguments(target)?;
        let index = self.open.partition_point(|&(start, _)| start < target);
        let (before, after) = (self.open[index].1, meet(self.open[index].1, self.names.take()));
        self.open[index].1 = after;
        if let (Opcode::Loop, Some(before), Some(after)) = (self.code.insts[target].opcode, before, after) {
            for place in (0..Physical::COUNT).filter(|&place| before[place] != after[place]) {
                self.changed[target] |= 1 << place;
                self.settled = false;
            }
        }
        Ok(())
    }

    /// Where a parameter arrives. One that nothing uses arrives nowhere.
    fn arrival(&self, param: usize) -> Option<Location> {
        let (reg, place) = (self.code.insts[param].operands[RESULT], self.code.insts[param].places[RESULT]);
        match place {
            Physical::MEMORY => (self.code.regs[reg.0 as usize].home != Home::Nowhere).then_some(Location::HomeOf(reg)),
            place => Some(Location::In(place)),
        }
    }

    /// The arguments must be where the parameters arrive. Registers then take the parameters' names.
    fn pass_arguments(&mut self, owner: usize) -> Result<(), Rule> {
        let Some(mut names) = self.names else { return Ok(()) };
        let (params, args) = (self.code.params(owner), self.code.args(self.position));
        require(params.len() == args.len(), Rule::Arguments)?;
        for (param, arg) in params.zip(args) {
            let (reg, passed) = (self.code.insts[param].operands[RESULT], self.code.insts[arg].operands[SOURCES[0]]);
            let Some(arrival) = self.arrival(param) else { continue };
            if let Location::In(place) = arrival {
                self.allow(place, reg)?;
                names[usize::from(place.0)] = reg;
            }
            require(passed == Reg::NONE || self.read(arrival)? == passed, Rule::Value(passed))?;
        }
        self.names = Some(names);
        Ok(())
    }

    fn receive_in_slots(&mut self, owner: usize) -> Result<(), Rule> {
        self.code.params(owner).try_for_each(|param| match self.arrival(param) {
            Some(Location::HomeOf(reg)) => self.write(Location::HomeOf(reg), reg),
            _ => Ok(()),
        })
    }

    fn operation(&mut self, inst: &Inst) -> Result<(), Rule> {
        let used =
            (SOURCES[0]..OPERANDS).filter(|&operand| ![Reg::NONE, Reg::FETCHED].contains(&inst.operands[operand]));
        let stays = |&operand: &usize| inst.places[operand] == Physical::MEMORY && inst.operands[operand] != Reg::FRAME;
        let in_memory = used.clone().filter(stays).fold(0u8, |set, operand| set | 1 << operand);
        let fits = match inst.opcode {
            _ if inst.reads_home() => in_memory == 1 << SOURCES[0],
            _ => in_memory.count_ones() <= 1 && in_memory & !inst.memory_operands(self.code.target) == 0,
        };
        require(fits, Rule::Memory)?;
        for operand in used {
            let (reg, place) = (inst.operands[operand], inst.places[operand]);
            let location = if stays(&operand) {
                Location::HomeOf(reg)
            } else {
                self.allow(place, reg)?;
                require(inst.opcode != Opcode::Gather || place != inst.places[RESULT], Rule::Gather)?;
                Location::In(place)
            };
            require(self.read(location)? == reg, Rule::Value(reg))?;
        }
        if matches!(inst.opcode, Opcode::Call | Opcode::CallIndirect) {
            (self.names, self.calls) = (only_frame(), self.calls.wrapping_add(1));
        }
        let (result, place) = (inst.operands[RESULT], inst.places[RESULT]);
        if result == Reg::NONE {
            return Ok(());
        }
        self.allow(place, result)?;
        self.write(Location::In(place), result)?;
        self.store_at_definition(inst)
    }

    fn store_at_definition(&mut self, inst: &Inst) -> Result<(), Rule> {
        let reg = inst.operands[RESULT];
        if self.code.regs[reg.0 as usize].home == Home::Nowhere {
            return Ok(());
        }
        let name = self.read(Location::In(inst.places[RESULT]))?;
        self.write(Location::HomeOf(reg), name)
    }

    fn make_move(&mut self, &Move { from, to, .. }: &Move) -> Result<(), Rule> {
        let [from_file, to_file] = [from, to].map(|location| match location {
            Location::In(place) => place.file(),
            Location::HomeOf(reg) => self.code.regs[reg.0 as usize].file,
        });
        require(from_file == to_file, Rule::Move)?;
        if let Location::In(place) = to {
            require(self.is_allocatable(place, to_file), Rule::Register(place))?;
        }
        let name = self.read(from)?;
        self.write(to, name)
    }

    fn is_allocatable(&self, place: Physical, file: File) -> bool {
        let set = x86::allocatable(self.code.target, file);
        place.file() == file && set.checked_shr(place.number().into()).is_some_and(|set| set & 1 != 0)
    }

    fn allow(&self, place: Physical, reg: Reg) -> Result<(), Rule> {
        require(place != Physical::MEMORY, Rule::Memory)?;
        let allowed =
            reg.index().map_or(place == x86::FRAME, |reg| self.is_allocatable(place, self.code.regs[reg].file));
        require(allowed, Rule::Register(place))
    }

    fn slot(&self, reg: Reg) -> Result<Range<usize>, Rule> {
        let info = self.code.regs[reg.0 as usize];
        let Home::Slot(displacement) = info.home else { return Err(Rule::Home(reg)) };
        let bytes = if info.file == File::Vector { self.code.target.vector_bytes() } else { CELL_BYTES };
        let below = displacement.unsigned_abs();
        let fits =
            displacement < 0 && below.is_multiple_of(CELL_BYTES) && (bytes..=self.code.slot_bytes).contains(&below);
        require(fits, Rule::Home(reg))?;
        Ok(((below - bytes) / CELL_BYTES) as usize..(below / CELL_BYTES) as usize)
    }

    /// Whose value is there, if that is certain.
    fn read(&mut self, location: Location) -> Result<Reg, Rule> {
        let reg = match location {
            Location::In(place) => {
                return Ok(self
                    .names
                    .as_ref()
                    .and_then(|names| names.get(usize::from(place.0)).copied())
                    .unwrap_or(Reg::NONE));
            }
            Location::HomeOf(reg) => reg,
        };
        if let Home::Constant(offset) = self.code.regs[reg.0 as usize].home {
            let end = offset as usize + self.code.target.vector_bytes() as usize;
            return require(end <= self.code.constants.len(), Rule::Home(reg)).map(|()| reg);
        }
        let (slot, end_of) = (self.slot(reg)?, |construct: usize| self.code.insts[construct].link());
        let mut name = self.cells[slot.start].name;
        for cell in &mut self.cells[slot] {
            let later_loop = self.loops.get(self.loops.partition_point(|&start| start <= cell.scope as usize));
            cell.needed_until = cell.needed_until.max(later_loop.map_or(0, |&looped| end_of(looped) as u32));
            let callee_may_write = cell.shared && (cell.calls != self.calls || later_loop.is_some());
            if cell.name != name || end_of(cell.scope as usize) < self.position || callee_may_write {
                name = Reg::NONE;
            }
        }
        Ok(name)
    }

    fn write(&mut self, location: Location, name: Reg) -> Result<(), Rule> {
        let slot = match location {
            Location::In(place) => {
                self.names.iter_mut().for_each(|names| names[usize::from(place.0)] = name);
                return Ok(());
            }
            Location::HomeOf(reg) => self.slot(reg)?,
        };
        let [function, scope] = [0, self.open.len() - 1].map(|depth| self.open[depth].0 as u32);
        for cell in &mut self.cells[slot] {
            require(cell.needed_until as usize <= self.position, Rule::Overwritten(cell.name))?;
            if *cell.writer.get_or_insert(function) != function && !cell.shared {
                (cell.shared, self.settled) = (true, false);
            }
            (cell.name, cell.scope, cell.calls) = (name, scope, self.calls);
        }
        Ok(())
    }
}
