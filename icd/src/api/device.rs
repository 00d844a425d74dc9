//! The logical device.

use core::mem::ManuallyDrop;
use core::ops::Deref;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use ash::vk;
use scoria_core::abi::Isa;
use scoria_core::command::images::TransferKernel;
use scoria_core::command::{BindKernel, SetUse};
use scoria_core::kernels::Transfer;
use scoria_core::kernels::raster::FixedKernel;
use scoria_core::pipeline::{Kernel, Request, Source};
use scoria_core::queue::{self, Block, LastUse, Purpose, Runner};
use scoria_os_linux::host::Host;

use super::{ExtensionSet, PhysicalDevice, Queue};
use crate::allocator::{Allocator, Callbacks, OUT_OF_MEMORY};
use crate::backend::{self, Adapter, AnyBackend, Hardware};
use crate::boundary::Out;
use crate::compiler::{Compiler, name_for_perf};
use crate::heap::Heap;
use crate::object::Handle;
use crate::ownership::Owner;
use crate::variants::{Code, Variants};
use crate::watch::{Account, Profile, Watcher};
use crate::{Result, lock};

pub const OUT_OF_DEVICE_MEMORY: vk::Result = vk::Result::ERROR_OUT_OF_DEVICE_MEMORY;

pub struct Device {
    pub extensions: ExtensionSet,
    pub watcher: Watcher,
    physical: vk::PhysicalDevice,
    backend: AnyBackend,
    compiler: Compiler,
    /// These three hold blocks, and so are emptied before the backend stops.
    transfer_kernels: Variants<TransferKernel>,
    raster_kernels: Variants<FixedKernel>,
    info_heap: Mutex<Heap>,
    allocator: Allocator,
    queue_handle: vk::Queue,
}

impl Device {
    pub fn allocator(&self, callbacks: Callbacks) -> Allocator {
        self.allocator.child(callbacks, vk::SystemAllocationScope::OBJECT)
    }

    #[inline]
    pub fn owner(&self) -> Owner {
        self.allocator.owner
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

    pub fn physical(&self) -> &PhysicalDevice {
        // SAFETY: an instance outlives its logical devices.
        unsafe { self.physical.get() }
    }

    pub fn adapter(&self) -> &Adapter {
        &self.physical().adapter
    }

    #[inline]
    pub fn queue(&self) -> &queue::Queue<Host> {
        self.backend.queue()
    }

    #[inline]
    pub fn runner(&self) -> Runner<'_> {
        self.backend.runner()
    }

    /// What a timestamp query would give now.
    pub fn timestamp(&self) -> Result<u64> {
        self.backend.timestamp().ok_or(vk::Result::ERROR_DEVICE_LOST)
    }

    /// Returns once submitted work no longer uses an object.
    pub fn retire(&self, last_use: &LastUse) {
        self.queue().retire(self.runner(), last_use);
    }

    pub fn allocate(&self, purpose: Purpose, bytes: u64) -> Result<Allocation> {
        let mut allocation = self.own(|| self.backend.allocate(purpose, bytes))?;
        if let Purpose::Memory(index) = purpose {
            self.physical().usage_of(index).fetch_add(allocation.bytes, Relaxed);
            allocation.memory_type = Some(index);
        }
        Ok(allocation)
    }

    /// Compiles one of the driver's own kernels in one of the device's forms of code, and puts it where it can run.
    pub fn load(&self, isa: Isa, source: Source, used: impl FnOnce() -> SetUse) -> Result<Code> {
        let title = match source {
            Source::Raster(FixedKernel::Setup(_) | FixedKernel::Cut { .. }) => "the driver's setup and clipping",
            Source::Raster(FixedKernel::Coverage { .. }) => "the driver's coverage",
            _ => "the driver's copies, clears and blits",
        };
        let account = self.watcher.profile.as_ref().map(|profile| profile.open_account(title.into()));
        let place = |kernel: &Kernel, _: &str| self.place(kernel, used(), account.as_ref());
        self.compile(&self.request(isa, source), account.as_deref(), &|| false, place)
    }

    /// For a backend's own use. The code is freed only with the backend.
    pub fn load_for_good(&self, transfer: Transfer) -> Result<BindKernel> {
        self.compile(&self.request(self.adapter().isa, Source::Transfer(transfer)), None, &|| false, |kernel, _| {
            let code = self.backend.load(kernel).ok_or_else(|| self.allocation_error())?;
            Ok(BindKernel::new(code.address, code.bytes, kernel.info, SetUse::default()))
        })
    }

    pub fn place(&self, kernel: &Kernel, used: SetUse, account: Option<&Arc<Account>>) -> Result<Code> {
        let memory = self.own(|| self.backend.load(kernel))?;
        if self.physical().instance().settings.names_code {
            name_for_perf(memory.address, kernel.code);
        }
        if let Some((profile, account)) = self.watcher.profile.as_ref().zip(account) {
            profile.charge(memory.address, account.clone());
        }
        Ok(Code {
            kernel: BindKernel::new(memory.address, memory.bytes, kernel.info, used),
            linkage: kernel.linkage,
            _memory: memory,
        })
    }

    pub fn request<'a>(&self, isa: Isa, source: Source<'a>) -> Request<'a> {
        let is_memory_padded = !self.extensions.names(vk::EXT_EXTERNAL_MEMORY_HOST_NAME);
        Request { source, isa, debug: self.physical().instance().settings.debug, is_memory_padded }
    }

    /// As [`Compiler::compile`].
    pub fn compile<T>(
        &self,
        request: &Request,
        account: Option<&Account>,
        knows_enough: &dyn Fn() -> bool,
        place: impl FnOnce(&Kernel, &str) -> Result<T>,
    ) -> Result<T> {
        let start = account.map(|account| (account, Instant::now()));
        let compiled = self.compiler.compile(&self.physical().instance().settings, request, knows_enough, place);
        start.inspect(|(account, start)| account.add_compile(start.elapsed()));
        compiled
    }

    pub fn transfer_kernel(&self, kernel: TransferKernel) -> Result<BindKernel> {
        let isa = self.adapter().isa.with_subgroup_size(None);
        let compile = |key: &[TransferKernel]| self.load(isa, key[0].source(), SetUse::default);
        let kernel = self.transfer_kernels.get(&mut [kernel], TransferKernel::general, compile)?;
        // No query counts the driver's own invocations.
        Ok(BindKernel { invocations: 0, ..kernel })
    }

    /// These have no general form, and are few enough to need none.
    pub fn raster_kernel(&self, kernel: FixedKernel) -> Result<BindKernel> {
        let compile = |_: &[_]| self.load(self.adapter().isa, Source::Raster(kernel), SetUse::default);
        self.raster_kernels.get(&mut [kernel], |kernel| kernel, compile)
    }

    /// For what views and samplers keep in device memory.
    pub fn info_heap(&self) -> MutexGuard<'_, Heap> {
        lock(&self.info_heap)
    }

    pub fn import(&self, address: u64, bytes: u64) -> Result<Allocation> {
        self.own(|| self.backend.import(address, bytes))
    }

    /// Tries again if blocks that the application has freed were still in the way.
    fn own(&self, allocate: impl Fn() -> Option<Block>) -> Result<Allocation> {
        match allocate().or_else(|| self.queue().reclaim(self.runner()).then(&allocate)?) {
            Some(block) => Ok(Allocation { block: ManuallyDrop::new(block), device: self.into(), memory_type: None }),
            None => Err(self.allocation_error()),
        }
    }

    /// Why the backend has just given no block.
    fn allocation_error(&self) -> vk::Result {
        self.queue().check().map_or_else(queue_error, |()| OUT_OF_DEVICE_MEMORY)
    }

    pub(super) fn create_event(&self) -> Result<queue::EventSlot> {
        // SAFETY: the block is the device's.
        unsafe { self.queue().create_event(|bytes| self.backend.allocate(Purpose::Status, bytes)) }
            .or(Err(OUT_OF_MEMORY))
    }
}

/// A block that is freed when dropped, or else once the work submitted until then is over.
pub struct Allocation {
    block: ManuallyDrop<Block>,
    device: NonNull<Device>,
    /// Where it counts against a heap.
    memory_type: Option<u32>,
}

impl Deref for Allocation {
    type Target = Block;

    fn deref(&self) -> &Block {
        &self.block
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: a device outlives its objects, and the block is its own.
        unsafe {
            let device = self.device.as_ref();
            self.memory_type.inspect(|&index| _ = device.physical().usage_of(index).fetch_sub(self.bytes, Relaxed));
            if let Some(block) = device.backend.withdraw(ManuallyDrop::take(&mut self.block)) {
                device.queue().release(device.runner(), block);
            }
        }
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
    handle: vk::PhysicalDevice,
    info: &vk::DeviceCreateInfo,
    callbacks: Callbacks,
    out: Out<vk::Device>,
) -> Result {
    // SAFETY: valid usage.
    let (physical, extensions) = unsafe {
        let physical = handle.get();
        physical.check_features(info)?;
        (physical, physical.extensions().enable(info.pp_enabled_extension_names, info.enabled_extension_count)?)
    };
    let instance = physical.instance();
    let mut allocator = instance.allocator.child(callbacks, vk::SystemAllocationScope::DEVICE);
    allocator.owner = Owner::unique();
    let device = Device {
        extensions,
        watcher: Watcher::new(&instance.settings, matches!(physical.adapter.hardware, Hardware::Cpu))?,
        physical: handle,
        // SAFETY: the backend is first used inside the handle's memory, and `destroy_device` stops it there.
        backend: unsafe { physical.adapter.open(&instance.settings) }?,
        compiler: Compiler::default(),
        transfer_kernels: Variants::new(allocator),
        raster_kernels: Variants::new(allocator),
        info_heap: Mutex::new(Heap::new(allocator)),
        allocator,
        queue_handle: vk::Queue::null(),
    };
    let device = vk::Device::create(allocator, device)?;
    // SAFETY: nobody else has the handle yet.
    unsafe {
        let started = vk::Queue::create(allocator, Queue { device }).and_then(|queue| {
            device.get_mut().queue_handle = queue;
            device.get().backend.start(device.get())?;
            // The host's processor is the only hardware that the compilers have been tested on.
            if matches!(physical.adapter.hardware, Hardware::Cpu) {
                Ok(())
            } else {
                backend::check(device.get(), allocator)
            }
        });
        started.inspect_err(|_| destroy_device(device, callbacks))?;
    }
    out.write(device);
    Ok(())
}

pub unsafe fn destroy_device(handle: vk::Device, callbacks: Callbacks) {
    // SAFETY: valid usage. Once the backend has stopped, the device may move.
    unsafe {
        let Some(device) = handle.try_get() else { return };
        device.transfer_kernels.clear();
        device.raster_kernels.clear();
        *device.info_heap() = Heap::new(device.allocator);
        device.queue().close(device.runner());
        device.backend.stop();
        device.watcher.profile.iter().for_each(Profile::save);
        device.deliver_messages();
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
    let result = device.queue().wait_idle(device.runner());
    device.deliver_messages();
    result.map_err(queue_error)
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
