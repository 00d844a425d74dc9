//! The builder's shorthand: one method for each common operation.

use super::{Access, Builder, Flags, Inst, Label, Op, Space, Type, Value, float_bits};

/// A value, or a literal that takes the type of the operand beside it.
pub trait Operand: Copy {
    fn value(self, builder: &Builder, ty: Type) -> Value;
}

impl Operand for Value {
    #[inline]
    fn value(self, _: &Builder, _: Type) -> Value {
        self
    }
}

impl Operand for f64 {
    fn value(self, builder: &Builder, ty: Type) -> Value {
        builder.constant(ty, float_bits(ty, self))
    }
}

macro_rules! integer_operands {
    ($($integer:ty),*) => {$(
        impl Operand for $integer {
            fn value(self, builder: &Builder, ty: Type) -> Value {
                builder.constant(ty, self as u64)
            }
        }
    )*};
}
integer_operands!(bool, i32, u32, i64, u64);

/// A scalar that can be assigned. `passes::build_ssa` turns it into plain values.
#[derive(Clone, Copy, Debug)]
pub struct Variable {
    pub local: Value,
    pub ty: Type,
}

macro_rules! unary_methods {
    ($($method:ident $op:ident)*) => {$(
        pub fn $method(&self, a: Value) -> Value {
            self.unary(Op::$op, a)
        }
    )*};
}

macro_rules! binary_methods {
    ($($method:ident $op:ident)*) => {$(
        pub fn $method(&self, a: Value, b: impl Operand) -> Value {
            self.binary(Op::$op, a, b)
        }
    )*};
}

impl Builder<'_> {
    unary_methods! { fneg FNeg fabs FAbs sqrt Sqrt floor Floor trunc Trunc round_even RoundEven }
    binary_methods! {
        add Add sub Sub mul Mul udiv UDiv urem URem shl Shl ushr UShr sshr SShr
        umin UMin umax UMax smin SMin smax SMax and And or Or xor Xor
        fadd FAdd fsub FSub fmul FMul fdiv FDiv fmin FMin fmax FMax
        eq Eq ne Ne ult ULt ule ULe slt SLt sle SLe feq FEq fne FNe flt FLt fle FLe
    }

    pub fn u32(&self, number: u32) -> Value {
        self.constant(Type::B32, number.into())
    }

    pub fn bool(&self, truth: bool) -> Value {
        self.constant(Type::Bool, truth.into())
    }

    pub fn float(&self, ty: Type, number: f64) -> Value {
        number.value(self, ty)
    }

    /// A built-in input; `axis` is 0 for those that have none.
    pub fn input(&self, op: Op, axis: usize) -> Value {
        self.emit(Inst::new(op, Type::B32, []).with_imm(axis as u64))
    }

    pub fn unary(&self, op: Op, a: Value) -> Value {
        self.emit(Inst::new(op, self.ty(a), [a]))
    }

    pub fn binary(&self, op: Op, a: Value, b: impl Operand) -> Value {
        self.binary_with(op, a, b, Flags::empty())
    }

    pub fn binary_with(&self, op: Op, a: Value, b: impl Operand, flags: Flags) -> Value {
        let ty = self.ty(a);
        let result = if op.is_comparison() { Type::Bool } else { ty };
        self.emit(Inst::new(op, result, [a, b.value(self, ty)]).with_flags(flags))
    }

    pub fn not(&self, a: Value) -> Value {
        self.xor(a, -1)
    }

    pub fn neg(&self, a: Value) -> Value {
        self.sub(self.constant(self.ty(a), 0), a)
    }

    pub fn fma(&self, a: Value, b: impl Operand, c: impl Operand) -> Value {
        let ty = self.ty(a);
        self.emit(Inst::new(Op::Fma, ty, [a, b.value(self, ty), c.value(self, ty)]))
    }

    pub fn select(&self, condition: Value, a: Value, b: impl Operand) -> Value {
        let ty = self.ty(a);
        self.emit(Inst::new(Op::Select, ty, [condition, a, b.value(self, ty)]))
    }

    pub fn convert(&self, op: Op, to: Type, a: Value) -> Value {
        self.emit(Inst::new(op, to, [a]))
    }

    /// An integer at another width, or the same one.
    pub fn resize(&self, a: Value, to: Type, signed: bool) -> Value {
        match to.cmp(&self.ty(a)) {
            core::cmp::Ordering::Equal => a,
            core::cmp::Ordering::Less => self.convert(Op::Truncate, to, a),
            core::cmp::Ordering::Greater => self.convert(if signed { Op::SignExtend } else { Op::ZeroExtend }, to, a),
        }
    }

    pub fn join(&self, low: Value, high: Value) -> Value {
        self.emit(Inst::new(Op::Join, Type::B64, [low, high]))
    }

    /// The low and high halves of a `B64`.
    pub fn halves(&self, a: Value) -> [Value; 2] {
        [Op::Truncate, Op::High].map(|op| self.convert(op, Type::B32, a))
    }

    pub fn local(&self, bytes: u32) -> Value {
        self.emit(Inst::new(Op::Local, Type::B32, []).with_imm(bytes.into()))
    }

    pub fn load(&self, ty: Type, from: Access) -> Value {
        self.emit(Inst { stored: ty, ..Inst::new(Op::Load, ty, []).with_access(from) })
    }

    pub fn store(&self, to: Access, value: Value) {
        let store = Inst::new(Op::Store, Type::Void, [to.handle, to.offset, value]);
        self.emit(Inst { stored: self.ty(value), ..store.with_access(to) });
    }

    /// Gives the old content.
    pub fn atomic(&self, combine: Op, at: Access, value: Value) -> Value {
        let atomic = Inst::new(Op::Atomic, self.ty(value), [at.handle, at.offset, value]).with_combine(combine);
        self.emit(Inst { stored: self.ty(value), ..atomic.with_access(at) })
    }

    pub fn variable(&self, ty: Type) -> Variable {
        Variable { local: self.local(ty.bytes().max(4)), ty }
    }

    pub fn get(&self, variable: Variable) -> Value {
        self.load(variable.ty, Access::new(Space::Private, variable.local, self.u32(0)))
    }

    pub fn set(&self, variable: Variable, value: impl Operand) {
        self.store(Access::new(Space::Private, variable.local, self.u32(0)), value.value(self, variable.ty));
    }

    pub fn any_of(&self, truths: impl Iterator<Item = Value>) -> Value {
        truths.fold(self.bool(false), |any, truth| self.or(any, truth))
    }

    pub fn all_of(&self, truths: impl Iterator<Item = Value>) -> Value {
        truths.fold(self.bool(true), |all, truth| self.and(all, truth))
    }

    pub fn jump_if(&self, condition: Value, block: Label) {
        self.begin_if(condition, Flags::empty());
        self.jump(block);
        self.end();
    }

    /// Runs `body` only where `condition` holds.
    pub fn when(&self, condition: Value, body: impl FnOnce()) {
        let done = self.begin_block();
        self.jump_if(self.not(condition), done);
        body();
        self.jump(done);
        self.end();
    }

    /// As `when`, with `body` kept out of the way of the usual path.
    pub fn seldom(&self, condition: Value, body: impl FnOnce()) {
        self.mostly(self.not(condition), || {}, body);
    }

    /// Runs `usual` where `condition` holds, and otherwise `rare`, which is kept out of its way.
    pub fn mostly(&self, condition: Value, usual: impl FnOnce(), rare: impl FnOnce()) {
        self.branch(condition, usual, rare, Flags::COLD);
    }

    /// `flags` are those of the path `if_not`.
    pub fn branch(&self, condition: Value, if_so: impl FnOnce(), if_not: impl FnOnce(), flags: Flags) {
        let done = self.begin_block();
        self.begin_if(self.not(condition), flags);
        if_not();
        self.jump(done);
        self.end();
        if_so();
        self.jump(done);
        self.end();
    }

    /// Begins a loop whose counter starts at `start`. Gives its exit and its counter.
    pub fn begin_counting(&self, start: Value, flags: Flags) -> (Label, Value) {
        let done = self.begin_block();
        self.arg(start);
        self.begin_loop(flags);
        (done, self.param(Type::B32))
    }

    /// Ends that loop: it goes round again with `next`, unless it `is_over`.
    pub fn end_counting(&self, done: Label, is_over: Value, next: Value) {
        self.jump_if(is_over, done);
        self.arg(next);
        self.repeat();
        self.end();
        self.end();
    }

    /// Runs `body` for `start`, and for each further step below `end`.
    pub fn count(&self, start: Value, end: Value, step: u32, body: impl FnOnce(Value)) {
        let (done, counter) = self.begin_counting(start, Flags::BOUNDED);
        body(counter);
        let next = self.add(counter, step);
        self.end_counting(done, self.ule(end, next), next);
    }
}
