//! Offsets whose differences between lanes are constants, as when a tile's row and column are cut from an id.

use core::array::from_fn;

use super::Vectoriser;
use super::listed::Listed;
use super::periodic::Periodic;
use crate::ir::uniformity::{Shape, low_zeros};
use crate::ir::{Builder, Inst, Op, Type, Value, evaluate};

/// How many instructions of an expression are followed. It also bounds the recursion here.
const MAX_VISITS: u32 = 96;
const MAX_LANES: usize = 32;
/// Pitches and offsets are usually multiples of the fields that are cut from them, up to this many bits.
const MAX_PRESUMED_ZEROS: u32 = 8;

struct Search {
    visits: u32,
    /// The bits that must be zero for the pattern to hold. `None` where nothing may be presumed.
    presumed: Option<Value>,
}

/// Each lane has `start` plus its own addend, wrapping.
#[derive(Clone, Copy)]
struct Pattern {
    start: Value,
    addends: [u32; MAX_LANES],
    /// Low bits of `start` that are zero.
    zeros: u8,
    /// High bits that may be wrong, because a sum that may have wrapped was shifted down. Scaling shifts them out.
    doubtful: u8,
}

impl Pattern {
    fn new(b: &Builder, start: Value, zeros: u8, doubtful: u8, addend: impl Fn(usize) -> u32) -> Self {
        // A known start goes into the addends, where it cannot carry.
        match b.as_constant(start) {
            Some(known) => {
                let addends = from_fn(|lane| addend(lane).wrapping_add(known as u32));
                Self { start: b.u32(0), addends, zeros: 32, doubtful }
            }
            None => Self { start, addends: from_fn(addend), zeros, doubtful },
        }
    }

    fn addend_bits(&self) -> u32 {
        self.addends.iter().fold(0, |bits, addend| bits | addend)
    }

    /// Whether the addends lie in the low `bits`.
    fn is_below(&self, bits: u8) -> bool {
        u64::from(self.addend_bits()) >> bits == 0
    }

    /// The value, if all lanes have one.
    fn shared(&self, b: &Builder) -> Option<Value> {
        let first = self.addends[0];
        (self.doubtful == 0 && self.addends.iter().all(|&addend| addend == first)).then(|| b.add(self.start, first))
    }
}

impl Vectoriser<'_, '_> {
    /// Unless it `may_presume`, the pattern always holds.
    fn whole_pattern(&mut self, offset: Value, may_presume: bool) -> Option<(Pattern, Value)> {
        let (b, mut search) = (self.b, Search { visits: MAX_VISITS, presumed: may_presume.then(|| self.b.u32(0)) });
        let found = self.pattern(offset, &mut search).filter(|found| found.doubtful == 0)?;
        Some((found, search.presumed.map_or(b.bool(true), |bits| b.eq(bits, 0))))
    }

    /// The pattern of an offset at which `span` bytes are loaded.
    pub(super) fn listed_pattern(&mut self, offset: Value, may_presume: bool, span: i32) -> Option<Listed> {
        let (mut found, holds) = self.whole_pattern(offset, may_presume)?;
        Listed::new(self.b, self.target, found.start, &mut found.addends[..self.walk.lanes as usize], span, holds)
    }

    /// The pattern of an offset, if it repeats every four lanes.
    pub(super) fn fixed_pattern(&mut self, offset: Value, may_presume: bool) -> Option<Periodic> {
        let (b, (found, holds)) = (self.b, self.whole_pattern(offset, may_presume)?);
        let past_first = |lane: usize| i64::from(found.addends[lane].wrapping_sub(found.addends[0]));
        let (ahead, step): ([i64; 4], _) = (from_fn(past_first), past_first(4));
        let repeats = |lane: usize| past_first(lane) == ahead[lane % 4] + step * (lane / 4) as i64;
        (0..self.walk.lanes as usize).all(repeats).then_some(())?;
        Periodic::fixed(b, b.add(found.start, found.addends[0]), ahead, step, holds)
    }

    fn pattern(&mut self, old: Value, search: &mut Search) -> Option<Pattern> {
        let (b, inst, lanes) = (self.b, self.source[old], self.walk.lanes as usize);
        search.visits = search.visits.checked_sub(1)?;
        let zeros = self.uniformity.first_zeros(old);
        let ramp = |stride: i32| move |lane: usize| ((lane % lanes) as u32).wrapping_mul(stride as u32);
        match self.shape(old) {
            _ if inst.ty != Type::B32 => None,
            _ if inst.op == Op::LaneIndex => Some(Pattern::new(b, b.u32(0), zeros, 0, ramp(1))),
            Shape::Uniform => Some(Pattern::new(b, self.lanes(old), zeros, 0, ramp(0))),
            // The addends of a sum may keep clear of bits that the first lane's value has.
            Shape::Affine(stride) if self.walk.rows() == 1 && (inst.op != Op::Add || !inst.args[1].is_constant()) => {
                Some(Pattern::new(b, self.row_start(old, 0), zeros, 0, ramp(stride)))
            }
            _ if inst.op.is_arithmetic() && inst.operands().len() == 2 => {
                let (x, y) = (self.pattern(inst.args[0], search)?, self.pattern(inst.args[1], search)?);
                self.combine_patterns(&inst, &x, &y).or_else(|| self.presume_aligned(&inst, &x, &y, search))
            }
            _ => None,
        }
    }

    /// Cuts a field as though the start were positive, and aligned enough not to reach into the addends' part of it.
    fn presume_aligned(&self, inst: &Inst, x: &Pattern, y: &Pattern, search: &mut Search) -> Option<Pattern> {
        let (b, addend_width) = (self.b, u32::BITS - x.addend_bits().leading_zeros());
        let width = match (inst.op, self.source.constant(inst.args[1])?) {
            (Op::UShr | Op::SShr, by @ ..32) => by as u32,
            (Op::And, bits) => u64::BITS - bits.leading_zeros(),
            _ => return None,
        };
        let zeros = Some(width.min(addend_width)).filter(|&zeros| zeros <= MAX_PRESUMED_ZEROS)?;
        let mut found = self.combine_patterns(inst, &Pattern { zeros: zeros as u8, ..*x }, y)?;
        if x.doubtful == 0 && x.is_below(30) {
            found.doubtful = 0;
        }
        search.presumed = Some(b.or(search.presumed?, b.and(x.start, 3 << 30 | ((1u32 << zeros) - 1))));
        Some(found)
    }

    fn combine_patterns(&self, inst: &Inst, x: &Pattern, y: &Pattern) -> Option<Pattern> {
        let (b, constant) = (self.b, self.source.constant(inst.args[1]).map(|bits| bits as u32));
        let apply = |x: u32, y: u32| evaluate(inst, Type::B32, [x.into(), y.into(), 0]) as u32;
        let on_starts = |y: Value| b.emit(Inst { args: [x.start, y, Value::NONE, Value::NONE], ..*inst });
        let both = |lane: usize| apply(x.addends[lane], y.addends[lane]);
        let (zeros, doubtful) = (x.zeros.min(y.zeros), x.doubtful.max(y.doubtful));
        let constant_zeros = constant.map_or(0, |bits| bits.trailing_zeros() as u8);
        let scaled_zeros = |zeros| low_zeros(self.source, inst, [zeros, constant_zeros]);
        Some(match (inst.op, constant) {
            _ if (zeros, doubtful) == (32, 0) => Pattern::new(b, b.u32(0), zeros, 0, both),
            (Op::Add | Op::Sub, _) => Pattern::new(b, on_starts(y.start), zeros, doubtful, both),
            (Op::Mul, Some(by)) | (Op::Shl, Some(by @ ..32)) => Pattern::new(
                b,
                on_starts(b.u32(by)),
                scaled_zeros(x.zeros),
                doubtful.saturating_sub(scaled_zeros(0)),
                both,
            ),
            // No carry may come out of the bits that are dropped.
            (Op::UShr | Op::SShr, Some(by @ ..32))
                if x.is_below(x.zeros) || u32::from(x.zeros).max(x.addend_bits().trailing_zeros()) >= by =>
            {
                let is_exact = doubtful == 0 && x.is_below(x.zeros.min(31));
                let doubtful = if is_exact { 0 } else { 32.min(doubtful + by as u8) };
                Pattern::new(b, on_starts(b.u32(by)), x.zeros.saturating_sub(by as u8), doubtful, both)
            }
            (Op::And, Some(bits)) if x.is_below(x.zeros) || u64::from(bits) >> x.zeros == 0 => {
                let start = if u64::from(bits) >> x.zeros == 0 { b.u32(0) } else { on_starts(b.u32(bits)) };
                let doubtful = if u32::from(doubtful) <= bits.leading_zeros() { 0 } else { doubtful };
                Pattern::new(b, start, scaled_zeros(x.zeros), doubtful, both)
            }
            (Op::And | Op::Or | Op::Xor, _) if x.is_below(zeros) && y.is_below(zeros) => {
                Pattern::new(b, on_starts(y.start), zeros, doubtful, both)
            }
            _ => {
                let shared = b.emit(Inst { args: [x.shared(b)?, y.shared(b)?, Value::NONE, Value::NONE], ..*inst });
                Pattern::new(b, shared, 0, 0, |_| 0)
            }
        })
    }
}
