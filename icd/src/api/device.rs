//! The logical device.

use ash::vk;
use scoria_core::engine::Engine;
use scoria_core::queue::{self, LastUse};
use scoria_os_linux::host::{self, Host};

use super::{ExtensionSet, PhysicalDevice, Queue};
use crate::allocator::{Allocator, Callbacks, OUT_OF_MEMORY};
use crate::boundary::Out;
use crate::compiler::Compiler;
use crate::generated::extensions;
use crate::object::Handle;
use crate::{Mapping, Result};

pub struct Device {
    pub physical: PhysicalDevice,
    pub extensions: ExtensionSet,
    pub engine: Engine<Host>,
    pub compiler: Compiler,
    /// The size of the heap.
    pub memory_bytes: u64,
    allocator: Allocator,
    queue_handle: vk::Queue,
}

impl Device {
    pub fn allocator(&self, callbacks: Callbacks) -> Allocator {
        self.allocator.child(callbacks, vk::SystemAllocationScope::OBJECT)
    }

    pub fn create<H: Handle>(&self, callbacks: Callbacks, out: Out<H>, object: H::Object) -> Result {
        out.write(H::create(self.allocator(callbacks), object)?);
        Ok(())
    }

    /// # Safety
    /// As for [`Handle::take`].
    pub unsafe fn take<H: Handle>(&self, handle: H, callbacks: Callbacks) -> Option<H::Object> {
        // SAFETY: as the caller promises.
        unsafe { handle.take(self.allocator(callbacks)) }
    }

    pub fn queue(&self) -> &queue::Queue<Host> {
        self.engine.queue()
    }

    /// Frees memory that submitted work may still use.
    pub fn release(&self, memory: Mapping) {
        self.queue().release(&self.engine, memory);
    }

    /// Returns once submitted work no longer uses an object.
    pub fn retire(&self, last_use: &LastUse) {
        self.queue().retire(&self.engine, last_use);
    }
}

pub fn queue_error(error: queue::Error) -> vk::Result {
    match error {
        queue::Error::Exhausted(_) => OUT_OF_MEMORY,
        queue::Error::Timeout => vk::Result::TIMEOUT,
        queue::Error::DeviceLost => vk::Result::ERROR_DEVICE_LOST,
    }
}

pub unsafe fn create_device(
    physical: &PhysicalDevice,
    info: &vk::DeviceCreateInfo,
    callbacks: Callbacks,
    out: Out<vk::Device>,
) -> Result {
    // SAFETY: valid usage.
    let extensions = unsafe {
        physical.check_features(info)?;
        ExtensionSet::enable(extensions::DEVICE, info.pp_enabled_extension_names, info.enabled_extension_count)?
    };
    let instance = physical.instance();
    let allocator = instance.allocator.child(callbacks, vk::SystemAllocationScope::DEVICE);
    let threads = instance.settings.threads.map_or_else(host::thread_count, usize::from);
    let device = Device {
        physical: *physical,
        extensions,
        // SAFETY: the engine is first used inside the handle's memory, and `destroy_device` stops it there. The
        // settings hold only a code path that the processor has.
        engine: unsafe { Engine::new(physical.capabilities, physical.isa, threads) }.or(Err(OUT_OF_MEMORY))?,
        compiler: Compiler::default(),
        memory_bytes: host::memory_bytes(),
        allocator,
        queue_handle: vk::Queue::null(),
    };
    let device = vk::Device::create(allocator, device)?;
    let queue = vk::Queue::create(allocator, Queue { device });
    // SAFETY: nobody else has the handle yet.
    unsafe { device.get_mut().queue_handle = queue.inspect_err(|_| destroy_device(device, callbacks))? };
    out.write(device);
    Ok(())
}

pub unsafe fn destroy_device(handle: vk::Device, callbacks: Callbacks) {
    // SAFETY: valid usage. Once the engine has stopped, the device may move.
    unsafe {
        let Some(device) = handle.try_get() else { return };
        device.engine.stop();
        device.take(device.queue_handle, callbacks);
        handle.take(device.allocator(callbacks));
    }
}

pub fn get_device_queue(device: &Device, family: u32, index: u32, out: Out<vk::Queue>) {
    out.write(if (family, index) == (0, 0) { device.queue_handle } else { vk::Queue::null() });
}

pub fn get_device_queue2(device: &Device, info: &vk::DeviceQueueInfo2, out: Out<vk::Queue>) {
    if info.flags.is_empty() {
        get_device_queue(device, info.queue_family_index, info.queue_index, out);
    } else {
        out.write(vk::Queue::null());
    }
}

pub fn device_wait_idle(device: &Device) -> Result {
    device.queue().wait_idle(&device.engine).map_err(queue_error)
}

pub fn get_device_group_peer_memory_features(
    _: &Device,
    _heap: u32,
    _local: u32,
    _remote: u32,
    out: Out<vk::PeerMemoryFeatureFlags>,
) {
    use vk::PeerMemoryFeatureFlags as Flags;
    out.write(Flags::COPY_SRC | Flags::COPY_DST | Flags::GENERIC_SRC | Flags::GENERIC_DST);
}
