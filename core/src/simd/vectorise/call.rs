//! Calls. The mask, the arguments and the results pass through one area of the frame, which is read at once.

use super::Vectoriser;
use crate::ir::{Flags, Op, Type, Value, Variable};
use crate::simd::frame::Pointer;

impl Vectoriser<'_, '_> {
    /// Number 0 is the mask.
    fn call_value(&self, number: u32) -> Pointer {
        Pointer::frame(self.b, self.areas.call_values + (number * 8 * self.walk.lanes) as i32)
    }

    fn write_args(&mut self, user: Value) {
        let (source, b) = (self.source, self.b);
        for (number, arg) in (1..).zip(source.arg_values(user)) {
            self.call_value(number).write_run(b, source.ty(arg), self.lanes(arg), b.bool(true));
        }
    }

    fn read_params(&mut self, owner: Value) {
        for (number, param) in (1..).zip(self.source.params(owner).map(Value::at)) {
            self.rewriter.set(param, self.call_value(number).read_run(self.b, self.source.ty(param)));
        }
    }

    pub(super) fn receive_call(&mut self, function: Value) {
        (self.mask, self.surely_full) = (self.call_value(0).read_run(self.b, Type::Bool), None);
        self.read_params(function);
    }

    pub(super) fn give_results(&mut self, ret: Value) {
        self.write_args(ret);
        self.b.ret();
    }

    pub(super) fn call(&mut self, call: Value) {
        let (b, callee) = (self.b, self.source[call].args[0]);
        if !self.uniformity.is_uniform(callee) {
            return self.call_each_target(call);
        }
        self.call_value(0).write_run(b, Type::Bool, self.mask, b.bool(true));
        self.write_args(call);
        self.rewriter.copy(call);
        self.read_params(call);
    }

    /// Calls the first waiting lane's function for all lanes that name it, until none waits.
    fn call_each_target(&mut self, call: Value) {
        let (source, b) = (self.source, self.b);
        let (callees, waiting) = (self.lanes(source[call].args[0]), b.variable(Type::Bool));
        b.set(waiting, self.mask);
        // Until the loop ends, each result stands for the variable that collects it.
        let results = source.params(call).map(Value::at);
        results.clone().for_each(|result| self.rewriter.set(result, b.variable(source.ty(result)).local));
        let variable = |local, result| Variable { local, ty: source.ty(result) };

        let done = b.begin_block();
        b.begin_loop(Flags::BOUNDED);
        let first = b.unary(Op::TrailingZeros, self.query(Op::MaskBits, Type::B32, b.get(waiting)));
        let callee = self.spread_lanes(1, callees).get(b, first);
        let served = b.and(b.get(waiting), b.eq(callees, callee));
        self.call_value(0).write_run(b, Type::Bool, served, b.bool(true));
        self.write_args(call);
        b.call_indirect(callee);
        for (number, result) in (1..).zip(results.clone()) {
            let collected = variable(self.rewriter.get(result), result);
            b.set(collected, b.select(served, self.call_value(number).read_run(b, collected.ty), b.get(collected)));
        }
        b.set(waiting, b.and(b.get(waiting), b.not(served)));
        b.jump_if(b.not(self.query(Op::Any, Type::Bool, b.get(waiting))), done);
        b.repeat();
        b.end();
        b.end();
        for result in results {
            let collected = variable(self.rewriter.get(result), result);
            self.rewriter.set(result, b.get(collected));
        }
    }
}
