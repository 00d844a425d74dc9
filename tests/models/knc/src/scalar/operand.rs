//! Where scalar operands are. Values are `N` bytes wide, and extended with zeroes.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use super::Flags;
use crate::access::{self, Purpose};
use crate::cpu::Cpu;
use crate::op::{HIGH_BYTE, Leave, Op, Step};

#[inline(always)]
pub(super) fn truncate<const N: usize>(value: u64) -> u64 {
    value & (u64::MAX >> (64 - 8 * N))
}

#[inline(always)]
pub(super) fn signed<const N: usize>(value: u64) -> i64 {
    ((value << (64 - 8 * N)) as i64) >> (64 - 8 * N)
}

impl Cpu {
    #[inline(always)]
    pub(crate) fn get<const N: usize>(&self, register: u8) -> u64 {
        let whole = self.registers.general[usize::from(register) % 32];
        truncate::<N>(if N == 1 && register >= HIGH_BYTE { whole >> 8 } else { whole })
    }

    #[inline(always)]
    pub(super) fn set<const N: usize>(&mut self, register: u8, value: u64) {
        let whole = &mut self.registers.general[usize::from(register) % 32];
        let shift = if N == 1 && register >= HIGH_BYTE { 8 } else { 0 };
        let kept = if N < 4 { *whole & !(truncate::<N>(u64::MAX) << shift) } else { 0 };
        *whole = kept | truncate::<N>(value) << shift;
    }

    /// Sets the first operand, a register of two bytes or more.
    #[inline(always)]
    pub(crate) fn set_first(&mut self, op: &Op, value: u64) {
        match op.bytes {
            8 => self.set::<8>(op.registers[0], value),
            4 => self.set::<4>(op.registers[0], value),
            _ => self.set::<2>(op.registers[0], value),
        }
    }
}

pub(super) trait Source {
    const IS_REGISTER: bool = false;

    fn read<const N: usize>(cpu: &mut Cpu, op: &Op, operand: usize) -> Result<u64, Leave>;
}

/// The first operand. In memory it is `offset` bytes past its address.
pub(super) trait Target {
    fn peek<const N: usize>(cpu: &mut Cpu, op: &Op, offset: u64) -> Result<u64, Leave> {
        Self::modify::<N>(cpu, op, offset, |_, old| old)
    }

    fn write<const N: usize>(cpu: &mut Cpu, op: &Op, value: u64) -> Step {
        Self::modify::<N>(cpu, op, 0, |_, _| value).map(drop)
    }

    /// Gives the old value.
    fn modify<const N: usize>(
        cpu: &mut Cpu,
        op: &Op,
        offset: u64,
        change: impl Fn(&mut Flags, u64) -> u64,
    ) -> Result<u64, Leave>;
}

pub(super) struct Immediate;
pub(super) struct InRegister;
pub(super) struct InMemory;
pub(super) struct Locked;

impl Source for Immediate {
    #[inline(always)]
    fn read<const N: usize>(_: &mut Cpu, op: &Op, _: usize) -> Result<u64, Leave> {
        Ok(truncate::<N>(op.immediate))
    }
}

impl Source for InRegister {
    const IS_REGISTER: bool = true;

    #[inline(always)]
    fn read<const N: usize>(cpu: &mut Cpu, op: &Op, operand: usize) -> Result<u64, Leave> {
        Ok(cpu.get::<N>(op.registers[operand]))
    }
}

impl Source for InMemory {
    #[inline(always)]
    fn read<const N: usize>(cpu: &mut Cpu, op: &Op, _: usize) -> Result<u64, Leave> {
        cpu.load::<N>(cpu.address(op))
    }
}

impl Target for InRegister {
    #[inline(always)]
    fn peek<const N: usize>(cpu: &mut Cpu, op: &Op, _: u64) -> Result<u64, Leave> {
        Ok(cpu.get::<N>(op.registers[0]))
    }

    #[inline(always)]
    fn modify<const N: usize>(
        cpu: &mut Cpu,
        op: &Op,
        _: u64,
        change: impl Fn(&mut Flags, u64) -> u64,
    ) -> Result<u64, Leave> {
        let old = cpu.get::<N>(op.registers[0]);
        let new = change(&mut cpu.registers.flags, old);
        cpu.set::<N>(op.registers[0], new);
        Ok(old)
    }
}

impl Target for InMemory {
    #[inline(always)]
    fn peek<const N: usize>(cpu: &mut Cpu, op: &Op, offset: u64) -> Result<u64, Leave> {
        cpu.load::<N>(cpu.address(op).wrapping_add(offset))
    }

    #[inline(always)]
    fn write<const N: usize>(cpu: &mut Cpu, op: &Op, value: u64) -> Step {
        cpu.store::<N>(cpu.address(op), value)
    }

    #[inline(always)]
    fn modify<const N: usize>(
        cpu: &mut Cpu,
        op: &Op,
        offset: u64,
        change: impl Fn(&mut Flags, u64) -> u64,
    ) -> Result<u64, Leave> {
        let address = cpu.address(op).wrapping_add(offset);
        let old = cpu.load::<N>(address)?;
        let pointer = cpu.reach(address, N as u64, Purpose::Write)?;
        // SAFETY: `reach` vouches for the bytes.
        unsafe { access::write::<N>(pointer, change(&mut cpu.registers.flags, old)) };
        Ok(old)
    }
}

impl Target for Locked {
    fn modify<const N: usize>(
        cpu: &mut Cpu,
        op: &Op,
        offset: u64,
        change: impl Fn(&mut Flags, u64) -> u64,
    ) -> Result<u64, Leave> {
        let pointer = cpu.reach_aligned(cpu.address(op).wrapping_add(offset), N as u64, Purpose::Lock)?;
        cpu.unfenced = false;
        let (before, flags) = (cpu.registers.flags, &mut cpu.registers.flags);
        let mut attempt = |old: u64| {
            *flags = before;
            change(flags, old)
        };
        macro_rules! update {
            ($atomic:ty) => {
                // SAFETY: `reach_aligned` vouches for the bytes and their alignment.
                unsafe { <$atomic>::from_ptr(pointer.cast()) }.update(SeqCst, SeqCst, |old| attempt(old.into()) as _)
            };
        }
        Ok(match N {
            1 => update!(AtomicU8).into(),
            2 => update!(AtomicU16).into(),
            4 => update!(AtomicU32).into(),
            _ => update!(AtomicU64),
        })
    }
}
