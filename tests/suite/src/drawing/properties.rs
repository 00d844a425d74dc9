//! What must hold of any mesh: no gaps or overlaps, no harm from wild positions, and one picture at any thread count.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use scoria_harness::Gpu;
use scoria_harness::graphics::{State, blend};
use scoria_harness::vk::{self, BlendFactor, CompareOp, PrimitiveTopology as Topology};

use super::geometry::translucent;
use super::shaders::Shading;
use super::shapes::{SIZE, Vertex, any_vertices, specks, triangles};
use super::trial::{Draw, Trial};
use super::{DEPTH_STENCIL, add_case, add_cases};
use crate::case::Cases;

/// A place in the window in sixteenths of a pixel, times w; and w. Integers keep a mesh's own geometry exact.
type Ray = [i64; 3];

const MESH_SIZE: [u32; 2] = [77, 70];
const SIXTEENTHS: [i64; 2] = [16 * MESH_SIZE[0] as i64, 16 * MESH_SIZE[1] as i64];

pub fn add(cases: &mut Cases) {
    add_cases!(cases => watertight, watertight_with_huge_triangles, watertight_around_the_eye, wild_positions);
    add_case(cases, "same_at_any_thread_count", same_at_any_thread_count).scoria_only().at_each_thread_count();
}

fn additive() -> State {
    State::default().blend(blend(BlendFactor::ONE, BlendFactor::ONE))
}

struct Mesh {
    rays: Vec<Ray>,
    triangles: Vec<[usize; 3]>,
}

fn determinant(rays: [Ray; 3]) -> i128 {
    let [a, b, c] = rays.map(|ray| ray.map(i128::from));
    (0..3).map(|i| a[i] * (b[(i + 1) % 3] * c[(i + 2) % 3] - b[(i + 2) % 3] * c[(i + 1) % 3])).sum()
}

impl Mesh {
    /// Two triangles that reach this far beyond the target.
    fn sheet(margin: i64) -> Self {
        let ([right, bottom], start) = (SIXTEENTHS.map(|length| length + margin), -margin);
        let rays = vec![[start, start, 1], [right, start, 1], [start, bottom, 1], [right, bottom, 1]];
        Self { rays, triangles: vec![[0, 1, 2], [2, 1, 3]] }
    }

    /// Splits each triangle that holds the ray, so that no vertex ever lies within another triangle's edge.
    fn insert(&mut self, ray: Ray) {
        let new = self.rays.len();
        self.rays.push(ray);
        let area = |triangle: &[usize; 3]| determinant(triangle.map(|corner| self.rays[corner]));
        let split = |&[a, b, c]: &[usize; 3]| {
            let parts = [[new, b, c], [a, new, c], [a, b, new]];
            let holds =
                parts.iter().all(|part| area(part) >= 0) && parts.iter().filter(|part| area(part) > 0).count() > 1;
            if holds { parts.into_iter().filter(|part| area(part) > 0).collect() } else { vec![[a, b, c]] }
        };
        self.triangles = self.triangles.iter().flat_map(split).collect();
    }

    /// Adds vertices on samples, anywhere, and right beside the middle of an edge, which makes slivers.
    fn refined(mut self, count: usize) -> Self {
        for _ in 0..count {
            let [x, y] = SIXTEENTHS.map(|length| fastrand::i64(1..length));
            let [a, b, _] = self.triangles[fastrand::usize(..self.triangles.len())].map(|corner| self.rays[corner]);
            let beside = |axis: usize| (a[axis] + b[axis]) / 2 + fastrand::i64(-1..=1);
            self.insert(match fastrand::u8(..4) {
                0 => [x / 16 * 16 + 8, y / 16 * 16 + 8, 1],
                1 => [x / 16 * 16 + 6, y / 16 * 16 + 2, 1],
                2 => [x, y, 1],
                _ => [beside(0), beside(1), (a[2] + b[2]) / 2],
            });
        }
        self
    }

    /// How many triangles of each facing cover each sample, with one sample and with four.
    fn counts(&self, gpu: &Gpu, depth: fn(f32) -> f32) -> Vec<[u8; 2]> {
        let vertex = |&[x, y, w]: &Ray| {
            let clip = |value: i64, axis: usize| (2.0 * value as f64 / SIXTEENTHS[axis] as f64 - w as f64) as f32;
            let scale = f32::from(fastrand::u8(1..4)).exp2();
            Vertex::new([scale * clip(x, 0), scale * clip(y, 1), depth(scale * w as f32), scale * w as f32])
        };
        let vertices = Vec::from_iter(self.rays.iter().map(vertex));
        let indices = Vec::from_iter(self.triangles.as_flattened().iter().map(|&corner| corner as u32));
        let shading = Shading { body: "result = vec4(!gl_FrontFacing, gl_FrontFacing, 0, 0) / 255;", ..Shading::FLAT };
        let draws =
            [Draw { indices: Some((indices, vk::IndexType::UINT16)), ..Draw::new(additive(), vertices).with(shading) }];
        let trial = Trial { size: MESH_SIZE, ..Trial::default() };
        let samples =
            [trial.clone(), trial.multisampled()].map(|trial| trial.draw_on_black(gpu, &draws).planes.swap_remove(0));
        samples.concat().chunks(4).map(|sample| [sample[0], sample[1]]).collect()
    }
}

#[track_caller]
fn assert_each(counts: &[[u8; 2]], is_right: fn([u8; 2]) -> bool) {
    let wrong = Vec::from_iter((0..).zip(counts).filter(|(_, count)| !is_right(**count)));
    assert!(
        wrong.is_empty(),
        "{} samples are not covered once; at these places, by facing: {:?}",
        wrong.len(),
        &wrong[..wrong.len().min(9)]
    );
}

/// Snapping a clipped sliver may turn it over. It then lies on two neighbours, and takes back what one of them adds.
fn is_once_on_balance([forward, turned]: [u8; 2]) -> bool {
    forward == turned + 1
}

fn watertight(gpu: &Gpu) {
    for count in [3, 40, 400] {
        assert_each(&Mesh::sheet(0).refined(count).counts(gpu, |w| w / 2.0), |count| count == [1, 0]);
    }
}

fn watertight_with_huge_triangles(gpu: &Gpu) {
    for pixels in [100, 5000, 70_000, 1_000_000] {
        assert_each(&Mesh::sheet(16 * pixels).refined(60).counts(gpu, |w| w / 2.0), is_once_on_balance);
    }
}

/// A closed surface around the eye fills the view, and many of its triangles cross w = 0.
fn watertight_around_the_eye(gpu: &Gpu) {
    for count in [0, 10, 80] {
        let any = |reach: i64| fastrand::i64(-reach..=reach);
        let [x, y] = SIXTEENTHS.map(|length| length / 2);
        // The corners of a tetrahedron, about the middle of the view.
        let corners = [[0, 0, 9], [0, 9, -3], [8, -5, -3], [-8, -5, -3]];
        let rays = corners.map(|[across, down, w]| [x * (across + w) + any(x), y * (down + w) + any(y), w]);
        let faces = [[0, 1, 2], [0, 2, 3], [0, 3, 1], [1, 3, 2]];
        let outward = |[a, b, c]: [usize; 3]| {
            if determinant([a, b, c].map(|corner| rays[corner])) > 0 { [a, b, c] } else { [b, a, c] }
        };
        let mut mesh = Mesh { rays: rays.into(), triangles: faces.map(outward).into() };
        (0..count).for_each(|_| mesh.insert([any(9 * x), any(9 * y), any(2)]));
        let mesh = mesh.refined(count);
        assert_each(&mesh.counts(gpu, |w| w - 0.01), is_once_on_balance);
    }
}

/// Wild primitives add nothing, wherever they fall. Those around them, in the same draw, are drawn as ever.
fn wild_positions(gpu: &Gpu) {
    let wild = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, f32::MIN];
    let draw = |(topology, corners, tame): (Topology, usize, usize)| {
        let mut vertices = Vec::new();
        for round in 0..60 {
            let mut primitive =
                Vec::from_iter(any_vertices(SIZE, corners).into_iter().map(|vertex| vertex.coloured([0.0; 4])));
            for _ in 0..=round / 20 {
                primitive[fastrand::usize(..corners)].position[fastrand::usize(..4)] = wild[round % wild.len()];
            }
            if round % 12 == 11 {
                primitive[0].position = [0.0; 4];
            }
            vertices.extend(primitive);
            vertices.extend(any_vertices(SIZE, corners * usize::from(round % (60 / tame) == 0)));
        }
        Draw::new(additive().topology(topology), vertices).with(Shading::FLAT)
    };
    let draws = [(Topology::TRIANGLE_LIST, 3, 4), (Topology::LINE_LIST, 2, 4), (Topology::POINT_LIST, 1, 30)].map(draw);
    Trial::default().check(gpu, &[&draws[..], &[Draw::new(State::default(), triangles(1))]].concat());
}

fn same_at_any_thread_count(gpu: &Gpu) {
    let size = [200, 150];
    let draw = |index| {
        let state = translucent().depth(if index % 2 == 0 { CompareOp::LESS } else { CompareOp::ALWAYS });
        Draw::new(state, [specks(size, 1500), any_vertices(size, 6)].concat())
    };
    let (trial, draws) = (Trial { size, ..Trial::with_depth(DEPTH_STENCIL) }, Vec::from_iter((0..4).map(draw)));
    for trial in [trial.clone(), trial.multisampled()] {
        let drawn = trial.draw_on_black(gpu, &draws);
        assert!(drawn.planes[0].iter().any(|&byte| byte != 0), "nothing was drawn");
        println!("{:x}", BuildHasherDefault::<DefaultHasher>::new().hash_one((drawn.planes, drawn.resolved)));
    }
}
