//! The meshes and textures that scenes share.

use std::f32::consts::TAU;

use fastrand::Rng;
use glam::{Mat4, Quat, Vec2, Vec3, vec3};
use scoria_harness::graphics::{Graphics, State, Stream};
use scoria_harness::vk::{self, Format};
use zerocopy::{Immutable, IntoBytes};

use super::shader;

#[derive(Clone, Copy, IntoBytes, Immutable)]
#[repr(C)]
pub struct Vertex {
    position: [f32; 3],
    normal: [i8; 4],
    uv: [f32; 2],
}

pub type Mesh = (Vec<Vertex>, Vec<u32>);

pub fn vertex_stream() -> Stream {
    let attributes = [(Format::R32G32B32_SFLOAT, 0), (Format::R8G8B8A8_SNORM, 12), (Format::R32G32_SFLOAT, 16)];
    Stream::per_vertex(size_of::<Vertex>(), &attributes)
}

/// Opaque meshes, placed by their push constants.
pub fn solid(fragment: Vec<u32>) -> Graphics {
    let state = State::default().cull(vk::CullModeFlags::BACK).depth(vk::CompareOp::LESS);
    Graphics::new(shader!("object".vert), Some(fragment), &[vertex_stream()], state)
}

/// One triangle over the whole target.
pub fn full_screen(fragment: Vec<u32>) -> Graphics {
    Graphics::new(shader!("screen".vert), Some(fragment), &[], State::default())
}

/// A grid over the unit square, with two triangles in each cell. Its texture repeats `repeats` times.
pub fn surface([columns, rows]: [u32; 2], repeats: [f32; 2], point: impl Fn(f32, f32) -> Vec3) -> Mesh {
    const STEP: f32 = 1e-3;
    let vertex = |index: u32| {
        let (u, v) = ((index % (columns + 1)) as f32 / columns as f32, (index / (columns + 1)) as f32 / rows as f32);
        let normal = (point(u + STEP, v) - point(u - STEP, v)).cross(point(u, v + STEP) - point(u, v - STEP));
        let normal = normal.normalize_or(Vec3::Y).extend(0.0).to_array().map(|value| (value * 127.0).round() as i8);
        Vertex { position: point(u, v).into(), normal, uv: [u * repeats[0], v * repeats[1]] }
    };
    let corners = (0..columns * rows).map(|cell| cell + cell / columns);
    let indices = corners.flat_map(|at| [at, at + 1, at + columns + 1, at + 1, at + columns + 2, at + columns + 1]);
    ((0..(columns + 1) * (rows + 1)).map(vertex).collect(), indices.collect())
}

pub fn ground(side: f32, repeats: f32) -> Mesh {
    surface([8, 8], [repeats; 2], |u, v| vec3(u - 0.5, 0.0, 0.5 - v) * side)
}

pub fn torus(cells: [u32; 2]) -> Mesh {
    surface(cells, [3.0, 1.0], |u, v| {
        let section = Vec2::from_angle(v * TAU) * 0.3;
        Quat::from_rotation_z(u * TAU) * vec3(0.7 + section.x, 0.0, section.y)
    })
}

pub fn cube() -> Mesh {
    let (mut vertices, mut indices) = Mesh::default();
    for facing in [Vec3::X, Vec3::Y, Vec3::Z, Vec3::NEG_X, Vec3::NEG_Y, Vec3::NEG_Z] {
        let turn = Quat::from_rotation_arc(Vec3::Z, facing);
        let face = surface([1, 1], [1.0; 2], |u, v| turn * vec3(u - 0.5, v - 0.5, 0.5) * 1.2);
        indices.extend(face.1.iter().map(|index| index + vertices.len() as u32));
        vertices.extend(face.0);
    }
    (vertices, indices)
}

pub fn any_colour(random: &mut Rng) -> [f32; 4] {
    let hue = random.f32();
    let [red, green, blue] = [0.0, 1.0, 2.0].map(|third| 0.6 + 0.4 * ((hue + third / 3.0) * TAU).cos());
    [red, green, blue, 1.0]
}

/// Places for things of about `scale`, above a square of the ground.
pub fn scatter(count: usize, side: f32, scale: f32) -> Vec<(Mat4, [f32; 4])> {
    let mut random = Rng::with_seed(1);
    let place = |_| {
        let [x, y, z, pitch, yaw] = [(); 5].map(|()| random.f32());
        let turn = Quat::from_rotation_y(yaw * TAU) * Quat::from_rotation_x(pitch * TAU);
        let at = vec3((x - 0.5) * side, scale + 2.0 * y, (z - 0.5) * side);
        (Mat4::from_scale_rotation_translation(Vec3::splat(scale), turn, at), any_colour(&mut random))
    };
    (0..count).map(place).collect()
}

/// From zero to one, smooth, and periodic in the unit square.
pub fn grain(u: f32, v: f32, frequency: f32) -> f32 {
    let wave = |x: f32, y: f32| ((x * u + y * v) * frequency * TAU + 2.0 * ((y * u - x * v) * TAU).sin()).sin();
    0.5 + (wave(1.0, 2.0) + wave(3.0, -1.0) + wave(-2.0, 5.0)) / 6.0
}

pub fn bricks(rows: f32) -> impl Fn(f32, f32) -> [f32; 4] {
    move |u, v| {
        let (row, across) = (v * rows, u * rows / 2.0 + (v * rows).floor() / 2.0);
        let from_edge = (0.5 - (row.fract() - 0.5).abs()).min(1.0 - (2.0 * across.fract() - 1.0).abs());
        let shade = (0.55 + 0.45 * (from_edge * 8.0).min(1.0)) * (0.8 + 0.2 * grain(u, v, 6.0));
        [shade, shade * 0.9, shade * 0.8, 1.0]
    }
}
