//! Checks a module. These are its invariants:
//!
//! - It follows the grammar in [`super`], and the builder's links name the right `End`s and jumps.
//! - Every operand is visible where it is used. Even under loose scoping, no value leaves its function.
//! - Arguments agree in number and type with the parameters that take them: those of a block, a loop, a callee,
//!   or the call that is returned to. Nothing is known of the callee of an indirect call.
//! - Operands and results have the types that their operation asks for.
//! - Function ids are distinct, and the entry point takes and gives nothing.
//! - No function can reach itself. An indirect call counts as reaching every function whose address is taken.

use core::fmt;
use core::ops::Range;

use super::rules::{Place, Verdict, check_place, check_types, require};
use super::{Class, Functions, Inst, Module, Op, Value};
use crate::storage::{Arena, Exhausted, List};

/// Where a value may be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scoping {
    /// In the rest of its sequence.
    Strict,
    /// In the rest of its function, as front ends may.
    Loose,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invalid {
    Inst { at: Value, op: Op, rule: &'static str },
    Module(&'static str),
    Exhausted(Exhausted),
}

impl From<Exhausted> for Invalid {
    fn from(what: Exhausted) -> Self {
        Self::Exhausted(what)
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inst { at, op, rule } => write!(f, "%{} ({}): {rule}", at.index(), op.name()),
            Self::Module(rule) => f.write_str(rule),
            Self::Exhausted(what) => what.fmt(f),
        }
    }
}

impl core::error::Error for Invalid {}

/// Gives the first broken invariant.
pub fn validate(module: &Module, scoping: Scoping, mut arena: Arena) -> Result<(), Invalid> {
    let len = module.insts().len();
    let mut walk = Walk {
        module,
        scoping,
        open: arena.list(len, "nested constructs")?,
        visible_until: arena.slice(len, 0, "scopes")?,
        last_jump: arena.slice(len, Value::NONE, "jumps")?,
        terminated: false,
        takes_params: false,
        pending_args: 0,
    };
    for (at, inst) in module.iter() {
        walk.step(at, inst).map_err(|rule| broken(module, at, rule))?;
    }
    let functions = Functions::new(module, &mut arena)?;
    let entry = functions.get(0).ok_or(Invalid::Module("no function has id 0"))?;
    if !module.params(entry).is_empty() || results(module, entry).is_some_and(|results| !results.is_empty()) {
        return Err(broken(module, entry, "the entry point takes or gives values"));
    }
    for (at, inst) in module.iter() {
        check_callee(module, &functions, at, inst).map_err(|rule| broken(module, at, rule))?;
    }
    check_recursion(module, &functions, arena)
}

fn broken(module: &Module, at: Value, rule: &'static str) -> Invalid {
    Invalid::Inst { at, op: module[at].op, rule }
}

struct Walk<'a, 'w> {
    module: &'a Module<'w>,
    scoping: Scoping,
    open: List<'a, Value>,
    /// For each value, the index of the `End` that hides it.
    visible_until: &'a mut [u32],
    last_jump: &'a mut [Value],
    /// Whether the innermost sequence has had its terminator.
    terminated: bool,
    takes_params: bool,
    pending_args: usize,
}

impl Walk<'_, '_> {
    fn step(&mut self, at: Value, inst: &Inst) -> Verdict {
        let place = Place {
            in_function: !self.open.is_empty(),
            after_terminator: self.terminated,
            after_args: self.pending_args != 0,
            takes_params: self.takes_params,
        };
        check_place(inst.op, place)?;
        let (used, unused) = inst.args.split_at(inst.op.operand_count());
        require(inst.op == Op::Nop || unused.iter().all(|&arg| arg == Value::NONE), "has too many operands")?;
        if !matches!(inst.op, Op::Nop | Op::End | Op::Jump) {
            require(used.iter().all(|&operand| self.is_visible(operand, at)), "an operand is not visible here")?;
            check_types(inst, inst.args.map(|arg| self.module.ty(arg)))?;
        }
        if inst.op != Op::Nop && (inst.op.class() != Class::Structure || inst.op == Op::Param) {
            let scope = if self.scoping == Scoping::Strict { self.open.last() } else { self.open.first() };
            self.visible_until[at.index()] = scope.map_or(u32::MAX, |&scope| self.module.end(scope).index() as u32);
        }
        self.follow_structure(at, inst)?;
        self.pending_args = if inst.op == Op::Arg { self.pending_args + 1 } else { 0 };
        self.takes_params = match inst.op {
            Op::End => self.module[inst.args[0]].op == Op::Block,
            op => matches!(op, Op::Function | Op::Loop | Op::Call | Op::CallIndirect | Op::Param),
        };
        Ok(())
    }

    fn is_visible(&self, operand: Value, user: Value) -> bool {
        if operand.is_constant() {
            return operand.index() < self.module.constants().len();
        }
        self.visible_until.get(operand.index()).is_some_and(|&end| user.index() < end as usize)
    }

    fn follow_structure(&mut self, at: Value, inst: &Inst) -> Verdict {
        let module = self.module;
        let innermost = self.open.last().copied().unwrap_or(Value::NONE);
        match inst.op {
            op if op.opens_construct() => {
                let end = module.insts().get(module.end(at).index()).filter(|_| module.end(at) > at);
                require(end.is_some_and(|end| end.op == Op::End && end.args[0] == at), "has no end")?;
                self.open.push(at).map_err(|_| "is nested too deeply")?;
                if op == Op::Loop { agree(module, module.args(at), module.params(at)) } else { Ok(()) }
            }
            Op::End => {
                let closes = inst.args[0] == innermost && module.end(innermost) == at;
                require(closes, "does not close the innermost construct")?;
                self.open.pop();
                self.terminated = module[innermost].op == Op::Loop;
                let listed = || module.jumps(innermost).next().unwrap_or(Value::NONE);
                let linked = module[innermost].op != Op::Block || listed() == self.last_jump[innermost.index()];
                require(linked, "its block's list of jumps is wrong")
            }
            Op::Jump => {
                let block = inst.args[0];
                let encloses = block < at && module[block].op == Op::Block && module.end(block) > at;
                require(encloses, "its target is not an enclosing block")?;
                let previous = core::mem::replace(&mut self.last_jump[block.index()], at);
                require(inst.imm as u32 == previous.bits(), "is not linked to the jump before it")?;
                require(inst.imm >> 32 == self.pending_args as u64, "miscounts its arguments")?;
                self.terminated = true;
                agree(module, module.args(at), module.params(block))
            }
            Op::Repeat => {
                let is_back_edge = module[innermost].op == Op::Loop && module.back_edge(innermost) == Some(at);
                require(is_back_edge, "is not directly at the end of a loop")?;
                self.terminated = true;
                agree(module, module.args(at), module.params(innermost))
            }
            Op::Return => {
                self.terminated = true;
                require(module[innermost].op == Op::Function, "is not directly in a function")
            }
            _ => Ok(()),
        }
    }
}

fn agree(module: &Module, args: Range<usize>, params: Range<usize>) -> Verdict {
    require(args.len() == params.len(), "arguments and parameters differ in number")?;
    let insts = module.insts();
    let given = insts[args].iter().map(|arg| module.ty(arg.args[0]));
    require(given.eq(insts[params].iter().map(|param| param.ty)), "arguments and parameters differ in type")
}

/// The arguments of a function's `Return`, if it has one.
fn results(module: &Module, function: Value) -> Option<Range<usize>> {
    let mut backwards = (0..module.end(function).index()).rev().map(Value::at);
    let last = backwards.find(|&value| module[value].op != Op::Nop)?;
    (module[last].op == Op::Return).then(|| module.args(last))
}

fn check_callee(module: &Module, functions: &Functions, at: Value, inst: &Inst) -> Verdict {
    if !matches!(inst.op, Op::Function | Op::Call | Op::FunctionAddress) {
        return Ok(());
    }
    let function = functions.get(inst.function_id()).ok_or("no function has this id")?;
    match inst.op {
        Op::Function => require(function == at, "an earlier function has this id"),
        Op::Call => {
            agree(module, module.args(at), module.params(function))?;
            results(module, function).map_or(Ok(()), |results| agree(module, results, module.params(at)))
        }
        _ => Ok(()),
    }
}

/// Removes functions that nothing left calls; whatever remains is on or behind a cycle.
fn check_recursion(module: &Module, functions: &Functions, mut arena: Arena) -> Result<(), Invalid> {
    // Nodes are the indices of functions, and one more for the unknown callee of indirect calls.
    let unknown = module.insts().len();
    let named = |inst: &Inst| functions.get(inst.function_id()).map(Value::index);
    let callees = |node: usize| {
        let body = if node == unknown { 0..unknown } else { node..module.end(Value::at(node)).index() };
        module.insts()[body].iter().filter_map(move |inst| match (inst.op, node == unknown) {
            (Op::Call, false) | (Op::FunctionAddress, true) => named(inst),
            (Op::CallIndirect, false) => Some(unknown),
            _ => None,
        })
    };
    let nodes = module.functions().map(Value::index).chain([unknown]);
    let callers = arena.slice(unknown + 1, 0u32, "the call graph")?;
    nodes.clone().flat_map(callees).for_each(|callee| callers[callee] += 1);
    let mut uncalled = arena.list(nodes.clone().count(), "the call graph")?;
    nodes.filter(|&node| callers[node] == 0).try_for_each(|node| uncalled.push(node))?;
    while let Some(node) = uncalled.pop() {
        for callee in callees(node) {
            callers[callee] -= 1;
            if callers[callee] == 0 {
                uncalled.push(callee)?;
            }
        }
    }
    let stuck = module.functions().find(|function| callers[function.index()] != 0);
    stuck.map_or(Ok(()), |function| Err(broken(module, function, "is reached by recursion")))
}
