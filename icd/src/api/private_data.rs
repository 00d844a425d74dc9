//! Values that the application attaches to objects.

use std::sync::Mutex;

use ash::vk;

use super::Device;
use crate::allocator::{Array, Callbacks};
use crate::boundary::Out;
use crate::object::Header;
use crate::{Result, lock};

/// A destroyed object's entry stays until another object at its address takes it over.
struct Entry {
    handle: u64,
    serial: u64,
    value: u64,
}

pub struct PrivateDataSlot {
    /// In order of handle.
    entries: Mutex<Array<Entry>>,
}

/// # Safety
/// The handle must be a live object's.
unsafe fn serial(handle: u64) -> u64 {
    // SAFETY: every object starts with a header.
    unsafe { (*core::ptr::with_exposed_provenance::<Header>(handle as usize)).serial }
}

pub fn create_private_data_slot(
    device: &Device,
    _: &vk::PrivateDataSlotCreateInfo,
    callbacks: Callbacks,
    out: Out<vk::PrivateDataSlot>,
) -> Result {
    device.create(callbacks, out, PrivateDataSlot { entries: Mutex::new(Array::new(device.allocator(callbacks))) })
}

destructors!(destroy_private_data_slot: PrivateDataSlot);

pub unsafe fn set_private_data(
    _: &Device,
    _: vk::ObjectType,
    handle: u64,
    slot: &PrivateDataSlot,
    value: u64,
) -> Result {
    // SAFETY: valid usage.
    let entry = Entry { handle, serial: unsafe { serial(handle) }, value };
    let mut entries = lock(&slot.entries);
    match entries.binary_search_by_key(&handle, |entry| entry.handle) {
        Ok(index) => entries[index] = entry,
        Err(index) => {
            entries.push(entry)?;
            entries[index..].rotate_right(1);
        }
    }
    Ok(())
}

pub unsafe fn get_private_data(_: &Device, _: vk::ObjectType, handle: u64, slot: &PrivateDataSlot, out: Out<u64>) {
    let entries = lock(&slot.entries);
    let entry = entries.binary_search_by_key(&handle, |entry| entry.handle).ok().map(|index| &entries[index]);
    // SAFETY: valid usage.
    out.write(entry.filter(|entry| entry.serial == unsafe { serial(handle) }).map_or(0, |entry| entry.value));
}
