//! What a driver spends on a pair of sampler and format that it has not met.

use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use scoria_harness::vk::{self, Format, FormatFeatureFlags, ImageUsageFlags, ImageViewType, SamplerAddressMode};
use scoria_harness::{Gpu, Options, shader};

use super::compute::{Job, lookup};
use super::picture::Picture;
use super::texture::Texture;
use super::{blank, download, filter_tolerance, linear_sampler, require, upload};
use crate::workload::{Batch, Prepared, Workload};

pub const STATES: &[(&str, Format)] = &[
    ("new rgba16f sampler", Format::R16G16B16A16_SFLOAT),
    ("new srgb sampler", Format::R8G8B8A8_SRGB),
    ("new bc7 sampler", Format::BC7_UNORM_BLOCK),
];

/// One group of trilinear samples, on a pipeline that has so far met only a plain texture and a nearest sampler.
pub struct NewState {
    job: Job,
    spirv: Vec<u32>,
    tolerance: f32,
}

impl NewState {
    pub fn prepare(gpu: &Gpu, format: Format) -> Prepared<'_> {
        require(gpu, format, FormatFeatureFlags::SAMPLED_IMAGE_FILTER_LINEAR)?;
        let job = lookup(format, 32, [8, 8]);
        let spirv = shader::glsl_for("vulkan1.1", job.shader.source);
        Ok(Box::new(Self { job, spirv, tolerance: filter_tolerance(gpu, true) }))
    }

    /// How much longer the first use takes than the second, and what the first gave.
    fn first_use(&self) -> (Duration, Picture) {
        // Drivers keep sampling code for as long as the device lives.
        let gpu = Gpu::new(Options::default());
        let plain = Texture::new(Format::R8G8B8A8_UNORM, [4, 4], 1, &mut Rng::with_seed(1));
        let [plain, new] = [&plain, &self.job.source].map(|texture| upload(&gpu, texture, ImageUsageFlags::SAMPLED));
        let target = blank(&gpu, Format::R8G8B8A8_UNORM, self.job.expected.size, 1, ImageUsageFlags::STORAGE);
        let [plain_view, target_view] = [&plain, &target].map(|image| image.view(ImageViewType::TYPE_2D));
        let (nearest, hits) = (gpu.sampler(vk::SamplerCreateInfo::default()), gpu.upload(&self.job.hits));
        let set = gpu.descriptor_set(&[plain_view.combined(&nearest), target_view.storage(), hits.storage()]);
        let pipeline = gpu.pipeline(&self.spirv, &[&set]);
        let mut batch = Batch::new(&gpu, |_| {});
        let mut dispatch = || {
            batch.commands.rerecord(|commands| _ = commands.bind(&pipeline, &[&set]).dispatch([1, 1, 1]));
            batch.run();
        };
        dispatch();

        // A driver may compile at any step from creating the view and the sampler to running, so all are timed.
        let mut sample = || {
            let start = Instant::now();
            let view = new.view(ImageViewType::TYPE_2D);
            let sampler = gpu.sampler(linear_sampler(SamplerAddressMode::REPEAT));
            set.update(0, 0, &view.combined(&sampler));
            dispatch();
            (start.elapsed(), view, sampler)
        };
        // The first view and sampler stay alive, since code may be dropped along with its last user.
        let first = sample();
        let result = download(&target, 0);
        (first.0.saturating_sub(sample().0), result)
    }
}

impl Workload for NewState {
    fn run(&mut self) -> Duration {
        self.first_use().0
    }

    fn check(&mut self) -> Result<()> {
        self.first_use().1.compare(&self.job.expected, self.tolerance)
    }
}
