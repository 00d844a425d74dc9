//! Finds entry points by name.

use core::ffi::{CStr, c_char};

use ash::vk::{self, Handle as _};

use crate::api::Device;
use crate::generated::commands::COMMANDS;
use crate::object::Handle;

/// What a command's first argument is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Global,
    Instance,
    PhysicalDevice,
    Device,
}

/// What brings a command.
#[derive(Clone, Copy)]
pub enum Origin {
    /// This minor version of Vulkan 1.
    Version(u32),
    /// The instance extension with this index.
    InstanceExtension(usize),
    /// The device extension with this index.
    Extension(usize),
}

/// A name, its level and origin, and the function. Sorted by name.
pub type Command = (&'static str, Level, Origin, *const ());

/// # Safety
/// `name` must be null or a string.
pub unsafe fn find(name: *const c_char, is_visible: impl Fn(Level, Origin) -> bool) -> vk::PFN_vkVoidFunction {
    // SAFETY: as the caller promises.
    let name = unsafe { CStr::from_ptr(core::ptr::NonNull::new(name.cast_mut())?.as_ptr()) }.to_bytes();
    let (_, level, origin, function) = COMMANDS[COMMANDS.binary_search_by_key(&name, |row| row.0.as_bytes()).ok()?];
    // SAFETY: the pointer is a function's, and the application casts it back to its own type.
    is_visible(level, origin).then(|| unsafe { core::mem::transmute(function) })
}

pub unsafe fn get_instance_proc_addr(instance: vk::Instance, name: *const c_char) -> vk::PFN_vkVoidFunction {
    // SAFETY: valid usage.
    unsafe {
        let is_this_function = !name.is_null() && CStr::from_ptr(name) == c"vkGetInstanceProcAddr";
        find(name, |level, origin| match origin {
            _ if instance.is_null() => level == Level::Global || is_this_function,
            Origin::InstanceExtension(index) => instance.get().extensions.has(index),
            _ => true,
        })
    }
}

pub unsafe fn get_device_proc_addr(device: &Device, name: *const c_char) -> vk::PFN_vkVoidFunction {
    let is_enabled = |origin| match origin {
        Origin::InstanceExtension(index) => device.physical().instance().extensions.has(index),
        Origin::Extension(index) => device.extensions.has(index),
        // Older programs load more than they ask for, so only maintenance 5 hides the rest.
        Origin::Version(minor) => {
            minor <= vk::api_version_minor(device.physical().instance().asked_version)
                || !device.extensions.names(vk::KHR_MAINTENANCE5_NAME)
        }
    };
    // SAFETY: valid usage.
    unsafe { find(name, |level, origin| level == Level::Device && is_enabled(origin)) }
}
