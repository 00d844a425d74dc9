//! Reads and writes one element of any register.

use crate::isa::{Operand, Place, Rule, require};
use crate::thread::{FILE_BYTES, Thread};

/// cr0.0's rounding and denormal modes.
const MODELLED_CONTROL_BITS: u32 = 0x4f0;

/// What architecture registers show that the thread does not hold.
pub(super) struct Context {
    pub(super) address: u32,
    pub(super) first_lane: u8,
    pub(super) clock: u64,
}

fn extract(bytes: &[u8], offset: usize, length: usize) -> u64 {
    bytes[offset..][..length].iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

fn insert(bytes: &mut [u8], offset: usize, length: usize, bits: u64) {
    bytes[offset..][..length].copy_from_slice(&bits.to_le_bytes()[..length]);
}

/// The byte of a lane's element in its file, with an indirect address followed.
#[inline(always)]
fn locate(thread: &Thread, operand: &Operand, lane: usize) -> Result<usize, Rule> {
    let Place::Indirect { word, displacement, address_per_row } = operand.place else {
        return Ok(operand.offset(lane));
    };
    let word = word + if address_per_row { lane / operand.width } else { 0 };
    let address = extract(&thread.address, 2 * word, 2) as usize + operand.offset(lane);
    let offset = address.wrapping_add_signed(displacement as isize) & 0xffff;
    require!(offset.is_multiple_of(operand.ty.bytes()), "lane {lane}'s indirect address {offset} is misaligned");
    Ok(offset)
}

#[inline(always)]
pub(super) fn read(thread: &Thread, context: &Context, operand: &Operand, lane: usize) -> Result<u64, Rule> {
    match operand.place {
        Place::General => Ok(thread.read(operand.offset(lane), operand.ty.bytes())),
        Place::Immediate(bits) => Ok(bits),
        _ => read_any(thread, context, operand, lane),
    }
}

fn read_any(thread: &Thread, context: &Context, operand: &Operand, lane: usize) -> Result<u64, Rule> {
    if let Some(bits) = operand.constant(lane) {
        return Ok(bits);
    }
    let (offset, length) = (locate(thread, operand, lane)?, operand.ty.bytes());
    let whole: u128 = match operand.place {
        // Compilers let a shuffle's wild index read anything.
        Place::General | Place::Indirect { .. } => return Ok(thread.read(offset % FILE_BYTES, length)),
        Place::Address => return Ok(extract(&thread.address, offset, length)),
        Place::Accumulator => return Ok(thread.accumulator[offset / 2]),
        Place::Flag => thread.flags.into(),
        // ce0 takes no account of the dispatch mask.
        Place::ChannelEnable => ((thread.active | !thread.dispatched) >> context.first_lane).into(),
        Place::State => u128::from(thread.slot) | (u128::from(thread.dispatched) * (1 << 64 | 1 << 96)),
        Place::Control => thread.control.into(),
        Place::Notification => thread.notifications.into(),
        Place::InstructionPointer => context.address.into(),
        Place::Timestamp => context.clock.into(),
        Place::Null | Place::Immediate(_) | Place::Vector(_) => 0,
    };
    Ok(extract(&whole.to_le_bytes(), offset, length))
}

pub(super) fn write(thread: &mut Thread, operand: &Operand, lane: usize, bits: u64) -> Result<(), Rule> {
    let (offset, length) = (locate(thread, operand, lane)?, operand.ty.bytes());
    let merged = |old: u64| {
        let mut bytes = u128::from(old).to_le_bytes();
        insert(&mut bytes, offset, length, bits);
        u128::from_le_bytes(bytes) as u64
    };
    match operand.place {
        Place::Null => {}
        Place::General | Place::Indirect { .. } => {
            require!(offset < FILE_BYTES, "lane {lane} writes past the last register");
            thread.write(offset, length, bits);
        }
        Place::Address => insert(&mut thread.address, offset, length, bits),
        Place::Accumulator => thread.accumulator[offset / 2] = bits,
        Place::Flag => thread.flags = merged(thread.flags),
        Place::Control => {
            thread.control = merged(thread.control.into()) as u32;
            require!(thread.control & !MODELLED_CONTROL_BITS == 0, "cr0 = {:#x} is not modelled", thread.control);
        }
        // Intel's compiler writes n0 to order a barrier, and the hardware ignores it.
        Place::Notification => {}
        place => return Err(format!("writing {place:?} is illegal or not modelled")),
    }
    Ok(())
}
