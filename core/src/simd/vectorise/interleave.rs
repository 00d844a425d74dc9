//! Arrays of structures on a target whose shuffles have one source: whole registers, sorted by masked permutes.
//!
//! A register's worth of structures of `n` words fills `n` registers in memory, the *rows*. The shader wants `n`
//! *columns*, each with one word of every structure.

use super::Vectoriser;
use crate::ir::{Inst, Op, Type, Value};
use crate::simd::frame::Pointer;

const LANES: u32 = 16;
const LINE_BYTES: i32 = 4 * LANES as i32;

type Registers = heapless::Vec<Value, { LANES as usize }>;

/// The words in a structure of `stride` bytes, if permuting them is quicker than gathering or scattering.
pub(super) fn permutable_words(stride: i32) -> Option<u32> {
    matches!(stride, 4 | 8 | 12 | 16 | 20 | 24 | 28 | 32 | 64).then_some(stride as u32 / 4)
}

impl Vectoriser<'_, '_> {
    /// Word number `word` after the start of each lane's structure.
    pub(super) fn read_column(&self, start: Pointer, words: u32, word: u32) -> Value {
        let (column, start) = (word % words, start.at(4 * (word - word % words) as i32).scaled(words as i32));
        let rows: Registers =
            (0..words as i32).map(|row| start.at(row * LINE_BYTES).read_run(self.b, Type::B32)).collect();
        if !words.is_power_of_two() {
            return self.pick_lanes(&rows, |lane| lane * words + column);
        }
        let each = LANES / words;
        self.pick_lanes(&[self.exchange(rows, column)], |lane| lane % each * words + lane / each)
    }

    pub(super) fn write_columns(&self, to: Pointer, columns: &[Value]) {
        let words = columns.len() as u32;
        let by_row = |&column: &Value| self.pick_lanes(&[column], |lane| lane % words * (LANES / words) + lane / words);
        for row in 0..words {
            let content = if words.is_power_of_two() {
                self.exchange(columns.iter().map(by_row).collect(), row)
            } else {
                self.pick_lanes(columns, |lane| (row * LANES + lane) % words * LANES + (row * LANES + lane) / words)
            };
            to.at(row as i32 * LINE_BYTES).scaled(words as i32).write_run(
                self.b,
                Type::B32,
                content,
                self.b.bool(true),
            );
        }
    }

    /// Register number `wanted`, once each bit of a register's number has changed places with that bit of a lane's.
    fn exchange(&self, mut registers: Registers, wanted: u32) -> Value {
        for bit in (0..registers.len().ilog2()).map(|position| 1 << position) {
            let (own, arrives) = (usize::from(wanted & bit != 0), self.lanes_where(|lane| (lane ^ wanted) & bit != 0));
            let merge = |pair: &[Value]| self.b.select(arrives, self.swap_lanes(pair[1 - own], bit), pair[own]);
            registers = registers.chunks(2).map(merge).collect();
        }
        registers[0]
    }

    /// Each lane takes the word that `pick` names, counting through all the registers.
    fn pick_lanes(&self, registers: &[Value], pick: impl Fn(u32) -> u32) -> Value {
        let b = self.b;
        if (0..LANES).all(|lane| pick(lane) == lane) {
            return registers[0];
        }
        let order = (0..LANES).fold(0, |order, lane| order | u64::from(pick(lane) % LANES) << (4 * lane));
        let order = b.emit(Inst::new(Op::LanePattern, Type::B32, []).with_imm(order));
        let permuted = |words| b.emit(Inst::new(Op::Permute, Type::B32, [words, order]));
        (1..).zip(&registers[1..]).fold(permuted(registers[0]), |so_far, (number, &words)| {
            b.select(self.lanes_where(|lane| pick(lane) / LANES == number), permuted(words), so_far)
        })
    }

    fn lanes_where(&self, holds: impl Fn(u32) -> bool) -> Value {
        let lanes = (0..LANES).fold(0, |lanes, lane| lanes | u64::from(holds(lane)) << lane);
        self.b.emit(Inst::new(Op::LanePattern, Type::Bool, []).with_imm(lanes))
    }
}
