//! Finds sums of the four products of two words' bytes, as quantised dot products have them, and does two at a time.

use crate::ir::{Builder, Inst, Op, Type, Value};

/// The products, and what else may be added in among them.
const MAX_TERMS: usize = 6;

/// Four bytes: `(word >> shift) & mask` in each.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Bytes {
    word: Value,
    shift: u64,
    mask: u64,
    signed: bool,
}

/// Splits `op(x, constant)`; anything else is `op(value, otherwise)`.
fn split(b: &Builder, value: Value, op: Op, otherwise: u64) -> (Value, u64) {
    let inst = b.inst(value);
    b.as_constant(inst.args[1])
        .filter(|_| inst.op == op)
        .map_or((value, otherwise), |constant| (inst.args[0], constant))
}

/// If `value` is one of some four bytes, extended: those, and which.
fn byte(b: &Builder, value: Value) -> Option<(Bytes, u64)> {
    let unsigned = |value| {
        let (shifted, mask) = split(b, value, Op::And, u32::MAX.into());
        let (word, shift) = split(b, shifted, Op::UShr, 0);
        let mask = mask & u64::from(u32::MAX.checked_shr(shift as u32)?);
        (mask <= 0xff).then_some((Bytes { word, shift: shift % 8, mask, signed: false }, shift / 8))
    };
    let (raised, 24) = split(b, value, Op::SShr, 0) else { return unsigned(value) };
    let (word, raise @ (0 | 8 | 16 | 24)) = split(b, raised, Op::Shl, 0) else { return None };
    let whole = (Bytes { word, shift: 0, mask: 0xff, signed: false }, 3 - raise / 8);
    let (bytes, which) = unsigned(word).filter(|_| raise == 24).unwrap_or(whole);
    Some((Bytes { signed: true, ..bytes }, which))
}

/// If `value` multiplies the same byte of two words: those, in a fixed order, and which.
fn product(b: &Builder, value: Value) -> Option<([Bytes; 2], u64)> {
    let inst = Some(b.inst(value)).filter(|inst| inst.op == Op::Mul)?;
    let ((x, which), (y, other)) = (byte(b, inst.args[0])?, byte(b, inst.args[1])?);
    (which == other).then_some((if x.word <= y.word { [x, y] } else { [y, x] }, which))
}

/// A quicker value for a 32-bit `Add` in vector registers, if it completes such a sum.
pub(super) fn pair_products(b: &Builder, sum: &Inst) -> Option<Value> {
    let mut terms: heapless::Vec<Value, MAX_TERMS> = sum.operands().iter().copied().collect();
    let products_of = |terms: &[Value], factors| {
        terms
            .iter()
            .filter_map(|&term| product(b, term))
            .filter(|found| found.0 == factors)
            .fold(0, |set, found| set + (1 << (4 * found.1)))
    };
    let factors = loop {
        let mut found = terms.iter().filter_map(|&term| product(b, term)).map(|(factors, _)| factors).peekable();
        let has_products = found.peek().is_some();
        if let Some(factors) = found.find(|&factors| products_of(&terms, factors) == 0x1111) {
            break factors;
        }
        let (position, &inner) =
            terms.iter().enumerate().filter(|&(_, &term)| b.inst(term).op == Op::Add).max_by_key(|&(_, term)| term)?;
        if !has_products && terms.len() > 2 {
            return None;
        }
        terms[position] = b.inst(inner).args[0];
        terms.push(b.inst(inner).args[1]).ok()?;
    };
    let spread = |bytes: Bytes, odd: u64| {
        let word = b.and(b.ushr(bytes.word, bytes.shift), bytes.mask * 0x0101_0101);
        b.emit(Inst::new(Op::SpreadBytes, Type::B32, [word]).with_imm(odd | u64::from(bytes.signed) << 1))
    };
    let [even, odd] =
        [0, 1].map(|odd| b.emit(Inst::new(Op::DotHalves, Type::B32, factors.map(|bytes| spread(bytes, odd)))));
    let others = terms.into_iter().filter(|&term| product(b, term).is_none_or(|found| found.0 != factors));
    Some(others.fold(b.add(even, odd), |sum, term| b.add(sum, term)))
}

/// A quicker value for a 32-bit `And` in vector registers, if it spreads the odd bytes of a word.
pub(super) fn odd_bytes(b: &Builder, and: &Inst) -> Option<Value> {
    let (word, shift) = split(b, and.args[0], Op::UShr, 0);
    ((shift, b.as_constant(and.args[1])?) == (8, 0x00ff_00ff))
        .then(|| b.emit(Inst::new(Op::SpreadBytes, Type::B32, [word]).with_imm(1)))
}
