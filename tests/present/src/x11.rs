//! Presenting to Xvfb.

use std::ffi::{CString, c_char, c_void};
use std::time::Instant;

use scoria_harness::present::NativeWindow;
use scoria_harness::{Gpu, Submission, vk};
use x11rb::connection::Connection;

use crate::picture::Picture;
use crate::process::eventually;
use crate::scenes::{self, FORMAT, Frame, REFRESH, SIZE, Window, first_complaint, gpu, play, show_changes, swapchain};
use crate::xvfb::{XcbWindow, Xvfb};

const FIFO: vk::PresentModeKHR = vk::PresentModeKHR::FIFO;
const LOST: vk::Result = vk::Result::ERROR_SURFACE_LOST_KHR;
const FRAME_BYTES: usize = 4 * (SIZE[0] * SIZE[1]) as usize;

fn start(options: &[&str]) -> (Xvfb, XcbWindow) {
    let server = Xvfb::start(24, options);
    let window = XcbWindow::open(&server.display(), SIZE);
    (server, window)
}

fn assert_no_event(window: &XcbWindow) {
    let event = window.connection.poll_for_event().unwrap();
    assert!(event.is_none(), "the application gets {event:?}");
}

pub fn shared_memory() {
    let ((server, window), gpu) = (start(&[]), gpu());
    scenes::every_mode(&window);
    let surface = window.surface(&gpu);
    let swapchain = swapchain(&surface, SIZE, FIFO);
    assert_eq!(server.shared_pictures(), swapchain.images.len());
    drop(swapchain);
    eventually(|| (server.shared_pictures() == 0).then_some(()).ok_or("the server keeps the pictures".into()));
    assert_no_event(&window);
}

pub fn without_shared_memory() {
    let (_server, window) = start(&["-extension", "MIT-SHM", "-extension", "RANDR"]);
    scenes::every_mode(&window);
    assert_no_event(&window);
}

pub fn over_tcp() {
    let server = Xvfb::start(24, &[]);
    scenes::every_mode(&XcbWindow::open(&server.relay_over_tcp().display, SIZE));
}

pub fn through_a_proxy_that_drops_files() {
    let server = Xvfb::start(24, &[]);
    let window = XcbWindow::open(&server.relay_locally().display, SIZE);
    scenes::every_mode(&window);
    assert_no_event(&window);
}

struct XlibWindow {
    display: *mut c_void,
    window: XcbWindow,
}

impl Window for XlibWindow {
    fn native(&self) -> NativeWindow {
        NativeWindow::Xlib { display: self.display, window: self.window.id }
    }

    fn screenshot(&self) -> Picture {
        self.window.screenshot()
    }
}

pub fn xlib() {
    let (server, window) = start(&[]);
    let name = CString::new(server.display()).unwrap();
    // SAFETY: Xlib.h gives the functions these types, and the display is closed once its surface is gone.
    unsafe {
        let xlib = libloading::Library::new("libX11.so.6").unwrap();
        xlib.get::<unsafe extern "C" fn() -> i32>(b"XInitThreads").unwrap()();
        let display =
            xlib.get::<unsafe extern "C" fn(*const c_char) -> *mut c_void>(b"XOpenDisplay").unwrap()(name.as_ptr());
        assert!(!display.is_null());
        scenes::every_mode(&XlibWindow { display, window });
        xlib.get::<unsafe extern "C" fn(*mut c_void) -> i32>(b"XCloseDisplay").unwrap()(display);
    }
}

fn is_visual_supported(gpu: &Gpu, XcbWindow { connection, .. }: &XcbWindow) -> bool {
    // SAFETY: the connection is borrowed.
    unsafe { gpu.presents_to_visual(connection.get_raw_xcb_connection(), connection.setup().roots[0].root_visual) }
}

pub fn other_depths() {
    let gpu = gpu();
    for (depth, format) in [(16, vk::Format::R5G6B5_UNORM_PACK16), (30, vk::Format::A2R10G10B10_UNORM_PACK32)] {
        let server = Xvfb::start(depth, &[]);
        for display in [server.display(), server.relay_over_tcp().display] {
            let window = XcbWindow::open(&display, SIZE);
            let surface = window.surface(&gpu);
            assert_eq!(surface.formats(), [format]);
            assert!(is_visual_supported(&gpu, &window));
            let swapchain = surface.swapchain(surface.swapchain_info(format, SIZE)).unwrap();
            window.expect(&play(&swapchain, 1));
        }
    }
    let server = Xvfb::start(8, &[]);
    let window = XcbWindow::open(&server.display(), SIZE);
    assert!(!is_visual_supported(&gpu, &window));
    assert_eq!(window.surface(&gpu).is_supported(), Ok(false));
}

pub fn longer_than_a_request() {
    // The option counts mebiwords.
    let (server, size, gpu) = (Xvfb::start(24, &["-extension", "MIT-SHM", "-maxbigreqsize", "1"]), [1100, 1000], gpu());
    let window = XcbWindow::open(&server.display(), size);
    window.expect(&play(&swapchain(&window.surface(&gpu), size, FIFO), 1));
}

pub fn an_image_in_a_swapchains_memory() {
    let ((_server, window), gpu, picture) = (start(&[]), gpu(), Picture::known(FORMAT, SIZE, 0));
    let surface = window.surface(&gpu);
    let swapchain = swapchain(&surface, SIZE, FIFO);
    play(&swapchain, 1);
    let mut frame = Frame::acquire(&swapchain).unwrap();
    let alias = swapchain.alias(frame.index);
    frame.paint(&alias, &picture, Submission::default());
    assert_eq!(frame.present(&[]), Ok(false));
    window.expect(&picture);
    drop(frame);
}

pub fn fifo_is_paced() {
    let server = Xvfb::start(24, &[]);
    scenes::fifo_is_paced(&XcbWindow::open(&server.display(), [8, 8]));
}

pub fn mailbox_replaces_frames() {
    const FRAMES: u32 = 40;
    let (server, gpu) = (Xvfb::start(24, &[]), gpu());
    let relay = server.relay_over_tcp();
    let window = XcbWindow::open(&relay.display, SIZE);
    let surface = window.surface(&gpu);
    let frames_sent = |mode| {
        let (swapchain, before) = (swapchain(&surface, SIZE, mode), relay.bytes_sent());
        window.expect(&play(&swapchain, FRAMES));
        ((relay.bytes_sent() - before) / FRAME_BYTES) as u32
    };
    assert_eq!(frames_sent(FIFO), FRAMES);
    let start = Instant::now();
    let sent = frames_sent(vk::PresentModeKHR::MAILBOX);
    assert!(start.elapsed() >= sent.saturating_sub(2) * REFRESH, "{sent} frames were sent in {:?}", start.elapsed());
}

pub fn only_changed_rows_are_sent() {
    let (server, gpu) = (Xvfb::start(24, &[]), gpu());
    let relay = server.relay_over_tcp();
    let rectangle = vk::RectLayerKHR::default().extent(vk::Extent2D { width: 1, height: 2 });
    let changed = [30, 20].map(|y| rectangle.offset(vk::Offset2D { x: 9, y }));
    for display in [&server.display(), &relay.display] {
        let (window, mut picture) = (XcbWindow::open(display, SIZE), Picture::known(FORMAT, SIZE, 0));
        let surface = window.surface(&gpu);
        let swapchain = swapchain(&surface, SIZE, FIFO);
        // The first frame is shown whole.
        assert_eq!(show_changes(&swapchain, &picture, &changed), Ok(false));
        window.expect(&picture);
        let before = relay.bytes_sent();
        [20, 31].into_iter().for_each(|y| picture.pixels[y * SIZE[0] as usize + 9] ^= 1);
        assert_eq!(show_changes(&swapchain, &picture, &changed), Ok(false));
        window.expect(&picture);
        assert!(relay.bytes_sent() - before < FRAME_BYTES / 2);
    }
}

pub fn resizing() {
    let (_server, window) = start(&[]);
    scenes::resizing(&window, [[203, 150], [40, 33]], |surface, swapchain, size| {
        window.resize(size);
        let extent = surface.capabilities().unwrap().current_extent;
        assert_eq!([extent.width, extent.height], size);
        assert_eq!(first_complaint(swapchain), Ok(true));
    });
}

pub fn presenting_waits_for_no_signal() {
    let (_server, window) = start(&[]);
    scenes::presenting_waits_for_no_signal(&window.surface(&gpu()), |picture| window.expect(picture));
}

pub fn one_of_two_windows_is_closed() {
    let ((server, closed), gpu, picture) = (start(&[]), gpu(), Picture::known(FORMAT, SIZE, 0));
    let open = XcbWindow::open(&server.display(), SIZE);
    let surfaces = [open.surface(&gpu), closed.surface(&gpu)];
    let swapchains = surfaces.each_ref().map(|surface| swapchain(surface, SIZE, FIFO));
    let mut frames = swapchains.each_ref().map(|swapchain| Frame::acquire(swapchain).unwrap());
    frames.iter_mut().for_each(|frame| frame.paint(frame.image(), &picture, Submission::default()));
    closed.close();
    assert_eq!(surfaces[1].capabilities().err(), Some(LOST));
    assert_eq!(swapchains[1].acquire(0, None, Some(&gpu.fence())), Err(LOST));
    let images = [0, 1].map(|place| (&swapchains[place], frames[place].index));
    assert_eq!(gpu.present(&images, &frames[1].painted, &[]), (Err(LOST), vec![vk::Result::SUCCESS, LOST]));
    open.expect(&picture);
    drop(frames);
    drop(swapchains);
    assert_no_event(&closed);
}

pub fn the_server_dies() {
    let gpu = gpu();
    for options in [&[][..], &["-extension", "MIT-SHM"]] {
        let (mut server, window) = start(options);
        let surface = window.surface(&gpu);
        let swapchain = swapchain(&surface, SIZE, FIFO);
        play(&swapchain, 3);
        server.process.end();
        assert_eq!(first_complaint(&swapchain), Err(LOST));
        assert_eq!(surface.capabilities().err(), Some(LOST));
    }
}
