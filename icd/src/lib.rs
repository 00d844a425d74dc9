//! The driver as the Vulkan loader sees it. It unpacks Vulkan's structures, owns the handles and calls the core.
//!
//! Each generated entry point calls the function of the same name in [`api`]. Wherever a safety comment here says
//! "valid usage", it relies on what the Vulkan specification demands of the application for that call.

#[macro_use]
mod boundary;
mod allocator;
mod api;
mod backend;
mod compiler;
#[rustfmt::skip]
mod generated;
mod heap;
pub mod listing;
mod lookup;
mod object;
mod ownership;
mod settings;
mod variants;
mod watch;
mod wsi;

use core::ffi::c_char;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ash::vk;
pub use watch::{FAULTS_FILE, Row as ProfileRow};

/// Errors include the codes that are not plain success, such as `TIMEOUT`.
type Result<T = ()> = core::result::Result<T, vk::Result>;
type Mapping = scoria_core::platform::Mapping<scoria_os_linux::host::Host>;

const LOADER_INTERFACE_VERSION: u32 = 5;

/// A panic fails only the call that it happens in, so later calls take no notice of poison.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The name of each device that the machine has and the driver does not offer, with the reason.
pub fn absent_devices() -> Vec<(String, String)> {
    let absent = backend::absent(&settings::Settings::from_environment());
    absent.into_iter().map(|absent| (absent.name, absent.reason)).collect()
}

#[unsafe(no_mangle)]
extern "system" fn vk_icdNegotiateLoaderICDInterfaceVersion(version: &mut u32) -> vk::Result {
    *version = LOADER_INTERFACE_VERSION.min(*version);
    vk::Result::SUCCESS
}

/// The driver's `vkGetInstanceProcAddr`.
///
/// # Safety
///
/// `name` is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "system" fn vk_icdGetInstanceProcAddr(
    instance: vk::Instance,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: the loader passes null or a string.
    unsafe { lookup::get_instance_proc_addr(instance, name) }
}

#[unsafe(no_mangle)]
unsafe extern "system" fn vk_icdGetPhysicalDeviceProcAddr(
    _: vk::Instance,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: the loader passes null or a string.
    unsafe { lookup::find(name, |level, _| level == lookup::Level::PhysicalDevice) }
}
