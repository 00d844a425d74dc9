//! Objects as flat lists of IR values, and the checks that keep the IR well typed.

use core::ops::{Deref, Range};

use super::dispatch::Operation;
use super::error::{Cause, Result, require};
use super::ids::Definition;
use super::translator::Translator;
use super::types::{Number, TypeId};
use crate::ir::{Type, Value};

/// A run of the translator's scalars, as long as the type says.
///
/// Those of numbers and pointers have the widths of the type. Those of arrays and structs are checked where used.
#[derive(Clone, Copy)]
pub(super) struct Object {
    pub ty: TypeId,
    pub first: u32,
}

/// A scalar, a vector, or a matrix by columns.
#[derive(Clone, Copy)]
pub(super) struct Numbers {
    values: [Value; Self::CAPACITY],
    len: usize,
}

impl Numbers {
    pub const CAPACITY: usize = 16;

    pub fn one(value: Value) -> Self {
        Self { values: [value; Self::CAPACITY], len: 1 }
    }

    #[inline]
    pub fn map(&self, change: impl FnMut(Value) -> Value) -> Self {
        self.iter().copied().map(change).collect()
    }

    #[inline]
    pub fn zip(&self, other: &Self, mut combine: impl FnMut(Value, Value) -> Value) -> Self {
        self.iter().zip(other.iter()).map(|(&a, &b)| combine(a, b)).collect()
    }
}

impl Deref for Numbers {
    type Target = [Value];

    #[inline]
    fn deref(&self) -> &[Value] {
        &self.values[..self.len]
    }
}

impl FromIterator<Value> for Numbers {
    #[inline]
    fn from_iter<I: IntoIterator<Item = Value>>(values: I) -> Self {
        let mut numbers = Self { values: [Value::NONE; Self::CAPACITY], len: 0 };
        for (slot, value) in numbers.values.iter_mut().zip(values) {
            *slot = value;
            numbers.len += 1;
        }
        numbers
    }
}

pub(super) const WRONG_RESULT: &str = "the result type does not fit the operands";
pub(super) const MISMATCH: &str = "the types of the operands do not match";

impl Translator<'_, '_, '_> {
    #[inline]
    pub(super) fn range(&self, object: Object) -> Range<usize> {
        object.first as usize..object.first as usize + self.info(object.ty).scalars as usize
    }

    /// The object that the scalars pushed next will make.
    #[inline]
    pub(super) fn begin_object(&self, ty: TypeId) -> Object {
        Object { ty, first: self.scalars.len() as u32 }
    }

    pub(super) fn push_copies(&mut self, range: Range<usize>) -> Result {
        self.spend(range.len())?;
        range.into_iter().try_for_each(|index| Ok(self.scalars.push(self.scalars[index])?))
    }

    /// Makes an object of one value for each scalar of the type.
    pub(super) fn generate(&mut self, ty: TypeId, mut make: impl FnMut(Type) -> Value) -> Result<Object> {
        let object = self.begin_object(ty);
        for index in 0..self.list_widths(ty)? {
            self.scalars.push(make(self.leaf(index).width))?;
        }
        Ok(object)
    }

    #[inline]
    pub(super) fn object(&mut self, id: u32) -> Result<Object> {
        let b = self.b;
        match self.ids.get(id) {
            Definition::Object(object) => Ok(object),
            Definition::Null(ty) => self.generate(ty, |width| b.constant(width, 0)),
            Definition::Undef(ty) => self.generate(ty, |width| b.undef(width)),
            Definition::Variable(_) | Definition::Pointer(_) => self.pointer_as_object(id),
            _ => Cause::Id(id, "a value that is defined here").into(),
        }
    }

    /// The scalars of an object, which have the widths of `ty`.
    pub(super) fn scalars_as(&mut self, id: u32, ty: TypeId) -> Result<Range<usize>> {
        let object = self.object(id)?;
        let count = self.list_widths(ty)?;
        self.fitting_leaves(object, count)
    }

    /// The scalars of an object, which have the widths of the `count` leaves last listed.
    pub(super) fn fitting_leaves(&self, object: Object, count: usize) -> Result<Range<usize>> {
        let scalars = &self.scalars[self.range(object)];
        let fits = |(index, &scalar)| self.b.ty(scalar) == self.leaf(index).width;
        require(scalars.len() == count && scalars.iter().enumerate().all(fits), MISMATCH)?;
        Ok(self.range(object))
    }

    /// A scalar, vector or matrix, and what it is made of.
    #[inline]
    pub(super) fn any_numbers(&mut self, id: u32) -> Result<(Numbers, Number)> {
        let object = self.object(id)?;
        let (number, _) = self.info(object.ty).number.ok_or(Cause::Id(id, "a scalar, vector or matrix"))?;
        Ok((self.scalars[self.range(object)].iter().copied().collect(), number))
    }

    #[inline]
    pub(super) fn numbers(&mut self, id: u32, wanted: Number) -> Result<Numbers> {
        match (self.any_numbers(id)?, wanted) {
            ((numbers, number), _) if number == wanted => Ok(numbers),
            (_, Number::Bool) => Cause::Id(id, "boolean").into(),
            (_, Number::Integer) => Cause::Id(id, "an integer").into(),
            (_, Number::Float) => Cause::Id(id, "a float").into(),
        }
    }

    pub(super) fn integers(&mut self, id: u32) -> Result<Numbers> {
        self.numbers(id, Number::Integer)
    }

    pub(super) fn floats(&mut self, id: u32) -> Result<Numbers> {
        self.numbers(id, Number::Float)
    }

    pub(super) fn scalar(&mut self, id: u32, wanted: Number) -> Result<Value> {
        match *self.numbers(id, wanted)? {
            [value] => Ok(value),
            _ => Cause::Id(id, "a scalar").into(),
        }
    }

    pub(super) fn integer(&mut self, id: u32) -> Result<Value> {
        self.scalar(id, Number::Integer)
    }

    /// An integer scalar, brought to `width` without its sign.
    pub(super) fn amount(&mut self, id: u32, width: Type) -> Result<Value> {
        Ok(self.b.resize(self.integer(id)?, width, false))
    }

    /// The first `N` operands, which are all of one type.
    #[inline]
    pub(super) fn alike<const N: usize>(&mut self, operation: Operation, wanted: Number) -> Result<[Numbers; N]> {
        let ids: [u32; N] = operation.operands.take()?;
        let mut all = [self.numbers(ids[0], wanted)?; N];
        for index in 1..N {
            all[index] = self.numbers(ids[index], wanted)?;
            self.require_alike(&all[0], &all[index])?;
        }
        Ok(all)
    }

    pub(super) fn require_alike(&self, a: &Numbers, b: &Numbers) -> Result {
        require(a.len() == b.len() && self.b.ty(a[0]) == self.b.ty(b[0]), MISMATCH)
    }

    /// Defines the result by `compute` of each component of the first `N` operands.
    #[inline]
    pub(super) fn componentwise<const N: usize>(
        &mut self,
        operation: Operation,
        wanted: Number,
        compute: &dyn Fn([Value; N]) -> Value,
    ) -> Result {
        let all: [Numbers; N] = self.alike(operation, wanted)?;
        let results: Numbers = (0..all[0].len()).map(|at| compute(core::array::from_fn(|n| all[n][at]))).collect();
        self.define(operation, &results)
    }

    pub(super) fn result_width(&self, operation: Operation) -> Result<Type> {
        Ok(self.info(operation.ty).number.ok_or(Cause::Invalid(WRONG_RESULT))?.1)
    }

    /// The width of a result that must be made of `wanted`.
    pub(super) fn result_width_of(&self, operation: Operation, wanted: Number) -> Result<Type> {
        let number = self.info(operation.ty).number.filter(|&(number, _)| number == wanted);
        Ok(number.ok_or(Cause::Invalid(WRONG_RESULT))?.1)
    }

    pub(super) fn define(&mut self, operation: Operation, scalars: &[Value]) -> Result {
        let object = self.begin_object(operation.ty);
        self.scalars.extend_from_slice(scalars)?;
        self.define_pushed(operation.id, object)
    }

    /// Defines a result that is a struct of two.
    pub(super) fn define_pair(&mut self, operation: Operation, pair: [Numbers; 2]) -> Result {
        let scalars: Numbers = pair.iter().flat_map(|part| part.iter().copied()).collect();
        self.define(operation, &scalars)
    }

    /// Defines `id` as all that was pushed since [`Self::begin_object`].
    pub(super) fn define_pushed(&mut self, id: u32, object: Object) -> Result {
        require(self.range(object).end == self.scalars.len(), WRONG_RESULT)?;
        self.define_object(id, object)
    }

    pub(super) fn define_object(&mut self, id: u32, object: Object) -> Result {
        let info = self.info(object.ty);
        let mut widths = self.scalars[self.range(object)].iter().map(|&scalar| self.b.ty(scalar));
        let fits = match (info.number, info.kind.handle_scalars()) {
            (Some((_, wanted)), _) => widths.all(|width| width == wanted),
            (_, Some(scalars)) => widths.eq(scalars.iter().copied()),
            _ => true,
        };
        require(fits, WRONG_RESULT)?;
        self.ids.define(id, Definition::Object(object))
    }
}
