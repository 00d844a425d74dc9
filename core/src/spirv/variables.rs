//! Gives each variable its memory.

use spirv::StorageClass;

use super::decorations::Qualifiers;
use super::dispatch::Operation;
use super::error::{Cause, Result, require};
use super::ids::{Definition, Ids};
use super::inputs::Reach;
use super::layout::{Layout, Place, align_up};
use super::pointers::{Pointer, Root};
use super::reader::Operands;
use super::survey::Usage;
use super::translator::Translator;
use super::types::{Kind, TypeId};
use crate::abi::BufferBinding;
use crate::ir::{Access, Flags, Interface, Op, Space, Type, Value};
use crate::kernels::image::ImageBinding;

/// For all Function and Private variables of one invocation.
const MAX_PRIVATE_BYTES: u32 = 1 << 24;
const MAX_TABLE_BYTES: u32 = 1 << 24;
/// Shared variables this large start on a cache line.
const CACHE_LINE: u32 = 64;

#[derive(Clone, Copy)]
pub(super) struct Variable {
    pub id: u32,
    pub position: usize,
    /// Its pointer type.
    pub ty: TypeId,
    pub pointee: TypeId,
    pub class: StorageClass,
    initialiser: Option<u32>,
    pub usage: Usage,
    /// The members that may be written, as `survey::member_bit` has them. Not zero if any part of another type may.
    pub written: u32,
    home: Home,
}

#[derive(Clone, Copy)]
enum Home {
    None,
    Local(Value),
    Table(u32),
    Shared(u32),
    /// Among the offsets of `Translator::slots`.
    Input(u32),
    Buffers(BufferBinding),
    Images(ImageBinding),
}

impl Variable {
    pub fn local(&self) -> Option<Value> {
        if let Home::Local(handle) = self.home { Some(handle) } else { None }
    }

    pub fn is_bound_as(&self, pointee: TypeId) -> bool {
        self.pointee == pointee && matches!(self.home, Home::Buffers(_))
    }
}

impl Translator<'_, '_, '_> {
    pub(super) fn declare_variable(&mut self, operands: Operands) -> Result {
        let ([ty, id, _], rest) = operands.split()?;
        let ty = self.ids.ty(ty)?;
        let pointer = self.pointer_type(ty)?;
        let (class, pointee) = (pointer.class, self.ids.ty(pointer.pointee)?);
        let is_local = self.ids.scope != Ids::GLOBAL;
        require(is_local == (class == StorageClass::Function), "a variable is in the wrong storage class")?;
        let (index, initialiser) = (self.variables.len() as u32, rest.0.first().copied());
        let (position, usage, home) = (self.position, Usage::Unused, Home::None);
        self.variables.push(Variable { id, position, ty, pointee, class, initialiser, usage, written: 0, home })?;
        self.ids.define(id, Definition::Variable(index))?;
        self.ids.entry_mut(id)?.variable = Some(index);
        Ok(())
    }

    fn set_and_binding(&self, id: u32) -> (u32, u32) {
        let decorations = self.decorations(id);
        (decorations.set.unwrap_or(0), decorations.binding.unwrap_or(0))
    }

    pub(super) fn binding_of(&self, variable: u32) -> Result<BufferBinding> {
        let variable = &self.variables[variable as usize];
        if let Home::Buffers(found) = variable.home {
            return Ok(found);
        }
        let (set, binding) = self.set_and_binding(variable.id);
        Cause::NoBinding { set, binding, wanted: "buffer" }.into()
    }

    #[inline]
    pub(super) fn variable_pointer(&self, index: u32) -> Result<Pointer> {
        let Variable { id, ty, pointee, class, home, .. } = self.variables[index as usize];
        let decorations = self.decorations(id);
        let mut qualifiers = decorations.qualifiers;
        let unnamed = |space| Root::Memory { space, handle: Value::NONE };
        let (root, layout, start) = match (home, class) {
            (Home::Local(handle), _) => (Root::Memory { space: Space::Private, handle }, Layout::Private, 0),
            (Home::Table(start), _) => (unnamed(Space::Table), Layout::Packed, start),
            (Home::Shared(start), _) => (unnamed(Space::Shared), self.shared_layout, start),
            (_, StorageClass::PushConstant) => (unnamed(Space::Push), Layout::Explicit, 0),
            (_, StorageClass::StorageBuffer | StorageClass::Uniform) => {
                if class == StorageClass::Uniform && !self.info(pointee).qualifiers.contains(Qualifiers::BUFFER_BLOCK) {
                    qualifiers |= Qualifiers::CONSTANT;
                }
                (self.buffer_root(index, self.b.u32(0), pointee), Layout::Explicit, 0)
            }
            (Home::Input(start), _) => (Root::Input(Reach::ALL), Layout::Private, start),
            (Home::Images(found), _) => (
                Root::Images { binding: self.b.constant(Type::B64, found.to_bits()), index: self.b.u32(0) },
                Layout::Private,
                0,
            ),
            (_, StorageClass::UniformConstant) => {
                let (set, binding) = self.set_and_binding(id);
                return Cause::NoBinding { set, binding, wanted: "image or sampler" }.into();
            }
            _ => return Cause::Id(id, "a variable that a shader of this stage can use here").into(),
        };
        Ok(Pointer { displacement: start as i32, ..Pointer::new(ty, Place::new(pointee, layout, qualifiers), root) })
    }

    /// Places the global variables that the entry point uses.
    pub(super) fn place_globals(&mut self) -> Result {
        for &id in self.listed_variables()? {
            if let Definition::Variable(index) = self.ids.get(id)
                && let variable @ Variable { class: StorageClass::Output, initialiser: Some(_), .. } =
                    &mut self.variables[index as usize]
            {
                (variable.usage, variable.written) = (Usage::Any, u32::MAX);
            }
        }
        for index in 0..self.variables.len() {
            let Variable { id, class, usage, pointee, position, .. } = self.variables[index];
            match class {
                StorageClass::Input if usage != Usage::Unused => {
                    let start =
                        self.slots.last().map_or(0, |last| last.offset + Layout::Private.scalar_bytes(last.width));
                    (self.position, self.variables[index].home) = (position, Home::Input(start));
                    self.list_slots(id, pointee, class, start)?;
                }
                StorageClass::Output if usage != Usage::Unused && !self.is_compute() => {
                    // Even if it is only ever given a constant, it is no table.
                    self.variables[index].usage = Usage::Any;
                    self.place_private(index)?;
                }
                StorageClass::Private => self.place_private(index)?,
                StorageClass::StorageBuffer | StorageClass::Uniform if usage != Usage::Unused => {
                    let (set, binding) = self.set_and_binding(id);
                    self.variables[index].home = (self.options.binding)(set, binding).map_or(Home::None, Home::Buffers);
                }
                StorageClass::UniformConstant if usage != Usage::Unused => {
                    let (set, binding) = self.set_and_binding(id);
                    self.variables[index].home =
                        (self.options.image_binding)(set, binding).map_or(Home::None, Home::Images);
                }
                _ => {}
            }
        }
        if self.is_compute() {
            let shared_bytes = self.place_shared()?;
            self.b.set_interface(Interface { group_size: self.entry.group_size, shared_bytes });
        }
        Ok(())
    }

    /// Places a Function, Private or Output variable.
    pub(super) fn place_private(&mut self, index: usize) -> Result {
        let variable = self.variables[index];
        self.position = variable.position;
        let usage = match variable.initialiser {
            Some(value) if variable.usage != Usage::Unused => variable.usage.and(self.assignment(value)),
            _ => variable.usage,
        };
        let info = *self.info(variable.pointee);
        self.variables[index].home = match usage {
            Usage::Unused => Home::None,
            Usage::Constant(constant) if self.suits_table(variable.pointee, constant) => self.table(index, constant)?,
            _ => {
                self.private_bytes = self.private_bytes.saturating_add(info.sizes[Layout::Private]);
                if self.private_bytes > MAX_PRIVATE_BYTES {
                    return Cause::Limit("the size of Function and Private variables", MAX_PRIVATE_BYTES).into();
                }
                Home::Local(self.b.local(info.sizes[Layout::Private].max(4)))
            }
        };
        Ok(())
    }

    fn suits_table(&self, ty: TypeId, constant: u32) -> bool {
        let info = self.info(ty);
        matches!(info.kind, Kind::Array { .. }) && self.type_of(constant) == Ok(ty)
    }

    fn table(&mut self, variable: usize, constant: u32) -> Result<Home> {
        if let Some(earlier) = self.ids.entry(constant).variable {
            return Ok(self.variables[earlier as usize].home);
        }
        let b = self.b;
        let object = self.object(constant)?;
        let count = self.list_leaves(Place::new(object.ty, Layout::Packed, Qualifiers::empty()))?;
        let scalars = self.fitting_leaves(object, count)?;
        let pad_to = |offset: u32| (b.add_table(&[])..offset).for_each(|_| _ = b.add_table(&[0]));
        let start = align_up(b.add_table(&[]), Type::B64.bytes());
        if start.saturating_add(self.info(object.ty).sizes[Layout::Packed]) > MAX_TABLE_BYTES {
            return Cause::Limit("the size of constant arrays", MAX_TABLE_BYTES).into();
        }
        for (index, &scalar) in self.scalars[scalars].iter().enumerate() {
            let leaf = self.leaf(index);
            pad_to(start + leaf.offset);
            let bytes = b.as_constant(scalar).unwrap_or(0).to_le_bytes();
            b.add_table(&bytes[..Layout::Packed.scalar_bytes(leaf.width) as usize]);
            b.status()?;
        }
        self.ids.entry_mut(constant)?.variable = Some(variable as u32);
        Ok(Home::Table(start))
    }

    /// Gives the bytes taken. Blocks all start at zero; variables with an initialiser come next, to be cleared at once.
    fn place_shared(&mut self) -> Result<u32> {
        let (mut end, mut unpadded) = (0u32, 0u32);
        let has_blocks =
            self.variables.iter().any(|variable| self.shared_kind(variable, false) == Some(SharedKind::Block));
        for round in [SharedKind::Block, SharedKind::Cleared, SharedKind::Plain] {
            for index in 0..self.variables.len() {
                let variable = self.variables[index];
                if self.shared_kind(&variable, has_blocks) != Some(round) {
                    continue;
                }
                self.position = variable.position;
                if round == SharedKind::Block {
                    self.shared_layout = Layout::Explicit;
                }
                let info = self.info(variable.pointee);
                let size = info.sizes[self.shared_layout];
                let alignment = if size >= CACHE_LINE { CACHE_LINE } else { info.alignment };
                let start = if round == SharedKind::Block { 0 } else { align_up(end, alignment) };
                end = end.max(start.saturating_add(size));
                // Our own padding must not count against the program.
                unpadded = if round == SharedKind::Block { end } else { unpadded.saturating_add(size) };
                if unpadded > self.options.max_shared_bytes {
                    return Cause::Limit("the size of Workgroup variables", self.options.max_shared_bytes).into();
                }
                if let Some(initialiser) = variable.initialiser {
                    require(
                        matches!(self.ids.get(initialiser), Definition::Null(_)),
                        "Workgroup memory must start null",
                    )?;
                    self.entry.cleared_shared_bytes = end;
                }
                self.variables[index].home = Home::Shared(start);
            }
        }
        Ok(align_up(end, Type::B32.bytes()))
    }

    fn shared_kind(&self, variable: &Variable, has_blocks: bool) -> Option<SharedKind> {
        let is_block =
            self.entry.may_lay_out_shared && self.info(variable.pointee).qualifiers.contains(Qualifiers::BLOCK);
        // Even unused, a block clears the blocks that alias it.
        let clears_others = has_blocks && is_block && variable.initialiser.is_some();
        if variable.class != StorageClass::Workgroup || (variable.usage == Usage::Unused && !clears_others) {
            return None;
        }
        Some(match variable.initialiser {
            _ if is_block => SharedKind::Block,
            Some(_) => SharedKind::Cleared,
            None => SharedKind::Plain,
        })
    }

    /// Runs at the start of the entry point.
    pub(super) fn initialise_globals(&mut self) -> Result {
        for index in 0..self.variables.len() {
            if matches!(self.variables[index].class, StorageClass::Private | StorageClass::Output) {
                self.initialise(index as u32)?;
            }
        }
        if self.entry.cleared_shared_bytes != 0 {
            let (b, word) = (self.b, Type::B32.bytes());
            let (done, index) = b.begin_counting(b.input(Op::LocalIndex, 0), Flags::empty());
            b.jump_if(b.ule(b.u32(self.entry.cleared_shared_bytes.div_ceil(word)), index), done);
            b.store(Access::new(Space::Shared, Value::NONE, b.mul(index, word)), b.u32(0));
            b.end_counting(done, b.bool(false), b.add(index, self.entry.group_size.iter().product::<u32>()));
            self.effect(Op::Barrier);
        }
        Ok(())
    }

    pub(super) fn initialise_local(&mut self, operation: Operation) -> Result {
        self.initialise(self.local_variable(operation.id)?)
    }

    pub(super) fn local_variable(&self, id: u32) -> Result<u32> {
        match self.ids.get(id) {
            Definition::Variable(index) => Ok(index),
            _ => Cause::Id(id, "a variable").into(),
        }
    }

    fn initialise(&mut self, index: u32) -> Result {
        let Variable { initialiser: Some(value), home: Home::Local(_), position, .. } = self.variables[index as usize]
        else {
            return Ok(());
        };
        self.position = position;
        self.assign(self.variable_pointer(index)?, value)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum SharedKind {
    Block,
    Cleared,
    Plain,
}
