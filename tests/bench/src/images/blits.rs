//! Blits that convert, scale, or make a chain of levels.

use std::time::Duration;

use anyhow::{Context, Result};
use fastrand::Rng;
use scoria_bench::kernels::Size;
use scoria_harness::vk::{Filter, Format, FormatFeatureFlags, ImageBlit, ImageUsageFlags};
use scoria_harness::{Gpu, Image};

use super::picture::Picture;
use super::texture::{Texture, full_chain};
use super::{ROUNDING, blank, download, erase, filter_tolerance, require, upload};
use crate::worker::Failure;
use crate::workload::{Batch, Prepared, Workload};

const RGBA: Format = Format::R8G8B8A8_UNORM;

/// A larger and a smaller frame.
fn frames(size: Size) -> [[usize; 2]; 2] {
    size.pick([[150, 101], [100, 67]], [[1920, 1080], [1280, 720]])
}

pub fn to_bgra(gpu: &Gpu, size: Size) -> Prepared<'_> {
    single(gpu, [RGBA, Format::B8G8R8A8_UNORM], [frames(size)[0]; 2])
}

pub fn half_to_srgb(gpu: &Gpu, size: Size) -> Prepared<'_> {
    single(gpu, [Format::R16G16B16A16_SFLOAT, Format::B8G8R8A8_SRGB], [frames(size)[0]; 2])
}

pub fn shrink(gpu: &Gpu, size: Size) -> Prepared<'_> {
    single(gpu, [RGBA; 2], frames(size))
}

pub fn enlarge(gpu: &Gpu, size: Size) -> Prepared<'_> {
    let [larger, smaller] = frames(size);
    single(gpu, [RGBA; 2], [smaller, larger])
}

/// A photograph, some of whose levels have odd sizes.
pub fn mips(gpu: &Gpu, size: Size) -> Prepared<'_> {
    chain(gpu, RGBA, size.pick([200, 150], [2000, 1500]))
}

pub fn srgb_mips(gpu: &Gpu, size: Size) -> Prepared<'_> {
    chain(gpu, Format::R8G8B8A8_SRGB, [size.pick(128, 2048); 2])
}

fn require_blits(gpu: &Gpu, [from, to]: [Format; 2]) -> Result<(), Failure> {
    if !gpu.has_graphics_queue {
        return Err(Failure::Lacks("a graphics queue".into()));
    }
    require(gpu, from, FormatFeatureFlags::BLIT_SRC | FormatFeatureFlags::SAMPLED_IMAGE_FILTER_LINEAR)?;
    require(gpu, to, FormatFeatureFlags::BLIT_DST)
}

fn whole((from, from_level): (&Image<'_>, u32), (to, to_level): (&Image<'_>, u32)) -> ImageBlit {
    let source = ImageBlit::default().src_subresource(from.layers(from_level)).src_offsets(from.corners(from_level));
    source.dst_subresource(to.layers(to_level)).dst_offsets(to.corners(to_level))
}

/// Blits once from each level, if the device can. SwiftShader decompresses an image for that, but not for a dispatch.
pub fn unpack(gpu: &Gpu, image: &Image<'_>) {
    if require_blits(gpu, [image.info.format, RGBA]).is_ok() {
        let scratch = blank(gpu, RGBA, [1, 1], 1, ImageUsageFlags::empty());
        gpu.run(|commands| {
            for level in 0..image.info.mip_levels {
                commands.blit(image, &scratch, &[whole((image, level), (&scratch, 0))], Filter::NEAREST).barrier();
            }
        });
    }
}

/// In each pair the source comes first.
fn single(gpu: &Gpu, formats: [Format; 2], sizes: [[usize; 2]; 2]) -> Prepared<'_> {
    require_blits(gpu, formats)?;
    let texture = Texture::new(formats[0], sizes[0], 1, &mut Rng::with_seed(1));
    let source = upload(gpu, &texture, ImageUsageFlags::empty());
    let target = blank(gpu, formats[1], sizes[1], 1, ImageUsageFlags::empty());
    let (filter, tolerance, expected) = if sizes[0] == sizes[1] {
        (Filter::NEAREST, ROUNDING, texture.picture(0))
    } else {
        (Filter::LINEAR, filter_tolerance(gpu, false), texture.picture(0).resized(sizes[1]))
    };
    let region = whole((&source, 0), (&target, 0));
    let batch = Batch::new(gpu, |commands| _ = commands.blit(&source, &target, &[region], filter));
    Ok(Box::new(Blits { batch, _source: Some(source), target, first_level: 0, expected, tolerance }))
}

fn chain(gpu: &Gpu, format: Format, size: [usize; 2]) -> Prepared<'_> {
    require_blits(gpu, [format; 2])?;
    let texture = Texture::new(format, size, 1, &mut Rng::with_seed(1));
    let target = blank(gpu, format, size, full_chain(size), ImageUsageFlags::SAMPLED);
    target.write(target.region(0), &texture.levels[0]);
    let batch = Batch::new(gpu, |commands| {
        for level in 1..target.info.mip_levels {
            commands.blit(&target, &target, &[whole((&target, level - 1), (&target, level))], Filter::LINEAR).barrier();
        }
    });
    let (expected, tolerance) = (texture.picture(0).resized(size.map(|side| side / 2)), filter_tolerance(gpu, false));
    Ok(Box::new(Blits { batch, _source: None, target, first_level: 1, expected, tolerance }))
}

struct Blits<'g> {
    batch: Batch<'g>,
    _source: Option<Image<'g>>,
    target: Image<'g>,
    /// The first level that is written, and what it must hold.
    first_level: u32,
    expected: Picture,
    tolerance: f32,
}

impl Workload for Blits<'_> {
    fn run(&mut self) -> Duration {
        self.batch.run()
    }

    fn check(&mut self) -> Result<()> {
        erase(self.batch.gpu, &self.target, self.first_level);
        self.batch.run();
        let mut above = download(&self.target, self.first_level as usize);
        above.compare(&self.expected, self.tolerance)?;
        // Each later level is judged by the one that it was made from, so that rounding does not add up.
        for level in self.first_level + 1..self.target.info.mip_levels {
            let got = download(&self.target, level as usize);
            got.compare(&above.resized(got.size), self.tolerance).with_context(|| format!("level {level}"))?;
            above = got;
        }
        Ok(())
    }
}
