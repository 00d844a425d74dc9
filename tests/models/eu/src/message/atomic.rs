//! The operations of atomic messages.

use crate::isa::{Rule, Type};

#[derive(Clone, Copy, PartialEq)]
enum Operation {
    And,
    Or,
    Xor,
    Exchange,
    Increment,
    Decrement,
    Add,
    Subtract,
    SubtractFrom,
    SignedMax,
    SignedMin,
    UnsignedMax,
    UnsignedMin,
    CompareExchange,
    /// Returns the new value.
    DecrementFirst,
    FloatMax,
    FloatMin,
    FloatCompareExchange,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Atomic {
    operation: Operation,
    pub(super) returns: bool,
}

impl Atomic {
    pub(super) fn decode(code: u32, float: bool, returns: bool) -> Result<Atomic, Rule> {
        use Operation::*;
        let operations: &[Operation] = if float {
            &[FloatMax, FloatMin, FloatCompareExchange]
        } else {
            &[
                And,
                Or,
                Xor,
                Exchange,
                Increment,
                Decrement,
                Add,
                Subtract,
                SubtractFrom,
                SignedMax,
                SignedMin,
                UnsignedMax,
                UnsignedMin,
                CompareExchange,
                DecrementFirst,
            ]
        };
        match operations.get((code as usize).wrapping_sub(1)) {
            Some(&operation) => Ok(Atomic { operation, returns }),
            None => Err(format!("atomic operation {code} is reserved or not modelled")),
        }
    }

    pub(super) fn operands(self) -> usize {
        match self.operation {
            Operation::Increment | Operation::Decrement | Operation::DecrementFirst => 0,
            Operation::CompareExchange | Operation::FloatCompareExchange => 2,
            _ => 1,
        }
    }

    /// The value to store, and the one to return.
    pub(super) fn apply(self, bytes: usize, old: u64, [a, b]: [u64; 2]) -> (u64, u64) {
        let signed = |bits: &u64| if bytes == 8 { Type::Q } else { Type::D }.widen(*bits);
        let float = |bits: u64| f32::from_bits(bits as u32);
        let new = match self.operation {
            Operation::And => old & a,
            Operation::Or => old | a,
            Operation::Xor => old ^ a,
            Operation::Exchange => a,
            Operation::Increment => old.wrapping_add(1),
            Operation::Decrement | Operation::DecrementFirst => old.wrapping_sub(1),
            Operation::Add => old.wrapping_add(a),
            Operation::Subtract => old.wrapping_sub(a),
            Operation::SubtractFrom => a.wrapping_sub(old),
            Operation::SignedMax => std::cmp::max_by_key(old, a, signed),
            Operation::SignedMin => std::cmp::min_by_key(old, a, signed),
            Operation::UnsignedMax => old.max(a),
            Operation::UnsignedMin => old.min(a),
            Operation::CompareExchange if old == a => b,
            Operation::FloatCompareExchange if float(old) == float(a) => b,
            Operation::CompareExchange | Operation::FloatCompareExchange => old,
            Operation::FloatMax => float(old).max(float(a)).to_bits().into(),
            Operation::FloatMin => float(old).min(float(a)).to_bits().into(),
        };
        (new, if self.operation == Operation::DecrementFirst { new } else { old })
    }
}
