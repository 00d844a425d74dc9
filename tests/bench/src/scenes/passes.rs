//! Scenes in which one pass reads what another drew.

use scoria_bench::kernels::Size;
use scoria_harness::rendering::{Pass, PassKind, Subpass, UNUSED};
use scoria_harness::vk::{self, Format, ImageUsageFlags};
use scoria_harness::{Binding, Gpu, graphics::Graphics, target_info};

use super::assets::{bricks, full_screen, scatter, solid};
use super::lit::{OVER_THE_YARD, yard};
use super::scene::{PLAIN, SRGB, Scene};
use super::shader;
use crate::images::linear_sampler;

fn clamped() -> vk::SamplerCreateInfo<'static> {
    linear_sampler(vk::SamplerAddressMode::CLAMP_TO_EDGE).mipmap_mode(vk::SamplerMipmapMode::NEAREST).max_lod(0.0)
}

/// The yard's colours, normals and depths in one subpass, and 16 lights in the next.
pub fn deferred(gpu: &Gpu, size: Size) -> Scene<'_> {
    let mut scene = Scene::new(gpu, size, SRGB, OVER_THE_YARD);
    let [albedo, normal, depth] =
        [Format::R8G8B8A8_UNORM, Format::A2B10G10R10_UNORM_PACK32, Format::D32_SFLOAT].map(|format| {
            let info = target_info(format, scene.size);
            scene.image(info.usage(info.usage | ImageUsageFlags::INPUT_ATTACHMENT))
        });
    let attachments = vec![
        scene.get(albedo).cleared([0.0; 4]).transient(),
        scene.get(normal).cleared([0.0; 4]).transient(),
        scene.get(depth).cleared_depth(1.0, 0).transient(),
        scene.target.overwritten(),
    ];
    let subpasses = vec![Subpass::new(&[0, 1], 2), Subpass { inputs: vec![0, 1, 2], ..Subpass::new(&[3], UNUSED) }];
    let pass = scene.pass(PassKind::RenderPass, Pass { subpasses, ..Pass::over(attachments) });

    let texture = scene.texture(Format::R8G8B8A8_SRGB, size.pick(64, 512), bricks(4.0));
    let set = scene.set(&[texture]);
    let surfaces = scene.material([pass, 0], solid(shader!("surface".frag)), set);
    yard(&mut scene, size, &[surfaces]);

    let lights = scatter(16, 22.0, 3.0).into_iter().flat_map(|(model, colour)| [model.w_axis.to_array(), colour]);
    let mut bindings = [albedo, normal, depth].map(|image| scene.view(image).input()).to_vec();
    bindings.push(scene.uniforms(Vec::from_iter(lights).as_flattened()));
    let set = scene.set(&bindings);
    let lighting = scene.material([pass, 1], full_screen(shader!("lights".frag)), set);
    scene.draw(lighting, None);
    scene
}

/// The yard's depth from the sun, then the yard with nine filtered comparisons in each pixel.
pub fn shadows(gpu: &Gpu, size: Size) -> Scene<'_> {
    let mut scene = Scene::new(gpu, size, SRGB, OVER_THE_YARD);
    let map = scene.image(target_info(Format::D32_SFLOAT, [size.pick(256, 2048); 2]));
    let from_sun = scene.pass(PassKind::Dynamic, Pass::over(vec![scene.get(map).cleared_depth(1.0, 0)]));
    let mut depth_only = Graphics { vertex: shader!("caster".vert), fragment: None, ..solid(Vec::new()) };
    depth_only.streams[0].attributes.truncate(1);
    depth_only.state.raster =
        depth_only.state.raster.depth_bias_enable(true).depth_bias_slope_factor(3.0).depth_bias_constant_factor(4000.0);
    let set = scene.set(&[]);
    let casters = scene.material([from_sun, 0], depth_only, set);

    let pass = scene.forward_pass(PassKind::Dynamic);
    let texture = scene.texture(Format::R8G8B8A8_SRGB, size.pick(64, 512), bricks(4.0));
    let border = clamped()
        .address_mode_u(vk::SamplerAddressMode::CLAMP_TO_BORDER)
        .address_mode_v(vk::SamplerAddressMode::CLAMP_TO_BORDER);
    let comparing = border.border_color(vk::BorderColor::FLOAT_OPAQUE_WHITE).compare_enable(true);
    let map = scene.sampled(map, comparing.compare_op(vk::CompareOp::LESS_OR_EQUAL));
    let set = scene.set(&[texture, map]);
    let receivers = scene.material([pass, 0], solid(shader!("shadowed".frag)), set);
    yard(&mut scene, size, &[casters, receivers]);
    scene
}

/// The yard in half floats; its bright parts blurred at half the size; and the sum, mapped to the screen's range.
pub fn bloom(gpu: &Gpu, size: Size) -> Scene<'_> {
    const HALVES: Format = Format::R16G16B16A16_SFLOAT;
    let mut scene = Scene::new(gpu, size, PLAIN, OVER_THE_YARD);
    let (bright, depth) =
        (scene.image(target_info(HALVES, scene.size)), scene.depth(Format::D32_SFLOAT, vk::SampleCountFlags::TYPE_1));
    let pass = scene.pass(PassKind::Dynamic, Pass::over(vec![scene.get(bright).cleared([0.1, 0.2, 0.4, 1.0]), depth]));
    let set = scene.set(&[]);
    let material = scene.material([pass, 0], solid(shader!("plain".frag)), set);
    yard(&mut scene, size, &[material]);

    let original = scene.sampled(bright, clamped());
    let half = scene.size.map(|length| length / 2);
    let mut blur = |source: Binding, step: [f32; 2], threshold: f32| {
        let blurred = scene.image(target_info(HALVES, half));
        let pass = scene.pass(PassKind::Dynamic, Pass::over(vec![scene.get(blurred).overwritten()]));
        let set = scene.set(&[source]);
        let material = scene.material([pass, 0], full_screen(shader!("blur".frag)), set);
        scene
            .draw(material, None)
            .place(glam::Mat4::IDENTITY, [step[0] / half[0] as f32, step[1] / half[1] as f32, threshold, 0.0]);
        scene.sampled(blurred, clamped())
    };
    let across = blur(original.clone(), [1.0, 0.0], 0.7);
    let glow = blur(across, [0.0, 1.0], 0.0);
    let (pass, set) =
        (scene.pass(PassKind::Dynamic, Pass::over(vec![scene.target.overwritten()])), scene.set(&[original, glow]));
    let material = scene.material([pass, 0], full_screen(shader!("tone".frag)), set);
    scene.draw(material, None);
    scene
}
