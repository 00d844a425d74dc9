//! The instance, and the lists of extensions and layers.

use core::ffi::{CStr, c_char};

use ash::vk;
use scoria_os_linux::host::floats;

use super::{Messengers, PhysicalDevice};
use crate::allocator::{Allocator, Array, Callbacks};
use crate::boundary::{Listing, Out, refuse, slice};
use crate::generated::extensions;
use crate::object::Handle;
use crate::settings::{Settings, start_log};
use crate::{Result, backend};

pub const API_VERSION: u32 = vk::HEADER_VERSION_COMPLETE;

pub struct Instance {
    pub allocator: Allocator,
    pub settings: Settings,
    /// The application's `apiVersion`.
    pub asked_version: u32,
    pub extensions: ExtensionSet,
    pub messengers: Messengers,
    devices: Array<vk::PhysicalDevice>,
}

impl Instance {
    fn add_devices(&mut self, instance: vk::Instance) -> Result {
        for adapter in floats::with_default_state(|| backend::offered(&self.settings)) {
            self.devices.reserve(1)?;
            self.devices.push(Handle::create(self.allocator, PhysicalDevice::new(instance, adapter))?)?;
        }
        Ok(())
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: the instance owns its physical devices.
        self.devices.iter().for_each(|device| drop(unsafe { device.take(self.allocator) }));
    }
}

/// Some of the extensions in a generated table, each with its version.
#[derive(Clone, Copy)]
pub struct ExtensionSet {
    table: &'static [(&'static CStr, u32)],
    members: u128,
}

const _: () = assert!(extensions::DEVICE.len() <= u128::BITS as usize);

impl ExtensionSet {
    pub fn of(table: &'static [(&'static CStr, u32)], is_member: impl Fn(&CStr) -> bool) -> Self {
        Self { table, members: table.iter().rfold(0, |members, row| members << 1 | u128::from(is_member(row.0))) }
    }

    pub fn names(&self, name: &CStr) -> bool {
        self.table.iter().position(|row| row.0 == name).is_some_and(|index| self.has(index))
    }

    fn of_instance() -> Self {
        Self::of(extensions::INSTANCE, |_| true)
    }

    /// The members that are named.
    ///
    /// # Safety
    /// `names` must point to `count` strings.
    pub unsafe fn enable(self, names: *const *const c_char, count: u32) -> Result<Self> {
        // SAFETY: as the caller promises.
        let mut names = unsafe { slice(names, count).iter().map(|&name| CStr::from_ptr(name)) };
        names.try_fold(Self { members: 0, ..self }, |set, name| match self.table.iter().position(|row| row.0 == name) {
            Some(index) if self.has(index) => Ok(Self { members: set.members | 1 << index, ..set }),
            _ => refuse(vk::Result::ERROR_EXTENSION_NOT_PRESENT, format_args!("{name:?} is not supported")),
        })
    }

    fn list(self, layer: *const c_char, out: Listing<vk::ExtensionProperties>) -> Result {
        if !layer.is_null() {
            return Err(vk::Result::ERROR_LAYER_NOT_PRESENT);
        }
        let mut left = self.members;
        out.fill((0..self.members.count_ones()).map(|_| {
            let (name, version) = self.table[left.trailing_zeros() as usize];
            left &= left - 1;
            vk::ExtensionProperties::default()
                .spec_version(version)
                .extension_name(name)
                .expect("the registry's names fit")
        }))
    }

    pub fn has(self, index: usize) -> bool {
        self.members >> index & 1 == 1
    }
}

pub unsafe fn create_instance(info: &vk::InstanceCreateInfo, callbacks: Callbacks, out: Out<vk::Instance>) -> Result {
    start_log();
    // SAFETY: valid usage.
    let extensions =
        unsafe { ExtensionSet::of_instance().enable(info.pp_enabled_extension_names, info.enabled_extension_count) }?;
    let allocator = Allocator::default().child(callbacks, vk::SystemAllocationScope::INSTANCE);
    let settings = Settings::from_environment();
    // SAFETY: valid usage.
    let asked_version = unsafe { info.p_application_info.as_ref() }.map_or(0, |application| application.api_version);
    let instance = vk::Instance::create(
        allocator,
        Instance {
            allocator,
            settings,
            asked_version,
            extensions,
            messengers: Messengers::new(allocator),
            devices: Array::new(allocator),
        },
    )?;
    // SAFETY: nobody else has the handle yet.
    unsafe { instance.get_mut().add_devices(instance).inspect_err(|_| destroy_instance(instance, callbacks))? };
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

pub fn enumerate_instance_extension_properties(layer: *const c_char, out: Listing<vk::ExtensionProperties>) -> Result {
    ExtensionSet::of_instance().list(layer, out)
}

pub fn enumerate_device_extension_properties(
    physical: &PhysicalDevice,
    layer: *const c_char,
    out: Listing<vk::ExtensionProperties>,
) -> Result {
    physical.extensions().list(layer, out)
}

pub fn enumerate_instance_layer_properties(out: Listing<vk::LayerProperties>) -> Result {
    out.fill([])
}

pub fn enumerate_device_layer_properties(_: &PhysicalDevice, out: Listing<vk::LayerProperties>) -> Result {
    out.fill([])
}

pub fn enumerate_physical_devices(instance: &Instance, out: Listing<vk::PhysicalDevice>) -> Result {
    out.fill(instance.devices.iter().copied())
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
    unsafe { out.update(instance.devices.iter().copied(), describe) }
}
