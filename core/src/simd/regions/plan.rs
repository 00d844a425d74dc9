//! Decides what runs once for the group, and how values get from one region to the next.

use crate::ir::uniformity::{Scope, Uniformity};
use crate::ir::{Class, Flags, Module, Op, Space, Value};
use crate::simd::frame::Frame;
use crate::storage::{Arena, Exhausted};

/// The most instructions that are run again to get a value back. It also bounds that recursion.
const MAX_RECOMPUTED: u8 = 24;

/// How a value is had outside the region that made it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    NotNeeded,
    Recompute,
    /// It is the same for the whole group, and stands at this place in the frame.
    Once(i32),
    Slot(u32),
}

pub struct Plan<'a, 'w> {
    pub uniformity: Uniformity<'a, 'w>,
    pub parents: &'a [Value],
    /// The constructs that hold a barrier, and those that such a construct's uniform jumps leave.
    lifted: &'a mut [bool],
    keep: &'a mut [Keep],
    pub slots: u32,
    /// The slot that says at which lifted construct's end an invocation waits, if one can.
    pub waiting: Option<u32>,
}

impl<'a, 'w> Plan<'a, 'w> {
    pub fn new<'s: 'a>(module: &'a Module<'w>, frame: &mut Frame, arena: &mut Arena<'s>) -> Result<Self, Exhausted> {
        let len = module.insts().len();
        let mut plan = Self {
            uniformity: Uniformity::analyse(module, Scope::Group, 0, arena)?,
            parents: module.parents(arena)?,
            lifted: arena.slice(len, false, "regions")?,
            keep: arena.slice(len, Keep::NotNeeded, "regions")?,
            slots: 0,
            waiting: None,
        };
        plan.lift_constructs(module);
        plan.find_crossings(module, frame, arena.scope())?;
        Ok(plan)
    }

    pub fn is_lifted(&self, construct: Value) -> bool {
        !construct.is_constant() && self.lifted[construct.index()]
    }

    pub fn keep(&self, value: Value) -> Keep {
        self.keep[value.index()]
    }

    fn new_slot(&mut self) -> u32 {
        self.slots += 1;
        self.slots - 1
    }

    fn lift_around(&mut self, inner: Value) {
        let mut around = self.parents[inner.index()];
        while around != Value::NONE && !core::mem::replace(&mut self.lifted[around.index()], true) {
            around = self.parents[around.index()];
        }
    }

    fn lift_constructs(&mut self, module: &Module) {
        module.iter().filter(|(_, inst)| inst.op == Op::Barrier).for_each(|(barrier, _)| self.lift_around(barrier));
        for (construct, inst) in module.iter() {
            if !self.is_lifted(construct) {
                continue;
            }
            if self.uniformity.diverges(construct) {
                self.waiting = self.waiting.or_else(|| Some(self.new_slot()));
            } else if inst.op == Op::Block {
                module.jumps(construct).for_each(|jump| self.lift_around(jump));
            }
        }
    }

    /// The lifted construct that an instruction opens, closes or passes arguments to.
    pub fn lifted_target(&self, module: &Module, value: Value) -> Option<Value> {
        let target = match module[value].op {
            Op::Block | Op::If | Op::Loop => value,
            Op::End | Op::Jump => module[value].args[0],
            Op::Repeat => self.parents[value.index()],
            _ => return None,
        };
        self.is_lifted(target).then_some(target)
    }

    fn find_crossings(&mut self, module: &Module, frame: &mut Frame, mut arena: Arena) -> Result<(), Exhausted> {
        let costs = arena.slice(module.insts().len(), u8::MAX, "regions")?;
        let mut region_start = Value::at(0);
        for (value, inst) in module.iter() {
            let target = self.lifted_target(module, value);
            let passed = target.filter(|_| inst.op.takes_args()).into_iter().flat_map(|_| module.arg_values(value));
            let operands = inst.operands().iter().copied().filter(|_| !matches!(inst.op, Op::End | Op::Jump));
            for used in operands.chain(passed).filter(|used| !used.is_constant()) {
                let uniform = self.uniformity.is_uniform(used);
                if self.keep(used) == Keep::NotNeeded && (used < region_start || (uniform && target.is_some())) {
                    self.keep[used.index()] =
                        if uniform { Keep::Once(frame.take(8)) } else { Keep::Slot(self.new_slot()) };
                }
            }

            let repeatable = match inst.op.class() {
                Class::Structure | Class::Subgroup => false,
                Class::Effect => inst.op == Op::Local,
                Class::Read => inst.flags.contains(Flags::READ_ONLY) && inst.space != Space::Address,
                _ => true,
            };
            // An index or a bounds test is better made anew than kept: that way it stays a scalar matter.
            let is_index = matches!(inst.op, Op::Add | Op::Sub | Op::Mul | Op::Shl)
                || inst.op.class() == Class::IntegerCompare
                || (matches!(inst.op, Op::And | Op::UShr) && inst.args[1].is_constant());
            if repeatable && (inst.operands().is_empty() || is_index || self.uniformity.is_uniform(value)) {
                let operands = inst.operands().iter().filter(|operand| !operand.is_constant());
                costs[value.index()] = operands.fold(1u8, |sum, operand| sum.saturating_add(costs[operand.index()]));
            }
            if costs[value.index()] <= MAX_RECOMPUTED {
                self.keep[value.index()] = Keep::Recompute;
            }

            if target == Some(value) && inst.op != Op::If {
                for param in module.params(value) {
                    let uniform = self.uniformity.is_uniform(Value::at(param));
                    // A uniform one stays a parameter, outside all regions, so it is always at hand.
                    self.keep[param] = if uniform { Keep::Recompute } else { Keep::Slot(self.new_slot()) };
                    costs[param] = if uniform { 0 } else { u8::MAX };
                }
            }
            if inst.op == Op::Barrier || (target.is_some() && self.is_lifted(self.parents[value.index()])) {
                // A jump that parts invocations is part of its region, and the `End` that follows ends that.
                region_start = if inst.op == Op::Jump { region_start } else { value };
            }
        }
        Ok(())
    }
}
