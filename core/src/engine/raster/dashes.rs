//! Carries the stipple pattern from each line of a strip to the next, across batches and segments.

use core::ops::Range;

use super::segment::Gathered;
use crate::abi::raster::fate;
use crate::platform::Platform;

impl<P: Platform> Gathered<'_, '_, P> {
    /// Gives each stippled line its phase. `phase` is where the line before them ended, and then where the last did.
    ///
    /// # Safety
    /// The batches must be set up, and no other thread at work on them.
    pub unsafe fn lay_dashes(&self, batches: Range<usize>, phase: &mut u32) {
        for number in batches {
            let (batch, room) = (&self.batches[number], self.room);
            let Some(period) = self.jobs[batch.job].geometry.and_then(|(topology, _)| topology.dash_period) else {
                continue;
            };
            // SAFETY: this thread is alone.
            unsafe {
                let first = batch.first_primitive;
                for slot in first..first + (*room.outcomes[number].get()).primitives as usize {
                    let (outline, course) = (&*room.outlines[slot].get(), *room.courses[slot].get());
                    let start = if course.continues == 0 { 0 } else { *phase };
                    let [piece, end] = if outline.fate == fate::CUT { outline.pieces.map(usize::from) } else { [0; 2] };
                    (piece..end).chain([slot]).for_each(|slot| (*room.courses[slot].get()).phase = start);
                    *phase = start.wrapping_add(course.advance) % period;
                }
            }
        }
    }
}
