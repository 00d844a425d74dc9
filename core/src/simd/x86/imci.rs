//! The instructions on vectors and masks that IMCI does not share with AVX-512.
//!
//! An access must be aligned to all that it touches, or else be two instructions. Masks have two operands and no
//! memory forms. Nothing moves between a vector and a general register but through memory.

use core::mem::offset_of;

use super::assembler::{Form, Operand, Operands};
use super::vector::{GATHER_MASK, P66, PF2, PLAIN, map_0f, map_3a, map_38};
use super::{Encoder, RAX, RBX, RDX};
use crate::ir::Type;
use crate::simd::frame::Header;
use crate::simd::machine::{
    BASE, Comparison, Inst, KEPT, MASK, Mask, Opcode, Physical, RESULT, Reading, Reg, SOURCES, Vector,
};
use Operand::Register;

const LINE_BYTES: i32 = 64;
/// Where values pass between the register files.
const TRANSIT: Operand = Operand::at(RBX, offset_of!(Header, transit) as i32);
/// Conversions between memory and lanes.
const ONE_TO_ALL: u8 = 1;
const FLOAT16: u8 = 3;
const LOAD: Form = map_0f(P66, 0x6f);
const STORE: Form = map_0f(P66, 0x7f);
/// The rounding of a conversion to integers.
const TOWARD_ZERO: u8 = 3;
/// Rounds to nearest, with 24 bits of fraction.
const FIXED_8_24: u8 = 0x50;

impl Operands {
    /// On `count` elements of `size` in memory, narrow ones being unsigned.
    const fn of_elements(self, size: Type, count: u32) -> Self {
        let (modifier, bytes) = match size {
            Type::B8 => (4, 1),
            Type::B16 => (6, 2),
            _ => (0, 4),
        };
        Self { modifier, reached: count * bytes, ..self }
    }

    const fn of_halves(self) -> Self {
        Self { modifier: FLOAT16, reached: 32, ..self }
    }

    /// With the mask of `inst`, and its way of reading a source.
    pub(super) fn decorated(self, inst: &Inst) -> Self {
        let masked = if inst.operands[MASK] == Reg::NONE { self } else { self.masked(inst.places[MASK].number()) };
        match inst.reading {
            Reading::Plain => masked,
            Reading::Swizzled(modifier) => Self { modifier, ..masked },
            Reading::Splat => Self { modifier: ONE_TO_ALL, reached: inst.size.bytes(), ..masked },
            Reading::Narrow(size) => masked.of_elements(size, 16),
        }
    }
}

/// `None` where it is AVX-512's.
pub(super) fn form(op: Vector, size: Type) -> Option<Form> {
    let wide = size == Type::B64;
    Some(match op {
        Vector::UMulHigh => map_38(0x86),
        Vector::SMulHigh => map_38(0x87),
        Vector::MultiplyAdd => map_38(0xb5),
        Vector::FMinNumber => map_38(0x52).w(wide),
        Vector::FMaxNumber => map_38(0x53).w(wide),
        Vector::Swizzle => map_0f(P66, 0x70),
        Vector::HighHalf => map_3a(0x07),
        Vector::Exp2OfFixed => map_38(0xc8),
        Vector::Reciprocal => map_38(0xca),
        Vector::InverseSqrtEstimate => map_38(0xcb),
        Vector::Round => map_3a(0x52).w(wide),
        Vector::SToF if !wide => Form { prefix: PLAIN, ..map_3a(0xcb) },
        Vector::UToF if !wide => Form { prefix: PLAIN, ..map_3a(0xca) },
        Vector::FToS if wide => Form { prefix: PF2, ..map_3a(0xe6).w(true) },
        Vector::FToU if wide => Form { prefix: PF2, ..map_3a(0xca).w(true) },
        Vector::FToS | Vector::ToFixed => map_3a(0xcb),
        Vector::FToU => map_3a(0xca),
        _ => return None,
    })
}

impl Encoder<'_, '_> {
    pub(super) fn imci(&mut self, inst: &Inst) {
        if !inst.updates_kept() || inst.places[RESULT] == inst.places[KEPT] {
            return self.in_place(inst);
        }
        // The instruction updates its destination, which must therefore start as a copy.
        let (result, mut moved) = (inst.places[RESULT], *inst);
        if inst.places[SOURCES[0]..KEPT].contains(&result) {
            moved.places[RESULT] = Physical(result.file().first() + self.spare_vector());
        }
        moved.places[KEPT] = moved.places[RESULT];
        self.move_vector(moved.places[RESULT].number(), self.operand(inst, KEPT));
        self.in_place(&moved);
        self.move_vector(result.number(), Register(moved.places[RESULT].number()));
    }

    fn in_place(&mut self, inst: &Inst) {
        let [first, second, third] = SOURCES;
        let (register, wide) = (|position: usize| inst.places[position].number(), inst.size == Type::B64);
        match inst.opcode {
            Opcode::Vector(op) => self.imci_lanewise(op, inst),
            Opcode::Mask(op) => self.on_two_masks(op, inst),
            Opcode::CompareLanes(comparison) => {
                const NOT_LESS_OR_EQUAL: u8 = 6;
                let (form, predicate) = match comparison {
                    Comparison::Equal => (map_3a(0x1f), 0),
                    Comparison::Greater => (map_3a(0x1f), NOT_LESS_OR_EQUAL),
                    Comparison::Above => (map_3a(0x1e), NOT_LESS_OR_EQUAL),
                    Comparison::Float => (map_0f(if wide { P66 } else { PLAIN }, 0xc2).w(wide), 0),
                };
                self.emit(form, self.binary(inst).imm(predicate ^ inst.imm as u8).decorated(inst));
            }
            Opcode::Splat => {
                let mut from = self.operand(inst, first);
                if let Register(number) = from {
                    self.store(inst.size, TRANSIT, number);
                    from = TRANSIT;
                }
                self.broadcast(register(RESULT), from, inst.size);
            }
            Opcode::FirstLane => {
                self.emit(STORE, self.whole(register(first), 0, TRANSIT));
                self.load(inst.size, register(RESULT), TRANSIT);
            }
            Opcode::LoadRun => self.run(inst, self.whole(register(RESULT), 0, self.address(inst))),
            Opcode::StoreRun => {
                let mask = if inst.operands[second] == Reg::NONE { 0 } else { register(second) };
                self.run(inst, self.whole(register(first), 0, self.address(inst)).masked(mask));
            }
            Opcode::Gather => {
                let to = register(RESULT);
                self.emit(self.form(Vector::Xor, Type::B32), self.whole(to, to, Register(to)));
                self.line_by_line(map_38(0x90), inst, [to, register(first), register(second)]);
            }
            Opcode::Scatter => self.line_by_line(map_38(0xa0), inst, [first, second, third].map(register)),
            _ => self.vector(inst),
        }
    }

    fn imci_lanewise(&mut self, op: Vector, inst: &Inst) {
        let (to, source, wide) = (inst.places[RESULT].number(), self.operand(inst, SOURCES[0]), inst.size == Type::B64);
        let imm = match (op, source) {
            (Vector::ToHalf, Register(from)) => {
                self.emit(map_0f(PLAIN, 0x29), self.whole(from, 0, TRANSIT).of_halves());
                return self.emit(LOAD, self.whole(to, 0, TRANSIT).of_elements(Type::B16, 16));
            }
            (Vector::FromHalf, _) => {
                let halves = if inst.reading == Reading::Plain { self.narrow_into_transit(source) } else { source };
                return self.emit(map_0f(PLAIN, 0x28), self.whole(to, 0, halves).of_halves());
            }
            (Vector::Sub | Vector::FSub, Operand::Memory { .. } | Operand::Near(..)) => {
                let reversed = if op == Vector::Sub { map_38(0x6c) } else { map_38(0x6d).w(wide) };
                return self.emit(reversed, self.binary(inst).decorated(inst));
            }
            (Vector::Swizzle, _) => inst.imm as u8,
            (Vector::Round, _) => inst.imm as u8 & 3,
            (Vector::HighHalf, _) => 0b11_10_11_10,
            (Vector::SToF | Vector::UToF, _) if !wide => 0,
            (Vector::FToS | Vector::FToU, _) => TOWARD_ZERO,
            (Vector::ToFixed, _) => FIXED_8_24,
            _ => return self.vector(inst),
        };
        self.emit(self.form(op, inst.size), self.whole(to, 0, source).imm(imm).decorated(inst));
    }

    /// Stores the low 16 bits of each lane, which are all that it has.
    fn narrow_into_transit(&mut self, lanes: Operand) -> Operand {
        let from = if let Register(from) = lanes { from } else { self.spare_vector() };
        self.move_vector(from, lanes);
        self.emit(STORE, self.whole(from, 0, TRANSIT).of_elements(Type::B16, 16));
        TRANSIT
    }

    /// Loads or stores a whole register, converting narrow lanes. Only an aligned store may have a mask.
    fn run(&mut self, inst: &Inst, operands: Operands) {
        let stores = inst.opcode == Opcode::StoreRun;
        if inst.is_aligned {
            return self.emit(if stores { STORE } else { LOAD }, operands.of_elements(inst.size, 16));
        }
        for (opcode, line) in [(0xd0, 0), (0xd4, LINE_BYTES)] {
            let form = Form { prefix: if stores { P66 } else { PLAIN }, ..map_38(opcode) };
            self.emit(form, Operands { rm: operands.rm.displaced(line), ..operands }.of_elements(inst.size, 1));
        }
    }

    /// A gather or scatter does the lanes of one cache line at a time, and clears them from its mask.
    fn line_by_line(&mut self, form: Form, inst: &Inst, [lanes, offsets, mask]: [u8; 3]) {
        let (base, displacement) = (inst.places[BASE].number(), inst.displacement);
        let places = Operand::Memory { base, index: Some((offsets, inst.shift)), displacement };
        let again = self.asm.new_label();
        self.move_mask(GATHER_MASK, Register(mask));
        self.asm.bind(again);
        // Two to a branch, which costs as much as either.
        for _ in 0..2 {
            self.emit(form, self.whole(lanes, 0, places).of_elements(inst.size, 1).masked(GATHER_MASK));
        }
        self.asm.repeat_while_any(GATHER_MASK, again);
    }

    fn on_two_masks(&mut self, op: Mask, inst: &Inst) {
        const AND_NOT: u8 = 0x42;
        const AND_NOT_REVERSED: u8 = 0x43;
        let (to, x) = (inst.places[RESULT].number(), inst.places[SOURCES[0]].number());
        let y = || inst.places[SOURCES[1]].number();
        let opcode = match op {
            Mask::Not | Mask::FromBits => return self.vector(inst),
            Mask::HighHalf => {
                self.mask_to_general(RAX, x);
                // movzx eax, ah
                self.asm.op(&[0x0f, 0xb6, 0xc4]);
                return self.general_to_mask(to, RAX);
            }
            Mask::Concatenate => {
                self.mask_to_general(RAX, x);
                self.mask_to_general(RDX, y());
                // mov ah, dl
                self.asm.op(&[0x88, 0xd4]);
                return self.general_to_mask(to, RAX);
            }
            Mask::And => 0x41,
            Mask::AndNot => AND_NOT,
            Mask::Or => 0x45,
            Mask::Xor => 0x47,
        };
        if to == y() {
            return self.mask_op(
                map_0f(PLAIN, if opcode == AND_NOT { AND_NOT_REVERSED } else { opcode }),
                to,
                None,
                Register(x),
            );
        }
        self.move_mask(to, Register(x));
        self.mask_op(map_0f(PLAIN, opcode), to, None, Register(y()));
    }
}
