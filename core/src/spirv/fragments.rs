//! What only a fragment shader does: derivatives, discarding, and being a helper.
//!
//! Programs take derivatives beside a pixel that was killed, and expect sense. So where nothing can tell the difference,
//! a killed invocation *lingers*: it goes on as a helper from the next place where paths meet. It stops at a loop,
//! which might not end for it.

use spirv::{ExecutionModel, Op as Spv};

use super::dispatch::Operation;
use super::error::{Result, require};
use super::translator::Translator;
use super::types::Number;
use crate::ir::stage::Input;
use crate::ir::{Builder, Op, Space, Type, Value, Variable};

#[derive(Clone, Copy, Default)]
pub(super) struct Discards {
    /// These four are of all that the entry point calls.
    pub kills: bool,
    pub demotes: bool,
    pub has_derivatives: bool,
    /// Subgroup operations could count a killed invocation, and a device address may be bad in one.
    pub forbids_lingering: bool,
    /// Killed or demoted.
    pub is_discarded: Option<Variable>,
    is_killed: Option<Variable>,
}

impl Discards {
    pub fn lingers(&self) -> bool {
        self.has_derivatives && !self.forbids_lingering
    }
}

/// How a 32-bit float changes along x or y: in each row or column of a quad if it `is_fine`, or else in the first.
pub(super) fn derivative(b: &Builder, value: Value, axis: usize, is_fine: bool) -> Value {
    let step = 1 << axis;
    let from = [0, 1, 2, 3].map(|lane| if is_fine { lane & !step } else { 0 });
    b.fsub(b.across_quad(value, from.map(|lane| lane | step)), b.across_quad(value, from))
}

impl Translator<'_, '_, '_> {
    pub(super) fn is_fragment(&self) -> bool {
        self.options.model == ExecutionModel::Fragment
    }

    pub(super) fn require_fragment(&self) -> Result {
        require(self.is_fragment(), "only a fragment shader may do this")
    }

    pub(super) fn differentiate(&mut self, operation: Operation) -> Result {
        use Spv::*;
        self.require_fragment()?;
        let (b, op) = (self.b, operation.op);
        let is_fine = !matches!(op, DPdxCoarse | DPdyCoarse | FwidthCoarse);
        self.componentwise(operation, Number::Float, &|[number]| {
            let resize = |value, to| if b.ty(value) == to { value } else { b.convert(Op::FToF, to, value) };
            let word = resize(number, Type::B32);
            let along = |axis| derivative(b, word, axis, is_fine);
            let change = match op {
                DPdx | DPdxFine | DPdxCoarse => along(0),
                DPdy | DPdyFine | DPdyCoarse => along(1),
                _ => b.fadd(b.fabs(along(0)), b.fabs(along(1))),
            };
            resize(change, b.ty(number))
        })
    }

    /// Runs before any function is begun.
    pub(super) fn place_discards(&mut self) {
        let (b, Discards { kills, demotes, .. }) = (self.b, self.discards);
        self.discards.is_discarded = (kills || demotes).then(|| b.variable(Type::Bool));
        self.discards.is_killed = kills.then(|| b.variable(Type::Bool));
    }

    /// Sets or clears both flags.
    pub(super) fn set_killed(&self, truth: bool) {
        let flags = [self.discards.is_discarded, self.discards.is_killed];
        flags.into_iter().flatten().for_each(|flag| self.b.set(flag, truth));
    }

    pub(super) fn demote(&mut self) -> Result {
        self.require_fragment()?;
        self.discards.is_discarded.into_iter().for_each(|flag| self.b.set(flag, true));
        Ok(())
    }

    pub(super) fn return_if_killed(&self) {
        if let Some(flag) = self.discards.is_killed {
            self.b.jump_if(self.b.get(flag), self.flow.exit);
        }
    }

    pub(super) fn is_helper(&self) -> Value {
        let b = self.b;
        let from_the_start = b.ne(b.stage_input(Input::IsHelper, 0), 0);
        let goes_on = self.discards.demotes || self.discards.lingers();
        let discarded = self.discards.is_discarded.filter(|_| goes_on);
        discarded.map_or(from_the_start, |flag| b.or(from_the_start, b.get(flag)))
    }

    pub(super) fn ask_if_helper(&mut self, operation: Operation) -> Result {
        self.require_fragment()?;
        self.define(operation, &[self.is_helper()])
    }

    /// Keeps helpers out of code that writes to `space`. For them, the values that it makes are zero.
    pub(super) fn unless_helper<T>(&mut self, space: Space, write: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if !self.is_fragment() || space == Space::Private {
            return write(self);
        }
        let (b, done) = (self.b, self.b.begin_block());
        b.jump_if(self.is_helper(), done);
        let made = write(self)?;
        b.jump(done);
        b.end();
        Ok(made)
    }
}
