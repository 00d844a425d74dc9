//! The description of the machine, which `scoria_sim::Tree` wrote.

use std::borrow::Cow;
use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use crate::interpose::{inside, is_inside};

/// What tells one file from every other.
#[derive(Clone, Copy, PartialEq)]
pub struct Inode {
    pub file_system: u64,
    pub number: u64,
}

pub struct Device {
    pub driver: String,
    pub number: libc::dev_t,
    /// Of the empty file that stands for it.
    inode: Inode,
}

#[derive(Default)]
pub struct Tree {
    pub root: PathBuf,
    claims: Vec<PathBuf>,
    devices: Vec<Device>,
    /// An ELF machine number, and the program that runs such executables.
    pub emulator: Option<(u16, CString)>,
}

impl Tree {
    /// The tree, unless the caller is to see the real machine.
    pub fn get() -> Option<&'static Self> {
        static TREE: OnceLock<Option<Tree>> = OnceLock::new();
        if is_inside() {
            return None;
        }
        TREE.get_or_init(|| inside(Self::read)).as_ref()
    }

    fn read() -> Option<Self> {
        let mut tree = Self { root: std::env::var_os("SCORIA_SIM_ROOT")?.into(), ..Self::default() };
        for line in std::fs::read_to_string(tree.root.join(".description")).ok()?.lines() {
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["claim", path] => tree.claims.push(path.into()),
                ["device", driver, major, minor, path] => {
                    let file = tree.real(Path::new(path)).metadata().ok()?;
                    tree.devices.push(Device {
                        driver: driver.into(),
                        number: libc::makedev(major.parse().ok()?, minor.parse().ok()?),
                        inode: Inode { file_system: file.dev(), number: file.ino() },
                    });
                }
                ["emulate", machine, path] => tree.emulator = Some((machine.parse().ok()?, CString::new(path).ok()?)),
                _ => return None,
            }
        }
        Some(tree)
    }

    fn real(&self, path: &Path) -> PathBuf {
        let mut real = self.root.clone().into_os_string();
        real.push(path);
        real.into()
    }

    fn is_claimed(&self, path: &Path) -> bool {
        // The machine's own folder is itself, even where a tree claims /tmp.
        self.claims.iter().any(|claim| path.starts_with(claim))
            && !self.root.parent().is_some_and(|folder| path.starts_with(folder))
    }

    pub fn device(&self, inode: Inode) -> Option<&Device> {
        self.devices.iter().find(|device| device.inode == inode)
    }
}

/// Drops each `..` that would climb above `/`, as the kernel does. The others stay, since they may follow a link.
fn within_root(path: &Path) -> Cow<'_, Path> {
    let mut depth = 0usize;
    let mut stays = move |component: &Component| match component {
        Component::ParentDir => depth.checked_sub(1).map(|less| depth = less).is_some(),
        other => {
            depth += usize::from(matches!(other, Component::Normal(_)));
            true
        }
    };
    let mut again = stays;
    if path.components().all(|component| stays(&component)) {
        path.into()
    } else {
        path.components().filter(|component| again(component)).collect::<PathBuf>().into()
    }
}

/// A program's path, or the one that replaces it.
pub struct Redirected {
    given: *const c_char,
    real: Option<CString>,
}

impl Redirected {
    /// # Safety
    /// `given` is null or a C string.
    pub unsafe fn new(given: *const c_char) -> Self {
        let real = Tree::get().filter(|_| !given.is_null()).and_then(|tree| {
            // SAFETY: the caller's promise.
            let path = Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(given) }.to_bytes()));
            tree.is_claimed(path).then(|| CString::new(tree.real(&within_root(path)).as_os_str().as_bytes()).ok())?
        });
        Self { given, real }
    }

    pub fn as_ptr(&self) -> *const c_char {
        self.real.as_ref().map_or(self.given, |real| real.as_ptr())
    }
}
