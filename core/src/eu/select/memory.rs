//! Messages to the data port.

use super::bundles::Bundle;
use super::{Selector, word};
use crate::abi::gen9::Part;
use crate::eu::layout::{Input, SHARED_MEMORY, STATELESS};
use crate::eu::machine::{
    Alu, Condition, GRF, Inst, MESSAGE_LANES, Message, Opcode, Operand, Place, Predicate, Ty, Unit,
};
use crate::ir::{Access, Flags, Op, Space, Type, Value};

/// Of a message that updates memory by its address.
const ADDRESS_ATOMIC_LANES: u8 = 8;
/// How many instructions later an address is still worth keeping.
const MAX_ADDRESS_AGE: usize = 64;

#[derive(Clone, Copy)]
enum Transfer {
    /// Up to four neighbouring words for each lane.
    Words(u32),
    /// One, two or four bytes, at any alignment.
    Bytes(u32),
    Atomic(AtomicOp),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum AtomicOp {
    And = 1,
    Or = 2,
    Xor = 3,
    Move = 4,
    Increment = 5,
    Decrement = 6,
    Add = 7,
    SignedMax = 10,
    SignedMin = 11,
    UnsignedMax = 12,
    UnsignedMin = 13,
    CompareWrite = 14,
}

impl Transfer {
    /// The shared function, and the descriptor's message type and controls.
    fn control(self, by_address: bool, writes: bool, replies: bool, lanes: u8) -> (Unit, u32) {
        let is_wide = u32::from(lanes == MESSAGE_LANES);
        let either = |read, write| if writes { write } else { read };
        let (unit, kind, controls) = match (self, by_address) {
            (Self::Words(count), _) => {
                let kind = either(1, 9) | u32::from(by_address) << 4;
                (Unit::Data1, kind, (2 - is_wide) << 4 | 0xf << count & 0xf)
            }
            (Self::Bytes(count), false) => (Unit::Data0, either(4, 12), count.ilog2() << 2 | is_wide),
            (Self::Bytes(count), true) => (Unit::Data1, either(0x10, 0x1a), is_wide << 4 | count.ilog2() << 2),
            (Self::Atomic(op), false) => (Unit::Data1, 2, u32::from(replies) << 5 | (1 - is_wide) << 4 | op as u32),
            (Self::Atomic(op), true) => (Unit::Data1, 0x12, u32::from(replies) << 5 | op as u32),
        };
        (unit, kind << 14 | controls << 8)
    }
}

/// What a message carries besides its addresses, each with the number of words for a lane.
struct Payload {
    reply: (Operand, u32),
    data: (Operand, u32),
}

const NOTHING: (Operand, u32) = (Operand::NONE, 0);

#[derive(Clone, Copy)]
struct Address {
    base: Value,
    displacement: i32,
    operand: Operand,
    /// It is good before this instruction.
    expiry: usize,
}

/// The vectors of addresses that were last computed.
#[derive(Default)]
pub(super) struct Addresses {
    kept: [Option<Address>; 4],
    next: usize,
}

impl Selector<'_, '_, '_> {
    pub(super) fn access(&mut self, value: Value) {
        match self.module[value].op {
            Op::Load | Op::Store if self.bundles.of(value).at != value => {}
            Op::Load => self.load(value),
            Op::Store => self.store(value),
            _ => self.atomic(value),
        }
    }

    fn load(&mut self, value: Value) {
        let bundle = *self.bundles.of(value);
        let access = Access { displacement: bundle.displacement, ..self.module[value].access() };
        let (words, is_uniform) = (bundle.bytes.div_ceil(4), self.uniformity.is_uniform(value));
        let (reply, word_bytes) = if is_uniform && bundle.in_words && words > 1 && access.space != Space::Address {
            (self.load_block(value, access, words), 4)
        } else {
            let (reply, word_bytes) = self.message_data(is_uniform, words);
            let (address, lanes) = self.addresses(value, access, is_uniform);
            self.send(value, transfer(&bundle), lanes, address, Payload { reply: (reply, words), data: NOTHING });
            (reply, word_bytes)
        };
        for member in self.bundles.members(&bundle) {
            let place = self.place_in(reply, word_bytes, &bundle, member.access);
            if place.ty == Ty::UD {
                self.values[member.access.index()] = place;
            } else {
                self.define_view(member.access, place);
            }
        }
    }

    /// Each lane of one message fetches a word, so that the surface checks each and the reply is packed.
    fn load_block(&mut self, value: Value, access: Access, words: u32) -> Operand {
        let lanes = words.next_power_of_two() as u8;
        let [address, reply] = [(); 2].map(|()| self.registers(u32::from(lanes).div_ceil(8), Ty::UD));
        let mut start = self.source(access.offset, Ty::D);
        if let Place::Immediate(offset) = start.place {
            start = Operand::immediate(offset.wrapping_add_signed(access.displacement), Ty::D);
        } else if access.displacement != 0 {
            let sum = self.scalar(Ty::D);
            self.emit(Alu::Add, sum, [start, Operand::immediate(access.displacement as u32, Ty::D)]);
            start = sum;
        }
        let steps = self.layout.input(Input::Steps);
        let steps = self.input(steps);
        self.emit_unmasked(Alu::Add, lanes, address.as_ty(Ty::D), [steps, start]);
        self.send(value, Transfer::Words(1), Some(lanes), address, Payload { reply: (reply, 1), data: NOTHING });
        reply.with_stride(0)
    }

    /// Room for the words of a message, and the bytes from one word to the next.
    fn message_data(&mut self, is_scalar: bool, words: u32) -> (Operand, u32) {
        match is_scalar {
            true => (self.registers(words, Ty::UD).with_stride(0), GRF),
            false => (self.vectors(words, Ty::UD, MESSAGE_LANES), self.word_bytes()),
        }
    }

    fn word_bytes(&self) -> u32 {
        4 * u32::from(self.code.lanes.min(MESSAGE_LANES))
    }

    /// Where the message of `bundle` has the value of one access.
    fn place_in(&self, first_word: Operand, word_bytes: u32, bundle: &Bundle, access: Value) -> Operand {
        let inst = &self.module[access];
        let position = (inst.access().displacement - bundle.displacement) as u32;
        let ty = match inst.stored {
            Type::B8 => Ty::UB,
            Type::B16 => Ty::UW,
            _ => Ty::UD,
        };
        first_word.moved(position / 4 * word_bytes).piece(ty, position % 4 / ty.bytes())
    }

    /// The place in a store's message where `value` is best computed.
    pub(super) fn stored_home(&mut self, value: Value) -> Option<Operand> {
        let store = self.module[value].op.is_arithmetic().then(|| self.bundles.store_of(value))??;
        let bundle = *self.bundles.of(store);
        let data = bundle.data.unwrap_or_else(|| self.message_data(false, bundle.bytes.div_ceil(4)).0);
        self.bundles.of(store).data = Some(data);
        Some(self.place_in(data, self.word_bytes(), &bundle, store))
    }

    fn store(&mut self, value: Value) {
        let bundle = *self.bundles.of(value);
        let access = Access { displacement: bundle.displacement, ..self.module[value].access() };
        let (members, words, module) = (self.bundles.members(&bundle), bundle.bytes.div_ceil(4), self.module);
        let is_scalar = members
            .iter()
            .flat_map(|member| module[member.access].operands())
            .all(|&operand| self.uniformity.is_uniform(operand));
        let (address, lanes) = self.addresses(value, access, is_scalar);

        // The values may be side by side already, as a load or the arithmetic before has left them.
        let first = self.source(module[members[0].access].args[2], Ty::UD);
        let is_in_place = |this: &mut Self, access: Value| {
            let source = this.source(module[access].args[2], Ty::UD);
            members.len() == 1 || source == this.place_in(first, this.word_bytes(), &bundle, access)
        };
        let is_ready = !first.is_scalar()
            && first.place != address.place
            && members.iter().all(|member| is_in_place(self, member.access));
        let (mut data, mut word_bytes) = (first, self.word_bytes());
        if !is_ready {
            let begun = bundle.data.filter(|data| data.place != address.place).map(|data| (data, word_bytes));
            (data, word_bytes) = begun.unwrap_or_else(|| self.message_data(is_scalar, words));
            for member in members {
                let place =
                    if members.len() == 1 { data } else { self.place_in(data, word_bytes, &bundle, member.access) };
                let source = self.low_part(module[member.access].args[2], place.ty);
                if source != place {
                    self.emit(Alu::Mov, place, [source]);
                }
            }
        }
        self.send(value, transfer(&bundle), lanes, address, Payload { reply: NOTHING, data: (data, words) });
    }

    fn low_part(&mut self, value: Value, ty: Ty) -> Operand {
        match self.integer(value, Ty::D) {
            _ if ty == Ty::UD => self.source(value, ty),
            view if view.ty.bytes() == ty.bytes() => view.as_ty(ty),
            _ => {
                let whole = self.source(value, Ty::UD);
                self.in_register(whole).piece(ty, 0)
            }
        }
    }

    fn atomic(&mut self, value: Value) {
        let inst = &self.module[value];
        let [_, _, operand, expected] = inst.args;
        let op = match (inst.op, inst.combine) {
            (Op::Exchange, _) => AtomicOp::Move,
            (Op::CompareExchange, _) => AtomicOp::CompareWrite,
            (_, Op::And) => AtomicOp::And,
            (_, Op::Or) => AtomicOp::Or,
            (_, Op::Xor) => AtomicOp::Xor,
            (_, Op::SMax) => AtomicOp::SignedMax,
            (_, Op::SMin) => AtomicOp::SignedMin,
            (_, Op::UMax) => AtomicOp::UnsignedMax,
            (_, Op::UMin) => AtomicOp::UnsignedMin,
            _ if self.module.constant(operand) == Some(1) => AtomicOp::Increment,
            _ if self.module.constant(operand) == Some(u32::MAX.into()) => AtomicOp::Decrement,
            _ => AtomicOp::Add,
        };
        let (address, _) = self.addresses(value, inst.access(), false);
        let source = self.source(operand, Ty::UD);
        let data = match op {
            AtomicOp::Increment | AtomicOp::Decrement => NOTHING,
            AtomicOp::CompareWrite => {
                let lanes = self.message_lanes(Transfer::Atomic(op), inst.space);
                let (pair, expected) = (self.vectors(2, Ty::UD, lanes), self.source(expected, Ty::UD));
                self.emit(Alu::Mov, pair, [expected]);
                self.emit(Alu::Mov, pair.moved(4 * u32::from(lanes)), [source]);
                (pair, 2)
            }
            _ if source.is_scalar() || source.place == address.place => (self.copy_to_vector(source), 1),
            _ => (source, 1),
        };
        let reply =
            if self.survey.of(self.module, value).uses == 0 { NOTHING } else { (self.destination(value, Ty::UD), 1) };
        self.send(value, Transfer::Atomic(op), None, address, Payload { reply, data });
    }

    fn message_lanes(&self, transfer: Transfer, space: Space) -> u8 {
        let is_narrow = space == Space::Address && matches!(transfer, Transfer::Atomic(_));
        self.code.lanes.min(if is_narrow { ADDRESS_ATOMIC_LANES } else { MESSAGE_LANES })
    }

    /// The first part of a message, and for a scalar one its lane count.
    fn addresses(&mut self, at: Value, access: Access, is_scalar: bool) -> (Operand, Option<u8>) {
        let (base, ty) = if access.space == Space::Address { (access.handle, Ty::Q) } else { (access.offset, Ty::D) };
        let displacement = access.displacement;
        if is_scalar {
            let address = self.registers(ty.bytes() / 4, ty).with_stride(0);
            self.displace(address, base, displacement);
            return (address, Some(1));
        }
        if displacement == 0 && !self.uniformity.is_uniform(base) {
            return (self.source(base, ty), None);
        }
        let serves = |kept: &&Address| {
            (kept.base, kept.displacement, kept.operand.ty) == (base, displacement, ty) && at.index() < kept.expiry
        };
        if let Some(kept) = self.addresses.kept.iter().flatten().find(serves) {
            return (kept.operand, None);
        }
        let operand = self.vector(ty);
        self.displace(operand, base, displacement);
        let scope_end = self.open.last().map_or(0, |&(construct, _)| self.module.end(construct).index());
        let (expiry, Addresses { kept, next }) = (scope_end.min(at.index() + MAX_ADDRESS_AGE), &mut self.addresses);
        (kept[*next], *next) = (Some(Address { base, displacement, operand, expiry }), (*next + 1) % kept.len());
        (operand, None)
    }

    fn displace(&mut self, dst: Operand, base: Value, displacement: i32) {
        let (source, addend) = (self.integer(base, dst.ty), Operand::immediate(displacement as u32, Ty::D));
        match source.place {
            Place::Immediate(bits) => {
                self.emit(Alu::Mov, dst.as_ty(Ty::UD), [word(bits.wrapping_add_signed(displacement))])
            }
            _ if dst.ty == Ty::Q && self.code.part == Part::IceLake => self.displace_pair(dst, source, displacement),
            _ if displacement == 0 => self.emit(Alu::Mov, dst, [source]),
            _ => self.emit(Alu::Add, dst, [source, addend]),
        }
    }

    fn displace_pair(&mut self, dst: Operand, source: Operand, displacement: i32) {
        let [[low, high], [source_low, source_high]] =
            [dst, source].map(|long| [0, 1].map(|half| long.piece(Ty::UD, half)));
        self.emit(Alu::Add, low, [source_low, word(displacement as u32)]);
        self.emit(Alu::Add, high, [source_high, word((displacement >> 31) as u32)]);
        if displacement != 0 {
            let (flag, null) = (self.flags.take(), Operand::NONE.with_stride(dst.stride));
            let carries = self.inst(Opcode::Alu(Alu::Cmp), null, [low, word(displacement as u32)]);
            self.code.push(Inst { condition: Some((Condition::Lt, flag)), ..carries });
            let carry = self.inst(Opcode::Alu(Alu::Add), high, [high, word(1)]);
            self.code.push(Inst { predicate: Some(Predicate { flag, inverted: false }), ..carry });
        }
    }

    /// A constant or a scalar.
    fn surface(&mut self, access: Access) -> Operand {
        let handle = &self.module[access.handle];
        let entry = match access.space {
            Space::Shared => word(SHARED_MEMORY),
            Space::Address => word(STATELESS),
            _ if access.handle.is_constant() => word(handle.imm as u32),
            _ if matches!(handle.op, Op::ZeroExtend | Op::Join) => self.source(handle.args[0], Ty::UD),
            _ => {
                let long = self.source(access.handle, Ty::UQ);
                let entry = self.like(long, Ty::UD);
                self.emit(Alu::Mov, entry, [long.piece(Ty::UD, 0)]);
                entry
            }
        };
        if entry.is_scalar() { entry } else { self.of_any_lane(entry) }
    }

    /// With `own_lanes`, the message has that many, whichever are active.
    fn send(&mut self, value: Value, transfer: Transfer, own_lanes: Option<u8>, address: Operand, payload: Payload) {
        let (inst, Payload { reply, data }) = (&self.module[value], payload);
        let (by_address, lanes) =
            (inst.space == Space::Address, own_lanes.unwrap_or(self.message_lanes(transfer, inst.space)));
        self.layout.uses_addresses |= by_address;
        let (unit, control) = transfer.control(by_address, inst.op == Op::Store, reply.1 != 0, lanes);
        let (control, surface) = match self.surface(inst.access()) {
            Operand { place: Place::Immediate(entry), .. } => (control | entry, Operand::NONE),
            entry => (control, entry),
        };
        let lengths = [reply.1, 1 + u32::from(by_address), data.1].map(|words| words as u8 * lanes.div_ceil(8));
        let has_effect = inst.op != Op::Load || inst.flags.contains(Flags::VOLATILE);
        let message = Message { control, unit, lanes, lengths, has_effect, is_shared: inst.space == Space::Shared };
        let send = Inst::new(Opcode::Send(message), reply.0, [address, data.0, surface]);
        self.code.push(Inst { lanes: own_lanes.unwrap_or(self.code.lanes), is_masked: own_lanes.is_none(), ..send });
    }
}

fn transfer(bundle: &Bundle) -> Transfer {
    if bundle.in_words { Transfer::Words(bundle.bytes.div_ceil(4)) } else { Transfer::Bytes(bundle.bytes) }
}
