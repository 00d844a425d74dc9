//! Fetches a vector instruction's sources and delivers its result.

use std::ptr;

use iced_x86::{EncodingKind, Instruction, MvexRegMemConv, OpKind, RoundingControl};

use super::format::Format;
use super::lanes::{Lane, all, enabled};
use super::{Mxcsr, Vector};
use crate::access::Purpose;
use crate::cpu::Cpu;
use crate::op::{Leave, Op, Step};

/// The last source.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Source {
    #[default]
    Register,
    /// With a pattern for [`Vector::shuffle`].
    Swizzled(u8),
    WholeMemory,
    /// Four bytes for every lane.
    Word,
    /// Converted if need be, and repeated until the vector is full.
    OtherMemory,
}

/// What a vector instruction has beyond a scalar one.
#[derive(Clone, Copy, Default)]
pub(crate) struct Modifiers {
    /// Zero for none.
    pub(super) mask: u8,
    pub(super) format: Format,
    source: Source,
    /// The last source, if it is a register.
    last: u8,
    /// Of the memory operand.
    bytes: u8,
    alignment: u8,
    /// The first operand is memory.
    stores: bool,
    /// Overrides MXCSR's.
    rounding: Option<u8>,
}

impl Modifiers {
    pub fn new(instruction: &Instruction) -> Self {
        use MvexRegMemConv::*;
        let (format, bytes) = (Format::new(instruction), instruction.memory_size().size() as u8);
        let is_source = |&operand: &u32| instruction.op_kind(operand) != OpKind::Immediate8;
        let last = (0..instruction.op_count()).rfind(is_source).unwrap_or(0);
        let source = match (instruction.op_kind(last), instruction.mvex_reg_mem_conv()) {
            (OpKind::Memory, _) if bytes == 64 => Source::WholeMemory,
            (OpKind::Memory, _) if bytes == 4 && !format.converts() => Source::Word,
            (OpKind::Memory, _) => Source::OtherMemory,
            (_, RegSwizzleCdab) => Source::Swizzled(0b10_11_00_01),
            (_, RegSwizzleBadc) => Source::Swizzled(0b01_00_11_10),
            (_, RegSwizzleDacb) => Source::Swizzled(0b11_00_10_01),
            (_, RegSwizzleAaaa) => Source::Swizzled(0b00_00_00_00),
            (_, RegSwizzleBbbb) => Source::Swizzled(0b01_01_01_01),
            (_, RegSwizzleCccc) => Source::Swizzled(0b10_10_10_10),
            (_, RegSwizzleDddd) => Source::Swizzled(0b11_11_11_11),
            _ => Source::Register,
        };
        let rounding = match instruction.rounding_control() {
            RoundingControl::None => Option::None,
            RoundingControl::RoundToNearest => Some(0),
            RoundingControl::RoundDown => Some(1),
            RoundingControl::RoundUp => Some(2),
            RoundingControl::RoundTowardZero => Some(3),
        };
        Self {
            mask: instruction.op_mask().number() as u8,
            format,
            source,
            last: instruction.op_register(last).number() as u8,
            bytes,
            alignment: if instruction.encoding() == EncodingKind::MVEX { bytes } else { 1 },
            stores: instruction.op0_kind() == OpKind::Memory,
            rounding,
        }
    }
}

impl Cpu {
    #[inline(always)]
    pub(super) fn vector(&mut self, register: u8) -> &mut Vector {
        &mut self.registers.vectors[usize::from(register) % 32]
    }

    /// An operand that is a register, by its place in Intel's order.
    #[inline(always)]
    pub(super) fn operand(&mut self, op: &Op, operand: usize) -> Vector {
        *self.vector(op.registers[operand])
    }

    #[inline(always)]
    pub(super) fn write_mask(&mut self, op: &Op) -> u16 {
        if op.vector.mask == 0 { u16::MAX } else { *self.mask(op.vector.mask) }
    }

    #[inline(always)]
    pub(super) fn mode(&self, op: &Op) -> Mxcsr {
        op.vector.rounding.map_or(self.registers.mxcsr, |rounding| self.registers.mxcsr.with_rounding(rounding))
    }

    /// The last source. A mask never spares memory from being read.
    #[inline(always)]
    pub(super) fn source(&mut self, op: &Op) -> Result<Vector, Leave> {
        if op.vector.source == Source::Register {
            Ok(*self.vector(op.vector.last))
        } else if op.vector.source == Source::WholeMemory {
            // SAFETY: the pointer is good for a vector.
            Ok(unsafe { self.memory(op, 64, Purpose::Read)?.cast::<Vector>().read_unaligned() })
        } else if op.vector.source == Source::Word {
            // SAFETY: the pointer is good for a word.
            Ok(Vector([unsafe { self.memory(op, 4, Purpose::Read)?.cast::<u32>().read_unaligned() }; 16]))
        } else {
            let mut vector = Vector::default();
            // SAFETY: no thread exists on a host that lacks the features.
            unsafe { self.other_source(op, &mut vector) }.map(|()| vector)
        }
    }

    #[inline(always)]
    fn memory(&mut self, op: &Op, bytes: u64, purpose: Purpose) -> Result<*mut u8, Leave> {
        let address = self.address(op);
        self.require_alignment(address, op.vector.alignment.into())?;
        self.reach(address, bytes, purpose)
    }

    #[target_feature(enable = "avx2,fma,f16c")]
    #[inline(never)]
    fn other_source(&mut self, op: &Op, vector: &mut Vector) -> Step {
        let Modifiers { source, format, last, bytes, .. } = op.vector;
        if let Source::Swizzled(pattern) = source {
            let (register, pattern) = (self.vector(last), pattern.into());
            *vector =
                if format.is_wide() { register.shuffle::<u64>(pattern) } else { register.shuffle::<u32>(pattern) };
            return Ok(());
        }
        let pointer = self.memory(op, bytes.into(), Purpose::Read)?;
        // SAFETY: the pointer is good for that many bytes.
        let packed = unsafe {
            match bytes {
                1 => repeated::<u8>(pointer),
                2 => repeated::<u16>(pointer),
                4 => repeated::<u32>(pointer),
                8 => repeated::<u64>(pointer),
                16 => repeated::<[u32; 4]>(pointer),
                _ => repeated::<[u32; 8]>(pointer),
            }
        };
        *vector = format.widen(&packed);
        Ok(())
    }

    /// Merges the result into the first operand, a register, by lanes of type `T`. A register of fewer than 64
    /// bytes has zeroes above it.
    #[inline(always)]
    pub(super) fn put<T: Lane>(&mut self, op: &Op, mut result: Vector) -> Step {
        if op.vector.mask != 0 {
            result = self.operand(op, 0).blend::<T>(&result, *self.mask(op.vector.mask));
        }
        let register = self.vector(op.registers[0]);
        *register = result;
        if op.bytes < 64 {
            register.lanes_mut::<u8>()[op.bytes.into()..].fill(0);
        }
        Ok(())
    }

    /// For an instruction whose first operand may be memory.
    #[target_feature(enable = "avx2,fma,f16c")]
    #[inline]
    pub(super) fn put_or_store<T: Lane>(&mut self, op: &Op, result: Vector) -> Step {
        if op.vector.stores { self.store_lanes(op, &result) } else { self.put::<T>(op, result) }
    }

    /// A mask spares bytes from being written, but on the card not from being checked.
    #[target_feature(enable = "avx2,fma,f16c")]
    fn store_lanes(&mut self, op: &Op, lanes: &Vector) -> Step {
        let Modifiers { format, bytes, alignment, .. } = op.vector;
        let packed = format.narrow(lanes, self.registers.mxcsr);
        let every = u16::MAX >> (16 - usize::from(bytes) / format.bytes());
        let mask = self.write_mask(op) & every;
        if mask == every {
            let pointer = self.memory(op, bytes.into(), Purpose::Write)?;
            // SAFETY: the pointer is good for that many bytes.
            unsafe {
                match bytes {
                    64 => pointer.cast::<Vector>().write_unaligned(packed),
                    _ => ptr::copy_nonoverlapping(packed.0.as_ptr().cast(), pointer, bytes.into()),
                }
            }
            return Ok(());
        }
        if alignment > 1 {
            self.memory(op, bytes.into(), Purpose::Write)?;
        }
        let (address, size) = (self.address(op), format.bytes() as u64);
        for lane in enabled(mask) {
            let pointer = self.reach(address.wrapping_add(lane as u64 * size), size, Purpose::Write)?;
            // SAFETY: the pointer is good for an element.
            unsafe { format.write(pointer, &packed, lane) };
        }
        Ok(())
    }

    /// Lane by lane from the last source.
    #[inline(always)]
    pub(super) fn unary<T: Lane, R: Lane>(&mut self, op: &Op, lane: impl Fn(T) -> R) -> Step {
        let source = self.source(op)?;
        self.put::<R>(op, source.map(lane))
    }

    /// Lane by lane from the second operand and the last.
    #[inline(always)]
    pub(super) fn binary<T: Lane, U: Lane, R: Lane>(&mut self, op: &Op, lane: impl Fn(T, U) -> R) -> Step {
        self.whole::<R>(op, |_, _, a, b| a.zip(b, lane))
    }

    /// From the floating-point mode, the first operand, the second, and the last.
    #[inline(always)]
    pub(super) fn whole<R: Lane>(
        &mut self,
        op: &Op,
        compute: impl FnOnce(Mxcsr, &Vector, &Vector, &Vector) -> Vector,
    ) -> Step {
        let last = self.source(op)?;
        let result = compute(self.mode(op), &self.operand(op, 0), &self.operand(op, 1), &last);
        self.put::<R>(op, result)
    }

    /// Sets a mask from the second operand and the last. Disabled lanes give zero.
    #[inline(always)]
    pub(super) fn test<T: Lane>(&mut self, op: &Op, test: impl FnOnce(Mxcsr, &Vector, &Vector) -> u16) -> Step {
        let last = self.source(op)?;
        *self.mask(op.registers[0]) =
            test(self.mode(op), &self.operand(op, 1), &last) & self.write_mask(op) & all::<T>();
        Ok(())
    }

    /// The mask chooses between the sources, and every lane is written.
    #[inline(always)]
    pub(super) fn choose<T: Lane>(&mut self, op: &Op) -> Step {
        let last = self.source(op)?;
        *self.vector(op.registers[0]) = self.operand(op, 1).blend::<T>(&last, self.write_mask(op));
        Ok(())
    }
}

/// # Safety
///
/// A `T` is readable.
#[inline(always)]
unsafe fn repeated<T: Lane>(pointer: *const u8) -> Vector {
    // SAFETY: the caller vouches for the bytes.
    let value = unsafe { pointer.cast::<T>().read_unaligned() };
    Vector::from_fn(|_| value)
}
