//! Branches, the stack, and the thread's own state.

use std::arch::x86_64::_rdtsc;
use std::thread;

use iced_x86::ConditionCode;

use super::operand::{Source, Target};
use crate::cpu::{Cpu, RAX, RBP, RCX, RDX, RSP};
use crate::op::{Leave, Op, Step};
use crate::{FaultKind, Mxcsr};

/// A spinning guest offers the host's core to others this often, since the host has far fewer than the card.
const DELAY_CYCLES_PER_YIELD: u64 = 4096;

/// So that a number can stand for one as a const parameter.
pub(super) const CONDITIONS: [ConditionCode; 16] = {
    use ConditionCode::*;
    [o, no, b, ae, e, ne, be, a, s, ns, p, np, l, ge, le, g]
};

impl Cpu {
    #[inline(always)]
    pub(super) fn jump_if(&mut self, condition: bool, target: u64) -> Step {
        if condition {
            self.registers.rip = target;
            return Err(Leave::Jump);
        }
        Ok(())
    }

    #[inline(always)]
    fn push(&mut self, value: u64) -> Step {
        let top = self.registers.general[RSP].wrapping_sub(8);
        self.registers.general[RSP] = top;
        self.store::<8>(top, value)
    }

    #[inline(always)]
    fn pop(&mut self) -> Result<u64, Leave> {
        let top = self.registers.general[RSP];
        self.registers.general[RSP] = top.wrapping_add(8);
        self.load::<8>(top)
    }
}

pub(super) fn branch<const CONDITION: usize>(cpu: &mut Cpu, op: &Op) -> Step {
    cpu.jump_if(cpu.registers.flags.hold(CONDITIONS[CONDITION]), op.immediate)
}

pub(super) fn set_if<const CONDITION: usize, T: Target>(cpu: &mut Cpu, op: &Op) -> Step {
    T::write::<1>(cpu, op, cpu.registers.flags.hold(CONDITIONS[CONDITION]).into())
}

pub(super) fn move_if<const CONDITION: usize, S: Source>(cpu: &mut Cpu, op: &Op) -> Step {
    let source = if op.bytes == 8 { S::read::<8>(cpu, op, 1) } else { S::read::<4>(cpu, op, 1) }?;
    let holds = cpu.registers.flags.hold(CONDITIONS[CONDITION]);
    cpu.set_first(op, if holds { source } else { cpu.get::<8>(op.registers[0]) });
    Ok(())
}

pub(super) fn jump<S: Source>(cpu: &mut Cpu, op: &Op) -> Step {
    let target = S::read::<8>(cpu, op, 0)?;
    cpu.jump_if(true, target)
}

pub(super) fn call<S: Source>(cpu: &mut Cpu, op: &Op) -> Step {
    let target = S::read::<8>(cpu, op, 0)?;
    cpu.push(op.next_address())?;
    cpu.jump_if(true, target)
}

pub(super) fn ret(cpu: &mut Cpu, op: &Op) -> Step {
    let target = cpu.pop()?;
    cpu.registers.general[RSP] = cpu.registers.general[RSP].wrapping_add(op.immediate);
    cpu.jump_if(true, target)
}

pub(super) fn push<S: Source>(cpu: &mut Cpu, op: &Op) -> Step {
    let value = S::read::<8>(cpu, op, 0)?;
    cpu.push(value)
}

pub(super) fn pop<T: Target>(cpu: &mut Cpu, op: &Op) -> Step {
    let value = cpu.pop()?;
    T::write::<8>(cpu, op, value)
}

pub(super) fn leave(cpu: &mut Cpu, _: &Op) -> Step {
    cpu.registers.general[RSP] = cpu.registers.general[RBP];
    cpu.pop().map(|frame| cpu.registers.general[RBP] = frame)
}

pub(super) fn nothing(_: &mut Cpu, _: &Op) -> Step {
    Ok(())
}

pub(super) fn trap(cpu: &mut Cpu, _: &Op) -> Step {
    Err(cpu.fault(FaultKind::Illegal, "the program has trapped"))
}

pub(super) fn system_call(cpu: &mut Cpu, op: &Op) -> Step {
    let registers = &mut cpu.registers;
    (registers.rip, registers.general[RCX], registers.general[11]) = (op.next_address(), op.next_address(), 0x202);
    Err(Leave::SystemCall)
}

pub(super) fn set_carry<const CARRY: bool>(cpu: &mut Cpu, _: &Op) -> Step {
    cpu.registers.flags.carry = CARRY;
    Ok(())
}

pub(super) fn set_direction<const BACKWARDS: bool>(cpu: &mut Cpu, _: &Op) -> Step {
    cpu.backwards = BACKWARDS;
    Ok(())
}

pub(super) fn read_time_stamp(cpu: &mut Cpu, _: &Op) -> Step {
    // SAFETY: every x86-64 processor has the counter.
    let ticks = unsafe { _rdtsc() };
    (cpu.registers.general[RAX], cpu.registers.general[RDX]) = (ticks & 0xffff_ffff, ticks >> 32);
    Ok(())
}

pub(super) fn delay(cpu: &mut Cpu, op: &Op) -> Step {
    cpu.delayed += cpu.get::<4>(op.registers[0]) + 1;
    if cpu.delayed >= DELAY_CYCLES_PER_YIELD {
        cpu.delayed = 0;
        thread::yield_now();
    }
    Ok(())
}

pub(super) fn load_mxcsr(cpu: &mut Cpu, op: &Op) -> Step {
    let bits = cpu.load::<4>(cpu.address(op))? as u32;
    let mxcsr = Mxcsr::new(cpu.space.processor, bits).map_err(|cause| cpu.fault(FaultKind::Illegal, cause))?;
    cpu.registers.mxcsr = mxcsr;
    Ok(())
}

pub(super) fn store_mxcsr(cpu: &mut Cpu, op: &Op) -> Step {
    cpu.store::<4>(cpu.address(op), cpu.registers.mxcsr.bits().into())
}
