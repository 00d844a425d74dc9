//! The words of one line, and the fields that they set.

use super::{space_name, type_name};
use crate::abi::DescriptorTable;
use crate::ir::{Access, Builder, Flags, Inst, Op, Space, Type, Value, float_bits};

/// A word, and what is wrong with it.
pub(super) type Fault<'t> = (&'t str, &'static str);

/// Splits a line into the name that it defines, if any, and the rest of its words.
pub(super) fn split(line: &str) -> (Option<&str>, impl Iterator<Item = &str>) {
    let code = line.split([';', '#', '/']).next().unwrap_or(line).trim();
    let (name, rest) = match code.split_once('=') {
        Some((name, rest)) if name.starts_with('%') => (Some(name.trim_end()), rest),
        _ => (None, code),
    };
    (name, rest.split(|c: char| c.is_whitespace() || c == ',').filter(|word| !word.is_empty()))
}

pub(super) fn op_named(word: &str) -> Result<Op, Fault<'_>> {
    match Op::ALL.iter().find(|op| op.name() == word) {
        Some(op) if op.is_lowered() => Err((word, "is lowered code, which can be printed but not compiled again")),
        found => found.copied().ok_or((word, "is not an operation")),
    }
}

fn type_named(word: &str) -> Option<Type> {
    Type::ALL.into_iter().find(|&ty| type_name(ty) == word)
}

/// Decimal or hexadecimal, with an optional minus sign.
pub(super) fn number<T: TryFrom<i128>>(word: &str) -> Result<T, Fault<'_>> {
    let (sign, digits) = word.strip_prefix('-').map_or((1, word), |digits| (-1, digits));
    let magnitude = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16));
    let magnitude = magnitude.map_err(|_| (word, "is not a number"))?;
    T::try_from(sign * i128::from(magnitude)).map_err(|_| (word, "is out of range"))
}

/// The constant that `word` spells, or `None` if it does not look like one.
pub(super) fn constant<'t>(word: &'t str, out: &Builder) -> Result<Option<Value>, Fault<'t>> {
    let Some((ty, literal)) = word.split_once(':') else {
        return Ok(if word == "none" { Some(Value::NONE) } else { word.parse().ok().map(|truth| out.bool(truth)) });
    };
    let ty = type_named(ty).filter(|&ty| ty != Type::Void).ok_or((word, "does not start with a type"))?;
    if literal == "undef" {
        return Ok(Some(out.undef(ty)));
    }
    let is_float = !literal.contains("0x") && (literal.contains(['.', 'e']) || literal.ends_with("inf"));
    let bits = match ty {
        Type::B32 if is_float => literal.parse().ok().map(|number: f32| number.to_bits().into()),
        Type::B16 | Type::B64 if is_float => literal.parse().ok().map(|number| float_bits(ty, number)),
        _ => {
            let fits = -i128::from(ty.sign_bit())..=ty.mask().into();
            Some(number::<i128>(literal)?).filter(|integer| fits.contains(integer)).map(|integer| integer as u64)
        }
    };
    Ok(Some(out.constant(ty, bits.ok_or((word, "is not a value of its type"))?)))
}

/// Sets the field that a word other than an operand stands for.
pub(super) fn set_field<'t>(inst: &mut Inst, word: &'t str) -> Result<(), Fault<'t>> {
    if let Some((key, value)) = word.split_once('=') {
        let (access, (table, offset)) = (inst.access(), inst.binding());
        *inst = match (key, inst.op) {
            ("combine", _) => inst.with_combine(op_named(value)?),
            ("stored", _) => Inst { stored: type_named(value).ok_or((value, "is not a type"))?, ..*inst },
            ("displacement", _) if inst.is_access() => {
                inst.with_access(Access { displacement: number(value)?, ..access })
            }
            ("scale", _) if inst.is_access() => inst.with_access(Access { scale: number(value)?, ..access }),
            ("set", Op::Buffer) if value == "dynamic" => inst.with_binding(DescriptorTable::Dynamic, offset),
            // Any number past the last set is refused later, so long as it is not taken for the dynamic table.
            ("set", Op::Buffer) => inst.with_binding(DescriptorTable::Set(number::<u8>(value)?.min(0x7f)), offset),
            ("offset", Op::Buffer) => inst.with_binding(table, number(value)?),
            _ => return Err((key, "is not a field of this operation")),
        };
    } else if let Some(ty) = type_named(word) {
        inst.ty = ty;
    } else if let Some(space) =
        Space::ALL.into_iter().find(|&space| space != Space::Engine && space_name(space) == word)
    {
        inst.space = space;
    } else if let Some(flag) = Flags::from_name(word) {
        inst.flags |= flag;
    } else if !word.starts_with(|c: char| c.is_ascii_digit()) {
        return Err((word, "is not an operand, a type, a space or a flag"));
    } else if inst.is_access() || inst.op == Op::Buffer {
        return Err((word, "needs a type or the name of a field"));
    } else if matches!(inst.op, Op::Function | Op::Call | Op::FunctionAddress) {
        inst.imm = number::<u32>(word)?.into();
    } else {
        inst.imm = number(word)?;
    }
    Ok(())
}
