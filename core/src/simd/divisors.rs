//! Finds divisions that do better to share one reciprocal, as those of a vector by a scalar do.

use crate::ir::{Flags, Inst, Module, Op, Type};
use crate::storage::{Arena, Exhausted};

/// Two divisions take about as long as a reciprocal and the multiplications that wait for it.
const MIN_SHARERS: u8 = 3;

/// Tells whether a division is one. The product is within Vulkan's bound, but may fall just short of a whole quotient,
/// so a divisor whose quotient is rounded to a whole number is left alone.
pub(super) fn find_shared<'a>(
    module: &Module,
    arena: &mut Arena<'a>,
) -> Result<impl Fn(&Inst) -> bool + use<'a>, Exhausted> {
    let is_loose = |inst: &Inst| {
        let is_strict = inst.flags.intersects(Flags::EXACT | Flags::DENORMALS);
        inst.op == Op::FDiv && inst.ty == Type::B32 && !is_strict && !inst.args[1].is_constant()
    };
    let divisors = arena.slice(module.insts().len(), (0u8, false), "divisors")?;
    for inst in module.insts() {
        let makes_whole = matches!(inst.op, Op::Floor | Op::Ceil | Op::Trunc | Op::FToS | Op::FToU);
        if is_loose(inst) {
            let (sharers, _) = &mut divisors[inst.args[1].index()];
            *sharers = sharers.saturating_add(1);
        } else if makes_whole && is_loose(&module[inst.args[0]]) {
            divisors[module[inst.args[0]].args[1].index()].1 = true;
        }
    }
    Ok(move |inst: &Inst| is_loose(inst) && matches!(divisors[inst.args[1].index()], (MIN_SHARERS.., false)))
}
