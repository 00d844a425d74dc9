//! Finds Intel's graphics devices. Only those that the driver runs on are opened.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{fmt, io};

use scoria_core::batch::{Family, Hardware, INTEL, Unsupported};

use super::uapi::{self, GetContextParameter, GetParameter, Plain, Request};

const DRM_MAJOR: u32 = 226;

/// A device that the driver runs on.
#[derive(Clone, Copy, Debug)]
pub struct Adapter {
    minor: u32,
    pub hardware: Hardware,
}

/// One of Intel's graphics devices.
pub struct Finding {
    pub node: PathBuf,
    pub pci_id: u16,
    pub adapter: Result<Adapter, Refusal>,
}

/// Why a device is not offered.
#[derive(Debug)]
pub enum Refusal {
    Chip(Unsupported),
    Driver(String),
    Open(io::Error),
    OldKernel,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Chip(why) => why.fmt(f),
            Self::Driver(name) => write!(f, "it is bound to the kernel driver {name}, and Scoria needs i915"),
            Self::Open(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                write!(f, "it cannot be opened: {error}; its group, usually render, may use it")
            }
            Self::Open(error) => write!(f, "it cannot be opened: {error}"),
            Self::OldKernel => f.write_str("its kernel driver is older than that of Linux 5.7"),
        }
    }
}

/// In the order of their render nodes.
pub fn survey() -> Vec<Finding> {
    let nodes = fs::read_dir("/dev/dri").into_iter().flatten().flatten();
    let mut minors: Vec<u32> =
        nodes.filter_map(|node| node.file_name().to_str()?.strip_prefix("renderD")?.parse().ok()).collect();
    minors.sort_unstable();
    minors.into_iter().filter_map(examine).collect()
}

fn examine(minor: u32) -> Option<Finding> {
    let device = PathBuf::from(format!("/sys/dev/char/{DRM_MAJOR}:{minor}/device"));
    let number = |name: &str| {
        let text = fs::read_to_string(device.join(name)).ok()?;
        u16::from_str_radix(text.trim().strip_prefix("0x")?, 16).ok()
    };
    let pci_id = number("vendor").filter(|&vendor| vendor == INTEL).and_then(|_| number("device"))?;
    Some(Finding { node: node(minor), pci_id, adapter: Adapter::new(&device, minor, pci_id) })
}

fn node(minor: u32) -> PathBuf {
    format!("/dev/dri/renderD{minor}").into()
}

fn open(minor: u32) -> io::Result<File> {
    File::options().read(true).write(true).open(node(minor))
}

impl Adapter {
    fn new(device: &Path, minor: u32, pci_id: u16) -> Result<Self, Refusal> {
        let driver = fs::read_link(device.join("driver")).map_err(Refusal::Open)?;
        if !driver.ends_with("i915") {
            return Err(Refusal::Driver(driver.file_name().unwrap_or_default().display().to_string()));
        }
        let family = Family::of(pci_id).map_err(Refusal::Chip)?;
        let file = open(minor).map_err(Refusal::Open)?;
        Ok(Self { minor, hardware: describe(&file, pci_id, family).ok_or(Refusal::OldKernel)? })
    }

    pub(super) fn open(&self) -> io::Result<File> {
        open(self.minor)
    }
}

fn describe(file: &File, pci_id: u16, family: Family) -> Option<Hardware> {
    /// The version of the mapping interface that has `DRM_IOCTL_I915_GEM_MMAP_OFFSET`, the newest request here.
    const MAP_BY_OFFSET: u32 = 4;
    let nonzero = |param| {
        let mut value = 0;
        // SAFETY: the kernel writes one `int`.
        unsafe { GetParameter { param, value: uapi::address_of(&raw mut value) }.send(file) }.ok()?;
        (value != 0).then_some::<u32>(value)
    };
    nonzero(uapi::I915_PARAM_MMAP_GTT_VERSION).filter(|&version| version >= MAP_BY_OFFSET)?;
    let address_space = GetContextParameter { param: uapi::I915_CONTEXT_PARAM_GTT_SIZE, ..Default::default() };
    Some(Hardware {
        pci_id,
        family,
        slices: nonzero(uapi::I915_PARAM_SLICE_MASK)?.ilog2() + 1,
        subslices: nonzero(uapi::I915_PARAM_SUBSLICE_TOTAL)?,
        execution_units: nonzero(uapi::I915_PARAM_EU_TOTAL)?,
        timestamp_hertz: nonzero(uapi::I915_PARAM_CS_TIMESTAMP_FREQUENCY)?,
        address_bytes: address_space.ask(file).ok()?.value,
        shares_cache: nonzero(uapi::I915_PARAM_HAS_LLC).is_some(),
        has_softpin: nonzero(uapi::I915_PARAM_HAS_EXEC_SOFTPIN).is_some(),
    })
}
