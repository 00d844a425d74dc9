//! The 128 bits of an instruction.

use super::native::{Form, Native, Region, Send, Special, Storage};
use crate::abi::gen9::Part;
use crate::eu::machine::{Alu, GRF, Ty};

const JMPI: u8 = 32;
const GOTO: u8 = 46;
const JOIN: u8 = 47;
const WAIT: u8 = 48;
const SEND: u8 = 49;
const SENDS: u8 = 51;
const MATH: u8 = 56;
const INSTRUCTION_POINTER: u32 = 0xa0;
const IMMEDIATE_FILE: u32 = 3;
/// In place of a vertical stride: each lane has its own address.
const ADDRESS_PER_LANE: u32 = 15;
const XYZW: u32 = 0b11_10_01_00;

#[derive(Clone, Copy)]
pub(super) struct Bits(pub u128);

impl Bits {
    pub fn set(&mut self, low: u32, field: impl Into<u32>) {
        self.0 |= u128::from(field.into()) << low;
    }

    pub const fn get(self, low: u32, len: u32) -> u64 {
        (self.0 >> low) as u64 & u64::MAX >> (64 - len)
    }
}

/// Zero, then the powers of two.
fn stride_code(stride: u8) -> u32 {
    u8::BITS - stride.leading_zeros()
}

fn type_code(ty: Ty, is_immediate: bool, part: Part) -> u32 {
    match (ty, part) {
        (Ty::UD, _) => 0,
        (Ty::D, _) => 1,
        (Ty::UW, _) => 2,
        (Ty::W, _) => 3,
        (Ty::UB, _) => 4,
        (Ty::B, _) => 5,
        (Ty::HF, Part::IceLake) => 8,
        (Ty::F, Part::IceLake) => 9,
        (Ty::DF, _) => 6,
        (Ty::F, _) => 7,
        (Ty::UQ, _) => 8,
        (Ty::Q, _) => 9,
        (Ty::HF, _) => 10 + u32::from(is_immediate),
    }
}

/// The file, the register and the byte in it.
fn locate(region: &Region) -> (u32, u32, u32) {
    match region.storage {
        Storage::Special(register) => (0, register as u32, 0),
        Storage::General(byte) => (1, byte / GRF, byte % GRF),
        Storage::Indirect(_) => (1, 0, 0),
        Storage::Immediate(_) => (IMMEDIATE_FILE, 0, 0),
    }
}

/// Distances to labels are left zero.
pub(super) fn encode(inst: &Native, part: Part) -> Bits {
    let mut bits = Bits(0);
    bits.set(12, inst.first_lane / 8);
    bits.set(15, inst.switches);
    bits.set(16, inst.predicate.is_some());
    bits.set(20, inst.predicate.is_some_and(|predicate| predicate.inverted));
    bits.set(21, inst.lanes.ilog2());
    bits.set(24, inst.condition.map_or(0, |(condition, _)| condition as u8));
    bits.set(28, inst.writes_accumulator);
    bits.set(31, inst.saturate);
    bits.set(33, inst.flag());
    bits.set(34, !inst.is_masked);
    let distance = Region::immediate(0, Ty::D);
    let opcode = match inst.form {
        Form::Alu(op) if op.has_three_sources() => {
            three_sources(&mut bits, inst, part);
            op as u8
        }
        Form::Alu(op) => {
            operands(&mut bits, &inst.dst, inst.sources(), part);
            op as u8
        }
        Form::Distance { .. } => {
            operands(&mut bits, &inst.dst, &[distance], part);
            Alu::Mov as u8
        }
        Form::Math(function) => {
            bits.set(24, function as u8);
            let unused = Region::special(Special::Null, inst.dst.ty);
            operands(&mut bits, &inst.dst, &[inst.sources[0], *inst.sources().get(1).unwrap_or(&unused)], part);
            MATH
        }
        Form::Send(send) => message(&mut bits, inst, send, part),
        Form::Wait => {
            operands(&mut bits, &inst.dst, &[inst.dst], part);
            WAIT
        }
        Form::Jump(_) => {
            operands(&mut bits, &Region::NULL, &[Region::NULL, *inst.sources().first().unwrap_or(&distance)], part);
            [53, 69].into_iter().for_each(|number| bits.set(number, INSTRUCTION_POINTER));
            JMPI
        }
        Form::Goto { is_backward, .. } => {
            bits.set(28, is_backward);
            operands(&mut bits, &Region::NULL, &[distance], part);
            GOTO
        }
        Form::Join(_) => {
            operands(&mut bits, &Region::NULL, &[Region::NULL, distance], part);
            JOIN
        }
    };
    bits.set(0, opcode);
    bits
}

fn operands(bits: &mut Bits, dst: &Region, sources: &[Region], part: Part) {
    let (file, number, byte) = locate(dst);
    bits.set(35, file | type_code(dst.ty, false, part) << 2);
    bits.set(48, byte | number << 5 | stride_code(dst.horizontal.max(1)) << 13);
    for (source, (kind_at, region_at)) in sources.iter().zip([(41, 64), (89, 96)]) {
        let (file, number, byte) = locate(source);
        bits.set(kind_at, file | type_code(source.ty, file == IMMEDIATE_FILE, part) << 2);
        match source.storage {
            // A 16-bit immediate stands in both halves.
            Storage::Immediate(half) if source.ty.bytes() == 2 => bits.set(96, (half & 0xffff) * 0x1_0001),
            Storage::Immediate(word) => bits.set(96, word),
            storage => {
                let vertical =
                    if storage == Storage::Indirect(true) { ADDRESS_PER_LANE } else { stride_code(source.vertical) };
                bits.set(region_at, byte | number << 5);
                bits.set(region_at + 13, source.absolute);
                bits.set(region_at + 14, source.negate);
                bits.set(region_at + 15, matches!(storage, Storage::Indirect(_)));
                bits.set(region_at + 16, stride_code(source.horizontal) | source.width.ilog2() << 2 | vertical << 5);
            }
        }
    }
}

/// Each source is packed or a scalar. Gen9 has only the form with swizzles, and Gen11 only the one with regions.
fn three_sources(bits: &mut Bits, inst: &Native, part: Part) {
    let ty: u32 = match (inst.dst.ty, part) {
        (Ty::F | Ty::D, Part::IceLake) | (Ty::D, _) => 1,
        (_, Part::IceLake) | (Ty::F, _) => 0,
        (Ty::UD, _) => 2,
        _ => 3,
    };
    bits.set(56, locate(&inst.dst).1);
    if part == Part::IceLake {
        bits.set(35, inst.dst.ty == Ty::F);
        bits.set(46, ty);
    } else {
        bits.set(8, true);
        bits.set(43, ty | ty << 3);
        bits.set(49, 0xfu32);
    }
    for (position, source) in (0..).zip(&inst.sources) {
        let ((_, number, byte), at, moves) = (locate(source), 64 + 21 * position, u32::from(!source.is_scalar()));
        bits.set(37 + 2 * position, u32::from(source.absolute) | u32::from(source.negate) << 1);
        bits.set(at + 12, number);
        if part == Part::IceLake {
            // The last source has no vertical stride.
            let rows_of_eight = if position == 2 { 0 } else { 3 * moves };
            bits.set(at, ty | rows_of_eight << 3 | moves << 5 | byte << 7);
        } else {
            bits.set(at, (1 - moves) | XYZW << 1 | (byte / 4) << 9);
        }
    }
}

/// Gives the opcode.
fn message(bits: &mut Bits, inst: &Native, send: Send, part: Part) -> u8 {
    let descriptor = send.descriptor.unwrap_or(0) | u32::from(send.ends_thread) << 31;
    let [(reply_file, reply, _), (_, first, _), (second_file, second, _)] =
        [&inst.dst, &inst.sources[0], &inst.sources[1]].map(locate);
    bits.set(24, send.unit as u8);
    if !send.is_split() {
        let first = Region::scalar(inst.sources[0].storage, Ty::UD);
        operands(
            bits,
            &Region::scalar(inst.dst.storage, Ty::UW),
            &[first, Region::immediate(descriptor, Ty::UD)],
            part,
        );
        return SEND;
    }
    bits.set(35, reply_file | second_file << 1 | type_code(Ty::UW, false, part) << 2);
    bits.set(44, second);
    bits.set(53, reply);
    bits.set(64, send.second_length);
    bits.set(69, first);
    bits.set(77, send.descriptor.is_none());
    bits.set(96, descriptor);
    SENDS
}
