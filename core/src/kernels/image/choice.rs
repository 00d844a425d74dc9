//! Finds the bindings that a shader may choose between as it runs.

use super::call::ImageBinding;
use crate::ir::{Module, Op, Value};
use crate::storage::{Arena, Exhausted};

pub const MAX_CHOICES: usize = 64;

pub type Choices = heapless::Vec<ImageBinding, MAX_CHOICES>;

/// All the constants that can reach `binding`. `None` if there are too many, or it may come from anything else.
pub fn choices(module: &Module, binding: Value, mut arena: Arena) -> Result<Option<Choices>, Exhausted> {
    if let Some(bits) = module.constant(binding) {
        return Ok(Some([ImageBinding::from_bits(bits)].into_iter().collect()));
    }
    let (len, mut found) = (module.insts().len(), Choices::new());
    let (seen, parents) = (arena.slice(len, false, "images")?, module.parents(&mut arena)?);
    let mut pending = arena.list(2 * len + 1, "images")?;
    pending.push(binding)?;
    while let Some(value) = pending.pop() {
        let inst = &module[value];
        match inst.op {
            Op::Undef => {}
            Op::Const if found.contains(&ImageBinding::from_bits(inst.imm)) => {}
            Op::Const if found.push(ImageBinding::from_bits(inst.imm)).is_ok() => {}
            Op::Select | Op::Param if core::mem::replace(&mut seen[value.index()], true) => {}
            Op::Select => pending.extend_from_slice(&inst.args[1..3])?,
            Op::Param => passed_to(module, value, parents).try_for_each(|arg| pending.push(arg))?,
            _ => return Ok(None),
        }
    }
    Ok(Some(found).filter(|found| !found.is_empty()))
}

/// The arguments that a parameter takes.
fn passed_to<'m>(module: &'m Module, param: Value, parents: &'m [Value]) -> impl Iterator<Item = Value> {
    let before = module.insts()[..param.index()].iter().rev().take_while(|inst| inst.op == Op::Param).count();
    let (owner, head) = (Value::at(param.index() - before - 1), module[Value::at(param.index() - before - 1)]);
    let mut function = 0;
    let users = module.iter().filter(move |&(user, inst)| {
        function = if inst.op == Op::Function { inst.function_id() } else { function };
        match (head.op, inst.op) {
            (Op::End, Op::Jump) => inst.args[0] == head.args[0],
            (Op::Loop, Op::Loop) => user == owner,
            (Op::Loop, Op::Repeat) => parents[user.index()] == owner,
            (Op::Function, Op::Call) => inst.function_id() == head.function_id(),
            (Op::Call, Op::Return) => function == head.function_id(),
            _ => false,
        }
    });
    users.filter_map(move |(user, _)| module.arg_values(user).nth(before))
}
