//! The driver's Vulkan entry points, called in this process with no loader.

use std::ops::Deref;

use anyhow::{Context, Result, ensure};
use ash::vk;

pub const NO_DEVICE: &str = "the driver offers no device; SCORIA_DEVICE and SCORIA_ISA can rule them out";
pub const KINDS: [&str; 3] = ["cpu", "phi", "gen9"];

#[derive(clap::Args)]
pub struct Choice {
    /// Offer only this kind of device (sets SCORIA_DEVICE)
    #[arg(long, value_parser = KINDS)]
    device: Option<String>,
}

impl Choice {
    /// # Safety
    /// The process must have one thread.
    pub unsafe fn apply(&self) {
        // SAFETY: nothing else reads the environment.
        self.device.iter().for_each(|device| unsafe { std::env::set_var("SCORIA_DEVICE", device) });
    }
}

fn entry() -> ash::Entry {
    // SAFETY: this is the driver's `vkGetInstanceProcAddr`, and it is linked into the executable.
    unsafe {
        ash::Entry::from_static_fn(ash::StaticFn { get_instance_proc_addr: vulkan_scoria::vk_icdGetInstanceProcAddr })
    }
}

pub fn instance_version() -> Result<u32> {
    // SAFETY: the call has no preconditions.
    Ok(unsafe { entry().try_enumerate_instance_version() }?.unwrap_or(vk::API_VERSION_1_0))
}

pub fn version_text(version: u32) -> String {
    [vk::api_version_major, vk::api_version_minor, vk::api_version_patch]
        .map(|part| part(version).to_string())
        .join(".")
}

pub struct Instance(ash::Instance);

impl Instance {
    pub fn new() -> Result<Self> {
        let application = vk::ApplicationInfo::default().api_version(instance_version()?);
        let info = vk::InstanceCreateInfo::default().application_info(&application);
        // SAFETY: everything that `info` points to is alive.
        unsafe { entry().create_instance(&info, None) }.map(Self).context("the driver cannot start")
    }

    /// At least one.
    pub fn devices(&self) -> Result<Vec<vk::PhysicalDevice>> {
        // SAFETY: the instance is alive.
        let devices = unsafe { self.enumerate_physical_devices() }.context("cannot list the devices")?;
        ensure!(!devices.is_empty(), NO_DEVICE);
        Ok(devices)
    }
}

impl Deref for Instance {
    type Target = ash::Instance;

    fn deref(&self) -> &ash::Instance {
        &self.0
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: every device borrows its instance, so none is left.
        unsafe { self.destroy_instance(None) };
    }
}
