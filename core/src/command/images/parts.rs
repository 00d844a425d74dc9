//! Cuts a transfer on a blocked image into whole blocks, which are quick, and the edges around them.

use core::array::from_fn;

use crate::format::Surface;

/// Edges cost launches of their own, which a smaller transfer does not repay.
const MIN_CUT_TEXELS: u32 = 1 << 10;

/// Some of the texels in each slice of a transfer, counted from its first.
#[derive(Clone, Copy)]
pub struct Part {
    pub offset: [u32; 2],
    pub size: [u32; 2],
    /// Whether it starts and ends on the grid.
    pub is_whole: bool,
}

/// For `size` texels from `corner`, on a grid of `step`. With no `step` they are one part, which is not whole.
pub fn cut(corner: [u32; 2], size: [u32; 2], step: Option<[u32; 2]>) -> impl Iterator<Item = Part> {
    let on_grid = step.map(|step| {
        let start: [u32; 2] = from_fn(|axis| (corner[axis].wrapping_neg() % step[axis]).min(size[axis]));
        [start, from_fn(|axis| size[axis] - (size[axis] - start[axis]) % step[axis])]
    });
    let is_worthwhile = |ends: &[[u32; 2]; 2]| *ends == [[0; 2], size] || size[0] * size[1] >= MIN_CUT_TEXELS;
    let ([[left, top], [right, bottom]], [width, height]) = (on_grid.filter(is_worthwhile).unwrap_or_default(), size);
    let part = |[left, top]: [u32; 2], [right, bottom]: [u32; 2], is_whole| Part {
        offset: [left, top],
        size: [right - left, bottom - top],
        is_whole,
    };
    let parts = [
        part([left, top], [right, bottom], true),
        part([0, 0], [width, top], false),
        part([0, top], [left, bottom], false),
        part([right, top], [width, bottom], false),
        part([0, bottom], [width, height], false),
    ];
    parts.into_iter().filter(|part| !part.size.contains(&0))
}

/// Between two blocked sides, the destination first, of which `limits` is the size. A part may reach into its padding.
pub fn cut_alike([to, from]: [[u32; 2]; 2], size: [u32; 2], limits: [u32; 2]) -> impl Iterator<Item = Part> {
    const SIDE: u32 = Surface::BLOCK_SIDE;
    if (0..2).any(|axis| to[axis] % SIDE != from[axis] % SIDE) {
        return cut(to, size, None);
    }
    let padded = |axis: usize| match to[axis] + size[axis] {
        end if end == limits[axis] => end.next_multiple_of(SIDE) - to[axis],
        _ => size[axis],
    };
    cut(to, from_fn(padded), Some([SIDE; 2]))
}
