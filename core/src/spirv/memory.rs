//! Loads, stores and copies.

use spirv::MemoryAccess;

use super::decorations::Qualifiers;
use super::dispatch::Operation;
use super::error::{Cause, Result, require};
use super::ids::Definition;
use super::layout::{Leaf, MIN_ROLLED_LEN, Step};
use super::pointers::{Pointer, Root};
use super::reader::Operands;
use super::translator::Translator;
use super::types::Kind;
use super::values::Object;
use crate::ir::{Access, Flags, Label, Space, Type, Value};

/// Each rolled array multiplies the number of scalars, which has 32 bits.
const MAX_ROLLED_DEPTH: usize = (u32::BITS / MIN_ROLLED_LEN.ilog2()) as usize;

/// A loop over the elements of an array.
struct Rolled {
    outside: Pointer,
    index: Value,
    len: u32,
    done: Label,
}

impl Translator<'_, '_, '_> {
    /// A pointer, with the memory operands of an instruction applied.
    pub(super) fn qualified(&mut self, id: u32, operands: Operands) -> Result<Pointer> {
        let mut pointer = self.pointer(id)?;
        let mut shared =
            MemoryAccess::VOLATILE | MemoryAccess::MAKE_POINTER_AVAILABLE | MemoryAccess::MAKE_POINTER_VISIBLE;
        // Atomics may put such accesses in order, which the checks cannot follow.
        shared.set(MemoryAccess::NON_PRIVATE_POINTER, self.is_checked());
        if operands.0.first().is_some_and(|mask| mask & shared.bits() != 0) {
            pointer.place.qualifiers |= Qualifiers::VOLATILE;
        }
        Ok(pointer)
    }
}

/// What follows the first set of memory operands.
fn later_memory_operands(operands: Operands) -> Operands {
    let numbered = MemoryAccess::ALIGNED | MemoryAccess::MAKE_POINTER_AVAILABLE | MemoryAccess::MAKE_POINTER_VISIBLE;
    let len = operands.0.first().map_or(0, |mask| 1 + (mask & numbered.bits()).count_ones() as usize);
    Operands(operands.0.get(len..).unwrap_or_default())
}

fn reach(object: Access, leaf: Leaf) -> Access {
    let flags = match object.space {
        Space::Buffer | Space::Address if leaf.qualifiers.contains(Qualifiers::VOLATILE) => Flags::VOLATILE,
        Space::Buffer if leaf.qualifiers.contains(Qualifiers::CONSTANT) => Flags::READ_ONLY,
        Space::Push | Space::Table => Flags::READ_ONLY,
        _ => Flags::empty(),
    };
    Access { flags, ..object.displaced(leaf.offset as i32) }
}

/// Whether a boolean is kept as a 32-bit number.
fn is_numeric_bool(space: Space, leaf: Leaf) -> bool {
    leaf.width == Type::Bool && space != Space::Private
}

impl Translator<'_, '_, '_> {
    pub(super) fn load(&mut self, operation: Operation) -> Result {
        let ([pointer], rest) = operation.operands.split()?;
        let pointer = self.qualified(pointer, rest)?;
        let object = self.read_through(pointer)?;
        self.define_pushed(operation.id, Object { ty: operation.ty, ..object })
    }

    pub(super) fn read_through(&mut self, pointer: Pointer) -> Result<Object> {
        let (b, object) = (self.b, self.begin_object(pointer.place.ty));
        if pointer.bound.is_some() && matches!(pointer.root, Root::Input(_) | Root::Images { .. }) {
            self.mark(pointer.bound, Flags::empty());
        }
        if let Root::Input(reach) = pointer.root {
            return self.read_input(reach, pointer, None).map(|()| object);
        }
        if let Root::Images { binding, index } = pointer.root {
            let Kind::Resource(resource) = self.info(object.ty).kind else {
                return Cause::Unsupported("loading a whole array of images or samplers").into();
            };
            self.scalars.extend_from_slice(&[binding, index, binding, index][..resource.scalars().len()])?;
            return Ok(object);
        }
        let count = self.list_leaves(pointer.place)?;
        if count == 0 {
            return Ok(object);
        }
        let access = self.access(pointer)?;
        for index in 0..count {
            let leaf = self.leaf(index);
            self.scalars.push(match is_numeric_bool(access.space, leaf) {
                true => b.ne(b.load(Type::B32, reach(access, leaf)), 0),
                false => b.load(leaf.width, reach(access, leaf)),
            })?;
        }
        Ok(object)
    }

    pub(super) fn store(&mut self, operands: Operands) -> Result {
        let ([target, value], rest) = operands.split()?;
        let pointer = self.qualified(target, rest)?;
        self.assign(pointer, value)
    }

    pub(super) fn assign(&mut self, pointer: Pointer, value: u32) -> Result {
        match (pointer.root, self.ids.get(value)) {
            // The survey saw that this is the constant which the table holds.
            (Root::Memory { space: Space::Table, .. }, _) => Ok(()),
            (Root::Memory { space, .. }, Definition::Null(_)) => self.unless_helper(space, |this| this.clear(pointer)),
            (_, Definition::Null(_)) => self.unless_helper(Space::Buffer, |this| this.clear(pointer)),
            _ => self.object(value).and_then(|object| self.write(pointer, object)),
        }
    }

    pub(super) fn copy_memory(&mut self, operands: Operands) -> Result {
        let ([target, source], first) = operands.split()?;
        let second = Some(later_memory_operands(first)).filter(|later| !later.0.is_empty()).unwrap_or(first);
        let (target, source) = (self.qualified(target, first)?, self.qualified(source, second)?);
        let object = self.read_through(source)?;
        self.write(target, object)
    }

    fn writable_access(&self, pointer: Pointer) -> Result<Access> {
        let access = self.access(pointer)?;
        require(!matches!(access.space, Space::Push | Space::Table), "read-only memory is written")?;
        Ok(access)
    }

    pub(super) fn write(&mut self, pointer: Pointer, object: Object) -> Result {
        let count = self.list_leaves(pointer.place)?;
        let (scalars, access) = (self.fitting_leaves(object, count)?, self.writable_access(pointer)?);
        self.unless_helper(access.space, |this| {
            for (index, &value) in this.scalars[scalars].iter().enumerate() {
                this.write_leaf(access, this.leaf(index), value);
            }
            Ok(())
        })
    }

    fn write_leaf(&self, object: Access, leaf: Leaf, value: Value) {
        let b = self.b;
        let access = reach(object, Leaf { qualifiers: leaf.qualifiers - Qualifiers::CONSTANT, ..leaf });
        b.store(access, if is_numeric_bool(access.space, leaf) { b.select(value, b.u32(1), 0) } else { value });
    }

    /// Writes zeroes, with loops for long arrays.
    fn clear(&mut self, mut pointer: Pointer) -> Result {
        const TOO_LARGE: Cause = Cause::Limit("the number of scalars in a null constant", u32::MAX - 1);
        let b = self.b;
        if self.info(pointer.place.ty).scalars == u32::MAX {
            return TOO_LARGE.into();
        }
        self.walk(pointer.place, true)?;
        let mut loops = heapless::Vec::<Rolled, MAX_ROLLED_DEPTH>::new();
        for &step in self.steps.iter() {
            match step {
                Step::Leaf(leaf) => self.write_leaf(self.writable_access(pointer)?, leaf, b.constant(leaf.width, 0)),
                Step::Repeat { len, stride } => {
                    let (done, index) = b.begin_counting(b.u32(0), Flags::empty());
                    loops.push(Rolled { outside: pointer, index, len, done }).map_err(|_| TOO_LARGE)?;
                    self.advance(&mut pointer, index, stride);
                }
                Step::End => {
                    let Rolled { outside, index, len, done } = loops.pop().ok_or(TOO_LARGE)?;
                    let next = b.add(index, 1);
                    b.end_counting(done, b.ule(b.u32(len), next), next);
                    pointer = outside;
                }
            }
        }
        Ok(())
    }
}
