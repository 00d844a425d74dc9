//! Type declarations.

use spirv::{Op, StorageClass};

use super::cooperative::Tile;
use super::decorations::{Decorations, Qualifiers};
use super::error::{Cause, Result, require};
use super::ids::Definition;
use super::images::Resource;
use super::layout::{Layout, Sizes};
use super::reader::{Instruction, Operands};
use super::translator::Translator;
use crate::ir::Type;

/// An index into the translator's types. A type is made only of earlier ones, so none contains itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct TypeId(u32);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Number {
    Bool,
    Integer,
    Float,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// Void, and types that can be declared but not used.
    Opaque,
    Resource(Resource),
    Scalar,
    Vector {
        element: TypeId,
        len: u32,
    },
    Matrix {
        element: TypeId,
        len: u32,
    },
    /// A runtime array has a length of `u32::MAX`.
    Array {
        element: TypeId,
        len: u32,
        stride: Option<u32>,
    },
    Struct(Members),
    Pointer(PointerType),
    Function {
        result: TypeId,
        parameters: Members,
    },
}

#[derive(Clone, Copy)]
pub(super) struct PointerType {
    pub class: StorageClass,
    /// An id, since it may be declared later.
    pub pointee: u32,
    pub stride: Option<u32>,
}

/// A run of the translator's members.
#[derive(Clone, Copy)]
pub(super) struct Members {
    first: u32,
    pub len: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Member {
    pub ty: TypeId,
    /// How many scalars come before it.
    pub first_scalar: u32,
    pub offsets: Sizes,
    pub decorations: Decorations,
}

/// Counts and sizes saturate.
#[derive(Clone, Copy)]
pub(super) struct TypeInfo {
    pub kind: Kind,
    /// What a scalar, vector or matrix is made of.
    pub number: Option<(Number, Type)>,
    /// Whether those are integers with a sign, which matters only where a stage widens them.
    pub is_signed: bool,
    /// Of a vector that is an invocation's share of a cooperative matrix.
    pub tile: Option<Tile>,
    /// How many IR values an object has.
    pub scalars: u32,
    pub sizes: Sizes,
    /// In `Layout::Packed`.
    pub alignment: u32,
    /// Of a struct, or of the struct in an array.
    pub qualifiers: Qualifiers,
}

impl Kind {
    /// The IR values of a pointer or a resource.
    pub fn handle_scalars(self) -> Option<&'static [Type]> {
        match self {
            Self::Pointer(pointer) => Some(pointer.scalars()),
            Self::Resource(resource) => Some(resource.scalars()),
            _ => None,
        }
    }
}

impl Members {
    pub fn get(self, index: u32) -> Option<usize> {
        (index < self.len).then(|| (self.first + index) as usize)
    }

    pub fn indices(self) -> core::ops::Range<usize> {
        self.first as usize..(self.first + self.len) as usize
    }
}

impl PointerType {
    /// The IR values of a pointer: an address, or a handle and an offset. All zeroes is null.
    pub fn scalars(self) -> &'static [Type] {
        match self.class {
            StorageClass::PhysicalStorageBuffer => &[Type::B64],
            StorageClass::StorageBuffer | StorageClass::Uniform => &[Type::B64, Type::B32],
            StorageClass::Image | StorageClass::UniformConstant => &[Type::B64, Type::B32],
            _ => &[Type::B32, Type::B32],
        }
    }
}

impl TypeInfo {
    fn empty(kind: Kind) -> Self {
        Self {
            kind,
            number: None,
            is_signed: false,
            tile: None,
            scalars: 0,
            sizes: Sizes::all(0),
            alignment: 1,
            qualifiers: Qualifiers::empty(),
        }
    }

    fn scalar(number: Number, width: Type) -> Self {
        let sizes = Sizes::from_fn(|layout| layout.scalar_bytes(width));
        let alignment = sizes[Layout::Packed];
        Self { number: Some((number, width)), scalars: 1, sizes, alignment, ..Self::empty(Kind::Scalar) }
    }

    /// A pointer or a resource.
    fn handle(kind: Kind) -> Self {
        let scalars = kind.handle_scalars().unwrap_or_default();
        let sizes = Sizes::all(scalars.iter().map(|width| width.bytes()).sum());
        Self { scalars: scalars.len() as u32, sizes, alignment: scalars[0].bytes(), ..Self::empty(kind) }
    }

    pub fn repeated(self, kind: Kind, len: u32) -> Self {
        let sizes = Sizes::from_fn(|layout| self.sizes[layout].saturating_mul(len));
        Self { kind, tile: None, scalars: self.scalars.saturating_mul(len), sizes, ..self }
    }
}

impl Translator<'_, '_, '_> {
    #[inline]
    pub(super) fn info(&self, ty: TypeId) -> &TypeInfo {
        &self.types[ty.0 as usize]
    }

    #[inline]
    pub(super) fn pointer_type(&self, ty: TypeId) -> Result<PointerType> {
        match self.info(ty).kind {
            Kind::Pointer(pointer) => Ok(pointer),
            _ => Cause::Invalid("a pointer type was expected").into(),
        }
    }

    pub(super) fn declare_type(&mut self, Instruction { op, operands }: Instruction) -> Result {
        let ([id], operands) = operands.split()?;
        let info = match op {
            Op::TypeBool => TypeInfo::scalar(Number::Bool, Type::Bool),
            Op::TypeInt | Op::TypeFloat => number_type(op, operands)?,
            Op::TypeVector | Op::TypeMatrix => self.vector_or_matrix_type(op, operands)?,
            Op::TypeArray | Op::TypeRuntimeArray => self.array_type(op, id, operands)?,
            Op::TypeCooperativeMatrixKHR => self.tile_type(operands)?,
            Op::TypeStruct => self.struct_type(id, operands)?,
            Op::TypePointer | Op::TypeForwardPointer => return self.declare_pointer_type(id, operands),
            Op::TypeImage | Op::TypeSampler | Op::TypeSampledImage => {
                TypeInfo::handle(Kind::Resource(self.resource_type(op, operands)?))
            }
            Op::TypeFunction => {
                let ([result], parameters) = operands.split()?;
                let (result, parameters) = (self.ids.ty(result)?, self.add_members(parameters)?);
                TypeInfo::empty(Kind::Function { result, parameters })
            }
            _ => TypeInfo::empty(Kind::Opaque),
        };
        self.add_type(id, info)
    }

    fn add_type(&mut self, id: u32, info: TypeInfo) -> Result {
        self.ids.define(id, Definition::Type(TypeId(self.types.len() as u32)))?;
        Ok(self.types.push(info)?)
    }

    fn vector_or_matrix_type(&self, op: Op, operands: Operands) -> Result<TypeInfo> {
        let [element, len] = operands.take()?;
        let element = self.ids.ty(element)?;
        require((2..=4).contains(&len), "a vector or matrix does not have 2, 3 or 4 parts")?;
        let kind = match (op, self.info(element).kind) {
            (Op::TypeVector, Kind::Scalar) => Kind::Vector { element, len },
            (Op::TypeMatrix, Kind::Vector { .. }) if self.info(element).tile.is_none() => Kind::Matrix { element, len },
            _ => return Cause::Invalid("a vector or matrix has parts of the wrong type").into(),
        };
        Ok(self.info(element).repeated(kind, len))
    }

    fn array_type(&mut self, op: Op, id: u32, operands: Operands) -> Result<TypeInfo> {
        let ([element], rest) = operands.split()?;
        let element = self.ids.ty(element)?;
        let len = if op == Op::TypeArray { self.constant_u32(rest.take::<1>()?[0])? } else { u32::MAX };
        let stride = self.decorations(id).stride;
        let mut info = self.info(element).repeated(Kind::Array { element, len, stride }, len);
        if let Some(stride) = stride {
            info.sizes[Layout::Explicit] = stride.saturating_mul(len);
        }
        Ok(TypeInfo { number: None, ..info })
    }

    fn add_members(&mut self, types: Operands) -> Result<Members> {
        let first = self.members.len() as u32;
        for &ty in types.0 {
            let (ty, decorations) = (self.ids.ty(ty)?, Decorations::default());
            self.members.push(Member { ty, first_scalar: 0, offsets: Sizes::all(0), decorations })?;
        }
        Ok(Members { first, len: types.0.len() as u32 })
    }

    fn struct_type(&mut self, id: u32, operands: Operands) -> Result<TypeInfo> {
        let members = self.add_members(operands)?;
        let mut link = self.decorated[self.ids.entry(id).decorations as usize];
        let mut info = TypeInfo { qualifiers: link.decorations.qualifiers, ..TypeInfo::empty(Kind::Struct(members)) };
        while link.next != 0 {
            link = self.decorated[link.next as usize];
            let member = members.get(link.member).ok_or(Cause::Invalid("a decorated member does not exist"))?;
            self.members[member].decorations.merge(link.decorations);
        }
        self.lay_out_struct(members, &mut info);
        Ok(info)
    }

    fn declare_pointer_type(&mut self, id: u32, operands: Operands) -> Result {
        const UNDECLARED: u32 = u32::MAX;
        let ([class], rest) = operands.split()?;
        let class = StorageClass::from_u32(class).ok_or(Cause::Unknown("storage class", class))?;
        let pointee = rest.0.first().copied().unwrap_or(UNDECLARED);
        let info = TypeInfo::handle(Kind::Pointer(PointerType { class, pointee, stride: self.decorations(id).stride }));
        let Definition::Type(forward) = self.ids.get(id) else { return self.add_type(id, info) };
        let declared = self.pointer_type(forward)?;
        require(declared.pointee == UNDECLARED && declared.class == class, "a pointer type is declared twice")?;
        self.types[forward.0 as usize] = info;
        Ok(())
    }
}

fn number_type(op: Op, operands: Operands) -> Result<TypeInfo> {
    let ([bits], rest) = operands.split()?;
    let width = [Type::B8, Type::B16, Type::B32, Type::B64].into_iter().find(|width| width.bits() == bits);
    match (op, width) {
        (Op::TypeInt, Some(width)) => {
            Ok(TypeInfo { is_signed: rest.0 == [1], ..TypeInfo::scalar(Number::Integer, width) })
        }
        (_, Some(width)) if width != Type::B8 && rest.0.is_empty() => Ok(TypeInfo::scalar(Number::Float, width)),
        _ => Cause::Unsupported("a number of this width or encoding").into(),
    }
}
