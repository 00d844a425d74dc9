//! Walks the functions under the entry point, to refuse recursion and to learn how each variable is used.

use spirv::{GlslStd450Op, Op, StorageClass};

use super::dispatch::{is_atomic, is_derivative, is_subgroup};
use super::error::{Result, require};
use super::functions::{Function, Visit};
use super::ids::{Definition, Ids};
use super::images::has_implicit_level;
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

/// Stands for a member of a struct, in a set of them. The last bit serves all that are left.
pub(super) fn member_bit(member: u32) -> u32 {
    1 << member.min(u32::BITS - 1)
}

impl Translator<'_, '_, '_> {
    pub(super) fn survey(&mut self, entry: u32) -> Result {
        let mut cursor = self.begin_survey(entry, Ids::GLOBAL, 0);
        while self.ids.scope != Ids::GLOBAL {
            let instruction = self.read(&mut cursor)?;
            self.note_uses(instruction)?;
            match instruction.op {
                Op::Variable => self.declare_variable(instruction.operands)?,
                Op::Kill | Op::TerminateInvocation => {
                    (self.discards.kills, self.functions[self.ids.scope as usize].kills) = (true, true);
                }
                Op::DemoteToHelperInvocation => self.discards.demotes = true,
                Op::FunctionCall => {
                    let callee = self.function(instruction.operands.take::<3>()?[2])?;
                    self.inherit_kills(self.functions[callee as usize].kills);
                    match self.functions[callee as usize].visit {
                        Visit::NotYet => cursor = self.begin_survey(callee, self.ids.scope, cursor),
                        visit => require(matches!(visit, Visit::Done), "a function is recursive")?,
                    }
                }
                Op::FunctionEnd => {
                    let Function { visit, kills, .. } = &mut self.functions[self.ids.scope as usize];
                    if let (Visit::Inside { caller, resume }, kills) = (core::mem::replace(visit, Visit::Done), *kills)
                    {
                        (self.ids.scope, cursor) = (caller, resume);
                        self.inherit_kills(kills);
                    }
                }
                op if is_derivative(op) || has_implicit_level(op) => self.discards.has_derivatives = true,
                op if is_subgroup(op) => self.discards.forbids_lingering = true,
                _ => {}
            }
        }
        Ok(())
    }

    fn inherit_kills(&mut self, kills: bool) {
        if let Some(caller) = self.functions.get_mut(self.ids.scope as usize) {
            caller.kills |= kills;
        }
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
            (Load | CooperativeMatrixLoadKHR | ArrayLength | ImageTexelPointer, &[_, _, pointer, ..]) => {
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
            (AccessChain | InBoundsAccessChain, &[_, id, base, ref indices @ ..]) => {
                self.note(base, Usage::Read);
                require(matches!(self.ids.entry(id).definition, Definition::Unset), "an id is defined twice")?;
                let (variable, members) = (self.variable_under(base), self.members_under(base, indices));
                let entry = self.ids.entry_mut(id)?;
                (entry.variable, entry.members) = (variable, members);
                &[]
            }
            (AtomicStore | ReturnValue, all) => all,
            (CooperativeMatrixStoreKHR, [pointer, ..]) => core::slice::from_ref(pointer),
            (CompositeInsert, [_, _, part, ..]) | (Variable, [_, _, _, part]) => core::slice::from_ref(part),
            (ExtInst, [_, _, _, function, _, pointer])
                if *function == GlslStd450Op::Modf as u32 || *function == GlslStd450Op::Frexp as u32 =>
            {
                core::slice::from_ref(pointer)
            }
            (ExtInst, &[_, _, _, function, pointer, ..])
                if (GlslStd450Op::InterpolateAtCentroid as u32..=GlslStd450Op::InterpolateAtOffset as u32)
                    .contains(&function) =>
            {
                self.note(pointer, Usage::Read);
                &[]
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

    /// Only the members of outputs are told apart.
    fn members_under(&mut self, base: u32, indices: &[u32]) -> u32 {
        let members = self.ids.entry(base).members;
        let variable = self.variable_under(base).map(|variable| self.variables[variable as usize]);
        let is_whole_output =
            members == u32::MAX && variable.is_some_and(|variable| variable.class == StorageClass::Output);
        let first = indices.first().filter(|&&index| is_whole_output && self.ids.is_global(index));
        first.and_then(|&index| self.constant_u32(index).ok()).map_or(members, member_bit)
    }

    fn note(&mut self, pointer: u32, usage: Usage) {
        if let Some(variable) = self.variable_under(pointer) {
            let variable = &mut self.variables[variable as usize];
            variable.usage = variable.usage.and(usage);
            if usage != Usage::Read {
                variable.written |= self.ids.entry(pointer).members;
            }
        }
    }
}
