//! Starts an emulator for executables of another machine, as `binfmt_misc` would.

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;

use crate::interpose::{inside, interpose};
use crate::tree::{Redirected, Tree};

type Text = *const c_char;

fn elf_machine(path: &CStr) -> Option<u16> {
    let mut header = [0; 20];
    File::open(OsStr::from_bytes(path.to_bytes())).ok()?.read_exact(&mut header).ok()?;
    header.starts_with(b"\x7fELF").then(|| u16::from_le_bytes([header[18], header[19]]))
}

/// Calls `start` with the program and the arguments that are really to run.
///
/// # Safety
/// `path` is a C string, and `arguments` a list of them that ends with null.
unsafe fn route(path: Text, arguments: *const Text, start: impl FnOnce(Text, *const Text) -> c_int) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        let path = Redirected::new(path);
        let path = path.as_ptr();
        let is_for = |machine| {
            inside(|| libc::access(path, libc::X_OK) == 0 && elf_machine(CStr::from_ptr(path)) == Some(machine))
        };
        match Tree::get().and_then(|tree| tree.emulator.as_ref()) {
            Some((machine, emulator)) if is_for(*machine) => {
                let given = (0..).map(|index| *arguments.add(index)).take_while(|argument| !argument.is_null());
                let all: Vec<_> =
                    [emulator.as_ptr(), path].into_iter().chain(given).chain([std::ptr::null()]).collect();
                start(emulator.as_ptr(), all.as_ptr())
            }
            _ => start(path, arguments),
        }
    }
}

interpose!([next] execv, execvp: (path: Text, arguments: *const Text) -> c_int {
    route(path, arguments, next)
});
interpose!([next] execve, execvpe: (path: Text, arguments: *const Text, environment: *const Text) -> c_int {
    route(path, arguments, |path, arguments| next(path, arguments, environment))
});
