//! Instructions on the mask registers.

use iced_x86::{Instruction, Mnemonic, Register};

use crate::cpu::Cpu;
use crate::op::{Handler, Op, Step};

impl Cpu {
    #[inline(always)]
    pub(crate) fn mask(&mut self, register: u8) -> &mut u16 {
        &mut self.registers.masks[usize::from(register) % 8]
    }
}

pub(super) fn handler(instruction: &Instruction) -> Option<Handler> {
    use Mnemonic::*;
    Some(match instruction.mnemonic() {
        Kandw => |cpu, op| combine_sources(cpu, op, |a, b| a & b),
        Kandnw => |cpu, op| combine_sources(cpu, op, |a, b| !a & b),
        Korw => |cpu, op| combine_sources(cpu, op, |a, b| a | b),
        Kxorw => |cpu, op| combine_sources(cpu, op, |a, b| a ^ b),
        Kunpckbw => |cpu, op| combine_sources(cpu, op, |a, b| a << 8 | b & 0xff),
        Kshiftrw => |cpu, op| combine(cpu, op, |_, b| b.unbounded_shr(op.immediate as u32)),
        Kand => |cpu, op| combine(cpu, op, |a, b| a & b),
        Kandn => |cpu, op| combine(cpu, op, |a, b| !a & b),
        Kandnr => |cpu, op| combine(cpu, op, |a, b| a & !b),
        Knot | Knotw => |cpu, op| combine(cpu, op, |_, b| !b),
        Kor => |cpu, op| combine(cpu, op, |a, b| a | b),
        Kxnor => |cpu, op| combine(cpu, op, |a, b| !(a ^ b)),
        Kxor => |cpu, op| combine(cpu, op, |a, b| a ^ b),
        Kmerge2l1h => |cpu, op| combine(cpu, op, |a, b| b << 8 | a >> 8),
        Kmerge2l1l => |cpu, op| combine(cpu, op, |a, b| b << 8 | a & 0xff),
        Kmov | Kmovw => match (instruction.op0_register(), instruction.op1_register()) {
            (Register::None, _) => |cpu, op| {
                let mask = *cpu.mask(op.registers[1]);
                cpu.store::<2>(cpu.address(op), mask.into())
            },
            (_, Register::None) => {
                |cpu, op| cpu.load::<2>(cpu.address(op)).map(|mask| *cpu.mask(op.registers[0]) = mask as u16)
            }
            (to, _) if to.is_gpr() => to_general,
            (_, from) if from.is_gpr() => from_general,
            _ => |cpu, op| combine(cpu, op, |_, b| b),
        },
        Kextract => extract,
        Kconcatl => concatenate::<0>,
        Kconcath => concatenate::<32>,
        Kortest | Kortestw => test,
        Jkzd => branch::<true>,
        Jknzd => branch::<false>,
        _ => return None,
    })
}

#[inline(always)]
fn combine(cpu: &mut Cpu, op: &Op, combine: impl Fn(u16, u16) -> u16) -> Step {
    *cpu.mask(op.registers[0]) = combine(*cpu.mask(op.registers[0]), *cpu.mask(op.registers[1]));
    Ok(())
}

/// AVX-512's masks have three operands.
#[inline(always)]
fn combine_sources(cpu: &mut Cpu, op: &Op, combine: impl Fn(u16, u16) -> u16) -> Step {
    *cpu.mask(op.registers[0]) = combine(*cpu.mask(op.registers[1]), *cpu.mask(op.registers[2]));
    Ok(())
}

fn to_general(cpu: &mut Cpu, op: &Op) -> Step {
    let mask = *cpu.mask(op.registers[1]);
    cpu.set::<4>(op.registers[0], mask.into());
    Ok(())
}

fn from_general(cpu: &mut Cpu, op: &Op) -> Step {
    *cpu.mask(op.registers[0]) = cpu.get::<2>(op.registers[1]) as u16;
    Ok(())
}

fn test(cpu: &mut Cpu, op: &Op) -> Step {
    let either = *cpu.mask(op.registers[0]) | *cpu.mask(op.registers[1]);
    cpu.registers.flags.set_only(either == 0, either == u16::MAX);
    Ok(())
}

fn branch<const IF_EMPTY: bool>(cpu: &mut Cpu, op: &Op) -> Step {
    let is_empty = *cpu.mask(op.registers[0]) == 0;
    cpu.jump_if(is_empty == IF_EMPTY, op.immediate)
}

fn concatenate<const SHIFT: u32>(cpu: &mut Cpu, op: &Op) -> Step {
    let pair = u64::from(*cpu.mask(op.registers[1])) << 16 | u64::from(*cpu.mask(op.registers[2]));
    cpu.set::<8>(op.registers[0], pair << SHIFT);
    Ok(())
}

/// The fields count from the top.
fn extract(cpu: &mut Cpu, op: &Op) -> Step {
    *cpu.mask(op.registers[0]) = (cpu.get::<8>(op.registers[1]) >> (48 - 16 * op.immediate)) as u16;
    Ok(())
}
