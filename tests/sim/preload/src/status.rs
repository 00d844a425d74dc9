//! The `stat` family, in which a modelled device looks like a character device.

use std::ffi::{c_char, c_int, c_uint};

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW};

use crate::descriptors;
use crate::interpose::interpose;
use crate::tree::{Device, Inode, Redirected, Tree};

type Text = *const c_char;
type Status = *mut libc::stat;

const DEVICE_MODE: libc::mode_t = libc::S_IFCHR | 0o666;

fn device(inode: Inode) -> Option<&'static Device> {
    Tree::get()?.device(inode).or_else(|| descriptors::device_opened_as(inode))
}

/// What the whole family comes down to. It asks the kernel, because libc keeps its older names from `dlsym`.
///
/// # Safety
/// As `fstatat`.
unsafe fn status_at(folder: c_int, path: Text, status: Status, flags: c_int) -> c_int {
    // SAFETY: the caller's promise. After a success, the kernel has filled `status`.
    unsafe {
        let result = libc::syscall(libc::SYS_newfstatat, folder, Redirected::new(path).as_ptr(), status, flags);
        if result == 0
            && let Some(device) = device(Inode { file_system: (*status).st_dev, number: (*status).st_ino })
        {
            ((*status).st_mode, (*status).st_rdev, (*status).st_size) = (DEVICE_MODE, device.number, 0);
        }
        result as c_int
    }
}

/// An empty path with `AT_FDCWD` would name the working directory, where `fstat` must fail.
fn descriptor_only(descriptor: c_int) -> c_int {
    descriptor.max(-1)
}

interpose!([_next] stat, stat64: (path: Text, status: Status) -> c_int {
    status_at(AT_FDCWD, path, status, 0)
});
interpose!([_next] __xstat, __xstat64: (_version: c_int, path: Text, status: Status) -> c_int {
    status_at(AT_FDCWD, path, status, 0)
});
interpose!([_next] lstat, lstat64: (path: Text, status: Status) -> c_int {
    status_at(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW)
});
interpose!([_next] __lxstat, __lxstat64: (_version: c_int, path: Text, status: Status) -> c_int {
    status_at(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW)
});
interpose!([_next] fstat, fstat64: (descriptor: c_int, status: Status) -> c_int {
    status_at(descriptor_only(descriptor), c"".as_ptr(), status, AT_EMPTY_PATH)
});
interpose!([_next] __fxstat, __fxstat64: (_version: c_int, descriptor: c_int, status: Status) -> c_int {
    status_at(descriptor_only(descriptor), c"".as_ptr(), status, AT_EMPTY_PATH)
});
interpose!([_next] fstatat, fstatat64: (folder: c_int, path: Text, status: Status, flags: c_int) -> c_int {
    status_at(folder, path, status, flags)
});
interpose!([_next] __fxstatat, __fxstatat64:
    (_version: c_int, folder: c_int, path: Text, status: Status, flags: c_int) -> c_int {
    status_at(folder, path, status, flags)
});

interpose!([next] statx: (folder: c_int, path: Text, flags: c_int, mask: c_uint, status: *mut libc::statx) -> c_int {
    let result = next(folder, Redirected::new(path).as_ptr(), flags, mask, status);
    if result == 0 {
        let status = &mut *status;
        let file_system = libc::makedev(status.stx_dev_major, status.stx_dev_minor);
        if let Some(device) = device(Inode { file_system, number: status.stx_ino }) {
            (status.stx_mode, status.stx_size) = (DEVICE_MODE as u16, 0);
            (status.stx_rdev_major, status.stx_rdev_minor) = (libc::major(device.number), libc::minor(device.number));
        }
    }
    result
});
