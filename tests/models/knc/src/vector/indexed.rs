//! Gathers and scatters.

use super::Vector;
use super::lanes::enabled;
use super::stream::LINE;
use crate::access::Purpose;
use crate::cpu::Cpu;
use crate::op::{Leave, Op, Step};

impl Cpu {
    #[inline(always)]
    fn lane_addresses(&mut self, op: &Op) -> [u64; 16] {
        let base = self.address_without_index(op);
        self.vector(op.index).0.map(|index| base.wrapping_add_signed(i64::from(index as i32) * i64::from(op.scale)))
    }

    /// Takes out of the mask the lanes that share a line with its lowest. Gives them, the line, and every address.
    #[inline(always)]
    fn take_line(&mut self, op: &Op) -> Option<(u16, u64, [u64; 16])> {
        let (addresses, mask) = (self.lane_addresses(op), self.mask(op.vector.mask));
        *mask &= if op.vector.format.is_wide() { 0xff } else { 0xffff };
        let line = addresses[enabled(*mask).next()?] & !(LINE - 1);
        let in_line = (0..16).fold(0, |lanes, lane| lanes | u16::from(addresses[lane] & !(LINE - 1) == line) << lane);
        let taken = *mask & in_line;
        *mask ^= taken;
        Some((taken, line, addresses))
    }

    /// Visits the lanes of one line in order, each with a pointer to its element.
    #[inline(always)]
    fn one_line(&mut self, op: &Op, purpose: Purpose, mut visit: impl FnMut(usize, *mut u8)) -> Result<u16, Leave> {
        let Some((lanes, line, addresses)) = self.take_line(op) else { return Ok(0) };
        self.reach(line, LINE, purpose)?;
        for lane in enabled(lanes) {
            self.require_alignment(addresses[lane], op.vector.format.bytes() as u64)?;
            visit(lane, addresses[lane] as *mut u8);
        }
        Ok(lanes)
    }

    #[target_feature(enable = "avx2,fma,f16c")]
    pub(super) fn gather_line(&mut self, op: &Op) -> Step {
        let (format, mut packed) = (op.vector.format, Vector::default());
        // SAFETY: an aligned element that starts in the line lies within it.
        let loaded =
            self.one_line(op, Purpose::Read, |lane, element| unsafe { format.read(element, &mut packed, lane) })?;
        self.merge_elements(op, &packed, loaded);
        Ok(())
    }

    #[target_feature(enable = "avx2,fma,f16c")]
    pub(super) fn scatter_line(&mut self, op: &Op) -> Step {
        let format = op.vector.format;
        let packed = format.narrow(&self.operand(op, 1), self.registers.mxcsr);
        // SAFETY: an aligned element that starts in the line lies within it.
        self.one_line(op, Purpose::Write, |lane, element| unsafe { format.write(element, &packed, lane) }).map(drop)
    }

    pub(super) fn prefetch_line(&mut self, op: &Op) -> Step {
        self.take_line(op);
        Ok(())
    }

    /// AVX-512's scatter of words. Where lanes share a place, the highest wins.
    pub(super) fn scatter_all(&mut self, op: &Op) -> Step {
        let (addresses, words) = (self.lane_addresses(op), self.operand(op, 1));
        enabled(std::mem::take(self.mask(op.vector.mask)))
            .try_for_each(|lane| self.store::<4>(addresses[lane], words.0[lane].into()))
    }

    /// AVX-512's gather of words, which finishes at once.
    pub(super) fn gather_all(&mut self, op: &Op) -> Step {
        let addresses = self.lane_addresses(op);
        for lane in enabled(std::mem::take(self.mask(op.vector.mask))) {
            self.vector(op.registers[0]).0[lane] = self.load::<4>(addresses[lane])? as u32;
        }
        Ok(())
    }
}
