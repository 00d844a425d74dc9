//! `scoria-sim gen9`: a machine with Intel graphics at the usual place on the PCI bus.

use anyhow::{Result, bail};
use clap::Args;
use scoria_model_i915::{Config, REVISION, Record, Summary};
use scoria_sim::{Machine, Tree};

use crate::Run;

const SLOT: &str = "0000:00:02.0";
/// From `/sys`.
const DEVICE: &str = "devices/pci0000:00/0000:00:02.0";
const DRM_MAJOR: u32 = 226;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    config: Config,
    #[command(flatten)]
    run: Run,
}

pub fn run(Options { config, run }: &Options) -> Result<u8> {
    let machine = Machine::new()?;
    let tree = machine.host();
    add_pci_device(tree, config)?;
    add_node(tree, "card0", 0, "card")?;
    add_node(tree, "renderD128", 128, "render")?;
    let record = Record::in_folder(&tree.real("/"));
    record.begin(config)?;

    let status = machine.run(&run.command)?;
    let Summary { counters, failures } = record.summary()?;
    if let Some(first) = failures.first() {
        bail!("{first}; failures in all: {}", failures.len());
    }
    if run.stats {
        eprintln!("memory_messages={}", counters.memory_messages);
        eprintln!("scratch_messages={}", counters.scratch_messages);
        eprintln!("instructions={}", counters.instructions);
    }
    Ok(status)
}

fn add_pci_device(tree: &Tree, config: &Config) -> Result<()> {
    let (id, driver) = (config.device_id(), &config.driver);
    let (on_bus, drivers) = (format!("/sys/bus/pci/devices/{SLOT}"), format!("/sys/bus/pci/drivers/{driver}"));
    for path in ["/dev/dri", "/sys/class/drm", &format!("/sys/{DEVICE}"), &on_bus, &drivers] {
        tree.claim(path)?;
    }
    let events = format!("DRIVER={driver}\nPCI_CLASS=30000\nPCI_ID=8086:{id:04X}\nPCI_SLOT_NAME={SLOT}");
    let files = [
        ("vendor", "0x8086".into()),
        ("device", format!("{id:#06x}")),
        ("subsystem_vendor", "0x8086".into()),
        ("subsystem_device", "0x2212".into()),
        ("class", "0x030000".into()),
        ("revision", format!("{REVISION:#04x}")),
        ("uevent", events),
        ("drm/card0/gt_max_freq_mhz", config.part.megahertz().to_string()),
    ];
    for (name, text) in files {
        tree.file(&format!("/sys/{DEVICE}/{name}"), text + "\n")?;
    }
    tree.link(&format!("/sys/{DEVICE}/subsystem"), "../../../bus/pci")?;
    tree.link(&format!("/sys/{DEVICE}/driver"), &format!("../../../bus/pci/drivers/{driver}"))?;
    tree.link(&format!("{drivers}/{SLOT}"), &format!("../../../../{DEVICE}"))?;
    tree.link(&on_bus, &format!("../../../{DEVICE}"))
}

fn add_node(tree: &Tree, name: &str, minor: u32, role: &str) -> Result<()> {
    tree.device(&format!("/dev/dri/{name}"), "i915", DRM_MAJOR, minor)?;
    tree.link(&format!("/dev/dri/by-path/pci-{SLOT}-{role}"), &format!("../{name}"))?;

    let (folder, by_number) = (format!("{DEVICE}/drm/{name}"), format!("/sys/dev/char/{DRM_MAJOR}:{minor}"));
    tree.file(&format!("/sys/{folder}/dev"), format!("{DRM_MAJOR}:{minor}\n"))?;
    tree.file(&format!("/sys/{folder}/uevent"), format!("MAJOR={DRM_MAJOR}\nMINOR={minor}\nDEVNAME=dri/{name}\n"))?;
    tree.link(&format!("/sys/{folder}/device"), &format!("../../../{SLOT}"))?;
    tree.link(&format!("/sys/class/drm/{name}"), &format!("../../{folder}"))?;
    tree.claim(&by_number)?;
    tree.link(&by_number, &format!("../../{folder}"))
}
