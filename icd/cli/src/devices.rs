//! `scoria devices`

use std::fmt;
use std::io::Write;

use anyhow::{Result, ensure};
use ash::vk;
use serde::Serialize;

use crate::driver::{Instance, NO_DEVICE, version_text};

#[derive(clap::Args)]
pub struct Arguments {
    /// Write one JSON object, with the lists `devices` and `missing`
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
pub struct Description {
    name: String,
    vulkan: String,
    subgroup_size: u32,
    memory_bytes: u64,
}

#[derive(Serialize)]
struct Missing {
    name: String,
    reason: String,
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, vulkan, subgroup_size, memory_bytes } = self;
        let gibibytes = *memory_bytes as f64 / f64::from(1 << 30);
        write!(f, "{name}\n  Vulkan {vulkan}, subgroups of {subgroup_size}, {gibibytes:.1} GiB of memory")
    }
}

fn missing_loader() -> Option<Missing> {
    // SAFETY: the system's Vulkan loader is safe to load.
    let error = unsafe { ash::Entry::load() }.err()?;
    let reason =
        format!("{error}. Programs reach the driver through it: install the package libvulkan1 or vulkan-loader");
    Some(Missing { name: "The Vulkan loader".into(), reason })
}

pub fn list(arguments: &Arguments, out: &mut impl Write) -> Result<()> {
    let instance = Instance::new()?;
    // SAFETY: the instance is alive.
    let offered = unsafe { instance.enumerate_physical_devices() }?;
    let devices = offered.into_iter().map(|device| describe(&instance, device)).collect::<Result<Vec<_>>>()?;
    let absent = vulkan_scoria::absent_devices().into_iter().map(|(name, reason)| Missing { name, reason });
    let missing = Vec::from_iter(absent.chain(missing_loader()));
    if arguments.json {
        writeln!(out, "{:#}", serde_json::json!({ "devices": devices, "missing": missing }))?;
    } else {
        devices.iter().try_for_each(|device| writeln!(out, "{device}"))?;
        missing.iter().try_for_each(|Missing { name, reason }| writeln!(out, "{name}\n  Not offered: {reason}"))?;
    }
    ensure!(!devices.is_empty(), NO_DEVICE);
    Ok(())
}

pub fn describe(instance: &Instance, device: vk::PhysicalDevice) -> Result<Description> {
    let mut subgroup = vk::PhysicalDeviceSubgroupProperties::default();
    let mut chain = vk::PhysicalDeviceProperties2::default().push_next(&mut subgroup);
    // SAFETY: these only query a physical device of the live instance.
    let memory = unsafe {
        instance.get_physical_device_properties2(device, &mut chain);
        instance.get_physical_device_memory_properties(device)
    };
    let properties = chain.properties;
    let is_local = |heap: &&vk::MemoryHeap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL);
    Ok(Description {
        name: properties.device_name_as_c_str()?.to_string_lossy().into(),
        vulkan: version_text(properties.api_version),
        subgroup_size: subgroup.subgroup_size,
        memory_bytes: memory.memory_heaps_as_slice().iter().filter(is_local).map(|heap| heap.size).sum(),
    })
}
