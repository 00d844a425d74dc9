//! Unrolls short loops of constant length, so that their indices become constants.

use crate::ir::{Builder, Module, Op, Rewriter, Space, Value, evaluate};
use crate::storage::{Arena, Exhausted};

/// Instructions that one unrolled loop may come to.
const MAX_SIZE: u32 = 700;
/// The same where that may turn a private array into registers.
const MAX_SIZE_WITH_ARRAYS: u32 = 6_000;
/// A longer array would be spilled, and its loop is better left small.
const MAX_ARRAY_BYTES: u64 = 384;
const MAX_TRIPS: u32 = 128;
/// What all loops together may add.
const BUDGET: u32 = 30_000;

#[derive(Clone, Copy, Default)]
struct Body {
    size: u32,
    indexes_array: bool,
    has_barrier: bool,
}

/// Marks the loops to unroll, inner ones first.
fn choose<'a>(module: &Module, arena: &mut Arena<'a>) -> Result<&'a [bool], Exhausted> {
    let len = module.insts().len();
    let chosen = arena.slice(len, false, "unrolling")?;
    let known = arena.slice(len, None, "unrolling")?;
    let mut outer = arena.list(len, "unrolling")?;
    let (mut body, mut budget) = (Body::default(), BUDGET);
    for inst in module.insts() {
        body.size += u32::from(!matches!(inst.op, Op::Nop | Op::Arg | Op::Param));
        body.has_barrier |= inst.op == Op::Barrier;
        let is_indexed = inst.is_access() && inst.space == Space::Private && !inst.args[1].is_constant();
        body.indexes_array |= is_indexed && module[inst.args[0]].imm <= MAX_ARRAY_BYTES;
        if inst.op == Op::Loop {
            outer.push(core::mem::take(&mut body))?;
        } else if inst.op == Op::End && module[inst.args[0]].op == Op::Loop {
            let limit = match body {
                Body { indexes_array: true, .. } => MAX_SIZE_WITH_ARRAYS,
                Body { has_barrier: true, .. } => 0,
                _ => MAX_SIZE,
            };
            let max_trips = (limit.min(budget) / body.size).min(MAX_TRIPS);
            if let Some(trips) = count_trips(module, inst.args[0], max_trips, known) {
                chosen[inst.args[0].index()] = true;
                body.size *= trips;
                budget -= body.size;
            }
            let around = outer.pop().unwrap_or_default();
            body.size += around.size;
            body.has_barrier |= around.has_barrier;
            body.indexes_array |= around.indexes_array;
        }
    }
    Ok(chosen)
}

/// Runs the loop on what is constant in it, until an exit is certain.
fn count_trips(module: &Module, looped: Value, max_trips: u32, known: &mut [Option<u64>]) -> Option<u32> {
    let (params, back_edge) = (module.params(looped), module.back_edge(looped)?);
    let value_of = |known: &[Option<u64>], value: Value| match value {
        Value::NONE => Some(0),
        _ if value.is_constant() => module.constant(value),
        _ if value > looped => known[value.index()],
        _ => None,
    };
    let mut entry = looped;
    for trips in 0..=max_trips {
        // Through the `Arg`s' own entries, since one parameter may be passed to another.
        for arg in module.args(entry) {
            known[arg] = value_of(known, module.insts()[arg].args[0]);
        }
        known.copy_within(module.args(entry), params.start);
        let (mut index, mut decided) = (params.end, false);
        while index < back_edge.index() {
            let inst = &module.insts()[index];
            let operands = [0, 1, 2].map(|position| value_of(known, inst.args[position]));
            known[index] = match operands {
                [Some(1), ..] if inst.op == Op::If => return Some(trips),
                [Some(a), Some(b), Some(c)] if inst.op.is_arithmetic() => {
                    Some(evaluate(inst, module.ty(inst.args[0]), [a, b, c]))
                }
                _ => None,
            };
            decided |= inst.op == Op::If && operands[0].is_some();
            index = if inst.op.opens_construct() { module.end(Value::at(index)).index() } else { index } + 1;
        }
        if !decided {
            break;
        }
        entry = back_edge;
    }
    None
}

/// Builds nothing, and says so, if no loop is worth it.
pub fn unroll<'w>(source: &Module<'w>, out: &Builder<'w>, mut arena: Arena) -> Result<bool, Exhausted> {
    let chosen = choose(source, &mut arena)?;
    if !chosen.contains(&true) {
        return Ok(false);
    }
    let parents = source.parents(&mut arena)?;
    let mut rewriter = Rewriter::new(source, out, &mut arena)?;
    let mut index = 0;
    while let Some(inst) = source.insts().get(index) {
        let value = Value::at(index);
        index += 1;
        let looped = if inst.op == Op::Repeat { parents[value.index()] } else { value };
        if inst.op == Op::Arg {
            continue;
        } else if !chosen[looped.index()] {
            if inst.op.takes_args() {
                rewriter.copy_args(value);
            }
            rewriter.copy(value);
        } else if out.is_reachable() {
            // The builder folds all that `count_trips` did, so the exit makes the last back edge unreachable.
            rewriter.bind(looped, value);
            index = source.params(looped).end;
        } else {
            index = source.end(looped).index() + 1;
        }
        out.status()?;
    }
    Ok(true)
}
