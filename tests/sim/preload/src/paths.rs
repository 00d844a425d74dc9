//! The functions that take a path.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;

use libc::mode_t;

use crate::descriptors::open_if_device;
use crate::interpose::interpose;
use crate::tree::{Redirected, Tree};

type Text = *const c_char;
type Opaque = *mut c_void;

/// Defines functions that change the paths in brackets and nothing else.
macro_rules! redirect {
    ($($($name:ident),+ : $parameters:tt [$($path:ident),+] -> $result:ty;)+) => {
        $(redirect!(@family [$($name),+] $parameters [$($path),+] $result);)+
    };
    (@family [$($name:ident),+] ($($parameter:ident: $type:ty),*) [$($path:ident),+] $result:ty) => {
        interpose!([next] $($name),+ : ($($parameter: $type),*) -> $result {
            $(let $path = Redirected::new($path); let $path = $path.as_ptr();)+
            next($($parameter),*)
        });
    };
}

redirect! {
    chdir, rmdir, unlink, remove: (path: Text) [path] -> c_int;
    access, eaccess, euidaccess: (path: Text, mode: c_int) [path] -> c_int;
    chmod, lchmod, creat, creat64, mkdir, mkfifo: (path: Text, mode: mode_t) [path] -> c_int;
    chown, lchown: (path: Text, user: c_uint, group: c_uint) [path] -> c_int;
    statfs, statfs64, statvfs, statvfs64: (path: Text, status: Opaque) [path] -> c_int;
    link, rename: (old: Text, new: Text) [old, new] -> c_int;
    symlink: (target: Text, path: Text) [path] -> c_int;
    opendir: (path: Text) [path] -> Opaque;
    fopen, fopen64: (path: Text, mode: Text) [path] -> Opaque;
    freopen, freopen64: (path: Text, mode: Text, stream: Opaque) [path] -> Opaque;
    scandir, scandir64: (path: Text, names: Opaque, filter: Opaque, order: Opaque) [path] -> c_int;
    readlink: (path: Text, target: Opaque, size: usize) [path] -> isize;
    __readlink_chk: (path: Text, target: Opaque, size: usize, room: usize) [path] -> isize;
    getxattr, lgetxattr: (path: Text, name: Text, value: Opaque, size: usize) [path] -> isize;
    listxattr, llistxattr: (path: Text, names: Opaque, size: usize) [path] -> isize;
    readlinkat: (folder: c_int, path: Text, target: Opaque, size: usize) [path] -> isize;
    faccessat, fchmodat: (folder: c_int, path: Text, mode: c_int, flags: c_int) [path] -> c_int;
    fchownat: (folder: c_int, path: Text, user: c_uint, group: c_uint, flags: c_int) [path] -> c_int;
    mkdirat, unlinkat: (folder: c_int, path: Text, mode_or_flags: c_int) [path] -> c_int;
    utimensat: (folder: c_int, path: Text, times: Opaque, flags: c_int) [path] -> c_int;
    symlinkat: (target: Text, folder: c_int, path: Text) [path] -> c_int;
    renameat: (from: c_int, old: Text, to: c_int, new: Text) [old, new] -> c_int;
    linkat, renameat2: (from: c_int, old: Text, to: c_int, new: Text, flags: c_int) [old, new] -> c_int;
}

interpose!([next] open, open64: (path: Text, flags: c_int, mode: mode_t) -> c_int {
    open_if_device(next(Redirected::new(path).as_ptr(), flags, mode), flags)
});
interpose!([next] __open_2, __open64_2: (path: Text, flags: c_int) -> c_int {
    open_if_device(next(Redirected::new(path).as_ptr(), flags), flags)
});
interpose!([next] openat, openat64: (folder: c_int, path: Text, flags: c_int, mode: mode_t) -> c_int {
    open_if_device(next(folder, Redirected::new(path).as_ptr(), flags, mode), flags)
});
interpose!([next] __openat_2, __openat64_2: (folder: c_int, path: Text, flags: c_int) -> c_int {
    open_if_device(next(folder, Redirected::new(path).as_ptr(), flags), flags)
});

/// Turns a real path into the virtual one, in place.
///
/// # Safety
/// `path` is null or a C string that may be written.
unsafe fn without_root(path: *mut c_char) -> *mut c_char {
    if let Some(tree) = Tree::get().filter(|_| !path.is_null()) {
        // SAFETY: the caller's promise.
        let real = unsafe { CStr::from_ptr(path) }.to_bytes_with_nul();
        if let Some(rest @ [b'/', ..]) = real.strip_prefix(tree.root.as_os_str().as_bytes()) {
            let (skipped, kept) = (real.len() - rest.len(), rest.len());
            // SAFETY: both ranges lie within the string.
            unsafe { path.copy_from(path.add(skipped), kept) };
        }
    }
    path
}

interpose!([next] realpath: (path: Text, resolved: *mut c_char) -> *mut c_char {
    without_root(next(Redirected::new(path).as_ptr(), resolved))
});
interpose!([next] __realpath_chk: (path: Text, resolved: *mut c_char, room: usize) -> *mut c_char {
    without_root(next(Redirected::new(path).as_ptr(), resolved, room))
});
interpose!([next] canonicalize_file_name: (path: Text) -> *mut c_char {
    without_root(next(Redirected::new(path).as_ptr()))
});
