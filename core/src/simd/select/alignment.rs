//! Which accesses are known to be aligned. On IMCI only those are one instruction, or an operand of another.

use core::cmp::Reverse;

use crate::abi::KERNEL_ALIGNMENT;
use crate::ir::uniformity::low_zeros;
use crate::ir::{Inst, Module, Op, Value};
use crate::simd::flow::{self, Facts};
use crate::storage::{Arena, Exhausted};

/// The zeros of an address at the start of a cache line. More tell nothing.
const LINE_ZEROS: u8 = KERNEL_ALIGNMENT.ilog2() as u8;

pub(super) struct Alignments<'a, 'w> {
    module: &'a Module<'w>,
    /// Low bits that are known to be zero.
    zeros: &'a mut [Reverse<u8>],
}

impl<'a, 'w> Alignments<'a, 'w> {
    pub fn find(module: &'a Module<'w>, arena: &mut Arena<'a>) -> Result<Self, Exhausted> {
        let mut found = Self { module, zeros: arena.slice(module.insts().len(), Reverse(LINE_ZEROS), "alignments")? };
        flow::settle(module, &mut found);
        Ok(found)
    }

    /// Whether the place of a lowered access is a multiple of `bytes`.
    pub fn is_aligned(&self, access: &Inst, bytes: u32) -> bool {
        let Reverse(zeros) = self.of(access.args[0]).max(self.of(access.args[1]));
        1 << zeros >= bytes && (access.access().displacement as u32).is_multiple_of(bytes)
    }
}

impl Facts for Alignments<'_, '_> {
    type Fact = Reverse<u8>;

    fn of(&self, value: Value) -> Reverse<u8> {
        match self.module[value].op {
            Op::Const => Reverse(LINE_ZEROS.min(self.module[value].imm.trailing_zeros() as u8)),
            Op::Undef => Reverse(0),
            _ => self.zeros[value.index()],
        }
    }

    fn table(&mut self) -> &mut [Reverse<u8>] {
        self.zeros
    }

    fn result(&self, inst: &Inst) -> Reverse<u8> {
        let [first, second, third] = [0, 1, 2].map(|position| self.of(inst.args[position]).0);
        Reverse(match inst.op {
            Op::Frame | Op::Tables | Op::LineAligned => LINE_ZEROS,
            Op::ZeroExtend | Op::SignExtend | Op::Truncate => first,
            // A window's copy starts a line.
            Op::Window | Op::UMin | Op::UMax | Op::SMin | Op::SMax => first.min(second),
            Op::Select => second.min(third),
            _ => low_zeros(self.module, inst, [first, second]).min(LINE_ZEROS),
        })
    }
}
