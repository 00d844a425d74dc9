//! The decorations that change what a shader does.

use spirv::{BuiltIn, Decoration, ExecutionModel, FPFastMathMode, FPRoundingMode, Op};

use super::error::{Cause, Result};
use super::reader::{Instruction, Operands};
use super::translator::Translator;

bitflags::bitflags! {
    /// The decorations that need no number.
    #[derive(Clone, Copy, Default, PartialEq, Eq)]
    pub(super) struct Qualifiers: u16 {
        const BLOCK = 1;
        const BUFFER_BLOCK = 2;
        const ROW_MAJOR = 4;
        /// Or coherent.
        const VOLATILE = 8;
        const NON_WRITABLE = 16;
        const RESTRICT = 32;
        const EXACT = 64;
        const TOWARD_ZERO = 128;
        const FLAT = 1 << 8;
        const NO_PERSPECTIVE = 1 << 9;
        const CENTROID = 1 << 10;
        const SAMPLE = 1 << 11;
        const INVARIANT = 1 << 12;
        /// `Index 1`
        const SECOND_SOURCE = 1 << 13;

        /// Those that hold for all that an object contains.
        const INHERITED = Self::VOLATILE.bits() | Self::NON_WRITABLE.bits() | Self::RESTRICT.bits();
        const CONSTANT = Self::NON_WRITABLE.bits() | Self::RESTRICT.bits();
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Decorations {
    pub qualifiers: Qualifiers,
    pub built_in: Option<BuiltIn>,
    pub spec_id: Option<u32>,
    pub set: Option<u32>,
    pub binding: Option<u32>,
    pub offset: Option<u32>,
    /// Of an array or a pointer; on a member, of its matrices.
    pub stride: Option<u32>,
    /// These two saturate.
    pub location: Option<u8>,
    pub component: Option<u8>,
}

/// An id's own decorations head a chain of those of its members.
#[derive(Clone, Copy, Default)]
pub(super) struct Decorated {
    pub decorations: Decorations,
    pub member: u32,
    /// 0 ends the chain.
    pub next: u32,
}

impl Decorations {
    fn parse(operands: Operands, on_member: bool) -> Result<Option<Self>> {
        let ([decoration], rest) = operands.split()?;
        let number = || rest.take().map(|[number]| number);
        let small = || number().map(|number| u8::try_from(number).unwrap_or(u8::MAX));
        let mut parsed = Self::default();
        match Decoration::from_u32(decoration) {
            Some(Decoration::BuiltIn) => parsed.built_in = BuiltIn::from_u32(number()?),
            Some(Decoration::SpecId) => parsed.spec_id = Some(number()?),
            Some(Decoration::DescriptorSet) => parsed.set = Some(number()?),
            Some(Decoration::Binding) => parsed.binding = Some(number()?),
            Some(Decoration::Offset) => parsed.offset = Some(number()?),
            Some(Decoration::ArrayStride) if !on_member => parsed.stride = Some(number()?),
            Some(Decoration::MatrixStride) => parsed.stride = Some(number()?),
            Some(Decoration::Location) => parsed.location = Some(small()?),
            Some(Decoration::Component) => parsed.component = Some(small()?),
            Some(Decoration::Index) => parsed.qualifiers.set(Qualifiers::SECOND_SOURCE, number()? != 0),
            Some(Decoration::Flat) => parsed.qualifiers = Qualifiers::FLAT,
            Some(Decoration::NoPerspective) => parsed.qualifiers = Qualifiers::NO_PERSPECTIVE,
            Some(Decoration::Centroid) => parsed.qualifiers = Qualifiers::CENTROID,
            Some(Decoration::Sample) => parsed.qualifiers = Qualifiers::SAMPLE,
            Some(Decoration::Invariant) => parsed.qualifiers = Qualifiers::INVARIANT,
            Some(Decoration::Block) => parsed.qualifiers = Qualifiers::BLOCK,
            Some(Decoration::BufferBlock) => parsed.qualifiers = Qualifiers::BUFFER_BLOCK,
            Some(Decoration::RowMajor) => parsed.qualifiers = Qualifiers::ROW_MAJOR,
            Some(Decoration::Volatile | Decoration::Coherent) => parsed.qualifiers = Qualifiers::VOLATILE,
            Some(Decoration::NonWritable) => parsed.qualifiers = Qualifiers::NON_WRITABLE,
            Some(Decoration::Restrict) => parsed.qualifiers = Qualifiers::RESTRICT,
            Some(Decoration::NoContraction) => parsed.qualifiers = Qualifiers::EXACT,
            Some(Decoration::FPFastMathMode) => {
                // Arithmetic that is not exact fuses, drops the sign of zero, and refines estimates that must be finite.
                use FPFastMathMode as Mode;
                let relaxed = Mode::ALLOW_CONTRACT | Mode::ALLOW_RECIP | Mode::NSZ | Mode::NOT_NAN | Mode::NOT_INF;
                parsed.qualifiers.set(Qualifiers::EXACT, number()? & relaxed.bits() != relaxed.bits());
            }
            Some(Decoration::FPRoundingMode) => match FPRoundingMode::from_u32(number()?) {
                Some(FPRoundingMode::RTE) => {}
                Some(FPRoundingMode::RTZ) => parsed.qualifiers = Qualifiers::TOWARD_ZERO,
                _ => return Cause::Unsupported("a rounding mode other than RTE and RTZ").into(),
            },
            _ => return Ok(None),
        }
        Ok(Some(parsed))
    }

    pub fn merge(&mut self, other: Self) {
        self.qualifiers |= other.qualifiers;
        self.built_in = other.built_in.or(self.built_in);
        self.spec_id = other.spec_id.or(self.spec_id);
        self.set = other.set.or(self.set);
        self.binding = other.binding.or(self.binding);
        self.offset = other.offset.or(self.offset);
        self.stride = other.stride.or(self.stride);
        self.location = other.location.or(self.location);
        self.component = other.component.or(self.component);
    }
}

impl Translator<'_, '_, '_> {
    #[inline]
    pub(super) fn decorations(&self, id: u32) -> &Decorations {
        &self.decorated[self.ids.entry(id).decorations as usize].decorations
    }

    pub(super) fn annotate(&mut self, Instruction { op, operands }: Instruction) -> Result {
        let ([target], rest) = operands.split()?;
        let group = *self.decorations(target);
        match op {
            Op::Decorate => Decorations::parse(rest, false)?.map_or(Ok(()), |new| self.decorate(target, None, new)),
            Op::MemberDecorate => {
                let ([member], rest) = rest.split()?;
                Decorations::parse(rest, true)?.map_or(Ok(()), |new| self.decorate(target, Some(member), new))
            }
            Op::GroupDecorate => rest.0.iter().try_for_each(|&target| self.decorate(target, None, group)),
            _ => rest.0.as_chunks().0.iter().try_for_each(|&[id, member]| self.decorate(id, Some(member), group)),
        }
    }

    fn decorate(&mut self, id: u32, member: Option<u32>, decorations: Decorations) -> Result {
        self.has_volatile |= decorations.qualifiers.contains(Qualifiers::VOLATILE);
        self.entry.is_exact |=
            decorations.qualifiers.contains(Qualifiers::INVARIANT) && self.options.model == ExecutionModel::Vertex;
        let entry = self.ids.entry_mut(id)?;
        if entry.decorations == 0 {
            entry.decorations = self.decorated.len() as u32;
            self.decorated.push(Decorated::default())?;
        }
        let end = self.decorated.len() as u32;
        let head = &mut self.decorated[entry.decorations as usize];
        match member {
            None => head.decorations.merge(decorations),
            Some(member) => {
                let next = core::mem::replace(&mut head.next, end);
                self.decorated.push(Decorated { decorations, member, next })?;
            }
        }
        Ok(())
    }
}
