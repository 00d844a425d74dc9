//! The accesses that a vector or a structure was cut into. They are checked as one, so that they and their cells are
//! still read and written in wide pieces.

use crate::ir::{Builder, Inst, Module, Op, Space, Type, Value};

pub const MAX_BYTES: usize = 32;
pub const MAX_PARTS: usize = MAX_BYTES / 4;

/// Each part starts where the one before ends.
#[derive(Default)]
pub struct Run(heapless::Vec<Inst, MAX_PARTS>);

impl Run {
    /// Takes the renamed `old`, and gives the run if that ends it.
    pub fn add(&mut self, source: &Module, old: Value, inst: &Inst) -> Option<Self> {
        self.0.extend([*inst]);
        let (this, bytes) = (source[old], inst.stored.bytes());
        let follows = |next: &Inst| {
            (next.op, next.stored) == (this.op, this.stored) && next.access() == this.access().displaced(bytes as i32)
        };
        let may_grow = matches!(inst.op, Op::Load | Op::Store)
            && matches!(inst.space, Space::Buffer | Space::Shared)
            && inst.stored >= Type::B32
            && self.bytes() + bytes <= MAX_BYTES as u32;
        let goes_on = may_grow && source.insts().get(old.index() + 1).is_some_and(follows);
        (!goes_on).then(|| core::mem::take(self))
    }

    pub fn parts(&self) -> &[Inst] {
        &self.0
    }

    pub fn first(&self) -> &Inst {
        &self.0[0]
    }

    pub fn bytes(&self) -> u32 {
        self.first().stored.bytes() * self.0.len() as u32
    }

    /// Makes the accesses that waited for their checks.
    pub fn make(&self, b: &Builder) -> Value {
        let waiting = self.0.iter().filter(|part| !needs_no_guard(part));
        waiting.fold(Value::NONE, |_, part| b.append(*part))
    }
}

/// Whether an access can do no harm out of range, and so is made before its checks.
pub fn needs_no_guard(inst: &Inst) -> bool {
    inst.op == Op::Load && inst.space != Space::Address
}
