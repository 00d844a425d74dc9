//! What samplers can do beyond a weighted mean and three borders, and that both forms of a shader give the same bits.

use std::array::from_fn;

use scoria_harness::{Gpu, vk};

use super::bounds::{Bounds, Texel};
use super::check_each;
use super::format::{Class, Format};
use super::formats::Family;
use super::probe::{self, Query};
use super::reference::Operation;
use super::texture::Kind::{Plane, Planes};
use super::texture::Texture;
use super::trial::{lod_probes, sampler_for, trials};
use crate::case::{Cases, assert_same, require};

type Name = vk::Format;

const FORMATS: [Name; 4] = [Name::R8G8B8A8_UNORM, Name::B8G8R8A8_SRGB, Name::R16G16_SFLOAT, Name::R8_SNORM];
/// Covers decoding, of sRGB too.
const ERROR: f64 = 1e-3;

pub fn add(cases: &mut Cases) {
    cases.add("least_and_greatest", least_and_greatest);
    cases.add("custom_border", custom_border).needs(vk::EXT_CUSTOM_BORDER_COLOR_NAME);
    cases.add("swizzled_border", swizzled_border).needs(vk::EXT_BORDER_COLOR_SWIZZLE_NAME);
    cases.add("forms_agree", forms_agree).scoria_only();
}

fn trilinear(mode: vk::SamplerAddressMode) -> vk::SamplerCreateInfo<'static> {
    let filters = vk::SamplerCreateInfo::default().mag_filter(vk::Filter::LINEAR).min_filter(vk::Filter::LINEAR);
    filters.mipmap_mode(vk::SamplerMipmapMode::LINEAR).max_lod(1.0).address_mode_u(mode).address_mode_v(mode)
}

fn query([x, y]: [f32; 2], lod: f32) -> Query {
    Query { at: [x, y, 0.0, 0.0], lod, ..Query::default() }
}

/// Of a 2x2 image: only the texels that have some weight count.
fn least_and_greatest(gpu: &Gpu) {
    require(gpu.features.v12.sampler_filter_minmax == vk::TRUE, "samplerFilterMinmax");
    let (probes, needed) = (lod_probes(gpu, Class::Float, Plane), vk::FormatFeatureFlags::SAMPLED_IMAGE_FILTER_MINMAX);
    let queries = [query([0.5; 2], 0.0), query([0.25, 0.5], 0.0), query([0.75, 0.25], 0.5)];
    let modes = [vk::SamplerReductionMode::MIN, vk::SamplerReductionMode::MAX];
    check_each(FORMATS.map(Format::of).into_iter().filter(|format| format.supports(gpu, needed)), |&format| {
        let texture = Texture::new(gpu, Plane, format, [2, 2, 1]);
        let [fine, coarse] = [0, 1].map(|level| &texture.contents.levels[level].texels);
        let reached = [fine.clone(), vec![fine[0], fine[2]], vec![fine[1], coarse[0]]];
        modes.into_iter().try_for_each(|mode| {
            let pick = if mode == vk::SamplerReductionMode::MIN { f64::min } else { f64::max };
            let mut reduction = vk::SamplerReductionModeCreateInfo::default().reduction_mode(mode);
            let sampler = gpu.sampler(trilinear(vk::SamplerAddressMode::CLAMP_TO_EDGE).push_next(&mut reduction));
            let extreme = |texels: &Vec<Texel>| {
                texels.iter().fold(texels[0], |best, texel| from_fn(|channel| pick(best[channel], texel[channel])))
            };
            let bounds = reached.each_ref().map(|texels| Bounds::exactly(extreme(texels)).widened(ERROR));
            probe::check(&probes, &[texture.view().combined(&sampler)], Class::Float, &queries, &bounds)
        })
    });
}

/// Far outside, and then halfway between the border and the first texel.
fn custom_border(gpu: &Gpu) {
    let (probes, queries) = (lod_probes(gpu, Class::Float, Plane), [query([3.0, 0.5], 0.0), query([0.0, 0.25], 0.0)]);
    check_each(FORMATS.map(Format::of), |&format| {
        let (texture, float32) = (Texture::new(gpu, Plane, format, [2, 2, 1]), from_fn(|_| fastrand::f32()));
        let custom = vk::SamplerCustomBorderColorCreateInfoEXT::default().format(format.name);
        let mut custom = custom.custom_border_color(vk::ClearColorValue { float32 });
        let info = trilinear(vk::SamplerAddressMode::CLAMP_TO_BORDER).border_color(vk::BorderColor::FLOAT_CUSTOM_EXT);
        let (sampler, border) = (gpu.sampler(info.push_next(&mut custom)), format.complete(float32.map(f64::from)));
        let halfway = from_fn(|channel| border[channel].midpoint(texture.contents.levels[0].texels[0][channel]));
        let bounds = [border, halfway].map(|texel| Bounds::exactly(texel).widened(ERROR));
        probe::check(&probes, &[texture.view().combined(&sampler)], Class::Float, &queries, &bounds)
    });
}

/// A border takes the view's swizzle, after the format has had its say.
fn swizzled_border(gpu: &Gpu) {
    require(gpu.features.border_swizzles.border_color_swizzle_from_image == vk::TRUE, "borderColorSwizzleFromImage");
    let (probes, float32) = (lod_probes(gpu, Class::Float, Plane), from_fn(|_| fastrand::f32()));
    let borders =
        [(vk::BorderColor::FLOAT_CUSTOM_EXT, float32), (vk::BorderColor::FLOAT_OPAQUE_BLACK, [0.0, 0.0, 0.0, 1.0])];
    check_each(FORMATS.map(Format::of), |&format| {
        type Source = vk::ComponentSwizzle;
        let texture = Texture::new(gpu, Plane, format, [2, 2, 1]);
        let components = vk::ComponentMapping { r: Source::A, g: Source::ONE, b: Source::R, a: Source::G };
        let view = texture.image.view_as(texture.view_info().components(components));
        borders.into_iter().try_for_each(|(border, float32)| {
            let custom = vk::SamplerCustomBorderColorCreateInfoEXT::default().format(format.name);
            let mut custom = custom.custom_border_color(vk::ClearColorValue { float32 });
            let info = trilinear(vk::SamplerAddressMode::CLAMP_TO_BORDER).border_color(border);
            let (sampler, [red, green, _, alpha]) =
                (gpu.sampler(info.push_next(&mut custom)), format.complete(float32.map(f64::from)));
            let bounds = [Bounds::exactly([alpha, 1.0, red, green]).widened(ERROR)];
            probe::check(&probes, &[view.combined(&sampler)], Class::Float, &[query([3.0, 0.5], 0.0)], &bounds)
        })
    });
}

/// Some formats have code of their own once they are known.
fn forms_agree(gpu: &Gpu) {
    let probes = lod_probes(gpu, Class::Float, Planes);
    let formats = Family::Compressed.formats(gpu, Default::default()).take(4).chain(FORMATS.map(Format::of));
    for format in formats {
        let texture = Texture::new(gpu, Planes, format, [19, 10, 2]);
        for round in (0..40).step_by(8) {
            let info = sampler_for(gpu, format, round);
            let (sampler, (queries, _)) =
                (gpu.sampler(info), trials(gpu, &texture.contents, info, Operation::default()));
            let [special, general] =
                probes.each_ref().map(|probe| probe.run(&[texture.view().combined(&sampler)], &queries));
            assert_same(&special, &general, format_args!("{format}, {info:?}"));
        }
    }
}
