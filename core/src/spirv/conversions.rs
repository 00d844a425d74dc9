//! Conversions between numbers, and of their bits.

use spirv::Op as Spv;

use super::decorations::Qualifiers;
use super::dispatch::Operation;
use super::error::{Cause, Result, require};
use super::math::{FloatFormat, Math};
use super::translator::Translator;
use super::types::{Kind, Number, TypeId};
use super::values::{Numbers, WRONG_RESULT};
use crate::ir::{Builder, Flags, Inst, Op, Type, Value};

/// Cuts a value into narrower ones, lowest first.
pub(super) fn split(b: &Builder, whole: Value, width: Type) -> Numbers {
    match b.ty(whole).bits() / width.bits() {
        2 if width == Type::B32 => b.halves(whole).into_iter().collect(),
        parts => (0..parts).map(|at| b.resize(b.ushr(whole, at * width.bits()), width, false)).collect(),
    }
}

/// The inverse of [`split`].
pub(super) fn join(b: &Builder, parts: &[Value], width: Type) -> Value {
    let bits = b.ty(parts[0]).bits();
    match *parts {
        [low, high] if bits == 32 => b.join(low, high),
        _ => (1u32..).zip(&parts[1..]).fold(b.resize(parts[0], width, false), |low, (at, &part)| {
            b.or(low, b.shl(b.resize(part, width, false), at * bits))
        }),
    }
}

fn quantize_to_half(math: Math, x: Value) -> Value {
    let b = math.b;
    let half = b.convert(Op::ToHalf, Type::B32, math.resize(x, Type::B32));
    let is_denormal = b.eq(b.and(half, FloatFormat::of(Type::B16).exponent_mask()), 0);
    let flushed = b.select(is_denormal, b.and(half, Type::B16.sign_bit()), half);
    b.convert(Op::FromHalf, Type::B32, flushed)
}

impl Translator<'_, '_, '_> {
    pub(super) fn convert(&mut self, operation: Operation) -> Result {
        use Number::{Float, Integer};
        let (b, math) = (self.b, self.math(operation));
        let (from, to, op) = match operation.op {
            Spv::ConvertFToU => (Float, Integer, Op::FToU),
            Spv::ConvertFToS => (Float, Integer, Op::FToS),
            Spv::ConvertSToF => (Integer, Float, Op::SToF),
            Spv::ConvertUToF => (Integer, Float, Op::UToF),
            Spv::UConvert => (Integer, Integer, Op::ZeroExtend),
            Spv::SConvert => (Integer, Integer, Op::SignExtend),
            Spv::FConvert => (Float, Float, Op::FToF),
            Spv::QuantizeToF16 => return self.componentwise(operation, Float, &|[x]| quantize_to_half(math, x)),
            Spv::Bitcast | Spv::ConvertPtrToU | Spv::ConvertUToPtr => return self.reinterpret(operation),
            op => return Cause::Instruction(op).into(),
        };
        let width = self.result_width_of(operation, to)?;
        let truncates = self.decorations(operation.id).qualifiers.contains(Qualifiers::TOWARD_ZERO);
        let flags = if truncates && op == Op::FToF && width == Type::B16 { Flags::TOWARD_ZERO } else { Flags::empty() };
        self.componentwise(operation, from, &|[x]| match op {
            Op::ZeroExtend | Op::SignExtend => b.resize(x, width, op == Op::SignExtend),
            Op::FToF if b.ty(x) == width => x,
            _ => b.emit(Inst::new(op, width, [x]).with_flags(flags)),
        })
    }

    /// The width of the scalars of a type whose bits may be looked at.
    fn visible_width(&self, ty: TypeId) -> Result<Type> {
        match (self.info(ty).number, self.info(ty).kind) {
            (Some((Number::Integer | Number::Float, width)), _) => Ok(width),
            (_, Kind::Pointer(pointer)) if pointer.class == spirv::StorageClass::PhysicalStorageBuffer => Ok(Type::B64),
            _ => Cause::Invalid("only numbers and physical pointers have bits to convert").into(),
        }
    }

    fn reinterpret(&mut self, operation: Operation) -> Result {
        let b = self.b;
        let source = self.object(operation.operands.take::<1>()?[0])?;
        let (from, to) = (self.visible_width(source.ty)?, self.visible_width(operation.ty)?);
        let parts: Numbers = self.scalars[self.range(source)].iter().copied().collect();
        if operation.op != Spv::Bitcast || from == to {
            return self.define(operation, &parts.map(|part| b.resize(part, to, false)));
        }
        require(parts.len() as u32 * from.bits() == self.info(operation.ty).scalars * to.bits(), WRONG_RESULT)?;
        let result = self.begin_object(operation.ty);
        for parts in parts.chunks((to.bits() / from.bits()).max(1) as usize) {
            let converted = if from > to { split(b, parts[0], to) } else { Numbers::one(join(b, parts, to)) };
            self.scalars.extend_from_slice(&converted)?;
        }
        self.define_pushed(operation.id, result)
    }
}
