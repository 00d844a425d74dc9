//! What each id stands for.

use super::error::{Cause, Result};
use super::types::TypeId;
use super::values::Object;
use crate::storage::{Arena, List};

/// The numbers are indices into the translator's lists.
#[derive(Clone, Copy)]
pub(super) enum Definition {
    Unset,
    Type(TypeId),
    Object(Object),
    /// This and `Undef` are spelled out only where they are used, since the type may be huge.
    Null(TypeId),
    Undef(TypeId),
    Variable(u32),
    Pointer(u32),
    Function(u32),
    Block(u32),
    /// A phi that has not been reached yet. The scalars are the `Local`s that hold it.
    Phi(Object),
    Import(InstructionSet),
}

#[derive(Clone, Copy)]
pub(super) enum InstructionSet {
    Glsl,
    Printf,
    /// Debug information and the like.
    Ignored,
    Unknown,
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub definition: Definition,
    /// The function that defines it.
    scope: u32,
    /// An index for `Decorations`; 0 for none.
    pub decorations: u32,
    /// The variable that a pointer leads into, or that a constant was first made a table for.
    pub variable: Option<u32>,
    /// For such a pointer into a struct: which of its members, as `survey::member_bit` has it. Else all bits.
    pub members: u32,
    /// Whether it is a 64-bit integer. Kept only in functions that have a switch.
    pub is_wide: bool,
}

pub(super) struct Ids<'a> {
    /// An index into `entries` for each id, so that a loose bound costs little. Entry 0 stays empty.
    slots: &'a mut [u32],
    entries: List<'a, Entry>,
    /// The function being read, or `GLOBAL`. What other functions define cannot be seen.
    pub scope: u32,
}

impl<'a> Ids<'a> {
    pub const GLOBAL: u32 = u32::MAX;

    pub fn new(bound: usize, capacity: usize, arena: &mut Arena<'a>) -> Result<Self> {
        let mut entries = arena.list(capacity + 1, "SPIR-V ids")?;
        let definition = Definition::Unset;
        entries.push(Entry {
            definition,
            scope: Self::GLOBAL,
            decorations: 0,
            variable: None,
            members: u32::MAX,
            is_wide: false,
        })?;
        Ok(Self { slots: arena.slice(bound, 0, "SPIR-V ids")?, entries, scope: Self::GLOBAL })
    }

    #[inline]
    pub fn entry(&self, id: u32) -> &Entry {
        &self.entries[self.slots.get(id as usize).map_or(0, |&slot| slot as usize)]
    }

    #[inline]
    pub fn entry_mut(&mut self, id: u32) -> Result<&mut Entry> {
        let slot = self.slots.get_mut(id as usize).ok_or(Cause::Id(id, "below the id bound"))?;
        if *slot == 0 {
            self.entries.push(self.entries[0])?;
            *slot = self.entries.len() as u32 - 1;
        }
        Ok(&mut self.entries[*slot as usize])
    }

    #[inline]
    pub fn get(&self, id: u32) -> Definition {
        let entry = self.entry(id);
        if entry.scope == Self::GLOBAL || entry.scope == self.scope { entry.definition } else { Definition::Unset }
    }

    pub fn is_global(&self, id: u32) -> bool {
        self.entry(id).scope == Self::GLOBAL
    }

    #[inline]
    pub fn define(&mut self, id: u32, definition: Definition) -> Result {
        let scope = self.scope;
        let entry = self.entry_mut(id)?;
        if !matches!(entry.definition, Definition::Unset) {
            return Cause::Id(id, "free to be defined").into();
        }
        (entry.definition, entry.scope) = (definition, scope);
        Ok(())
    }

    #[inline]
    pub fn ty(&self, id: u32) -> Result<TypeId> {
        match self.get(id) {
            Definition::Type(ty) => Ok(ty),
            _ => Cause::Id(id, "a type").into(),
        }
    }
}
