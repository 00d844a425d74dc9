//! A kernel, decoded and checked once.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;
use std::{fs, io};

use crate::alu::Quick;
use crate::isa::{self, Descriptor, Envelope, Function, Instruction, Opcode, Place, Predicate};
use crate::message::Message;
use crate::{Cache, Error, Memory, Part};

/// Marks a successor that is only looked up if the thread gets there.
pub(crate) const UNLINKED: u32 = u32::MAX;

/// How a step is carried out.
pub(crate) enum Action {
    Quick(Quick),
    General,
    Branch,
    /// The message, unless a descriptor is in a register.
    Send(Option<Message>),
    Wait,
    Nothing,
}

pub(crate) struct Step {
    pub(crate) action: Action,
    pub(crate) instruction: Instruction,
    /// From the instruction base.
    pub(crate) address: u32,
    /// The address that follows the instruction.
    pub(crate) end: u32,
    /// The step at `end`.
    pub(crate) next: u32,
    /// The step to which the thread jumps.
    pub(crate) target: u32,
    /// Where the lanes that leave by `break`, `cont`, `halt` or `goto` wait.
    pub(crate) rejoin: u32,
    /// Whether lanes may be waiting here.
    pub(crate) wakes: bool,
    /// The registers that it writes, and at least one. Messages count their own.
    pub(crate) weight: u32,
}

impl Step {
    fn new(part: Part, address: u32, end: u32, instruction: Instruction) -> Result<Step, String> {
        isa::check(part, &instruction)?;
        let action = match (instruction.opcode, instruction.envelope) {
            (
                _,
                Some(Envelope {
                    descriptor: Descriptor::Immediate(first),
                    extended: Descriptor::Immediate(second),
                    ..
                }),
            ) => Action::Send(Some(Message::decode(part, &instruction, first, second)?)),
            (_, Some(_)) => Action::Send(None),
            (Opcode::Wait, _) => Action::Wait,
            (Opcode::Nop, _) => Action::Nothing,
            (opcode, _) if opcode.is_branch() => Action::Branch,
            _ => Quick::new(&instruction).map_or(Action::General, Action::Quick),
        };
        let weight = match action {
            Action::Quick(_) | Action::General if instruction.destination.place != Place::Null => {
                let results = if instruction.function == Some(Function::QuotientAndRemainder) { 2 } else { 1 };
                results * instruction.destination.registers(instruction.size()) as u32
            }
            _ => 1,
        };
        Ok(Step {
            action,
            instruction,
            address,
            end,
            next: UNLINKED,
            target: UNLINKED,
            rejoin: 0,
            wakes: false,
            weight,
        })
    }

    /// The address of a jump by `distance`.
    pub(crate) fn destination(&self, distance: i32) -> u32 {
        match self.instruction.opcode {
            Opcode::Jmpi => self.end,
            Opcode::Calla => 0,
            _ => self.address,
        }
        .wrapping_add_signed(distance)
    }

    fn static_target(&self) -> Option<u32> {
        let instruction = &self.instruction;
        match instruction.opcode {
            Opcode::Jmpi | Opcode::Call | Opcode::Calla if !instruction.operands[0].is_constant() => None,
            Opcode::Goto if instruction.uip <= 0 => Some(self.destination(instruction.uip)),
            opcode => (opcode.is_branch() && opcode != Opcode::Ret).then(|| self.destination(instruction.jip)),
        }
    }

    fn static_rejoin(&self) -> Option<u32> {
        matches!(self.instruction.opcode, Opcode::Break | Opcode::Cont | Opcode::Halt | Opcode::Goto)
            .then(|| self.destination(self.instruction.uip))
    }

    fn falls_through(&self) -> bool {
        let instruction = &self.instruction;
        let leaves = matches!(instruction.opcode, Opcode::Jmpi | Opcode::Ret)
            || instruction.opcode == Opcode::Goto && instruction.uip <= 0
            || instruction.envelope.is_some_and(|envelope| envelope.end_of_thread);
        !leaves || instruction.lanes.predicate != Predicate::Always
    }
}

pub(crate) struct Kernel {
    part: Part,
    base: u64,
    entry: u32,
    /// The first is the entry.
    pub(crate) steps: Vec<Step>,
    by_address: HashMap<u32, u32>,
    /// The bytes that were decoded, in runs.
    code: Vec<(u32, Vec<u8>)>,
}

impl Kernel {
    pub(crate) fn new(part: Part, base: u64, entry: u32, memory: &mut dyn Memory) -> Result<Kernel, Error> {
        let mut kernel = Kernel { part, base, entry, steps: Vec::new(), by_address: HashMap::new(), code: Vec::new() };
        kernel.locate(entry, memory)?;
        Ok(kernel)
    }

    /// Writes the instructions, in no particular order, to a file in `folder` that is named after them.
    pub(crate) fn record(&self, folder: &Path) -> io::Result<()> {
        let bytes: Vec<u8> = self.code.iter().flat_map(|(_, run)| run).copied().collect();
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&bytes);
        let folder = folder.join(format!("{:?}", self.part));
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("{hash:016x}.bin")), bytes)
    }

    /// Whether memory still holds the code that was decoded.
    pub(crate) fn is_current(&self, memory: &mut dyn Memory) -> bool {
        self.code.iter().all(|(address, decoded)| {
            let mut bytes = vec![0; decoded.len()];
            memory.read(Cache::Instruction, self.base + u64::from(*address), &mut bytes).is_ok() && bytes == *decoded
        })
    }

    /// The step at `address`. The first time, this decodes all that can be reached from there.
    pub(crate) fn locate(&mut self, address: u32, memory: &mut dyn Memory) -> Result<u32, Error> {
        if let Some(&step) = self.by_address.get(&address) {
            return Ok(step);
        }
        let first = self.steps.len();
        let mut pending = vec![address];
        while let Some(address) = pending.pop() {
            if !self.by_address.contains_key(&address) {
                let step = self.fetch(address, memory)?;
                pending.extend(step.static_rejoin().into_iter().chain(step.static_target()));
                pending.extend(step.falls_through().then_some(step.end));
                self.by_address.insert(address, self.steps.len() as u32);
                self.steps.push(step);
            }
        }
        (first..self.steps.len()).try_for_each(|index| self.link(index))?;
        self.steps[first].wakes = true;
        Ok(first as u32)
    }

    fn fetch(&mut self, address: u32, memory: &mut dyn Memory) -> Result<Step, Error> {
        let offset = i64::from(address) - i64::from(self.entry);
        let failure = |text: String, rule| Error::Instruction { offset, text, rule };
        let mut qword = |at: u32| {
            let mut bytes = [0; 8];
            let read = memory.read(Cache::Instruction, self.base + u64::from(address) + u64::from(at), &mut bytes);
            read.map(|()| u64::from_le_bytes(bytes)).map_err(|fault| failure("?".into(), fault))
        };
        if !address.is_multiple_of(8) {
            return Err(failure("?".into(), "instructions start on eight bytes".into()));
        }
        let low = qword(0)?;
        let length = isa::encoded_bytes(low);
        let encoded = u128::from(low) | u128::from(if length == 16 { qword(8)? } else { 0 }) << 64;
        let bytes = &encoded.to_le_bytes()[..length as usize];
        match self.code.last_mut() {
            Some((start, run)) if *start + run.len() as u32 == address => run.extend(bytes),
            _ => self.code.push((address, bytes.to_vec())),
        }
        let instruction = isa::decode(self.part, encoded).map_err(|rule| failure(format!("{bytes:02x?}"), rule))?;
        Step::new(self.part, address, address.wrapping_add(length), instruction.clone())
            .map_err(|rule| failure(instruction.to_string(), rule))
    }

    fn link(&mut self, index: usize) -> Result<(), Error> {
        let find = |address: u32| self.by_address.get(&address).copied().unwrap_or(UNLINKED);
        let step = &self.steps[index];
        let opcode = step.instruction.opcode;
        let (next, target) = (find(step.end), step.static_target().map_or(UNLINKED, find));
        let mut rejoin = step.static_rejoin();
        if let (Opcode::Break | Opcode::Cont, Some(address)) = (opcode, rejoin) {
            let loop_end = &self.steps[find(address) as usize];
            if loop_end.instruction.opcode != Opcode::While {
                return Err(self.failure(index as u32, "UIP must lead to a while".into()));
            }
            rejoin = Some(if opcode == Opcode::Break { loop_end.end } else { address });
        }
        if opcode.is_branch() {
            for successor in [next, target, rejoin.map_or(UNLINKED, find)] {
                if let Some(successor) = self.steps.get_mut(successor as usize) {
                    successor.wakes = true;
                }
            }
        }
        let step = &mut self.steps[index];
        (step.next, step.target, step.rejoin) = (next, target, rejoin.unwrap_or(0));
        Ok(())
    }

    pub(crate) fn failure(&self, step: u32, rule: String) -> Error {
        let step = &self.steps[step as usize];
        let offset = i64::from(step.address) - i64::from(self.entry);
        Error::Instruction { offset, text: step.instruction.to_string(), rule }
    }
}
