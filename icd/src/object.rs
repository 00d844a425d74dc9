//! Handles. Each is the address of a header, which the object follows.

use core::ptr::NonNull;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use ash::vk;

use crate::allocator::Allocator;
use crate::boundary::Unpack;
use crate::ownership::Owner;
use crate::{Result, api};

/// What the loader expects at the start of a dispatchable object, and overwrites.
const LOADER_MAGIC: usize = 0x01CD_C0DE;

#[repr(C)]
pub struct Header {
    loader_data: usize,
    /// Tells the object from earlier ones at its address.
    pub serial: u64,
    owner: Owner,
}

#[repr(C)]
pub struct Headed<T> {
    header: Header,
    object: T,
}

pub trait Handle: vk::Handle + Copy {
    type Object;

    fn pointer(self) -> Option<NonNull<Headed<Self::Object>>> {
        NonNull::new(core::ptr::with_exposed_provenance_mut(self.as_raw() as usize))
    }

    /// # Safety
    /// `place` must be writable, and outlive the handle.
    unsafe fn place(place: NonNull<Headed<Self::Object>>, owner: Owner, object: Self::Object) -> Self {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        let header = Header { loader_data: LOADER_MAGIC, serial: SERIALS.fetch_add(1, Relaxed), owner };
        // SAFETY: as the caller promises.
        unsafe { place.write(Headed { header, object }) };
        Self::from_raw(place.as_ptr().expose_provenance() as u64)
    }

    fn create(allocator: Allocator, object: Self::Object) -> Result<Self> {
        // SAFETY: the memory is new, and stays until `take`.
        Ok(unsafe { Self::place(allocator.allocate(1)?, allocator.owner, object) })
    }

    /// Frees the handle and returns its object.
    ///
    /// # Safety
    /// The handle must be null or come from `create` with a compatible allocator, and have no further use.
    unsafe fn take(self, allocator: Allocator) -> Option<Self::Object> {
        // SAFETY: as the caller promises.
        self.pointer().map(|place| unsafe {
            let object = place.read().object;
            allocator.free(place, 1);
            object
        })
    }

    /// # Safety
    /// The handle must be null or live.
    #[inline(always)]
    unsafe fn owner(self) -> Option<Owner> {
        // SAFETY: as the caller promises.
        self.pointer().map(|place| unsafe { (*place.as_ptr()).header.owner })
    }

    /// # Safety
    /// The handle must be null or live for `'a`.
    unsafe fn try_get<'a>(self) -> Option<&'a Self::Object> {
        // SAFETY: as the caller promises.
        self.pointer().map(|place| unsafe { &(*place.as_ptr()).object })
    }

    /// # Safety
    /// As for [`Self::try_get`].
    unsafe fn get<'a>(self) -> &'a Self::Object {
        // SAFETY: as the caller promises.
        unsafe { self.try_get() }.expect("a required handle is null")
    }

    /// # Safety
    /// As for [`Self::try_get`], and nothing else may use the object during `'a`.
    unsafe fn get_mut<'a>(self) -> &'a mut Self::Object {
        // SAFETY: as the caller promises.
        unsafe { &mut (*self.pointer().expect("a required handle is null").as_ptr()).object }
    }
}

macro_rules! handles {
    ($($handle:ident => $object:ident,)*) => {$(
        impl Handle for vk::$handle {
            type Object = api::$object;
        }

        impl Unpack<vk::$handle> for &api::$object {
            unsafe fn unpack(handle: vk::$handle) -> Self {
                // SAFETY: as the caller promises.
                unsafe { handle.get() }
            }
        }

        impl Unpack<vk::$handle> for Option<&api::$object> {
            unsafe fn unpack(handle: vk::$handle) -> Self {
                // SAFETY: as the caller promises.
                unsafe { handle.try_get() }
            }
        }

        impl Unpack<vk::$handle> for &mut api::$object {
            unsafe fn unpack(handle: vk::$handle) -> Self {
                // SAFETY: functions ask for this only where Vulkan has the application synchronise the object.
                unsafe { handle.get_mut() }
            }
        }
    )*};
}

handles! {
    Buffer => Buffer,
    BufferView => View,
    CommandBuffer => CommandBuffer,
    CommandPool => CommandPool,
    DebugUtilsMessengerEXT => Messenger,
    DescriptorPool => DescriptorPool,
    DescriptorSet => DescriptorSet,
    DescriptorSetLayout => SetLayout,
    DescriptorUpdateTemplate => UpdateTemplate,
    Device => Device,
    DeviceMemory => Memory,
    Event => Event,
    Fence => Fence,
    Framebuffer => Framebuffer,
    Image => Image,
    ImageView => View,
    Instance => Instance,
    PhysicalDevice => PhysicalDevice,
    Pipeline => Pipeline,
    PipelineCache => Stateless,
    PipelineLayout => PipelineLayout,
    PrivateDataSlot => PrivateDataSlot,
    QueryPool => QueryPool,
    Queue => Queue,
    RenderPass => RenderPass,
    Sampler => Sampler,
    SamplerYcbcrConversion => Stateless,
    Semaphore => Semaphore,
    ShaderModule => ShaderModule,
    SurfaceKHR => Surface,
    SwapchainKHR => Swapchain,
}
