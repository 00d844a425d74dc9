//! Turns a varying index into a short private array, or into a vector, into selects. The array can then be registers.

use crate::ir::uniformity::{Scope, Uniformity};
use crate::ir::{Access, Builder, Inst, Module, Op, Rewriter, Space, Type, Value};
use crate::storage::{Arena, Exhausted};

/// Selects among more words would take longer than a gather.
const MAX_BYTES: u64 = 32;

#[derive(Clone, Copy, Default)]
struct Array {
    element: Option<Type>,
    is_mixed: bool,
    has_varying_index: bool,
}

/// Builds nothing, and says so, if there is no such array.
pub fn pick_elements<'w>(source: &Module<'w>, out: &Builder<'w>, mut arena: Arena) -> Result<bool, Exhausted> {
    let short_array = |inst: &Inst| {
        let (handle, is_private) = (inst.args[0], inst.is_access() && inst.space == Space::Private);
        (is_private && source[handle].op == Op::Local && source[handle].imm <= MAX_BYTES).then_some(handle.index())
    };
    if !source.contains(|inst| short_array(inst).is_some()) {
        return Ok(false);
    }
    let arrays = arena.slice(source.insts().len(), Array::default(), "short arrays")?;
    let uniformity = Uniformity::analyse(source, Scope::Row, 0, &mut arena.scope())?;
    for inst in source.insts() {
        // Whoever is handed an array may keep other types in it.
        let handed =
            inst.operands().iter().skip(short_array(inst).is_some().into()).filter(|operand| !operand.is_constant());
        handed.for_each(|operand| arrays[operand.index()].is_mixed = true);
        let Some(local) = short_array(inst) else { continue };
        let array = &mut arrays[local];
        array.is_mixed |=
            *array.element.get_or_insert(inst.stored) != inst.stored || !matches!(inst.op, Op::Load | Op::Store);
        array.is_mixed |= inst.stored == Type::B64 || inst.ty.max(source.ty(inst.args[2])) != inst.stored;
        array.has_varying_index |= !uniformity.is_uniform(inst.args[1]);
    }
    let is_chosen = |array: &Array| array.has_varying_index && !array.is_mixed;
    if !arrays.iter().any(is_chosen) {
        return Ok(false);
    }
    Rewriter::new(source, out, &mut arena)?.replace_all(|old, inst| {
        let local =
            short_array(&source[old]).filter(|&local| is_chosen(&arrays[local]) && !inst.args[1].is_constant())?;
        Some(pick(out, inst, source.insts()[local].imm as i32))
    })?;
    Ok(true)
}

fn pick(b: &Builder, inst: &Inst, bytes: i32) -> Value {
    let access = inst.access();
    let element = |at: i32| Access { offset: b.u32(0), displacement: at, ..access };
    let is_meant = |at: i32| b.eq(access.offset, at.wrapping_sub(access.displacement));
    let places = (0..bytes).step_by(4);
    if inst.op == Op::Store {
        places.for_each(|at| {
            b.store(element(at), b.select(is_meant(at), inst.args[2], b.load(inst.stored, element(at))))
        });
        return Value::NONE;
    }
    places.fold(b.undef(inst.ty), |other, at| b.select(is_meant(at), b.load(inst.ty, element(at)), other))
}
