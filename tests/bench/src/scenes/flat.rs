//! Scenes in two dimensions.

use std::f32::consts::TAU;

use fastrand::Rng;
use glam::{Mat4, Quat, Vec2, Vec3, vec3};
use scoria_bench::kernels::Size;
use scoria_harness::Gpu;
use scoria_harness::graphics::{Blend, Graphics, State, Stream, blend};
use scoria_harness::rendering::{Pass, PassKind};
use scoria_harness::vk::{self, BlendFactor, CompareOp, Format, StencilOp};
use zerocopy::{Immutable, IntoBytes};

use super::assets::{any_colour, full_screen};
use super::scene::{PLAIN, Scene};
use super::shader;

pub const PAPER: [f32; 4] = [0.1, 0.1, 0.15, 1.0];

fn outline_stream() -> Stream {
    Stream::per_vertex(8, &[(Format::R32G32_SFLOAT, 0)])
}

fn square() -> (Vec<[f32; 2]>, Vec<u32>) {
    (vec![[-1.0, -1.0], [1.0, -1.0], [-1.0, 1.0], [1.0, 1.0]], vec![0, 1, 2, 2, 1, 3])
}

fn premultiplied() -> Blend {
    blend(BlendFactor::ONE, BlendFactor::ONE_MINUS_SRC_ALPHA)
}

#[derive(IntoBytes, Immutable)]
#[repr(C)]
pub struct Sprite {
    pub centre_size_and_turn: [f32; 4],
    pub colour: [u8; 4],
}

pub fn sprites() -> Vec<Sprite> {
    let mut random = Rng::with_seed(4);
    Vec::from_iter((0..400).map(|_| {
        let [x, y, radius, turn] = [(); 4].map(|()| random.f32());
        let colour = any_colour(&mut random).map(|value| (value * 160.0) as u8);
        Sprite { centre_size_and_turn: [2.0 * x - 1.0, 2.0 * y - 1.0, 0.15 + 0.26 * radius, turn * TAU], colour }
    }))
}

/// 400 soft, translucent sprites, about 16 deep.
pub fn overdraw(gpu: &Gpu, size: Size) -> Scene<'_> {
    let mut scene = Scene::new(gpu, size, PLAIN, Vec3::Z);
    let (pass, set) = (scene.pass(PassKind::Dynamic, Pass::over(vec![scene.target.cleared(PAPER)])), scene.set(&[]));
    let attributes = [(Format::R32G32B32A32_SFLOAT, 0), (Format::R8G8B8A8_UNORM, 16)];
    let streams = [outline_stream(), Stream::per_instance(size_of::<Sprite>(), &attributes)];
    let state = State::default().blend(premultiplied());
    let graphics = Graphics::new(shader!("sprite".vert), Some(shader!("sprite".frag)), &streams, state);
    let (material, mesh) = (scene.material([pass, 0], graphics, set), scene.mesh(&square()));
    let sprites = sprites();
    scene.instances(mesh, &sprites);
    scene.draw(material, mesh).instances = sprites.len() as u32;
    scene
}

/// Layers of noise that warp each other, in every pixel.
pub fn maths(gpu: &Gpu, size: Size) -> Scene<'_> {
    let mut scene = Scene::new(gpu, size, PLAIN, Vec3::Z);
    let (pass, set) = (scene.pass(PassKind::Dynamic, Pass::over(vec![scene.target.overwritten()])), scene.set(&[]));
    let material = scene.material([pass, 0], full_screen(shader!("marble".frag)), set);
    scene.draw(material, None);
    scene
}

/// Vector graphics. Each path's winding is counted in the stencil, within a clip path, and then covered.
pub fn stencil_clips(gpu: &Gpu, size: Size) -> Scene<'_> {
    const CLIP: u32 = 0x80;
    const WINDING: u32 = 0x7f;
    let mut scene = Scene::new(gpu, size, PLAIN, Vec3::Z);
    let stencil = scene.depth(Format::D32_SFLOAT_S8_UINT, vk::SampleCountFlags::TYPE_1);
    let (pass, set) =
        (scene.pass(PassKind::RenderPass, Pass::over(vec![scene.target.cleared(PAPER), stencil])), scene.set(&[]));
    let mut material =
        |compare_op, [compare_mask, write_mask, reference]: [u32; 3], [front, back]: [StencilOp; 2], blend| {
            let face = vk::StencilOpState { compare_op, compare_mask, write_mask, reference, ..Default::default() };
            let state = State::default().stencil(face.pass_op(front), face.pass_op(back)).blend(blend);
            let graphics =
                Graphics::new(shader!("path".vert), Some(shader!("gradient".frag)), &[outline_stream()], state);
            scene.material([pass, 0], graphics, set)
        };
    let (unseen, up_and_down) = (Blend::default(), [StencilOp::INCREMENT_AND_WRAP, StencilOp::DECREMENT_AND_WRAP]);
    let toggle_clip = material(CompareOp::ALWAYS, [0, CLIP, 0], [StencilOp::INVERT; 2], unseen);
    let wind = material(CompareOp::EQUAL, [CLIP, WINDING, CLIP], up_and_down, unseen);
    let cover = material(CompareOp::NOT_EQUAL, [WINDING, WINDING, 0], [StencilOp::ZERO; 2], premultiplied());

    // Each is a fan from its first point, so its triangles are long and overlap.
    let points = size.pick(24, 96);
    let mut path = |lobes: f32, depth: f32| {
        let angles = (0..points).map(|point| point as f32 / points as f32 * TAU);
        let outline =
            angles.map(|angle| (Vec2::from_angle(angle) * (1.0 - depth + depth * (lobes * angle).cos())).to_array());
        scene.mesh(&(outline.collect(), (2..points).flat_map(|point| [0, point - 1, point]).collect()))
    };
    let (clip, shapes) = (path(4.0, 0.08), [path(3.0, 0.3), path(5.0, 0.25), path(6.0, 0.2)]);
    let (bounds, mut random) = (scene.mesh(&square()), Rng::with_seed(5));
    let place = |at: Vec3, scale: f32, turn: f32| {
        Mat4::from_scale(vec3(9.0 / 16.0, 1.0, 1.0))
            * Mat4::from_scale_rotation_translation(Vec3::splat(scale), Quat::from_rotation_z(turn), at)
    };
    for panel in 0..6 {
        let centre = vec3((panel % 3) as f32 * 1.15 - 1.15, (panel / 3) as f32 - 0.5, 0.0);
        let frame = place(centre, 0.62, TAU / 8.0);
        scene.draw(toggle_clip, clip).place(frame, PAPER);
        for index in 0..size.pick(8, 40) {
            let [x, y, scale, turn] = [(); 4].map(|()| random.f32());
            let model = place(centre + vec3(x - 0.5, y - 0.5, 0.0), 0.1 + 0.25 * scale, turn * TAU);
            scene.draw(wind, shapes[index % shapes.len()]).place(model, PAPER);
            scene.draw(cover, bounds).place(model, any_colour(&mut random));
        }
        scene.draw(toggle_clip, clip).place(frame, PAPER);
    }
    scene
}
