//! Operations across the lanes of a thread.

use super::flags::flag_register;
use super::integer::{extreme, logic};
use super::{Selector, header, word};
use crate::eu::lower::neutral;
use crate::eu::machine::{Alu, Condition, GRF, Inst, Opcode, Operand, Place, Predicate, Ty};
use crate::ir::{Class, Op, Value};

impl Selector<'_, '_, '_> {
    pub(super) fn communicate(&mut self, value: Value) {
        let inst = &self.module[value];
        let ([x, y, ..], dst) = (inst.args, self.destination(value, Ty::UD));
        match inst.op {
            Op::Ballot => {
                let votes = self.mask(x);
                let active = self.active_lanes();
                self.emit(Alu::And, dst, [active, votes]);
            }
            Op::Shuffle => {
                let [source, lane] = [x, y].map(|operand| self.source(operand, Ty::UD));
                self.shuffle(dst, source, lane);
            }
            _ => self.combine_lanes(value, dst),
        }
    }

    /// A flag that has a bit for each.
    fn active_lanes(&mut self) -> Operand {
        let flag = self.flags.take();
        self.emit(Alu::Mov, flag_register(flag), [word(0)]);
        let always = self.inst(Opcode::Alu(Alu::Cmp), Operand::vector(Place::Null, Ty::UD), [header(0); 2]);
        // The predicate holds everywhere. It says that the other bits are kept.
        let predicate = Some(Predicate { flag, inverted: true });
        self.code.push(Inst { condition: Some((Condition::Eq, flag)), predicate, ..always });
        flag_register(flag)
    }

    /// A scalar from a vector whose active lanes agree.
    pub(super) fn of_any_lane(&mut self, vector: Operand) -> Operand {
        let (active, lane, scalar) = (self.active_lanes(), self.scalar(Ty::UD), self.scalar(Ty::UD));
        self.emit(Alu::Fbl, lane, [active]);
        self.shuffle(scalar, vector, lane);
        scalar
    }

    fn shuffle(&mut self, dst: Operand, source: Operand, lane: Operand) {
        let last_lane = u32::from(self.code.lanes) - 1;
        match lane.place {
            _ if source.is_scalar() => self.emit(Alu::Mov, dst, [source]),
            Place::Immediate(lane) => {
                let offset = self.code.lane_offset(source, lane & last_lane) as u16;
                self.emit(Alu::Mov, dst, [Operand { offset, stride: 0, ..source }]);
            }
            _ => {
                let is_packed = self.code.lane_offset(source, last_lane) == u32::from(source.offset) + 4 * last_lane;
                let source = if is_packed { source } else { self.copy_to_vector(source) };
                let byte = self.like(lane, Ty::UD);
                self.emit(Alu::Shl, byte, [lane, word(2)]);
                self.code.push(self.inst(Opcode::Shuffle, dst, [source, byte.piece(Ty::UW, 0)]));
            }
        }
    }

    /// Works in all lanes of a copy whose inactive lanes change nothing.
    fn combine_lanes(&mut self, value: Value, dst: Operand) {
        let (inst, lanes) = (&self.module[value], self.code.lanes);
        let (op, condition, is_signed) = match inst.combine {
            Op::Add | Op::FAdd => (Alu::Add, None, false),
            Op::FMul => (Alu::Mul, None, false),
            Op::And | Op::Or | Op::Xor => (logic(inst.combine), None, false),
            op => (Alu::Sel, Some((extreme(op).0, 0)), extreme(op).1),
        };
        let ty = if inst.combine.class() == Class::Float {
            Ty::F
        } else if is_signed {
            Ty::D
        } else {
            Ty::UD
        };
        // An exclusive scan reads one lane further down, and so has a register of filling first.
        let lead = if inst.op == Op::ExclusiveScan { GRF } else { 0 };
        let room = self.registers((lead + 4 * u32::from(lanes)) / GRF, Ty::UD);
        let (filling, source) = (word(neutral(inst) as u32), self.source(inst.args[0], Ty::UD));
        if lead != 0 {
            self.emit_unmasked(Alu::Mov, 8, room, [filling]);
        }
        self.emit_unmasked(Alu::Mov, lanes, room.moved(lead), [filling]);
        self.emit(Alu::Mov, room.moved(lead), [source]);

        let at = |lane: u8, stride: u8| room.moved(lead + 4 * u32::from(lane)).with_stride(stride);
        let mut step = |lanes: u8, to: Operand, from: Operand| {
            let [to, from] = [to, from].map(|operand| operand.as_ty(ty));
            self.code.push(Inst { lanes, condition, ..Inst::new(Opcode::Alu(op), to, [from, to]) });
        };
        if dst.is_scalar() {
            [16, 8, 4, 2, 1]
                .into_iter()
                .filter(|&half| half < lanes)
                .for_each(|half| step(half, at(0, 1), at(half, 1)));
            return self.emit(Alu::Mov, dst, [at(0, 0)]);
        }
        let cluster = if inst.op == Op::Reduce { inst.imm as u8 } else { lanes };
        step(lanes / 2, at(1, 2), at(0, 2));
        if cluster > 2 {
            [2, 3].into_iter().for_each(|lane| step(lanes / 4, at(lane, 4), at(1, 4)));
        }
        for size in [4, 8, 16].into_iter().filter(|&size| size < cluster) {
            (size..lanes).step_by(2 * usize::from(size)).for_each(|first| step(size, at(first, 1), at(first - 1, 0)));
        }
        let result = match inst.op {
            Op::Reduce => Operand { repeat: cluster, ..at(cluster - 1, cluster) },
            Op::InclusiveScan => at(0, 1),
            _ => room.moved(lead - 4),
        };
        self.emit(Alu::Mov, dst, [result]);
    }
}
