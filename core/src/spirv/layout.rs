//! Where the parts of an object are in memory.

use core::ops::{Index, IndexMut};

use super::decorations::Qualifiers;
use super::error::{Cause, Result};
use super::translator::Translator;
use super::types::{Kind, Members, TypeId, TypeInfo};
use crate::ir::Type;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Layout {
    /// As the decorations say; packed where they are missing.
    Explicit,
    /// Every scalar at its natural alignment.
    Packed,
    /// As `Space::Private` asks.
    Private,
}

impl Layout {
    pub fn scalar_bytes(self, width: Type) -> u32 {
        if self == Self::Private || width == Type::Bool { width.bytes().max(4) } else { width.bytes() }
    }
}

/// A number of bytes in each layout.
#[derive(Clone, Copy)]
pub(super) struct Sizes([u32; 3]);

impl Sizes {
    pub fn all(bytes: u32) -> Self {
        Self([bytes; 3])
    }

    pub fn from_fn(bytes: impl FnMut(Layout) -> u32) -> Self {
        Self([Layout::Explicit, Layout::Packed, Layout::Private].map(bytes))
    }
}

impl Index<Layout> for Sizes {
    type Output = u32;

    fn index(&self, layout: Layout) -> &u32 {
        &self.0[layout as usize]
    }
}

impl IndexMut<Layout> for Sizes {
    fn index_mut(&mut self, layout: Layout) -> &mut u32 {
        &mut self.0[layout as usize]
    }
}

pub(super) fn align_up(offset: u32, alignment: u32) -> u32 {
    offset.checked_next_multiple_of(alignment).unwrap_or(u32::MAX)
}

/// A type in memory, with what the types around it say about it.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub ty: TypeId,
    pub layout: Layout,
    pub qualifiers: Qualifiers,
    /// The stride of the matrices in it; for the column of a row-major matrix, of its components.
    pub matrix_stride: Option<u32>,
}

impl Place {
    pub fn new(ty: TypeId, layout: Layout, qualifiers: Qualifiers) -> Self {
        Self { ty, layout, qualifiers: qualifiers & Qualifiers::INHERITED, matrix_stride: None }
    }
}

/// The parts of a vector, matrix or array.
pub(super) struct Elements {
    pub place: Place,
    pub stride: u32,
    pub len: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Leaf {
    pub width: Type,
    pub offset: u32,
    pub qualifiers: Qualifiers,
}

/// The parts of an object in order, with long arrays rolled up if that was asked for.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Leaf(Leaf),
    Repeat { len: u32, stride: u32 },
    End,
}

/// An object that the walk is inside.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    place: Place,
    offset: u32,
    next: u32,
}

/// Arrays with fewer elements are never rolled up.
pub(super) const MIN_ROLLED_LEN: u32 = 16;
/// Nor are those with fewer scalars, which may yet live in registers.
const MIN_ROLLED_SCALARS: u32 = 65;

impl Translator<'_, '_, '_> {
    pub(super) fn lay_out_struct(&mut self, members: Members, info: &mut TypeInfo) {
        for index in members.indices() {
            let mut member = self.members[index];
            let part = *self.info(member.ty);
            member.first_scalar = info.scalars;
            member.offsets = Sizes::from_fn(|layout| match (layout, member.decorations.offset) {
                (Layout::Explicit, Some(offset)) => offset,
                (Layout::Private, _) => info.sizes[layout],
                _ => align_up(info.sizes[layout], part.alignment),
            });
            let mut sizes = part.sizes;
            if let (Kind::Matrix { len, .. }, Some(stride)) = (part.kind, member.decorations.stride) {
                let row_major = member.decorations.qualifiers.contains(Qualifiers::ROW_MAJOR);
                sizes[Layout::Explicit] = stride.saturating_mul(if row_major { part.scalars / len } else { len });
            }
            info.sizes = Sizes::from_fn(|at| info.sizes[at].max(member.offsets[at].saturating_add(sizes[at])));
            info.scalars = info.scalars.saturating_add(part.scalars);
            info.alignment = info.alignment.max(part.alignment);
            self.members[index] = member;
        }
        info.sizes[Layout::Packed] = align_up(info.sizes[Layout::Packed], info.alignment);
    }

    pub(super) fn elements(&self, place: Place) -> Option<Elements> {
        let info = self.info(place.ty);
        let (element, len, stride, matrix_stride) = match info.kind {
            Kind::Vector { element, len } => (element, len, place.matrix_stride, None),
            Kind::Matrix { element, len } if place.qualifiers.contains(Qualifiers::ROW_MAJOR) => {
                (element, len, place.matrix_stride.map(|_| info.alignment), place.matrix_stride)
            }
            Kind::Matrix { element, len } => (element, len, place.matrix_stride, None),
            Kind::Array { element, len, stride } => {
                let holds_matrices = matches!(self.info(element).kind, Kind::Matrix { .. } | Kind::Array { .. });
                (element, len, stride, place.matrix_stride.filter(|_| holds_matrices))
            }
            _ => return None,
        };
        let stride = self.stride(element, place.layout, stride);
        Some(Elements { place: Place { ty: element, matrix_stride, ..place }, stride, len })
    }

    pub(super) fn stride(&self, element: TypeId, layout: Layout, decorated: Option<u32>) -> u32 {
        decorated.filter(|_| layout == Layout::Explicit).unwrap_or(self.info(element).sizes[layout])
    }

    /// A member of a struct and its offset.
    pub(super) fn member(&self, place: Place, index: u32) -> Option<(Place, u32)> {
        let info = self.info(place.ty);
        let Kind::Struct(members) = info.kind else { return None };
        let member = &self.members[members.get(index)?];
        let qualifiers = (place.qualifiers | info.qualifiers) & Qualifiers::INHERITED | member.decorations.qualifiers;
        let holds_matrices = matches!(self.info(member.ty).kind, Kind::Matrix { .. } | Kind::Array { .. });
        let matrix_stride = member.decorations.stride.filter(|_| holds_matrices && place.layout == Layout::Explicit);
        Some((Place { ty: member.ty, qualifiers, matrix_stride, ..place }, member.offsets[place.layout]))
    }

    /// Lists the scalars of an object for [`Self::leaf`], and counts them.
    pub(super) fn list_leaves(&mut self, place: Place) -> Result<usize> {
        self.spend(self.info(place.ty).scalars as usize)?;
        self.walk(place, false)?;
        Ok(self.steps.len())
    }

    /// As [`Self::list_leaves`], where only the widths matter.
    pub(super) fn list_widths(&mut self, ty: TypeId) -> Result<usize> {
        self.list_leaves(Place::new(ty, Layout::Private, Qualifiers::empty()))
    }

    pub(super) fn leaf(&self, index: usize) -> Leaf {
        match self.steps[index] {
            Step::Leaf(leaf) => leaf,
            _ => unreachable!("a list of leaves has no loops"),
        }
    }

    /// Fills `self.steps`.
    pub(super) fn walk(&mut self, place: Place, roll_up: bool) -> Result {
        self.steps.clear();
        self.frames.clear();
        self.enter_part(place, 0)?;
        while let Some(Frame { place, offset, next }) = self.frames.pop() {
            self.spend(1)?;
            let part = match self.elements(place) {
                None => self.member(place, next),
                Some(Elements { place: element, stride, len }) => {
                    let rolled = roll_up && len >= MIN_ROLLED_LEN && self.info(place.ty).scalars >= MIN_ROLLED_SCALARS;
                    if rolled {
                        self.steps.push(if next == 0 { Step::Repeat { len, stride } } else { Step::End })?;
                    }
                    (next < if rolled { 1 } else { len }).then_some((element, stride.wrapping_mul(next)))
                }
            };
            if let Some((part, within)) = part {
                self.frames.push(Frame { place, offset, next: next + 1 })?;
                self.enter_part(part, offset.wrapping_add(within))?;
            }
        }
        Ok(())
    }

    fn enter_part(&mut self, place: Place, mut offset: u32) -> Result {
        let info = self.info(place.ty);
        let widths = match (info.kind.handle_scalars(), info.number) {
            (_, Some((_, width))) if matches!(info.kind, Kind::Scalar) => &[width][..],
            (Some(scalars), _) if scalars.len() > 1 && place.layout != Layout::Private => {
                return Cause::Invalid("an image or a logical pointer is kept outside Function and Private memory")
                    .into();
            }
            (Some(scalars), _) => scalars,
            _ if info.scalars == 0 => &[],
            _ => return Ok(self.frames.push(Frame { place, offset, next: 0 })?),
        };
        for &width in widths {
            self.steps.push(Step::Leaf(Leaf { width, offset, qualifiers: place.qualifiers }))?;
            offset = offset.wrapping_add(width.bytes());
        }
        Ok(())
    }
}
