//! Copies the core's queue and ring with loom's atomics in place of the real ones, so that the core needs no switch.

use std::path::{Path, PathBuf};
use std::{env, fs};

const CORE: &str = "../../core/src";
const WIRE: [&str; 3] = ["wire/protocol.rs", "wire/card/inbox.rs", "wire/host/outbox.rs"];
/// Their atomics lie in statics or in the memory of a device, where those of loom cannot be. No model uses them.
const UNCHANGED: [&str; 3] = ["queue/block.rs", "queue/events.rs", "queue/query.rs"];
const CHANGES: [(&str, &str); 4] = [
    ("core::sync::atomic", "loom::sync::atomic"),
    ("pub const fn new(value: T)", "pub fn new(value: T)"),
    ("pub(crate) ", "pub "),
    ("RING_WORDS: u64 = 1 << 17", "RING_WORDS: u64 = 4"),
];

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap());
    let files_in = |folder: &'static str| {
        println!("cargo::rerun-if-changed={CORE}/{folder}");
        let entries = fs::read_dir(Path::new(CORE).join(folder)).unwrap();
        entries.map(move |entry| format!("{folder}/{}", entry.unwrap().file_name().display()))
    };
    println!("cargo::rerun-if-changed={CORE}/wire");
    for file in files_in("platform").chain(files_in("queue")).chain(WIRE.map(String::from)) {
        let text = fs::read_to_string(Path::new(CORE).join(&file)).unwrap();
        let changes = CHANGES.iter().filter(|_| !UNCHANGED.contains(&file.as_str()));
        let copy = out.join(&file);
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::write(copy, changes.fold(text, |text, (old, new)| text.replace(old, new))).unwrap();
    }
    let declare = |file: &str, name: &str| format!("#[path = {:?}] pub mod {name};\n", out.join(file));
    fs::write(out.join("root.rs"), declare("platform/mod.rs", "platform") + &declare("queue/mod.rs", "queue")).unwrap();
    let wire = WIRE.map(|file| declare(file, file.rsplit(['/', '.']).nth(1).unwrap()));
    fs::write(out.join("wire.rs"), wire.concat()).unwrap();
}
