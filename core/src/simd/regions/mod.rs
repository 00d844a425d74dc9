//! Turns a program for one invocation into one for a vector of them that walks a run of groups.
//!
//! Barriers cut the entry point into *regions*, each a loop over the group's subgroups. Constructs that hold a
//! barrier are *lifted* out of those loops and run once for the group. If invocations may disagree on a lifted
//! construct, all of the group goes through it, and those that should not wait for its end, skipping each region.

mod plan;

use core::mem::offset_of;

use super::Layout;
use super::frame::{Header, Pointer};
use super::walk::{Position, Steps, Walk};
use crate::ir::{Builder, Flags, Inst, Label, Module, Op, Rewriter, Space, Type, Value};
use crate::storage::{Arena, Exhausted, List};
use plan::{Keep, Plan};

/// The region of values that were made outside any.
const GROUP_LEVEL: u32 = 0;
/// The region of values that stand only in their slot.
const NO_REGION: u32 = u32::MAX;

/// A loop through [`Steps`] that is being written.
struct Counter {
    value: Value,
    /// `None` if there is only one step, and so no loop.
    looped: Option<(Label, Steps)>,
}

impl Counter {
    fn begin(b: &Builder, steps: Steps) -> Self {
        if b.as_constant(steps.end) == Some(1) {
            return Self { value: steps.start, looped: None };
        }
        let (done, value) = b.begin_counting(steps.start, Flags::BOUNDED);
        Self { value, looped: Some((done, steps)) }
    }

    fn end(self, b: &Builder) {
        let Some((done, steps)) = self.looped else { return };
        let next = b.add(self.value, steps.step);
        b.end_counting(done, b.ule(steps.end, next), next);
    }
}

struct Region {
    counter: Counter,
    /// Where an invocation goes to leave the region early.
    exit: Label,
}

struct Splitter<'a, 'w> {
    rewriter: Rewriter<'a, 'w>,
    source: &'a Module<'w>,
    b: &'a Builder<'w>,
    walk: Walk,
    layout: &'a mut Layout,
    /// `None` where the entry point is one region, and in other functions.
    plan: Option<&'a Plan<'a, 'w>>,
    position: Position,
    region: Option<Region>,
    regions_begun: u32,
    /// For each value, the region in which the rewriter's name for it is good.
    made_in: &'a mut [u32],
    /// The open lifted constructs that diverge, as the blocks that they have become.
    partings: List<'a, Label>,
}

pub fn split_into_regions<'w>(
    source: &Module<'w>,
    out: &Builder<'w>,
    mut arena: Arena,
    layout: &mut Layout,
) -> Result<(), Exhausted> {
    let (len, walk) = (source.insts().len(), layout.walk);
    let splits = walk.subgroups > 1 && source.contains(|inst| inst.op == Op::Barrier);
    let plan = splits.then(|| Plan::new(source, &mut layout.frame, &mut arena)).transpose()?;
    layout.slots = plan.as_ref().map_or(0, |plan| plan.slots);
    layout.records = if splits { walk.subgroups } else { 1 };
    let mut splitter = Splitter {
        rewriter: Rewriter::new(source, out, &mut arena)?,
        source,
        b: out,
        walk,
        layout,
        plan: None,
        position: Position { outer: Value::NONE, inner: Value::NONE },
        region: None,
        regions_begun: 0,
        made_in: arena.slice(len, GROUP_LEVEL, "regions")?,
        partings: arena.list(len, "regions")?,
    };
    for (local, inst) in source.iter().filter(|(_, inst)| inst.op == Op::Local) {
        splitter.rewriter.set(local, out.u32(splitter.layout.private_bytes as u32));
        splitter.layout.private_bytes += inst.imm;
    }
    for function in source.functions() {
        splitter.plan = plan.as_ref().filter(|_| source[function].function_id() == 0);
        splitter.function(function)?;
    }
    out.status()
}

impl<'a, 'w> Splitter<'a, 'w> {
    fn function(&mut self, function: Value) -> Result<(), Exhausted> {
        let (source, b) = (self.source, self.b);
        let end = source.end(function).index();
        self.rewriter.copy(function);
        if source[function].function_id() != 0 {
            source.params(function).for_each(|param| _ = self.rewriter.copy(Value::at(param)));
            let [outer, inner] = [0, 4].map(|field| saved_position(b).at(field).read(b, Type::B32));
            self.position = Position { outer, inner };
            self.enter_subgroup();
            return (source.params(function).end..=end).try_for_each(|index| self.instruction(Value::at(index)));
        }

        let outer = Counter::begin(b, self.walk.outer_steps(b));
        self.position.outer = outer.value;
        if let Some(waiting) = self.plan.and_then(|plan| plan.waiting) {
            self.for_all_invocations(|| save(b, Op::Save, waiting, b.u32(0)));
        }
        if self.plan.is_none() {
            self.open_region();
        }
        let mut body = (function.index() + 1..end).map(Value::at).filter(|&value| source[value].op != Op::Return);
        body.try_for_each(|value| self.instruction(value))?;
        self.close_region();
        outer.end(b);
        b.ret();
        b.end();
        Ok(())
    }

    fn instruction(&mut self, value: Value) -> Result<(), Exhausted> {
        let (inst, b) = (&self.source[value], self.b);
        match (inst.op, self.plan) {
            (Op::Nop | Op::Arg | Op::Local | Op::Param, _) => {}
            (Op::Barrier, None) => _ = b.emit(Inst::new(Op::Fence, Type::Void, [])),
            (Op::Barrier, Some(_)) => self.close_region(),
            (_, None) => self.plain(value),
            (_, Some(plan)) => match plan.lifted_target(self.source, value) {
                Some(target) => self.lifted(plan, value, target)?,
                None => {
                    if plan.keep(value) != Keep::Recompute {
                        self.open_region();
                    }
                    if self.region.is_some() || plan.uniformity.is_uniform(value) {
                        self.plain(value);
                    } else {
                        self.made_in[value.index()] = NO_REGION;
                    }
                }
            },
        }
        b.status()
    }

    /// Copies an instruction that is not lifted, with its arguments and parameters.
    fn plain(&mut self, value: Value) {
        let (source, b) = (self.source, self.b);
        let op = source[value].op;
        if matches!(op, Op::Call | Op::CallIndirect) {
            saved_position(b).write(b, Type::B32, self.position.outer);
            saved_position(b).at(4).write(b, Type::B32, self.position.inner);
        }
        let inst = self.renamed(value);
        if op.takes_args() {
            self.pass_on(source.args(value));
        }
        self.rewriter.set(value, self.append(inst));
        let params = match op {
            Op::Loop | Op::Call | Op::CallIndirect => source.params(value),
            Op::End if source[source[value].args[0]].op == Op::Block => source.params(source[value].args[0]),
            _ => 0..0,
        };
        params.clone().for_each(|param| _ = self.rewriter.copy(Value::at(param)));
        for made in params.map(Value::at).chain((inst.ty != Type::Void).then_some(value)) {
            self.made_in[made.index()] = self.current_region();
            match self.plan.map(|plan| plan.keep(made)) {
                Some(Keep::Once(place)) => Pointer::frame(b, place).write(b, source.ty(made), self.rewriter.get(made)),
                Some(Keep::Slot(slot)) => save(b, Op::Save, slot, self.rewriter.get(made)),
                _ => {}
            }
        }
    }

    /// Fetches the values of these `Arg`s first, since nothing may come between the arguments.
    fn pass_on(&mut self, args: impl Iterator<Item = usize> + Clone) {
        self.fetch(args.clone());
        args.for_each(|arg| self.b.arg(self.rewriter.get(Value::at(arg))));
    }

    fn fetch(&mut self, args: impl Iterator<Item = usize>) {
        for arg in args.map(Value::at) {
            let passed = self.value(self.source[arg].args[0]);
            self.rewriter.set(arg, passed);
        }
    }

    fn append(&self, inst: Inst) -> Value {
        self.walk.input(self.b, inst.op, inst.imm as usize, self.position).unwrap_or_else(|| self.b.append(inst))
    }

    fn renamed(&mut self, value: Value) -> Inst {
        let mut inst = self.source[value];
        for arg in &mut inst.args[..inst.op.operand_count()] {
            *arg = self.value(*arg);
        }
        inst
    }

    fn current_region(&self) -> u32 {
        if self.region.is_some() { self.regions_begun } else { GROUP_LEVEL }
    }

    fn value(&mut self, old: Value) -> Value {
        let at_hand = old.is_constant() || [GROUP_LEVEL, self.current_region()].contains(&self.made_in[old.index()]);
        let (b, ty) = (self.b, self.source.ty(old));
        match self.plan.filter(|_| !at_hand).map(|plan| plan.keep(old)) {
            None | Some(Keep::NotNeeded) => self.rewriter.get(old),
            Some(Keep::Once(place)) => Pointer::frame(b, place).read(b, ty),
            Some(Keep::Slot(slot)) => restore(b, slot, ty),
            Some(Keep::Recompute) => {
                let inst = self.renamed(old);
                self.append(inst)
            }
        }
    }

    fn lifted(&mut self, plan: &Plan, value: Value, target: Value) -> Result<(), Exhausted> {
        let (source, b) = (self.source, self.b);
        let diverges = plan.uniformity.diverges(target);
        match source[value].op {
            Op::If if !diverges => {
                self.close_region();
                b.begin_if(self.value(source[value].args[0]), Flags::empty());
            }
            op @ (Op::If | Op::Block) => {
                if op == Op::If {
                    self.open_region();
                    b.when(b.not(self.value(source[value].args[0])), || wait_for(b, plan, value));
                }
                self.close_region();
                self.rewriter.set(value, b.begin_block());
                if diverges {
                    self.partings.push(self.rewriter.get(value))?;
                }
            }
            Op::Jump if diverges => {
                let exit = self.open_region();
                self.save_args(plan, value, target, Op::SaveActive);
                wait_for(b, plan, target);
                b.jump(exit);
            }
            Op::End => self.end_lifted(plan, target),
            op => {
                self.save_args(plan, value, target, Op::Save);
                self.close_region();
                if op == Op::Repeat {
                    self.leave_if_all_wait();
                }
                let pairs = source.args(value).zip(source.params(target));
                self.pass_on(pairs.filter(|&(_, param)| slot_of(plan, param).is_none()).map(|(arg, _)| arg));
                self.rewriter.copy(value);
                if op == Op::Loop {
                    self.receive_params(plan, target);
                }
            }
        }
        Ok(())
    }

    fn save_args(&mut self, plan: &Plan, user: Value, owner: Value, op: Op) {
        let pairs = self.source.args(user).zip(self.source.params(owner));
        let saved = pairs.filter_map(|(arg, param)| Some((arg, slot_of(plan, param)?)));
        if saved.clone().next().is_some() {
            self.open_region();
            self.fetch(saved.clone().map(|(arg, _)| arg));
            saved.for_each(|(arg, slot)| save(self.b, op, slot, self.rewriter.get(Value::at(arg))));
        }
    }

    fn receive_params(&mut self, plan: &Plan, owner: Value) {
        for param in self.source.params(owner) {
            match slot_of(plan, param) {
                Some(_) => self.made_in[param] = NO_REGION,
                None => _ = self.rewriter.copy(Value::at(param)),
            }
        }
    }

    fn end_lifted(&mut self, plan: &Plan, construct: Value) {
        let (source, b) = (self.source, self.b);
        self.close_region();
        if let Some(&parting) = self.partings.last() {
            b.jump(parting);
        } else {
            // Only lanes that stand for no invocation get here, past a loop that never ends.
            b.begin_loop(Flags::empty());
            b.repeat();
            b.end();
        }
        b.end();
        let mut next = source.end(construct).index() + 1;
        if source[construct].op == Op::Block {
            self.receive_params(plan, construct);
            next = source.params(construct).end;
        }
        if let Some(waiting) = plan.waiting.filter(|_| plan.uniformity.diverges(construct)) {
            self.partings.pop();
            if source.insts()[next].op != Op::Return {
                self.for_all_invocations(|| {
                    let awaited = restore(b, waiting, Type::B32);
                    save(b, Op::Save, waiting, b.select(b.ne(awaited, construct.index() as u32), awaited, 0));
                });
            }
        }
    }

    /// A lifted loop goes on only while some invocation is still in it.
    fn leave_if_all_wait(&mut self) {
        let (b, Some(&parting)) = (self.b, self.partings.last()) else { return };
        let any_active = Pointer::frame(b, offset_of!(Header, any_active) as i32);
        any_active.write(b, Type::Bool, b.bool(false));
        self.open_region();
        any_active.write(b, Type::Bool, b.bool(true));
        self.close_region();
        b.jump_if(b.not(any_active.read(b, Type::Bool)), parting);
    }

    fn enter_subgroup(&self) {
        if self.layout.records > 1 {
            self.b.emit(Inst::new(Op::EnterSubgroup, Type::Void, [self.position.inner]));
        }
    }

    fn begin_subgroups(&mut self) -> Counter {
        let counter = Counter::begin(self.b, self.walk.inner_steps(self.b));
        self.position.inner = counter.value;
        self.enter_subgroup();
        counter
    }

    /// A region that waiting invocations run too.
    fn for_all_invocations(&mut self, body: impl FnOnce()) {
        let counter = self.begin_subgroups();
        body();
        counter.end(self.b);
    }

    /// Opens one unless one is open, and gives its exit.
    fn open_region(&mut self) -> Label {
        if let Some(region) = &self.region {
            return region.exit;
        }
        let (b, counter) = (self.b, self.begin_subgroups());
        let exit = b.begin_block();
        let mut takes_part = self.walk.is_real(b, self.position);
        if let Some(waiting) = self.plan.and_then(|plan| plan.waiting).filter(|_| !self.partings.is_empty()) {
            takes_part = b.and(takes_part, b.eq(restore(b, waiting, Type::B32), 0));
        }
        b.jump_if(b.not(takes_part), exit);
        self.regions_begun += 1;
        self.region = Some(Region { counter, exit });
        exit
    }

    fn close_region(&mut self) {
        if let Some(Region { counter, exit }) = self.region.take() {
            self.b.jump(exit);
            self.b.end();
            counter.end(self.b);
        }
    }
}

fn slot_of(plan: &Plan, param: usize) -> Option<u32> {
    if let Keep::Slot(slot) = plan.keep(Value::at(param)) { Some(slot) } else { None }
}

fn saved_position(b: &Builder) -> Pointer {
    Pointer::frame(b, offset_of!(Header, position) as i32)
}

fn wait_for(b: &Builder, plan: &Plan, construct: Value) {
    if let Some(waiting) = plan.waiting {
        save(b, Op::SaveActive, waiting, b.u32(construct.index() as u32));
    }
}

fn save(b: &Builder, op: Op, slot: u32, value: Value) {
    b.emit(Inst { space: Space::Frame, ..Inst::new(op, Type::Void, [value]).with_imm(slot.into()) });
}

fn restore(b: &Builder, slot: u32, ty: Type) -> Value {
    b.emit(Inst { space: Space::Frame, ..Inst::new(Op::Restore, ty, []).with_imm(slot.into()) })
}
