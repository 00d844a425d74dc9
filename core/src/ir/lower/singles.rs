//! Lets arithmetic on halves stay in single precision, from one operation to the next and around loops.
//!
//! Vulkan leaves the number of roundings open unless the shader asks for exactness, and a rounding costs several times
//! as much as the arithmetic. A half is still rounded wherever it is stored, compared, converted or taken as bits.

use crate::ir::{Builder, Flags, Inst, Module, Op, Space, Type, Value};
use crate::storage::{Arena, Exhausted};

/// Each sweep follows values out of one more loop. Those that are missed are rounded.
const MAX_SWEEPS: usize = 8;
/// How many more bits of fraction a single has.
const EXTRA_BITS: u32 = 13;
const HALF_FRACTION: u32 = 0x3ff;
const HALF_EXPONENT: u32 = 0x7c00;
const HALF_SIGN: u32 = 0x8000;

/// Whether it takes its halves unrounded, and leaves its result so.
pub(super) fn is_loose(inst: &Inst) -> bool {
    use Op::*;
    let op = if matches!(inst.op, Reduce | InclusiveScan | ExclusiveScan) { inst.combine } else { inst.op };
    inst.ty == Type::B16
        && !inst.flags.contains(Flags::EXACT)
        && matches!(op, FAdd | FSub | FMul | FDiv | Fma | Sqrt | InverseSqrt | Exp2 | Log2 | Sin | Cos)
}

/// The operands of which an instruction only picks one, moves the lanes or changes the sign.
pub(super) fn passed_on(inst: &Inst) -> core::ops::Range<usize> {
    match inst.op {
        _ if inst.ty != Type::B16 => 0..0,
        Op::Select => 1..3,
        Op::FMin | Op::FMax => 0..2,
        Op::FNeg | Op::FAbs | Op::Shuffle => 0..1,
        _ => 0..0,
    }
}

/// The `Local` whose 16-bit scalar an instruction loads or stores, or a handle that may be any.
pub(super) fn private_home(inst: &Inst) -> Option<Value> {
    (inst.is_access() && inst.space == Space::Private && inst.stored == Type::B16).then_some(inst.args[0])
}

/// Marks the halves that have an unrounded form. A marked parameter is passed in that form alone, by marked `Arg`s,
/// and a marked `Local` holds its halves so.
pub(super) fn find_unrounded<'a>(module: &Module, arena: &mut Arena<'a>) -> Result<&'a [bool], Exhausted> {
    let marks = arena.slice(module.insts().len(), false, "halves")?;
    if !module.contains(is_loose) {
        return Ok(marks);
    }
    let has = |marks: &[bool], value: Value| !value.is_constant() && marks[value.index()];
    let edges =
        |owner| module.entries(owner).flat_map(move |entry| module.args(entry).zip(module.params_start(owner)..));
    let closed = |inst: &Inst| {
        Some(inst.args[0]).filter(|&owner| inst.op == Op::End && matches!(module[owner].op, Op::Block | Op::Loop))
    };
    let is_plain =
        |inst: &Inst, home| module[home].op == Op::Local && inst.ty.max(module.ty(inst.args[2])) == Type::B16;
    let knows_homes = !module.contains(|inst| private_home(inst).is_some_and(|home| !is_plain(inst, home)));
    for sweep in 0..=MAX_SWEEPS {
        let mut came_around = false;
        for (value, inst) in module.iter() {
            marks[value.index()] |= is_loose(inst) || inst.args[passed_on(inst)].iter().any(|&arg| has(marks, arg));
            match private_home(inst).filter(|_| knows_homes) {
                Some(home) if inst.op == Op::Load => marks[value.index()] = marks[home.index()],
                // The last sweep only brings the loads up to date.
                Some(home) if sweep < MAX_SWEEPS && has(marks, inst.args[2]) => {
                    came_around |= !core::mem::replace(&mut marks[home.index()], true);
                }
                _ => {}
            }
            for (arg, param) in closed(inst).into_iter().flat_map(edges) {
                let is_new = !marks[param] && has(marks, module.insts()[arg].args[0]);
                marks[param] |= is_new;
                came_around |= is_new && param < value.index();
            }
        }
        if !came_around {
            break;
        }
    }
    module.insts().iter().filter_map(closed).flat_map(edges).for_each(|(arg, param)| marks[arg] = marks[param]);
    Ok(marks)
}

/// `FromHalf`, but it keeps every bit of a NaN, since a parameter may carry an integer on one of its paths.
pub(super) fn carry(b: &Builder, half: Value) -> Value {
    let single = b.convert(Op::FromHalf, Type::B32, half);
    let rest = b.or(b.shl(b.and(half, HALF_SIGN), 16), b.shl(b.and(half, HALF_FRACTION), EXTRA_BITS));
    b.select(b.fne(single, single), b.or(rest, f32::INFINITY.to_bits()), single)
}

/// Undoes [`carry`], and rounds any other single.
pub(super) fn set_down(b: &Builder, single: Value) -> Value {
    let rest = b.or(b.and(b.ushr(single, 16), HALF_SIGN), b.and(b.ushr(single, EXTRA_BITS), HALF_FRACTION));
    b.select(b.fne(single, single), b.or(rest, HALF_EXPONENT), b.convert(Op::ToHalf, Type::B32, single))
}
