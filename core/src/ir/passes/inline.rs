//! Replaces calls by the callee's code, while a budget lasts. A function with a barrier, a stage's input or an
//! operation on an image is always inlined.

use crate::ir::{Builder, Module, Op, Rewriter, Value};
use crate::storage::{Arena, Exhausted};

/// Instructions that copies of functions may add, besides as many as the module has.
const BUDGET: u64 = 60_000;
/// What those functions may grow to.
const MAX_INSTS: u64 = 1 << 22;

#[derive(Clone, Copy)]
struct Function {
    id: u32,
    start: Value,
    calls: u64,
    /// With the callees that are inlined.
    size: u64,
    visited: bool,
    must_inline: bool,
    inlined: bool,
    address_taken: bool,
}

pub fn inline<'w>(source: &Module<'w>, out: &Builder<'w>, mut arena: Arena) -> Result<(), Exhausted> {
    let functions = decide(source, &mut arena)?;
    let mut rewriter = Rewriter::new(source, out, &mut arena)?;
    // The calls being inlined, innermost last.
    let mut calls = arena.list::<Value>(functions.len(), "call depth")?;

    let mut index = 0;
    while let Some(inst) = source.insts().get(index) {
        let value = Value::at(index);
        index += 1;
        match (inst.op, calls.last().copied()) {
            (Op::Arg, _) => {}
            (Op::Function, _) => {
                let function = functions[position(functions, inst.function_id())];
                if function.visited && (!function.inlined || function.address_taken) {
                    rewriter.copy(value);
                } else {
                    index = source.end(value).index() + 1;
                }
            }
            (Op::Call, _) if functions[position(functions, inst.function_id())].inlined => {
                let callee = functions[position(functions, inst.function_id())].start;
                rewriter.bind(callee, value);
                for result in source.params(value).map(Value::at) {
                    rewriter.set(result, out.undef(source.ty(result)));
                }
                calls.push(value)?;
                index = source.params(callee).end;
            }
            (Op::Return, Some(call)) => rewriter.bind(call, value),
            (Op::End, Some(call)) if source[inst.args[0]].op == Op::Function => {
                calls.pop();
                index = source.params(call).end;
            }
            (op, _) => {
                if op.takes_args() {
                    rewriter.copy_args(value);
                }
                rewriter.copy(value);
            }
        }
        out.status()?;
    }
    Ok(())
}

fn position(functions: &[Function], id: u32) -> usize {
    functions.partition_point(|function| function.id < id)
}

/// Visits the call graph from the entry point, deciding on callees before their callers.
fn decide<'a>(module: &Module, arena: &mut Arena<'a>) -> Result<&'a [Function], Exhausted> {
    let mut functions = arena.list(module.functions().count(), "functions")?;
    for start in module.functions() {
        let (id, size) = (module[start].function_id(), (module.end(start).index() - start.index()) as u64);
        let (visited, must_inline, inlined, address_taken) = (id == 0, false, false, false);
        functions.push(Function { id, start, calls: 0, size, visited, must_inline, inlined, address_taken })?;
    }
    let functions = functions.into_slice();
    functions.sort_unstable_by_key(|function| function.id);
    for inst in module.insts().iter().filter(|inst| matches!(inst.op, Op::Call | Op::FunctionAddress)) {
        let callee = &mut functions[position(functions, inst.function_id())];
        callee.calls += 1;
        callee.address_taken |= inst.op == Op::FunctionAddress;
    }

    let mut budget = BUDGET + module.insts().len() as u64;
    let mut stack = arena.list(functions.len(), "call depth")?;
    stack.push((0, functions[0].start.index()))?;
    while let Some((caller, index)) = stack.pop() {
        let inst = &module.insts()[index];
        if Value::at(index) == module.end(functions[caller].start) {
            let function = &mut functions[caller];
            if function.size > MAX_INSTS {
                return Err(Exhausted("the copies of functions that hold barriers or use images"));
            }
            let growth = function.size * function.calls.saturating_sub(1);
            function.inlined = caller != 0 && (function.must_inline || growth <= budget);
            budget = budget.saturating_sub(if function.inlined { growth } else { 0 });
            continue;
        }
        functions[caller].must_inline |= matches!(inst.op, Op::Barrier | Op::Input) || inst.is_image_operation();
        if matches!(inst.op, Op::Call | Op::FunctionAddress) {
            let callee = position(functions, inst.function_id());
            if !core::mem::replace(&mut functions[callee].visited, true) {
                stack.extend_from_slice(&[(caller, index), (callee, functions[callee].start.index())])?;
                continue;
            }
            if inst.op == Op::Call && functions[callee].inlined {
                functions[caller].size += functions[callee].size;
                functions[caller].must_inline |= functions[callee].must_inline;
            }
        }
        stack.push((caller, index + 1))?;
    }
    Ok(functions)
}
