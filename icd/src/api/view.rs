//! Views and samplers. Each keeps a few words in device memory, for kernels to read.

use core::ptr::NonNull;

use ash::vk;
use scoria_core::abi::BufferDescriptor;
use scoria_core::command::images::{Described, ViewRange, describe_texel_buffer, describe_view};
use scoria_core::format::{Aspect, Features, Format};
use scoria_core::kernels::image::{
    AddressMode, ImageDescriptor, MAX_LOD_BIAS, SamplerInfo, SamplerState, Swizzle, ViewState,
};
use zerocopy::{Immutable, IntoBytes};

use super::format::{max_buffer_texels, number};
use super::{Attachment, Device, aspects};
use crate::Result;
use crate::allocator::Callbacks;
use crate::boundary::{Out, chained, refuse};
use crate::object::Handle;

const UNSUPPORTED: vk::Result = vk::Result::ERROR_FORMAT_NOT_SUPPORTED;

/// A copy of some words in the device's heap.
struct Info {
    device: NonNull<Device>,
    start: NonNull<u8>,
    bytes: usize,
}

impl Info {
    fn new(device: &Device, words: &(impl IntoBytes + Immutable)) -> Result<Self> {
        let bytes = words.as_bytes();
        let start = device.info_heap().allocate_zeroed(device, bytes.len())?;
        // SAFETY: the block is this long, and new.
        unsafe { start.as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(Self { device: device.into(), start, bytes: bytes.len() })
    }

    fn descriptor(&self) -> BufferDescriptor {
        BufferDescriptor { address: self.start.expose_provenance().get() as u64, size: self.bytes as u64 }
    }
}

impl Drop for Info {
    fn drop(&mut self) {
        // SAFETY: a device outlives its objects, and the block is from its heap. Work that still reads it finds other
        // numbers there, and stays within its texels whatever they are.
        unsafe { self.device.as_ref().info_heap().free(self.start, self.bytes) }
    }
}

/// Of an image or of a buffer.
pub struct View {
    texels: BufferDescriptor,
    state: ViewState,
    info: Info,
    pub attachment: Attachment,
}

impl View {
    fn new(device: &Device, Described { texels, state, info }: Described) -> Result<Self> {
        Ok(Self { texels, state, info: Info::new(device, &info)?, attachment: Attachment::default() })
    }

    pub fn write(view: Option<&Self>, to: &mut ImageDescriptor) {
        (to.texels, to.view, to.states.view) =
            view.map_or_else(Default::default, |view| (view.texels, view.info.descriptor(), view.state));
    }
}

fn swizzle(given: vk::ComponentSwizzle, identity: Swizzle) -> Swizzle {
    match given {
        vk::ComponentSwizzle::ZERO => Swizzle::Zero,
        vk::ComponentSwizzle::ONE => Swizzle::One,
        vk::ComponentSwizzle::R => Swizzle::Red,
        vk::ComponentSwizzle::G => Swizzle::Green,
        vk::ComponentSwizzle::B => Swizzle::Blue,
        vk::ComponentSwizzle::A => Swizzle::Alpha,
        _ => identity,
    }
}

pub unsafe fn create_image_view(
    device: &Device,
    info: &vk::ImageViewCreateInfo,
    callbacks: Callbacks,
    out: Out<vk::ImageView>,
) -> Result {
    // SAFETY: valid usage.
    let (image, range) = (unsafe { info.image.get() }, info.subresource_range);
    // No shader can use a view that has both depth and stencil.
    let aspect = aspects(range.aspect_mask).next().unwrap_or(Aspect::Colour);
    let Some(format) = Format::planes(number(info.format)).find(|plane| plane.aspect == aspect) else {
        return refuse(
            UNSUPPORTED,
            format_args!("image view refused: format {} is not supported, for that aspect", number(info.format)),
        );
    };
    // A decoded copy has alpha even where the format has none, and a border would show that.
    let alpha = if format.compression.is_some() && format.fields[3].bits == 0 { Swizzle::One } else { Swizzle::Alpha };
    let (image, format) = image.decoded_copy().zip(format.decoded()).unwrap_or((*image, format));
    let levels = image.levels(aspect, range.base_mip_level, range.level_count);
    let rest = levels.clone().next().map_or(0, |first| first.size[2].saturating_sub(range.base_array_layer));
    let layers = if range.layer_count == vk::REMAINING_ARRAY_LAYERS { rest } else { range.layer_count };
    let layers = (info.view_type != vk::ImageViewType::TYPE_3D).then_some((range.base_array_layer, layers));
    let vk::ComponentMapping { r, g, b, a } = info.components;
    let swizzle = core::array::from_fn(|channel| swizzle([r, g, b, a][channel], ViewState::IDENTITY[channel]));
    let swizzle = swizzle.map(|source| if source == Swizzle::Alpha { alpha } else { source });
    let Some(described) = describe_view(levels, ViewRange { format, swizzle, layers }) else {
        return refuse(
            UNSUPPORTED,
            "image view refused: the image has no memory, or its levels, layers or texel size are not the view's",
        );
    };
    let (level, first_layer) = (range.base_mip_level, range.base_array_layer);
    let attachment = Attachment { image: info.image, format: info.format, level, first_layer };
    device.create(callbacks, out, View { attachment, ..View::new(device, described)? })
}

pub unsafe fn create_buffer_view(
    device: &Device,
    info: &vk::BufferViewCreateInfo,
    callbacks: Callbacks,
    out: Out<vk::BufferView>,
) -> Result {
    let Some(format) = Format::of(number(info.format)).filter(|format| {
        Features::of_buffers(format.number).intersects(Features::UNIFORM_TEXELS | Features::STORAGE_TEXELS)
    }) else {
        return refuse(
            UNSUPPORTED,
            format_args!("buffer view refused: format {} is not supported", number(info.format)),
        );
    };
    // SAFETY: valid usage.
    let (address, bytes) = unsafe { info.buffer.get() }.clamp(info.offset, info.range);
    let bytes = bytes.min(u64::from(max_buffer_texels(&device.adapter().capabilities)) * u64::from(format.bytes));
    device.create(callbacks, out, View::new(device, describe_texel_buffer(address, bytes, &format))?)
}

pub struct Sampler {
    state: SamplerState,
    info: Info,
}

/// What a descriptor holds of a sampler.
pub type SamplerPart = (BufferDescriptor, SamplerState);

impl Sampler {
    pub fn part(sampler: Option<&Self>) -> SamplerPart {
        sampler.map_or_else(Default::default, |sampler| (sampler.info.descriptor(), sampler.state))
    }
}

pub unsafe fn create_sampler(
    device: &Device,
    info: &vk::SamplerCreateInfo,
    callbacks: Callbacks,
    out: Out<vk::Sampler>,
) -> Result {
    use vk::{BorderColor as Border, SamplerAddressMode as Mode, SamplerReductionMode as Reduction};
    let modes = [info.address_mode_u, info.address_mode_v, info.address_mode_w].map(|mode| match mode {
        Mode::REPEAT => AddressMode::Repeat,
        Mode::MIRRORED_REPEAT => AddressMode::MirroredRepeat,
        Mode::CLAMP_TO_BORDER => AddressMode::ClampToBorder,
        Mode::MIRROR_CLAMP_TO_EDGE => AddressMode::MirrorClampToEdge,
        _ => AddressMode::ClampToEdge,
    });
    // What cannot show is left out, so that it makes no variants.
    let border =
        if modes.contains(&AddressMode::ClampToBorder) { info.border_color } else { Border::FLOAT_TRANSPARENT_BLACK };
    let is_white = matches!(border, Border::FLOAT_OPAQUE_WHITE | Border::INT_OPAQUE_WHITE);
    let [magnifying, minifying] = [info.mag_filter, info.min_filter].map(|filter| filter == vk::Filter::LINEAR);
    // SAFETY: valid usage. Every member of a colour is four words.
    let (custom, reduction) = unsafe {
        let custom = chained::<vk::SamplerCustomBorderColorCreateInfoEXT>(info.p_next).as_ref();
        let reduction = chained::<vk::SamplerReductionModeCreateInfo>(info.p_next).as_ref();
        (custom.map(|given| given.custom_border_color.uint32), reduction.map(|given| given.reduction_mode))
    };
    let state = SamplerState::new(modes)
        .with_custom_border(matches!(border, Border::FLOAT_CUSTOM_EXT | Border::INT_CUSTOM_EXT))
        .with_extreme(reduction == Some(Reduction::MIN), reduction == Some(Reduction::MAX))
        .with_linear(magnifying, minifying, info.mipmap_mode == vk::SamplerMipmapMode::LINEAR)
        .with_anisotropy(info.anisotropy_enable != vk::FALSE && info.max_anisotropy > 1.0)
        .with_unnormalised_coordinates(info.unnormalized_coordinates != vk::FALSE)
        .with_border(is_white || matches!(border, Border::FLOAT_OPAQUE_BLACK | Border::INT_OPAQUE_BLACK), is_white)
        .with_comparison(if info.compare_enable != vk::FALSE { info.compare_op.as_raw() as u32 } else { 0 });
    let vk::SamplerCreateInfo { min_lod, max_lod, max_anisotropy, .. } = *info;
    let numbers = SamplerInfo {
        state,
        lod_bias: info.mip_lod_bias.clamp(-MAX_LOD_BIAS, MAX_LOD_BIAS),
        min_lod,
        max_lod,
        max_anisotropy,
        border: custom.unwrap_or_default(),
    };
    device.create(callbacks, out, Sampler { state, info: Info::new(device, &numbers)? })
}

destructors!(destroy_buffer_view: BufferView, destroy_image_view: ImageView, destroy_sampler: Sampler);
