//! Where each scalar of an Input or Output variable stands, as Vulkan's "Location and Component Assignment" has it.

use spirv::{BuiltIn, ExecutionModel, StorageClass};

use super::decorations::{Decorations, Qualifiers};
use super::error::{Cause, Result};
use super::layout::{Layout, Place};
use super::translator::Translator;
use super::types::{Kind, Number, TypeId};
use crate::abi::draw::{
    CLIP_LOCATION, CULL_LOCATION, MAX_COLOUR_TARGETS, MAX_DISTANCES, MAX_VARYINGS, MAX_VERTEX_ATTRIBUTES,
};
use crate::ir::Type;

/// Several times what the locations and the built-ins come to.
pub(super) const MAX_SLOTS: usize = 1024;
const MAX_DEPTH: u32 = 64;
pub(super) const COMPONENTS: u32 = 4;

#[derive(Clone, Copy)]
pub(super) enum Port {
    /// Four times a location, plus a component. A 64-bit number takes the next word too.
    Word(u32),
    /// With the number of the scalar.
    BuiltIn(BuiltIn, u32),
    /// It lacks a decoration, which is a fault only if it is used.
    Missing,
}

/// One scalar.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    /// In `Layout::Private`.
    pub offset: u32,
    pub number: Number,
    pub width: Type,
    pub is_signed: bool,
    pub port: Port,
    /// Those of the variable, and of the members around it.
    pub qualifiers: Qualifiers,
}

pub(super) const NO_PORT: Cause = Cause::Invalid("an Input or Output variable has no Location and is no built-in");

/// What the next scalar gets.
struct Cursor {
    class: StorageClass,
    location: Option<u32>,
    built_in: Option<(BuiltIn, u32)>,
}

impl Cursor {
    fn obey(&mut self, decorations: &Decorations) {
        self.location = decorations.location.map(u32::from).or(self.location);
        self.built_in = decorations.built_in.map(|built_in| (built_in, 0));
    }
}

/// The varying that carries a clip or cull distance.
pub(super) fn distance_word(built_in: BuiltIn, index: u32) -> Result<u32> {
    if index as usize >= MAX_DISTANCES {
        return Cause::Limit("the number of clip or cull distances", MAX_DISTANCES as u32).into();
    }
    Ok(if built_in == BuiltIn::ClipDistance { CLIP_LOCATION } else { CULL_LOCATION } as u32 * COMPONENTS + index)
}

impl Translator<'_, '_, '_> {
    /// Appends the scalars of a variable to `self.slots`, at offsets from `start` on.
    pub(super) fn list_slots(&mut self, id: u32, ty: TypeId, class: StorageClass, start: u32) -> Result {
        let (decorations, mut cursor) = (*self.decorations(id), Cursor { class, location: None, built_in: None });
        cursor.obey(&decorations);
        self.list_part(Place::new(ty, Layout::Private, Qualifiers::empty()), start, decorations, &mut cursor, 0)
    }

    fn list_part(&mut self, place: Place, offset: u32, around: Decorations, cursor: &mut Cursor, depth: u32) -> Result {
        if depth > MAX_DEPTH {
            return Cause::Limit("the nesting of an Input or Output variable", MAX_DEPTH).into();
        }
        self.spend(1)?;
        let info = *self.info(place.ty);
        match (info.kind, self.elements(place)) {
            _ if info.scalars == 0 => Ok(()),
            (Kind::Scalar | Kind::Vector { .. } | Kind::Pointer(_), _) => {
                self.list_vector(place.ty, offset, around, cursor)
            }
            (_, Some(elements)) => (0..elements.len).try_for_each(|index| {
                let offset = offset.saturating_add(elements.stride.saturating_mul(index));
                self.list_part(elements.place, offset, around, cursor, depth + 1)
            }),
            (Kind::Struct(members), _) => members.indices().try_for_each(|index| {
                let member = self.members[index];
                cursor.obey(&member.decorations);
                let qualifiers = around.qualifiers | member.decorations.qualifiers;
                let (place, offset) = (Place { ty: member.ty, ..place }, offset + member.offsets[Layout::Private]);
                self.list_part(place, offset, Decorations { qualifiers, ..member.decorations }, cursor, depth + 1)
            }),
            _ => Cause::Invalid("an Input or Output variable holds other than numbers").into(),
        }
    }

    fn list_vector(&mut self, ty: TypeId, offset: u32, around: Decorations, cursor: &mut Cursor) -> Result {
        let info = *self.info(ty);
        // A device address passes as a number.
        let (number, width) = info.number.unwrap_or((Number::Integer, Type::B64));
        let bytes = Layout::Private.scalar_bytes(width);
        let (first, words) = (u32::from(around.component.unwrap_or(0)), bytes / Type::B32.bytes());
        let start = cursor.location.filter(|_| cursor.built_in.is_none());
        if let Some(start) = start {
            let (end, (what, most)) = (start + (first + info.scalars * words).div_ceil(COMPONENTS), self.limit(cursor));
            if end as usize > most {
                return Cause::Limit(what, most as u32).into();
            }
            cursor.location = Some(end);
        }
        for index in 0..info.scalars {
            if self.slots.len() == MAX_SLOTS {
                return Cause::Limit("the number of scalars in Input and Output variables", MAX_SLOTS as u32).into();
            }
            let port = match (&mut cursor.built_in, start) {
                (Some((built_in, next)), _) => Port::BuiltIn(*built_in, core::mem::replace(next, *next + 1)),
                (_, Some(start)) => Port::Word(start * COMPONENTS + first + index * words),
                _ => Port::Missing,
            };
            let (offset, is_signed, qualifiers) = (offset + index * bytes, info.is_signed, around.qualifiers);
            self.slots.push(Slot { offset, number, width, is_signed, port, qualifiers })?;
        }
        Ok(())
    }

    fn limit(&self, cursor: &Cursor) -> (&'static str, usize) {
        match (self.options.model, cursor.class) {
            (ExecutionModel::Vertex, StorageClass::Input) => {
                ("the number of vertex input locations", MAX_VERTEX_ATTRIBUTES)
            }
            (ExecutionModel::Fragment, StorageClass::Output) => {
                ("the number of colour output locations", MAX_COLOUR_TARGETS)
            }
            _ => ("the number of locations between stages", MAX_VARYINGS),
        }
    }
}
