//! Finds the instructions that some effect depends on.

use crate::ir::{Class, Flags, Module, Op, Value};
use crate::storage::{Arena, Exhausted, List};

struct Marker<'a> {
    live: &'a mut [bool],
    pending: List<'a, Value>,
}

impl Marker<'_> {
    #[inline]
    fn mark(&mut self, value: Value) -> Result<(), Exhausted> {
        if value.is_constant() || core::mem::replace(&mut self.live[value.index()], true) {
            return Ok(());
        }
        self.pending.push(value)
    }

    fn mark_all(&mut self, indices: core::ops::Range<usize>) -> Result<(), Exhausted> {
        indices.into_iter().try_for_each(|index| self.mark(Value::at(index)))
    }
}

/// What is not live can be left out and the rest is still a valid module. Loops are live, since they may not end.
pub fn find_live<'a>(module: &Module, parents: &[Value], arena: &mut Arena<'a>) -> Result<&'a [bool], Exhausted> {
    let len = module.insts().len();
    let mut marker = Marker { live: arena.slice(len, false, "liveness")?, pending: arena.list(len, "liveness")? };
    // For a parameter of a block or loop: that construct.
    let owners = arena.slice(len, Value::NONE, "liveness")?;

    for (value, inst) in module.iter() {
        if matches!(inst.op, Op::Block | Op::Loop) {
            owners[module.params(value)].fill(value);
        }
        match inst.op {
            Op::Function | Op::Call | Op::CallIndirect | Op::Return => {
                marker.mark_all(module.args(value).start..module.params(value).end)?;
            }
            Op::Loop | Op::Repeat => marker.mark(value)?,
            Op::Local => {}
            op if op.class() == Class::Effect => marker.mark(value)?,
            Op::Load if inst.flags.contains(Flags::VOLATILE) => marker.mark(value)?,
            _ => {}
        }
    }

    while let Some(value) = marker.pending.pop() {
        let inst = &module[value];
        marker.mark(parents[value.index()])?;
        inst.operands().iter().try_for_each(|&operand| marker.mark(operand))?;
        if inst.op.opens_construct() {
            marker.mark(module.end(value))?;
        }
        if inst.op == Op::Block {
            module.jumps(value).try_for_each(|jump| marker.mark(jump))?;
        }
        let owner = owners[value.index()];
        if owner != Value::NONE {
            marker.mark(owner)?;
            let position = value.index() - module.params_start(owner);
            module.entries(owner).try_for_each(|entry| marker.mark(Value::at(module.args(entry).start + position)))?;
        }
    }
    Ok(marker.live)
}
