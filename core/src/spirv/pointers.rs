//! Pointers, and the arithmetic on them.
//!
//! A pointer is kept as a [`Pointer`] while its origin is known. Where it is passed, stored or chosen at run time
//! it becomes an object, whose scalars `PointerType::scalars` describes.

use core::ops::Range;

use spirv::{Op as Spv, StorageClass};

use super::decorations::Qualifiers;
use super::dispatch::Operation;
use super::error::{Cause, Result, require};
use super::ids::{Definition, Ids};
use super::inputs::Reach;
use super::layout::{Elements, Layout, Place};
use super::translator::Translator;
use super::types::{Kind, Number, TypeId};
use super::values::{MISMATCH, Object, WRONG_RESULT};
use super::watch::Bound;
use crate::ir::{Access, Flags, Inst, Op, Space, Type, Value};

const NO_LENGTH: &str = "the array has no length to ask for";

#[derive(Clone, Copy)]
pub(super) enum Root {
    Memory {
        space: Space,
        handle: Value,
    },
    /// An element of the binding of a variable.
    Buffer {
        variable: u32,
        index: Value,
    },
    /// An array of such elements.
    Buffers {
        variable: u32,
        index: Value,
    },
    /// The whole array of the variable with this number, known only at run time.
    ChosenBuffers(Value),
    Input(Reach),
    /// An element of a binding of images or samplers, or an array of such elements.
    Images {
        binding: Value,
        index: Value,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Pointer {
    /// The pointer's own type.
    pub ty: TypeId,
    pub place: Place,
    pub root: Root,
    /// These three are as in an `Access`.
    pub offset: Option<Value>,
    pub scale: u32,
    pub displacement: i32,
    /// Of the indices that led here, in a shader that is checked.
    pub bound: Bound,
}

impl Pointer {
    pub fn new(ty: TypeId, place: Place, root: Root) -> Self {
        Self { ty, place, root, offset: None, scale: 1, displacement: 0, bound: None }
    }
}

impl Translator<'_, '_, '_> {
    pub(super) fn type_of(&self, id: u32) -> Result<TypeId> {
        match self.ids.get(id) {
            Definition::Object(Object { ty, .. }) | Definition::Null(ty) | Definition::Undef(ty) => Ok(ty),
            Definition::Variable(index) => Ok(self.variables[index as usize].ty),
            Definition::Pointer(index) => Ok(self.pointers[index as usize].ty),
            _ => Cause::Id(id, "a value that is defined here").into(),
        }
    }

    #[inline]
    pub(super) fn pointer(&mut self, id: u32) -> Result<Pointer> {
        match self.ids.get(id) {
            Definition::Pointer(index) => Ok(self.pointers[index as usize]),
            Definition::Variable(index) => self.variable_pointer(index),
            _ => self.pointer_from_object(id),
        }
    }

    fn pointer_from_object(&mut self, id: u32) -> Result<Pointer> {
        let object = self.object(id)?;
        let Kind::Pointer(ty) = self.info(object.ty).kind else { return Cause::Id(id, "a pointer").into() };
        let scalars = &self.scalars[self.range(object)];
        let pointee = self.ids.ty(ty.pointee)?;
        let is_block = self.info(pointee).qualifiers.intersects(Qualifiers::BLOCK | Qualifiers::BUFFER_BLOCK);
        let is_block_array = is_block && matches!(self.info(pointee).kind, Kind::Array { .. });
        let memory = |space, handle| Root::Memory { space, handle };
        let (root, layout) = match ty.class {
            StorageClass::PhysicalStorageBuffer => (memory(Space::Address, scalars[0]), Layout::Explicit),
            StorageClass::StorageBuffer | StorageClass::Uniform if is_block_array => {
                (Root::ChosenBuffers(scalars[1]), Layout::Explicit)
            }
            StorageClass::StorageBuffer | StorageClass::Uniform | StorageClass::Image => {
                (memory(Space::Buffer, scalars[0]), Layout::Explicit)
            }
            StorageClass::PushConstant => (memory(Space::Push, Value::NONE), Layout::Explicit),
            StorageClass::Workgroup => (memory(Space::Shared, Value::NONE), self.shared_layout),
            StorageClass::Input => (Root::Input(Reach::ALL), Layout::Private),
            StorageClass::Function | StorageClass::Private | StorageClass::Output => {
                (memory(Space::Private, scalars[0]), Layout::Private)
            }
            StorageClass::UniformConstant => (Root::Images { binding: scalars[0], index: scalars[1] }, Layout::Private),
            _ => return Cause::Unsupported("a variable pointer into this storage class").into(),
        };
        // Which variable a logical pointer came from is lost, so it may be any coherent one.
        let mut qualifiers = self.decorations(id).qualifiers & Qualifiers::VOLATILE;
        if self.has_volatile && ty.class != StorageClass::PhysicalStorageBuffer {
            qualifiers |= Qualifiers::VOLATILE;
        }
        let place = Place::new(pointee, layout, qualifiers);
        Ok(Pointer { offset: scalars.get(1).copied(), ..Pointer::new(object.ty, place, root) })
    }

    pub(super) fn pointer_as_object(&mut self, id: u32) -> Result<Object> {
        require(self.ids.scope != Ids::GLOBAL, "a constant is made of a variable")?;
        let pointer = self.pointer(id)?;
        let is_physical = matches!(pointer.root, Root::Memory { space: Space::Address, .. });
        if pointer.place.matrix_stride.is_some() && !is_physical {
            return Cause::Unsupported("a variable pointer to a matrix in a block").into();
        }
        self.locate(pointer)
    }

    /// The scalars of a pointer, which say nothing of the layout of matrices.
    fn locate(&mut self, pointer: Pointer) -> Result<Object> {
        let b = self.b;
        let object = self.begin_object(pointer.ty);
        let not_null = b.constant(self.pointer_type(pointer.ty)?.scalars()[0], 1);
        let scalars = match pointer.root {
            Root::Memory { space: Space::Address, handle } => {
                let address = self.offset_address(handle, pointer.offset, pointer.scale);
                self.scalars.push(b.add(address, pointer.displacement))?;
                return Ok(object);
            }
            Root::Buffers { variable, index } if b.as_constant(index) == Some(0) => [not_null, b.u32(variable)],
            Root::ChosenBuffers(variable) => [not_null, variable],
            Root::Memory { space: Space::Table, .. } | Root::Buffers { .. } => {
                return Cause::Unsupported("a variable pointer to this kind of variable").into();
            }
            Root::Images { binding, index } => [binding, index],
            Root::Memory { space: Space::Shared | Space::Push, .. } | Root::Input(_) => {
                [not_null, self.whole_offset(pointer)]
            }
            Root::Memory { .. } | Root::Buffer { .. } => [self.access(pointer)?.handle, self.whole_offset(pointer)],
        };
        self.scalars.extend_from_slice(&scalars)?;
        Ok(object)
    }

    fn buffer_handle(&self, variable: u32, index: Value) -> Result<Value> {
        let (b, found) = (self.b, self.binding_of(variable)?);
        let index = if found.count > 1 { b.umin(index, found.count - 1) } else { b.u32(0) };
        Ok(b.emit(Inst::new(Op::Buffer, Type::B64, [index]).with_binding(found.table, found.offset)))
    }

    /// Element `index` of the variable numbered `chosen`, which is one of those of type `array`.
    fn chosen_buffer_handle(&mut self, chosen: Value, array: TypeId, index: Value) -> Result<Value> {
        let (b, mut handle) = (self.b, None);
        self.spend(self.variables.len())?;
        for (variable, _) in (0u32..).zip(self.variables.iter()).filter(|(_, variable)| variable.is_bound_as(array)) {
            let own = self.buffer_handle(variable, index)?;
            handle = Some(handle.map_or(own, |other| b.select(b.eq(chosen, variable), own, other)));
        }
        Ok(handle.ok_or(Cause::Invalid("no bound array of buffers has the pointer's type"))?)
    }

    fn whole_offset(&self, pointer: Pointer) -> Value {
        self.b.add(pointer.offset.unwrap_or_else(|| self.b.u32(0)), pointer.displacement)
    }

    /// Where the first byte of the pointee is, for the instruction in hand.
    pub(super) fn access(&self, pointer: Pointer) -> Result<Access> {
        if pointer.bound.is_some() || !matches!(pointer.root, Root::Memory { space: Space::Private, .. }) {
            self.mark(pointer.bound, Flags::empty());
        }
        self.unmarked_access(pointer)
    }

    fn unmarked_access(&self, pointer: Pointer) -> Result<Access> {
        let b = self.b;
        let (space, handle) = match pointer.root {
            Root::Memory { space, handle } => (space, handle),
            Root::Buffer { variable, index } => (Space::Buffer, self.buffer_handle(variable, index)?),
            Root::Buffers { .. } | Root::ChosenBuffers(_) => {
                return Cause::Unsupported("reaching a whole array of buffers at once").into();
            }
            Root::Input(_) | Root::Images { .. } => return Cause::Invalid("this variable cannot be reached so").into(),
        };
        let access = Access::new(space, handle, pointer.offset.unwrap_or_else(|| b.u32(0)));
        Ok(Access { scale: pointer.scale, displacement: pointer.displacement, ..access })
    }

    fn offset_address(&self, address: Value, index: Option<Value>, stride: u32) -> Value {
        let b = self.b;
        index.map_or(address, |index| b.add(address, b.mul(b.resize(index, Type::B64, true), stride)))
    }

    /// Moves a pointer by `index`, which is signed, times `stride`.
    pub(super) fn advance(&self, pointer: &mut Pointer, index: Value, stride: u32) {
        let b = self.b;
        if let Some(bits) = b.as_constant(index) {
            return self.displace(pointer, b.ty(index).signed(bits).wrapping_mul(stride.into()));
        }
        let Root::Memory { space: Space::Address, handle } = &mut pointer.root else {
            let bytes = b.mul(b.resize(index, Type::B32, true), stride);
            pointer.offset = Some(pointer.offset.map_or(bytes, |offset| b.add(offset, bytes)));
            return;
        };
        if b.ty(index) == Type::B64 || !(1..=i32::MAX as u32).contains(&stride) {
            *handle = self.offset_address(*handle, Some(index), stride);
        } else {
            *handle = self.offset_address(*handle, pointer.offset, pointer.scale);
            (pointer.offset, pointer.scale) = (Some(b.resize(index, Type::B32, true)), stride);
        }
    }

    fn displace(&self, pointer: &mut Pointer, bytes: i64) {
        /// Leaves room for the offsets of the pointee's scalars.
        const NEAR: u64 = 1 << 30;
        let displacement = bytes.wrapping_add(pointer.displacement.into());
        match &mut pointer.root {
            Root::Memory { space: Space::Address, handle } if displacement.unsigned_abs() > NEAR => {
                *handle = self.b.add(*handle, bytes);
            }
            _ => pointer.displacement = displacement as i32,
        }
    }

    /// The root for the buffers of a variable, or for some of them.
    pub(super) fn buffer_root(&self, variable: u32, index: Value, pointee: TypeId) -> Root {
        match self.info(pointee).kind {
            Kind::Array { .. } => Root::Buffers { variable, index },
            _ => Root::Buffer { variable, index },
        }
    }

    /// The bytes that an `OpPtrAccessChain` takes for one element.
    fn pointer_stride(&self, pointer: Pointer) -> Result<u32> {
        Ok(self.stride(pointer.place.ty, pointer.place.layout, self.pointer_type(pointer.ty)?.stride))
    }

    pub(super) fn access_chain(&mut self, operation: Operation) -> Result {
        let ([base], mut indices) = operation.operands.split()?;
        let mut pointer = self.pointer(base)?;
        require(self.pointer_type(operation.ty)?.class == self.pointer_type(pointer.ty)?.class, WRONG_RESULT)?;
        if matches!(operation.op, Spv::PtrAccessChain | Spv::InBoundsPtrAccessChain) {
            let element;
            ([element], indices) = indices.split()?;
            let (element, stride) = (self.integer(element)?, self.pointer_stride(pointer)?);
            self.advance(&mut pointer, element, stride);
        }
        for &index in indices.0 {
            self.step_into(&mut pointer, index)?;
        }
        self.ids.define(operation.id, Definition::Pointer(self.pointers.len() as u32))?;
        Ok(self.pointers.push(Pointer { ty: operation.ty, ..pointer })?)
    }

    fn step_into(&mut self, pointer: &mut Pointer, index: u32) -> Result {
        let b = self.b;
        let Some(elements) = self.elements(pointer.place) else {
            let index = self.constant_u32(index)?;
            let (member, offset) =
                self.member(pointer.place, index).ok_or(Cause::Invalid("there is no such member"))?;
            pointer.place = member;
            self.displace(pointer, offset.into());
            return Ok(());
        };
        let index = self.integer(index)?;
        if self.is_checked()
            && let Some(len) = self.checked_len(*pointer, &elements)?
        {
            pointer.bound = self.also_below(pointer.bound, index, len);
        }
        let array = core::mem::replace(&mut pointer.place, elements.place).ty;
        let flattened = |outer| b.add(b.mul(outer, elements.len), b.resize(index, Type::B32, true));
        match pointer.root {
            Root::Buffers { variable, index: outer } => {
                pointer.root = self.buffer_root(variable, flattened(outer), elements.place.ty)
            }
            Root::Images { binding, index: outer } => pointer.root = Root::Images { binding, index: flattened(outer) },
            Root::ChosenBuffers(chosen) => {
                require(matches!(self.info(elements.place.ty).kind, Kind::Struct(_)), "an array of buffers is nested")?;
                let handle = self.chosen_buffer_handle(chosen, array, b.resize(index, Type::B32, true))?;
                (pointer.root, pointer.offset) = (Root::Memory { space: Space::Buffer, handle }, None);
            }
            Root::Input(reach) if b.as_constant(index).is_none() => {
                let end = (pointer.displacement as u32).saturating_add(self.info(array).sizes[Layout::Private]);
                let is_first = pointer.offset.is_none();
                pointer.root = Root::Input(if is_first {
                    Reach { step: elements.stride, end }
                } else {
                    Reach { step: 1, ..reach }
                });
                self.advance(pointer, index, elements.stride);
            }
            _ => self.advance(pointer, index, elements.stride),
        }
        Ok(())
    }

    /// Programs index past the declared end of an array behind a device address, on purpose.
    fn checked_len(&self, array: Pointer, elements: &Elements) -> Result<Option<Value>> {
        let b = self.b;
        Ok(match (array.root, elements.len) {
            (Root::Memory { space: Space::Address, .. }, _) => None,
            (_, len) if len != u32::MAX => Some(b.u32(len)),
            (Root::Buffers { variable, .. }, _) => Some(b.u32(self.binding_of(variable)?.count)),
            (Root::Buffer { .. } | Root::Memory { space: Space::Buffer, .. }, _) if elements.stride != 0 => {
                Some(b.udiv(b.add(self.bytes_from(array)?, elements.stride - 1), elements.stride))
            }
            _ => None,
        })
    }

    /// To the end of the pointer's buffer.
    fn bytes_from(&self, pointer: Pointer) -> Result<Value> {
        let (b, access, start) = (self.b, self.unmarked_access(pointer)?, self.whole_offset(pointer));
        require(access.space == Space::Buffer, NO_LENGTH)?;
        Ok(b.sub(b.umax(b.convert(Op::BufferSize, Type::B32, access.handle), start), start))
    }

    pub(super) fn array_length(&mut self, operation: Operation) -> Result {
        let b = self.b;
        let [block, member] = operation.operands.take()?;
        let mut pointer = self.pointer(block)?;
        let array = self.member(pointer.place, member).and_then(|(array, at)| Some((self.elements(array)?, at)));
        let (elements, offset) = array.ok_or(Cause::Invalid("the member is not an array"))?;
        require(elements.stride != 0, NO_LENGTH)?;
        self.displace(&mut pointer, offset.into());
        let len = b.udiv(self.bytes_from(pointer)?, elements.stride);
        self.define(operation, &[b.resize(len, self.result_width_of(operation, Number::Integer)?, false)])
    }

    fn compared_scalars(&mut self, pointer: u32) -> Result<Range<usize>> {
        let object = match self.ids.get(pointer) {
            Definition::Pointer(index) => self.locate(self.pointers[index as usize])?,
            _ => self.object(pointer)?,
        };
        Ok(self.range(object))
    }

    pub(super) fn compare_pointers(&mut self, operation: Operation) -> Result {
        let b = self.b;
        let ids: [u32; 2] = operation.operands.take()?;
        let (first, second) = (self.pointer(ids[0])?, self.pointer(ids[1])?);
        require(self.pointer_type(first.ty)?.class == self.pointer_type(second.ty)?.class, MISMATCH)?;
        let (xs, ys) = (self.compared_scalars(ids[0])?, self.compared_scalars(ids[1])?);
        if operation.op == Spv::PtrDiff {
            let bytes = b.sub(self.scalars[xs.end - 1], self.scalars[ys.end - 1]);
            let elements = b.binary(Op::SDiv, bytes, self.pointer_stride(first)?.max(1));
            return self
                .define(operation, &[b.resize(elements, self.result_width_of(operation, Number::Integer)?, true)]);
        }
        let equal = b.all_of(xs.zip(ys).map(|(x, y)| b.eq(self.scalars[x], self.scalars[y])));
        self.define(operation, &[if operation.op == Spv::PtrEqual { equal } else { b.not(equal) }])
    }
}
