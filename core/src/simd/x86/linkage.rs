//! The code around a kernel's own: its entry and exit, and what a window does out of range.

use core::mem::offset_of;

use super::assembler::{Label, Operand};
use super::{Encoder, RAX, RBX, RCX, RDI, RDX, RSI, RSP, label};
use crate::ir::Type;
use crate::simd::Target;
use crate::simd::frame::Header;
use crate::simd::machine::{Condition, Inst, RESULT, SOURCES, Vector};

/// Those that System V has the callee keep.
const SAVED_REGISTERS: [u8; 6] = [RBX, 5, 12, 13, 14, 15];
/// MXCSR with all exceptions masked, rounding to nearest, and denormals kept.
const FLOAT_MODE: u32 = 0x1f80;
const ROUNDING_AND_FLUSHING: u32 = 0xe040;
const PUSH: u8 = 0x50;
const POP: u8 = 0x58;

fn header(field: usize) -> Operand {
    Operand::at(RBX, field as i32)
}

impl Encoder<'_, '_> {
    fn stack(&mut self, opcode: u8, register: u8) {
        self.asm.op(&[0x41, opcode | register & 7][usize::from(register < 8)..]);
    }

    fn load_float_mode(&mut self, field: usize) {
        self.asm.general(&[0x0f, 0xae], false, 2, header(field), &[]);
    }

    pub(super) fn prologue(&mut self) {
        SAVED_REGISTERS.into_iter().for_each(|register| self.stack(PUSH, register));
        self.lea(true, RBX, Operand::at(RDX, self.code.slot_bytes as i32));
        self.store(Type::B64, header(offset_of!(Header, arguments)), RDI);
        self.store(Type::B64, header(offset_of!(Header, run)), RSI);
        self.store(Type::B64, header(offset_of!(Header, stack_pointer)), RSP);
        self.asm.general(&[0x0f, 0xae], false, 3, header(offset_of!(Header, callers_float_mode)), &[]);
        if self.target == Target::Imci {
            // The other bits must stay as they are.
            self.load(Type::B32, RAX, header(offset_of!(Header, callers_float_mode)));
            self.asm.general(&[0x81], false, 4, Operand::Register(RAX), &(!ROUNDING_AND_FLUSHING).to_le_bytes());
            self.store(Type::B32, header(offset_of!(Header, float_mode)), RAX);
        } else {
            self.asm.general(&[0xc7], false, 0, header(offset_of!(Header, float_mode)), &FLOAT_MODE.to_le_bytes());
        }
        self.load_float_mode(offset_of!(Header, float_mode));
    }

    /// Cancellation jumps here from any depth of calls.
    pub(super) fn epilogue(&mut self) {
        self.asm.bind(self.exit);
        self.mov(true, RSP, header(offset_of!(Header, stack_pointer)));
        self.load_float_mode(offset_of!(Header, callers_float_mode));
        SAVED_REGISTERS.into_iter().rev().for_each(|register| self.stack(POP, register));
        if self.target != Target::Imci {
            // vzeroupper
            self.asm.op(&[0xc5, 0xf8, 0x77]);
        }
        self.asm.op(&[0xc3]);
    }

    /// Gives the label at which the cold path comes back.
    pub(super) fn window(&mut self, position: usize, inst: &Inst) -> Label {
        let [base, offset] = [0, 1].map(|source| inst.places[SOURCES[source]].number());
        self.lea(true, RAX, Operand::at(offset, inst.imm as i32));
        self.asm.general(&[0x3b], true, RAX, self.operand(inst, SOURCES[2]), &[]);
        self.asm.jump_if(Condition::BELOW_OR_EQUAL.negated().0, label(position));
        self.lea(true, inst.places[RESULT].number(), Operand::indexed(base, offset, 0));
        let resume = self.asm.new_label();
        self.asm.bind(resume);
        resume
    }

    pub(super) fn window_out_of_range(&mut self, position: usize, resume: Label) {
        let inst = &self.code.insts[position];
        self.asm.bind(label(position));
        SOURCES.into_iter().for_each(|source| self.asm.general(&[0xff], false, 6, self.operand(inst, source), &[]));
        self.constant(RAX, inst.imm as u64);
        self.lea(true, RDX, Operand::at(RBX, inst.displacement));
        self.asm.call(self.copy_window);
        self.mov(true, inst.places[RESULT].number(), Operand::Register(RDX));
        self.asm.jump(resume);
    }

    /// Copies `eax` bytes to `rdx`, given the buffer's address, the offset and the buffer's size on the stack.
    pub(super) fn window_copier(&mut self) {
        const SAVED: [u8; 3] = [RCX, RSI, RDI];
        let [size, offset, address] = [0, 1, 2].map(|number| Operand::at(RSP, 8 * (SAVED.len() as i32 + 1 + number)));
        self.asm.bind(self.copy_window);
        SAVED.into_iter().for_each(|register| self.stack(PUSH, register));
        self.mov(true, RSI, address);
        // By words if the three numbers allow it.
        let [by_words, by_bytes] = [(); 2].map(|()| self.asm.new_label());
        self.mov(false, RCX, Operand::Register(RAX));
        [size, offset].into_iter().for_each(|number| self.asm.general(&[0x0b], false, RCX, number, &[]));
        self.asm.general(&[0xf6], false, 0, Operand::Register(RCX), &[3]);
        self.asm.jump_if(Condition::NOT_EQUAL.0, by_bytes);
        for (again, unit) in [(by_words, Type::B32), (by_bytes, Type::B8)] {
            let [outside, stepped] = [(); 2].map(|()| self.asm.new_label());
            self.asm.bind(again);
            if self.target != Target::Imci {
                self.copy_vector_of_window(offset, size, stepped);
            }
            self.lea(false, RAX, Operand::at(RAX, -(unit.bytes() as i32)));
            self.mov(false, RCX, offset);
            self.lea(false, RCX, Operand::indexed(RCX, RAX, 0));
            self.constant(RDI, 0);
            self.asm.general(&[0x3b], false, RCX, size, &[]);
            self.asm.jump_if(Condition::BELOW.negated().0, outside);
            self.load(unit, RDI, Operand::indexed(RSI, RCX, 0));
            self.asm.bind(outside);
            self.store(unit, Operand::indexed(RDX, RAX, 0), RDI);
            self.asm.bind(stepped);
            self.test(false, RAX);
            self.asm.jump_if(Condition::NOT_EQUAL.0, again);
            SAVED.into_iter().rev().for_each(|register| self.stack(POP, register));
            self.asm.op(&[0xc2, 24, 0]);
        }
    }

    /// Copies the last vector of what is left and goes to `copied`, unless that straddles an end of the buffer.
    fn copy_vector_of_window(&mut self, offset: Operand, size: Operand, copied: Label) {
        let [beyond, store, straddles] = [(); 3].map(|()| self.asm.new_label());
        let (bytes, spare) = (self.target.vector_bytes(), self.spare_vector());
        self.asm.general(&[0x83], false, 7, Operand::Register(RAX), &[bytes as u8]);
        self.asm.jump_if(Condition::BELOW.0, straddles);
        self.mov(false, RCX, offset);
        self.lea(false, RCX, Operand::indexed(RCX, RAX, -(bytes as i32)));
        self.mov(false, RDI, Operand::Register(RCX));
        self.asm.general(&[0x83], false, 0, Operand::Register(RDI), &[bytes as u8]);
        // A carry means that it starts before the buffer.
        self.asm.jump_if(Condition::BELOW.0, straddles);
        self.asm.general(&[0x3b], false, RDI, size, &[]);
        self.asm.jump_if(Condition::BELOW_OR_EQUAL.negated().0, beyond);
        self.move_vector(spare, Operand::indexed(RSI, RCX, 0));
        self.asm.bind(store);
        self.lea(false, RAX, Operand::at(RAX, -(bytes as i32)));
        self.store_vector(Operand::indexed(RDX, RAX, 0), spare, bytes, 0);
        self.asm.jump(copied);

        self.asm.bind(beyond);
        self.emit(self.form(Vector::Xor, Type::B32), self.whole(spare, spare, Operand::Register(spare)));
        self.asm.general(&[0x3b], false, RCX, size, &[]);
        self.asm.jump_if(Condition::BELOW.negated().0, store);
        self.asm.bind(straddles);
    }
}
