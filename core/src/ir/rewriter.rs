//! Copies one module into a builder, as every pass does.

use super::{Builder, Inst, Module, Value};
use crate::storage::{Arena, Exhausted};

/// Remembers what each value of `source` has become in `out`.
pub struct Rewriter<'a, 'w> {
    pub source: &'a Module<'w>,
    pub out: &'a Builder<'w>,
    values: &'a mut [Value],
    constants: &'a mut [Value],
}

impl<'a, 'w> Rewriter<'a, 'w> {
    pub fn new<'s: 'a>(source: &'a Module<'w>, out: &'a Builder<'w>, arena: &mut Arena<'s>) -> Result<Self, Exhausted> {
        out.start_rewriting(source)?;
        Ok(Self {
            source,
            out,
            values: arena.slice(source.insts().len(), Value::NONE, "renamed values")?,
            constants: arena.slice(source.constants().len(), Value::NONE, "renamed constants")?,
        })
    }

    #[inline]
    pub fn get(&mut self, old: Value) -> Value {
        if !old.is_constant() {
            return self.values[old.index()];
        }
        if old != Value::NONE && self.constants[old.index()] == Value::NONE {
            self.constants[old.index()] = self.out.append(self.source[old]);
        }
        self.constants[old.index()]
    }

    #[inline]
    pub fn set(&mut self, old: Value, new: Value) {
        self.values[old.index()] = new;
    }

    /// The instruction with its operands renamed.
    #[inline]
    pub fn renamed(&mut self, old: Value) -> Inst {
        let mut inst = self.source[old];
        for arg in &mut inst.args[..inst.op.operand_count()] {
            *arg = self.get(*arg);
        }
        inst
    }

    #[inline]
    pub fn copy(&mut self, old: Value) -> Value {
        let new = self.out.append(self.renamed(old));
        self.set(old, new);
        new
    }

    /// Passes on the arguments of `user`, for passes that skip each `Arg` as they meet it.
    pub fn copy_args(&mut self, user: Value) {
        for arg in self.source.args(user) {
            self.copy(Value::at(arg));
        }
    }

    /// Makes the parameters of `owner` stand for the arguments of `user`, all at once.
    pub fn bind(&mut self, owner: Value, user: Value) {
        let source = self.source;
        // By way of the `Arg`s' own names, since one parameter may be passed to another.
        for arg in source.args(user) {
            self.values[arg] = self.get(source.insts()[arg].args[0]);
        }
        self.values.copy_within(source.args(user), source.params_start(owner));
    }

    /// Copies the whole module. Where `replace`, given the old value and its renamed instruction, gives a value,
    /// that stands for it instead.
    pub fn replace_all(mut self, mut replace: impl FnMut(Value, &Inst) -> Option<Value>) -> Result<(), Exhausted> {
        for (old, _) in self.source.iter() {
            let inst = self.renamed(old);
            let new = replace(old, &inst).unwrap_or_else(|| self.out.append(inst));
            self.set(old, new);
            self.out.status()?;
        }
        Ok(())
    }
}
