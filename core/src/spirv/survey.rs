//! Walks the functions under the entry point, to refuse recursion and to learn how each variable is used.

use spirv::{GlslStd450Op, Op};

use super::dispatch::is_atomic;
use super::error::{Result, require};
use super::functions::Visit;
use super::ids::{Definition, Ids};
use super::reader::Instruction;
use super::translator::Translator;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Usage {
    Unused,
    Read,
    /// Read, and only ever assigned the constant with this id.
    Constant(u32),
    Any,
}

impl Usage {
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unused, only) | (only, Self::Unused) | (Self::Read, only) | (only, Self::Read) => only,
            _ if self == other => self,
            _ => Self::Any,
        }
    }
}

impl Translator<'_, '_, '_> {
    pub(super) fn survey(&mut self, entry: u32) -> Result {
        let mut cursor = self.begin_survey(entry, Ids::GLOBAL, 0);
        while self.ids.scope != Ids::GLOBAL {
            let instruction = self.read(&mut cursor)?;
            self.note_uses(instruction)?;
            match instruction.op {
                Op::Variable => self.declare_variable(instruction.operands)?,
                Op::FunctionCall => {
                    let callee = self.function(instruction.operands.take::<3>()?[2])?;
                    match self.functions[callee as usize].visit {
                        Visit::NotYet => cursor = self.begin_survey(callee, self.ids.scope, cursor),
                        visit => require(matches!(visit, Visit::Done), "a function is recursive")?,
                    }
                }
                Op::FunctionEnd => {
                    let visit = &mut self.functions[self.ids.scope as usize].visit;
                    if let Visit::Inside { caller, resume } = core::mem::replace(visit, Visit::Done) {
                        (self.ids.scope, cursor) = (caller, resume);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn begin_survey(&mut self, index: u32, caller: u32, resume: usize) -> usize {
        let function = &mut self.functions[index as usize];
        function.visit = Visit::Inside { caller, resume };
        self.ids.scope = index;
        function.start
    }

    /// What it means for a variable to be assigned `value` as a whole.
    pub(super) fn assignment(&self, value: u32) -> Usage {
        let is_constant = matches!(self.ids.get(value), Definition::Object(_)) && self.ids.is_global(value);
        if is_constant { Usage::Constant(value) } else { Usage::Any }
    }

    fn note_uses(&mut self, Instruction { op, operands }: Instruction) -> Result {
        use Op::*;
        let escaping = match (op, operands.0) {
            (Load | ArrayLength | ImageTexelPointer, &[_, _, pointer, ..]) => {
                self.note(pointer, Usage::Read);
                &[]
            }
            (Store, &[pointer, value, ..]) => {
                let is_whole = matches!(self.ids.get(pointer), Definition::Variable(_));
                self.note(pointer, if is_whole { self.assignment(value) } else { Usage::Any });
                &operands.0[1..2]
            }
            (CopyMemory, &[_, source, ..]) => {
                self.note(source, Usage::Read);
                &operands.0[..1]
            }
            (AccessChain | InBoundsAccessChain, &[_, id, base, ..]) => {
                self.note(base, Usage::Read);
                require(matches!(self.ids.entry(id).definition, Definition::Unset), "an id is defined twice")?;
                self.ids.entry_mut(id)?.variable = self.variable_under(base);
                &[]
            }
            (AtomicStore | ReturnValue, all) => all,
            (CompositeInsert, [_, _, part, ..]) | (Variable, [_, _, _, part]) => core::slice::from_ref(part),
            (ExtInst, [_, _, _, function, _, pointer])
                if *function == GlslStd450Op::Modf as u32 || *function == GlslStd450Op::Frexp as u32 =>
            {
                core::slice::from_ref(pointer)
            }
            (FunctionCall | Phi | Select | CopyObject | CompositeConstruct, [_, _, rest @ ..])
            | (PtrAccessChain | InBoundsPtrAccessChain | PtrEqual | PtrNotEqual | PtrDiff, [_, _, rest @ ..]) => rest,
            (_, [_, _, rest @ ..]) if is_atomic(op) => rest,
            _ => &[],
        };
        escaping.iter().for_each(|&id| self.note(id, Usage::Any));
        Ok(())
    }

    fn variable_under(&self, pointer: u32) -> Option<u32> {
        self.ids.entry(pointer).variable
    }

    fn note(&mut self, pointer: u32, usage: Usage) {
        if let Some(variable) = self.variable_under(pointer) {
            let known = &mut self.variables[variable as usize].usage;
            *known = known.and(usage);
        }
    }
}
