//! Images, their views, samplers and texel buffers. Every image stays in the general layout.

use ash::prelude::VkResult;
use ash::vk;
use zerocopy::{Immutable, IntoBytes};

use crate::{Binding, Buffer, Gpu, Memory, Owned};

type Aspect = vk::ImageAspectFlags;
type Kind = vk::DescriptorType;

/// A 2D image of one level that can be sampled and copied. Its builder methods describe any other.
pub fn image_info(format: vk::Format, [width, height, depth]: [u32; 3]) -> vk::ImageCreateInfo<'static> {
    type Usage = vk::ImageUsageFlags;
    vk::ImageCreateInfo::default()
        .image_type(vk::ImageType::TYPE_2D)
        .format(format)
        .extent(vk::Extent3D { width, height, depth })
        .mip_levels(1)
        .array_layers(1)
        .samples(vk::SampleCountFlags::TYPE_1)
        .usage(Usage::SAMPLED | Usage::TRANSFER_SRC | Usage::TRANSFER_DST)
}

/// As [`image_info`], and also fit to be drawn to.
pub fn target_info(format: vk::Format, [width, height]: [u32; 2]) -> vk::ImageCreateInfo<'static> {
    type Usage = vk::ImageUsageFlags;
    let info = image_info(format, [width, height, 1]);
    let is_colour = aspects_of(format) == Aspect::COLOR;
    info.usage(info.usage | if is_colour { Usage::COLOR_ATTACHMENT } else { Usage::DEPTH_STENCIL_ATTACHMENT })
}

pub(crate) fn aspects_of(format: vk::Format) -> Aspect {
    type Format = vk::Format;
    match format {
        Format::D16_UNORM | Format::X8_D24_UNORM_PACK32 | Format::D32_SFLOAT => Aspect::DEPTH,
        Format::S8_UINT => Aspect::STENCIL,
        Format::D16_UNORM_S8_UINT | Format::D24_UNORM_S8_UINT | Format::D32_SFLOAT_S8_UINT => {
            Aspect::DEPTH | Aspect::STENCIL
        }
        _ => Aspect::COLOR,
    }
}

pub struct Image<'g> {
    pub(crate) handle: Owned<'g, vk::Image>,
    _memory: Option<Owned<'g, vk::DeviceMemory>>,
    pub info: vk::ImageCreateInfo<'static>,
}

pub struct ImageView<'g>(pub(crate) Owned<'g, vk::ImageView>);
pub struct Sampler<'g>(Owned<'g, vk::Sampler>);
pub struct TexelView<'g>(Owned<'g, vk::BufferView>);

impl Gpu {
    /// An image in device-local memory, whose contents are undefined.
    pub fn image(&self, info: vk::ImageCreateInfo<'_>) -> Image<'_> {
        self.try_image(info).expect("cannot create an image")
    }

    pub fn try_image(&self, info: vk::ImageCreateInfo<'_>) -> VkResult<Image<'_>> {
        let (mut image, needs) = self.unbound_image(info)?;
        let (index, _) = self.memory_type(Memory::Device, needs.memory_type_bits);
        let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(index);
        // SAFETY: the device has this memory type.
        let memory = self.own(unsafe { self.device.allocate_memory(&info, None) }?, ash::Device::free_memory);
        image.bind(*memory, 0)?;
        image._memory = Some(memory);
        Ok(image)
    }

    /// An image in a buffer's memory, from `offset` rounded up as it needs. None if it cannot use that memory type.
    pub fn image_over<'a>(
        &'a self,
        info: vk::ImageCreateInfo<'_>,
        buffer: &'a Buffer<'_>,
        offset: u64,
    ) -> Option<Image<'a>> {
        let (image, needs) = self.unbound_image(info).expect("vkCreateImage");
        let offset = offset.next_multiple_of(needs.alignment);
        assert!(offset + needs.size <= buffer.size() as u64, "the image needs {} bytes", needs.size);
        (needs.memory_type_bits >> buffer.memory_type & 1 == 1).then(|| {
            image.bind(*buffer.memory, offset).expect("vkBindImageMemory");
            image
        })
    }

    pub fn image_needs(&self, info: vk::ImageCreateInfo<'_>) -> vk::MemoryRequirements {
        self.unbound_image(info).expect("vkCreateImage").1
    }

    /// The usage that makes an optimally tiled image of this format an attachment, if it can be one.
    pub fn attachment_usage(&self, format: vk::Format) -> vk::ImageUsageFlags {
        use vk::{FormatFeatureFlags as Features, ImageUsageFlags as Usage};
        match self.format_properties(format).optimal_tiling_features {
            has if has.contains(Features::COLOR_ATTACHMENT) => Usage::COLOR_ATTACHMENT,
            has if has.contains(Features::DEPTH_STENCIL_ATTACHMENT) => Usage::DEPTH_STENCIL_ATTACHMENT,
            _ => Usage::empty(),
        }
    }

    fn unbound_image(&self, mut info: vk::ImageCreateInfo<'_>) -> VkResult<(Image<'_>, vk::MemoryRequirements)> {
        let fits = info.extent.width <= self.properties.limits.max_framebuffer_width
            && info.extent.height <= self.properties.limits.max_framebuffer_height;
        if self.attachable && fits && info.tiling == vk::ImageTiling::OPTIMAL {
            info.usage |= self.attachment_usage(info.format);
        }
        // SAFETY: all that `info` points to is alive.
        let handle = self.own(unsafe { self.device.create_image(&info, None) }?, ash::Device::destroy_image);
        // SAFETY: the image is alive.
        let needs = unsafe { self.device.get_image_memory_requirements(*handle) };
        let vk::Extent3D { width, height, depth } = info.extent;
        let shape = image_info(info.format, [width, height, depth]).image_type(info.image_type).samples(info.samples);
        let shape = shape.mip_levels(info.mip_levels).array_layers(info.array_layers);
        let info = shape.flags(info.flags).tiling(info.tiling).usage(info.usage);
        Ok((Image { handle, _memory: None, info }, needs))
    }

    pub fn sampler(&self, info: vk::SamplerCreateInfo<'_>) -> Sampler<'_> {
        // SAFETY: all that `info` points to is alive.
        let handle = unsafe { self.device.create_sampler(&info, None) }.expect("vkCreateSampler");
        Sampler(self.own(handle, ash::Device::destroy_sampler))
    }
}

impl<'g> Image<'g> {
    pub(crate) fn without_memory(handle: Owned<'g, vk::Image>, info: vk::ImageCreateInfo<'static>) -> Self {
        Self { handle, _memory: None, info }
    }

    fn bind(&self, memory: vk::DeviceMemory, offset: u64) -> VkResult<()> {
        let gpu = self.handle.gpu;
        // SAFETY: both callers bind a new image, to memory that meets its requirements.
        unsafe { gpu.device.bind_image_memory(*self.handle, memory, offset) }?;
        gpu.run(|commands| _ = commands.enter_general_layout(self));
        Ok(())
    }

    pub fn aspects(&self) -> Aspect {
        aspects_of(self.info.format)
    }

    pub fn size(&self, level: u32) -> [u32; 3] {
        let vk::Extent3D { width, height, depth } = self.info.extent;
        [width, height, depth].map(|length| (length >> level).max(1))
    }

    /// Every aspect, level and layer.
    pub fn range(&self) -> vk::ImageSubresourceRange {
        let range = vk::ImageSubresourceRange::default().aspect_mask(self.aspects());
        range.level_count(self.info.mip_levels).layer_count(self.info.array_layers)
    }

    /// Every aspect and layer of a level.
    pub fn layers(&self, level: u32) -> vk::ImageSubresourceLayers {
        let layers = vk::ImageSubresourceLayers::default().aspect_mask(self.aspects());
        layers.mip_level(level).layer_count(self.info.array_layers)
    }

    /// A whole level, packed tightly from the start of a buffer.
    pub fn region(&self, level: u32) -> vk::BufferImageCopy {
        let [width, height, depth] = self.size(level);
        let region = vk::BufferImageCopy::default().image_subresource(self.layers(level));
        region.image_extent(vk::Extent3D { width, height, depth })
    }

    /// The corners of a level, as a blit takes them.
    pub fn corners(&self, level: u32) -> [vk::Offset3D; 2] {
        let [x, y, z] = self.size(level).map(|length| length as i32);
        [vk::Offset3D::default(), vk::Offset3D { x, y, z }]
    }

    /// Where a linear image keeps its first level and layer.
    pub fn layout(&self) -> vk::SubresourceLayout {
        let first = vk::ImageSubresource::default().aspect_mask(self.aspects());
        // SAFETY: the image is alive.
        unsafe { self.handle.gpu.device.get_image_subresource_layout(*self.handle, first) }
    }

    pub fn write<T: IntoBytes + Immutable>(&self, region: vk::BufferImageCopy, data: &[T]) {
        let gpu = self.handle.gpu;
        let staging = gpu.upload(data);
        gpu.run(|commands| _ = commands.copy_to_image(&staging, self, &[region]));
    }

    /// Copies a region to a buffer of `size` bytes, and returns those.
    pub fn read(&self, region: vk::BufferImageCopy, size: usize) -> Vec<u8> {
        let gpu = self.handle.gpu;
        let staging = gpu.zeroed(size);
        gpu.run(|commands| _ = commands.copy_from_image(self, &staging, &[region]));
        staging.read()
    }

    /// A view of the whole image, to pass to [`Self::view_as`] after any changes.
    pub fn view_info(&self, kind: vk::ImageViewType) -> vk::ImageViewCreateInfo<'static> {
        let info = vk::ImageViewCreateInfo::default().image(*self.handle).view_type(kind);
        info.format(self.info.format).subresource_range(self.range())
    }

    pub fn view(&self, kind: vk::ImageViewType) -> ImageView<'g> {
        self.view_as(self.view_info(kind))
    }

    pub fn view_as(&self, info: vk::ImageViewCreateInfo<'_>) -> ImageView<'g> {
        let gpu = self.handle.gpu;
        // SAFETY: all that `info` points to is alive.
        let handle = unsafe { gpu.device.create_image_view(&info, None) }.expect("vkCreateImageView");
        ImageView(gpu.own(handle, ash::Device::destroy_image_view))
    }
}

impl ImageView<'_> {
    pub fn storage(&self) -> Binding {
        Binding::image(Kind::STORAGE_IMAGE, *self.0, vk::Sampler::null())
    }

    /// The view alone, for fetches or for a separate sampler.
    pub fn sampled(&self) -> Binding {
        Binding::image(Kind::SAMPLED_IMAGE, *self.0, vk::Sampler::null())
    }

    pub fn input(&self) -> Binding {
        Binding::image(Kind::INPUT_ATTACHMENT, *self.0, vk::Sampler::null())
    }

    pub fn combined(&self, sampler: &Sampler<'_>) -> Binding {
        Binding::image(Kind::COMBINED_IMAGE_SAMPLER, *self.0, *sampler.0)
    }
}

impl Sampler<'_> {
    pub fn separate(&self) -> Binding {
        Binding::image(Kind::SAMPLER, vk::ImageView::null(), *self.0)
    }
}

impl<'g> Buffer<'g> {
    /// A view of `size` bytes of a buffer that [`Gpu::texel_buffer`] made.
    pub fn texels(&self, format: vk::Format, offset: u64, size: u64) -> TexelView<'g> {
        let gpu = self.handle.gpu;
        let info = vk::BufferViewCreateInfo::default().buffer(*self.handle).format(format).offset(offset).range(size);
        // SAFETY: the buffer is alive.
        let handle = unsafe { gpu.device.create_buffer_view(&info, None) }.expect("vkCreateBufferView");
        TexelView(gpu.own(handle, ash::Device::destroy_buffer_view))
    }
}

impl TexelView<'_> {
    pub fn uniform(&self) -> Binding {
        Binding::texels(Kind::UNIFORM_TEXEL_BUFFER, *self.0)
    }

    pub fn storage(&self) -> Binding {
        Binding::texels(Kind::STORAGE_TEXEL_BUFFER, *self.0)
    }
}
