//! Turns private memory that is reached only at constant offsets, and values that are used after their sequence has
//! ended, into plain values and parameters. Both are *cells* here.

use crate::ir::{Builder, Module, Op, Rewriter, Space, Type, Value};
use crate::storage::{Arena, Exhausted, List};

/// Larger locals stay in memory, where most of them would be spilled to anyway.
const MAX_PROMOTED_BYTES: u64 = 4096;
const NOTHING: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Cell {
    ty: Type,
    /// The construct in which it lives; it needs parameters only further in.
    home: Value,
    first: Value,
    last: Value,
    /// Past this index nothing reads it, in this iteration of a loop or a later one.
    read_until: u32,
    last_set: u32,
}

/// An entry of a construct's list of the cells that become its parameters.
#[derive(Clone, Copy)]
struct Carried {
    cell: u32,
    next: u32,
}

struct Cells<'a, 'w> {
    module: &'a Module<'w>,
    parents: &'a [Value],
    cells: List<'a, Cell>,
    /// For a promoted local its first cell; for an escaping value its only one.
    cell_of: &'a mut [u32],
    carried: List<'a, Carried>,
    first_carried: &'a mut [u32],
}

pub fn build_ssa<'w>(source: &Module<'w>, out: &Builder<'w>, mut arena: Arena) -> Result<(), Exhausted> {
    let arena = &mut arena.scope();
    let cells = Cells::find(source, arena)?;
    let mut rewriter = Rewriter::new(source, out, arena)?;
    let mut current = Current {
        values: arena.slice(cells.cells.len(), Value::NONE, "variables")?,
        undo: arena.list(source.insts().len() + cells.carried.len(), "assignments")?,
    };
    let mut marks = arena.list(source.insts().len(), "nesting")?;

    let mut index = 0;
    while let Some(inst) = source.insts().get(index) {
        let value = Value::at(index);
        index += 1;
        if let Some(cell) = cells.accessed(value) {
            if inst.op == Op::Load {
                rewriter.set(value, current.get(&cells, out, cell));
            } else {
                current.refresh(&cells, &mut rewriter, inst.args[2]);
                current.set(cell, rewriter.get(inst.args[2]))?;
            }
        } else if inst.op != Op::Local || cells.cell_of[value.index()] == NOTHING {
            inst.operands().iter().for_each(|&operand| current.refresh(&cells, &mut rewriter, operand));
            let target = match inst.op {
                Op::Jump => inst.args[0],
                Op::Repeat => cells.parents[value.index()],
                Op::Loop => value,
                _ => Value::NONE,
            };
            cells.carried_by(target).for_each(|cell| out.arg(current.get(&cells, out, cell)));
            rewriter.copy(value);
        }
        if inst.op.opens_construct() {
            marks.push(current.undo.len())?;
        } else if inst.op == Op::End {
            current.unwind(marks.pop().unwrap_or(0));
        }

        let owner = match inst.op {
            Op::Loop => value,
            Op::End if source[inst.args[0]].op == Op::Block => inst.args[0],
            _ => Value::NONE,
        };
        if owner != Value::NONE {
            index = source.params(owner).end;
            source.params(owner).for_each(|param| _ = rewriter.copy(Value::at(param)));
            for cell in cells.carried_by(owner) {
                current.set(cell, out.param(cells.cells[cell].ty))?;
            }
        }
        for defined in (value.index()..index).map(Value::at) {
            if let Some(cell) = cells.escaping(defined) {
                current.set(cell, rewriter.get(defined))?;
            }
        }
        out.status()?;
    }
    Ok(())
}

/// What each cell holds at the point being written.
struct Current<'a> {
    values: &'a mut [Value],
    undo: List<'a, (u32, Value)>,
}

impl Current<'_> {
    fn get(&self, cells: &Cells, out: &Builder, cell: usize) -> Value {
        // Zero rather than `Undef`: programs that forget to initialise then behave the same everywhere.
        if self.values[cell] == Value::NONE { out.constant(cells.cells[cell].ty, 0) } else { self.values[cell] }
    }

    fn set(&mut self, cell: usize, value: Value) -> Result<(), Exhausted> {
        self.undo.push((cell as u32, core::mem::replace(&mut self.values[cell], value)))
    }

    fn unwind(&mut self, mark: usize) {
        for &(cell, value) in self.undo[mark..].iter().rev() {
            self.values[cell as usize] = value;
        }
        self.undo.truncate(mark);
    }

    #[inline]
    fn refresh(&self, cells: &Cells, rewriter: &mut Rewriter, operand: Value) {
        if let Some(cell) = cells.escaping(operand) {
            rewriter.set(operand, self.get(cells, rewriter.out, cell));
        }
    }
}

impl<'a, 'w> Cells<'a, 'w> {
    fn find<'s: 'a>(module: &'a Module<'w>, arena: &mut Arena<'s>) -> Result<Self, Exhausted> {
        let len = module.insts().len();
        let promotable = module.insts().iter().filter(|inst| inst.op == Op::Local && inst.imm <= MAX_PROMOTED_BYTES);
        let local_cells: usize = promotable.map(|local| local.imm as usize / 4).sum();
        let mut this = Self {
            module,
            parents: module.parents(arena)?,
            cells: arena.list(local_cells + len, "variables")?,
            cell_of: arena.slice(len, NOTHING, "variables")?,
            first_carried: arena.slice(len, NOTHING, "variables")?,
            carried: arena.list(arena.remaining() / (4 * size_of::<Carried>()), "parameters")?,
        };
        this.survey()?;
        this.bound_lives();
        for (value, inst) in module.iter() {
            if let Some(cell) = this.accessed(value).filter(|_| inst.op == Op::Store) {
                this.carry(cell, value, true)?;
            }
            if let Some(cell) = this.escaping(value) {
                this.carry(cell, value, false)?;
            }
        }
        Ok(this)
    }

    fn add_cells(&mut self, owner: Value, count: usize, ty: Type, home: Value) -> Result<(), Exhausted> {
        self.cell_of[owner.index()] = self.cells.len() as u32;
        let cell = Cell { ty, home, first: Value::NONE, last: Value::NONE, read_until: 0, last_set: 0 };
        self.cells.resize(self.cells.len() + count, cell)
    }

    fn survey(&mut self) -> Result<(), Exhausted> {
        let (module, mut function) = (self.module, Value::NONE);
        for (value, inst) in module.iter() {
            match inst.op {
                Op::Function => function = value,
                Op::Local if inst.imm <= MAX_PROMOTED_BYTES => {
                    self.add_cells(value, inst.imm as usize / 4, Type::Void, self.parents[value.index()])?;
                }
                _ => {}
            }
            for (position, &operand) in inst.operands().iter().enumerate() {
                if operand.is_constant() {
                    continue;
                }
                let scope = self.parents[operand.index()];
                if module[operand].op == Op::Local {
                    let outlives_call = scope == Value::NONE && module[function].function_id() != 0;
                    if position != 0 || outlives_call || !self.note_access(value) {
                        self.cell_of[operand.index()] = NOTHING;
                    }
                } else if scope != Value::NONE && module.end(scope) < value {
                    if self.cell_of[operand.index()] == NOTHING {
                        self.add_cells(operand, 1, module.ty(operand), function)?;
                    }
                    self.cells[self.cell_of[operand.index()] as usize].read_until = value.index() as u32;
                }
            }
        }
        Ok(())
    }

    /// Whether `user` is an access that a cell can stand for.
    fn note_access(&mut self, user: Value) -> bool {
        let Some(cell) = self.accessed(user) else { return false };
        let (inst, cell) = (&self.module[user], &mut self.cells[cell]);
        if cell.first == Value::NONE {
            (cell.ty, cell.first) = (inst.stored, user);
        }
        cell.last = user;
        if inst.op == Op::Load {
            cell.read_until = user.index() as u32;
        }
        let moved = if inst.op == Op::Load { inst.ty } else { self.module.ty(inst.args[2]) };
        cell.ty == inst.stored && cell.ty == moved
    }

    fn bound_lives(&mut self) {
        let (module, parents) = (self.module, self.parents);
        for cell in self.cells.iter_mut().filter(|cell| cell.first != Value::NONE && cell.read_until != 0) {
            // A first store whose sequence holds every access leaves nothing to carry in from outside.
            let scope = parents[cell.first.index()];
            if module[cell.first].op == Op::Store && cell.last < module.end(scope) {
                cell.home = scope;
            }
            let mut around = parents[cell.read_until as usize];
            while around != cell.home && around != Value::NONE {
                if module[around].op == Op::Loop {
                    cell.read_until = module.end(around).index() as u32;
                }
                around = parents[around.index()];
            }
        }
    }

    /// Gives `cell` a parameter in each construct around the assignment `at` that can lead to a read.
    fn carry(&mut self, index: usize, at: Value, through_loops: bool) -> Result<(), Exhausted> {
        let cell = self.cells[index];
        self.cells[index].last_set = at.index() as u32;
        let mut around = self.parents[at.index()];
        while around != cell.home && around != Value::NONE && around.index() >= cell.last_set as usize {
            if !through_loops && self.module.end(around).index() >= cell.read_until as usize {
                break;
            }
            let arrival = match self.module[around].op {
                Op::Block => self.module.end(around),
                Op::Loop if through_loops => around,
                _ => Value::at(cell.read_until as usize),
            };
            if arrival.index() < cell.read_until as usize {
                let next = core::mem::replace(&mut self.first_carried[around.index()], self.carried.len() as u32);
                self.carried.push(Carried { cell: index as u32, next })?;
            }
            around = self.parents[around.index()];
        }
        Ok(())
    }

    /// The cell that a load or store reaches.
    #[inline]
    fn accessed(&self, value: Value) -> Option<usize> {
        let inst = &self.module[value];
        if !matches!(inst.op, Op::Load | Op::Store) || inst.space != Space::Private {
            return None;
        }
        let access = inst.access();
        let local = &self.module[access.handle];
        let offset = (self.module.constant(access.offset)? as u32).wrapping_add_signed(access.displacement);
        if local.op != Op::Local || u64::from(offset) / 4 >= local.imm / 4 {
            return None;
        }
        let first = self.cell_of[access.handle.index()];
        (first != NOTHING).then(|| (first + offset / 4) as usize)
    }

    #[inline]
    fn escaping(&self, value: Value) -> Option<usize> {
        let cell = if value.is_constant() { NOTHING } else { self.cell_of[value.index()] };
        (cell != NOTHING && self.module[value].op != Op::Local).then_some(cell as usize)
    }

    fn carried_by(&self, construct: Value) -> impl Iterator<Item = usize> {
        let entry = |index: u32| self.carried.get(index as usize);
        let first = if construct == Value::NONE { NOTHING } else { self.first_carried[construct.index()] };
        core::iter::successors(entry(first), move |carried| entry(carried.next)).map(|carried| carried.cell as usize)
    }
}
