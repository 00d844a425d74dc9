//! Removes dead code, and moves what a loop does not change in front of it.

use super::liveness::find_live;
use crate::ir::{Builder, Class, Flags, Inst, Module, Op, Rewriter, Space, Value};
use crate::storage::{Arena, Exhausted};

pub fn remove_dead_code<'w>(source: &Module<'w>, out: &Builder<'w>, mut arena: Arena) -> Result<(), Exhausted> {
    let live = find_live(source, source.parents(&mut arena)?, &mut arena)?;
    let mut rewriter = Rewriter::new(source, out, &mut arena)?;
    source.iter().filter(|(value, _)| live[value.index()]).try_for_each(|(value, _)| {
        rewriter.copy(value);
        out.status()
    })
}

/// Also removes dead code.
pub fn hoist_invariants<'w>(source: &Module<'w>, out: &Builder<'w>, mut arena: Arena) -> Result<(), Exhausted> {
    let parents = source.parents(&mut arena)?;
    let live = find_live(source, parents, &mut arena)?;
    let next_hoisted = chain_invariants(source, parents, live, &mut arena)?;
    let mut rewriter = Rewriter::new(source, out, &mut arena)?;
    for (value, inst) in source.iter().filter(|(value, inst)| live[value.index()] && inst.op != Op::Arg) {
        if inst.op == Op::Loop {
            let mut hoisted = next_hoisted[value.index()];
            while hoisted != value {
                rewriter.copy(hoisted);
                hoisted = next_hoisted[hoisted.index()];
            }
        } else if next_hoisted[value.index()] != Value::NONE {
            continue;
        }
        if inst.op.takes_args() {
            source.args(value).filter(|&arg| live[arg]).for_each(|arg| _ = rewriter.copy(Value::at(arg)));
        }
        rewriter.copy(value);
        out.status()?;
    }
    Ok(())
}

/// Whether running `inst` where the program would not have is harmless.
fn can_speculate(inst: &Inst) -> bool {
    match inst.op.class() {
        Class::Structure | Class::Subgroup | Class::Effect => false,
        Class::Read => {
            // The lowered stores that precede these reads, and the checks that guard them, stay behind.
            let unguarded = matches!(inst.op, Op::Load | Op::Restore | Op::Window | Op::Read | Op::ReadRun);
            unguarded && inst.space != Space::Address && !inst.flags.contains(Flags::VOLATILE)
        }
        _ => true,
    }
}

#[derive(Clone, Copy)]
struct OpenLoop {
    start: Value,
    last_hoisted: Value,
}

/// Links each loop into a ring with the instructions that go in front of it, in order.
fn chain_invariants<'a>(
    module: &Module,
    parents: &[Value],
    live: &[bool],
    arena: &mut Arena<'a>,
) -> Result<&'a [Value], Exhausted> {
    let len = module.insts().len();
    let next = arena.slice(len, Value::NONE, "hoisting")?;
    let disturbed = arena.slice(len, 0u8, "hoisting")?;
    for (value, inst) in module.iter().rev().filter(|(value, _)| parents[value.index()] != Value::NONE) {
        disturbed[parents[value.index()].index()] |= disturbed[value.index()] | inst.disturbs();
    }

    // How many loops are around the place where each value ends up.
    let depths = arena.slice(len, 0u32, "hoisting")?;
    let mut loops = arena.list::<OpenLoop>(len, "hoisting")?;
    let mut cold_until = Value::at(0);
    for (value, inst) in module.iter().filter(|(value, _)| live[value.index()]) {
        let mut depth = loops.len();
        match inst.op {
            Op::Loop => {
                next[value.index()] = value;
                loops.push(OpenLoop { start: value, last_hoisted: value })?;
            }
            Op::End if module[inst.args[0]].op == Op::Loop => _ = loops.pop(),
            Op::If if inst.flags.contains(Flags::COLD) => cold_until = cold_until.max(module.end(value)),
            _ if depth > 0 && value > cold_until && can_speculate(inst) => {
                let operands = inst.operands().iter().filter(|operand| !operand.is_constant());
                depth = operands.map(|operand| depths[operand.index()] as usize).max().unwrap_or(0);
                if inst.op.class() == Class::Read && !inst.flags.contains(Flags::READ_ONLY) {
                    let writes = |open: &OpenLoop| disturbed[open.start.index()] & inst.space.bit() != 0;
                    depth = depth.max(loops.partition_point(writes));
                }
                if let Some(open) = loops.get_mut(depth) {
                    next[core::mem::replace(&mut open.last_hoisted, value).index()] = value;
                    next[value.index()] = open.start;
                }
            }
            _ => {}
        }
        depths[value.index()] = depth as u32;
    }
    Ok(next)
}
