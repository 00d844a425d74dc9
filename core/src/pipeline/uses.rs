//! Finds what a kernel does with each of its buffers.

use core::ops::Range;

use crate::abi::{BufferDescriptor, Touch, Uses};
use crate::ir::{Flags, Inst, Module, Op, Space, Value};

pub fn find(module: &Module) -> Uses {
    let mut uses = Uses::none(module.interface.invocations());
    let accesses = module.insts().iter().filter(|inst| inst.is_access());
    for access in accesses.filter(|inst| matches!(inst.space, Space::Buffer | Space::Address)) {
        let (handle, touch) = (&module[access.args[0]], touch(access));
        let is_named = access.space == Space::Buffer && handle.op == Op::Buffer;
        let Some(elements) = is_named.then(|| elements(module, handle.args[0])).flatten() else {
            uses.add_anywhere(touch);
            continue;
        };
        let (table, first) = handle.binding();
        elements.for_each(|element| uses.add(table, first + element * size_of::<BufferDescriptor>() as u32, touch));
    }
    uses
}

fn touch(access: &Inst) -> Touch {
    match access.op {
        Op::Load if access.flags.contains(Flags::VOLATILE) => Touch::Live,
        Op::Load if access.flags.contains(Flags::READ_ONLY) => Touch::Constant,
        Op::Load => Touch::Read,
        _ => Touch::Live,
    }
}

/// The elements of an array of buffers that `index` may name, if they are few. Front ends clamp every index.
fn elements(module: &Module, index: Value) -> Option<Range<u32>> {
    if let Some(element) = module.constant(index) {
        return Some(element as u32..element as u32 + 1);
    }
    let clamp = Some(&module[index]).filter(|inst| inst.op == Op::UMin)?;
    let last = clamp.operands().iter().find_map(|&operand| module.constant(operand))?;
    (last < Uses::CAPACITY as u64).then(|| 0..last as u32 + 1)
}
