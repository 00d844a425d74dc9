//! The reference's geometry: assembly, coverage and interpolation, as the specification gives them.
//!
//! Nothing is clipped. A triangle's weights come from its homogeneous coordinates, and so hold behind the eye too.

use std::array::from_fn;

use scoria_harness::graphics::State;
use scoria_harness::vk::{self, PolygonMode, PrimitiveTopology as Topology};

use super::shapes::Vertex;
use crate::images::bounds::Texel;

pub type Point = [f64; 2];

/// How far, in pixels, snapping and clipping may move an edge that is not on the grid.
const SLACK: f64 = 1.0 / 64.0;
pub const RESTART: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    No,
    Maybe,
    Yes,
}

impl Verdict {
    pub fn of(is_so: bool) -> Self {
        if is_so { Self::Yes } else { Self::No }
    }

    /// Whether a number with this error is positive.
    pub fn positive(number: f64, error: f64) -> Self {
        if number.abs() <= error { Self::Maybe } else { Self::of(number > 0.0) }
    }
}

/// The vertices of each primitive, with the provoking one first.
pub fn assemble(topology: Topology, indices: &[u32]) -> Vec<Vec<u32>> {
    let run = |run: &[u32]| -> Vec<Vec<u32>> {
        match topology {
            Topology::POINT_LIST => run.chunks_exact(1).map(<[_]>::to_vec).collect(),
            Topology::LINE_LIST => run.chunks_exact(2).map(<[_]>::to_vec).collect(),
            Topology::LINE_STRIP => run.windows(2).map(<[_]>::to_vec).collect(),
            Topology::TRIANGLE_LIST => run.chunks_exact(3).map(<[_]>::to_vec).collect(),
            Topology::TRIANGLE_STRIP => {
                (0..).zip(run.windows(3)).map(|(i, at)| vec![at[0], at[1 + i % 2], at[2 - i % 2]]).collect()
            }
            _ => run.windows(2).skip(1).map(|at| vec![at[0], at[1], run[0]]).collect(),
        }
    };
    indices.split(|&index| index == RESTART).flat_map(run).collect()
}

#[derive(Clone)]
pub struct Primitive {
    /// One, two or three.
    vertices: Vec<Vertex>,
    /// The place of each in the window, times its w; and its w.
    corners: Vec<[f64; 3]>,
    pub provoking: Vertex,
    pub is_front: bool,
    pub viewport: vk::Viewport,
    line_width: f64,
    clips_depth: bool,
}

fn cross(a: [f64; 3], b: [f64; 3]) -> [f64; 3] {
    from_fn(|axis| a[(axis + 1) % 3] * b[(axis + 2) % 3] - a[(axis + 2) % 3] * b[(axis + 1) % 3])
}

/// The line through each pair of corners, and the determinant of all three.
fn edges(corners: &[[f64; 3]]) -> ([[f64; 3]; 3], f64) {
    let edges = from_fn(|opposite| cross(corners[(opposite + 1) % 3], corners[(opposite + 2) % 3]));
    (edges, (0..3).map(|axis| edges[0][axis] * corners[0][axis]).sum())
}

fn along([a, b, c]: [f64; 3], [x, y]: Point) -> f64 {
    a * x + b * y + c
}

impl Primitive {
    /// What is rasterised for one assembled primitive: nothing, itself, or its edges or corners.
    pub fn rasterised(vertices: Vec<Vertex>, state: &State, viewport: vk::Viewport) -> Vec<Self> {
        let corner = |vertex: &Vertex| {
            let ([x, y, _, w], vk::Viewport { width, height, .. }) = (vertex.position.map(f64::from), viewport);
            let scale =
                |value: f64, start: f32, length: f32| (value + w) * f64::from(length) / 2.0 + w * f64::from(start);
            [scale(x, viewport.x, width), scale(y, viewport.y, height), w]
        };
        let (corners, raster) = (Vec::from_iter(vertices.iter().map(corner)), &state.raster);
        let is_triangle = vertices.len() == 3;
        let is_front =
            !is_triangle || (edges(&corners).1 < 0.0) == (raster.front_face == vk::FrontFace::COUNTER_CLOCKWISE);
        let face = if is_front { vk::CullModeFlags::FRONT } else { vk::CullModeFlags::BACK };
        let is_culled =
            vertices.iter().all(|vertex| vertex.distances[2] < 0.0) || is_triangle && raster.cull_mode.contains(face);
        // What these cover is undefined, so cases give them no effect.
        let is_wild = vertices
            .iter()
            .any(|vertex| vertex.position[3] == 0.0 || !vertex.position.iter().all(|value| value.abs() < 1e30));
        if is_culled || is_wild || raster.rasterizer_discard_enable != 0 {
            return Vec::new();
        }
        let (line_width, clips_depth) = (raster.line_width.into(), raster.depth_clamp_enable == 0);
        let whole = Self { provoking: vertices[0], vertices, corners, is_front, viewport, line_width, clips_depth };
        let part = |which: &[usize]| Self {
            vertices: which.iter().map(|&at| whole.vertices[at]).collect(),
            corners: which.iter().map(|&at| whole.corners[at]).collect(),
            ..whole.clone()
        };
        match raster.polygon_mode {
            PolygonMode::LINE if is_triangle => vec![part(&[0, 1]), part(&[1, 2]), part(&[2, 0])],
            PolygonMode::POINT if is_triangle => vec![part(&[0]), part(&[1]), part(&[2])],
            _ => vec![whole],
        }
    }

    fn place(&self, vertex: usize) -> Point {
        let [x, y, w] = self.corners[vertex];
        [x / w, y / w]
    }

    /// The pixels on one axis that it may touch.
    pub fn reach(&self, axis: usize) -> [f64; 2] {
        if self.corners.iter().any(|corner| corner[2] < 0.0) {
            return [f64::MIN, f64::MAX];
        }
        let margin = 1.0 + self.line_width.max(self.vertices[0].point_size.into());
        let places = (0..self.corners.len()).map(|vertex| self.place(vertex)[axis]);
        [places.clone().fold(f64::MAX, f64::min) - margin, places.fold(f64::MIN, f64::max) + margin]
    }

    /// How far from a fragment a device may in effect interpolate. A line may do so along either axis.
    pub fn slack(&self) -> f64 {
        if self.corners.len() == 2 { 1.0 + self.line_width / 2.0 } else { SLACK }
    }

    /// How far a point lies along a line and beside it, and the line's length.
    fn beside_line(&self, point: Point) -> [f64; 3] {
        let ([x, y], [end_x, end_y]) = (self.place(0), self.place(1));
        let (length, dx, dy) = ((end_x - x).hypot(end_y - y), point[0] - x, point[1] - y);
        [(dx * (end_x - x) + dy * (end_y - y)) / length, (dx * (end_y - y) - dy * (end_x - x)).abs() / length, length]
    }

    /// The weight of each vertex in the window, over its w.
    fn weights(&self, point: Point) -> [f64; 3] {
        match self.corners[..] {
            [[.., w]] => [1.0 / w, 0.0, 0.0],
            [[.., start_w], [.., end_w]] => {
                let [distance, _, length] = self.beside_line(point);
                [(1.0 - distance / length) / start_w, distance / length / end_w, 0.0]
            }
            _ => {
                let (edges, determinant) = edges(&self.corners);
                edges.map(|edge| along(edge, point) / determinant)
            }
        }
    }

    /// The interpolated value, over the point's w.
    fn over_w(&self, point: Point, value: impl Fn(&Vertex) -> f32) -> f64 {
        self.vertices.iter().zip(self.weights(point)).map(|(vertex, weight)| f64::from(value(vertex)) * weight).sum()
    }

    pub fn inverse_w(&self, point: Point) -> f64 {
        self.over_w(point, |_| 1.0)
    }

    pub fn colour(&self, point: Point) -> Texel {
        from_fn(|channel| self.over_w(point, |vertex| vertex.colour[channel]) / self.inverse_w(point))
    }

    pub fn colour_without_perspective(&self, point: Point) -> Texel {
        from_fn(|channel| self.over_w(point, |vertex| vertex.colour[channel] * vertex.position[3]))
    }

    pub fn point_coordinate(&self, point: Point) -> Point {
        from_fn(|axis| 0.5 + (point[axis] - self.place(0)[axis]) / f64::from(self.vertices[0].point_size))
    }

    pub fn depth(&self, point: Point) -> f64 {
        let [near, far] = [self.viewport.min_depth, self.viewport.max_depth].map(f64::from);
        near + (far - near) * self.over_w(point, |vertex| vertex.position[2])
    }

    /// Whether every device finds the same depth, at every point.
    pub fn is_level(&self) -> bool {
        self.vertices.iter().all(|vertex| vertex.position[2..] == [self.vertices[0].position[2], 1.0])
    }

    /// The corners, if they are on the grid and no device clips them. Then ties follow the top-left rule.
    fn on_grid(&self) -> Option<[[f64; 3]; 3]> {
        let is_inside = |&Vertex { position: [x, y, z, w], distances, .. }: &Vertex| {
            x.abs() <= w && y.abs() <= w && (0.0..=w).contains(&z) && distances[0].min(distances[1]) >= 0.0
        };
        let places = [0, 1, 2].map(|vertex| self.place(vertex).map(|value| value * 16.0));
        let is_snapped = places.as_flattened().iter().all(|value| (value - value.round()).abs() < 0.005);
        (is_snapped && self.vertices.iter().all(is_inside))
            .then(|| places.map(|[x, y]| [x.round() / 16.0, y.round() / 16.0, 1.0]))
    }

    fn survives_clipping(&self, point: Point) -> Verdict {
        let depth = |point| if self.clips_depth { self.over_w(point, |vertex| vertex.position[2]) } else { 0.5 };
        let in_depth = self
            .around(point, |point| depth(point) >= -1e-9)
            .min(self.around(point, |point| depth(point) <= 1.0 + 1e-9));
        let inside =
            |plane: usize| self.around(point, |point| self.over_w(point, |vertex| vertex.distances[plane]) >= 0.0);
        (0..2).map(inside).fold(in_depth, Verdict::min)
    }

    /// Whether `holds` is so wherever a device may take the point to be.
    fn around(&self, point: Point, holds: impl Fn(Point) -> bool) -> Verdict {
        match nudged(point, self.slack()).into_iter().filter(|&point| holds(point)).count() {
            0 => Verdict::No,
            4 => Verdict::Yes,
            _ => Verdict::Maybe,
        }
    }

    pub fn covers(&self, point: Point) -> Verdict {
        let shape = match self.corners.len() {
            1 => {
                self.around(point, |point| self.point_coordinate(point).iter().all(|share| (0.0..1.0).contains(share)))
            }
            2 => self.line_covers(point),
            _ => match self.on_grid() {
                Some(corners) => return Verdict::of(exactly_covers(&corners, point)),
                None => self.triangle_covers(point),
            },
        };
        if shape == Verdict::No { shape } else { shape.min(self.survives_clipping(point)) }
    }

    fn triangle_covers(&self, point: Point) -> Verdict {
        let vk::Viewport { x, y, width, height, .. } = self.viewport;
        let within = |value: f64, start: f32, length: f32| {
            (0.0..1.0).contains(&((value - f64::from(start)) / f64::from(length)))
        };
        let in_view = self.around(point, |point| within(point[0], x, width) && within(point[1], y, height));
        (0..3).map(|edge| self.around(point, |point| self.weights(point)[edge] > 0.0)).fold(in_view, Verdict::min)
    }

    /// A line may be a rectangle or the thinner parallelogram, and may end in several ways.
    fn line_covers(&self, point: Point) -> Verdict {
        let ([distance, beside, length], half) = (self.beside_line(point), self.line_width / 2.0);
        let major = (0..2).map(|axis| (self.place(1)[axis] - self.place(0)[axis]).abs()).fold(0.0, f64::max) / length;
        let ends =
            Verdict::positive(distance.min(length - distance), 1.0 + half * (1.0 - major * major).max(0.0).sqrt());
        let sides = Verdict::positive(half * (1.0 + major) / 2.0 - beside, half * (1.0 - major) / 2.0 + SLACK);
        ends.min(sides)
    }
}

fn exactly_covers(corners: &[[f64; 3]], point: Point) -> bool {
    let (edges, determinant) = edges(corners);
    let inward = edges.map(|edge| edge.map(|term| term * determinant.signum()));
    determinant != 0.0 && inward.iter().all(|&edge| (along(edge, point), edge[0], edge[1]) > (0.0, 0.0, 0.0))
}

pub fn nudged([x, y]: Point, by: f64) -> [Point; 4] {
    [[x - by, y - by], [x + by, y - by], [x - by, y + by], [x + by, y + by]]
}
