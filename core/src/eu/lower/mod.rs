//! Passes that leave only the IR that selection knows.

mod access;
mod ids;
mod lists;
mod loops;
mod subgroup;
mod wide;

pub use loops::tune_loops;
pub(super) use subgroup::neutral;
pub use wide::{expand_wide, split_pairs};

use super::layout::{Input, Layout};
use crate::ir::lower::{Divider, Machine, expand};
use crate::ir::{Builder, Class, Flags, Inst, Module, Op, Type, Value};
use crate::storage::{Arena, Exhausted};

const VECTOR: Machine = Machine { vector: true, unsigned_conversions: true, divider: Divider::Absent };
/// Like a general register, an execution unit divides integers itself.
const DIVIDING: Machine = Machine { vector: false, ..VECTOR };

/// Turns built-in inputs, resources, and 32-bit arithmetic and subgroup operations into what the hardware has.
///
/// Afterwards an access to a buffer has for its handle an entry of the binding table. One to an address has all of
/// the address in its handle and displacement. No parameter is a `Bool`, and no call is indirect.
pub fn lower<'w>(
    source: &Module<'w>,
    out: &Builder<'w>,
    mut arena: Arena,
    layout: &mut Layout,
) -> Result<(), Exhausted> {
    let shared_handles = access::find_shared_handles(source, &mut arena)?;
    let mut lowering = Lowering { b: out, source, layout, shared_handles, private_end: 0 };
    lists::rewrite(source, out, arena, Type::Bool, |old, inst| lowering.replace(old, inst))
}

struct Lowering<'a, 'w> {
    b: &'a Builder<'w>,
    source: &'a Module<'w>,
    layout: &'a mut Layout,
    /// For each value of `source`, whether a whole group has it alike. Empty where all handles are constant.
    shared_handles: &'a [bool],
    private_end: u32,
}

impl Lowering<'_, '_> {
    fn replace(&mut self, old: Value, inst: &Inst) -> Option<Value> {
        let b = self.b;
        let [x, y, z, _] = inst.args;
        match inst.op {
            Op::Function if inst.function_id() == 0 => {
                b.append(*inst);
                self.fetch_parameters();
                Some(Value::NONE)
            }
            _ if inst.is_access() => Some(self.access(old, inst)),
            Op::Buffer => Some(self.handle(old, x)),
            Op::BufferSize => Some(self.buffer_size(old, x)),
            Op::Local => {
                self.private_end += inst.imm as u32;
                Some(b.u32(self.private_end - inst.imm as u32))
            }
            Op::FunctionAddress => Some(b.constant(Type::B64, inst.imm)),
            Op::Select if inst.ty == Type::Bool => Some(b.or(b.and(x, y), b.and(b.not(x), z))),
            op if op.class() == Class::Query => self.id(inst),
            op if op.class() == Class::Subgroup => self.communicate(inst),
            _ => arithmetic(b, inst),
        }
    }

    fn pushed(&mut self, input: Input) -> Value {
        let number = self.layout.input(input) as u64;
        self.b.emit(match input {
            Input::Lanes(_) => Inst::new(Op::PushedLanes, Type::B32, [self.b.input(Op::LaneIndex, 0)]).with_imm(number),
            _ => Inst::new(Op::Pushed, Type::B32, []).with_imm(number),
        })
    }
}

fn arithmetic(b: &Builder, inst: &Inst) -> Option<Value> {
    let [x, y, ..] = inst.args;

    match inst.op {
        Op::UDiv | Op::SDiv | Op::URem | Op::SRem | Op::SMod => expand(b, inst, DIVIDING),
        _ if inst.ty != Type::B32 => None,
        Op::FDiv | Op::Sqrt if inst.flags.contains(Flags::DENORMALS) => expand(b, inst, VECTOR),
        Op::FDiv => Some(b.fmul(x, b.unary(Op::Reciprocal, y))),
        Op::ToHalf => expand(b, inst, VECTOR),
        _ => None,
    }
}

/// Builds a loop over `N` values. `round` gives their next values and whether those are the last, which are the result.
fn repeat_until<const N: usize>(
    b: &Builder,
    start: [Value; N],
    round: impl FnOnce([Value; N]) -> ([Value; N], Value),
) -> [Value; N] {
    let types = start.map(|value| b.ty(value));
    let done = b.begin_block();
    start.iter().for_each(|&value| b.arg(value));
    b.begin_loop(Flags::empty());
    let (next, is_last) = round(types.map(|ty| b.param(ty)));
    leave_if(b, is_last, done, || next);
    next.iter().for_each(|&value| b.arg(value));
    b.repeat();
    b.end();
    b.end();
    types.map(|ty| b.param(ty))
}

/// Where `condition` holds, jumps to `block` with what `results` gives.
fn leave_if<const N: usize>(b: &Builder, condition: Value, block: Value, results: impl FnOnce() -> [Value; N]) {
    b.begin_if(condition, Flags::empty());
    leave(b, block, results());
    b.end();
}

/// A value of no type is no argument.
fn leave<const N: usize>(b: &Builder, block: Value, results: [Value; N]) {
    results.into_iter().filter(|&result| b.ty(result) != Type::Void).for_each(|result| b.arg(result));
    b.jump(block);
}

/// Ends a block that gives one value of this type, or none.
fn end_with(b: &Builder, ty: Type) -> Value {
    b.end();
    if ty == Type::Void { Value::NONE } else { b.param(ty) }
}
