//! Moves the work of loops between the scalar side and the lanes.

use crate::ir::uniformity::{Scope, Uniformity};
use crate::ir::{Builder, Inst, Module, Op, Rewriter, Space, Type, Value};
use crate::storage::{Arena, Exhausted};

/// Of the sum that an offset is.
const MAX_TERMS: usize = 8;

/// Rearranges offsets so that a round costs each one vector addition, and gives the lanes their own copy of a counter
/// that they take out of a loop at different times. Builds nothing, and says so, if there is no such loop.
pub fn tune_loops<'w>(source: &Module<'w>, out: &Builder<'w>, mut arena: Arena, lanes: u32) -> Result<bool, Exhausted> {
    let uniformity = Uniformity::analyse(source, Scope::Lanes { row_lanes: lanes, rows: 1 }, 0, &mut arena)?;
    let (starts, loops) = find_escaping_counters(source, &uniformity, &mut arena)?;
    let split = |access: Value| split_offset(source, &uniformity, access, loops);
    if !starts.contains(&true) && source.iter().all(|(value, _)| split(value).is_none()) {
        return Ok(false);
    }
    let mut rewriter = Rewriter::new(source, out, &mut arena)?;
    for (old, inst) in source.iter().filter(|(_, inst)| inst.op != Op::Arg) {
        if inst.op.takes_args() {
            for (index, arg) in source.args(old).zip(source.arg_values(old)) {
                let mut value = rewriter.get(arg);
                if starts[index] {
                    value = out.emit(Inst::new(Op::Spread, Type::B32, [value, out.input(Op::LaneIndex, 0)]));
                }
                rewriter.set(Value::at(index), value);
            }
            source.args(old).for_each(|index| out.arg(rewriter.get(Value::at(index))));
        }
        let mut inst = rewriter.renamed(old);
        if let Some(terms) = split(old) {
            let [varying, uniform] = [false, true].map(|is_uniform| {
                let alike = terms.iter().filter(|&&(term, _)| uniformity.is_uniform(term) == is_uniform);
                alike.fold(out.u32(0), |sum, &(term, factor)| out.add(sum, out.mul(rewriter.get(term), factor)))
            });
            inst.args[1] = out.add(varying, uniform);
        }
        rewriter.set(old, out.append(inst));
        out.status()?;
    }
    Ok(true)
}

/// Marks the `Arg` that starts each such counter. Also gives the innermost loop around each instruction.
fn find_escaping_counters<'a>(
    module: &Module,
    uniformity: &Uniformity,
    arena: &mut Arena<'a>,
) -> Result<(&'a [bool], &'a [Value]), Exhausted> {
    let len = module.insts().len();
    let (starts, loops) = (arena.slice(len, false, "counters")?, arena.slice(len, Value::NONE, "counters")?);
    let (escapes, works) = (arena.slice(len, false, "counters")?, arena.slice(len, false, "counters")?);
    // A counter's next value counts as the counter.
    let counter = |value: Value| {
        if module[value].op == Op::Add && module[value].args[1].is_constant() { module[value].args[0] } else { value }
    };
    let mut looped = Value::NONE;
    for (value, inst) in module.iter() {
        loops[value.index()] = looped;
        match inst.op {
            Op::Loop => looped = value,
            Op::End if inst.args[0] == looped => looped = loops[looped.index()],
            Op::Jump if inst.args[0] < looped && uniformity.diverges(inst.args[0]) => {
                let taken = module.arg_values(value).map(counter).filter(|taken| !taken.is_constant());
                taken.for_each(|taken| escapes[taken.index()] = true);
            }
            op if op == Op::Arg || op.is_comparison() || counter(value) != value => {}
            _ => inst
                .operands()
                .iter()
                .map(|&used| counter(used))
                .filter(|used| !used.is_constant())
                .for_each(|used| works[used.index()] = true),
        }
    }
    for (looped, _) in module.iter().filter(|(_, inst)| inst.op == Op::Loop) {
        for (start, param) in module.args(looped).zip(module.params(looped)) {
            let is_scalar = module.insts()[param].ty == Type::B32 && uniformity.is_uniform(Value::at(param));
            starts[start] = is_scalar && escapes[param] && !works[param];
        }
    }
    Ok((starts, loops))
}

/// The terms and factors of an access's offset, if those that vary between lanes do not vary between rounds.
fn split_offset(
    module: &Module,
    uniformity: &Uniformity,
    access: Value,
    loops: &[Value],
) -> Option<heapless::Vec<(Value, u32), MAX_TERMS>> {
    let (inst, looped) = (&module[access], loops[access.index()]);
    if !inst.is_access() || !matches!(inst.space, Space::Buffer | Space::Shared) || looped == Value::NONE {
        return None;
    }
    let (mut terms, mut pending, mut steps) = (heapless::Vec::new(), heapless::Vec::<_, MAX_TERMS>::new(), 0);
    pending.push((inst.args[1], 1u32)).ok()?;
    while let Some((value, factor)) = pending.pop() {
        let [x, y, ..] = module[value].args;
        if uniformity.is_uniform(value) || value < looped {
            terms.push((value, factor)).ok()?;
            continue;
        }
        steps += 1;
        match (module[value].op, module.constant(y)) {
            _ if steps > MAX_TERMS => return None,
            (Op::Add, _) => pending.extend_from_slice(&[(x, factor), (y, factor)]).ok()?,
            (Op::Sub, _) => pending.extend_from_slice(&[(x, factor), (y, factor.wrapping_neg())]).ok()?,
            (Op::Shl, Some(amount @ ..32)) => pending.push((x, factor << amount)).ok()?,
            (Op::Mul, Some(by)) => pending.push((x, factor.wrapping_mul(by as u32))).ok()?,
            _ => return None,
        }
    }
    (steps > 1).then_some(terms)
}
