//! What a kernel takes from outside: its binding table, and the registers that a thread starts with.

use heapless::Vec;
use zerocopy::IntoBytes;

use super::machine::{Code, Reg};
use super::width::private_bytes;
use super::{Refusal, Width};
use crate::abi::gen9::{
    Entry, Header, MAX_SCRATCH_BYTES, MAX_SURFACES, Parameter, Part, REGISTER_BYTES, Surface, Target,
};
use crate::abi::{DESCRIPTOR_BYTES, DescriptorTable, MAX_PUSH_CONSTANT_BYTES};
use crate::ir::{Class, Inst, Interface, Module, Op, Space, Type, Value};
use crate::storage::{Exhausted, List};

pub const STATELESS: u32 = 253;
pub const SHARED_MEMORY: u32 = 254;

/// Leaves room for the [`Extra`] surfaces.
const MAX_BUFFERS: usize = MAX_SURFACES - 3;
/// Constants and buffer sizes are pushed only while there are fewer inputs than this. The others always fit.
const OPTIONAL_INPUTS: usize = 64;
pub const MAX_INPUTS: usize = 192;
const MIN_SCRATCH_BYTES: u64 = 1 << 10;

/// A number that depends on an invocation's place in its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Id {
    Axis(u8),
    Index,
    Lane,
    Thread,
}

/// Something that is in a register when a thread starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// This word of `r0`.
    Header(u8),
    Word(Parameter),
    Long(u64),
    /// Where private variables start in a thread's scratch memory.
    SpillBytes,
    /// Sixteen 16-bit multiples of four.
    Steps,
    /// A word that is the same throughout the thread.
    Thread(Id),
    /// Sixteen bits for each lane.
    Lanes(Id),
}

/// A surface that is no buffer of the application's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extra {
    Tables,
    Push,
    /// A word for each buffer in the binding table.
    Sizes,
}

/// Neighbouring descriptors that have neighbouring entries in the binding table.
#[derive(Clone, Copy)]
struct Run {
    table: DescriptorTable,
    offset: u32,
    count: u32,
    first_entry: u32,
}

pub struct Layout {
    pub target: Target,
    pub lanes: u32,
    pub subgroup_size: u32,
    pub interface: Interface,
    /// Of one invocation.
    pub private_bytes: u32,
    pub private_in_registers: bool,
    pub has_barrier: bool,
    pub uses_addresses: bool,
    /// Whether the program picks handles as it runs. Then entry 0 is null, and all buffers have entries or none has.
    chooses_buffers: bool,
    runs: Vec<Run, MAX_BUFFERS>,
    /// The entries before the extras.
    pub buffer_entries: u32,
    extras: Vec<Extra, 3>,
    inputs: Vec<(Input, Option<Reg>), MAX_INPUTS>,
    /// The inputs that the code reads, in the order of their registers.
    pushed: Vec<Input, MAX_INPUTS>,
}

impl Layout {
    pub fn new(module: &Module, target: Target, width: Width) -> Result<Self, Refusal> {
        module.insts().iter().try_for_each(|inst| check_support(module, inst, target))?;
        let (Width { lanes, subgroup_size, private_in_registers }, private_bytes) = (width, private_bytes(module));
        if private_bytes * u64::from(lanes) > MAX_SCRATCH_BYTES.into() {
            return Err(Refusal::Scratch);
        }
        let mut layout = Self {
            target,
            lanes,
            subgroup_size,
            interface: module.interface,
            private_bytes: private_bytes as u32,
            private_in_registers,
            has_barrier: false,
            uses_addresses: false,
            chooses_buffers: module.contains(|inst| module.uses_chosen_buffer(inst) || handles_buffer(module, inst)),
            runs: Vec::new(),
            buffer_entries: 0,
            extras: Vec::new(),
            inputs: Vec::new(),
            pushed: Vec::new(),
        };
        if !layout.enter_buffers(module) && !target.pinned {
            return Err(Refusal::Buffers);
        }
        Ok(layout)
    }

    pub fn part(&self) -> Part {
        self.target.part
    }

    pub fn threads(&self) -> u32 {
        self.interface.invocations().div_ceil(self.lanes)
    }

    /// Gives buffers their entries, whole arrays first. Tells whether all fit.
    fn enter_buffers(&mut self, module: &Module) -> bool {
        self.buffer_entries = self.chooses_buffers.into();
        let mut all_fit = true;
        for is_indexed in [true, false] {
            let buffers = module.insts().iter().filter(|inst| inst.op == Op::Buffer);
            for buffer in buffers.filter(|buffer| buffer.args[0].is_constant() != is_indexed) {
                let run = Run { first_entry: self.buffer_entries, ..reach(module, buffer) };
                if self.entry_of(module, buffer).is_some() {
                    continue;
                }
                if run.count as usize <= MAX_BUFFERS - run.first_entry as usize && self.runs.push(run).is_ok() {
                    self.buffer_entries += run.count;
                } else {
                    all_fit = false;
                }
            }
        }
        if !all_fit && self.chooses_buffers {
            self.runs.clear();
            self.buffer_entries = 0;
        }
        all_fit
    }

    /// The entry of the first descriptor that an `Op::Buffer` may name, if all that it may name have entries.
    pub fn entry_of(&self, module: &Module, buffer: &Inst) -> Option<u32> {
        let wanted = reach(module, buffer);
        self.runs.iter().filter(|run| run.table == wanted.table).find_map(|run| {
            let skipped = wanted.offset.checked_sub(run.offset)? / DESCRIPTOR_BYTES;
            (skipped.saturating_add(wanted.count) <= run.count).then_some(run.first_entry + skipped)
        })
    }

    fn descriptors(&self) -> impl Iterator<Item = Option<(DescriptorTable, u32)>> {
        let elements = |run: &Run| {
            let Run { table, offset, count, .. } = *run;
            (0..count).map(move |element| Some((table, offset + element * DESCRIPTOR_BYTES)))
        };
        let null = (self.chooses_buffers && self.buffer_entries != 0).then_some(None);
        null.into_iter().chain(self.runs.iter().flat_map(elements))
    }

    fn sizes(&self) -> impl Iterator<Item = Parameter> {
        let size = |(table, offset)| Parameter::BufferSize { table, offset };
        self.descriptors().map(move |descriptor| descriptor.map_or(Parameter::Constant(0), size))
    }

    /// The input that holds the size of the buffer in this entry, if there is room for it.
    pub fn size_input(&mut self, entry: u32) -> Option<usize> {
        let size = self.sizes().nth(entry as usize)?;
        self.optional_input(Input::Word(size))
    }

    pub fn extra_entry(&mut self, extra: Extra) -> u32 {
        let position = self.extras.iter().position(|&other| other == extra).unwrap_or(self.extras.len());
        if position == self.extras.len() {
            _ = self.extras.push(extra);
        }
        self.buffer_entries + position as u32
    }

    /// The number of an input, as `Op::Pushed` names it.
    pub fn input(&mut self, input: Input) -> usize {
        self.find_input(input).unwrap_or_else(|| {
            self.inputs.push((input, None)).expect("the inputs that are not optional are few");
            self.inputs.len() - 1
        })
    }

    pub fn optional_input(&mut self, input: Input) -> Option<usize> {
        if self.inputs.len() < OPTIONAL_INPUTS { Some(self.input(input)) } else { self.find_input(input) }
    }

    fn find_input(&self, input: Input) -> Option<usize> {
        self.inputs.iter().position(|&(other, _)| other == input)
    }

    pub fn input_mut(&mut self, number: usize) -> &mut (Input, Option<Reg>) {
        &mut self.inputs[number]
    }

    pub fn input_bytes(&self, input: Input) -> u32 {
        match input {
            Input::Header(_) | Input::Word(_) | Input::SpillBytes | Input::Thread(_) => 4,
            Input::Long(_) => 8,
            Input::Steps => REGISTER_BYTES as u32,
            Input::Lanes(_) => (2 * self.lanes).max(REGISTER_BYTES as u32),
        }
    }

    /// Gives a place to each input that is read: the cross-thread data first, and in each block the largest first.
    pub fn place_inputs(&mut self, code: &mut Code) {
        let is_read = |reg: &Reg| code[*reg].is_needed;
        let mut read: Vec<(Input, Reg), MAX_INPUTS> =
            self.inputs.iter().filter_map(|&(input, reg)| Some((input, reg.filter(is_read)?))).collect();
        read.sort_unstable_by_key(|&(input, reg)| (is_own(input), !self.input_bytes(input), reg));
        let (mut end, mut in_own_block) = (REGISTER_BYTES as u32, false);
        for &(input, reg) in &read {
            if core::mem::replace(&mut in_own_block, is_own(input)) != is_own(input) {
                end = end.next_multiple_of(REGISTER_BYTES as u32);
            }
            code[reg].home = end;
            end += self.input_bytes(input);
        }
        self.pushed = read.iter().map(|&(input, _)| input).collect();
    }

    fn registers(&self, own: bool) -> u32 {
        let inputs = self.pushed.iter().filter(|&&input| is_own(input) == own);
        inputs.map(|&input| self.input_bytes(input)).sum::<u32>().div_ceil(REGISTER_BYTES as u32)
    }

    /// Of one thread.
    pub fn scratch_bytes(&self, spill_bytes: u32) -> Result<u32, Refusal> {
        let private_bytes = if self.private_in_registers { 0 } else { self.private_bytes * self.lanes };
        match u64::from(spill_bytes) + u64::from(private_bytes) {
            0 => Ok(0),
            bytes if bytes > MAX_SCRATCH_BYTES.into() => Err(Refusal::Scratch),
            bytes => Ok(bytes.next_power_of_two().max(MIN_SCRATCH_BYTES) as u32),
        }
    }

    /// Appends the constant tables and the description to the instructions in `out`.
    pub fn describe(&self, tables: &[u8], spill_bytes: u32, out: &mut List<u8>) -> Result<(), Exhausted> {
        let (cross_thread_registers, thread_registers) = (self.registers(false), self.registers(true));
        out.resize(out.len().next_multiple_of(2 * REGISTER_BYTES), 0)?;
        let tables_surface = Surface::Code { offset: out.len() as u32, bytes: tables.len() as u32 };
        if self.extras.contains(&Extra::Tables) {
            out.extend_from_slice(tables)?;
            out.resize(out.len().next_multiple_of(size_of::<u32>()), 0)?;
        }

        let buffer = |(table, offset)| Surface::Buffer { table, offset };
        self.descriptors().try_for_each(|descriptor| write(out, descriptor.map_or(Surface::Null, buffer)))?;
        let mut data_end = (cross_thread_registers + self.threads() * thread_registers) * REGISTER_BYTES as u32;
        for extra in &self.extras {
            let bytes = match extra {
                Extra::Tables => 0,
                Extra::Push => MAX_PUSH_CONSTANT_BYTES as u32,
                Extra::Sizes => 4 * self.buffer_entries,
            };
            let surface = match extra {
                Extra::Tables if tables.is_empty() => Surface::Null,
                Extra::Tables => tables_surface,
                _ => Surface::Data { offset: data_end, bytes },
            };
            write(out, surface)?;
            data_end += bytes;
        }

        let parameter_count = self.write_parameters(spill_bytes, out)?;
        (0..self.threads()).try_for_each(|thread| self.write_thread(thread, out))?;
        let last_lanes = self.interface.invocations() - (self.threads() - 1) * self.lanes;
        let header = Header {
            lanes: self.lanes,
            threads: self.threads(),
            right_mask: u32::MAX >> (u32::BITS - last_lanes),
            shared_bytes: self.interface.shared_bytes,
            scratch_bytes: self.scratch_bytes(spill_bytes).unwrap_or(MAX_SCRATCH_BYTES),
            has_barrier: self.has_barrier.into(),
            uses_addresses: self.uses_addresses.into(),
            cross_thread_registers,
            thread_registers,
            surface_count: self.buffer_entries + self.extras.len() as u32,
            parameter_count,
        };
        out.extend_from_slice(header.as_bytes())
    }

    /// Gives their number.
    fn write_parameters(&self, spill_bytes: u32, out: &mut List<u8>) -> Result<u32, Exhausted> {
        let start = out.len();
        let count = |out: &List<u8>| ((out.len() - start) / size_of::<Entry>()) as u32;
        let constant = |out: &mut List<u8>, bits| write(out, Parameter::Constant(bits));
        for &input in &self.pushed {
            match input {
                Input::Word(parameter) => write(out, parameter)?,
                Input::Long(bits) => [bits, bits >> 32].into_iter().try_for_each(|half| constant(out, half as u32))?,
                Input::SpillBytes => constant(out, spill_bytes)?,
                Input::Steps => (0..8).try_for_each(|pair| constant(out, (8 * pair) | (8 * pair + 4) << 16))?,
                Input::Header(_) | Input::Thread(_) | Input::Lanes(_) => {}
            }
        }
        (count(out)..count(out).next_multiple_of(8)).try_for_each(|_| constant(out, 0))?;
        for extra in &self.extras {
            let mut words = (0..MAX_PUSH_CONSTANT_BYTES as u32).step_by(4);
            match extra {
                Extra::Tables => {}
                Extra::Push => words.try_for_each(|offset| write(out, Parameter::Push(offset)))?,
                Extra::Sizes => self.sizes().try_for_each(|size| write(out, size))?,
            }
        }
        Ok(count(out))
    }

    fn write_thread(&self, thread: u32, out: &mut List<u8>) -> Result<(), Exhausted> {
        let (start, first) = (out.len(), thread * self.lanes);
        for &input in &self.pushed {
            match input {
                Input::Thread(id) => out.extend_from_slice(&self.id_of(id, first).to_le_bytes())?,
                Input::Lanes(id) => {
                    for index in first..first + self.input_bytes(input) / 2 {
                        out.extend_from_slice(&(self.id_of(id, index) as u16).to_le_bytes())?;
                    }
                }
                _ => {}
            }
        }
        out.resize(start + (out.len() - start).next_multiple_of(REGISTER_BYTES), 0)
    }

    /// `index` is the invocation's local index.
    fn id_of(&self, id: Id, index: u32) -> u32 {
        match id {
            Id::Axis(axis) => index / self.axis_step(axis) % self.interface.group_size[usize::from(axis)],
            Id::Index => index,
            Id::Lane => index % self.lanes,
            Id::Thread => index / self.lanes,
        }
    }

    /// How many neighbouring invocations share a place on this axis.
    pub fn axis_step(&self, axis: u8) -> u32 {
        self.interface.group_size[..usize::from(axis)].iter().product()
    }

    pub fn input_bound(&self, number: usize) -> u32 {
        match self.inputs[number].0 {
            Input::Thread(id) | Input::Lanes(id) => match id {
                Id::Axis(axis) => self.interface.group_size[usize::from(axis)] - 1,
                Id::Index => self.interface.invocations() - 1,
                Id::Lane => self.lanes - 1,
                Id::Thread => self.threads() - 1,
            },
            _ => u32::MAX,
        }
    }
}

fn is_own(input: Input) -> bool {
    matches!(input, Input::Thread(_) | Input::Lanes(_))
}

fn write(out: &mut List<u8>, entry: impl Into<Entry>) -> Result<(), Exhausted> {
    out.extend_from_slice(entry.into().as_bytes())
}

/// Whether `inst` takes a buffer's handle as a plain value, which may then be compared with null.
fn handles_buffer(module: &Module, inst: &Inst) -> bool {
    let mut values = inst.operands().iter().skip((inst.is_access() || inst.op == Op::BufferSize).into());
    values.any(|&value| value != Value::NONE && module[value].op == Op::Buffer)
}

/// The descriptors that an `Op::Buffer` may name.
fn reach(module: &Module, buffer: &Inst) -> Run {
    let ((table, offset), index) = (buffer.binding(), buffer.args[0]);
    if index.is_constant() {
        let offset = offset.wrapping_add((module[index].imm as u32).wrapping_mul(DESCRIPTOR_BYTES));
        return Run { table, offset, count: 1, first_entry: 0 };
    }
    Run { table, offset, count: last_element(module, index).saturating_add(1), first_entry: 0 }
}

/// The front end clamps every index, unless the instruction that makes it leaves no need.
fn last_element(module: &Module, index: Value) -> u32 {
    let inst = &module[index];
    match (inst.op, module.constant(inst.args[1])) {
        (Op::UMin | Op::And, Some(limit)) => limit as u32,
        (Op::URem, Some(divisor @ 1..)) => divisor as u32 - 1,
        (Op::UShr, Some(amount @ ..32)) => u32::MAX >> amount,
        // An image takes several descriptors.
        (Op::Shl, Some(amount @ ..32)) => last_element(module, inst.args[0]).saturating_mul(1 << amount),
        (Op::Load, _) => inst.stored.mask() as u32,
        _ => u32::MAX,
    }
}

fn check_support(module: &Module, inst: &Inst, target: Target) -> Result<(), Refusal> {
    let is_wide = |value: Value| module.ty(value) == Type::B64;
    let uses_doubles = match (inst.op, inst.op.class()) {
        (Op::FToS | Op::FToU, _) | (_, Class::Float | Class::FloatCompare) => is_wide(inst.args[0]),
        (Op::SToF | Op::UToF, _) => inst.ty == Type::B64,
        (op, _) => op == Op::FToF || (inst.combine.class() == Class::Float && inst.ty == Type::B64),
    };
    match inst.op {
        _ if uses_doubles && !target.part.has_doubles() => Err(Refusal::Doubles),
        Op::Atomic | Op::Exchange | Op::CompareExchange if inst.ty == Type::B64 => Err(Refusal::WideAtomics),
        _ if inst.is_access() && inst.space == Space::Address && !target.pinned => Err(Refusal::Addresses),
        _ => Ok(()),
    }
}
