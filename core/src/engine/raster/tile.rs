//! The second phase: one tile, from its batches to its pixels.

use super::bound::layers_of;
use super::cut::MAX_PIECES_OF_ONE;
use super::pack::{Packed, Packer};
use super::room::address;
use super::segment::{Gathered, Job, Task};
use crate::abi::draw::{Counter, Rectangle, Role};
use crate::abi::raster::{BATCH_PRIMITIVES, BLOCK_SIZE, Call, SPAN_SLOTS, Span, TILE_SIZE, Tallies, fate};
use crate::command::{BindKernel, ClearTarget};
use crate::platform::Platform;

/// Once this many primitives are listed they are painted, while they are still in the nearest cache.
const LIST_WANTED: usize = 128;

/// Packing saves lanes and adds work to each. That pays for a long shader, or for primitives of few spans.
const LONG_KERNEL_BYTES: u64 = 8 << 10;
const FEW_SPANS: usize = 3;

/// A thread's own. Any bits are valid.
#[repr(C, align(64))]
pub struct Easel {
    tallies: Tallies,
    spans: [Span; SPAN_SLOTS],
    packer: Packer,
    list: [u16; LIST_WANTED + BATCH_PRIMITIVES * MAX_PIECES_OF_ONE],
}

/// Lists a tile's primitives for as long as they are of one job, and paints them together.
pub struct Painter<'a, 'e, 's, P: Platform> {
    easel: &'a mut Easel,
    gathered: &'a Gathered<'e, 's, P>,
    scratch: *mut u8,
    tile: [u8; 2],
    pixels: Rectangle,
    job: usize,
    listed: usize,
}

impl Easel {
    /// # Safety
    /// The batches that it takes must be valid and set up, the tile this thread's, and `scratch` large enough.
    pub unsafe fn painter<'a, 'e, 's, P: Platform>(
        &'a mut self,
        gathered: &'a Gathered<'e, 's, P>,
        tile: [u8; 2],
        scratch: *mut u8,
    ) -> Painter<'a, 'e, 's, P> {
        let start = tile.map(|at| u32::from(at) * TILE_SIZE);
        let pixels = Rectangle { start, end: start.map(|at| at + TILE_SIZE) };
        Painter { easel: self, gathered, scratch, tile, pixels, job: 0, listed: 0 }
    }
}

impl<P: Platform> Painter<'_, '_, '_, P> {
    pub fn take(&mut self, number: usize) {
        let (batch, room) = (&self.gathered.batches[number], self.gathered.room);
        if batch.job != self.job || self.listed >= LIST_WANTED {
            self.finish();
            self.job = batch.job;
        }
        if let Task::Clear(clear) = batch.task {
            return self.clear(&self.gathered.jobs[batch.job], clear);
        }
        let words = &room.grids[batch.grid_start..][..batch.grid.words()];
        // SAFETY: nothing writes outcomes, grids or outlines in this phase.
        let (has_pieces, words, outline) = unsafe {
            let words = core::slice::from_raw_parts(words.as_ptr().cast::<u64>(), words.len());
            ((*room.outcomes[number].get()).has_pieces, words, |slot: usize| &*room.outlines[slot].get())
        };
        let mut listed = self.listed;
        let mut list = |slot: usize| {
            self.easel.list[listed] = slot as u16;
            listed += 1;
        };
        batch.grid.for_each(words, self.tile, |item| {
            let slot = batch.first_primitive + item;
            if !has_pieces || outline(slot).fate == fate::DRAWN {
                return list(slot);
            }
            let [first, end] = outline(slot).pieces.map(usize::from);
            let shows = |&piece: &usize| {
                outline(piece).fate == fate::DRAWN && !outline(piece).bounds().within(self.pixels).is_empty()
            };
            (first..end).filter(shows).for_each(&mut list);
        });
        self.listed = listed;
    }

    /// Paints what is listed.
    pub fn finish(&mut self) {
        let (listed, gathered, easel) = (core::mem::take(&mut self.listed), self.gathered, &mut *self.easel);
        if listed == 0 {
            return;
        }
        let job = &gathered.jobs[self.job];
        let (mut call, mut painted) = (Call { rectangle: self.pixels, ..job.call }, 0);
        if call.is_counted != 0 {
            easel.tallies = Tallies::default();
        }
        while painted < listed {
            (call.input, call.count) = (address(&easel.list[painted]), (listed - painted) as u32);
            call.output = address(&raw mut easel.spans);
            // SAFETY: each primitive's bounds reach the tile and lie within the targets, and so do its spans.
            unsafe {
                gathered.run(job, Role::Coverage, &mut call, 1, self.scratch);
                let mut spans = &mut easel.spans[..call.result as usize];
                painted += call.count as usize;
                call.output = address(&raw mut easel.tallies);
                let is_worth_packing = |kernel: &BindKernel| {
                    kernel.code_bytes >= LONG_KERNEL_BYTES || spans.len() <= FEW_SPANS * call.count as usize
                };
                let packs = job.kernels[Role::Quads as usize].is_some_and(is_worth_packing);
                while !spans.is_empty() {
                    let whole = Packed { taken: spans.len(), kept: spans.len(), groups: 0 };
                    let packed = if packs { easel.packer.pack(spans) } else { whole };
                    let work = [
                        (Role::Fragment, address(spans.as_ptr()), packed.kept),
                        (Role::Quads, address(&easel.packer.quads), packed.groups),
                    ];
                    for (role, input, groups) in work.into_iter().filter(|&(.., groups)| groups > 0) {
                        call.input = input;
                        gathered.run(job, role, &mut call, groups, self.scratch);
                    }
                    spans = &mut spans[packed.taken..];
                }
            }
        }
        if call.is_counted != 0 {
            let Tallies { samples, invocations } = &easel.tallies;
            for (counter, tallies) in [(Counter::Samples, samples), (Counter::FragmentInvocations, invocations)] {
                gathered.count(self.job, counter, tallies.iter().copied().map(u64::from).sum());
            }
        }
    }

    fn clear(&self, job: &Job, clear: &ClearTarget) {
        let (plane, rectangle) =
            (&job.targets.planes[clear.target as usize], clear.rectangle.within(job.targets.area).within(self.pixels));
        let mut call = Call { rectangle, row_blocks: plane.row_blocks, channels: clear.channels, ..job.call };
        let rows = rectangle.end[1].div_ceil(BLOCK_SIZE) - rectangle.start[1] / BLOCK_SIZE;
        let slice_bytes = u64::from(plane.slice_blocks * BLOCK_SIZE * BLOCK_SIZE * plane.texel_bytes);
        for layer in layers_of(job.targets, clear.first_layer, clear.layers) {
            for slice in layer * plane.samples..(layer + 1) * plane.samples {
                call.output = plane.address + u64::from(slice) * slice_bytes;
                // SAFETY: the rectangle is within the slice, and within this thread's tile.
                unsafe { self.gathered.run(job, Role::Clear, &mut call, rows as usize, self.scratch) };
            }
        }
    }
}
