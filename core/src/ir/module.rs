//! A finished program, and ways to walk it.

use core::ops::{Index, Range};

use super::{Inst, Op, Space, Type, Value};
use crate::storage::{Arena, Exhausted, List};

/// What a module declares besides its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interface {
    pub group_size: [u32; 3],
    pub shared_bytes: u32,
}

impl Interface {
    pub fn invocations(&self) -> u32 {
        self.group_size.iter().product()
    }
}

impl Default for Interface {
    fn default() -> Self {
        Self { group_size: [1; 3], shared_bytes: 0 }
    }
}

/// Written by a [`super::Builder`].
///
/// The high half of a construct's `imm` is the index of its `End`. The low half of a block's is its last jump,
/// and of a jump's the one before; the high half of a jump's counts its arguments.
pub struct Module<'w> {
    pub interface: Interface,
    pub(super) insts: List<'w, Inst>,
    pub(super) constants: List<'w, Inst>,
    pub(super) tables: List<'w, u8>,
}

impl<'w> Module<'w> {
    /// Workspace for each instruction of capacity.
    pub const BYTES_PER_INST: usize = 2 * size_of::<Inst>() + Self::TABLE_BYTES_PER_INST;
    const TABLE_BYTES_PER_INST: usize = 8;

    /// An empty module with room for `capacity` instructions.
    pub fn new(arena: &mut Arena<'w>, capacity: usize) -> Result<Self, Exhausted> {
        Ok(Self {
            interface: Interface::default(),
            insts: arena.list(capacity, "instructions")?,
            constants: arena.list(capacity, "constants")?,
            tables: arena.list(capacity * Self::TABLE_BYTES_PER_INST, "constant tables")?,
        })
    }

    #[inline]
    pub fn insts(&self) -> &[Inst] {
        &self.insts
    }

    #[inline]
    pub fn constants(&self) -> &[Inst] {
        &self.constants
    }

    /// The bytes of `Space::Table`.
    pub fn tables(&self) -> &[u8] {
        &self.tables
    }

    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (Value, &Inst)> + Clone {
        self.insts.iter().enumerate().map(|(index, inst)| (Value::at(index), inst))
    }

    pub fn contains(&self, wanted: impl Fn(&Inst) -> bool) -> bool {
        self.insts.iter().any(wanted)
    }

    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self[value].ty
    }

    /// The bits of a `Const`.
    #[inline]
    pub fn constant(&self, value: Value) -> Option<u64> {
        value.is_constant().then(|| &self.constants[value.index()]).filter(|c| c.op == Op::Const).map(|c| c.imm)
    }

    /// Whether `inst` uses a buffer handle that the program picked as it ran, and which may therefore be null.
    pub fn uses_chosen_buffer(&self, inst: &Inst) -> bool {
        let uses_buffer = inst.op == Op::BufferSize || (inst.is_access() && inst.space == Space::Buffer);
        uses_buffer && self[inst.args[0]].op != Op::Buffer
    }

    /// The `End` of a construct.
    #[inline]
    pub fn end(&self, construct: Value) -> Value {
        Value::at((self[construct].imm >> 32) as usize)
    }

    /// The jumps to a block, last first.
    pub fn jumps(&self, block: Value) -> impl Iterator<Item = Value> + Clone {
        core::iter::successors(self.earlier_jump(block), move |&jump| self.earlier_jump(jump))
    }

    /// The jump to the same block before this one.
    pub fn earlier_jump(&self, jump: Value) -> Option<Value> {
        Some(Value::from_bits(self[jump].imm as u32)).filter(|&earlier| earlier != Value::NONE)
    }

    /// The `Repeat` of a loop that has one.
    pub fn back_edge(&self, looped: Value) -> Option<Value> {
        let last = Value::at(self.end(looped).index() - 1);
        (self[last].op == Op::Repeat).then_some(last)
    }

    /// The indices of the `Arg`s of a jump, loop, repeat, return or call.
    #[inline]
    pub fn args(&self, user: Value) -> Range<usize> {
        let end = user.index();
        let count = match self[user].op {
            Op::Jump => (self[user].imm >> 32) as usize,
            _ => self.insts[..end].iter().rev().take_while(|inst| inst.op == Op::Arg).count(),
        };
        end - count..end
    }

    /// The indices of the `Param`s of a block, loop, function or call.
    #[inline]
    pub fn params(&self, owner: Value) -> Range<usize> {
        let start = self.params_start(owner);
        start..start + self.insts[start..].iter().take_while(|inst| inst.op == Op::Param).count()
    }

    #[inline]
    pub fn params_start(&self, owner: Value) -> usize {
        1 + if self[owner].op == Op::Block { self.end(owner) } else { owner }.index()
    }

    /// The instructions whose arguments become the parameters of a block or loop.
    pub fn entries(&self, owner: Value) -> impl Iterator<Item = Value> {
        let is_block = self[owner].op == Op::Block;
        let of_loop = if is_block { [None; 2] } else { [Some(owner), self.back_edge(owner)] };
        is_block.then(|| self.jumps(owner)).into_iter().flatten().chain(of_loop.into_iter().flatten())
    }

    /// The values that a jump, loop, repeat, return or call passes.
    pub fn arg_values(&self, user: Value) -> impl Iterator<Item = Value> + Clone {
        self.insts[self.args(user)].iter().map(|arg| arg.args[0])
    }

    /// For each instruction the construct that it is directly in, or `Value::NONE`. An `End` is in its own.
    pub fn parents<'a>(&self, arena: &mut Arena<'a>) -> Result<&'a [Value], Exhausted> {
        let parents = arena.slice(self.insts.len(), Value::NONE, "nesting")?;
        let mut parent = Value::NONE;
        for (value, inst) in self.iter() {
            parents[value.index()] = parent;
            if inst.op.opens_construct() {
                parent = value;
            } else if inst.op == Op::End {
                parent = parents[parent.index()];
            }
        }
        Ok(parents)
    }

    /// The `Function` instructions.
    pub fn functions(&self) -> impl Iterator<Item = Value> + Clone {
        let from = |start: usize| (start..self.insts.len()).map(Value::at).find(|&v| self[v].op == Op::Function);
        core::iter::successors(from(0), move |&function| from(self.end(function).index()))
    }
}

impl Index<Value> for Module<'_> {
    type Output = Inst;

    #[inline]
    fn index(&self, value: Value) -> &Inst {
        if value.is_constant() { &self.constants[value.index()] } else { &self.insts[value.index()] }
    }
}
