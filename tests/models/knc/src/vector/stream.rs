//! Unaligned access. Memory holds the enabled lanes one after another, and each instruction of a pair moves those
//! that lie in one cache line.

use super::Vector;
use super::lanes::enabled;
use crate::access::Purpose;
use crate::cpu::Cpu;
use crate::op::{Leave, Op, Step};

pub(super) const LINE: u64 = 64;

impl Cpu {
    /// Visits each lane of this half with a pointer to its element.
    #[inline(always)]
    fn stream<const HIGH: bool>(
        &mut self,
        op: &Op,
        purpose: Purpose,
        mut visit: impl FnMut(usize, *mut u8),
    ) -> Result<u16, Leave> {
        let (address, format) = (self.address(op), op.vector.format);
        self.require_alignment(address, format.bytes() as u64)?;
        if HIGH && address.is_multiple_of(LINE) {
            return Ok(0);
        }
        let line = self.reach(address & !(LINE - 1), LINE, purpose)?;
        let mask = self.write_mask(op) & if format.is_wide() { 0xff } else { 0xffff };
        let (mut offset, mut visited) = ((address % LINE).wrapping_sub(if HIGH { LINE } else { 0 }), 0);
        for lane in enabled(mask) {
            if offset < LINE {
                visit(lane, line.wrapping_add(offset as usize));
                visited |= 1 << lane;
            }
            offset = offset.wrapping_add(format.bytes() as u64);
        }
        Ok(visited)
    }

    #[target_feature(enable = "avx2,fma,f16c")]
    pub(super) fn unpack<const HIGH: bool>(&mut self, op: &Op) -> Step {
        let (format, mut packed) = (op.vector.format, Vector::default());
        // SAFETY: an aligned element that starts in the line lies within it.
        let read = |lane, element: *mut u8| unsafe { format.read(element, &mut packed, lane) };
        let loaded = self.stream::<HIGH>(op, Purpose::Read, read)?;
        self.merge_elements(op, &packed, loaded);
        Ok(())
    }

    #[target_feature(enable = "avx2,fma,f16c")]
    pub(super) fn pack<const HIGH: bool>(&mut self, op: &Op) -> Step {
        let format = op.vector.format;
        let packed = format.narrow(&self.operand(op, 1), self.registers.mxcsr);
        // SAFETY: an aligned element that starts in the line lies within it.
        self.stream::<HIGH>(op, Purpose::Write, |lane, element| unsafe { format.write(element, &packed, lane) })
            .map(drop)
    }

    /// Converts these of the elements, into the first operand.
    #[target_feature(enable = "avx2,fma,f16c")]
    #[inline]
    pub(super) fn merge_elements(&mut self, op: &Op, packed: &Vector, mask: u16) {
        let (lanes, register) = (op.vector.format.widen(packed), self.vector(op.registers[0]));
        *register = match op.vector.format.is_wide() {
            true => register.blend::<u64>(&lanes, mask),
            false => register.blend::<u32>(&lanes, mask),
        };
    }
}
