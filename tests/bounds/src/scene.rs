//! One whole life of an instance: it creates every kind of object, computes, draws a frame and presents.
//!
//! It calls the driver with no loader between, so that every allocation and every system call is the driver's. It does
//! no floating-point arithmetic of its own.

use std::cell::RefCell;
use std::ffi::c_void;
use std::{mem, slice};

use ash::prelude::VkResult;
use ash::{ext, khr, vk};
use scoria_harness::rendering::rectangle;
use scoria_harness::{graphics, image_info, shader, target_info};

use crate::process::{loaded, open_library};
use crate::work::new_gpu;

const COLOUR: vk::Format = vk::Format::R8G8B8A8_UNORM;
const GENERAL: vk::ImageLayout = vk::ImageLayout::GENERAL;
const SIDE: u32 = 96;
/// The frame is scaled to this, by a factor that no float holds.
const SMALL_SIDE: u32 = 23;
const INVOCATIONS: usize = 512;
const RESULT_BYTES: usize = 8 * INVOCATIONS;
const BUFFER_BYTES: usize = RESULT_BYTES + (4 * SMALL_SIDE * SMALL_SIDE) as usize;

const COMPUTE: &str = "#version 450
    layout(local_size_x = 16) in;
    layout(binding = 0) volatile buffer Results { uvec2 results[]; };
    layout(push_constant) uniform Params { uint step; };
    void main() {
        uint i = gl_GlobalInvocationID.x, sum = 0;
        for (uint n = 0; n != i % 5; n += step) sum += results[i].x + i;
        float tenth = 0.1;
        results[i] = uvec2(sum, floatBitsToUint(float(i) / 3.0 + tenth * tenth) ^ floatBitsToUint(uintBitsToFloat(i) * 3.0));
    }";
const VERTEX: &str = "#version 450
    void main() { gl_Position = vec4(gl_VertexIndex / 2 * 4 - 1, gl_VertexIndex % 2 * 4 - 1, 0.5, 1); }";
const FRAGMENT: &str = "#version 450
    layout(binding = 1) uniform sampler2D plain;
    layout(location = 0) out vec4 colour;
    void main() { colour = vec4(texture(plain, gl_FragCoord.xy).rg, gl_FragCoord.z, fract(gl_FragCoord.x / 7.0)); }";

type Callbacks<'a> = Option<&'a vk::AllocationCallbacks<'a>>;

pub struct Scene {
    /// The process's only reference to the driver.
    pub library: *mut c_void,
    entry: ash::Entry,
    shaders: [Vec<u32>; 3],
    draws: bool,
}

// SAFETY: any thread may use a library's handle.
unsafe impl Sync for Scene {}

#[derive(PartialEq)]
pub struct Outcome {
    bytes: Vec<u8>,
    has_drawn: bool,
}

impl Outcome {
    pub fn assert_right(&self) {
        let (results, frame) = self.bytes.split_at(RESULT_BYTES);
        let sums = results.as_chunks().0.iter().step_by(2).map(|&word| u32::from_ne_bytes(word));
        assert!(sums.eq((0..INVOCATIONS as u32).map(|i| i % 5 * i)), "the dispatch is wrong");
        let expected = if self.has_drawn { [51, 153, 102] } else { [0, 255, 0] };
        assert!(frame.chunks(4).all(|pixel| pixel[..3] == expected), "the frame is wrong: {:?}", &frame[..16]);
    }
}

/// Destroys what has been made, last first, however the scene ends.
#[derive(Default)]
struct Undo<'a>(RefCell<Vec<Box<dyn FnOnce() + 'a>>>);

impl<'a> Undo<'a> {
    fn push(&self, step: impl FnOnce() + 'a) {
        self.0.borrow_mut().push(Box::new(step));
    }
}

impl Drop for Undo<'_> {
    fn drop(&mut self) {
        self.0.take().into_iter().rev().for_each(|step| step());
    }
}

/// Every call on it is unsafe for one reason: the handles must be those that the scene has made, in a fit state.
struct Stage<'a> {
    device: &'a ash::Device,
    memory: vk::PhysicalDeviceMemoryProperties,
    callbacks: Callbacks<'a>,
    undo: Undo<'a>,
}

macro_rules! make {
    ($stage:expr, $create:ident, $destroy:ident, $info:expr) => {{
        let (device, callbacks) = ($stage.device, $stage.callbacks);
        let handle = device.$create(&$info, callbacks)?;
        $stage.undo.push(move || device.$destroy(handle, callbacks));
        handle
    }};
}

impl Scene {
    pub fn new() -> Self {
        let gpu = new_gpu();
        let library = open_library(&loaded("libvulkan_scoria")[0], libc::RTLD_NOW);
        // SAFETY: the loader's interface gives the symbol this type, and the library stays open.
        let entry = unsafe {
            let symbol = libc::dlsym(library, c"vk_icdGetInstanceProcAddr".as_ptr());
            let get_instance_proc_addr = mem::transmute::<*mut c_void, vk::PFN_vkGetInstanceProcAddr>(symbol);
            ash::Entry::from_static_fn(ash::StaticFn { get_instance_proc_addr })
        };
        let sources = [("comp", COMPUTE), ("vert", VERTEX), ("frag", FRAGMENT)];
        let shaders = sources.map(|(stage, source)| shader::stage(stage, "vulkan1.2", source));
        Self { library, entry, shaders, draws: gpu.draws() }
    }

    /// Gives the first error, if any call has one.
    pub fn play(&self, callbacks: Callbacks) -> VkResult<Outcome> {
        self.perform(callbacks, false).map(|outcome| outcome.expect("the work has an end"))
    }

    /// Leaks everything, once a dispatch that never ends is submitted.
    pub fn start_endless(&self) {
        self.perform(None, true).unwrap();
    }

    fn perform(&self, callbacks: Callbacks, is_endless: bool) -> VkResult<Option<Outcome>> {
        // SAFETY: each object is made from live ones, and destroyed before them.
        unsafe {
            let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_3);
            let names = [khr::surface::NAME.as_ptr(), ext::headless_surface::NAME.as_ptr()];
            let info = vk::InstanceCreateInfo::default().application_info(&application).enabled_extension_names(&names);
            let instance = &self.entry.create_instance(&info, callbacks)?;
            let (surfaces, outer) = (&khr::surface::Instance::new(&self.entry, instance), Undo::default());
            outer.push(move || instance.destroy_instance(callbacks));
            let headless = ext::headless_surface::Instance::new(&self.entry, instance);
            let surface = headless.create_headless_surface(&Default::default(), callbacks)?;
            outer.push(move || surfaces.destroy_surface(surface, callbacks));

            let physical = instance.enumerate_physical_devices()?[0];
            let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
            let names = [khr::swapchain::NAME.as_ptr()];
            let mut features = vk::PhysicalDeviceVulkan13Features::default().private_data(true);
            let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&names);
            let device = &instance.create_device(physical, &info.push_next(&mut features), callbacks)?;
            let swapchains = &khr::swapchain::Device::new(instance, device);
            let memory = instance.get_physical_device_memory_properties(physical);
            let stage = Stage { device, memory, callbacks, undo: Undo::default() };
            stage.undo.push(move || device.destroy_device(callbacks));

            let (commands, results) = stage.record(self, (!is_endless).into())?;
            let done = make!(stage, create_semaphore, destroy_semaphore, Default::default());
            let fence = make!(stage, create_fence, destroy_fence, Default::default());
            let batch = vk::SubmitInfo::default().command_buffers(slice::from_ref(&commands));
            device.queue_submit(device.get_device_queue(0, 0), &[batch.signal_semaphores(&[done])], fence)?;
            if is_endless {
                mem::forget((stage, outer));
                return Ok(None);
            }
            device.wait_for_fences(&[fence], true, u64::MAX)?;
            stage.present(swapchains, surface, done)?;
            Ok(Some(Outcome { bytes: slice::from_raw_parts(results, BUFFER_BYTES).to_vec(), has_drawn: self.draws }))
        }
    }
}

impl<'a> Stage<'a> {
    unsafe fn allocate(&self, bytes: u64, flags: vk::MemoryPropertyFlags) -> VkResult<vk::DeviceMemory> {
        let index = self.memory.memory_types.iter().position(|kind| kind.property_flags.contains(flags)).unwrap();
        let info = vk::MemoryAllocateInfo::default().allocation_size(bytes).memory_type_index(index as u32);
        // SAFETY: see `Stage`.
        Ok(unsafe { make!(self, allocate_memory, free_memory, info) })
    }

    /// An image in the general layout, and a view of it.
    unsafe fn image(
        &self,
        commands: vk::CommandBuffer,
        info: vk::ImageCreateInfo,
    ) -> VkResult<(vk::Image, vk::ImageView)> {
        let (device, all) = (self.device, vk::PipelineStageFlags::ALL_COMMANDS);
        // SAFETY: see `Stage`.
        unsafe {
            let image = make!(self, create_image, destroy_image, info);
            let bytes = device.get_image_memory_requirements(image).size;
            device.bind_image_memory(image, self.allocate(bytes, vk::MemoryPropertyFlags::DEVICE_LOCAL)?, 0)?;
            let barrier = vk::ImageMemoryBarrier::default().image(image).new_layout(GENERAL).subresource_range(whole());
            device.cmd_pipeline_barrier(commands, all, all, Default::default(), &[], &[], &[barrier]);
            let view = vk::ImageViewCreateInfo::default().image(image).format(COLOUR).subresource_range(whole());
            Ok((image, make!(self, create_image_view, destroy_image_view, view.view_type(vk::ImageViewType::TYPE_2D))))
        }
    }

    unsafe fn barrier(&self, commands: vk::CommandBuffer) {
        let (all, write) = (vk::PipelineStageFlags::ALL_COMMANDS, vk::AccessFlags::MEMORY_WRITE);
        let barrier =
            vk::MemoryBarrier::default().src_access_mask(write).dst_access_mask(write | vk::AccessFlags::MEMORY_READ);
        let later = all | vk::PipelineStageFlags::HOST;
        // SAFETY: see `Stage`.
        unsafe { self.device.cmd_pipeline_barrier(commands, all, later, Default::default(), &[barrier], &[], &[]) };
    }

    unsafe fn set(&self, buffer: vk::Buffer, view: vk::ImageView) -> VkResult<(vk::PipelineLayout, vk::DescriptorSet)> {
        use vk::DescriptorType as Type;
        let (device, kinds) = (self.device, [Type::STORAGE_BUFFER, Type::COMBINED_IMAGE_SAMPLER]);
        let binding =
            vk::DescriptorSetLayoutBinding::default().descriptor_count(1).stage_flags(vk::ShaderStageFlags::ALL);
        let bindings = [0, 1].map(|number| binding.binding(number).descriptor_type(kinds[number as usize]));
        let sizes = kinds.map(|ty| vk::DescriptorPoolSize { ty, descriptor_count: 1 });
        // SAFETY: see `Stage`.
        unsafe {
            let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            let layouts = [make!(self, create_descriptor_set_layout, destroy_descriptor_set_layout, info)];
            let info = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
            let pool = make!(self, create_descriptor_pool, destroy_descriptor_pool, info);
            let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(&layouts);
            let set = device.allocate_descriptor_sets(&info)?[0];

            let entries = [vk::DescriptorUpdateTemplateEntry::default().descriptor_type(kinds[0]).descriptor_count(1)];
            let info = vk::DescriptorUpdateTemplateCreateInfo::default().descriptor_update_entries(&entries);
            let info = info.descriptor_set_layout(layouts[0]);
            let template = make!(self, create_descriptor_update_template, destroy_descriptor_update_template, info);
            let range = vk::DescriptorBufferInfo { buffer, offset: 0, range: RESULT_BYTES as u64 };
            device.update_descriptor_set_with_template(set, template, (&raw const range).cast());
            let sampler =
                make!(self, create_sampler, destroy_sampler, vk::SamplerCreateInfo::default().mip_lod_bias(0.1));
            let images = [vk::DescriptorImageInfo { sampler, image_view: view, image_layout: GENERAL }];
            let write = vk::WriteDescriptorSet::default().dst_set(set).dst_binding(1).descriptor_type(kinds[1]);
            device.update_descriptor_sets(&[write.image_info(&images)], &[]);

            let constants = [vk::PushConstantRange::default().stage_flags(vk::ShaderStageFlags::COMPUTE).size(4)];
            let info = vk::PipelineLayoutCreateInfo::default().set_layouts(&layouts).push_constant_ranges(&constants);
            Ok((make!(self, create_pipeline_layout, destroy_pipeline_layout, info), set))
        }
    }

    unsafe fn shader(
        &self,
        stage: vk::ShaderStageFlags,
        words: &[u32],
    ) -> VkResult<vk::PipelineShaderStageCreateInfo<'a>> {
        let info = vk::ShaderModuleCreateInfo::default().code(words);
        // SAFETY: see `Stage`.
        let module = unsafe { make!(self, create_shader_module, destroy_shader_module, info) };
        Ok(vk::PipelineShaderStageCreateInfo::default().stage(stage).module(module).name(c"main"))
    }

    unsafe fn keep(&self, made: Result<Vec<vk::Pipeline>, (Vec<vk::Pipeline>, vk::Result)>) -> VkResult<vk::Pipeline> {
        let (device, callbacks, pipeline) = (self.device, self.callbacks, made.map_err(|(_, error)| error)?[0]);
        // SAFETY: see `Stage`.
        self.undo.push(move || unsafe { device.destroy_pipeline(pipeline, callbacks) });
        Ok(pipeline)
    }

    /// Gives the commands, and where their results will be. With a `step` of zero they never end.
    unsafe fn record(&self, scene: &Scene, step: u32) -> VkResult<(vk::CommandBuffer, *const u8)> {
        use vk::{BufferUsageFlags as Usage, CommandBufferLevel as Level};
        let (device, point) = (self.device, vk::PipelineBindPoint::COMPUTE);
        // SAFETY: see `Stage`.
        unsafe {
            let pool = make!(self, create_command_pool, destroy_command_pool, Default::default());
            let begin = |level| -> VkResult<_> {
                let info = vk::CommandBufferAllocateInfo::default().command_pool(pool).level(level);
                let commands = device.allocate_command_buffers(&info.command_buffer_count(1))?[0];
                let inheritance = Default::default();
                let info = vk::CommandBufferBeginInfo::default().inheritance_info(&inheritance);
                device.begin_command_buffer(commands, &info).map(|()| commands)
            };
            let (commands, secondary) = (begin(Level::PRIMARY)?, begin(Level::SECONDARY)?);

            let usage = Usage::STORAGE_BUFFER | Usage::TRANSFER_DST | Usage::UNIFORM_TEXEL_BUFFER;
            let info = vk::BufferCreateInfo::default().size(BUFFER_BYTES as u64).usage(usage);
            let buffer = make!(self, create_buffer, destroy_buffer, info);
            let bytes = device.get_buffer_memory_requirements(buffer).size;
            let memory = self.allocate(bytes, vk::MemoryPropertyFlags::HOST_COHERENT)?;
            device.bind_buffer_memory(buffer, memory, 0)?;
            let info = vk::BufferViewCreateInfo::default().buffer(buffer).format(COLOUR).range(vk::WHOLE_SIZE);
            make!(self, create_buffer_view, destroy_buffer_view, info);
            let slot = make!(self, create_private_data_slot, destroy_private_data_slot, Default::default());
            device.set_private_data(buffer, slot, 7)?;

            let (texture, view) = self.image(commands, image_info(COLOUR, [2, 2, 1]))?;
            let (layout, set) = self.set(buffer, view)?;
            self.barrier(commands);
            let colour = vk::ClearColorValue { float32: [0.2, 0.6, 0.0, 1.0] };
            device.cmd_clear_color_image(commands, texture, GENERAL, &colour, &[whole()]);
            device.cmd_fill_buffer(commands, buffer, 0, vk::WHOLE_SIZE, 0);
            self.barrier(commands);

            let cache = make!(self, create_pipeline_cache, destroy_pipeline_cache, Default::default());
            let stage = self.shader(vk::ShaderStageFlags::COMPUTE, &scene.shaders[0])?;
            let infos = [vk::ComputePipelineCreateInfo::default().stage(stage).layout(layout)];
            let pipeline = self.keep(device.create_compute_pipelines(cache, &infos, self.callbacks))?;
            device.cmd_bind_pipeline(secondary, point, pipeline);
            device.cmd_bind_descriptor_sets(secondary, point, layout, 0, &[set], &[]);
            device.cmd_push_constants(secondary, layout, vk::ShaderStageFlags::COMPUTE, 0, &step.to_ne_bytes());
            device.cmd_dispatch(secondary, INVOCATIONS as u32 / 16, 1, 1);
            device.end_command_buffer(secondary)?;
            device.cmd_execute_commands(commands, &[secondary]);

            let frame = self.draw(scene, commands, layout, set)?;
            let (small, _) = self.image(commands, image_info(COLOUR, [SMALL_SIDE, SMALL_SIDE, 1]))?;
            let layers = vk::ImageSubresourceLayers::default().aspect_mask(vk::ImageAspectFlags::COLOR).layer_count(1);
            let corners = |side: u32| [Default::default(), vk::Offset3D { x: side as i32, y: side as i32, z: 1 }];
            let blit = vk::ImageBlit::default().src_subresource(layers).dst_subresource(layers);
            let blit = blit.src_offsets(corners(SIDE)).dst_offsets(corners(SMALL_SIDE));
            self.barrier(commands);
            device.cmd_blit_image(commands, frame, GENERAL, small, GENERAL, &[blit], vk::Filter::LINEAR);
            self.barrier(commands);
            let region = vk::BufferImageCopy::default().buffer_offset(RESULT_BYTES as u64).image_subresource(layers);
            let region = region.image_extent(vk::Extent3D { width: SMALL_SIDE, height: SMALL_SIDE, depth: 1 });
            device.cmd_copy_image_to_buffer(commands, small, GENERAL, buffer, &[region]);

            let info = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(1);
            let queries = make!(self, create_query_pool, destroy_query_pool, info);
            device.cmd_reset_query_pool(commands, queries, 0, 1);
            device.cmd_write_timestamp(commands, vk::PipelineStageFlags::BOTTOM_OF_PIPE, queries, 0);
            let event = make!(self, create_event, destroy_event, Default::default());
            device.cmd_set_event(commands, event, vk::PipelineStageFlags::ALL_COMMANDS);
            self.barrier(commands);
            device.end_command_buffer(commands)?;
            Ok((commands, device.map_memory(memory, 0, vk::WHOLE_SIZE, Default::default())?.cast_const().cast()))
        }
    }

    /// A device that cannot draw only clears.
    unsafe fn draw(
        &self,
        scene: &Scene,
        commands: vk::CommandBuffer,
        layout: vk::PipelineLayout,
        set: vk::DescriptorSet,
    ) -> VkResult<vk::Image> {
        let (device, point, area) = (self.device, vk::PipelineBindPoint::GRAPHICS, rectangle([0; 2], [SIDE; 2]));
        let attachment = vk::AttachmentDescription::default().format(COLOUR).samples(vk::SampleCountFlags::TYPE_1);
        let attachments = [attachment.load_op(vk::AttachmentLoadOp::CLEAR).final_layout(GENERAL)];
        let colours = [vk::AttachmentReference::default().layout(GENERAL)];
        let subpasses = [vk::SubpassDescription::default().color_attachments(&colours)];
        // SAFETY: see `Stage`.
        unsafe {
            let (frame, view) = self.image(commands, target_info(COLOUR, [SIDE; 2]))?;
            let info = vk::RenderPassCreateInfo::default().attachments(&attachments).subpasses(&subpasses);
            let (pass, views) = (make!(self, create_render_pass, destroy_render_pass, info), [view]);
            let info = vk::FramebufferCreateInfo::default().render_pass(pass).attachments(&views);
            let framebuffer =
                make!(self, create_framebuffer, destroy_framebuffer, info.width(SIDE).height(SIDE).layers(1));
            let green = [vk::ClearValue { color: vk::ClearColorValue { float32: [0.0, 1.0, 0.0, 1.0] } }];
            let begin = vk::RenderPassBeginInfo::default().render_pass(pass).framebuffer(framebuffer).render_area(area);
            device.cmd_begin_render_pass(commands, &begin.clear_values(&green), vk::SubpassContents::INLINE);
            if scene.draws {
                let stages = [
                    self.shader(vk::ShaderStageFlags::VERTEX, &scene.shaders[1])?,
                    self.shader(vk::ShaderStageFlags::FRAGMENT, &scene.shaders[2])?,
                ];
                let (state, input, scissors) = (graphics::State::default(), Default::default(), [area]);
                let viewports =
                    [vk::Viewport { x: -0.3, y: -0.1, width: 97.7, height: 98.1, min_depth: 0.1, max_depth: 0.7 }];
                let viewport = vk::PipelineViewportStateCreateInfo::default().viewports(&viewports).scissors(&scissors);
                let multisample = state.multisample.rasterization_samples(vk::SampleCountFlags::TYPE_1);
                let blend = vk::PipelineColorBlendStateCreateInfo::default().attachments(&state.blends);
                let info = vk::GraphicsPipelineCreateInfo::default()
                    .stages(&stages)
                    .vertex_input_state(&input)
                    .input_assembly_state(&state.assembly)
                    .viewport_state(&viewport)
                    .rasterization_state(&state.raster)
                    .multisample_state(&multisample)
                    .color_blend_state(&blend)
                    .layout(layout)
                    .render_pass(pass);
                let made = device.create_graphics_pipelines(vk::PipelineCache::null(), &[info], self.callbacks);
                device.cmd_bind_pipeline(commands, point, self.keep(made)?);
                device.cmd_bind_descriptor_sets(commands, point, layout, 0, &[set], &[]);
                device.cmd_draw(commands, 3, 1, 0, 0);
            }
            device.cmd_end_render_pass(commands);
            Ok(frame)
        }
    }

    /// Nobody sees the window, so its image is left as it comes.
    unsafe fn present(
        &self,
        api: &'a khr::swapchain::Device,
        surface: vk::SurfaceKHR,
        done: vk::Semaphore,
    ) -> VkResult<()> {
        let (device, callbacks) = (self.device, self.callbacks);
        let info = vk::SwapchainCreateInfoKHR::default()
            .surface(surface)
            .min_image_count(2)
            .image_format(COLOUR)
            .image_extent(vk::Extent2D { width: SIDE, height: SIDE })
            .image_array_layers(1)
            .image_usage(vk::ImageUsageFlags::COLOR_ATTACHMENT)
            .pre_transform(vk::SurfaceTransformFlagsKHR::IDENTITY)
            .composite_alpha(vk::CompositeAlphaFlagsKHR::OPAQUE)
            .present_mode(vk::PresentModeKHR::FIFO);
        // SAFETY: see `Stage`.
        unsafe {
            let (acquired, queue) =
                (make!(self, create_semaphore, destroy_semaphore, Default::default()), device.get_device_queue(0, 0));
            let swapchain = api.create_swapchain(&info, callbacks)?;
            self.undo.push(move || api.destroy_swapchain(swapchain, callbacks));
            let (image, _) = api.acquire_next_image(swapchain, u64::MAX, acquired, vk::Fence::null())?;
            let (waits, swapchains, images) = ([acquired, done], [swapchain], [image]);
            let info =
                vk::PresentInfoKHR::default().wait_semaphores(&waits).swapchains(&swapchains).image_indices(&images);
            api.queue_present(queue, &info).and(device.queue_wait_idle(queue))
        }
    }
}

fn whole() -> vk::ImageSubresourceRange {
    vk::ImageSubresourceRange::default().aspect_mask(vk::ImageAspectFlags::COLOR).level_count(1).layer_count(1)
}
