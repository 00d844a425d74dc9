//! 32-bit float arithmetic that rounds just as it is written, so that a kernel's variants all give the same bits.

use crate::ir::{Builder, Flags, Op, Operand, Type, Value};

pub trait Floats {
    fn f32(&self, number: f64) -> Value;
    fn plus(&self, x: Value, y: impl Operand) -> Value;
    fn minus(&self, x: Value, y: impl Operand) -> Value;
    fn times(&self, x: Value, y: impl Operand) -> Value;
    /// A NaN becomes `low`.
    fn clamp(&self, x: Value, low: impl Operand, high: impl Operand) -> Value;
    /// Of a signed integer.
    fn to_float(&self, x: Value) -> Value;
    /// Of a float that is whole.
    fn to_integer(&self, x: Value) -> Value;
}

impl Floats for Builder<'_> {
    fn f32(&self, number: f64) -> Value {
        self.float(Type::B32, number)
    }

    fn plus(&self, x: Value, y: impl Operand) -> Value {
        self.binary_with(Op::FAdd, x, y, Flags::EXACT)
    }

    fn minus(&self, x: Value, y: impl Operand) -> Value {
        self.binary_with(Op::FSub, x, y, Flags::EXACT)
    }

    fn times(&self, x: Value, y: impl Operand) -> Value {
        self.binary_with(Op::FMul, x, y, Flags::EXACT)
    }

    fn clamp(&self, x: Value, low: impl Operand, high: impl Operand) -> Value {
        self.fmin(self.fmax(x, low), high)
    }

    fn to_float(&self, x: Value) -> Value {
        self.convert(Op::SToF, Type::B32, x)
    }

    fn to_integer(&self, x: Value) -> Value {
        self.convert(Op::FToS, Type::B32, x)
    }
}
