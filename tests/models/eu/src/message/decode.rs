//! From descriptors to a [`Message`].

use super::{Access, Atomic, Block, Kind, Message, Scattered, Target};
use crate::isa::{Instruction, Place, REGISTER_BYTES, Rule, field, low_lanes, require};
use crate::thread::FILE_BYTES;
use crate::{Cache, Part};

const SAMPLER: u32 = 2;
const GATEWAY: u32 = 3;
const SAMPLER_CACHE: u32 = 4;
const THREAD_SPAWNER: u32 = 7;
const CONSTANT_CACHE: u32 = 9;
const DATA_CACHE: u32 = 10;
const DATA_CACHE_1: u32 = 12;

/// The first register from which a thread may send its last message.
const FIRST_FINAL_REGISTER: usize = 112;

impl Message {
    pub(crate) fn decode(
        part: Part,
        instruction: &Instruction,
        descriptor: u32,
        extended: u32,
    ) -> Result<Message, Rule> {
        let envelope = instruction.envelope.expect("a send has an envelope");
        let bytes = |registers: u32| registers as usize * REGISTER_BYTES;
        let [first, second, _] = &instruction.operands;
        let destination = &instruction.destination;
        let mut message = Message {
            kind: Kind::Fence,
            target: match descriptor as u8 {
                252 => Target::Bindless(extended >> 12 << 6),
                253 | 255 => Target::Stateless,
                254 => Target::Shared,
                entry => Target::Bound(entry),
            },
            cache: match envelope.shared_function {
                SAMPLER | SAMPLER_CACHE => Cache::Texture,
                CONSTANT_CACHE => Cache::Constant,
                _ => Cache::Data,
            },
            slots: 32,
            has_header: field(descriptor, 19, 19) == 1,
            payload: [(first.start, bytes(field(descriptor, 28, 25))), (second.start, bytes(field(extended, 9, 6)))],
            response: (destination.place == Place::General).then_some(destination.start),
            response_registers: field(descriptor, 24, 20) as usize,
            ends_thread: envelope.end_of_thread,
        };
        require!(field(descriptor, 30, 29) == 0, "half-precision payloads and responses are not modelled");
        message.kind = match envelope.shared_function {
            SAMPLER => message.sampler(descriptor)?,
            GATEWAY if field(descriptor, 2, 0) == 4 => Kind::Barrier,
            THREAD_SPAWNER if descriptor & 1 == 0 => Kind::EndOfThread,
            SAMPLER_CACHE | CONSTANT_CACHE | DATA_CACHE => message.data_port(part, descriptor)?,
            DATA_CACHE_1 => message.second_data_port(part, descriptor)?,
            function => return Err(format!("this message to shared function {function:#x} is not modelled")),
        };
        message.check_registers(instruction)?;
        message.check_lengths()?;
        Ok(message)
    }

    fn sampler(&mut self, descriptor: u32) -> Result<Kind, Rule> {
        require!(matches!(field(descriptor, 18, 17), 1 | 2), "only SIMD8 and SIMD16 sampler messages are modelled");
        self.slots = 8 * field(descriptor, 18, 17) as usize;
        match field(descriptor, 16, 12) {
            7 => Ok(Kind::Load { has_level: true }),
            26 => Ok(Kind::Load { has_level: false }),
            10 => Ok(Kind::SurfaceSize),
            kind => Err(format!("sampler message {kind} is not modelled")),
        }
    }

    fn data_port(&mut self, part: Part, descriptor: u32) -> Result<Kind, Rule> {
        let (kind, control) = (field(descriptor, 18, 14), field(descriptor, 13, 8));
        require!(self.cache == Cache::Data || kind < 7, "the cache is read-only");
        require!(self.cache == Cache::Data || self.target != Target::Shared, "shared memory is behind the data cache");
        let access = if kind < 8 { Access::Read } else { Access::Write };
        let dwords = Scattered { access, untyped: false, unit: 4, alignment: 4, element_bytes: 4, elements: 1 };
        Ok(match kind {
            0 | 1 | 8 => {
                require!(self.target != Target::Shared || part == Part::IceLake, "blocks of shared memory need Gen11");
                let block = oword_block(control, kind == 8)?;
                Kind::Block(if kind == 1 { Block { unit: 1, alignment: 4, ..block } } else { block })
            }
            3 | 11 => {
                require!(control & 2 != 0, "dword scattered block size {} is reserved", control & 3);
                require!(self.target != Target::Shared, "dword scattered messages cannot reach shared memory");
                self.slots = 8 << (control & 1);
                Kind::Scattered(dwords)
            }
            4 | 12 => {
                require!(field(control, 3, 2) < 3, "byte scattered messages move 1, 2 or 4 bytes");
                require!(
                    self.cache == Cache::Data || part == Part::IceLake,
                    "only the data cache gathers bytes on Gen9"
                );
                self.slots = 8 << (control & 1);
                Kind::Scattered(Scattered { unit: 1, alignment: 1, element_bytes: 1 << field(control, 3, 2), ..dwords })
            }
            7 => {
                require!(
                    self.response_registers == (control >> 5) as usize,
                    "a fence responds if and only if it commits"
                );
                Kind::Fence
            }
            16.. => {
                self.target = Target::Stateless;
                Kind::Block(Block {
                    write: field(descriptor, 17, 17) == 1,
                    bytes: REGISTER_BYTES << field(descriptor, 13, 12),
                    skip: 0,
                    unit: 1,
                    alignment: 1,
                    scratch_offset: Some(u64::from(field(descriptor, 11, 0)) * REGISTER_BYTES as u64),
                })
            }
            _ => return Err(format!("data port message {kind} is reserved or not modelled")),
        })
    }

    fn second_data_port(&mut self, part: Part, descriptor: u32) -> Result<Kind, Rule> {
        let (kind, control) = (field(descriptor, 18, 14), field(descriptor, 13, 8));
        if kind >= 0x10 && kind != 0x1b {
            require!(self.target == Target::Stateless, "an A64 message names binding table entry 253 or 255");
            require!(!self.has_header || matches!(kind, 0x14 | 0x15), "only blocks have a header among A64 messages");
            self.target = Target::Flat;
        }
        require!(!self.has_header || part != Part::IceLake || self.target == Target::Flat, "Gen11 has no header here");
        let access = if matches!(kind, 1 | 5 | 0x10 | 0x11 | 0x14) { Access::Read } else { Access::Write };
        let dwords = Scattered { access, untyped: true, unit: 1, alignment: 4, element_bytes: 4, elements: 1 };
        let channels = !control & 0xf;
        Ok(match kind {
            1 | 9 | 0x11 | 0x19 => {
                require!(matches!(control >> 4, 1 | 2), "only SIMD8 and SIMD16 untyped messages are modelled");
                require!(channels != 0, "the message has no channel");
                require!(
                    access == Access::Read || (channels + 1).is_power_of_two(),
                    "a write's channels start at red, with no gap"
                );
                self.slots = 32 >> (control >> 4);
                Kind::Scattered(Scattered { elements: channels, ..dwords })
            }
            2 | 0x12 | 0x1b | 0x1d => {
                let access = Access::Atomic(Atomic::decode(control & 0xf, kind >= 0x1b, control >> 5 == 1)?);
                let (flat, option) = (self.target == Target::Flat, control >> 4 & 1 == 1);
                require!(kind != 0x1d || !option, "float atomics have 32 bits");
                self.slots = if flat || option { 8 } else { 16 };
                let element_bytes = if flat && option { 8 } else { 4 };
                Kind::Scattered(Scattered { access, element_bytes, alignment: element_bytes as u64, ..dwords })
            }
            5 | 13 => {
                require!(matches!(control >> 4, 1 | 2) && channels != 0, "only SIMD8 typed messages are modelled");
                self.slots = 8;
                Kind::Typed { write: kind == 13, channels }
            }
            0x10 | 0x1a => {
                let count = 1 << field(control, 3, 2);
                self.slots = 8 << field(control, 4, 4);
                Kind::Scattered(match control & 3 {
                    0 if count <= 4 => Scattered { alignment: 1, element_bytes: count, ..dwords },
                    1 => Scattered { elements: low_lanes(count), ..dwords },
                    2 => Scattered { alignment: 8, element_bytes: 8, elements: low_lanes(count), ..dwords },
                    _ => return Err("this A64 scattered size is reserved".into()),
                })
            }
            0x14 | 0x15 => {
                let block = Block { unit: 1, ..oword_block(control, kind == 0x15)? };
                Kind::Block(match field(control, 4, 3) {
                    0 => block,
                    1 if kind == 0x14 => Block { alignment: 4, ..block },
                    3 if control & 7 != 0 => Block { bytes: 2 * block.bytes, skip: 0, alignment: 32, ..block },
                    _ => return Err("this A64 block is reserved or not modelled".into()),
                })
            }
            _ => return Err(format!("data port 1 message {kind} is reserved or not modelled")),
        })
    }

    fn check_registers(&self, instruction: &Instruction) -> Result<(), Rule> {
        let [(first, first_bytes), (second, second_bytes)] = self.payload;
        let (destination, response_bytes) = (&instruction.destination, self.response_registers * REGISTER_BYTES);
        require!(instruction.size() <= self.slots, "the execution size exceeds the message's {} lanes", self.slots);
        require!(
            instruction.operands[0].place == Place::General && first_bytes > 0,
            "a payload is in general registers"
        );
        require!(
            second_bytes == 0 || instruction.operands[1].place == Place::General,
            "a payload is in general registers"
        );
        require!(
            matches!(destination.place, Place::General | Place::Null)
                && destination.start.is_multiple_of(REGISTER_BYTES),
            "a response goes to whole general registers"
        );
        require!(
            [first + first_bytes, second + second_bytes, destination.start + response_bytes]
                .iter()
                .all(|&end| end <= FILE_BYTES),
            "the message runs past the last register"
        );
        require!(
            second_bytes == 0 || first + first_bytes <= second || second + second_bytes <= first,
            "the two payloads overlap"
        );
        require!(
            instruction.source_count == 2
                || destination.start + response_bytes < FILE_BYTES
                || first + first_bytes <= destination.start,
            "a response that overlaps its payload cannot reach r127"
        );
        let last_registers = FIRST_FINAL_REGISTER * REGISTER_BYTES;
        require!(
            self.ends_thread == matches!(self.kind, Kind::EndOfThread),
            "a thread ends with EOT to the thread spawner"
        );
        require!(
            !self.ends_thread || first >= last_registers && (second_bytes == 0 || second >= last_registers),
            "a thread's last message comes from r112 to r127"
        );
        Ok(())
    }

    fn check_lengths(&self) -> Result<(), Rule> {
        let (header, row) = (self.header_bytes(), 4 * self.slots);
        let (sent, returned) = (self.payload_bytes(), self.response_registers * REGISTER_BYTES);
        let (payload, response) = match self.kind {
            Kind::Scattered(Scattered { access, element_bytes, elements, .. }) => {
                let addresses = header + if self.target == Target::Flat { 2 * row } else { row };
                let data = elements.count_ones() as usize * element_bytes.max(4) * self.slots;
                match access {
                    Access::Read => (addresses, data),
                    Access::Write => (addresses + data, 0),
                    Access::Atomic(atomic) => {
                        (addresses + atomic.operands() * data, usize::from(atomic.returns) * data)
                    }
                }
            }
            Kind::Block(Block { write, bytes, .. }) => {
                require!(self.has_header, "a block message has a header");
                let data = bytes.next_multiple_of(REGISTER_BYTES);
                if write { (header + data, 0) } else { (header, data) }
            }
            Kind::Typed { write, channels } => {
                let data = channels.count_ones() as usize * row;
                let (given, returned) = if write { (data, 0) } else { (0, data) };
                (sent.clamp(header + row + given, header + 4 * row + given), returned)
            }
            Kind::Load { .. } | Kind::SurfaceSize => {
                (sent.clamp(header + row, header + 4 * row), returned.clamp(row, 4 * row))
            }
            Kind::Fence => (REGISTER_BYTES, returned),
            Kind::Barrier | Kind::EndOfThread => (REGISTER_BYTES, 0),
        };
        let registers = |bytes| bytes / REGISTER_BYTES;
        require!(sent == payload, "the payload has {} registers instead of {}", registers(sent), registers(payload));
        require!(
            returned == response,
            "the response has {} registers instead of {}",
            registers(returned),
            registers(response)
        );
        Ok(())
    }
}

fn oword_block(control: u32, write: bool) -> Result<Block, Rule> {
    let size = control & 7;
    require!(size <= 4, "a block has 1, 2, 4 or 8 owords");
    let (bytes, skip) = (8 << size.max(1), if size == 1 { 16 } else { 0 });
    Ok(Block { write, bytes, skip, unit: 16, alignment: 16, scratch_offset: None })
}
