//! The instance, and the lists of extensions and layers.

use core::ffi::{CStr, c_char};

use ash::vk;
use scoria_core::caps;

use super::PhysicalDevice;
use crate::Result;
use crate::allocator::{Allocator, Callbacks};
use crate::boundary::{Listing, Out, refuse, slice};
use crate::generated::extensions;
use crate::object::Handle;
use crate::settings::{Settings, start_log};

pub const API_VERSION: u32 = vk::HEADER_VERSION_COMPLETE;

pub struct Instance {
    pub allocator: Allocator,
    pub settings: Settings,
    cpu: Option<vk::PhysicalDevice>,
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: the instance owns its physical device.
        self.cpu.and_then(|cpu| unsafe { cpu.take(self.allocator) });
    }
}

/// Enabled extensions, by their index in a generated table.
#[derive(Clone, Copy)]
pub struct ExtensionSet(u128);

const _: () = assert!(extensions::DEVICE.len() <= u128::BITS as usize);

impl ExtensionSet {
    /// # Safety
    /// `names` must point to `count` strings.
    pub unsafe fn enable(table: &[(&CStr, u32)], names: *const *const c_char, count: u32) -> Result<Self> {
        // SAFETY: as the caller promises.
        let mut names = unsafe { slice(names, count).iter().map(|&name| CStr::from_ptr(name)) };
        names.try_fold(Self(0), |set, name| match table.iter().position(|row| row.0 == name) {
            Some(index) => Ok(Self(set.0 | 1 << index)),
            None => refuse(vk::Result::ERROR_EXTENSION_NOT_PRESENT, format_args!("{name:?} is not supported")),
        })
    }

    pub fn has(self, index: usize) -> bool {
        self.0 >> index & 1 == 1
    }
}

pub unsafe fn create_instance(info: &vk::InstanceCreateInfo, callbacks: Callbacks, out: Out<vk::Instance>) -> Result {
    start_log();
    // SAFETY: valid usage.
    unsafe {
        ExtensionSet::enable(extensions::INSTANCE, info.pp_enabled_extension_names, info.enabled_extension_count)
    }?;
    let allocator = Allocator::default().child(callbacks, vk::SystemAllocationScope::INSTANCE);
    let settings = Settings::from_environment();
    let isa = settings.isa;
    let instance = vk::Instance::create(allocator, Instance { allocator, settings, cpu: None })?;
    let cpu = isa
        .map(|isa| vk::PhysicalDevice::create(allocator, PhysicalDevice { instance, capabilities: &caps::CPU, isa }));
    // SAFETY: nobody else has the handle yet.
    unsafe { instance.get_mut().cpu = cpu.transpose().inspect_err(|_| destroy_instance(instance, callbacks))? };
    out.write(instance);
    Ok(())
}

pub unsafe fn destroy_instance(instance: vk::Instance, callbacks: Callbacks) {
    // SAFETY: valid usage.
    unsafe { instance.take(Allocator::default().child(callbacks, vk::SystemAllocationScope::INSTANCE)) };
}

pub fn enumerate_instance_version(out: Out<u32>) -> Result {
    out.write(API_VERSION);
    Ok(())
}

fn list_extensions(table: &[(&CStr, u32)], layer: *const c_char, out: Listing<vk::ExtensionProperties>) -> Result {
    if !layer.is_null() {
        return Err(vk::Result::ERROR_LAYER_NOT_PRESENT);
    }
    let describe = |name, version| vk::ExtensionProperties::default().spec_version(version).extension_name(name);
    out.fill(table.iter().map(|&(name, version)| describe(name, version).expect("the registry's names fit")))
}

pub fn enumerate_instance_extension_properties(layer: *const c_char, out: Listing<vk::ExtensionProperties>) -> Result {
    list_extensions(extensions::INSTANCE, layer, out)
}

pub fn enumerate_device_extension_properties(
    _: &PhysicalDevice,
    layer: *const c_char,
    out: Listing<vk::ExtensionProperties>,
) -> Result {
    list_extensions(extensions::DEVICE, layer, out)
}

pub fn enumerate_instance_layer_properties(out: Listing<vk::LayerProperties>) -> Result {
    out.fill([])
}

pub fn enumerate_device_layer_properties(_: &PhysicalDevice, out: Listing<vk::LayerProperties>) -> Result {
    out.fill([])
}

pub fn enumerate_physical_devices(instance: &Instance, out: Listing<vk::PhysicalDevice>) -> Result {
    out.fill(instance.cpu)
}

pub unsafe fn enumerate_physical_device_groups(
    instance: &Instance,
    out: Listing<vk::PhysicalDeviceGroupProperties>,
) -> Result {
    let describe = |group: &mut vk::PhysicalDeviceGroupProperties, device| {
        *group = vk::PhysicalDeviceGroupProperties { p_next: group.p_next, ..Default::default() }
            .physical_devices(&[device]);
    };
    // SAFETY: valid usage.
    unsafe { out.update(instance.cpu, describe) }
}
