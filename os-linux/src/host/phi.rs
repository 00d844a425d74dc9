//! Finds Xeon Phi cards through sysfs.

use std::fs;
use std::path::Path;

const CLASS: &str = "/sys/class/mic";
const KNIGHTS_CORNER: &str = "x100";

/// A Knights Corner card that has booted. What sysfs does not tell, as in mainline Linux, is empty or zero.
#[derive(Clone, Debug)]
pub struct Card {
    /// Such as `mic0`.
    pub name: String,
    pub node: u16,
    pub pci_id: u32,
    pub sku: String,
    pub cores: u32,
    pub memory_bytes: u64,
}

#[derive(Clone, Debug)]
pub struct Unusable {
    pub name: String,
    pub reason: String,
}

/// Every card, in order of number.
pub fn cards() -> Vec<Result<Card, Unusable>> {
    let entries = fs::read_dir(CLASS).into_iter().flatten().flatten();
    let number = |name: &str| name.strip_prefix("mic")?.parse::<u8>().ok();
    let mut numbers: Vec<u8> = entries.filter_map(|entry| number(entry.file_name().to_str()?)).collect();
    numbers.sort_unstable();
    let describe = |number| {
        let name = format!("mic{number}");
        examine(&name, number).map_err(|reason| Unusable { name, reason })
    };
    numbers.into_iter().map(describe).collect()
}

fn examine(name: &str, number: u8) -> Result<Card, String> {
    let folder = Path::new(CLASS).join(name);
    let read = |file: &str| {
        let path = folder.join(file);
        let text = fs::read_to_string(&path).map_err(|error| format!("cannot read {}: {error}", path.display()));
        text.map(|text| text.trim().to_owned())
    };
    let hexadecimal = |file| {
        read(file).ok().and_then(|text| u32::from_str_radix(text.trim_start_matches("0x"), 16).ok()).unwrap_or(0)
    };
    let family = read("family")?;
    if family != KNIGHTS_CORNER {
        return Err(format!("its family is {family:?}, and only Knights Corner ({KNIGHTS_CORNER}) is supported"));
    }
    let state = read("state")?;
    if state != "online" {
        return Err(format!("its state is {state:?}, not \"online\": boot it with `micctrl --boot {name}`"));
    }
    Ok(Card {
        name: name.to_owned(),
        node: u16::from(number) + 1,
        pci_id: hexadecimal("device/device"),
        sku: read("sku").unwrap_or_default(),
        cores: hexadecimal("active_cores"),
        memory_bytes: u64::from(hexadecimal("memsize")) << 10,
    })
}
