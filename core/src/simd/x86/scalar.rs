//! Instructions on general registers.

use super::assembler::{Form, Operand, Operands};
use super::vector::{PF3, PLAIN, map_0f};
use super::{Encoder, RAX, RCX, RDX, label};
use crate::ir::Type;
use crate::simd::Target;
use crate::simd::machine::{Condition, Inst, Opcode, RESULT, Reg, SOURCES, Scalar};
use Operand::Register;

/// The eight classic operations, by the number that their opcodes are made from.
const ADD: u8 = 0;
const OR: u8 = 1;
const AND: u8 = 4;
const SUB: u8 = 5;
const XOR: u8 = 6;
const CMP: u8 = 7;

impl Encoder<'_, '_> {
    pub(super) fn mov(&mut self, wide: bool, to: u8, from: Operand) {
        if from != Register(to) {
            self.asm.general(&[0x8b], wide, to, from, &[]);
        }
    }

    pub(super) fn lea(&mut self, wide: bool, to: u8, address: Operand) {
        self.asm.general(&[0x8d], wide, to, address, &[]);
    }

    pub(super) fn test(&mut self, wide: bool, register: u8) {
        self.asm.general(&[0x85], wide, register, Register(register), &[]);
    }

    /// Leaves the flags alone.
    pub(super) fn constant(&mut self, to: u8, bits: u64) {
        let wide = bits > u32::MAX.into();
        let rex = 0x40 | u8::from(wide) << 3 | to >> 3;
        self.asm.op(&[rex, 0xb8 | to & 7][usize::from(rex == 0x40)..]);
        self.asm.raw(&bits.to_le_bytes()[..if wide { 8 } else { 4 }]);
    }

    pub(super) fn load(&mut self, size: Type, to: u8, from: Operand) {
        let opcode: &[u8] = match size {
            Type::B8 => &[0x0f, 0xb6],
            Type::B16 => &[0x0f, 0xb7],
            _ => &[0x8b],
        };
        self.asm.general(opcode, size == Type::B64, to, from, &[]);
    }

    pub(super) fn store(&mut self, size: Type, to: Operand, from: u8) {
        let opcode: &[u8] = match size {
            Type::B8 => &[0x88],
            Type::B16 => &[0x66, 0x89],
            _ => &[0x89],
        };
        self.asm.general(opcode, size == Type::B64, from, to, &[]);
    }

    /// `opcodes` are those that take an immediate of one byte and of four.
    fn with_immediate(&mut self, opcodes: [u8; 2], wide: bool, reg: u8, rm: Operand, imm: i64) {
        let short = i8::try_from(imm).is_ok();
        self.asm.general(
            &[opcodes[usize::from(!short)]],
            wide,
            reg,
            rm,
            &imm.to_le_bytes()[..if short { 1 } else { 4 }],
        );
    }

    fn classic_with_immediate(&mut self, operation: u8, wide: bool, rm: Operand, imm: i64) {
        self.with_immediate([0x83, 0x81], wide, operation, rm, imm);
    }

    /// `None` if `inst` is not one on general registers.
    pub(super) fn scalar(&mut self, inst: &Inst) -> Option<()> {
        let wide = inst.size == Type::B64;
        let register = |position: usize| inst.places[position].number();
        let [first, second, _] = SOURCES;
        match inst.opcode {
            Opcode::Constant => self.constant(register(RESULT), inst.imm as u64),
            Opcode::Scalar(op) => self.arithmetic(op, inst),
            Opcode::Compare => match (self.operand(inst, first), self.second(inst)) {
                (Register(x), None) if inst.imm == 0 => self.test(wide, x),
                (x, None) => self.classic_with_immediate(CMP, wide, x, inst.imm),
                (Register(x), Some(y)) => self.asm.general(&[0x3b], wide, x, y, &[]),
                (x, Some(_)) => self.asm.general(&[0x39], wide, register(second), x, &[]),
            },
            Opcode::SetIf(condition) => {
                self.asm.op(&[0x0f, 0x90 | condition.0, 0xc0 | RAX]);
                self.load(Type::B8, register(RESULT), Register(RAX));
            }
            Opcode::MoveIf(condition) => {
                let (to, x, y) = (register(RESULT), self.operand(inst, first), self.operand(inst, second));
                let (condition, x, y) = if x == Register(to) { (condition.negated(), y, x) } else { (condition, x, y) };
                self.mov(wide, to, y);
                if self.target == Target::Imci {
                    self.asm.only_if(condition.0, |asm| asm.general(&[0x8b], wide, to, x, &[]));
                } else {
                    self.asm.general(&[0x0f, 0x40 | condition.0], wide, to, x, &[]);
                }
            }
            Opcode::Load => self.load(inst.size, register(RESULT), self.address(inst)),
            Opcode::Prefetch if self.target == Target::Imci => {
                self.asm.vex(map_0f(PLAIN, 0x18), Operands::scalar(inst.imm as u8, 0, self.address(inst)));
            }
            Opcode::Prefetch => self.asm.general(&[0x0f, 0x18], false, 1, self.address(inst), &[]),
            Opcode::Store => self.store(inst.size, self.address(inst), register(first)),
            Opcode::LockedAdd | Opcode::LockedExchange => {
                let opcode: &[u8] = if inst.opcode == Opcode::LockedAdd { &[0xf0, 0x0f, 0xc1] } else { &[0x87] };
                self.mov(wide, RAX, Register(register(first)));
                self.asm.general(opcode, wide, RAX, self.address(inst), &[]);
                self.mov(wide, register(RESULT), Register(RAX));
            }
            Opcode::LockedCompareExchange => {
                self.mov(wide, RAX, Register(register(second)));
                self.asm.general(&[0xf0, 0x0f, 0xb1], wide, register(first), self.address(inst), &[]);
                self.mov(wide, register(RESULT), Register(RAX));
            }
            Opcode::Poll => {
                self.classic_with_immediate(CMP, false, Operand::at(register(first), 0), 0);
                self.asm.jump_if(Condition::NOT_EQUAL.0, self.exit);
            }
            Opcode::Call => self.asm.call(label(inst.link())),
            Opcode::CallIndirect => self.asm.general(&[0xff], false, 2, Register(register(first)), &[]),
            Opcode::FunctionAddress => self.lea(true, register(RESULT), Operand::Near(label(inst.link()), 0)),
            Opcode::Tables => self.lea(true, register(RESULT), Operand::Near(self.tables, 0)),
            _ => return None,
        }
        Some(())
    }

    pub(super) fn second(&self, inst: &Inst) -> Option<Operand> {
        (inst.operands[SOURCES[1]] != Reg::NONE).then(|| self.operand(inst, SOURCES[1]))
    }

    fn arithmetic(&mut self, op: Scalar, inst: &Inst) {
        let (wide, to) = (inst.size == Type::B64, inst.places[RESULT].number());
        let (x, y) = (self.operand(inst, SOURCES[0]), self.second(inst));
        match (op, x, y) {
            (Scalar::Add, Register(x), None) if x != to => self.lea(wide, to, Operand::at(x, inst.imm as i32)),
            (Scalar::Add, Register(x), Some(Register(y))) if x != to && y != to => {
                self.lea(wide, to, Operand::indexed(x, y, 0));
            }
            (Scalar::Mul, _, None) => self.with_immediate([0x6b, 0x69], wide, to, x, inst.imm),
            (Scalar::Mul, _, Some(y)) => self.two_address(&[0x0f, 0xaf], inst, x, y),
            (Scalar::Add | Scalar::Sub | Scalar::And | Scalar::Or | Scalar::Xor, ..) => {
                let operation = match op {
                    Scalar::Add => ADD,
                    Scalar::Sub => SUB,
                    Scalar::And => AND,
                    Scalar::Or => OR,
                    _ => XOR,
                };
                if let Some(y) = y {
                    return self.two_address(&[operation << 3 | 3], inst, x, y);
                }
                self.mov(wide, to, x);
                self.classic_with_immediate(operation, wide, Register(to), inst.imm);
            }
            (Scalar::Shl | Scalar::UShr | Scalar::SShr, ..) => {
                let (extension, prefix) = match op {
                    Scalar::Shl => (4, 1),
                    Scalar::UShr => (5, 3),
                    _ => (7, 2),
                };
                if let Some(Register(amount)) = y {
                    if self.target == Target::Imci {
                        return self.shift_by_cl(extension, wide, to, x, amount);
                    }
                    return self
                        .asm
                        .vex(Form { prefix, map: 2, opcode: 0xf7, w: wide }, Operands::scalar(to, amount, x));
                }
                self.mov(wide, to, x);
                self.asm.general(&[0xc1], wide, extension, Register(to), &[inst.imm as u8 % inst.size.bits() as u8]);
            }
            (Scalar::BitCount, ..) => self.count_bits(0xb8, wide, to, x),
            (Scalar::TrailingZeros, ..) => self.count_bits(0xbc, wide, to, x),
            (Scalar::LeadingZeros, ..) => self.count_bits(0xbd, wide, to, x),
            (Scalar::ClearLowest, ..) => {
                self.asm.vex(Form { prefix: 0, map: 2, opcode: 0xf3, w: wide }, Operands::scalar(1, to, x))
            }
            (Scalar::SignExtend, ..) => self.asm.general(&[0x63], true, to, x, &[]),
            (Scalar::Copy, ..) => self.load(inst.size, to, x),
            _ => {
                self.mov(wide, RAX, x);
                self.through_accumulator(op, wide, inst.places[SOURCES[1]].number());
                self.mov(wide, to, Register(if matches!(op, Scalar::UDiv | Scalar::SDiv) { RAX } else { RDX }));
            }
        }
    }

    fn count_bits(&mut self, opcode: u8, wide: bool, to: u8, x: Operand) {
        if self.target == Target::Imci {
            self.asm.vex(map_0f(PF3, opcode).w(wide), Operands::scalar(to, 0, x));
        } else {
            self.asm.general(&[0xf3, 0x0f, opcode], wide, to, x, &[]);
        }
    }

    fn shift_by_cl(&mut self, extension: u8, wide: bool, to: u8, x: Operand, amount: u8) {
        self.mov(wide, RAX, x);
        self.mov(true, RDX, Register(RCX));
        self.mov(false, RCX, Register(amount));
        self.asm.general(&[0xd3], wide, extension, Register(RAX), &[]);
        self.mov(true, RCX, Register(RDX));
        self.mov(wide, to, Register(RAX));
    }

    fn two_address(&mut self, opcode: &[u8], inst: &Inst, x: Operand, y: Operand) {
        let (wide, to) = (inst.size == Type::B64, inst.places[RESULT].number());
        let (x, y) = if y == Register(to) && inst.is_commutative() { (y, x) } else { (x, y) };
        let via = if y == Register(to) && x != y { RAX } else { to };
        self.mov(wide, via, x);
        self.asm.general(opcode, wide, via, y, &[]);
        self.mov(wide, to, Register(via));
    }

    /// Multiplies or divides `rax` by `y`, into `rax` and `rdx`.
    fn through_accumulator(&mut self, op: Scalar, wide: bool, y: u8) {
        const NEG: u8 = 3;
        let unary =
            |this: &mut Self, extension, register| this.asm.general(&[0xf7], wide, extension, Register(register), &[]);
        if matches!(op, Scalar::UMulHigh | Scalar::SMulHigh) {
            return unary(self, if op == Scalar::UMulHigh { 4 } else { 5 }, y);
        }
        // The divisors that could trap are dealt with by hand.
        let (signed, done) = (matches!(op, Scalar::SDiv | Scalar::SRem), self.asm.new_label());
        self.constant(RDX, 0);
        self.test(wide, y);
        self.asm.jump_if(Condition::EQUAL.0, done);
        if signed {
            unary(self, NEG, RAX);
            self.classic_with_immediate(CMP, wide, Register(y), -1);
            self.asm.jump_if(Condition::EQUAL.0, done);
            unary(self, NEG, RAX);
            // cdq or cqo
            self.asm.op(&[0x48, 0x99][usize::from(!wide)..]);
        }
        unary(self, if signed { 7 } else { 6 }, y);
        self.asm.bind(done);
    }
}
