//! A machine is a temporary folder. Its trees stand in for parts of the file system in programs that have the preload.

use std::ffi::{OsStr, OsString};
use std::fs::{self, OpenOptions, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use tempfile::TempDir;

const PRELOAD: &str = "libscoria_sim_preload.so";

/// The path of another product of the same build.
pub fn beside_command(name: &str) -> Result<PathBuf> {
    let path = std::env::current_exe()?.with_file_name(name);
    ensure!(path.exists(), "{} is missing: build the whole workspace", path.display());
    Ok(path)
}

/// One view of the file system. Every method takes the absolute path that programs will use.
pub struct Tree {
    root: PathBuf,
}

impl Tree {
    /// Where a virtual path really is.
    pub fn real(&self, path: &str) -> PathBuf {
        self.root.join(path.trim_start_matches('/'))
    }

    /// Takes a path and all below it from this tree, and hides whatever the real machine has there.
    pub fn claim(&self, path: &str) -> Result<()> {
        self.describe(format_args!("claim {path}"))
    }

    pub fn folder(&self, path: &str) -> Result<()> {
        Ok(fs::create_dir_all(self.real(path))?)
    }

    pub fn file(&self, path: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        Ok(fs::write(self.with_parents(path)?, contents)?)
    }

    /// A symbolic link. Its target must be relative, as those of sysfs are.
    pub fn link(&self, path: &str, target: &str) -> Result<()> {
        Ok(symlink(target, self.with_parents(path)?)?)
    }

    /// A character device, opened by the arm for `driver` in the preload's `drivers::open`.
    pub fn device(&self, path: &str, driver: &str, major: u32, minor: u32) -> Result<()> {
        self.file(path, "")?;
        fs::set_permissions(self.real(path), Permissions::from_mode(0o666))?;
        self.describe(format_args!("device {driver} {major} {minor} {path}"))
    }

    /// Hands executables for that ELF machine number to an emulator, which gets the path and then all arguments.
    pub fn emulate(&self, elf_machine: u16, emulator: &Path) -> Result<()> {
        self.describe(format_args!("emulate {elf_machine} {}", emulator.display()))
    }

    fn with_parents(&self, path: &str) -> Result<PathBuf> {
        let real = self.real(path);
        fs::create_dir_all(real.parent().context("a file needs a name")?)?;
        Ok(real)
    }

    fn describe(&self, line: std::fmt::Arguments) -> Result<()> {
        let mut description = OpenOptions::new().create(true).append(true).open(self.root.join(".description"))?;
        Ok(writeln!(description, "{line}")?)
    }
}

/// Dropping it removes the folder.
pub struct Machine {
    folder: TempDir,
    host: Tree,
    environment: Vec<(OsString, OsString)>,
    signals: Mutex<Signals>,
}

impl Machine {
    pub fn new() -> Result<Self> {
        // Caught from here on, so that no signal ends us before the folder is removed.
        let signals = Mutex::new(Signals::new([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM])?);
        let folder = tempfile::Builder::new()
            .prefix("scoria-sim-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(std::env::temp_dir().canonicalize()?)?;
        let host = Tree { root: folder.path().join("host") };
        host.folder("/")?;

        // The dynamic linker splits its list at spaces and colons, which the build's own path may hold.
        let link = folder.path().join(PRELOAD);
        ensure!(!link.to_string_lossy().contains([' ', ':']), "TMPDIR must hold no space and no colon");
        symlink(beside_command(PRELOAD)?, &link)?;
        let mut preloads = link.into_os_string();
        if let Some(others) = std::env::var_os("LD_PRELOAD") {
            preloads.extend([OsStr::new(":"), &others]);
        }

        let environment = vec![("LD_PRELOAD".into(), preloads), ("SCORIA_SIM_ROOT".into(), host.root.clone().into())];
        Ok(Self { folder, host, environment, signals })
    }

    /// A place for the model's own files.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// What the command sees.
    pub fn host(&self) -> &Tree {
        &self.host
    }

    /// Another view, for programs whose `SCORIA_SIM_ROOT` names it.
    pub fn tree(&self, name: &str) -> Result<Tree> {
        let tree = Tree { root: self.folder().join(name) };
        tree.folder("/")?;
        Ok(tree)
    }

    /// Sets a variable in every program that the machine runs.
    pub fn set_variable(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.environment.push((name.into(), value.as_ref().into()));
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.envs(self.environment.iter().map(|(name, value)| (name, value)));
        command
    }

    /// Runs a program and its arguments, and gives the status that a shell would.
    pub fn run(&self, words: &[OsString]) -> Result<u8> {
        let (program, arguments) = words.split_first().context("no command to run")?;
        self.supervise(self.command(program).args(arguments))
    }

    /// Runs a command to its end, and passes on to it the signals that would have ended us.
    pub fn supervise(&self, command: &mut Command) -> Result<u8> {
        let mut child = match command.spawn() {
            Ok(child) => child,
            Err(error) => {
                eprintln!("scoria-sim: cannot run {}: {error}", command.get_program().display());
                return Ok(if error.kind() == ErrorKind::NotFound { 127 } else { 126 });
            }
        };
        let mut signals = self.signals.lock().expect("nothing panics under this lock");
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8);
            }
            for signal in signals.wait().filter(|&signal| signal != SIGCHLD) {
                // SAFETY: takes no pointers, and the id stays the child's until it is reaped above.
                unsafe { libc::kill(child.id() as libc::pid_t, signal) };
            }
        }
    }
}
