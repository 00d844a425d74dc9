//! A swapchain's images, and the commands that copy each to where its window can read it.
//!
//! They are made by the calls that an application would make, so nothing here knows how an image lies in memory.

use core::mem::MaybeUninit;

use ash::vk;
use scoria_core::command::Barrier;
use scoria_core::queue::{Point, Purpose};
use scoria_os_linux::host::window::{Pictures, Screen, SharedPixels};

use super::MAX_IMAGES;
use crate::Result;
use crate::allocator::{Callbacks, OUT_OF_MEMORY};
use crate::api::{self, Device, Memory, OUT_OF_DEVICE_MEMORY, Queue};
use crate::boundary::Out;
use crate::object::Handle;

/// Each device's first type of memory is its quickest.
const DEVICE_MEMORY: u32 = 0;

#[derive(Default)]
struct Slot {
    image: vk::Image,
    memory: Option<Memory>,
    /// The image in rows, where the host can read it.
    rows: Option<Memory>,
    copy: Option<vk::CommandBuffer>,
}

pub struct Images {
    device: vk::Device,
    callbacks: Option<vk::AllocationCallbacks<'static>>,
    pictures: Pictures,
    slots: heapless::Vec<Slot, MAX_IMAGES>,
    /// On a card, rows pass through this. Its kernels write the host's memory far more slowly than its DMA does.
    relay: Option<Memory>,
    pool: vk::CommandPool,
    /// A timeline, at the number of the last frame that has been copied.
    copied: vk::Semaphore,
}

/// What a call that succeeds has written.
fn made<T: Default>(call: impl FnOnce(Out<T>) -> Result) -> Result<T> {
    let mut out = MaybeUninit::new(T::default());
    // SAFETY: it starts with a value, and calls write only others.
    call(&mut out).map(|()| unsafe { out.assume_init() })
}

impl Images {
    /// # Safety
    /// The device and the screen must outlive the result, and `info` must be valid.
    pub unsafe fn new(
        device: vk::Device,
        info: &vk::ImageCreateInfo,
        pictures: Pictures,
        screen: &dyn Screen,
        callbacks: Callbacks,
    ) -> Result<Self> {
        // SAFETY: as the caller promises. An application's callbacks stay valid as long as the object that they made.
        unsafe {
            let mut images = Self {
                device,
                callbacks: callbacks
                    .map(|callbacks| core::ptr::from_ref(callbacks).cast::<vk::AllocationCallbacks>().read()),
                pictures,
                slots: heapless::Vec::new(),
                relay: None,
                pool: Default::default(),
                copied: Default::default(),
            };
            let device = device.get();
            let mut timeline = vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
            let timeline = vk::SemaphoreCreateInfo::default().push_next(&mut timeline);
            images.copied = made(|out| api::create_semaphore(device, &timeline, callbacks, out))?;
            images.pool = made(|out| api::create_command_pool(device, &Default::default(), callbacks, out))?;
            if screen.needs_pixels() && !is_of_type(device, DEVICE_MEMORY, vk::MemoryPropertyFlags::HOST_VISIBLE) {
                images.relay = Some(device.allocate(Purpose::Memory(DEVICE_MEMORY), pictures.bytes() as u64)?);
            }
            for index in 0..pictures.count {
                images.slots.push(Slot::default()).or(Err(OUT_OF_MEMORY))?;
                let slot = &mut images.slots[index];
                slot.image = made(|out| api::create_image(device, info, callbacks, out))?;
                let needs = made(|out| {
                    api::get_image_memory_requirements(device, slot.image.get(), out);
                    Ok(())
                })?;
                let memory = slot.memory.insert(device.allocate(Purpose::Memory(DEVICE_MEMORY), needs.size)?);
                api::bind_image_memory(device, slot.image.get_mut(), memory, 0)?;
                if screen.needs_pixels() {
                    let rows = readable_memory(device, pictures.bytes() as u64, screen.shared().get(index))?;
                    let copy = images.record_copy(images.slots[index].image, &rows)?;
                    (images.slots[index].rows, images.slots[index].copy) = (Some(rows), Some(copy));
                }
            }
            Ok(images)
        }
    }

    pub fn device(&self) -> &Device {
        // SAFETY: a device outlives its swapchains.
        unsafe { self.device.get() }
    }

    /// Lends a buffer over `memory`. Recorded commands keep only its address.
    fn with_buffer(&self, memory: &Memory, work: impl FnOnce(&api::Buffer) -> Result) -> Result {
        let (device, callbacks) = (self.device(), self.callbacks.as_ref());
        let info = vk::BufferCreateInfo::default().size(self.pictures.bytes() as u64);
        let buffer = made(|out| api::create_buffer(device, &info, callbacks, out))?;
        // SAFETY: the buffer is this function's alone.
        unsafe {
            let outcome =
                api::bind_buffer_memory(device, buffer.get_mut(), memory, 0).and_then(|()| work(buffer.get()));
            api::destroy_buffer(device, buffer, callbacks);
            outcome
        }
    }

    /// # Safety
    /// The image must be bound.
    unsafe fn record_copy(&self, image: vk::Image, rows: &Memory) -> Result<vk::CommandBuffer> {
        let Pictures { size: [width, height], pixel, .. } = self.pictures;
        let region = vk::BufferImageCopy::default()
            .buffer_row_length(self.pictures.row_bytes() as u32 / pixel.bytes())
            .image_subresource(
                vk::ImageSubresourceLayers::default().aspect_mask(vk::ImageAspectFlags::COLOR).layer_count(1),
            )
            .image_extent(vk::Extent3D { width, height, depth: 1 });
        let info = vk::CommandBufferAllocateInfo::default().command_pool(self.pool).command_buffer_count(1);
        // SAFETY: the pool is ours, nobody else has the new command buffer, and the image is as the caller promises.
        let (handle, commands, image) = unsafe {
            let handle = made(|out| api::allocate_command_buffers(self.device, &info, out.as_mut_ptr()))?;
            (handle, handle.get_mut(), image.get())
        };
        self.with_buffer(self.relay.as_ref().unwrap_or(rows), |first| {
            api::cmd_copy_image_to_buffer(commands, image, vk::ImageLayout::PRESENT_SRC_KHR, first, &[region]);
            self.relay.iter().try_for_each(|_| {
                self.with_buffer(rows, |second| {
                    commands.stream.push(Barrier {});
                    api::cmd_copy_buffer(
                        commands,
                        first,
                        second,
                        &[vk::BufferCopy::default().size(self.pictures.bytes() as u64)],
                    );
                    Ok(())
                })
            })
        })?;
        api::end_command_buffer(commands).map(|()| handle)
    }

    pub fn handles(&self) -> impl ExactSizeIterator<Item = vk::Image> {
        self.slots.iter().map(|slot| slot.image)
    }

    pub fn memory(&self, index: usize) -> Option<&Memory> {
        self.slots.get(index)?.memory.as_ref()
    }

    /// Has an image copied as the frame with this number, after all that the queue holds.
    pub fn submit_copy(&self, queue: &Queue, index: usize, number: u64) -> Result {
        let copy = self.slots[index].copy.map(|copy| vk::CommandBufferSubmitInfo::default().command_buffer(copy));
        let signals = [vk::SemaphoreSubmitInfo::default().semaphore(self.copied).value(number)];
        let batch = vk::SubmitInfo2::default().command_buffer_infos(copy.as_slice()).signal_semaphore_infos(&signals);
        // SAFETY: the handles are ours, and destroying them retires them.
        unsafe { api::queue_submit2(queue, &[batch], None) }
    }

    pub fn await_copy(&self, number: u64, deadline: u64) -> Result {
        // SAFETY: the semaphore is ours.
        let point: Point = unsafe { self.copied.get() }.point_to_wait(number);
        // A program that leaks its swapchain may have destroyed its idle device by now.
        if point.is_reached() {
            return Ok(());
        }
        self.device().queue().wait(self.device().runner(), point, deadline).map_err(api::queue_error)
    }

    /// Returns once no copy is pending. If that takes long, the device is lost.
    pub fn retire(&self) {
        // SAFETY: the semaphore is ours.
        self.device().retire(&unsafe { self.copied.get() }.point_to_wait(0).timeline.last_use);
    }

    /// The rows that an image's copy has left, in `shared` if there is that.
    ///
    /// # Safety
    /// The copy must be over, no other may start while the result is in use, and the server must not hold `shared`.
    pub unsafe fn pixels<'a>(&'a self, index: usize, shared: Option<&'a SharedPixels>) -> &'a [u8] {
        let Some(rows) = &self.slots[index].rows else { return &[] };
        let (copied, bytes) = (rows.host_pointer(), self.pictures.bytes());
        let start = shared.map_or(copied, SharedPixels::start);
        // SAFETY: both have room for a picture, and as the caller promises nothing else uses them.
        unsafe {
            if start != copied {
                start.copy_from_nonoverlapping(copied, bytes);
            }
            core::slice::from_raw_parts(start, bytes)
        }
    }
}

fn is_of_type(device: &Device, index: u32, flags: vk::MemoryPropertyFlags) -> bool {
    device.adapter().memory.memory_types[index as usize].property_flags.contains(flags)
}

/// The shared pixels themselves, if the device can write to them.
fn readable_memory(device: &Device, bytes: u64, shared: Option<&SharedPixels>) -> Result<Memory> {
    use vk::MemoryPropertyFlags as Flags;
    if let Some(shared) = shared.filter(|_| device.adapter().imports_host_memory())
        && let Ok(memory) = device.import(shared.start().expose_provenance() as u64, shared.bytes() as u64)
    {
        return Ok(memory);
    }
    let first_with =
        |flags| (0..device.adapter().memory.memory_type_count).find(|&index| is_of_type(device, index, flags));
    let index = first_with(Flags::HOST_VISIBLE | Flags::HOST_CACHED).or_else(|| first_with(Flags::HOST_VISIBLE));
    device.allocate(Purpose::Memory(index.ok_or(OUT_OF_DEVICE_MEMORY)?), bytes)
}

impl Drop for Images {
    fn drop(&mut self) {
        let (device, callbacks) = (self.device(), self.callbacks.as_ref());
        // SAFETY: each handle is null or ours, and was made with these callbacks.
        unsafe {
            api::destroy_semaphore(device, self.copied, callbacks);
            api::destroy_command_pool(device, self.pool, callbacks);
            self.handles().for_each(|image| api::destroy_image(device, image, callbacks));
        }
    }
}
