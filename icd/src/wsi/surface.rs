//! Surfaces, and what they support.

use core::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::Arc;

use ash::vk;
use scoria_core::platform::Mutex;
use scoria_os_linux::host::Host;
use scoria_os_linux::host::window::x11::Server;
use scoria_os_linux::host::window::{self, Description, Pixel, Window, wayland};

use super::headless::Headless;
use super::{MAX_IMAGES, MIN_IMAGES, lost};
use crate::Result;
use crate::allocator::Callbacks;
use crate::api::{Device, Instance, MAX_IMAGE_SIZE, PhysicalDevice};
use crate::boundary::{Listing, Out};
use crate::object::Handle;

/// A late frame waits for no further refresh, so the last two are alike.
const MODES: [vk::PresentModeKHR; 4] = [
    vk::PresentModeKHR::IMMEDIATE,
    vk::PresentModeKHR::MAILBOX,
    vk::PresentModeKHR::FIFO,
    vk::PresentModeKHR::FIFO_RELAXED,
];

/// Shared with its swapchains, since programs often destroy it before them.
pub type Surface = Arc<Target>;

/// A window, and what its swapchains must agree on.
pub struct Target {
    /// Creating a surface cannot fail for its window, so later calls do.
    window: window::Result<Box<dyn Window>>,
    /// Whether it has a swapchain that is not retired.
    pub(super) is_taken: AtomicBool,
    /// The number of the last frame that was presented, by any swapchain.
    pub(super) presented: AtomicU64,
    /// That of the frame in the window. Locked while one is shown.
    pub(super) shown: Mutex<Host, u64>,
}

impl Target {
    pub(super) fn window(&self) -> Result<&dyn Window> {
        self.window.as_deref().map_err(|cause| lost(cause.clone()))
    }

    pub(super) fn describe(&self) -> Result<Description> {
        self.window()?.describe().map_err(lost)
    }
}

pub(super) fn formats(pixel: Pixel) -> &'static [vk::Format] {
    match pixel {
        Pixel::Bgra8 => &[vk::Format::B8G8R8A8_SRGB, vk::Format::B8G8R8A8_UNORM],
        Pixel::Rgba8 => &[vk::Format::R8G8B8A8_SRGB, vk::Format::R8G8B8A8_UNORM],
        Pixel::Bgr10 => &[vk::Format::A2R10G10B10_UNORM_PACK32],
        Pixel::Rgb10 => &[vk::Format::A2B10G10R10_UNORM_PACK32],
        Pixel::Bgr565 => &[vk::Format::R5G6B5_UNORM_PACK16],
    }
}

fn create(
    instance: &Instance,
    window: window::Result<impl Window + 'static>,
    callbacks: Callbacks,
    out: Out<vk::SurfaceKHR>,
) -> Result {
    let window = window.map(|window| Box::new(window) as _);
    let target = Target { window, is_taken: false.into(), presented: 0.into(), shown: Mutex::new(0) };
    out.write(Handle::create(
        instance.allocator.child(callbacks, vk::SystemAllocationScope::OBJECT),
        Arc::new(target),
    )?);
    Ok(())
}

pub unsafe fn create_xcb_surface(
    instance: &Instance,
    info: &vk::XcbSurfaceCreateInfoKHR,
    callbacks: Callbacks,
    out: Out<vk::SurfaceKHR>,
) -> Result {
    // SAFETY: valid usage.
    create(
        instance,
        unsafe { Server::of_xcb(info.connection) }.map(|server| server.window(info.window)),
        callbacks,
        out,
    )
}

pub unsafe fn create_xlib_surface(
    instance: &Instance,
    info: &vk::XlibSurfaceCreateInfoKHR,
    callbacks: Callbacks,
    out: Out<vk::SurfaceKHR>,
) -> Result {
    // SAFETY: valid usage.
    create(
        instance,
        unsafe { Server::of_xlib(info.dpy) }.map(|server| server.window(info.window as u32)),
        callbacks,
        out,
    )
}

pub unsafe fn create_wayland_surface(
    instance: &Instance,
    info: &vk::WaylandSurfaceCreateInfoKHR,
    callbacks: Callbacks,
    out: Out<vk::SurfaceKHR>,
) -> Result {
    // SAFETY: valid usage.
    create(instance, unsafe { wayland::window(info.display, info.surface) }, callbacks, out)
}

pub fn create_headless_surface_ext(
    instance: &Instance,
    _: &vk::HeadlessSurfaceCreateInfoEXT,
    callbacks: Callbacks,
    out: Out<vk::SurfaceKHR>,
) -> Result {
    create(instance, Ok(Headless), callbacks, out)
}

pub unsafe fn destroy_surface(instance: &Instance, surface: vk::SurfaceKHR, callbacks: Callbacks) {
    // SAFETY: valid usage.
    unsafe { surface.take(instance.allocator.child(callbacks, vk::SystemAllocationScope::OBJECT)) };
}

fn supports(server: window::Result<Server>, visual: u32) -> vk::Bool32 {
    server.map_err(lost).is_ok_and(|server| !server.pixels(visual).is_empty()).into()
}

pub unsafe fn get_physical_device_xcb_presentation_support(
    _: &PhysicalDevice,
    _family: u32,
    connection: *mut vk::xcb_connection_t,
    visual: vk::xcb_visualid_t,
) -> vk::Bool32 {
    // SAFETY: valid usage.
    supports(unsafe { Server::of_xcb(connection) }, visual)
}

pub unsafe fn get_physical_device_xlib_presentation_support(
    _: &PhysicalDevice,
    _family: u32,
    display: *mut vk::Display,
    visual: vk::VisualID,
) -> vk::Bool32 {
    // SAFETY: valid usage.
    supports(unsafe { Server::of_xlib(display) }, visual)
}

pub fn get_physical_device_wayland_presentation_support(
    _: &PhysicalDevice,
    _family: u32,
    _: *mut vk::wl_display,
) -> vk::Bool32 {
    vk::TRUE
}

pub fn get_physical_device_surface_support(
    _: &PhysicalDevice,
    _family: u32,
    surface: &Surface,
    out: Out<vk::Bool32>,
) -> Result {
    out.write((!surface.describe()?.pixels.is_empty()).into());
    Ok(())
}

fn capabilities(surface: &Surface) -> Result<vk::SurfaceCapabilitiesKHR> {
    use vk::{CompositeAlphaFlagsKHR as Alpha, ImageUsageFlags as Usage};
    let window = surface.describe()?;
    let size_or = |length| {
        let [width, height] = window.size.unwrap_or([length; 2]);
        vk::Extent2D { width, height }
    };
    let alpha_if = |is_supported, mode| if is_supported { mode } else { Alpha::empty() };
    Ok(vk::SurfaceCapabilitiesKHR {
        min_image_count: MIN_IMAGES as u32,
        max_image_count: MAX_IMAGES as u32,
        current_extent: size_or(u32::MAX),
        min_image_extent: size_or(1),
        max_image_extent: size_or(MAX_IMAGE_SIZE),
        max_image_array_layers: 1,
        supported_transforms: vk::SurfaceTransformFlagsKHR::IDENTITY,
        current_transform: vk::SurfaceTransformFlagsKHR::IDENTITY,
        supported_composite_alpha: alpha_if(window.can_ignore_alpha, Alpha::OPAQUE)
            | alpha_if(window.can_blend, Alpha::PRE_MULTIPLIED)
            // Where there is no choice, the window has made it.
            | alpha_if(window.can_ignore_alpha != window.can_blend, Alpha::INHERIT),
        supported_usage_flags: Usage::TRANSFER_SRC
            | Usage::TRANSFER_DST
            | Usage::SAMPLED
            | Usage::STORAGE
            | Usage::COLOR_ATTACHMENT
            | Usage::INPUT_ATTACHMENT,
    })
}

pub fn get_physical_device_surface_capabilities(
    _: &PhysicalDevice,
    surface: &Surface,
    out: Out<vk::SurfaceCapabilitiesKHR>,
) -> Result {
    out.write(capabilities(surface)?);
    Ok(())
}

pub unsafe fn get_physical_device_surface_capabilities2(
    _: &PhysicalDevice,
    info: &vk::PhysicalDeviceSurfaceInfo2KHR,
    out: &mut vk::SurfaceCapabilities2KHR,
) -> Result {
    // SAFETY: valid usage.
    out.surface_capabilities = capabilities(unsafe { info.surface.get() })?;
    Ok(())
}

fn surface_formats(surface: &Surface) -> Result<Vec<vk::SurfaceFormatKHR>> {
    let formats = surface.describe()?.pixels.iter().flat_map(|&pixel| formats(pixel));
    Ok(formats.map(|&format| vk::SurfaceFormatKHR { format, color_space: vk::ColorSpaceKHR::SRGB_NONLINEAR }).collect())
}

pub fn get_physical_device_surface_formats(
    _: &PhysicalDevice,
    surface: &Surface,
    out: Listing<vk::SurfaceFormatKHR>,
) -> Result {
    out.fill(surface_formats(surface)?)
}

pub unsafe fn get_physical_device_surface_formats2(
    _: &PhysicalDevice,
    info: &vk::PhysicalDeviceSurfaceInfo2KHR,
    out: Listing<vk::SurfaceFormat2KHR>,
) -> Result {
    // SAFETY: valid usage.
    unsafe { out.update(surface_formats(info.surface.get())?, |out, format| out.surface_format = format) }
}

pub fn get_physical_device_surface_present_modes(
    _: &PhysicalDevice,
    _: vk::SurfaceKHR,
    out: Listing<vk::PresentModeKHR>,
) -> Result {
    out.fill(MODES)
}

pub fn get_physical_device_present_rectangles(
    _: &PhysicalDevice,
    surface: &Surface,
    out: Listing<vk::Rect2D>,
) -> Result {
    // This call cannot say that the surface is lost.
    out.fill(capabilities(surface).map(|supported| supported.max_image_extent.into()))
}

pub fn get_device_group_present_capabilities(_: &Device, out: &mut vk::DeviceGroupPresentCapabilitiesKHR) -> Result {
    out.present_mask = core::array::from_fn(|device| (device == 0).into());
    out.modes = vk::DeviceGroupPresentModeFlagsKHR::LOCAL;
    Ok(())
}

pub fn get_device_group_surface_present_modes(
    _: &Device,
    _: vk::SurfaceKHR,
    out: Out<vk::DeviceGroupPresentModeFlagsKHR>,
) -> Result {
    out.write(vk::DeviceGroupPresentModeFlagsKHR::LOCAL);
    Ok(())
}
