//! Instructions that compute in general registers and memory.

use std::ptr;

use super::arithmetic::{Flags, Imul, Operation, top};
use super::operand::{Source, Target, signed, truncate};
use crate::FaultKind;
use crate::access::Purpose;
use crate::cpu::{Cpu, RAX, RCX, RDI, RDX, RSI};
use crate::op::{HIGH_BYTE, Op, Step};

pub(super) fn operate<const N: usize, O: Operation, T: Target, S: Source>(cpu: &mut Cpu, op: &Op) -> Step {
    let b = S::read::<N>(cpu, op, 1)?;
    let offset = if O::SELECTS_BIT && S::IS_REGISTER { (signed::<N>(b) >> 3) as u64 & !(N as u64 - 1) } else { 0 };
    if O::KEEPS_TARGET {
        let a = T::peek::<N>(cpu, op, offset)?;
        O::apply::<N>(&mut cpu.registers.flags, a, b);
    } else {
        T::modify::<N>(cpu, op, offset, |flags, a| O::apply::<N>(flags, a, b))?;
    }
    Ok(())
}

pub(super) fn copy<const N: usize, T: Target, S: Source>(cpu: &mut Cpu, op: &Op) -> Step {
    let value = S::read::<N>(cpu, op, 1)?;
    T::write::<N>(cpu, op, value)
}

pub(super) fn zero_extend<const N: usize, S: Source>(cpu: &mut Cpu, op: &Op) -> Step {
    S::read::<N>(cpu, op, 1).map(|value| cpu.set_first(op, value))
}

pub(super) fn sign_extend<const N: usize, S: Source>(cpu: &mut Cpu, op: &Op) -> Step {
    S::read::<N>(cpu, op, 1).map(|value| cpu.set_first(op, signed::<N>(value) as u64))
}

pub(super) fn load_address<const N: usize>(cpu: &mut Cpu, op: &Op) -> Step {
    cpu.set::<N>(op.registers[0], cpu.address(op));
    Ok(())
}

/// `cbw`, `cwde` and `cdqe`.
pub(super) fn widen_accumulator<const FROM: usize, const TO: usize>(cpu: &mut Cpu, _: &Op) -> Step {
    cpu.set::<TO>(RAX as u8, signed::<FROM>(cpu.registers.general[RAX]) as u64);
    Ok(())
}

/// `cwd`, `cdq` and `cqo`.
pub(super) fn spread_sign<const N: usize>(cpu: &mut Cpu, _: &Op) -> Step {
    cpu.set::<N>(RDX as u8, (signed::<N>(cpu.registers.general[RAX]) >> 63) as u64);
    Ok(())
}

pub(super) fn exchange<const N: usize, T: Target>(cpu: &mut Cpu, op: &Op) -> Step {
    let new = cpu.get::<N>(op.registers[1]);
    T::modify::<N>(cpu, op, 0, |_, _| new).map(|old| cpu.set::<N>(op.registers[1], old))
}

pub(super) fn exchange_add<const N: usize, T: Target>(cpu: &mut Cpu, op: &Op) -> Step {
    let b = cpu.get::<N>(op.registers[1]);
    T::modify::<N>(cpu, op, 0, |flags, a| flags.add::<N>(a, b, false)).map(|old| cpu.set::<N>(op.registers[1], old))
}

pub(super) fn compare_exchange<const N: usize, T: Target>(cpu: &mut Cpu, op: &Op) -> Step {
    let (expected, new) = (cpu.get::<N>(RAX as u8), cpu.get::<N>(op.registers[1]));
    let old = T::modify::<N>(
        cpu,
        op,
        0,
        |flags, old| if flags.subtract::<N>(expected, old, false) == 0 { new } else { old },
    )?;
    if old != expected {
        cpu.set::<N>(RAX as u8, old);
    }
    Ok(())
}

pub(super) fn multiply_immediate<const N: usize, S: Source>(cpu: &mut Cpu, op: &Op) -> Step {
    let a = S::read::<N>(cpu, op, 1)?;
    let product = Imul::apply::<N>(&mut cpu.registers.flags, a, op.immediate);
    cpu.set::<N>(op.registers[0], product);
    Ok(())
}

/// The register that holds the upper half of a product or a dividend.
const fn upper_half<const N: usize>() -> u8 {
    if N == 1 { RAX as u8 + HIGH_BYTE } else { RDX as u8 }
}

pub(super) fn multiply_wide<const N: usize, const SIGNED: bool, S: Source>(cpu: &mut Cpu, op: &Op) -> Step {
    let (a, b) = (cpu.get::<N>(RAX as u8), S::read::<N>(cpu, op, 0)?);
    let product = match SIGNED {
        true => (i128::from(signed::<N>(a)) * i128::from(signed::<N>(b))) as u128,
        false => u128::from(a) * u128::from(b),
    };
    let (low, high) = (product as u64, truncate::<N>((product >> (8 * N)) as u64));
    let overflow = high != if SIGNED && top::<N>(low) { truncate::<N>(u64::MAX) } else { 0 };
    cpu.registers.flags.record_undefined::<N>(low, overflow, overflow);
    cpu.set::<N>(RAX as u8, low);
    cpu.set::<N>(upper_half::<N>(), high);
    Ok(())
}

pub(super) fn divide<const N: usize, const SIGNED: bool, S: Source>(cpu: &mut Cpu, op: &Op) -> Step {
    let (low, high, divisor) = (cpu.get::<N>(RAX as u8), cpu.get::<N>(upper_half::<N>()), S::read::<N>(cpu, op, 0)?);
    let results = if SIGNED {
        let dividend = i128::from(signed::<N>(high)) << (8 * N) | i128::from(low);
        let divisor = i128::from(signed::<N>(divisor));
        let quotient =
            dividend.checked_div(divisor).filter(|&quotient| quotient == signed::<N>(quotient as u64).into());
        quotient.map(|quotient| (quotient as u64, (dividend - quotient * divisor) as u64))
    } else {
        (high < divisor).then(|| {
            let quotient = ((u128::from(high) << (8 * N) | u128::from(low)) / u128::from(divisor)) as u64;
            (quotient, low.wrapping_sub(quotient.wrapping_mul(divisor)))
        })
    };
    let cause = if divisor == 0 { "the divisor is zero" } else { "the quotient does not fit" };
    let (quotient, remainder) = results.ok_or_else(|| cpu.fault(FaultKind::Divide, cause))?;
    cpu.registers.flags.record_undefined::<N>(quotient, true, true);
    cpu.set::<N>(RAX as u8, quotient);
    cpu.set::<N>(upper_half::<N>(), remainder);
    Ok(())
}

/// `shlx`, `shrx` and `sarx`, which leave the flags alone.
pub(super) fn shift_quietly<const N: usize, O: Operation, S: Source>(cpu: &mut Cpu, op: &Op) -> Step {
    let result = O::apply::<N>(&mut Flags::default(), S::read::<N>(cpu, op, 1)?, cpu.get::<N>(op.registers[2]));
    cpu.set::<N>(op.registers[0], result);
    Ok(())
}

/// `shld` and `shrd`.
pub(super) fn shift_pair<const N: usize, const LEFT: bool, S: Source, T: Target>(cpu: &mut Cpu, op: &Op) -> Step {
    let (fill, count) = (u128::from(cpu.get::<N>(op.registers[1])), S::read::<1>(cpu, op, 2)?);
    let shift = |a: u64, count: u32| {
        if LEFT {
            let almost = (u128::from(a) << (8 * N) | fill) << (count - 1);
            ((almost >> (8 * N - 1)) as u64, top::<N>((almost >> (8 * N)) as u64))
        } else {
            let almost = (fill << (8 * N) | u128::from(a)) >> (count - 1);
            ((almost >> 1) as u64, almost & 1 != 0)
        }
    };
    T::modify::<N>(cpu, op, 0, |flags, a| flags.shift::<N>(a, count, |count| shift(a, count))).map(drop)
}

/// Takes the count of a string instruction, and gives it in bytes.
fn take_string_bytes<const N: usize, const REPEATED: bool>(cpu: &mut Cpu) -> u64 {
    let count = if REPEATED { std::mem::take(&mut cpu.registers.general[RCX]) } else { 1 };
    count.saturating_mul(N as u64)
}

/// Moves `register` over a string, and gives the string's lowest address.
fn advance<const N: usize>(cpu: &mut Cpu, register: usize, bytes: u64) -> u64 {
    let first = cpu.registers.general[register];
    let next = if cpu.backwards { first.wrapping_sub(bytes) } else { first.wrapping_add(bytes) };
    cpu.registers.general[register] = next;
    if cpu.backwards { next.wrapping_add(N as u64) } else { first }
}

pub(super) fn copy_string<const N: usize, const REPEATED: bool>(cpu: &mut Cpu, _: &Op) -> Step {
    let bytes = take_string_bytes::<N, REPEATED>(cpu);
    if bytes == 0 {
        return Ok(());
    }
    let (from, to) = (advance::<N>(cpu, RSI, bytes), advance::<N>(cpu, RDI, bytes));
    let (source, target) = (cpu.reach(from, bytes, Purpose::Read)?, cpu.reach(to, bytes, Purpose::Write)?);
    let lead = if cpu.backwards { from.wrapping_sub(to) } else { to.wrapping_sub(from) };
    // A copy that reads what it has just written goes an element at a time.
    let (bytes, piece) = (bytes as usize, if lead < bytes { N } else { bytes as usize });
    for done in (0..bytes).step_by(piece) {
        let offset = if cpu.backwards { bytes - piece - done } else { done };
        // SAFETY: `reach` vouches for both strings.
        unsafe { ptr::copy(source.add(offset), target.add(offset), piece) };
    }
    Ok(())
}

pub(super) fn fill_string<const N: usize, const REPEATED: bool>(cpu: &mut Cpu, _: &Op) -> Step {
    let bytes = take_string_bytes::<N, REPEATED>(cpu);
    if bytes == 0 {
        return Ok(());
    }
    let to = advance::<N>(cpu, RDI, bytes);
    let (target, value) = (cpu.reach(to, bytes, Purpose::Write)?, cpu.registers.general[RAX]);
    for element in 0..bytes as usize / N {
        // SAFETY: `reach` vouches for the string.
        unsafe { crate::access::write::<N>(target.add(element * N), value) };
    }
    Ok(())
}
