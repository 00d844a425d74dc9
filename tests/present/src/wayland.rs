//! Presenting to Weston.

use scoria_harness::vk;

use crate::picture::Picture;
use crate::scenes::{self, FORMAT, MODES, SIZE, Window, first_complaint, gpu, play, show, swapchain};
use crate::weston::{BACKGROUND, OUTPUT_SIZE, WaylandWindow};

pub fn every_mode() {
    scenes::every_mode(&WaylandWindow::open());
}

pub fn resizing() {
    // Weston puts a window anywhere that it fits. It may not fit there once it is larger than at first.
    let window = WaylandWindow::open();
    scenes::resizing(&window, [[40, 33], [120, 70]], |surface, _, _| {
        assert_eq!(surface.capabilities().unwrap().current_extent.width, u32::MAX)
    });
}

pub fn blending() {
    let (window, gpu) = (WaylandWindow::open(), gpu());
    let surface = window.surface(&gpu);
    let info = surface.swapchain_info(FORMAT, SIZE).composite_alpha(vk::CompositeAlphaFlagsKHR::PRE_MULTIPLIED);
    let swapchain = surface.swapchain(info).unwrap();
    // With an alpha of zero, a premultiplied colour adds to what is behind it.
    let add = |pixel: u32| {
        u32::from_le_bytes([0, 1, 2, 3].map(|at| pixel.to_le_bytes()[at].saturating_add(BACKGROUND.to_le_bytes()[at])))
    };
    let changed = |change: &dyn Fn(u32) -> u32| Picture {
        size: SIZE,
        pixels: Picture::known(FORMAT, SIZE, 0).pixels.into_iter().map(change).collect(),
    };
    assert_eq!(show(&swapchain, &changed(&|pixel| pixel | 0xff00_0000)), Ok(false));
    window.expect(&changed(&add));
}

pub fn fifo_is_paced() {
    scenes::fifo_is_paced(&WaylandWindow::open());
}

/// Weston drops a client that has agreed to be maximised and then commits a picture of its earlier size.
pub fn a_frame_precedes_later_requests() {
    let gpu = gpu();
    for mode in MODES {
        let window = WaylandWindow::open();
        let surface = window.surface(&gpu);
        let old = swapchain(&surface, SIZE, mode);
        play(&old, 4);
        window.toplevel.set_maximized();
        window.accept_configuration();
        let new = surface.swapchain(surface.swapchain_info(FORMAT, OUTPUT_SIZE).old_swapchain(old.handle)).unwrap();
        drop(old);
        window.expect(&play(&new, 1));
        window.assert_in_order();
    }
}

pub fn presenting_waits_for_no_signal() {
    let window = WaylandWindow::open();
    scenes::presenting_waits_for_no_signal(&window.surface(&gpu()), |picture| window.expect(picture));
}

pub fn a_closed_window_stalls_nothing() {
    let (window, gpu) = (WaylandWindow::open(), gpu());
    let surface = window.surface(&gpu);
    let swapchain = swapchain(&surface, SIZE, vk::PresentModeKHR::FIFO);
    window.expect(&play(&swapchain, 2));
    window.toplevel.destroy();
    play(&swapchain, 4);
    window.expect(&Picture { size: [0, 0], pixels: Vec::new() });
}

pub fn the_compositor_dies() {
    let gpu = gpu();
    for mode in [vk::PresentModeKHR::FIFO, vk::PresentModeKHR::MAILBOX] {
        let window = WaylandWindow::open();
        let surface = window.surface(&gpu);
        let swapchain = swapchain(&surface, SIZE, mode);
        play(&swapchain, 3);
        window.weston.process.borrow_mut().end();
        assert_eq!(first_complaint(&swapchain), Err(vk::Result::ERROR_SURFACE_LOST_KHR));
    }
}
