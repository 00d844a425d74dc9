//! A frame as data: its passes, materials and draws.

use std::ops::Range;

use glam::{Mat4, Vec3, vec3};
use scoria_bench::kernels::Size;
use scoria_harness::graphics::Graphics;
use scoria_harness::rendering::{Attachment, Pass, PassKind, Rendering};
use scoria_harness::{Binding, Buffer, Commands, DescriptorSet, Gpu, Image, ImageView, Pipeline, Sampler};
use scoria_harness::{image_info, target_info, vk};
use zerocopy::{Immutable, IntoBytes};

use super::Frame;
use crate::images::linear_sampler;

/// The two formats that swapchains have.
pub const PLAIN: vk::Format = vk::Format::B8G8R8A8_UNORM;
pub const SRGB: vk::Format = vk::Format::B8G8R8A8_SRGB;
pub const SKY: [f32; 4] = [0.45, 0.6, 0.8, 1.0];
/// Towards the sun.
pub const SUN: Vec3 = vec3(0.48, 0.8, 0.36);

struct Material {
    place: [usize; 2],
    graphics: Graphics,
    set: usize,
}

struct Mesh<'g> {
    streams: Vec<Buffer<'g>>,
    indices: Buffer<'g>,
    index_type: vk::IndexType,
    count: u32,
}

/// Its numbers are those that the scene gave out.
pub struct Draw {
    material: usize,
    /// With none, the draw is one triangle that the shader places.
    mesh: Option<usize>,
    pub set: usize,
    pub indices: Range<u32>,
    pub instances: u32,
    pub scissor: Option<vk::Rect2D>,
    pub push: Vec<f32>,
}

impl Draw {
    pub fn place(&mut self, model: Mat4, colour: [f32; 4]) -> &mut Self {
        self.push = [&model.to_cols_array()[..], &colour].concat();
        self
    }
}

pub struct Scene<'g> {
    pub gpu: &'g Gpu,
    pub size: [u32; 2],
    pub target: Image<'g>,
    frame: Buffer<'g>,
    draws: Vec<Draw>,
    materials: Vec<Material>,
    meshes: Vec<Mesh<'g>>,
    sets: Vec<DescriptorSet<'g>>,
    passes: Vec<Rendering<'g>>,
    samplers: Vec<Sampler<'g>>,
    views: Vec<ImageView<'g>>,
    images: Vec<Image<'g>>,
    buffers: Vec<Buffer<'g>>,
}

pub fn frame_size(size: Size) -> [u32; 2] {
    size.pick([320, 180], [1920, 1080])
}

fn add<T>(list: &mut Vec<T>, item: T) -> usize {
    list.push(item);
    list.len() - 1
}

impl<'g> Scene<'g> {
    /// The camera looks from `eye` at the origin.
    pub fn new(gpu: &'g Gpu, size: Size, format: vk::Format, eye: Vec3) -> Self {
        let size = frame_size(size);
        let flip = Mat4::from_scale(vec3(1.0, -1.0, 1.0));
        let camera =
            flip * Mat4::perspective_rh(0.9, 16.0 / 9.0, 0.5, 200.0) * Mat4::look_at_rh(eye, Vec3::ZERO, Vec3::Y);
        let sun = Mat4::orthographic_rh(-14.0, 14.0, -14.0, 14.0, 1.0, 40.0)
            * Mat4::look_at_rh(20.0 * SUN, Vec3::ZERO, Vec3::Y);
        let matrices = [camera, camera.inverse(), flip * sun].map(|matrix| matrix.to_cols_array());
        let vectors =
            [eye.extend(1.0).to_array(), SUN.extend(0.0).to_array(), [size[0] as f32, size[1] as f32, 0.0, 0.0]];
        Self {
            gpu,
            size,
            target: gpu.image(target_info(format, size)),
            frame: gpu.upload(&[matrices.as_flattened(), vectors.as_flattened()].concat()),
            draws: Vec::new(),
            materials: Vec::new(),
            meshes: Vec::new(),
            sets: Vec::new(),
            passes: Vec::new(),
            samplers: Vec::new(),
            views: Vec::new(),
            images: Vec::new(),
            buffers: Vec::new(),
        }
    }

    /// An image that lasts as long as the scene.
    pub fn image(&mut self, info: vk::ImageCreateInfo<'_>) -> usize {
        add(&mut self.images, self.gpu.image(info))
    }

    pub fn get(&self, image: usize) -> &Image<'g> {
        &self.images[image]
    }

    /// A depth buffer for one pass.
    pub fn depth(&mut self, format: vk::Format, samples: vk::SampleCountFlags) -> Attachment<'g> {
        let info = target_info(format, self.size).usage(vk::ImageUsageFlags::DEPTH_STENCIL_ATTACHMENT);
        let image = self.image(info.samples(samples));
        self.get(image).cleared_depth(1.0, 0).transient()
    }

    pub fn pass(&mut self, kind: PassKind, pass: Pass<'g>) -> usize {
        add(&mut self.passes, self.gpu.rendering(kind, pass))
    }

    /// The usual pass: the target, cleared to the sky, and a depth buffer.
    pub fn forward_pass(&mut self, kind: PassKind) -> usize {
        let depth = self.depth(vk::Format::D32_SFLOAT, vk::SampleCountFlags::TYPE_1);
        self.pass(kind, Pass::over(vec![self.target.cleared(SKY), depth]))
    }

    pub fn view(&mut self, image: usize) -> &ImageView<'g> {
        self.views.push_mut(self.images[image].view(vk::ImageViewType::TYPE_2D))
    }

    pub fn sampled(&mut self, image: usize, sampler: vk::SamplerCreateInfo<'_>) -> Binding {
        let sampler = self.gpu.sampler(sampler);
        let binding = self.view(image).combined(&sampler);
        self.samplers.push(sampler);
        binding
    }

    /// A repeating, trilinear texture with every level. `texel` takes coordinates from zero to one.
    pub fn texture(&mut self, format: vk::Format, side: u32, texel: impl Fn(f32, f32) -> [f32; 4]) -> Binding {
        let index = self.image(image_info(format, [side, side, 1]).mip_levels(side.ilog2() + 1));
        let centre = |texel: u32| (texel as f32 + 0.5) / side as f32;
        let mut texels =
            Vec::from_iter((0..side * side).map(|at| glam::Vec4::from(texel(centre(at % side), centre(at / side)))));
        for level in 0..=side.ilog2() {
            let bytes =
                Vec::from_iter(texels.iter().map(|texel| texel.to_array().map(|value| (value * 255.0).round() as u8)));
            self.get(index).write(self.get(index).region(level), &bytes);
            let half = (side >> level) as usize / 2;
            let mean = |corner: usize| {
                [0, 1, 2 * half, 2 * half + 1].map(|step| texels[corner + step]).iter().sum::<glam::Vec4>() / 4.0
            };
            texels = Vec::from_iter((0..half * half).map(|at| mean(at / half * 4 * half + at % half * 2)));
        }
        self.sampled(index, linear_sampler(vk::SamplerAddressMode::REPEAT))
    }

    pub fn uniforms(&mut self, values: &[f32]) -> Binding {
        self.buffers.push_mut(self.gpu.upload(values)).uniform()
    }

    /// A set of the frame's uniforms, then these.
    pub fn set(&mut self, bindings: &[Binding]) -> usize {
        add(&mut self.sets, self.gpu.descriptor_set(&[&[self.frame.uniform()], bindings].concat()))
    }

    /// `place` numbers a pass and its subpass. Its draws take `set`, or another of the same layout.
    pub fn material(&mut self, place: [usize; 2], graphics: Graphics, set: usize) -> usize {
        add(&mut self.materials, Material { place, graphics, set })
    }

    /// Indices are as narrow as they can be.
    pub fn mesh<T: IntoBytes + Immutable>(&mut self, (vertices, indices): &(Vec<T>, Vec<u32>)) -> usize {
        let narrow: Result<Vec<_>, _> = indices.iter().map(|&index| u16::try_from(index)).collect();
        let (buffer, index_type) = match narrow {
            Ok(narrow) => (self.gpu.upload(&narrow), vk::IndexType::UINT16),
            Err(_) => (self.gpu.upload(indices), vk::IndexType::UINT32),
        };
        let streams = vec![self.gpu.upload(vertices)];
        add(&mut self.meshes, Mesh { streams, indices: buffer, index_type, count: indices.len() as u32 })
    }

    /// Gives a mesh a second stream.
    pub fn instances<T: IntoBytes + Immutable>(&mut self, mesh: usize, instances: &[T]) {
        self.meshes[mesh].streams.push(self.gpu.upload(instances));
    }

    /// The whole mesh, once, until the caller says otherwise.
    pub fn draw(&mut self, material: usize, mesh: impl Into<Option<usize>>) -> &mut Draw {
        let (mesh, set) = (mesh.into(), self.materials[material].set);
        let indices = 0..mesh.map_or(3, |mesh| self.meshes[mesh].count);
        self.draws.push_mut(Draw { material, mesh, set, indices, instances: 1, scissor: None, push: Vec::new() })
    }

    pub fn modules(&mut self) -> impl Iterator<Item = &mut Vec<u32>> {
        let all = self.materials.iter_mut().map(|material| &mut material.graphics);
        all.flat_map(|graphics| [&mut graphics.vertex].into_iter().chain(&mut graphics.fragment))
    }

    pub fn pipelines(&self) -> Vec<Pipeline<'g>> {
        let pipeline = |Material { place: [pass, subpass], graphics, set }: &Material| {
            self.passes[*pass].pipeline(*subpass, graphics, &[&self.sets[*set]])
        };
        self.materials.iter().map(pipeline).collect()
    }

    pub fn record(&self, commands: &mut Commands<'_>, pipelines: &[Pipeline<'_>]) {
        for (pass, rendering) in self.passes.iter().enumerate() {
            commands.render(rendering, |commands, subpass| {
                let mut last = None;
                for draw in self.draws.iter().filter(|draw| self.materials[draw.material].place == [pass, subpass]) {
                    self.record_draw(commands, &pipelines[draw.material], draw, last.replace(draw));
                }
            });
        }
    }

    /// Binds only what differs from the last draw.
    fn record_draw(&self, commands: &mut Commands<'_>, pipeline: &Pipeline<'_>, draw: &Draw, last: Option<&Draw>) {
        if last.is_none_or(|last| last.material != draw.material) {
            commands.bind(pipeline, &[&self.sets[draw.set]]);
        } else if last.is_none_or(|last| last.set != draw.set) {
            commands.bind_set(0, &self.sets[draw.set], &[]);
        }
        if let Some(scissor) = draw.scissor {
            commands.scissors(&[scissor]);
        }
        commands.push(0, &draw.push);
        let Some(mesh) = draw.mesh.map(|mesh| &self.meshes[mesh]) else {
            commands.draw(draw.indices.clone(), 0..draw.instances);
            return;
        };
        if last.is_none_or(|last| last.mesh != draw.mesh) {
            (0..).zip(&mesh.streams).for_each(|(stream, buffer)| _ = commands.vertices(stream, buffer, 0));
            commands.indices(&mesh.indices, 0, mesh.index_type);
        }
        commands.draw_indexed(draw.indices.clone(), 0, 0..draw.instances);
    }

    /// So that an earlier frame cannot pass for the next one.
    pub fn erase(&self) {
        self.gpu.run(|commands| _ = commands.clear(&self.target, self.target.range(), [0; 4]));
    }

    pub fn picture(&self) -> Frame {
        let bytes = self.target.read(self.target.region(0), (4 * self.size[0] * self.size[1]) as usize);
        let pixels = bytes.as_chunks().0.iter().map(|&[blue, green, red, alpha]| [red, green, blue, alpha]);
        Frame { size: self.size, pixels: pixels.collect() }
    }
}
