//! `VK_EXT_debug_utils`: messengers hear what [`crate::watch`] has to tell, and pipelines' names go into that.

use std::ffi::CString;
use std::sync::{Mutex, MutexGuard};

use ash::vk::{self, Handle as _};

use super::{CommandBuffer, Device, Instance, Queue};
use crate::allocator::{Allocator, Array, Callbacks};
use crate::boundary::Out;
use crate::object::Handle;
use crate::{Result, lock};

type Severities = vk::DebugUtilsMessageSeverityFlagsEXT;
type Types = vk::DebugUtilsMessageTypeFlagsEXT;

#[derive(Clone, Copy)]
pub struct Messenger {
    severities: Severities,
    types: Types,
    callback: vk::PFN_vkDebugUtilsMessengerCallbackEXT,
    user_data: *mut core::ffi::c_void,
}

/// An instance's.
pub struct Messengers(Mutex<Array<vk::DebugUtilsMessengerEXT>>);

impl Messengers {
    pub fn new(allocator: Allocator) -> Self {
        Self(Mutex::new(Array::new(allocator)))
    }

    fn lock(&self) -> MutexGuard<'_, Array<vk::DebugUtilsMessengerEXT>> {
        lock(&self.0)
    }

    fn call(&self, severity: Severities, types: Types, data: &vk::DebugUtilsMessengerCallbackDataEXT) {
        for &handle in self.lock().iter() {
            // SAFETY: a messenger is listed while it lives, and its callback may not call Vulkan.
            unsafe {
                let Messenger { severities, types: wanted, callback, user_data } = *handle.get();
                if let Some(callback) = callback.filter(|_| severities.contains(severity) && wanted.intersects(types)) {
                    callback(severity, types, data, user_data);
                }
            }
        }
    }
}

impl Device {
    /// Passes on what finished work has found and printed.
    #[inline]
    pub fn deliver_messages(&self) {
        self.watcher.deliver(|message| {
            let (severity, types, id) = match message.is_fault {
                true => (Severities::ERROR, Types::VALIDATION, c"SCORIA-CHECK"),
                false => (Severities::INFO, Types::VALIDATION, c"SCORIA-DEBUG-PRINTF"),
            };
            let text = CString::new(message.text.as_str()).unwrap_or_default();
            let objects = [vk::DebugUtilsObjectNameInfoEXT::default().object_handle(message.pipeline)];
            let data = vk::DebugUtilsMessengerCallbackDataEXT::default().message_id_name(id).message(&text);
            self.physical().instance().messengers.call(severity, types, &data.objects(&objects));
        });
    }
}

pub fn create_debug_utils_messenger_ext(
    instance: &Instance,
    info: &vk::DebugUtilsMessengerCreateInfoEXT,
    callbacks: Callbacks,
    out: Out<vk::DebugUtilsMessengerEXT>,
) -> Result {
    let messenger = Messenger {
        severities: info.message_severity,
        types: info.message_type,
        callback: info.pfn_user_callback,
        user_data: info.p_user_data,
    };
    let mut listed = instance.messengers.lock();
    listed.reserve(1)?;
    listed.push(
        *out.write(Handle::create(instance.allocator.child(callbacks, vk::SystemAllocationScope::OBJECT), messenger)?),
    )
}

pub unsafe fn destroy_debug_utils_messenger_ext(
    instance: &Instance,
    handle: vk::DebugUtilsMessengerEXT,
    callbacks: Callbacks,
) {
    let mut listed = instance.messengers.lock();
    if let Some(index) = listed.iter().position(|&other| other == handle) {
        listed[index..].rotate_left(1);
        listed.pop();
    }
    // SAFETY: valid usage.
    unsafe { handle.take(instance.allocator.child(callbacks, vk::SystemAllocationScope::OBJECT)) };
}

pub fn submit_debug_utils_message_ext(
    instance: &Instance,
    severity: Severities,
    types: Types,
    data: &vk::DebugUtilsMessengerCallbackDataEXT,
) {
    instance.messengers.call(severity, types, data);
}

pub unsafe fn set_debug_utils_object_name_ext(_: &Device, info: &vk::DebugUtilsObjectNameInfoEXT) -> Result {
    if info.object_type == vk::ObjectType::PIPELINE {
        let pipeline = vk::Pipeline::from_raw(info.object_handle);
        // SAFETY: valid usage.
        unsafe { pipeline.get().label(pipeline, info.object_name_as_c_str()) };
    }
    Ok(())
}

// Tags and labels are for tools, which are layers.

pub fn set_debug_utils_object_tag_ext(_: &Device, _: &vk::DebugUtilsObjectTagInfoEXT) -> Result {
    Ok(())
}

pub fn queue_begin_debug_utils_label_ext(_: &Queue, _: &vk::DebugUtilsLabelEXT) {}

pub fn queue_end_debug_utils_label_ext(_: &Queue) {}

pub fn cmd_begin_debug_utils_label_ext(_: &CommandBuffer, _: &vk::DebugUtilsLabelEXT) {}

pub fn cmd_end_debug_utils_label_ext(_: &CommandBuffer) {}

pub use cmd_begin_debug_utils_label_ext as cmd_insert_debug_utils_label_ext;
pub use queue_begin_debug_utils_label_ext as queue_insert_debug_utils_label_ext;
