//! Where the models plug in.

use std::ffi::{c_int, c_ulong, c_void};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

/// The arguments of `mmap`.
pub struct MapRequest {
    pub address: *mut c_void,
    pub length: usize,
    pub protection: c_int,
    pub flags: c_int,
    pub offset: i64,
}

/// One opening of a modelled device. It is dropped when the last descriptor for it is closed and no call is in
/// progress. Errors must come from `io::Error::from_raw_os_error`; any other kind becomes `EIO`.
pub trait DeviceFile: Send + Sync {
    /// # Safety
    /// `argument` is what the program passed, and is trusted to suit the request.
    unsafe fn ioctl(&self, descriptor: BorrowedFd, request: c_ulong, argument: *mut c_void) -> io::Result<c_int>;

    /// # Safety
    /// With `MAP_FIXED`, this replaces whatever the program has at that address.
    unsafe fn mmap(&self, descriptor: BorrowedFd, request: &MapRequest) -> io::Result<*mut c_void>;
}

/// The descriptor that the program gets, and the model behind it. The descriptor needs an inode of its own (a memfd,
/// a socket or a pipe), and serves `poll` by itself. `O_CLOEXEC` is set or cleared afterwards, as the program asked.
pub type Opened = (OwnedFd, Arc<dyn DeviceFile>);

/// Opens a device that `Tree::device` declared. `root` is where the tree really is.
pub fn open(driver: &str, root: &Path, flags: c_int) -> io::Result<Opened> {
    match driver {
        "i915" => crate::i915::open(root),
        "scif" => crate::scif::open(root, flags),
        _ => Err(io::Error::from_raw_os_error(libc::ENXIO)),
    }
}
