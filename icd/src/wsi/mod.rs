//! Presenting: surfaces, swapchains, and the thread that shows a swapchain's images.

mod headless;
mod images;
mod presenter;
mod surface;
mod swapchain;

use ash::vk;
use scoria_os_linux::host::window::Lost;

pub use self::surface::*;
pub use self::swapchain::*;

const MIN_IMAGES: usize = 2;
const MAX_IMAGES: usize = 32;

fn lost(Lost(cause): Lost) -> vk::Result {
    log::error!("the surface is lost: {cause}");
    vk::Result::ERROR_SURFACE_LOST_KHR
}
