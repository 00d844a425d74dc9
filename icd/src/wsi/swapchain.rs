//! The commands of swapchains.

use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use ash::vk;
use scoria_core::platform::{Mutex, Platform};
use scoria_os_linux::host::Host;
use scoria_os_linux::host::window::Pictures;

use super::images::Images;
use super::presenter::Presenter;
use super::{MAX_IMAGES, MIN_IMAGES, Surface, formats, lost};
use crate::Result;
use crate::allocator::{Callbacks, OUT_OF_MEMORY};
use crate::api::{Device, Fence, MAX_IMAGE_SIZE, Memory, Queue, Semaphore, queue_submit};
use crate::boundary::{Listing, Out, chained, refuse, slice, slice_mut};
use crate::object::Handle;

const FAILED: vk::Result = vk::Result::ERROR_INITIALIZATION_FAILED;
/// One waits for its refresh, one is being drawn, and one is the application's.
const MIN_UNPACED_IMAGES: usize = 3;

pub struct Swapchain {
    presenter: Presenter,
    thread: Mutex<Host, Option<<Host as Platform>::Thread>>,
    is_retired: AtomicBool,
}

impl Swapchain {
    fn retire(&self) {
        if !self.is_retired.swap(true, Relaxed) {
            self.presenter.surface.is_taken.store(false, Relaxed);
        }
    }
}

fn pictures(surface: &Surface, info: &vk::SwapchainCreateInfoKHR) -> Result<Pictures> {
    let (size, format) = ([info.image_extent.width, info.image_extent.height], info.image_format);
    let Some(&pixel) = surface.describe()?.pixels.iter().find(|&&pixel| formats(pixel).contains(&format)) else {
        return refuse(FAILED, format_args!("swapchain refused: its window does not take format {}", format.as_raw()));
    };
    if !size.iter().all(|length| (1..=MAX_IMAGE_SIZE).contains(length)) {
        return refuse(
            FAILED,
            format_args!("swapchain refused: its size, {size:?}, is not from 1 to {MAX_IMAGE_SIZE}"),
        );
    }
    let is_paced = ![vk::PresentModeKHR::IMMEDIATE, vk::PresentModeKHR::MAILBOX].contains(&info.present_mode);
    let count = (info.min_image_count as usize).max(if is_paced { MIN_IMAGES } else { MIN_UNPACED_IMAGES });
    if count > MAX_IMAGES {
        return refuse(FAILED, format_args!("swapchain refused: it asks for more than {MAX_IMAGES} images"));
    }
    Ok(Pictures {
        count,
        size,
        pixel,
        blends: info.composite_alpha == vk::CompositeAlphaFlagsKHR::PRE_MULTIPLIED,
        is_paced,
    })
}

/// The image that Vulkan says a swapchain's are like.
fn image_info(info: &vk::SwapchainCreateInfoKHR) -> vk::ImageCreateInfo<'static> {
    let is_mutable = info.flags.contains(vk::SwapchainCreateFlagsKHR::MUTABLE_FORMAT);
    let mutable = vk::ImageCreateFlags::MUTABLE_FORMAT | vk::ImageCreateFlags::EXTENDED_USAGE;
    vk::ImageCreateInfo::default()
        .flags(if is_mutable { mutable } else { Default::default() })
        .image_type(vk::ImageType::TYPE_2D)
        .format(info.image_format)
        .extent(info.image_extent.into())
        .mip_levels(1)
        .array_layers(info.image_array_layers)
        .samples(vk::SampleCountFlags::TYPE_1)
        .usage(info.image_usage)
}

pub unsafe fn create_swapchain(
    device: vk::Device,
    info: &vk::SwapchainCreateInfoKHR,
    callbacks: Callbacks,
    out: Out<vk::SwapchainKHR>,
) -> Result {
    // SAFETY: valid usage. The presenter keeps its screen for longer than its images, and stays in the handle's memory
    // until `destroy_swapchain` has joined its thread.
    unsafe {
        let surface = info.surface.get();
        info.old_swapchain.try_get().inspect(|old| old.retire());
        if surface.is_taken.load(Relaxed) {
            let cause = "swapchain refused: its surface has one, which is not given as oldSwapchain";
            return refuse(vk::Result::ERROR_NATIVE_WINDOW_IN_USE_KHR, cause);
        }
        let pictures = pictures(surface, info)?;
        let screen = surface.window()?.open(pictures).map_err(lost)?;
        let images = Images::new(device, &image_info(info), pictures, &*screen, callbacks)
            .map_err(|code| if code == vk::Result::ERROR_FORMAT_NOT_SUPPORTED { FAILED } else { code })?;
        let presenter = Presenter::new(images, screen, surface.clone(), info.present_mode, pictures);
        let swapchain = Swapchain { presenter, thread: Mutex::new(None), is_retired: false.into() };
        let handle = vk::SwapchainKHR::create(device.get().allocator(callbacks), swapchain)?;
        let Some(thread) = Host::spawn(&handle.get().presenter) else {
            device.get().take(handle, callbacks);
            return Err(OUT_OF_MEMORY);
        };
        *handle.get().thread.lock() = Some(thread);
        surface.is_taken.store(true, Relaxed);
        out.write(handle);
    }
    Ok(())
}

pub unsafe fn destroy_swapchain(device: &Device, handle: vk::SwapchainKHR, callbacks: Callbacks) {
    // SAFETY: valid usage. Once the thread has ended, the swapchain may move.
    unsafe {
        let Some(swapchain) = handle.try_get() else { return };
        swapchain.retire();
        swapchain.presenter.finish();
        if let Some(thread) = swapchain.thread.lock().take() {
            Host::join(thread);
        }
        device.take(handle, callbacks);
    }
}

pub fn get_swapchain_images(_: &Device, swapchain: &Swapchain, out: Listing<vk::Image>) -> Result {
    out.fill(swapchain.presenter.images.handles())
}

/// The memory of the swapchain's image that a binding names in place of its own memory, if it does.
///
/// # Safety
/// The binding must be valid.
pub unsafe fn swapchain_memory<'a>(binding: &vk::BindImageMemoryInfo) -> Option<&'a Memory> {
    // SAFETY: as the caller promises.
    unsafe {
        let named = chained::<vk::BindImageMemorySwapchainInfoKHR>(binding.p_next).as_ref()?;
        named.swapchain.try_get()?.presenter.images.memory(named.image_index as usize)
    }
}

pub fn acquire_next_image(
    device: &Device,
    swapchain: &Swapchain,
    timeout: u64,
    semaphore: Option<&Semaphore>,
    fence: Option<&Fence>,
    out: Out<u32>,
) -> Result {
    if swapchain.is_retired.load(Relaxed) {
        return Err(vk::Result::ERROR_OUT_OF_DATE_KHR);
    }
    out.write(swapchain.presenter.acquire(timeout)? as u32);
    for point in
        [semaphore.map(|semaphore| semaphore.point_to_signal(0)), fence.map(Fence::point)].into_iter().flatten()
    {
        device.queue().signal(device.runner(), point);
    }
    // The image is the application's now, so a failure that has just come must wait for the next call.
    swapchain.presenter.status().or_else(|code| if code == vk::Result::SUBOPTIMAL_KHR { Err(code) } else { Ok(()) })
}

pub unsafe fn acquire_next_image2(device: &Device, info: &vk::AcquireNextImageInfoKHR, out: Out<u32>) -> Result {
    // SAFETY: valid usage.
    unsafe {
        acquire_next_image(
            device,
            info.swapchain.get(),
            info.timeout,
            info.semaphore.try_get(),
            info.fence.try_get(),
            out,
        )
    }
}

/// The rows that some rectangles touch. With none, all may have changed.
fn changed_rows(rectangles: &[vk::RectLayerKHR]) -> Range<u32> {
    let each = rectangles.iter().map(|rectangle| {
        let top = rectangle.offset.y.max(0) as u32;
        top..top.saturating_add(rectangle.extent.height)
    });
    each.reduce(|all, rows| all.start.min(rows.start)..all.end.max(rows.end)).unwrap_or(0..u32::MAX)
}

/// Vulkan's order for the one result of several swapchains.
fn gravity(status: &Result) -> u32 {
    match *status {
        Ok(()) => 0,
        Err(vk::Result::SUBOPTIMAL_KHR) => 1,
        Err(vk::Result::ERROR_OUT_OF_DATE_KHR) => 2,
        Err(vk::Result::ERROR_SURFACE_LOST_KHR) => 3,
        Err(_) => 4,
    }
}

pub unsafe fn queue_present(queue: &Queue, info: &vk::PresentInfoKHR) -> Result {
    // SAFETY: valid usage.
    unsafe {
        let count = info.swapchain_count;
        let presenters = slice(info.p_swapchains, count).iter().map(|swapchain| &swapchain.get().presenter);
        let regions = chained::<vk::PresentRegionsKHR>(info.p_next).as_ref();
        let regions = regions.map_or(&[][..], |regions| slice(regions.p_regions, regions.swapchain_count));

        // The queue works in order, so the copies follow these waits.
        let waits = vk::SubmitInfo::default().wait_semaphores(slice(info.p_wait_semaphores, info.wait_semaphore_count));
        let submitted = queue_submit(queue, &[waits], None).and_then(|()| {
            presenters.clone().zip(slice(info.p_image_indices, count)).enumerate().try_for_each(
                |(place, (presenter, &image))| {
                    let rectangles =
                        regions.get(place).map(|region| slice(region.p_rectangles, region.rectangle_count));
                    presenter.present(queue, image as usize, changed_rows(rectangles.unwrap_or_default()))
                },
            )
        });

        let mut results = slice_mut(info.p_results, count).iter_mut();
        let statuses = presenters.map(|presenter| {
            presenter.settle();
            let status = submitted.and(presenter.status());
            results.next().map(|out| out.write(status.err().unwrap_or(vk::Result::SUCCESS)));
            status
        });
        statuses.max_by_key(gravity).unwrap_or(submitted)
    }
}
