//! Moves what a loop does not change in front of it, and what only cold paths use into them.

use super::liveness::find_live;
use crate::ir::{Builder, Class, Flags, Inst, Module, Op, Rewriter, Space, Value};
use crate::storage::{Arena, Exhausted};

/// The largest expression that a cold path computes anew. It also bounds that recursion.
const MAX_SUNK: u8 = 40;

/// Also removes dead code.
pub fn hoist_invariants<'w>(source: &Module<'w>, out: &Builder<'w>, mut arena: Arena) -> Result<(), Exhausted> {
    let parents = source.parents(&mut arena)?;
    let live = find_live(source, parents, &mut arena)?;
    let sunk = find_sunk(source, live, &mut arena)?;
    let next_hoisted = chain_invariants(source, parents, live, sunk, &mut arena)?;
    let mut rewriter = Rewriter::new(source, out, &mut arena)?;
    let stays = |value: Value| live[value.index()] && !sunk[value.index()];
    for (value, inst) in source.iter().filter(|&(value, inst)| stays(value) && inst.op != Op::Arg) {
        if inst.op == Op::Loop {
            let mut hoisted = next_hoisted[value.index()];
            while hoisted != value {
                copy_with_sunk(&mut rewriter, hoisted, sunk);
                hoisted = next_hoisted[hoisted.index()];
            }
        } else if next_hoisted[value.index()] != Value::NONE {
            continue;
        }
        if inst.op.takes_args() {
            let args = source.args(value).filter(|&arg| live[arg]).map(Value::at);
            args.clone().for_each(|arg| copy_sunk_operands(&mut rewriter, arg, sunk));
            args.for_each(|arg| _ = rewriter.copy(arg));
        }
        copy_with_sunk(&mut rewriter, value, sunk);
        out.status()?;
    }
    Ok(())
}

fn copy_with_sunk(rewriter: &mut Rewriter, value: Value, sunk: &[bool]) {
    copy_sunk_operands(rewriter, value, sunk);
    rewriter.copy(value);
}

#[inline]
fn copy_sunk_operands(rewriter: &mut Rewriter, user: Value, sunk: &[bool]) {
    for &operand in rewriter.source[user].operands() {
        if !operand.is_constant() && sunk[operand.index()] {
            copy_with_sunk(rewriter, operand, sunk);
        }
    }
}

/// Marks the arithmetic on the usual path that only cold paths need. Each of them computes it anew.
fn find_sunk<'a>(module: &Module, live: &[bool], arena: &mut Arena<'a>) -> Result<&'a [bool], Exhausted> {
    let sunk = arena.slice(live.len(), false, "sinking")?;
    if !module.contains(|inst| inst.flags.contains(Flags::COLD)) {
        return Ok(sunk);
    }
    let arena = &mut arena.scope();
    let (wanted, sizes) = (arena.slice(live.len(), false, "sinking")?, arena.slice(live.len(), 0u8, "sinking")?);
    let mut cold_from = Value::NONE;
    for (value, inst) in module.iter().rev().filter(|(value, _)| live[value.index()]) {
        if inst.op == Op::End && module[inst.args[0]].flags.contains(Flags::COLD) {
            cold_from = cold_from.min(inst.args[0]);
        }
        if value <= cold_from {
            cold_from = Value::NONE;
            let is_pure = inst.op.is_arithmetic() || inst.op.class() == Class::Query;
            sunk[value.index()] = is_pure && !wanted[value.index()];
            let operands = inst.operands().iter().filter(|operand| !operand.is_constant() && !sunk[value.index()]);
            operands.for_each(|operand| wanted[operand.index()] = true);
        }
    }
    for (value, inst) in module.iter() {
        if sunk[value.index()] {
            let operands = inst.operands().iter().filter(|operand| !operand.is_constant());
            let size = operands.fold(1, |size, operand| size + sizes[operand.index()]);
            sunk[value.index()] = size <= MAX_SUNK;
            sizes[value.index()] = if size <= MAX_SUNK { size } else { 0 };
        }
    }
    Ok(sunk)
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
    sunk: &[bool],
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
            _ if depth > 0 && value > cold_until && can_speculate(inst) && !module.uses_chosen_buffer(inst) => {
                let operands = inst.operands().iter().filter(|operand| !operand.is_constant());
                depth = operands.map(|operand| depths[operand.index()] as usize).max().unwrap_or(0);
                if inst.op.class() == Class::Read && !inst.flags.contains(Flags::READ_ONLY) {
                    let writes = |open: &OpenLoop| disturbed[open.start.index()] & inst.space.bit() != 0;
                    depth = depth.max(loops.partition_point(writes));
                }
                if let Some(open) = loops.get_mut(depth).filter(|_| !sunk[value.index()]) {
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
