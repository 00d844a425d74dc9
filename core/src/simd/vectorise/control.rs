//! Control flow. Uniform constructs stay as they are; divergent ones become masks.
//!
//! Lanes that jump to a divergent block leave their arguments with it and *wait*. When no lane is left, control goes
//! to the end of the innermost divergent construct, where the next ones wait. Code that must not run with no lane
//! active (scalar accesses, loops), or that is worth skipping, stands behind a test for that.

use core::mem::offset_of;

use super::{Pieces, Vectoriser};
use crate::abi::KernelArguments;
use crate::ir::uniformity::Uniformity;
use crate::ir::{Access, Class, Flags, Inst, Label, Module, Op, Space, Type, Value, Variable};
use crate::simd::frame::Pointer;
use crate::storage::{Arena, Exhausted, List};

/// Code this cheap runs with no lane active rather than behind a branch that may be mispredicted.
const CHEAP: u64 = 16;
const NEEDS_A_LANE: u64 = CHEAP + 1;

#[derive(Clone, Copy)]
struct Open {
    construct: Value,
    entry_mask: Value,
    entered_full: Option<Value>,
    /// Where control goes once no lane is left, here or further out.
    waiting_point: Option<Label>,
    in_open_loop: bool,
}

pub(super) struct Control<'a> {
    open: List<'a, Open>,
    /// The cost of all instructions before each.
    costs: &'a [u64],
    /// The constructs that some lanes leave for good while others go on, so that the mask shrinks across them.
    leaks: &'a [bool],
    /// The `Local` that holds a parameter's pieces, or a leaking construct's mask.
    locals: &'a mut [Value],
}

impl<'a> Control<'a> {
    pub fn new<'s: 'a>(module: &Module, uniformity: &Uniformity, arena: &mut Arena<'s>) -> Result<Self, Exhausted> {
        let len = module.insts().len();
        let (costs, leaks) = (arena.slice(len + 1, 0, "masks")?, arena.slice(len, false, "masks")?);
        // For each open construct, the outermost divergent block that was jumped to before it began.
        let mut outer = arena.scope().list(len, "masks")?;
        let mut outermost = Value::NONE;
        for (value, inst) in module.iter() {
            let parts = inst.op == Op::Jump && uniformity.diverges(inst.args[0]);
            costs[value.index() + 1] = costs[value.index()] + if parts { 0 } else { cost(inst) };
            if parts {
                outermost = outermost.min(inst.args[0]);
            } else if inst.op.opens_construct() {
                outer.push(core::mem::replace(&mut outermost, Value::NONE))?;
            } else if inst.op == Op::End {
                leaks[inst.args[0].index()] = outermost < inst.args[0];
                outermost = outermost.min(outer.pop().unwrap_or(Value::NONE));
            }
        }
        let (open, locals) = (arena.list(len, "masks")?, arena.slice(len, Value::NONE, "masks")?);
        Ok(Self { open, costs, leaks, locals })
    }

    fn waiting_point(&self) -> Option<Label> {
        self.open.last().and_then(|open| open.waiting_point)
    }
}

fn cost(inst: &Inst) -> u64 {
    match (inst.op, inst.op.class()) {
        (Op::Nop | Op::Arg | Op::Param | Op::Block | Op::If | Op::End, _) => 0,
        (op, _) if op.is_slow() => 10,
        (Op::Restore, _) => 1,
        (Op::BufferSize, _) => NEEDS_A_LANE,
        (_, Class::Structure | Class::Read | Class::Subgroup | Class::Effect) => NEEDS_A_LANE,
        _ => 1,
    }
}

impl Vectoriser<'_, '_> {
    pub(super) fn structure(&mut self, value: Value) -> Result<(), Exhausted> {
        let (b, inst) = (self.b, &self.source[value]);
        match inst.op {
            Op::Function => {
                self.rewriter.copy(value);
                (self.mask, self.surely_full) = (b.bool(true), Some(b.bool(true)));
                self.record.enter_function(b);
                if inst.function_id() != 0 {
                    self.receive_call(value);
                }
                self.begin_tallies();
                self.open(value, None)?;
            }
            Op::Block => self.begin_block(value)?,
            Op::If => self.begin_if(value)?,
            Op::Loop => {
                self.declare_params(value);
                self.pass_args(value, value);
                b.begin_loop(inst.flags);
                self.receive_params(value);
                self.open(value, None)?;
            }
            Op::Jump if self.uniformity.diverges(inst.args[0]) => self.part(value),
            Op::Jump => {
                self.pass_args(value, inst.args[0]);
                self.rewriter.copy(value);
            }
            Op::Repeat => self.repeat(value),
            Op::Return => {
                self.merge_tallies();
                self.give_results(value);
            }
            Op::End => self.end(),
            _ => {}
        }
        Ok(())
    }

    fn open(&mut self, construct: Value, waiting_point: Option<Label>) -> Result<(), Exhausted> {
        let waiting_point = waiting_point.or(self.control.waiting_point());
        let opener = &self.source[construct];
        let in_open_loop = self.is_in_open_loop() || (opener.op == Op::Loop && !opener.flags.contains(Flags::BOUNDED));
        let (entry_mask, entered_full) = (self.mask, self.surely_full);
        self.control.open.push(Open { construct, entry_mask, entered_full, waiting_point, in_open_loop })
    }

    /// Whether a loop that is not known to end soon is around the current instruction. The walk's own are known to.
    pub(super) fn is_in_open_loop(&self) -> bool {
        self.control.open.last().is_some_and(|open| open.in_open_loop)
    }

    fn begin_block(&mut self, block: Value) -> Result<(), Exhausted> {
        let b = self.b;
        self.declare_params(block);
        let diverges = self.uniformity.diverges(block);
        if diverges {
            for param in self.source.params(block).map(Value::at) {
                b.store(self.piece(param, 0), b.undef(self.source.ty(param)));
            }
            self.mask_variable(block).inspect(|&arrived| b.set(arrived, false));
        }
        let label = self.rewriter.copy(block);
        self.open(block, diverges.then_some(label))
    }

    fn begin_if(&mut self, branch: Value) -> Result<(), Exhausted> {
        if !self.uniformity.diverges(branch) {
            self.rewriter.copy(branch);
            return self.open(branch, None);
        }
        self.open(branch, Some(self.b.begin_block()))?;
        self.keep_lanes(self.source[branch].args[0], true, branch);
        Ok(())
    }

    /// Where to go if no lane is left for what follows `after` in the innermost sequence, unless that is cheap.
    fn way_around(&self, after: Value) -> Option<Label> {
        let (control, end) = (&self.control, self.source.end(self.control.open.last()?.construct));
        control.waiting_point().filter(|_| control.costs[end.index()] - control.costs[after.index()] > CHEAP)
    }

    /// Narrows the mask to the lanes where the old `condition` is `truth`.
    fn keep_lanes(&mut self, condition: Value, truth: bool, after: Value) {
        let (b, way_around) = (self.b, self.way_around(after));
        let keeps_all = self.surely(condition, truth);
        self.surely_full = self.surely_full.zip(keeps_all).map(|(before, keeps_all)| b.and(before, keeps_all));
        // Within a group, whole vectors often fail such a test; across a dispatch, only the last few do.
        if let Some(waiting_point) = way_around.filter(|_| self.layout.records > 1 && self.is_bounds_test(condition)) {
            self.surely(condition, !truth).inspect(|&keeps_none| b.jump_if(keeps_none, waiting_point));
        }
        self.mask = b.and(self.mask, b.xor(self.lanes(condition), !truth));
        let Some(waiting_point) = way_around else { return };
        let skip = || b.jump_if(b.not(self.query(Op::Any, Type::Bool, self.mask)), waiting_point);
        match self.surely_full {
            Some(full) => b.seldom(b.not(full), skip),
            None => skip(),
        }
    }

    /// A jump to a divergent block.
    fn part(&mut self, jump: Value) {
        let (source, b) = (self.source, self.b);
        let block = source[jump].args[0];
        // Lanes that stay active will overwrite theirs, so the mask from before an `If` serves until some have arrived.
        let none_arrived = |since: Value| source.earlier_jump(jump).is_none_or(|earlier| earlier < since);
        let covering = match self.control.open.last() {
            Some(open) if source[open.construct].op == Op::If && none_arrived(open.construct) => open.entry_mask,
            _ => self.mask,
        };
        for (param, arg) in source.params(block).map(Value::at).zip(source.arg_values(jump)) {
            let held = self.piece(param, 0);
            b.store(held, b.select(covering, self.lanes(arg), b.load(source.ty(param), held)));
        }
        self.mask_variable(block).inspect(|&arrived| b.set(arrived, b.or(b.get(arrived), self.mask)));
        self.control.waiting_point().inspect(|&waiting_point| b.jump(waiting_point));
    }

    fn repeat(&mut self, back_edge: Value) {
        let (b, Some(&Open { construct: looped, .. })) = (self.b, self.control.open.last()) else { return };
        if !self.source[looped].flags.contains(Flags::BOUNDED) {
            let flag = Pointer::arguments(b).at(offset_of!(KernelArguments, cancel_flag) as i32).read(b, Type::B64);
            b.emit(Inst::new(Op::Poll, Type::Void, [flag]));
        }
        self.pass_args(back_edge, looped);
        b.repeat();
    }

    fn end(&mut self) {
        let (source, b) = (self.source, self.b);
        let Some(Open { construct, entry_mask, entered_full, .. }) = self.control.open.pop() else { return };
        b.end();
        (self.mask, self.surely_full) = (entry_mask, entered_full);
        let (diverges, end) = (self.uniformity.diverges(construct), source.end(construct));
        match source[construct].op {
            Op::If if diverges => self.keep_lanes(source[construct].args[0], false, end),
            Op::Block => {
                self.receive_params(construct);
                if let Some(waiting_point) =
                    self.way_around(end).filter(|_| diverges && self.control.leaks[construct.index()])
                {
                    b.jump_if(b.not(self.query(Op::Any, Type::Bool, self.mask)), waiting_point);
                }
            }
            _ => {}
        }
    }

    fn piece(&self, param: Value, piece: u32) -> Access {
        Access::new(Space::Private, self.control.locals[param.index()], self.b.u32(0)).displaced(8 * piece as i32)
    }

    fn mask_variable(&self, owner: Value) -> Option<Variable> {
        self.control.leaks[owner.index()]
            .then(|| Variable { local: self.control.locals[owner.index()], ty: Type::Bool })
    }

    fn declare_params(&mut self, owner: Value) {
        for param in self.source.params(owner) {
            self.control.locals[param] = self.b.local(8 * self.piece_count(self.shape(Value::at(param))));
        }
        if self.control.leaks[owner.index()] {
            self.control.locals[owner.index()] = self.b.variable(Type::Bool).local;
        }
    }

    fn pass_args(&mut self, user: Value, owner: Value) {
        let (source, b) = (self.source, self.b);
        for (param, arg) in source.params(owner).map(Value::at).zip(source.arg_values(user)) {
            for (piece, new) in (0..).zip(self.pieces(arg, self.shape(param))) {
                b.store(self.piece(param, piece), new);
            }
        }
        self.mask_variable(owner).inspect(|&mask| b.set(mask, self.mask));
    }

    fn receive_params(&mut self, owner: Value) {
        let (source, b) = (self.source, self.b);
        for param in source.params(owner).map(Value::at) {
            let count = self.piece_count(self.shape(param));
            let pieces: Pieces = (0..count).map(|piece| b.load(source.ty(param), self.piece(param, piece))).collect();
            self.assemble(param, &pieces);
        }
        if let Some(mask) = self.mask_variable(owner) {
            (self.mask, self.surely_full) = (b.get(mask), None);
        }
    }
}
