//! Finds functions by id.

use super::{Module, Value};
use crate::storage::{Arena, Exhausted};

/// A module's functions in the order of their ids, which may be sparse.
pub struct Functions<'a>(&'a [(u32, Value)]);

impl<'a> Functions<'a> {
    pub fn new(module: &Module, arena: &mut Arena<'a>) -> Result<Self, Exhausted> {
        let mut sorted = arena.list(module.functions().count(), "functions")?;
        module.functions().try_for_each(|function| sorted.push((module[function].function_id(), function)))?;
        sorted.sort_unstable();
        Ok(Self(sorted.into_slice()))
    }

    /// The first `Function` instruction with this id.
    pub fn get(&self, id: u32) -> Option<Value> {
        let found = self.0.get(self.0.partition_point(|&(other, _)| other < id));
        found.filter(|&&(other, _)| other == id).map(|&(_, function)| function)
    }
}
