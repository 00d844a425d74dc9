//! Puts compiled code where it can run. No page is ever writable and executable at once.

use core::ptr::NonNull;
use std::fs::File;
use std::io::Write;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::mm::{self, MapFlags, ProtFlags};
use scoria_core::abi::Isa;
use scoria_core::platform::Mapping;

use super::Host;
use crate::base;

/// A page-aligned copy of `code`, executable if `isa` needs that.
pub fn place(code: &[u8], isa: Isa) -> Option<Mapping<Host>> {
    let bytes = code.len().max(1);
    // SAFETY: the mapping is new, and as long as the code.
    let copy = unsafe {
        let copy = Mapping::from_raw(base::map_with(bytes, MapFlags::POPULATE)?, bytes);
        copy.start().copy_from_nonoverlapping(code.as_ptr(), code.len());
        copy
    };
    if matches!(isa, Isa::Interpreter { .. }) {
        return Some(copy);
    }
    // SAFETY: nothing else refers to the mapping yet.
    if unsafe { base::seal(copy.start(), bytes) } { Some(copy) } else { place_in_file(code) }
}

/// Whether the system's policy closes every way to run new code.
pub fn is_forbidden() -> bool {
    // SAFETY: nothing else refers to the page.
    Mapping::<Host>::new(1).is_some_and(|page| !unsafe { base::seal(page.start(), 1) } && place_in_file(&[0]).is_none())
}

/// For systems that never let memory which was writable become executable.
fn place_in_file(code: &[u8]) -> Option<Mapping<Host>> {
    let mut file = File::from(memfd_create(c"scoria-code", MemfdFlags::CLOEXEC).ok()?);
    file.write_all(code).ok()?;
    let access = ProtFlags::READ | ProtFlags::EXEC;
    // SAFETY: the kernel picks an address that nothing uses, and the new mapping has no other owner.
    unsafe {
        let start = mm::mmap(core::ptr::null_mut(), code.len(), access, MapFlags::PRIVATE, &file, 0).ok()?;
        Some(Mapping::from_raw(NonNull::new(start.cast())?, code.len()))
    }
}
