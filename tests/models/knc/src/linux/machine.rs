//! What the rest of the card supplies to its kernel.

use std::ffi::OsString;
use std::io;
use std::ops::Range;
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::{AddressSpace, BadAddress, Fault};

/// A positive error number, such as `libc::EINVAL`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub i32);

impl From<BadAddress> for Errno {
    fn from(_: BadAddress) -> Self {
        Self(libc::EFAULT)
    }
}

impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        Self(error.raw_os_error().unwrap_or(libc::EIO))
    }
}

/// How a program starts. It inherits this process's standard streams.
#[derive(Clone, Debug)]
pub struct Launch {
    /// With the program's name first.
    pub arguments: Vec<OsString>,
    /// Each is `NAME=value`.
    pub environment: Vec<OsString>,
    /// The host folder that is the card's `/`.
    pub root: PathBuf,
    /// The working folder, as the card names it.
    pub folder: PathBuf,
    pub cpus: usize,
    pub uid: u32,
    pub gid: u32,
}

/// Every thread adds its share before each system call and at a fault. All zeroes is a valid value, so the
/// counters can live in memory that processes share.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Counters {
    /// Executed within the executable's image.
    pub image_instructions: AtomicU64,
    /// Executed anywhere else.
    pub kernel_instructions: AtomicU64,
    pub remote_reads: AtomicU64,
    pub remote_read_bytes: AtomicU64,
}

/// The card around a process. Any guest thread may call it, and a forked child has its own copy.
pub trait Machine: Send + Sync {
    fn counters(&self) -> &Counters;

    /// How much a process may have mapped, asked at each mapping. Mappings that are neither reserved nor
    /// populated do not count.
    fn memory_bytes(&self) -> u64;

    /// `None` leaves the path, which is absolute and as the card names it, to the file system.
    fn open_device(&self, _path: &Path, _flags: i32) -> Option<Result<Arc<dyn DeviceFile>, Errno>> {
        None
    }

    /// Runs `fork`, which forks this process and returns what `fork(2)` does. This is the place to hold locks
    /// that other threads may want, and to renew helper threads in the child.
    fn fork(&self, fork: &mut dyn FnMut() -> i32) -> i32 {
        fork()
    }

    /// These pages are about to be unmapped or replaced.
    fn unmapping(&self, _range: Range<u64>) {}

    /// A thread has restricted itself or another to these CPUs.
    fn pinned(&self, _thread: i32, _cpus: &[usize]) {}

    /// A thread has set its user or its group, and now has these.
    fn credentials(&self, _uid: u32, _gid: u32) {}

    /// The process is about to die of this fault's signal. The guest may have closed standard error.
    fn faulted(&self, fault: &Fault) {
        eprintln!("card: {fault}");
    }

    /// The process is about to end by `exit_group`, with its files still open.
    fn exiting(&self, _status: i32) {}
}

/// An open device. It is dropped when the process has closed its last descriptor and no call is using it.
pub trait DeviceFile: Send + Sync {
    /// May block.
    fn ioctl(&self, memory: &Arc<AddressSpace>, request: u32, argument: u64) -> Result<u64, Errno>;

    /// Maps the device over `pages`, which are reserved for it, with `MAP_FIXED`. They become remote memory.
    fn mmap(&self, pages: Range<u64>, protection: i32, offset: u64) -> Result<(), Errno>;

    /// Must not block.
    fn poll(&self, events: i16) -> Readiness;
}

#[derive(Clone, Copy, Debug)]
pub enum Readiness {
    /// `poll`'s `revents`; not zero.
    Ready(i16),
    /// Ask again once this host descriptor has one of these events.
    Wait { descriptor: RawFd, events: i16 },
}
