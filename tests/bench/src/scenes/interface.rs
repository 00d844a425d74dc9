//! Windows full of text, drawn as immediate-mode toolkits do: one atlas, one pipeline, and a scissor for each window.

use fastrand::Rng;
use glam::Vec3;
use noto_sans_mono_bitmap::{FontWeight, RasterHeight, get_raster, get_raster_width};
use scoria_bench::kernels::Size;
use scoria_harness::graphics::{Graphics, State, Stream, blend};
use scoria_harness::rendering::{Pass, PassKind, rectangle};
use scoria_harness::vk::{self, BlendFactor, Format};
use scoria_harness::{Gpu, image_info};
use zerocopy::{Immutable, IntoBytes};

use super::assets::any_colour;
use super::scene::{PLAIN, Scene};
use super::shader;
use crate::images::linear_sampler;

const CELL: u32 = 16;
const ATLAS: [u32; 2] = [16 * CELL, 8 * CELL];
const ADVANCE: u32 = get_raster_width(FontWeight::Regular, RasterHeight::Size16) as u32;
const WORDS: &str =
    "Render target 1920x1080; filter=linear [x] vsync {alpha: 0.75} Quick brown foxes jump over lazy dogs. ";

#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct Vertex {
    position: [f32; 2],
    uv: [f32; 2],
    colour: [u8; 4],
}

#[derive(Default)]
struct Quads((Vec<Vertex>, Vec<u32>));

impl Quads {
    fn add(&mut self, at: [u32; 2], size: [u32; 2], texel: [u32; 2], texels: [u32; 2], colour: [u8; 4]) {
        let (vertices, indices) = &mut self.0;
        indices.extend([0, 1, 2, 2, 1, 3].map(|corner| corner + vertices.len() as u32));
        vertices.extend([[0, 0], [1, 0], [0, 1], [1, 1]].map(|corner| Vertex {
            position: [0, 1].map(|axis| (at[axis] + corner[axis] * size[axis]) as f32),
            uv: [0, 1].map(|axis| (texel[axis] + corner[axis] * texels[axis]) as f32 / ATLAS[axis] as f32),
            colour,
        }));
    }

    fn fill(&mut self, at: [u32; 2], size: [u32; 2], colour: [u8; 4]) {
        self.add(at, size, [CELL / 2; 2], [0; 2], colour);
    }

    fn text(&mut self, [x, y]: [u32; 2], text: impl Iterator<Item = u8>, colour: [u8; 4]) {
        for (column, code) in (0..).zip(text.map(u32::from)).filter(|&(_, code)| code != u32::from(b' ')) {
            self.add(
                [x + column * ADVANCE, y],
                [ADVANCE, CELL],
                [code % 16 * CELL, code / 16 * CELL],
                [ADVANCE, CELL],
                colour,
            );
        }
    }

    fn count(&self) -> u32 {
        self.0.1.len() as u32
    }
}

/// White, with ASCII in its alpha. The first cell is solid.
fn atlas() -> Vec<[u8; 4]> {
    let coverage = |x: u32, y: u32| match (y / CELL * 16 + x / CELL) as u8 {
        0 => Some(u8::MAX),
        code => {
            let glyph = get_raster(code.into(), FontWeight::Regular, RasterHeight::Size16)?;
            glyph.pixel((x % CELL) as usize, (y % CELL) as usize)
        }
    };
    (0..ATLAS[0] * ATLAS[1]).map(|at| [255, 255, 255, coverage(at % ATLAS[0], at / ATLAS[0]).unwrap_or(0)]).collect()
}

pub fn interface(gpu: &Gpu, size: Size) -> Scene<'_> {
    let mut scene = Scene::new(gpu, size, PLAIN, Vec3::Z);
    let pass = scene.pass(PassKind::RenderPass, Pass::over(vec![scene.target.cleared([0.2, 0.3, 0.35, 1.0])]));
    let font = scene.image(image_info(Format::R8G8B8A8_UNORM, [ATLAS[0], ATLAS[1], 1]));
    scene.get(font).write(scene.get(font).region(0), &atlas());
    let font = scene.sampled(font, linear_sampler(vk::SamplerAddressMode::CLAMP_TO_EDGE));
    let set = scene.set(&[font]);
    let attributes = [(Format::R32G32_SFLOAT, 0), (Format::R32G32_SFLOAT, 8), (Format::R8G8B8A8_UNORM, 16)];
    let over = blend(BlendFactor::SRC_ALPHA, BlendFactor::ONE_MINUS_SRC_ALPHA).src_alpha_blend_factor(BlendFactor::ONE);
    let (streams, state) = ([Stream::per_vertex(size_of::<Vertex>(), &attributes)], State::default().blend(over));
    let graphics = Graphics::new(shader!("widget".vert), Some(shader!("widget".frag)), &streams, state);
    let material = scene.material([pass, 0], graphics, set);

    let (mut quads, mut windows, mut random) = (Quads::default(), Vec::new(), Rng::with_seed(6));
    let extent @ [width, height] = size.pick([200, 120], [520, 400]);
    for _ in 0..size.pick(3, 16) {
        let (at @ [x, y], first) = ([0, 1].map(|axis| random.u32(..scene.size[axis] - extent[axis])), quads.count());
        quads.fill(at, extent, [20, 20, 26, 235]);
        quads.fill(at, [width, CELL + 4], [45, 80, 130, 255]);
        for top in (y + 2..y + height).step_by(CELL as usize + 4) {
            let colour = any_colour(&mut random).map(|value| (value * 255.0) as u8);
            if random.u8(..3) == 0 {
                quads.fill([x + 4, top], [random.u32(40..width), CELL], [colour[0], colour[1], colour[2], 90]);
            }
            let line = WORDS.bytes().cycle().skip(random.usize(..WORDS.len()));
            quads.text([x + 6, top], line.take(random.usize(10..(width / ADVANCE) as usize + 8)), colour);
        }
        windows.push((first..quads.count(), rectangle(at, extent)));
    }
    let mesh = scene.mesh(&quads.0);
    for (indices, scissor) in windows {
        let draw = scene.draw(material, mesh);
        (draw.indices, draw.scissor) = (indices, Some(scissor));
    }
    scene
}
