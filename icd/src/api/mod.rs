//! Vulkan's commands and objects. A function's arguments are its command's, with each array and its length as one.

/// Defines the `vkDestroy*` of objects that need only to be dropped.
macro_rules! destructors {
    ($($name:ident: $handle:ident),* $(,)?) => {$(
        pub unsafe fn $name(device: &$crate::api::Device, handle: ash::vk::$handle, callbacks: $crate::allocator::Callbacks) {
            // SAFETY: valid usage.
            unsafe { device.take(handle, callbacks) };
        }
    )*};
}

mod bound;
mod clocks;
mod command_buffer;
mod debug_utils;
mod descriptor_layout;
mod descriptor_set;
mod descriptor_update;
mod device;
mod draw;
mod drawing_limits;
mod dynamic_kernels;
mod dynamic_state;
mod executables;
mod features;
mod format;
mod graphics;
mod image;
mod image_transfer;
mod instance;
mod lacking;
mod maintenance;
mod memory;
mod physical_device;
mod pipeline;
mod private_data;
mod properties;
mod query;
mod queue;
mod record;
mod render_pass;
mod rendering;
mod shader;
mod sync;
mod view;

pub use self::bound::*;
pub use self::clocks::*;
pub use self::command_buffer::*;
pub use self::debug_utils::*;
pub use self::descriptor_layout::*;
pub use self::descriptor_set::*;
pub use self::descriptor_update::*;
pub use self::device::*;
pub use self::draw::*;
pub use self::dynamic_kernels::*;
pub use self::dynamic_state::*;
pub use self::executables::*;
pub use self::features::*;
pub use self::format::*;
pub use self::graphics::*;
pub use self::image::*;
pub use self::image_transfer::*;
pub use self::instance::*;
pub use self::lacking::*;
pub use self::maintenance::*;
pub use self::memory::*;
pub use self::physical_device::*;
pub use self::pipeline::*;
pub use self::private_data::*;
pub use self::properties::*;
pub use self::query::*;
pub use self::queue::*;
pub use self::record::*;
pub use self::render_pass::*;
pub use self::rendering::*;
pub use self::shader::*;
pub use self::sync::*;
pub use self::view::*;
pub use crate::lookup::{get_device_proc_addr, get_instance_proc_addr};
pub use crate::wsi::*;
