//! Integer operations at every width. References compute in `i128`, and the result wraps.

use super::{Operation, Want};
use crate::case::Cases;
use crate::scalar::{I32, INTEGERS, Scalar, U32};

struct Table<'c> {
    cases: &'c mut Cases,
    scalar: Scalar,
}

impl Table<'_> {
    fn row<const N: usize, Answer: Into<Option<i128>>>(
        &mut self,
        name: &str,
        code: &'static str,
        reference: impl Fn([i128; N]) -> Answer + 'static,
    ) {
        let scalar = self.scalar;
        Operation::new(scalar, scalar, code).add(self.cases, name, move |operands| {
            reference(operands.map(|bits| scalar.integer(bits))).into().map(|value| Want::Bits(scalar.wrap(value)))
        });
    }
}

pub fn add(cases: &mut Cases) {
    for scalar in INTEGERS {
        let table = &mut Table { cases, scalar };
        any_width(table);
        if let Scalar::Signed(_) = scalar {
            signed(table);
        }
        if scalar.bits() == 32 {
            bit_fields(table);
        }
    }
    extended(&mut Table { cases, scalar: U32 });
    dot_products(&mut Table { cases, scalar: I32 });
}

/// Division by zero, and of the least value by -1, is undefined.
fn divisible(scalar: Scalar, a: i128, b: i128) -> bool {
    b != 0 && scalar.integer(scalar.wrap(a / b)) == a / b
}

fn any_width(table: &mut Table<'_>) {
    let (scalar, bits) = (table.scalar, i128::from(table.scalar.bits()));
    table.row("add", "a + b", |[a, b]| a + b);
    table.row("subtract", "a - b", |[a, b]| a - b);
    table.row("multiply", "a * b", |[a, b]| a.wrapping_mul(b));
    table.row("divide", "a / b", move |[a, b]| divisible(scalar, a, b).then(|| a / b));
    table.row("modulo", "a % b", move |[a, b]| divisible(scalar, a, b).then(|| (a % b + b) % b));
    table.row("bitwise", "(a & b) ^ (~a | c)", |[a, b, c]| (a & b) ^ (!a | c));
    table.row("shift_left", "a << (b & T(BITS - 1))", move |[a, b]| a << (b & (bits - 1)));
    table.row("shift_right", "a >> (b & T(BITS - 1))", move |[a, b]| a >> (b & (bits - 1)));
    table.row("shift_by_uint", "a >> (uint(b) % BITS)", move |[a, b]| a >> (b & (bits - 1)));
    table.row("min", "min(a, b)", |[a, b]| a.min(b));
    table.row("max", "max(a, b)", |[a, b]| a.max(b));
    table.row("clamp", "clamp(a, b, c)", |[a, b, c]| (b <= c).then(|| a.clamp(b, c)));
    table.row("select", "a < b ? c : -c", |[a, b, c]| if a < b { c } else { -c });
    table.row("compare", COMPARISONS, |[a, b]| comparisons(a, b));
    // The upper bits of a narrow value must not survive in a wider register.
    table.row("wrap_then_compare", "T(a + b) < T(a * c)", move |[a, b, c]| {
        let wrapped = |value| scalar.integer(scalar.wrap(value));
        i128::from(wrapped(a + b) < wrapped(a.wrapping_mul(c)))
    });
    table.row("vectors", "V3 v = V3(a, b, c) * V3(c, a, b).zxy - a; return v[uint(b) % 2u] ^ v.z;", |[a, b, c]| {
        let v = [a.wrapping_mul(b), b.wrapping_mul(c), c.wrapping_mul(a)].map(|product| product.wrapping_sub(a));
        v[(b & 1) as usize] ^ v[2]
    });
}

pub const COMPARISONS: &str =
    "int(a < b) + 2 * int(a <= b) + 4 * int(a > b) + 8 * int(a >= b) + 16 * int(a == b) + 32 * int(a != b)";

pub fn comparisons<T: PartialOrd>(a: T, b: T) -> i128 {
    flags([a < b, a <= b, a > b, a >= b, a == b, a != b])
}

pub fn flags<const N: usize>(flags: [bool; N]) -> i128 {
    flags.iter().rev().fold(0, |bits, &flag| bits << 1 | i128::from(flag))
}

fn signed(table: &mut Table<'_>) {
    let scalar = table.scalar;
    table.row("abs", "abs(a)", |[a]| a.abs());
    table.row("sign", "sign(a)", |[a]| a.signum());
    table.row("remainder", "srem(a, b)", move |[a, b]| divisible(scalar, a, b).then(|| a % b));
}

fn bit_fields(table: &mut Table<'_>) {
    let signed = table.scalar == I32;
    let field =
        |offset: i128, width: i128| Some((offset & 63, width & 63)).filter(|(offset, width)| offset + width <= 32);
    table.row("bit_count", "bitCount(a)", |[a]| i128::from((a as u32).count_ones()));
    table.row("bit_reverse", "bitfieldReverse(a)", |[a]| i128::from((a as u32).reverse_bits()));
    table.row("find_lsb", "findLSB(a)", |[a]| if a == 0 { -1 } else { i128::from(a.trailing_zeros()) });
    table.row("find_msb", "findMSB(a)", |[a]| a.max(!a).checked_ilog2().map_or(-1, i128::from));
    table.row("extract", "bitfieldExtract(a, int(b) & 63, int(c) & 63)", move |[a, b, c]| {
        let (offset, width) = field(b, c)?;
        let value = a >> offset & ((1 << width) - 1);
        Some(if signed && width > 0 && value >> (width - 1) == 1 { value - (1 << width) } else { value })
    });
    table.row("insert", "bitfieldInsert(a, b, int(c) & 63, int(d) & 63)", move |[a, b, c, d]| {
        let (offset, width) = field(c, d)?;
        let mask = ((1 << width) - 1) << offset;
        Some(a & !mask | b << offset & mask)
    });
}

fn extended(table: &mut Table<'_>) {
    table.row("add_carry", "T carry, sum = uaddCarry(a, b, carry); return 2 * sum + carry;", |[a, b]| {
        2 * (a + b) + ((a + b) >> 32)
    });
    table.row("subtract_borrow", "T borrow, rest = usubBorrow(a, b, borrow); return 2 * rest + borrow;", |[a, b]| {
        2 * (a - b) + i128::from(a < b)
    });
    let halves = |[a, b]: [i128; 2]| ((a * b) >> 32) + 3 * a * b;
    table.row("multiply_extended", "T high, low; umulExtended(a, b, high, low); return high + 3 * low;", halves);
    table.scalar = I32;
    table.row("multiply_extended", "T high, low; imulExtended(a, b, high, low); return high + 3 * low;", halves);
}

fn dot_products(table: &mut Table<'_>) {
    fn dot(a: i128, left: Scalar, b: i128, right: Scalar) -> i128 {
        (0..4).map(|byte| left.integer((a >> (8 * byte)) as u64) * right.integer((b >> (8 * byte)) as u64)).sum()
    }
    let (signed, unsigned) = (Scalar::Signed(8), Scalar::Unsigned(8));
    table.row("signed_dot", "sdot(a, b, 0)", move |[a, b]| dot(a, signed, b, signed));
    table.row("unsigned_dot", "udot(a, b, 0)", move |[a, b]| dot(a, unsigned, b, unsigned));
    table.row("mixed_dot", "sudot(a, b, 0)", move |[a, b]| dot(a, signed, b, unsigned));
    table.row("saturating_dot", "sdotSat(a, b, c, 0)", move |[a, b, c]| {
        (dot(a, signed, b, signed) + c).clamp(i32::MIN.into(), i32::MAX.into())
    });
}
