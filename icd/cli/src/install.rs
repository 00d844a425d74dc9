//! `scoria install` and `scoria uninstall`

use std::fs::{self, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result, ensure};
use rustix::fs::{StatVfsMountFlags, statvfs};

use crate::manifest::{self, LIBRARY, LIBRARY_NAME, MANIFEST_NAME, keep_file};

/// These two are in a folder of data that the Vulkan loader searches.
const MANIFESTS: &str = "vulkan/icd.d";
const OWN_FOLDER: &str = "scoria";
/// It marks an installation as ours, and holds how many folders were made on the way to the manifest.
const RECEIPT_NAME: &str = "installed";

#[derive(clap::Args)]
pub struct Arguments {
    /// For all users, in /usr/local/share; by default for this one, in ~/.local/share
    #[arg(long)]
    system: bool,
}

struct Places {
    manifest: PathBuf,
    library: PathBuf,
    receipt: PathBuf,
}

impl Arguments {
    fn places(&self) -> Result<Places> {
        let own = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|data| data.is_absolute());
        let own = own.or_else(|| Some(env::home_dir()?.join(".local/share")));
        let data =
            if self.system { "/usr/local/share".into() } else { own.context("there is no home folder; set HOME")? };
        let [library, receipt] = [LIBRARY_NAME, RECEIPT_NAME].map(|name| data.join(OWN_FOLDER).join(name));
        Ok(Places { manifest: data.join(MANIFESTS).join(MANIFEST_NAME), library, receipt })
    }

    fn trouble(&self, path: &Path) -> String {
        format!("cannot change {}{}", path.display(), if self.system { " (--system needs root)" } else { "" })
    }
}

fn missing_folders(file: &Path) -> Vec<&Path> {
    file.ancestors().skip(1).take_while(|folder| !folder.exists()).collect()
}

/// Every user must be able to read them, whatever the umask of whoever installs.
fn create_folders(file: &Path) -> io::Result<()> {
    missing_folders(file).into_iter().rev().try_for_each(|folder| {
        fs::create_dir(folder)?;
        fs::set_permissions(folder, Permissions::from_mode(0o755))
    })
}

fn read_receipt(receipt: &Path) -> Option<usize> {
    fs::read_to_string(receipt).ok()?.trim().parse().ok()
}

pub fn install(arguments: &Arguments, out: &mut impl Write) -> Result<()> {
    let Places { manifest, library, receipt } = arguments.places()?;
    let made_before = read_receipt(&receipt);
    for path in [&manifest, &library] {
        let is_free = made_before.is_some() || path.symlink_metadata().is_err();
        ensure!(is_free, "{} was not put there by `scoria install`; move it away first", path.display());
    }
    let nearest = library.ancestors().find(|folder| folder.exists()).context("there is no root folder")?;
    let can_run = !statvfs(nearest)?.f_flag.contains(StatVfsMountFlags::NOEXEC);
    ensure!(can_run, "{} is mounted noexec, so no library can be loaded from it", nearest.display());
    let made = made_before.unwrap_or(0).max(missing_folders(&manifest).len());
    let put = |path: &Path, content: &[u8]| {
        create_folders(path).and_then(|()| keep_file(path, content)).with_context(|| arguments.trouble(path))
    };
    put(&receipt, format!("{made}\n").as_bytes())?;
    put(&library, LIBRARY)?;
    create_folders(&manifest).with_context(|| arguments.trouble(&manifest))?;
    // The folder of manifests may be a link, which `..` would not lead back through.
    let folder = library.with_file_name("").canonicalize()?;
    put(
        &manifest,
        manifest::text(folder.to_str().context("a manifest cannot name a path that is not UTF-8")?)?.as_bytes(),
    )?;
    Ok(writeln!(out, "Installed {}", manifest.display())?)
}

pub fn uninstall(arguments: &Arguments, out: &mut impl Write) -> Result<()> {
    let Places { manifest, library, receipt } = arguments.places()?;
    let Some(made) = read_receipt(&receipt) else {
        return Ok(writeln!(out, "Nothing is installed in {}", receipt.with_file_name("").display())?);
    };
    for path in [&manifest, &library, &receipt] {
        let is_absent = |error: io::Error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) };
        fs::remove_file(path).or_else(is_absent).with_context(|| arguments.trouble(path))?;
    }
    // A folder that others have put something in stays.
    receipt
        .parent()
        .into_iter()
        .chain(manifest.ancestors().skip(1).take(made))
        .for_each(|folder| _ = fs::remove_dir(folder));
    Ok(writeln!(out, "Removed {}", manifest.display())?)
}
