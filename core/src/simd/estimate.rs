//! Guesses at what a kernel will cost.

use super::{Layout, Target};
use crate::ir::uniformity::{Scope, Uniformity};
use crate::ir::{Class, Flags, Module, Op, Type, Value};
use crate::storage::{Arena, Exhausted};

/// Longer code has enough independent work, and takes too long to compile several times over.
const MAX_WIDENED_INSTS: usize = 4000;
/// More private memory for one vector would not stay in the nearest cache.
const MAX_WIDENED_BYTES: u64 = 16 << 10;

/// How many registers each value should span. Wider code shares its scalar work and hides latency, until it spills.
pub(super) fn widest(module: &Module, target: Target, is_fragment: bool, mut arena: Arena) -> Result<u32, Exhausted> {
    let len = module.insts().len();
    if len > MAX_WIDENED_INSTS {
        return Ok(1);
    }
    // A fragment's long chains gain more from a second register than its spills cost.
    if is_fragment {
        return Ok(2);
    }
    let uniformity = Uniformity::analyse(module, Scope::Row, 0, &mut arena)?;
    let pressure = peak_pressure(module, &uniformity, &mut arena)?;
    let has_divergent_loop = module.iter().any(|(block, inst)| {
        let ends_in_loop = || module.insts()[module.end(block).index() - 1].op == Op::End;
        inst.op == Op::Block && uniformity.diverges(block) && ends_in_loop()
    });
    // Spills are cheap while they stay operands in memory. But a divergent loop lasts as long as its slowest lane.
    let room = |parts: u32| target.vector_registers() * if has_divergent_loop && parts > 2 { 2 } else { 3 };
    let private_bytes: u64 = module.insts().iter().filter(|inst| inst.op == Op::Local).map(|local| local.imm).sum();
    // Texels come in sixteen bytes from each lane, which the pressure does not count.
    let samples = module.contains(|inst| inst.op == Op::Load && inst.flags.contains(Flags::EITHER));
    let fits = |&parts: &u32| {
        let lanes = parts * target.lanes();
        lanes <= u32::BITS && parts * pressure <= room(parts) && private_bytes * u64::from(lanes) <= MAX_WIDENED_BYTES
    };
    Ok([4, 2].into_iter().skip(samples.into()).find(fits).unwrap_or(1))
}

/// The most varying words that are live at once, roughly.
fn peak_pressure(module: &Module, uniformity: &Uniformity, arena: &mut Arena) -> Result<u32, Exhausted> {
    let seen = arena.slice(module.insts().len(), false, "estimates")?;
    let loads_at = arena.slice(module.insts().len(), 0u32, "estimates")?;
    for load in module.insts().iter().filter(|inst| inst.op == Op::Load && !inst.args[1].is_constant()) {
        loads_at[load.args[1].index()] += 1;
    }
    let words = |value: Value| {
        let inst = &module[value];
        let stride = module.constant(inst.args[1]).map(|by| if inst.op == Op::Shl { 1 << by.min(32) } else { by });
        match inst.op {
            _ if uniformity.is_uniform(value) => 0,
            // While an offset into an array of structures is live, so are the rows that are being transposed.
            Op::Shl | Op::Mul if stride >= Some(8) => loads_at[value.index()].clamp(1, 16),
            _ => 1 + u32::from(inst.ty == Type::B64),
        }
    };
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
