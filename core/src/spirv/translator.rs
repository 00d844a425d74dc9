//! The state of one translation.

use super::Options;
use super::declarations::EntryPoint;
use super::decorations::Decorated;
use super::error::{Cause, Result};
use super::flow::Flow;
use super::fragments::Discards;
use super::functions::Function;
use super::ids::Ids;
use super::interface::{MAX_SLOTS, Slot};
use super::layout::{Frame, Layout, Step};
use super::pointers::Pointer;
use super::reader::{Binary, Instruction};
use super::types::{Member, TypeInfo};
use super::values::Object;
use super::variables::Variable;
use crate::ir::{Builder, Value};
use crate::storage::{Arena, List};

/// One instruction may stand for any number of scalars. These two keep their total linear in the module's size.
const BASE_BUDGET: usize = 1 << 20;
const BUDGET_PER_WORD: usize = 64;

pub(super) struct Translator<'a, 'o, 'w> {
    pub binary: Binary<'a>,
    pub options: &'a Options<'o>,
    pub subgroup_size: u32,
    pub b: &'a Builder<'w>,
    /// The word that an error would be blamed on.
    pub position: usize,
    budget: usize,
    spent: usize,

    pub entry: EntryPoint,
    /// Whether anything is decorated as coherent or volatile.
    pub has_volatile: bool,
    pub shared_layout: Layout,
    pub private_bytes: u32,
    pub discards: Discards,

    pub ids: Ids<'a>,
    pub decorated: List<'a, Decorated>,
    pub types: List<'a, TypeInfo>,
    pub members: List<'a, Member>,
    pub variables: List<'a, Variable>,
    /// The scalars of the inputs that are used, by offset.
    pub slots: List<'a, Slot>,
    pub functions: List<'a, Function>,
    /// Indices of the functions that are called, by their id in the IR.
    pub called: List<'a, u32>,
    /// The constants, then the objects of the function being translated.
    pub scalars: List<'a, Value>,
    pub pointers: List<'a, Pointer>,
    pub flow: Flow<'a>,
    /// The operands of the instruction in hand, where there may be many.
    pub parts: List<'a, Object>,
    pub frames: List<'a, Frame>,
    pub steps: List<'a, Step>,
}

impl<'a, 'o, 'w> Translator<'a, 'o, 'w> {
    pub fn new(
        binary: Binary<'a>,
        options: &'a Options<'o>,
        subgroup_size: u32,
        b: &'a Builder<'w>,
        arena: &mut Arena<'a>,
    ) -> Result<Self> {
        let words = binary.words.len();
        // How many ids there can be whose definitions take this many words each.
        let ids = |words_each: usize| binary.id_bound.min(words / words_each) + 1;
        let budget = BASE_BUDGET + BUDGET_PER_WORD * words;
        // The lists that the module's size does not bound take a share of what is left.
        let share = |arena: &Arena, bytes: usize| (arena.remaining() / 2 / bytes).min(2 * budget);
        let mut decorated = arena.list_up_to(words, "SPIR-V decorations")?;
        decorated.push(Decorated::default())?;
        Ok(Self {
            binary,
            options,
            subgroup_size,
            b,
            position: 0,
            budget,
            spent: 0,
            entry: EntryPoint::default(),
            has_volatile: false,
            shared_layout: Layout::Packed,
            private_bytes: 0,
            discards: Discards::default(),
            decorated,
            slots: arena.list(MAX_SLOTS, "SPIR-V inputs and outputs")?,
            ids: Ids::new(binary.id_bound, ids(1), arena)?,
            flow: Flow::new(ids(2), words, arena)?,
            pointers: arena.list_up_to(ids(3), "SPIR-V pointers")?,
            types: arena.list_up_to(ids(2), "SPIR-V types")?,
            variables: arena.list_up_to(ids(4), "SPIR-V variables")?,
            functions: arena.list_up_to(ids(5), "SPIR-V functions")?,
            called: arena.list_up_to(ids(5), "SPIR-V functions")?,
            parts: arena.list(words.min(u16::MAX.into()), "SPIR-V operands")?,
            frames: arena.list_up_to(ids(2), "nested SPIR-V types")?,
            members: arena.list_up_to(words, "SPIR-V struct members")?,
            scalars: arena.list(share(arena, size_of::<Value>()), "SPIR-V values")?,
            steps: arena.list(share(arena, size_of::<Step>()), "the parts of a SPIR-V value")?,
        })
    }

    pub fn translate(&mut self) -> Result {
        self.read_declarations()?;
        let entry = self.resolve_entry_point()?;
        self.survey(entry)?;
        self.place_globals()?;
        self.place_discards();
        self.translate_functions(entry)
    }

    /// Reads the instruction at `cursor`, moves past it, and blames it for the errors that follow.
    #[inline]
    pub fn read(&mut self, cursor: &mut usize) -> Result<Instruction<'a>> {
        self.position = *cursor;
        self.binary.read(cursor)
    }

    #[inline]
    pub fn spend(&mut self, scalars: usize) -> Result {
        self.spent = self.spent.saturating_add(scalars);
        if self.spent > self.budget {
            return Cause::Limit("the number of scalars in composite values", self.budget as u32).into();
        }
        Ok(())
    }
}
