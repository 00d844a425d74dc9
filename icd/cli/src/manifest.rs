//! Writes out the library that this command carries, with a manifest, where the Vulkan loader can find them.

use std::cmp::Reverse;
use std::env;
use std::fs::{self, DirBuilder, File, Permissions};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail, ensure};
use rustix::fs::{Mode, StatVfsMountFlags, statvfs};
use rustix::process::geteuid;
use tempfile::NamedTempFile;

use crate::driver;

pub static LIBRARY: &[u8] = scoria_embed::shared_library!(vulkan_scoria);
pub const LIBRARY_NAME: &str = "libvulkan_scoria.so";
pub const MANIFEST_NAME: &str = "scoria_icd.json";
/// Each build has a directory of its own: this, then a hash of the library.
const BUILD_PREFIX: &str = "driver-";
/// A build is removed once this many others have been used since, and it has lain unused for [`GRACE`].
const BUILDS_KEPT: usize = 8;
const GRACE: Duration = Duration::from_hours(1);

/// The manifest's path: in the user's cache or, where that will not do, among the temporary files.
pub fn path() -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|cache| cache.is_absolute());
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache"))).map(|cache| cache.join("scoria"));
    let temporary = env::temp_dir().join(format!("scoria-{}", geteuid().as_raw()));
    let mut reasons = String::new();
    for root in cache.into_iter().chain([temporary]) {
        match private_directory(&root).and_then(|root| unpack(&root)) {
            Ok(manifest) => return Ok(manifest),
            Err(error) => reasons += &format!("\n  {}: {error}", root.display()),
        }
    }
    bail!("nowhere to put the driver library; set XDG_CACHE_HOME to a directory of your own{reasons}")
}

/// Programs will run what is in `path`, so nobody else may be able to change it. Gives its canonical form.
fn private_directory(path: &Path) -> Result<PathBuf> {
    create_directory(path)?;
    let metadata = fs::symlink_metadata(path)?;
    ensure!(metadata.uid() == geteuid().as_raw(), "it belongs to another user");
    let path = path.canonicalize()?;
    let mode = |path: &Path| fs::metadata(path).map(|metadata| Mode::from_raw_mode(metadata.mode()));
    ensure!(!mode(&path)?.intersects(Mode::WGRP | Mode::WOTH), "other users can write to it");
    for parent in path.ancestors() {
        let exposed = mode(parent)? & (Mode::WOTH | Mode::SVTX) == Mode::WOTH;
        ensure!(!exposed, "other users can write to {}", parent.display());
    }
    ensure!(!path.as_os_str().as_bytes().contains(&b':'), "the Vulkan loader would split its path at the colon");
    ensure!(!statvfs(&path)?.f_flag.contains(StatVfsMountFlags::NOEXEC), "it is mounted noexec");
    Ok(path)
}

fn create_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn unpack(root: &Path) -> Result<PathBuf> {
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(LIBRARY);
    let build = root.join(format!("{BUILD_PREFIX}{hash:016x}"));
    // Keeps another process from removing this build between the checks below.
    let lock = File::create(root.join("lock"))?;
    lock.lock()?;
    create_directory(&build)?;
    keep_file(&build.join(LIBRARY_NAME), LIBRARY)?;
    keep_file(&build.join(MANIFEST_NAME), text(".")?.as_bytes())?;
    File::open(&build)?.set_modified(SystemTime::now())?;
    // What cannot be removed does no harm.
    _ = remove_old_builds(root);
    Ok(build.join(MANIFEST_NAME))
}

/// The loader looks for a relative library from the manifest's folder.
pub fn text(library_folder: &str) -> Result<String> {
    let manifest = serde_json::json!({
        "file_format_version": "1.0.1",
        "ICD": {
            "library_path": format!("{library_folder}/{LIBRARY_NAME}"),
            "library_arch": usize::BITS.to_string(),
            "api_version": driver::version_text(driver::instance_version()?),
        },
    });
    Ok(format!("{manifest:#}\n"))
}

/// Replaces the file whole if it is missing or damaged. A program that has it mapped keeps the old one.
pub fn keep_file(path: &Path, content: &[u8]) -> io::Result<()> {
    if !fs::read(path).is_ok_and(|found| found == content) {
        let mut file = NamedTempFile::new_in(path.with_file_name(""))?;
        file.write_all(content)?;
        file.as_file().set_permissions(Permissions::from_mode(0o644))?;
        file.persist(path)?;
    }
    Ok(())
}

fn remove_old_builds(root: &Path) -> io::Result<()> {
    let mut builds = Vec::new();
    for entry in fs::read_dir(root)? {
        let entry = entry?;
        if entry.file_name().as_bytes().starts_with(BUILD_PREFIX.as_bytes()) {
            builds.push((Reverse(entry.metadata()?.modified()?), entry.path()));
        }
    }
    builds.sort();
    let mut stale = builds.iter().skip(BUILDS_KEPT).filter(|(used, _)| used.0.elapsed().is_ok_and(|age| age > GRACE));
    stale.try_for_each(|(_, build)| fs::remove_dir_all(build))
}
