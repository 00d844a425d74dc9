//! Loads whose lanes lie at any constant distances from one place, as in a block of quantised weights.

use zerocopy::IntoBytes;

use super::load::gather_quads;
use super::place::{MAX_GROUP_SPAN, MAX_WINDOW};
use crate::ir::{Builder, Inst, Op, Type, Value};
use crate::simd::Target;
use crate::simd::frame::Pointer;

/// Each lane has `start` plus its distance, provided that `holds`.
#[derive(Clone, Copy)]
pub(super) struct Listed {
    pub start: Value,
    pub holds: Value,
    /// The longest distance.
    pub reach: u32,
    /// In bytes, or in words if the lanes are picked out of whole registers.
    distances: Value,
    /// How many such registers, and their lanes.
    registers: Option<(u32, u32)>,
}

impl Listed {
    /// Each lane reads `span` bytes at `start` plus its addend.
    pub fn new(
        b: &Builder,
        target: Target,
        start: Value,
        addends: &mut [u32],
        span: i32,
        holds: Value,
    ) -> Option<Self> {
        let first = addends[0];
        let lowest = first.wrapping_add_signed(addends.iter().map(|addend| addend.wrapping_sub(first) as i32).min()?);
        addends.iter_mut().for_each(|addend| *addend = addend.wrapping_sub(lowest));
        let reach =
            *addends.iter().max().filter(|&&reach| i64::from(reach) + i64::from(MAX_GROUP_SPAN) <= MAX_WINDOW)?;
        // Reading each lane's sixteen bytes takes a load for each lane, and picking one word two steps for each register.
        let (registers, words) = (reach / target.vector_bytes() + 1, (span as u32).div_ceil(4).min(4));
        let picks = addends.iter().all(|addend| addend % 4 == 0) && 2 * registers * words <= target.lanes();
        addends.iter_mut().filter(|_| picks).for_each(|addend| *addend /= 4);
        let distances =
            b.emit(Inst::new(Op::LaneTable, Type::B32, []).with_imm(b.share_table(addends.as_bytes()).into()));
        let registers = picks.then_some((registers, target.lanes()));
        Some(Self { start: b.add(start, lowest), holds, reach, distances, registers })
    }

    /// The 32 bits at byte `word` of each lane's place. It reads up to a register past the last.
    pub fn word(&self, b: &Builder, start: Pointer, word: i32) -> Value {
        match self.registers {
            Some((registers, lanes)) => pick_words(b, start.at(word), self.distances, registers, lanes),
            None => gather_quads(b, start.with_offsets(b, self.distances), word),
        }
    }
}

/// Word `index` of a table that fills this many registers.
pub(super) fn pick_words(b: &Builder, table: Pointer, index: Value, registers: u32, lanes: u32) -> Value {
    let pick = |register: u32| {
        let words = table.at((4 * lanes * register) as i32).scaled(0).read_run(b, Type::B32);
        b.emit(Inst::new(Op::Permute, Type::B32, [words, index]))
    };
    (1..registers).fold(pick(0), |lower, register| b.select(b.slt(index, register * lanes), lower, pick(register)))
}
