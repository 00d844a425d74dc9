//! An instruction, decoded into the function that carries it out and that function's operands.

use iced_x86::{EncodingKind, Instruction, Mnemonic, OpKind, Register};

use crate::cpu::{Cpu, FS_BASE, ZERO};
use crate::{Processor, scalar, vector};

/// Why the next instruction in the block does not follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Leave {
    /// To `rip`.
    Jump,
    SystemCall,
    Fault,
}

pub(crate) type Step = Result<(), Leave>;

pub(crate) type Handler = fn(&mut Cpu, &Op) -> Step;

/// Added to the number of `rax` to name `ah`, and so on.
pub(crate) const HIGH_BYTE: u8 = 32;

pub(crate) struct Op {
    pub run: Handler,
    pub address: u64,
    pub displacement: u64,
    /// Extended to 64 bits, or the target of a branch.
    pub immediate: u64,
    pub len: u8,
    /// The number of each operand that is a register, in Intel's order.
    pub registers: [u8; 3],
    /// Of the first operand.
    pub bytes: u8,
    pub base: u8,
    pub index: u8,
    pub scale: u8,
    pub vector: vector::Modifiers,
}

impl Op {
    /// `encoding` is the instruction's bytes. An error says why it cannot run.
    pub fn new(processor: Processor, instruction: &Instruction, encoding: &[u8]) -> Result<Self, String> {
        processor.check(instruction, encoding)?;
        let is_vector = matches!(instruction.encoding(), EncodingKind::MVEX | EncodingKind::EVEX)
            || instruction.mnemonic() == Mnemonic::Vzeroupper;
        let run = if is_vector { vector::handler(processor, instruction) } else { scalar::handler(instruction) };
        let unmodelled = || "the instruction exists, but the model lacks it".to_owned();
        let (base, index) = address_registers(instruction).ok_or_else(unmodelled)?;
        Ok(Self {
            run: run.ok_or_else(unmodelled)?,
            address: instruction.ip(),
            displacement: instruction.memory_displacement64(),
            immediate: (0..instruction.op_count()).find_map(|operand| immediate(instruction, operand)).unwrap_or(0),
            len: instruction.len() as u8,
            registers: [0, 1, 2].map(|operand| number(instruction.op_register(operand))),
            bytes: operand_bytes(instruction, 0) as u8,
            base,
            index,
            scale: instruction.memory_index_scale() as u8,
            vector: if is_vector { vector::Modifiers::new(instruction) } else { vector::Modifiers::default() },
        })
    }

    #[inline(always)]
    pub fn next_address(&self) -> u64 {
        self.address + u64::from(self.len)
    }
}

impl Cpu {
    /// Of the memory operand.
    #[inline(always)]
    pub fn address(&self, op: &Op) -> u64 {
        let index = self.registers.general[usize::from(op.index) % 32];
        self.address_without_index(op).wrapping_add(index.wrapping_mul(op.scale.into()))
    }

    #[inline(always)]
    pub fn address_without_index(&self, op: &Op) -> u64 {
        self.registers.general[usize::from(op.base) % 32].wrapping_add(op.displacement)
    }
}

pub(crate) fn operand_bytes(instruction: &Instruction, operand: u32) -> usize {
    match instruction.op_kind(operand) {
        OpKind::Register => instruction.op_register(operand).size(),
        _ => instruction.memory_size().size(),
    }
}

fn number(register: Register) -> u8 {
    let is_high = matches!(register, Register::AH | Register::CH | Register::DH | Register::BH);
    register.full_register().number() as u8 + if is_high { HIGH_BYTE } else { 0 }
}

fn immediate(instruction: &Instruction, operand: u32) -> Option<u64> {
    match instruction.op_kind(operand) {
        OpKind::NearBranch64 => Some(instruction.near_branch64()),
        _ => instruction.try_immediate(operand).ok(),
    }
}

/// The base and the index. The segment's base takes the place of one that is missing.
fn address_registers(instruction: &Instruction) -> Option<(u8, u8)> {
    let slot = |register: Register| match register {
        Register::None | Register::RIP => Some(ZERO as u8),
        _ => (register.is_gpr64() || register.is_zmm()).then(|| number(register)),
    };
    let (base, index) = (slot(instruction.memory_base())?, slot(instruction.memory_index())?);
    match instruction.segment_prefix() {
        Register::FS if usize::from(base) == ZERO => Some((FS_BASE as u8, index)),
        Register::FS if instruction.memory_index() == Register::None && instruction.memory_index_scale() == 1 => {
            Some((base, FS_BASE as u8))
        }
        Register::FS | Register::GS => None,
        _ => Some((base, index)),
    }
}
