//! `scoria devices`

use std::io::Write;

use anyhow::Result;
use ash::vk;

use crate::driver::{Instance, version_text};

pub fn list(out: &mut impl Write) -> Result<()> {
    let instance = Instance::new()?;
    instance.devices()?.into_iter().try_for_each(|device| describe(&instance, device, out))?;
    for (name, reason) in vulkan_scoria::absent_devices() {
        writeln!(out, "{name}\n  Not offered: {reason}")?;
    }
    Ok(())
}

pub fn describe(instance: &Instance, device: vk::PhysicalDevice, out: &mut impl Write) -> Result<()> {
    let mut subgroup = vk::PhysicalDeviceSubgroupProperties::default();
    let mut chain = vk::PhysicalDeviceProperties2::default().push_next(&mut subgroup);
    // SAFETY: these only query a physical device of the live instance.
    let memory = unsafe {
        instance.get_physical_device_properties2(device, &mut chain);
        instance.get_physical_device_memory_properties(device)
    };
    let properties = chain.properties;
    let is_local = |heap: &&vk::MemoryHeap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL);
    let bytes: u64 = memory.memory_heaps_as_slice().iter().filter(is_local).map(|heap| heap.size).sum();
    writeln!(out, "{}", properties.device_name_as_c_str()?.to_string_lossy())?;
    writeln!(
        out,
        "  Vulkan {}, subgroups of {}, {:.1} GiB of memory",
        version_text(properties.api_version),
        subgroup.subgroup_size,
        bytes as f64 / f64::from(1 << 30)
    )?;
    Ok(())
}
