//! The rows that work on images.

mod blits;
mod compute;
mod picture;
mod states;
mod texture;
mod transfers;

use scoria_bench::kernels::Size;
use scoria_harness::vk::{self, Format, FormatFeatureFlags, ImageUsageFlags};
use scoria_harness::{Gpu, Image, image_info};

pub use self::states::{NewState, STATES};
use self::texture::{Texture, decode, level_size, texel_bytes};
pub use self::transfers::{LARGE_TRANSFER_BYTES, Memcpy};
use crate::worker::Failure;
use crate::workload::Prepared;

/// Covers decoding and storing a channel: a little over one step at the bright end of an 8-bit sRGB one.
const ROUNDING: f32 = 0.01;

#[derive(Clone, Copy, PartialEq)]
pub enum Group {
    Compute,
    Blit,
    Transfer,
}

pub struct ImageRow {
    pub group: Group,
    pub name: &'static str,
    pub prepare: fn(&Gpu, Size) -> Prepared<'_>,
}

macro_rules! rows {
    ($($group:ident in $module:ident: $($name:ident),+;)+) => {
        &[$($(ImageRow { group: Group::$group, name: stringify!($name), prepare: $module::$name }),+),+]
    };
}

pub const IMAGE_ROWS: &[ImageRow] = rows! {
    Compute in compute: convolve, rotate, trilinear, srgb, bc1, bc7, etc2;
    Blit in blits: to_bgra, half_to_srgb, shrink, enlarge, mips, srgb_mips;
    Transfer in transfers: buffer_to_image, image_to_buffer, image_to_image, image_region, fill_buffer, clear_image;
};

fn require(gpu: &Gpu, format: Format, features: FormatFeatureFlags) -> Result<(), Failure> {
    let missing = features & !gpu.format_properties(format).optimal_tiling_features;
    if missing.is_empty() { Ok(()) } else { Err(Failure::Lacks(format!("{missing:?} for {format:?}"))) }
}

/// How far a linearly filtered channel may stray: on each axis, by one step of the weights that the device reports.
fn filter_tolerance(gpu: &Gpu, blends_levels: bool) -> f32 {
    let (limits, step) = (&gpu.properties.limits, |bits: u32| 0.5f32.powi(bits as i32));
    let between_levels = if blends_levels { step(limits.mipmap_precision_bits) } else { 0.0 };
    ROUNDING + 2.0 * step(limits.sub_texel_precision_bits) + between_levels
}

/// A sampler that filters linearly within levels and between them.
pub fn linear_sampler(mode: vk::SamplerAddressMode) -> vk::SamplerCreateInfo<'static> {
    let filters = vk::SamplerCreateInfo::default().mag_filter(vk::Filter::LINEAR).min_filter(vk::Filter::LINEAR);
    let levels = filters.mipmap_mode(vk::SamplerMipmapMode::LINEAR).max_lod(vk::LOD_CLAMP_NONE);
    levels.address_mode_u(mode).address_mode_v(mode).address_mode_w(mode)
}

/// An optimally tiled image that is fit for transfers and for `usage`.
fn blank(gpu: &Gpu, format: Format, size: [usize; 2], levels: usize, usage: ImageUsageFlags) -> Image<'_> {
    let info = image_info(format, [size[0] as u32, size[1] as u32, 1]).mip_levels(levels as u32);
    gpu.image(info.usage(usage | ImageUsageFlags::TRANSFER_SRC | ImageUsageFlags::TRANSFER_DST))
}

fn upload<'g>(gpu: &'g Gpu, texture: &Texture, usage: ImageUsageFlags) -> Image<'g> {
    let image = blank(gpu, texture.format, texture.size, texture.levels.len(), usage);
    (0..).zip(&texture.levels).for_each(|(level, bytes)| image.write(image.region(level), bytes));
    if texture.is_compressed() {
        blits::unpack(gpu, &image);
    }
    image
}

fn download(image: &Image<'_>, level: usize) -> picture::Picture {
    let vk::ImageCreateInfo { format, extent, .. } = image.info;
    let size = level_size([extent.width as usize, extent.height as usize], level);
    decode(format, size, &image.read(image.region(level as u32), size[0] * size[1] * texel_bytes(format)))
}

/// Blackens the levels from `first` on, so that an earlier run's results cannot pass for the next one's.
fn erase(gpu: &Gpu, image: &Image<'_>, first: u32) {
    let levels = image.range().base_mip_level(first).level_count(vk::REMAINING_MIP_LEVELS);
    gpu.run(|commands| _ = commands.clear(image, levels, [0; 4]));
}
