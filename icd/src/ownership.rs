//! Keeps a device from using the objects of another, whose addresses and step numbers mean nothing to it.
//!
//! Each entry point checks the handles in its arguments. Submissions and descriptor writes check theirs as they go.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use ash::vk;

use crate::boundary::slice;
use crate::object::Handle;

/// The device that an object belongs to. Instances and their other children have the default.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Owner(u32);

impl Owner {
    pub fn unique() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        Self(NEXT.fetch_add(1, Relaxed))
    }

    /// The object, unless the handle is null or another device's. The latter is logged.
    ///
    /// # Safety
    /// As for [`Handle::try_get`].
    #[inline(always)]
    pub unsafe fn get<'a, H: Handle>(self, handle: H) -> Option<&'a H::Object> {
        // SAFETY: as the caller promises.
        unsafe {
            if handle.owner()? != self {
                report("a descriptor");
                return None;
            }
            handle.try_get()
        }
    }
}

#[cold]
#[inline(never)]
pub fn report(what: &str) {
    log::error!("ignored {what}: it names an object of another device");
}

/// An argument that holds handles.
pub trait HoldsHandles {
    /// # Safety
    /// Its pointers and handles must be null or valid.
    unsafe fn is_foreign_to(&self, parent: impl Handle) -> bool;
}

/// Any other argument. A method call tries this only where [`HoldsHandles`] does not apply, as it takes one more `&`.
pub trait HoldsNone {
    #[inline(always)]
    unsafe fn is_foreign_to<P>(&self, _: P) -> bool {
        false
    }
}

impl<T> HoldsNone for &T {}

macro_rules! checked_handles {
    ($($handle:ident),*) => {$(
        impl HoldsHandles for vk::$handle {
            #[inline(always)]
            unsafe fn is_foreign_to(&self, parent: impl Handle) -> bool {
                // SAFETY: as the caller promises.
                unsafe { self.owner().is_some_and(|owner| parent.owner() != Some(owner)) }
            }
        }
    )*};
}

// Layouts, modules, caches and render passes are only descriptions, and harm no device.
checked_handles!(Buffer, BufferView, CommandBuffer, CommandPool, DescriptorPool, DescriptorSet, DeviceMemory, Event);
checked_handles!(Fence, Framebuffer, Image, ImageView, Pipeline, QueryPool, Sampler, Semaphore, SwapchainKHR);

impl<T: HoldsHandles> HoldsHandles for *const T {
    #[inline(always)]
    unsafe fn is_foreign_to(&self, parent: impl Handle) -> bool {
        // SAFETY: as the caller promises.
        unsafe { self.as_ref().is_some_and(|item| item.is_foreign_to(parent)) }
    }
}

impl<T: HoldsHandles> HoldsHandles for (*const T, u32) {
    #[inline(always)]
    unsafe fn is_foreign_to(&self, parent: impl Handle) -> bool {
        // SAFETY: as the caller promises.
        unsafe { slice(self.0, self.1).iter().any(|item| item.is_foreign_to(parent)) }
    }
}

/// Lists the members of structures that are handles or lead to some, an array with its count.
macro_rules! checked_members {
    ($($structure:ident: $($member:ident $([$count:ident])?),+;)*) => {$(
        impl HoldsHandles for vk::$structure<'_> {
            #[inline(always)]
            unsafe fn is_foreign_to(&self, parent: impl Handle) -> bool {
                // SAFETY: as the caller promises.
                unsafe { $((self.$member $(, self.$count)?).is_foreign_to(parent))||+ }
            }
        }
    )*};
}

checked_members! {
    AcquireNextImageInfoKHR: swapchain, semaphore, fence;
    BindBufferMemoryInfo: buffer, memory;
    BindDescriptorSetsInfoKHR: p_descriptor_sets[descriptor_set_count];
    BindImageMemoryInfo: image, memory;
    BlitImageInfo2: src_image, dst_image;
    BufferViewCreateInfo: buffer;
    CommandBufferAllocateInfo: command_pool;
    CopyBufferInfo2: src_buffer, dst_buffer;
    CopyBufferToImageInfo2: src_buffer, dst_image;
    CopyDescriptorSet: src_set, dst_set;
    CopyImageInfo2: src_image, dst_image;
    CopyImageToBufferInfo2: src_image, dst_buffer;
    DescriptorSetAllocateInfo: descriptor_pool;
    ImageViewCreateInfo: image;
    PresentInfoKHR: p_swapchains[swapchain_count];
    RenderingAttachmentInfo: image_view;
    RenderingInfo: p_color_attachments[color_attachment_count], p_depth_attachment, p_stencil_attachment;
    RenderPassBeginInfo: framebuffer;
    ResolveImageInfo2: src_image, dst_image;
    SemaphoreSignalInfo: semaphore;
    SemaphoreWaitInfo: p_semaphores[semaphore_count];
}

impl HoldsHandles for vk::FramebufferCreateInfo<'_> {
    unsafe fn is_foreign_to(&self, parent: impl Handle) -> bool {
        let has_views = !self.flags.contains(vk::FramebufferCreateFlags::IMAGELESS);
        // SAFETY: as the caller promises. Without views, the pointer may be anything.
        has_views && unsafe { (self.p_attachments, self.attachment_count).is_foreign_to(parent) }
    }
}
