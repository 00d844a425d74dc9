//! The module as a whole, its functions, and calls.

use scoria_core::ir::{Inst, Interface, Op, Type};

use super::control::MAX_COST;
use super::generator::{Features, Generator};
use super::limits::Limits;
use super::private::Array;
use super::values::{Kind, Slot};

#[derive(Clone)]
pub(super) struct Function {
    id: u32,
    /// Whether the program has it at all. Every call to it is left out with it.
    kept: bool,
    params: Vec<Slot>,
    results: Vec<Slot>,
    /// It may hold barriers, so the whole group must call it together.
    together: bool,
    cost: u32,
}

impl Generator<'_, '_> {
    pub fn module(&mut self) {
        let b = self.b;
        let size = self.choose(&[3, 6, 12, 25, 50, 90]);
        let has_callees = self.features.intersects(Features::CALLS | Features::INDIRECT_CALLS);
        let callees = if has_callees { self.rng.u32(1..=4) } else { 0 };
        let shared_bytes = self.declare_shared();
        b.set_interface(Interface { group_size: self.shape.size, shared_bytes });
        self.declare_table();
        self.digest = self.uses(Features::VARIABLES, 80).then(|| b.variable(Type::B32));
        let globals = self.declare_arrays();
        let locals: Vec<_> = (0..callees).map(|_| self.declare_arrays()).collect();
        for (id, locals) in (1..).zip(locals) {
            self.callee(id, size / 3 + 1, &globals, &locals);
        }

        (self.budget, self.cost, self.together, self.in_entry) = (size, 0, true, true);
        b.begin_function(0);
        if let Some(digest) = self.digest {
            b.set(digest, 1);
        }
        self.initialise_arrays(&globals);
        self.arrays = globals;
        self.initialise_shared();
        if self.limits.contains(Limits::SEES_SUBGROUPS) {
            self.output(b.emit(Inst::new(Op::Ballot, Type::B32, [b.bool(true)])), Type::B32);
        }
        let end = self.open(Vec::new(), true, true);
        self.leave(&end, size * 3, true);
        self.close();
        b.ret();
        b.end();
    }

    fn callee(&mut self, id: u32, size: u32, globals: &[Array], locals: &[Array]) {
        let together = self.uses(Features::BARRIERS, 50);
        // Sharing a signature lets one indirect call reach either function.
        let model = self.functions.last().filter(|last| !last.together && !together).cloned();
        let (params, results) = match model {
            Some(model) if self.uses(Features::INDIRECT_CALLS, 80) => (model.params, model.results),
            _ => (self.slots(4, together), self.slots(2, together)),
        };
        let kept = self.keeps_next();
        (self.budget, self.cost, self.together) = (size, 1, together);
        self.arrays = [globals, locals].concat();
        self.only_if(kept, |this| {
            let b = this.b;
            b.begin_function(id);
            this.offer_params(&params);
            this.initialise_arrays(locals);
            let end = this.open(results.clone(), together, false);
            this.leave(&end, size * 2, together);
            this.close();
            this.pool[params.len()..].iter().for_each(|result| b.arg(result.value));
            this.pool.clear();
            b.ret();
            b.end();
        });
        self.functions.push(Function { id, kept, params, results, together, cost: self.cost });
    }

    /// The functions that the next statement may call.
    pub fn callable(&self) -> Vec<Function> {
        let affordable = |callee: &Function| self.cost + self.repeats * callee.cost < MAX_COST;
        let suits = |callee: &&Function| (self.together || !callee.together) && affordable(callee);
        self.functions.iter().filter(suits).cloned().collect()
    }

    pub fn call(&mut self) {
        let (b, callable) = (self.b, self.callable());
        let callee = self.choose(&callable);
        // Only the entry point calls indirectly, so that no function seems able to reach itself.
        let indirect = self.in_entry && !callee.together && self.uses(Features::INDIRECT_CALLS, 70);
        let is_rival = |other: &&Function| {
            indirect && !other.together && (&other.params, &other.results) == (&callee.params, &callee.results)
        };
        let rivals: Vec<_> = callable.iter().filter(is_rival).collect();
        self.cost += self.repeats * callee.cost;
        self.only_if(callee.kept, |this| {
            let address_of = |id: u32| b.emit(Inst::new(Op::FunctionAddress, Type::B64, []).with_imm(id.into()));
            let address = indirect.then(|| {
                rivals.iter().filter(|rival| rival.id != callee.id).fold(address_of(callee.id), |address, rival| {
                    let condition = this.pick_any(Kind::BOOL).value;
                    if rival.kept { b.select(condition, address_of(rival.id), address) } else { address }
                })
            });
            let args = this.fill(&callee.params);
            this.pass(&args);
            match address {
                Some(address) => b.call_indirect(address),
                None => b.call(callee.id),
            }
            this.offer_params(&callee.results);
        });
    }
}
