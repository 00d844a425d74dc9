//! Finds a fact about every value of a vectorised module.

use crate::ir::{Class, Inst, Module, Op, Value};

/// Facts only ever grow. A parameter's is the greatest of its arguments'.
pub(super) trait Facts {
    type Fact: Copy + Ord;

    fn of(&self, value: Value) -> Self::Fact;

    /// The facts of the instructions, which start as the least.
    fn table(&mut self) -> &mut [Self::Fact];

    fn result(&self, inst: &Inst) -> Self::Fact;
}

pub(super) fn settle(module: &Module, facts: &mut impl Facts) {
    while sweep(module, facts) {}
}

/// Tells whether a loop's parameter changed.
fn sweep(module: &Module, facts: &mut impl Facts) -> bool {
    let mut changed = false;
    for (value, inst) in module.iter() {
        match inst.op {
            Op::Loop => _ = pass(module, facts, value, value),
            Op::Jump => _ = pass(module, facts, value, inst.args[0]),
            Op::End if module[inst.args[0]].op == Op::Loop => {
                changed |= module.back_edge(inst.args[0]).is_some_and(|edge| pass(module, facts, edge, inst.args[0]));
            }
            op if op.class() == Class::Structure => {}
            _ => facts.table()[value.index()] = facts.result(inst),
        }
    }
    changed
}

fn pass(module: &Module, facts: &mut impl Facts, user: Value, owner: Value) -> bool {
    let mut changed = false;
    for (param, arg) in (module.params_start(owner)..).zip(module.arg_values(user)) {
        let (passed, held) = (facts.of(arg), &mut facts.table()[param]);
        changed |= passed > *held;
        *held = passed.max(*held);
    }
    changed
}
