//! Private arrays that are small enough to stay in registers.
//!
//! They form one register, with the lanes' copies of each word side by side. An access names the first byte of such a
//! row, but a load that is not constant names its lane's own.

use super::{Selector, word};
use crate::eu::machine::{Alu, Condition, GRF, Inst, Opcode, Operand, Predicate, Ty};
use crate::ir::{Op, Value};

impl Selector<'_, '_, '_> {
    /// The write starts the register's life before any loop that carries it.
    pub(super) fn declare_private(&mut self) {
        self.private = self.registers(self.layout.private_bytes * self.layout.lanes / GRF, Ty::UD);
        self.emit(Alu::Mov, self.private.with_stride(0), [word(0)]);
        // A write may be read before it in the code, in the next round of a loop.
        self.private.reg().into_iter().for_each(|reg| self.code[reg].is_needed = true);
    }

    pub(super) fn access_private(&mut self, value: Value) {
        let (inst, row_bytes) = (&self.module[value], 4 * self.layout.lanes);
        let (access, last_row) = (inst.access(), (self.layout.private_bytes - 4) * self.layout.lanes);
        let (first, offset) = ((access.displacement as u32).min(last_row), self.source(access.offset, Ty::UD));
        let row = self.private.moved(first);
        if inst.op == Op::Load {
            let dst = self.destination(value, Ty::UD);
            return match offset.is_immediate() {
                true => self.emit(Alu::Mov, dst, [row]),
                false => self.code.push(self.inst(Opcode::Shuffle, dst, [row, offset.piece(Ty::UW, 0)])),
            };
        }
        let source = self.source(inst.args[2], Ty::UD);
        if offset.is_immediate() {
            return self.emit(Alu::Mov, row, [source]);
        }
        // No destination has an address for each lane, so each row that it may be is tried.
        let furthest = self.survey.of(self.module, access.offset).max.min(last_row - first);
        for distance in (0..=furthest).step_by(row_bytes as usize) {
            let flag = self.flags.take();
            let compare = self.inst(Opcode::Alu(Alu::Cmp), Operand::NONE.with_stride(1), [offset, word(distance)]);
            self.code.push(Inst { condition: Some((Condition::Eq, flag)), ..compare });
            let write = self.inst(Opcode::Alu(Alu::Mov), row.moved(distance), [source]);
            self.code.push(Inst { predicate: Some(Predicate { flag, inverted: false }), ..write });
        }
    }
}
