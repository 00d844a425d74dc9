//! Seeded vertices. Those on the grid of sixteenths of a pixel snap to the same place on every device.

use std::array::from_fn;

use zerocopy::{Immutable, IntoBytes};

use super::between;

/// Odd, and not square.
pub const SIZE: [u32; 2] = [29, 23];

#[derive(Clone, Copy, Debug, IntoBytes, Immutable)]
#[repr(C)]
pub struct Vertex {
    pub position: [f32; 4],
    pub colour: [f32; 4],
    /// Two to clip by, and one to cull by.
    pub distances: [f32; 3],
    pub point_size: f32,
    pub viewport: u32,
    pub layer: u32,
}

impl Vertex {
    pub const UNCLIPPED: [f32; 3] = [1.0; 3];

    /// With a seeded colour.
    pub fn new(position: [f32; 4]) -> Self {
        Self { position, colour: any_colour(), distances: Self::UNCLIPPED, point_size: 1.0, viewport: 0, layer: 0 }
    }

    /// At a place in pixels, on a target of `size`.
    pub fn at(size: [u32; 2], [x, y]: [f32; 2], depth: f32, w: f32) -> Self {
        Self::new([2.0 * x / size[0] as f32 - 1.0, 2.0 * y / size[1] as f32 - 1.0, depth, 1.0].map(|value| value * w))
    }

    pub fn coloured(self, colour: [f32; 4]) -> Self {
        Self { colour, ..self }
    }
}

pub fn any_colour() -> [f32; 4] {
    from_fn(|_| fastrand::f32())
}

/// One of 16 depths that every format holds exactly.
pub fn any_level() -> f32 {
    f32::from(fastrand::u8(..16)) / 15.0
}

/// On the grid, and often on a pixel's centre or edge, where ties fall.
pub fn any_place(size: [u32; 2]) -> [f32; 2] {
    let steps = if fastrand::bool() { 2 } else { 16 };
    size.map(|length| fastrand::u32(1..length * steps) as f32 / steps as f32)
}

/// On the grid and within the view, at any depth and in perspective.
pub fn any_vertices(size: [u32; 2], count: usize) -> Vec<Vertex> {
    (0..count).map(|_| Vertex::at(size, any_place(size), between(0.05, 0.95), between(0.5, 3.0))).collect()
}

pub fn triangles(count: usize) -> Vec<Vertex> {
    any_vertices(SIZE, 3 * count)
}

/// Each is at one depth, which is exact.
pub fn level_triangles(count: usize) -> Vec<Vertex> {
    let triangle = |depth| [(); 3].map(|()| Vertex::at(SIZE, any_place(SIZE), depth, 1.0));
    (0..count).flat_map(|_| triangle(any_level())).collect()
}

/// Triangles of a few pixels.
pub fn specks(size: [u32; 2], count: usize) -> Vec<Vertex> {
    const SPAN: u32 = 6;
    let speck = |[left, top]: [f32; 2]| {
        [(); 3]
            .map(|()| any_place([SPAN; 2]))
            .map(|[x, y]| Vertex::at(size, [left + x, top + y], between(0.1, 0.9), 1.0))
    };
    (0..count).flat_map(|_| speck(any_place(size.map(|length| length - SPAN)))).collect()
}

/// Two triangles over whole pixels. `dress` finishes each corner, which it knows by zeros and ones.
pub fn rectangle(at: [u32; 2], extent: [u32; 2], dress: impl Fn(Vertex, [u32; 2]) -> Vertex) -> Vec<Vertex> {
    let corners = [[0, 0], [1, 0], [0, 1], [1, 1]].map(|corner| {
        dress(Vertex::at(SIZE, from_fn(|axis| (at[axis] + corner[axis] * extent[axis]) as f32), 0.6, 1.0), corner)
    });
    [0, 1, 2, 2, 1, 3].map(|corner| corners[corner]).into()
}

/// The rectangle of that number, of 63 that share no pixel.
pub fn cell(number: usize, dress: impl Fn(Vertex, [u32; 2]) -> Vertex) -> Vec<Vertex> {
    assert!(number < 63);
    rectangle([1 + number as u32 % 9 * 3, 1 + number as u32 / 9 * 3], [3; 2], dress)
}
