//! Integer operations. Sources are widened by their own type, so nothing overflows before the destination.

use super::Value;
use crate::isa::{Function, Instruction, Opcode, Type};

/// The result, and the second one that some operations have.
#[inline]
pub(super) fn evaluate(instruction: &Instruction, bits: [u64; 3], accumulator: u64, chosen: bool) -> (Value, u64) {
    let opcode = instruction.opcode;
    let [a, b, c] = std::array::from_fn(|index| {
        let source = &instruction.operands[index];
        let value = source.ty.widen(bits[index]);
        let value = if source.absolute { value.abs() } else { value };
        match source.negate {
            true if opcode.is_logic() => !value,
            true => -value,
            false => value,
        }
    });
    let ty = instruction.operands[0].ty;
    let holds = |left: i128, right| instruction.condition.map_or(chosen, |condition| condition.holds(left, right));
    let shift = b as u32 & if ty.bytes() == 8 || instruction.destination.ty.bytes() == 8 { 63 } else { 31 };
    let unsigned = |bytes: usize| a & ((1 << (8 * bytes)) - 1);
    let found = |position: u32| if position == 32 { -1 } else { i128::from(position) };
    let mut second = 0;
    let result = match opcode {
        Opcode::Cmp | Opcode::Cmpn => return (Value::Truth(holds(a, b)), 0),
        Opcode::Sel => {
            if holds(a, b) {
                a
            } else {
                b
            }
        }
        Opcode::Csel => {
            if holds(c, 0) {
                a
            } else {
                b
            }
        }
        Opcode::Not => !a,
        Opcode::And => a & b,
        Opcode::Or => a | b,
        Opcode::Xor => a ^ b,
        Opcode::Shl => a << shift,
        Opcode::Shr => unsigned(ty.bytes().max(instruction.execution_bytes().min(4))) >> shift,
        Opcode::Asr => a >> shift,
        Opcode::Rol | Opcode::Ror => {
            let (value, width) = (unsigned(ty.bytes()), 8 * ty.bytes() as i128);
            let left = if opcode == Opcode::Rol { b } else { -b }.rem_euclid(width);
            (value << left | value >> (width - left)) & ((1 << width) - 1)
        }
        Opcode::Add => a + b,
        Opcode::Avg => (a + b + 1) >> 1,
        Opcode::Mul => a * b,
        Opcode::Mad => a + b * c,
        Opcode::Mac => a.wrapping_mul(b).wrapping_add((accumulator as i64).into()),
        Opcode::Mach => {
            // A `mul` has left the product with the low word of the second source.
            let product = accumulator.wrapping_add(((a * (b >> 16)) << 16) as u64);
            second = product;
            // Without accumulator writes, it is what Gen11 calls `macl`.
            let low = instruction.gen11 && !instruction.writes_accumulator;
            instruction.destination.ty.widen(if low { product } else { product >> 32 })
        }
        Opcode::Addc | Opcode::Subb => {
            let (a, b) = (unsigned(4), i128::from(b as u32));
            let result = if opcode == Opcode::Addc { a + b } else { a - b };
            second = u64::from(result >> 32 != 0);
            result
        }
        Opcode::Lzd => (a as u32).leading_zeros().into(),
        Opcode::Fbh => found((if a < 0 { !a } else { a } as u32).leading_zeros()),
        Opcode::Fbl => found((a as u32).trailing_zeros()),
        Opcode::Cbit => unsigned(ty.bytes()).count_ones().into(),
        Opcode::Bfrev => (a as u32).reverse_bits().into(),
        Opcode::Bfi1 => ((1 << (a & 31)) - 1) << (b & 31),
        Opcode::Bfi2 => b << (a as u32).trailing_zeros() & a | c & !a,
        Opcode::Bfe => {
            let (width, ty) = (a & 31, instruction.destination.ty);
            let bits = ty.widen(c as u64) >> (b & 31) & ((1 << width) - 1);
            if ty == Type::D && width > 0 { bits << (128 - width) >> (128 - width) } else { bits }
        }
        Opcode::Math => {
            let extreme = ty.clamp(if a < 0 { i128::MIN } else { i128::MAX });
            let remainder = a.checked_rem(b).unwrap_or(extreme);
            second = remainder as u64;
            if instruction.function == Some(Function::Remainder) {
                remainder
            } else {
                a.checked_div(b).unwrap_or(extreme)
            }
        }
        _ => a,
    };
    (Value::Integer(result), second)
}
