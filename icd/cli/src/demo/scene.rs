//! Columns of basalt in a lake of lava: instanced, textured, lit and multisampled.

use std::array::from_fn;
use std::f32::consts::TAU;
use std::fs::File;
use std::path::Path;
use std::slice;
use std::time::{Duration, Instant};

use anyhow::Result;
use ash::vk::{self, ImageAspectFlags as Aspect, ImageUsageFlags as Usage, SampleCountFlags as Samples};

use super::device::Device;

pub const NAME: &str = "lit scene, 1280 x 720, 4 samples";
const SIZE: vk::Extent2D = vk::Extent2D { width: 1280, height: 720 };
const COLOUR: vk::Format = vk::Format::R8G8B8A8_SRGB;
const DEPTH: vk::Format = vk::Format::D32_SFLOAT;
const GENERAL: vk::ImageLayout = vk::ImageLayout::GENERAL;
const NOISE_SIDE: u32 = 256;

/// Each is a vertex and a fragment shader, with the vertices and instances that the first one expects.
const DRAWS: [([&[u8]; 2], [u32; 2]); 2] = [
    (
        [include_bytes!("../../shaders/columns.vert.spv"), include_bytes!("../../shaders/columns.frag.spv")],
        [6 * 15, 48 * 48],
    ),
    ([include_bytes!("../../shaders/backdrop.vert.spv"), include_bytes!("../../shaders/backdrop.frag.spv")], [3, 1]),
];

/// The shaders' push constants.
const VIEW: [[f32; 4]; 6] = [
    // The eye.
    [0.0, 5.5, -7.0, 0.0],
    // Rightwards and upwards, each with the tangent of half the view's angle; and forwards.
    [1.0, 0.0, 0.0, 0.8],
    [0.0, 0.976, 0.22, 0.45],
    [0.0, -0.22, 0.976, 0.0],
    // Towards the sun.
    [-0.8, 0.36, 0.48, 0.0],
    // The colour of the haze, and its density.
    [0.55, 0.24, 0.15, 0.012],
];

pub struct Scene<'i> {
    pub device: Device<'i>,
    pub frame: vk::CommandBuffer,
    pub compile_time: Duration,
    picture: vk::Image,
}

impl<'i> Scene<'i> {
    pub fn new(mut device: Device<'i>) -> Result<Self> {
        let target = |format, samples, usage| image_info(format, SIZE, usage).samples(samples);
        let (_, samples) = image(&mut device, target(COLOUR, Samples::TYPE_4, Usage::COLOR_ATTACHMENT))?;
        let (_, depth) = image(&mut device, target(DEPTH, Samples::TYPE_4, Usage::DEPTH_STENCIL_ATTACHMENT))?;
        let (picture, resolved) =
            image(&mut device, target(COLOUR, Samples::TYPE_1, Usage::COLOR_ATTACHMENT | Usage::TRANSFER_SRC))?;
        let (texture, stages) =
            ([noise_texture(&mut device)?], vk::ShaderStageFlags::VERTEX | vk::ShaderStageFlags::FRAGMENT);
        let write = vk::WriteDescriptorSet::default().descriptor_type(vk::DescriptorType::COMBINED_IMAGE_SAMPLER);
        let (layout, set) = device.bind(stages, write.image_info(&texture))?;

        let start = Instant::now();
        let pipelines =
            DRAWS.iter().map(|&(shaders, _)| pipeline(&mut device, layout, shaders)).collect::<Result<Vec<_>>>()?;
        let compile_time = start.elapsed();

        let attachment =
            vk::RenderingAttachmentInfo::default().image_layout(GENERAL).store_op(vk::AttachmentStoreOp::DONT_CARE);
        let colour = attachment.image_view(samples).load_op(vk::AttachmentLoadOp::DONT_CARE);
        let colours = [colour
            .resolve_mode(vk::ResolveModeFlags::AVERAGE)
            .resolve_image_view(resolved)
            .resolve_image_layout(GENERAL)];
        let far = vk::ClearValue { depth_stencil: vk::ClearDepthStencilValue { depth: 1.0, stencil: 0 } };
        let depth = attachment.image_view(depth).load_op(vk::AttachmentLoadOp::CLEAR).clear_value(far);
        let pass = vk::RenderingInfo::default().render_area(SIZE.into()).layer_count(1);
        let constants = Vec::from_iter(VIEW.as_flattened().iter().flat_map(|value| value.to_ne_bytes()));
        // SAFETY: every handle is a live one of this device, and all that the shaders use is bound before they run.
        let frame = device.record(|device, commands| unsafe {
            device.cmd_begin_rendering(commands, &pass.color_attachments(&colours).depth_attachment(&depth));
            device.cmd_bind_descriptor_sets(commands, vk::PipelineBindPoint::GRAPHICS, layout, 0, &[set], &[]);
            device.cmd_push_constants(commands, layout, stages, 0, &constants);
            for (pipeline, (_, [vertices, instances])) in pipelines.into_iter().zip(DRAWS) {
                device.cmd_bind_pipeline(commands, vk::PipelineBindPoint::GRAPHICS, pipeline);
                device.cmd_draw(commands, vertices, instances, 0, 0);
            }
            device.cmd_end_rendering(commands);
        })?;
        Ok(Self { device, frame, compile_time, picture })
    }

    /// Writes the last frame as a PNG.
    pub fn save(&mut self, path: &Path) -> Result<()> {
        let (buffer, mapped) = self.device.staging(&vec![0; (SIZE.width * SIZE.height) as usize])?;
        // SAFETY: the buffer has room for the image.
        let copy = self.device.record(|device, commands| unsafe {
            device.cmd_copy_image_to_buffer(commands, self.picture, GENERAL, buffer, &[region(SIZE, 0)]);
        })?;
        self.device.execute(copy)?;
        // SAFETY: the memory is mapped as long as the device lives, and nothing is running.
        let pixels =
            Vec::from_iter(unsafe { &*mapped }.iter().flat_map(|pixel| pixel.to_ne_bytes().into_iter().take(3)));
        let mut encoder = png::Encoder::new(File::create(path)?, SIZE.width, SIZE.height);
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&pixels)?;
        Ok(writer.finish()?)
    }
}

fn image_info(format: vk::Format, size: vk::Extent2D, usage: Usage) -> vk::ImageCreateInfo<'static> {
    let info = vk::ImageCreateInfo::default().image_type(vk::ImageType::TYPE_2D).format(format).extent(size.into());
    info.mip_levels(1).array_layers(1).samples(Samples::TYPE_1).usage(usage)
}

fn region(size: vk::Extent2D, level: u32) -> vk::BufferImageCopy {
    let layers = vk::ImageSubresourceLayers::default().aspect_mask(Aspect::COLOR).mip_level(level).layer_count(1);
    vk::BufferImageCopy::default().image_subresource(layers).image_extent(size.into())
}

/// An image in the general layout, and a view of all of it.
fn image(device: &mut Device<'_>, info: vk::ImageCreateInfo<'_>) -> Result<(vk::Image, vk::ImageView)> {
    let aspect = if info.format == DEPTH { Aspect::DEPTH } else { Aspect::COLOR };
    let range = vk::ImageSubresourceRange::default().aspect_mask(aspect).level_count(info.mip_levels).layer_count(1);
    // SAFETY: every device that draws supports these images, and the memory meets their requirements.
    unsafe {
        let image = device.own(device.create_image(&info, None)?, ash::Device::destroy_image);
        let memory =
            device.allocate(device.get_image_memory_requirements(image), vk::MemoryPropertyFlags::DEVICE_LOCAL)?;
        device.bind_image_memory(image, memory, 0)?;
        let barriers = [vk::ImageMemoryBarrier::default().image(image).subresource_range(range).new_layout(GENERAL)];
        let all = vk::PipelineStageFlags::ALL_COMMANDS;
        let enter = device.record(|device, commands| {
            device.cmd_pipeline_barrier(commands, all, all, vk::DependencyFlags::empty(), &[], &[], &barriers);
        })?;
        device.execute(enter)?;
        let view =
            vk::ImageViewCreateInfo::default().image(image).view_type(vk::ImageViewType::TYPE_2D).format(info.format);
        let view = device.create_image_view(&view.subresource_range(range), None)?;
        Ok((image, device.own(view, ash::Device::destroy_image_view)))
    }
}

/// Smooth noise that repeats over the unit square, without the octaves that `side` texels are too few to show.
fn noise([u, v]: [f32; 2], seed: u32, side: u32) -> f32 {
    let octave = |cells: u32| {
        let corner = |right: u32, down: u32| {
            let [x, y] = [(u, right), (v, down)].map(|(at, step)| ((at * cells as f32) as u32 + step) % cells);
            let mixed = (x << 20 ^ y << 10 ^ cells << 2 ^ seed).wrapping_mul(0x9e37_79b1);
            (mixed ^ mixed >> 15).wrapping_mul(0x85eb_ca77) as f32 / u32::MAX as f32 - 0.5
        };
        let [across, down] = [u, v].map(|at| 0.5 - 0.5 * ((at * cells as f32).fract() * TAU / 2.0).cos());
        let row = |y| corner(0, y) * (1.0 - across) + corner(1, y) * across;
        (row(0) * (1.0 - down) + row(1) * down) * (cells as f32).powf(-0.6) * 1.3
    };
    0.5 + (2..side.ilog2()).map(|power| octave(1 << power)).sum::<f32>()
}

/// Each channel holds its own noise.
fn noise_texture(device: &mut Device<'_>) -> Result<vk::DescriptorImageInfo> {
    let (square, levels) = (|side| vk::Extent2D { width: side, height: side }, NOISE_SIDE.ilog2() + 1);
    let info = image_info(vk::Format::R8G8B8A8_UNORM, square(NOISE_SIDE), Usage::SAMPLED | Usage::TRANSFER_DST);
    let (image, image_view) = image(device, info.mip_levels(levels))?;
    let (mut texels, mut regions) = (Vec::new(), Vec::new());
    for level in 0..levels {
        let side = NOISE_SIDE >> level;
        regions.push(region(square(side), level).buffer_offset(size_of_val(&texels[..]) as u64));
        let places = (0..side * side).map(|at| [at % side, at / side].map(|texel| (texel as f32 + 0.5) / side as f32));
        texels.extend(
            places.map(|place| u32::from_ne_bytes(from_fn(|seed| (255.0 * noise(place, seed as u32, side)) as u8))),
        );
    }
    let (buffer, _) = device.staging(&texels)?;
    // SAFETY: the regions lie within both.
    let copy = device.record(|device, commands| unsafe {
        device.cmd_copy_buffer_to_image(commands, buffer, image, GENERAL, &regions)
    })?;
    device.execute(copy)?;
    let info = vk::SamplerCreateInfo::default().mag_filter(vk::Filter::LINEAR).min_filter(vk::Filter::LINEAR);
    let info = info.mipmap_mode(vk::SamplerMipmapMode::LINEAR).max_lod(vk::LOD_CLAMP_NONE);
    // SAFETY: the description points to nothing.
    let sampler = device.own(unsafe { device.create_sampler(&info, None) }?, ash::Device::destroy_sampler);
    Ok(vk::DescriptorImageInfo { sampler, image_view, image_layout: GENERAL })
}

fn pipeline(
    device: &mut Device<'_>,
    layout: vk::PipelineLayout,
    [vertex, fragment]: [&[u8]; 2],
) -> Result<vk::Pipeline> {
    let stages =
        [device.stage(vk::ShaderStageFlags::VERTEX, vertex)?, device.stage(vk::ShaderStageFlags::FRAGMENT, fragment)?];
    let input = vk::PipelineVertexInputStateCreateInfo::default();
    let assembly = vk::PipelineInputAssemblyStateCreateInfo::default().topology(vk::PrimitiveTopology::TRIANGLE_LIST);
    let (viewports, scissors) =
        ([vk::Viewport::default().width(SIZE.width as f32).height(SIZE.height as f32).max_depth(1.0)], [SIZE.into()]);
    let viewport = vk::PipelineViewportStateCreateInfo::default().viewports(&viewports).scissors(&scissors);
    let raster = vk::PipelineRasterizationStateCreateInfo::default().cull_mode(vk::CullModeFlags::BACK).line_width(1.0);
    let multisample = vk::PipelineMultisampleStateCreateInfo::default().rasterization_samples(Samples::TYPE_4);
    let depth = vk::PipelineDepthStencilStateCreateInfo::default().depth_test_enable(true).depth_write_enable(true);
    let depth = depth.depth_compare_op(vk::CompareOp::LESS_OR_EQUAL);
    let opaque = vk::PipelineColorBlendAttachmentState::default().color_write_mask(vk::ColorComponentFlags::RGBA);
    let blend = vk::PipelineColorBlendStateCreateInfo::default().attachments(slice::from_ref(&opaque));
    let mut formats =
        vk::PipelineRenderingCreateInfo::default().color_attachment_formats(&[COLOUR]).depth_attachment_format(DEPTH);
    let info = vk::GraphicsPipelineCreateInfo::default()
        .stages(&stages)
        .vertex_input_state(&input)
        .input_assembly_state(&assembly)
        .viewport_state(&viewport)
        .rasterization_state(&raster)
        .multisample_state(&multisample)
        .depth_stencil_state(&depth)
        .color_blend_state(&blend)
        .layout(layout)
        .push_next(&mut formats);
    // SAFETY: the modules fit `layout`, and all that `info` points to is alive.
    let pipelines = unsafe { device.create_graphics_pipelines(vk::PipelineCache::null(), &[info], None) };
    Ok(device.own(pipelines.map_err(|(_, error)| error)?[0], ash::Device::destroy_pipeline))
}
