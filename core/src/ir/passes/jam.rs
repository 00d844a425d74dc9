//! Runs four rounds of a loop as one, where that turns loads from neighbouring addresses into one wide load.
//!
//! The loop as it was follows, for the rounds that are left over.

use crate::ir::uniformity::{Scope, Uniformity};
use crate::ir::{Builder, Class, Flags, Inst, Module, Op, Rewriter, Space, Value};
use crate::storage::{Arena, Exhausted};

const ROUNDS: u32 = 4;
const MAX_BODY: usize = 80;
/// Bytes from one round's load to the next one's.
const MAX_STRIDE: u64 = 4;

/// `loop { ...; if !(counter < limit) { leave }; ...; counter += step }`, with no other control flow.
#[derive(Clone, Copy)]
struct Counted {
    test: Value,
    counter: Value,
    limit: Value,
    step: u32,
    signed: bool,
}

impl Counted {
    fn find(module: &Module, looped: Value) -> Option<Self> {
        let back_edge = module.back_edge(looped).filter(|edge| edge.index() - looped.index() <= MAX_BODY)?;
        let body = (module.params(looped).end..module.args(back_edge).start).map(Value::at);
        let test = body.clone().find(|&value| module[value].op == Op::If)?;
        let is_plain = |value: Value| match &module[value] {
            inst if inst.op == Op::Load => !inst.flags.contains(Flags::VOLATILE),
            inst => inst.op == Op::Nop || inst.op.is_arithmetic() || inst.op.class() == Class::Query,
        };
        // Invocations leave the second loop in other company than they would have left the only one.
        let sees_others = |inst: &Inst| {
            inst.op.class() == Class::Subgroup
                || matches!(inst.op, Op::QuadShuffle | Op::Barrier | Op::Call | Op::CallIndirect)
        };
        let negation = &module[module[test].args[0]];
        let comparison = &module[negation.args[0]];
        let [counter, limit, ..] = comparison.args;
        let position = module.params(looped).position(|param| Value::at(param) == counter)?;
        let next = &module[module.arg_values(back_edge).nth(position)?];
        let step = module.constant(next.args[1]).filter(|step| (1..=MAX_STRIDE).contains(step))?;
        let is_counted = negation.op == Op::Xor
            && module.constant(negation.args[1]) == Some(1)
            && matches!(comparison.op, Op::ULt | Op::SLt)
            && (next.op, next.args[0]) == (Op::Add, counter)
            && (limit.is_constant() || limit < looped)
            && !body.clone().any(|value| sees_others(&module[value]))
            && body.filter(|&value| value < test || value > module.end(test)).all(is_plain);
        is_counted.then_some(Self { test, counter, limit, step: step as u32, signed: comparison.op == Op::SLt })
    }

    /// Whether some load, at an address of each invocation's own, moves a few bytes on in each round.
    fn walks_memory(&self, module: &Module, looped: Value, uniformity: &Uniformity) -> bool {
        // How much each value of the body grows in a round, if that is a constant.
        let mut growth = [None; MAX_BODY];
        let mut body = (looped.index()..module.end(looped).index()).map(Value::at).take(MAX_BODY);
        body.any(|value| {
            let inst = &module[value];
            let [x, y] = [0, 1].map(|position| match inst.args[position] {
                operand if operand.is_constant() || operand < looped => Some(0u64),
                operand => growth[operand.index() - looped.index()],
            });
            growth[value.index() - looped.index()] = match (inst.op, x, y, module.constant(inst.args[1])) {
                _ if value == self.counter => Some(self.step.into()),
                (Op::Add, Some(x), Some(y), _) => x.checked_add(y),
                (Op::Mul, Some(x), _, Some(factor)) => x.checked_mul(factor),
                (Op::Shl, Some(x), _, Some(amount @ ..32)) => x.checked_mul(1 << amount),
                _ => None,
            };
            let is_own = inst.op == Op::Load && inst.space == Space::Buffer && !uniformity.is_uniform(inst.args[1]);
            is_own && x == Some(0) && y.is_some_and(|stride| (1..=MAX_STRIDE).contains(&stride))
        })
    }
}

/// Builds nothing, and says so, if no loop gains. Invocations that leave at different times lose some rounds in the
/// second loop, which pays only where `gathers_are_slow`.
pub fn jam_rounds<'w>(
    source: &Module<'w>,
    out: &Builder<'w>,
    mut arena: Arena,
    gathers_are_slow: bool,
) -> Result<bool, Exhausted> {
    let counted = |(looped, _)| Counted::find(source, looped).map(|counted| (looped, counted));
    let candidates = source.iter().filter(|(_, inst)| inst.op == Op::Loop).filter_map(counted);
    if candidates.clone().next().is_none() {
        return Ok(false);
    }
    let uniformity = Uniformity::analyse(source, Scope::Row, 0, &mut arena)?;
    let gains = |(looped, counted): &(Value, Counted)| {
        (gathers_are_slow || !uniformity.diverges(counted.test)) && counted.walks_memory(source, *looped, &uniformity)
    };
    let mut chosen = candidates.filter(gains).peekable();
    if chosen.peek().is_none() {
        return Ok(false);
    }
    let mut rewriter = Rewriter::new(source, out, &mut arena)?;
    for (value, inst) in source.iter().filter(|(_, inst)| inst.op != Op::Arg) {
        match chosen.next_if(|&(looped, _)| looped == value) {
            Some((looped, counted)) => jam(&mut rewriter, looped, counted),
            None if inst.op.takes_args() => rewriter.copy_args(value),
            None => {}
        }
        rewriter.copy(value);
        out.status()?;
    }
    Ok(true)
}

/// Writes the loop of several rounds, and the arguments of the one that follows it.
fn jam(rewriter: &mut Rewriter, looped: Value, Counted { test, counter, limit, step, signed }: Counted) {
    let (source, b) = (rewriter.source, rewriter.out);
    let (params, back_edge) = (source.params(looped).map(Value::at), Value::at(source.end(looped).index() - 1));
    let (limit, ahead) = (rewriter.get(limit), (ROUNDS - 1) * step);
    let lowest = if signed { b.ty(limit).sign_bit() } else { 0 } + u64::from(ahead);
    let last_start = b.sub(b.binary(if signed { Op::SMax } else { Op::UMax }, limit, lowest), ahead);
    let pass_params = |rewriter: &mut Rewriter| params.clone().for_each(|param| b.arg(rewriter.get(param)));

    let done = b.begin_block();
    rewriter.copy_args(looped);
    rewriter.copy(looped);
    params.clone().for_each(|param| _ = rewriter.copy(param));
    let has_room = b.binary(if signed { Op::SLt } else { Op::ULt }, rewriter.get(counter), last_start);
    b.begin_if(b.not(has_room), Flags::empty());
    pass_params(rewriter);
    b.jump(done);
    b.end();
    for _ in 0..ROUNDS {
        let body = (source.params(looped).end..source.args(back_edge).start).map(Value::at);
        body.filter(|&value| value < test || value > source.end(test)).for_each(|value| _ = rewriter.copy(value));
        rewriter.bind(looped, back_edge);
    }
    pass_params(rewriter);
    b.repeat();
    b.end();
    b.end();
    params.clone().for_each(|param| _ = rewriter.copy(param));
    pass_params(rewriter);
}
