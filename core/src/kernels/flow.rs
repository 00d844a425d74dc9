//! Branches and loops that give 32-bit values. Where the condition or the count is known, none is built.

use crate::ir::{Builder, Flags, Label, Type, Value};

pub fn choose<const N: usize>(
    b: &Builder,
    condition: Value,
    if_so: impl FnOnce() -> [Value; N],
    if_not: impl FnOnce() -> [Value; N],
) -> [Value; N] {
    branch(b, condition, Flags::empty(), if_so, if_not)
}

/// `rare` where `condition` holds, kept out of the way of the usual path, and elsewhere `usual`.
pub fn seldom<const N: usize>(
    b: &Builder,
    condition: Value,
    rare: impl FnOnce() -> [Value; N],
    usual: [Value; N],
) -> [Value; N] {
    branch(b, condition, Flags::COLD, rare, || usual)
}

fn branch<const N: usize>(
    b: &Builder,
    condition: Value,
    flags: Flags,
    if_so: impl FnOnce() -> [Value; N],
    if_not: impl FnOnce() -> [Value; N],
) -> [Value; N] {
    if let Some(known) = b.as_constant(condition) {
        return if known == 1 { if_so() } else { if_not() };
    }
    let done = b.begin_block();
    b.begin_if(condition, flags);
    leave(b, done, &if_so());
    b.end();
    leave(b, done, &if_not());
    b.end();
    params(b)
}

/// `arm` of the first of `cases` that equals `selector`, or else of the last.
pub fn switch<const N: usize>(
    b: &Builder,
    selector: Value,
    cases: &[u32],
    arm: impl Fn(u32) -> [Value; N],
) -> [Value; N] {
    let (&last, earlier) = cases.split_last().expect("a switch has a case");
    if let Some(known) = b.as_constant(selector) {
        return arm(earlier.iter().copied().find(|&case| u64::from(case) == known).unwrap_or(last));
    }
    let done = b.begin_block();
    for &case in earlier {
        b.begin_if(b.eq(selector, case), Flags::empty());
        leave(b, done, &arm(case));
        b.end();
    }
    leave(b, done, &arm(last));
    b.end();
    params(b)
}

/// Applies `step` for each number below `count`, which is at least one and known to be small.
pub fn fold<const N: usize>(
    b: &Builder,
    count: Value,
    first: [Value; N],
    step: impl FnOnce([Value; N], Value) -> [Value; N],
) -> [Value; N] {
    if b.as_constant(count) == Some(1) {
        return step(first, b.u32(0));
    }
    let done = b.begin_block();
    first.into_iter().chain([b.u32(0)]).for_each(|value| b.arg(value));
    b.begin_loop(Flags::BOUNDED);
    let (so_far, [number]) = (params(b), params(b));
    let (so_far, next) = (step(so_far, number), b.add(number, 1));
    b.begin_if(b.ule(count, next), Flags::empty());
    leave(b, done, &so_far);
    b.end();
    so_far.into_iter().chain([next]).for_each(|value| b.arg(value));
    b.repeat();
    b.end();
    b.end();
    params(b)
}

pub fn leave(b: &Builder, block: Label, values: &[Value]) {
    values.iter().for_each(|&value| b.arg(value));
    b.jump(block);
}

pub fn params<const N: usize>(b: &Builder) -> [Value; N] {
    core::array::from_fn(|_| b.param(Type::B32))
}

/// `values[index]`, or the last of them.
pub fn pick(b: &Builder, index: Value, values: &[Value]) -> Value {
    let numbered = values.iter().enumerate().rev().map(|(number, &value)| (number as u32, value));
    numbered
        .reduce(|(_, later), (number, value)| (number, b.select(b.eq(index, number), value, later)))
        .map_or(index, |(_, picked)| picked)
}
