//! Copies that change no bits.

use core::array::from_fn;

use zerocopy::IntoBytes;

use super::parts::{Part, cut, cut_alike};
use super::{Launch, Recorder, TransferKernel};
use crate::abi::{BufferDescriptor, MAX_BUFFER_RANGE};
use crate::command::CopyBytes;
use crate::format::Surface;
use crate::kernels::image::{ImageTransfer, RowCopy, RowKernel, RowSide};

/// Up to this many runs, or runs of this length, are quicker one by one than through a kernel.
const FEW_RUNS: u64 = 4;
const LONG_RUN_BYTES: u64 = 1 << 20;
/// The most that one launch's rows, and its slices, may span. Both and the last row then fit any device's range.
const MAX_SPAN: u64 = MAX_BUFFER_RANGE as u64 / 8;
const BLOCK_SIDE: u64 = Surface::BLOCK_SIDE as u64;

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
    /// Of the first texel, or on a blocked side of its slice.
    pub start: u64,
    /// From one row to the next, and from one slice to the next.
    pub pitches: [u64; 2],
    blocked: Option<Blocked>,
}

/// A compressed block counts as one texel.
#[derive(Clone, Copy, Debug)]
struct Blocked {
    /// The first texel's column and row.
    corner: [u32; 2],
    /// The size of the slice.
    limits: [u32; 2],
    texel_bytes: u8,
}

impl Rows {
    pub fn of(surface: &Surface, origin: [u32; 3]) -> Self {
        let (corner, texel_bytes) = (from_fn(|axis| origin[axis] / surface.format.block_size()), surface.format.bytes);
        let limits = from_fn(|axis| surface.blocks(surface.size[axis]));
        let blocked = surface.blocked.then_some(Blocked { corner: [0; 2], limits, texel_bytes });
        let pitches = [surface.row_bytes(), surface.slice_bytes()];
        Self { start: surface.layer_start(origin[2]), pitches, blocked }.moved(corner, texel_bytes)
    }

    /// A buffer's copy of a surface's texels, with `lengths` of them in a row and rows of them in a slice.
    pub fn in_buffer(surface: &Surface, start: u64, lengths: [u32; 2]) -> Self {
        let row = u64::from(surface.blocks(lengths[0])) * u64::from(surface.format.bytes);
        Self { start, pitches: [row, row.saturating_mul(surface.blocks(lengths[1]).into())], blocked: None }
    }

    /// From the start to the end of a copy of this size, which is not empty.
    pub fn span(&self, [bytes, rows, slices]: [u64; 3]) -> u64 {
        let in_slice = match self.blocked {
            Some(side) => (u64::from(side.corner[1]) + rows).next_multiple_of(BLOCK_SIDE) * self.pitches[0],
            None => bytes.saturating_add((rows - 1).saturating_mul(self.pitches[0])),
        };
        in_slice.saturating_add((slices - 1).saturating_mul(self.pitches[1]))
    }

    fn moved(mut self, [x, y]: [u32; 2], texel_bytes: u8) -> Self {
        match &mut self.blocked {
            Some(Blocked { corner, .. }) => *corner = [corner[0] + x, corner[1] + y],
            None => self.start += u64::from(x) * u64::from(texel_bytes) + u64::from(y) * self.pitches[0],
        }
        self
    }

    fn at(self, row: u64, slice: u64) -> Self {
        Self { start: self.start + slice * self.pitches[1], ..self }.moved([0, row as u32], 0)
    }

    /// A blocked side that starts with a block, as a linear one whose rows are rows of blocks.
    fn as_rows_of_blocks(self) -> Self {
        let Some(Blocked { corner: [x, y], texel_bytes, .. }) = self.blocked else { return self };
        let rows = Self { start: self.start, pitches: [BLOCK_SIDE * self.pitches[0], self.pitches[1]], blocked: None };
        rows.moved([x * Surface::BLOCK_SIDE, y / Surface::BLOCK_SIDE], texel_bytes)
    }
}

/// The destination comes first. `size` is the bytes in a row, the rows and the slices.
pub fn copy_rows(recorder: &mut impl Recorder, sides: [Rows; 2], size: [u64; 3]) {
    if size.contains(&0) {
        return;
    }
    let Some(Blocked { corner, limits, texel_bytes }) = sides[0].blocked.or(sides[1].blocked) else {
        return copy_linear(recorder, sides, size);
    };
    let texels = |size: [u64; 3]| [(size[0] / u64::from(texel_bytes)) as u32, size[1] as u32];
    let narrowed = |sides: [Rows; 2], part: Part, slices| {
        let size = [u64::from(part.size[0]) * u64::from(texel_bytes), part.size[1].into(), slices];
        (sides.map(|side| side.moved(part.offset, texel_bytes)), size)
    };
    let blocked = sides.map(|side| side.blocked.is_some());
    let by_texel =
        |sides| RowKernel::Texel { bytes: texel_bytes, alignment: alignment(sides, texel_bytes.into()), blocked };
    if let [Some(_), Some(source)] = sides.map(|side| side.blocked) {
        for part in cut_alike([corner, source.corner], texels(size), limits) {
            let (sides, size @ [bytes, rows, slices]) = narrowed(sides, part, size[2]);
            if part.is_whole {
                copy_linear(
                    recorder,
                    sides.map(Rows::as_rows_of_blocks),
                    [bytes * BLOCK_SIDE, rows / BLOCK_SIDE, slices],
                );
            } else {
                launch(recorder, by_texel(sides), sides, size);
            }
        }
        return;
    }
    for (sides, size) in within_range(sides, size) {
        let corner = sides[0].blocked.or(sides[1].blocked).map_or(corner, |side| side.corner);
        let tile = (texel_bytes <= RowKernel::MAX_TILE_TEXEL_BYTES).then(|| RowKernel::tile_size(texel_bytes));
        for part in cut(corner, texels(size), tile) {
            let (sides, size) = narrowed(sides, part, size[2]);
            let is_tiled = part.is_whole && alignment(sides, 4) == 4;
            let kernel =
                if is_tiled { RowKernel::Tile { texel_bytes, to_blocks: blocked[0] } } else { by_texel(sides) };
            launch(recorder, kernel, sides, size);
        }
    }
}

fn copy_linear(recorder: &mut impl Recorder, sides: [Rows; 2], size: [u64; 3]) {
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
    for (sides, size) in within_range(sides, size) {
        let bytes = alignment(sides, size[0]);
        launch(recorder, RowKernel::Texel { bytes, alignment: bytes, blocked: [false; 2] }, sides, size);
    }
}

/// The same copy, in pieces that each fit the range of a buffer.
fn within_range(sides: [Rows; 2], [bytes, rows, slices]: [u64; 3]) -> impl Iterator<Item = ([Rows; 2], [u64; 3])> {
    let [row_step, slice_step] =
        [0, 1].map(|axis| 1 + MAX_SPAN / sides[0].pitches[axis].max(sides[1].pitches[axis]).max(1));
    (0..slices).step_by(slice_step as usize).flat_map(move |slice| {
        (0..rows).step_by(row_step as usize).map(move |row| {
            (sides.map(|side| side.at(row, slice)), [bytes, row_step.min(rows - row), slice_step.min(slices - slice)])
        })
    })
}

/// The widest scalar, in bytes, that suits both sides and runs of `bytes`.
fn alignment(sides: [Rows; 2], bytes: u64) -> u8 {
    1 << sides
        .iter()
        .fold(bytes | 4, |bits, side| bits | side.start | side.pitches[0] | side.pitches[1])
        .trailing_zeros()
}

fn launch(recorder: &mut impl Recorder, kernel: RowKernel, sides: [Rows; 2], size: [u64; 3]) {
    let (bytes, rows) = match kernel {
        RowKernel::Texel { bytes, .. } => (bytes.into(), 1),
        RowKernel::Tile { texel_bytes, .. } => {
            let [width, height] = RowKernel::tile_size(texel_bytes);
            (width * u32::from(texel_bytes), height)
        }
    };
    // Some devices bind only whole words.
    let buffers = sides.map(|side| BufferDescriptor {
        address: side.start & !3,
        size: (side.start % 4 + side.span(size)).next_multiple_of(4),
    });
    let sides = sides.map(|side| RowSide {
        start: side.start as u32 % 4,
        // A pitch that is too large for this is one that is never applied.
        pitches: side.pitches.map(|pitch| pitch as u32),
        corner: side.blocked.map_or([0; 2], |side| side.corner),
    });
    let copy = RowCopy { sides, width: size[0] as u32 / bytes };
    let groups = ImageTransfer::groups([copy.width, size[1] as u32 / rows, size[2] as u32]);
    recorder.launch(&Launch { kernel: TransferKernel::Rows(kernel), buffers, push_constants: copy.as_bytes(), groups });
}
