//! From bits to an [`Instruction`].

use super::{
    Condition, Descriptor, Envelope, Function, Instruction, Lanes, Opcode, Operand, Place, Predicate, REGISTER_BYTES,
    REGISTERS, Rule, Type, compaction, field, low_lanes, require,
};
use crate::Part;

const ARCHITECTURE_FILE: u32 = 0;
const GENERAL_FILE: u32 = 1;
const IMMEDIATE_FILE: u32 = 3;
const IDENTITY_SWIZZLE: u32 = 0xe4;

/// The length of the instruction that begins with these eight bytes.
pub(crate) fn encoded_bytes(start: u64) -> u32 {
    if field(start, 29, 29) == 1 { 8 } else { 16 }
}

/// Decodes the instruction in the low bytes of `encoded`.
pub(crate) fn decode(part: Part, encoded: u128) -> Result<Instruction, Rule> {
    let compact = encoded_bytes(encoded as u64) == 8;
    let word = if compact { compaction::expand(part, encoded as u64) } else { encoded };
    Decoder { part, word }.instruction()
}

fn stride(code: u32) -> usize {
    (1 << code) >> 1
}

fn scalar(place: Place, ty: Type) -> Operand {
    Operand { place, ty, width: 1, ..Operand::default() }
}

fn register(file: u32, number: u32, byte: u32, ty: Type) -> Result<Operand, Rule> {
    let (number, byte) = (number as usize, byte as usize);
    let (place, start) = match (file, number) {
        (GENERAL_FILE, ..REGISTERS) => (Place::General, number * REGISTER_BYTES),
        (ARCHITECTURE_FILE, 0x00) => (Place::Null, 0),
        (ARCHITECTURE_FILE, 0x10) => (Place::Address, 0),
        (ARCHITECTURE_FILE, 0x20..=0x21) => (Place::Accumulator, number % 2 * REGISTER_BYTES),
        (ARCHITECTURE_FILE, 0x30..=0x31) => (Place::Flag, number % 2 * 4),
        (ARCHITECTURE_FILE, 0x40) => (Place::ChannelEnable, 0),
        (ARCHITECTURE_FILE, 0x70) => (Place::State, 0),
        (ARCHITECTURE_FILE, 0x80) => (Place::Control, 0),
        (ARCHITECTURE_FILE, 0x90) => (Place::Notification, 0),
        (ARCHITECTURE_FILE, 0xa0) => (Place::InstructionPointer, 0),
        (ARCHITECTURE_FILE, 0xc0) => (Place::Timestamp, 0),
        _ => return Err(format!("register file {file} has no register {number:#x}")),
    };
    Ok(Operand { start: start + byte, ..scalar(place, ty) })
}

fn as_destination(operand: Operand, horizontal: usize) -> Operand {
    Operand { width: 32, horizontal, ..operand }
}

struct Decoder {
    part: Part,
    word: u128,
}

impl Decoder {
    fn bits(&self, high: u32, low: u32) -> u32 {
        field(self.word, high, low)
    }

    fn bit(&self, index: u32) -> bool {
        self.bits(index, index) == 1
    }

    fn align16(&self) -> bool {
        self.bit(8)
    }

    fn instruction(&self) -> Result<Instruction, Rule> {
        let number = self.bits(6, 0);
        let opcode = Opcode::from_number(number).ok_or(format!("opcode {number} is illegal or not modelled"))?;
        require!(!self.bit(7) && !self.bit(30), "the reserved opcode bit and the breakpoint bit must be clear");
        let mut instruction = Instruction {
            opcode,
            lanes: self.lanes()?,
            align16: self.align16(),
            saturate: self.bit(31),
            condition: None,
            function: None,
            writes_accumulator: self.bit(28),
            gen11: self.part == Part::IceLake,
            controls_dependencies: self.bits(10, 9) != 0,
            switches_thread: self.bits(15, 14) == 2,
            destination: as_destination(Operand::default(), 1),
            operands: [scalar(Place::Null, Type::Ud); 3],
            source_count: 0,
            jip: 0,
            uip: 0,
            envelope: None,
        };
        match opcode {
            Opcode::Nop => {}
            Opcode::Send | Opcode::Sends => self.send(&mut instruction)?,
            _ if opcode.is_branch() => self.branch(&mut instruction)?,
            _ if opcode.has_three_sources() && self.align16() => self.three_sources_align16(&mut instruction)?,
            _ if opcode.has_three_sources() => self.three_sources_align1(&mut instruction)?,
            _ => self.ordinary(&mut instruction)?,
        }
        Ok(instruction)
    }

    fn lanes(&self) -> Result<Lanes, Rule> {
        require!(self.bits(23, 21) <= 5, "the execution size is at most 32");
        let count = 1u8 << self.bits(23, 21);
        let first = (self.bits(13, 12) * 8 + self.bits(11, 11) * 4) as u8;
        let predicate = match (self.bits(19, 16) as u8, self.align16()) {
            (0, _) => Predicate::Always,
            (1, _) => Predicate::PerLane,
            (2, false) => Predicate::AnyRegister,
            (3, false) => Predicate::AllRegisters,
            (code @ (4 | 6 | 8 | 10 | 12), false) => Predicate::AnyOf(1 << (code / 2 - 1)),
            (code @ (5 | 7 | 9 | 11 | 13), false) => Predicate::AllOf(1 << (code / 2 - 1)),
            (code, _) => return Err(format!("predicate control {code} is illegal or not modelled")),
        };
        Ok(Lanes {
            count,
            first,
            written: low_lanes(count.into()),
            no_mask: self.bit(34),
            predicate,
            inverted: self.bit(20) && predicate != Predicate::Always,
            flag_bit: self.bits(33, 32) as u8 * 16 + first,
        })
    }

    fn condition(&self) -> Result<Option<Condition>, Rule> {
        use Condition::*;
        Ok(match self.bits(27, 24) {
            0 => None,
            code @ 1..=6 => Some([Equal, NotEqual, Greater, GreaterOrEqual, Less, LessOrEqual][code as usize - 1]),
            8 => Some(Overflow),
            9 => Some(Unordered),
            code => return Err(format!("conditional modifier {code} is reserved")),
        })
    }

    fn register_type(&self, code: u32) -> Result<Type, Rule> {
        use Type::*;
        let types = match self.part {
            Part::IceLake => [Ud, D, Uw, W, Ub, B, Uq, Q, Hf, F, Df],
            _ => [Ud, D, Uw, W, Ub, B, Df, F, Uq, Q, Hf],
        };
        types.get(code as usize).copied().ok_or(format!("register type {code} is reserved"))
    }

    fn immediate(&self, code: u32) -> Result<Operand, Rule> {
        let dword = self.bits(127, 96);
        let ty = match (self.part == Part::IceLake, code) {
            (_, 4) => return Ok(scalar(Place::Vector(dword), Type::Uw)),
            (false, 6) | (true, 5) => return Ok(scalar(Place::Vector(dword), Type::W)),
            (false, 5) | (true, 11) => return Ok(scalar(Place::Vector(dword), Type::F)),
            (false, 10) => Type::Df,
            (false, 11) => Type::Hf,
            _ => self.register_type(code)?,
        };
        Ok(scalar(Place::Immediate(if ty.bytes() == 8 { (self.word >> 64) as u64 } else { dword.into() }), ty))
    }

    /// An indirect operand whose displacement starts at bit `low`, with its sign apart.
    fn indirect(&self, low: u32, sign: u32, address_per_row: bool, ty: Type) -> Result<Operand, Rule> {
        require!(!self.align16(), "indirect addressing in Align16 is not modelled");
        let displacement = self.bits(low + 8, low) as i32 - 512 * i32::from(self.bit(sign));
        Ok(scalar(Place::Indirect { word: self.bits(low + 12, low + 9) as usize, displacement, address_per_row }, ty))
    }

    fn destination(&self) -> Result<Operand, Rule> {
        let ty = self.register_type(self.bits(40, 37))?;
        let operand = if self.bit(63) {
            self.indirect(48, 47, false, ty)?
        } else {
            let byte = self.bits(52, 48) & if self.align16() { 16 } else { 31 };
            register(self.bits(36, 35), self.bits(60, 53), byte, ty)?
        };
        Ok(as_destination(operand, stride(self.bits(62, 61))))
    }

    fn source(&self, index: usize) -> Result<Operand, Rule> {
        let (kind, low, sign) = [(41, 64, 95), (89, 96, 121)][index];
        let (file, code) = (self.bits(kind + 1, kind), self.bits(kind + 5, kind + 2));
        if file == IMMEDIATE_FILE {
            return self.immediate(code);
        }
        let ty = self.register_type(code)?;
        let vertical = self.bits(low + 24, low + 21);
        let address_per_row = vertical == 15 && self.bit(low + 15);
        require!(vertical <= 6 || address_per_row, "vertical stride code {vertical} is reserved");
        let operand = if self.bit(low + 15) {
            self.indirect(low, sign, address_per_row, ty)?
        } else {
            let byte = self.bits(low + 4, low) & if self.align16() { 16 } else { 31 };
            register(file, self.bits(low + 12, low + 5), byte, ty)?
        };
        let vertical = if address_per_row { 0 } else { stride(vertical) };
        let operand = Operand { vertical, absolute: self.bit(low + 13), negate: self.bit(low + 14), ..operand };
        if self.align16() {
            let swizzle = self.bits(low + 3, low) | self.bits(low + 19, low + 16) << 4;
            return Ok(Operand { width: 4, horizontal: 1, swizzle: Some(swizzle), ..operand });
        }
        let width = self.bits(low + 20, low + 18);
        require!(width <= 4, "width code {width} is reserved");
        Ok(Operand { width: 1 << width, horizontal: stride(self.bits(low + 17, low + 16)), ..operand })
    }

    fn ordinary(&self, instruction: &mut Instruction) -> Result<(), Rule> {
        let mut two_sources = !instruction.opcode.has_one_source();
        if instruction.opcode == Opcode::Math {
            let function = Function::from_number(self.bits(27, 24)).ok_or("the math function is reserved")?;
            instruction.function = Some(function);
            two_sources = function.has_two_sources();
        } else {
            instruction.condition = self.condition()?;
        }
        instruction.destination = self.destination()?;
        instruction.operands[0] = self.source(0)?;
        instruction.source_count = 1;
        if two_sources {
            require!(!instruction.operands[0].is_constant(), "only the second of two sources may be immediate");
            instruction.operands[1] = self.source(1)?;
            instruction.source_count = 2;
        }
        if instruction.function.is_some_and(Function::is_macro) {
            // The swizzles and the write mask name special accumulators instead.
            instruction.destination.horizontal = instruction.destination.horizontal.max(self.align16().into());
            instruction
                .operands
                .iter_mut()
                .for_each(|source| source.swizzle = source.swizzle.and(Some(IDENTITY_SWIZZLE)));
        } else if self.align16() {
            apply_write_mask(instruction, self.bits(51, 48));
        }
        Ok(())
    }

    fn three_sources_align16(&self, instruction: &mut Instruction) -> Result<(), Rule> {
        let ty = |code: u32| {
            let types = [Type::F, Type::D, Type::Ud, Type::Df, Type::Hf];
            types.get(code as usize).copied().ok_or(format!("three-source type {code} is reserved"))
        };
        let destination = register(GENERAL_FILE, self.bits(63, 56), self.bits(55, 53) * 4, ty(self.bits(48, 46))?)?;
        instruction.destination = as_destination(destination, 1);
        let shared = ty(self.bits(45, 43))?;
        for (index, low) in [(0, 64), (1, 85), (2, 106)] {
            let own_type = index > 0 && matches!(shared, Type::F | Type::Hf);
            let ty = if own_type { [Type::F, Type::Hf][usize::from(self.bit(37 - index))] } else { shared };
            let byte = self.bits(low + 11, low + 9) * 4 + self.bits(low + 20, low + 20) * 2;
            let mut source = register(GENERAL_FILE, self.bits(low + 19, low + 12), byte, ty)?;
            if !self.bit(low) {
                let swizzle =
                    if instruction.opcode == Opcode::Madm { IDENTITY_SWIZZLE } else { self.bits(low + 8, low + 1) };
                source = Operand { vertical: 4, width: 4, horizontal: 1, swizzle: Some(swizzle), ..source };
            }
            instruction.operands[index as usize] = source;
        }
        apply_write_mask(instruction, self.bits(52, 49));
        self.finish_three_sources(instruction)
    }

    fn three_sources_align1(&self, instruction: &mut Instruction) -> Result<(), Rule> {
        use Type::*;
        require!(self.part == Part::IceLake, "three-source instructions are Align16 before Gen11");
        let types: &[Type] = if self.bit(35) { &[Hf, F, Df] } else { &[Ud, D, Uw, W, Ub, B] };
        let ty =
            |low| types.get(self.bits(low + 2, low) as usize).copied().ok_or("the type is reserved or not modelled");
        let file = |accumulator| if self.bit(accumulator) { ARCHITECTURE_FILE } else { GENERAL_FILE };
        let destination = register(file(36), self.bits(63, 56), self.bits(55, 54) * 8, ty(46)?)?;
        instruction.destination = as_destination(destination, 1 << self.bits(49, 49));
        for (index, low) in [(0, 64), (1, 85), (2, 106)] {
            if index != 1 && self.bit(43 + index) {
                require!(ty(low)?.bytes() == 2, "an immediate of a three-source instruction has 16 bits");
                instruction.operands[index as usize] =
                    scalar(Place::Immediate(self.bits(low + 18, low + 3).into()), ty(low)?);
                continue;
            }
            let horizontal = stride(self.bits(low + 6, low + 5));
            let vertical = if index == 2 { horizontal * 8 } else { [0, 2, 4, 8][self.bits(low + 4, low + 3) as usize] };
            require!(vertical >= horizontal, "a three-source vertical stride is at least the horizontal one");
            let width = (vertical / horizontal.max(1)).max(1);
            let file = if index == 1 { file(44) } else { GENERAL_FILE };
            let source = register(file, self.bits(low + 19, low + 12), self.bits(low + 11, low + 7), ty(low)?)?;
            instruction.operands[index as usize] = Operand { vertical, width, horizontal, ..source };
        }
        self.finish_three_sources(instruction)
    }

    fn finish_three_sources(&self, instruction: &mut Instruction) -> Result<(), Rule> {
        for (source, bit) in instruction.operands.iter_mut().zip([37, 39, 41]) {
            (source.absolute, source.negate) = (self.bit(bit), self.bit(bit + 1));
        }
        instruction.source_count = 3;
        instruction.condition = self.condition()?;
        Ok(())
    }

    fn branch(&self, instruction: &mut Instruction) -> Result<(), Rule> {
        use Opcode::*;
        instruction.writes_accumulator = false;
        instruction.jip = self.bits(127, 96) as i32;
        match instruction.opcode {
            If | Else | Break | Cont | Halt | Goto => instruction.uip = self.bits(95, 64) as i32,
            Jmpi | Call | Calla => {
                instruction.destination = self.destination()?;
                instruction.operands[0] = self.source(1)?;
            }
            Ret => instruction.operands[0] = self.source(0)?,
            _ => {}
        }
        require!(
            !self.bit(28) || matches!(instruction.opcode, Goto | While),
            "branch control is modelled only where it means backward"
        );
        require!(
            instruction.opcode != Goto || self.bit(28) == (instruction.uip <= 0),
            "a goto sets branch control if and only if it goes backward"
        );
        Ok(())
    }

    fn send(&self, instruction: &mut Instruction) -> Result<(), Rule> {
        let immediate = Descriptor::Immediate(self.bits(126, 96));
        require!(!self.bit(79) && !self.bit(63), "a message's operands are addressed directly");
        let (descriptor, extended);
        if instruction.opcode == Opcode::Sends {
            instruction.destination = as_destination(register(self.bits(35, 35), self.bits(60, 53), 0, Type::Ud)?, 1);
            instruction.operands[0] = register(GENERAL_FILE, self.bits(76, 69), 0, Type::Ud)?;
            instruction.operands[1] = register(self.bits(36, 36), self.bits(51, 44), 0, Type::Ud)?;
            instruction.source_count = 2;
            descriptor = if self.bit(77) { Descriptor::Address(0) } else { immediate };
            extended = match self.bit(61) {
                true => Descriptor::Address(self.bits(82, 80) as usize),
                false => Descriptor::Immediate(self.bits(95, 80) << 16 | self.bits(67, 64) << 6),
            };
        } else {
            instruction.destination = self.destination()?;
            instruction.operands[0] = register(self.bits(42, 41), self.bits(76, 69), 0, Type::Ud)?;
            instruction.source_count = 1;
            descriptor = if self.bits(90, 89) == IMMEDIATE_FILE {
                immediate
            } else {
                let in_address = self.bits(90, 89) == ARCHITECTURE_FILE && self.bits(108, 96) == 0x10 << 5;
                require!(in_address, "a descriptor is immediate or in a0.0");
                Descriptor::Address(0)
            };
            extended = Descriptor::Immediate(0);
        }
        instruction.envelope =
            Some(Envelope { shared_function: self.bits(27, 24), descriptor, extended, end_of_thread: self.bit(127) });
        Ok(())
    }
}

fn apply_write_mask(instruction: &mut Instruction, mask: u32) {
    instruction.lanes.written &= match instruction.destination.ty.bytes() {
        8 => (mask & 1 | mask >> 1 & 2) * 0x5555_5555,
        _ => mask * 0x1111_1111,
    };
}
