//! Copies a module whose arguments and parameters of one type become 32-bit words.

use crate::ir::{Builder, Flags, Inst, Module, Op, Rewriter, Type, Value};
use crate::storage::{Arena, Exhausted, List};

/// A `Bool` travels as one word and a `B64` as two, if `unpassable` is that type. Indirect calls become direct ones.
///
/// `replace` is asked about each instruction that neither is nor takes a list, as for [`Rewriter::replace_all`].
pub(super) fn rewrite<'w>(
    source: &Module<'w>,
    out: &Builder<'w>,
    mut arena: Arena,
    unpassable: Type,
    mut replace: impl FnMut(Value, &Inst) -> Option<Value>,
) -> Result<(), Exhausted> {
    let mut rewriter = Rewriter::new(source, out, &mut arena)?;
    let mut words = arena.list(2 * source.insts().len(), "arguments")?;
    let mut index = 0;
    while let Some(inst) = source.insts().get(index) {
        let old = Value::at(index);
        index += 1;
        words.clear();
        match inst.op {
            Op::Arg => {}
            Op::Param => {
                let params = source.insts()[old.index()..].iter().take_while(|inst| inst.op == Op::Param);
                take_params(out, params.clone().map(|param| param.ty), unpassable, &mut words)?;
                let mut words = words.iter().copied();
                let mut word = || words.next().unwrap_or(Value::NONE);
                index = old.index();
                for param in params {
                    let value = match param.ty {
                        ty if ty != unpassable => word(),
                        Type::Bool => out.ne(word(), 0),
                        _ => out.join(word(), word()),
                    };
                    rewriter.set(Value::at(index), value);
                    index += 1;
                }
            }
            op if op.takes_args() => {
                for arg in source.arg_values(old) {
                    let value = rewriter.get(arg);
                    match source.ty(arg) {
                        ty if ty != unpassable => words.push(value)?,
                        Type::Bool => words.push(out.select(value, out.u32(1), 0))?,
                        _ => words.extend_from_slice(&out.halves(value))?,
                    }
                }
                if op == Op::CallIndirect {
                    call_each(source, out, old, rewriter.get(inst.args[0]), unpassable, &mut words)?;
                } else {
                    words.iter().for_each(|&word| out.arg(word));
                    rewriter.copy(old);
                }
            }
            _ => {
                let inst = rewriter.renamed(old);
                rewriter.set(old, replace(old, &inst).unwrap_or_else(|| out.append(inst)));
            }
        }
        out.status()?;
    }
    Ok(())
}

fn word_types(types: impl Iterator<Item = Type>, unpassable: Type) -> impl Iterator<Item = Type> {
    types.flat_map(move |ty| match ty {
        _ if ty != unpassable => core::iter::repeat_n(ty, 1),
        _ => core::iter::repeat_n(Type::B32, ty.bits().div_ceil(32) as usize),
    })
}

fn take_params(
    out: &Builder,
    types: impl Iterator<Item = Type>,
    unpassable: Type,
    words: &mut List<Value>,
) -> Result<(), Exhausted> {
    word_types(types, unpassable).try_for_each(|ty| words.push(out.param(ty)))
}

/// Builds a block that calls whichever function `address` names, and whose parameters are the call's.
fn call_each(
    source: &Module,
    out: &Builder,
    call: Value,
    address: Value,
    unpassable: Type,
    words: &mut List<Value>,
) -> Result<(), Exhausted> {
    let param_types = |owner| source.insts()[source.params(owner)].iter().map(|param| param.ty);
    let arg_types = |user| source.arg_values(user).map(|arg| source.ty(arg));
    let (done, arg_count) = (out.begin_block(), words.len());
    for function in source.functions() {
        let (id, last) = (source[function].function_id(), Value::at(source.end(function).index() - 1));
        let fits = param_types(function).eq(arg_types(call))
            && (source[last].op != Op::Return || arg_types(last).eq(param_types(call)));
        if fits && source.contains(|inst| inst.op == Op::FunctionAddress && inst.function_id() == id) {
            out.begin_if(out.eq(out.resize(address, Type::B32, false), id), Flags::empty());
            words.iter().for_each(|&word| out.arg(word));
            out.call(id);
            take_params(out, param_types(call), unpassable, words)?;
            words[arg_count..].iter().for_each(|&result| out.arg(result));
            words.truncate(arg_count);
            out.jump(done);
            out.end();
        }
    }
    word_types(param_types(call), unpassable).for_each(|ty| out.arg(out.undef(ty)));
    out.jump(done);
    out.end();
    Ok(())
}
