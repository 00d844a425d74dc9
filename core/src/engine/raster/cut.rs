//! Clips primitives, plane by plane. This walks the polygon by its vertices' outside bits; a kernel does the sums.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use super::assemble::pad;
use super::geometry::groups;
use super::room::{MAX_CUTS, MAX_PIECES, MAX_PRIMITIVES, MAX_VERTICES, address};
use super::segment::{Batch, Gathered, Task};
use crate::abi::draw::{LOCATIONS, Role};
use crate::abi::raster::{
    BATCH_PRIMITIVES, Call, Corners, Cut, FIRST_CULL_BIT, GROUP_SIZE, Outline, VERTEX_BYTES, fate,
};
use crate::platform::Platform;

const PLANES: usize = FIRST_CULL_BIT as usize;
/// Each plane adds at most one vertex to a polygon, and so one triangle to its fan, by two cuts.
pub const MAX_PIECES_OF_ONE: usize = 1 + PLANES;
const _: () = assert!(BATCH_PRIMITIVES * MAX_PIECES_OF_ONE <= MAX_PIECES && BATCH_PRIMITIVES * 2 * PLANES <= MAX_CUTS);

#[derive(Clone, Copy)]
struct Vertex {
    offset: u32,
    outside: u32,
}

type Polygon = heapless::Vec<Vertex, { 3 + PLANES }>;

/// Any bits are valid.
pub struct Cutter {
    pieces: [Corners; BATCH_PRIMITIVES * MAX_PIECES_OF_ONE],
}

/// The first of `count` more slots, if they are there.
fn take(taken: &AtomicU32, count: usize, capacity: usize) -> Option<usize> {
    let first = taken.fetch_add(count as u32, Relaxed) as usize;
    (first + count <= capacity).then_some(first)
}

impl Cutter {
    /// Gives each outline that is to be cut its pieces, and their bounds. False if there is no room for them.
    ///
    /// # Safety
    /// The batch must be valid, set up and this thread's, and `scratch` large enough for its kernels.
    pub unsafe fn cut_all<P: Platform>(
        &mut self,
        gathered: &Gathered<P>,
        batch: &Batch,
        outlines: &mut [Outline],
        scratch: *mut u8,
    ) -> bool {
        let (room, job, mut count) = (gathered.room, &gathered.jobs[batch.job], 0);
        let Task::Primitives { view, .. } = batch.task else { return true };
        let mut call = Call { count: LOCATIONS as u32, view, planes: 0, ..job.call };
        for (slot, outline) in
            (batch.first_primitive..).zip(outlines.iter_mut()).filter(|(_, outline)| outline.fate == fate::CUT)
        {
            // SAFETY: the primitive is the batch's.
            let whole = unsafe { &*room.interpolations[slot].get() };
            let mut cut = |plane: usize, inside: Vertex, outside: Vertex| {
                let offset = (MAX_VERTICES + take(&room.cuts, 1, MAX_CUTS)?) as u32 * VERTEX_BYTES;
                let viewport = whole.viewport.into();
                call.cut =
                    Cut { plane: plane as u32, inside: inside.offset, outside: outside.offset, made: offset, viewport };
                // SAFETY: both vertices are shaded, and the third is this thread's.
                unsafe { gathered.run(job, Role::Cut, &mut call, 1, scratch) };
                // Whatever rounding says, it is inside each plane that both ends are in.
                Some(Vertex { offset, outside: call.result & (inside.outside | outside.outside) })
            };
            let corners = whole.corners.into_iter().zip(outline.outside).take(job.corners.into());
            let mut polygon: Polygon = corners.map(|(offset, outside)| Vertex { offset, outside }).collect();
            for plane in 0..PLANES {
                let Some(rest) = clip(&polygon, plane, job.corners == 3, &mut cut) else { return false };
                polygon = rest;
            }
            let [_, _, third, provoking] = whole.corners;
            outline.pieces[0] = count as u16;
            for last in usize::from(job.corners).max(2) - 1..polygon.len() {
                let [first, before, last] = [0, last - 1, last].map(|corner| polygon[corner].offset);
                self.pieces[count] =
                    if job.corners == 3 { [first, before, last, provoking] } else { [first, last, third, provoking] };
                count += 1;
            }
            outline.pieces[1] = count as u16;
        }
        let Some(first) = take(&room.pieces, count.next_multiple_of(GROUP_SIZE as usize), MAX_PIECES) else {
            return false;
        };
        let first = MAX_PRIMITIVES + first;
        if count > 0 {
            pad(&mut self.pieces, count);
            (call.input, call.output) = (address(&self.pieces), address(&room.outlines[first]));
            // SAFETY: the list is whole groups, and their slots are this thread's.
            unsafe { gathered.run(job, Role::Setup, &mut call, groups(count), scratch) };
        }
        for outline in outlines.iter_mut().filter(|outline| outline.fate == fate::CUT) {
            outline.pieces = outline.pieces.map(|piece| first as u16 + piece);
            (outline.start, outline.end) = ([u16::MAX; 2], [0; 2]);
            // SAFETY: the pieces are this thread's.
            let pieces = (outline.pieces[0]..outline.pieces[1])
                .map(|piece| unsafe { &*room.outlines[usize::from(piece)].get() });
            for piece in pieces.filter(|piece| piece.fate == fate::DRAWN) {
                outline.start = [0, 1].map(|axis| outline.start[axis].min(piece.start[axis]));
                outline.end = [0, 1].map(|axis| outline.end[axis].max(piece.end[axis]));
            }
        }
        true
    }
}

/// What is inside one plane. Each cut starts from the inner end, so that neighbours agree on the edge that they share.
fn clip(
    polygon: &Polygon,
    plane: usize,
    is_closed: bool,
    cut: &mut impl FnMut(usize, Vertex, Vertex) -> Option<Vertex>,
) -> Option<Polygon> {
    let (len, is_inside) = (polygon.len(), |vertex: &Vertex| vertex.outside >> plane & 1 == 0);
    let at = |index: usize| polygon[index % len];
    let Some(entry) = (len..2 * len).find(|&index| is_inside(&at(index)) && !is_inside(&at(index - 1))) else {
        return Some(polygon.iter().copied().filter(is_inside).collect());
    };
    if !is_closed {
        let mut line = polygon.clone();
        line[(entry + 1) % len] = cut(plane, at(entry), at(entry + 1))?;
        return Some(line);
    }
    // Rounding may leave a sliver inside in two places. It keeps one, so that the polygon's size stays bounded.
    let mut inside: Polygon = (entry..).map(at).take_while(is_inside).collect();
    let exit = entry + inside.len();
    inside.extend([cut(plane, at(exit - 1), at(exit))?, cut(plane, at(entry), at(entry - 1))?]);
    Some(inside)
}
