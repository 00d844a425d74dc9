//! Shaders that read one image and write another.

use std::array::from_fn;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use scoria_bench::kernels::Size;
use scoria_harness::vk::{Format, FormatFeatureFlags, ImageUsageFlags, ImageViewType, SamplerAddressMode};
use scoria_harness::{Buffer, DescriptorSet, Gpu, Image, ImageView, Pipeline, Sampler, shader};

use super::picture::{Edge, Picture, mix};
use super::texture::{Texture, full_chain};
use super::{ROUNDING, blank, download, erase, filter_tolerance, linear_sampler, require, upload};
use crate::workload::{Batch, Prepared, Workload};

const RGBA: Format = Format::R8G8B8A8_UNORM;

#[derive(Clone, Copy)]
pub struct Shader {
    pub source: &'static str,
    group_side: usize,
    target: Format,
}

const CONVOLVE: Shader =
    Shader { source: include_str!("../../kernels/images/convolve.comp"), group_side: 16, target: RGBA };
const WARP: Shader = Shader { source: include_str!("../../kernels/images/warp.comp"), group_side: 8, target: RGBA };
const LOOKUP: Shader = Shader { source: include_str!("../../kernels/images/lookup.comp"), group_side: 8, target: RGBA };
const EXPOSE: Shader = Shader {
    source: include_str!("../../kernels/images/expose.comp"),
    group_side: 16,
    target: Format::R16G16B16A16_SFLOAT,
};

/// A dispatch with an invocation for each texel of `expected`.
pub struct Job {
    pub shader: Shader,
    pub source: Texture,
    /// Of the sampler. Without one the source is a storage image.
    edge: Option<Edge>,
    push_constants: Vec<f32>,
    pub hits: Vec<[f32; 4]>,
    pub expected: Picture,
}

fn frame(size: Size) -> [usize; 2] {
    size.pick([150, 101], [1920, 1080])
}

fn texture(format: Format, size: [usize; 2], levels: usize) -> Texture {
    Texture::new(format, size, levels, &mut Rng::with_seed(1))
}

pub fn convolve(gpu: &Gpu, size: Size) -> Prepared<'_> {
    const BINOMIAL: [f32; 5] = [1.0, 4.0, 6.0, 4.0, 1.0];
    let source = texture(RGBA, size.pick([150, 101], [1280, 720]), 1);
    let (picture, weights) = (source.picture(0), from_fn::<_, 25, _>(|i| BINOMIAL[i % 5] * BINOMIAL[i / 5] / 256.0));
    let expected = Picture::from_fn(source.size, |x, y| {
        (0..).zip(weights).fold([0.0; 4], |sum, (i, weight)| {
            let texel = picture.at([x as i32 + i % 5 - 2, y as i32 + i / 5 - 2], Edge::Clamp);
            from_fn(|channel| sum[channel] + weight * texel[channel])
        })
    });
    Job { shader: CONVOLVE, source, edge: None, push_constants: weights.into(), hits: vec![], expected }.prepare(gpu)
}

pub fn rotate(gpu: &Gpu, size: Size) -> Prepared<'_> {
    warp(texture(RGBA, frame(size), 1), Edge::Clamp, frame(size), 0.8).prepare(gpu)
}

pub fn bc1(gpu: &Gpu, size: Size) -> Prepared<'_> {
    tile(gpu, Format::BC1_RGB_UNORM_BLOCK, size)
}

pub fn bc7(gpu: &Gpu, size: Size) -> Prepared<'_> {
    tile(gpu, Format::BC7_UNORM_BLOCK, size)
}

pub fn etc2(gpu: &Gpu, size: Size) -> Prepared<'_> {
    tile(gpu, Format::ETC2_R8G8B8_UNORM_BLOCK, size)
}

/// A repeating texture, at about the density that choosing a level would give.
fn tile(gpu: &Gpu, format: Format, size: Size) -> Prepared<'_> {
    let source = texture(format, [size.pick(128, 1024); 2], 1);
    warp(source, Edge::Repeat, size.pick([150, 101], [1280, 720]), 1.1).prepare(gpu)
}

/// Turns the source about its centre. `step` is its texels to one of the target's.
fn warp(source: Texture, edge: Edge, size: [usize; 2], step: f32) -> Job {
    let (sin, cos) = 20f32.to_radians().sin_cos();
    let [across, down]: [[f32; 2]; 2] =
        [[cos, sin], [-sin, cos]].map(|way| from_fn(|axis| way[axis] * step / source.size[axis] as f32));
    let origin: [f32; 2] = from_fn(|axis| 0.5 - (size[0] as f32 * across[axis] + size[1] as f32 * down[axis]) / 2.0);
    let picture = source.picture(0);
    let expected = Picture::from_fn(size, |x, y| {
        let uv = from_fn(|axis| origin[axis] + (x as f32 + 0.5) * across[axis] + (y as f32 + 0.5) * down[axis]);
        picture.bilinear(uv, edge)
    });
    let push_constants = [across, down, origin].concat();
    Job { shader: WARP, source, edge: Some(edge), push_constants, hits: vec![], expected }
}

pub fn srgb(gpu: &Gpu, size: Size) -> Prepared<'_> {
    let (source, exposure) = (texture(Format::R8G8B8A8_SRGB, frame(size), 1), 0.9);
    let mut expected = source.picture(0).resized(size.pick([125, 84], [1600, 900]));
    expected.texels.iter_mut().flat_map(|texel| &mut texel[..3]).for_each(|channel| *channel *= exposure);
    let (edge, push_constants) = (Some(Edge::Clamp), vec![exposure]);
    Job { shader: EXPOSE, source, edge, push_constants, hits: vec![], expected }.prepare(gpu)
}

pub fn trilinear(gpu: &Gpu, size: Size) -> Prepared<'_> {
    lookup(RGBA, size.pick(256, 2048), size.pick([100, 75], [800, 600])).prepare(gpu)
}

/// Samples anywhere in the first five levels of a repeating square texture.
pub fn lookup(format: Format, side: usize, size: [usize; 2]) -> Job {
    let (source, mut rng) = (texture(format, [side; 2], full_chain([side; 2])), Rng::with_seed(2));
    let hit = |_| [rng.f32() * 3.0 - 1.0, rng.f32() * 3.0 - 1.0, rng.f32() * 4.0, 0.5 + rng.f32() / 2.0];
    let hits: Vec<_> = (0..size[0] * size[1]).map(hit).collect();
    let levels: [_; 5] = from_fn(|level| source.picture(level));
    let expected = Picture::from_fn(size, |x, y| {
        let [u, v, level, light] = hits[y * size[0] + x];
        let [fine, coarse] = [0, 1].map(|step| levels[level as usize + step].bilinear([u, v], Edge::Repeat));
        mix(fine, coarse, level.fract()).map(|channel| channel * light)
    });
    Job { shader: LOOKUP, source, edge: Some(Edge::Repeat), push_constants: vec![], hits, expected }
}

impl Job {
    fn prepare(self, gpu: &Gpu) -> Prepared<'_> {
        let usage = if self.edge.is_some() { ImageUsageFlags::SAMPLED } else { ImageUsageFlags::STORAGE };
        if self.edge.is_some() {
            require(gpu, self.source.format, FormatFeatureFlags::SAMPLED_IMAGE_FILTER_LINEAR)?;
        }
        let images = [
            upload(gpu, &self.source, usage),
            blank(gpu, self.shader.target, self.expected.size, 1, ImageUsageFlags::STORAGE),
        ];
        let views = images.each_ref().map(|image| image.view(ImageViewType::TYPE_2D));
        let sampler = self.edge.map(|edge| match edge {
            Edge::Clamp => gpu.sampler(linear_sampler(SamplerAddressMode::CLAMP_TO_EDGE)),
            Edge::Repeat => gpu.sampler(linear_sampler(SamplerAddressMode::REPEAT)),
        });
        let hits = (!self.hits.is_empty()).then(|| gpu.upload(&self.hits));
        let source = sampler.as_ref().map_or_else(|| views[0].storage(), |sampler| views[0].combined(sampler));
        let bindings: Vec<_> =
            [source, views[1].storage()].into_iter().chain(hits.iter().map(Buffer::storage)).collect();
        let set = gpu.descriptor_set(&bindings);
        let pipeline = gpu.pipeline(&shader::glsl_for("vulkan1.1", self.shader.source), &[&set]);
        let [across, down] = self.expected.size.map(|texels| texels.div_ceil(self.shader.group_side) as u32);
        let batch = Batch::new(gpu, |commands| {
            commands.bind(&pipeline, &[&set]).push(0, &self.push_constants).dispatch([across, down, 1]);
        });
        let tolerance = self.edge.map_or(ROUNDING, |_| filter_tolerance(gpu, self.source.levels.len() > 1));
        let _bound = (pipeline, set, sampler, views, hits);
        Ok(Box::new(Dispatch { batch, _bound, images, expected: self.expected, tolerance }))
    }
}

struct Dispatch<'g> {
    batch: Batch<'g>,
    _bound: (Pipeline<'g>, DescriptorSet<'g>, Option<Sampler<'g>>, [ImageView<'g>; 2], Option<Buffer<'g>>),
    /// The source and the target.
    images: [Image<'g>; 2],
    expected: Picture,
    tolerance: f32,
}

impl Workload for Dispatch<'_> {
    fn run(&mut self) -> Duration {
        self.batch.run()
    }

    fn check(&mut self) -> Result<()> {
        erase(self.batch.gpu, &self.images[1], 0);
        self.batch.run();
        download(&self.images[1], 0).compare(&self.expected, self.tolerance)
    }
}
