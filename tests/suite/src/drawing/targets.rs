//! A trial's attachments: their seeded contents, and how they are read back and judged.

use std::fmt::Display;

use scoria_harness::rendering::Attachment;
use scoria_harness::vk::{self, ImageAspectFlags as Aspect, ImageUsageFlags as Usage};
use scoria_harness::{Gpu, Image, shader, target_info};

use super::reference::{Near, Sample};
use super::shapes::{any_colour, any_level};
use super::trial::{Drawn, Trial};
use crate::case::require;
use crate::images::bounds::{Bounds, Texel};
use crate::images::format::Format;

const CLEAR_DEPTH: f32 = 0.8;
const CLEAR_STENCIL: u8 = 0x5a;

/// One aspect of an attachment, with the bytes that it holds before the pass.
pub struct Plane {
    image: usize,
    format: Format,
    bytes: Vec<u8>,
}

pub struct Targets<'g> {
    pub gpu: &'g Gpu,
    pub trial: &'g Trial,
    /// Colours, then any depth and stencil, then any resolve.
    pub images: Vec<Image<'g>>,
    pub planes: Vec<Plane>,
    pub clear_colour: [f32; 4],
}

fn any_texel(format: Format) -> Vec<u8> {
    let level = any_level();
    match (format.aspect, format.name) {
        (Aspect::COLOR, _) => format.tame_block(),
        (Aspect::STENCIL, _) => format.any_block(),
        (_, vk::Format::D32_SFLOAT | vk::Format::D32_SFLOAT_S8_UINT) => level.to_le_bytes().into(),
        _ if format.bytes == 2 => ((level * 15.0).round() as u16 * 0x1111).to_le_bytes().into(),
        _ => ((level * 15.0).round() as u32 * 0x11_1111).to_le_bytes().into(),
    }
}

impl<'g> Targets<'g> {
    pub fn new(gpu: &'g Gpu, trial: &'g Trial) -> Self {
        let image = |format: &Format, samples: usize| {
            let info = target_info(format.name, trial.size).array_layers(trial.layers);
            let info = if samples == 1 { info.usage(info.usage & !Usage::SAMPLED) } else { info };
            let info = if format.is_colour() { info.tiling(trial.tiling) } else { info };
            require(gpu.image_limits(info).is_ok(), format!("attachments of {format}"));
            gpu.image(info.samples(vk::SampleCountFlags::from_raw(samples as u32)))
        };
        let depth_planes = trial.depth_planes();
        let mut images =
            Vec::from_iter(trial.colours.iter().chain(depth_planes.first()).map(|format| image(format, trial.samples)));
        images.extend((trial.samples > 1).then(|| image(&trial.colours[0], 1)));
        let texels = trial.size[0] * trial.size[1] * trial.layers * trial.samples as u32;
        let plane = |(index, &format): (usize, &Format)| {
            let bytes = (0..texels).flat_map(|_| any_texel(format)).collect();
            Plane { image: index.min(trial.colours.len()), format, bytes }
        };
        let planes = trial.colours.iter().chain(&depth_planes).enumerate().map(plane).collect();
        Self { gpu, trial, images, planes, clear_colour: any_colour() }
    }

    fn region(&self, plane: &Plane) -> vk::BufferImageCopy {
        let image = &self.images[plane.image];
        image.region(0).image_subresource(image.layers(0).aspect_mask(plane.format.aspect))
    }

    /// Gives the images their first contents.
    pub fn attachments(&self) -> Vec<Attachment<'g>> {
        if self.trial.samples == 1 {
            self.planes.iter().for_each(|plane| self.images[plane.image].write(self.region(plane), &plane.bytes));
        }
        let attachment = |image: &Image<'g>| match image.aspects() {
            _ if !self.trial.clears => image.loaded(),
            Aspect::COLOR => image.cleared(self.clear_colour),
            _ => image.cleared_depth(CLEAR_DEPTH, CLEAR_STENCIL.into()),
        };
        self.images.iter().map(attachment).collect()
    }

    /// The column, row, layer and sample at a place in a plane.
    fn locate(&self, at: usize) -> [u32; 4] {
        let ([width, height], pixel) = (self.trial.size, (at / self.trial.samples) as u32);
        [pixel % width, pixel / width % height, pixel / width / height, (at % self.trial.samples) as u32]
    }

    /// What the reference starts from, after the load operations.
    pub fn first_samples(&self) -> Vec<Sample> {
        let (vk::Rect2D { offset, extent }, views) = (self.trial.area(), self.trial.views);
        let first = |at: usize| {
            let [x, y, layer, _] = self.locate(at);
            let is_in_area =
                x.wrapping_sub(offset.x as u32) < extent.width && y.wrapping_sub(offset.y as u32) < extent.height;
            let is_cleared = self.trial.clears && is_in_area && (views == 0 || views >> layer & 1 == 1);
            let mut sample = Sample { colours: Vec::new(), depth: (0.0, 0.0), stencil: 0, is_open: false };
            for Plane { format, bytes, .. } in &self.planes {
                let held = format.decode_block(&bytes[at * format.bytes..][..format.bytes])[0];
                match (format.aspect, is_cleared) {
                    (Aspect::COLOR, true) => sample.colours.push((self.clear_colour.map(f64::from), format.step())),
                    (Aspect::COLOR, false) => sample.colours.push((held, 0.0)),
                    (Aspect::DEPTH, _) => sample.depth.0 = if is_cleared { CLEAR_DEPTH.into() } else { held[0] },
                    _ => sample.stencil = if is_cleared { CLEAR_STENCIL } else { held[0] as u8 },
                }
            }
            sample
        };
        (0..self.trial.size[0] as usize * (self.trial.size[1] * self.trial.layers) as usize * self.trial.samples)
            .map(first)
            .collect()
    }

    /// A trial must change some samples for certain, and leave most of them not open.
    #[track_caller]
    pub fn assert_telling(&self, samples: &[Sample]) {
        let is_changed = |(first, last): &(&Sample, &Sample)| {
            !last.is_open && (&first.colours, first.depth, first.stencil) != (&last.colours, last.depth, last.stencil)
        };
        let changed = self.first_samples().iter().zip(samples).filter(is_changed).count();
        let open = samples.iter().filter(|sample| sample.is_open).count();
        assert!(
            self.planes.is_empty() || changed >= 8 && open <= samples.len() / 2,
            "a weak trial: {changed} changed, {open} open"
        );
    }

    /// The bytes of each plane that can be read, and those of any resolve.
    pub fn read(&self) -> (Vec<Vec<u8>>, Option<Vec<u8>>) {
        if self.trial.samples == 1 {
            let read = |plane: &Plane| {
                self.images[plane.image].read(self.region(plane), plane.bytes.len().next_multiple_of(4))
            };
            return (self.planes.iter().map(read).collect(), None);
        }
        const FETCH: &str = "#version 450
            layout(local_size_x = 4) in;
            layout(binding = 0) uniform sampler2DMS target;
            layout(binding = 1) buffer Samples { uint samples[]; };
            void main() {
                vec4 texel = texelFetch(target, ivec2(gl_WorkGroupID), int(gl_LocalInvocationID.x));
                samples[gl_WorkGroupID.y * gl_NumWorkGroups.x * 4 + gl_GlobalInvocationID.x] = packUnorm4x8(texel);
            }";
        let (gpu, size, [width, height]) = (self.gpu, self.planes[0].bytes.len(), self.trial.size);
        let (view, sampler, samples) =
            (self.images[0].view(vk::ImageViewType::TYPE_2D), gpu.sampler(Default::default()), gpu.zeroed(size));
        gpu.compute(
            &shader::glsl_for("vulkan1.1", FETCH),
            &[view.combined(&sampler), samples.storage()],
            &[],
            [width, height, 1],
        );
        let resolved = self.images.last().map(|image| image.read(image.region(0), size / self.trial.samples));
        (vec![samples.read()], resolved)
    }

    #[track_caller]
    pub fn compare(&self, drawn: &Drawn, samples: &[Sample], context: impl Display) {
        for (index, (Plane { format, .. }, bytes)) in self.planes.iter().zip(&drawn.planes).enumerate() {
            let expected = |sample: &Sample| -> Near<Texel> {
                match format.aspect {
                    Aspect::COLOR => sample.colours[index],
                    Aspect::DEPTH => ([sample.depth.0; 4], sample.depth.1 + 2e-7),
                    _ => ([sample.stencil.into(); 4], 0.0),
                }
            };
            let pairs = (0..).zip(samples.iter().zip(bytes.chunks(format.bytes)));
            let wrong = Vec::from_iter(pairs.filter(|(_, (sample, block))| {
                let (texel, error) = expected(sample);
                !sample.is_open && !format.may_store(&Bounds::exactly(texel).widened(error), block, false)
            }));
            if let Some(&(at, (sample, block))) = wrong.first() {
                let (got, (want, error), place) = (format.decode_block(block)[0], expected(sample), self.locate(at));
                let map = self.map(wrong.iter().map(|(at, _)| *at));
                panic!(
                    "{context}, {format}: {} wrong; {place:?} is {got:.4?}, not {want:.4?} to {error:.1e}\n{map}",
                    wrong.len()
                );
            }
        }
        for (at, &got) in drawn.resolved.iter().flatten().enumerate() {
            let sum: u32 = (0..4).map(|sample| u32::from(drawn.planes[0][at / 4 * 16 + 4 * sample + at % 4])).sum();
            assert!(
                sum.abs_diff(4 * u32::from(got)) <= 4,
                "{context}: {:?} resolves to {got}, not {sum}/4",
                self.locate(at)
            );
        }
    }

    /// A drawing of the pixels at these places, since the pattern is the best clue.
    fn map(&self, places: impl Iterator<Item = usize>) -> String {
        let mut rows = vec![vec!['.'; self.trial.size[0] as usize]; self.trial.size[1] as usize];
        places.map(|at| self.locate(at)).for_each(|[x, y, ..]| rows[y as usize][x as usize] = '#');
        rows.iter().flat_map(|row| row.iter().chain(&['\n'])).collect()
    }
}
