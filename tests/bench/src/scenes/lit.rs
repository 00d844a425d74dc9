//! Scenes of meshes, in one pass.

use std::f32::consts::{FRAC_PI_2, TAU};

use fastrand::Rng;
use glam::{Mat4, Quat, Vec2, Vec3, vec3};
use scoria_bench::kernels::Size;
use scoria_harness::graphics::{self, Graphics, State, Stream};
use scoria_harness::rendering::{Pass, PassKind};
use scoria_harness::vk::{self, BlendFactor, Format};
use scoria_harness::{Gpu, target_info};

use super::assets::{bricks, cube, grain, ground, scatter, solid, surface, torus, vertex_stream};
use super::scene::{PLAIN, SKY, SRGB, Scene};
use super::shader;

const WHITE: [f32; 4] = [1.0; 4];

/// A corridor that fills the view, with a base texture and a finer one on every wall.
pub fn textures(gpu: &Gpu, size: Size) -> Scene<'_> {
    let mut scene = Scene::new(gpu, size, PLAIN, vec3(1.0, 0.5, 9.0));
    let pass = scene.forward_pass(PassKind::RenderPass);
    let base = scene.texture(Format::R8G8B8A8_UNORM, size.pick(256, 2048), bricks(8.0));
    let detail = scene.texture(Format::R8G8B8A8_UNORM, size.pick(64, 512), |u, v| [0.7 + 0.3 * grain(u, v, 1.0); 4]);
    let set = scene.set(&[base, detail]);
    let material = scene.material([pass, 0], solid(shader!("detailed".frag)), set);
    let wall = scene.mesh(&ground(160.0, 24.0));
    for quarter in 0..4 {
        let model = Mat4::from_rotation_z(quarter as f32 * FRAC_PI_2) * Mat4::from_translation(Vec3::NEG_Y * 3.0);
        scene.draw(material, wall).place(model, [1.0, 1.0 - 0.1 * quarter as f32, 0.8, 1.0]);
    }
    scene
}

/// A knot of a million triangles, lit in each pixel.
pub fn triangles(gpu: &Gpu, size: Size) -> Scene<'_> {
    let mut scene = Scene::new(gpu, size, PLAIN, vec3(0.0, 1.5, 6.5));
    let centre = |u: f32| {
        let section = Vec2::from_angle(5.0 * u * TAU);
        Quat::from_rotation_z(2.0 * u * TAU) * vec3(2.0 + 0.8 * section.x, 0.0, 0.8 * section.y) * vec3(1.6, 0.85, 1.0)
    };
    let knot = surface(size.pick([700, 20], [4000, 125]), [1.0; 2], |u, v| {
        let along = (centre(u + 1e-3) - centre(u - 1e-3)).normalize();
        centre(u) + Quat::from_axis_angle(along, -v * TAU) * along.cross(Vec3::Z).normalize() * 0.42
    });
    let (pass, set, knot) = (scene.forward_pass(PassKind::Dynamic), scene.set(&[]), scene.mesh(&knot));
    let material = scene.material([pass, 0], solid(shader!("plain".frag)), set);
    scene.draw(material, knot).place(Mat4::IDENTITY, [0.9, 0.5, 0.2, 1.0]);
    scene
}

/// One draw of sheets of two million triangles, each over the whole target and over the sheet before.
pub fn sheets(gpu: &Gpu, millions: u32) -> Scene<'_> {
    let mut scene = Scene::new(gpu, Size::Large, PLAIN, vec3(0.0, 0.0, 9.0));
    let ripple = |u: f32, v: f32| vec3((u - 0.5) * 16.0, (v - 0.5) * 9.0, 0.4 * grain(u, v, 1.0));
    let (vertices, indices) = surface([1250, 800], [1.0; 2], ripple);
    let mesh = scene.mesh(&(vertices, indices.repeat(millions as usize / 2)));
    let (pass, set, mut graphics) =
        (scene.forward_pass(PassKind::Dynamic), scene.set(&[]), solid(shader!("plain".frag)));
    graphics.state = graphics.state.depth(vk::CompareOp::LESS_OR_EQUAL);
    let material = scene.material([pass, 0], graphics, set);
    scene.draw(material, mesh).place(Mat4::IDENTITY, [0.3, 0.8, 0.5, 1.0]);
    scene
}

/// Draws the ground, and tori and cubes above it.
pub fn yard(scene: &mut Scene<'_>, size: Size, materials: &[usize]) {
    let floor = scene.mesh(&ground(60.0, 12.0));
    let shapes = [torus(size.pick([12, 6], [48, 24])), cube()].map(|shape| scene.mesh(&shape));
    for &material in materials {
        for (index, (model, colour)) in scatter(80, 18.0, 0.9).into_iter().enumerate() {
            scene.draw(material, shapes[index / 50]).place(model, colour);
        }
        scene.draw(material, floor).place(Mat4::IDENTITY, WHITE);
    }
}

pub const OVER_THE_YARD: Vec3 = vec3(3.0, 7.0, 13.0);

/// The yard, with four samples and a resolve.
pub fn multisampling(gpu: &Gpu, size: Size) -> Scene<'_> {
    let (mut scene, four) = (Scene::new(gpu, size, PLAIN, OVER_THE_YARD), vk::SampleCountFlags::TYPE_4);
    let samples =
        scene.image(target_info(PLAIN, scene.size).usage(vk::ImageUsageFlags::COLOR_ATTACHMENT).samples(four));
    let depth = scene.depth(Format::D32_SFLOAT, four);
    let attachments = vec![scene.get(samples).cleared(SKY).transient(), depth, scene.target.overwritten()];
    let pass = scene.pass(PassKind::RenderPass, Pass::over(attachments));
    let texture = scene.texture(Format::R8G8B8A8_UNORM, size.pick(64, 512), bricks(4.0));
    let set = scene.set(&[texture]);
    let material = scene.material([pass, 0], solid(shader!("textured".frag)), set);
    yard(&mut scene, size, &[material]);
    scene
}

/// Thousands of little things, in no order: each draw has its own push constants, and most change other state.
pub fn draws(gpu: &Gpu, size: Size) -> Scene<'_> {
    let mut scene = Scene::new(gpu, size, PLAIN, vec3(0.0, 16.0, 17.0));
    let pass = scene.forward_pass(PassKind::Dynamic);
    let sets = Vec::from_iter((1..=8).map(|rows| {
        let texture = scene.texture(Format::R8G8B8A8_UNORM, 32, bricks(rows as f32 / 2.0));
        scene.set(&[texture])
    }));
    let (mut glass, mut two_sided) = (solid(shader!("plain".frag)), solid(shader!("textured".frag)));
    glass.state = glass.state.blend(graphics::blend(BlendFactor::SRC_ALPHA, BlendFactor::ONE_MINUS_SRC_ALPHA));
    two_sided.state = two_sided.state.cull(vk::CullModeFlags::NONE);
    let materials = [solid(shader!("plain".frag)), solid(shader!("textured".frag)), glass, two_sided];
    let materials = materials.map(|graphics| scene.material([pass, 0], graphics, sets[0]));
    let shapes = [cube(), torus([6, 4])].map(|shape| scene.mesh(&shape));
    let mut random = Rng::with_seed(2);
    for (model, [red, green, blue, _]) in scatter(size.pick(250, 5000), 28.0, size.pick(0.6, 0.2)) {
        let (material, shape) = (random.usize(..materials.len()), random.usize(..shapes.len()));
        let colour = [red, green, blue, if material == 2 { 0.6 } else { 1.0 }];
        scene.draw(materials[material], shapes[shape]).place(model, colour).set = sets[random.usize(..sets.len())];
    }
    scene
}

/// A meadow of instanced cards, cut out by their texture's alpha.
pub fn foliage(gpu: &Gpu, size: Size) -> Scene<'_> {
    let mut scene = Scene::new(gpu, size, SRGB, vec3(0.0, 5.0, 12.0));
    let pass = scene.forward_pass(PassKind::Dynamic);
    let leaf = scene.texture(Format::R8G8B8A8_SRGB, size.pick(64, 256), |u, v| {
        let inside = (v * TAU / 2.0).sin() * (0.4 + 0.06 * (v * 5.0 * TAU).sin()) - (u - 0.5).abs();
        [0.3 + 0.3 * v, 0.6 + 0.3 * grain(u, v, 1.0), 0.25, (0.5 + inside * 6.0).clamp(0.0, 1.0)]
    });
    let set = scene.set(&[leaf]);
    let streams = [vertex_stream(), Stream::per_instance(16, &[(Format::R32G32B32A32_SFLOAT, 0)])];
    let state = State::default().depth(vk::CompareOp::LESS);
    let graphics = Graphics::new(shader!("card".vert), Some(shader!("cutout".frag)), &streams, state);
    let (cards, soil) =
        (scene.material([pass, 0], graphics, set), scene.material([pass, 0], solid(shader!("plain".frag)), set));
    let scale = size.pick(2.0, 0.7);
    let card = scene.mesh(&surface([1, 2], [1.0; 2], |u, v| vec3(0.6 * (u - 0.5), v, -0.4 * v * v) * scale));
    let mut random = Rng::with_seed(3);
    let places = Vec::from_iter((0..size.pick(1500, 20_000)).map(|_| {
        let [x, z, turn, shade] = [(); 4].map(|()| random.f32());
        [(x - 0.5) * 40.0, (z - 0.75) * 34.0, turn * TAU, 0.6 + 0.4 * shade]
    }));
    scene.instances(card, &places);
    scene.draw(cards, card).instances = places.len() as u32;
    let floor = scene.mesh(&ground(120.0, 1.0));
    scene.draw(soil, floor).place(Mat4::IDENTITY, [0.12, 0.09, 0.04, 1.0]);
    scene
}
