//! The files of the host and of each card.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use scoria_model_scif::Flavour;
use scoria_sim::Tree;

use super::Options;

const EM_K1OM: u16 = 181;
const THREADS_PER_CORE: u32 = 4;

/// A card has only BusyBox. These are the host's own programs of the same names.
const TOOLS: &str = "basename cat chmod chown cp cut dd dirname echo env false grep head ln ls mkdir mktemp mv nohup \
    printf pwd readlink rm rmdir sed setsid sh sleep stat tail tee test touch tr true wc";

/// Makes the device node and sysfs, and gives each card's `state` file.
pub fn make_host(tree: &Tree, options: &Options) -> Result<Vec<Option<PathBuf>>> {
    ["/dev/mic", "/dev/scif", "/sys/class/mic", "/sys/devices/virtual/mic"]
        .iter()
        .try_for_each(|path| tree.claim(path))?;
    tree.folder("/sys/class/mic")?;
    let class_device = |name: &str, place: &str| {
        tree.folder(&format!("/sys/{place}/mic/{name}"))?;
        tree.link(&format!("/sys/class/mic/{name}"), &format!("../../{place}/mic/{name}"))
    };
    match options.scif {
        Flavour::Mpss3 => {
            tree.device(options.scif.device_path(), "scif", 245, 1)?;
            ["ctrl", "scif"].iter().try_for_each(|name| class_device(name, "devices/virtual"))?;
        }
        Flavour::Mainline => tree.device(options.scif.device_path(), "scif", 10, 57)?,
    }

    let make_card = |card: u16| {
        let slot = format!("devices/pci0000:{bus:02x}/0000:{bus:02x}:00.0", bus = 0xe0 + card);
        tree.claim(&format!("/sys/{slot}"))?;
        class_device(&format!("mic{card}"), &slot)?;
        let attribute = |name: &str, value: &str| tree.file(&format!("/sys/class/mic/mic{card}/{name}"), value);
        attribute("family", "x100\n")?;
        attribute("stepping", "C0\n")?;
        if options.scif == Flavour::Mpss3 {
            attribute("mode", "linux")?;
            attribute("sku", "C0PRQ-7120 P/A/X/D\n")?;
            attribute("active_cores", &format!("{:x}\n", options.cores))?;
            attribute("memsize", &format!("{:x}\n", options.memory << 10))?;
        }
        Ok(Some(tree.real(&format!("/sys/class/mic/mic{card}/state"))))
    };
    (0..options.cards).map(make_card).collect()
}

pub fn make_card(tree: &Tree, card: u16, options: &Options, emulator: &Path) -> Result<()> {
    tree.claim("/")?;
    tree.emulate(EM_K1OM, emulator)?;
    ["/bin", "/dev", "/home", "/root", "/tmp", "/var/tmp"].iter().try_for_each(|path| tree.folder(path))?;
    for device in ["/dev/null", "/dev/zero", "/dev/urandom"] {
        symlink(device, tree.real(device))?;
    }
    for tool in TOOLS.split_whitespace() {
        if let Some(real) =
            ["/usr/bin", "/bin"].iter().map(|folder| Path::new(folder).join(tool)).find(|path| path.exists())
        {
            symlink(real, tree.real(&format!("/bin/{tool}")))?;
        }
    }

    let alias = options.host_name.as_deref().filter(|_| card == 0);
    let facts = Facts {
        card,
        cpus: (options.cores * THREADS_PER_CORE) as usize,
        memory_bytes: options.memory << 20,
        alias: alias.unwrap_or_default().into(),
    };
    tree.file(FACTS, format!("{} {} {} {}", facts.card, facts.cpus, facts.memory_bytes, facts.alias))
}

const FACTS: &str = ".card";

/// What the helpers need to know of a card.
pub struct Facts {
    pub card: u16,
    pub cpus: usize,
    pub memory_bytes: u64,
    /// Another host name, or nothing.
    pub alias: String,
}

impl Facts {
    pub fn read(root: &Path) -> Result<Self> {
        let text = fs::read_to_string(root.join(FACTS))?;
        let [card, cpus, memory, alias] =
            text.splitn(4, ' ').collect::<Vec<_>>().try_into().ok().context("a damaged card")?;
        Ok(Self { card: card.parse()?, cpus: cpus.parse()?, memory_bytes: memory.parse()?, alias: alias.into() })
    }
}
