//! Removes dead code, and opens each block as late as it can be.
//!
//! A jump out of a divergent block is divergent too. So a loop's test must not stand inside the block that its
//! `continue`s jump to.

use super::liveness::find_live;
use crate::ir::{Builder, Module, Op, Rewriter, Value};
use crate::storage::{Arena, Exhausted};

/// With more blocks put off at once, they are all opened, which keeps the pass linear.
const MAX_PUT_OFF: usize = 16;

pub fn prune<'w>(source: &Module<'w>, out: &Builder<'w>, mut arena: Arena) -> Result<(), Exhausted> {
    let live = find_live(source, source.parents(&mut arena)?, &mut arena)?;
    let mut rewriter = Rewriter::new(source, out, &mut arena)?;
    // Each with its first jump, outermost first.
    let mut put_off = arena.list::<(Value, Value)>(source.insts().len(), "nesting")?;
    // For each open `If` and loop, the blocks put off outside it. None of them is jumped to from inside.
    let mut outside = arena.list(source.insts().len(), "nesting")?;
    for (value, inst) in source.iter().filter(|(value, inst)| live[value.index()] && inst.op != Op::Arg) {
        let first = outside.last().copied().unwrap_or(0);
        let due = match inst.op {
            Op::Block if put_off.len() - first == MAX_PUT_OFF => MAX_PUT_OFF,
            Op::If | Op::Loop | Op::Jump => {
                let last = if inst.op == Op::Jump { value } else { source.end(value) };
                put_off[first..].iter().rposition(|&(_, jump)| jump <= last).map_or(0, |innermost| innermost + 1)
            }
            _ => 0,
        };
        put_off[first..][..due].iter().for_each(|&(block, _)| _ = rewriter.copy(block));
        put_off.copy_within(first + due.., first);
        put_off.truncate(put_off.len() - due);

        match inst.op {
            Op::Block => {
                put_off.push((value, source.jumps(value).last().unwrap_or(value)))?;
                continue;
            }
            Op::If | Op::Loop => outside.push(put_off.len())?,
            Op::End if matches!(source[inst.args[0]].op, Op::If | Op::Loop) => _ = outside.pop(),
            _ => {}
        }
        if inst.op.takes_args() {
            source.args(value).filter(|&arg| live[arg]).for_each(|arg| _ = rewriter.copy(Value::at(arg)));
        }
        rewriter.copy(value);
        out.status()?;
    }
    Ok(())
}
