//! Cuts an instruction into pieces of which no operand spans more than two registers.

use super::Encoder;
use super::flow::send;
use super::native::{Form, Native, Region, Send, Special, Storage};
use crate::eu::layout::STATELESS;
use crate::eu::machine::{
    Alu, FILE_BYTES, GRF, Inst, MESSAGE_LANES, Math, Message, Opcode, Operand, Place, SPARE_REGISTER, Ty, Unit,
};
use crate::storage::Exhausted;

/// The registers of scratch memory that a descriptor can name by itself.
const NEAR_SCRATCH_REGISTERS: u32 = 1 << 12;
const HAS_HEADER: u32 = 1 << 19;

const fn lengths(reply: u32, first: u32) -> u32 {
    first << 25 | reply << 20
}

impl Encoder<'_, '_, '_> {
    fn storage(&self, operand: Operand, first_lane: u8) -> Storage {
        match operand.place {
            Place::Null => Storage::Special(Special::Null),
            Place::Flag(flag) => Storage::Special(if flag == 0 { Special::Flag0 } else { Special::Flag1 }),
            Place::Immediate(bits) => Storage::Immediate(bits),
            Place::Reg(reg) => {
                Storage::General(self.code[reg].home + self.code.lane_offset(operand, first_lane.into()))
            }
        }
    }

    pub(super) fn destination(&self, inst: &Inst, first_lane: u8) -> Region {
        // Even a scalar is spaced as widely as the operation is.
        let widest =
            inst.sources.iter().filter(|source| source.place != Place::Null).map(|source| source.ty.bytes()).max();
        let ratio = (widest.unwrap_or(1) / inst.dst.ty.bytes()) as u8;
        let horizontal = if inst.lanes == 1 { ratio.max(1) } else { inst.dst.stride };
        Region { horizontal, ..Region::scalar(self.storage(inst.dst, first_lane), inst.dst.ty) }
    }

    pub(super) fn source(&self, operand: Operand, first_lane: u8, lanes: u8) -> Region {
        let Operand { ty, stride, repeat, negate, absolute, .. } = operand;
        let scalar = Region { negate, absolute, ..Region::scalar(self.storage(operand, first_lane), ty) };
        if stride == 0 || repeat >= lanes {
            return scalar;
        }
        // No row may cross from one register into the next.
        let width = lanes.min(8).min((GRF / (u32::from(stride) * ty.bytes())) as u8).max(1);
        let row_bytes = u32::from(width) * u32::from(stride) * ty.bytes();
        if repeat > 1 || width == 1 || u32::from(operand.offset) % row_bytes + operand.span(width.into()) > row_bytes {
            return Region { vertical: stride, width: repeat, ..scalar };
        }
        Region { vertical: width * stride, width, horizontal: stride, ..scalar }
    }

    fn piece_lanes(&self, inst: &Inst) -> u8 {
        let mut lanes = inst.lanes.min(match inst.op {
            Opcode::Send(message) => return message.lanes,
            Opcode::Math(Math::Iqot | Math::Irem) | Opcode::MulHigh => 8,
            _ if inst.sources[0].ty == Ty::HF && inst.dst.ty == Ty::F => 8,
            _ => MESSAGE_LANES,
        });
        for operand in inst.sources.iter().chain([&inst.dst]).filter(|operand| !operand.is_scalar()) {
            lanes = operand.reg().map_or(lanes, |reg| lanes.min(self.code[reg].part_lanes));
            while u32::from(operand.offset) % GRF + operand.span(lanes.into()) > 2 * GRF {
                lanes /= 2;
            }
        }
        lanes
    }

    pub(super) fn in_pieces(&mut self, inst: &Inst) -> Result<(), Exhausted> {
        let lanes = self.piece_lanes(inst);
        for first in (0..inst.lanes).step_by(lanes.into()) {
            let piece = Native {
                dst: self.destination(inst, first),
                sources: inst.sources.map(|source| self.source(source, first, lanes)),
                source_count: inst.sources.iter().take_while(|source| source.place != Place::Null).count() as u8,
                lanes,
                first_lane: if inst.is_masked { first } else { 0 },
                is_masked: inst.is_masked,
                saturate: inst.saturate,
                predicate: inst.predicate,
                condition: inst.condition,
                ..Native::bare(Form::Alu(Alu::Mov))
            };
            match inst.op {
                Opcode::Alu(op) => self.emit(Native { form: Form::Alu(op), ..piece })?,
                Opcode::Math(function) => self.emit(Native { form: Form::Math(function), ..piece })?,
                Opcode::MulHigh => {
                    self.multiply_high(piece, self.source(inst.sources[1].piece(Ty::UW, 0), first, lanes))?
                }
                Opcode::Shuffle => self.shuffle(piece, self.storage(inst.sources[0], 0))?,
                Opcode::Send(message) => self.message(piece, message)?,
                Opcode::Fill(count) => self.scratch(piece.sources[0], piece.dst, count, false)?,
                Opcode::Spill(count) => self.scratch(piece.dst, piece.sources[0], count, true)?,
                _ => self.emit(piece)?,
            }
        }
        Ok(())
    }

    /// `mach` finishes a product that the accumulator has begun with the low half of the second factor.
    fn multiply_high(&mut self, piece: Native, low_half: Region) -> Result<(), Exhausted> {
        let (dst, sources) =
            (Region::special(Special::Accumulator, piece.dst.ty), [piece.sources[0], low_half, Region::NULL]);
        self.emit(Native { form: Form::Alu(Alu::Mul), dst, sources, ..piece })?;
        self.emit(Native { form: Form::Alu(Alu::Mach), writes_accumulator: true, ..piece })
    }

    fn shuffle(&mut self, piece: Native, vector: Storage) -> Result<(), Exhausted> {
        let start = Region::immediate(if let Storage::General(byte) = vector { byte } else { 0 }, Ty::UW);
        let addresses = Region::special(Special::Address, Ty::UW);
        if piece.is_masked {
            // The hardware looks at the addresses of inactive lanes too.
            self.emit(Native::new(Form::Alu(Alu::Mov), piece.lanes, addresses, [start]))?;
        }
        self.emit(Native {
            form: Form::Alu(Alu::Add),
            dst: addresses,
            sources: [piece.sources[1], start, Region::NULL],
            ..piece
        })?;
        let sources = [Region::scalar(Storage::Indirect(piece.is_masked), Ty::UD), Region::NULL, Region::NULL];
        self.emit(Native { sources, source_count: 1, ..piece })
    }

    fn message(&mut self, piece: Native, message: Message) -> Result<(), Exhausted> {
        let [reply, first, second_length] = message.lengths;
        let mut descriptor = Some(message.control | lengths(reply.into(), first.into()));
        if let Storage::General(_) = piece.sources[2].storage {
            let rest = Region::immediate(descriptor.take().unwrap_or(0), Ty::UD);
            self.emit(Native::new(
                Form::Alu(Alu::Or),
                1,
                Region::special(Special::Address, Ty::UD),
                [piece.sources[2], rest],
            ))?;
        }
        self.emit(Native {
            form: Form::Send(Send { unit: message.unit, descriptor, second_length, ends_thread: false }),
            ..piece
        })
    }

    /// Copies whole registers to or from a spill slot.
    fn scratch(&mut self, slot: Region, registers: Region, count: u8, writes: bool) -> Result<(), Exhausted> {
        let position = if let Storage::General(byte) = slot.storage { (byte - FILE_BYTES) / GRF } else { 0 };
        let (header, control) = if position < NEAR_SCRATCH_REGISTERS {
            (Region::register(0), 1 << 18 | u32::from(writes) << 17 | count.ilog2() << 12 | position)
        } else {
            // A block message, whose header counts in 16 bytes.
            let spare = Region::register(SPARE_REGISTER);
            let offset = Region::scalar(Storage::General(SPARE_REGISTER * GRF + 8), Ty::UD);
            self.emit(Native::new(Form::Alu(Alu::Mov), 8, spare, [Region::register(0)]))?;
            self.emit(Native::new(Form::Alu(Alu::Mov), 1, offset, [Region::immediate(2 * position, Ty::UD)]))?;
            (spare, u32::from(writes) << 17 | (2 + count.ilog2()) << 8 | STATELESS)
        };
        let (descriptor, lanes) = (control | HAS_HEADER, if count == 1 { 8 } else { MESSAGE_LANES });
        if !writes {
            self.counts.reloads += 1;
            return self.emit(send(Unit::Data0, descriptor | lengths(count.into(), 1), lanes, registers, header));
        }
        self.counts.spills += 1;
        let message = Send {
            unit: Unit::Data0,
            descriptor: Some(descriptor | lengths(0, 1)),
            second_length: count,
            ends_thread: false,
        };
        self.emit(Native::new(Form::Send(message), lanes, Region::NULL, [header, registers]))
    }
}
