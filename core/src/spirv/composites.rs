//! Building composites and taking them apart.

use spirv::Op;

use super::dispatch::Operation;
use super::error::{Cause, Result, require};
use super::ids::Definition;
use super::translator::Translator;
use super::types::{Kind, Number};
use super::values::{MISMATCH, Numbers, Object, WRONG_RESULT};
use crate::ir::{Builder, Type, Value};

/// `choices[index]`, or the first if there is no such choice.
pub(super) fn choose(b: &Builder, choices: &[Value], index: Value) -> Value {
    (1u32..).zip(&choices[1..]).fold(choices[0], |other, (at, &choice)| b.select(b.eq(index, at), choice, other))
}

impl Translator<'_, '_, '_> {
    pub(super) fn construct(&mut self, operation: Operation) -> Result {
        if self.info(operation.ty).tile.is_some() {
            return self.replicate(operation);
        }
        // Spelling out a part pushes scalars too, so the whole is gathered only once all parts are there.
        self.parts.clear();
        for &id in operation.operands.0 {
            let part = self.object(id)?;
            self.parts.push(part)?;
        }
        let whole = self.begin_object(operation.ty);
        for index in 0..self.parts.len() {
            self.push_copies(self.range(self.parts[index]))?;
        }
        self.define_pushed(operation.id, whole)
    }

    pub(super) fn replicate(&mut self, operation: Operation) -> Result {
        let part = self.object(operation.operands.take::<1>()?[0])?;
        let whole = self.begin_object(operation.ty);
        let scalars = self.info(whole.ty).scalars;
        for _ in 0..scalars.checked_div(self.info(part.ty).scalars).unwrap_or(0) {
            self.push_copies(self.range(part))?;
        }
        self.define_pushed(operation.id, whole)
    }

    fn part(&self, whole: Object, indices: &[u32]) -> Result<Object> {
        indices.iter().try_fold(whole, |Object { ty, first }, &index| {
            let part = match self.info(ty).kind {
                Kind::Vector { element, len } | Kind::Matrix { element, len } | Kind::Array { element, len, .. } => {
                    (index < len).then(|| Object { ty: element, first: first + index * self.info(element).scalars })
                }
                Kind::Struct(members) => members.get(index).map(|member| Object {
                    ty: self.members[member].ty,
                    first: first + self.members[member].first_scalar,
                }),
                _ => None,
            };
            Ok(part.ok_or(Cause::Invalid("a composite has no part with this index"))?)
        })
    }

    /// Defines the result as the scalars of `object`.
    fn alias(&mut self, operation: Operation, object: Object) -> Result {
        require(self.info(object.ty).scalars == self.info(operation.ty).scalars, WRONG_RESULT)?;
        self.define_object(operation.id, Object { ty: operation.ty, ..object })
    }

    pub(super) fn extract(&mut self, operation: Operation) -> Result {
        let ([whole], indices) = operation.operands.split()?;
        let whole = self.object(whole)?;
        self.alias(operation, self.part(whole, indices.0)?)
    }

    pub(super) fn insert(&mut self, operation: Operation) -> Result {
        let ([new, whole], indices) = operation.operands.split()?;
        let (new, whole) = (self.object(new)?, self.object(whole)?);
        let (old, new, whole) = (self.range(self.part(whole, indices.0)?), self.range(new), self.range(whole));
        require(old.len() == new.len(), MISMATCH)?;
        let result = self.begin_object(operation.ty);
        [whole.start..old.start, new, old.end..whole.end].into_iter().try_for_each(|range| self.push_copies(range))?;
        self.define_pushed(operation.id, result)
    }

    pub(super) fn copy_object(&mut self, operation: Operation) -> Result {
        let [source] = operation.operands.take()?;
        match self.ids.get(source) {
            same @ (Definition::Variable(_) | Definition::Pointer(_)) => self.ids.define(operation.id, same),
            _ => self.object(source).and_then(|object| self.alias(operation, object)),
        }
    }

    pub(super) fn shuffle_vectors(&mut self, operation: Operation) -> Result {
        const UNDEFINED: u32 = u32::MAX;
        let ([first, second], indices) = operation.operands.split()?;
        let ((first, _), (second, _)) = (self.any_numbers(first)?, self.any_numbers(second)?);
        let result = self.begin_object(operation.ty);
        for &index in indices.0 {
            let component = match index {
                UNDEFINED => Some(self.b.undef(self.b.ty(first[0]))),
                _ => first.iter().chain(second.iter()).nth(index as usize).copied(),
            };
            self.scalars.push(component.ok_or(Cause::Invalid("the vectors have no component with this index"))?)?;
        }
        self.define_pushed(operation.id, result)
    }

    pub(super) fn index_vector(&mut self, operation: Operation) -> Result {
        let b = self.b;
        let ([vector, second], rest) = operation.operands.split()?;
        let (vector, number) = self.any_numbers(vector)?;
        if operation.op == Op::VectorExtractDynamic {
            let index = self.amount(second, Type::B32)?;
            return self.define(operation, &[choose(b, &vector, index)]);
        }
        let (new, index) = (self.scalar(second, number)?, self.amount(rest.take::<1>()?[0], Type::B32)?);
        require(b.ty(new) == b.ty(vector[0]), MISMATCH)?;
        let result: Numbers =
            (0u32..).zip(vector.iter()).map(|(at, &old)| b.select(b.eq(index, at), new, old)).collect();
        self.define(operation, &result)
    }

    pub(super) fn select(&mut self, operation: Operation) -> Result {
        let [conditions, chosen, other] = operation.operands.take()?;
        let conditions = self.numbers(conditions, Number::Bool)?;
        let (chosen, other) = (self.scalars_as(chosen, operation.ty)?, self.scalars_as(other, operation.ty)?);
        require(conditions.len() == 1 || conditions.len() == chosen.len(), MISMATCH)?;
        let result = self.begin_object(operation.ty);
        for (&condition, (chosen, other)) in conditions.iter().cycle().zip(chosen.zip(other)) {
            self.scalars.push(self.b.select(condition, self.scalars[chosen], self.scalars[other]))?;
        }
        self.define_pushed(operation.id, result)
    }
}
