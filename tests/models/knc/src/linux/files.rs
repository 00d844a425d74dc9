//! Descriptors and paths. The guest numbers its own descriptors, and so cannot reach the model's.

use std::ffi::{CString, OsStr};
use std::fs;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use libc::{O_ACCMODE, O_APPEND, O_CLOEXEC, O_CREAT, O_DIRECTORY, O_EXCL, O_NOCTTY, O_NOFOLLOW, O_NONBLOCK, O_TRUNC};
use zerocopy::IntoBytes;

use super::{Answer, DeviceFile, Errno, Process, error, host, only_flags, unknown};
use crate::Access;

/// The default of `RLIMIT_NOFILE`.
pub(super) const MAX_DESCRIPTORS: usize = 1024;
/// The kernel's value. The C library's is zero on x86-64.
const O_LARGEFILE: i32 = 0o100_000;

pub(super) enum File {
    Host(OwnedFd),
    /// One of the host's standard streams.
    Standard(RawFd),
    Device(Arc<dyn DeviceFile>),
}

impl File {
    pub fn host_descriptor(&self) -> Answer {
        match self {
            Self::Host(descriptor) => Ok(descriptor.as_raw_fd() as u64),
            Self::Standard(descriptor) => Ok(*descriptor as u64),
            Self::Device(_) => error(libc::EINVAL),
        }
    }

    /// # Safety
    ///
    /// Nothing else owns the descriptor.
    unsafe fn adopt(descriptor: u64) -> Arc<Self> {
        // SAFETY: the caller gives it away.
        Arc::new(Self::Host(unsafe { OwnedFd::from_raw_fd(descriptor as RawFd) }))
    }
}

impl Drop for File {
    /// The other end of a standard stream sees it close, yet its number stays taken.
    fn drop(&mut self) {
        if let Self::Standard(descriptor) = *self
            && let Ok(null) = fs::File::options().read(true).write(true).open("/dev/null")
        {
            // SAFETY: the number stays open, as the standard library expects.
            unsafe { libc::dup2(null.as_raw_fd(), descriptor) };
        }
    }
}

pub(super) struct Files(Vec<Option<Arc<File>>>);

impl Files {
    pub fn standard() -> Self {
        Self(
            (0..MAX_DESCRIPTORS as RawFd)
                .map(|number| (number < 3).then(|| Arc::new(File::Standard(number))))
                .collect(),
        )
    }

    pub fn get(&self, descriptor: u64) -> Answer<Arc<File>> {
        Ok(self.0.get(descriptor as u32 as usize).cloned().flatten().ok_or(Errno(libc::EBADF))?)
    }

    fn add(&mut self, file: Arc<File>) -> Answer {
        let free = self.0.iter().position(Option::is_none).ok_or(Errno(libc::EMFILE))?;
        self.0[free] = Some(file);
        Ok(free as u64)
    }

    /// Gives what was there, to be dropped with no lock held.
    fn replace(&mut self, descriptor: u64, file: Option<Arc<File>>) -> Answer<Option<Arc<File>>> {
        Ok(std::mem::replace(self.0.get_mut(descriptor as u32 as usize).ok_or(Errno(libc::EBADF))?, file))
    }
}

impl Process {
    pub(super) fn file(&self, descriptor: u64) -> Answer<Arc<File>> {
        self.state().files.get(descriptor)
    }

    /// Absolute, and as the card names it.
    fn card_path(&self, address: u64) -> Answer<PathBuf> {
        let (mut bytes, mut next) = (Vec::new(), [1]);
        while self.space.read(address + bytes.len() as u64, &mut next).map(|()| next != [0])? {
            bytes.extend(next);
        }
        if bytes.is_empty() {
            return error(libc::ENOENT);
        }
        let mut path = PathBuf::from("/");
        for component in self.state().folder.join(OsStr::from_bytes(&bytes)).components() {
            match component {
                Component::ParentDir => drop(path.pop()),
                Component::Normal(name) => path.push(name),
                _ => {}
            }
        }
        Ok(path)
    }

    fn host_path(&self, path: &Path) -> PathBuf {
        let is_everywhere = ["/dev/null", "/dev/zero", "/dev/urandom"].iter().any(|device| path == Path::new(device));
        if is_everywhere { path.into() } else { self.root.join(path.strip_prefix("/").unwrap_or(path)) }
    }

    pub(super) fn path(&self, address: u64) -> Answer<PathBuf> {
        Ok(self.host_path(&self.card_path(address)?))
    }

    pub(super) fn chdir(&self, address: u64) -> Answer {
        let path = self.card_path(address)?;
        fs::read_dir(self.host_path(&path))?;
        self.state().folder = path;
        Ok(0)
    }

    pub(super) fn open(&self, address: u64, flags: u64, mode: u64) -> Answer {
        let creating = O_CREAT | O_EXCL | O_TRUNC | O_NOCTTY | O_DIRECTORY | O_NOFOLLOW;
        only_flags("open flag", flags, O_ACCMODE | O_APPEND | O_NONBLOCK | O_CLOEXEC | O_LARGEFILE | creating)?;
        let path = self.card_path(address)?;
        let file = match self.machine.open_device(&path, flags as i32) {
            Some(device) => Arc::new(File::Device(device?)),
            None => {
                let path = CString::new(self.host_path(&path).as_os_str().as_bytes()).or(error(libc::ENOENT))?;
                // SAFETY: the path is a C string, and the descriptor is new.
                unsafe { File::adopt(host(libc::SYS_open, &[path.as_ptr() as u64, flags, mode])?) }
            }
        };
        self.state().files.add(file)
    }

    pub(super) fn close(&self, descriptor: u64) -> Answer {
        let old = self.state().files.replace(descriptor, None)?;
        if old.is_some() { Ok(0) } else { error(libc::EBADF) }
    }

    pub(super) fn dup(&self, descriptor: u64) -> Answer {
        let file = self.file(descriptor)?;
        self.state().files.add(file)
    }

    pub(super) fn dup2(&self, from: u64, to: u64) -> Answer {
        let file = self.file(from)?;
        let _old = self.state().files.replace(to, Some(file))?;
        Ok(to)
    }

    pub(super) fn pipe(&self, address: u64, flags: u64) -> Answer {
        only_flags("pipe flag", flags, O_CLOEXEC | O_NONBLOCK)?;
        let mut ends = [0_i32; 2];
        // SAFETY: there is room for both descriptors, which are new.
        let files = unsafe {
            host(libc::SYS_pipe2, &[ends.as_mut_ptr() as u64, flags]).map(|_| ends.map(|end| File::adopt(end as u64)))
        }?;
        for (end, file) in ends.iter_mut().zip(files) {
            *end = self.state().files.add(file)? as i32;
        }
        self.space.write(address, ends.as_bytes())?;
        Ok(0)
    }

    pub(super) fn eventfd(&self, count: u64, flags: u64) -> Answer {
        only_flags("eventfd flag", flags, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK | libc::EFD_SEMAPHORE)?;
        // SAFETY: the descriptor is new.
        let file = unsafe { File::adopt(host(libc::SYS_eventfd2, &[count, flags])?) };
        self.state().files.add(file)
    }

    /// Makes the host's call on the host's descriptor. The call may `access` `len` bytes at its second argument.
    pub(super) fn on_file(&self, number: i64, mut arguments: [u64; 6], len: u64, access: Access) -> Answer {
        let file = self.file(arguments[0])?;
        arguments[0] = file.host_descriptor()?;
        self.space.check(arguments[1], len, access)?;
        // SAFETY: the call touches only the guest's file and memory.
        unsafe { host(number, &arguments) }
    }

    pub(super) fn fcntl(&self, arguments @ [descriptor, command, ..]: [u64; 6]) -> Answer {
        match command as i32 {
            // Nothing can be executed, so closing on execution has no effect.
            libc::F_GETFD | libc::F_SETFD => self.file(descriptor).map(|_| 0),
            libc::F_GETFL | libc::F_SETFL => self.on_file(libc::SYS_fcntl, arguments, 0, Access::empty()),
            _ => unknown("fcntl command", command),
        }
    }

    pub(super) fn ioctl(&self, descriptor: u64, request: u64, argument: u64) -> Answer {
        match &*self.file(descriptor)? {
            File::Device(device) => Ok(device.ioctl(&self.space, request as u32, argument)?),
            _ => error(libc::ENOTTY),
        }
    }
}
