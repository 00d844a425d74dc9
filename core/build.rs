//! Derives the protocol's version from the source that host and card must agree on, so that nobody can forget it.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use hmac_sha256::Hash;

const SHARED: [&str; 5] = ["src/abi", "src/command", "src/queue", "src/engine", "src/wire"];

fn add_folder(hash: &mut Hash, folder: &Path) -> io::Result<()> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        if path.is_dir() {
            add_folder(hash, &path)?;
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            hash.update(fs::read(path)?);
        }
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let mut hash = Hash::new();
    hash.update(env!("CARGO_PKG_VERSION"));
    for folder in SHARED {
        println!("cargo::rerun-if-changed={folder}");
        add_folder(&mut hash, Path::new(folder))?;
    }
    let version = u64::from_be_bytes(*hash.finalize().first_chunk().expect("a hash has 32 bytes"));
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo names the folder"));
    fs::write(out.join("protocol_version.rs"), version.to_string())
}
