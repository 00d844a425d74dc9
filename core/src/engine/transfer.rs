//! Copies and fills of plain memory.

use core::ops::Range;

use super::Engine;
use super::crew::Leader;
use super::share::Work;
use crate::command::{CopyBytes, Cycles, FillWords};
use crate::platform::{Platform, pointer};

const UNIT_BYTES: u64 = 16 << 10;

impl<P: Platform> Engine<P> {
    /// # Safety
    /// The calling thread must lead, and both ranges must be valid.
    pub(super) unsafe fn copy(&self, leader: Leader, copy: &CopyBytes) {
        // SAFETY: each part lies within both ranges.
        let part = |offset, bytes| unsafe {
            pointer::<u8>(copy.destination + offset).copy_from(pointer(copy.source + offset), bytes);
        };
        // SAFETY: this thread leads.
        unsafe { self.share_bytes(leader, copy.bytes, part) }
    }

    /// # Safety
    /// The calling thread must lead, and the range must be valid and aligned.
    pub(super) unsafe fn fill(&self, leader: Leader, fill: &FillWords) {
        let value = fill.value as u32;
        // SAFETY: each part is whole words of the range, and no other part's.
        let part = |offset, bytes| unsafe {
            let start = pointer::<u32>(fill.destination + offset);
            if value == value.rotate_left(8) {
                start.write_bytes(value as u8, bytes / 4);
            } else {
                core::slice::from_raw_parts_mut(start, bytes / 4).fill(value);
            }
        };
        // SAFETY: this thread leads.
        unsafe { self.share_bytes(leader, fill.words * 4, part) }
    }

    /// Calls `part` with offsets and lengths that together cover `bytes`.
    unsafe fn share_bytes(&self, leader: Leader, bytes: u64, part: impl Fn(u64, usize) + Sync) {
        let run = |units: Range<u64>, _| {
            let start = units.start * UNIT_BYTES;
            part(start, (bytes.min(units.end * UNIT_BYTES) - start) as usize);
        };
        let units = bytes.div_ceil(UNIT_BYTES);
        // SAFETY: the caller leads.
        unsafe {
            self.share(leader, &Work { units, unit_cost: Cycles::to_move(UNIT_BYTES), scratch_bytes: 0, run: &run })
        }
    }
}
