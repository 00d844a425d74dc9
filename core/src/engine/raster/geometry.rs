//! The first phase: one batch, from its indices to its grid.

use core::cell::UnsafeCell;

use super::assemble::Assembly;
use super::cut::Cutter;
use super::grid::Tiles;
use super::room::{Outcome, address};
use super::segment::{Gathered, Task};
use crate::abi::draw::{Counter, Rectangle, Role};
use crate::abi::raster::{Call, GROUP_SIZE, Outline, fate};
use crate::platform::Platform;

/// A thread's own. Any bits are valid.
pub struct Bench {
    assembly: Assembly,
    cutter: Cutter,
}

impl Outline {
    #[inline]
    pub(super) fn bounds(&self) -> Rectangle {
        Rectangle { start: self.start.map(u32::from), end: self.end.map(u32::from) }
    }
}

pub fn groups(items: usize) -> usize {
    items.div_ceil(GROUP_SIZE as usize)
}

impl Bench {
    /// # Safety
    /// The batch must be valid and this thread's, and `scratch` large enough for its kernels.
    pub unsafe fn set_up<P: Platform>(&mut self, gathered: &Gathered<P>, number: usize, scratch: *mut u8) {
        let (batch, room) = (&gathered.batches[number], gathered.room);
        let job = &gathered.jobs[batch.job];
        // SAFETY: the batch is this thread's.
        let outcome = unsafe { &mut *room.outcomes[number].get() };
        *outcome = Outcome { tiles: Tiles::NONE, primitives: 0, has_pieces: false, is_complete: true };
        let (part, view, (topology, indices)) = match (&batch.task, &job.geometry) {
            (Task::Clear(clear), _) => return outcome.tiles = Tiles::holding(clear.rectangle.within(job.targets.area)),
            (Task::Primitives { part, view }, Some(geometry)) => (part, *view, geometry),
            _ => return,
        };
        // SAFETY: the caller vouches for the index buffer.
        let assembled = unsafe { self.assembly.assemble(topology, indices, part) };
        let is_drawn = job.kernels[Role::Setup as usize].is_some();
        if job.call.is_counted != 0 {
            let primitives = assembled.primitives as u64 / u64::from(topology.parts());
            gathered.count(batch.job, Counter::Vertices, assembled.positions.into());
            gathered.count(batch.job, Counter::VertexInvocations, assembled.vertices as u64);
            gathered.count(batch.job, Counter::Primitives, primitives);
            for counter in [Counter::ClippingInvocations, Counter::ClippedPrimitives] {
                gathered.count(batch.job, counter, primitives * u64::from(is_drawn));
            }
        }
        if assembled.primitives == 0 {
            return;
        }
        let (input, output) = (address(&self.assembly.ids), job.call.vertices + u64::from(part.first_vertex));
        let mut call = Call { input, output, count: assembled.vertices as u32, view, ..job.call };
        // SAFETY: the lists are whole groups, and the batch has reserved the slots for them.
        unsafe {
            gathered.run(job, Role::Vertex, &mut call, groups(assembled.vertices), scratch);
            if is_drawn {
                (call.input, call.output) =
                    (address(&self.assembly.primitives), address(&room.outlines[batch.first_primitive]));
                gathered.run(job, Role::Setup, &mut call, groups(assembled.primitives), scratch);
                outcome.primitives = assembled.primitives as u32;
                if topology.dash_period.is_some() {
                    let courses = own(&room.courses[batch.first_primitive..][..assembled.primitives]);
                    courses
                        .iter_mut()
                        .zip(self.assembly.continues)
                        .for_each(|(course, is_so)| course.continues = is_so.into());
                }
                self.sort(gathered, number, scratch);
            }
        }
    }

    /// Cuts the primitives that need it, and puts all in the batch's grid. False if there was no room for the pieces.
    ///
    /// # Safety
    /// As for [`Self::set_up`], which must have run its kernels.
    pub unsafe fn sort<P: Platform>(&mut self, gathered: &Gathered<P>, number: usize, scratch: *mut u8) -> bool {
        let (batch, room) = (&gathered.batches[number], gathered.room);
        // SAFETY: the batch is this thread's, with its outcome, its outlines and its words.
        let (outcome, outlines, words) = unsafe {
            let outcome = &mut *room.outcomes[number].get();
            let outlines = own(&room.outlines[batch.first_primitive..][..outcome.primitives as usize]);
            (outcome, outlines, own(&room.grids[batch.grid_start..][..batch.grid.words()]))
        };
        words.fill(0);
        let (mut all, mut has_pieces) = (Tiles::NONE, false);
        let mut add = |item, outline: &Outline| {
            let tiles = Tiles::holding(outline.bounds());
            batch.grid.add(words, item, tiles);
            all = all.with(tiles);
        };
        for (item, outline) in outlines.iter().enumerate() {
            if outline.fate == fate::DRAWN {
                add(item, outline);
            }
            has_pieces |= outline.fate == fate::CUT;
        }
        // SAFETY: as the caller promises.
        let is_complete = !has_pieces || unsafe { self.cutter.cut_all(gathered, batch, outlines, scratch) };
        if has_pieces && is_complete {
            let cut = outlines
                .iter()
                .enumerate()
                .filter(|(_, outline)| outline.fate == fate::CUT && !outline.bounds().is_empty());
            cut.for_each(|(item, outline)| add(item, outline));
        }
        *outcome = Outcome { tiles: all, has_pieces, is_complete, ..*outcome };
        is_complete
    }
}

/// # Safety
/// Nothing else may reach the cells while the result lives.
#[expect(clippy::mut_from_ref, reason = "the caller promises to be alone")]
unsafe fn own<T>(cells: &[UnsafeCell<T>]) -> &mut [T] {
    // SAFETY: as the caller promises.
    unsafe { core::slice::from_raw_parts_mut(UnsafeCell::raw_get(cells.as_ptr()), cells.len()) }
}
