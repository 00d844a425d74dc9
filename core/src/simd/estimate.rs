//! Guesses at what a kernel will cost.

use super::{Layout, Target};
use crate::ir::uniformity::{Scope, Uniformity};
use crate::ir::{Class, Flags, Module, Op, Type, Value};
use crate::storage::{Arena, Exhausted};

/// Longer code has enough independent work, and takes too long to compile several times over.
const MAX_WIDENED_INSTS: usize = 4000;

/// How many registers each value should span. Wider code shares its scalar work and hides latency, until it spills.
pub(super) fn widest(module: &Module, target: Target, mut arena: Arena) -> Result<u32, Exhausted> {
    let len = module.insts().len();
    if len > MAX_WIDENED_INSTS {
        return Ok(1);
    }
    let uniformity = Uniformity::analyse(module, Scope::Group, 0, &mut arena)?;
    let pressure = peak_pressure(module, &uniformity, &mut arena)?;
    let diverges =
        module.iter().any(|(value, inst)| {
            inst.op == Op::Loop
                && module.iter().skip(value.index()).take(module.end(value).index() - value.index()).any(
                    |(_, inner)| inner.op == Op::Jump && inner.args[0] < value && uniformity.diverges(inner.args[0]),
                )
        });
    // A mask has a bit for each lane in 32, and a divergent loop lasts as long as its slowest lane.
    let limit = if diverges { 2 } else { 32 / target.lanes() };
    let room = 3 * target.vector_registers() / 2;
    Ok([4, 2].into_iter().find(|&parts| parts <= limit && parts * pressure <= room).unwrap_or(1))
}

/// The most varying words that are live at once, leaving out those that a loop only carries past.
fn peak_pressure(module: &Module, uniformity: &Uniformity, arena: &mut Arena) -> Result<u32, Exhausted> {
    let seen = arena.slice(module.insts().len(), false, "estimates")?;
    let words =
        |value: Value| if uniformity.is_uniform(value) { 0 } else { 1 + u32::from(module.ty(value) == Type::B64) };
    let (mut live, mut peak) = (0, 0);
    for (value, inst) in module.iter().rev() {
        if seen[value.index()] {
            live -= words(value);
        }
        for &operand in
            inst.operands().iter().filter(|&&operand| !operand.is_constant() && module.ty(operand) != Type::Void)
        {
            if !core::mem::replace(&mut seen[operand.index()], true) {
                live += words(operand);
            }
        }
        peak = peak.max(live);
    }
    Ok(peak)
}

/// Roughly the cycles that a group takes at most, for the lowered module; `None` where a loop or call hides it.
pub fn group_cost(module: &Module, layout: &Layout) -> Option<u32> {
    let mut cycles = 0u32;
    for inst in module.insts() {
        cycles = cycles.saturating_add(match (inst.op, inst.op.class()) {
            (Op::Call | Op::CallIndirect, _) => return None,
            (Op::Loop, _) if !inst.flags.contains(Flags::BOUNDED) => return None,
            (Op::LockedAdd | Op::LockedExchange | Op::LockedCompareExchange, _) => 20 * layout.target.lanes(),
            (Op::Gather | Op::FDiv | Op::Sqrt | Op::Loop, _) => 10,
            (_, Class::Structure) => 0,
            _ => 1,
        });
    }
    cycles.checked_mul(layout.parts() * layout.walk.vectors_per_group()).map(|slots| slots / 2)
}
