//! Turns a branch between two cheap computations into a select. Most are the `&&`, `||` and `?:` of the source.

use crate::ir::{Builder, Class, Flags, Inst, Module, Op, Rewriter, Space, Value};
use crate::storage::{Arena, Exhausted};

/// What both sides together may cost.
const MAX_COST: u32 = 12;

/// The cost of running `inst` on a path that did not ask for it; `None` if that is too dear or unsafe.
fn speculation_cost(module: &Module, inst: &Inst) -> Option<u32> {
    match (inst.op, inst.op.class()) {
        _ if module.uses_chosen_buffer(inst) => None,
        (Op::Nop | Op::Arg | Op::Param, _) | (_, Class::Query) => Some(0),
        (Op::Load, _) => {
            let is_parameter = inst.flags.contains(Flags::READ_ONLY) && inst.args[1].is_constant();
            (is_parameter && inst.space != Space::Address).then_some(1)
        }
        (op, _) => (op.is_arithmetic() && !op.is_slow()).then_some(1),
    }
}

/// If `block` is `anything, If { cheap, Jump }, cheap, Jump` with no other jumps to it, gives that `If` and the cost.
fn find_branch(module: &Module, block: Value, parents: &[Value], costs: &[Option<u32>]) -> Option<(Value, u32)> {
    let last = module.jumps(block).next().filter(|last| last.index() + 1 == module.end(block).index())?;
    let first = module.earlier_jump(last).filter(|&first| module.earlier_jump(first).is_none())?;
    let branch = parents[first.index()];
    if module[branch].op != Op::If || parents[branch.index()] != block {
        return None;
    }
    let (mut cost, mut index) = (0, branch.index() + 1);
    while index < last.index() && cost <= MAX_COST {
        let value = Value::at(index);
        if module[value].op == Op::Block {
            cost += costs[index]?;
            index = module.end(value).index();
        } else if value != first && value != module.end(branch) {
            cost += speculation_cost(module, &module[value])?;
        }
        index += 1;
    }
    (cost <= MAX_COST).then_some((branch, cost))
}

/// Builds nothing, and says so, if there is no such branch.
pub fn flatten_branches<'w>(source: &Module<'w>, out: &Builder<'w>, mut arena: Arena) -> Result<bool, Exhausted> {
    let (len, parents) = (source.insts().len(), source.parents(&mut arena)?);
    // For the `If` and the block of each flattened branch, the `If`.
    let branches = arena.slice(len, Value::NONE, "flattening")?;
    // For a flattened block that is cheap from its very start, all that it costs.
    let costs = arena.slice(len, None, "flattening")?;
    for block in source.insts().iter().filter(|inst| inst.op == Op::End).map(|end| end.args[0]) {
        let found = (source[block].op == Op::Block).then(|| find_branch(source, block, parents, costs)).flatten();
        if let Some((branch, cost)) = found {
            (branches[block.index()], branches[branch.index()]) = (branch, branch);
            let mut before =
                source.insts()[block.index() + 1..branch.index()].iter().map(|inst| speculation_cost(source, inst));
            costs[block.index()] =
                before.try_fold(cost + source.params(block).len() as u32, |sum, more| Some(sum + more?));
        }
    }
    if branches.iter().all(|&branch| branch == Value::NONE) {
        return Ok(false);
    }

    let mut rewriter = Rewriter::new(source, out, &mut arena)?;
    let mut index = 0;
    while let Some(inst) = source.insts().get(index) {
        let value = Value::at(index);
        let construct = if matches!(inst.op, Op::End | Op::Jump) { inst.args[0] } else { value };
        let branch = branches[construct.index()];
        index += 1;
        if branch == Value::NONE && inst.op != Op::Arg {
            if inst.op.takes_args() {
                rewriter.copy_args(value);
            }
            rewriter.copy(value);
        } else if inst.op == Op::End && construct != branch {
            let condition = rewriter.get(source[branch].args[0]);
            let [taken, other] = [source.end(branch), value].map(|end| source.arg_values(Value::at(end.index() - 1)));
            for (param, (taken, other)) in source.params(construct).zip(taken.zip(other)) {
                let chosen = out.select(condition, rewriter.get(taken), rewriter.get(other));
                rewriter.set(Value::at(param), chosen);
            }
            index = source.params(construct).end;
        }
        out.status()?;
    }
    Ok(true)
}
