//! Copies that change no bits.

use zerocopy::IntoBytes;

use super::{Launch, Recorder, TransferKernel};
use crate::abi::{BufferDescriptor, MAX_BUFFER_RANGE};
use crate::command::CopyBytes;
use crate::format::Surface;
use crate::kernels::Unit;
use crate::kernels::image::{ImageTransfer, RowCopy};

/// Up to this many runs, or runs of this length, are quicker one by one than through a kernel.
const FEW_RUNS: u64 = 4;
const LONG_RUN_BYTES: u64 = 1 << 20;
/// The most that one launch's rows, and its slices, may span. Both and the last row then fit any device's range.
const MAX_SPAN: u64 = MAX_BUFFER_RANGE as u64 / 8;

/// Texels of a [`Surface`].
#[derive(Clone, Copy, Debug)]
pub struct Box3 {
    pub origin: [u32; 3],
    pub size: [u32; 3],
}

impl Box3 {
    /// A box may reach to the end of the surface's last block.
    pub fn is_within(&self, surface: &Surface) -> bool {
        let ends = [0, 1, 2].map(|axis| self.origin[axis].saturating_add(self.size[axis]));
        (0..2).all(|axis| surface.blocks(ends[axis]) <= surface.blocks(surface.size[axis]))
            && ends[2] <= surface.size[2]
    }

    /// Its bytes across, rows of blocks, and slices.
    pub fn in_bytes(&self, surface: &Surface) -> [u64; 3] {
        let [across, down] = [self.size[0], self.size[1]].map(|texels| u64::from(surface.blocks(texels)));
        [across * u64::from(surface.format.bytes), down, u64::from(self.size[2] * surface.samples)]
    }
}

/// One side of a copy.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    pub start: u64,
    /// From one row to the next, and from one slice to the next.
    pub pitches: [u64; 2],
}

impl Rows {
    pub fn of(surface: &Surface, [x, y, z]: [u32; 3]) -> Self {
        let [column, row] = [x, y].map(|texel| u64::from(texel / surface.format.block_size()));
        let start = surface.layer_start(z) + row * surface.row_bytes() + column * u64::from(surface.format.bytes);
        Self { start, pitches: [surface.row_bytes(), surface.slice_bytes()] }
    }

    /// A buffer's copy of a surface's texels, with `lengths` of them in a row and rows of them in a slice.
    pub fn in_buffer(surface: &Surface, start: u64, lengths: [u32; 2]) -> Self {
        let row = u64::from(surface.blocks(lengths[0])) * u64::from(surface.format.bytes);
        Self { start, pitches: [row, row.saturating_mul(surface.blocks(lengths[1]).into())] }
    }

    /// From the start to the end of a copy of this size, which is not empty.
    pub fn span(&self, [bytes, rows, slices]: [u64; 3]) -> u64 {
        let [down, deep] = [(rows - 1).saturating_mul(self.pitches[0]), (slices - 1).saturating_mul(self.pitches[1])];
        bytes.saturating_add(down).saturating_add(deep)
    }

    fn at(self, row: u64, slice: u64) -> Self {
        Self { start: self.start + row * self.pitches[0] + slice * self.pitches[1], ..self }
    }
}

/// `size` is the bytes in a row, the rows and the slices.
pub fn copy_rows(recorder: &mut impl Recorder, sides: [Rows; 2], mut size: [u64; 3]) {
    if size.contains(&0) {
        return;
    }
    let mut run = size;
    for axis in [1, 2] {
        if run[1..axis].iter().all(|&count| count == 1)
            && (run[axis] == 1 || sides.iter().all(|side| side.pitches[axis - 1] == run[0]))
        {
            (run[0], run[axis]) = (run[0] * run[axis], 1);
        }
    }
    if run[1] * run[2] <= FEW_RUNS || run[0] >= LONG_RUN_BYTES {
        for (row, slice) in (0..run[2]).flat_map(|slice| (0..run[1]).map(move |row| (row, slice))) {
            let [destination, source] = sides.map(|side| side.at(row, slice).start);
            recorder.copy(CopyBytes { source, destination, bytes: run[0] });
        }
        return;
    }
    let [_, rows, slices] = size;
    let [row_step, slice_step] =
        [0, 1].map(|axis| 1 + MAX_SPAN / sides[0].pitches[axis].max(sides[1].pitches[axis]).max(1));
    for slice in (0..slices).step_by(slice_step as usize) {
        for row in (0..rows).step_by(row_step as usize) {
            (size[1], size[2]) = (row_step.min(rows - row), slice_step.min(slices - slice));
            launch(recorder, sides.map(|side| side.at(row, slice)), size);
        }
    }
}

fn launch(recorder: &mut impl Recorder, sides: [Rows; 2], size: [u64; 3]) {
    let numbers = sides.iter().flat_map(|side| [side.start, side.pitches[0], side.pitches[1]]);
    let unit = if numbers.chain([size[0]]).all(|number| number.is_multiple_of(4)) { Unit::Word } else { Unit::Byte };
    // Some devices bind only whole words.
    let buffers = sides.map(|side| BufferDescriptor {
        address: side.start & !3,
        size: (side.start % 4 + side.span(size)).next_multiple_of(4),
    });
    // A pitch that is too large for this is one that is never applied.
    let [destination, source] =
        sides.map(|side| [side.start % 4, side.pitches[0], side.pitches[1]].map(|number| number as u32));
    let copy = RowCopy { source, destination, width: size[0] as u32 / unit.bytes() };
    let groups = ImageTransfer::groups([copy.width, size[1] as u32, size[2] as u32]);
    recorder.launch(&Launch { kernel: TransferKernel::Rows(unit), buffers, push_constants: copy.as_bytes(), groups });
}
