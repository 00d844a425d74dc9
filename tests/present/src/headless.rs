//! What needs no server.

use std::fs;
use std::process::Command;

use scoria_harness::present::{NativeWindow, Surface};
use scoria_harness::{Gpu, Options, Submission, vk};

use crate::picture::Picture;
use crate::process::eventually;
use crate::scenes::{self, FORMAT, Frame, MODES, REFRESH, SIZE, gpu, play, swapchain};

fn surface(gpu: &Gpu) -> Surface<'_> {
    // SAFETY: such a window has no pointers.
    unsafe { gpu.surface(NativeWindow::Headless) }
}

pub fn every_format_and_mode() {
    let gpu = gpu();
    let surface = surface(&gpu);
    assert_eq!(surface.capabilities().unwrap().current_extent.width, u32::MAX);
    assert!(surface.formats().contains(&vk::Format::R8G8B8A8_SRGB));
    for (format, mode) in surface.formats().into_iter().zip(MODES.into_iter().cycle()) {
        play(&surface.swapchain(surface.swapchain_info(format, [9, 8]).present_mode(mode)).unwrap(), 5);
    }
}

/// The validation layers forbid some of what a driver must still answer.
fn unvalidated_gpu() -> Gpu {
    Gpu::new(Options { presents: true, ..Default::default() })
}

pub fn acquiring_times_out() {
    let gpu = unvalidated_gpu();
    let surface = surface(&gpu);
    let swapchain = surface.swapchain(surface.swapchain_info(FORMAT, SIZE).min_image_count(5)).unwrap();
    let mut fence = gpu.fence();
    for index in 0..5 {
        assert_eq!(swapchain.acquire(0, None, Some(&fence)), Ok((index, false)));
        fence.wait();
        fence.reset();
    }
    assert_eq!(swapchain.acquire(0, None, Some(&fence)), Err(vk::Result::NOT_READY));
    assert_eq!(swapchain.acquire(1_000_000, None, Some(&fence)), Err(vk::Result::TIMEOUT));
    assert_eq!(swapchain.acquire(u64::MAX, None, Some(&fence)), Err(vk::Result::ERROR_OUT_OF_DATE_KHR));
    assert!(!fence.is_signalled());
}

pub fn a_retired_swapchain_is_out_of_date() {
    let gpu = unvalidated_gpu();
    let surface = surface(&gpu);
    let (old, info) = (swapchain(&surface, SIZE, vk::PresentModeKHR::FIFO), surface.swapchain_info(FORMAT, SIZE));
    assert_eq!(surface.swapchain(info).err(), Some(vk::Result::ERROR_NATIVE_WINDOW_IN_USE_KHR));
    let mut frame = Frame::acquire(&old).unwrap();
    let empty = info.image_extent(Default::default()).old_swapchain(old.handle);
    assert_eq!(surface.swapchain(empty).err(), Some(vk::Result::ERROR_INITIALIZATION_FAILED));
    assert_eq!(Frame::acquire(&old).err(), Some(vk::Result::ERROR_OUT_OF_DATE_KHR));
    frame.paint(frame.image(), &Picture::known(FORMAT, SIZE, 0), Submission::default());
    assert_eq!(frame.present(&[]), Ok(false));
    play(&surface.swapchain(info).unwrap(), 3);
}

pub fn presenting_waits_for_no_signal() {
    scenes::presenting_waits_for_no_signal(&surface(&gpu()), |_| {});
}

/// The status of each thread of the process that has this name.
fn threads(name: &str) -> Vec<String> {
    let statuses = fs::read_dir("/proc/self/task")
        .unwrap()
        .filter_map(|task| fs::read_to_string(task.ok()?.path().join("status")).ok());
    statuses.filter(|status| status.starts_with(&format!("Name:\t{name}\n"))).collect()
}

pub fn the_thread_sleeps_and_ends() {
    let gpu = gpu();
    let surface = surface(&gpu);
    let swapchain = swapchain(&surface, SIZE, vk::PresentModeKHR::MAILBOX);
    play(&swapchain, 5);
    let activity = || {
        let [status] = &threads("scoria present")[..] else { panic!("a swapchain has one thread") };
        status.lines().filter(|line| line.starts_with("State") || line.contains("ctxt_switches")).collect::<String>()
    };
    eventually(|| {
        let before = activity();
        std::thread::sleep(20 * REFRESH);
        (before.contains("sleeping") && before == activity()).then_some(()).ok_or("the idle thread wakes".into())
    });
    drop(swapchain);
    eventually(|| threads("scoria present").is_empty().then_some(()).ok_or("the thread outlives its swapchain".into()));
}

pub fn the_driver_links_no_window_library() {
    let _gpu = gpu();
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let driver = maps.lines().find(|line| line.contains("libvulkan_scoria")).expect("the driver is not loaded");
    let headers = Command::new("readelf").args(["--dynamic", &driver[driver.find('/').unwrap()..]]).output().unwrap();
    let headers = String::from_utf8(headers.stdout).unwrap();
    assert!(headers.contains("[libc.so"), "{headers}");
    assert!(!["[libxcb", "[libX", "[libwayland"].iter().any(|library| headers.contains(library)), "{headers}");
}
