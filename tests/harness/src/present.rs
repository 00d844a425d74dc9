//! Surfaces and swapchains. They need [`crate::Options::presents`].

use std::ffi::{CStr, c_void};

use ash::prelude::VkResult;
use ash::{ext, khr, vk};

use crate::{Commands, Fence, Gpu, Image, Semaphore, image_info};

pub(crate) const INSTANCE_EXTENSIONS: [&CStr; 5] = [
    khr::surface::NAME,
    khr::xcb_surface::NAME,
    khr::xlib_surface::NAME,
    khr::wayland_surface::NAME,
    ext::headless_surface::NAME,
];
pub(crate) const DEVICE_EXTENSIONS: [&CStr; 3] =
    [khr::swapchain::NAME, khr::swapchain_mutable_format::NAME, khr::incremental_present::NAME];

#[derive(Clone, Copy)]
pub enum NativeWindow {
    Headless,
    Xcb { connection: *mut c_void, window: u32 },
    Xlib { display: *mut c_void, window: u32 },
    Wayland { display: *mut c_void, surface: *mut c_void },
}

pub struct Surface<'g> {
    pub gpu: &'g Gpu,
    handle: vk::SurfaceKHR,
    api: khr::surface::Instance,
}

pub struct Swapchain<'s> {
    pub gpu: &'s Gpu,
    pub handle: vk::SwapchainKHR,
    pub images: Vec<Image<'s>>,
    api: khr::swapchain::Device,
}

impl Gpu {
    /// # Safety
    /// The window's pointers must outlive the surface.
    pub unsafe fn surface(&self, window: NativeWindow) -> Surface<'_> {
        let (loader, api) = (self.loader(), self.api());
        // SAFETY: as the caller promises.
        let handle = unsafe {
            match window {
                NativeWindow::Headless => {
                    ext::headless_surface::Instance::new(loader, api).create_headless_surface(&Default::default(), None)
                }
                NativeWindow::Xcb { connection, window } => khr::xcb_surface::Instance::new(loader, api)
                    .create_xcb_surface(
                        &vk::XcbSurfaceCreateInfoKHR::default().connection(connection).window(window),
                        None,
                    ),
                NativeWindow::Xlib { display, window } => khr::xlib_surface::Instance::new(loader, api)
                    .create_xlib_surface(
                        &vk::XlibSurfaceCreateInfoKHR::default().dpy(display).window(window.into()),
                        None,
                    ),
                NativeWindow::Wayland { display, surface } => khr::wayland_surface::Instance::new(loader, api)
                    .create_wayland_surface(
                        &vk::WaylandSurfaceCreateInfoKHR::default().display(display).surface(surface),
                        None,
                    ),
            }
        };
        Surface {
            gpu: self,
            handle: handle.expect("cannot create a surface"),
            api: khr::surface::Instance::new(loader, api),
        }
    }

    /// # Safety
    /// The connection must be a live `xcb_connection_t`.
    pub unsafe fn presents_to_visual(&self, connection: *mut c_void, visual: u32) -> bool {
        let api = khr::xcb_surface::Instance::new(self.loader(), self.api());
        // SAFETY: as the caller promises.
        unsafe {
            api.get_physical_device_xcb_presentation_support(self.physical, self.family, &mut *connection, visual)
        }
    }

    /// Presents an image of each swapchain, and gives the result of the call and that of each.
    pub fn present(
        &self,
        images: &[(&Swapchain<'_>, u32)],
        wait: &Semaphore<'_>,
        changed: &[vk::RectLayerKHR],
    ) -> (VkResult<bool>, Vec<vk::Result>) {
        let (handles, indices): (Vec<_>, Vec<_>) =
            images.iter().map(|&(swapchain, index)| (swapchain.handle, index)).unzip();
        let (waits, mut results) = ([**wait], vec![vk::Result::ERROR_UNKNOWN; images.len()]);
        let regions = vec![vk::PresentRegionKHR::default().rectangles(changed); images.len()];
        let mut regions = vk::PresentRegionsKHR::default().regions(&regions);
        let info = vk::PresentInfoKHR::default().swapchains(&handles).image_indices(&indices).wait_semaphores(&waits);
        let info = if changed.is_empty() { info } else { info.push_next(&mut regions) };
        let queue = self.queue.lock().unwrap();
        // SAFETY: the queue is locked, and `info` points into live arrays.
        let outcome = unsafe { images[0].0.api.queue_present(*queue, &info.results(&mut results)) };
        (outcome, results)
    }
}

impl Surface<'_> {
    pub fn capabilities(&self) -> VkResult<vk::SurfaceCapabilitiesKHR> {
        // SAFETY: the surface is alive.
        unsafe { self.api.get_physical_device_surface_capabilities(self.gpu.physical, self.handle) }
    }

    pub fn is_supported(&self) -> VkResult<bool> {
        // SAFETY: the surface is alive.
        unsafe { self.api.get_physical_device_surface_support(self.gpu.physical, self.gpu.family, self.handle) }
    }

    pub fn formats(&self) -> Vec<vk::Format> {
        // SAFETY: the surface is alive.
        let formats = unsafe { self.api.get_physical_device_surface_formats(self.gpu.physical, self.handle) };
        formats.expect("vkGetPhysicalDeviceSurfaceFormatsKHR").iter().map(|offer| offer.format).collect()
    }

    /// Two opaque images in FIFO mode, to pass to [`Self::swapchain`] after any changes.
    pub fn swapchain_info(&self, format: vk::Format, [width, height]: [u32; 2]) -> vk::SwapchainCreateInfoKHR<'static> {
        type Usage = vk::ImageUsageFlags;
        vk::SwapchainCreateInfoKHR::default()
            .surface(self.handle)
            .min_image_count(2)
            .image_format(format)
            .image_extent(vk::Extent2D { width, height })
            .image_array_layers(1)
            .image_usage(Usage::COLOR_ATTACHMENT | Usage::TRANSFER_SRC | Usage::TRANSFER_DST)
            .pre_transform(vk::SurfaceTransformFlagsKHR::IDENTITY)
            .composite_alpha(vk::CompositeAlphaFlagsKHR::OPAQUE)
            .present_mode(vk::PresentModeKHR::FIFO)
    }

    pub fn swapchain(&self, info: vk::SwapchainCreateInfoKHR<'_>) -> VkResult<Swapchain<'_>> {
        let (gpu, api) = (self.gpu, khr::swapchain::Device::new(self.gpu.api(), &self.gpu.device));
        // SAFETY: all that `info` points to is alive.
        let handle = unsafe { api.create_swapchain(&info, None) }?;
        let shape = image_info(info.image_format, [info.image_extent.width, info.image_extent.height, 1])
            .usage(info.image_usage);
        // SAFETY: the swapchain is alive.
        let images = unsafe { api.get_swapchain_images(handle) }?;
        let images =
            images.into_iter().map(|image| Image::without_memory(gpu.own(image, |_, _, _| {}), shape)).collect();
        Ok(Swapchain { gpu, handle, images, api })
    }
}

impl<'s> Swapchain<'s> {
    /// The index of an image, and whether the swapchain is suboptimal.
    pub fn acquire(
        &self,
        nanoseconds: u64,
        semaphore: Option<&Semaphore<'_>>,
        fence: Option<&Fence<'_>>,
    ) -> VkResult<(u32, bool)> {
        let (semaphore, fence) = (semaphore.map(|semaphore| **semaphore), fence.map(|fence| **fence));
        // SAFETY: the handles are null or alive.
        unsafe {
            self.api.acquire_next_image(
                self.handle,
                nanoseconds,
                semaphore.unwrap_or_default(),
                fence.unwrap_or_default(),
            )
        }
    }

    /// Another image in the memory of one of the swapchain's.
    pub fn alias(&self, index: u32) -> Image<'s> {
        let (device, shape) = (&self.gpu.device, self.images[index as usize].info);
        let mut owner = vk::ImageSwapchainCreateInfoKHR::default().swapchain(self.handle);
        let mut place = vk::BindImageMemorySwapchainInfoKHR::default().swapchain(self.handle).image_index(index);
        // SAFETY: the swapchain is alive, and the image is new.
        let image = unsafe {
            let image = device.create_image(&shape.push_next(&mut owner), None).expect("vkCreateImage");
            let binding = vk::BindImageMemoryInfo::default().image(image).push_next(&mut place);
            device.bind_image_memory2(&[binding]).expect("vkBindImageMemory2");
            image
        };
        Image::without_memory(self.gpu.own(image, ash::Device::destroy_image), shape)
    }

    /// Commands that give an acquired image new contents, and leave it fit to present.
    pub fn record(&self, image: &Image<'_>, fill: impl FnOnce(&mut Commands<'_>)) -> Commands<'s> {
        self.gpu.record(|commands| {
            fill(commands.enter_general_layout(image));
            let all = vk::PipelineStageFlags::ALL_COMMANDS;
            let barrier = vk::ImageMemoryBarrier::default().image(*image.handle).subresource_range(image.range());
            let barrier = barrier.old_layout(vk::ImageLayout::GENERAL).new_layout(vk::ImageLayout::PRESENT_SRC_KHR);
            let barriers = [barrier.src_access_mask(vk::AccessFlags::MEMORY_WRITE)];
            // SAFETY: the command buffer is recording.
            unsafe {
                self.gpu.device.cmd_pipeline_barrier(commands.handle, all, all, Default::default(), &[], &[], &barriers)
            };
        })
    }
}

impl Drop for Surface<'_> {
    fn drop(&mut self) {
        // SAFETY: its swapchains borrowed it, so none is left.
        unsafe { self.api.destroy_surface(self.handle, None) };
    }
}

impl Drop for Swapchain<'_> {
    fn drop(&mut self) {
        // SAFETY: this is the handle's only owner. Even a failed test must end the thread that uses its window.
        unsafe { self.api.destroy_swapchain(self.handle, None) };
    }
}
